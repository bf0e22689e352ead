"""Sums of allele frequencies over loci, by population and by pair, and the estimators of Fst that use them.

A locus with many alleles enters as one biallelic column for each allele.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Values
from pymethis.kernels.jit import inline, vector_kernel
from pymethis.kernels.moments import total

type Counts = NDArray[np.uint16]


class FrequencySums(NamedTuple):
    """Summaries of allele frequencies p over all loci.

    Attributes:
        fst: Weir and Cockerham's Fst for each pair of populations, in an upper triangle.
        squared_gaps: The sum of (p - p')^2 for each pair, in an upper triangle.
        diversity: The sum of p(1 - p) in each population.
    """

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
        """Add a block of (loci, populations) frequencies: estimates from `alleles` called alleles, or else exact."""
        unbiased = 1 if alleles is None else alleles / np.maximum(alleles - 1, 1)
        self._within += (2 * frequencies * (1 - frequencies) * unbiased).sum(axis=0)
        mismatches = frequencies.T @ (1 - frequencies)
        self._between += (mismatches + mismatches.T)[tuple(self.pairs.T)]
        return self

    def by_pair(self) -> Values:
        return (self._between - self._within[self.pairs].mean(axis=1)) / np.maximum(self._between, 1e-300)

    def by_population(self) -> Values:
        """Each population's Fst from a common ancestor, by least squares: a pair's Fst is the mean of its two."""
        return np.linalg.lstsq(np.eye(len(self._within))[self.pairs].mean(axis=1), self.by_pair())[0]


@inline
def _fst_terms(one: float, other: float, within: float, squared_gap: float, heterozygous: float) -> tuple[float, float]:
    """Weir and Cockerham's variance between samples of `one` and `other` people, and their total variance.

    `within` is the sum over people of their population's p(1 - p), `squared_gap` is (p - p')^2, and `heterozygous` is
    the number of heterozygotes in both samples. The results are linear in those three, so loci with the same sample
    sizes may be summed first.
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
    """Summarise the allele frequencies of SNPs that have no missing calls.

    Returns the sums, each population's mean and variance of heterozygosity, and each person's expected number of
    heterozygous loci. Alleles are summed as whole numbers, so that a locus without variation adds exactly nothing.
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
    """The sums, and each population's unbiased p(1 - p) in each column, when columns differ in their sample sizes.

    All three arguments are (populations, columns). `copies` and `heterozygotes` may be padded beyond `called`.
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
    """Each population's mean and variance over loci of heterozygosity, from the `unbiased` of `column_sums`.

    `locus_of` gives each column's microsatellite. Without it, each column is a SNP.
    """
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
