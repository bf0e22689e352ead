"""Parameter estimation by neural-network ABC (Blum and Francois 2010)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pymethis.inference.engines import EngineName, open_engine
from pymethis.inference.estimator import Estimator
from pymethis.inference.problems import Values
from pymethis.inference.selection import Statistics
from pymethis.inference.summaries import median_and_interval, weighted_mode
from pymethis.model.priors import Parameter
from pymethis.tables.table import Observed, ReferenceTable

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """What the data say of one scenario's parameters.

    Attributes:
        scenario: The scenario's name.
        samples: The nearest simulations' parameters, adjusted to the observed statistics.
        weights: Their weights.
        prior: The parameters of all the scenario's simulations.
        parameters: Each parameter's bounds and meaning.
        statistics: The statistics used.
        outside: Those of them whose observed value no simulation of the scenario reached.
        tolerance: The share of simulations kept.
        engine: "r" (abc) or "builtin".
    """

    scenario: str
    samples: pd.DataFrame
    weights: Values
    prior: pd.DataFrame
    parameters: dict[str, Parameter]
    statistics: tuple[str, ...]
    outside: tuple[str, ...]
    tolerance: float
    engine: str

    def to_frame(self) -> pd.DataFrame:
        """By parameter: `median`, the 95% interval from `lower` to `upper`, `mean` and `mode`."""
        values = self.samples.to_numpy()
        frame = pd.DataFrame(
            median_and_interval(values, self.weights), self.samples.columns.rename("parameter")
        )
        frame["mean"] = np.average(values, axis=0, weights=self.weights)
        frame["mode"] = [
            weighted_mode(column, self.weights, integer=known.integer)
            for column, known in zip(values.T, self.parameters.values(), strict=True)
        ]
        return frame

    def plot(self) -> "Figure":
        """Each parameter's posterior over its prior."""
        from pymethis import plots

        return plots.posteriors(self.samples, self.weights, self.prior, self.to_frame(), self.parameters)

    def __repr__(self) -> str:
        return (
            f"Posterior under {self.scenario} ({len(self.samples):,} of {len(self.prior):,} simulations, engine "
            f"{self.engine})\n{self.to_frame().to_string(float_format='%.4g')}"
        )


def estimate(
    table: ReferenceTable,
    observed: Observed = None,
    *,
    scenario: str | None = None,
    statistics: Statistics = None,
    tolerance: float | None = None,
    hidden_units: int = 4,
    engine: EngineName = "auto",
    seed: int = 1,
) -> Posterior:
    """Estimate a scenario's parameters jointly, on the logit scale between their priors' bounds.

    Args:
        table: Simulations.
        observed: A dataset, or its statistics by name; by default the data that the table was made for.
        scenario: Which of the table's scenarios, if it has several.
        statistics: "paper" (the default), "all", or a list of names.
        tolerance: The share of simulations to keep. By default 1%, or 1,000 rows if that is more, up to half.
        hidden_units: The size of each of the ten networks.
        engine: "r" for abc, "builtin", or "auto" for abc where it is installed.
        seed: Starts the networks.
    """
    target = table.target(observed)
    estimator = Estimator.prepare(table, scenario, target, statistics, tolerance, hidden_units)
    target, simulated = target[estimator.statistics], estimator.problem.statistics
    with open_engine(engine, "abc") as opened:
        values, weights = estimator.sample(opened, target.to_numpy(), seed)
    return Posterior(
        scenario=estimator.scenario,
        samples=pd.DataFrame(values, columns=estimator.draws.columns),
        weights=weights,
        prior=estimator.draws,
        parameters=estimator.parameters,
        statistics=tuple(estimator.statistics),
        outside=tuple(target.index[(target < simulated.min(axis=0)) | (target > simulated.max(axis=0))]),
        tolerance=estimator.problem.tolerance,
        engine=opened.name,
    )
