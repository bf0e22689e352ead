"""Finds markers to prune for linkage disequilibrium, which is measured within the sources.

In pooled populations any two markers that tell the sources apart are correlated, linked or not, and pruning
there would discard the most informative ones.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.arrays import Singles, Values
from pymethis.evidence.genotypes.dataset import Dataset
from pymethis.evidence.genotypes.snps.snp_sample import SnpSample
from pymethis.kernels.jit import vector_kernel

type Dosages = NDArray[np.int8] | NDArray[np.float32]

WINDOW_BASES = 1e6
WINDOW_MARKERS = 200
_CHANCE_CHI_SQUARE = 15.1  # exceeded by one pair of unlinked markers in 10,000
_LEAST_COVARIANCE = 1.5  # one person who carries two rare alleles is no evidence of linkage


class SortedSites(NamedTuple):
    """Sites in order along their chromosomes.

    Attributes:
        rows: Each site's row in the array of dosages.
        chromosomes: Each site's chromosome, as a number.
        places: Each site's position, in bases or cM.
        window: The greatest distance at which two sites are compared, in the same unit.
    """

    rows: NDArray[np.intp]
    chromosomes: NDArray[np.intp]
    places: Values
    window: float


def effective_r2(data: Dataset, r2: float) -> float:
    """The limit `r2`, raised if the sources have so few people that unlinked markers would often exceed it."""
    return max(r2, min(_CHANCE_CHI_SQUARE / (sum(data.sample.sizes[:-1]) - len(data.sources)), 0.99))


def linked_loci(data: Dataset, r2: float) -> NDArray[np.intp]:
    """The indices of the loci whose squared correlation with an earlier, nearby, kept locus is above `r2`."""
    chromosomes, positions = pd.factorize(data.sites["chromosome"])[0], data.sites["position"].to_numpy(np.int64)
    rows, sizes = np.lexsort((positions, chromosomes)), np.array(data.sample.sizes[:-1])
    sites = SortedSites(rows, chromosomes[rows], positions[rows].astype(float), WINDOW_BASES)
    dosages = _source_dosages(data, sizes.sum())
    return np.flatnonzero(are_linked(dosages, sizes, sites, r2, least_covariance=_LEAST_COVARIANCE))


def are_linked(
    dosages: Dosages,
    sizes: NDArray[np.int64],
    sites: SortedSites,
    r2: float | Values,
    *,
    merit: Values | None = None,
    least_covariance: float = 1e-3,
) -> NDArray[np.bool_]:
    """Take the sites in turn, and mark each that is linked to a nearby one which was kept.

    Args:
        dosages: (sites, people of the sources) copies of an allele; negative or NaN where the call is missing.
        sizes: The number of people in each source.
        sites: Where the sites are.
        r2: The highest squared correlation allowed: one for all the sources together, or one for each source.
        merit: For each row of `dosages`, a score by which the best are taken first. By default they are taken in
            order of position, which does not favour any kind of site.
        least_covariance: Two sites are linked only if the sum of products of their centred dosages is larger than this.
    """
    ends, limits = np.cumsum(sizes), np.array(r2, float, ndmin=1)
    turns = np.arange(len(sites.rows)) if merit is None else np.argsort(-merit[sites.rows], kind="stable")
    # In order of position, only the last few kept sites are ever compared again.
    slots = WINDOW_MARKERS + 1 if merit is None else len(turns)
    return _prune(dosages, ends, ends[-len(limits) :].copy(), limits, least_covariance, sites, turns, slots)


def _source_dosages(data: Dataset, people: int) -> NDArray[np.int8]:
    """The sources' (loci, people) dosages. A microsatellite is represented by its most variable allele in them."""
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
def _centre(dosages: Dosages, ends: NDArray[np.int64], out: Singles) -> None:
    """Write to `out` each dosage minus its source's mean, or 0 if it is missing. The sources stop at `ends`."""
    start = 0
    for end in ends:
        copies = called = np.float32(0)
        for person in range(np.uint32(start), np.uint32(end)):
            copies += np.float32(dosages[person]) if dosages[person] >= 0 else np.float32(0)
            called += np.float32(dosages[person] >= 0)
        mean = np.float64(copies) / max(float(called), 1.0)
        for person in range(np.uint32(start), np.uint32(end)):
            out[person] = dosages[person] - mean if dosages[person] >= 0 else 0.0
        start = end


@vector_kernel
def _products(one: Singles, other: Singles, start: int, end: int) -> np.float32:
    total = np.float32(0)
    for person in range(np.uint32(start), np.uint32(end)):
        total += one[person] * other[person]
    return total


@vector_kernel
def _prune(
    dosages: Dosages,
    source_ends: NDArray[np.int64],
    group_ends: NDArray[np.int64],
    limits: Values,
    least_covariance: float,
    sites: SortedSites,
    turns: NDArray[np.intp],
    slots: int,
) -> NDArray[np.bool_]:
    """The loop of `are_linked`, which visits the sites in the order `turns`.

    Correlations are computed within each group of people, which is one source or all of them, and compared with that
    group's entry in `limits`. The kept sites' centred dosages are held in a ring buffer of `slots` rows.
    """
    rows, chromosomes, places, window = sites
    bounds = np.zeros(len(group_ends) + 1, np.int64)
    for group in range(len(group_ends)):
        bounds[group + 1] = group_ends[group]
    bounds[-1] = (bounds[-1] + 63) & -64  # padded with zeros, to fill whole vectors
    centred, squares = np.zeros((slots, bounds[-1]), np.float32), np.empty((slots, len(limits)))
    is_linked, slot_of = np.zeros(len(dosages), np.bool_), np.full(len(rows), -1)
    kept, last_kept = 0, 0
    for site in turns:
        slot, varies = kept % slots, False
        own = centred[slot]
        _centre(dosages[rows[site]], source_ends, own)
        for group in range(len(limits)):
            squares[slot, group] = _products(own, own, bounds[group], bounds[group + 1])
            varies |= squares[slot, group] > 0
        linked = False
        for step in (-1, 1):
            compared = 0
            for other in range(site + step, (last_kept + 1 if step > 0 else -1) if varies else site, step):
                if linked or compared == WINDOW_MARKERS:
                    break
                if chromosomes[other] != chromosomes[site] or abs(places[other] - places[site]) > window:
                    break
                theirs = slot_of[other]
                if theirs >= 0:
                    compared += 1
                    for group in range(len(limits)):
                        product = _products(own, centred[theirs], bounds[group], bounds[group + 1])
                        limit = limits[group] * squares[slot, group] * squares[theirs, group]
                        if product**2 > max(limit, least_covariance**2):
                            linked = True
        is_linked[rows[site]] = linked
        if varies and not linked:
            slot_of[site], kept, last_kept = slot, kept + 1, max(last_kept, site)
    return is_linked
