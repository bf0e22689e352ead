"""Readers of genotype files. Each gives blocks of sites and calls."""
