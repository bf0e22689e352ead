"""Summaries of a posterior sample, as abc and abcrf define them."""

import numpy as np

from pymethis.arrays import Values
from pymethis.errors import PymethisError
from pymethis.kernels.moments import density_mode

QUANTILE_NAMES = ("median", "lower", "upper")


def quantile_levels(interval: float = 0.95) -> Values:
    """The probabilities of the median and of the two ends of a central interval."""
    if not 0 < interval < 1:
        raise PymethisError(f"interval is a probability, such as 0.95, not {interval}.")
    return np.array([0.5, (1 - interval) / 2, (1 + interval) / 2])


def quantiles(values: Values, weights: Values, levels: Values, method: str) -> Values:
    """Along the first axis, by each method's own rule. A forest's takes one parameter at a time."""
    if method == "rejection":
        return np.quantile(values, levels, axis=0)
    if method == "forest":
        order = np.argsort(values, kind="stable")
        return forest_quantiles(values[order], weights[order], levels)
    return np.quantile(values, levels, axis=0, weights=weights, method="inverted_cdf")


def forest_quantiles(ordered: Values, weights: Values, levels: Values) -> Values:
    """Interpolates from the table's previous value, whatever its weight."""
    cumulative = np.cumsum(weights)
    cumulative /= cumulative[-1]
    above = np.searchsorted(cumulative, levels - 1e-12)  # rounding must not decide an exact tie
    below = np.maximum(above - 1, 0)
    step = cumulative[above] - cumulative[below]
    fraction = np.divide(levels - cumulative[below], step, out=np.full(len(levels), 0.5), where=step >= 1e-10)
    return ordered[below] + fraction * (ordered[above] - ordered[below])


def weighted_mode(values: Values, weights: Values, *, integer: bool = False) -> float:
    if integer:
        distinct, index = np.unique(values, return_inverse=True)
        return float(distinct[np.bincount(index, weights).argmax()])
    order = np.argsort(values)
    return density_mode(values[order], weights[order], False)
