"""How well each source's haplotypes predict a target haplotype, window by window.

Within each source, the target copies one reference haplotype at a time, with a few mismatches (Li and Stephens 2003).
The forward algorithm gives the likelihood of each window's alleles, given those before it. The sources do not interact
here, so the result serves for any date, ancestry and rate of phase errors; ancestry_chain.py adds those.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Singles, Values, Words
from pymethis.kernels.jit import inline, kernel
from pymethis.kernels.simd import aligned_words, binary_parts, set_singles, singles_at, singles_of
from pymethis.painting.haplotypes import Bits, Stretch
from pymethis.painting.longest_matches import STRIDE, find_neighbours
from pymethis.parallel import stop_if_cancelled

type People = NDArray[np.intp]

BATCH = 16  # people who are painted together, one in each lane of a vector
MISMATCH = 0.003  # the chance that an allele differs from the one copied; a factor of 4 either way changes little
_LANES = 2 * BATCH
_STEP_SITES, _STEP_CM = 6, 0.02  # sites as close as this are copied together, as one symbol
_LEAST_SWITCH = 1e-3  # between two steps, even where the map is flat
_SLOTS = 16  # neighbours that each target holds from each large panel
_SPREAD = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little").view(np.uint64).ravel()


class References(NamedTuple):
    """The haplotypes to copy from.

    Attributes:
        people: Those whom every target may copy.
        labels: (windows, 2, people): the source of each of their haplotypes in each window, or -1 for none.
        weights: How many people each stands for.
        others: For each source, the rest of its panel, from which each target takes only its best matches.
        rates: For each source, how often a target changes the haplotype that it copies, per Morgan.
    """

    people: People
    labels: NDArray[np.int8]
    weights: Values
    others: Sequence[People]
    rates: Values


class _Steps(NamedTuple):
    """A stretch as the kernel reads it. `symbols` and `gaps` are (steps, haplotypes), with a bit for each site."""

    symbols: Bits
    gaps: Bits
    sizes: NDArray[np.int64]
    firsts: NDArray[np.int64]  # of each window
    switches: Singles  # (steps, sources)


class _Rows(NamedTuple):
    """The references as the kernel reads them, with a row for each haplotype."""

    symbols: Bits  # (steps, rows)
    labels: NDArray[np.int8]
    weights: Singles
    order: NDArray[np.int32]  # (windows, rows), by label
    bounds: NDArray[np.int64]  # (windows, sources + 1) places in `order`
    totals: Singles  # (windows, sources) weights


def log_likelihoods(stretch: Stretch, references: References, targets: People) -> Iterator[Singles]:
    """For each `BATCH` of the targets, yield the (windows, sources, 2, BATCH) base-2 log-likelihoods.

    Nobody copies from themselves. Lanes beyond the last target hold equal values for all sources.
    """
    steps, width = _steps(stretch, references.rates), 8 * stretch.alleles.shape[2]
    columns = _columns(references.people, width)
    rows = _rows(references, steps.symbols.take(columns, axis=1))
    sources, padded = len(references.rates), np.append(targets, np.full(-len(targets) % BATCH, -1))
    by_side = np.where(padded < 0, -1, _columns(padded, width).reshape(2, -1)).reshape(2, -1, BATCH)
    lanes = np.ascontiguousarray(by_side.transpose(1, 0, 2), np.int32).reshape(-1, _LANES)
    are_large = np.array([len(others) > 0 for others in references.others])
    strides = -(-len(steps.sizes) // STRIDE) * are_large.any()
    neighbours = np.empty((sources, strides, 2, lanes.size), np.uint16)
    first_held = np.zeros((sources, _SLOTS, _LANES), np.uint16)
    for source in np.flatnonzero(are_large).tolist():
        panel = _columns(references.others[source], width)
        first_held[source] = np.resize(panel, _SLOTS)[:, None]
        find_neighbours(steps.symbols, panel, lanes.ravel().clip(0), neighbours[source])
    row_of = np.full(2 * width + 1, -1, np.int32)
    row_of[columns] = np.arange(len(columns))
    forward, emissions = _vectors(len(columns)), _vectors(1 << _STEP_SITES)
    for batch, own in enumerate(lanes):
        stop_if_cancelled()
        out = np.zeros((len(rows.labels), sources, _LANES), np.float32)
        held = first_held.copy()
        _copy(steps, rows, own, row_of[own], neighbours, held, are_large, batch * _LANES, forward, emissions, out)
        out[:, :, own < 0] = 0
        yield out.reshape(len(out), sources, 2, BATCH)


def _vectors(count: int) -> Singles:
    return aligned_words(count, _LANES // 2).view(np.float32)


def _columns(people: People, width: int) -> NDArray[np.int32]:
    return np.concatenate([people, people + width], dtype=np.int32)


def _steps(stretch: Stretch, rates: Values) -> _Steps:
    used = np.flatnonzero(stretch.sites["is_used"])
    windows, places = stretch.sites["window"].to_numpy(), stretch.sites["cM"].to_numpy()[used]
    is_apart = (np.diff(places // _STEP_CM, prepend=-np.inf) > 0) | (np.diff(windows[used], prepend=-1) > 0)
    ranks = np.arange(len(used)) - np.flatnonzero(is_apart)[is_apart.cumsum() - 1]
    starts = np.flatnonzero(ranks % _STEP_SITES == 0)
    sizes = np.diff(starts, append=len(used))
    morgans = np.diff(np.add.reduceat(places, starts) / sizes, prepend=-1e12) / 100
    odds = morgans[:, None] * rates + _LEAST_SWITCH  # averaged over the ages of the copied haplotypes
    symbols, gaps = np.zeros((2, len(sizes), 2, stretch.alleles.shape[2]), np.uint64)
    for bits, out in ((stretch.alleles, symbols), (stretch.missing, gaps)):
        if bits.any():
            _as_symbols(bits, used, sizes, _SPREAD, out)
    flat = (len(sizes), 16 * stretch.alleles.shape[2])
    firsts = windows[used][starts].searchsorted(np.arange(windows[-1] + 2))
    switches = (odds / (1 + odds)).astype(np.float32)
    return _Steps(symbols.view(np.uint8).reshape(flat), gaps.view(np.uint8).reshape(flat), sizes, firsts, switches)


def _rows(references: References, symbols: Bits) -> _Rows:
    labels = np.ascontiguousarray(references.labels).reshape(len(references.labels), -1)
    weights = np.tile(references.weights, 2).astype(np.float32)
    are_in = [labels == source for source in range(-1, len(references.rates))]
    bounds = np.column_stack([np.count_nonzero(is_in, axis=1) for is_in in are_in]).cumsum(axis=1)
    totals = np.column_stack([np.einsum("wr,r->w", is_in, weights) for is_in in are_in[1:]])
    order = labels.argsort(axis=1, kind="stable").astype(np.int32)
    return _Rows(symbols, labels, weights, order, bounds, totals)


@kernel
def _as_symbols(bits: Bits, used: NDArray[np.intp], sizes: NDArray[np.int64], spread: Words, out: Words) -> None:
    """Gather each step's sites into one byte for each haplotype, eight haplotypes at a time."""
    site = 0
    for step in range(len(sizes)):
        for place in range(sizes[step]):
            for side in range(2):
                own, symbols = bits[side, used[site]], out[step, side]
                for byte in range(len(own)):
                    symbols[byte] |= spread[own[byte]] << np.uint64(place)
            site += 1


