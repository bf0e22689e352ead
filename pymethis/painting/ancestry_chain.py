"""The hidden Markov chain of a person's pair of ancestries along the windows, and the fit of its parameters.

The state is the source of each haplotype, as the file phases them. Between windows, either may be drawn afresh from the
person's own ancestry, and the two may change places, which is a switch error in the phase. In a window, a haplotype of
one source may look like another's, since no panel holds all of its source's variety, and some hold more than that.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.arrays import Singles, Values
from pymethis.kernels.jit import inline, kernel
from pymethis.kernels.simd import set_singles, singles_at, singles_of
from pymethis.painting.copying import BATCH
from pymethis.parallel import map_in_threads, stop_if_cancelled

type Bytes = NDArray[np.uint8]

_UNITS_A_BIT = 12
_X_RECOMBINES = 2 / 3  # of the generations
_LIMITS = np.log([[1, 1e-5], [1000, 0.5]])  # of the generations, and of the rate of switch errors
_TRACTS_OF_PRIOR = 4  # the weight of the population's ancestry in a person's own
_LEAST_SHARE, _LEAST_CONFUSION = 1e-3, 1e-3


class WindowEvidence(NamedTuple):
    """What the copying model found for some people, in batches.

    Attributes:
        deficits: (batches, windows, sources, 2, BATCH): how far each source's log-likelihood is below the best one's.
        heterozygous: (batches, windows, BATCH): the number of heterozygous sites, at which the phase may switch.
        people: How many lanes are in use.
    """

    deficits: Bytes
    heterozygous: Bytes
    people: int

    def spread(self, most: int) -> WindowEvidence:
        """All the people if they fit in `most` batches, or else that many batches from all through the sample."""
        if len(self.deficits) <= most:
            return self
        batches = np.linspace(0, self.people // BATCH - 1, most).round().astype(int)
        return WindowEvidence(self.deficits[batches], self.heterozygous[batches], most * BATCH)


def as_deficits(log_likelihoods: Singles) -> Bytes:
    """Round (windows, sources, ...) base-2 log-likelihoods to one byte each."""
    deficits = (log_likelihoods.max(axis=1, keepdims=True) - log_likelihoods) * np.float32(_UNITS_A_BIT)
    return np.minimum(deficits + np.float32(0.5), 255).astype(np.uint8)


def _powers(exponent: float) -> Singles:
    """For each deficit, the ratio that it stands for, raised to a power."""
    return np.exp2(-exponent * np.arange(256) / _UNITS_A_BIT).astype(np.float32)


def as_probabilities(deficits: Bytes, sharpness: float = 1) -> Singles:
    """Turn (windows, sources, ...) deficits into probabilities, with their ratios raised to the power `sharpness`."""
    ratios = _powers(sharpness).take(deficits)
    return ratios / ratios.sum(axis=1, keepdims=True)


def clamped(deficits: Bytes, sharpness: float) -> Bytes:
    """Treat alike all odds below 1 in 1,000, which is beyond what calibration can vouch for."""
    return np.minimum(deficits, np.uint8(min(np.log2(1000) * _UNITS_A_BIT / sharpness, 255)))


@dataclass(frozen=True)
class ChainModel:
    """The parameters of the chain.

    Attributes:
        generations: How often ancestry is drawn afresh, per Morgan. It is not a date: `date` gives those.
        switch_rate: The chance of a switch error at a heterozygous site.
        confusion: (sources, sources): the chance that a window of the row's source is copied from the column's.
        shares: (2, people, sources): each person's prior ancestry on the autosomes, and on the sex chromosome.
    """

    generations: float
    switch_rate: float
    confusion: Values
    shares: Values

    def for_anyone(self, people: int) -> ChainModel:
        """The model for that many other people, who all start from the mean ancestry."""
        return replace(self, shares=self.shares.mean(axis=1, keepdims=True).repeat(people, axis=1))


class Expectations(NamedTuple):
    """Posterior sums over the windows.

    Attributes:
        lengths: (2, people, sources) cM, on the autosomes and on the sex chromosome.
        copied: (people, sources, sources) windows of each source that were copied from each.
        surplus: How many more fresh draws of ancestry, and switch errors, there were than the model expects.
    """

    lengths: Values
    copied: Values
    surplus: Values


class Decoded(NamedTuple):
    """(windows, 2, people) `calls`, (windows, sources, 2, people) `posteriors` as deficits, and expected `lengths`."""

    calls: NDArray[np.int8]
    posteriors: Bytes
    lengths: Values


class Climb:
    """Steps uphill by the slopes' signs alone, and halves a step whenever its sign changes."""

    def __init__(self, steps: Values) -> None:
        self._steps, self._signs = steps, np.zeros_like(steps)

    def step(self, slopes: Values) -> Values:
        self._steps, self._signs = self._steps / (1 + (slopes * self._signs < 0)), np.sign(slopes)
        return self._steps * self._signs

    def towards(self, copied: Values, confusion: Values) -> Values:
        """Move the odds of each confusion, against the source's own panel, towards those in the counts `copied`."""
        odds = confusion / confusion.diagonal()[:, None]
        odds = odds * np.exp(self.step(copied / copied.diagonal()[:, None] - odds))
        return as_confusion(odds.clip(_LEAST_CONFUSION, 1), 0)


