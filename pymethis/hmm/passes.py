"""The forward and backward passes of the hidden Markov model.

Samples of one ploidy have the same transitions, so they are processed in blocks, one sample to a vector lane. If there
are very few, each block is one sample, and the vectors run across the states instead.

`emissions` is (sites, blocks, source states, lanes), and the transition `tables` are (distances, from, to). `index`
gives each site's table, and `classes` each pulse state's source state. `lanes` is a tuple whose length, the number of
lanes, is compiled in. The inline helpers take arrays as memory addresses.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Values
from pymethis.kernels.jit import inline, kernel
from pymethis.kernels.simd import address_of, binary_scale, load_reals, load_singles, no_reals, prefetch, real_at, store

type Emissions = NDArray[np.float32]
type Index = NDArray[np.int32]
type Lanes = tuple[int, ...]
type Classes = NDArray[np.int64] | tuple[int, ...]  # as a tuple, their number is compiled in, and the loops unroll

WIDE = (0,) * 16
_SITES_PER_RESCALING = 4  # no more, since each site can multiply the probabilities by as little as `emissions.FLOOR`
_PREFETCH_BYTES, _PREFETCH_SITES = 2048, 8


@inline
def _advance(table: int, states: int, columns: int, source: int, target: int, lanes: Lanes) -> None:
    """Multiply the state probabilities at `source` by a transition table, and store them at `target`.

    If `columns` differs from `states`, the table's rows are padded to whole vectors.
    """
    width, columns = 8 * len(lanes), columns if len(lanes) == 1 else states
    if len(lanes) == 1 and columns != states:
        for column in range(0, columns, len(WIDE)):
            across = no_reals(WIDE)
            for state in range(states):
                across = across + load_reals(table + 8 * (state * columns + column), WIDE) * real_at(source + 8 * state)
            store(target + 8 * column, across)
        return
    for column in range(np.uint32(states)):
        total = load_reals(source, lanes) * real_at(table + 8 * column)
        for state in range(np.uint32(1), np.uint32(states)):
            total = total + load_reals(source + width * state, lanes) * real_at(table + 8 * (state * columns + column))
        store(target + width * column, total)


@inline
def _emit(emissions: int, classes: Classes, source: int, target: int, lanes: Lanes) -> Any:
    """Multiply the probabilities at `source` by the emissions, store them at `target`, and return their sum."""
    width, total = 8 * len(lanes), no_reals(lanes)
    for state in range(len(classes)):
        value = load_reals(source + width * state, lanes) * load_singles(emissions + width // 2 * classes[state], lanes)
        store(target + width * state, value)
        total = total + value
    return total


@inline
def _rescale(values: int, states: int, total: Any, lanes: Lanes) -> Any:
    """Scale `values` by the power of 2 that brings `total` near 1, against underflow. Returns the exponents removed."""
    scale, exponents = binary_scale(total)
    for state in range(states):
        address = values + 8 * len(lanes) * state
        store(address, load_reals(address, lanes) * scale)
    return exponents


@kernel
def forward(
    emissions: Emissions,
    tables: Values,
    index: Index,
    classes: Classes,
    ends: NDArray[np.int64],
    scratch: Values,
    lanes: Lanes,
) -> Values:
    """The log-likelihood of all the samples up to each of `ends`. `scratch` is (blocks + 1, columns + 1, lanes)."""
    blocks, states, columns, width = emissions.shape[1], len(classes), tables.shape[2], 8 * len(lanes)
    scratch[:] = 0
    scratch[:, 0] = 1  # any initial state will do: the first transition leads to the stationary distribution
    moved, at, out, start = (
        address_of(scratch) + blocks * scratch.strides[0],
        address_of(emissions),
        np.empty(len(ends)),
        0,
    )
    for number, end in enumerate(ends):
        for site in range(start, end):
            table = address_of(tables) + index[site] * tables.strides[0]
            for block in range(blocks):
                chances = address_of(scratch) + block * scratch.strides[0]
                for line in range(0, emissions.strides[1], 64):
                    prefetch(at + line + _PREFETCH_BYTES)
                _advance(table, states, columns, chances, moved, lanes)
                total = _emit(at, classes, moved, chances, lanes)
                at += emissions.strides[1]
                if site % _SITES_PER_RESCALING == 0:
                    exponents = chances + width * columns
                    store(exponents, load_reals(exponents, lanes) + _rescale(chances, states, total, lanes))
        start, logs, halvings = end, 0.0, 0.0
        for block in range(blocks):
            for lane in range(len(lanes)):
                logs += np.log(scratch[block, :states, lane].sum())
                halvings += scratch[block, columns, lane]
        out[number] = logs + halvings * np.log(2.0)
    return out


@kernel
def posteriors(
    emissions: Emissions,
    block: int,
    tables: Values,
    reverse: Values,
    index: Index,
    classes: Classes,
    scratch: Values,
    out: Values,
    lanes: Lanes,
) -> None:
    """Fill `out`, (sites, states, lanes), with the posteriors of one block. `reverse` has the tables transposed."""
    states, columns, width = len(classes), tables.shape[2], 8 * len(lanes)
    carried, moved = address_of(scratch), address_of(scratch) + scratch.strides[0]
    first = address_of(emissions) + block * emissions.strides[1]
    scratch[:] = 0
    scratch[0, 0], before = 1, carried
    for site in range(len(out)):
        _advance(address_of(tables) + index[site] * tables.strides[0], states, columns, before, moved, lanes)
        before = address_of(out) + site * out.strides[0]
        _rescale(before, states, _emit(first + site * emissions.strides[0], classes, moved, before, lanes), lanes)
    scratch[1] = 1
    for site in range(len(out) - 1, -1, -1):
        row, total = address_of(out) + site * out.strides[0], no_reals(lanes)
        for at in range(0, width * states, width):
            value = load_reals(row + at, lanes) * load_reals(moved + at, lanes)
            store(row + at, value)
            total = total + value
        scale = (no_reals(lanes) + 1.0) / (total + 1e-300)
        for at in range(0, width * states, width):
            store(row + at, load_reals(row + at, lanes) * scale)
        _rescale(carried, states, _emit(first + site * emissions.strides[0], classes, moved, carried, lanes), lanes)
        _advance(address_of(reverse) + index[site] * reverse.strides[0], states, columns, carried, moved, lanes)


@kernel
def one_sided(
    emissions: Emissions,
    tables: Values,
    index: Index,
    classes: Classes,
    stops: NDArray[np.int64],
    weights: Values,
    scratch: Values,
    out: Values,
    lanes: Lanes,
) -> None:
    """Pass over one block's `emissions`, and after each of the sites `stops` sum the states with each row of `weights`.

    `out` is (stops, rows, lanes). To go backward, reverse `emissions` and `index`, and transpose the tables.
    """
    states, columns, width = len(classes), tables.shape[2], 8 * len(lanes)
    carried, moved = address_of(scratch), address_of(scratch) + scratch.strides[0]
    scratch[:] = 0
    scratch[0, :states], done = 1, 0
    for number, stop in enumerate(stops):
        for site in range(done, stop + 1):
            at = address_of(emissions) + site * emissions.strides[0]
            for line in range(0, emissions.shape[1] * width // 2, 64):
                prefetch(at + line + _PREFETCH_SITES * emissions.strides[0])
            _advance(address_of(tables) + index[site] * tables.strides[0], states, columns, carried, moved, lanes)
            total = _emit(at, classes, moved, carried, lanes)
            if site % _SITES_PER_RESCALING == 0:
                _rescale(carried, states, total, lanes)
        done = stop + 1
        for row in range(len(weights)):
            total = no_reals(lanes)
            for state in range(states):
                total = total + load_reals(carried + width * state, lanes) * weights[row, state]
            store(address_of(out) + number * out.strides[0] + row * width, total)
