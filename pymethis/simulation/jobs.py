"""Prepares and checks a simulation job and its scenarios, and simulates its rows on this machine.

A row depends only on the job, the scenario and the row's number.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.arrays import Values, Words
from pymethis.errors import PymethisError
from pymethis.evidence.cohort import Cohort
from pymethis.evidence.designs import Design, genome_of, males_of
from pymethis.evidence.genotypes.snps.unlinked import GENERATOR_WORDS
from pymethis.evidence.genotypes.sources.reservoir import Reservoir
from pymethis.evidence.user_statistics import StatisticFunction, UserStatistics, record_of
from pymethis.io.chromosomes import X
from pymethis.model.arrivals import Arrivals
from pymethis.model.catalog import Catalog
from pymethis.model.history import History, Pool
from pymethis.model.mutation import Mutation
from pymethis.model.priors import ANY_SHARE
from pymethis.model.scenario import Scenario
from pymethis.parallel import map_in_threads
from pymethis.pedigree.ancestors import MAX_ANCESTORS, UNSHARED_GENERATIONS, size_needed
from pymethis.pedigree.crossovers import Crossovers
from pymethis.pedigree.descent import Descent, descend
from pymethis.streams import Streams, row_seeds
from pymethis.tables.declarations import Statistic, StatisticSet, names_in
from pymethis.tables.provenance import Provenance, ReservoirRecord
from pymethis.tables.store import Batch, Shard
from pymethis.version import __version__

type RowNumbers = NDArray[np.int64]

MAX_ROWS = 10_000_000
_MOST_PIECES = 200_000_000  # haplotypes times Morgans times generations
_MOST_BESIDE_UNSAMPLED = 4  # sources; the kernels hold at most 31 sets of haplotypes
_MOST_BRED = 100_000  # people in one generation, under assortative mating

_VALUES_PER_DRAW = 1_000_000  # rows times generations times sources, which bounds the memory of redrawing
_SECONDS_PER_TASK = 0.05
_LENGTHS = 24  # quantiles of the prior, for a genome of unknown length


@dataclass(frozen=True, eq=False)
class Job:
    """What to simulate, apart from the scenarios: a design for each kind of evidence, the seed and the options.

    A job is small enough to send to another machine, which builds a `Simulator` from it.
    """

    designs: tuple[Design, ...]
    seed: int
    like_methis: bool = False
    user_statistics: UserStatistics | None = None

    def seconds_per_row(self, scenario: Scenario) -> float:
        """A rough estimate of the time to simulate one row, used to choose how many rows make a task."""
        generations, people = scenario.calendar.longest, len(males_of(self.designs))
        pedigree = generations * scenario.size.largest / 3 * (2e-8 + 5e-7 * bool(scenario.mating))
        tracing = 3e-11 * people * sum(genome_of(self.designs).values()) * generations**2
        return 2e-4 + pedigree + tracing + sum(design.seconds_per_sample(scenario) for design in self.designs)

    def random_states(self, *purpose: str, rows: RowNumbers) -> Words:
        """Each row's random 64-bit integers: one for its pedigree, and the rest for its genomes."""
        return Streams.from_seeds(row_seeds(self.seed, "genomes", *purpose, rows=rows)).words(1 + GENERATOR_WORDS)


def prepare_job(cohort: Cohort, seed: int, *, reservoir: Reservoir | None = None, like_methis: bool = False) -> Job:
    """The job of simulating samples like a cohort's."""
    if not cohort.sources:
        raise PymethisError(f"{cohort.file} does not name the sources. Give `sources`, or add genotypes or tracts.")
    if obstacle := why_not_simulated(cohort, reservoir):
        raise PymethisError(f"{cohort.admixed} has ancestry from a source that has no sample. {obstacle}")
    designs = [part.simulation_design(like_methis=like_methis, reservoir=reservoir, seed=seed) for part in cohort.parts]
    if reservoir is not None and not any(design.reservoir_record for design in designs):
        raise PymethisError(
            "Only genotypes need the sources' alleles, and the data have none. Leave out the reservoir."
        )
    return Job(tuple(designs), seed, like_methis)


