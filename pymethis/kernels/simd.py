"""SIMD vectors of 64-bit integers and of floats, as values in Numba kernels.

LLVM maps them onto whatever the processor has (AVX-512, AVX2, NEON), with the same results on each. On integers, `&`,
`|`, `^`, `+`, `<<` and `>>` work lane by lane, and on floats `+`, `-`, `*` and `/` do; a scalar on the right is used in
every lane.

In names here, a "word" is a 64-bit integer, a "real" a float64 and a "single" a float32. An argument `words` is a
compile-time constant that gives an integer vector's width. A float vector's width is the length of a tuple, `lanes`, so
that a kernel is compiled once for each width; `singles_at` takes a constant. Addresses are in bytes and are not
checked. Callers omit an intrinsic's first argument, `typing`, which Numba supplies.
"""

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import NDArray

WORD = ir.IntType(64)
_CACHE_LINE = 64
_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
HAS_WIDE_POPCOUNT = "+avx512vpopcntdq" in _FEATURES

_REAL = ir.DoubleType()
_FLOATS = (types.float32, types.float64)
_EXPONENT_SHIFT, _EXPONENT_BIAS = 52, 1023


def aligned_words(*shape: int, zeroed: bool = True) -> NDArray[np.uint64]:
    """Allocate a uint64 array that starts on a cache line, so that no vector straddles two lines."""
    size = math.prod(shape)
    buffer = (np.zeros if zeroed else np.empty)(size + _CACHE_LINE // 8, np.uint64)
    start = -buffer.ctypes.data % _CACHE_LINE // 8
    return buffer[start : start + size].reshape(shape)


class Vector(types.Type):
    def __init__(self, width: int, element: Any = types.uint64) -> None:
        self.width, self.element = width, element
        super().__init__(f"Vector({width} x {element})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager[vector.element].get_value_type(), vector.width))


def call(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    """Emit a call to the LLVM function `name`, whose return type is `returns`."""
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _broadcast(builder: Any, word: Any, vector_type: Any) -> Any:
    first = builder.insert_element(vector_type(None), word, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), vector_type.count)(None))


@intrinsic(prefer_literal=True)
def zeros(typing: Any, words: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return ir.VectorType(WORD, words.literal_value)(None)

    return Vector(words.literal_value)(words), emit


@intrinsic(prefer_literal=True)
def load(typing: Any, address: Any, words: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.inttoptr(arguments[0], ir.VectorType(WORD, words.literal_value).as_pointer())
        return builder.load(pointer, align=8)

    return Vector(words.literal_value)(types.intp, words), emit


@intrinsic
def load_word(typing: Any, address: Any) -> Any:
    """Load one 64-bit integer from an address that need not be aligned."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(builder.inttoptr(arguments[0], WORD.as_pointer()), align=1)

    return types.uint64(types.intp), emit


@intrinsic
def store(typing: Any, address: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[1], builder.inttoptr(arguments[0], arguments[1].type.as_pointer()), align=8)

    return types.void(types.intp, vector), emit


@intrinsic
def prefetch(typing: Any, address: Any) -> Any:
    """Start to fetch an address into the processor's cache. An invalid address is harmless."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = builder.inttoptr(arguments[0], ir.IntType(8).as_pointer())
        read, keep_close, data = (ir.IntType(32)(flag) for flag in (0, 3, 1))
        call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, read, keep_close, data)

    return types.void(types.intp), emit


@intrinsic
def address_of(typing: Any, array: Any) -> Any:
    """The address of an array's data. Use it only on a kernel's arguments: Numba may free a local array early."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ptrtoint(context.make_array(array)(context, builder, arguments[0]).data, WORD)

    return types.intp(array), emit


@intrinsic
def popcount(typing: Any, vector: Any) -> Any:
    """The number of set bits in each lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return call(builder, f"llvm.ctpop.v{vector.width}i64", arguments[0].type, arguments[0])

    return vector(vector), emit


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of an integer vector's lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return call(builder, f"llvm.vector.reduce.add.v{vector.width}i64", WORD, arguments[0])

    return types.int64(vector), emit


@intrinsic(prefer_literal=True)
def sum_marked(typing: Any, values: Any, marks: Any, count: Any) -> Any:
    """Sum the float32 values whose bit is set in the bit mask `marks`.

    `values` and `marks` are addresses. `count`, the number of values, is a compile-time constant and a multiple of 16.
    """
    lanes, half_word = 16, ir.IntType(16)
    floats = ir.VectorType(ir.FloatType(), lanes)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums = [floats(None)] * 8  # independent accumulators, so that additions need not wait for each other
        for step in range(count.literal_value // lanes):
            value, mark = (
                builder.load(builder.gep(builder.inttoptr(address, kind.as_pointer()), [WORD(step)]), align=2)
                for address, kind in zip(arguments, (floats, half_word), strict=False)
            )
            chosen, before = builder.bitcast(mark, ir.VectorType(ir.IntType(1), lanes)), sums[step % len(sums)]
            sums[step % len(sums)] = builder.select(chosen, builder.fadd(before, value), before)
        while len(sums) > 1:
            sums = [builder.fadd(one, other) for one, other in zip(sums[::2], sums[1::2], strict=True)]
        result = call(builder, f"llvm.vector.reduce.fadd.v{lanes}f32", ir.FloatType(), ir.FloatType()(0), sums[0])
        result.fastmath.add("reassoc")
        return result

    return types.float32(types.intp, types.intp, count), emit


@intrinsic
def add_marked(typing: Any, sums: Any, target: Any, values: Any, first: Any, marks: Any, mark: Any, count: Any) -> Any:
    """Add each of `count` float32 values to those of 64 running sums that its 64-bit mask selects.

    For each i below `count` and each set bit b of `marks[mark + i]`, do `sums[target + b] += values[first + i]`. The
    indices are into the flattened arrays.
    """
    floats = ir.VectorType(ir.FloatType(), 64)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        out, steps, words = (
            builder.gep(
                context.make_array(signature.args[at])(context, builder, arguments[at]).data, [arguments[at + 1]]
            )
            for at in (0, 2, 4)
        )
        out = builder.bitcast(out, floats.as_pointer())
        running = cgutils.alloca_once_value(builder, builder.load(out, align=4))
        with cgutils.for_range(builder, arguments[6]) as loop:
            step, word = (builder.load(builder.gep(array, [loop.index])) for array in (steps, words))
            chosen, before = builder.bitcast(word, ir.VectorType(ir.IntType(1), 64)), builder.load(running)
            builder.store(
                builder.select(chosen, builder.fadd(before, _broadcast(builder, step, floats)), before), running
            )
        builder.store(builder.load(running), out, align=4)

    return types.void(sums, types.intp, values, types.intp, marks, types.intp, types.intp), emit


def _define_operator(python_operator: Any, instructions: dict[Any, str]) -> None:
    """Overload an operator for vectors. `instructions` names the LLVM instruction for each type of element."""

    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            first, second = arguments
            if not isinstance(right, Vector):
                second = _broadcast(builder, second, first.type)
            flags = ["contract"] * (left.element in _FLOATS)
            return getattr(builder, instructions[left.element])(first, second, flags=flags)

        return left(left, right if isinstance(right, Vector) else left.element), emit

    @overload(python_operator, jit_options={"forceinline": True})
    def _(left: Any, right: Any) -> Any:
        def implementation(left: Any, right: Any) -> Any:
            return apply(left, right)

        return implementation if isinstance(left, Vector) and left.element in instructions else None


_define_operator(operator.and_, {types.uint64: "and_"})
_define_operator(operator.or_, {types.uint64: "or_"})
_define_operator(operator.xor, {types.uint64: "xor"})
_define_operator(operator.lshift, {types.uint64: "shl"})
_define_operator(operator.rshift, {types.uint64: "lshr"})
_define_operator(operator.add, {types.uint64: "add"} | dict.fromkeys(_FLOATS, "fadd"))
_define_operator(operator.sub, dict.fromkeys(_FLOATS, "fsub"))
_define_operator(operator.mul, dict.fromkeys(_FLOATS, "fmul"))
_define_operator(operator.truediv, dict.fromkeys(_FLOATS, "fdiv"))


@intrinsic
def no_reals(typing: Any, lanes: Any) -> Any:
    """A float64 vector of zeros, with a lane for each item of `lanes`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return ir.VectorType(_REAL, len(lanes))(None)

    return Vector(len(lanes), types.float64)(lanes), emit


def _loader(element: Any) -> Any:
    """Make an intrinsic that loads consecutive floats of type `element` from an address, as a float64 vector."""

    @intrinsic
    def load(typing: Any, address: Any, lanes: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pointer = builder.inttoptr(arguments[0], ir.VectorType(element, len(lanes)).as_pointer())
            values = builder.load(pointer, align=4)
            return values if element == _REAL else builder.fpext(values, ir.VectorType(_REAL, len(lanes)))

        return Vector(len(lanes), types.float64)(types.intp, lanes), emit

    return load


load_reals, load_singles = _loader(_REAL), _loader(ir.FloatType())


@intrinsic
def real_at(typing: Any, address: Any) -> Any:
    """Load one float64 from an address."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(builder.inttoptr(arguments[0], _REAL.as_pointer()))

    return types.float64(types.intp), emit


@intrinsic
def binary_scale(typing: Any, reals: Any) -> Any:
    """For each positive lane x, return 2**-e and e, where e = floor(log2(x)).

    Multiplying x by the first brings it into [1, 2) with no rounding error.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words = ir.VectorType(WORD, reals.width)
        biased = builder.lshr(builder.bitcast(arguments[0], words), words(_EXPONENT_SHIFT))
        inverse = builder.shl(builder.sub(words(2 * _EXPONENT_BIAS), biased), words(_EXPONENT_SHIFT))
        exponents = builder.trunc(
            builder.sub(biased, words(_EXPONENT_BIAS)), ir.VectorType(ir.IntType(32), reals.width)
        )
        parts = builder.bitcast(inverse, arguments[0].type), builder.sitofp(exponents, arguments[0].type)
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(reals, 2)(reals), emit


def _row_pointer(context: Any, builder: Any, array_type: Any, array: Any, row: Any, width: int) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.gep(builder.bitcast(data, ir.VectorType(ir.FloatType(), width).as_pointer()), [row])


@intrinsic(prefer_literal=True)
def singles_at(typing: Any, array: Any, row: Any, width: Any) -> Any:
    """Load a row of a contiguous float32 array as a vector. Its last axis is `width` long; the others are flattened."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(
            _row_pointer(context, builder, array, arguments[0], arguments[1], width.literal_value), align=4
        )

    return Vector(width.literal_value, types.float32)(array, types.intp, width), emit


@intrinsic
def set_singles(typing: Any, array: Any, row: Any, vector: Any) -> Any:
    """Store a vector where `singles_at` would load it."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(
            arguments[2], _row_pointer(context, builder, array, arguments[0], arguments[1], vector.width), align=4
        )

    return types.void(array, types.intp, vector), emit


@intrinsic(prefer_literal=True)
def singles_of(typing: Any, value: Any, width: Any) -> Any:
    """A float32 vector with `value` in each of its `width` lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _broadcast(builder, arguments[0], ir.VectorType(ir.FloatType(), width.literal_value))

    return Vector(width.literal_value, types.float32)(types.float32, width), emit


@intrinsic
def binary_parts(typing: Any, singles: Any) -> Any:
    """Split each positive float32 lane into m * 2**e, and return m, which is in [1, 2), and e."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        whole, floats = ir.VectorType(ir.IntType(32), singles.width), arguments[0].type
        bits = builder.bitcast(arguments[0], whole)
        mantissas = builder.or_(builder.and_(bits, whole(2**23 - 1)), whole(127 << 23))
        exponents = builder.sub(builder.lshr(bits, whole(23)), whole(127))
        parts = builder.bitcast(mantissas, floats), builder.sitofp(exponents, floats)
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(singles, 2)(singles), emit
