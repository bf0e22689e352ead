"""Posteriors from deep networks, calibrated on simulations that the networks did not see.

Each head gives a parameter's mean, and a beta distribution for its quantile in the prior. Where each held-out truth
fell in its own beta shows how the betas err. The posterior puts the nearest rows' truths at those same places in the
target's betas (Rodrigues, Prangle and Sisson 2018), which also keeps the parameters' dependence.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import betainc, betaincinv, betaln, digamma, expit

from pymethis.arrays import Singles, Values
from pymethis.inference.abc.neighbours import Neighbours
from pymethis.inference.estimator import quantile_levels
from pymethis.inference.neural.ensemble import Ensemble, Training
from pymethis.inference.problems import Labels
from pymethis.parallel import map_in_threads
from pymethis.streams import generator

_OUTPUTS = _MEAN, _CENTRE, _SHARPNESS = range(3)
_MEAN_WEIGHT = 20  # of the squared error of a parameter scaled to [0, 1], against the beta's log-likelihood
_LARGEST_OUTPUT = 12
_UNCHANGED = np.array([1.0, 1.0, 0.0])
_ROWS_TO_TEMPER, _OVERFIT = 5000, 0.05  # of log-likelihood a row


def _betas(outputs: Values | Singles) -> tuple[Values, Values]:
    bounded = outputs.clip(-_LARGEST_OUTPUT, _LARGEST_OUTPUT).astype(float)
    centre, total = expit(bounded[..., _CENTRE]), 2 * np.exp(bounded[..., _SHARPNESS])
    return centre * total, (1 - centre) * total


def _tempered(outputs: Values, by: Values) -> Values:
    """`by` has a factor for the centre, and a factor and an offset for the sharpness."""
    tempered = outputs.copy()
    tempered[..., _CENTRE] *= by[..., 0]
    tempered[..., _SHARPNESS] = by[..., 1] * outputs[..., _SHARPNESS] + by[..., 2]
    return tempered


def _tempering(held_out: Values, ranks: Values) -> Values:
    """Networks that have learnt noise are far too sure, past what quantiles can mend. Held-out rows show it."""
    outputs, ranks = held_out[:_ROWS_TO_TEMPER], ranks[:_ROWS_TO_TEMPER]

    def loss(by: Values) -> float:
        a, b = _betas(_tempered(outputs, by))
        return float(np.mean(betaln(a, b) - (a - 1) * np.log(ranks) - (b - 1) * np.log1p(-ranks)))

    best = minimize(loss, _UNCHANGED, bounds=[(0, 1), (0, 1), (-5, 5)])
    return best.x if best.fun < loss(_UNCHANGED) - _OVERFIT else _UNCHANGED


class DeepPosterior:
    def __init__(
        self, statistics: Values, parameters: Values, training: Training, seed: int, workers: int | None
    ) -> None:
        rows = len(parameters)
        self._ordered = np.sort(parameters, axis=0)
        self._low, self._range = self._ordered[0], np.maximum(np.ptp(parameters, axis=0), 1e-300)
        shuffled = generator(seed, "ties").permutation(rows)
        ranks = np.empty(parameters.shape)
        ranks[shuffled] = (parameters[shuffled].argsort(axis=0, kind="stable").argsort(axis=0) + 0.5) / rows
        scaled, logs, other_logs = (parameters - self._low) / self._range, np.log(ranks), np.log1p(-ranks)

        def slope(outputs: Singles, batch: Labels) -> Singles:
            (a, b), mean, slopes = _betas(outputs), expit(outputs[..., _MEAN]), np.empty_like(outputs)
            both = digamma(a + b)
            of_a, of_b = digamma(a) - both - logs[batch], digamma(b) - both - other_logs[batch]
            slopes[..., _MEAN] = 2 * _MEAN_WEIGHT * (mean - scaled[batch]) * mean * (1 - mean)
            slopes[..., _CENTRE], slopes[..., _SHARPNESS] = (of_a - of_b) * a * b / (a + b), of_a * a + of_b * b
            return slopes.clip(-_MEAN_WEIGHT, _MEAN_WEIGHT)

        self.ensemble = Ensemble(statistics, (parameters.shape[1], len(_OUTPUTS)), slope, training, seed, workers)
        held_out = self.ensemble.held_out
        self._tempering = np.array([_tempering(held_out[:, own], ranks[:, own]) for own in range(ranks.shape[1])])
        self._places = betainc(*_betas(_tempered(held_out, self._tempering)), ranks).clip(1e-9, 1 - 1e-9)
        self._neighbours = Neighbours(self.means(self.ensemble.held_out))

    def means(self, outputs: Values) -> Values:
        return self._low + self._range * expit(outputs[..., _MEAN])

    def pooled(self, outputs: Values) -> Values:
        """The networks' mean. Where they overfit, that errs otherwise than a held-out row's one does, so one stands."""
        return np.where((self._tempering != _UNCHANGED).any(axis=1, keepdims=True), outputs[0], outputs.mean(axis=0))

    def sample(self, outputs: Values, tolerance: float) -> Values:
        """(rows, parameters), equally weighted, for one target's (parameters, outputs)."""
        return self._values(outputs, self._near(outputs, tolerance, None))

    def intervals(self, outputs: Values, tolerance: float, workers: int | None, rows: Labels | None = None) -> Values:
        """(3, targets, parameters): the median and 95% interval of each target's `sample`, less its own row."""

        def places(target: int) -> Values:
            near = self._near(outputs[target], tolerance, None if rows is None else rows[target])
            return self._values(outputs[target], np.quantile(near, quantile_levels(), axis=0))

        return np.array(list(map_in_threads(places, range(len(outputs)), workers))).swapaxes(0, 1)

    def _near(self, outputs: Values, tolerance: float, without: int | None) -> Values:
        return self._places[self._neighbours.find(self.means(outputs), tolerance, without=without).rows]

    def _values(self, outputs: Values, places: Values) -> Values:
        rows = (betaincinv(*_betas(_tempered(outputs, self._tempering)), places) * len(self._ordered)).astype(np.intp)
        return np.take_along_axis(self._ordered, rows.clip(0, len(self._ordered) - 1), axis=0)
