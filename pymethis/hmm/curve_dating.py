"""Takes the pulses' times from curves of ancestry's covariance, and their shares from the hidden Markov model."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Literal

import numpy as np
import scipy
from numpy.typing import NDArray

from pymethis.arrays import Values
from pymethis.evidence.reads.allele_counts import AlleleCounts
from pymethis.hmm.ancestry_scores import ancestry_curves, usual_gap
from pymethis.hmm.chain import Chain, emission_count
from pymethis.hmm.decay.allele_scores import START, allele_curves, usual_start
from pymethis.hmm.decay.curve_fit import VAGUE, CurveFit
from pymethis.hmm.decay.linkage_decay import LinkageDecay
from pymethis.hmm.fitting import (
    DATED,
    FIXED,
    FLAT,
    FOUNDER,
    MOST_LOG_ERROR,
    TOO_BROKEN,
    TOO_OLD,
    TOO_RECENT,
    Fit,
    Peak,
    block_scores,
    fit_design,
    judge_times,
)
from pymethis.hmm.nuisances import with_mixed_sources
from pymethis.hmm.pulse_model import PulseDesign, PulseModel
from pymethis.parallel import map_in_threads

type Method = Literal["ancestry", "decay", "likelihood"]
type Slots = NDArray[np.intp]

_DISTRUST = 0.5  # the least standard deviation, in log time, of the likelihood's estimate about the truth
_MOST_ROUNDS, _SETTLED = 4, 0.15
_ALLOWANCE = 0.015  # a standard deviation in log time, for what the curves approximate, such as the sites' density
_MOST_ORDERS, _ORDERS_FITTED = 24, 4
_TOLERANCE = 0.005
_OFTEN, _MUCH_OF_VARIANCE = 0.25, 0.2
_MOST_DENSE_EMISSIONS = 250_000_000  # 1 GB


@dataclass(frozen=True, eq=False)
class CurveTimes:
    """Pulses' times, fitted to curves of decay but not yet given to the pulses of any design.

    A slot is an index into `fit.times`. The first are the pulses of `simplest`, oldest first; further pulses follow.

    Attributes:
        simplest: A model with one pulse from each source, from which the curves were made.
        verdicts: What the likelihood said of each of its pulses after the founder, oldest first.
        fit: The fit to the curves. A pulse that cannot be dated has no curve, and keeps the likelihood's time.
    """

    simplest: PulseModel
    verdicts: Sequence[str]
    fit: CurveFit

    @classmethod
    def of(cls, chain: Chain, simplest: Fit, method: Method, leads: Values) -> CurveTimes | None:
        """From the maximum-likelihood fit. None if no pulse can be dated, or if the chromosomes are too short.

        `leads` are the generations by which each sample is older than the youngest.
        """
        model, judged = simplest.model, judge_times(chain, simplest)
        order = model.replacements()[0][1:]
        verdicts = [judged[pulse] for pulse in order]
        if TOO_BROKEN in verdicts:
            return None
        younger = np.where(np.equal(verdicts, FIXED), np.nan, _far_younger(chain.data, model, leads))
        verdicts = [verdict if np.isnan(time) else DATED for verdict, time in zip(verdicts, younger, strict=True)]
        if not len(shown := np.flatnonzero(np.not_equal(verdicts, FLAT))):
            return None
        is_free = np.isin(verdicts, (DATED, TOO_OLD, TOO_RECENT))
        centres = np.log(model.times[order] + leads.mean() * is_free)
        log_times = np.where(np.isnan(younger), centres, np.log(younger))
        bounds = np.where(is_free, np.log(simplest.design.time_bounds)[:, None], centres)
        pattern, found = np.eye(len(order), dtype=bool)[shown], None
        data = chain.data.densest
        distrust = _distrust(simplest)[order]
        if method == "ancestry" and data is not chain.data and emission_count(data) <= _MOST_DENSE_EMISSIONS:
            chain = Chain(data)
        for _ in range(_MOST_ROUNDS if method == "ancestry" else 1):
            guide = _in_same_order(model, np.exp(log_times) - leads.mean())
            oldest = guide.times[order[shown]].max()
            if method == "ancestry":
                curves = ancestry_curves(chain, guide, shown, usual_gap(oldest, len(leads)), leads)
            else:
                curves = allele_curves(data, guide, shown, usual_start(oldest), leads, centred=False)
            if curves is None:
                break
            fit = CurveFit(curves, pattern, log_times, bounds, centres, np.full(len(order), VAGUE), False).refit()
            if method == "ancestry":  # the plain fit is less sharp, but finds the answer from further away
                starts = np.where(pattern[fit.is_clear()].any(axis=0), fit.log_times, log_times)
                spreads = np.maximum(np.abs(starts - centres), distrust)
                fit = replace(fit, log_times=starts, spreads=spreads, is_smooth=True).refit()
            found, moves, log_times = cls(guide, verdicts, fit), fit.log_times - log_times, fit.log_times
            if np.abs(moves).max() < _SETTLED:
                break
        return found

    @property
    def sources(self) -> list[int]:
        """The source of each of `simplest`'s pulses, the founder first."""
        return [self.simplest.sources[pulse] for pulse in self.simplest.replacements()[0]]

    def widened(self, design: PulseDesign) -> CurveTimes:
        """Refit the curves with as many pulses as `design` has, holding the times that it fixes."""
        slots, fit = self._slots(design), self.fit
        while len(fit.log_times) < len(slots):
            fit = fit.with_further_pulse(np.log(design.time_bounds))
        if (is_fixed := np.isfinite(times := design.times[1:])).any():
            bounds = fit.bounds.copy()
            bounds[:, slots[is_fixed]] = np.log(times[is_fixed])
            fit = replace(fit, bounds=bounds).refit(fit.log_times[list(_orders(len(slots)))])
        return replace(self, fit=fit)

    def place(self, chain: Chain, designs: Sequence[PulseDesign], workers: int | None) -> Placement:
        """The likeliest way to give these times to the pulses of one of `designs`, with the shares fitted."""
        totals = np.bincount(self.simplest.sources, self.simplest.shares)
        choices: list[tuple[PulseDesign, Slots]] = []
        for design in designs:
            slots = self._slots(design)[np.isnan(design.times[1:])]
            orders = _orders(len(slots)) if len(design.sources) > len(totals) else [range(len(slots))]
            choices += [(design, slots[list(order)]) for order in orders]
        choices = list({self._key(*choice): choice for choice in reversed(choices)}.values())[::-1]

        def start(choice: tuple[PulseDesign, Slots]) -> Values:
            return choice[0].point(self.fit.times[choice[1]], np.ones(len(choice[0].sources)), totals)

        if len(choices) > _ORDERS_FITTED:
            heights = map_in_threads(lambda own: chain.log_likelihood(own[0].model(start(own))), choices, workers)
            choices = [choices[best] for best in np.argsort(-np.array(list(heights)))[:_ORDERS_FITTED]]

        def fitted(choice: tuple[PulseDesign, Slots]) -> Placement:
            design, slots = choice
            held = _with_times(design, self.fit.times[slots])
            own = chain if (data := with_mixed_sources(chain.data, held)) is chain.data else Chain(data)
            shares = fit_design(own, held, hints=[start(choice)[len(slots) :]], tolerance=_TOLERANCE, workers=workers)
            return Placement(own, self, design, slots, shares)

        def likelier(one: Placement, other: Placement) -> Placement:
            return other if other.shares.log_likelihood > one.shares.log_likelihood + 10 * _TOLERANCE else one

        return reduce(likelier, map(fitted, choices))

    def _slots(self, design: PulseDesign) -> Slots:
        """A slot for each pulse of `design` after its founder, which may have swapped with the oldest of `simplest`."""
        founder, *later = self.sources
        unused = {source: slot for slot, source in enumerate(later)}
        if design.sources[0] != founder:
            unused[founder] = unused.pop(design.sources[0])
        further = itertools.count(len(later))
        return np.array([unused.pop(source) if source in unused else next(further) for source in design.sources[1:]])

    @staticmethod
    def _key(design: PulseDesign, slots: Slots) -> object:
        """What tells choices apart. Pulses of one source are interchangeable unless their shares are fixed."""
        pulses = design.free_times
        kinds = zip(np.take(design.sources, pulses), np.nan_to_num(design.shares[pulses]), slots, strict=True)
        return design.sources[0], frozenset(kinds)


