"""Simulates allele counts under a model of pulses, as the null of the likelihood's test for a further pulse."""

from dataclasses import replace

import numpy as np

from pymethis.evidence.reads.allele_counts import AlleleCounts
from pymethis.evidence.tracts.tracts import inherit_tracts
from pymethis.hmm.pulse_model import PulseModel
from pymethis.model.history import History
from pymethis.pedigree.ancestors import MAX_ANCESTORS, draw_pedigree

_MOST_GENERATIONS = 200  # an older history is rescaled to this many generations, with fewer people and more crossovers


def history_of(model: PulseModel, sources: int, people: int) -> tuple[History, float]:
    """Convert a model to a history in whole generations. Also returns how many real generations each represents."""
    order, replaced = model.replacements()
    oldest = float(model.times[order[1]])
    generations = min(max(round(oldest), 1), _MOST_GENERATIONS)
    contributions, scale = np.zeros((generations + 1, sources)), oldest / generations
    for pulse, share in zip(order, replaced, strict=True):
        row = contributions[generations - max(round(min(model.times[pulse], oldest) / scale), 1)]
        row *= 1 - share
        row[model.sources[pulse]] += share
    size = max(min(round(model.size / scale), MAX_ANCESTORS // generations), people, 2)
    return History(np.full(generations + 1, size), contributions), scale


def simulate_counts(data: AlleleCounts, model: PulseModel, random: np.random.Generator) -> AlleleCounts:
    """Simulate counts under `model`, with the sites, panels, ploidies, depths and error rates of `data`.

    Tracts come from a pedigree and not from the Markov chain. Relatives' shared tracts and the spread of ancestry
    between people are among the things that make a further pulse seem needed, so the null must have them.
    """
    people = -(-int(data.ploidies.sum()) // 2)
    history, scale = history_of(model, len(data.sources), people)
    pedigree = draw_pedigree(history, people, seed=int(random.integers(2**63)), related=True)
    chromosomes = dict(enumerate(data.chromosomes.values()))  # numbered, so that none is simulated as an X
    lengths = {str(number): 100 * data.morgans[sites[-1]] + 1e-6 for number, sites in chromosomes.items()}
    tracts = inherit_tracts(
        pedigree, data.sources, lengths, int(random.integers(2**63)), rate=scale * data.recombination
    )
    origins = np.hstack(
        [
            tracts.origins_at(str(number), 100 * data.morgans[sites.start : sites.stop])
            for number, sites in chromosomes.items()
        ]
    )

    first, second = np.moveaxis(data.posterior_panels(), 2, 0)
    frequencies = (first / (first + second) if data.exact_panels else random.beta(first, second)).astype(np.float32)
    counts, sites, (to_second, to_first) = np.empty_like(data.counts), np.arange(len(data.positions)), data.errors.T
    for sample, own in enumerate(np.split(origins, np.cumsum(data.ploidies))[:-1]):
        alleles = random.random(own.shape, np.float32) < frequencies[sites, own]
        if sample in data.paths:
            np.copyto(alleles[1], alleles[0], where=data.paths[sample])
        true, ploidy, seen = alleles.sum(axis=0), len(own), data.counts[:, sample].sum(axis=1, dtype=np.int64)
        if data.are_genotypes[sample]:  # a call shows the first chromosomes, as any others would do as well
            shown = np.where(
                seen > ploidy, seen * true // ploidy, (alleles & (np.arange(ploidy)[:, None] < seen)).sum(axis=0)
            )
            found = shown - random.binomial(shown, to_second) + random.binomial(seen - shown, to_first)
        else:
            found = random.binomial(seen, true / ploidy * (1 - to_second - to_first) + to_first)
        counts[:, sample, 0], counts[:, sample, 1] = found, seen - found
    return replace(data, counts=counts, denser=None)
