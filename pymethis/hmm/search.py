"""Newton's method in a box, for a smooth function of a few numbers that is costly to evaluate.

It needs several times fewer evaluations than a quasi-Newton library does on these likelihoods, and leaves the
curvature from which flatness is judged and bootstrap replicates start.
"""

from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np

from pymethis.arrays import Values

type Objective = Callable[[Values], float]

_PROBE = 2e-3
_LONGEST_STEP, _SHORTEST_STEP = 2.0, 1e-5
_MOST_STEPS = 200


class Peak(NamedTuple):
    point: Values
    value: float
    curvature: Values  # minus the second derivatives, at or near the point


def climb(
    objective: Objective, start: Values, bounds: Values, tolerance: float, curvature: Values | None = None
) -> Peak:
    """Go up from `start` until a step would gain less than `tolerance`. `bounds` is (low or high, dimensions)."""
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
