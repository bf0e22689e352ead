"""Vectors of real numbers as values in Numba kernels, as `simd.py` has for words.

A vector's width is the length of a tuple, `lanes`, so that one kernel is compiled for each width. `+`, `*` and
`/` work lane by lane; a number on the right stands in every lane. Addresses are in bytes and unchecked.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from pymethis.simd import broadcast

_REAL, _WORD = ir.DoubleType(), ir.IntType(64)
_EXPONENT_SHIFT, _EXPONENT_BIAS = 52, 1023


class Reals(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Reals{width}")


@register_model(Reals)
class _RealsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, reals: Reals) -> None:
        super().__init__(manager, reals, ir.VectorType(_REAL, reals.width))


@intrinsic
def no_reals(typing: Any, lanes: Any) -> Any:
    """Zeros."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return ir.VectorType(_REAL, len(lanes))(None)

    return Reals(len(lanes))(lanes), emit


def _loader(element: Any) -> Any:
    @intrinsic
    def load(typing: Any, address: Any, lanes: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pointer = builder.inttoptr(arguments[0], ir.VectorType(element, len(lanes)).as_pointer())
            values = builder.load(pointer, align=4)
            return values if element == _REAL else builder.fpext(values, ir.VectorType(_REAL, len(lanes)))

        return Reals(len(lanes))(types.intp, lanes), emit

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
        words = ir.VectorType(_WORD, reals.width)
        biased = builder.lshr(builder.bitcast(arguments[0], words), words(_EXPONENT_SHIFT))
        inverse = builder.shl(builder.sub(words(2 * _EXPONENT_BIAS), biased), words(_EXPONENT_SHIFT))
        exponents = builder.trunc(
            builder.sub(biased, words(_EXPONENT_BIAS)), ir.VectorType(ir.IntType(32), reals.width)
        )
        parts = builder.bitcast(inverse, arguments[0].type), builder.sitofp(exponents, arguments[0].type)
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(reals, 2)(reals), emit


def _define_operator(python_operator: Any, instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            first, second = arguments
            if not isinstance(right, Reals):
                second = broadcast(builder, second, first.type)
            return getattr(builder, instruction)(first, second, flags=["contract"])

        return left(left, right if isinstance(right, Reals) else types.float64), emit

    @overload(python_operator, jit_options={"forceinline": True})
    def _(left: Any, right: Any) -> Any:
        def implementation(left: Any, right: Any) -> Any:
            return apply(left, right)

        return implementation if isinstance(left, Reals) else None


_define_operator(operator.add, "fadd")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
