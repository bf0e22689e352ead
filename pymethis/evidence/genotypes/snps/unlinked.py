"""Vector kernels for unlinked SNPs, which are stored as one bit for each allele.

They draw the sources' haplotypes, carry out meioses, copy the data's missing calls, and thin the loci. A haplotype's
"place" is `row * BANKS + bank`, where bank 0 is the workspace for gametes and bank 1 + s holds source s.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Words
from pymethis.evidence.genotypes.snps.snp_sample import CHUNK_BYTES, CHUNK_WORDS
from pymethis.kernels.jit import inline, kernel
from pymethis.kernels.simd import HAS_WIDE_POPCOUNT, address_of, load, prefetch, store, total, zeros
from pymethis.pedigree._migrants import BANKS

GENERATOR_WORDS = 2 * CHUNK_WORDS
_PLACE_BYTES = CHUNK_BYTES // BANKS
# Without AVX-512 the random state of a whole chunk does not fit in the registers, so meioses do half a chunk at a time.
_PART_WORDS = CHUNK_WORDS if HAS_WIDE_POPCOUNT else CHUNK_WORDS // 2

_STEPS = 6  # doublings from 1 bit to 64


@inline
def _load_generator(state: NDArray[np.uint64]) -> Any:
    return load(address_of(state), CHUNK_WORDS), load(address_of(state) + CHUNK_BYTES, CHUNK_WORDS)


@inline
def _store_generator(address: int, generator: Any) -> None:
    store(address, generator[0])
    store(address + CHUNK_BYTES, generator[1])


@inline
def _coin_flips(generator: Any) -> Any:
    """A chunk of random bits and the next state: xoroshiro128+ (Blackman and Vigna 2018) in each lane."""
    first, second = generator
    mixed = first ^ second
    state = (((first << 24) | (first >> 40)) ^ mixed ^ (mixed << 16), (mixed << 37) | (mixed >> 27))
    return first + second, state


@inline
def _select(mask: Any, if_set: Any, if_clear: Any) -> Any:
    return if_clear ^ (mask & (if_set ^ if_clear))


@kernel
def draw_haplotypes(digits: NDArray[np.uint64], state: NDArray[np.uint64], out: NDArray[np.uint64]) -> None:
    """Fill `out` (rows, CHUNK_WORDS) with independent alleles.

    `digits` holds the binary digits of the loci's frequencies, least significant first. The first represents an endless
    tail of equal digits. A random bit picks between each digit and the result for all lesser ones, so that the kth
    digit after the point becomes the allele with probability 2^-k.
    """
    generator = _load_generator(state)
    for row in range(len(out)):
        alleles = zeros(CHUNK_WORDS)
        for digit in range(len(digits)):
            flips, generator = _coin_flips(generator)
            weighed = load(address_of(digits) + digit * CHUNK_BYTES, CHUNK_WORDS)
            alleles = _select(flips, weighed, alleles) if digit else weighed
        store(address_of(out) + row * CHUNK_BYTES, alleles)


@inline
def _address(bases: NDArray[np.intp], place: int) -> int:
    return bases[place & (BANKS - 1)] + place * _PLACE_BYTES


@inline
def _haplotype(bases: NDArray[np.intp], place: int) -> Any:
    return load(_address(bases, place), CHUNK_WORDS)


@kernel
def pass_down(
    meioses: NDArray[np.int32],
    sampled: NDArray[np.int32],
    rows_used: NDArray[np.int32],
    scattered: NDArray[np.int32],
    reservoir: NDArray[np.uint64],
    workspace: NDArray[np.uint64],
    state: NDArray[np.uint64],
    planes: NDArray[np.uint64],
) -> None:
    """Carry out the meioses, chunk by chunk, and write the sampled people's genotypes to `planes`.

    `meioses` and `rows_used` are from `plan_meioses`, and `sampled` has the places of each person's two haplotypes.
    Each chunk reads a run of rows that starts at random in each source, so simulations share few alleles. Finite
    sources are not read in order, so `scattered` lists the places to prefetch. The random `state` is overwritten.
    """
    sources, chunks, rows, _ = reservoir.shape
    generator = _load_generator(state)
    bases = np.empty((chunks + 1, BANKS), np.intp)
    bases[:] = address_of(workspace)
    for chunk in range(chunks):
        for bank in range(1, 1 + sources):
            flips, generator = _coin_flips(generator)
            shift = (total(flips) >> 16 & 0xFFFFFFFF) * (rows - rows_used[bank] + 1) >> 32
            first_row = ((bank - 1) * chunks + chunk) * rows + shift
            bases[chunk, bank] = address_of(reservoir) + first_row * CHUNK_BYTES - bank * _PLACE_BYTES
    _store_generator(address_of(state), generator)
    # Memory is slower than meiosis, so the next chunk's rows are fetched evenly during this chunk's work:
    # each source is prefetched during a run of meioses whose length is in proportion to its rows.
    rows_before = np.cumsum(rows_used) - rows_used[0]
    ends = rows_before * len(meioses) // rows_before[-1]
    step = min(CHUNK_BYTES * rows_before[-1] // max(len(meioses), 1) + 1, CHUNK_BYTES)
    for chunk in range(chunks):
        base, following = bases[chunk], bases[chunk + 1]
        for number in range(CHUNK_WORDS // _PART_WORDS):
            part = 0 if HAS_WIDE_POPCOUNT else 8 * _PART_WORDS * number
            held, out = address_of(state) + part, address_of(workspace) + part
            own = load(held, _PART_WORDS), load(held + CHUNK_BYTES, _PART_WORDS)
            fetched, fetch_step = 0, (len(scattered) << 16) // max(len(meioses), 1)
            for bank in range(1, 1 + sources):
                ahead = following[bank]
                for i in range(np.uint64(ends[bank - 1]), np.uint64(ends[bank])):
                    if len(scattered):
                        ahead, fetched = _address(following, scattered[fetched >> 16]), fetched + fetch_step
                    if HAS_WIDE_POPCOUNT:
                        prefetch(ahead)
                        prefetch(ahead + 64)
                    else:
                        prefetch(ahead + part)
                    ahead += step
                    flips, own = _coin_flips(own)
                    one = load(_address(base, meioses[i, 0]) + part, _PART_WORDS)
                    other = load(_address(base, meioses[i, 1]) + part, _PART_WORDS)
                    store(out + meioses[i, 2] * _PLACE_BYTES, _select(flips, one, other))
            _store_generator(held, own)
        for person in range(len(sampled)):
            first, second = _haplotype(base, sampled[person, 0]), _haplotype(base, sampled[person, 1])
            genotypes = address_of(planes) + (person * chunks + chunk) * 2 * CHUNK_BYTES
            store(genotypes, first | second)
            store(genotypes + CHUNK_BYTES, first & second)


@kernel
def lay_gaps(planes: Words, gaps: Words) -> None:
    """Make the genotypes in `planes` missing wherever `gaps` has a bit set."""
    for person in range(len(planes)):
        for chunk in range(planes.shape[1]):
            one, two, missing = planes[person, chunk, 0], planes[person, chunk, 1], gaps[person, chunk]
            for word in range(CHUNK_WORDS):
                one[word] &= ~missing[word]
            for word in range(CHUNK_WORDS):
                two[word] |= missing[word]


@kernel
def choose_loci(chances: NDArray[np.float64], wanted: int) -> NDArray[np.bool_]:
    """Mark a random subset of `wanted` loci, given a uniform number for each locus (Knuth's selection sampling)."""
    is_chosen = np.empty(len(chances), np.bool_)
    for locus, chance in enumerate(chances):
        is_chosen[locus] = chosen = chance * (len(chances) - locus) < wanted
        wanted -= chosen
    return is_chosen


@kernel
def keep_loci(planes: Words, mask: Words, out: Words) -> None:
    """Copy to `out` only the loci marked in `mask`, packed together by the parallel "compress" of Hacker's Delight.

    `mask` is flat, with one bit for each locus of `planes`.
    """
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
