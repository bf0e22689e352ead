"""Fits what the first look could only guess: the size of pools, and how admixed the sources' own panels are."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar

from pymethis.evidence.reads.allele_counts import SMALLEST_POOL, AlleleCounts
from pymethis.evidence.reads.site_selection import usable_divergences
from pymethis.hmm.chain import Chain
from pymethis.hmm.fitting import HALF_CHI_SQUARE, climb, fit_design
from pymethis.hmm.pulse_model import PulseDesign, state_count

_POOLS, _MOST_STATES = [10, 14, 20, 28, 40, 56], 120  # chromosomes that count as independent
_MOST, _PRECISION, _TOLERANCE = 0.5, 0.01, 0.02


def with_nuisances_fitted(data: AlleleCounts, design: PulseDesign, workers: int | None) -> AlleleCounts:
    """The counts with the ploidy of pools and the purity of panels that make a simple `design` likeliest."""
    if data.guesses_ploidies and (is_pool := (data.ploidies >= SMALLEST_POOL) & ~data.are_genotypes).any():
        sizes = [size for size in _POOLS if state_count(size, len(design.sources)) <= _MOST_STATES] or _POOLS[:1]
        choices = [replace(data, ploidies=np.where(is_pool, size, data.ploidies)) for size in sizes]
        data = max(
            choices,
            key=lambda own: fit_design(Chain(own), design, tolerance=_TOLERANCE, workers=workers).log_likelihood,
        )
    for source, other in data.inspection.admixed_sources if data.inspection and not data.exact_panels else ():
        data = _unmixed_at_best(data, source, other, design, workers)
    return data


def _unmixed_at_best(
    data: AlleleCounts, source: int, other: int, design: PulseDesign, workers: int | None
) -> AlleleCounts:
    if not design.bounds.size:
        return data
    plain = fit_design(Chain(data), design, tolerance=_TOLERANCE, workers=workers)

    def loss(fraction: float) -> float:
        chain = Chain(_unmixed(data, source, other, fraction))
        return -climb(
            lambda at: chain.log_likelihood(design.model(at)), plain.peak.point, design.bounds, _TOLERANCE
        ).value

    found = minimize_scalar(loss, bounds=(0, _MOST), options={"xatol": _PRECISION})
    return _unmixed(data, source, other, found.x) if -found.fun > plain.log_likelihood + HALF_CHI_SQUARE else data


def _unmixed(data: AlleleCounts, source: int, other: int, fraction: float) -> AlleleCounts:
    """The counts without a `fraction` of one panel's alleles, taken away at another's frequencies."""
    panels, known = data.panels.copy(), data.divergences
    totals = panels.sum(axis=2, keepdims=True)
    panels[:, source] -= fraction * totals[:, source] * panels[:, other] / totals[:, other].clip(1e-9)
    divergences = None if known is None else usable_divergences(known / (1 - fraction) ** 2)
    note = (data.sources[source], data.sources[other], float(fraction))
    return replace(data, panels=panels.clip(0), divergences=divergences, unmixed=(*data.unmixed, note))
