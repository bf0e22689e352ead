"""Sums for kernels. Numba's own take far longer to compile, and BLAS longer to call."""

from pymethis.arrays import Values
from pymethis.kernels.jit import kernel, vector_kernel


@vector_kernel
def dot(one: Values, other: Values) -> float:
    result = 0.0
    for i in range(len(one)):
        result += one[i] * other[i]
    return result


@kernel
def total(values: Values) -> float:
    result = 0.0
    for i in range(len(values)):
        result += values[i]
    return result


@kernel
def mean(values: Values) -> float:
    return total(values) / len(values)


@kernel
def covariance(one: Values, other: Values) -> float:
    """Divided by the number of values."""
    centre, other_centre, result = mean(one), mean(other), 0.0
    for i in range(len(one)):
        result += (one[i] - centre) * (other[i] - other_centre)
    return result / len(one)
