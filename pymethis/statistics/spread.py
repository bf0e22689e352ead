"""How traits are spread over people."""

import numpy as np
from numpy.typing import NDArray

from pymethis.density import sorted_quantile
from pymethis.jit import inline, kernel

Values = NDArray[np.float64]

_PERCENTILES = (0, 10, 25, 50, 75, 90, 100)
SUMMARIES = ("mean", "sd", *(f"perc{percent}" for percent in _PERCENTILES))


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


@inline
def correlation(one: Values, other: Values) -> float:
    """0 if either does not vary."""
    return ((one - one.mean()) * (other - other.mean())).mean() / (one.std() * other.std() + 1e-12)
