"""Readers of users' input files, and writers that never leave a partial result or overwrite one unasked."""