def why_not_simulated(cohort: Cohort, reservoir: Reservoir | None) -> str | None:
    """The remedy, if the cohort has an unsampled source that simulations cannot include."""
    if cohort.unsampled and (len(cohort.parts) > 1 or reservoir or len(cohort.sources) > _MOST_BESIDE_UNSAMPLED):
        return (
            f"Such a source is simulated only for genotypes alone, with no reservoir and up to "
            f"{_MOST_BESIDE_UNSAMPLED} sampled sources. Keep to those, or give it a sample."
        )
    return None


def with_statistics(
    job: Job, cohort: Cohort, functions: tuple[StatisticFunction, ...]
) -> tuple[Job, dict[Statistic, float]]:
    """Return the job with the user's statistic functions added, and the data's value of every statistic."""
    observed = cohort.summarize(like_methis=job.like_methis, functions=functions)
    names = tuple(names_in(observed, StatisticSet.USER))
    own = UserStatistics(functions, cohort.sources, cohort.admixed, names) if functions else None
    return replace(job, user_statistics=own), observed


def reservoir_record(job: Job) -> ReservoirRecord | None:
    """The record, for a table's provenance, of the reservoir that the job uses; None if no design has one."""
    return next(filter(None, (design.reservoir_record for design in job.designs)), None)


def provenance_of(
    job: Job,
    cohort: Cohort,
    observed: Mapping[Statistic, float],
    scenarios: Sequence[Scenario],
    study: str | None,
    shard: Shard = None,
) -> Provenance:
    """What a table of this job records of how it was made."""
    parameters = {scenario.name: scenario.parameters() for scenario in scenarios}
    taken = {"scenario", "row", *(name for names in parameters.values() for name in names)}
    if repeated := [known.name for known in observed if known.name in taken]:
        raise PymethisError(f"The table already has a column called {repeated[0]}. Give your statistic another name.")
    if cohort.unsampled or all(scenario.arrivals for scenario in scenarios):
        observed = {_unless_of_frequencies(known): value for known, value in observed.items()}
    return Provenance(
        pymethis_version=__version__,
        seed=job.seed,
        like_methis=job.like_methis,
        study=study,
        shard=shard,
        data=cohort.record(),
        reservoir=reservoir_record(job),
        scenarios={scenario.name: scenario.describe() for scenario in scenarios},
        parameters=parameters,
        user_statistics=tuple(map(record_of, job.user_statistics.functions if job.user_statistics else ())),
        **Provenance.fields_for(observed),
    )


def _unless_of_frequencies(known: Statistic) -> Statistic:
    """Take a statistic out of the default set if it is of the populations' allele frequencies, such as an Fst.

    Those depend on how the sources differ from their stand-ins, more than on the history. A model that has room for
    nearly anything would bend its history to suit them.
    """
    is_of_frequencies = StatisticSet.PAPER in known.sets and StatisticSet.RESAMPLED not in known.sets
    return replace(known, sets=set(known.sets) - {StatisticSet.DEFAULT}) if is_of_frequencies else known


