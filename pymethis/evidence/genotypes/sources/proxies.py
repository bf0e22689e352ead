"""Estimates the true sources' allele frequencies, which are known only through samples of proxy populations.

Sampling noise makes sample frequencies more extreme than the true ones, and a simulation would add it a second time.
The proxy's drift since it split from the true source does the same, and the true source has drifted too.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Values
from pymethis.evidence.genotypes.statistics.frequency_sums import HudsonFst
from pymethis.kernels.jit import kernel
from pymethis.streams import generator

VARIANTS = 4  # of each source: the proxy; the proxy with its drift undone; and each of those after fresh drift
MOST_DRIFTING = 7  # the most sources that can drift, since the kernels hold at most 31 sets of haplotypes
MAX_DRIFT = 0.01
_MOST_OF_DIVERGENCE = 0.1  # a proxy is much nearer its source than the other sources are
_ROOM, _MOST_NEEDED, _MOST_NEEDED_OF_DIVERGENCE = 1.5, 0.05, 0.25
_MOST_MIXED = 0.35


def without_noise(frequencies: Values, variances: Values) -> Values:
    """Shrink (sources, loci) frequencies as little as possible, so that each source's variance falls by `variances`.

    Moments are taken over loci, about 0.5. The mean products between sources are unchanged, so heterozygosity, Fst and
    f3 are all unbiased in the simulations.
    """
    centred = frequencies - 0.5
    products = centred @ centred.T / centred.shape[1]
    return (0.5 + _power(products - np.diag(variances), 0.5) @ _power(products, -0.5) @ centred).clip(0, 1)


def _power(matrix: Values, exponent: float) -> Values:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * values.clip(1e-12) ** exponent @ vectors.T


def unexplained_drift(frequencies: Values, noise: Values, people: int) -> float:
    """The Fst between every source and its proxy that would put the admixed people as far from any mixture as they are.

    `frequencies` are the samples', the admixed last, and `noise` has the sampling variance of each source's.
    """
    *panels, admixed = frequencies
    gaps, offsets = np.array(panels[:-1]) - panels[-1], admixed - panels[-1]
    shares = np.linalg.lstsq(gaps @ gaps.T, gaps @ offsets)[0]
    squares, diversity = np.append(shares, 1 - shares.sum()) ** 2, (admixed * (1 - admixed)).mean()
    residual = np.square(offsets - shares @ gaps).mean() - squares @ noise - diversity / (2 * people - 1)
    return float(residual / (2 * squares.sum() * diversity + 1e-12))


def usual_drift(frequencies: Values, unexplained: float = 0) -> float:
    """The default `source_drift`: the largest Fst between a true source and its proxy.

    It is raised if the data need more, so that drift in the proxies is not mistaken for a small admixed population.
    """
    divergence = HudsonFst(len(frequencies)).add(frequencies.T).by_pair().min()
    needed = min(_ROOM * unexplained, _MOST_NEEDED, _MOST_NEEDED_OF_DIVERGENCE * divergence)
    return float(max(min(MAX_DRIFT, _MOST_OF_DIVERGENCE * divergence), needed))


def unmixed(frequencies: Values, mixed: Sequence[tuple[int, int]]) -> Values:
    """For each proxy that has ancestry from another source, its frequencies with the most of that undone.

    `mixed` has the numbers of the two. `choose_unmixed` blends these with the proxies' own.
    """
    sources, others = np.array(mixed, np.intp).reshape(-1, 2).T
    return ((frequencies[sources] - _MOST_MIXED * frequencies[others]) / (1 - _MOST_MIXED)).clip(0, 1)


def choose_unmixed(parents: NDArray[np.int32], source: int, random: np.random.Generator) -> NDArray[np.bool_]:
    """Which of a pedigree's `parents` get this source's `unmixed` alleles: a random fraction of its migrants."""
    return (parents == -1 - source) & (random.random(parents.shape) < random.random())


def drifted_variants(frequencies: Values, drift: float, seed: int) -> Values:
    """((VARIANTS - 1) * sources, loci) frequencies: with the proxies' drift undone, after fresh drift, and with both.

    These are the extremes, which `choose_variants` mixes with the proxies' own frequencies.
    """
    ancestral = without_noise(frequencies, 2 * drift * (frequencies * (1 - frequencies)).mean(axis=1))
    size = 1 / (2 * drift) - 1
    later = generator(seed, "drift").beta(frequencies * size + 1e-9, (1 - frequencies) * size + 1e-9)
    return np.vstack([ancestral, later, (ancestral + later - frequencies).clip(0, 1)])


def choose_variants(parents: NDArray[np.int32], sources: int, seed: int) -> NDArray[np.int32]:
    """Copy a pedigree's `parents`, reassigning each migrant's gamete at random to one of its source's variants.

    The proxy's branch and the true source's have each drifted by a random fraction of the limit. That fraction is the
    square of a uniform number, since most proxies are close. Mixing in a variant moves the frequencies in proportion to
    its weight, and so adds variance in proportion to the weight's square: hence the square root.
    """
    random = np.random.default_rng([seed, VARIANTS])
    of_stand_in, of_source = random.random((2, sources)) ** 2
    chances = np.array([of_stand_in, np.sqrt((of_stand_in + of_source) / 2)], np.float32)
    return _shift_migrants(parents, chances, random.random((2, np.count_nonzero(parents < 0)), np.float32))


@kernel
def _shift_migrants(
    parents: NDArray[np.int32], chances: NDArray[np.float32], drawn: NDArray[np.float32]
) -> NDArray[np.int32]:
    """Recode source s as `variant * sources + s`.

    `chances` is (2, sources): the probabilities of undoing the proxy's drift and of adding fresh drift. `drawn` has two
    uniform numbers for each migrant's gamete.
    """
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
