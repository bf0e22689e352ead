"""Two tools of Mas-Sandoval et al. (2023): a composite likelihood ratio of two scenarios, and a plot of mate choice."""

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
    """Compare how well two fitted scenarios predict the observed tract-length profile.

    Each bin's count is treated as Poisson, with its expectation taken from simulations at the posterior mean. The bins
    are not independent, so the ratio is not a formal test; `choose` gives a probability for each scenario.

    Args:
        table: The reference table that both posteriors were estimated from.
        simpler, richer: The posteriors of the two scenarios.
        data: The observed tracts.
        simulations: How many times to simulate each scenario.
        bootstrap: The number of bootstrap replicates of the observed profile.
        workers: Threads; by default, one a core.

    Returns:
        The log ratio's `median`, `lower` and `upper` (95%) over the replicates, with a row for each compartment
        (autosomes or X) and source. A value above 0 favours `richer`.

    Example:
        >>> both = pm.simulate([pulse, flow], like=tracts, simulations=100, seed=1)
        >>> fits = [pm.estimate(both, scenario=s, method="rejection", engine="builtin") for s in ("pulse", "flow")]
        >>> pm.composite_likelihood_ratio(both, *fits, tracts, simulations=5, bootstrap=20).index.tolist()
        [('autosomes', 'Afr'), ('autosomes', 'Eur')]
    """
    if min(simulations, bootstrap) < 1:
        raise PymethisError("simulations and bootstrap must each be at least 1.")
    profiles = tract_profile(data, bootstrap=bootstrap, seed=table.origin.seed)
    rarest = 0.25 / (simulations * len(data.names))  # an empty bin counts as half a tract over all simulations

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
    """Plot the estimated mating kernel: for each source, a couple's weight against the difference in their ancestry.

    Args:
        table: The reference table that the posterior was estimated from.
        posterior: The posterior of a scenario that has a `Mating`.

    Example:
        >>> choosy = pm.Scenario(name="choosy", generations=4, size=100, sources=["Afr", "Eur"], mating=pm.Mating())
        >>> simulated = pm.simulate(choosy, like=tracts, simulations=100, seed=1)
        >>> figure = pm.plot_mating(simulated, pm.estimate(simulated, method="rejection", engine="builtin"))
        >>> len(figure.axes)
        2
    """
    scenario = table.scenario(posterior.scenario)
    if scenario.mating is None:
        raise PymethisError(f"Under {scenario.name} mating is random, so there is no kernel to plot.")
    draws = scenario.completed(joint_draws(table, posterior, _DRAWS))
    return plots.parameters.kernel(*scenario.mating.moments(draws, scenario.sources), scenario.sources)
