"""Crossovers, as windows on one long Poisson process that all meioses use.

A meiosis is a single number, which encodes where its window starts and which parental haplotype (strand) it starts on.
So it is cheap to draw and to store, and the forward and backward passes see the same crossovers. Chromosomes lie so far
apart in the window that they assort independently. Positions are whole numbers, with `UNITS` of them in a Morgan.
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

MAX_MORGANS = 12_000  # including the spacing between chromosomes

_CYCLE = 32_768  # Morgans, and so crossovers, before the process repeats
_CELLS_A_MORGAN = 32  # forward simulation tracks ancestry in cells of about 3 cM, one bit each
_WORD_MORGANS = 64 // _CELLS_A_MORGAN
_GAP_MORGANS = 4  # between chromosomes, which leaves their strands a correlation of 0.0003
_VECTOR_WORDS = 8


class Process(NamedTuple):
    """One realisation of the Poisson process of crossovers.

    Attributes:
        places: The crossovers' positions, in increasing order.
        first: For each multiple of `STEP`, the index of the first crossover at or after it.
        strands: Packed bits, one for each cell: the parity of the number of crossovers up to the cell's middle.
        still: The position beyond which there are no crossovers. A window there passes a haplotype on whole.
    """

    places: NDArray[np.uint32]
    first: NDArray[np.uint16]
    strands: NDArray[np.uint8]
    still: int


class Crossovers:
    """The layout of a genome's chromosomes in a meiosis's window, and the process that the windows lie on.

    `rate` is the expected number of crossovers in a Morgan in one meiosis.

    Attributes:
        lengths: Each chromosome's length in cM, by name.
        process: The Poisson process, which is drawn from `seed`.
        starts, spans: Each chromosome's offset in a window, and its length, both in `UNITS` to the Morgan.
        words: For each 64-bit integer of `process.strands` that covers an autosome, its byte offset in a window.
        cells: For each of those integers, a mask of the bits that lie within the chromosome.
    """

    def __init__(self, lengths: Mapping[str, float], seed: int, rate: float = 1.0) -> None:
        self.lengths = dict(lengths)
        morgans = np.array(list(lengths.values())) * rate / 100
        widths = np.ceil((morgans + _GAP_MORGANS) / _WORD_MORGANS).astype(np.int64)
        if (window := _WORD_MORGANS * int(widths.sum())) > MAX_MORGANS:
            raise PymethisError(
                f"{len(morgans):,} chromosomes of {morgans.sum():,.0f} Morgans in all are too many: the limit is "
                f"{MAX_MORGANS:,} Morgans, counting {_GAP_MORGANS + 1} more for each chromosome. Check the map, or "
                "drop scaffolds."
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
    """Draw (people, 2) meioses. Each is twice its window's start, in multiples of `STEP`, plus its strand (0 or 1)."""
    return random.integers(2 * _CYCLE * UNITS // STEP, size=(people, 2), dtype=np.uint32)


@lru_cache(4)
def _process(seed: int, window: int) -> Process:
    """Draw a process that is long enough for a window of `window` Morgans to start anywhere in its cycle."""
    # The distances between crossovers are shuffled exponential quantiles, so their distribution has no sampling error.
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
