"""How well estimation recovers known parameters: the leave-one-out procedure of abc's cv4abc.

It loops over the estimator itself, because cv4abc ignores the number of hidden units, keeps no intervals
and uses one core.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pymethis.errors import PymethisError
from pymethis.inference.engines import EngineName, open_engine
from pymethis.inference.estimator import Estimator
from pymethis.inference.problems import Values
from pymethis.inference.selection import Statistics
from pymethis.inference.summaries import median_and_interval
from pymethis.parallel import map_in_threads
from pymethis.progress import track
from pymethis.streams import generator, row_seeds
from pymethis.tables.table import ReferenceTable

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation:
    """By left-out row and parameter: the `truth`, the posterior `median`, and the 95% interval's ends."""

    scenario: str
    truth: pd.DataFrame
    median: pd.DataFrame
    lower: pd.DataFrame
    upper: pd.DataFrame
    engine: str

    def to_frame(self) -> pd.DataFrame:
        """By parameter: cv4abc's `error`, the mean `absolute_error`, and the `coverage` of the 95% interval.

        `error` is the mean squared error over the variance of the truth: 0 is perfect, 1 is no better than the prior.
        """
        misses = self.median - self.truth
        return pd.DataFrame(
            {
                "error": (misses**2).mean() / self.truth.var(),
                "absolute_error": misses.abs().mean(),
                "coverage": ((self.lower <= self.truth) & (self.truth <= self.upper)).mean(),
            }
        ).rename_axis("parameter")

    def plot(self) -> "Figure":
        """Estimates against the truth."""
        from pymethis import plots

        return plots.recovery(self.truth, self.median, self.to_frame()["error"])

    def __repr__(self) -> str:
        return (
            f"Cross-validation under {self.scenario} ({len(self.truth):,} simulations, engine {self.engine})\n"
            f"{self.to_frame().to_string(float_format='%.3f')}"
        )


def cross_validate(
    table: ReferenceTable,
    *,
    scenario: str | None = None,
    validations: int = 100,
    statistics: Statistics = None,
    tolerance: float | None = None,
    hidden_units: int = 4,
    engine: EngineName = "auto",
    seed: int = 1,
    workers: int | None = None,
) -> CrossValidation:
    """Treat `validations` random simulations in turn as the data, and estimate each from all the others.

    The other arguments are those of `estimate`. The result does not depend on `workers`.
    """
    if validations < 2:
        raise PymethisError(f"Cross-validation needs at least 2 validations, not {validations}.")
    estimator = Estimator.prepare(table, scenario, None, statistics, tolerance, hidden_units)
    rows = generator(seed, "validation").permutation(len(estimator.draws))[:validations]
    seeds = row_seeds(seed, "validation", rows=rows)
    summaries = []
    with open_engine(engine, "abc") as opened, track("Cross-validating", len(rows)) as advance:

        def leave_out(i: int) -> dict[str, Values]:
            target = estimator.problem.statistics[rows[i]]
            return median_and_interval(*estimator.sample(opened, target, seeds[i], without=rows[i]))

        for summary in map_in_threads(leave_out, range(len(rows)), workers):
            summaries.append(summary)
            advance(1)
    truth = estimator.draws.iloc[rows]
    frames = {
        name: pd.DataFrame(np.array([summary[name] for summary in summaries]), truth.index, truth.columns)
        for name in summaries[0]
    }
    return CrossValidation(scenario=estimator.scenario, truth=truth, engine=opened.name, **frames)
