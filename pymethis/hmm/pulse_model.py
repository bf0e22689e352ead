"""Models of pulses, the Markov chain of ancestry that they imply under the SMC', and their free parameters."""

import itertools
import math
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Values
from pymethis.errors import PymethisError
from pymethis.kernels.jit import vector_kernel

type Numbers = NDArray[np.int64]

DEFAULT_SIZE = 10_000
TIME_BOUNDS = (1.0, 10_000.0)
FRACTION_BOUNDS = (1e-5, 1 - 1e-5)

_GRID_POINTS = 7
_MOST_STARTS = 60


@dataclass(frozen=True, eq=False)
class PulseModel:
    """For each pulse: its source's index, its time in generations ago, and its proportion of today's ancestry.

    The oldest is the founder, whose time plays no part. `size` is the number of diploids in the population.
    """

    sources: tuple[int, ...]
    times: Values
    shares: Values
    size: float

    def replacements(self) -> tuple[Numbers, Values]:
        """The pulses' indices from the oldest, and in that order the fraction of the population that each replaced."""
        order = np.argsort(-self.times, kind="stable")
        return order, self.shares[order] / self.shares[order].cumsum()

    def merged(self) -> PulseModel:
        """With each source's pulses as one, oldest first, at the time of the first of them."""
        order = self.replacements()[0]
        sources, firsts = np.unique(np.take(self.sources, order), return_index=True)
        sources = sources[firsts.argsort()]
        shares = np.bincount(self.sources, self.shares)[sources]
        return PulseModel(tuple(sources.tolist()), self.times[order[np.sort(firsts)]], shares, self.size)

    def contrasts(self) -> Values:
        """(pulses - 1, pulses): each pulse after the founder against the older ones, oldest first, with variance 1.

        They are uncorrelated, and in a large population each decays along a chromosome at its own pulse's time.
        """
        order, replaced = self.replacements()
        ranks, later = order.argsort(), np.arange(1, len(order))[:, None]
        rows = (ranks == later) - replaced[1:, None] * (ranks <= later)
        return rows / np.sqrt(rows**2 @ self.shares)[:, None]

    def rates(self) -> Values:
        """The (from, to) rate matrix of switches between pulses along one chromosome, per Morgan."""
        order, replaced = self.replacements()
        times, count, genes = [*self.times[order].tolist(), 0.0], len(order), 2 * self.size
        rates = np.zeros((count, count))
        for later in range(1, count):
            # A recombination in each epoch since the later pulse, whose new lineage then escapes coalescence.
            exposures = [
                genes
                * math.exp((times[epoch] - times[later]) / genes)
                * -math.expm1((times[epoch + 1] - times[epoch]) / genes)
                for epoch in range(later, count)
            ]
            reach = exposures @ np.cumprod([1.0, *(1 - replaced[later + 1 :])])
            rates[order[:later], order[later]] = replaced[later] * reach
        rates += rates.T * self.shares / self.shares[:, None]  # the chain is reversible
        return rates - np.diag(rates.sum(axis=1))

    def steps(self, distances: Values) -> Values:
        """One chromosome's transition probabilities between pulses, (from, to, distances), for distances in Morgans.

        An infinite distance gives the stationary distribution.
        """
        roots = np.sqrt(self.shares)
        decays, vectors = np.linalg.eigh(self.rates() * roots[:, None] / roots)
        modes = (vectors[:, None, :-1] * vectors[None, :, :-1]) * (roots / roots[:, None])[:, :, None]
        moved = modes @ np.expm1(np.minimum(decays[:-1, None], -1e-300) * distances)
        return np.maximum(moved + np.eye(len(roots))[:, :, None], 0)

    def transitions(self, ploidy: int, distances: Values) -> Values:
        """The (from, to, distances) transition probabilities between the `states` of independent chromosomes."""
        tables = steps = self.steps(distances)
        for copies in range(2, ploidy + 1):
            tables = _add_chromosome(tables, steps, _one_fewer(copies, len(steps)))
        return tables

    def inbred_transitions(self, distances: Values) -> Values:
        """Four sets of `transitions`, joined along the axis of distances, for a sample with inbred (haploid) segments.

        In order: diploid to diploid, diploid to haploid, haploid to diploid, and haploid to haploid. A haploid segment
        uses the homozygous states. It continues one of the two chromosomes before it, and where it ends the second
        chromosome is drawn from the stationary distribution.
        """
        count, diploid = len(self.shares), states(2, len(self.shares))
        both, single, doubled = self.transitions(2, distances), self.steps(distances), (diploid == 2).astype(float)
        joined = np.zeros((count, len(diploid)))
        for state, (one, other) in enumerate(np.repeat(np.arange(count), copies) for copies in diploid):
            joined[one, state], joined[other, state] = self.shares[other], self.shares[one]
        carried = np.einsum("si,ijg->sjg", diploid / 2, single)
        haploid, widened = np.einsum("sjg,tj->stg", carried, doubled), np.einsum("sjg,jt->stg", carried, joined)
        return np.concatenate([both, haploid, widened, haploid], axis=2)


