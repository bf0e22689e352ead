"""Fits models of pulses and the contrast by maximum likelihood, judges each date, and runs the block bootstrap."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from pymethis.arrays import Values
from pymethis.errors import PymethisError
from pymethis.evidence.reads.allele_counts import SMALLEST_POOL, AlleleCounts
from pymethis.hmm.chain import Chain, check_states
from pymethis.hmm.pulse_model import PulseDesign, PulseModel
from pymethis.parallel import map_in_threads
from pymethis.streams import generator

type Objective = Callable[[Values], float]

_PROBE = 2e-3
_LONGEST_STEP, _SHORTEST_STEP = 2.0, 1e-5
_MOST_STEPS = 200

MAX_PULSES = 8  # the founder's included
TOLERANCE, ROUGH_TOLERANCE = 1e-4, 0.02  # in log-likelihood
HALF_CHI_SQUARE = 1.92  # the fall in log-likelihood at the ends of a 95% interval
DATED, FIXED, FOUNDER = "dated", "fixed", "founder"
TOO_RECENT, TOO_OLD, FLAT = "at the lower bound", "at the upper bound", "flat likelihood"
TOO_BROKEN = "contigs too short"

_CLIMBS = 2  # starting points to optimise from, if more than one time is free
MOST_LOG_ERROR = 1.0  # a standard error of a log time, past which an interval spans a factor of 50
_BOOTSTRAP_TOLERANCE = 0.01
_NARROW = 0.08  # a standard error, of a log time or a logit

_LOWEST, _NEARLY_1 = 0.2, 0.99  # of the contrast
_EXCERPT_SAMPLES, _EXCERPT_CALLS = 32, 200_000


class Peak(NamedTuple):
    """A maximum that `climb` found: where it is, and the objective's value and curvature there."""

    point: Values
    value: float
    curvature: Values  # minus the second derivatives, at or near the point


def climb(
    objective: Objective, start: Values, bounds: Values, tolerance: float, curvature: Values | None = None
) -> Peak:
    """Maximise `objective` from `start`, until a step would gain less than `tolerance`.

    `bounds` is (2, dimensions), the lower bounds first. A `curvature` known from nearby saves measuring it at first.

    This is Newton's method within bounds. On these likelihoods it needs several times fewer evaluations than a
    quasi-Newton library, and it yields the curvature, which `judge_times` and `bootstrap` reuse.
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
    """Minus the Hessian, by finite differences. `ahead` is the objective's change for one probe along each axis."""
    probes = _PROBE * np.eye(len(point))
    differences = np.diag(ahead + [objective(point - probe) - value for probe in probes])
    for i, j in combinations(range(len(point)), 2):
        differences[i, j] = differences[j, i] = objective(point + probes[i] + probes[j]) - value - ahead[i] - ahead[j]
    return -differences / _PROBE**2


def _step_within(reach: float, slope: Values, curvature: Values) -> Values:
    """Newton's step for the gradient `slope`, damped until it is no longer than `reach`.

    The eigenvalues' signs are ignored, so that the step goes uphill even where the objective is convex.
    """
    strengths, directions = np.linalg.eigh(curvature)
    along, damping = directions.T @ slope, 1e-9
    while np.linalg.norm(step := along / (np.abs(strengths) + damping)) > reach:
        damping *= 1.5
    return directions @ step


@dataclass(frozen=True, eq=False)
class Fit:
    """The maximum-likelihood values of a `PulseDesign`'s free parameters."""

    design: PulseDesign
    peak: Peak

    @property
    def model(self) -> PulseModel:
        return self.design.model(self.peak.point)

    @property
    def log_likelihood(self) -> float:
        return self.peak.value

    @property
    def errors(self) -> Values:
        """The standard error of each coordinate of the peak, from its curvature; infinite at a bound."""
        point, _, curvature = self.peak
        is_inside = (point > self.design.bounds[0] + 1e-3) & (point < self.design.bounds[1] - 1e-3)
        strengths, directions = np.linalg.eigh(curvature[np.ix_(is_inside, is_inside)])
        variances = np.full(len(point), np.inf)
        variances[is_inside] = directions**2 @ (1 / np.maximum(strengths, 1e-9))
        return np.sqrt(variances)


def fit_design(
    chain: Chain,
    design: PulseDesign,
    *,
    hints: Sequence[Values] = (),
    tolerance: float = TOLERANCE,
    workers: int | None = None,
) -> Fit:
    """Maximise the likelihood, starting from the best points among a grid and `hints`. Nothing is random."""
    check_limits(chain.data, design)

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


def check_limits(data: AlleleCounts, design: PulseDesign) -> None:
    if (pulses := len(design.sources)) > MAX_PULSES:
        raise PymethisError(f"A model has at most {MAX_PULSES} pulses, the founder's included, not {pulses}.")
    check_states(data, pulses)


def judge_times(chain: Chain, fit: Fit) -> list[str]:
    """For each pulse, DATED if its time is a usable estimate, or else the reason that it is not."""
    design, (point, value, _), errors = fit.design, fit.peak, fit.errors
    verdicts = [FOUNDER if np.isinf(time) else FIXED for time in design.times]
    for axis, pulse in enumerate(design.free_times):
        at_bounds = [np.where(np.arange(len(point)) == axis, bound, point) for bound in design.bounds]
        is_level = [value - chain.log_likelihood(design.model(other)) < HALF_CHI_SQUARE for other in at_bounds]
        if np.isinf(errors[axis]) and not all(is_level):
            verdicts[pulse] = TOO_RECENT if is_level[0] else TOO_OLD
        else:
            verdicts[pulse] = FLAT if is_level[1] or errors[axis] > MOST_LOG_ERROR else DATED
        if chain.data.is_too_broken_for(fit.model.times[pulse] if verdicts[pulse] == DATED else 0):
            verdicts[pulse] = TOO_BROKEN
    return verdicts


