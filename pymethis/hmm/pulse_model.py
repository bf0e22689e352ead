"""Pulses, and the Markov chain of ancestry that they imply along chromosomes under the SMC'."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Values
from pymethis.kernels.jit import vector_kernel

type Numbers = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class PulseModel:
    """For each pulse: its source's number, its time in generations ago, and its share of today's ancestry.

    The oldest is the founder, whose time plays no part. `size` is the number of diploids in the population.
    """

    sources: tuple[int, ...]
    times: Values
    shares: Values
    size: float

    def replacements(self) -> tuple[Numbers, Values]:
        """The pulses' order from the oldest, and in that order the share of the population that each replaced."""
        order = np.argsort(-self.times, kind="stable")
        return order, self.shares[order] / self.shares[order].cumsum()

    def rates(self) -> Values:
        """(from, to) switches of pulse for each Morgan of one chromosome."""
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
        """(from, to, distances) chances for one chromosome. An infinite distance gives the stationary law."""
        roots = np.sqrt(self.shares)
        decays, vectors = np.linalg.eigh(self.rates() * roots[:, None] / roots)
        modes = (vectors[:, None, :-1] * vectors[None, :, :-1]) * (roots / roots[:, None])[:, :, None]
        moved = modes @ np.expm1(np.minimum(decays[:-1, None], -1e-300) * distances)
        return np.maximum(moved + np.eye(len(roots))[:, :, None], 0)

    def transitions(self, ploidy: int, distances: Values) -> Values:
        """(from, to, distances) chances between the `states` of chromosomes that move independently."""
        tables = steps = self.steps(distances)
        for copies in range(2, ploidy + 1):
            tables = _add_chromosome(tables, steps, _one_fewer(copies, len(steps)))
        return tables

    def inbred_transitions(self, distances: Values) -> Values:
        """Four sets of `transitions` side by side: diploid to diploid and to haploid, then haploid to each.

        A haploid stretch uses the homozygous states. It goes on from one of two chromosomes, and where it ends
        the second is drawn afresh.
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
    """Every way to share out chromosomes among pulses or sources: 2,0,0 1,1,0 1,0,1 0,2,0 ..."""
    if kinds == 1:
        return np.array([[ploidy]])
    return np.vstack(
        [np.insert(states(ploidy - first, kinds - 1), 0, first, axis=1) for first in range(ploidy, -1, -1)]
    )


def state_count(ploidy: int, kinds: int) -> int:
    return math.comb(ploidy + kinds - 1, ploidy)


def find_states(counts: Numbers, ploidy: int) -> Numbers:
    """Each row's number among `states`, or -1."""
    known = {tuple(state): number for number, state in enumerate(states(ploidy, counts.shape[-1]).tolist())}
    return np.array([known.get(tuple(row), -1) for row in counts.tolist()])


@cache
def source_states(ploidy: int, pulse_sources: tuple[int, ...], sources: int) -> Numbers:
    """For each state over pulses, the state over sources that it amounts to."""
    return find_states(states(ploidy, len(pulse_sources)) @ np.eye(sources, dtype=int)[list(pulse_sources)], ploidy)


@cache
def _one_fewer(ploidy: int, kinds: int) -> Numbers:
    """(states, kinds): the state that is left without one chromosome of each kind."""
    return np.column_stack([find_states(states(ploidy, kinds) - one, ploidy - 1) for one in np.eye(kinds, dtype=int)])


@vector_kernel
def _add_chromosome(tables: Values, steps: Values, fewer: Numbers) -> Values:
    """Set one chromosome apart, and sum over where it goes."""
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
