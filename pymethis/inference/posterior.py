"""Parameter estimation: deep networks, rejection, regression adjustment and regression forests."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pymethis import plots
from pymethis.errors import PymethisError
from pymethis.inference.engines import EngineName, engine_for, open_engine
from pymethis.inference.estimator import QUANTILE_NAMES, Estimator, Method, quantile_levels
from pymethis.inference.methods import settle_estimator
from pymethis.inference.selection import Statistics, simulations_of
from pymethis.model.priors import Parameter
from pymethis.tables.table_reading import Table, read_table
from pymethis.tables.targets import Observed, target_for

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """The posterior distribution of one scenario's parameters, as a weighted sample.

    Attributes:
        scenario: The scenario's name.
        samples: The sample, with a column for each parameter. Deep networks draw it. For abc's methods it is the
            nearest simulations' parameters, adjusted to the data; for a forest, it is every simulation's.
        weights: The weight of each value in `samples`. Only a forest gives each parameter different weights.
        prior: The parameters of all the scenario's usable simulations; for a truncated table, new draws of the prior.
        simulations: The number of simulations used.
        parameters: Each parameter's bounds and meaning.
        statistics: The names of the statistics used.
        outside: The statistics whose observed value lies outside the range of the scenario's simulations.
        estimated_by: The method, with its settings. `method` is its name.
        tolerance: The fraction of the simulations kept.
        engine: "r" or "builtin".
    """

    scenario: str
    samples: pd.DataFrame
    weights: pd.DataFrame
    prior: pd.DataFrame
    simulations: int
    parameters: dict[str, Parameter]
    statistics: tuple[str, ...]
    outside: tuple[str, ...]
    estimated_by: Method
    tolerance: float
    engine: str

    @property
    def method(self) -> str:
        """The name of the method."""
        return self.estimated_by.name

    def to_frame(self, interval: float = 0.95) -> pd.DataFrame:
        """A row for each parameter: its `median`, a central interval from `lower` to `upper`, its `mean` and `mode`.

        Args:
            interval: The posterior probability that the interval contains.
        """
        rows = {}
        for name, known in self.parameters.items():
            values, weights = self.samples[name].to_numpy(), self.weights[name].to_numpy()
            rows[name] = [
                *self.estimated_by.quantiles(values, weights, quantile_levels(interval)),
                np.average(values, weights=weights),
                pd.Series(weights).groupby(values).sum().idxmax()
                if known.integer
                else self.estimated_by.mode(values, weights),
            ]
        return pd.DataFrame(rows, [*QUANTILE_NAMES, "mean", "mode"]).T.rename_axis("parameter")

    def plot(self) -> Figure:
        """Plot each parameter's posterior over its prior."""
        return plots.parameters.posteriors(self.samples, self.weights, self.prior, self.to_frame(), self.parameters)

    def __repr__(self) -> str:
        return (
            f"Posterior under {self.scenario} by {self.method} ({len(self.samples):,} draws from {self.simulations:,} "
            f"simulations, engine {self.engine})\n{self.to_frame().to_string(float_format='%.4g')}"
        )


def estimate(
    table: Table,
    observed: Observed = None,
    *,
    scenario: str | None = None,
    statistics: Statistics = None,
    engine: EngineName = "auto",
    seed: int = 1,
    workers: int | None = None,
    **settings: Any,
) -> Posterior:
    """Estimate a scenario's parameters. Every estimate lies within its prior's bounds.

    Args:
        table: The simulations: a `ReferenceTable`, a frame or a file.
        observed: A dataset, or its statistics by name; by default the data that the table was made for.
        scenario: The name of the scenario, if the table has several.
        statistics: A set such as "default", "paper" or "all", or a list of names, in which * is a wildcard.
            By default, the set that suits the method.
        engine: "r" for abc or abcrf, or "builtin". "auto" is the latter, but for a table made with `like_methis`,
            for which it is the R package where that is installed.
        seed: Seeds the networks or the forests. The same seed gives the same result on any number of workers.
        workers: The number of threads for forests and deep networks; by default, one per core.

    Keyword Args:
        method: "deep", "neuralnet", "rejection", "loclinear", "ridge", "forest", or your own estimator, as
            docs/extending.md describes. The default is "deep", which gives the joint posterior; but "neuralnet" with
            the engine "r", or for a table made with `like_methis`.
        tolerance: The fraction of the simulations to keep. By default 1%, or 1,000 rows if that is more, up to half.
            "deep" learns from all, and this fraction nearest the data sets the width of its posterior (by default all).
        kernel: How a regression weights the kept simulations by their distance: "epanechnikov" (the default),
            "triangular", "biweight", "cosine", or "gaussian", which keeps all the simulations.
        heteroscedastic: Whether a regression corrects the variance as well as the mean (True).
        hidden_units: For "neuralnet", the number of hidden units in each of its ten networks (4).
        jointly: For "neuralnet", whether the same networks fit all parameters (True), or each has its own.
        trees: For "forest", the number of trees for each parameter (500).
        networks: For "deep", the number of networks (2 to 4, and more for a smaller table).
        layers: For "deep", the widths of the layers that all parameters share (128, 128).
        epochs: For "deep", the number of passes over the simulations (25 for 10,000 of them, and fewer for more).

    Example:
        >>> found = pm.estimate(table, scenario="flow", method="loclinear", tolerance=0.4, engine="builtin")
        >>> len(found.samples), len(found.prior)
        (120, 300)
        >>> list(found.to_frame(interval=0.9).columns)
        ['median', 'lower', 'upper', 'mean', 'mode']
    """
    method, statistics = settle_estimator(table := read_table(table), statistics, engine, settings)
    target = target_for(table, observed)
    estimator = method.fit(simulations_of(table, scenario, target, statistics, seed, workers))
    return posterior_of(estimator, target, engine_for(engine, like_methis=table.like_methis))


def posterior_of(estimator: Estimator, target: pd.DataFrame, engine: str) -> Posterior:
    """Apply a fitted estimator to `target`, a frame with one row of observed statistics."""
    simulations, method = estimator.simulations, estimator.method
    observed, simulated = target[list(simulations.statistic_names)].iloc[0], simulations.statistics
    with open_engine(engine, method.package) as opened:
        values, weights = estimator.sample(opened, observed.to_numpy(float))
    if method.is_joint and simulations.prior:  # abc's methods adjust each parameter apart
        is_valid = simulations.prior.can_simulate(pd.DataFrame(values, columns=simulations.draws.columns))
        if not weights[is_valid].any():
            raise PymethisError(
                f"No draw of the posterior of {simulations.scenario} is a possible history, so the data are far from "
                "its simulations. Widen its priors, or use the method rejection."
            )
        values, weights = values[is_valid], weights[is_valid]
    return Posterior(
        scenario=simulations.scenario,
        samples=pd.DataFrame(values, columns=simulations.draws.columns),
        weights=pd.DataFrame(weights, columns=simulations.draws.columns),
        prior=simulations.whole_prior,
        simulations=len(simulations.draws),
        parameters=simulations.priors,
        statistics=simulations.statistic_names,
        outside=tuple(observed.index[(observed < simulated.min(axis=0)) | (observed > simulated.max(axis=0))]),
        estimated_by=method,
        tolerance=estimator.tolerance,
        engine=opened.name,
    )
