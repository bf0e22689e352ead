"""Segments that two admixed people share identical by descent (IBD), which tell the population's size."""
