"""The joint posterior of any parameters given any statistics, from an ensemble of density networks."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import scipy
from numpy.typing import NDArray

from pymethis.arrays import Singles, Values
from pymethis.inference.abc.neighbours import Neighbours
from pymethis.inference.neural.ensemble import Ensemble, Rows, Training, in_blocks
from pymethis.inference.neural.inputs import Inputs, Scaler
from pymethis.parallel import map_in_threads
from pymethis.streams import generator

type Validity = Callable[[Values], NDArray[np.bool_]]

_FOLDS = 10
_TARGETS_AT_ONCE, _DRAWS_AT_ONCE = 16, 64
_MOST_TRIES, _SHARE_IF_INVALID = 12, 0.2
_LEAST_GAIN = 3.0  # in log-likelihood, for which the networks' widths are changed


class JointPosterior:
    """Networks that are trained once, and then draw all the parameters together for any row of statistics.

    They see each parameter as the normal score of its rank among the simulations, and draws are turned back into
    simulated values. So every draw lies within the priors' bounds, whole numbers stay whole, and a value with a prior
    probability of its own, such as no flow at all, keeps one. `are_valid` tests any further rule, for (rows,
    parameters) values. `derived` may have further quantities of each simulation, as a hint of what the statistics tell.

    Each parameter's spread is then scaled to suit the simulations that the networks did not see: all of those, or the
    fraction `tolerance` of the table that is nearest the target.

    Attributes:
        ensemble: The networks.
        held_out_means: The posterior means of the ensemble's `unseen` simulations.
    """

    def __init__(
        self,
        statistics: Values,
        parameters: Values,
        training: Training,
        seed: int,
        workers: int | None,
        *,
        tolerance: float | None = None,
        are_valid: Validity | None = None,
        derived: Values | None = None,
    ) -> None:
        from pymethis.inference.neural.networks import WIDENINGS, DensityNetwork

        rows, count = parameters.shape
        self._ordered, self._seed, self._workers = np.sort(parameters, axis=0), seed, workers
        self._mean, self._spread = parameters.mean(axis=0), np.maximum(parameters.std(axis=0), 1e-300)
        ties = generator(seed, "ties").random(parameters.shape)
        scores = scipy.special.ndtri((np.lexsort((ties, parameters), axis=0).argsort(axis=0) + 0.5) / rows)
        truth = np.hstack([scores, (parameters - self._mean) / self._spread], dtype=np.float32)
        layout = partial(DensityNetwork, unknowns=count)
        guides = truth[:, :count] if derived is None else np.hstack([truth[:, :count], Scaler(derived)(derived)])
        self.ensemble = Ensemble(layout, Inputs(statistics, guides), truth, training, _FOLDS, seed, workers)
        held_out = self.ensemble.held_out()
        self.held_out_means = self._mean + self._spread * held_out[:, 0]
        self._unseen_values = parameters[self.ensemble.unseen]
        self._factors, self._densities = np.exp(WIDENINGS), held_out[:, 1:]
        self._near_share = tolerance and min(tolerance * rows / len(held_out), 1)
        self._neighbours, self._are_valid = Neighbours(self.held_out_means), are_valid

    def means(self, statistics: Values) -> Values:
        """Each network's posterior means, as (networks, targets, parameters)."""
        return self._mean + self._spread * self.ensemble.predict(statistics)[:, :, 0]

    def draw(self, statistics: Values, count: int) -> Values:
        """(targets, count, parameters) draws, shared among the networks."""
        return self._draw(self.ensemble.weights, statistics, count)

    def draw_unseen(self, rows: Rows, statistics: Values, count: int) -> Values:
        """As `draw`, for the simulations `rows` with these `statistics`, each by networks that did not see it."""
        found = np.empty((len(rows), count, len(self._mean)))
        for places, strangers in self.ensemble.strangers_to(rows):
            found[places] = self._draw(strangers, statistics[places], count)
        return found

    def _widenings(self, statistics: Values) -> Values:
        """The (targets, parameters) factors on the spreads that make the held-out simulations likeliest."""
        groups: Sequence[Rows | slice] = [slice(None)]
        if self._near_share:
            groups = [self._neighbours.find(own, self._near_share).rows for own in self.means(statistics).mean(axis=0)]
        totals = np.array([self._densities[rows].sum(axis=0) for rows in groups])
        totals[:, np.abs(self._factors - 1).argmin()] += _LEAST_GAIN
        return np.broadcast_to(self._factors[totals.argmax(axis=1)], (len(statistics), len(self._mean)))

    def _draw(self, networks: Sequence[Singles], statistics: Values, count: int) -> Values:
        inputs, widenings = self.ensemble.inputs(statistics), self._widenings(statistics)
        found, filled = np.full((len(inputs), count, len(self._mean)), np.nan), np.zeros(len(inputs), np.intp)
        for attempt in range(_MOST_TRIES):
            if not len(lacking := np.flatnonzero(filled < count)):
                break
            batches = -(-(count - filled.min()) * (1 + attempt // 4) // (_DRAWS_AT_ONCE * len(networks)))
            targets = np.repeat(lacking, batches)
            parts = [
                self._propose(weights, inputs[targets], widenings[targets], f"{attempt} {number}")
                for number, weights in enumerate(networks)
            ]
            values = np.stack(parts, axis=2).reshape(len(lacking), -1, len(self._mean))  # the networks take turns
            is_valid = np.ones(values.shape[:2], bool)
            if self._are_valid:
                is_valid = self._are_valid(values.reshape(-1, len(self._mean))).reshape(is_valid.shape)
            places = filled[lacking, None] + is_valid.cumsum(axis=1) - 1
            target, draw = np.nonzero(is_valid & (places < count))
            found[lacking[target], places[target, draw]] = values[target, draw]
            filled[lacking] = places[:, -1] + 1
        for own in np.flatnonzero(filled < count):  # the data are so unlike the simulations that few draws are valid
            near = self._neighbours.find(self.means(statistics[[own]]).mean(axis=0)[0], _SHARE_IF_INVALID).rows
            found[own, filled[own] :] = self._unseen_values[np.resize(near, count - filled[own])]
        return found

    def _propose(self, weights: Singles, inputs: Singles, widenings: Values, purpose: str) -> Values:
        """(targets, _DRAWS_AT_ONCE, parameters) draws from one network, valid or not."""

        def block(task: tuple[Rows, int]) -> Singles:
            rows, wanted = task
            random = generator(self._seed, "posterior", purpose, str(rows[0]))
            shape = (len(self._mean), _TARGETS_AT_ONCE, _DRAWS_AT_ONCE)
            normal = random.standard_normal(shape, np.float32) * widenings[rows].T[:, :, None]
            drawn = self.ensemble.network.draw(weights, inputs[rows], random.random(shape, np.float32), normal)
            return np.asarray(drawn)[:wanted]

        scores = np.concatenate(list(map_in_threads(block, in_blocks(len(inputs), _TARGETS_AT_ONCE), self._workers)))
        ranks = (scipy.special.ndtr(scores.astype(float)) * len(self._ordered)).astype(np.intp)
        return self._ordered[ranks.clip(max=len(self._ordered) - 1), np.arange(len(self._mean))]
