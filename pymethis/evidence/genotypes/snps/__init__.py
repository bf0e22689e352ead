"""SNP genotypes, and how they pass down a pedigree."""
