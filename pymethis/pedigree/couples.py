"""Draws partners with weights exp(-distance² / 2) by exact rejection sampling, without weighing every pair.

People are points in the mating kernel's standard coordinates. A chooser is the parent who is drawn first, and who then
picks a partner. Choosers in one cell of a grid use the same table of proposal weights, and rejection corrects it for
each of them. Weights are relative to the nearest partner's, so they do not all underflow when the sexes are far apart.
"""

import numpy as np
from numpy.typing import NDArray

from pymethis.kernels.jit import inline, kernel, vector_kernel

type Points = NDArray[np.float64]
type Numbers = NDArray[np.int32]
type Whole = NDArray[np.int64]

_MOST_PARTNERS = 1 << 16  # so that a partner's index fits in the low 16 bits of a distance
_ROUNDS = 20  # of rejection, after which a chooser gets a table of their own
_CELL = 1.5  # the sum of a cell's sides, in the kernel's standard deviations


@inline
def _group(points: Points) -> tuple[Numbers, Numbers]:
    """Group the choosers by grid cell, as linked lists: each list's first chooser, and each chooser's next or -1."""
    slots = 4
    while slots < 2 * len(points):
        slots *= 2
    heads, keys, following = np.full(slots, -1, np.int32), np.empty(slots, np.int64), np.empty(len(points), np.int32)
    scale = points.shape[1] / _CELL
    for number in range(len(points)):
        key = 0
        for axis in range(points.shape[1]):
            key = (key + int(np.floor(points[number, axis] * scale))) * 0x2545F4914F6CDD1D
        slot = (key >> 40) & (slots - 1)
        while heads[slot] >= 0 and keys[slot] != key:
            slot = (slot + 1) & (slots - 1)
        following[number], heads[slot], keys[slot] = heads[slot], number, key
    return heads[heads >= 0], following


@vector_kernel
def _bound_weights(others: Points, centre: Points, reach: Points, logs: Points, cumulative: Whole) -> int:
    """Fill `cumulative` with running sums of the proposal weights, and return the partner nearest to `centre`.

    `others` is the partners' (axes, partners) coordinates. A proposal weight is an upper bound on that partner's weight
    relative to the nearest partner's, for any chooser within `reach` of `centre` along each axis. `logs` is scratch.
    """
    logs[:] = 1
    for axis in range(len(centre)):
        own, place = others[axis], centre[axis]
        for other in range(len(logs)):
            logs[other] += 0.5 * (own[other] - place) ** 2
    # Positive floats sort as their bits do, and a minimum of integers is vectorised. The low bits carry the index.
    bits, nearest = logs.view(np.int64), 2**63 - 1
    for other in range(len(logs)):
        nearest = min(nearest, bits[other] & -_MOST_PARTNERS | other)
    best = nearest & (_MOST_PARTNERS - 1)
    for axis in range(len(centre)):
        own, place, width = others[axis], others[axis, best], reach[axis]
        for other in range(len(logs)):
            logs[other] -= width * abs(own[other] - place)
    lowest = int(logs[best])
    for other in range(len(logs)):
        lowest = min(lowest, int(logs[other]))
    for other in range(len(logs)):
        cumulative[other] = _weight(lowest - logs[other])
    total = 0
    for other in range(len(logs)):
        cumulative[other] = total = total + cumulative[other]
    return best


@inline
def _weight(log: float) -> int:
    """exp(log) in units of 2^-32. A series and repeated squaring can be vectorised, unlike a call to `exp`."""
    x = max(log, -24.0) / 64
    value = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x / 720)))))
    for _ in range(6):
        value *= value
    return int(value * 2**32)


@kernel
def _search(cumulative: Whole, targets: Whole, found: NDArray[np.uint64]) -> None:
    """Set `found` to the index of the first value in `cumulative` above each target.

    The binary searches advance together, so that the processor can overlap their comparisons.
    """
    found[:], count = 0, len(cumulative)
    while count > 1:
        half, shifted = np.uint64(count >> 1), cumulative[(count >> 1) - 1 :]
        for at in range(len(targets)):
            found[at] += half * np.uint64(shifted[found[at]] <= targets[at])
        count -= count >> 1


@kernel
def _serve(
    waiting: Numbers, places: Points, others: Points, scratch: Points, random: np.random.Generator, out: Numbers
) -> int:
    """Draw a partner into `out` for each chooser in `waiting`, which holds rows of `places`, from one proposal table.

    Returns how many choosers were rejected in every round. Those are moved to the start of `waiting`.
    """
    axes, count, partners = len(others), len(waiting), others.shape[1]
    centre, reach, logs = scratch[0, :axes], scratch[1, :axes], scratch[2, :partners]
    cumulative, targets, found = (
        scratch[3, :partners].view(np.int64),
        scratch[4].view(np.int64),
        scratch[5].view(np.uint64),
    )
    for axis in range(axes):
        low, high = np.inf, -np.inf
        for number in waiting:
            low, high = min(low, places[number, axis]), max(high, places[number, axis])
        centre[axis], reach[axis] = (low + high) / 2, (high - low) / 2
    best = _bound_weights(others, centre, reach, logs, cumulative)
    for _ in range(_ROUNDS):
        for at in range(count):
            targets[at] = int(random.random() * cumulative[-1])
        _search(cumulative, targets[:count], found[:count])
        refused = 0
        for at in range(count):
            number, excess = waiting[at], 0.0
            out[number] = found[at]
            for axis in range(axes):
                gap = others[axis, found[at]] - others[axis, best]
                excess += (places[number, axis] - centre[axis]) * gap - reach[axis] * abs(gap)
            waiting[refused] = number
            refused += random.random() * 2**32 >= _weight(excess)
        if not (count := refused):
            break
    return count


@kernel
def choose_partners(places: Points, partners: Points, random: np.random.Generator) -> Numbers:
    """Draw the index of a row of `partners` for each chooser in `places`. Both are (people, axes) coordinates."""
    others, scratch = np.ascontiguousarray(partners.T), np.empty((6, max(len(places), max(partners.shape))))
    heads, following = _group(places)
    chosen, waiting = np.empty_like(following), np.empty_like(following)
    for head in heads:
        count, number = 0, head
        while number >= 0:
            waiting[count], number, count = number, following[number], count + 1
        for at in range(_serve(waiting[:count], places, others, scratch, random, chosen)):
            _serve(waiting[at : at + 1], places, others, scratch, random, chosen)
    return chosen
