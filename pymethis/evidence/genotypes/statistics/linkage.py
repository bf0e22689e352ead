"""Scores ancestry in windows along the genome from unphased SNPs, and derives admixture LD and tracts from the scores.

A score is a sum over loci of a value for the person's genotype, which depends on the frequencies in the sample's own
sources. Each kind of score is a "channel". In order, the channels are:

- ancestry, for each source but the last;
- heterozygosity for ancestry, for each "described" source: the first of two sources, or each of three or more;
- with a map, the log-likelihood of each pair of sources for the two haplotypes, minus that of the first pair.
"""

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Singles, Values
from pymethis.evidence.genotypes.snps.snp_sample import CHUNK_LOCI, CHUNK_WORDS
from pymethis.evidence.tracts.tracts import Columns
from pymethis.kernels.jit import inline, kernel, vector_kernel
from pymethis.kernels.simd import add_marked
from pymethis.kernels.viterbi import viterbi

LANES = 64  # people who are scored together
_HALF, _ONE, _TWO = np.float32(0.5), np.float32(1), np.float32(2)

type Bounds = NDArray[np.int64]

WINDOW_CM = 1.0
DISTANCES = (2, 4, 8, 16, 32, 64, 128)  # in windows; admixture LD is measured at these

_SWITCH_COST = np.float32(3.5)  # in log-likelihood, for each haplotype that changes its source
_STEPS_A_UNIT, _MOST_STEPS = 256, np.float32(1 << 20)
_STATE_BITS = 8
_ALL_LANES = (0,) * LANES


@inline
def _log(value: np.float32) -> np.float32:
    """The natural logarithm to within 1e-4. It calls no library, so loops that use it can be vectorised."""
    bits = np.float32(value).view(np.int32)
    mantissa = np.int32(bits & 0x7FFFFF | 0x3F800000).view(np.float32)
    z = (mantissa - _ONE) / (mantissa + _ONE)
    series = z * (_TWO + z * z * (np.float32(2 / 3) + z * z * np.float32(0.43)))
    return np.float32((bits >> 23) - 127) * np.float32(0.6931472) + series


@vector_kernel
def _fill_values(shares: Singles, described: int, values: Singles, weights: Singles) -> None:
    """Fill `values`, (channels, 3, loci), with the score of each dosage, from the (sources, loci) frequencies `shares`.

    `weights` gets each locus's information, by which the scores are later divided: (sources - 1)² rows for the matrix
    of the ancestry channels, and then a row for each of the `described` sources.
    """
    sources, last, loci = len(shares), len(shares) - 1, range(shares.shape[1])
    totals = shares[0].copy()
    for source in range(1, sources):
        for locus in loci:
            totals[locus] += shares[source, locus]
    count, base = np.float32(sources), shares[last]
    for source in range(last):
        own, out = shares[source], values[source]
        for locus in loci:
            mean = totals[locus] / count
            slope = (own[locus] - base[locus]) / (mean * (_ONE - mean))
            out[0, locus], out[1, locus] = -slope * base[locus], slope * (_HALF - base[locus])
            out[2, locus] = slope * (_ONE - base[locus])
        for other in range(last):
            products, theirs = weights[source * last + other], shares[other]
            for locus in loci:
                products[locus] = (out[2, locus] - out[0, locus]) * (theirs[locus] - base[locus])
    for source in range(described):
        own, out, information = shares[source], values[last + source], weights[last * last + source]
        for locus in loci:
            rest = (totals[locus] - own[locus]) / (count - _ONE)
            mean, gap = (own[locus] + rest) / _TWO, own[locus] - rest
            weight = (gap / (mean * (_ONE - mean))) * (gap / (mean * (_ONE - mean)))
            out[0, locus], out[1, locus] = weight * mean * mean, -weight * mean * (_ONE - mean)
            out[2, locus], information[locus] = weight * (_ONE - mean) * (_ONE - mean), weight * gap * gap
    channel, first = last + described, shares[0]
    for high in range(1, sources * (channel < len(values))):
        for low in range(high + 1):
            one, other, out = shares[low], shares[high], values[channel]
            for locus in loci:
                p, q, r = one[locus], other[locus], first[locus]
                out[0, locus] = _log((_ONE - p) * (_ONE - q) / ((_ONE - r) * (_ONE - r)))
                out[1, locus] = _log((p + q - _TWO * p * q) / (_TWO * r * (_ONE - r)))
                out[2, locus] = _log(p * q / (r * r))
            channel += 1


