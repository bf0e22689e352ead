"""The inputs and outputs of the engines, as plain arrays, and the transforms that remove parameters' bounds."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from pymethis.arrays import Values
from pymethis.inference.abc.neighbours import KernelName, MedianDeviations, Neighbours

type Labels = NDArray[np.intp]


class ChoiceProblem(NamedTuple):
    """The input to a choice among classes, which are scenarios or groups of them.

    Attributes:
        statistics: (simulations, statistics) simulated values.
        labels: Each simulation's class, from 0.
        targets: (targets, statistics) observed values to classify.
        lda, error_curve, seed, workers: As in `choose`.
    """

    statistics: Values
    labels: Labels
    targets: Values
    lda: bool
    error_curve: bool
    seed: int
    workers: int | None


class Forest(NamedTuple):
    """Settings of a forest for scenario choice. `checkpoints` are the numbers of trees at which to record its error."""

    trees: int
    lda: bool
    checkpoints: Labels


class Classification(NamedTuple):
    """A classifier's answer.

    Attributes:
        votes: (targets, classes) votes. An engine returns counts of trees, and a `Classifier` returns fractions.
        best: For each target, the class chosen.
        probability: For each target, the posterior probability of that class.
        out_of_bag: For each simulation, the class chosen by the trees or networks that never saw it.
        importance: A forest's Gini decrease, for each statistic and then each discriminant axis.
        errors: A forest's out-of-bag error after each of the `checkpoints`, which are numbers of trees.
        trees: The size of the forest.
        stated: For each simulation, the probability that networks gave to its `out_of_bag` class.
    """

    votes: Values
    best: Labels
    probability: Values
    out_of_bag: Labels
    importance: Values = np.empty(0)
    errors: Values = np.empty(0)
    checkpoints: Labels = np.empty(0, np.intp)
    trees: int = 0
    stated: Values | None = None


class Adjustment(NamedTuple):
    """The arguments of abc's function `abc` that say how to adjust. `method` is abc's name for the regression."""

    method: str
    tolerance: float
    kernel: KernelName = "epanechnikov"
    heteroscedastic: bool = True
    hidden_units: int = 4


@dataclass(frozen=True, eq=False)
class Reference:
    """Simulations that are ready for rejection or regression adjustment.

    Attributes:
        neighbours: Their statistics, which are all finite.
        parameters: (simulations, parameters) values.
        bounds: (parameters, 2) lower and upper bounds, which may be infinite.
    """

    neighbours: Neighbours
    parameters: Values
    bounds: Values

    @cached_property
    def unbounded(self) -> Values:
        return to_unbounded(self.parameters, self.bounds)

    @cached_property
    def spreads(self) -> MedianDeviations:
        """The median absolute deviations of the transformed parameters, by which abc's networks scale them."""
        return MedianDeviations(self.unbounded.T)


class WeightedSample(NamedTuple):
    """(draws, parameters) posterior values. `weights` is (draws,) from an engine, and 2-D from an `Estimator`."""

    values: Values
    weights: Values


def transform_names(bounds: Values) -> list[str]:
    """abc's name for each parameter's transform. Bounds are both finite, (0, inf), or both infinite."""
    return ["logit" if high < np.inf else "log" if low == 0 else "none" for low, high in bounds]


def to_unbounded(parameters: Values, bounds: Values) -> Values:
    """Map parameters onto the real line by logit or log. As in abc, a value on a bound moves to the nearest inside."""
    columns = []
    for column, (low, high), name in zip(parameters.T, bounds, transform_names(bounds), strict=True):
        inside = column[(column > low) & (column < high)]
        clipped = column.clip(inside.min(), inside.max())
        if name == "logit":
            columns.append(scipy.special.logit((clipped - low) / (high - low)))
        else:
            columns.append(np.log(clipped) if name == "log" else column)
    return np.array(columns).T


def from_unbounded(values: Values, bounds: Values) -> Values:
    """The inverse of `to_unbounded`."""
    columns = []
    for column, (low, high), name in zip(values.T, bounds, transform_names(bounds), strict=True):
        if name == "logit":
            columns.append(low + (high - low) * scipy.special.expit(column))
        else:
            columns.append(np.exp(column) if name == "log" else column)
    return np.array(columns).T
