"""From a history to a pedigree, a sample and a row of a reference table."""
