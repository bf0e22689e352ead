"""The true sources, which are known only through samples of populations that stand in for them.

Sampling noise makes sample frequencies more extreme than the true ones, and a simulation would add it a second time.
Drift since a stand-in parted from the true source does the same, and the true source has drifted too.
"""

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Values
from pymethis.evidence.genotypes.statistics.frequency_sums import HudsonFst
from pymethis.kernels.jit import kernel
from pymethis.streams import generator

VARIANTS = 4  # of each source: the stand-in; with its own drift undone; and each of those after fresh drift
MOST_DRIFTING = 7  # sources, whose variants must fit the kernels' 31 banks
MAX_DRIFT = 0.01
_MOST_OF_DIVERGENCE = 0.1  # a stand-in is much nearer its source than the other sources are


def without_noise(frequencies: Values, variances: Values) -> Values:
    """The nearest (sources, loci) frequencies whose mean squares are less by each source's mean `variances`.

    Their products between sources stay, so heterozygosity, Fst and f3 are all unbiased in the simulations.
    """
    centred = frequencies - 0.5
    products = centred @ centred.T / centred.shape[1]
    return (0.5 + _power(products - np.diag(variances), 0.5) @ _power(products, -0.5) @ centred).clip(0, 1)


def _power(matrix: Values, exponent: float) -> Values:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * values.clip(1e-12) ** exponent @ vectors.T


def usual_drift(frequencies: Values) -> float:
    """The largest Fst between a source and its stand-in, unless the user says."""
    return float(min(MAX_DRIFT, _MOST_OF_DIVERGENCE * HudsonFst(len(frequencies)).add(frequencies.T).by_pair().min()))


def drifted_variants(frequencies: Values, drift: float, seed: int) -> Values:
    """((VARIANTS - 1) * sources, loci): the extremes that `choose_variants` mixes with the stand-ins."""
    ancestral = without_noise(frequencies, 2 * drift * (frequencies * (1 - frequencies)).mean(axis=1))
    size = 1 / (2 * drift) - 1
    later = generator(seed, "drift").beta(frequencies * size + 1e-9, (1 - frequencies) * size + 1e-9)
    return np.vstack([ancestral, later, (ancestral + later - frequencies).clip(0, 1)])


def choose_variants(parents: NDArray[np.int32], sources: int, seed: int) -> NDArray[np.int32]:
    """A pedigree's parents, with each migrant from one of its source's variants.

    Each branch, the stand-in's and the true source's, has drifted by a share of the limit that is the square of a
    uniform number, since most stand-ins are near. A mixture moves the frequencies in proportion, and so their variance
    by the square.
    """
    random = np.random.default_rng([seed, VARIANTS])
    of_stand_in, of_source = random.random((2, sources)) ** 2
    chances = np.array([of_stand_in, np.sqrt((of_stand_in + of_source) / 2)], np.float32)
    return _shift_migrants(parents, chances, random.random((2, np.count_nonzero(parents < 0)), np.float32))


@kernel
def _shift_migrants(
    parents: NDArray[np.int32], chances: NDArray[np.float32], drawn: NDArray[np.float32]
) -> NDArray[np.int32]:
    links, migrant = np.empty_like(parents), 0
    for person in range(len(parents)):
        for side in range(2):
            links[person, side] = link = parents[person, side]
            if link < 0:
                is_undone, is_later = (
                    drawn[0, migrant] < chances[0, -1 - link],
                    drawn[1, migrant] < chances[1, -1 - link],
                )
                links[person, side], migrant = link - chances.shape[1] * (is_undone + 2 * is_later), migrant + 1
    return links