class AncestryChain:
    """Runs the chain along these `windows` of `Haplotypes`, with `workers` threads."""

    def __init__(self, windows: pd.DataFrame, chromosomes: Sequence[slice], workers: int | None) -> None:
        self._chromosomes, self._workers = chromosomes, workers
        self._is_sex_linked = windows["is_sex_linked"].to_numpy()
        self._lengths = (windows["end_cm"] - windows["start_cm"]).to_numpy(np.float32) + np.float32(1e-9)
        self._morgans = np.diff(windows["cM"], prepend=0) / 100 * np.where(self._is_sex_linked, _X_RECOMBINES, 1)
        self._morgans[[own.start for own in chromosomes]] = np.inf

    def redraws(self, model: ChainModel) -> Singles:
        """The chance that a haplotype's ancestry is drawn afresh on entering each window."""
        return (1e-7 - np.expm1(-model.generations * self._morgans)).clip(max=1).astype(np.float32)

    def expectations(self, evidence: WindowEvidence, model: ChainModel) -> Expectations:
        lengths, copied, surplus = zip(*self._passes(evidence, model, None), strict=True)
        people = slice(evidence.people)
        return Expectations(np.hstack(lengths)[:, people], np.vstack(copied)[people], np.vstack(surplus)[people].sum(0))

    def decode(self, evidence: WindowEvidence, model: ChainModel) -> Decoded:
        batches, windows, sources = evidence.deficits.shape[:3]
        calls = np.empty((windows, 2, batches * BATCH), np.int8)
        posteriors = np.empty((windows, sources, 2, batches * BATCH), np.uint8)
        lengths = np.hstack([found[0] for found in self._passes(evidence, model, (calls, posteriors))])
        return Decoded(calls[..., : evidence.people], posteriors[..., : evidence.people], lengths[:, : evidence.people])

    def fit(
        self, evidence: WindowEvidence, model: ChainModel, anchor: Values | None, rounds: int, reach: float = 1
    ) -> ChainModel:
        """Improve the parameters.

        `anchor` is counts to add to `copied`, so that a rare source keeps its meaning. None holds the confusion.

        Expectation maximisation crawls where each window says little. So the rates and the confusion only take its
        direction, in steps that start near a factor of exp(`reach`) and are halved whenever that turns.
        """
        rates, odds = Climb(reach * np.array([0.7, 1.4])), Climb(np.full(model.confusion.shape, 0.7 * reach))
        for _ in range(rounds):
            found, confusion = self.expectations(evidence, model), model.confusion
            logs = (np.log([model.generations, model.switch_rate]) + rates.step(found.surplus)).clip(*_LIMITS)
            if anchor is not None:
                confusion = odds.towards(found.copied.sum(axis=0) + anchor, confusion)
            model = ChainModel(math.exp(logs[0]), math.exp(logs[1]), confusion, self.shares(found, model))
        return model

    def fit_shares(self, evidence: WindowEvidence, model: ChainModel) -> ChainModel:
        return replace(model, shares=self.shares(self.expectations(evidence, model), model))

    @staticmethod
    def shares(found: Expectations, model: ChainModel) -> Values:
        """Each person's ancestry, drawn towards the mean where they have few tracts. X takes its mean."""
        lengths = found.lengths + 1e-9
        means = lengths.sum(axis=1, keepdims=True) / lengths.sum(axis=(1, 2), keepdims=True)
        tracts = lengths[0] * model.generations / 100 + _TRACTS_OF_PRIOR * means[0]
        shares = np.array(np.broadcast_arrays(tracts / tracts.sum(axis=1, keepdims=True), means[1])) + _LEAST_SHARE
        return shares / shares.sum(axis=2, keepdims=True)

    def _passes(
        self, evidence: WindowEvidence, model: ChainModel, out: tuple[NDArray[np.int8], Bytes] | None
    ) -> Iterator[tuple[Values, Values, Values]]:
        """Yield the `Expectations` of each batch, by person; and fill `out` with calls and posteriors."""
        sources, redraws, confusion = len(model.confusion), self.redraws(model), model.confusion.astype(np.float32)
        padded = np.pad(model.shares, ((0, 0), (0, -evidence.people % BATCH), (0, 0)), "edge").astype(np.float32)
        longest, likelihoods = max(own.stop - own.start for own in self._chromosomes), _powers(1)

        def work(batch: int) -> tuple[Values, Values, Values]:
            people = slice(batch * BATCH, (batch + 1) * BATCH)
            pairs = np.empty((longest, sources, sources, BATCH), np.float32)
            emissions = np.empty((longest, 2, sources, 2, BATCH), np.float32)
            lengths, copied = np.zeros((2, sources, BATCH), np.float32), np.zeros((sources, sources, BATCH), np.float32)
            surplus, shares = np.zeros((2, BATCH), np.float32), padded[:, people].transpose(0, 2, 1).copy()
            for own in self._chromosomes:
                stop_if_cancelled()
                part, heterozygous = int(self._is_sex_linked[own.start]), evidence.heterozygous[batch, own]
                switches = switch_chances(heterozygous, model.switch_rate)
                _emit(evidence.deficits[batch, own], likelihoods, confusion, emissions)
                _forward(emissions, redraws[own], switches, shares[part], pairs)
                sums = lengths[part], copied, surplus
                _backward(emissions, redraws[own], switches, shares[part], self._lengths[own], pairs, *sums)
                if out:
                    margins = np.full((own.stop - own.start, sources, 2, BATCH), 1e-30, np.float32)
                    _decide(pairs, people.start, out[0][own], margins)
                    out[1][own, ..., people] = as_deficits(np.log2(margins))
            return (
                lengths.transpose(0, 2, 1).astype(float),
                copied.transpose(2, 0, 1) * model.confusion,
                surplus.T.astype(float),
            )

        return map_in_threads(work, range(len(evidence.deficits)), self._workers)


