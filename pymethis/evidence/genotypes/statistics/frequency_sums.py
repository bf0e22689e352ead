"""What the statistics need of allele frequencies: sums over the loci, by population and by pair.

A locus with many alleles enters as one column for each allele, against all the others.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Values
from pymethis.kernels.jit import inline, vector_kernel
from pymethis.kernels.moments import total

type Counts = NDArray[np.uint16]


class FrequencySums(NamedTuple):
    """`fst` and `squared_gaps`, the sum of (p - p')^2, are upper triangles. `diversity` is the sum of p(1 - p)."""

    fst: Values
    squared_gaps: Values
    diversity: Values


class HudsonFst:
    """Hudson's Fst between every two populations, as a ratio of sums over blocks of loci.

    pymethis's own models use this one. Weir and Cockerham's, below, is only a column of MetHis's statistics.
    """

    def __init__(self, populations: int) -> None:
        self.pairs = np.transpose(np.triu_indices(populations, 1))
        self._within, self._between = np.zeros(populations), np.zeros(len(self.pairs))

    def add(self, frequencies: Values, alleles: Values | None = None) -> Self:
        """(loci, populations) frequencies: estimates from so many called `alleles`, or else exact."""
        unbiased = 1 if alleles is None else alleles / np.maximum(alleles - 1, 1)
        self._within += (2 * frequencies * (1 - frequencies) * unbiased).sum(axis=0)
        mismatches = frequencies.T @ (1 - frequencies)
        self._between += (mismatches + mismatches.T)[tuple(self.pairs.T)]
        return self

    def by_pair(self) -> Values:
        return (self._between - self._within[self.pairs].mean(axis=1)) / np.maximum(self._between, 1e-300)

    def by_population(self) -> Values:
        """Each one's from a common ancestor, such that each pair's is as near as can be to the mean of its two."""
        return np.linalg.lstsq(np.eye(len(self._within))[self.pairs].mean(axis=1), self.by_pair())[0]


@inline
def _fst_terms(one: float, other: float, within: float, squared_gap: float, heterozygous: float) -> tuple[float, float]:
    """Weir and Cockerham's variance between samples of `one` and `other` people, and their total variance.

    `within` is the sum over people of their population's p(1 - p). Both terms are linear in the last three
    arguments, so loci with the same sample sizes may be summed first.
    """
    people = one + other
    reciprocal = 1 / (people * (people - 2) * one * other)  # division is the slowest step, so there is one
    per_person, per_spare = reciprocal * (people - 2) * one * other, 2 * reciprocal * people * one * other
    per_balance = reciprocal * people**3 * (people - 2)
    rest, observed = within * per_person, heterozygous * per_person
    between = squared_gap / 2 - (rest - observed / 4) * per_spare * per_balance / 4
    among = per_spare * (people / 2 * rest - (people - 1) * observed / 4)
    return between, between + among + observed / 2


@vector_kernel
def complete_sums(
    copies: Counts, heterozygous: Values, sizes: NDArray[np.int64], loci: int
) -> tuple[FrequencySums, Values, Values]:
    """For SNPs called in everyone: the sums, each population's mean and variance of heterozygosity, and each
    person's expected heterozygous loci.

    Alleles are summed in whole numbers, so that a locus without variation adds exactly nothing.
    """
    groups, end = len(sizes), 0
    sums = FrequencySums(np.zeros((groups, groups)), np.zeros((groups, groups)), np.empty(groups))
    moments, expected, observed = np.empty((groups, 2)), np.empty(len(heterozygous)), np.empty(groups)
    for b in range(groups):
        own, alleles = copies[b], 2.0 * sizes[b]
        first = second = 0.0
        for locus in range(len(own)):
            pairs = own[locus] * (alleles - own[locus])
            first, second = first + pairs, second + pairs * pairs
        unbiased = 2 / (alleles * (alleles - 1))
        sums.diversity[b] = first / alleles**2
        moments[b, 0], moments[b, 1] = unbiased * first / loci, unbiased**2 * (second - first**2 / loci) / (loci - 1)
        start, end = end, end + sizes[b]
        expected[start:end], observed[b] = unbiased * first, total(heterozygous[start:end])
        for a in range(b):
            other, others, squares = copies[a], 2.0 * sizes[a], 0.0
            for locus in range(len(own)):
                squares += (own[locus] * others - other[locus] * alleles) ** 2
            sums.squared_gaps[a, b] = gap = squares / (alleles * others) ** 2
            within = sizes[a] * sums.diversity[a] + sizes[b] * sums.diversity[b]
            between, whole = _fst_terms(others / 2, alleles / 2, within, gap, observed[a] + observed[b])
            sums.fst[a, b] = between / whole
    return sums, moments, expected


_STRETCH = 512  # columns whose frequencies stay in cache


@vector_kernel
def column_sums(copies: Counts, heterozygotes: Counts, called: Counts) -> tuple[FrequencySums, Values]:
    """For columns with sample sizes of their own: the sums, and each column's unbiased p(1 - p).

    `called` may be shorter than the others, which are padded.
    """
    groups, columns = called.shape
    sums = FrequencySums(np.zeros((groups, groups)), np.zeros((groups, groups)), np.zeros(groups))
    totals, unbiased = np.zeros((groups, groups)), np.zeros(copies.shape)
    people, shares, within = np.empty((groups, _STRETCH)), np.empty((groups, _STRETCH)), np.empty((groups, _STRETCH))
    for start in range(0, columns, _STRETCH):
        length = min(_STRETCH, columns - start)
        for b in range(groups):
            n, p, w, counted, out = people[b], shares[b], within[b], copies[b, start:], unbiased[b, start:]
            sizes, diversity = called[b, start:], 0.0
            for i in range(length):
                alleles = 2.0 * sizes[i]
                reciprocal, pairs = 1 / (alleles * (alleles - 1)), counted[i] * (alleles - counted[i])
                per_allele = reciprocal * (alleles - 1)
                n[i], p[i], w[i] = alleles / 2, counted[i] * per_allele, pairs * per_allele / 2
                out[i] = pairs * reciprocal
                diversity += pairs * per_allele**2
            sums.diversity[b] += diversity
            for a in range(b):
                m, q, v, own, other = (
                    people[a],
                    shares[a],
                    within[a],
                    heterozygotes[b, start:],
                    heterozygotes[a, start:],
                )
                gaps = between = whole = 0.0
                for i in range(length):
                    gap = (p[i] - q[i]) ** 2
                    terms = _fst_terms(m[i], n[i], v[i] + w[i], gap, float(own[i]) + float(other[i]))
                    gaps, between, whole = gaps + gap, between + terms[0], whole + terms[1]
                sums.squared_gaps[a, b] += gaps
                sums.fst[a, b] += between
                totals[a, b] += whole
    for b in range(groups):
        for a in range(b):
            sums.fst[a, b] /= totals[a, b]
    return sums, unbiased


@vector_kernel
def locus_moments(unbiased: Values, loci: int, locus_of: NDArray[np.int32] | None) -> Values:
    """Each population's mean and variance of heterozygosity. Without `locus_of`, each column is a whole SNP."""
    moments = np.empty((len(unbiased), 2))
    for group, values in enumerate(unbiased):
        scale = 2.0
        if locus_of is not None:
            by_locus = np.zeros(loci)
            for column, locus in enumerate(locus_of):
                by_locus[locus] += values[column]
            values, scale = by_locus, 1.0
        first = second = 0.0
        for locus in range(loci):
            first, second = first + values[locus], second + values[locus] ** 2
        moments[group, 0], moments[group, 1] = scale * first / loci, scale**2 * (second - first**2 / loci) / (loci - 1)
    return moments
