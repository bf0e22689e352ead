"""The hidden Markov model by enumeration, with every chromosome labelled, written from its definition."""

import itertools
import math

import numpy as np
from scipy import special, stats
from scipy.linalg import expm


def rates(times, shares, size):
    """Medina et al.'s SMC' rates, term by term."""
    order = np.argsort(-np.asarray(times))
    t, pi, count = [*np.asarray(times)[order], 0], np.asarray(shares)[order], len(order)
    m = [1] + [pi[k] / (1 - pi[k + 1 :].sum()) for k in range(1, count)]
    found, genes = np.zeros((count, count)), 2 * size
    for i, j in itertools.permutations(range(count), 2):
        u = max(i, j)
        found[order[i], order[j]] = m[j] * sum(
            genes
            * (np.exp(-(t[u] - t[e]) / genes) - np.exp(-(t[u] - t[e + 1]) / genes))
            * math.prod(1 - m[h] for h in range(j + 1, e + 1))
            for e in range(u, count)
        )
    return found - np.diag(found.sum(axis=1))


def emission(data, site, sample, origins):
    """The chance of the counts, if the sample's chromosomes come from these sources."""
    (first, second), (to_second, to_first) = data.counts[site, sample].tolist(), data.errors[site % len(data.errors)]
    total, seen = 0.0, first + second
    for alleles in itertools.product([1, 0], repeat=len(origins)):
        chance = 1.0
        for source, (a, b) in enumerate(data.panels[site]):
            own = [allele for allele, origin in zip(alleles, origins, strict=True) if origin == source]
            j, k = sum(own), len(own) - sum(own)
            chance *= (
                (a / (a + b)) ** j * (b / (a + b)) ** k
                if data.exact_panels
                else special.beta(a + j + 1, b + k + 1) / special.beta(a + 1, b + 1)
            )
        shown = [1 - to_second if allele else to_first for allele in alleles]
        if data.are_genotypes[sample] and seen <= len(origins):  # the chromosomes are exchangeable only on average
            subsets = list(itertools.combinations(shown, seen))
            calls = [call for call in itertools.product([1, 0], repeat=seen) if sum(call) == first]
            total += (
                chance
                * sum(
                    math.prod(p if c else 1 - p for p, c in zip(s, call, strict=True))
                    for s in subsets
                    for call in calls
                )
                / len(subsets)
            )
        else:
            total += chance * stats.binom.pmf(first, seen, np.mean(shown))
    return total


def enumerate_paths(data, sample, model):
    """Every path of every chromosome, as the pulses at each site, and its chance jointly with the data."""
    generator, count, sites = (
        rates(model.times, model.shares, model.size),
        len(model.shares),
        range(len(data.positions)),
    )
    steps = [np.tile(model.shares, (count, 1)) if np.isinf(d) else expm(d * generator) for d in data.distances]
    ploidies = 2 - data.paths[sample] if sample in data.paths else np.full(len(sites), data.ploidies[sample])
    options = [list(itertools.product(range(count), repeat=ploidy)) for ploidy in ploidies]
    emitted = [
        {s: emission(data, site, sample, [model.sources[p] for p in s]) for s in options[site]} for site in sites
    ]
    chances = {}
    for path in itertools.product(*options):
        chance = 1.0
        for site, (before, now) in enumerate(itertools.pairwise([path[0], *path])):
            if len(now) < len(before):
                moved = steps[site][before, now[0]].mean()
            else:
                moved = math.prod(steps[site][before, now[: len(before)]]) * math.prod(
                    model.shares[list(now[len(before) :])]
                )
            chance *= moved * emitted[site][now]
        chances[path] = chance
    return chances
