"""Turns statistics into the networks' inputs: linear estimates of what they are to learn, and the statistics scaled.

With a few rows for each statistic, a network overfits before it has found even the linear relations. So ridge
regression finds those first (Fearnhead and Prangle 2012), and the statistics themselves count for more as rows grow.
"""

import math

import numpy as np
import scipy

from pymethis.arrays import Singles, Values

_KNOTS = (np.arange(200) + 0.5) / 200
_ROWS_FOR_KNOTS = 20_000
_INPUTS_TO_ROUND_TO = 32  # so that tables of about one width share their compiled code
_PENALTIES = np.geomspace(1, 1e5, 11, dtype=np.float32)
_ROWS_FOR_FULL_WEIGHT, _MOST_NOISE, _NOISE_OF_ESTIMATES = 250, 0.25, 0.3


class Scaler:
    """Scales each column to the mean of its z-score and its rank-based normal score.

    Values outside the simulated range are clipped to it.
    """

    def __init__(self, values: Values) -> None:
        self._knots = []
        for column in values[:: len(values) // _ROWS_FOR_KNOTS + 1].T:
            places, which = np.unique(np.quantile(column, [0, *_KNOTS, 1], method="nearest"), return_inverse=True)
            normal = np.bincount(which, scipy.special.ndtri([1e-3, *_KNOTS, 1 - 1e-3])) / np.bincount(which)
            scores = (normal + ((places - column.mean()) / (column.std() + 1e-300)).clip(-5, 5)) / 2
            self._knots.append((places, scores - np.interp(column, places, scores).mean()))

    def __call__(self, values: Values) -> Singles:
        scores = np.empty(values.shape[::-1], np.float32)
        for out, column, knots in zip(scores, values.T, self._knots, strict=True):
            out[:] = np.interp(column, *knots)
        return scores.T


class Inputs:
    """The inputs for some simulations, and then for any other rows of statistics.

    The first inputs estimate the columns of `guides`, which have a mean near 0 and a spread near 1.

    Attributes:
        simulated: The simulations' inputs. Each one's estimates are those of the regression without it.
        noise: The standard deviation of the noise to add to each input in training, which limits overfitting.
    """

    def __init__(self, statistics: Values, guides: Singles) -> None:
        self._scale, (rows, count) = Scaler(statistics), statistics.shape
        scaled = self._scale(statistics)
        strengths, axes = np.linalg.eigh(scaled.T @ scaled)
        rotated = scaled @ axes
        shrunk = 1 / (strengths.clip(0)[:, None] + _PENALTIES)
        products, leverages = rotated.T @ guides, np.square(rotated) @ shrunk
        estimates, least = np.empty_like(guides), np.full(guides.shape[1], np.inf)
        self._slopes = np.empty((count, guides.shape[1]), np.float32)
        for factors, leverage in zip(shrunk.T, leverages.T[..., None], strict=True):  # each guide gets its best penalty
            left_out = (rotated @ (slopes := factors[:, None] * products) - leverage * guides) / (1 - leverage)
            is_better = (errors := np.square(left_out - guides).mean(axis=0)) < least
            estimates[:, is_better], self._slopes[:, is_better] = left_out[:, is_better], axes @ slopes[:, is_better]
            least = np.minimum(errors, least)
        self._weight = np.float32(min(rows / (_ROWS_FOR_FULL_WEIGHT * count), 1))
        self.simulated, spread = self._joined(estimates, scaled), min(math.sqrt(count / rows), _MOST_NOISE)
        spreads = np.append(_NOISE_OF_ESTIMATES * np.sqrt(least) * spread, np.full(count, spread * self._weight))
        self.noise = np.pad(spreads, (0, self.simulated.shape[1] - len(spreads))).astype(np.float32)

    def __call__(self, statistics: Values) -> Singles:
        scaled = self._scale(statistics)
        return self._joined(scaled @ self._slopes, scaled)

    def _joined(self, estimates: Singles, scaled: Singles) -> Singles:
        padding = np.zeros((len(scaled), -(estimates.shape[1] + scaled.shape[1]) % _INPUTS_TO_ROUND_TO), np.float32)
        return np.ascontiguousarray(np.hstack([estimates, self._weight * scaled, padding]))
