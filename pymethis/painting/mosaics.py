"""Measures the painting's own errors, on mosaics of the panels' people with the sample's ancestry and phase errors.

Those people were painted without copying themselves. The copying model forgets within a fraction of a cM, so a mosaic's
likelihoods can be put together from its donors'.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Singles, Values
from pymethis.evidence.tracts.caller_errors import CallerErrors
from pymethis.painting.ancestry_chain import (
    AncestryChain,
    ChainModel,
    WindowEvidence,
    as_confusion,
    as_probabilities,
    switch_chances,
)
from pymethis.painting.copying import BATCH
from pymethis.painting.haplotypes import Haplotypes
from pymethis.painting.window_calls import Calls, Runs, fewer_changes_if_swapped, runs_of, swapped

_MOSAIC_WINDOWS = 400_000  # over all the mosaic people
_MOST_BATCHES = 8
_FLOORS = (0, 0.01, 0.025, 0.05, 0.1)
_SHARPNESSES, _POSTERIORS_TO_CALIBRATE = (1, 0.8, 0.65, 0.5, 0.4), 400_000
_MOST_SWITCHES = 0.2  # in a Morgan
_MISSED = 0.2  # a tract with less of its length right than this is lost, or false
_LENGTHS = np.geomspace(0.01, 100, 81)
_SPREAD = 2  # since the panels' people are not the true sources'


class MeasuredErrors(NamedTuple):
    """What the mosaics showed.

    Attributes:
        errors: How their tracts were lost and broken.
        miscalled: The fraction of their ancestry that was called wrongly.
        sharpness: The power of the posterior odds that calibrates them.
        switches: The switch errors of phase in a Morgan, in the sample itself.
    """

    errors: CallerErrors
    miscalled: float
    sharpness: float
    switches: float

    @property
    def has_switch_errors(self) -> bool:
        """Whether there are so many that a haplotype is seldom one parent's along a whole chromosome."""
        return self.switches >= _MOST_SWITCHES


