"""Classical multidimensional scaling on a few axes.

LAPACK would take longer over a whole decomposition than the rest of a simulation takes, and SciPy's
iterative solvers hold the GIL. So this is Lanczos iteration, stopped once the eigenvectors have converged.
"""

import numpy as np

from pymethis.arrays import Values
from pymethis.kernels.jit import inline, vector_kernel
from pymethis.kernels.moments import dot

_TOLERANCE = 1e-9
_FIRST_CHECK = 24
_STEPS_A_DIGIT = 2  # steps until the next check, for each digit of accuracy still lacking; low, so checks come early
_MOST_STEPS = 600
_SHIFTS = 16  # eigenvalue guesses tested side by side


@vector_kernel
def _multiply(squares: Values, vector: Values, out: Values) -> None:
    """The symmetric matrix whose lower triangle is `squares`, zero elsewhere, times a vector."""
    out[:] = 0
    for i in range(0, len(squares), 4):
        row0, row1, row2, row3 = squares[i], squares[i + 1], squares[i + 2], squares[i + 3]
        x0, x1, x2, x3 = vector[i], vector[i + 1], vector[i + 2], vector[i + 3]
        sum0 = sum1 = sum2 = sum3 = 0.0
        for j in range((i + 19) & -16):
            a, b, c, d, x = row0[j], row1[j], row2[j], row3[j], vector[j]
            sum0, sum1, sum2, sum3 = sum0 + a * x, sum1 + b * x, sum2 + c * x, sum3 + d * x
            out[j] += a * x0 + b * x1 + c * x2 + d * x3
        out[i] += sum0
        out[i + 1] += sum1
        out[i + 2] += sum2
        out[i + 3] += sum3


@vector_kernel
def _orthogonalise(vector: Values, basis: Values) -> float:
    """Make `vector` orthogonal to the rows of `basis`, in place, and return its remaining length."""
    for _ in range(2):
        before = dot(vector, vector)
        for row in range(len(basis) - 1, -1, -1):
            known = basis[row]
            overlap = dot(vector, known)
            for i in range(len(vector)):
                vector[i] -= overlap * known[i]
        after = dot(vector, vector)
        if after > 1e-4 * before:  # little cancelled, so one pass was accurate
            break
    return np.sqrt(after)


@inline
def _fill_irregularly(vector: Values, variant: int) -> None:
    """Fill a starting vector with pseudo-random numbers that depend only on `variant` and its length."""
    for i in range(len(vector)):
        word = np.uint64(i + 1 + variant * len(vector)) * np.uint64(0x9E3779B97F4A7C15)
        vector[i] = ((word ^ word >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9)) * 2.0**-64 - 0.5


@vector_kernel
def _tridiagonal_eigenvalue(diagonal: Values, beside: Values, rank: int, bound: float) -> float:
    """The eigenvalue that has `rank` larger ones, found by counting those above each guess (Sturm's theorem).

    `beside` is the matrix's off-diagonal, and no eigenvalue exceeds `bound` in absolute value.
    """
    low, high = -bound, bound
    guesses, pivots, above = np.empty(_SHIFTS), np.empty(_SHIFTS), np.empty(_SHIFTS)
    while high - low > 2e-15 * bound:
        for k in range(_SHIFTS):
            guesses[k], pivots[k], above[k] = low + (high - low) * (k + 1) / (_SHIFTS + 1), 1.0, 0.0
        for i in range(len(diagonal)):
            entry, coupling = diagonal[i], (beside[i - 1] ** 2 if i else 0.0) + 1e-300
            for k in range(_SHIFTS):
                pivots[k] = entry - guesses[k] - coupling / pivots[k]
                above[k] += pivots[k] >= 0
        for k in range(_SHIFTS):
            if above[k] <= rank:
                high = guesses[k]
                break
            low = guesses[k]
    return (low + high) / 2


@vector_kernel
def _tridiagonal_eigenvector(diagonal: Values, beside: Values, value: float, others: Values, out: Values) -> None:
    """Write to `out` the eigenvector for `value`, by inverse iteration, keeping it orthogonal to the `others`."""
    steps = len(diagonal)
    pivots = np.empty(steps)
    for i in range(steps):
        pivot = diagonal[i] - value - (beside[i - 1] ** 2 / pivots[i - 1] if i else 0.0)
        pivots[i] = pivot if abs(pivot) > 1e-18 else 1e-18
    _fill_irregularly(out[:steps], len(others))
    for _ in range(3):
        for i in range(1, steps):
            out[i] -= beside[i - 1] / pivots[i - 1] * out[i - 1]
        for i in range(steps - 1, -1, -1):
            out[i] = (out[i] - (beside[i] * out[i + 1] if i < steps - 1 else 0.0)) / pivots[i]
        length = _orthogonalise(out, others)
        for i in range(len(out)):
            out[i] /= length


@vector_kernel
def principal_coordinates(distances: Values, axes: int) -> Values:
    """(axes, people) coordinates for distances given as a lower triangle."""
    people = len(distances)
    padded = (people + 15) & -16
    squares, trace = np.zeros(((people + 3) & -4, padded)), 0.0
    for i in range(people):
        for j in range(i):
            squares[i, j] = square = distances[i, j] ** 2
            trace += square
    trace /= people
    if trace == 0:
        return np.zeros((axes, people))

    # Staying orthogonal to row 0, the constant vector, is what centres the matrix.
    most = min(people - 1, _MOST_STEPS)
    basis, vector = np.empty((most + 1, padded)), np.zeros(padded)
    basis[0, :people], basis[0, people:] = people**-0.5, 0.0
    diagonal, beside = np.empty(most), np.empty(most)
    values, ritz = np.zeros(axes), np.zeros((axes, most))
    length, bound, next_check = 0.0, 0.0, _FIRST_CHECK + axes - 2
    for steps in range(1, most + 1):
        if length < 1e-13:  # at the start, or when the basis spans an invariant subspace
            _fill_irregularly(vector[:people], steps)
            length = _orthogonalise(vector, basis[:steps])
        for i in range(padded):
            basis[steps, i] = vector[i] / length
        _multiply(squares, basis[steps], vector)
        for i in range(padded):
            vector[i] *= -0.5 / trace
        diagonal[steps - 1] = dot(vector, basis[steps])
        beside[steps - 1] = length = _orthogonalise(vector, basis[: steps + 1])
        bound = max(bound, abs(diagonal[steps - 1]) + length + (beside[steps - 2] if steps > 1 else 0.0))
        if steps == min(most, next_check):
            residual = np.float64(0)
            for axis in range(axes):
                values[axis] = _tridiagonal_eigenvalue(diagonal[:steps], beside, axis, bound)
                _tridiagonal_eigenvector(diagonal[:steps], beside, values[axis], ritz[:axis], ritz[axis])
                residual = max(residual, length * abs(ritz[axis, steps - 1]))
            excess = residual / (_TOLERANCE * max(values[axes - 1], 1e-6))
            if excess <= 1:
                break
            next_check += 3 + int(_STEPS_A_DIGIT * np.log10(min(1e9, excess)))

    coordinates = np.zeros((axes, people))
    for axis in range(axes):
        scale = np.sqrt(max(values[axis], 0.0) * trace)
        for step in range(steps):
            weight = scale * ritz[axis, step]
            for i in range(people):
                coordinates[axis, i] += weight * basis[step + 1, i]
    return coordinates
