"""Built-in equivalents of the R package abc: rejection and regression adjustment."""
