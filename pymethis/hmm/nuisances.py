"""Fits what reading could only guess: the error rate, the size of pools, and how mixed panels and sources are."""

from dataclasses import replace
from functools import partial

import numpy as np

from pymethis.evidence.reads.allele_counts import SMALLEST_POOL, AlleleCounts
from pymethis.hmm.chain import Chain
from pymethis.hmm.fitting import ROUGH_TOLERANCE, Fit, excerpt, fit_design, fit_designs, likeliest
from pymethis.hmm.pulse_model import PulseDesign, state_count

_POOLS, _MOST_STATES = [10, 14, 20, 28, 40, 56], 120  # chromosomes that count as independent
_MOST_ERROR, _SETTLED_CONTRAST = 0.05, 0.02
_LEAST_ADMIXTURE, _MOST_ADMIXTURE = 0.05, 0.5  # linkage within a source can mimic less


def with_nuisances_fitted(data: AlleleCounts, design: PulseDesign, contrast: float | None) -> AlleleCounts:
    """The counts with the settings that make a simple `design` likeliest. `contrast` is as in `fit_designs`."""
    if data.guesses_ploidies and (is_pool := (data.ploidies >= SMALLEST_POOL) & ~data.are_genotypes).any():
        sizes = [size for size in _POOLS if state_count(size, len(design.sources)) <= _MOST_STATES] or _POOLS[:1]
        choices = [replace(data, ploidies=np.where(is_pool, size, data.ploidies)) for size in sizes]
        data = max(choices, key=lambda own: _fit(own, design).log_likelihood)
    for source, other in data.inspection.admixed_sources if data.inspection and not data.exact_panels else ():
        data = _with_purer_panel(data, source, other, design)
    return _with_error(data, design, contrast) if data.guesses_errors else data


def with_mixed_sources(data: AlleleCounts, design: PulseDesign) -> AlleleCounts:
    """Let each true source be a mixture of its own panel and the others, where that is clearly likelier.

    The `design` has fixed times, since mixing that is too old to leave tracts cannot be told from a free old pulse.
    """
    if data.exact_panels or design.totals is not None or data.ploidies.min() >= SMALLEST_POOL:
        return data
    part = excerpt(data)
    plain = _fit(part, design)
    for source in np.argsort(-np.bincount(design.sources, plain.model.shares)).tolist():
        if _fit(_with_others(part, source, _LEAST_ADMIXTURE), design).log_likelihood < plain.log_likelihood:
            continue
        fraction = likeliest(partial(_with_others, part, source), plain, (0, _MOST_ADMIXTURE))
        if fraction and fraction >= _LEAST_ADMIXTURE:
            data, part = _with_others(data, source, fraction), _with_others(part, source, fraction)
            plain = _fit(part, design)
    return data


def _with_others(data: AlleleCounts, source: int, fraction: float) -> AlleleCounts:
    return replace(data, mixed=(*data.mixed, (source, fraction)))


def _fit(data: AlleleCounts, design: PulseDesign) -> Fit:
    return fit_design(Chain(data), design, tolerance=ROUGH_TOLERANCE)


def _with_error(data: AlleleCounts, design: PulseDesign, contrast: float | None) -> AlleleCounts:
    """Raise the error rate from its lowest value, as far as the data call for. Too high a rate makes dates young.

    Drifted panels look somewhat like errors, so the contrast and the rate are fitted in turn.
    """
    some, lowest = excerpt(data), float(data.errors[0, 0])

    def at(log_error: float) -> AlleleCounts:
        return replace(some, errors=np.full((1, 2), np.exp(log_error)))

    plain = _fit(some, design)
    if Chain(at(np.log(2 * lowest))).log_likelihood(plain.model) < plain.log_likelihood:
        return data
    for _ in range(3):
        if (log_error := likeliest(at, plain, (np.log(lowest), np.log(_MOST_ERROR)))) is None:
            break
        chain, (plain,) = fit_designs(at(log_error), [design], contrast, tolerance=ROUGH_TOLERANCE)
        was_settled, some = abs(chain.data.contrast - some.contrast) < _SETTLED_CONTRAST, chain.data
        if was_settled:
            break
    return replace(data, errors=some.errors)


def _with_purer_panel(data: AlleleCounts, source: int, other: int, design: PulseDesign) -> AlleleCounts:
    """Take as much of another source's ancestry out of a panel as the admixed people's own tracts call for."""
    part = excerpt(data)
    fraction = likeliest(lambda own: _without(part, source, other, own), _fit(part, design), (0, _MOST_ADMIXTURE))
    return _without(data, source, other, fraction) if fraction and fraction >= _LEAST_ADMIXTURE else data


def _without(data: AlleleCounts, source: int, other: int, fraction: float) -> AlleleCounts:
    laws = data.posterior_panels()
    totals = laws.sum(axis=2, keepdims=True)
    means = laws / totals
    own, posteriors = (means[:, source] - fraction * means[:, other]) / (1 - fraction), laws.copy()
    least = np.minimum(means[:, source], 1 / totals[:, source]) / 2  # no frequency becomes certain
    posteriors[:, source] = np.maximum(own, least) * totals[:, source] * (1 - fraction)
    note = (data.sources[source], data.sources[other], fraction)
    denser = data.denser and _without(data.denser, source, other, fraction)
    return replace(data, posteriors=posteriors, unmixed=(*data.unmixed, note), denser=denser)
