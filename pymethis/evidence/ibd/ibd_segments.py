"""IBD segments between pairs of people, how they are cleaned, and their statistics. docs/ibd.md defines those.

Observed and simulated segments go through the same steps, so whatever the steps distort is distorted alike in both.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pymethis.arrays import Values
from pymethis.streams import generator
from pymethis.tables.declarations import Statistic, StatisticSet

type Numbers = NDArray[np.int64]

MERGED_GAP = 0.6  # cM. A gap up to this between two segments of one pair is taken for an error of phase or genotype.
_BLOCK_PEOPLE, _MOST_BLOCKS = 100, 5  # more pairs would cost time and say little more, since they share one pedigree
_RELATIVES_EXCESS = 0.088  # of the genome; midway, on a log scale, between half first cousins and second cousins
_LEAST_EXCESS = 75  # cM; on a small genome, one long segment does not make two people close relatives
_BIN_EDGES = 1.5 ** np.arange(7)  # times the shortest length that is used
_SETS = (StatisticSet.DEFAULT, StatisticSet.DISTANCES, "ibd")


@dataclass(frozen=True, eq=False, repr=False)
class IbdSegments:
    """Segments along which two people share a haplotype from a recent ancestor.

    Attributes:
        first: For each segment, the lower number of its two people.
        second: The higher number.
        chromosomes: The number of its chromosome.
        starts: Where it starts, in cM from the start of the chromosome's analysed part.
        ends: Where it ends.
    """

    first: Numbers
    second: Numbers
    chromosomes: Numbers
    starts: Values
    ends: Values

    @classmethod
    def between(cls, one: ArrayLike, other: ArrayLike, chromosomes: ArrayLike, starts: Values, ends: Values) -> Self:
        """From segments whose two people are in any order."""
        people = np.array([one, other], np.int64)
        return cls(people.min(axis=0), people.max(axis=0), np.asarray(chromosomes, np.int64), starts, ends)

    @classmethod
    def joined(cls, parts: Iterable[IbdSegments]) -> Self:
        """All the segments of several sets."""
        return cls(*map(np.concatenate, zip(*(part.columns for part in parts), strict=True)))

    @property
    def columns(self) -> tuple[NDArray[Any], ...]:
        """The five attributes, in order."""
        return self.first, self.second, self.chromosomes, self.starts, self.ends

    @property
    def lengths(self) -> Values:
        """Each segment's length in cM."""
        return self.ends - self.starts

    def take(self, rows: NDArray[Any]) -> IbdSegments:
        """Select segments by their indices or by a boolean mask."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return IbdSegments(*(column.take(rows) for column in self.columns))

    def merged(self, gap: float) -> IbdSegments:
        """Join a pair's segments where they overlap or lie within `gap` cM, whichever haplotypes they are on."""
        if not len(self):
            return self
        people = self.second.max() + 1
        # On one long axis, each chromosome of each pair has an interval of its own.
        offsets = ((self.chromosomes * people + self.first) * people + self.second) * (self.ends.max() + 2 * gap + 1)
        order = np.argsort(starts := offsets + self.starts)
        reached = np.maximum.accumulate((offsets + self.ends)[order])
        firsts = np.append(0, 1 + np.flatnonzero(starts[order[1:]] > reached[:-1] + gap))
        return replace(self.take(order[firsts]), ends=np.maximum.reduceat(self.ends[order], firsts))

    def __len__(self) -> int:
        return len(self.first)

    def __repr__(self) -> str:
        return f"{len(self):,} IBD segments"


class Pairs:
    """The pairs of people that are compared: those within each of a few `blocks`, which are drawn at random."""

    def __init__(self, people: int) -> None:
        chosen = generator(0, "IBD").permutation(people)[: _BLOCK_PEOPLE * _MOST_BLOCKS]
        self.blocks = [np.sort(block) for block in np.array_split(chosen, -(-len(chosen) // _BLOCK_PEOPLE))]
        self.first, self.second = np.hstack([block[np.array(np.triu_indices(len(block), 1))] for block in self.blocks])
        self._numbers = np.full((people, people), -1, np.int16)
        self._numbers[self.first, self.second] = np.arange(len(self.first))

    def numbers_of(self, segments: IbdSegments) -> NDArray[np.int16]:
        """Each segment's pair, or -1 if its people are not compared."""
        return self._numbers[segments.first, segments.second]

    def are_relatives(self, segments: IbdSegments, centimorgans: float) -> NDArray[np.bool_]:
        """For each pair, whether it shares far more of the genome than the median pair does."""
        shared = np.bincount(self.numbers_of(segments), segments.lengths, len(self))
        return shared > np.median(shared) + max(_RELATIVES_EXCESS * centimorgans, _LEAST_EXCESS)

    def __len__(self) -> int:
        return len(self.first)


@cache
def ibd_columns(min_length: float) -> tuple[Statistic, ...]:
    """Declares the values of `describe_segments`, in their order."""
    edges = (min_length * _BIN_EDGES).tolist()
    spans = [*(f"of {low:.3g} to {high:.3g} cM" for low, high in pairwise(edges)), f"over {edges[-1]:.3g} cM"]
    meanings = {
        f"count.b{number}": f"the log number of IBD segments {span} a pair" for number, span in enumerate(spans)
    }
    meanings |= {
        "total": "the log of the cM that a pair shares IBD",
        "length": "the mean length of an IBD segment",
        "pairs": "the fraction of pairs that have an IBD segment",
        "spread": "the coefficient of variation, over people, of the cM that each shares IBD",
    }
    return tuple(Statistic(f"ibd.{name}", meaning, _SETS) for name, meaning in meanings.items())


def describe_segments(segments: IbdSegments, pairs: Pairs, min_length: float, centimorgans: float) -> Values:
    """The statistics of the compared pairs' segments, without close relatives'. Half a segment keeps logs finite."""
    is_related = pairs.are_relatives(segments, centimorgans)
    segments, count = segments.take(~is_related[pairs.numbers_of(segments)]), (~is_related).sum()
    lengths, people = segments.lengths, pairs.second.max() + 1
    by_length = np.bincount((min_length * _BIN_EDGES[1:]).searchsorted(lengths, "right"), minlength=len(_BIN_EDGES))
    total = lengths.sum() + min_length / 2
    by_person = np.bincount(segments.first, lengths, people) + np.bincount(segments.second, lengths, people)
    by_person = by_person[np.concatenate(pairs.blocks)]
    sharing = np.count_nonzero(np.bincount(pairs.numbers_of(segments))) / count
    others = (
        np.log(total / count),
        total / (len(lengths) + 0.5),
        sharing,
        by_person.std() * len(by_person) / (2 * total),
    )
    return np.append(np.log((by_length + 0.5) / count), others)
