"""What an engine is asked and what it answers: checked arrays, with no names in them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]
Labels = NDArray[np.intp]


class Classification(NamedTuple):
    """By target: `votes` for each class, the `best` class, and its posterior `probability`.
    By row of the table: the class voted `out_of_bag`."""

    votes: Values
    best: Labels
    probability: Values
    out_of_bag: Labels


@dataclass(frozen=True, eq=False)
class Regression:
    """Finite (rows, statistics) and (rows, parameters), with the parameters' (low, high) `bounds`."""

    statistics: Values
    parameters: Values
    bounds: Values
    tolerance: float
    hidden_units: int

    def without(self, row: int) -> "Regression":
        statistics, parameters = (np.delete(part, row, axis=0) for part in (self.statistics, self.parameters))
        return Regression(statistics, parameters, self.bounds, self.tolerance, self.hidden_units)


class WeightedSample(NamedTuple):
    values: Values
    weights: Values
