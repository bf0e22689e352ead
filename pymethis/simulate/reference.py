"""Builds a reference table for observed data, reusing the rows that exist."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from pymethis.data.dataset import Dataset
from pymethis.errors import PymethisError
from pymethis.files import PathLike, check_writable
from pymethis.model.catalog import Catalog
from pymethis.model.scenario import Scenario
from pymethis.progress import say, track
from pymethis.simulate.pedigree import size_needed
from pymethis.simulate.reservoir import Reservoir
from pymethis.simulate.rows import RowSimulator
from pymethis.tables.provenance import Provenance
from pymethis.tables.reading import read_table
from pymethis.tables.table import ReferenceTable

MAX_ROWS = 10_000_000


def simulate(
    scenarios: Scenario | Iterable[Scenario],
    *,
    like: Dataset,
    simulations: int = 10_000,
    seed: int,
    out: PathLike | None = None,
    workers: int | None = None,
    like_methis: bool = False,
    reuse: ReferenceTable | None = None,
    overwrite: bool = False,
    study: str | None = None,
) -> ReferenceTable:
    """Simulate samples like the observed one under each scenario, and tabulate their statistics.

    Args:
        scenarios: A scenario, several, or a catalog.
        like: The data. Sample sizes, loci and the sources' allele frequencies follow them.
        simulations: Rows for each scenario.
        seed: The same seed gives the same rows, whatever the workers and the other scenarios.
        out: An Arrow file to save the table in. If it holds rows of this same job, they are kept and reused.
        workers: Threads; by default, one a core.
        like_methis: As in MetHis, only half the population breeds, relatives stay in the sample, and
            admixture proportions fold at 1.
        reuse: A table of the same job, whose rows need not be simulated again.
        overwrite: Replace `out` even if it holds something else.
        study: Text to keep in the table's provenance, such as the study file.
    """
    simulations = int(simulations)  # people write 1e4
    scenarios = prepare_scenarios(scenarios, like, simulations, like_methis)
    provenance = Provenance.of(scenarios, like, seed, like_methis, study)
    if reuse is not None and (conflict := provenance.conflict_with(reuse.origin)):
        raise PymethisError(f"The table to reuse was made with {conflict}. Leave out `reuse`.")
    path = None if out is None else check_writable(out)
    saved = None if path is None or overwrite else saved_rows(path, provenance)

    rows = {name: _longest(name, saved, reuse) for name in provenance.scenarios}
    wanted = {name: range(len(known), simulations) for name, known in rows.items()}
    if reused := len(rows) * simulations - sum(map(len, wanted.values())):
        say(f"Reusing {reused:,} simulations.")
    if total := sum(map(len, wanted.values())):
        sizes = like.sample.sizes
        frequencies = like.sample.frequencies()[:-1]
        reservoir = Reservoir.from_frequencies(frequencies, sampled=max(sizes[:-1]), seed=seed, workers=workers)
        simulator = RowSimulator(reservoir, sizes, seed=seed, like_methis=like_methis, workers=workers)
        label = scenarios[0].name if len(scenarios) == 1 else f"{len(scenarios)} scenarios"
        with track(f"Simulating {label}", total) as advance:
            for scenario in scenarios:
                if numbers := wanted[scenario.name]:
                    new = simulator.simulate(scenario, numbers, advance)
                    rows[scenario.name] = pd.concat([rows[scenario.name], new]) if numbers.start else new
        del simulator, reservoir  # their memory is better spent on the table

    table = ReferenceTable.stack(rows, provenance)
    if path is not None:
        table.write(path)
    if len(table) > len(rows) * simulations:
        say(
            f"{path or 'The table to reuse'} keeps its {len(table):,} rows; the first {simulations:,} a scenario count."
        )
        return ReferenceTable.stack({name: part[:simulations] for name, part in rows.items()}, provenance)
    return table


def prepare_scenarios(
    scenarios: Scenario | Iterable[Scenario], data: Dataset, simulations: int, like_methis: bool
) -> list[Scenario]:
    """The scenarios, with the data's order of sources, once it is clear that they can be simulated."""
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
    _check_room(listed, data, like_methis)
    return [scenario.for_sources(data.sources) for scenario in listed]


def _check_room(scenarios: Sequence[Scenario], data: Dataset, like_methis: bool) -> None:
    people = data.sample.sizes[-1]
    needed = size_needed(people, like_methis=like_methis)
    for scenario in scenarios:
        smallest = round(scenario.size.smallest(scenario.generations)[-1 if like_methis else -3 :].min())
        if smallest < needed:
            kind = "people" if like_methis else "people who share no grandparent"
            raise PymethisError(
                f"Scenario {scenario.name} has a population as small as {smallest:,}, too few to hold the sample of "
                f"{people:,} {kind}. Set `size` to at least {needed:,}, or subsample {data.admixed} to "
                f"{smallest * people // needed:,} with `max_people`."
            )


def saved_rows(path: Path, provenance: Provenance) -> ReferenceTable | None:
    """The table at `path`, if there is one. It is an error if saving this job there would lose any of it."""
    if not path.exists():
        return None
    remedy = "Choose another output, or pass --overwrite (overwrite=True in Python) to replace it."
    try:
        saved = read_table(path)
    except PymethisError:
        saved = None
    if saved is None or saved.provenance is None:
        raise PymethisError(f"{path} exists, and is not a reference table that this pymethis can extend. {remedy}")
    others = [f"the scenario {name}" for name in saved.scenarios if name not in provenance.scenarios]
    if conflict := provenance.conflict_with(saved.origin) or next(iter(others), None):
        raise PymethisError(f"{path} holds simulations made with {conflict}. {remedy}")
    return saved


def _longest(scenario: str, *tables: ReferenceTable | None) -> pd.DataFrame:
    known = [table.rows(scenario) for table in tables if table is not None and scenario in table.scenarios]
    return max(known, key=len, default=pd.DataFrame())
