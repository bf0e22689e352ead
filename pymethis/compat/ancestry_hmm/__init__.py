"""Ancestry_HMM's flags and output files."""
