"""Kernels that make simulated SNP genotypes as few and as incomplete as the observed ones."""

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Words
from pymethis.evidence.genotypes.snps.snp_sample import CHUNK_WORDS
from pymethis.kernels.jit import kernel

_STEPS = 6  # doublings from one bit to a word


@kernel
def lay_gaps(planes: Words, gaps: Words) -> None:
    for person in range(len(planes)):
        for chunk in range(planes.shape[1]):
            one, two, missing = planes[person, chunk, 0], planes[person, chunk, 1], gaps[person, chunk]
            for word in range(CHUNK_WORDS):
                one[word] &= ~missing[word]
            for word in range(CHUNK_WORDS):
                two[word] |= missing[word]


@kernel
def choose_loci(chances: NDArray[np.float64], wanted: int) -> NDArray[np.bool_]:
    """A uniform subset, from one uniform number a locus (Knuth's selection sampling)."""
    is_chosen = np.empty(len(chances), np.bool_)
    for locus, chance in enumerate(chances):
        is_chosen[locus] = chosen = chance * (len(chances) - locus) < wanted
        wanted -= chosen
    return is_chosen


@kernel
def keep_loci(planes: Words, mask: Words, out: Words) -> None:
    """Close up the loci marked in `mask`, one word for each of a plane's, by Warren's parallel "compress"."""
    words = len(mask)
    moves, starts = np.empty((_STEPS, words), np.uint64), np.zeros(words + 1, np.uint64)
    for word in range(words):
        kept = mask[word]
        dropped_below = ~kept << np.uint64(1)
        for step in range(_STEPS):
            is_odd = dropped_below
            for doubling in range(_STEPS):
                is_odd ^= is_odd << np.uint64(1 << doubling)
            moves[step, word] = moving = is_odd & kept
            kept = kept ^ moving | moving >> np.uint64(1 << step)
            dropped_below &= ~is_odd
        starts[word + 1] = starts[word] + np.uint64(np.log2(kept + 1.0) + 0.5)
    bits, joined = np.empty(words, np.uint64), np.empty(out.shape[1] * CHUNK_WORDS + 2, np.uint64)
    for person in range(len(planes)):
        for plane in range(2):
            for chunk in range(planes.shape[1]):
                for word in range(CHUNK_WORDS):
                    at = chunk * CHUNK_WORDS + word
                    value = planes[person, chunk, plane, word] & mask[at]
                    for step in range(_STEPS):
                        moving = value & moves[step, at]
                        value = value ^ moving | moving >> np.uint64(1 << step)
                    bits[at] = value
            joined[:] = 0
            for word in range(words):
                first, shift = starts[word] >> np.uint64(6), starts[word] & np.uint64(63)
                joined[first] |= bits[word] << shift
                joined[first + np.uint64(1)] = bits[word] >> np.uint64(1) >> (np.uint64(63) - shift)
            for chunk in range(out.shape[1]):
                for word in range(CHUNK_WORDS):
                    out[person, chunk, plane, word] = joined[chunk * CHUNK_WORDS + word]
