"""Simulates IBD segments, and a detector's view of them.

Two haplotypes are identical by descent wherever they trace back to the same gamete of one migrant. Older segments,
from ancestors within the sources, are added by coalescent theory. The sources' sizes and the detector's errors are
unknown, so each simulation draws its own.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Values
from pymethis.evidence.designs import Design
from pymethis.evidence.ibd.ibd_segments import MERGED_GAP, IbdSegments, Pairs, describe_segments
from pymethis.io.chromosomes import SexSystem
from pymethis.kernels.jit import inline, kernel
from pymethis.model.history import History
from pymethis.model.scenario import Scenario
from pymethis.pedigree._pieces import trace_pieces
from pymethis.pedigree.ancestors import Pedigree
from pymethis.pedigree.crossovers import Crossovers
from pymethis.pedigree.descent import Descent, with_meioses

_NEGLIGIBLE = 12  # a segment of an ancestor t generations back reaches u Morgans with probability exp(-2tu)


@dataclass(frozen=True, eq=False)
class IbdDesign(Design):
    """What simulated segments share with the observed ones. `read_ibd` describes the last four attributes.

    Attributes:
        people: The number of admixed people.
        centimorgans: The length of each autosome's analysed part.
        reported: The shortest length in cM that the detector reported.
    """

    people: int
    centimorgans: Mapping[str, float]
    reported: float
    min_length: float
    source_size: tuple[float, float]
    max_overshoot: float
    max_break_rate: float

    key: ClassVar[str] = "ibd"
    sex_system: ClassVar[SexSystem] = "XY"

    @property
    def males(self) -> NDArray[np.bool_]:
        return np.zeros(self.people, bool)

    @cached_property
    def pairs(self) -> Pairs:
        return Pairs(self.people)

    def cleaned(self, reported: IbdSegments) -> IbdSegments:
        """What is used of a detector's segments: the compared pairs', with gaps closed, that reach `min_length`."""
        merged = reported.take(self.pairs.numbers_of(reported) >= 0).merged(MERGED_GAP)
        return merged.take(merged.lengths >= self.min_length)

    def summarize(self, segments: IbdSegments) -> Values:
        return describe_segments(segments, self.pairs, self.min_length, sum(self.centimorgans.values()))

    def seconds_per_sample(self, scenario: Scenario) -> float:
        pieces = sum(map(len, self.pairs.blocks)) * sum(self.centimorgans.values()) * scenario.calendar.longest / 50
        return 1e-7 * pieces

    def inheritance(self, crossovers: Crossovers | None, seed: int, workers: int | None) -> IbdInheritance:
        # With crossovers of their own, IBD segments leave the other kinds' columns as they are without them.
        return IbdInheritance(self, Crossovers(self.centimorgans, seed))


class IbdInheritance:
    def __init__(self, design: IbdDesign, crossovers: Crossovers) -> None:
        self._design, self._crossovers = design, crossovers
        self._lengths = np.array(list(design.centimorgans.values()))

    def sample(self, descent: Descent) -> IbdSegments:
        design, random = self._design, np.random.default_rng(descent.random_state)
        overshoot, break_rate = random.random(2) * (design.max_overshoot, design.max_break_rate / 100)
        shortest = max(design.reported - overshoot, design.reported / 2)
        pedigree = with_meioses(descent.pedigree, random)
        recent = [self._within(block, pedigree, shortest) for block in design.pairs.blocks]
        true = IbdSegments.joined([*recent, self._from_sources(descent.history, shortest, random)])
        return design.cleaned(self._detected(true, overshoot, break_rate, random))

    def summarize(self, sample: IbdSegments) -> Values:
        return self._design.summarize(sample)

    def _within(self, people: NDArray[np.int64], pedigree: Pedigree, shortest: float) -> IbdSegments:
        """The segments among these people whose common ancestor is in the pedigree."""
        assert pedigree.meioses is not None
        crossovers, haplotypes = self._crossovers, (2 * people[:, None] + (0, 1)).ravel().astype(np.int32)
        descent = pedigree.parents, pedigree.meioses, len(pedigree.generation_ends) - 1
        places, first, _, still = crossovers.process
        pieces = trace_pieces(
            *descent, haplotypes, False, crossovers.starts, crossovers.spans, places, first, still, False
        )
        scales = self._lengths / crossovers.spans
        least = np.ceil(shortest / scales).astype(np.int32)
        one, other, chromosomes, starts, ends = _shared(
            pieces, len(haplotypes), pedigree.parents.size, crossovers.spans, least
        ).T
        scales = scales[chromosomes]
        return IbdSegments(
            people[one >> 1], people[other >> 1], chromosomes.astype(np.int64), starts * scales, ends * scales
        )

    def _from_sources(self, history: History, shortest: float, random: np.random.Generator) -> IbdSegments:
        """Draw the segments whose common ancestor lived in a source, as a Poisson process (Palamara et al. 2012)."""
        low, high = self._design.source_size
        sizes = low * (high / low if low < high else 1.0) ** random.random(history.contributions.shape[1])
        shares = history.contributions[::-1]
        stayed = np.cumprod(np.append(1, 1 - shares.sum(axis=1)))[:-1]
        left = (shares * stayed[:, None]).cumsum(
            axis=0
        )  # the probability that a lineage is in each source, 1, 2, ... ago
        ago = np.arange(1, 3 + int(50 * _NEGLIGIBLE / shortest))
        meeting = (left[np.minimum(ago, len(left)) - 1] ** 2 / (2 * sizes)).sum(axis=1)
        rates, room = ago / 50, np.maximum(self._lengths - shortest, 0)  # crossovers a cM, on the two lineages
        # A segment starts at its chromosome's start or at a crossover, and must then run on for `shortest`.
        starting = 1 + rates[:, None] * room
        expected = 4 * len(self._design.pairs) * (meeting * np.exp(-rates * shortest))[:, None] * starting * (room > 0)
        ages, chromosomes = np.divmod(np.repeat(np.arange(expected.size), random.poisson(expected).ravel()), len(room))
        starts = np.maximum(random.random(len(ages)) * starting[ages, chromosomes] - 1, 0) / rates[ages]
        ends = np.minimum(starts + shortest + random.exponential(1 / rates[ages]), self._lengths[chromosomes])
        pairs = random.integers(len(self._design.pairs), size=len(ages))
        return IbdSegments(self._design.pairs.first[pairs], self._design.pairs.second[pairs], chromosomes, starts, ends)

    def _detected(
        self, true: IbdSegments, overshoot: float, break_rate: float, random: np.random.Generator
    ) -> IbdSegments:
        """Alleles match by chance a little beyond a segment's ends, and errors cut it. Short pieces are missed."""
        starts = np.maximum(true.starts - overshoot / 2, 0)
        ends = np.minimum(true.ends + overshoot / 2, self._lengths[true.chromosomes])
        rows, starts, ends = _cut(starts, ends, break_rate, self._design.reported, random)
        return IbdSegments(true.first[rows], true.second[rows], true.chromosomes[rows], starts, ends)


