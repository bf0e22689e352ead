"""Finds the people who do not belong: in a source's panel, or in a mixture of the sources."""

import numpy as np
import scipy
from numpy.typing import NDArray

from pymethis.arrays import Singles, Values
from pymethis.evidence.inspection.kinship import robust_spread
from pymethis.evidence.inspection.proportions import Estimate, Fractions, Panels, Residuals, block_sums, jackknife

_FEWEST_TO_COMPARE = 5
_DEVIATIONS, _OWN_DEVIATIONS, _ABOVE_NOISE = 4, 3.5, 1.35
_CLOSE_KIN, _EXPLAINED_BY_KINSHIP = 0.0625, 0.85
_LEAST_ADMIXTURE = 0.1
_LEAST_DRIFT = 0.008  # as an Fst from the person's mixture
_LEAST_OWN_DRIFT = 0.04  # the same from homozygosity alone, which has other causes
_LEAST_MISMATCH = 0.02  # as a fraction of the heterozygosity
_MOST_AXES = 20


def misplaced_in_sources(fractions: Fractions, panels: Panels, ancestry: Estimate) -> NDArray[np.bool_]:
    """Mark those in a panel who have clearly more of another source's ancestry than its median person does.

    A drifted village is also unlike the rest of its panel, and so may seem admixed. It is told apart by its alleles
    differing from the other source's as often as the panel's do, which drift does not change.
    """
    misplaced = np.zeros(panels.members.shape[1], bool)
    for source, members in enumerate(panels.members):
        if members.sum() < 3:
            continue
        excess = ancestry.value[members] - np.median(ancestry.value[members], axis=0)
        is_clear = excess > np.maximum(_LEAST_ADMIXTURE, _DEVIATIONS * ancestry.error[members])
        is_clear[:, source] = False
        if is_clear.any():
            own, is_seen = panels.means[:, [source]], fractions.is_seen[:, members] * panels.is_known[:, None]
            closer = block_sums(1 - 2 * panels.means, (own - fractions.values[:, members]) * is_seen)
            if_pure = block_sums((own - panels.means) * (1 - 2 * panels.means) - 2 * panels.variances, is_seen)
            gain = jackknife(lambda sums: sums, closer)
            gained = gain.value - np.median(gain.value, axis=1, keepdims=True) + 2 * gain.error
            is_clear &= gained.T * np.sign(if_pure.sum(axis=0).T) >= np.abs(if_pure.sum(axis=0).T) * excess / 2
        misplaced[members] = is_clear.any(axis=1)
    return misplaced


def shares_unknown_drift(covariances: Singles, kinships: Singles, homozygosity: Estimate) -> NDArray[np.bool_]:
    """Mark the few people, if any, who have drift that neither the sources nor the others have.

    Ancestry from elsewhere makes its carriers alike, and each of them homozygous. The first two arguments are those of
    `Kinship`. If everyone has such drift, the sample is of several villages, and nobody is marked.
    """
    if (people := len(covariances)) < _FEWEST_TO_COMPARE:
        return np.zeros(people, bool)
    own = np.nan_to_num(homozygosity.value - _median(homozygosity.value))
    errors = np.maximum(homozygosity.error, robust_spread(own[np.isfinite(homozygosity.value)]))
    own[~(own > _OWN_DEVIATIONS * errors)] = 0
    covariances, kinships = np.where(kinships > _CLOSE_KIN, 0, [covariances, kinships])
    noise = 2 * np.sqrt(people) * robust_spread(covariances[np.triu_indices(people, 1)])  # the top eigenvalue of noise
    strengths, axes = scipy.linalg.eigh(
        covariances + np.diag(own), subset_by_index=(max(people - _MOST_AXES, 0), people - 1)
    )
    distances = np.sqrt(axes**2 @ np.where(strengths > _ABOVE_NOISE * noise, strengths, 0))
    is_far = distances > np.median(distances) + max(np.sqrt(_LEAST_DRIFT), 2 * _DEVIATIONS * robust_spread(distances))
    pairs = np.ix_(is_far, is_far)
    are_cousins = kinships[pairs].clip(0).sum() >= _EXPLAINED_BY_KINSHIP * covariances[pairs].clip(0).sum()
    return (is_far & (not are_cousins)) | (own > _LEAST_OWN_DRIFT)


def differs_from_all_sources(
    fractions: Fractions, residuals: Residuals, people: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Mark those of `people` whose alleles differ from their mixture's more often than the others' do.

    That shows ancestry from an outgroup even without heterozygotes, or else very many errors.
    """
    if people.sum() < _FEWEST_TO_COMPARE:
        return np.zeros(people.sum(), bool)
    values, ones = residuals.values[:, people], np.ones(len(residuals.values))
    expected, own = fractions.values[:, people] - values, residuals.leverage[people].astype(np.float32)
    excess = block_sums(ones, values * (1 - 2 * expected))
    found = jackknife(
        lambda one, other: (one / other)[:, 0], excess, 2 * block_sums(ones, residuals.diversity[:, people])
    )
    excess = np.nan_to_num(found.value / np.maximum(1 - own, 0.1) - _median(found.value))
    return excess > np.maximum(_LEAST_MISMATCH, (_DEVIATIONS + 1) * np.maximum(found.error, robust_spread(excess)))


def _median(values: Values) -> float:
    return float(np.median(known)) if len(known := values[np.isfinite(values)]) else 0.0
