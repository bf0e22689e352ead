"""Passes chromosomes down a pedigree, with crossovers as a Poisson process on the genetic map."""

from collections.abc import Mapping, Sequence

import numpy as np

from pymethis.data.dataset import MAX_PEOPLE
from pymethis.data.tracts import Tracts
from pymethis.errors import PymethisError
from pymethis.model.scenario import Scenario
from pymethis.simulate._tracts import trace_chromosome
from pymethis.simulate.limits import check_population
from pymethis.simulate.pedigree import Pedigree, draw_pedigree
from pymethis.streams import row_seeds

_MOST_PIECES = 200_000_000  # haplotypes times Morgans times generations


def inherit_tracts(
    pedigree: Pedigree, sources: Sequence[str], lengths: Mapping[str, float], seed: int, *, crossovers: float = 1.0
) -> Tracts:
    """The sample's tracts on chromosomes of these cM, with `crossovers` in each meiosis and Morgan.

    Only the pieces that reach the sample are followed, so the cost hardly depends on the population's size.
    """
    parts, per_centimorgan = [], crossovers / 100
    seeds = row_seeds(seed, "tracts", rows=np.arange(len(lengths))).tolist()
    for number, (length, own_seed) in enumerate(zip(lengths.values(), seeds, strict=True)):
        pieces = trace_chromosome(pedigree.parents, pedigree.sampled, length * per_centimorgan, own_seed)
        pieces = pieces[np.lexsort((pieces["start"], pieces["haplotype"]))]
        firsts = pieces[(pieces["start"] == 0) | (pieces["source"] != np.roll(pieces["source"], 1))]
        starts = firsts["start"] / per_centimorgan
        ends = np.where(np.roll(starts, -1) > 0, np.roll(starts, -1), length)
        parts.append((np.full(len(firsts), number, np.int32), firsts["haplotype"], starts, ends, firsts["source"]))
    return Tracts(tuple(sources), dict(lengths), pedigree.sampled, *map(np.concatenate, zip(*parts, strict=True)))


def simulate_tracts(
    scenario: Scenario, *, people: int, chromosomes: Mapping[str, float], seed: int, row: int = 0
) -> Tracts:
    """The true ancestry tracts of unrelated people, under the history `scenario.draw([row], seed=seed)`.

    Args:
        scenario: The priors, or a fixed history.
        people: How many are sampled.
        chromosomes: Each autosome's length in cM.
        seed: With `row`, picks the history, the pedigree and the crossovers.
        row: The number of the draw.
    """
    if not 1 <= people <= MAX_PEOPLE or not chromosomes or not all(0 < cm < np.inf for cm in chromosomes.values()):
        raise PymethisError(f"Tracts need 1 to {MAX_PEOPLE:,} people, and chromosomes of a positive length in cM.")
    if people * sum(chromosomes.values()) / 50 * scenario.calendar.longest > _MOST_PIECES:
        raise PymethisError(f"That would make over {_MOST_PIECES:,} pieces of chromosome. Take fewer people at a time.")
    check_population(scenario, people, like_methis=False)
    history = scenario.histories(scenario.draw([row], seed=seed))[0]
    own_seed = int(row_seeds(seed, "pedigree", scenario.name, rows=[row])[0])
    return inherit_tracts(draw_pedigree(history, people, seed=own_seed), scenario.sources, chromosomes, own_seed)
