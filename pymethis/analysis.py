"""The whole analysis of a study: read, simulate, choose, estimate, validate and report."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pymethis.errors import PymethisError, PymethisWarning
from pymethis.files import PathLike, check_writable, exclusively, write_text, write_tsv
from pymethis.inference.checks import goodness_of_fit
from pymethis.inference.choice import choose
from pymethis.inference.cross_validation import cross_validate
from pymethis.inference.engines import EngineName, describe_engines
from pymethis.inference.methods import accepted_share, fewest_for_regression
from pymethis.inference.posterior import estimate
from pymethis.inference.selection import FEWEST_ROWS, resolve_statistics
from pymethis.parallel import worker_count
from pymethis.progress import say
from pymethis.report.history import infer_history
from pymethis.report.misfit import misfit_given_ancestry
from pymethis.report.page import render_report
from pymethis.report.results import Results
from pymethis.simulate.reference import MAX_ROWS, prepare_job, prepare_scenarios, simulate
from pymethis.simulate.samples import SimulatedDataset, simulate_dataset
from pymethis.statistics.names import default_statistics, statistic_names
from pymethis.study import Study, as_study
from pymethis.tables.provenance import Provenance
from pymethis.tables.shards import parse_shard
from pymethis.tables.store import has_saved_rows, saved_tables
from pymethis.tables.table import ReferenceTable
from pymethis.version import __version__

_ESTIMATION_FACTOR = 10  # the paper's 100,000 simulations of the winner, to 10,000 of each scenario


def simulate_study(
    study: Study | PathLike,
    *,
    out: PathLike | None = None,
    simulations: int | None = None,
    scenarios: Sequence[str] | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    shard: str | tuple[int, int] | None = None,
    overwrite: bool = False,
) -> ReferenceTable:
    """Simulate a study's reference table, or that of some of its `scenarios`. The rest is as in `simulate`."""
    study = as_study(study)
    parse_shard(shard)
    chosen = study.scenarios if scenarios is None else [study.scenario(name) for name in scenarios]
    simulations = study.settings.simulations if simulations is None else simulations
    job = _job(study)
    job |= {"workers": workers, "scheduler": scheduler, "shard": shard, "overwrite": overwrite}
    return simulate(chosen, simulations=simulations, out=out, study=study.text, **job)


def sample_study(study: Study | PathLike, *, scenario: str | None = None, row: int = 0) -> SimulatedDataset:
    """The simulated dataset behind one row of a study's table."""
    study = as_study(study)
    return simulate_dataset(study.scenario(scenario), row=row, **_job(study))


def run(
    study: Study | PathLike,
    *,
    out: PathLike,
    engine: EngineName | None = None,
    simulations: int | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    overwrite: bool = False,
) -> Results:
    """Analyse a study, and write report.html, results.json, dropped.tsv and the Arrow tables.

    Args:
        study: A study, or its file.
        out: The folder for the results. Simulations of the same study that it holds are reused, even those of
            a run that was interrupted.
        engine: "r", "builtin" or "auto", in place of the study's.
        simulations: Rows for each scenario, in place of the study's.
        workers: Threads; by default, one a core.
        scheduler: A Dask client, or a scheduler's address, to do the simulations.
        overwrite: Replace tables in `out` that another study made.
    """
    study, out = as_study(study), Path(out).expanduser()
    worker_count(workers)
    with _collecting_warnings() as cautions:
        job = _job(study)
        simulations = study.settings.simulations if simulations is None else simulations
        winner_rows = study.settings.inference.estimation_simulations or min(_ESTIMATION_FACTOR * simulations, MAX_ROWS)
        _check_job(study, job, simulations, winner_rows)
        with exclusively(check_writable(out / "report.html")):
            if not overwrite:
                _check_saved_winners(study, job, out)
            job |= {"study": study.text, "workers": workers, "scheduler": scheduler, "overwrite": overwrite}
            found = _analyse(study, job, out, engine or study.settings.inference.engine, simulations, winner_rows)
            results = replace(found, warnings=tuple(cautions))
            write_text(out / "results.json", results.to_json())
            write_tsv(out / "dropped.tsv", results.data.dropped())
            write_text(out / "report.html", render_report(results))
    return results