def bootstrap(
    chain: Chain, fit: Fit, ends: NDArray[np.int64], replicates: int, seed: int, workers: int | None
) -> Iterator[PulseModel]:
    """Yield models refitted to blocks of sites drawn with replacement, the same blocks for all samples.

    Blocks stop at the site indices `ends`. Each contributes its likelihood given the sites before it. Treating blocks
    as independent instead would lose the tracts that span them, and centre the replicates away from the estimate.
    A narrow peak is quadratic, so there one step of Newton's method refits a replicate, with no new likelihood.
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
        if steps is not None:
            found = (point + steps @ (weights - 1)).clip(*design.bounds)
        else:
            found = climb(
                lambda other: float(weights @ by_block(other)), point, design.bounds, _BOOTSTRAP_TOLERANCE, curvature
            ).point
        return _matched(design, design.model(found), fit.model)

    steps = None
    if replicates and len(point) and np.linalg.eigvalsh(curvature)[0] > _NARROW**-2:
        steps = np.linalg.solve(curvature, block_scores(chain, fit, ends))
    return map_in_threads(refit, range(replicates if len(point) else 0), workers)


def block_scores(chain: Chain, fit: Fit, ends: NDArray[np.int64]) -> Values:
    """The (parameters, blocks) slopes of the log-likelihood at the estimate, for blocks that stop at `ends`."""
    point, model = fit.peak.point, fit.design.model
    slopes = [
        chain.by_block(model(point + probe), ends) - chain.by_block(model(point - probe), ends)
        for probe in _PROBE * np.eye(len(point))
    ]
    return np.reshape(slopes, (len(point), len(ends))) / (2 * _PROBE)


def _matched(design: PulseDesign, model: PulseModel, estimate: PulseModel) -> PulseModel:
    """Reorder a replicate's interchangeable pulses (free ones of one source) so their times rank as `estimate`'s."""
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
    """Fit each design, and return the chain that was used and the fits.

    The contrast is `given`, or else 1 unless a lower one makes the best design significantly likelier. It is the true
    sources' difference in allele frequency, as a fraction of the panels'. Panels that have drifted differ at the
    chosen sites by more than the true sources did. Alleles that contradict a panel then look like short tracts, and
    so like old admixture.
    """

    def fit_at(contrast: float) -> tuple[Chain, list[Fit]]:
        chain = Chain(replace(data, contrast=contrast))
        return chain, [fit_design(chain, design, tolerance=tolerance, workers=workers) for design in designs]

    if given is not None and not 0 < given <= 1:
        raise PymethisError(f"contrast must be above 0 and at most 1, not {given}.")
    lowest = _lowest_contrast(data)
    if given or data.exact_panels or lowest > _NEARLY_1:
        return fit_at(given or 1)
    part = replace(excerpt(data), contrast=1)
    chain = Chain(part)
    fits = (fit_design(chain, design, tolerance=ROUGH_TOLERANCE, workers=workers) for design in designs)
    best = max(fits, key=lambda fit: fit.log_likelihood)
    if Chain(replace(part, contrast=_NEARLY_1)).log_likelihood(best.model) <= best.log_likelihood:
        return fit_at(1)
    return fit_at(likeliest(lambda contrast: replace(part, contrast=contrast), best, (lowest, 1)) or 1)


def excerpt(data: AlleleCounts) -> AlleleCounts:
    """Enough of the data to fit a nuisance by: some of the samples, and the start of each chromosome."""
    samples = np.linspace(0, len(data.samples) - 1, min(len(data.samples), _EXCERPT_SAMPLES)).astype(np.intp)
    data, share = replace(data, denser=None).of_samples(samples), _EXCERPT_CALLS / len(samples) / len(data.positions)
    if share >= 1:
        return data
    return data.of_sites(np.concatenate([own[: 1 + int(share * len(own))] for own in data.chromosomes.values()]))


def likeliest(vary: Callable[[float], AlleleCounts], plain: Fit, bounds: tuple[float, float]) -> float | None:
    """The value within `bounds` whose counts fit best, with the pulses fitted anew; None if `plain` does as well."""
    design, peak = plain.design, plain.peak

    def loss(value: float) -> float:
        nonlocal peak
        chain = Chain(vary(value))
        if not design.bounds.size:
            return -chain.log_likelihood(plain.model)
        peak = climb(lambda at: chain.log_likelihood(design.model(at)), peak.point, design.bounds, ROUGH_TOLERANCE)
        return -peak.value

    found = scipy.optimize.minimize_scalar(loss, bounds=bounds, options={"xatol": (bounds[1] - bounds[0]) / 40})
    return float(found.x) if -found.fun > plain.log_likelihood + HALF_CHI_SQUARE else None


def _lowest_contrast(data: AlleleCounts) -> float:
    """The lowest contrast that `source_drift` allows.

    At worst all the drift happened in the panels, and added twice `source_drift` to the Fst between them. In a pool, a
    low contrast cannot be told from admixture itself, so none is allowed.
    """
    if data.ploidies.min() >= SMALLEST_POOL:
        return 1
    if data.source_drift is None or data.divergences is None:
        return _LOWEST
    return max(1 - 2 * data.source_drift / data.closest_fst, _LOWEST)
