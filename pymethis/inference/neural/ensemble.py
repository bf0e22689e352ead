"""Deep networks with shared layers and a head for each quantity to predict, trained by AdamW in single precision.

Each network of an ensemble leaves out one fold of the rows, so every row can be predicted by one that never saw it.
"""

import itertools
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from pymethis.arrays import Singles, Values
from pymethis.kernels.jit import vector_kernel
from pymethis.parallel import map_in_threads
from pymethis.progress import track
from pymethis.streams import generator

# Takes a batch's (rows, heads, outputs) and its row indices, and returns the loss's gradient for each output.
type Slope = Callable[[Singles, NDArray[np.intp]], Singles]

_HEAD_UNITS = 32
_BATCH = 128
_RATE, _WARM_UP = 3e-3, 0.05
_MOST_NOISE, _DECAY_FOR_NOISE = 0.25, 2.5
_MOMENTUM, _SECOND_MOMENTUM = np.float32(0.9), np.float32(0.99)
_ROWS_AT_ONCE = 4096

_KNOTS = (np.arange(200) + 0.5) / 200
_ROWS_FOR_KNOTS = 20_000
_FOLDS = 5


class Network:
    """Shared ReLU `layers`, followed by `heads` that each have one ReLU layer and `outputs` linear outputs."""

    def __init__(
        self, inputs: int, layers: Sequence[int], heads: int, outputs: int, random: np.random.Generator
    ) -> None:
        widths = [inputs, *layers, heads * _HEAD_UNITS]
        self._shapes = [*itertools.pairwise(widths), (heads, _HEAD_UNITS, outputs)]
        self._shapes += [*((width,) for width in widths[1:]), (heads, outputs)]
        self._values, self._weights, self._biases = self._blank()
        for weights in self._weights[:-1]:
            weights[:] = random.normal(0, len(weights) ** -0.5, weights.shape)
        self._weights[-1][:] = random.normal(0, 0.1 * _HEAD_UNITS**-0.5, self._weights[-1].shape)

    def predict(self, inputs: Singles) -> Singles:
        """The (rows, heads, outputs) predictions for (rows, statistics) scaled inputs."""
        blocks = range(0, max(len(inputs), 1), _ROWS_AT_ONCE)
        return np.concatenate([self._forward(inputs[start : start + _ROWS_AT_ONCE])[1] for start in blocks])

    def train(
        self, inputs: Singles, rows: NDArray[np.intp], slope: Slope, epochs: int, random: np.random.Generator
    ) -> Iterator[None]:
        """Train on these `rows` of `inputs`, with a little noise added, and yield after each epoch.

        The learning rate warms up, and then falls to 0 along a cosine.
        """
        gradient, of_weights, of_biases = self._blank()
        moments = np.zeros((2, len(gradient)), np.float32)
        # Noise and weight decay limit overfitting but blur precise statistics, so both shrink with more rows per input.
        spread = min(math.sqrt(inputs.shape[1] / len(rows)), _MOST_NOISE)
        noise = random.standard_normal((16 * _BATCH, inputs.shape[1]), np.float32) * np.float32(spread)
        batches = max(len(rows) // _BATCH, 1)
        steps = epochs * batches
        schedule = (np.array_split(random.permutation(rows), batches) for _ in range(epochs))
        for step, batch in enumerate(itertools.chain.from_iterable(schedule), 1):
            noisy = inputs.take(batch, axis=0)
            noisy += noise[random.integers(len(noise) - len(batch)) :][: len(batch)]
            activities, outputs = self._forward(noisy)
            self._backward(activities, slope(outputs, batch) / np.float32(len(batch)), of_weights, of_biases)
            rate = _RATE * min(step / (_WARM_UP * steps), 1) * (1 + math.cos(math.pi * step / steps)) / 2
            scale = rate * math.sqrt(1 - float(_SECOND_MOMENTUM) ** step) / (1 - float(_MOMENTUM) ** step)
            _step(
                self._values,
                gradient,
                moments[0],
                moments[1],
                np.float32(scale),
                np.float32(1 - rate * spread * _DECAY_FOR_NOISE),
            )
            if step % batches == 0:
                yield

    def _blank(self) -> tuple[Singles, list[Singles], list[Singles]]:
        """A flat array of zeros, one for each coefficient, and views of it as each layer's weights and biases."""
        ends = np.cumsum([math.prod(shape) for shape in self._shapes])
        flat = np.zeros(ends[-1], np.float32)
        parts = [part.reshape(shape) for part, shape in zip(np.split(flat, ends[:-1]), self._shapes, strict=True)]
        return flat, parts[: len(parts) // 2], parts[len(parts) // 2 :]

    def _forward(self, inputs: Singles) -> tuple[list[Singles], Singles]:
        activities = [inputs]
        for weights, biases in zip(self._weights[:-1], self._biases, strict=False):
            activities.append(activities[-1] @ weights)
            _rectify(activities[-1], biases)
        return activities, (self._by_head(activities[-1]) @ self._weights[-1]).swapaxes(0, 1) + self._biases[-1]

    def _backward(
        self, activities: list[Singles], slopes: Singles, of_weights: list[Singles], of_biases: list[Singles]
    ) -> None:
        """Backpropagate `slopes`, the gradient at the outputs, into `of_weights` and `of_biases`."""
        by_head, back = slopes.swapaxes(0, 1), np.empty_like(activities[-1])
        np.matmul(self._by_head(activities[-1]).swapaxes(1, 2), by_head, out=of_weights[-1])
        np.matmul(by_head, self._weights[-1].swapaxes(1, 2), out=self._by_head(back))
        slopes.sum(axis=0, out=of_biases[-1])
        for layer in reversed(range(len(activities) - 1)):
            _pass_active(back, activities[layer + 1], of_biases[layer])
            np.matmul(activities[layer].T, back, out=of_weights[layer])
            if layer:
                back = back @ self._weights[layer].T

    def _by_head(self, units: Singles) -> Singles:
        return units.reshape(len(units), len(self._weights[-1]), _HEAD_UNITS).swapaxes(0, 1)


@vector_kernel
def _rectify(sums: Singles, biases: Singles) -> None:
    """Add the biases and apply ReLU, in place."""
    for row in sums:
        for unit in range(len(biases)):
            row[unit] = max(row[unit] + biases[unit], np.float32(0))


@vector_kernel
def _pass_active(slopes: Singles, activities: Singles, totals: Singles) -> None:
    """Backpropagate through ReLU in place, by zeroing inactive units' gradients. `totals` gets the biases' gradient."""
    totals[:] = 0
    for row in range(len(slopes)):
        own, active = slopes[row], activities[row]
        for unit in range(len(totals)):
            own[unit] = slope = own[unit] if active[unit] > 0 else np.float32(0)
            totals[unit] += slope


@vector_kernel
def _step(
    values: Singles, gradient: Singles, first: Singles, second: Singles, scale: np.float32, kept: np.float32
) -> None:
    """One AdamW update in place. `first` and `second` are the moments, and `kept` is the factor of weight decay."""
    # Without `tiny`, an inactive unit's moments would decay to subnormal numbers, on which arithmetic is slow.
    one, tiny = np.float32(1), np.float32(1e-15)
    for at in range(len(values)):
        slope = gradient[at] + tiny
        first[at] = mean = _MOMENTUM * first[at] + (one - _MOMENTUM) * slope
        second[at] = square = _SECOND_MOMENTUM * second[at] + (one - _SECOND_MOMENTUM) * slope * slope
        values[at] = kept * values[at] - scale * mean / (np.sqrt(square) + np.float32(1e-8))


class Training(NamedTuple):
    """How many `networks` to train, the widths of their shared `layers`, and their `epochs` (None for the default)."""

    networks: int
    layers: tuple[int, ...]
    epochs: int | None


class _Scaler:
    """Scales each statistic to the mean of its z-score and its rank-based normal score.

    Values outside the simulated range are clipped to it.
    """

    def __init__(self, statistics: Values) -> None:
        self._knots = []
        for column in statistics[:: len(statistics) // _ROWS_FOR_KNOTS + 1].T:
            places, which = np.unique(np.quantile(column, [0, *_KNOTS, 1], method="nearest"), return_inverse=True)
            normal = np.bincount(which, scipy.special.ndtri([1e-3, *_KNOTS, 1 - 1e-3])) / np.bincount(which)
            standard = ((places - column.mean()) / (column.std() + 1e-300)).clip(-5, 5)
            self._knots.append((places, (normal + standard) / 2))

    def __call__(self, statistics: Values) -> Singles:
        scores = np.empty(statistics.shape[::-1], np.float32)
        for out, column, knots in zip(scores, statistics.T, self._knots, strict=True):
            out[:] = np.interp(column, *knots)
        return np.ascontiguousarray(scores.T)


class Ensemble:
    """Networks that are trained on construction, each with the (heads, outputs) that `shape` gives.

    `held_out` is (rows, heads, outputs): for each row, the mean prediction of the networks trained without it.
    """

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
        """The (networks, rows, heads, outputs) predictions for (rows, statistics) unscaled values."""
        inputs = self._scale(statistics)
        with threadpool_limits(1):
            return np.array([network.predict(inputs) for network in self._networks], float)
