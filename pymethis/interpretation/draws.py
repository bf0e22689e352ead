"""Draws from a posterior that its scenario can be run at."""

import pandas as pd

from pymethis.errors import PymethisError
from pymethis.inference.posterior import Posterior
from pymethis.streams import generator
from pymethis.tables.table import ReferenceTable


def joint_draws(table: ReferenceTable, posterior: Posterior, count: int) -> pd.DataFrame:
    """Equally weighted. Parameters are adjusted one by one, so samples that have no mating kernel are left out."""
    if posterior.method == "forest":
        raise PymethisError("A forest estimates each parameter apart, so it implies no history. Use another method.")
    scenario, weights = table.scenario(posterior.scenario), posterior.weights.to_numpy()[:, 0]
    if scenario.mating:
        allowed = weights * scenario.mating.is_valid(scenario.completed(posterior.samples), scenario.sources)
        weights = allowed if allowed.any() else weights
    rows = generator(table.origin.seed, "posterior").choice(len(weights), count, p=weights / weights.sum())
    return posterior.samples.iloc[rows].reset_index(drop=True)
