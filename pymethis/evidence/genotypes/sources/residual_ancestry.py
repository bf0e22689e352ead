"""Measures the ancestry that the sampled sources leave unexplained, to find a source that has no sample.

The admixed allele frequencies, less the nearest mixture of the sources', point towards any missing source. Drift leaves
such a residual too. But only a source's ancestry comes in tracts, so that a person who has it at one place tends to
have it nearby. The people are split in three, and each third is scored with the other two's residuals, one at each of
the two places. Neither a person's own alleles nor those of one relative can then make the scores agree.
"""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import scipy

from pymethis.arrays import Values
from pymethis.evidence.genotypes.markers import Layout
from pymethis.evidence.genotypes.snps.snp_sample import SnpSample
from pymethis.evidence.genotypes.statistics.bit_counts import count_alleles, unshuffle
from pymethis.evidence.unsampled import Unsampled
from pymethis.io.chromosomes import X
from pymethis.tables.declarations import Statistic, StatisticSet

FEWEST_PEOPLE, _MOST_PEOPLE = 12, 300
_BLOCKS = (1, 2, 4, 8, 16)  # cM; each block is compared with the next but one
_UNLINKED_CELLS = 64
_LEAST_DIVERSITY = 0.05
_AGES = np.geomspace(2, 80, 24)
SURE_Z, TRACE_Z = 4.0, 1.0  # to find a source, and to model one that was declared
_LEAST_COVARIANCE = 3e-6  # that of about 5% from another continent
_OF_DRIFT = 1.15  # in small populations with no missing source, it is from 0.5 to 1.1


class Measures(NamedTuple):
    """What one sample shows. The first axis of the covariances is the scale: `_BLOCKS`, and then the whole genome.

    Attributes:
        apparent, residual: As in `Unsampled`.
        by_person: (scales, people, channels, channels) covariances between two places. The channels are the two scores
            of the residual, and then the ancestry from each source but the last.
        skews: The third moment of the residual's scores at three places.
    """

    apparent: Values
    residual: float
    by_person: Values
    skews: Values


