"""Crossovers, as windows on one long Poisson process.

A meiosis is a single number: where its window starts, and on which strand. So it costs nothing to draw or to keep,
and the forward and backward passes agree on it. Chromosomes lie so far apart in the window that they assort freely.
"""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pymethis.errors import PymethisError
from pymethis.io.chromosomes import X
from pymethis.pedigree._pieces import STEP, UNITS
from pymethis.streams import generator

MAX_MORGANS = 12_000  # with the gaps between chromosomes

_CYCLE = 32_768  # Morgans, and so crossovers, before the process repeats
_CELLS_A_MORGAN = 32
_WORD_MORGANS = 64 // _CELLS_A_MORGAN
_GAP_MORGANS = 4  # over which strands keep a correlation of 0.0003
_VECTOR_WORDS = 8


class Process(NamedTuple):
    """Crossovers' `places`, the `first` at or after each STEP, and as bits the `strands` at the middle of each cell.

    From `still` on there are none.
    """

    places: NDArray[np.uint32]
    first: NDArray[np.uint16]
    strands: NDArray[np.uint8]
    still: int


class Crossovers:
    """On chromosomes of these cM, with `rate` in each meiosis and Morgan.

    Attributes:
        starts, spans: Each chromosome's place in a window, and its length, in UNITS a Morgan.
        words, cells: The bytes of a window at which the autosomes' 64 cells start, and bits for those that count.
    """

    def __init__(self, lengths: Mapping[str, float], seed: int, rate: float = 1.0) -> None:
        self.lengths = dict(lengths)
        morgans = np.array(list(lengths.values())) * rate / 100
        widths = np.ceil((morgans + _GAP_MORGANS) / _WORD_MORGANS).astype(np.int64)
        if (window := _WORD_MORGANS * int(widths.sum())) > MAX_MORGANS:
            raise PymethisError(
                f"{len(morgans):,} chromosomes of {morgans.sum():,.0f} Morgans in all are too many: the limit is "
                f"{MAX_MORGANS:,} for their length plus {_GAP_MORGANS + 1} each. Check the map, or drop scaffolds."
            )
        firsts = widths.cumsum() - widths
        self.process = _process(seed, window)
        self.starts = (firsts * _WORD_MORGANS * UNITS).astype(np.uint32)
        self.spans = np.maximum(np.rint(morgans * UNITS), 1).astype(np.uint32)
        words = [
            (8 * (first + word), 2 ** min(cells - 64 * word, 64) - 1)
            for name, first, length in zip(lengths, firsts.tolist(), morgans.tolist(), strict=True)
            if name != X and (cells := max(round(length * _CELLS_A_MORGAN), 1))
            for word in range(math.ceil(cells / 64))
        ]
        offsets, cells = zip(*words, *[(0, 0)] * (-len(words) % _VECTOR_WORDS), strict=True)
        self.words, self.cells = np.array(offsets, np.intp), np.array(cells, np.uint64)


def draw_meioses(people: int, random: np.random.Generator) -> NDArray[np.uint32]:
    """(people, 2): twice the window's first STEP, plus its strand."""
    return random.integers(2 * _CYCLE * UNITS // STEP, size=(people, 2), dtype=np.uint32)


@lru_cache(4)
def _process(seed: int, window: int) -> Process:
    # Exact quantiles, shuffled, so that the finite stock of gaps has no sampling error of its own.
    gaps = generator(seed, "crossovers").permutation(-np.log((np.arange(_CYCLE) + 0.5) / _CYCLE))
    units = np.ceil(gaps * (UNITS / gaps.mean()) - 0.5).clip(1).astype(np.int64)
    still = (_CYCLE + window) * UNITS
    places = np.tile(units, 2).cumsum()
    places = places[: places.searchsorted(still) & ~1]
    first = places.searchsorted(np.arange(0, still + (window + 1) * UNITS, STEP))
    cell = UNITS // _CELLS_A_MORGAN
    switches = np.bincount((places + cell // 2 - 1) // cell, minlength=still // cell + 64).astype(np.uint8)
    strands = np.packbits(switches.cumsum(dtype=np.uint8) & 1, bitorder="little")
    return Process(np.append(places, 2**32 - 1).astype(np.uint32), first.astype(np.uint16), strands, still)
