"""Built-in equivalents of the R package abcrf: random forests."""
