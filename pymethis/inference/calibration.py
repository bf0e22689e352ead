"""Whether a joint posterior is rightly sure, by where the truth ranks among its draws (Talts et al. 2018)."""

import numpy as np
import pandas as pd

from pymethis.arrays import Values
from pymethis.inference.estimator import JointPrior

JOINTLY = "jointly"
_LEVELS = (0.5, 0.8, 0.95)


def calibration_of(truth: pd.DataFrame, draws: Values, prior: JointPrior | None) -> pd.DataFrame:
    """How often the central regions of each probability hold the truth, from (rows, draws, parameters) samples.

    The joint region is an ellipsoid, which is thin across any ridge in the draws. The other rows are for the prior's
    derived quantities.
    """
    together = np.concatenate([truth.to_numpy(float)[:, None], draws], axis=1)
    centred = together - together.mean(axis=1, keepdims=True)
    centred /= np.maximum(centred.std(axis=1, keepdims=True), 1e-300)
    precisions = np.linalg.pinv(centred.swapaxes(1, 2) @ centred, 1e-10, hermitian=True)
    smallest_levels = {JOINTLY: _ranks((centred @ precisions * centred).sum(axis=2))}
    if prior:
        derived = prior.derived(pd.DataFrame(together.reshape(-1, truth.shape[1]), columns=truth.columns)).round(9)
        for name in derived.columns[derived.max() > derived.min()]:
            smallest_levels[name] = np.abs(2 * _ranks(derived[name].to_numpy().reshape(len(truth), -1)) - 1)
    held = {name: (own[:, None] < _LEVELS).mean(axis=0) for name, own in smallest_levels.items()}
    return pd.DataFrame(held, _LEVELS).T.rename_axis("quantity")


def _ranks(values: Values) -> Values:
    """The rank of each row's first value in the row, from 0 to 1. Ties are spread evenly over the rows."""
    below, equal = (values < values[:, :1]).sum(axis=1), (values == values[:, :1]).sum(axis=1)
    return (below + equal * (np.arange(1, len(values) + 1) * 0.618034 % 1)) / values.shape[1]
