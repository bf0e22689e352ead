"""How the covariance of a person's ancestry at two places decays with their distance.

After T generations it falls as exp(-T d). Phase errors do not change it, and lost or false tracts mostly only scale it.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Values, Words
from pymethis.evidence.spread import ROOM
from pymethis.evidence.tracts.tracts import Tracts
from pymethis.kernels.jit import inline, kernel
from pymethis.kernels.simd import address_of, load, popcount, total, zeros
from pymethis.tables.declarations import LINKAGE_SETS, Statistic

LAGS = np.array([1, 2, 3, 5, 8, 13, 21, 34])  # in cM or Mb, which is also the spacing of the places


@cache
def decay_columns(sources: tuple[str, ...], unit: str) -> tuple[Statistic, ...]:
    return tuple(
        Statistic(
            f"tracts.decay.s{number}.d{lag}",
            f"the correlation of {source} ancestry at places {lag} {unit} apart",
            LINKAGE_SETS,
        )
        for number, source in enumerate(sources, 1)
        for lag in LAGS
    )


def describe_decay(tracts: Tracts) -> Values:
    """For each source and lag, the covariance of dosage on the autosomes within people, over its binomial variance."""
    places = np.ceil(list(tracts.lengths.values())[: len(tracts.lengths) - tracts.has_x]).astype(np.int64)
    offsets = np.append(0, (places + LAGS[-1]).cumsum())  # zeros keep the chromosomes apart
    bits = np.empty((len(tracts.sources), 2, 4 * (offsets[-1] // 256 + 1) + 1), np.uint64)
    products, sums = np.zeros((len(bits), len(LAGS))), np.zeros((len(bits), tracts.people))
    _add_products(*tracts.columns, offsets, LAGS, bits, products, sums)
    pairs, means = (places[:, None] - LAGS).clip(0).sum(axis=0) * tracts.people, sums / places.sum()
    covariances = (products / pairs.clip(1) - (means**2).mean(axis=1, keepdims=True)) * (pairs > 0)
    mean = means.mean(axis=1, keepdims=True)
    return (covariances / (mean * (1 - mean / 2) + ROOM)).ravel()


@kernel
def _add_products(
    firsts: NDArray[np.int64],
    starts: Values,
    ends: Values,
    origins: NDArray[np.int8],
    offsets: NDArray[np.int64],
    lags: NDArray[np.int64],
    bits: Words,
    products: Values,
    sums: Values,
) -> None:
    """`bits` is scratch: (sources, 2, words), with a bit for each place at which a haplotype has that source."""
    people, strides = sums.shape[1], bits.strides
    for person in range(people):
        bits[:] = 0
        for chromosome in range(len(offsets) - 1):
            offset, group = offsets[chromosome], 2 * (chromosome * people + person)
            places = offsets[chromosome + 1] - offset - lags[-1]
            for side in range(2):
                for row in range(firsts[group + side], firsts[group + side + 1]):
                    for limit in (starts[row], ends[row]):
                        place = np.uint64(offset + min(max(int(np.ceil(limit)), 0), places))
                        bits[origins[row], side, place >> np.uint64(6)] ^= np.uint64(1) << (place & np.uint64(63))
        for source in range(len(bits)):
            _fill_between(bits[source, 0])
            _fill_between(bits[source, 1])
            first = address_of(bits) + source * strides[0]
            for number in range(len(lags)):
                both, lag, dosages = zeros(4), lags[number], zeros(4)
                for at in range(first, first + strides[1] - 8, 32):
                    one, other = load(at, 4), load(at + strides[1], 4)
                    one_on = one >> lag | load(at + 8, 4) << 64 - lag
                    other_on = other >> lag | load(at + strides[1] + 8, 4) << 64 - lag
                    both = both + popcount(one & one_on) + popcount(one & other_on)
                    both = both + popcount(other & one_on) + popcount(other & other_on)
                    if number == 0:
                        dosages = dosages + popcount(one) + popcount(other)
                products[source, number] += total(both)
                sums[source, person] += total(dosages)


@inline
def _fill_between(words: Words) -> None:
    """Set the bits from each odd-numbered set bit up to the next, by a running exclusive or."""
    carry = np.uint64(0)
    for at in range(len(words)):
        word = words[at]
        for power in range(6):
            word ^= word << np.uint64(1 << power)
        words[at] = word = word ^ carry
        carry = np.uint64(0) - (word >> np.uint64(63))
