"""The composite likelihood ratio with which Mas-Sandoval et al. (2023) compare two fitted scenarios."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pymethis import plots
from pymethis.errors import PymethisError
from pymethis.evidence.tracts.profiles import tract_profile
from pymethis.evidence.tracts.tract_data import TractData
from pymethis.inference.estimator import QUANTILE_NAMES, quantile_levels
from pymethis.inference.posterior import Posterior
from pymethis.interpretation.predictive import joint_draws
from pymethis.simulation.reference import simulate_at
from pymethis.tables.table import ReferenceTable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DRAWS = 1000


def composite_likelihood_ratio(
    table: ReferenceTable,
    simpler: Posterior,
    richer: Posterior,
    data: TractData,
    *,
    simulations: int = 25,
    bootstrap: int = 1000,
    workers: int | None = None,
) -> pd.DataFrame:
    """By compartment and source, the log ratio's `median`, `lower` and `upper` over the bootstrap of the profile.

    Each bin's count is taken as Poisson, with its mean over `simulations` at a posterior's mean. Above 0 favours
    `richer`. The bins are not independent, so it is no test; `choose` gives a probability.
    """
    if min(simulations, bootstrap) < 1:
        raise PymethisError("simulations and bootstrap must each be at least 1.")
    profiles = tract_profile(data, bootstrap=bootstrap, seed=table.origin.seed)
    rarest = 0.25 / (simulations * len(data.names))  # half a tract in all, for a bin that no simulation reached

    def log_likelihoods(posterior: Posterior) -> pd.DataFrame:
        means = posterior.to_frame()["mean"]
        means = means.where([not known.integer for known in posterior.parameters.values()], means.round())
        simulated = simulate_at(table, posterior.scenario, pd.DataFrame([means] * simulations), data, None, workers)[0]
        expected = simulated[profiles.columns].mean().clip(rarest)
        return profiles * np.log(expected) - expected

    kinds = pd.MultiIndex.from_product(
        [["autosomes", "X"][: 1 + data.tracts.has_x], data.sources], names=["compartment", "source"]
    )
    ratios = (log_likelihoods(richer) - log_likelihoods(simpler)).to_numpy().reshape(bootstrap, len(kinds), -1).sum(2)
    return pd.DataFrame(np.quantile(ratios, quantile_levels(), axis=0).T, kinds, list(QUANTILE_NAMES))


def plot_mating(table: ReferenceTable, posterior: Posterior) -> Figure:
    """For each source, a couple's weight against the difference in their ancestry."""
    scenario = table.scenario(posterior.scenario)
    if scenario.mating is None:
        raise PymethisError(f"Under {scenario.name} mating is random, so there is no kernel to plot.")
    draws = scenario.completed(joint_draws(table, posterior, _DRAWS))
    return plots.parameters.kernel(*scenario.mating.moments(draws, scenario.sources), scenario.sources)
