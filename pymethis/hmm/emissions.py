"""The probability of each sample's counts at each site, given how many of its chromosomes come from each source."""

import math

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Values
from pymethis.kernels.jit import inline, kernel, vector_kernel

FLOOR = 1e-36  # the lowest emission, relative to the best state's, so that no data are impossible
_REMEMBERED = 64  # likelihoods are cached when the counts of both alleles are below this
_SLOTS = 2 * _REMEMBERED**2  # for reads and for genotypes


@inline
def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


@inline
def _log_binomial(k: int, n: int, chance: float) -> float:
    hits, misses = k * np.log(chance) if k else 0.0, (n - k) * np.log1p(-chance) if n > k else 0.0
    return _log_choose(n, k) + hits + misses


@kernel
def _likelihoods(first: int, second: int, errors: Values, are_genotypes: bool, out: Values) -> float:
    """Fill `out[k]` with the probability of the counts `first` and `second`, given k true copies of the first allele.

    The values are divided by the largest, whose log is returned. Reads sample the chromosomes with replacement.
    A genotype call samples them without, unless it has more alleles than the ploidy, as in an inbred segment.
    """
    ploidy, seen = len(out) - 1, first + second
    for true in range(ploidy + 1):
        if not are_genotypes or seen > ploidy:
            share = true / ploidy
            out[true] = _log_binomial(first, seen, share * (1 - errors[0]) + (1 - share) * errors[1])
            continue
        chance = 0.0
        for drawn in range(max(seen - ploidy + true, 0), min(seen, true) + 1):
            ways = _log_choose(true, drawn) + _log_choose(ploidy - true, seen - drawn) - _log_choose(ploidy, seen)
            for right in range(max(first - seen + drawn, 0), min(first, drawn) + 1):
                wrong = _log_binomial(first - right, seen - drawn, errors[1])
                chance += np.exp(ways + _log_binomial(drawn - right, drawn, errors[0]) + wrong)
        out[true] = np.log(chance)
    scale = out.max()
    for true in range(ploidy + 1):
        out[true] = np.exp(out[true] - scale)
    return scale


@inline
def _draw_from_panels(panels: Values, is_exact: bool, out: Values) -> None:
    """Fill `out[source, n, k]` with the probability that k of n chromosomes from the source carry the first allele.

    It is beta-binomial with the parameters in `panels`, or binomial if the frequencies are exact.
    """
    learning = 0.0 if is_exact else 1.0
    for source in range(len(panels)):
        first, both = panels[source, 0], panels[source, 0] + panels[source, 1]
        for copies in range(1, out.shape[1]):
            scale, carried = 1 / (both + learning * (copies - 1)), 0.0
            for alleles in range(copies):
                before = out[source, copies - 1, alleles]
                gained = before * min((first + learning * alleles) * scale, 1.0)
                out[source, copies, alleles], carried = carried + (before - gained), gained
            out[source, copies, copies] = carried


@inline
def _combine_sources(by_source: Values, states: NDArray[np.int64], out: Values) -> None:
    """Fill `out[state, k]` with the probability of k copies of the first allele, by convolving over the sources."""
    for state in range(len(states)):
        out[state, 0], known = 1.0, 0
        for source in range(len(by_source)):
            copies = states[state, source]
            for alleles in range(known + copies if copies else -1, -1, -1):
                chance = 0.0
                for own in range(max(alleles - known, 0), min(alleles, copies) + 1):
                    chance += by_source[source, copies, own] * out[state, alleles - own]
                out[state, alleles] = chance
            known += copies


@vector_kernel
def fill_emissions(
    panels: Values,
    counts: NDArray[np.uint16],
    samples: NDArray[np.int64],
    errors: Values,
    are_genotypes: NDArray[np.bool_],
    exact_panels: bool,
    states: NDArray[np.int64],
    out: NDArray[np.float32],
) -> Values:
    """Fill `out`, (sites, blocks, states, lanes), with the emissions of `samples`, one sample to a lane.

    Each sample's emissions at a site are divided by their largest. Returns the log of those divisors at each site,
    summed over the samples.
    """
    ploidy, width = states[0].sum(), out.shape[3]
    by_source, by_state = np.ones((panels.shape[1], ploidy + 1, ploidy + 1)), np.empty((len(states), ploidy + 1))
    remembered, scales = np.empty((_SLOTS + 1, ploidy + 1)), np.empty(_SLOTS + 1)
    since, epoch = np.full(_SLOTS + 1, -1), 0  # `epoch` is the site at which the error rates last changed
    observed, chances = np.ones((ploidy + 1, out.shape[1] * width)), np.empty((len(states), out.shape[1] * width))
    best, log_factors = np.empty(out.shape[1] * width), np.zeros(len(panels))
    for site in range(len(panels)):
        if 0 < site < len(errors) and (errors[site, 0] != errors[epoch, 0] or errors[site, 1] != errors[epoch, 1]):
            epoch = site
        _draw_from_panels(panels[site], exact_panels, by_source)
        _combine_sources(by_source, states, by_state)
        log_factor = 0.0
        for lane, sample in enumerate(samples):
            first, second = int(counts[site, sample, 0]), int(counts[site, sample, 1])
            key = (are_genotypes[sample] * _REMEMBERED + first) * _REMEMBERED + second
            key = key if max(first, second) < _REMEMBERED else _SLOTS
            if since[key] != epoch or key == _SLOTS:
                scales[key], since[key] = (
                    _likelihoods(first, second, errors[epoch], are_genotypes[sample], remembered[key]),
                    epoch,
                )
            log_factor += scales[key]
            for true in range(ploidy + 1):
                observed[true, lane] = remembered[key, true]
        best[:] = FLOOR
        for state in range(len(states)):
            sums = chances[state]
            sums[:] = 0
            for true in range(ploidy + 1):
                weight, values = by_state[state, true], observed[true]
                for lane in range(len(sums)):
                    sums[lane] += weight * values[lane]
            for lane in range(len(sums)):
                best[lane] = max(best[lane], sums[lane])
        product = 1.0
        for lane in range(len(samples)):
            product *= best[lane]
            if product < 1e-200:
                log_factor, product = log_factor + np.log(product), 1.0
        log_factors[site] = log_factor + np.log(product)
        for lane in range(len(best)):
            best[lane] = 1 / best[lane]
        for block in range(out.shape[1]):
            for state in range(len(states)):
                sums, scale, target = chances[state, block * width :], best[block * width :], out[site, block, state]
                for lane in range(width):
                    target[lane] = max(sums[lane] * scale[lane], FLOOR)
    return log_factors
