"""The statistics of microsatellites that use the alleles' sizes, which are counted in repeats."""

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Values
from pymethis.kernels.jit import kernel
from pymethis.statistics.formulas import ordered_pairs


@kernel
def size_statistics(
    copies: NDArray[np.uint16], loci: NDArray[np.int32], lengths: NDArray[np.int16], motifs: NDArray[np.int64]
) -> Values:
    """From (populations, alleles) copies, and each allele's locus and length; in the order of `statistic_names`."""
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
