"""Picks sites that tell the sources apart, and that are not linked to each other within any source.

The model takes alleles to be independent given ancestry. Where they are not, a source's ordinary haplotype can
look like a short tract of another, and short tracts mean old admixture.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pymethis.arrays import Values
from pymethis.errors import PymethisError
from pymethis.kernels.jit import vector_kernel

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


class Divergence:
    """Sums Hudson's Fst between every two sources, over blocks of sites."""

    def __init__(self, sources: int) -> None:
        self._pairs = np.transpose(np.triu_indices(sources, 1))
        self._within, self._between = np.zeros(sources), np.zeros(len(self._pairs))

    def add(self, panels: Values) -> None:
        alleles = panels.sum(axis=2)
        first = panels[:, :, 0] / alleles
        self._within += (2 * first * (1 - first) * alleles / np.maximum(alleles - 1, 1)).sum(axis=0)
        mismatches = first.T @ (1 - first)
        self._between += (mismatches + mismatches.T)[tuple(self._pairs.T)]

    def by_source(self) -> Values:
        """From a common ancestor, such that each pair's Fst is as near as can be to the mean of its two."""
        fst = 1 - self._within[self._pairs].mean(axis=1) / np.maximum(self._between, 1e-300)
        return np.linalg.lstsq(np.eye(len(self._within))[self._pairs].mean(axis=1), fst)[0].clip(*_DIVERGENCE_BOUNDS)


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
    panels, divergence = np.dstack([ones, [alleles.shape[1] for alleles in sources] - ones]), Divergence(len(sources))
    divergence.add(panels)
    merit = differences(panels)
    rows = np.flatnonzero(merit >= min_difference - ROUNDING)
    shares = np.hstack([alleles[rows, ::2].astype(np.float32) + alleles[rows, 1::2] for alleles in sources]) / 2
    sizes = np.array([alleles.shape[1] // 2 for alleles in sources])
    rows = rows[unlinked_sites(shares, sizes, places[rows], merit[rows], max_r2)]
    return Selection(rows, dict(zip(haplotypes, panels[rows].swapaxes(0, 1), strict=True)), divergence.by_source())


def differences(panels: Values) -> Values:
    """Each site's largest difference in frequency between two sources."""
    return np.ptp(panels[:, :, 0] / np.maximum(panels.sum(axis=2), 1), axis=1)


def unlinked_sites(
    shares: NDArray[np.float32], sizes: NDArray[np.int64], centimorgans: Values, merit: Values, r2: float
) -> NDArray[np.bool_]:
    """Keep sites from the best down, unless linked to one already kept.

    `shares` is (sites, the sources' people): each one's share of the first allele, or NaN. It is overwritten.
    """
    if r2 >= 1:
        return np.ones(len(shares), bool)
    ends = np.cumsum(sizes)
    for start, end in zip(ends - sizes, ends, strict=True):
        own = shares[:, start:end]
        own -= np.nanmean(own, axis=1, keepdims=True)
        np.nan_to_num(own, copy=False)
        own /= np.maximum(np.linalg.norm(own, axis=1, keepdims=True), 1e-3)
    limits = np.sqrt(np.maximum(r2, np.minimum(_CHANCE_CHI_SQUARE / np.maximum(sizes - 1, 1), 0.9)))
    return _keep_best_first(shares, ends, limits, centimorgans, np.argsort(-merit, kind="stable"))


@vector_kernel
def _keep_best_first(
    residuals: NDArray[np.float32],
    ends: NDArray[np.int64],
    limits: Values,
    centimorgans: Values,
    order: NDArray[np.intp],
) -> NDArray[np.bool_]:
    is_kept, is_open = np.zeros(len(order), np.bool_), np.ones(len(order), np.bool_)
    lows, highs = (
        np.searchsorted(centimorgans, centimorgans - _WINDOW_CM),
        np.searchsorted(centimorgans, centimorgans + _WINDOW_CM),
    )
    for site in order:
        if not is_open[site]:
            continue
        is_kept[site], is_open[site], own = True, False, residuals[site]
        for other in range(lows[site], highs[site]):
            start, theirs = 0, residuals[other]
            for source, end in enumerate(ends):
                if not is_open[other]:
                    break
                correlation = np.float32(0)
                for person in range(np.uint32(start), np.uint32(end)):
                    correlation += own[person] * theirs[person]
                is_open[other], start = abs(correlation) <= limits[source], end
    return is_kept
