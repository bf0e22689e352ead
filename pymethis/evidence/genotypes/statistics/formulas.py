"""MetHis's statistics, for any number of sources, from distances and sums. docs/statistics.md defines them."""

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Values
from pymethis.evidence.genotypes.statistics.frequency_sums import FrequencySums
from pymethis.kernels.jit import inline, kernel, vector_kernel
from pymethis.kernels.moments import covariance, density_mode, dot, mean, sorted_quantile

type Sizes = NDArray[np.int64]

_SHAPE, _DECILES = 5, 11  # how many statistics of each kind `_describe` writes


@vector_kernel
def _pair_moments(block: Values, within: bool, out: Values) -> None:
    """Mean and variance of a block of distances, or of its lower triangle."""
    origin = block[-1, 0]  # a value near the mean, subtracted to keep the variance's precision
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
def _describe(values: Values, ordered: Values, before_r_4_4: bool, shape: Values, deciles: Values) -> None:
    """Write the mean, variance, skewness, excess kurtosis and mode to `shape`, and the deciles to `deciles`.

    `ordered` is `values` sorted. `before_r_4_4` finds the mode as R's `density` did before version 4.4.
    """
    count, centre = len(values), mean(values)
    second = third = fourth = 0.0
    for value in values:
        deviation = value - centre
        second, third, fourth = second + deviation**2, third + deviation**3, fourth + deviation**4
    variance = second / (count - 1)
    shape[0], shape[1] = centre, variance
    shape[2], shape[3] = third / count / variance**1.5, fourth / count / variance**2 - 3
    weights = np.empty(count)
    weights[:] = 1
    shape[4] = density_mode(ordered, weights, before_r_4_4)
    for decile in range(_DECILES):
        deciles[decile] = sorted_quantile(ordered, decile / 10)


@inline
def ordered_pairs(groups: int) -> list[tuple[int, int]]:
    """Pairs of groups in the statistics' order: each source with the admixed population, then each pair of sources."""
    sources = groups - 1
    return [(a, sources) for a in range(sources)] + [(a, b) for a in range(sources) for b in range(a + 1, sources)]


@kernel
def _from_centroids(coordinates: Values, sizes: Sizes) -> Values:
    """(sources, admixed people, axes): each admixed person's offset from each source's centroid."""
    offsets, start = np.empty((len(sizes) - 1, sizes[-1], len(coordinates))), 0
    for source in range(len(offsets)):
        for axis in range(len(coordinates)):
            centre = mean(coordinates[axis, start : start + sizes[source]])
            for person in range(sizes[-1]):
                offsets[source, person, axis] = coordinates[axis, person - sizes[-1]] - centre
        start += sizes[source]
    return offsets


@kernel
def _proportions(offsets: Values) -> Values:
    """(sources, admixed people) weights, summing to 1, of the mixture of centroids that is nearest each person.

    This is least squares by Gram-Schmidt orthogonalisation, which gives NaN if two centroids coincide.
    """
    last, people, axes = len(offsets) - 1, offsets.shape[1], offsets.shape[2]
    edges, triangle, proportions = np.empty((last, axes)), np.empty((last, last)), np.empty((last + 1, people))
    for source in range(last):
        for axis in range(axes):
            edges[source, axis] = offsets[last, 0, axis] - offsets[source, 0, axis]
        for earlier in range(source):
            triangle[earlier, source] = dot(edges[source], edges[earlier]) / dot(edges[earlier], edges[earlier])
            for axis in range(axes):
                edges[source, axis] -= triangle[earlier, source] * edges[earlier, axis]
    for person in range(people):
        proportions[last, person] = 1
        for source in range(last - 1, -1, -1):
            share = dot(offsets[last, person], edges[source]) / dot(edges[source], edges[source])
            for later in range(source + 1, last):
                share -= triangle[source, later] * proportions[later, person]
            proportions[source, person] = share
            proportions[last, person] -= share
    return proportions


@kernel
def _positions(coordinates: Values, sizes: Sizes, fold: bool) -> Values:
    """(sources, admixed people) ancestry proportions. `fold` reflects those above 1 back below it.

    With two sources, the second row is instead the angle that the two centroids make at each person.
    """
    offsets = _from_centroids(coordinates, sizes)
    described = _proportions(offsets)
    for person in range(sizes[-1]):
        for source in range(len(described) * fold):
            described[source, person] = 1 - abs(1 - described[source, person])
        if len(described) == 2:
            one, other = offsets[0, person], offsets[1, person]
            across, along = one[0] * other[1] - one[1] * other[0], one[0] * other[0] + one[1] * other[1]
            described[1, person] = np.arctan2(abs(across), along)
    return described


