"""Deep networks that each leave out one fold of the rows, so that every row has a prediction that never saw it."""

import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri
from threadpoolctl import threadpool_limits

from pymethis.arrays import Singles, Values
from pymethis.inference.neural.network import Network, Slope
from pymethis.parallel import map_in_threads
from pymethis.progress import track
from pymethis.streams import generator

_KNOTS = (np.arange(200) + 0.5) / 200
_ROWS_FOR_KNOTS = 20_000
_FOLDS = 5


class Training(NamedTuple):
    """How many `networks` to train, their shared `layers`, and their `epochs` if not the usual number."""

    networks: int
    layers: tuple[int, ...]
    epochs: int | None


class _Scaler:
    """Averages each statistic's standard score and its normal score. Values beyond the simulated ones stop at them."""

    def __init__(self, statistics: Values) -> None:
        self._knots = []
        for column in statistics[:: len(statistics) // _ROWS_FOR_KNOTS + 1].T:
            places, which = np.unique(np.quantile(column, [0, *_KNOTS, 1], method="nearest"), return_inverse=True)
            normal = np.bincount(which, ndtri([1e-3, *_KNOTS, 1 - 1e-3])) / np.bincount(which)
            standard = ((places - column.mean()) / (column.std() + 1e-300)).clip(-5, 5)
            self._knots.append((places, (normal + standard) / 2))

    def __call__(self, statistics: Values) -> Singles:
        scores = np.empty(statistics.shape[::-1], np.float32)
        for out, column, knots in zip(scores, statistics.T, self._knots, strict=True):
            out[:] = np.interp(column, *knots)
        return np.ascontiguousarray(scores.T)


class Ensemble:
    """`held_out` is (rows, heads, outputs): the mean of the networks that were not trained on each row."""

    def __init__(
        self,
        statistics: Values,
        shape: tuple[int, int],
        slope: Slope,
        training: Training,
        seed: int,
        workers: int | None,
    ) -> None:
        self._scale = _Scaler(statistics)
        inputs, folds = self._scale(statistics), min(training.networks, _FOLDS)
        fold_of = generator(seed, "folds").permutation(len(inputs)) % folds
        epochs = training.epochs or min(
            round(30 * (10_000 / len(inputs)) ** (0.4 if len(inputs) < 10_000 else 0.12)), 100
        )
        is_over = threading.Event()

        def train(number: int, advance: Callable[[int], None]) -> Network:
            random = generator(seed, "network", str(number))
            network = Network(inputs.shape[1], training.layers, *shape, random)
            for _ in network.train(inputs, np.flatnonzero(fold_of != number % folds), slope, epochs, random):
                if is_over.is_set():  # after Ctrl-C
                    break
                advance(1)
            return network

        with threadpool_limits(1), track("Training networks", training.networks * epochs) as advance:
            try:
                self._networks = list(map_in_threads(lambda n: train(n, advance), range(training.networks), workers))
            finally:
                is_over.set()
            self.held_out = np.empty((len(inputs), *shape))
            for fold in range(folds):
                own = inputs[fold_of == fold]
                self.held_out[fold_of == fold] = np.mean([net.predict(own) for net in self._networks[fold::folds]], 0)

    def predict(self, statistics: Values) -> Values:
        """(networks, rows, heads, outputs)."""
        inputs = self._scale(statistics)
        with threadpool_limits(1):
            return np.array([network.predict(inputs) for network in self._networks], float)
