"""Statistics of how a trait varies among people, and of ancestry on X against the autosomes.

Genotypes and tracts both use them. The loops are written out, since array expressions take Numba seconds to compile.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Values
from pymethis.kernels.jit import kernel
from pymethis.kernels.moments import covariance, mean, sorted_quantile

_PERCENTILES = (0, 10, 25, 50, 75, 90, 100)


def percentile_names(percentiles: Iterable[int]) -> dict[str, str]:
    """For each percentile, its part of a column's name and its meaning."""
    ends = {0: "minimum", 50: "median", 100: "maximum"}
    return {f"perc{percent}": ends.get(percent, f"{percent}th percentile") for percent in percentiles}


# Each maps a part of a column's name to its meaning, in which {} is replaced by a source's name.
SUMMARIES = {"mean": "mean", "sd": "standard deviation"} | percentile_names(_PERCENTILES)
X_AGAINST_AUTOSOMES = {
    "share": "the {} ancestry of the sex chromosome",
    "excess": "the excess of {} ancestry on the sex chromosome over the autosomes",
    "ratio": "the log odds ratio of {} ancestry, sex chromosome to autosomes",
    "spread": "the spread over people of the excess of {} ancestry on the sex chromosome",
    "slope": "the regression of {} ancestry on the sex chromosome on that of the autosomes",
}
_SUMMARY_COUNT = len(SUMMARIES)  # kernels cannot read a dict
ROOM = 0.005  # added to proportions, so that a ratio stays finite when a source is absent


def describe_traits(traits: Values) -> Values:
    """The SUMMARIES over people of each row of (traits, people), as one flat array."""
    return _describe(np.sort(traits))


@kernel
def _describe(ordered: Values) -> Values:
    out = np.empty(len(ordered) * _SUMMARY_COUNT)
    for trait in range(len(ordered)):
        own, at = ordered[trait], trait * _SUMMARY_COUNT
        out[at], out[at + 1] = mean(own), np.sqrt(covariance(own, own))
        for number, percent in enumerate(_PERCENTILES):
            out[at + 2 + number] = sorted_quantile(own, percent / 100)
    return out


@kernel
def mean_by_copies(values: Values, males: NDArray[np.bool_]) -> float:
    """The mean over people, weighted by their copies of X: one for a male and two for a female."""
    total = copies = 0.0
    for person in range(len(males)):
        total, copies = total + (2.0 - males[person]) * values[person], copies + 2.0 - males[person]
    return total / copies


@kernel
def compare_x(on_x: Values, autosomal: Values, males: NDArray[np.bool_], out: Values) -> None:
    """Write X_AGAINST_AUTOSOMES to `out`, from each person's proportions of one source on X and on the autosomes.

    A male has half a female's weight.
    """
    mean_x, mean_a = mean_by_copies(on_x, males), mean_by_copies(autosomal, males)
    products, p, q = np.empty((3, len(males))), min(max(mean_x, 0.0), 1.0), min(max(mean_a, 0.0), 1.0)
    for person in range(len(males)):
        x, a = on_x[person] - mean_x, autosomal[person] - mean_a
        products[0, person], products[1, person], products[2, person] = (x - a) * (x - a), x * a, a * a
    out[0], out[1] = mean_x, mean_x - mean_a
    out[2] = np.log((p + ROOM) * (1 - q + ROOM) / ((q + ROOM) * (1 - p + ROOM)))
    out[3] = np.sqrt(mean_by_copies(products[0], males))
    out[4] = mean_by_copies(products[1], males) / (mean_by_copies(products[2], males) + 1e-4)