class Mosaics:
    """People of known ancestry, drawn from the `model`.

    `donors` has one batch from each panel, and `heterozygous` the admixed people's (windows, people) counts.
    """

    def __init__(
        self,
        data: Haplotypes,
        chain: AncestryChain,
        donors: Sequence[WindowEvidence],
        heterozygous: NDArray[np.uint8],
        model: ChainModel,
        random: np.random.Generator,
    ) -> None:
        windows, is_sex_linked = data.windows, data.windows["is_sex_linked"].to_numpy()
        is_counted = is_sex_linked.all() | ~is_sex_linked  # on X, some donors have one copy
        self._chromosomes = [own for own in data.chromosome_windows.values() if is_counted[own.start]]
        self._lengths = (windows["end_cm"] - windows["start_cm"] + 1e-9).to_numpy() * is_counted
        batches = min(1 + _MOSAIC_WINDOWS // (BATCH * len(windows)), _MOST_BATCHES)
        shares = model.shares[int(is_sex_linked.all()), random.integers(model.shares.shape[1], size=batches * BATCH)]
        heterozygous = heterozygous[:, random.integers(heterozygous.shape[1], size=len(shares))]
        self._chain, self._model = chain, replace(model, shares=np.array([shares, shares]))
        self._truth, lanes = _draw(chain.redraws(model), shares, np.array([own.people for own in donors]), random)
        self._switches = 100 * model.switch_rate * heterozygous[is_counted].sum() / len(shares) / self._lengths.sum()
        switches = switch_chances(heterozygous, model.switch_rate)
        self._is_swapped = np.logical_xor.accumulate(random.random(switches.shape, np.float32) < switches)
        pool = np.concatenate([own.deficits[0].reshape(len(windows), len(donors), -1) for own in donors], axis=2)
        columns = swapped(self._truth * np.int16(2 * BATCH) + lanes, self._is_swapped).reshape(len(windows), 1, -1)
        deficits = np.take_along_axis(pool, columns, axis=2).reshape(*pool.shape[:2], 2, batches, BATCH)
        by_batch = np.moveaxis(deficits, 3, 0), np.moveaxis(heterozygous.reshape(len(windows), batches, BATCH), 1, 0)
        self._evidence = WindowEvidence(by_batch[0].copy(), by_batch[1].copy(), len(shares))

    def best_confusion(self) -> Values:
        """The model's confusion, raised as far as calls the mosaics best.

        Where sites are dense, a haplotype that its own panel lacks misleads several windows in a row. The likelihood,
        which takes them as independent, then underrates the confusion.
        """
        best, least = self._model.confusion, np.inf
        for floor in _FLOORS:
            confusion = as_confusion(self._model.confusion, floor)
            if (miscalled := self._miscalled(self._painted(confusion)[0])) >= least:
                break
            best, least = confusion, miscalled
        return best

    def errors(self, sample_posteriors: NDArray[np.uint8]) -> MeasuredErrors:
        """The sample's posteriors are too sure, since its people vouch for each other's calls. Their sharpness is
        set so that they expect as many wrong calls as the mosaics have.
        """
        confusion, truth = self._model.confusion, self._truth
        calls, posteriors = self._painted(confusion)
        lost = _half_lost_lengths(runs_of(truth, self._chromosomes), calls, self._lengths, confusion + confusion.T)
        shares, lengths = _false_tracts(runs_of(calls, self._chromosomes), truth, self._lengths, len(confusion))
        tables = {"lost": lost, "false_shares": shares, "false_lengths": lengths}
        errors = CallerErrors(**{name: table.round(5).tolist() for name, table in tables.items()}, spread=_SPREAD)
        is_wrong = posteriors.argmin(axis=1) != swapped(truth, self._is_swapped)
        rows = np.flatnonzero(self._lengths)
        some = sample_posteriors[rows[:: 1 + sample_posteriors.size // _POSTERIORS_TO_CALIBRATE]]
        doubts = [1 - as_probabilities(some, power).max(axis=1).mean() for power in _SHARPNESSES]
        sharpness = float(np.interp(is_wrong[rows].mean(), doubts, _SHARPNESSES))
        return MeasuredErrors(errors, self._miscalled(calls), sharpness, float(self._switches))

    def _painted(self, confusion: Values) -> tuple[Calls, NDArray[np.uint8]]:
        """The calls, with each pair in the order that is nearest the truth; and the posteriors."""
        calls, posteriors, _ = self._chain.decode(self._evidence, replace(self._model, confusion=confusion))
        calls = swapped(calls, self._is_swapped)
        return swapped(calls, fewer_changes_if_swapped(self._truth, calls)), posteriors

    def _miscalled(self, calls: Calls) -> float:
        wrong = np.count_nonzero((calls != self._truth).reshape(len(calls), -1), axis=1) / calls[0].size
        return float(np.average(wrong, weights=self._lengths))


def _draw(
    redraws: Singles, shares: Values, donors: NDArray[np.intp], random: np.random.Generator
) -> tuple[Calls, NDArray[np.int16]]:
    """Draw the (windows, 2, people) sources of mosaics, and each donor haplotype's lane in its source's batch."""
    is_new = random.random((2, len(shares), len(redraws)), np.float32) < redraws
    people = np.nonzero(is_new)[1]
    sources = (random.random((len(people), 1)) > shares.cumsum(axis=1)[people, :-1]).sum(axis=1, dtype=np.int8)
    lanes = (random.integers(donors[sources]) + BATCH * random.integers(2, size=len(people))).astype(np.int16)
    counts = np.diff(np.flatnonzero(is_new), append=is_new.size)

    def along_windows[Number: np.generic](values: NDArray[Number]) -> NDArray[Number]:
        return values.repeat(counts).reshape(is_new.shape).transpose(2, 0, 1).copy()

    return along_windows(sources), along_windows(lanes)


def _overlaps(runs: Runs, others: Calls, lengths: Values, sources: int) -> Values:
    """The (runs, sources) cM of each run to which the `others` give each source."""
    found, (people, sides) = np.empty((len(runs.firsts), sources)), np.divmod(runs.haplotypes, 2)
    for source in range(sources):
        totals = np.cumulative_sum((others == source) * lengths[:, None, None], axis=0, include_initial=True)
        found[:, source] = totals[runs.lasts + 1, sides, people] - totals[runs.firsts, sides, people]
    return found


def _half_lost_lengths(true: Runs, calls: Calls, lengths: Values, likeness: Values) -> Values:
    """For each source and the neighbour that it most resembles, the `lost` length that explains how many were lost."""
    overlaps = _overlaps(true, calls, lengths, len(likeness))
    spans = overlaps.sum(axis=1)
    is_lost = overlaps[np.arange(len(spans)), true.sources] < _MISSED * spans
    is_joined = (np.diff(true.haplotypes) == 0) & (np.diff(true.chromosomes) == 0)
    before = np.where(np.append(False, is_joined), np.roll(true.sources, 1), true.sources)
    after = np.where(np.append(is_joined, False), np.roll(true.sources, -1), true.sources)
    likeness = likeness * (1 - np.eye(len(likeness)))
    rivals = np.where(likeness[true.sources, before] >= likeness[true.sources, after], before, after)
    lost = np.zeros_like(likeness)
    for source, rival in zip(*np.nonzero(likeness), strict=True):
        is_pair = (true.sources == source) & (rivals == rival)
        expected = (1 / (1 + (spans[is_pair, None] / _LENGTHS) ** 2)).sum(axis=0)
        lost[source, rival] = np.interp(is_lost[is_pair].sum(), expected, _LENGTHS) if is_pair.any() else 0
    return lost


def _false_tracts(called: Runs, truth: Calls, lengths: Values, sources: int) -> tuple[Values, Values]:
    """For each true source and called one, the fraction of the first in false tracts, and their mean length."""
    overlaps = _overlaps(called, truth, lengths, sources)
    spans = overlaps.sum(axis=1)
    is_false = overlaps[np.arange(len(spans)), called.sources] < _MISSED * spans
    cells, (totals, counts) = (
        (overlaps.argmax(axis=1)[is_false], called.sources[is_false]),
        np.zeros((2, sources, sources)),
    )
    np.add.at(totals, cells, spans[is_false])
    np.add.at(counts, cells, 1)
    return (totals / overlaps.sum(axis=0)[:, None].clip(1e-9)).clip(max=1), (totals + 1) / (counts + 1)
