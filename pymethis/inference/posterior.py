"""Parameter estimation: rejection, regression adjustment, regression forests and deep networks."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pymethis import plots
from pymethis.inference.engines import EngineName, open_engine
from pymethis.inference.estimator import Estimator
from pymethis.inference.selection import Statistics, settle_method
from pymethis.inference.summaries import QUANTILE_NAMES, quantile_levels, quantiles, weighted_mode
from pymethis.model.priors import Parameter
from pymethis.tables.table_reading import Table, read_table
from pymethis.tables.targets import Observed, target_for

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """What the data say of one scenario's parameters.

    Attributes:
        scenario: The scenario's name.
        samples: The nearest simulations' parameters, adjusted to the data; for a forest, every simulation's.
        weights: The weight of each value in `samples`. Only a forest weighs each parameter differently.
        prior: The parameters of all the scenario's simulations.
        parameters: Each parameter's bounds and meaning.
        statistics: The statistics used.
        outside: Those of them whose observed value no simulation of the scenario reached.
        method: The method's name.
        tolerance: The share of simulations kept.
        engine: "r" or "builtin".
    """

    scenario: str
    samples: pd.DataFrame
    weights: pd.DataFrame
    prior: pd.DataFrame
    parameters: dict[str, Parameter]
    statistics: tuple[str, ...]
    outside: tuple[str, ...]
    method: str
    tolerance: float
    engine: str

    def to_frame(self, interval: float = 0.95) -> pd.DataFrame:
        """By parameter: `median`, the central interval from `lower` to `upper`, `mean` and `mode`."""
        rows = {}
        for name, known in self.parameters.items():
            values, weights = self.samples[name].to_numpy(), self.weights[name].to_numpy()
            counted = weights > 0 if self.method == "forest" else slice(None)
            rows[name] = [
                *quantiles(values, weights, quantile_levels(interval), self.method),
                np.average(values, weights=weights),
                weighted_mode(values[counted], weights[counted], integer=known.integer),
            ]
        return pd.DataFrame(rows, [*QUANTILE_NAMES, "mean", "mode"]).T.rename_axis("parameter")

    def plot(self) -> Figure:
        """Each parameter's posterior over its prior."""
        return plots.parameters.posteriors(self.samples, self.weights, self.prior, self.to_frame(), self.parameters)

    def __repr__(self) -> str:
        return (
            f"Posterior under {self.scenario} by {self.method} ({len(self.samples):,} of {len(self.prior):,} "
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
    """Estimate a scenario's parameters. Regressions work on the logit scale between the priors' bounds.

    Args:
        table: Simulations.
        observed: A dataset, or its statistics by name; by default the data that the table was made for.
        scenario: Which of the table's scenarios, if it has several.
        statistics: "default", "paper", "all", or a list of names, which may have *.
        engine: "r" for abc or abcrf, "builtin", or "auto" for the R package where it is installed.
        seed: Starts the networks or the forests.
        workers: Threads for the forests and deep networks; by default, one a core.

    Keyword Args:
        method: "neuralnet", "rejection", "loclinear", "ridge", "forest" or "deep". By default it is neuralnet for
            MetHis's statistics, for up to 100 others and with the engine "r"; otherwise deep.
        tolerance: The share of simulations to keep. By default 1%, or 1,000 rows if that is more, up to half.
        kernel: How a regression weighs them: "epanechnikov" (the default), "triangular", "biweight",
            "cosine", or "gaussian", which keeps them all.
        heteroscedastic: Whether a regression also corrects the spread (True).
        hidden_units: The size of each of the ten networks (4).
        jointly: Whether one network fits all parameters (True), or each has its own.
        trees: The size of each parameter's forest (500).
        networks, layers, epochs: How many deep networks (5), their trunk (256, 128, 64), and their passes over the
            rows (30 for 10,000 rows, and fewer for more).
    """
    method, statistics = settle_method(table := read_table(table), statistics, engine, settings, "neuralnet")
    target = target_for(table, observed)
    return posterior_of(Estimator.prepare(table, scenario, target, statistics, method), target, engine, seed, workers)


def posterior_of(estimator: Estimator, target: pd.DataFrame, engine: str, seed: int, workers: int | None) -> Posterior:
    at, simulated, method = target[estimator.statistics].iloc[0], estimator.neighbours.statistics, estimator.method
    with open_engine(engine, method.package) as opened:
        values, weights = estimator.posterior(opened, at.to_numpy(), seed, workers)
    return Posterior(
        scenario=estimator.scenario,
        samples=pd.DataFrame(values, columns=estimator.draws.columns),
        weights=pd.DataFrame(weights, columns=estimator.draws.columns),
        prior=estimator.draws,
        parameters=estimator.parameters,
        statistics=tuple(estimator.statistics),
        outside=tuple(at.index[(at < simulated.min(axis=0)) | (at > simulated.max(axis=0))]),
        method=method.method,
        tolerance=estimator.tolerance,
        engine=opened.name,
    )
