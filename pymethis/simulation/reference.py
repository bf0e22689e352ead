"""Builds a reference table for observed data, reusing the rows that exist."""

from collections import Counter
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pymethis.errors import PymethisError
from pymethis.evidence.cohort import Data, Evidence, as_evidence, mean_ancestry, summarize
from pymethis.evidence.genotypes.placement import Layout
from pymethis.evidence.genotypes.snps.linked import genome_of
from pymethis.evidence.genotypes.sources.reservoir import Reservoir
from pymethis.io.chromosomes import X
from pymethis.io.files import PathLike
from pymethis.model.catalog import Catalog
from pymethis.model.mutation import Mutation
from pymethis.model.priors import ANY_SHARE
from pymethis.model.scenario import Scenario
from pymethis.parallel import worker_count
from pymethis.progress import say, track
from pymethis.simulation.cluster import simulate_on_cluster
from pymethis.simulation.jobs import check_population
from pymethis.simulation.simulator import Job, Rows, Simulator
from pymethis.tables.provenance import Provenance, ReservoirRecord
from pymethis.tables.shards import parse_shard, rows_of_shard
from pymethis.tables.store import Batch, RowSet, saving
from pymethis.tables.table import ReferenceTable
from pymethis.tables.targets import target_for

MAX_ROWS = 10_000_000


def simulate(
    scenarios: Scenario | Iterable[Scenario],
    *,
    like: Data,
    simulations: int = 10_000,
    seed: int,
    reservoir: Reservoir | None = None,
    out: PathLike | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    shard: str | tuple[int, int] | None = None,
    like_methis: bool = False,
    reuse: ReferenceTable | None = None,
    overwrite: bool = False,
    study: str | None = None,
) -> ReferenceTable:
    """Simulate samples like the observed one under each scenario, and tabulate their statistics.

    Args:
        scenarios: A scenario, several, or a catalog.
        like: Genotypes, tracts, or a pair of them. Sample sizes, loci, missing genotypes, the sources' allele
            frequencies and the chromosomes follow them.
        simulations: Rows for each scenario.
        seed: The same seed gives the same rows, whatever the workers and the other scenarios.
        reservoir: Sources from `read_reservoir`, in place of the frequencies in the data.
        out: An Arrow file for the table. Rows are saved as they are made, and those of this same job that
            an earlier or interrupted call left are reused.
        workers: Threads; by default, one a core.
        scheduler: A Dask client, or a scheduler's address, to do the work instead.
        shard: "3/10" or (3, 10) makes the third of ten parts of the table, for `merge_tables`.
        like_methis: As in MetHis, only half the population breeds, relatives stay in the sample, admixture
            proportions fold at 1, SNPs are unlinked, the sources are exact, and the statistics are its own.
        reuse: A table of the same job, whose rows need not be simulated again.
        overwrite: Replace `out` even if it holds something else.
        study: Text to keep in the table's provenance, such as the study file.
    """
    simulations, part = int(simulations), parse_shard(shard)  # people write 1e4
    like = as_evidence(like)
    scenarios = prepare_scenarios(scenarios, like, simulations, like_methis)
    job, record = prepare_job(like, reservoir, seed, like_methis)
    worker_count(workers)
    provenance = Provenance.of(scenarios, like, record, seed, like_methis, study, part)
    if reuse is not None and (conflict := provenance.conflict_with(reuse.origin)):
        raise PymethisError(f"The table to reuse was made with {conflict}. Leave out `reuse`.")
    numbers, rows = rows_of_shard(part, simulations), RowSet(provenance)
    with saving(out, rows, overwrite=overwrite) as keep:
        if reuse is not None:
            rows.add_table(reuse, only=numbers)
        wanted = [(scenario, lacking) for scenario in scenarios if len(lacking := rows.lacking(scenario.name, numbers))]
        total = sum(len(lacking) for _, lacking in wanted)
        if reused := len(scenarios) * len(numbers) - total:
            say(f"Reusing {reused:,} simulations.")
        if total:
            label = scenarios[0].name if len(scenarios) == 1 else f"{len(scenarios)} scenarios"
            batches = (
                _simulate_here(job, wanted, workers)
                if scheduler is None
                else simulate_on_cluster(job, wanted, scheduler)
            )
            with track(f"Simulating {label}", total) as advance, closing(batches):
                for batch in batches:
                    keep(batch)
                    advance(len(batch.numbers))
    if len(rows) > len(scenarios) * len(numbers):
        say(f"{out} keeps its {len(rows):,} rows; the first {simulations:,} a scenario count.")
    return rows.table(below=simulations)


