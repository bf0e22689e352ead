"""Maximum likelihood for a model of pulses, a judgement of each date, and the block bootstrap."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar

from pymethis.arrays import Values
from pymethis.errors import PymethisError
from pymethis.evidence.reads.allele_counts import AlleleCounts
from pymethis.hmm.chain import Chain
from pymethis.hmm.pulse_model import PulseDesign, PulseModel
from pymethis.parallel import map_in_threads
from pymethis.streams import generator

type Objective = Callable[[Values], float]

_PROBE = 2e-3
_LONGEST_STEP, _SHORTEST_STEP = 2.0, 1e-5
_MOST_STEPS = 200

MAX_PULSES = 8  # the founder's included
TOLERANCE = 1e-4
HALF_CHI_SQUARE = 1.92  # the fall in log-likelihood at the ends of a 95% interval
DATED, FIXED, FOUNDER = "dated", "fixed", "founder"
TOO_RECENT, TOO_OLD, FLAT = "at the lower bound", "at the upper bound", "flat likelihood"

_CLIMBS = 2  # for more than one free time
_MOST_LOG_ERROR = 1.0  # a standard error of a log time, past which an interval spans a factor of 50
_BOOTSTRAP_TOLERANCE = 0.01

_LOWEST, _PROBE, _PRECISION = 0.2, 0.99, 0.01


class Peak(NamedTuple):
    point: Values
    value: float
    curvature: Values  # minus the second derivatives, at or near the point


def climb(
    objective: Objective, start: Values, bounds: Values, tolerance: float, curvature: Values | None = None
) -> Peak:
    """Go up from `start` until a step would gain less than `tolerance`. `bounds` is (low or high, dimensions).

    It is Newton's method in a box, which needs several times fewer evaluations than a quasi-Newton library does on
    these likelihoods, and leaves the curvature from which flatness is judged and bootstrap replicates start.
    """
    point = start.clip(*bounds)
    value, reach, probes = objective(point), _LONGEST_STEP / 2, _PROBE * np.eye(len(point))
    for _ in range(_MOST_STEPS):
        ahead = np.array([objective(point + probe) for probe in probes]) - value
        is_fresh = curvature is None
        known = _measure_curvature(objective, point, value, ahead) if curvature is None else curvature
        slope = ahead / _PROBE + _PROBE * known.diagonal() / 2
        is_free = np.where(slope > 0, point < bounds[1], point > bounds[0])
        while True:
            step = np.zeros(len(point))
            step[is_free] = _step_within(reach, slope[is_free], known[np.ix_(is_free, is_free)])
            step = (point + step).clip(*bounds) - point
            promised = slope @ step - step @ known @ step / 2
            gain = objective(point + step) - value
            if gain > 0 or abs(promised) < tolerance or reach < _SHORTEST_STEP or not is_fresh:
                break
            reach = np.linalg.norm(step) / 4
        if gain > 0:
            point, value = point + step, value + gain
        was_foreseen = 0.8 * promised < gain < 1.2 * promised
        if gain < tolerance and (is_fresh or abs(promised) < tolerance):
            break
        reach = min(2 * reach, _LONGEST_STEP) if gain > promised / 2 else reach
        curvature = known if was_foreseen and np.linalg.norm(step) < _LONGEST_STEP / 4 else None
    return Peak(point, value, known)


def _measure_curvature(objective: Objective, point: Values, value: float, ahead: Values) -> Values:
    probes = _PROBE * np.eye(len(point))
    differences = np.diag(ahead + [objective(point - probe) - value for probe in probes])
    for i, j in combinations(range(len(point)), 2):
        differences[i, j] = differences[j, i] = objective(point + probes[i] + probes[j]) - value - ahead[i] - ahead[j]
    return -differences / _PROBE**2


def _step_within(reach: float, slope: Values, curvature: Values) -> Values:
    """Newton's step, damped until it is short enough. A direction that curves upwards is still climbed."""
    strengths, directions = np.linalg.eigh(curvature)
    along, damping = directions.T @ slope, 1e-9
    while np.linalg.norm(step := along / (np.abs(strengths) + damping)) > reach:
        damping *= 1.5
    return directions @ step


@dataclass(frozen=True, eq=False)
class Fit:
    design: PulseDesign
    peak: Peak

    @property
    def model(self) -> PulseModel:
        return self.design.model(self.peak.point)

    @property
    def log_likelihood(self) -> float:
        return self.peak.value


def fit_design(
    chain: Chain,
    design: PulseDesign,
    *,
    hints: Sequence[Values] = (),
    tolerance: float = TOLERANCE,
    workers: int | None = None,
) -> Fit:
    """Climb from the best points of a grid and of `hints`. Nothing is random."""
    if len(design.sources) > MAX_PULSES:
        raise PymethisError(
            f"A model has at most {MAX_PULSES} pulses, the founder's included, not {len(design.sources)}."
        )

    def objective(point: Values) -> float:
        return chain.log_likelihood(design.model(point))

    if not design.bounds.size:
        return Fit(design, Peak(np.empty(0), objective(np.empty(0)), np.empty((0, 0))))
    starts = [*design.starts(chain.data.rough_proportions() if design.totals is None else design.totals), *hints]
    heights = np.array(list(map_in_threads(objective, starts, workers)))
    best = [
        starts[number] for number in np.argsort(-heights, kind="stable")[: _CLIMBS if len(design.free_times) > 1 else 1]
    ]
    peaks = map_in_threads(lambda start: climb(objective, start, design.bounds, tolerance), best, workers)
    return Fit(design, max(peaks, key=lambda peak: peak.value))