def everyone_with(people: int, weights: Values) -> Values:
    """`ChainModel.shares` that are alike in all the people, and in proportion to `weights`."""
    return np.tile(weights / weights.sum(), (2, people, 1))


def as_confusion(copied: Values, floor: float) -> Values:
    confusion = copied / copied.sum(axis=1, keepdims=True) + floor
    return confusion / confusion.sum(axis=1, keepdims=True)


def switch_chances(heterozygous: Bytes, rate: float) -> Singles:
    """The chance that the phase has switched on entering each window, from (windows, people) heterozygous sites."""
    expected = heterozygous.astype(np.float32) * np.float32(rate / 2)
    expected[1:] += expected[:-1].copy()
    return expected / (1 + 2 * expected)


@kernel
def _emit(deficits: Bytes, likelihoods: Singles, confusion: Singles, out: Singles) -> None:
    """Set `out[window, 0]` to each panel's likelihood, and `out[window, 1]` to each ancestry's."""
    sources = len(confusion)
    for window in range(len(deficits)):
        for panel in range(sources):
            for side in range(2):
                for lane in range(BATCH):
                    out[window, 0, panel, side, lane] = likelihoods[deficits[window, panel, side, lane]]
        for source in range(sources):
            total = singles_of(0, 32)
            for panel in range(sources):
                total = total + singles_at(out, 2 * window * sources + panel, 32) * confusion[source, panel]
            set_singles(out, (2 * window + 1) * sources + source, total)


