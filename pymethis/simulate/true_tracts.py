"""The true tracts of one simulated sample."""

from dataclasses import replace

import numpy as np

from pymethis.data.genome import Chromosomes, chromosome_lengths, sex_system_of
from pymethis.data.tract_data import TractDesign
from pymethis.data.tracts import Tracts
from pymethis.errors import PymethisError
from pymethis.model.scenario import Scenario
from pymethis.simulate.limits import check_population
from pymethis.simulate.rows import Job, Simulator


def simulate_tracts(
    scenario: Scenario, *, people: int, chromosomes: Chromosomes = "human", males: int = 0, seed: int, row: int = 0
) -> Tracts:
    """The tracts of one sample, under the history `scenario.draw([row], seed=seed)`.

    Args:
        scenario: The priors, or a fixed history.
        people: How many are sampled.
        chromosomes: "human", a genetic map, or each chromosome's length in cM. One called X or Z is sex-linked.
        males: How many of the people, the last, are male.
        seed: With `row`, picks the history, the pedigree and the crossovers.
        row: The number of the draw.
    """
    if not 0 <= males <= people or row < 0:
        raise PymethisError(f"males must be from 0 to the {people} people, and row at least 0.")
    if scenario.founding == "observed":
        raise PymethisError(
            f"Scenario {scenario.name} takes its founding from data, and there are none. Give `founding`."
        )
    lengths, system = chromosome_lengths(chromosomes), sex_system_of(chromosomes)
    has_one_copy = (np.arange(people) >= people - males) ^ (system == "ZW")
    design = TractDesign(scenario.sources, lengths, has_one_copy, 0, "genome", None, system)
    check_population(scenario, people, like_methis=False, centimorgans=sum(lengths.values()))
    job = Job(None, None, seed, False, design)
    history = scenario.histories(scenario.draw([row], seed=seed))[0]
    tracts = Simulator(job, 1).sample(history, job.words(scenario.name, rows=np.array([row]))[0]).tracts
    assert tracts is not None
    return replace(tracts, sex_system=system)