def count_heterozygous(stretch: Stretch) -> Bits:
    """Count each person's heterozygous sites in each window, up to 128."""
    bits = (stretch.alleles[0] ^ stretch.alleles[1]) & ~(stretch.missing[0] | stretch.missing[1])
    windows = stretch.sites["window"].to_numpy(copy=True)
    counts = np.zeros((windows[-1] + 1, bits.shape[1]), np.uint64)
    _count_bits(bits, windows, _SPREAD, counts)
    return counts.view(np.uint8)


@kernel
def _count_bits(bits: Bits, windows: NDArray[np.int64], spread: Words, out: Words) -> None:
    for site in range(len(bits)):
        own, counts = bits[site], out[windows[site]]
        for byte in range(len(own)):
            full = counts[byte] >> np.uint64(7) & spread[255]
            counts[byte] += spread[own[byte]] & ~full


@inline
def _fill_emissions(steps: _Steps, step: int, lanes: NDArray[np.int32], scratch: Singles, table: Singles) -> None:
    """Set row y of `table` to the chance of each lane's alleles, if it copies the symbol y."""
    for lane in range(_LANES):
        column = np.uint32(max(lanes[lane], 0))
        scratch[0, lane], scratch[1, lane] = steps.symbols[step, column], steps.gaps[step, column]
    set_singles(table, 0, singles_of(1, _LANES))
    for place in range(steps.sizes[step]):
        for lane in range(_LANES):
            allele, is_gap = np.int32(scratch[0, lane]) >> place & 1, np.int32(scratch[1, lane]) >> place & 1
            scratch[2, lane] = 0.5 if is_gap else 1 - MISMATCH if allele else MISMATCH
        if_one = singles_at(scratch, 2, _LANES)
        for symbol in range(1 << place):
            before = singles_at(table, symbol, _LANES)
            set_singles(table, symbol + (1 << place), before * if_one)
            set_singles(table, symbol, before - before * if_one)


