"""The statistics `unsampled.*`, which tell simulations with more or less of an unsampled source apart.

They are a quick form of the search for that source: each third of the people is scored with the other two's residuals.
"""

from typing import Any

import numpy as np
import scipy

from pymethis.arrays import Values
from pymethis.evidence.genotypes.markers import Layout
from pymethis.evidence.genotypes.snps.snp_sample import SnpSample
from pymethis.evidence.genotypes.sources.residuals import MixtureFit
from pymethis.io.chromosomes import X
from pymethis.tables.declarations import Statistic, StatisticSet

_BLOCKS = (1, 2, 4, 8, 16)  # cM; each block is compared with the next but one
_UNLINKED_CELLS = 64


class ResidualStatistics:
    """For samples that have the sizes, loci and missing calls of `like`. `single_alleles` is as in `Dataset`."""

    def __init__(self, like: SnpSample, layout: Layout, single_alleles: Values | None) -> None:
        self._loci = like.loci - layout.on_x
        self._fit = MixtureFit(like, self._loci, single_alleles)
        autosomes = [cm for name, cm in layout.chromosomes.items() if name != X]
        counts = [np.bincount(cm.astype(np.intp)) for cm in autosomes]
        counts = [np.pad(own, (0, -len(own) % _BLOCKS[-1] + 2 * _BLOCKS[-1])) for own in counts]  # keeps them apart
        cells = np.concatenate(counts) if counts else np.bincount(np.arange(self._loci) * _UNLINKED_CELLS // self._loci)
        self._cell_starts, self.blocks = np.append(0, cells.cumsum()), _BLOCKS if counts else ()
        self._is_in_half = self._cell_starts[1:] <= self._loci / 2
        if len(counts) > 1:
            self._is_in_half = np.repeat(np.arange(len(counts)) % 2 == 0, list(map(len, counts)))

    def summarize(self, sample: SnpSample) -> Values:
        """The values of `declared`."""
        residuals, scores = self._fit.residuals(sample, 3), []
        for number, third in enumerate(residuals.dosages):
            channels = np.vstack([np.delete(residuals.by_group, number, axis=0), residuals.loadings])
            found = np.array([self._by_cell(own) @ third for own in channels * residuals.weights / 2])
            scores.append((found - found.mean(axis=2, keepdims=True)) / np.sqrt(1 - 1 / third.shape[1]))
        everyone = np.dstack(scores)
        means, skews = self._moments(everyone, self._by_cell(residuals.weights) @ residuals.diversity)
        sharing = ((means[:, 0, 0] + means[:, 1, 1]) / 2 - means[:, 0, 1]) * everyone.shape[2] / 3
        return np.concatenate([[residuals.size], means[:, 0, 1], sharing, skews, *means[:, :2, 2:].mean(axis=1).T])

    def _by_cell(self, weights: Values) -> scipy.sparse.csr_array:
        """The matrix that sums loci with these weights in each cell."""
        return scipy.sparse.csr_array((weights.astype(np.float32), np.arange(self._loci), self._cell_starts))

    def _moments(self, scores: Values, sizes: Values) -> tuple[Values, Values]:
        """The scores' covariances between two places, and the residual's third moment at three, at each scale.

        `scores` is (channels, cells, people): two of the residual, and then the ancestry from each source but the last.
        `sizes` has each cell's weight. The scales are `_BLOCKS`, and then the whole genome.
        """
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
        means = np.mean(covariances, axis=1)
        return (means + means.swapaxes(1, 2)) / 2, np.array(skews)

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