@kernel
def _cut(
    starts: Values, ends: Values, rate: float, shortest: float, random: np.random.Generator
) -> tuple[NDArray[np.int64], Values, Values]:
    """Cut segments at `rate` a cM. Returns the pieces that reach `shortest`: each one's segment, start and end."""
    room = 0
    for row in range(len(starts)):
        room += int((ends[row] - starts[row]) / shortest) + 1
    rows, new_starts, new_ends, count = np.empty(room, np.int64), np.empty(room), np.empty(room), 0
    to_cut = random.standard_exponential() / rate
    for row in range(len(starts)):
        start = starts[row]
        while start < ends[row]:
            end = min(start + to_cut, ends[row])
            rows[count], new_starts[count], new_ends[count] = row, start, end
            count += end - start >= shortest
            to_cut = to_cut - (end - start) if end == ends[row] else random.standard_exponential() / rate
            start = end
    return rows[:count], new_starts[:count], new_ends[:count]


@kernel
def _shared(
    pieces: NDArray[np.int32], haplotypes: int, gametes: int, spans: NDArray[np.uint32], shortest: NDArray[np.int32]
) -> NDArray[np.int32]:
    """(segments, 5): two people's haplotypes, the chromosome, and the ends of a run of pieces from the same gametes.

    `pieces` are those of `trace_pieces`. Each is compared only with earlier people's pieces of the same gamete.
    """
    found, count = np.empty((1 << 16, 5), np.int32), 0
    bucket_of, bounds = np.full(gametes, -1, np.int32), np.empty(haplotypes + 1, np.int64)
    bounds[-1] = 0
    for chromosome in range(len(spans)):
        first = piece = bounds[-1]
        for haplotype in range(haplotypes):
            bounds[haplotype] = piece
            while pieces[piece, 0] < spans[chromosome]:
                piece += 1
            piece += 1
        bounds[-1] = piece
        firsts, buckets = np.zeros(piece - first + 1, np.int32), 0
        for row in range(first, piece):
            if bucket_of[pieces[row, 1]] < 0:
                bucket_of[pieces[row, 1]], buckets = buckets, buckets + 1
            firsts[bucket_of[pieces[row, 1]] + 1] += 1
        for bucket in range(buckets):
            firsts[bucket + 1] += firsts[bucket]
        filled, held = firsts.copy(), np.empty((piece - first, 3), np.int32)  # each piece's start, end and haplotype
        overlapping, runs = np.empty(piece - first + 1, np.int32), np.empty((haplotypes, 2), np.int32)
        for haplotype in range(haplotypes):
            needed = count + haplotypes * (spans[chromosome] // shortest[chromosome] + 1) + 1
            if needed > len(found):
                found = np.concatenate((found, np.empty((needed, 5), np.int32)))
            for other in range(haplotypes):
                runs[other, 0] = runs[other, 1] = 0
            start, earlier = 0, haplotype & ~1
            for row in range(bounds[haplotype], bounds[haplotype + 1]):
                end, bucket, overlaps = pieces[row, 0], bucket_of[pieces[row, 1]], 0
                for at in range(np.uint32(firsts[bucket]), np.uint32(filled[bucket])):  # without a branch to mispredict
                    overlapping[overlaps] = at
                    overlaps += (held[at, 0] < end) & (held[at, 1] > start) & (held[at, 2] < earlier)
                for at in overlapping[:overlaps]:
                    other, shared_from = held[at, 2], max(held[at, 0], start)
                    is_new = shared_from != runs[other, 1]
                    count += is_new & _note(found, count, other, haplotype, chromosome, runs, shortest)
                    runs[other, 0], runs[other, 1] = shared_from if is_new else runs[other, 0], min(held[at, 1], end)
                at = filled[bucket]
                held[at, 0], held[at, 1], held[at, 2], filled[bucket], start = start, end, haplotype, at + 1, end
            for other in range(earlier):
                count += _note(found, count, other, haplotype, chromosome, runs, shortest)
        for row in range(first, piece):
            bucket_of[pieces[row, 1]] = -1
    return found[:count]


@inline
def _note(
    found: NDArray[np.int32],
    row: int,
    other: int,
    haplotype: int,
    chromosome: int,
    runs: NDArray[np.int32],
    shortest: NDArray[np.int32],
) -> bool:
    """Write the run with another haplotype into a row, and say whether it is long enough to stay there."""
    found[row, 0], found[row, 1], found[row, 2] = other, haplotype, chromosome
    found[row, 3], found[row, 4] = runs[other, 0], runs[other, 1]
    return runs[other, 1] - runs[other, 0] >= shortest[chromosome]