@cache
def states(ploidy: int, kinds: int) -> Numbers:
    """Every way to divide `ploidy` chromosomes among `kinds` pulses or sources, as rows: 2,0,0 1,1,0 1,0,1 0,2,0 ..."""
    if kinds == 1:
        return np.array([[ploidy]])
    return np.vstack(
        [np.insert(states(ploidy - first, kinds - 1), 0, first, axis=1) for first in range(ploidy, -1, -1)]
    )


def state_count(ploidy: int, kinds: int) -> int:
    return math.comb(ploidy + kinds - 1, ploidy)


def find_states(counts: Numbers, ploidy: int) -> Numbers:
    """The index in `states` of each row of `counts`, or -1 if the row is not a state."""
    known = {tuple(state): number for number, state in enumerate(states(ploidy, counts.shape[-1]).tolist())}
    return np.array([known.get(tuple(row), -1) for row in counts.tolist()])


@cache
def source_states(ploidy: int, pulse_sources: tuple[int, ...], sources: int) -> Numbers:
    """For each state over pulses, the index of the state over sources once each source's pulses are pooled."""
    return find_states(states(ploidy, len(pulse_sources)) @ np.eye(sources, dtype=int)[list(pulse_sources)], ploidy)


@cache
def _one_fewer(ploidy: int, kinds: int) -> Numbers:
    """(states, kinds): the state at `ploidy - 1` left by removing one chromosome of a kind; -1 if it has none."""
    return np.column_stack([find_states(states(ploidy, kinds) - one, ploidy - 1) for one in np.eye(kinds, dtype=int)])


@vector_kernel
def _add_chromosome(tables: Values, steps: Values, fewer: Numbers) -> Values:
    """Extend the transition `tables` by one chromosome, whose own transitions are `steps`. `fewer` is `_one_fewer`'s.

    One chromosome of the starting state is set apart, and the sum runs over the pulses that it may switch to.
    """
    out = np.zeros((len(fewer), len(fewer), steps.shape[2]))
    for state in range(len(fewer)):
        origin = np.argmax(fewer[state] >= 0)
        for target in range(len(fewer)):
            for kind in range(len(steps)):
                if fewer[target, kind] >= 0:
                    own, others, sums = (
                        steps[origin, kind],
                        tables[fewer[state, origin], fewer[target, kind]],
                        out[state, target],
                    )
                    for distance in range(len(sums)):
                        sums[distance] += own[distance] * others[distance]
    return out


