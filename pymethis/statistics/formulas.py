"""MetHis's 60 statistics from counts of alleles and of differences. docs/statistics.md defines them."""

import numpy as np
from numpy.typing import NDArray

from pymethis.density import density_mode, sorted_quantile
from pymethis.jit import kernel, vector_kernel

Values = NDArray[np.float64]
Counts = NDArray[np.int32]

_S1, _S2, _ADMIXED = 0, 1, 2
_PAIRS = ((_S1, _ADMIXED), (_S2, _ADMIXED), (_S1, _S2))


@vector_kernel
def _frequency_sums(alleles: NDArray[np.uint16], sizes: NDArray[np.int64]) -> tuple[Values, Values, Values]:
    """Sums over loci of p(1 - p) and of its square by population, and of (p - p')^2 by pair.

    They are summed in whole numbers of alleles, so that a locus without variation adds exactly nothing.
    """
    n1, n2, n3 = 2.0 * sizes[_S1], 2.0 * sizes[_S2], 2.0 * sizes[_ADMIXED]
    first, second, third = alleles[_S1], alleles[_S2], alleles[_ADMIXED]
    h1 = h2 = h3 = hh1 = hh2 = hh3 = d13 = d23 = d12 = 0.0
    for locus in range(len(first)):
        c1, c2, c3 = float(first[locus]), float(second[locus]), float(third[locus])
        v1, v2, v3 = c1 * (n1 - c1), c2 * (n2 - c2), c3 * (n3 - c3)
        h1, h2, h3 = h1 + v1, h2 + v2, h3 + v3
        hh1, hh2, hh3 = hh1 + v1 * v1, hh2 + v2 * v2, hh3 + v3 * v3
        d13 += (c1 * n3 - c3 * n1) ** 2
        d23 += (c2 * n3 - c3 * n2) ** 2
        d12 += (c1 * n2 - c2 * n1) ** 2
    return (
        np.array([h1 / n1**2, h2 / n2**2, h3 / n3**2]),
        np.array([hh1 / n1**4, hh2 / n2**4, hh3 / n3**4]),
        np.array([d13 / (n1 * n3) ** 2, d23 / (n2 * n3) ** 2, d12 / (n1 * n2) ** 2]),
    )


@kernel
def _fst(one: int, other: int, within: float, squared_gap: float, heterozygous: float) -> float:
    """Weir and Cockerham's ratio of sums, for samples of `one` and `other` people.

    `within` is the sum over loci and people of their population's p(1 - p).
    """
    people, mean = one + other, (one + other) / 2
    balance = one * other / people**2
    variance = 2 * balance * squared_gap
    rest = within / people + balance * squared_gap - variance / 2
    observed = heterozygous / people
    between = (variance - (rest - observed / 4) / (mean - 1)) / (4 * balance)
    among = mean / (mean - 1) * (rest - (2 * mean - 1) * observed / (4 * mean))
    return between / (between + among + observed / 2)


@vector_kernel
def _pair_moments(block: Counts, within: bool, unit: float, out: Values) -> None:
    """Mean and variance of a block of distances, or of its lower triangle."""
    origin = float(block[-1, 0])  # near the mean, so that the variance does not cancel
    count = first = second = 0.0
    for i in range(len(block)):
        length = i if within else block.shape[1]
        count += length
        for j in range(length):
            deviation = block[i, j] - origin
            first += deviation
            second += deviation * deviation
    out[0] = (origin + first / count) * unit
    out[1] = (second - first * first / count) / (count - 1) * unit**2


@kernel
def _describe(values: Values, shape: Values, deciles: Values) -> None:
    ordered = np.sort(values)
    count, mean = len(values), values.mean()
    second = third = fourth = 0.0
    for value in values:
        deviation = value - mean
        second, third, fourth = second + deviation**2, third + deviation**3, fourth + deviation**4
    variance = second / (count - 1)
    shape[0], shape[1] = mean, variance
    shape[2], shape[3] = third / count / variance**1.5, fourth / count / variance**2 - 3
    shape[4] = density_mode(ordered, np.ones(count), True)
    for decile in range(11):
        deciles[decile] = sorted_quantile(ordered, decile / 10)


@kernel
def proportions_and_angles(coordinates: Values, sizes: NDArray[np.int64], fold: bool) -> tuple[Values, Values]:
    """Where each admixed person lies between the sources' centroids on the two MDS axes."""
    x, y = coordinates[0], coordinates[1]
    second, admixed = sizes[_S1], sizes[_S1] + sizes[_S2]
    x1, y1, x2, y2 = x[:second].mean(), y[:second].mean(), x[second:admixed].mean(), y[second:admixed].mean()
    proportions, angles = np.empty(sizes[_ADMIXED]), np.empty(sizes[_ADMIXED])
    for i in range(sizes[_ADMIXED]):
        dx1, dy1, dx2, dy2 = (
            x[admixed + i] - x1,
            y[admixed + i] - y1,
            x[admixed + i] - x2,
            y[admixed + i] - y2,
        )
        along = (dx1 * (x2 - x1) + dy1 * (y2 - y1)) / ((x2 - x1) ** 2 + (y2 - y1) ** 2)
        proportions[i] = 1 - (abs(along) if fold else along)
        angles[i] = np.arctan2(abs(dx1 * dy2 - dy1 * dx2), dx1 * dx2 + dy1 * dy2)
    return proportions, angles


@kernel
def methis_statistics(
    alleles: NDArray[np.uint16],
    differences: Counts,
    heterozygous: Counts,
    coordinates: Values,
    sizes: NDArray[np.int64],
    loci: int,
    fold: bool,
) -> Values:
    """The statistics, in the order of `names.STATISTICS`."""
    out = np.empty(60)
    ends = np.cumsum(sizes)
    starts = ends - sizes
    unit = 1 / (2 * loci)
    diversity, squared_diversity, squared_gaps = _frequency_sums(alleles, sizes)

    for pair in range(3):
        a, b = _PAIRS[pair]
        within = sizes[a] * diversity[a] + sizes[b] * diversity[b]
        observed = heterozygous[starts[a] : ends[a]].sum() + heterozygous[starts[b] : ends[b]].sum()
        out[pair] = _fst(sizes[a], sizes[b], within, squared_gaps[pair], float(observed))
        _pair_moments(differences[starts[b] : ends[b], starts[a] : ends[a]], False, unit, out[3 + 2 * pair :])
    out[9] = (squared_gaps[0] + squared_gaps[1] - squared_gaps[2]) / (4 * diversity[_ADMIXED])

    for group in range(3):
        people, start, end = sizes[group], starts[group], ends[group]
        _pair_moments(differences[start:end, start:end], True, unit, out[10 + 2 * group :])
        unbiased = 4 * people / (2 * people - 1)
        expected = unbiased * diversity[group]
        out[16 + 2 * group] = expected / loci
        out[17 + 2 * group] = (unbiased**2 * squared_diversity[group] - expected**2 / loci) / (loci - 1)
        out[22 + 2 * group] = 1 - heterozygous[start:end].mean() / expected
        out[23 + 2 * group] = heterozygous[start:end].var() * people / (people - 1) / expected**2

    proportions, angles = proportions_and_angles(coordinates, sizes, fold)
    _describe(proportions, out[28:33], out[38:49])
    _describe(angles, out[33:38], out[49:60])
    return out
