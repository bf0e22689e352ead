"""Ancestry tracts: the segments of a haplotype that each come from one source."""
