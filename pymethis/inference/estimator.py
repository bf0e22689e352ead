"""One scenario's rows, checked and made ready for either engine to turn statistics into a posterior."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pymethis.errors import PymethisError
from pymethis.inference.adjustment import median_deviations
from pymethis.inference.engines import Engine
from pymethis.inference.problems import Regression, Values, WeightedSample
from pymethis.inference.selection import Statistics, usable
from pymethis.model.priors import Parameter
from pymethis.streams import generator
from pymethis.tables.table import ReferenceTable

MOST_HIDDEN_UNITS = 50
_USUAL_ACCEPTED = 1000
_FEWEST_ACCEPTED = 20


def accepted_share(rows: int, tolerance: float | None) -> float:
    """By default the paper's 1%, widened in a small table to keep its 1,000 rows, but never past half."""
    if tolerance is None:
        tolerance = min(max(0.01, _USUAL_ACCEPTED / max(rows, 1)), 0.5)
    if not 0 < tolerance <= 1:
        raise PymethisError(f"tolerance is a share of the simulations, above 0 and up to 1, not {tolerance}.")
    if (accepted := math.ceil(rows * tolerance)) < _FEWEST_ACCEPTED:
        raise PymethisError(
            f"A tolerance of {tolerance:g} keeps {accepted} of {rows:,} simulations, and estimation needs at least "
            f"{_FEWEST_ACCEPTED}. Simulate more, or raise the tolerance."
        )
    return tolerance


@dataclass(frozen=True, eq=False)
class Estimator:
    scenario: str
    parameters: dict[str, Parameter]
    statistics: list[str]
    draws: pd.DataFrame
    problem: Regression

    @classmethod
    def prepare(
        cls,
        table: ReferenceTable,
        scenario: str | None,
        target: pd.Series | None,
        statistics: Statistics,
        tolerance: float | None,
        hidden_units: int,
    ) -> "Estimator":
        if scenario is None:
            if len(table.scenarios) > 1:
                raise PymethisError(f"Say which `scenario` to estimate: one of {', '.join(table.scenarios)}.")
            scenario = table.scenarios[0]
        if not (parameters := table.parameters(scenario)):
            raise PymethisError(f"{scenario} has nothing to estimate: all its values are fixed.")
        if not 1 <= hidden_units <= MOST_HIDDEN_UNITS:
            raise PymethisError(f"hidden_units must be from 1 to {MOST_HIDDEN_UNITS}, not {hidden_units}.")
        rows, names = usable(table, table.rows(scenario), target, statistics)
        tolerance = accepted_share(len(rows), tolerance)
        draws = rows[list(parameters)]

        # Half a unit of room lets a whole number keep its end values through the logit.
        margins = np.array([0.5 * known.integer for known in parameters.values()])
        bounds = np.array([(known.low, known.high) for known in parameters.values()]) + np.outer(
            margins, [-1, 1]
        )
        # abc divides by a parameter's MAD, and returns zeros if that is 0. Spread such whole numbers out.
        values = draws.to_numpy(float, copy=True)
        lumped = median_deviations(values) == 0
        values[:, lumped] += margins[lumped] * generator(0, "spread").uniform(-1, 1, values[:, lumped].shape)
        problem = Regression(rows[names].to_numpy(), values, bounds, tolerance, hidden_units)
        return cls(scenario, parameters, names, draws, problem)

    def sample(
        self, engine: Engine, target: Values, seed: int, *, without: int | None = None
    ) -> WeightedSample:
        """The posterior at these statistics, optionally with one row of the table left out."""
        values, weights = engine.adjust(
            self.problem if without is None else self.problem.without(without), target, seed
        )
        if not (np.isfinite(values).all() and weights.sum() > 0):
            raise PymethisError(
                f"The regression for {self.scenario} broke down: the nearest simulations' statistics do not tell them "
                "apart. Use more SNPs, other statistics or a wider tolerance."
            )
        whole = [known.integer for known in self.parameters.values()]
        rounded = np.rint(values).clip(self.draws.min().to_numpy(), self.draws.max().to_numpy())
        return WeightedSample(np.where(whole, rounded, values), weights)