def judge_times(chain: Chain, fit: Fit) -> list[str]:
    """For each pulse, DATED, or why its time is not an estimate."""
    design, (point, value, curvature) = fit.design, fit.peak
    verdicts = [FOUNDER if np.isinf(time) else FIXED for time in design.times]
    is_inside = (point > design.bounds[0] + 1e-3) & (point < design.bounds[1] - 1e-3)
    strengths, directions = np.linalg.eigh(curvature[np.ix_(is_inside, is_inside)])
    variances = np.full(len(point), np.inf)
    variances[is_inside] = directions**2 @ (1 / np.maximum(strengths, 1e-9))
    for axis, pulse in enumerate(design.free_times):
        at_bounds = [np.where(np.arange(len(point)) == axis, bound, point) for bound in design.bounds]
        is_level = [value - chain.log_likelihood(design.model(other)) < HALF_CHI_SQUARE for other in at_bounds]
        if not is_inside[axis] and not all(is_level):
            verdicts[pulse] = TOO_RECENT if is_level[0] else TOO_OLD
        else:
            verdicts[pulse] = FLAT if is_level[1] or variances[axis] > _MOST_LOG_ERROR**2 else DATED
    return verdicts


def bootstrap(
    chain: Chain, fit: Fit, ends: NDArray[np.int64], replicates: int, seed: int, workers: int | None
) -> Iterator[PulseModel]:
    """Refit with the blocks that end at `ends` drawn with replacement, the same for all samples.

    A block counts by its likelihood given the sites before it. Cutting the chain there instead would lose the
    tracts that span blocks, and centre the replicates on another estimate than the data's.
    """
    design, (point, _, curvature) = fit.design, fit.peak
    probed: dict[bytes, Values] = {}  # all replicates start with the same few points

    def by_block(other: Values) -> Values:
        if (key := other.tobytes()) in probed:
            return probed[key]
        values = chain.by_block(design.model(other), ends)
        return probed.setdefault(key, values) if np.count_nonzero(other != point) < 2 else values

    def refit(number: int) -> PulseModel:
        weights = np.bincount(
            generator(seed, "bootstrap", str(number)).integers(len(ends), size=len(ends)), minlength=len(ends)
        )
        found = climb(
            lambda other: float(weights @ by_block(other)), point, design.bounds, _BOOTSTRAP_TOLERANCE, curvature
        )
        return _matched(design, design.model(found.point), fit.model)

    return map_in_threads(refit, range(replicates if len(point) else 0), workers)


def _matched(design: PulseDesign, model: PulseModel, estimate: PulseModel) -> PulseModel:
    """Free pulses of one source can swap places, so put them in the estimate's order of time."""
    order = np.arange(len(model.sources))
    for source in set(model.sources):
        alike = np.flatnonzero(np.equal(model.sources, source) & np.isnan(design.times) & np.isnan(design.shares))
        order[alike[estimate.times[alike].argsort()]] = alike[model.times[alike].argsort()]
    return PulseModel(model.sources, model.times[order], model.shares[order], model.size)


def fit_designs(
    data: AlleleCounts,
    designs: Sequence[PulseDesign],
    given: float | None,
    *,
    tolerance: float = TOLERANCE,
    workers: int | None = None,
) -> tuple[Chain, list[Fit]]:
    """Each design's fit, at the `given` contrast, or else at 1 unless the best is significantly likelier below it.

    The contrast is how much of the panels' difference the true sources had. Panels that have drifted differ at the
    chosen sites by more than the true sources did. Alleles that contradict a panel then look like short tracts, and
    so like old admixture.
    """

    def chain_at(contrast: float) -> Chain:
        return Chain(replace(data, contrast=contrast))

    def fit_at(contrast: float) -> tuple[Chain, list[Fit]]:
        chain = chain_at(contrast)
        return chain, [fit_design(chain, design, tolerance=tolerance, workers=workers) for design in designs]

    if given is not None and not 0 < given <= 1:
        raise PymethisError(f"contrast must be above 0 and at most 1, not {given}.")
    lowest = _lowest_contrast(data)
    if given or data.exact_panels or lowest > _PROBE:
        return fit_at(given or 1)
    fits = fit_at(1)[1]  # chains are large, so only one is held at a time
    best = max(fits, key=lambda fit: fit.log_likelihood)

    def loss(contrast: float) -> float:
        chain, design = chain_at(contrast), best.design
        if not design.bounds.size:
            return -chain.log_likelihood(best.model)
        return -climb(lambda at: chain.log_likelihood(design.model(at)), best.peak.point, design.bounds, 0.02).value

    if chain_at(_PROBE).log_likelihood(best.model) > best.log_likelihood:
        found = minimize_scalar(loss, bounds=(lowest, 1), options={"xatol": _PRECISION})
        if -found.fun > best.log_likelihood + HALF_CHI_SQUARE:
            return fit_at(float(found.x))
    return chain_at(1), fits


def _lowest_contrast(data: AlleleCounts) -> float:
    """At worst all of `source_drift` is on the panels' own branches, and adds twice that to the Fst between them."""
    if data.source_drift is None or data.divergences is None:
        return _LOWEST
    return max(1 - 2 * data.source_drift / data.closest_fst, _LOWEST)
