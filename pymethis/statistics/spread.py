"""How traits are spread over people."""

import numpy as np
from numpy.typing import NDArray

from pymethis.density import sorted_quantile
from pymethis.jit import inline, kernel

Values = NDArray[np.float64]

_PERCENTILES = (0, 10, 25, 50, 75, 90, 100)
SUMMARIES = ("mean", "sd", *(f"perc{percent}" for percent in _PERCENTILES))
X_AGAINST_AUTOSOMES = ("share", "excess", "ratio", "spread", "slope")
ROOM = 0.005  # added to shares, so that a ratio stays finite when a source is absent


@kernel
def describe_columns(traits: Values) -> Values:
    """The SUMMARIES of each column of (people, traits) in turn."""
    out = np.empty((traits.shape[1], len(SUMMARIES)))
    for column in range(len(out)):
        ordered = np.sort(traits[:, column])
        out[column, 0], out[column, 1] = ordered.mean(), ordered.std()
        for number, percent in enumerate(_PERCENTILES):
            out[column, 2 + number] = sorted_quantile(ordered, percent / 100)
    return out.ravel()


@kernel
def compare_x(on_x: Values, autosomal: Values, males: NDArray[np.bool_]) -> list[float]:
    """X_AGAINST_AUTOSOMES, from each person's shares of one source. A male has half a female's weight."""
    weights = (2.0 - males) / (2.0 - males).sum()
    mean_x, mean_a = (weights * on_x).sum(), (weights * autosomal).sum()
    x, a, p, q = on_x - mean_x, autosomal - mean_a, min(max(mean_x, 0), 1), min(max(mean_a, 0), 1)
    ratio = np.log((p + ROOM) * (1 - q + ROOM) / ((q + ROOM) * (1 - p + ROOM)))
    slope = (weights * x * a).sum() / ((weights * a**2).sum() + 1e-4)
    return [mean_x, mean_x - mean_a, ratio, np.sqrt((weights * (x - a) ** 2).sum()), slope]


@inline
def correlation(one: Values, other: Values) -> float:
    """0 if either does not vary."""
    return ((one - one.mean()) * (other - other.mean())).mean() / (one.std() * other.std() + 1e-12)