@inline
def _take_neighbours(offered: NDArray[np.uint16], first: int, held: NDArray[np.uint16], forward: Singles) -> None:
    """Give each lane its two new neighbours, unless it holds them. Each replaces the least likely in half the slots."""
    for side in range(2):
        for lane in range(_LANES):
            neighbour, is_held = offered[side, first + lane], False
            for slot in range(_SLOTS):
                is_held |= held[slot, lane] == neighbour
            if not is_held:
                weakest = side
                for slot in range(side, _SLOTS, 2):
                    weakest = slot if forward[slot, lane] < forward[weakest, lane] else weakest
                held[weakest, lane], forward[weakest, lane] = neighbour, 0


@inline
def _enter_window(
    rows: _Rows, window: int, own_rows: NDArray[np.int32], forward: Singles, lost: Singles, totals: Singles
) -> None:
    """Move to `lost` the probability of the rows that change source here, and total each source's weight by lane."""
    labels, earlier = rows.labels[window], rows.labels[max(window - 1, 0)]
    for row in range(len(labels)):
        if earlier[row] != labels[row] and earlier[row] >= 0:
            taken = singles_at(forward, row, _LANES) * rows.weights[row]
            set_singles(lost, earlier[row], singles_at(lost, earlier[row], _LANES) + taken)
            set_singles(forward, row, singles_of(0, _LANES))
    for source in range(len(totals)):
        set_singles(totals, source, singles_of(rows.totals[window, source] + 1e-3, _LANES))
    for lane in range(_LANES):
        own = own_rows[lane]
        if own >= 0 and labels[own] >= 0:
            totals[labels[own], lane] -= rows.weights[own]
            totals[labels[own], lane ^ BATCH] -= rows.weights[own]


@inline
def _log2(values: Singles) -> Singles:
    """Of a vector, to within 1e-5, by the series of the inverse hyperbolic tangent."""
    mantissas, exponents = binary_parts(values)
    ratio = (mantissas - 1.0) / (mantissas + 1.0)
    square = ratio * ratio
    return exponents + ratio * (((square * (1 / 7) + 1 / 5) * square + 1 / 3) * square + 1.0) * (2 / np.log(2))


