"""Ancestry tracts: stretches of a haplotype that each come from one source."""
