"""What an engine is asked and what it answers: checked arrays, with no names in them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Values
from pymethis.inference.neighbours import MedianDeviations, Neighbours
from pymethis.inference.transforms import to_unbounded

type Labels = NDArray[np.intp]


class Forest(NamedTuple):
    """How to grow a forest for scenario choice. Its error is also wanted after each of `checkpoints` trees."""

    trees: int
    lda: bool
    checkpoints: Labels


class Classification(NamedTuple):
    """By target: `votes` for each class, the `best` class, and its posterior `probability`. By row of the
    table: the class voted `out_of_bag`. By statistic and then discriminant axis: its `importance`. By
    checkpoint: the out-of-bag `errors`."""

    votes: Values
    best: Labels
    probability: Values
    out_of_bag: Labels
    importance: Values
    errors: Values


@dataclass(frozen=True, eq=False)
class Reference:
    """Finite statistics and (rows, parameters), with the parameters' (low, high) `bounds`, perhaps infinite."""

    neighbours: Neighbours
    parameters: Values
    bounds: Values

    @cached_property
    def unbounded(self) -> Values:
        return to_unbounded(self.parameters, self.bounds)

    @cached_property
    def spreads(self) -> MedianDeviations:
        return MedianDeviations(self.unbounded.T)


class WeightedSample(NamedTuple):
    values: Values
    weights: Values
