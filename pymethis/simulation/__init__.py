"""Simulates reference tables and single samples, on threads or on a cluster."""
