"""Approximate Bayesian computation on a table and a row of statistics; no genetics here."""
