"""Summary statistics of a sample, whether observed or simulated."""
