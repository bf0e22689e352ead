"""Finds the simulations nearest a target, as abc does.

Distance is Euclidean, in units of each statistic's median absolute deviation (MAD).
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Values
from pymethis.kernels.jit import vector_kernel

# Weights as functions of u, a distance divided by the largest accepted one. abc's "rectangular" kernel is not
# offered, because it does not give the equal weights that its name implies.
KERNELS: dict[str, Callable[[Values], Values]] = {
    "epanechnikov": lambda u: 1 - u**2,
    "triangular": lambda u: 1 - u,
    "biweight": lambda u: (1 - u**2) ** 2,
    "cosine": lambda u: np.cos(np.pi / 2 * u),
    "gaussian": lambda u: np.exp(-2 * u**2) / np.sqrt(2 * np.pi),
}

_NORMAL_MAD = 1.4826
_BLOCK_ROWS = 2048


def _middle(columns: Values) -> Values:
    """The three middle order statistics of each column, which determine its median with or without any one value."""
    first = (columns.shape[1] - 2) // 2
    upper = np.partition(columns, first, axis=1)[:, first:]
    return np.sort(np.partition(upper, 2, axis=1)[:, :3], axis=1).T


def _median(middle: Values, count: int, removed: Values | None = None) -> Values:
    """The medians of columns of `count` values, from their `_middle`, without the values `removed` if given."""
    low, centre, high = middle
    if removed is None:
        return centre if count % 2 else (low + centre) / 2
    first = np.where(removed > low, low, centre)
    return (first + np.where(removed > centre, centre, high)) / 2 if count % 2 else first


type KernelName = Literal["epanechnikov", "triangular", "biweight", "cosine", "gaussian"]


class MedianDeviations:
    """R's `mad` of each column of a (columns, rows) array. Leaving out any one row needs no new pass over the data."""

    def __init__(self, columns: Values) -> None:
        self._columns, self._count = columns, columns.shape[1]
        self._middle = _middle(columns)

    def of(self, without: int | None = None) -> Values:
        """Each column's MAD, leaving out the row `without` if it is given."""
        if without is None:
            return self._whole
        removed = self._columns[:, without]
        median = _median(self._middle, self._count, removed)
        medians, middles = self._left_out
        middle = middles[(medians == median).argmax(axis=0), :, np.arange(len(median))].T
        return _NORMAL_MAD * _median(middle, self._count, np.abs(removed - median))

    def _deviations(self, median: Values) -> Values:
        return _middle(np.abs(self._columns - median[:, None]))

    @cached_property
    def _whole(self) -> Values:
        return _NORMAL_MAD * _median(self._deviations(_median(self._middle, self._count)), self._count)

    @cached_property
    def _left_out(self) -> tuple[Values, Values]:
        """The three medians that leaving a row out can give, and the middle deviations from each."""
        medians = np.array([_median(self._middle, self._count, removed) for removed in self._middle])
        return medians, np.array([self._deviations(median) for median in medians])


@vector_kernel
def _distances(columns: Values, target: Values, scales: Values) -> Values:
    out = np.zeros(columns.shape[1])
    for start in range(0, len(out), _BLOCK_ROWS):
        block = out[start : start + _BLOCK_ROWS]
        for j in range(len(columns)):
            column, centre, inverse = columns[j, start:], target[j], 1 / scales[j]
            for i in range(len(block)):
                block[i] += ((column[i] - centre) * inverse) ** 2
        for i in range(len(block)):
            block[i] = np.sqrt(block[i])
    return out


class Near(NamedTuple):
    """The accepted `rows` in the table's order, their `distances` and kernel `weights`, and the statistics' MADs."""

    rows: NDArray[np.intp]
    distances: Values
    weights: Values
    scales: Values


class Neighbours:
    """(simulations, statistics) values, stored by column for repeated searches for those nearest a target."""

    def __init__(self, statistics: Values) -> None:
        self._columns = np.require(statistics.T, float, ["C", "W"])
        self.statistics = self._columns.T

    @cached_property
    def _deviations(self) -> MedianDeviations:
        return MedianDeviations(self._columns)

    def find(self, target: Values, tolerance: float, kernel: str = "epanechnikov", without: int | None = None) -> Near:
        """Accept the fraction `tolerance` of the rows that are nearest `target`, never the row `without`.

        The Gaussian kernel accepts every row, and the tolerance only sets its width.
        """
        scales = self._deviations.of(without)
        scales = np.where(scales > 0, scales, 1.0)
        distances = _distances(self._columns, np.array(target, float), scales)
        if without is not None:
            distances[without] = np.inf
        count = math.ceil((len(distances) - (without is not None)) * tolerance)
        radius = np.partition(distances, count - 1)[count - 1]
        rows = (
            np.flatnonzero(distances < np.inf) if kernel == "gaussian" else np.flatnonzero(distances <= radius)[:count]
        )
        weights = KERNELS[kernel](distances[rows] / radius) if radius else np.zeros(len(rows))
        return Near(rows, distances[rows], weights, scales)

    def inputs(self, near: Near, target: Values) -> Values:
        """The accepted rows' scaled statistics, with the target's as a last row."""
        return np.vstack([self.statistics[near.rows], target]) / near.scales
