"""Dates from the decay of ancestry's covariance with genetic distance."""