class ResidualAncestry:
    """Measures samples that have the sizes, loci and missing calls of `like`. `single_alleles` is as in `Dataset`."""

    def __init__(self, like: SnpSample, layout: Layout, single_alleles: Values | None) -> None:
        self._loci, self._sizes = like.loci - layout.on_x, np.array(like.sizes)
        autosomes = [cm for name, cm in layout.chromosomes.items() if name != X]
        counts = [np.bincount(cm.astype(np.intp)) for cm in autosomes]
        counts = [np.pad(own, (0, -len(own) % _BLOCKS[-1] + 2 * _BLOCKS[-1])) for own in counts]  # keeps them apart
        cells = np.concatenate(counts) if counts else np.bincount(np.arange(self._loci) * _UNLINKED_CELLS // self._loci)
        self._cell_starts, self.blocks = np.append(0, cells.cumsum()), _BLOCKS if counts else ()
        self._is_in_half = self._cell_starts[1:] <= self._loci / 2
        if len(counts) > 1:
            self._is_in_half = np.repeat(np.arange(len(counts)) % 2 == 0, list(map(len, counts)))
        self._copies = 2.0 * like.called()[:, : self._loci]
        singles = np.zeros(self._sizes.sum()) if single_alleles is None else single_alleles
        self._alleles = self._copies[:-1] / [[1 + own.mean()] for own in np.split(singles, self._sizes.cumsum())[:-2]]

    def measure(self, sample: SnpSample) -> Measures:
        frequencies = unshuffle(count_alleles(sample.planes, self._sizes, False))[:, : self._loci] / self._copies
        panels, admixed, first = frequencies[:-1], frequencies[-1], self._sizes[:-1].sum()
        diversity = (middle := (panels.mean(axis=0) + admixed) / 2) * (1 - middle)
        weights = 1 / (diversity + _LEAST_DIVERSITY)
        weights /= weights @ diversity
        noise, gaps = panels * (1 - panels) / (self._alleles - 1) @ weights, panels[:-1] - panels[-1]
        inverse = np.linalg.pinv(gaps * weights @ gaps.T - np.diag(noise[:-1]) - noise[-1])
        dosages = sample.dosages(slice(first, first + _MOST_PEOPLE))[:, : self._loci]
        thirds = [np.where(own < 0, 2 * admixed.astype(np.float32), own).T for own in (dosages[n::3] for n in range(3))]
        offsets = np.array([own.mean(axis=1) / 2 for own in thirds]) - panels[-1]
        shares = (offsets * weights @ gaps.T - noise[-1]) @ inverse
        residuals, apparent = offsets - shares @ gaps, np.append(shares.mean(axis=0), 1 - shares.mean(axis=0).sum())
        residual = np.mean([one * weights @ other for one, other in combinations(residuals, 2)]) - apparent**2 @ noise
        scores = []
        for number, third in enumerate(thirds):
            channels = np.vstack([np.delete(residuals, number, axis=0), inverse @ gaps]) * weights / 2
            found = np.array([self._by_cell(own) @ third for own in channels])
            scores.append((found - found.mean(axis=2, keepdims=True)) / np.sqrt(1 - 1 / third.shape[1]))
        return Measures(apparent, residual, *self._moments(np.dstack(scores), self._by_cell(weights) @ diversity))

    def _by_cell(self, weights: Values) -> scipy.sparse.csr_array:
        """The matrix that sums loci with these weights in each cell."""
        return scipy.sparse.csr_array((weights.astype(np.float32), np.arange(self._loci), self._cell_starts))

    def _moments(self, scores: Values, sizes: Values) -> tuple[Values, Values]:
        """`by_person` and `skews`, from (channels, cells, people) scores and the weight in each cell."""
        scores = np.ascontiguousarray(scores.transpose(2, 0, 1), np.float32)
        covariances, skews = list[Any](), list[Any]()
        halves = np.array([self._is_in_half, ~self._is_in_half], np.float32).T
        by_half, half_sizes = scores @ halves, sizes @ halves
        for _ in self.blocks:
            covariances.append(scores[..., 2:] @ scores[..., :-2].swapaxes(1, 2) / (sizes[2:] @ sizes[:-2] + 1e-300))
            triples = scores[:, 0, 2:] * scores[:, 1, 1:-1] * scores[:, 0, :-2]
            skews.append(triples.mean(axis=0).sum() / (sizes[2:] * sizes[1:-1] @ sizes[:-2] + 1e-300))
            scores, sizes = scores[..., :-1:2] + scores[..., 1::2], sizes[:-1:2] + sizes[1::2]
        covariances.append(by_half[:, :, None, 0] * by_half[:, None, :, 1] / half_sizes.prod())
        skews.append((by_half[:, :2].sum(axis=2).mean(axis=1) ** 3).mean())
        return (np.array(covariances) + np.swapaxes(covariances, 2, 3)) / 2, np.array(skews)

    def summarize(self, sample: SnpSample) -> Values:
        """The values of `declared`."""
        found = self.measure(sample)
        means = found.by_person.mean(axis=1)
        by_scale = [means[:, 0, 1], _sharing(means, found.by_person.shape[1]), found.skews]
        return np.concatenate([[found.residual], *by_scale, *means[:, :2, 2:].mean(axis=1).T])

    def declared(self, sources: tuple[str, ...]) -> tuple[Statistic, ...]:
        kinds = {"LD": "covariance", "sharing": "likeness between relatives", "skew": "skewness"}
        kinds |= {f"s{number}": f"covariance with {name} ancestry" for number, name in enumerate(sources[:-1], 1)}
        scales = {f"{2 * block}cM": f"at {2 * block} cM" for block in self.blocks} | {"people": "among people"}
        # Resampling people would make relatives of them.
        sets = {StatisticSet.EXTENDED, StatisticSet.DEFAULT}
        return (
            Statistic("unsampled.residual", "the distance of the allele frequencies from any mixture", sets),
            *(
                Statistic(f"unsampled.{kind}.{scale}", f"the {what} of unexplained ancestry {where}", sets)
                for kind, what in kinds.items()
                for scale, where in scales.items()
            ),
        )

    def estimate(self, sample: SnpSample, name: str, *, is_declared: bool) -> Unsampled:
        """What the sample shows of a further source. Its `z` is under SURE_Z if drift or chance could explain that."""
        found = self.measure(sample)
        by_person, people = found.by_person, found.by_person.shape[1]
        own, errors = by_person[:, :, 0, 1].mean(axis=1), by_person[:, :, 0, 1].std(axis=1) / people**0.5 + 1e-300
        distances = np.append(2 * np.array(self.blocks), np.inf) / 100
        curves = [np.column_stack([np.exp(-age * distances), np.ones(len(own))]) / errors[:, None] for age in _AGES]
        amplitudes = min((scipy.optimize.nnls(curve, own / errors) for curve in curves), key=lambda fit: fit[1])[0]
        pooled = np.tensordot(own.clip(0) / errors**2 + 1e-300, by_person, 1)
        crossed = pooled[:, :2, 2:].mean(axis=1)
        crossed = np.column_stack([crossed, -crossed.sum(axis=1)])
        slopes = crossed.mean(axis=0) / (total := max(pooled[:, 0, 1].mean(), 1e-300))
        slope_errors = (crossed - pooled[:, :1, 1] * slopes).std(axis=0) / people**0.5 / total
        z, variance = max(_evidence(own, found.residual) for own in by_person), max(amplitudes.sum(), 1e-12)
        return Unsampled(name, is_declared, z, variance, found.residual, found.apparent, slopes, slope_errors)


def _evidence(by_person: Values, residual: float) -> float:
    """The Z score of the residual's covariance at one scale, beyond what drift and the sampled sources give it.

    A source that has drifted from its stand-in scores too, so the part that follows the sources' ancestry is removed.
    """
    people, means = len(by_person), by_person.mean(axis=0)
    values, axes = np.linalg.eigh(means[2:, 2:])
    noise = by_person[:, 2:, 2:].std(axis=0).max() / people**0.5
    slopes = axes / np.maximum(values, 2 * noise + 1e-300) @ axes.T @ means[2:, :2]
    partial = np.einsum("i,pij,j->p", *(np.append([1, 0], -slopes[:, 0]), by_person, np.append([0, 1], -slopes[:, 1])))
    # Under drift, three people's lineages sometimes meet: a pair's at both places, and a third's at one.
    drift = _OF_DRIFT * max(float(_sharing(means, people)), 0) * max(residual, 0)
    return float((partial.mean() - _LEAST_COVARIANCE - drift) / (partial.std() / people**0.5 + 1e-300))


def _sharing(means: Values, people: int) -> Values:
    """How much two people's haplotypes agree at both places, from (..., channels, channels) mean covariances."""
    return ((means[..., 0, 0] + means[..., 1, 1]) / 2 - means[..., 0, 1]) * people / 3
