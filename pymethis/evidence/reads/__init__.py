"""Allele counts, of reads or of calls at any ploidy, from which pulses are dated."""
