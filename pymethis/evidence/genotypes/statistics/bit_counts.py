"""Vector kernels that count in bit-packed genotypes. Every one of MetHis's statistics is a function of these counts.

The innermost loop of the distances counts bits for every pair in a small tile of people. It is generated as LLVM
code, because its best shape depends on the processor. Where no instruction counts a vector's bits, they first pass
through carry-save adders (Harley and Seal), and only the last carry is counted.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from pymethis.evidence.genotypes.snps.snp_sample import CHUNK_BYTES, CHUNK_LOCI, CHUNK_WORDS
from pymethis.kernels.jit import inline, kernel, vector_kernel
from pymethis.kernels.simd import (
    HAS_WIDE_POPCOUNT,
    WORD,
    address_of,
    call,
    load,
    popcount,
    store,
    sum_marked,
    total,
    zeros,
)

MOST_CHUNKS = 16  # counted at once; sized for the cache, and so that a pair's count fits in 16 bits
# A tile's rows and columns of people, chosen so that their running sums fill the vector registers.
DOWN, ACROSS, ACROSS_WITH_GAPS = (4, 4, 3) if HAS_WIDE_POPCOUNT else (1, 4, 4)
_TILE_WORDS, _STEPS = (8, 1) if HAS_WIDE_POPCOUNT else (4, 4)  # 64-bit integers in a vector; vectors in each iteration
_VECTOR, _CELLS = ir.VectorType(WORD, _TILE_WORDS), ir.VectorType(ir.IntType(32), ACROSS)

_WORDS = 8
_BYTES = 8 * _WORDS
_GENOTYPE_BYTES = 2 * CHUNK_BYTES
_PANEL = 120  # people whose genotypes stay in cache while everyone else is compared with them


class _Counter:
    """Emits code that counts the set bits in a series of vectors.

    Carry-save adders hold the lowest `levels` binary digits of each bit's count. Only the carry from the last of them
    needs a population count.
    """

    def __init__(self, builder: Any, levels: int) -> None:
        self._builder, self._waiting = builder, dict[int, Any]()
        *self._digits, self._count = (cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in range(levels + 1))

    def add(self, bits: Any) -> None:
        builder = self._builder
        for level, digit in enumerate(self._digits):
            if level not in self._waiting:
                self._waiting[level] = bits
                return
            held, other = builder.load(digit), self._waiting.pop(level)
            partial = builder.xor(held, other)
            builder.store(builder.xor(partial, bits), digit)
            bits = builder.or_(builder.and_(held, other), builder.and_(partial, bits))
        builder.store(builder.add(builder.load(self._count), self._popcount(bits)), self._count)

    def total(self) -> Any:
        total = self._builder.load(self._count)
        for digit in map(self._builder.load, reversed(self._digits)):
            total = self._builder.add(self._builder.add(total, total), self._popcount(digit))
        return total

    def _popcount(self, bits: Any) -> Any:
        return call(self._builder, f"llvm.ctpop.v{_TILE_WORDS}i64", _VECTOR, bits)


def _differences(builder: Any, one: Any, other: Any, has_gaps: bool) -> list[Any]:
    """Emit vectors whose set bits are to be counted for a pair of people.

    With missing calls, the count is the absolute difference in dosage at loci where both people are called. Without, it
    is the number of loci at which the pair's four alleles are not all the same.
    """
    if not has_gaps:
        return [builder.xor(builder.or_(one[0], other[0]), builder.and_(one[1], other[1]))]
    called = builder.and_(*(builder.or_(some, builder.not_(both)) for some, both in (one, other)))
    return [builder.and_(builder.xor(one[plane], other[plane]), called) for plane in range(2)]


def _people(builder: Any, planes: Any, first: Any, count: int) -> list[Any]:
    """Pointers to the genotypes of `count` people from `first` on. Past the end, the last person is repeated."""
    last, stride = (
        builder.sub(builder.extract_value(planes.shape, 0), WORD(1)),
        builder.extract_value(planes.strides, 0),
    )
    people = (call(builder, "llvm.smin.i64", WORD, builder.add(first, WORD(n)), last) for n in range(count))
    start = builder.bitcast(planes.data, ir.IntType(8).as_pointer())
    return [builder.gep(start, [builder.mul(person, stride)]) for person in people]


def _load(builder: Any, person: Any, offset: Any, step: int) -> list[Any]:
    places = (
        builder.gep(builder.gep(person, [offset]), [WORD(8 * _TILE_WORDS * step + at)]) for at in (0, CHUNK_BYTES)
    )
    return [builder.load(builder.bitcast(place, _VECTOR.as_pointer()), align=8) for place in places]


def _add_row(builder: Any, out: Any, row: Any, column: Any, counters: list[_Counter]) -> None:
    """Emit code that adds the counters' totals to consecutive cells of `out`, from (row, column) on."""
    packed = _VECTOR(None)  # the counts are packed in 16 bits each, so that one sum across lanes serves them all
    for number, counter in enumerate(counters):
        packed = builder.add(packed, builder.shl(counter.total(), _VECTOR([16 * number] * _TILE_WORDS)))
    sums = call(builder, f"llvm.vector.reduce.add.v{_TILE_WORDS}i64", WORD, packed)
    added = builder.zext(builder.bitcast(sums, ir.VectorType(ir.IntType(16), ACROSS)), _CELLS)
    place = builder.add(builder.mul(row, builder.extract_value(out.shape, 1)), column)
    cells = builder.bitcast(builder.gep(out.data, [place]), _CELLS.as_pointer())
    builder.store(builder.add(builder.load(cells, align=4), added), cells, align=4)


