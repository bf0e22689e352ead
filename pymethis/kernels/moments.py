"""Sums, means, covariances, quantiles and the mode of R's `density`, for use inside kernels.

Numba's own versions take far longer to compile, and calls to BLAS have too much overhead.
"""

import numpy as np

from pymethis.arrays import Values
from pymethis.kernels.jit import kernel, vector_kernel

_NODES = 512
_REACH = 9  # in bandwidths: further out, the Gaussian kernel is smaller than rounding error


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
    """The covariance with divisor n, not n - 1."""
    centre, other_centre, result = mean(one), mean(other), 0.0
    for i in range(len(one)):
        result += (one[i] - centre) * (other[i] - other_centre)
    return result / len(one)


@kernel
def sorted_quantile(ordered: Values, probability: float) -> float:
    """NumPy's default quantile, of values that are already sorted."""
    position = (len(ordered) - 1) * probability
    below = min(int(position), len(ordered) - 2)
    return ordered[below] + (position - below) * (ordered[below + 1] - ordered[below])


@vector_kernel
def density_mode(ordered: Values, weights: Values, before_r_4_4: bool) -> float:
    """The mode of a weighted Gaussian density estimate, found on 512 points as R's `density` would give it.

    `ordered` holds two or more sorted values. The bandwidth is Silverman's. `before_r_4_4` widens the Gaussian by a
    thousandth, as R did before version 4.4 and as MetHis does.
    """
    if not ordered[-1] > ordered[0]:
        return ordered[-1]
    count = len(ordered)
    spread = np.sqrt(covariance(ordered, ordered) * count / (count - 1))
    quartile_spread = (sorted_quantile(ordered, 0.75) - sorted_quantile(ordered, 0.25)) / 1.34
    bandwidth = 0.9 * (min(spread, quartile_spread) if quartile_spread > 0 else spread) * count**-0.2
    start, width = ordered[0] - 7 * bandwidth, ordered[-1] - ordered[0] + 14 * bandwidth
    spacing = width / (_NODES - 1)
    if not 0 < spacing < np.inf:
        return np.nan
    kernel_step = (2 * width / (2 * _NODES - 1) if before_r_4_4 else spacing) / bandwidth

    binned = np.zeros(_NODES)
    for i in range(count):
        position = (ordered[i] - start) / spacing
        node = min(int(position), _NODES - 2)
        binned[node] += weights[i] * (node + 1 - position)
        binned[node + 1] += weights[i] * (position - node)
    bell = np.zeros(2 * _NODES)
    for lag in range(int(min(_NODES, _REACH / kernel_step + 1))):
        bell[_NODES + lag] = bell[_NODES - lag] = np.exp(-0.5 * (lag * kernel_step) ** 2)
    heights = np.zeros(_NODES)
    for node in range(_NODES):
        if binned[node]:
            weight, shifted = binned[node], bell[_NODES - node :]
            for other in range(_NODES):
                heights[other] += weight * shifted[other]

    mode, highest = np.nan, -1.0
    for point in range(_NODES):
        offset = 4 * bandwidth + point * (width - 8 * bandwidth) / (_NODES - 1)
        node = min(int(offset / spacing), _NODES - 2)
        height = heights[node] + (offset / spacing - node) * (heights[node + 1] - heights[node])
        if height > highest:
            mode, highest = start + offset, height
    return mode