def prepare_scenarios(
    scenarios: Scenario | Iterable[Scenario], data: Cohort, simulations: int, like_methis: bool
) -> list[Scenario]:
    """Check that the scenarios can be simulated, and return them adapted to the data's sources and markers."""
    if isinstance(scenarios, Catalog):
        scenarios = scenarios.for_sources(data.all_sources)
    listed = [scenarios] if isinstance(scenarios, Scenario) else list(scenarios)
    if not listed:
        raise PymethisError("There is no scenario to simulate. Give a catalog, or scenarios of your own.")
    if repeated := [name for name, count in Counter(s.name for s in listed).items() if count > 1]:
        raise PymethisError(f"Two scenarios are called {repeated[0]!r}. Give each a name of its own.")
    if not 1 <= simulations <= MAX_ROWS // len(listed):
        raise PymethisError(
            f"simulations must be from 1 to {MAX_ROWS // len(listed):,} ({MAX_ROWS:,} rows in all), "
            f"not {simulations:,}."
        )
    if data.unsampled and (lacking := [own.name for own in listed if data.unsampled.name not in own.sources]):
        raise PymethisError(
            f"{data.admixed} has ancestry from a source that has no sample, which scenario {lacking[0]} lacks. "
            "`pymethis run` says more. Declare it with `unsampled` in [data], or set unsampled = false to ignore it."
        )
    designs = [part.simulation_design(like_methis=like_methis) for part in data.parts]
    genome, people = genome_of(designs), len(males_of(designs))
    for scenario in listed:
        check_population(scenario, people, like_methis=like_methis, centimorgans=sum(genome.values()))
        if scenario.mating and data.inspection and data.inspection.outcrossing:
            raise PymethisError(
                f"{data.admixed} inbreeds, and scenario {scenario.name} has `mating`, which is simulated without "
                "selfing. Remove it; or set selfing = 0 if mates' ancestry alone explains the homozygosity."
            )
    return [_for_data(scenario.for_sources(data.all_sources), data, X in genome) for scenario in listed]


def _for_data(scenario: Scenario, data: Cohort, has_x: bool) -> Scenario:
    """Fill in what depends on the data: an "observed" founding, female shares for X, and a mutation model."""
    if scenario.founding == "observed":
        if (shares := data.all_ancestry()) is None:
            raise PymethisError(
                f"The ancestry of {data.admixed} cannot be estimated from {data.file}. Give `founding`."
            )
        scenario = scenario.founded_as(shares)
    if has_x and not scenario.tells_sexes_apart:
        by_share = {"female_share": dict.fromkeys(scenario.sources, ANY_SHARE)}
        scenario = Scenario(**dict(scenario) | ({"arrivals": Arrivals(by_sex=True)} if scenario.arrivals else by_share))
    if any(part.mutates for part in data.parts):
        return scenario if scenario.mutation else scenario.model_copy(update={"mutation": Mutation()})
    if scenario.mutation:
        raise PymethisError(
            f"Scenario {scenario.name} has a `mutation` model, but only microsatellites mutate here, and {data.file} "
            "has none. Remove it."
        )
    return scenario


def check_population(scenario: Scenario, people: int, *, like_methis: bool, centimorgans: float = 0) -> None:
    """Refuse a scenario that is too large to simulate, too small for a sample of `people`, or beyond `like_methis`.

    `centimorgans` is the total length of the chromosomes that are simulated with crossovers.
    """
    if people * centimorgans / 50 * scenario.calendar.longest > _MOST_PIECES:
        raise PymethisError(
            f"Scenario {scenario.name} would cut the sample's chromosomes into over {_MOST_PIECES:,} pieces. Sample "
            "fewer people, or give fewer generations."
        )
    if scenario.mating and like_methis:
        raise PymethisError(f"Scenario {scenario.name} has `mating`, which MetHis lacks. Remove that or `like_methis`.")
    if scenario.mating and scenario.size.largest > _MOST_BRED:
        raise PymethisError(f"With `mating`, a generation has at most {_MOST_BRED:,} people. Lower `size`.")
    like_methis |= bool(scenario.mating)  # relatives stay in the sample
    needed = size_needed(people, like_methis=like_methis)
    smallest = scenario.size.smallest(scenario.calendar, 1 if like_methis else 1 + UNSHARED_GENERATIONS)
    if smallest < needed:
        kind = "people" if like_methis else "people who share no grandparent"
        raise PymethisError(
            f"Scenario {scenario.name} has a population as small as {smallest:,}, too few to hold the sample of "
            f"{people:,} {kind}. Set `size` to at least {needed:,}, or sample only "
            f"{smallest * people // needed:,} (`max_people` in a study)."
        )
    largest, generations = scenario.size.largest, scenario.calendar.longest
    if largest * generations > MAX_ANCESTORS:
        raise PymethisError(
            f"Scenario {scenario.name} has up to {generations:,} generations of {largest:,} people, and the limit on "
            f"their product is {MAX_ANCESTORS:,}. Lower `size`: past some tens of thousands, drift is slight anyway."
        )


