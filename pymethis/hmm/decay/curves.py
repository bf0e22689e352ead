"""Curves of the covariance of ancestry between two places, by their distance, with each chromosome's part kept apart.

T generations after a pulse, the covariance at a recombination fraction r is proportional to (1 - r)^T.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy
from numpy.typing import NDArray

from pymethis.arrays import Singles, Values
from pymethis.evidence.inspection.inbreeding import selfing_rate
from pymethis.evidence.reads.allele_counts import AlleleCounts

type Numbers = NDArray[np.int64]

FEWEST_TO_CENTRE = 3  # people

_FARTHEST_MORGANS, _FARTHEST_SHARE = 1.0, 0.6  # the share is of a typical chromosome
_BIN_GROWTH, _FEWEST_BINS = 1.15, 6
_USUAL_BLOCKS, _MOST_BLOCKS = 20, 40
_FEWEST_PEOPLE_TO_RESAMPLE = 8
_CELLS_A_SITE = 2


@dataclass(frozen=True, eq=False)
class Mesh:
    """Cells of `step` Morgans along the genome. A run is a chromosome, or a part of one between breaks in the map.

    Attributes:
        step: A cell's length. Distances count only the crossovers that can break up ancestry.
        recombination: The fraction of all crossovers that those are.
        edges: The first cell of each run, and then the number of cells.
        cells: Each site's cell.
        offsets: Each site's distance from the start of its cell.
    """

    step: float
    recombination: float
    edges: Numbers
    cells: Numbers
    offsets: Values

    @classmethod
    def of(cls, data: AlleleCounts, step: float) -> Mesh:
        """With cells of `step` Morgans, or longer ones if most of those would have no site."""
        step = max(step, data.map_length * data.recombination / (_CELLS_A_SITE * len(data.positions)))
        is_first = np.isinf(data.distances)
        runs, places = is_first.cumsum() - 1, np.where(is_first, 0, data.distances * data.recombination).cumsum()
        within, offsets = np.divmod(places - places[is_first][runs], step)
        edges = np.append(0, (within[np.roll(is_first, -1)] + 1).cumsum()).astype(np.int64)
        return cls(step, data.recombination, edges, edges[runs] + within.astype(np.int64), offsets)

    def pieces(self) -> tuple[Numbers, Numbers]:
        """The edges of the runs once long ones are cut, and each piece's block. Blocks are resampled whole.

        A block is a chromosome, unless there are too few of those or too many.
        """
        sizes, total = np.diff(self.edges), self.edges[-1]
        parts = _USUAL_BLOCKS * sizes / total
        cuts = [
            np.linspace(self.edges[run], self.edges[run + 1], round(parts[run]) + 1).astype(np.int64)
            for run in np.flatnonzero(parts > 2.5)
        ]
        edges = np.unique(np.concatenate([self.edges, *cuts]))
        if len(edges) - 1 <= _MOST_BLOCKS:
            return edges, np.arange(len(edges) - 1)
        return edges, np.unique(edges[:-1] * _MOST_BLOCKS // total, return_inverse=True)[1]


@dataclass(frozen=True, eq=False)
class Curves:
    """One curve or more, such as one for each pulse, in bins of distance.

    Attributes:
        distances: Each bin's mean distance, in Morgans.
        rates: The `decay_rates` of the bins, and then of places on different chromosomes.
        products: (blocks, people, curves, bins) sums over pairs of places, of the product of their ancestry scores.
        weights: The same sums of the product of the scores' gains, with an axis of 1 if all people have the same.
        is_levelled: Whether each person's covariance between chromosomes has been subtracted.
        drift: If the scores were not centred, the samples' ploidy over the chromosomes in the population; else 0.
            It is NaN if its effect must be fitted.
    """

    distances: Values
    rates: Values
    products: Values
    weights: Values
    is_levelled: bool
    drift: float = 0

    @classmethod
    def of(
        cls, mesh: Mesh, scores: tuple[Singles, Singles], gains: tuple[Singles, Singles], start: float, ages: Values
    ) -> Curves | None:
        """Correlate scores from `start` Morgans apart, by FFT. None if the chromosomes are too short for a curve.

        `scores` are (curves, people, cells), for the left place of a pair and for the right. A score's expectation is
        its gain times the ancestry there. `ages` are in generations: an older person's curve is decayed by that many.
        """
        sizes, first = np.diff(mesh.edges), max(int(np.ceil(start / mesh.step - 1e-6)), 1)
        typical = np.quantile(sizes, 0.5, weights=sizes, method="inverted_cdf")
        span = int(min(_FARTHEST_MORGANS / mesh.step, _FARTHEST_SHARE * typical)) - first
        if span < _FEWEST_BINS:
            return None
        growing = np.geomspace(1, span + 1, round(np.log(span) / np.log(_BIN_GROWTH))).round().astype(np.int64)
        bins = first - 1 + np.unique(growing)
        distances = mesh.step * (bins[:-1] + bins[1:] - 1) / 2
        products, weights = (_binned_products(mesh, *pair, bins) for pair in (scores, gains))
        is_levelled = bool(sizes.max() < _FARTHEST_SHARE * sizes.sum())
        if is_levelled:  # so that people may differ in ancestry
            unlinked, weight = (_unlinked_products(mesh, *pair) for pair in (scores, gains))
            products -= (unlinked / np.where(weight > 0, weight, np.inf))[:, :, None] * weights
        rates = decay_rates(np.append(distances, np.inf), mesh.recombination)
        products *= np.exp(-ages[:, None, None] * rates[:-1])
        is_seen = (weights.sum(axis=(0, 1)) > 0).all(axis=0)
        if is_seen.sum() < _FEWEST_BINS:
            return None
        is_used = weights.any(axis=(1, 2, 3))
        products, weights = products[is_used][..., is_seen], weights[is_used][..., is_seen]
        return cls(distances[is_seen], rates[np.append(is_seen, True)], products, weights, is_levelled)

    @cached_property
    def totals(self) -> Values:
        """The (curves, bins) weight of all pairs."""
        return np.broadcast_to(self.weights, self.products.shape).sum(axis=(0, 1))

    @cached_property
    def values(self) -> Values:
        """The (curves, bins) covariances."""
        return self.products.sum(axis=(0, 1)) / self.totals

    @cached_property
    def deviations(self) -> list[Values]:
        """The jackknife's (units, curves, bins) deviations, whose squares sum to the variances of `values`.

        The first array's units are blocks of the genome. If there are enough people, they are the second's.
        """
        weights, found = np.broadcast_to(self.weights, self.products.shape), []
        for other in (1, 0)[: 1 + (weights.shape[1] >= _FEWEST_PEOPLE_TO_RESAMPLE)]:
            own = weights.sum(axis=other)
            rest = (1 - own[..., :1] / self.totals[:, :1]).clip(0.1, 1)
            found.append((self.products.sum(axis=other) - own * self.values) / self.totals / np.sqrt(rest))
        return found

    def decays(self, times: Values) -> Values:
        """The shape of the curve of a pulse at each of `times`, along a new last axis."""
        shapes = self._levelled(np.exp(-times[..., None] * self.rates))
        return shapes + self.drift * self.drifts(times) if self.drift > 0 else shapes

    def drifts(self, times: Values) -> Values:
        """The shape that drift adds: places on any two chromosomes may have come together since the pulse."""
        return self._levelled(-np.expm1(-times[..., None] * self.rates) / self.rates)

    def _levelled(self, shapes: Values) -> Values:
        return shapes[..., :-1] - shapes[..., -1:] * self.is_levelled


def decay_rates(distances: Values, recombination: float) -> Values:
    """The log of the factor by which linkage falls in a generation. Over short distances it is the distance itself.

    It is -log(1 - r) for Haldane's r. Where only the fraction `recombination` of crossovers counts, as with selfing,
    it is from Weir and Cockerham (1973).
    """
    selfing, linkage = selfing_rate(recombination), np.exp(-2 * distances / recombination)
    half = (1 + linkage + selfing) / 4
    return -np.log(half + np.sqrt(half**2 - selfing * linkage / 2))


def centre_across_people(scores: Singles, gains: Singles) -> None:
    """Subtract each place's mean ancestry. That removes what all the people share: drift, selection, panel errors."""
    if scores.shape[1] >= FEWEST_TO_CENTRE:
        sizes = np.abs(gains)
        scores -= scores.mean(axis=1, keepdims=True) * (sizes / (sizes.mean(axis=1, keepdims=True) + 1e-30))


