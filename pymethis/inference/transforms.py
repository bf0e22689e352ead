"""Takes parameters to a scale without bounds for regression, and back: logit, log or none."""

import numpy as np
from scipy.special import expit, logit

from pymethis.arrays import Values


def transform_names(bounds: Values) -> list[str]:
    """abc's name for each parameter's transform. Bounds are both finite, (0, inf), or both infinite."""
    return ["logit" if high < np.inf else "log" if low == 0 else "none" for low, high in bounds]


def to_unbounded(parameters: Values, bounds: Values) -> Values:
    """As in abc, a value on a bound first becomes the nearest value that is not."""
    columns = []
    for column, (low, high), name in zip(parameters.T, bounds, transform_names(bounds), strict=True):
        inside = column[(column > low) & (column < high)]
        clipped = column.clip(inside.min(), inside.max())
        if name == "logit":
            columns.append(logit((clipped - low) / (high - low)))
        else:
            columns.append(np.log(clipped) if name == "log" else column)
    return np.array(columns).T


def from_unbounded(values: Values, bounds: Values) -> Values:
    columns = []
    for column, (low, high), name in zip(values.T, bounds, transform_names(bounds), strict=True):
        if name == "logit":
            columns.append(low + (high - low) * expit(column))
        else:
            columns.append(np.exp(column) if name == "log" else column)
    return np.array(columns).T
