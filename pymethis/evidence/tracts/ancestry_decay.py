"""How the covariance of a person's ancestry at two places decays with their distance.

After T generations it falls as exp(-T d). Phase errors do not change it, and lost or false tracts mostly only scale it.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Singles, Values
from pymethis.evidence.spread import ROOM
from pymethis.evidence.tracts.tracts import Tracts
from pymethis.kernels.jit import vector_kernel
from pymethis.tables.declarations import EXTENDED_SETS, Statistic

LAGS = np.array([1, 2, 3, 5, 8, 13, 21, 34])  # in cM or Mb, which is also the spacing of the places


@cache
def decay_columns(sources: tuple[str, ...], unit: str) -> tuple[Statistic, ...]:
    return tuple(
        Statistic(
            f"tracts.decay.s{number}.d{lag}",
            f"the correlation of {source} ancestry at places {lag} {unit} apart",
            EXTENDED_SETS,
        )
        for number, source in enumerate(sources, 1)
        for lag in LAGS
    )


def describe_decay(tracts: Tracts) -> Values:
    """For each source and lag, the covariance of dosage on the autosomes within people, over its binomial variance."""
    places = np.ceil(list(tracts.lengths.values())[: len(tracts.lengths) - tracts.has_x]).astype(np.int64)
    offsets = np.append(0, (places + LAGS[-1]).cumsum())  # zeros keep the chromosomes apart
    dosages = np.empty((len(tracts.sources), offsets[-1]), np.float32)
    products, sums = np.zeros((len(dosages), len(LAGS))), np.zeros((len(dosages), tracts.people))
    _add_products(*tracts.columns, offsets, LAGS, dosages, products, sums)
    pairs, means = (places[:, None] - LAGS).clip(0).sum(axis=0) * tracts.people, sums / places.sum()
    covariances = (products / pairs.clip(1) - (means**2).mean(axis=1, keepdims=True)) * (pairs > 0)
    mean = means.mean(axis=1, keepdims=True)
    return (covariances / (mean * (1 - mean / 2) + ROOM)).ravel()


@vector_kernel
def _add_products(
    firsts: NDArray[np.int64],
    starts: Values,
    ends: Values,
    origins: NDArray[np.int8],
    offsets: NDArray[np.int64],
    lags: NDArray[np.int64],
    dosages: Singles,
    products: Values,
    sums: Values,
) -> None:
    people, length = sums.shape[1], dosages.shape[1] - lags[-1]
    for person in range(people):
        dosages[:] = 0
        for chromosome in range(len(offsets) - 1):
            group, offset = 2 * (chromosome * people + person), offsets[chromosome]
            last = offsets[chromosome + 1] - offset - lags[-1]
            for row in range(firsts[group], firsts[group + 2]):
                first, end = max(int(np.ceil(starts[row])), 0), min(int(np.ceil(ends[row])), last)
                sums[origins[row], person] += max(end - first, 0)
                covered = dosages[origins[row], offset + first : offset + max(end, first)]
                for place in range(len(covered)):
                    covered[place] += np.float32(1)
        for source in range(len(dosages)):
            for number in range(len(lags)):
                here, there, total = dosages[source], dosages[source, lags[number] :], np.float32(0)
                for place in range(length):
                    total += here[place] * there[place]
                products[source, number] += total