@dataclass(frozen=True, eq=False)
class PulseDesign:
    """A model of pulses to be fitted: each pulse's source, time and ancestry proportion (`shares`), NaN if free.

    The founder's time is infinite. `totals` is each source's proportion of today's ancestry, or None if those are
    free. A source's free pulses divide what its fixed ones leave of its total. If it has no free pulse, its fixed
    `shares` are scaled to sum to the total.

    The optimiser sees the free parameters as a point within `bounds`: the logs of the times, and then the logits of
    stick-breaking fractions, which divide the ancestry among the sources and then among each source's pulses.
    """

    sources: tuple[int, ...]
    times: Values
    shares: Values
    totals: Values | None
    size: float = DEFAULT_SIZE
    time_bounds: tuple[float, float] = TIME_BOUNDS
    fraction_bounds: tuple[float, float] = FRACTION_BOUNDS

    def __post_init__(self) -> None:
        if not 0 < self.time_bounds[0] < self.time_bounds[1] < math.inf:
            raise PymethisError(f"The bounds on times, {self.time_bounds}, must be positive, with the smaller first.")
        if not 0 < self.fraction_bounds[0] < self.fraction_bounds[1] < 1:
            raise PymethisError(f"The bounds on fractions, {self.fraction_bounds}, must rise between 0 and 1.")
        if not 1 <= self.size < math.inf:
            raise PymethisError(f"The population's size must be at least 1, not {self.size}.")
        if self.totals is not None and any(
            free and self._left(source, self.totals) <= 0 for source, free in self._free_shares.items()
        ):
            raise PymethisError("A source's fixed pulses take all of its ancestry, and leave none for its free ones.")

    @cached_property
    def free_times(self) -> list[int]:
        """The indices of the pulses whose times are free. Those times are a point's first coordinates."""
        return np.flatnonzero(np.isnan(self.times)).tolist()

    @cached_property
    def bounds(self) -> Values:
        """The lower and the upper bounds of a point, (2, free parameters)."""
        fractions = sum(max(len(free) - 1, 0) for free in self._free_shares.values())
        fractions += len(self._free_shares) - 1 if self.totals is None else 0
        columns = [np.log(self.time_bounds)] * len(self.free_times) + [
            _logit(np.array(self.fraction_bounds))
        ] * fractions
        return np.reshape(columns, (-1, 2)).T

    def model(self, point: Values) -> PulseModel:
        """The model whose free parameters are at `point`."""
        times, shares = self.times.copy(), self.shares.copy()
        times[self.free_times] = np.exp(point[: len(self.free_times)])
        fractions = iter(1 / (1 + np.exp(-point[len(self.free_times) :])))

        def split(whole: float, parts: int) -> list[float]:
            taken = []
            for fraction in itertools.islice(fractions, parts - 1):
                taken.append(whole * fraction)
                whole *= 1 - fraction
            return [*taken, whole]

        totals = np.array(split(1.0, len(self._free_shares))) if self.totals is None else self.totals
        for source, free in self._free_shares.items():
            own = np.equal(self.sources, source)
            if free:
                shares[free] = split(self._left(source, totals), len(free))
            else:
                shares[own] *= totals[source] / shares[own].sum()
        return PulseModel(self.sources, times, shares / shares.sum(), self.size)

    def point(self, times: Values, weights: Values, totals: Values) -> Values:
        """The point with these free `times` and sources' `totals`, dividing each total in proportion to `weights`."""
        groups = [totals] * (self.totals is None) + [weights[free] for free in self._free_shares.values()]
        logits = [np.log(parts[:-1] / parts[::-1].cumsum()[-2::-1]) for parts in groups if len(parts) > 1]
        return np.concatenate([np.log(times), *logits]).clip(*self.bounds)

    def starts(self, totals: Values) -> list[Values]:
        """Starting points on a grid of times, without those that differ only by swapping interchangeable pulses."""
        edges = np.geomspace(*self.time_bounds, 2 * _GRID_POINTS + 1)
        grid = np.geomspace(edges[1], edges[-2], max(_GRID_POINTS, len(self.free_times)))
        kinds = [(self.sources[pulse], np.nan_to_num(self.shares[pulse])) for pulse in self.free_times]
        spreads = list(
            {
                frozenset(zip(kinds, times, strict=True)): times for times in itertools.permutations(grid, len(kinds))
            }.values()
        )
        spreads = spreads[:: -(-len(spreads) // _MOST_STARTS)]
        return [self.point(np.array(times), np.ones(len(self.sources)), totals) for times in spreads]

    @cached_property
    def _free_shares(self) -> dict[int, list[int]]:
        """For each source, the indices of its pulses whose proportions are free."""
        free = np.isnan(self.shares)
        return {
            source: np.flatnonzero(free & np.equal(self.sources, source)).tolist()
            for source in sorted(set(self.sources))
        }

    def _left(self, source: int, totals: Values) -> float:
        """The part of a source's total that its fixed pulses leave for its free ones."""
        return float(totals[source] - np.nansum(self.shares[np.equal(self.sources, source)]))


def _logit(fractions: Values) -> Values:
    return np.log(fractions / (1 - fractions))
