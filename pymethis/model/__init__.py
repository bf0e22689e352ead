"""Scenarios: priors over admixture histories."""
