"""Trains several networks of one layout. Each leaves out one fold of the rows, on which it can then be tested."""

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Singles, Values
from pymethis.inference.estimator import validation_order
from pymethis.inference.neural.inputs import Inputs
from pymethis.parallel import map_in_threads, stop_if_cancelled
from pymethis.progress import track
from pymethis.streams import generator

if TYPE_CHECKING:
    from pymethis.inference.neural.networks import Network

type Rows = NDArray[np.intp]

_BATCH, _BATCHES_AT_ONCE, _ROWS_AT_ONCE = 128, 16, 256
_MOST_EPOCHS, _WARM_UP = 100, 0.05
_ROWS_FOR_FULL_DECAY = 3500
_FEWEST_STEPS, _TESTS, _MOST_TESTED = 48, 12, 4096


class Training(NamedTuple):
    """How many `networks` to train, the widths of their shared `layers`, and their `epochs` (None for the default)."""

    networks: int
    layers: tuple[int, ...]
    epochs: int | None


def in_blocks(rows: int, size: int) -> Iterator[tuple[Rows, int]]:
    """Blocks of row numbers, and how many of each are wanted. All have one `size`, since each size is compiled."""
    for start in range(0, rows, size):
        yield np.arange(start, start + size).clip(max=rows - 1), min(size, rows - start)


class Ensemble[Kind: Network]:
    """Networks that are trained on construction. Network n leaves out the fold n, counting round the `folds`.

    `layout` makes a `Network` from its number of inputs and its widths, and `truth` is as that describes it.

    Attributes:
        network: The layout.
        inputs: What the networks read.
        fold_of: Each simulation's fold. The first that cross-validation picks are in the first folds.
    """

    def __init__(
        self,
        layout: Callable[[int, tuple[int, ...]], Kind],
        inputs: Inputs,
        truth: Singles,
        training: Training,
        folds: int,
        seed: int,
        workers: int | None,
    ) -> None:
        self.inputs, self._truth, rows = inputs, truth, len(truth)
        self.network, self._count = layout(len(inputs.noise), training.layers), training.networks
        self.fold_of, self._folds = np.argsort(validation_order(rows, seed)) * folds // rows, folds
        epochs = training.epochs or min(self.network.usual_epochs * (10_000 / rows) ** 0.4, _MOST_EPOCHS)
        self._steps = max(round(epochs * rows * (1 - 1 / folds) / _BATCH), _FEWEST_STEPS)
        self._seed, self._workers, self._weights = seed, workers, dict[int, Singles]()
        self._train(list(range(self._count)))

    @property
    def weights(self) -> list[Singles]:
        """Those of each network."""
        return [self._weights[number] for number in range(self._count)]

    @property
    def unseen(self) -> Rows:
        """The simulations that some network left out."""
        return np.flatnonzero(self.fold_of < self._count)

    def strangers_to(self, rows: Rows) -> Iterator[tuple[Rows, list[Singles]]]:
        """For each fold, the positions in `rows` of its simulations, and the networks that did not see them.

        A further network is trained for any fold that has none.
        """
        folds = np.unique(self.fold_of[rows]).tolist()
        self._train([fold for fold in folds if fold not in self._weights])
        for fold in folds:
            numbers = range(fold, max(self._count, fold + 1), self._folds)
            yield np.flatnonzero(self.fold_of[rows] == fold), [self._weights[number] for number in numbers]

    def held_out(self) -> Values:
        """For each of the `unseen` simulations, the mean outputs of the networks that did not see it."""
        rows, order, parts = self.unseen, [], []
        for places, strangers in self.strangers_to(rows):
            own = self.inputs.simulated[rows[places]], self._truth[rows[places]]
            parts.append(np.mean([self._evaluate(weights, *own)[1] for weights in strangers], axis=0, dtype=float))
            order.append(places)
        return np.concatenate(parts)[np.concatenate(order).argsort()]

    def predict(self, statistics: Values, truth: Singles | None = None) -> Values:
        """Each network's outputs for (rows, statistics) unscaled values, along a first axis."""
        inputs = self.inputs(statistics)
        truth = np.zeros((len(inputs), self._truth.shape[1]), np.float32) if truth is None else truth
        return np.array([self._evaluate(weights, inputs, truth)[1] for weights in self.weights], float)

    def _evaluate(self, weights: Singles, inputs: Singles, truth: Singles) -> list[Singles]:
        """Each row's loss and outputs."""
        found = [
            [np.asarray(own)[:wanted] for own in self.network.evaluate(weights, inputs[rows], truth[rows])]
            for rows, wanted in in_blocks(len(inputs), _ROWS_AT_ONCE)
        ]
        return list(map(np.concatenate, zip(*found, strict=True)))

    def _train(self, numbers: list[int]) -> None:
        if numbers:
            with track("Training networks", len(numbers) * self._steps) as advance:
                trained = map_in_threads(lambda number: self._train_one(number, advance), numbers, self._workers)
                self._weights |= zip(numbers, trained, strict=True)

    def _train_one(self, number: int, advance: Callable[[int], None]) -> Singles:
        """Train with a little noise on the inputs, and keep the weights that did best on the fold that is left out.

        The learning rate warms up, and then falls to 0 along a cosine.
        """
        random, is_left_out = generator(self._seed, "network", str(number)), self.fold_of == number % self._folds
        rows, tested = np.flatnonzero(~is_left_out), np.flatnonzero(is_left_out)[:_MOST_TESTED]
        decay = min(_ROWS_FOR_FULL_DECAY / len(rows), 1.0)  # it limits overfitting, but blurs precise statistics
        size, state = _BATCHES_AT_ONCE * _BATCH, self.network.untrained(random)
        noise = random.standard_normal((2 * size, len(self.inputs.noise)), np.float32) * self.inputs.noise
        progress = np.arange(1, self._steps + _BATCHES_AT_ONCE) / self._steps
        rates = np.minimum(progress / _WARM_UP, 1) * np.cos(np.pi / 2 * progress) ** 2 * (progress < 1)
        rates *= self.network.learning_rate
        starts, waiting = range(0, self._steps, _BATCHES_AT_ONCE), rows[:0]
        least, best = np.inf, np.asarray(state[0])
        for done, start in enumerate(starts, 1):
            stop_if_cancelled()
            while len(waiting) < size:
                waiting = np.append(waiting, random.permutation(rows))
            batches, waiting = waiting[:size].reshape(_BATCHES_AT_ONCE, _BATCH), waiting[size:]
            noisy = self.inputs.simulated[batches] + noise[random.integers(size) :][:size].reshape(*batches.shape, -1)
            own_rates = rates[start : start + _BATCHES_AT_ONCE].astype(np.float32)
            state = self.network.train(state, noisy, self._truth[batches], own_rates, decay)
            weights = np.asarray(state[0])  # waits for the steps, so that Ctrl-C finds none queued
            if (len(starts) - done) % math.ceil(len(starts) / _TESTS) == 0:
                loss = float(self._evaluate(weights, self.inputs.simulated[tested], self._truth[tested])[0].mean())
                least, best = (loss, weights) if loss < least else (least, best)
            advance(min(_BATCHES_AT_ONCE, self._steps - start))
        return best
