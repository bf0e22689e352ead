"""Draws partners with weights exp(-distance² / 2), exactly, in time that grows with the people and not the pairs.

Choosers who are near each other share a table of proposals, which rejection corrects for each. Weights are
relative to the best partner's, so none underflows however far apart the sexes are.
"""

import numpy as np
from numpy.typing import NDArray

from pymethis.jit import inline, kernel

Points = NDArray[np.float64]
Numbers = NDArray[np.int32]

_CELL = 1.5  # the sum of a cell's sides, in the kernel's standard deviations


@inline
def _group(points: Points, choosers: Numbers) -> tuple[Numbers, Numbers]:
    """Linked lists of the choosers in each cell: the first of each list or -1, and each one's next."""
    slots = 4
    while slots < 2 * len(choosers):
        slots *= 2
    heads, keys, following = np.full(slots, -1, np.int32), np.empty(slots, np.int64), np.empty_like(choosers)
    scale = points.shape[1] / _CELL
    for number, chooser in enumerate(choosers):
        key = 0
        for axis in range(points.shape[1]):
            key = (key + int(np.floor(points[chooser, axis] * scale))) * 0x2545F4914F6CDD1D
        slot = (key >> 40) & (slots - 1)
        while heads[slot] >= 0 and keys[slot] != key:
            slot = (slot + 1) & (slots - 1)
        following[number], heads[slot], keys[slot] = heads[slot], number, key
    return heads[heads >= 0], following


@inline
def _bound_weights(others: Points, centre: Points, reach: Points, weights: Points, cumulative: Points) -> int:
    """Sum up bounds on the weights that anyone within `reach` of `centre` gives. Returns the best partner."""
    weights[:] = 0
    for axis in range(len(centre)):
        for other in range(len(weights)):
            weights[other] -= 0.5 * (others[axis, other] - centre[axis]) ** 2
    best = weights.argmax()
    for axis in range(len(centre)):
        place = others[axis, best]
        for other in range(len(weights)):
            weights[other] += reach[axis] * abs(others[axis, other] - place)
    top, total = weights.max(), 0.0
    for other in range(len(weights)):
        total += np.exp(np.float32(weights[other] - top))
        cumulative[other] = total
    return int(best)


@kernel
def choose_partners(points: Points, choosers: Numbers, partners: Points, random: np.random.Generator) -> Numbers:
    """A row of `partners` for each of the `choosers`, which are rows of `points`."""
    others, chosen = np.ascontiguousarray(partners.T), np.empty_like(choosers)
    weights, cumulative, guide = np.empty(len(partners)), np.empty(len(partners)), np.empty(len(partners), np.int32)
    heads, following = _group(points, choosers)
    centre, reach = np.empty(len(others)), np.empty(len(others))
    for head in heads:
        for axis in range(len(others)):
            number, low, high = head, np.inf, -np.inf
            while number >= 0:
                place = points[choosers[number], axis]
                number, low, high = following[number], min(low, place), max(high, place)
            centre[axis], reach[axis] = (low + high) / 2, (high - low) / 2
        best = _bound_weights(others, centre, reach, weights, cumulative)
        step, found = cumulative[-1] / len(guide), 0
        guide[:] = 0  # for each step of the total weight, the first partner who may hold it
        for other in range(len(guide) - 1):
            guide[min(int(cumulative[other] / step) + 1, len(guide) - 1)] += cumulative[other] < step * (len(guide) - 1)
        for slot in range(len(guide)):
            guide[slot] = found = found + guide[slot]
        number = head
        while number >= 0:
            at = random.random() * len(guide)
            found = guide[int(at)]
            while found < len(guide) - 1 and cumulative[found] <= at * step:
                found += 1
            excess = 0.0
            for axis in range(len(others)):
                gap = others[axis, found] - others[axis, best]
                excess += (points[choosers[number], axis] - centre[axis]) * gap - reach[axis] * abs(gap)
            chance = random.random()
            if chance < 1 + excess or chance < np.exp(excess):
                chosen[number], number = found, following[number]
    return chosen
