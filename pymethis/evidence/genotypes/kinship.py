"""Finds close relatives, apart from the likeness that shared ancestry proportions give.

Two unrelated first-generation hybrids are both heterozygous wherever the sources differ, so estimators that
ignore ancestry take them for relatives. Dropping them would erase the very sign of recent admixture. So, as in
PC-Relate (Conomos et al. 2016), kinship is read from what population and ancestry leave unexplained.
"""

from statistics import NormalDist

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.arrays import Values
from pymethis.evidence.genotypes.dataset import Dataset
from pymethis.evidence.genotypes.snps.snp_sample import SnpSample

_MOST_LOCI = 30_000
_LOCI_AT_ONCE = 2048
_FALSE_ALARMS = 0.05  # expected among all the pairs of unrelated people
_MAD_TO_SD = 1.4826


def close_relatives(data: Dataset, kinship: float) -> tuple[list[int], float]:
    """Few people to drop, so that no pair is closer than `kinship`; and the highest threshold that noise forced."""
    estimates, groups = estimate_kinship(data), pd.factorize(data.people["group"])[0]
    pairs = len(groups) * (len(groups) - 1) / 2
    thresholds = np.maximum(kinship, -NormalDist().inv_cdf(min(_FALSE_ALARMS / pairs, 0.5)) * _noise(data, estimates))
    related = estimates > np.maximum.outer(thresholds[groups], thresholds[groups])
    np.fill_diagonal(related, False)
    relatives, missing, dropped = related.sum(axis=1), data.sample.missing_by_person(), []
    while relatives.any():
        person = int(np.lexsort((missing, relatives))[-1])  # the most relatives, then the most gaps, then the last
        dropped.append(person)
        relatives -= related[person] & (relatives > 0)
        relatives[person] = 0
    return dropped, float(thresholds.max())


def estimate_kinship(data: Dataset) -> Values:
    """(people, people): about 1/2 for duplicates, 1/4 for parent and child, and 0 for the unrelated."""
    dosages = _columns(data)
    populations = pd.factorize(data.people["population"])[0]
    members = np.eye(populations.max() + 1, dtype=np.float32)[populations]
    in_source = np.repeat(np.eye(len(data.groups)), data.sample.sizes, axis=0)[:, :-1] / data.sample.sizes[:-1]
    products = np.zeros((len(dosages), len(dosages)))
    for start in range(0, dosages.shape[1], _LOCI_AT_ONCE):
        block = dosages[:, start : start + _LOCI_AT_ONCE].astype(np.float32)
        is_called = block >= 0
        means = members.T @ (block * is_called) / np.maximum(members.T @ is_called, 1)
        block = np.where(is_called, block, means[populations])
        block -= block.mean(axis=0)
        products += block @ block.T

    # An admixed person's ancestry is a linear function of their likeness to each source.
    likeness = products @ (in_source[:, 1:] - in_source[:, :1])
    likeness[: -data.sample.sizes[-1]] = 0
    basis, strengths, _ = np.linalg.svd(np.hstack([members, likeness / max(np.abs(likeness).max(), 1)]), False)
    basis = basis[:, strengths > 1e-9]
    residual = products - basis @ (basis.T @ products)
    residual -= residual @ basis @ basis.T
    # Removing those means leaves a known negative correlation between unrelated people.
    return (_correlations(residual) - _correlations(np.eye(len(basis)) - basis @ basis.T)) / _attenuation(dosages) / 2


def _columns(data: Dataset) -> NDArray[np.int8]:
    sample = data.autosomal
    step = -(-sample.loci // _MOST_LOCI)
    sample = sample.take(np.arange(len(data.people)), sample.sizes, np.arange(0, sample.loci, step))
    return (sample if isinstance(sample, SnpSample) else sample.alleles().dosages).dosages()


def _correlations(products: Values) -> Values:
    scale = np.sqrt(np.maximum(np.diag(products), 1e-9))
    return products / np.outer(scale, scale)


def _attenuation(dosages: NDArray[np.int8]) -> Values:
    """By how much missing genotypes, which were given their population's mean, shrink a correlation."""
    called = np.sqrt(np.maximum((dosages >= 0).mean(axis=1), 0.01))
    return np.outer(called, called)


def _noise(data: Dataset, estimates: Values) -> Values:
    """The standard deviation of an unrelated pair's estimate, in each group."""
    ends = np.cumsum(data.sample.sizes)
    noise = []
    for end, size in zip(ends, data.sample.sizes, strict=True):
        within = estimates[end - size : end, end - size : end][np.triu_indices(size, 1)]
        noise.append(_MAD_TO_SD * np.median(np.abs(within - np.median(within))))
    return np.maximum(noise, 0.5 / np.sqrt(data.sample.loci * (1 if isinstance(data.sample, SnpSample) else 10)))
