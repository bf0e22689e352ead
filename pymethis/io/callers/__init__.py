"""Readers of the files that local ancestry programs write."""
