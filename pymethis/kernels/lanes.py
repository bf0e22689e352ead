"""Vectors of real numbers as values in Numba kernels, as `simd.py` has for words.

A vector's width is the length of a tuple, `lanes`, so that one kernel is compiled for each width. `+`, `*` and
`/` work lane by lane; a number on the right stands in every lane. Addresses are in bytes and unchecked.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from pymethis.kernels.simd import WORD, Vector

_REAL = ir.DoubleType()
_EXPONENT_SHIFT, _EXPONENT_BIAS = 52, 1023


@intrinsic
def no_reals(typing: Any, lanes: Any) -> Any:
    """Zeros."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return ir.VectorType(_REAL, len(lanes))(None)

    return Vector(len(lanes), types.float64)(lanes), emit


def _loader(element: Any) -> Any:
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
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(builder.inttoptr(arguments[0], _REAL.as_pointer()))

    return types.float64(types.intp), emit


@intrinsic
def binary_scale(typing: Any, reals: Any) -> Any:
    """The powers of 2 that bring positive numbers to between 1 and 2, and minus their exponents. Both are exact."""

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