@kernel
def _describe_all(described: Values, ordered: Values, before_r_4_4: bool) -> Values:
    """Every row's shape, then every row's deciles, then with over two sources the correlation of each pair of rows."""
    sources, at = len(described), len(described) * (_SHAPE + _DECILES)
    out = np.empty(at + (sources > 2) * sources * (sources - 1) // 2)
    for a in range(sources):
        _describe(described[a], ordered[a], before_r_4_4, out[a * _SHAPE :], out[sources * _SHAPE + a * _DECILES :])
        for b in range(a + 1, sources * (sources > 2)):
            one, other = described[a], described[b]
            out[at], at = covariance(one, other) / np.sqrt(covariance(one, one) * covariance(other, other)), at + 1
    return out


def ancestry_proportions(coordinates: Values, sizes: Sizes) -> Values:
    """(sources, admixed people) ancestry proportions, from (axes, people) principal coordinates."""
    return _proportions(_from_centroids(coordinates, sizes))


def ancestry_statistics(coordinates: Values, sizes: Sizes, fold: bool, before_r_4_4: bool) -> Values:
    """The statistics of where the admixed people lie among the sources, in the order of `methis_statistics`."""
    described = _positions(coordinates, sizes, fold)
    return _describe_all(described, np.sort(described), before_r_4_4)


@kernel
def population_statistics(
    sums: FrequencySums, distances: Values, heterozygosity: Values, heterozygous: Values, expected: Values, sizes: Sizes
) -> Values:
    """The statistics of populations and their pairs, in the order of `methis_statistics`.

    `heterozygosity` is each population's mean and variance over loci. `heterozygous` and `expected` are each person's
    observed and expected numbers of heterozygous loci.
    """
    inbreeding, groups, pairs = np.empty(len(expected)), len(sizes), ordered_pairs(len(sizes))
    for person in range(len(expected)):
        inbreeding[person] = 1 - heterozygous[person] / expected[person]
    starts, admixed, gaps = np.zeros(groups + 1, np.int64), groups - 1, sums.squared_gaps
    for group in range(groups):
        starts[group + 1] = starts[group] + sizes[group]
    ends = starts[1:]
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
        within[at + 2 * groups], within[at + 2 * groups + 1] = heterozygosity[group, 0], heterozygosity[group, 1]
        own = inbreeding[start:end]
        within[at + 4 * groups] = mean(own)
        within[at + 4 * groups + 1] = covariance(own, own) * sizes[group] / (sizes[group] - 1)
    return out


@kernel
def size_statistics(
    copies: NDArray[np.uint16], loci: NDArray[np.int32], lengths: NDArray[np.int16], motifs: NDArray[np.int64]
) -> Values:
    """The statistics of microsatellite allele sizes, in the order of `methis_statistics`.

    `copies` is (populations, alleles). `loci` and `lengths` give each allele's locus and length.
    """
    groups, count, pairs = len(copies), len(motifs), ordered_pairs(len(copies))
    out = np.zeros(3 * groups + 2 * len(pairs))
    genes, means, squares = np.zeros((groups, count)), np.zeros((groups, count)), np.zeros((groups, count))
    for group in range(groups):
        alleles, shortest, longest = np.zeros(count), np.zeros(count), np.zeros(count)
        for column, locus in enumerate(loci):
            found = copies[group, column]
            if found:
                longest[locus] = size = lengths[column] / motifs[locus]
                if not alleles[locus]:
                    shortest[locus] = size
                alleles[locus] += 1
                genes[group, locus] += found
                deviation = size - means[group, locus]  # Welford's update: no variation gives exactly 0
                means[group, locus] += deviation * (found / genes[group, locus])
                squares[group, locus] += found * deviation * (size - means[group, locus])
        for locus in range(count):
            out[group] += alleles[locus] / count
            out[groups + group] += squares[group, locus] / (genes[group, locus] - 1) / count
            out[2 * groups + group] += alleles[locus] / (longest[locus] - shortest[locus] + 1) / count
    for number, (a, b) in enumerate(pairs):
        between = total = 0.0
        for locus in range(count):
            one, other, gap = genes[a, locus], genes[b, locus], (means[a, locus] - means[b, locus]) ** 2
            within = (squares[a, locus] + squares[b, locus]) / (one + other - 2)
            among = gap / 2 - within * (one + other) / (2 * one * other)
            between, total = between + among, total + among + within
            out[3 * groups + len(pairs) + number] += gap / count
        out[3 * groups + number] = between / total
    return out
