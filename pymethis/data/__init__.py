"""Genotypes, and the readers that load them."""
