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
_CHANCE_CHI_SQUARE = 2.7  # passed by one pair of unlinked sites in 10
_DIVERGENCE_BOUNDS = (1e-3, 0.5)


class Selection(NamedTuple):
    """The `rows` kept, each source's (rows, 2) counts of alleles 1 and 0, and the sources' `divergences`."""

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
    """The sites of one chromosome that `read_allele_counts` would keep.

    `haplotypes` has each source's (sites, haplotypes) alleles as 0 and 1. They are paired in order into diploids,
    since phase is not used.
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
    divergences = source_divergences(HudsonFst(len(sources)).add(ones / alleles, alleles))
    return Selection(rows, dict(zip(haplotypes, panels[rows].swapaxes(0, 1), strict=True)), divergences)


def source_divergences(fst: HudsonFst) -> Values:
    """Each source's Fst from their common ancestor, within the range that the prior on frequencies can use."""
    return fst.by_population().clip(*_DIVERGENCE_BOUNDS)


def differences(panels: Values) -> Values:
    """Each site's largest difference in frequency between two sources."""
    return np.ptp(panels[:, :, 0] / np.maximum(panels.sum(axis=2), 1), axis=1)


def are_linked_in_a_source(
    dosages: Singles, sizes: NDArray[np.int64], centimorgans: Values, merit: Values, r2: float
) -> NDArray[np.bool_]:
    """Which of one chromosome's sorted sites are linked, within any source, to a better site that is kept."""
    if r2 >= 1:
        return np.zeros(len(dosages), bool)
    limits = np.maximum(r2, np.minimum(_CHANCE_CHI_SQUARE / np.maximum(sizes - 1, 1), 0.9))
    rows = np.arange(len(dosages))
    return are_linked(
        dosages, sizes, SortedSites(rows, np.zeros_like(rows), centimorgans, _WINDOW_CM), limits, merit=merit
    )