@intrinsic(prefer_literal=True)
def add_tile(typing: Any, out: Any, planes: Any, row: Any, column: Any, first: Any, chunks: Any, has_gaps: Any) -> Any:
    """Add the counts for one tile of pairs to `out[row:, column:]`, over `chunks` chunks from `first` on.

    `out` must have room for a whole tile.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        counts, genotypes = (context.make_array(signature.args[n])(context, builder, arguments[n]) for n in range(2))
        (top, left, start, length), gaps = arguments[2:6], has_gaps.literal_value
        rows = _people(builder, genotypes, top, DOWN)
        columns = _people(builder, genotypes, left, ACROSS_WITH_GAPS if gaps else ACROSS)
        levels = 0 if HAS_WIDE_POPCOUNT else (_STEPS << gaps).bit_length() - 1
        counters = [[_Counter(builder, levels) for _ in columns] for _ in rows]
        turn = 8 * _TILE_WORDS * _STEPS
        with cgutils.for_range(builder, builder.mul(length, WORD(CHUNK_BYTES // turn))) as loop:
            done = builder.add(builder.mul(start, WORD(CHUNK_BYTES)), builder.mul(loop.index, WORD(turn)))
            offset = builder.add(done, builder.and_(done, WORD(-CHUNK_BYTES)))  # past each whole chunk's second plane
            for step in range(_STEPS):
                others = [_load(builder, person, offset, step) for person in columns]
                for person, own_counters in zip(rows, counters, strict=True):
                    own = _load(builder, person, offset, step)
                    for other, counter in zip(others, own_counters, strict=True):
                        for bits in _differences(builder, own, other, gaps):
                            counter.add(bits)
        for number, own_counters in enumerate(counters):
            _add_row(builder, counts, builder.add(top, WORD(number)), left, own_counters)

    return types.void(out, planes, types.intp, types.intp, types.intp, types.intp, has_gaps), emit


@inline
def _planes_at(address: int) -> Any:
    return load(address, _WORDS), load(address + CHUNK_BYTES, _WORDS)


@inline
def _gaps(planes: Any) -> Any:
    return planes[1] & (planes[0] ^ -1)


@inline
def _count_tiles(planes: NDArray[np.uint64], has_gaps: bool) -> NDArray[np.int32]:
    """Each pair's count of `_differences`, in the lower triangle and diagonal of a padded matrix."""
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
    """Each pair's distance, in a lower triangle, and each person's number of heterozygous loci.

    A distance is `unit` times the sum of absolute differences in dosage. No genotype may be missing. For dosages x and
    y, |x - y| = 2 [the four alleles are not all the same] - [x = 1] - [y = 1]. So a pair needs only one count of bits,
    and a person's count with themselves is their number of heterozygous loci.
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
    """The distances of `count_pairs` over the loci called in both people, with a unit for each pair in `units`."""
    counts, distances = _count_tiles(planes, True), np.zeros(units.shape)
    for i in range(len(planes)):
        for j in range(i):
            distances[i, j] = units[i, j] * counts[i, j]
    return distances


@vector_kernel
def sum_where_called(
    planes: NDArray[np.uint64], sizes: NDArray[np.int64], diversity: NDArray[np.float64], scratch: NDArray[np.float32]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each person's observed and expected numbers of heterozygous loci, among the loci at which they are called.

    `diversity` is (populations, padded loci) of p(1 - p). Only the part to subtract for missing calls is summed in
    single precision. `scratch` has room for two values for each locus of a chunk.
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
    """Add the 4-bit sums in `nibbles` to the four vectors of 16-bit counts at `address`."""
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
    """(populations, padded loci) sums of dosages, or with `only_heterozygous` numbers of heterozygotes.

    Within each chunk the loci come out in a fixed but different order, which `unshuffle` undoes.
    """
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
    """Put the counts from `count_alleles` back in the order of the loci."""
    ordered = np.empty_like(counts)
    source, target = counts.reshape(-1, 16, 32), ordered.reshape(-1, 32, 16)
    for half_chunk in range(len(source)):
        for field in range(32):
            for run in range(16):
                target[half_chunk, field, run % 4 * 4 + (run >> 3) + (run >> 1 & 2)] = source[half_chunk, run, field]
    return ordered
