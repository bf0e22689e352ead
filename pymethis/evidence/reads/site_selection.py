"""Picks sites that tell the sources apart, and that are not linked to each other within any source.

The model takes alleles to be independent given ancestry. Where they are not, a source's ordinary haplotype can
look like a short tract of another, and short tracts mean old admixture.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pymethis.arrays import Singles, Values
from pymethis.errors import PymethisError
from pymethis.evidence.genotypes.pruning import SortedSites, are_linked
from pymethis.evidence.genotypes.statistics.frequency_sums import HudsonFst

MIN_DIFFERENCE = 0.1
MAX_R2 = 0.05
ROUNDING = 1e-9

_WINDOW_CM = 0.2
_CHANCE_CHI_SQUARE = 2.7  # one pair of unlinked sites in 10 exceeds this
_DIVERGENCE_BOUNDS = (1e-3, 0.5)


class Selection(NamedTuple):
    """The sites that `select_sites` kept.

    Attributes:
        rows: The indices of the kept sites.
        panels: For each source, the counts of alleles 1 and 0 at those sites, (rows, 2).
        divergences: Each source's Fst from the sources' common ancestor, measured on all the sites.
    """

    rows: NDArray[np.intp]
    panels: dict[str, Values]
    divergences: Values


def select_sites(
    haplotypes: Mapping[str, ArrayLike],
    centimorgans: ArrayLike,
    *,
    min_difference: float = MIN_DIFFERENCE,
    max_r2: float = MAX_R2,
) -> Selection:
    """Select sites of one chromosome for dating, from arrays, by the rules of `read_allele_counts`.

    Args:
        haplotypes: For each source, a (sites, haplotypes) array of alleles 0 and 1. Consecutive haplotypes are paired
            into diploids, since phase is not used, so their number must be even.
        centimorgans: The sites' genetic positions, in increasing order.
        min_difference: Keep only sites whose allele frequency differs by at least this between two sources.
        max_r2: Drop a site whose r² with a more informative one within 0.2 cM exceeds this in any source. The limit
            is raised for small panels, and 1 turns the pruning off.

    Example:
        >>> haplotypes = {"Afr": [[1, 1, 1, 1], [0, 1, 0, 1]], "Eur": [[0, 0, 0, 1], [0, 1, 1, 0]]}
        >>> pm.select_sites(haplotypes, centimorgans=[0, 1]).rows.tolist()
        [0]
    """
    sources, places = [np.asarray(alleles) for alleles in haplotypes.values()], np.asarray(centimorgans, float)
    if (
        any(alleles.ndim != 2 or len(alleles) != len(places) or alleles.shape[1] % 2 for alleles in sources)
        or (np.diff(places) < 0).any()
    ):
        raise PymethisError("Each source needs a row for every site, in order of cM, and an even number of haplotypes.")
    ones = np.transpose([alleles.sum(axis=1, dtype=np.int32) for alleles in sources]).astype(float)
    alleles = np.array([[haplotypes.shape[1] for haplotypes in sources]], float)
    panels = np.dstack([ones, alleles - ones])
    merit = differences(panels)
    rows = np.flatnonzero(merit >= min_difference - ROUNDING)
    dosages = np.hstack([own[rows, ::2].astype(np.float32) + own[rows, 1::2] for own in sources])
    rows = rows[~are_linked_in_a_source(dosages, alleles[0].astype(int) // 2, places[rows], merit[rows], max_r2)]
    divergences = usable_divergences(HudsonFst(len(sources)).add(ones / alleles, alleles).by_population())
    return Selection(rows, dict(zip(haplotypes, panels[rows].swapaxes(0, 1), strict=True)), divergences)


def usable_divergences(divergences: Values) -> Values:
    """Bring each source's Fst from their common ancestor within the range that the prior on frequencies can use."""
    return divergences.clip(*_DIVERGENCE_BOUNDS)


def differences(panels: Values) -> Values:
    """Each site's largest difference in frequency between two sources."""
    return np.ptp(panels[:, :, 0] / np.maximum(panels.sum(axis=2), 1), axis=1)


def are_linked_in_a_source(
    dosages: Singles, sizes: NDArray[np.int64], centimorgans: Values, merit: Values, r2: float
) -> NDArray[np.bool_]:
    """Mark which of one chromosome's sorted sites are linked, within any source, to a kept site of higher `merit`.

    `dosages` is (sites, people), with the sources side by side, and `sizes` is the number of people in each source.
    """
    if r2 >= 1:
        return np.zeros(len(dosages), bool)
    limits = np.maximum(r2, np.minimum(_CHANCE_CHI_SQUARE / np.maximum(sizes - 1, 1), 0.9))
    rows = np.arange(len(dosages))
    return are_linked(
        dosages, sizes, SortedSites(rows, np.zeros_like(rows), centimorgans, _WINDOW_CM), limits, merit=merit
    )
