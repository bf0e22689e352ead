"""Local ancestry of phased genomes, by a model in which each haplotype copies from those of the panels."""