@inline
def _emission(emissions: Singles, window: int, source: int, side: int) -> Singles:
    return singles_at(emissions, 2 * ((2 * window + 1) * emissions.shape[2] + source) + side, BATCH)


@inline
def _margins(values: Singles, first: int, weights: Singles, out: Singles) -> None:
    """Weighted sums of the pairs of sources from row `first`: over the second haplotype, and then over the first."""
    sources = len(weights)
    for kept in range(sources):
        one = other = singles_of(0, BATCH)
        for summed in range(sources):
            weight = singles_at(weights, summed, BATCH)
            one = one + singles_at(values, first + kept * sources + summed, BATCH) * weight
            other = other + singles_at(values, first + summed * sources + kept, BATCH) * weight
        set_singles(out, kept, one)
        set_singles(out, sources + kept, other)


@kernel
def _forward(emissions: Singles, redraws: Singles, switches: Singles, shares: Singles, pairs: Singles) -> None:
    """Fill `pairs` with the probability of each pair of sources given the earlier windows, before any switch error."""
    sources = len(shares)
    states, ones = sources * sources, np.ones((sources, BATCH), np.float32)
    current, margins = np.ones((states, BATCH), np.float32), np.empty((2 * sources, BATCH), np.float32)
    scale = singles_of(1 / states, BATCH)
    for window in range(len(redraws)):
        redraw, switch, first = redraws[window], singles_at(switches, window, BATCH), window * states
        neither, either = scale * (1 - redraw) ** 2, scale * (redraw * (1 - redraw))
        _margins(current, 0, ones, margins)
        for one in range(sources):
            for other in range(sources):
                one_share, other_share = singles_at(shares, one, BATCH), singles_at(shares, other, BATCH)
                half_new = singles_at(margins, one, BATCH) * other_share
                half_new = half_new + singles_at(margins, sources + other, BATCH) * one_share
                value = singles_at(current, one * sources + other, BATCH) * neither + half_new * either
                set_singles(pairs, first + one * sources + other, value + one_share * other_share * redraw**2)
        total = singles_of(0, BATCH)
        for one in range(sources):
            for other in range(sources):
                value = singles_at(pairs, first + one * sources + other, BATCH)
                value = value + (singles_at(pairs, first + other * sources + one, BATCH) - value) * switch
                value = value * _emission(emissions, window, one, 0) * _emission(emissions, window, other, 1)
                set_singles(current, one * sources + other, value)
                total = total + value
        scale = singles_of(1, BATCH) / total


