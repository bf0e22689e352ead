"""The innermost loop of the distances: it counts bits for every pair in a small tile of people.

It is generated, because its best shape depends on the processor. Where no instruction counts a vector's bits, they
first pass through carry-save adders (Harley and Seal), and only the last carry is counted.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from pymethis.evidence.genotypes.snps.snp_sample import CHUNK_BYTES
from pymethis.kernels.simd import HAS_WIDE_POPCOUNT, WORD, call

MOST_CHUNKS = 16  # sized for the cache; their counts must also fit 16 bits
# People down and across a tile, so many that their sums fill the vector registers.
DOWN, ACROSS, ACROSS_WITH_GAPS = (4, 4, 3) if HAS_WIDE_POPCOUNT else (1, 4, 4)
_WORDS, _STEPS = (8, 1) if HAS_WIDE_POPCOUNT else (4, 4)  # in a vector; and vectors in one turn of the loop
_VECTOR, _CELLS = ir.VectorType(WORD, _WORDS), ir.VectorType(ir.IntType(32), ACROSS)


class _Counter:
    """Planes of ones, twos and so on, for so many `levels`; and then a count of the next power."""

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
        return call(self._builder, f"llvm.ctpop.v{_WORDS}i64", _VECTOR, bits)


def _differences(builder: Any, one: Any, other: Any, has_gaps: bool) -> list[Any]:
    """With gaps, the dosages' differences where both are called. Without, the loci whose four alleles are mixed."""
    if not has_gaps:
        return [builder.xor(builder.or_(one[0], other[0]), builder.and_(one[1], other[1]))]
    called = builder.and_(*(builder.or_(some, builder.not_(both)) for some, both in (one, other)))
    return [builder.and_(builder.xor(one[plane], other[plane]), called) for plane in range(2)]


def _people(builder: Any, planes: Any, first: Any, count: int) -> list[Any]:
    """Where so many people's genotypes start. The last person stands for any after them."""
    last, stride = (
        builder.sub(builder.extract_value(planes.shape, 0), WORD(1)),
        builder.extract_value(planes.strides, 0),
    )
    people = (call(builder, "llvm.smin.i64", WORD, builder.add(first, WORD(n)), last) for n in range(count))
    start = builder.bitcast(planes.data, ir.IntType(8).as_pointer())
    return [builder.gep(start, [builder.mul(person, stride)]) for person in people]


def _load(builder: Any, person: Any, offset: Any, step: int) -> list[Any]:
    places = (builder.gep(builder.gep(person, [offset]), [WORD(8 * _WORDS * step + at)]) for at in (0, CHUNK_BYTES))
    return [builder.load(builder.bitcast(place, _VECTOR.as_pointer()), align=8) for place in places]


def _add_row(builder: Any, out: Any, row: Any, column: Any, counters: list[_Counter]) -> None:
    packed = _VECTOR(None)  # side by side in 16 bits each, the counts share one sum across the lanes
    for number, counter in enumerate(counters):
        packed = builder.add(packed, builder.shl(counter.total(), _VECTOR([16 * number] * _WORDS)))
    sums = call(builder, f"llvm.vector.reduce.add.v{_WORDS}i64", WORD, packed)
    added = builder.zext(builder.bitcast(sums, ir.VectorType(ir.IntType(16), ACROSS)), _CELLS)
    place = builder.add(builder.mul(row, builder.extract_value(out.shape, 1)), column)
    cells = builder.bitcast(builder.gep(out.data, [place]), _CELLS.as_pointer())
    builder.store(builder.add(builder.load(cells, align=4), added), cells, align=4)


@intrinsic(prefer_literal=True)
def add_tile(typing: Any, out: Any, planes: Any, row: Any, column: Any, first: Any, chunks: Any, has_gaps: Any) -> Any:
    """Add to `out[row:, column:]`, which needs room for a whole tile, the counts of `chunks` from the `first`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        counts, genotypes = (context.make_array(signature.args[n])(context, builder, arguments[n]) for n in range(2))
        (top, left, start, length), gaps = arguments[2:6], has_gaps.literal_value
        rows = _people(builder, genotypes, top, DOWN)
        columns = _people(builder, genotypes, left, ACROSS_WITH_GAPS if gaps else ACROSS)
        levels = 0 if HAS_WIDE_POPCOUNT else (_STEPS << gaps).bit_length() - 1
        counters = [[_Counter(builder, levels) for _ in columns] for _ in rows]
        turn = 8 * _WORDS * _STEPS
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