def _simulate_here(job: Job, wanted: Sequence[tuple[Scenario, Rows]], workers: int | None) -> Generator[Batch]:
    simulator = Simulator(job, workers)
    for scenario, rows in wanted:
        yield from simulator.simulate(scenario, rows)


def prepare_job(
    data: Evidence, reservoir: Reservoir | None, seed: int, like_methis: bool
) -> tuple[Job, ReservoirRecord | None]:
    """The job, and what a table should record of a reservoir that is not the data's own."""
    genotypes, design = data.genotypes, data.tracts.design if data.tracts else None
    if genotypes is None:
        if reservoir is not None:
            raise PymethisError("Tracts alone need no sources' alleles. Leave out the reservoir.")
        return Job(None, None, seed, like_methis, design), None
    job = Job(None, genotypes.sample, seed, like_methis, design, Layout.of(genotypes))
    if reservoir is None:
        own = Reservoir.of_data(genotypes) if like_methis else Reservoir.behind_data(genotypes, seed)
        return replace(job, reservoir=own), None
    fitted = reservoir.for_data(genotypes, seed, is_linked=job.is_linked)
    return replace(job, reservoir=fitted), ReservoirRecord(
        description=repr(reservoir), fingerprint=fitted.fingerprint()
    )


def prepare_scenarios(
    scenarios: Scenario | Iterable[Scenario], data: Evidence, simulations: int, like_methis: bool
) -> list[Scenario]:
    """The scenarios, with the data's sources and markers, once it is clear that they can be simulated."""
    if isinstance(scenarios, Catalog):
        scenarios = scenarios.for_sources(data.sources)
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
    genome = data.tracts.design.centimorgans if data.tracts else {}
    if data.genotypes and not like_methis:
        genome = genome_of(Layout.of(data.genotypes), genome)
    for scenario in listed:
        check_population(scenario, data.people, like_methis=like_methis, centimorgans=sum(genome.values()))
    return [_for_data(scenario.for_sources(data.sources), data, X in genome) for scenario in listed]


def _for_data(scenario: Scenario, data: Evidence, has_x: bool) -> Scenario:
    if scenario.founding == "observed":
        scenario = scenario.founded_as(mean_ancestry(data))
    if has_x and not scenario.tells_sexes_apart:
        scenario = Scenario(**dict(scenario) | {"female_share": dict.fromkeys(scenario.sources, ANY_SHARE)})
    if data.genotypes and data.genotypes.sample.markers == "microsatellites":
        return scenario if scenario.mutation else scenario.model_copy(update={"mutation": Mutation()})
    if scenario.mutation:
        raise PymethisError(
            f"Scenario {scenario.name} has a `mutation` model, but {data.file} holds "
            f"{'SNPs' if data.genotypes else 'tracts'}, which do not mutate here. Remove it."
        )
    return scenario


def simulate_at(
    table: ReferenceTable,
    scenario: str,
    parameters: pd.DataFrame,
    like: Data,
    reservoir: Reservoir | None,
    workers: int | None,
) -> tuple[pd.DataFrame, pd.Series]:
    """The statistics of a new simulation for each row of `parameters`, made as the table's were; and the data's."""
    like, origin, model = as_evidence(like), table.origin, table.scenario(scenario)
    observed = summarize(like, like_methis=table.like_methis)
    target_for(table, observed)
    job, record = prepare_job(like, reservoir, origin.seed, table.like_methis)
    if (record and record.fingerprint) != (origin.reservoir and origin.reservoir.fingerprint):
        raise PymethisError("Give the same `reservoir` as the table was simulated with.")
    rows = []
    with track(f"Simulating {scenario} at the estimates", len(parameters)) as advance:
        for batch in Simulator(job, workers).simulate(model, np.arange(len(parameters)), parameters):
            rows.append(batch.values[:, len(model.parameters()) :])
            advance(len(batch.numbers))
    return pd.DataFrame(np.vstack(rows), columns=observed.index), observed