@kernel
def _backward(
    emissions: Singles,
    redraws: Singles,
    switches: Singles,
    shares: Singles,
    window_lengths: Singles,
    pairs: Singles,
    lengths: Singles,
    copied: Singles,
    surplus: Singles,
) -> None:
    """Turn `pairs` into posterior probabilities, and add to the three sums of `Expectations`.

    The surpluses are the derivatives of the log-likelihood by the logarithms of the two rates.
    """
    sources = len(shares)
    states, ones = sources * sources, np.ones((sources, BATCH), np.float32)
    later, seen = np.ones((states, BATCH), np.float32), np.empty((states, BATCH), np.float32)
    unswitched, slopes = np.empty((states, BATCH), np.float32), np.zeros((states, BATCH), np.float32)
    margins = np.empty((2 * sources, BATCH), np.float32)
    for window in range(len(redraws) - 1, -1, -1):
        redraw, switch, first = redraws[window], singles_at(switches, window, BATCH), window * states
        total = by_switch = by_redraw = singles_of(0, BATCH)
        for one in range(sources):
            for other in range(sources):
                state = one * sources + other
                emitted = _emission(emissions, window, one, 0) * _emission(emissions, window, other, 1)
                straight = singles_at(pairs, first + state, BATCH)
                change = (singles_at(pairs, first + other * sources + one, BATCH) - straight) * switch
                future = singles_at(later, state, BATCH) * emitted
                by_redraw = by_redraw + (straight + change) * emitted * singles_at(slopes, state, BATCH)
                by_switch, total = by_switch + change * future, total + (straight + change) * future
                set_singles(seen, state, future)
                set_singles(later, state, (straight + change) * future)
        scale = singles_of(1, BATCH) / total
        set_singles(surplus, 0, singles_at(surplus, 0, BATCH) + by_redraw * scale)
        set_singles(surplus, 1, singles_at(surplus, 1, BATCH) + (by_switch - by_switch * switch * 2.0) * scale)
        for one in range(sources):
            for other in range(sources):
                state = one * sources + other
                set_singles(pairs, first + state, singles_at(later, state, BATCH) * scale)
                straight = singles_at(seen, state, BATCH)
                value = straight + (singles_at(seen, other * sources + one, BATCH) - straight) * switch
                set_singles(unswitched, state, value * scale)

        _margins(pairs, first, ones, margins)
        for source in range(sources):
            for side in range(2):
                posterior = singles_at(margins, side * sources + source, BATCH)
                set_singles(lengths, source, singles_at(lengths, source, BATCH) + posterior * window_lengths[window])
                posterior = posterior / _emission(emissions, window, source, side)
                for panel in range(sources):
                    likelihood = singles_at(emissions, 2 * (2 * window * sources + panel) + side, BATCH)
                    cell = source * sources + panel
                    set_singles(copied, cell, singles_at(copied, cell, BATCH) + posterior * likelihood)

        _margins(unswitched, 0, shares, margins)
        both_new = singles_of(0, BATCH)
        for source in range(sources):
            both_new = both_new + singles_at(margins, source, BATCH) * singles_at(shares, source, BATCH)
        stay = 1 - redraw
        speed = -stay * np.log(max(stay, 1e-30))  # of `redraw`, by the logarithm of the rate
        for one in range(sources):
            for other in range(sources):
                state = one * sources + other
                kept = singles_at(unswitched, state, BATCH)
                half_new = singles_at(margins, one, BATCH) + singles_at(margins, sources + other, BATCH)
                set_singles(later, state, kept * stay**2 + half_new * (redraw * stay) + both_new * redraw**2)
                slope = half_new * (stay - redraw) + both_new * (2 * redraw) - kept * (2 * stay)
                set_singles(slopes, state, slope * speed)


@kernel
def _decide(pairs: Singles, first: int, calls: NDArray[np.int8], margins: Singles) -> None:
    """Call the likeliest pair of sources whatever its order, and then its likelier order; and add up the `margins`."""
    sources = pairs.shape[1]
    best, chosen = np.empty(BATCH, np.float32), np.empty(BATCH, np.int32)
    for window in range(len(calls)):
        best[:] = -1
        for one in range(sources):
            for other in range(sources):
                pair = singles_at(pairs, (window * sources + one) * sources + other, BATCH)
                for row in (2 * (window * sources + one), 2 * (window * sources + other) + 1):
                    set_singles(margins, row, singles_at(margins, row, BATCH) + pair)
                for lane in range(BATCH):
                    straight, crossed = pairs[window, one, other, lane], pairs[window, other, one, lane]
                    chance = straight if one == other else straight + crossed
                    is_best = (straight >= crossed) & (chance > best[lane])
                    best[lane] = chance if is_best else best[lane]
                    chosen[lane] = one << 8 | other if is_best else chosen[lane]
        for lane in range(BATCH):
            calls[window, 0, first + lane], calls[window, 1, first + lane] = chosen[lane] >> 8, chosen[lane] & 255
