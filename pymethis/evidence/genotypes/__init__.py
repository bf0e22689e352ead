"""Called diploid genotypes of the admixed people and the sources, at SNPs or microsatellites."""
