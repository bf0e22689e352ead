"""Dates of admixture pulses and local ancestry, by the hidden Markov model of Medina et al. (2018)."""
