"""Parameter estimation: rejection, regression adjustment, regression forests and deep networks."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pymethis import plots
from pymethis.inference.engines import EngineName, open_engine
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
    """What the data say of one scenario's parameters.

    Attributes:
        scenario: The scenario's name.
        samples: The nearest simulations' parameters, adjusted to the data; for a forest, every simulation's.
        weights: The weight of each value in `samples`. Only a forest weighs each parameter differently.
        prior: The parameters of all the scenario's simulations.
        parameters: Each parameter's bounds and meaning.
        statistics: The statistics used.
        outside: Those of them whose observed value no simulation of the scenario reached.
        estimated_by: The method, with its settings. `method` is its name.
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
    estimated_by: Method
    tolerance: float
    engine: str

    @property
    def method(self) -> str:
        """The name of the method."""
        return self.estimated_by.name

    def to_frame(self, interval: float = 0.95) -> pd.DataFrame:
        """By parameter: `median`, the central interval from `lower` to `upper`, `mean` and `mode`."""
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
            MetHis's statistics, for up to 100 others and with the engine "r"; otherwise deep. It may also be your own
            estimator, as docs/extending.md describes.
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
    method, statistics = settle_estimator(table := read_table(table), statistics, engine, settings)
    target = target_for(table, observed)
    return posterior_of(method.fit(simulations_of(table, scenario, target, statistics, seed, workers)), target, engine)


def posterior_of(estimator: Estimator, target: pd.DataFrame, engine: str) -> Posterior:
    simulations, method = estimator.simulations, estimator.method
    observed, simulated = target[list(simulations.statistic_names)].iloc[0], simulations.statistics
    with open_engine(engine, method.package) as opened:
        values, weights = estimator.sample(opened, observed.to_numpy(float))
    return Posterior(
        scenario=simulations.scenario,
        samples=pd.DataFrame(values, columns=simulations.draws.columns),
        weights=pd.DataFrame(weights, columns=simulations.draws.columns),
        prior=simulations.draws,
        parameters=simulations.priors,
        statistics=simulations.statistic_names,
        outside=tuple(observed.index[(observed < simulated.min(axis=0)) | (observed > simulated.max(axis=0))]),
        estimated_by=method,
        tolerance=estimator.tolerance,
        engine=opened.name,
    )
