"""Vector kernels that count in bit-packed genotypes. Every statistic is a function of these counts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymethis.data.sample import CHUNK_BYTES, CHUNK_LOCI
from pymethis.jit import inline, kernel
from pymethis.simd import address_of, load, popcount, store, total, zeros

_WORDS = 8
_BYTES = 8 * _WORDS
_GENOTYPE_BYTES = 2 * CHUNK_BYTES
_TILE = 4  # people a side: 16 sums and their operands fill the vector registers
_PANEL = 64  # people whose block stays in cache while everyone else passes by
_BLOCK_CHUNKS = 16  # sized for the cache; counts in a block must also fit 16 bits


@inline
def _planes_at(address: int) -> Any:
    return load(address, _WORDS), load(address + CHUNK_BYTES, _WORDS)


@inline
def _mixed(one: Any, other: Any) -> Any:
    """Count the loci at which two people's four alleles are not all the same."""
    return popcount((one[0] | other[0]) ^ (one[1] & other[1]))


@inline
def _add_row(sums: Any, row: Any, columns: Any) -> Any:
    return (
        sums[0] + _mixed(row, columns[0]),
        sums[1] + _mixed(row, columns[1]),
        sums[2] + _mixed(row, columns[2]),
        sums[3] + _mixed(row, columns[3]),
    )


@inline
def _write_row(out: NDArray[np.int32], row: int, column: int, sums: Any) -> None:
    packed = total(sums[0] + (sums[1] << 16) + (sums[2] << 32) + (sums[3] << 48))
    for offset in range(_TILE):
        out[row, column + offset] += packed >> 16 * offset & 0xFFFF


@inline
def _four_people(start: int, stride: int, first: int, people: int) -> tuple[int, int, int, int]:
    last = people - 1
    return (
        start + stride * first,
        start + stride * min(first + 1, last),
        start + stride * min(first + 2, last),
        start + stride * min(first + 3, last),
    )


@inline
def _count_tile(out: NDArray[np.int32], i: int, j: int, rows: Any, columns: Any, chunks: int) -> None:
    zero = zeros(_WORDS)
    sums0 = sums1 = sums2 = sums3 = (zero, zero, zero, zero)
    per_chunk = CHUNK_BYTES // _BYTES
    for step in range(np.uint32(chunks * per_chunk)):
        at = step * _BYTES + step // per_chunk * CHUNK_BYTES
        planes = (
            _planes_at(columns[0] + at),
            _planes_at(columns[1] + at),
            _planes_at(columns[2] + at),
            _planes_at(columns[3] + at),
        )
        sums0 = _add_row(sums0, _planes_at(rows[0] + at), planes)
        sums1 = _add_row(sums1, _planes_at(rows[1] + at), planes)
        sums2 = _add_row(sums2, _planes_at(rows[2] + at), planes)
        sums3 = _add_row(sums3, _planes_at(rows[3] + at), planes)
    _write_row(out, i, j, sums0)
    _write_row(out, i + 1, j, sums1)
    _write_row(out, i + 2, j, sums2)
    _write_row(out, i + 3, j, sums3)


@kernel
def count_pairs(planes: NDArray[np.uint64]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Each pair's sum of dosage differences, in a lower triangle, and each person's heterozygous loci.

    At a locus, |x - y| = 2 [the four alleles are mixed] - [x = 1] - [y = 1]. So a pair needs one count of
    bits, and a person's count with themselves is their heterozygous loci.
    """
    people, chunks, stride = len(planes), planes.shape[1], planes.strides[0]
    padded = -(-people // _TILE) * _TILE
    counts = np.zeros((padded, padded), np.int32)
    block = -(-chunks // -(-chunks // _BLOCK_CHUNKS))
    for first_chunk in range(0, chunks, block):
        start = address_of(planes) + first_chunk * _GENOTYPE_BYTES
        for panel in range(0, people, _PANEL):
            for i in range(panel, people, _TILE):
                rows = _four_people(start, stride, i, people)
                for j in range(panel, min(i + 1, panel + _PANEL), _TILE):
                    columns = _four_people(start, stride, j, people)
                    _count_tile(counts, i, j, rows, columns, min(block, chunks - first_chunk))
    differences, heterozygous = np.zeros((people, people), np.int32), np.empty(people, np.int32)
    for i in range(people):
        heterozygous[i] = own = counts[i, i]
        for j in range(i):
            differences[i, j] = 2 * counts[i, j] - own - heterozygous[j]
    return differences, heterozygous


_EVERY_2ND_BIT = 0x5555555555555555
_EVERY_4TH_PAIR = 0x3333333333333333
_EVERY_4TH_NIBBLE = 0x000F000F000F000F
_PEOPLE_PER_NIBBLE = 7


@inline
def _spread_nibbles(address: int, nibbles: Any) -> None:
    for part in range(4):
        at = address + part * _BYTES
        store(at, load(at, _WORDS) + (nibbles >> 4 * part & _EVERY_4TH_NIBBLE))


@kernel
def count_alleles(planes: NDArray[np.uint64], out: NDArray[np.uint16]) -> None:
    """Add these people's dosages to `out`, (chunks, CHUNK_LOCI), in a fixed shuffle of each chunk's loci.

    Dosages are summed side by side in 4-bit fields, which are emptied before they can overflow.
    """
    people, chunks, stride = len(planes), planes.shape[1], planes.strides[0]
    for first in range(0, people, _PEOPLE_PER_NIBBLE):
        for chunk in range(chunks):
            for offset in range(0, CHUNK_BYTES, _BYTES):
                sum0 = sum1 = sum2 = sum3 = zeros(_WORDS)
                for person in range(first, min(first + _PEOPLE_PER_NIBBLE, people)):
                    one, two = _planes_at(address_of(planes) + person * stride + chunk * _GENOTYPE_BYTES + offset)
                    even = (one & _EVERY_2ND_BIT) + (two & _EVERY_2ND_BIT)
                    odd = (one >> 1 & _EVERY_2ND_BIT) + (two >> 1 & _EVERY_2ND_BIT)
                    sum0, sum1 = sum0 + (even & _EVERY_4TH_PAIR), sum1 + (even >> 2 & _EVERY_4TH_PAIR)
                    sum2, sum3 = sum2 + (odd & _EVERY_4TH_PAIR), sum3 + (odd >> 2 & _EVERY_4TH_PAIR)
                address = address_of(out) + 2 * (chunk * CHUNK_LOCI + 8 * offset)
                _spread_nibbles(address, sum0)
                _spread_nibbles(address + 4 * _BYTES, sum1)
                _spread_nibbles(address + 8 * _BYTES, sum2)
                _spread_nibbles(address + 12 * _BYTES, sum3)