@dataclass(frozen=True, eq=False)
class Placement:
    """Times from curves, given to the pulses of a `design`, and the fit of its `shares` on `chain` at those times.

    `slots` has, for each pulse whose time is free, the index of that time in `times.fit`.
    """

    chain: Chain
    times: CurveTimes
    design: PulseDesign
    slots: Slots
    shares: Fit
    splits: _Splits | None = None

    def as_fit(self, log_times: Values) -> Fit:
        """As a fit of all the parameters. The curvature of the times is from the replicates' `log_times`."""
        point, value, curvature = self.shares.peak
        precisions = np.diag(1 / (log_times[:, self.slots].var(axis=0) + 1e-12))
        whole = np.append(self.times.fit.log_times[self.slots], point)
        return Fit(self.design, Peak(whole, value, scipy.linalg.block_diag(precisions, curvature)))

    def judge(self, log_times: Values) -> list[str]:
        """Each pulse's verdict, given the replicates' (replicates, slots) `log_times`."""
        verdicts = [FOUNDER if np.isinf(time) else FIXED for time in self.design.times]
        low, high = np.log(self.design.time_bounds)
        for pulse, slot in zip(self.design.free_times, self.slots, strict=True):
            drawn = log_times[:, slot]
            if slot < len(self.times.verdicts) and self.times.verdicts[slot] == FLAT:
                verdicts[pulse] = FLAT
            elif np.mean(drawn > high - 1e-3) > _OFTEN:
                verdicts[pulse] = TOO_OLD
            elif np.mean(drawn < low + 1e-3) > _OFTEN:
                verdicts[pulse] = TOO_RECENT
            else:
                verdicts[pulse] = FLAT if drawn.std() > MOST_LOG_ERROR else DATED
        return verdicts

    def replicates(self, log_times: Values, ends: NDArray[np.int64], random: np.random.Generator) -> list[PulseModel]:
        """A model for each row of `log_times`, with shares from the blocks of sites that stop at `ends`, resampled."""
        point, _, curvature = self.shares.peak
        drawn = log_times[:, self.slots] + random.normal(0, _ALLOWANCE, (len(log_times), 1))
        weights = random.multinomial(len(ends), np.full(len(ends), 1 / len(ends)), len(drawn)) - 1
        strengths, directions = np.linalg.eigh(curvature)
        steps = directions / np.maximum(strengths, 1) @ directions.T @ block_scores(self.chain, self.shares, ends)
        points = point + weights @ steps.T
        if self.splits:
            moves = self.splits.moves(drawn - self.times.fit.log_times[self.slots], random)
            points[:, -moves.shape[1] :] = point[-moves.shape[1] :] + moves
        return [self.design.model(own) for own in np.hstack([drawn, points]).clip(*self.design.bounds)]

    def with_splits_from_alleles(self, leads: Values) -> Placement:
        """Divide each source's ancestry among its pulses by their amplitudes in the decay of linkage between alleles.

        The likelihood would give the older pulse too much, since linkage within the sources looks like short tracts.
        """
        chain, design, (point, _, curvature) = self.chain, self.design, self.shares.peak
        count = len(point) - (len(chain.data.sources) - 1) * (design.totals is None)
        if not count or (decay := LinkageDecay.beside(chain.data, self.shares.model, leads)) is None:
            return self
        whole, times = np.append(self.times.fit.log_times[self.slots], point), len(self.slots)

        def misfits(at: Values) -> Values:
            residuals = decay.fit.whitened(decay.expected(design.model(at)) - decay.fit.curves.values)
            return np.append(residuals, (at - whole)[-count:] / VAGUE)

        found = scipy.optimize.least_squares(
            lambda own: misfits(np.append(whole[:-count], own)), whole[-count:], bounds=design.bounds[:, -count:]
        )
        best = np.append(whole[:-count], found.x)
        slopes = scipy.optimize.approx_fprime(best, misfits, 1e-5).reshape(-1, len(best))
        peak = Peak(best[times:], chain.log_likelihood(design.model(best)), curvature)
        splits = _Splits(decay.fit, np.linalg.pinv(slopes[:, -count:]), slopes[:, :times])
        return replace(self, shares=Fit(self.shares.design, peak), splits=splits)


