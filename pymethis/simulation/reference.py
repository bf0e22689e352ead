"""Builds a reference table for observed data, reusing any rows already made, and simulates at given parameters."""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pymethis.errors import PymethisError
from pymethis.evidence.cohort import Data, as_cohort
from pymethis.evidence.genotypes.sources.reservoir import Reservoir
from pymethis.evidence.user_statistics import StatisticFunction, StatisticFunctions, as_functions
from pymethis.io.files import PathLike
from pymethis.model.scenario import Scenario
from pymethis.parallel import worker_count
from pymethis.progress import say, track
from pymethis.simulation.cluster import simulate_on_cluster
from pymethis.simulation.jobs import (
    Job,
    RowNumbers,
    Simulator,
    prepare_job,
    prepare_scenarios,
    provenance_of,
    reservoir_record,
    with_statistics,
)
from pymethis.tables.store import Batch, RowSet, parse_shard, rows_of_shard, saving
from pymethis.tables.table import ReferenceTable
from pymethis.tables.targets import target_for


def simulate(
    scenarios: Scenario | Iterable[Scenario],
    *,
    like: Data,
    simulations: int = 10_000,
    seed: int,
    statistics: StatisticFunctions = (),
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
        like: Genotypes, tracts or IBD segments, or a tuple of them. Simulations copy their sample sizes, loci,
            missing calls, chromosomes and sources' allele frequencies.
        simulations: The number of rows for each scenario; by default 10,000.
        seed: The same seed gives the same rows, whatever the workers and the other scenarios.
        statistics: Your own functions from a `Sample` to named numbers, which become further columns. They are
            applied to the observed data too. docs/extending.md has an example.
        reservoir: Sources from `read_reservoir`, in place of the frequencies in the data.
        out: An Arrow file for the table. Rows are saved as they are made. Rows of the same job that an earlier or
            interrupted call saved there are reused.
        workers: The number of threads; by default, one for each core.
        scheduler: A Dask client, or a scheduler's address, to run on a cluster instead of on threads.
        shard: "3/10" or (3, 10) makes the third of ten parts of the table, for `merge_tables`.
        like_methis: Follow MetHis: only half the population breeds, relatives stay in the sample, estimated
            admixture proportions above 1 are reflected below it, SNPs are unlinked, the sources do not drift from
            their panels, and the statistics are MetHis's own.
        reuse: A table of the same job, whose rows need not be simulated again.
        overwrite: Replace `out` even if it holds something else.
        study: Text to keep in the table's provenance, such as the study file.

    Returns:
        A table with a row for each simulation: its scenario, parameters and statistics.

    Example:
        >>> small = pm.simulate([pulse, flow], like=data, simulations=5, seed=1, like_methis=True)
        >>> len(small)
        10
    """
    simulations, part = int(simulations), parse_shard(shard)  # accepts a float such as 1e4
    cohort, functions = as_cohort(like), as_functions(statistics)
    job = prepare_job(cohort, seed, reservoir=reservoir, like_methis=like_methis)
    scenarios = prepare_scenarios(scenarios, cohort, simulations, like_methis)
    worker_count(workers)
    job, observed = with_statistics(job, cohort, functions)
    provenance = provenance_of(job, cohort, observed, scenarios, study, part)
    if reuse is not None and (conflict := provenance.conflict_with(reuse.origin)):
        raise PymethisError(f"The table to reuse was made with {conflict}. Leave out `reuse`.")
    numbers, rows = rows_of_shard(part, simulations), RowSet(provenance)
    with saving(out, rows, overwrite=overwrite) as keep:
        if reuse is not None:
            rows.add_table(reuse, only=numbers)
        wanted = {scenario.name: numbers for scenario in scenarios}
        if reused := sum(len(numbers) - len(rows.lacking(name, numbers)) for name in wanted):
            say(f"Reusing {reused:,} simulations.")
        RowMaker(job, scenarios, workers, scheduler).complete(rows, wanted, keep)
    if len(rows) > len(scenarios) * len(numbers):
        say(f"{out} keeps its {len(rows):,} rows; only the first {simulations:,} of each scenario are used.")
    return replace(rows.table(wanted), functions=functions)


@dataclass(frozen=True)
class RowMaker:
    """Simulates a job's rows, on this machine's `workers` or, if there is a `scheduler`, on a cluster."""

    job: Job
    scenarios: Sequence[Scenario]
    workers: int | None
    scheduler: Any = None

    @cached_property
    def simulator(self) -> Simulator:
        return Simulator(self.job, self.workers)

    def complete(self, rows: RowSet, wanted: Mapping[str, RowNumbers], keep: Callable[[Batch], None]) -> None:
        """Simulate those of the `wanted` rows that `rows` lacks, and give them to `keep`."""
        listed = [scenario for scenario in self.scenarios if scenario.name in wanted]
        todo = [(own, lacking) for own in listed if len(lacking := rows.lacking(own.name, wanted[own.name]))]
        if not todo:
            return
        label = listed[0].name if len(listed) == 1 else f"{len(listed)} scenarios"
        batches = self._here(todo) if self.scheduler is None else simulate_on_cluster(self.job, todo, self.scheduler)
        with track(f"Simulating {label}", sum(len(lacking) for _, lacking in todo)) as advance, closing(batches):
            for batch in batches:
                keep(batch)
                advance(len(batch.numbers))

    def _here(self, todo: Sequence[tuple[Scenario, RowNumbers]]) -> Generator[Batch]:
        for scenario, rows in todo:
            yield from self.simulator.simulate(scenario, rows)


def simulate_at(
    table: ReferenceTable,
    scenario: str,
    parameters: pd.DataFrame,
    like: Data,
    reservoir: Reservoir | None,
    workers: int | None,
    functions: tuple[StatisticFunction, ...] = (),
) -> tuple[pd.DataFrame, pd.Series]:
    """Simulate once for each row of `parameters`, in the way that the table was simulated.

    Returns the statistics of those simulations, and the statistics of the data `like`.
    """
    cohort, origin, model = as_cohort(like), table.origin, table.scenario(scenario)
    job = prepare_job(cohort, origin.seed, reservoir=reservoir, like_methis=table.like_methis)
    job, found = with_statistics(job, cohort, functions)
    observed = pd.Series({known.name: value for known, value in found.items()}, name=cohort.admixed)
    observed.attrs["design"] = cohort.design_attributes(like_methis=table.like_methis)
    target_for(table, observed)
    record = reservoir_record(job)
    if (record and record.fingerprint) != (origin.reservoir and origin.reservoir.fingerprint):
        raise PymethisError("Give the same `reservoir` as the table was simulated with.")
    rows = []
    with track(f"Simulating {scenario} at the estimates", len(parameters)) as advance:
        for batch in Simulator(job, workers).simulate(model, np.arange(len(parameters)), parameters):
            rows.append(batch.values[:, len(model.parameters()) :])
            advance(len(batch.numbers))
    return pd.DataFrame(np.vstack(rows), columns=observed.index), observed