class Simulator:
    """Simulates a job's rows on this machine. It is safe to use from many threads."""

    def __init__(self, job: Job, workers: int | None) -> None:
        self._job, self._workers = job, workers
        self._males, genome = males_of(job.designs), genome_of(job.designs)
        # A kind that has a map settles the lengths for all.
        bounds = [design.length_factors for design in job.designs if design.chromosomes]
        low, high = (1, 1) if (1, 1) in bounds or not bounds else bounds[0]
        factors = low * (high / low) ** ((np.arange(_LENGTHS) + 0.5) / _LENGTHS) if low < high else [low]
        self._genomes = [Crossovers(genome, job.seed, factor) if genome else None for factor in factors]
        self._is_zw = any(design.sex_system == "ZW" for design in job.designs)
        self._by_source = not any(design.needs_migrants for design in job.designs)
        self._is_whole = any(design.needs_whole_pedigree for design in job.designs)
        self._kinds = {design.key: design.inheritance(self._genomes[0], job.seed, workers) for design in job.designs}

    def sample(
        self, history: History | Pool, random_state: Words, *, related: bool = False
    ) -> tuple[Descent, dict[str, Any]]:
        """Simulate one pedigree, and from it a sample of each kind of evidence, by that kind's key.

        With `related`, relatives stay in the sample.
        """
        descent = descend(
            history.with_sexes_swapped() if self._is_zw else history,
            self._males,
            self._genomes[int(random_state[-1] >> 32) % len(self._genomes)],
            random_state,
            selfing=max(design.draw_selfing(random_state) for design in self._job.designs),
            like_methis=self._job.like_methis,
            related=related,
            by_source=self._by_source,
            whole=self._is_whole,
        )
        return descent, {key: kind.sample(descent) for key, kind in self._kinds.items()}

    def summarize(self, samples: Mapping[str, Any]) -> Values:
        """The statistics of the samples from `sample`, in the order that `Cohort.summarize` gives the data's."""
        built_in, own = [kind.summarize(samples[key]) for key, kind in self._kinds.items()], self._job.user_statistics
        return np.concatenate([*built_in, own.of_simulated(samples)] if own else built_in)

    def simulate(self, scenario: Scenario, rows: RowNumbers, given: pd.DataFrame | None = None) -> Iterator[Batch]:
        """Simulate these rows, and yield them in batches as they finish.

        Parameters are drawn from the priors, unless `given` holds them at the positions that `rows` lists.
        """
        per_draw = _VALUES_PER_DRAW // (scenario.calendar.longest * len(scenario.sources))
        for block in split(rows, per_draw):
            if given is None:
                yield from self._simulate_block(scenario, block, scenario.draw(block, seed=self._job.seed))
            else:
                parameters = {name: given[name].to_numpy(float)[block] for name in scenario.parameters()}
                yield from self._simulate_block(scenario, block, parameters, "given")

    def _simulate_block(
        self, scenario: Scenario, rows: RowNumbers, parameters: dict[str, Values], *purpose: str
    ) -> Iterator[Batch]:
        histories = scenario.histories(parameters, rows=len(rows))
        states = self._job.random_states(scenario.name, *purpose, rows=rows)
        drawn = np.reshape(list(parameters.values()), (-1, len(rows))).T

        def work(task: RowNumbers) -> Batch:
            statistics = [self.summarize(self.sample(histories[i], states[i])[1]) for i in task]
            return Batch(scenario.name, rows[task], np.hstack([drawn[task], statistics]))

        tasks = split(np.arange(len(rows)), _SECONDS_PER_TASK / self._job.seconds_per_row(scenario))
        return map_in_threads(work, tasks, self._workers)


def split(rows: RowNumbers, length: float) -> list[RowNumbers]:
    """Cut `rows` into consecutive parts of `length` rows, rounded down but at least one."""
    step = max(int(length), 1)
    return [rows[start : start + step] for start in range(0, len(rows), step)]
