"""Scores each admixed person, in each cell of the genome, with the residual allele frequencies of other people."""

from itertools import pairwise, starmap
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Singles, Values
from pymethis.evidence.genotypes.snps.snp_sample import SnpSample
from pymethis.evidence.genotypes.sources.residuals import GroupResiduals

LOCI_AT_ONCE = 48  # the most that are whitened together
_MOST_OF_PANEL = 80
_RIDGE, _ANCESTRY_PENALTY, _MOST_LEVERAGE = 0.5, 100, 0.8


class CellScores(NamedTuple):
    """Each person's scores in each cell of the genome, about the mean over people.

    Attributes:
        by_group: (cells, groups, people) products with each group's residuals; 0 for the group's own people.
        ancestry: (cells, sources - 1, people) products with the sources' loadings.
        sizes: What a haplotype would score with itself in each cell. They sum to 1.
    """

    by_group: Singles
    ancestry: Singles
    sizes: Values

    def of(self, cells: Any) -> CellScores:
        return CellScores(self.by_group[cells], self.ancestry[cells], self.sizes[cells])

    def total(self) -> CellScores:
        """As one cell."""
        return CellScores(self.by_group.sum(axis=0)[None], self.ancestry.sum(axis=0)[None], self.sizes.sum()[None])


def score_cells(
    sample: SnpSample, residuals: GroupResiduals, starts: NDArray[np.intp], singles: float
) -> tuple[CellScores, float]:
    """The scores of cells that begin at these loci; and a haplotype's score with itself in the residuals' own units."""
    groups, people = len(residuals.dosages), np.hstack(residuals.dosages)
    group_of = np.repeat(np.arange(groups), [own.shape[1] for own in residuals.dosages])
    weights, spreads, plain_spread = _whitened(sample, residuals, starts)
    channels = np.vstack([weights, residuals.loadings * residuals.weights], dtype=np.float32) / 2
    people -= people.mean(axis=1, keepdims=True)
    found: Any = np.array([channels[:, start:end] @ people[start:end] for start, end in pairwise(starts)])
    is_other = np.arange(len(channels))[:, None] != group_of
    found -= (found * is_other).sum(axis=2, keepdims=True) / is_other.sum(axis=1, keepdims=True)
    found *= is_other
    # The groups' means vary as a haplotype does over their number of haplotypes; more with single or missing alleles.
    call_rate = 1 - sample.missing_by_person()[-sample.sizes[-1] :].mean() / sample.loci
    per_haplotype = 2 / (1 / np.bincount(group_of)).mean() / (groups - 1) / (1 + singles) * call_rate
    sizes = per_haplotype * spreads
    total = sizes.sum() + 1e-30
    scores = CellScores(found[:, :groups] / np.float32(total), found[:, groups:], sizes / total)
    return scores, per_haplotype * plain_spread + 1e-30


def _whitened(sample: SnpSample, residuals: GroupResiduals, starts: NDArray[np.intp]) -> tuple[Values, Values, float]:
    """The (groups, loci) weights by which people are scored; and the residuals' spread by cell, and unwhitened.

    In each cell the residuals are whitened by the panels' covariance, which undoes the sources' linkage. Their part
    along the sources' differences is removed, since local ancestry drifts too.
    """
    groups, loci = residuals.by_group.shape
    roots, panels = np.sqrt(residuals.weights * loci).astype(np.float32)[:, None], _deviations(sample, loci)
    members = sum(own.shape[1] for own in panels)
    within, contrasts = np.hstack(panels) * roots * np.float32(2 / members) ** 0.5, residuals.contrasts.T * roots
    parts = zip(panels, sample.sizes, residuals.apparent.tolist(), strict=False)
    offsets = roots * sum(share * _by_group(own, size, groups) for own, size, share in parts)
    left, found, spreads = residuals.by_group.T * roots, np.empty((loci, groups)), np.empty(loci)
    centred = left - left.mean(axis=1, keepdims=True)
    for start, end in pairwise(starts):
        for part in starmap(slice, pairwise(np.linspace(start, end, 1 - (start - end) // LOCI_AT_ONCE, dtype=int))):
            covariance = within[part] @ within[part].T
            ridge = _ANCESTRY_PENALTY * contrasts[part] @ contrasts[part].T + _RIDGE * np.eye(len(covariance))
            precision = np.linalg.inv(covariance + ridge)
            # The panels' own people are fitted better than others would be, and so shrink more.
            leverage = min(np.vdot(precision, covariance) / (members - len(panels) + 1), _MOST_LEVERAGE)
            found[part] = precision @ (left[part] - offsets[part] / (1 - leverage))
            spreads[part] = np.vecdot(centred[part], precision @ centred[part])
    by_cell = np.diff(np.append(0, spreads.cumsum())[starts]).clip(0)
    return (found * roots).T, by_cell, np.vdot(centred, centred) / loci


def _deviations(sample: SnpSample, loci: int) -> list[Singles]:
    """For each source, how some of its people's allele frequencies differ from its own, as (loci, people)."""
    parts, edges = [], np.cumsum([0, *sample.sizes[:-1]])
    for (start, end), frequencies in zip(pairwise(edges), sample.frequencies().astype(np.float32), strict=False):
        dosages = sample.dosages(slice(start, min(end, start + _MOST_OF_PANEL)))
        parts.append(((dosages / np.float32(2) - frequencies) * (dosages >= 0))[:, :loci].T)
    return parts


def _by_group(deviations: Singles, size: int, groups: int) -> Singles:
    """(loci, groups) offsets to the frequencies of a panel of this `size`, that make the groups' errors independent.

    Otherwise one member's alleles would be in both places' residuals, and the source's own linkage would make a score.
    """
    is_member = np.arange(people := deviations.shape[1])[:, None] % groups == np.arange(groups)
    freedom = max(people - np.square(is_member.sum(axis=0)).sum() / people, 1)
    sums = deviations @ is_member.astype(np.float32)
    return (sums - sums.mean(axis=1, keepdims=True)) * np.float32(np.sqrt(groups * (groups - 1) / (size * freedom)))