def _binned_products(mesh: Mesh, left: Singles, right: Singles, bins: Numbers) -> Values:
    """(blocks, people, curves, bins) sums of products. A pair belongs to the block of its left place."""
    edges, blocks = mesh.pieces()
    ends = mesh.edges[mesh.edges.searchsorted(edges[:-1], "right")]
    sums = np.zeros((blocks[-1] + 1, *left.shape[:2], len(bins) - 1))
    for piece in np.flatnonzero(ends - edges[:-1] > bins[0]):
        start, stop = edges[piece : piece + 2]
        lags = min(bins[-1], ends[piece] - start)
        size = scipy.fft.next_fast_len(stop - start + lags, real=True)
        spectrum = scipy.fft.rfft(right[..., start : min(ends[piece], stop + lags)], size)
        spectrum *= scipy.fft.rfft(left[..., start:stop], size).conj()
        firsts = bins[:-1][bins[:-1] < lags]
        sums[blocks[piece], ..., : len(firsts)] += np.add.reduceat(
            scipy.fft.irfft(spectrum, size)[..., :lags], firsts, -1
        )
    return sums.swapaxes(1, 2)


def _unlinked_products(mesh: Mesh, left: Singles, right: Singles) -> Values:
    """(people, curves) sums of products over the pairs of places on different runs."""
    one, other = (np.add.reduceat(side, mesh.edges[:-1], -1).astype(float) for side in (left, right))
    return (one.sum(axis=-1) * other.sum(axis=-1) - (one * other).sum(axis=-1)).T
