"""Viterbi's algorithm in integer arithmetic, for many sequences at once.

A score is a scaled log-likelihood shifted left by `bits` bits. The low bits hold the previous state on the best path,
so a single maximum finds both the best score and its back pointer. Ties between previous states go to the highest.
"""

import numpy as np
from numpy.typing import NDArray

from pymethis.kernels.jit import vector_kernel

type Scores = NDArray[np.int32] | NDArray[np.int64]


@vector_kernel
def viterbi(
    scores: Scores,
    steps: Scores,
    index: NDArray[np.int32],
    bits: int,
    path: NDArray[np.integer],
    lanes: tuple[int, ...],
) -> None:
    """Fill `path`, (lanes, sites), with the likeliest states.

    Args:
        scores: (sites + 1, states, lanes): 0 in the first row, and then each site's emission. It is overwritten.
        steps: (tables, to, from) transition scores, each with its `from` state in the low bits.
        index: For each site, which table of `steps` holds the transitions into it.
        bits: How many low bits hold a state.
        path: The result.
        lanes: Any tuple with an item for each sequence, which makes their number a compile-time constant.
    """
    whole, sites, states, width = scores.dtype.type, len(index), scores.shape[1], np.uint64(len(lanes))
    high_bits, best = whole(-1 << bits), np.empty(len(lanes), scores.dtype)
    for site in range(sites):
        table = np.uint32(index[site])
        for state in range(states):
            step = steps[table, state, 0]
            for lane in range(width):
                best[lane] = step
            for other in range(1, states):
                step = steps[table, state, other]
                for lane in range(width):  # relative to the first state's score, so that none overflows
                    lead = whole((scores[site, other, lane] & high_bits) - (scores[site, 0, lane] & high_bits))
                    best[lane] = max(best[lane], whole(lead + step))
            for lane in range(width):
                scores[site + 1, state, lane] += best[lane]
    for lane in range(width):
        best[lane] = 0
        for state in range(1, states):
            best[lane] = state if scores[sites, state, lane] > scores[sites, best[lane], lane] else best[lane]
    for site in range(sites, 0, -1):
        for lane in range(width):
            path[lane, np.uint64(site - 1)] = best[lane]
            best[lane] = scores[site, np.uint32(best[lane]), lane] & ~high_bits
