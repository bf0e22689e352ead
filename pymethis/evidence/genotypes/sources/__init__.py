"""The alleles of the source populations, from which simulated migrants are drawn."""
