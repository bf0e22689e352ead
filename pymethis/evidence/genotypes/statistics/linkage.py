"""Statistics of scores in windows along chromosomes: the decay of admixture LD, and tracts called from them."""

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Singles, Values
from pymethis.evidence.genotypes.statistics.window_scores import LANES
from pymethis.evidence.tracts.tracts import Columns
from pymethis.kernels.jit import kernel, vector_kernel
from pymethis.kernels.viterbi import viterbi

type Bounds = NDArray[np.int64]

WINDOW_CM = 1.0
DISTANCES = (2, 4, 8, 16, 32, 64, 128)  # windows

_SWITCH_COST = np.float32(3.5)  # in log-likelihood, for each haplotype that changes its source
_STEPS_A_UNIT, _MOST_STEPS = 256, np.float32(1 << 20)
_STATE_BITS = 8
_ALL_LANES = (0,) * LANES


@vector_kernel
def admixture_ld(scores: Singles, information: Singles, bounds: Bounds, people: int) -> Values:
    """The covariance over people of their ancestry at each of the DISTANCES, from (windows, lanes) scores.

    Blocks of half the distance are compared across one between them, so linkage within the sources plays no part.
    """
    sums, weights = np.zeros(len(DISTANCES)), np.zeros(len(DISTANCES))
    blocks, held = np.empty((len(scores), people), np.float32), information.copy()
    for window, block in enumerate(blocks):
        mean = scores[window, :people].sum() / np.float32(people)
        for person in range(people):
            block[person] = scores[window, person] - mean
    for chromosome in range(len(bounds) - 1):
        first, count = bounds[chromosome], bounds[chromosome + 1] - bounds[chromosome]
        for level in range(len(DISTANCES)):
            for at in range(first, first + count - 2):
                one, other, product = blocks[at], blocks[at + 2], np.float32(0)
                for person in range(people):
                    product += one[person] * other[person]
                sums[level], weights[level] = sums[level] + product, weights[level] + held[at] * held[at + 2]
            count //= 2
            for at in range(count):
                one, other, out = blocks[first + 2 * at], blocks[first + 2 * at + 1], blocks[first + at]
                for person in range(people):
                    out[person] = one[person] + other[person]
                held[first + at] = held[first + 2 * at] + held[first + 2 * at + 1]
    return sums / ((people - 1) * weights + 1e-30)


@vector_kernel
def _likeliest_pairs(scores: Singles, skipped: int, costs: Singles, bounds: Bounds) -> NDArray[np.uint8]:
    """(lanes, windows) states on the Viterbi path. The first state scores 0; the others follow `skipped` channels."""
    states, blocks = len(costs), scores.shape[2] // LANES
    longest = 0
    for chromosome in range(len(bounds) - 1):
        longest = max(longest, bounds[chromosome + 1] - bounds[chromosome])
    path, index = np.empty((blocks * LANES, bounds[-1]), np.uint8), np.zeros(longest, np.int32)
    gains, steps = np.zeros((longest + 1, states, LANES), np.int32), np.empty((1, states, states), np.int32)
    for other, state in np.ndindex(states, states):
        steps[0, state, other] = other - (int(costs[other, state] * _STEPS_A_UNIT) << _STATE_BITS)
    for chromosome, block in np.ndindex(len(bounds) - 1, blocks):
        first, stop, offset = bounds[chromosome], bounds[chromosome + 1], np.uint64(block * LANES)
        for window, state in np.ndindex(stop - first, states):
            channel, scale = np.uint64(skipped + state - 1), np.float32(_STEPS_A_UNIT * (state > 0))
            for lane in range(np.uint64(LANES)):
                gain = min(max(scale * scores[first + window, channel, offset + lane], -_MOST_STEPS), _MOST_STEPS)
                gains[window + 1, state, lane] = np.int32(gain) << _STATE_BITS
        viterbi(gains, steps, index[: stop - first], _STATE_BITS, path[block * LANES :, first:stop], _ALL_LANES)
    return path


@kernel
def call_tracts(scores: Singles, skipped: int, bounds: Bounds, sources: int, people: int) -> Columns:
    """Unphased tracts, from the log-likelihoods of pairs of sources, which follow `skipped` channels."""
    pairs = np.array([(low, high) for high in range(sources) for low in range(high + 1)], np.int8)
    costs = np.empty((len(pairs), len(pairs)), np.float32)
    for one, other in np.ndindex(costs.shape):
        (a, b), (c, d) = pairs[one], pairs[other]
        costs[one, other] = _SWITCH_COST * min((a != c) + (b != d), (a != d) + (b != c))
    path = _likeliest_pairs(scores, skipped, costs, bounds)
    flat, room = path.ravel(), 2 * people * len(bounds)
    for at in range(np.uint64(1), np.uint64(people * bounds[-1])):
        room += 2 * (flat[at] != flat[at - np.uint64(1)])
    starts, ends, origins = np.empty(room), np.empty(room), np.empty(room, np.int8)
    firsts, count, changes = (
        np.zeros(2 * people * (len(bounds) - 1) + 1, np.int64),
        0,
        np.empty(bounds[-1] + 1, np.int64),
    )
    for chromosome in range(len(bounds) - 1):
        first, stop = bounds[chromosome], bounds[chromosome + 1]
        for person in range(people):
            changes[0], found = first, 1
            for window in range(np.uint64(first + 1), np.uint64(stop)):
                if path[person, window] != path[person, window - np.uint64(1)]:
                    changes[found], found = window, found + 1
            for side in range(2):
                for change in range(found):
                    source, start = pairs[path[person, changes[change]], side], WINDOW_CM * (changes[change] - first)
                    if not change or source != origins[count - 1]:
                        if change:
                            ends[count - 1] = start
                        starts[count], origins[count], count = start, source, count + 1
                ends[count - 1], firsts[2 * (chromosome * people + person) + side + 1] = (
                    WINDOW_CM * (stop - first),
                    count,
                )
    return firsts, starts[:count], ends[:count], origins[:count]
