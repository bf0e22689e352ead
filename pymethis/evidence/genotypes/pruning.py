"""Finds markers that are linked to others, judging within the sources.

In pooled populations any two markers that tell the sources apart are correlated, linked or not, and pruning
there would discard the most informative ones.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.evidence.genotypes.dataset import Dataset
from pymethis.evidence.genotypes.snps.snp_sample import SnpSample
from pymethis.kernels.jit import vector_kernel

WINDOW_BASES = 1_000_000
WINDOW_MARKERS = 200
_CHANCE_CHI_SQUARE = 15.1  # passed by one pair of unlinked markers in 10,000
_LEAST_COVARIANCE = 1.5  # one person who carries two rare alleles is no evidence of linkage


def effective_r2(data: Dataset, r2: float) -> float:
    """`r2`, or more if the sources are so few that chance alone would often pass it."""
    return max(r2, min(_CHANCE_CHI_SQUARE / (sum(data.sample.sizes[:-1]) - len(data.sources)), 0.99))


def linked_loci(data: Dataset, r2: float) -> NDArray[np.intp]:
    """The loci whose squared correlation with a kept one, earlier and nearby, is above `r2`."""
    chromosomes, positions = pd.factorize(data.sites["chromosome"])[0], data.sites["position"].to_numpy(np.int64)
    order = np.lexsort((positions, chromosomes))
    ends = np.cumsum(data.sample.sizes[:-1])
    return np.flatnonzero(_prune(_source_dosages(data, ends[-1]), ends, order, chromosomes, positions, r2))


def _source_dosages(data: Dataset, people: int) -> NDArray[np.int8]:
    """(loci, people). A microsatellite stands as the allele that varies most within the sources."""
    if isinstance(sample := data.sample, SnpSample):
        dosages = np.empty((sample.loci, people), np.int8)
        for first in range(0, people, 64):
            some = slice(first, min(first + 64, people))
            dosages[:, some] = sample.dosages(some).T
        return dosages
    alleles = sample.alleles()
    shares = alleles.dosages.frequencies()[:-1]
    variances = pd.Series(np.array(sample.sizes[:-1]) @ (shares * (1 - shares)))
    return np.ascontiguousarray(alleles.dosages.dosages(slice(people)).T[variances.groupby(alleles.loci).idxmax()])


@vector_kernel
def _centre(dosages: NDArray[np.int8], ends: NDArray[np.int64], out: NDArray[np.float32]) -> float:
    """Each dosage less its source's mean, and 0 where missing. Returns the sum of squares."""
    start, squares = 0, 0.0
    for end in ends:
        copies = called = 0
        for person in range(start, end):
            copies, called = copies + max(dosages[person], 0), called + (dosages[person] >= 0)
        mean = copies / max(called, 1)
        for person in range(start, end):
            out[person] = dosages[person] - mean if dosages[person] >= 0 else 0.0
            squares += out[person] ** 2
        start = end
    return squares


@vector_kernel
def _prune(
    dosages: NDArray[np.int8],
    ends: NDArray[np.int64],
    order: NDArray[np.intp],
    chromosomes: NDArray[np.intp],
    positions: NDArray[np.int64],
    r2: float,
) -> NDArray[np.bool_]:
    is_linked = np.zeros(len(dosages), np.bool_)
    slots = WINDOW_MARKERS + 1  # a ring of the last kept loci, and the one being judged
    window = np.zeros((slots, (dosages.shape[1] + 63) & -64), np.float32)
    squares, loci, kept = np.zeros(slots), np.zeros(slots, np.intp), 0
    for locus in order:
        own = window[kept % slots]
        own_squares = _centre(dosages[locus], ends, own)
        if own_squares == 0:
            continue
        for earlier in range(kept - 1, max(kept - slots, -1), -1):
            slot = earlier % slots
            if chromosomes[loci[slot]] != chromosomes[locus] or positions[locus] - positions[loci[slot]] > WINDOW_BASES:
                break
            other, products = window[slot], np.float32(0)
            for person in range(len(own)):
                products += own[person] * other[person]
            if products**2 > max(r2 * own_squares * squares[slot], _LEAST_COVARIANCE**2):
                is_linked[locus] = True
                break
        if not is_linked[locus]:
            squares[kept % slots], loci[kept % slots] = own_squares, locus
            kept += 1
    return is_linked
