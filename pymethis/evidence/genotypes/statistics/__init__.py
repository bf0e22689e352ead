"""The summary statistics of genotypes. docs/statistics.md defines them."""
