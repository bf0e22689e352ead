"""Approximate Bayesian computation from a reference table and observed statistics. It involves no genetics."""