@dataclass(frozen=True, eq=False)
class _Splits:
    """How the logits that divide a source's ancestry among its pulses follow the curves and the times, linearly."""

    fit: CurveFit
    by_misfit: Values
    misfit_by_time: Values

    def moves(self, time_moves: Values, random: np.random.Generator) -> Values:
        """(replicates, logits) changes, for these changes in the log times and the curves' own noise."""
        noise = self.fit.noise(random, count := len(time_moves)).reshape(count, -1)
        noise = np.hstack([noise, random.standard_normal((count, len(self.by_misfit)))])
        return (noise - time_moves @ self.misfit_by_time.T) @ self.by_misfit.T


def _in_same_order(model: PulseModel, times: Values) -> PulseModel:
    """With new `times` for the pulses after the founder, oldest first, raised where they would change the order."""
    found, rising = model.times.copy(), np.maximum.accumulate(times[::-1].clip(0.5))
    found[model.replacements()[0][:0:-1]] = rising * (1 + 1e-6 * np.arange(len(times)))
    return replace(model, times=found)


def _distrust(fit: Fit) -> Values:
    """For each pulse, the standard deviation of the true log time about the likelihood's estimate."""
    errors, free = np.zeros(len(fit.design.sources)), fit.design.free_times
    errors[free] = fit.errors[: len(free)].clip(0, MOST_LOG_ERROR)
    return np.hypot(errors, _DISTRUST)


