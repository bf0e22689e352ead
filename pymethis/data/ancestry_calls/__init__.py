"""Readers of local ancestry, as callers write it. Each gives a frame of segments."""
