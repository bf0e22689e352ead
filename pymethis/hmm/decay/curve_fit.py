"""Fits pulses to curves of ancestry's covariance, and tests for a further pulse and for steady flow."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Values
from pymethis.hmm.decay.curves import Curves

PULSES, STEADY_FLOW, CANNOT_TELL = "pulses", "steady flow", "cannot tell"
VAGUE = 2.0  # the spread of a prior on a log time that only keeps a fit from wandering

_STEPS, _PROBE, _SETTLED = 40, 1e-4, 1e-4
_NUGGET = 0.002  # of a smooth curve's variance, as noise of each bin's own
_FURTHER_RATIOS = (0.1, 0.25, 0.5, 2, 4, 10)  # of a further pulse's time to a known one's
_NULL_DRAWS = 2000
_FLOW_STARTS, _FLOW_TILTS, _FLOW_POINTS = np.geomspace(0.5, 20, 120), (0, 1, 2, 4), 200
_SURE = 0.975
_CLEAR = 2.5  # standard errors


@dataclass(frozen=True, eq=False)
class CurveFit:
    """Pulses' times fitted to `curves` by least squares. `refit` finds them.

    Attributes:
        curves: What is fitted.
        pattern: (curves, pulses), whether each pulse shows in each curve, with an amplitude of its own.
        log_times: The estimates.
        bounds: (2, pulses) limits of the log times. Equal limits fix a time.
        centres, spreads: The mean and the standard deviation of a normal prior on each log time.
        is_smooth: Whether the scores were filtered, so that the noise of nearby bins is nearly the same. The squares
            are then generalised to allow for it. If not, they are plain, with a constant fitted too, as in DATES.
        whitening: (curves, bins, bins) matrices that make residuals independent, with a variance near 1.
    """

    curves: Curves
    pattern: NDArray[np.bool_]
    log_times: Values
    bounds: Values
    centres: Values
    spreads: Values
    is_smooth: bool
    whitening: Values | None = None

    @property
    def times(self) -> Values:
        return np.exp(self.log_times)

    @property
    def amplitudes(self) -> Values:
        """The (curves, pulses) covariance that each pulse gives at a distance of 0."""
        return self._solve(self.log_times[None], self._observed[None])[1][0]

    @property
    def fitted(self) -> Values:
        """The (curves, bins) curves of the fitted pulses."""
        shapes = self.amplitudes @ self.curves.decays(self.times)
        if self._has_constant:
            shapes += np.average(self.curves.values - shapes, 1, self.curves.totals, keepdims=True)
        return shapes

    def refit(self, starts: Values | None = None) -> CurveFit:
        """The best fit from any of the (starts, pulses) log times; by default, from `log_times`."""
        fit, starts = self, self.log_times[None] if starts is None else starts
        for amplitudes in (self.pattern.astype(float), None):  # the noise depends on the answer, so go twice
            fit = replace(fit, whitening=fit._whitening(fit.amplitudes if amplitudes is None else amplitudes))
            found, losses = fit._descend(starts, fit._observed[None], fit.centres)
            fit = replace(fit, log_times=found[losses.argmin()])
            starts = fit.log_times[None]
        return fit

    def with_further_pulse(self, bounds: Values) -> CurveFit:
        """The best fit with one more pulse, which may show in every curve, and whose log time is within `bounds`."""
        shown = self.log_times[self.pattern.any(axis=0)]
        wider = replace(
            self,
            pattern=np.pad(self.pattern, ((0, 0), (0, 1)), constant_values=True),
            log_times=np.append(self.log_times, shown.mean() - 1),
            bounds=np.column_stack([self.bounds, bounds]),
            centres=np.append(self.log_times, shown.mean()),
            spreads=np.full(len(self.spreads) + 1, VAGUE),
        )
        starts = [np.append(self.log_times, time + np.log(ratio)) for time in shown for ratio in _FURTHER_RATIOS]
        return wider.refit(np.array(starts))

    def replicates(self, random: np.random.Generator, count: int) -> tuple[Values, list[str]]:
        """Refit to curves with the jackknife's noise added, and to priors with their own.

        Returns the (count, pulses) log times, and for each curve whether PULSES or STEADY_FLOW fits nearly always
        better, or else CANNOT_TELL.
        """
        noise = self.noise(random, count)
        centres = self.centres + self.spreads * random.standard_normal((count, len(self.centres)))
        found = self.refitted_to(observed := self._observed + noise, centres)
        losses = (self._solve(found, observed)[0] ** 2).sum(axis=2)
        is_testable = self.is_clear() & (self.pattern @ (self.bounds[0] < self.bounds[1]))
        wins = np.where(is_testable, (losses < self._flow_losses(observed)).mean(axis=0), 0.5)
        return found, [PULSES if won > _SURE else STEADY_FLOW if won < 1 - _SURE else CANNOT_TELL for won in wins]

    def noise(self, random: np.random.Generator, count: int) -> Values:
        """Draw (count, curves, bins) whitened errors of the curves, from the jackknife."""
        return np.stack([_draw(own, random, count) for own in self._deviations], axis=1)

    def refitted_to(self, observed: Values, centres: Values) -> Values:
        """The log times that fit each of the whitened (fits, curves, bins), starting from the estimates."""
        found = self._descend(self.log_times[None], observed, centres)[0]
        if len(self.pattern) == 1:  # the free pulses of one curve are interchangeable
            free = np.flatnonzero(self.bounds[0] < self.bounds[1])
            found[:, free[self.log_times[free].argsort()]] = np.sort(found[:, free])
        return found

    def whitened(self, values: Values) -> Values:
        """Apply `whitening` to (..., curves, bins)."""
        assert self.whitening is not None
        return np.einsum("cij,...cj->...ci", self.whitening, values, optimize=True)

    def jackknife_errors(self) -> Values:
        """The standard errors of the log times, from leaving out each block of the genome in turn."""
        deviations = self.curves.deviations[0]
        found = self.refitted_to(self._observed - self.whitened(deviations), self.centres)
        return np.sqrt(((found - found.mean(axis=0)) ** 2).sum(axis=0))

    def is_clear(self) -> NDArray[np.bool_]:
        """Whether each curve's amplitude is clearly above 0."""
        shapes = self._observed - self._solve(self.log_times[None], self._observed[None])[0][0]
        errors = [np.linalg.norm(own @ shape) for own, shape in zip(self._deviations, shapes, strict=True)]
        return (shapes * self._observed).sum(axis=1) / (np.array(errors) + 1e-300) > _CLEAR

    def profile(self, pulse: int, log_times: Values) -> Values:
        """The curves' log-likelihood, less its maximum, as one pulse takes each of `log_times`."""
        points = np.where(np.arange(len(self.log_times)) == pulse, log_times[:, None], self.log_times)
        misfits = self._residuals(np.vstack([self.log_times, points]), self._observed[None], self.centres)
        losses = (misfits**2).sum(axis=1)
        return (losses[0] - losses[1:]) / 2

    def further_pulse(self, random: np.random.Generator) -> float:
        """The p-value of the best further pulse, by a score test.

        Its null distribution is from the jackknife, and so has the data's own linkage, panels, relatives and drift.
        """
        scores, nulls = [], []
        for curve, (shows, observed) in enumerate(zip(self.pattern, self._observed, strict=True)):
            times = np.outer(self.times[shows], _FURTHER_RATIOS).ravel()
            times = times[(times > 1) & (times * self.curves.distances[0] < 2)]
            known = np.linalg.qr(self._tangents(curve).T)[0]
            directions = self._shapes(curve, times).T
            directions -= known @ (known.T @ directions)
            options = [self.whitened(units)[:, curve] @ directions for units in self.curves.deviations]
            errors = np.linalg.norm(options[0], axis=0) + 1e-300
            widest = np.max([np.linalg.norm(option, axis=0) for option in options], axis=0) + 1e-300
            scores += list(observed @ directions / widest)
            nulls.append(_draw(options[0] / errors, random, _NULL_DRAWS))
        if not scores:
            return 1.0
        return float((1 + (np.hstack(nulls).max(axis=1) >= max(scores)).sum()) / (1 + _NULL_DRAWS))

    @property
    def _has_constant(self) -> bool:
        return not (self.is_smooth and self.curves.is_levelled)

    @cached_property
    def _observed(self) -> Values:
        return self.whitened(self.curves.values)

    @cached_property
    def _deviations(self) -> list[Values]:
        """For each curve, whitened (units, bins) deviations: of blocks or of people, whichever move its time more."""
        options = [self.whitened(units) for units in self.curves.deviations]
        along = [np.linalg.qr(self._tangents(curve).T)[0][:, -1] for curve in range(len(self.pattern))]
        return [
            max((option[:, curve] for option in options), key=lambda own: np.linalg.norm(own @ direction))
            for curve, direction in enumerate(along)
        ]

    def _shapes(self, curve: int, times: Values) -> Values:
        assert self.whitening is not None
        return self.curves.decays(times) @ self.whitening[curve].T

    def _tangents(self, curve: int) -> Values:
        """The whitened directions in which a curve moves with its pulses' amplitudes, and then with their times."""
        times = self.times[self.pattern[curve]]
        shapes = self._shapes(curve, times)
        return np.vstack([shapes, (self._shapes(curve, times * (1 + _PROBE)) - shapes) / _PROBE])

    def _whitening(self, amplitudes: Values) -> Values:
        matrices = []
        for totals, own, shows in zip(self.curves.totals, amplitudes, self.pattern, strict=True):
            if self.is_smooth:
                heights = own[shows] + 0.01 * own.max() + 1e-30
                noise = _smooth_noise(self.curves.distances, self.times[shows], heights / heights.sum())
                matrix = np.linalg.inv(np.linalg.cholesky(noise))
            else:
                matrix = np.diag(np.sqrt(totals / totals.max()))
            nuisances = [np.ones(len(totals))] * self._has_constant
            nuisances += [self.curves.drifts(self.times[shows]).sum(axis=0)] * math.isnan(self.curves.drift)
            for nuisance in nuisances:
                along = matrix @ nuisance
                matrix = matrix - np.outer(along, along @ matrix) / (along @ along)
            matrices.append(matrix)
        unscaled = replace(self, whitening=np.array(matrices))
        scales = [
            np.linalg.norm(own @ np.linalg.qr(unscaled._tangents(curve).T)[0][:, -1]) + 1e-30
            for curve, own in enumerate(unscaled._deviations)
        ]
        return np.array(matrices) / np.array(scales)[:, None, None]

    def _solve(self, log_times: Values, observed: Values) -> tuple[Values, Values]:
        """The residuals (fits, curves, bins) and amplitudes (fits, curves, pulses) at the best amplitudes."""
        fits = max(len(log_times), len(observed))
        residuals, amplitudes = np.empty((fits, *observed.shape[1:])), np.zeros((fits, *self.pattern.shape))
        for curve, shows in enumerate(self.pattern):
            shapes, values = self._shapes(curve, np.exp(log_times[:, shows])), observed[:, curve, :, None]
            heights = _heights(shapes, values)
            if heights.min() < 0:  # no amplitude is negative, so fit again without those pulses
                heights = _heights(shapes * (heights > 0), values).clip(0)
            residuals[:, curve], amplitudes[:, curve, shows] = (values - shapes.mT @ heights)[..., 0], heights[..., 0]
        return residuals, amplitudes

    def _residuals(self, log_times: Values, observed: Values, centres: Values) -> Values:
        misfits = self._solve(log_times, observed)[0]
        priors = np.broadcast_to((log_times - centres) / self.spreads, (len(misfits), len(self.spreads)))
        return np.hstack([misfits.reshape(len(misfits), -1), priors])

    def _descend(self, starts: Values, observed: Values, centres: Values) -> tuple[Values, Values]:
        starts = np.broadcast_to(starts, (max(len(starts), len(observed)), starts.shape[1]))
        return _least_squares(lambda points: self._residuals(points, observed, centres), starts, self.bounds)

    def _flow_losses(self, observed: Values) -> Values:
        """The (fits, curves) least squares of migration that has gone on from some time until today.

        Older migrants' tracts are partly replaced and partly too short to see, so their weight may fall with age.
        """
        assert self.whitening is not None
        losses, shares = [], (np.arange(_FLOW_POINTS) + 0.5) / _FLOW_POINTS
        for curve, (shows, amplitudes) in enumerate(zip(self.pattern, self.amplitudes, strict=True)):
            starts = _FLOW_STARTS * np.average(self.times[shows], weights=amplitudes[shows] + 1e-30)
            mixed = np.exp(-np.outer(_FLOW_TILTS, shares)) @ self.curves.decays(1 + np.outer(starts, shares))
            shapes = mixed.reshape(-1, mixed.shape[-1]) @ self.whitening[curve].T
            along = observed[:, curve] @ shapes.T / (np.linalg.norm(shapes, axis=1) + 1e-200)
            losses.append((observed[:, curve] ** 2).sum(axis=1) - along.clip(0).max(axis=1) ** 2)
        return np.transpose(losses)


