"""Vector kernels that count in bit-packed genotypes. Every statistic is a function of these counts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymethis.evidence.genotypes.snps.snp_sample import CHUNK_BYTES, CHUNK_LOCI, CHUNK_WORDS
from pymethis.evidence.genotypes.statistics.tiles import ACROSS, ACROSS_WITH_GAPS, DOWN, MOST_CHUNKS, add_tile
from pymethis.kernels.jit import inline, kernel, vector_kernel
from pymethis.kernels.simd import address_of, load, popcount, store, sum_marked, total, zeros

_WORDS = 8
_BYTES = 8 * _WORDS
_GENOTYPE_BYTES = 2 * CHUNK_BYTES
_PANEL = 120  # people whose block stays in cache while everyone else passes by


@inline
def _planes_at(address: int) -> Any:
    return load(address, _WORDS), load(address + CHUNK_BYTES, _WORDS)


@inline
def _gaps(planes: Any) -> Any:
    return planes[1] & (planes[0] ^ -1)


@inline
def _count_tiles(planes: NDArray[np.uint64], has_gaps: bool) -> NDArray[np.int32]:
    people, chunks = len(planes), planes.shape[1]
    counts, block = np.zeros((people + DOWN, people + DOWN + ACROSS), np.int32), -(-chunks // -(-chunks // MOST_CHUNKS))
    for first in range(0, chunks, block):
        for panel in range(0, people, _PANEL):
            for i in range(panel, people, DOWN):
                for j in range(panel, min(i + DOWN, panel + _PANEL), ACROSS_WITH_GAPS if has_gaps else ACROSS):
                    add_tile(counts, planes, i, j, first, min(block, chunks - first), has_gaps)
    return counts


@kernel
def count_pairs(planes: NDArray[np.uint64], unit: float) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """`unit` times each pair's sum of dosage differences, in a lower triangle, and each person's heterozygous loci.

    No genotype may be missing. At a locus, |x - y| = 2 [the four alleles are mixed] - [x = 1] - [y = 1]. So a
    pair needs one count of bits, and a person's count with themselves is their heterozygous loci.
    """
    counts, people = _count_tiles(planes, False), len(planes)
    distances, heterozygous = np.zeros((people, people)), np.empty(people)
    for i in range(people):
        heterozygous[i] = own = counts[i, i]
        for j in range(i):
            distances[i, j] = unit * (2 * counts[i, j] - own - heterozygous[j])
    return distances, heterozygous


@kernel
def count_called_pairs(planes: NDArray[np.uint64], units: NDArray[np.float64]) -> NDArray[np.float64]:
    """The same distances over the loci called in both people, each pair with its own unit."""
    counts, distances = _count_tiles(planes, True), np.zeros(units.shape)
    for i in range(len(planes)):
        for j in range(i):
            distances[i, j] = units[i, j] * counts[i, j]
    return distances


@vector_kernel
def sum_where_called(
    planes: NDArray[np.uint64], sizes: NDArray[np.int64], diversity: NDArray[np.float64], scratch: NDArray[np.float32]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each person's heterozygous loci, and the number that their population's p(1 - p) gives where they are called.

    Only the part to leave out is summed in single precision. `scratch` has room for two chunks.
    """
    people, chunks, stride = len(planes), planes.shape[1], planes.strides[0]
    heterozygous, expected, start = np.zeros(people), np.zeros(people), 0
    marks = address_of(scratch) + 4 * CHUNK_LOCI
    for group, size in enumerate(sizes):
        for chunk in range(chunks):
            values, whole = diversity[group, chunk * CHUNK_LOCI :], 0.0
            for locus in range(CHUNK_LOCI):
                scratch[locus] = values[locus]
                whole += values[locus]
            for person in range(start, start + size):
                at = person * stride + chunk * _GENOTYPE_BYTES
                one, two = (
                    load(address_of(planes) + at, CHUNK_WORDS),
                    load(address_of(planes) + at + CHUNK_BYTES, CHUNK_WORDS),
                )
                heterozygous[person] += total(popcount(one & (two ^ -1)))
                store(marks, _gaps((one, two)))
                expected[person] += 2 * (whole - sum_marked(address_of(scratch), marks, CHUNK_LOCI))
        start += size
    return heterozygous, expected


_EVERY_2ND_BIT = 0x5555555555555555
_EVERY_4TH_PAIR = 0x3333333333333333
_EVERY_4TH_NIBBLE = 0x000F000F000F000F
_PEOPLE_PER_NIBBLE = 7


@inline
def _spread_nibbles(address: int, nibbles: Any) -> None:
    for part in range(4):
        at = address + part * _BYTES
        store(at, load(at, _WORDS) + (nibbles >> 4 * part & _EVERY_4TH_NIBBLE))


@inline
def _add_dosages(planes: NDArray[np.uint64], out: NDArray[np.uint16], only_heterozygous: bool) -> None:
    """Dosages are summed side by side in 4-bit fields, which are emptied before they can overflow."""
    people, chunks, stride = len(planes), planes.shape[1], planes.strides[0]
    for first in range(0, people, _PEOPLE_PER_NIBBLE):
        for chunk in range(chunks):
            for offset in range(0, CHUNK_BYTES, _BYTES):
                sum0 = sum1 = sum2 = sum3 = zeros(_WORDS)
                for person in range(first, min(first + _PEOPLE_PER_NIBBLE, people)):
                    one, two = _planes_at(address_of(planes) + person * stride + chunk * _GENOTYPE_BYTES + offset)
                    one, two = (one & (two ^ -1), zeros(_WORDS)) if only_heterozygous else (one, one & two)
                    even = (one & _EVERY_2ND_BIT) + (two & _EVERY_2ND_BIT)
                    odd = (one >> 1 & _EVERY_2ND_BIT) + (two >> 1 & _EVERY_2ND_BIT)
                    sum0, sum1 = sum0 + (even & _EVERY_4TH_PAIR), sum1 + (even >> 2 & _EVERY_4TH_PAIR)
                    sum2, sum3 = sum2 + (odd & _EVERY_4TH_PAIR), sum3 + (odd >> 2 & _EVERY_4TH_PAIR)
                address = address_of(out) + 2 * (chunk * CHUNK_LOCI + 8 * offset)
                _spread_nibbles(address, sum0)
                _spread_nibbles(address + 4 * _BYTES, sum1)
                _spread_nibbles(address + 8 * _BYTES, sum2)
                _spread_nibbles(address + 12 * _BYTES, sum3)


@kernel
def count_alleles(planes: NDArray[np.uint64], sizes: NDArray[np.int64], only_heterozygous: bool) -> NDArray[np.uint16]:
    """(populations, padded loci) sums of dosages, or numbers of heterozygotes, with each chunk's loci shuffled."""
    counts, start = np.zeros((len(sizes), planes.shape[1] * CHUNK_LOCI), np.uint16), 0
    for population, people in enumerate(sizes):
        if only_heterozygous:
            _add_dosages(planes[start : start + people], counts[population], True)
        else:
            _add_dosages(planes[start : start + people], counts[population], False)
        start += people
    return counts


@kernel
def unshuffle(counts: NDArray[np.uint16]) -> NDArray[np.uint16]:
    """Put the loci of `count_alleles` in their own order."""
    ordered = np.empty_like(counts)
    source, target = counts.reshape(-1, 16, 32), ordered.reshape(-1, 32, 16)
    for half_chunk in range(len(source)):
        for field in range(32):
            for run in range(16):
                target[half_chunk, field, run % 4 * 4 + (run >> 3) + (run >> 1 & 2)] = source[half_chunk, run, field]
    return ordered
