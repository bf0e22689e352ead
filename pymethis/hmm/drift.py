"""Fits designs together with the contrast: how much of the panels' difference the true sources had.

Panels that have drifted from the true sources differ at the chosen sites by more than those did. Alleles that
contradict a panel then look like short tracts, and so like old admixture.
"""

from collections.abc import Sequence
from dataclasses import replace

from scipy.optimize import minimize_scalar

from pymethis.errors import PymethisError
from pymethis.hmm.chain import Chain
from pymethis.hmm.counts import AlleleCounts
from pymethis.hmm.design import Design
from pymethis.hmm.fitting import HALF_CHI_SQUARE, TOLERANCE, Fit, fit_design
from pymethis.hmm.search import climb

_LOWEST, _PROBE, _PRECISION = 0.2, 0.99, 0.01


def fit_designs(
    data: AlleleCounts,
    designs: Sequence[Design],
    given: float | None,
    *,
    tolerance: float = TOLERANCE,
    workers: int | None = None,
) -> tuple[Chain, list[Fit]]:
    """Each design's fit, at the `given` contrast, or else at 1 unless the best is significantly likelier below it."""

    def chain_at(contrast: float) -> Chain:
        return Chain(replace(data, contrast=contrast))

    def fit_at(contrast: float) -> tuple[Chain, list[Fit]]:
        chain = chain_at(contrast)
        return chain, [fit_design(chain, design, tolerance=tolerance, workers=workers) for design in designs]

    if given is not None and not 0 < given <= 1:
        raise PymethisError(f"contrast must be above 0 and at most 1, not {given}.")
    if given or data.exact_panels:
        return fit_at(given or 1)
    fits = fit_at(1)[1]  # chains are large, so only one is held at a time
    best = max(fits, key=lambda fit: fit.log_likelihood)

    def loss(contrast: float) -> float:
        chain, design = chain_at(contrast), best.design
        if not design.bounds.size:
            return -chain.log_likelihood(best.model)
        return -climb(lambda at: chain.log_likelihood(design.model(at)), best.peak.point, design.bounds, 0.02).value

    if chain_at(_PROBE).log_likelihood(best.model) > best.log_likelihood:
        found = minimize_scalar(loss, bounds=(_LOWEST, 1), options={"xatol": _PRECISION})
        if -found.fun > best.log_likelihood + HALF_CHI_SQUARE:
            return fit_at(float(found.x))
    return chain_at(1), fits
