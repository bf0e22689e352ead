"""MetHis's statistics, for any number of sources, from distances and sums. docs/statistics.md defines them."""

import numpy as np
from numpy.typing import NDArray

from pymethis.density import density_mode, sorted_quantile
from pymethis.jit import inline, kernel, vector_kernel
from pymethis.simd import dot
from pymethis.statistics.frequencies import FrequencySums

Values = NDArray[np.float64]
Sizes = NDArray[np.int64]

_SHAPE, _DECILES = 5, 11


@vector_kernel
def _pair_moments(block: Values, within: bool, out: Values) -> None:
    """Mean and variance of a block of distances, or of its lower triangle."""
    origin = block[-1, 0]  # near the mean, so that the variance does not cancel
    count = first = second = 0.0
    for i in range(len(block)):
        length = i if within else block.shape[1]
        count += length
        for j in range(length):
            deviation = block[i, j] - origin
            first += deviation
            second += deviation * deviation
    out[0] = origin + first / count
    out[1] = (second - first * first / count) / (count - 1)


@kernel
def _describe(values: Values, before_r_4_4: bool, shape: Values, deciles: Values) -> None:
    ordered = np.sort(values)
    count, mean = len(values), values.mean()
    second = third = fourth = 0.0
    for value in values:
        deviation = value - mean
        second, third, fourth = second + deviation**2, third + deviation**3, fourth + deviation**4
    variance = second / (count - 1)
    shape[0], shape[1] = mean, variance
    shape[2], shape[3] = third / count / variance**1.5, fourth / count / variance**2 - 3
    shape[4] = density_mode(ordered, np.ones(count), before_r_4_4)
    for decile in range(_DECILES):
        deciles[decile] = sorted_quantile(ordered, decile / 10)


@inline
def ordered_pairs(groups: int) -> list[tuple[int, int]]:
    """Each source with the admixed, and then the sources with each other."""
    sources = groups - 1
    return [(a, sources) for a in range(sources)] + [(a, b) for a in range(sources) for b in range(a + 1, sources)]


@kernel
def _from_centroids(coordinates: Values, sizes: Sizes) -> Values:
    """(sources, admixed people, axes): each admixed person's offset from each source's centroid."""
    ends = np.cumsum(sizes)
    offsets = np.empty((len(sizes) - 1, sizes[-1], len(coordinates)))
    for source in range(len(offsets)):
        for axis, along in enumerate(coordinates):
            offsets[source, :, axis] = along[ends[-2] :] - along[ends[source] - sizes[source] : ends[source]].mean()
    return offsets


@kernel
def _proportions(offsets: Values) -> Values:
    """(sources, admixed people) weights, summing to 1, of the mixture of centroids that is nearest each person.

    It is least squares by Gram and Schmidt's method, which gives NaN where two centroids coincide.
    """
    last, people = len(offsets) - 1, offsets.shape[1]
    edges, triangle = offsets[last, 0] - offsets[:last, 0], np.eye(last)
    proportions = np.ones((last + 1, people))
    for source in range(last):
        for earlier in range(source):
            triangle[earlier, source] = dot(edges[source], edges[earlier]) / dot(edges[earlier], edges[earlier])
            edges[source] -= triangle[earlier, source] * edges[earlier]
    for person in range(people):
        for source in range(last - 1, -1, -1):
            share = dot(offsets[last, person], edges[source]) / dot(edges[source], edges[source])
            for later in range(source + 1, last):
                share -= triangle[source, later] * proportions[later, person]
            proportions[source, person] = share
            proportions[last, person] -= share
    return proportions


@kernel
def _angles(offsets: Values) -> Values:
    """The angle at each person between two sources' centroids, on two axes."""
    x1, y1, x2, y2 = offsets[0, :, 0], offsets[0, :, 1], offsets[1, :, 0], offsets[1, :, 1]
    return np.arctan2(np.abs(x1 * y2 - y1 * x2), x1 * x2 + y1 * y2)


@kernel
def ancestry_statistics(coordinates: Values, sizes: Sizes, fold: bool, before_r_4_4: bool) -> Values:
    """The statistics of where the admixed people lie among the sources, in the order of `statistic_names`."""
    offsets = _from_centroids(coordinates, sizes)
    described, sources = _proportions(offsets), len(offsets)
    if fold:
        described = 1 - np.abs(1 - described)
    if sources == 2:
        described[1] = _angles(offsets)
    pairs = ordered_pairs(len(sizes))[sources:] if sources > 2 else [(0, 0)][:0]
    out = np.empty(sources * (_SHAPE + _DECILES) + len(pairs))
    for row, values in enumerate(described):
        _describe(values, before_r_4_4, out[row * _SHAPE :], out[sources * _SHAPE + row * _DECILES :])
    for number, (a, b) in enumerate(pairs):
        one, other = described[a] - described[a].mean(), described[b] - described[b].mean()
        out[sources * (_SHAPE + _DECILES) + number] = dot(one, other) / np.sqrt(dot(one, one) * dot(other, other))
    return out


@kernel
def population_statistics(
    sums: FrequencySums, distances: Values, heterozygosity: Values, heterozygous: Values, expected: Values, sizes: Sizes
) -> Values:
    """The statistics of populations and their pairs, in the order of `statistic_names`.

    `heterozygosity` is each population's mean and variance over loci. Each person has `heterozygous` loci, and
    would be `expected` to have so many.
    """
    inbreeding = 1 - heterozygous / expected
    groups, ends, pairs = len(sizes), np.cumsum(sizes), ordered_pairs(len(sizes))
    starts, admixed, gaps = ends - sizes, groups - 1, sums.squared_gaps
    out = np.empty(4 * len(pairs) - admixed + 6 * groups)
    moments, f3, within = out[len(pairs) :], out[3 * len(pairs) :], out[4 * len(pairs) - admixed :]
    for number, (a, b) in enumerate(pairs):
        out[number] = sums.fst[a, b]
        _pair_moments(distances[starts[b] : ends[b], starts[a] : ends[a]], False, moments[2 * number :])
        if b != admixed:
            f3[number - admixed] = (gaps[a, admixed] + gaps[b, admixed] - gaps[a, b]) / (4 * sums.diversity[admixed])
    for group in range(groups):
        start, end, at = starts[group], ends[group], 2 * group
        _pair_moments(distances[start:end, start:end], True, within[at:])
        within[at + 2 * groups], within[at + 2 * groups + 1] = heterozygosity[group]
        within[at + 4 * groups] = inbreeding[start:end].mean()
        within[at + 4 * groups + 1] = inbreeding[start:end].var() * sizes[group] / (sizes[group] - 1)
    return out