def _heights(shapes: Values, values: Values) -> Values:
    squares = shapes @ shapes.mT
    return np.linalg.solve(squares + np.eye(squares.shape[-1]) * (1e-9 * squares + 1e-200), shapes @ values)


def _draw(deviations: Values, random: np.random.Generator, count: int) -> Values:
    """Draw from Student's distribution with the covariance of the jackknife's (units, values) deviations."""
    freedom = max(len(deviations) - 1, 2)
    factors = np.sqrt(freedom / random.chisquare(freedom, (count, 1)))
    return factors * random.standard_normal((count, len(deviations))) @ deviations


def _smooth_noise(distances: Values, times: Values, heights: Values) -> Values:
    """The covariance of a curve's errors, by Bartlett's formula: the scores' autocovariance convolved with itself."""
    apart, noise = np.abs(distances[:, None] - distances), np.zeros((len(distances),) * 2)
    for one, height in zip(times, heights, strict=True):
        for other, weight in zip(times * 1.0001, height * heights, strict=True):
            noise += weight * (one * np.exp(-other * apart) - other * np.exp(-one * apart)) / (one**2 - other**2)
    return noise * times.max() + _NUGGET / 2 * np.eye(len(distances))


def _least_squares(residuals: Callable[[Values], Values], starts: Values, bounds: Values) -> tuple[Values, Values]:
    """Levenberg and Marquardt's method on many small problems at once, a row each. Returns points and their losses."""
    points, eye = starts.clip(*bounds), np.eye(starts.shape[1])
    misfits, dampings = residuals(points), np.full(len(points), 0.01)
    for _ in range(_STEPS):
        slopes = np.stack([residuals(points + _PROBE * axis) - misfits for axis in eye], axis=1) / _PROBE
        downhill = -(slopes @ misfits[:, :, None])
        is_free = np.where(downhill[..., 0] > 0, points < bounds[1], points > bounds[0])[:, :, None]
        squares = (slopes * is_free) @ (slopes * is_free).mT
        steps = np.linalg.solve(squares + eye * (dampings[:, None, None] * squares + 1e-9), downhill * is_free)
        tried = (points + steps[..., 0].clip(-1, 1)).clip(*bounds)
        if np.abs(tried - points).max() < _SETTLED:
            break
        theirs = residuals(tried)
        is_better = (theirs**2).sum(axis=1) < (misfits**2).sum(axis=1)
        points[is_better], misfits[is_better] = tried[is_better], theirs[is_better]
        dampings *= np.where(is_better, 0.2, 10)
    return points, (misfits**2).sum(axis=1)
