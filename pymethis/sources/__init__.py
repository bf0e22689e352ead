"""What the sources are made of: allele frequencies or haplotypes, from the data or from elsewhere."""