@vector_kernel
def _mark(planes: NDArray[np.uint64], chunk: int, marks: NDArray[np.uint64]) -> None:
    """Transpose one chunk of up to 64 people's genotypes into `marks`, (3, loci), with a bit for each person.

    The three rows mark those who have one copy, two copies and a missing call.
    """
    square = np.zeros((2, LANES, CHUNK_WORDS), np.uint64)
    for person, plane in np.ndindex(len(planes), 2):
        for word in range(np.uint64(CHUNK_WORDS)):
            square[plane, person, word] = planes[person, chunk, plane, word]
    width, mask = 32, np.uint64(0xFFFFFFFF)
    while width:  # transposes squares of 64 bits, by swapping ever smaller corners (Warren's Hacker's Delight)
        for plane, row in np.ndindex(2, LANES // 2):
            low = np.uint64(row + (row & -width))
            high, shift = low + np.uint64(width), np.uint64(width)
            for word in range(np.uint64(CHUNK_WORDS)):
                swapped = (square[plane, low, word] >> shift ^ square[plane, high, word]) & mask
                square[plane, low, word] ^= swapped << shift
                square[plane, high, word] ^= swapped
        width >>= 1
        mask ^= mask << np.uint64(width)
    for word in range(np.uint64(CHUNK_WORDS)):
        for bit in range(np.uint64(LANES)):
            some, both, locus = square[0, bit, word], square[1, bit, word], word * np.uint64(LANES) + bit
            marks[0, locus], marks[1, locus], marks[2, locus] = some & ~both, some & both, both & ~some


@inline
def _within(ends: NDArray[np.int64], window: int, offset: int) -> tuple[int, int]:
    """The start and stop of a window's loci within the chunk that begins at locus `offset`."""
    start = min(max(ends[window - 1] - offset, 0), CHUNK_LOCI) if window else 0
    return start, min(max(ends[window] - offset, start), CHUNK_LOCI)


@inline
def _sum(rows: Singles, row: int, start: int, stop: int) -> np.float32:
    total = np.float32(0)
    for at in range(np.uint64(start), np.uint64(stop)):
        total += rows[row, at]
    return total


@vector_kernel
def window_scores(
    planes: NDArray[np.uint64], shares: Singles, ends: NDArray[np.int64], described: int, channels: int, has_gaps: bool
) -> tuple[Singles, Singles]:
    """(windows, channels, people) scores and (windows, weights) information. Windows stop at the locus indices `ends`.

    `shares` is (populations, padded loci) allele frequencies, the admixed population's last. A missing genotype gets
    the expected score in that population. The people are padded to a multiple of LANES.
    """
    people, sources, kinds, count = len(planes), len(shares) - 1, 2 + has_gaps, len(ends)
    blocks = -(-people // LANES)
    scores = np.zeros((count, channels, blocks * LANES), np.float32)
    information = np.zeros((count, (sources - 1) ** 2 + described), np.float32)
    values = np.empty((channels, 3, CHUNK_LOCI), np.float32)
    weights = np.empty((information.shape[1], CHUNK_LOCI), np.float32)
    marks, first_window = np.empty((3, CHUNK_LOCI), np.uint64), 0
    rows = values.reshape(-1, CHUNK_LOCI)
    for chunk in range(planes.shape[1]):
        offset = chunk * CHUNK_LOCI
        _fill_values(shares[:sources, offset : offset + CHUNK_LOCI].copy(), described, values, weights)
        last_window = first_window
        while last_window < count - 1 and ends[last_window] < offset + CHUNK_LOCI:
            last_window += 1
        for window in range(first_window, last_window + 1):
            start, stop = _within(ends, window, offset)
            for weight in range(len(weights)):
                information[window, weight] += _sum(weights, weight, start, stop)
            for channel in range(channels):
                baseline = _sum(rows, 3 * channel, start, stop)
                for lane in range(np.uint64(blocks * LANES)):
                    scores[window, channel, lane] += baseline
        for channel in range(channels):  # `values` becomes what one copy, two or a missing call adds to the baseline
            for locus in range(np.uint64(CHUNK_LOCI)):
                p, none = shares[sources, np.uint64(offset) + locus], values[channel, 0, locus]
                one, two = values[channel, 1, locus] - none, values[channel, 2, locus] - none
                values[channel, 0, locus], values[channel, 1, locus] = one, two
                values[channel, 2, locus] = p * (_TWO * (_ONE - p) * one + p * two)
        for block in range(blocks):
            _mark(planes[block * LANES : (block + 1) * LANES], chunk, marks)
            for window in range(first_window, last_window + 1):
                start, stop = _within(ends, window, offset)
                for channel in range(channels):
                    for kind in range(kinds):
                        target = LANES * ((window * channels + channel) * blocks + block)
                        at = kind * CHUNK_LOCI + start
                        add_marked(scores, target, values, 3 * channel * CHUNK_LOCI + at, marks, at, stop - start)
        first_window = last_window
    return scores, information


@vector_kernel
def admixture_ld(scores: Singles, information: Singles, bounds: Bounds, people: int) -> Values:
    """The covariance over people of their ancestry at each of the DISTANCES, from (windows, lanes) scores.

    Windows are merged into blocks half as long as the distance. Each block is compared with the next but one, so that
    linkage disequilibrium within the sources plays no part. `bounds` has each chromosome's first window, then the end.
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
    """(lanes, windows) states on the Viterbi path, where a state is a pair of sources.

    The first state scores 0. The others' scores are the channels that come after the first `skipped`.
    """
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
    """Call unphased tracts from the log-likelihoods of pairs of sources: the channels after the first `skipped`."""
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