def _job(study: Study) -> dict[str, Any]:
    """The arguments of `simulate` that the study's files give."""
    data = study.read_data()
    say(repr(data))
    if (reservoir := study.read_reservoir()) is not None:
        say(repr(reservoir))
    return {
        "like": data,
        "reservoir": reservoir,
        "seed": study.settings.seed,
        "like_methis": study.settings.like_methis,
    }


def _analyse(
    study: Study, job: dict[str, Any], out: Path, engine: EngineName, simulations: int, winner_rows: int
) -> Results:
    settings, workers = study.settings.inference, job["workers"]
    sentence, r_software = describe_engines(engine)
    say(sentence)
    table = simulate(study.scenarios, simulations=simulations, out=out / "reference.arrow", **job)
    common: dict[str, Any] = {"engine": engine, "seed": study.settings.seed}
    choice = posterior = history = validation = None
    if len(study.scenarios) > 1:
        choice = choose(table, statistics=settings.statistics, trees=settings.trees, workers=workers, **common)
    best = table.scenario(choice.best if choice else study.scenarios[0].name)
    winner = table
    if best.parameters():
        winner = simulate(best, simulations=winner_rows, out=_winner_path(out, best.name), reuse=table, **job)
        common |= {"tolerance": settings.tolerance, "hidden_units": settings.hidden_units}
        posterior = estimate(winner, statistics=settings.statistics, **common)
        history = infer_history(winner, posterior)
        validation = cross_validate(
            winner, statistics=posterior.statistics, validations=settings.validations, workers=workers, **common
        )
    # Both engines give the same figure, and R would take minutes over it.
    fit = goodness_of_fit(
        winner,
        scenarios=best.name,
        statistics=settings.statistics,
        engine="builtin",
        seed=study.settings.seed,
        workers=workers,
    )
    misfit, software = misfit_given_ancestry(winner, best.name), {"pymethis": __version__} | r_software
    return Results(
        study, job["like"], table, best.name, choice, posterior, history, validation, fit, misfit, software, ()
    )


def _winner_path(out: Path, scenario: str) -> Path:
    return out / f"winner-{quote(scenario, safe='')[:200]}.arrow"


def _check_job(study: Study, job: dict[str, Any], simulations: int, winner_rows: int) -> None:
    """Raise now what would otherwise be raised after minutes of simulation."""
    data, settings = job["like"], study.settings.inference
    if simulations < FEWEST_ROWS:
        raise PymethisError(f"A run needs at least {FEWEST_ROWS} simulations, not {simulations}; thousands are usual.")
    prepare_scenarios(study.scenarios, data, simulations, job["like_methis"])
    prepare_scenarios(study.scenarios[0], data, winner_rows, job["like_methis"])
    names = statistic_names(len(data.sources), data.sample.markers)
    statistics = resolve_statistics(settings.statistics, names, default_statistics(names))
    accepted_share(winner_rows, settings.tolerance, fewest_for_regression(len(statistics)))


def _check_saved_winners(study: Study, job: dict[str, Any], out: Path) -> None:
    data, seed, like_methis = job["like"], job["seed"], job["like_methis"]
    for scenario in prepare_scenarios(study.scenarios, data, 1, like_methis):
        if has_saved_rows(path := _winner_path(out, scenario.name)):
            reservoir = prepare_job(data, job["reservoir"], seed, like_methis)[1]
            provenance = Provenance.of([scenario], data, reservoir, seed, like_methis, study.text)
            next(saved_tables(path, provenance, overwrite=False), None)


@contextmanager
def _collecting_warnings() -> Iterator[dict[str, None]]:
    """Show warnings as usual, and keep ours, once each, for the report."""
    collected: dict[str, None] = {}
    show = warnings.showwarning

    def collect(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        if str(message) not in collected:
            show(message, category, *place, **more)
        if issubclass(category, PymethisWarning):
            collected[str(message)] = None

    with warnings.catch_warnings(action="always", category=PymethisWarning):
        warnings.showwarning = collect
        yield collected
