"""What is left of the admixed people's allele frequencies, once the nearest mixture of the sources' is taken away."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Values
from pymethis.evidence.genotypes.snps.snp_sample import SnpSample
from pymethis.evidence.genotypes.statistics.bit_counts import count_alleles, unshuffle

_MOST_PEOPLE = 300
_LEAST_DIVERSITY, _LEAST_CALL_RATE = 0.05, 0.05


class GroupResiduals(NamedTuple):
    """The admixed people are dealt into groups, so that each can be scored with residuals that it had no part in.

    Attributes:
        by_group: (groups, loci) residuals.
        dosages: For each group, its (loci, people) genotypes. A missing one is the mixture's mean, and the person's
            others lie further from that to make up for it.
        weights, diversity: Each locus's weight, and p (1 - p). The weighted diversity sums to 1.
        contrasts: (sources - 1, loci) differences of each source's frequencies from the last one's.
        loadings: The same shape. Their weighted product with a person's frequencies is each source's share.
        apparent, size: The `apparent` and `residual` of `Unsampled`.
    """

    by_group: Values
    dosages: list[NDArray[np.float32]]
    weights: Values
    diversity: Values
    contrasts: Values
    loadings: Values
    apparent: Values
    size: float


class MixtureFit:
    """Fits the first `loci` of samples that have the sizes and missing calls of `like`.

    `single_alleles` is as in `Dataset`.
    """

    def __init__(self, like: SnpSample, loci: int, single_alleles: Values | None) -> None:
        self.loci, self._sizes = loci, np.array(like.sizes)
        self._copies = 2.0 * like.called()[:, :loci]
        singles = np.zeros(self._sizes.sum()) if single_alleles is None else single_alleles
        self._alleles = self._copies[:-1] / [[1 + own.mean()] for own in np.split(singles, self._sizes.cumsum())[:-2]]

    def residuals(self, sample: SnpSample, groups: int) -> GroupResiduals:
        frequencies = unshuffle(count_alleles(sample.planes, self._sizes, False))[:, : self.loci] / self._copies
        panels, admixed, first = frequencies[:-1], frequencies[-1], self._sizes[:-1].sum()
        middle = (panels.mean(axis=0) + admixed) / 2
        diversity = middle * (1 - middle)
        weights = 1 / (diversity + _LEAST_DIVERSITY)
        weights /= weights @ diversity
        noise, contrasts = panels * (1 - panels) / (self._alleles - 1) @ weights, panels[:-1] - panels[-1]
        inverse = np.linalg.pinv(contrasts * weights @ contrasts.T - np.diag(noise[:-1]) - noise[-1])
        called = sample.dosages(slice(first, first + _MOST_PEOPLE))[:, : self.loci]
        filled = called.astype(np.float32)
        if not (is_called := called >= 0).all():
            # The admixed people's own mean would carry each person's alleles into the others' residuals.
            mixture = panels[-1] + ((admixed - panels[-1]) * weights @ contrasts.T - noise[-1]) @ inverse @ contrasts
            mixture = 2 * mixture.astype(np.float32)
            rates = np.maximum(is_called.mean(axis=1, keepdims=True, dtype=np.float32), _LEAST_CALL_RATE)
            filled = mixture + (filled - mixture) * is_called / rates
        dosages = [filled[number::groups].T for number in range(groups)]
        offsets = np.array([own.mean(axis=1) / 2 for own in dosages]) - panels[-1]
        shares = (offsets * weights @ contrasts.T - noise[-1]) @ inverse
        by_group, apparent = offsets - shares @ contrasts, np.append(shares.mean(axis=0), 1 - shares.mean(axis=0).sum())
        products = by_group * weights @ by_group.T
        size = products[np.triu_indices(groups, 1)].mean() - apparent**2 @ noise
        return GroupResiduals(
            by_group, dosages, weights, diversity, contrasts, inverse @ contrasts, apparent, float(size)
        )
