"""Calls the original R packages, abc and abcrf, in worker processes."""
