"""Finds the haplotypes of a large panel that match each target longest, by a positional Burrows-Wheeler transform.

Haplotypes that are sorted by what follows a place lie beside their longest matches from that place (Durbin 2014).
"""

import numpy as np
from numpy.typing import NDArray

from pymethis.kernels.jit import kernel

STRIDE = 4  # steps from one choice of neighbours to the next


@kernel
def find_neighbours(
    symbols: NDArray[np.uint8], panel: NDArray[np.int32], targets: NDArray[np.int32], out: NDArray[np.uint16]
) -> None:
    """Fill `out`, (strides, 2, targets), with the panel's haplotypes that sort just before and just after each target.

    `symbols` is (steps, haplotypes). `panel`, `targets` and the results are indices into its second axis.
    """
    count = len(panel) + len(targets)
    columns, order, resorted = np.empty(count, np.uint32), np.empty(count, np.uint32), np.empty(count, np.uint32)
    keys, places = np.empty(count, np.uint8), np.empty(256, np.uint32)
    for number in range(count):
        columns[number] = panel[number] if number < len(panel) else targets[number - len(panel)]
        order[number] = number
    for step in range(len(symbols) - 1, -1, -1):
        places[:], row = 0, symbols[step]
        for rank in range(count):
            keys[rank] = key = row[columns[order[rank]]]
            places[key] += 1
        total = 0
        for key in range(len(places)):
            places[key], total = total, total + places[key]
        for rank in range(count):
            resorted[places[keys[rank]]] = order[rank]
            places[keys[rank]] += 1
        order, resorted = resorted, order
        for side in range(2 if step % STRIDE == 0 else 0):
            nearest = columns[0]
            for rank in range(count):
                number = order[count - 1 - rank if side else rank]
                if number < len(panel):
                    nearest = columns[number]
                else:
                    out[step // STRIDE, side, number - len(panel)] = nearest