def _far_younger(data: AlleleCounts, model: PulseModel, leads: Values) -> Values:
    """For each pulse that the likelihood takes to be old, its time by the alleles' curve if that is far less; or NaN.

    Linkage within the sources can mislead the likelihood so much that the gap for its time would not clear it.
    """
    times = model.times[model.replacements()[0][1:]]
    if times.max() * START < 1 or (decay := LinkageDecay.of(data, model, START, leads, centred=True)) is None:
        return np.full(len(times), np.nan)
    is_large = decay.fit.amplitudes.diagonal() * data.ploidies.mean() > _MUCH_OF_VARIANCE
    return np.where(is_large & np.isfinite(decay.log_errors) & (decay.fit.times < times / 2), decay.fit.times, np.nan)


def _orders(count: int) -> list[tuple[int, ...]]:
    """The first few orders of `count` slots: unchanged, then swaps with the newest slot, then larger changes."""

    def moves(order: tuple[int, ...]) -> tuple[int, bool]:
        return sum(place != slot for place, slot in enumerate(order)), order[-1:] == (count - 1,)

    return sorted(itertools.permutations(range(count)), key=moves)[:_MOST_ORDERS]


def _with_times(design: PulseDesign, times: Values) -> PulseDesign:
    held = design.times.copy()
    held[design.free_times] = times
    return replace(design, times=held)
