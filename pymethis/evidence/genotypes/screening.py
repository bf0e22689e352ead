"""Makes real data fit the model's assumptions: no linkage within the sources, and unrelated people."""

from collections.abc import Mapping
from dataclasses import replace
from statistics import NormalDist

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.arrays import Values
from pymethis.errors import PymethisError
from pymethis.evidence.genotypes.dataset import Dataset
from pymethis.evidence.genotypes.pruning import effective_r2, linked_loci
from pymethis.evidence.genotypes.sites import NOT_VARYING
from pymethis.evidence.genotypes.snps.snp_sample import SnpSample

MAX_R2 = 0.1
MAX_KINSHIP = 0.0884  # midway, on a log scale, between second and third degree
MAX_MISSING = 0.5
KINSHIP_CHECK = "One of each pair with a kinship above"
RELATED = "a close relative of someone else (`max_kinship`)"

_MOST_LOCI = 30_000
_LOCI_AT_ONCE = 2048
_FALSE_ALARMS = 0.05  # the expected number of unrelated pairs, in the whole study, that are taken for relatives
_MAD_TO_SD = 1.4826


def screen(
    data: Dataset, *, max_r2: float = MAX_R2, max_kinship: float = MAX_KINSHIP, max_missing: float = MAX_MISSING
) -> Dataset:
    """Drop poorly called people and loci, close relatives, loci that do not vary, and linked loci.

    `run` does this by default. A limit of 1 turns its check off.

    Args:
        data: The genotypes, as read.
        max_r2: The highest squared correlation, within the sources, between nearby loci.
        max_kinship: The highest kinship between two people; the default drops second-degree relatives and closer.
        max_missing: The highest fraction of missing genotypes, first in a locus and then in a person.

    Returns:
        The data that remain. Their `account()` says what was dropped and why.

    Example:
        >>> screened = pm.screen(data, max_r2=0.2)
        >>> screened.sample.loci < data.sample.loci
        True
    """
    check_limits({"max_r2": max_r2, "max_kinship": max_kinship, "max_missing": max_missing})
    checks = []
    if data.missing_share:
        reason = f"over {100 * max_missing:g}% of the genotypes are missing (`max_missing`)"
        by_locus = 1 - data.sample.called().sum(axis=0) / len(data.people)
        data = data.without(reason, sites=np.flatnonzero(by_locus > max_missing + 1e-12))
        by_person = data.sample.missing_by_person() / data.sample.loci
        data = data.without(reason, people=np.flatnonzero(by_person > max_missing))
    if max_kinship < 1:
        relatives, threshold = close_relatives(data, max_kinship)
        data = data.without(RELATED, people=relatives)
        checks.append(
            f"{KINSHIP_CHECK} {threshold:.3g}, adjusted for ancestry, was dropped"
            + ("; so few markers cannot show more distant relatives." if threshold > max_kinship else ".")
        )
    data = data.without(NOT_VARYING, sites=np.flatnonzero(~data.sample.varies()))
    if max_r2 < 1:
        r2 = effective_r2(data, max_r2)
        data = data.without("linked to a nearby locus (`max_r2`)", sites=linked_loci(data, r2))
        checks.append(f"Loci were pruned to r² ≤ {r2:.2g} with their neighbours, within the sources.")
    return replace(data, checks=(*data.checks, *checks))


def check_limits(limits: Mapping[str, float]) -> None:
    for name, limit in limits.items():
        if not 0 <= limit <= 1:
            raise PymethisError(f"{name} must be from 0 to 1, not {limit}. 1 turns the check off.")


def close_relatives(data: Dataset, kinship: float) -> tuple[list[int], float]:
    """Choose few people to drop, so that no remaining pair is closer than `kinship`.

    A group's threshold is raised if its estimates are too noisy for `kinship`. Returns the people's row numbers and the
    highest threshold that was used.
    """
    estimates, groups = estimate_kinship(data), pd.factorize(data.people["group"])[0]
    pairs = len(groups) * (len(groups) - 1) / 2
    thresholds = np.maximum(kinship, -NormalDist().inv_cdf(min(_FALSE_ALARMS / pairs, 0.5)) * _noise(data, estimates))
    related = estimates > np.maximum.outer(thresholds[groups], thresholds[groups])
    np.fill_diagonal(related, False)
    relatives, missing, dropped = related.sum(axis=1), data.sample.missing_by_person(), []
    while relatives.any():
        person = int(np.lexsort((missing, relatives))[-1])  # most relatives; ties go to most missing calls
        dropped.append(person)
        relatives -= related[person] & (relatives > 0)
        relatives[person] = 0
    return dropped, float(thresholds.max())


def estimate_kinship(data: Dataset) -> Values:
    """(people, people) kinships: about 1/2 for duplicates, 1/4 for parent and child, and 0 for the unrelated.

    Two unrelated first-generation hybrids are both heterozygous wherever the sources differ, so estimators that ignore
    ancestry take them for relatives. Dropping them would erase the very sign of recent admixture. So, as in PC-Relate
    (Conomos et al. 2016), kinship is read from what population and ancestry leave unexplained.
    """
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
    """(people, columns) dosages at evenly thinned autosomal loci. A microsatellite has a column for each allele."""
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
