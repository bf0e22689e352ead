"""Finds close relatives, without mistaking shared ancestry or a shared village for kinship.

Each usual estimator has false relatives of its own. Those that ignore ancestry, such as KING (Manichaikul et al. 2010),
take two first-generation hybrids for siblings. Those that compare people with their own expected allele frequencies,
as PC-Relate (Conomos et al. 2016) does, are fooled by structure that the frequencies miss. So a pair's kinship is the
lower of the two.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Singles, Values
from pymethis.evidence.inspection.observation import Heterozygotes
from pymethis.evidence.inspection.proportions import Fractions, Residuals

_FALSE_ALARMS = 0.05  # the expected number of unrelated pairs, in the whole study, that are taken for relatives
_DISTANT = 0.02  # a kinship below this is not looked into
_LARGEST_FAMILY = 5  # without heterozygotes, more people than this who are all alike are taken for a village
_TRACE = 0.002  # of heterozygosity, so that two people who cannot vary, as at diagnostic sites, are not twins
_LEAST_DIVERSITY = 0.02  # in the weights of sites, so that the rarest alleles do not dominate


def robust_spread(values: Values) -> float:
    """The standard deviation of the bulk of the values, from their median absolute deviation."""
    return 1.4826 * float(np.median(np.abs(values - np.median(values)))) if values.size else 0.0


@dataclass(frozen=True, eq=False)
class Kinship:
    """(people, people) arrays, with 0 on the diagonal.

    Attributes:
        values: About 1/2 for copies, 1/4 for parent and child, and 0 for the unrelated.
        covariances: The same, from the residuals alone. It also counts the drift that two people share.
        errors: The standard deviation of an unrelated pair's estimate.
    """

    values: Singles
    covariances: Singles
    errors: Singles

    @classmethod
    def of(
        cls,
        fractions: Fractions,
        residuals: Residuals,
        shown: Heterozygotes,
        is_outbred: NDArray[np.bool_],
        populations: NDArray[np.intp],
        groups: NDArray[np.intp],
    ) -> Kinship:
        """`is_outbred` marks the diploids whose heterozygosity is that of their population."""
        covariances, errors = _covariances(fractions, residuals, populations, is_outbred)
        errors *= _linkage_factors(covariances, errors, groups)
        values = covariances - _village_levels(covariances, groups)
        people = np.flatnonzero(is_outbred & (covariances.max(axis=0) > _DISTANT))
        pairs = np.ix_(people, people)
        values[pairs] = np.minimum(covariances[pairs], _king(fractions, shown, people))
        np.fill_diagonal(values, 0)
        return cls(values, covariances, errors)

    def thresholds(self, kinship: float) -> Singles:
        """For each pair, `kinship`, or more if their estimate is too noisy for that."""
        pairs = len(self.values) * (len(self.values) - 1) / 2
        return np.maximum(kinship, -NormalDist().inv_cdf(min(_FALSE_ALARMS / pairs, 0.5)) * self.errors)


def fewest_to_drop(related: NDArray[np.bool_], missing: Values) -> list[int]:
    """Choose few people to drop, so that no `related` pair remains. Ties go to those with the most `missing` calls."""
    relatives, dropped = related.sum(axis=1), []
    while relatives.any():
        dropped.append(person := int(np.lexsort((missing, relatives))[-1]))
        relatives -= related[person] & (relatives > 0)
        relatives[person] = 0
    return dropped


def _covariances(
    fractions: Fractions, residuals: Residuals, populations: NDArray[np.intp], is_outbred: NDArray[np.bool_]
) -> tuple[Singles, Singles]:
    """The residuals' covariances over p(1 - p), and their standard deviations if sites were unlinked."""
    weights = 1 / (fractions.pooled * (1 - fractions.pooled) + _LEAST_DIVERSITY)
    scaled, sites = residuals.values * np.sqrt(weights)[:, None], np.maximum(residuals.is_seen.sum(axis=0), 1)
    is_complete = residuals.is_seen.min(axis=1).sum() == sites.max()
    shared = sites[:, None] if is_complete else np.maximum(residuals.is_seen.T @ residuals.is_seen, 1)
    # Where nobody varies, as at diagnostic sites in pure people, there is no kinship to see.
    scales = np.sqrt(np.maximum(weights @ residuals.diversity / sites, 0.02))
    products = scaled.T @ scaled / shared / np.outer(scales, scales)
    # Subtracting a population's mean leaves known covariances between its people.
    leverage, own = residuals.leverage.clip(0, 0.4).astype(np.float32), products.diagonal()
    kept = 1 - leverage
    usual = (np.bincount(populations, own / kept) / np.bincount(populations))[populations].astype(np.float32)
    variances = ((own - usual * leverage) / (kept - leverage)).clip(own / 2)
    centring = leverage * (variances - usual / 2)
    products += np.equal.outer(populations, populations) * np.add.outer(centring, centring)
    # An early hybrid's genotypes vary less than binomially, since each gamete is mostly of one source.
    kept *= np.sqrt(np.where(is_outbred, 2 * variances, 1).clip(0.6, 1))
    products /= np.outer(kept, kept)
    np.fill_diagonal(products, 0)
    return products, np.sqrt(np.outer(variances / kept, variances / kept) / shared)


def _linkage_factors(covariances: Singles, errors: Singles, groups: NDArray[np.intp]) -> Singles:
    """For each pair, by how much linkage and structure widen the spread of the estimates in their groups."""
    factors = np.ones(len(groups), np.float32)
    for group in np.unique(groups):
        pairs = np.ix_(groups == group, groups == group)
        scores = (covariances[pairs] / np.maximum(errors[pairs], 1e-6))[np.triu(errors[pairs] > 1e-3, 1)]
        factors[groups == group] = max(robust_spread(scores), 1) if len(scores) > 3 else 1
    return np.maximum.outer(factors, factors)


def _village_levels(covariances: Singles, groups: NDArray[np.intp]) -> Singles:
    """For each pair, the covariance that both of them have with more people than a family holds."""
    ranks = np.minimum(_LARGEST_FAMILY, np.bincount(groups)[groups] - 1).clip(1)
    levels = np.sort(covariances, axis=1)[np.arange(len(groups)), -ranks].clip(0)
    return np.maximum.outer(levels, levels)


def _king(fractions: Fractions, shown: Heterozygotes, people: NDArray[np.intp]) -> Singles:
    """KING's kinship: by how much less two people's alleles differ than each one's own two do."""
    values, is_seen = fractions.values[:, people], fractions.is_seen[:, people]
    between = values.T @ (is_seen - values)
    between = (between + between.T) / np.maximum(is_seen.T @ is_seen, 1)
    within = (
        shown.are_shown[:, people].astype(np.float32).T @ is_seen / np.maximum(shown.power[:, people].T @ is_seen, 1)
    )
    return 1 - (2 * between + _TRACE) / (within + within.T + _TRACE)