@kernel
def _advance(
    rows: NDArray[np.int32],
    symbols: Bits,
    weights: Singles,
    mask_of: NDArray[np.int8],
    masks: Singles,
    emissions: Singles,
    forward: Singles,
    scratch: Singles,
) -> None:
    """Take some rows one step on. `scratch` brings the chances of staying and arriving, and takes the new sum."""
    stay, arrive, total = singles_at(scratch, 0, _LANES), singles_at(scratch, 1, _LANES), singles_of(1e-20, _LANES)
    for place in range(len(rows)):
        row = np.uint32(rows[place])
        value = (singles_at(forward, row, _LANES) * stay + arrive) * singles_at(emissions, symbols[row], _LANES)
        if mask_of[row] >= 0:
            value = value * singles_at(masks, mask_of[row], _LANES)
        set_singles(forward, row, value)
        total = total + value * weights[row]
    set_singles(scratch, 2, total)


@kernel
def _copy(
    steps: _Steps,
    rows: _Rows,
    lanes: NDArray[np.int32],
    own_rows: NDArray[np.int32],
    neighbours: NDArray[np.uint16],
    held: NDArray[np.uint16],
    are_large: NDArray[np.bool_],
    first_lane: int,
    forward: Singles,
    emissions: Singles,
    out: Singles,
) -> None:
    """The forward algorithm for one batch. `held` has the neighbours to start with."""
    sources, count = len(are_large), len(rows.weights)
    # For each source: the sum of the forward probabilities, what the rows that left it took away, and its weight.
    sums, lost, totals = (
        np.ones((sources, _LANES), np.float32),
        np.ones((sources, _LANES), np.float32),
        np.ones((sources, _LANES), np.float32),
    )
    held_forward = np.zeros(held.shape, np.float32)
    masks, mask_of, scratch = (
        np.ones((_LANES, _LANES), np.float32),
        np.full(count, -1, np.int8),
        np.ones((3, _LANES), np.float32),
    )
    nothing = singles_of(0, _LANES)
    forward[:] = 0
    for lane in range(_LANES):
        if own_rows[lane] >= 0:
            mask_of[own_rows[lane]], masks[lane, lane], masks[lane, lane ^ BATCH] = lane, 0, 0
    for window in range(len(out)):
        order = rows.order[window]
        _enter_window(rows, window, own_rows, forward, lost, totals)
        for step in range(steps.firsts[window], steps.firsts[window + 1]):
            _fill_emissions(steps, step, lanes, scratch, emissions)
            symbols = steps.symbols[step]
            for source in range(sources):
                switch = steps.switches[step, source]
                stay = singles_of(1 - switch, _LANES) / singles_at(sums, source, _LANES)
                arrive = (stay * singles_at(lost, source, _LANES) + switch) / singles_at(totals, source, _LANES)
                set_singles(scratch, 0, stay)
                set_singles(scratch, 1, arrive)
                own = order[rows.bounds[window, source] : rows.bounds[window, source + 1]]
                _advance(own, rows.symbols[step], rows.weights, mask_of, masks, emissions, forward, scratch)
                total = singles_at(scratch, 2, _LANES)
                if are_large[source]:
                    if step % STRIDE == 0:
                        _take_neighbours(
                            neighbours[source, step // STRIDE], first_lane, held[source], held_forward[source]
                        )
                    for slot in range(_SLOTS):
                        for lane in range(_LANES):
                            scratch[2, lane] = emissions[symbols[held[source, slot, lane]], lane]
                        value = singles_at(held_forward, source * _SLOTS + slot, _LANES) * stay + arrive
                        value = value * singles_at(scratch, 2, _LANES)
                        set_singles(held_forward, source * _SLOTS + slot, value)
                        total = total + value
                set_singles(sums, source, total)
                set_singles(lost, source, nothing)
                cell = window * sources + source
                set_singles(out, cell, singles_at(out, cell, _LANES) + _log2(total))
