"""Summaries of a weighted sample, as abc defines them."""

import numpy as np
from numpy.typing import ArrayLike

from pymethis.density import density_mode
from pymethis.inference.problems import Values

MEDIAN_AND_INTERVAL = {"median": 0.5, "lower": 0.025, "upper": 0.975}


def weighted_quantiles(values: Values, weights: Values, probabilities: ArrayLike) -> Values:
    """Along the first axis, the smallest value whose cumulative weight reaches each probability."""
    return np.quantile(values, np.asarray(probabilities), axis=0, weights=weights, method="inverted_cdf")


def median_and_interval(values: Values, weights: Values) -> dict[str, Values]:
    """The `median`, and the `lower` and `upper` ends of the central 95%."""
    quantiles = weighted_quantiles(values, weights, list(MEDIAN_AND_INTERVAL.values()))
    return dict(zip(MEDIAN_AND_INTERVAL, quantiles, strict=True))


def weighted_mode(values: Values, weights: Values, *, integer: bool = False) -> float:
    if integer:
        distinct, index = np.unique(values, return_inverse=True)
        return float(distinct[np.bincount(index, weights).argmax()])
    order = np.argsort(values)
    return density_mode(values[order], weights[order], False)
