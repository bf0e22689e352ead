"""Reads users' files as programs and people write them, and writes results without losing any."""
