"""The whole analysis of a study: read, simulate, choose, estimate, validate and report."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd

from pymethis.data.evidence import as_evidence
from pymethis.errors import PymethisError, PymethisWarning
from pymethis.files import PathLike, check_writable, exclusively, write_text, write_tsv
from pymethis.inference.checks import goodness_of_fit
from pymethis.inference.choice import choose
from pymethis.inference.cross_validation import validation_of
from pymethis.inference.engines import EngineName, describe_engines
from pymethis.inference.estimator import Estimator
from pymethis.inference.methods import Method, accepted_share, fewest_for_regression
from pymethis.inference.networks import train_networks
from pymethis.inference.posterior import posterior_of
from pymethis.inference.selection import FEWEST_ROWS, Statistics, resolve_statistics, settle_method
from pymethis.interpretation.history import infer_history
from pymethis.interpretation.misfit import misfit_given_ancestry
from pymethis.interpretation.predictive import check_posterior
from pymethis.interpretation.resampling import resampled_statistics
from pymethis.parallel import worker_count
from pymethis.progress import say
from pymethis.report.page import render_report
from pymethis.report.results import Results
from pymethis.simulate.reference import MAX_ROWS, prepare_job, prepare_scenarios, simulate
from pymethis.simulate.samples import SimulatedDataset, simulate_dataset
from pymethis.statistics.names import default_statistics
from pymethis.statistics.observed import summarize
from pymethis.study import Study, as_study
from pymethis.tables.provenance import Provenance
from pymethis.tables.shards import parse_shard
from pymethis.tables.store import has_saved_rows, saved_tables
from pymethis.tables.table import ReferenceTable
from pymethis.tables.targets import target_for
from pymethis.version import __version__

_ESTIMATION_FACTOR = 10  # the paper's 100,000 simulations of the winner, to 10,000 of each scenario
_RESAMPLES = 100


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
    """Analyse a study, and write report.html, results.json, history.yaml, dropped.tsv and the Arrow tables.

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
        engine = engine or study.settings.inference.engine
        methods = _methods(study, job, engine, winner_rows)
        with exclusively(check_writable(out / "report.html")):
            if not overwrite:
                _check_saved_winners(study, job, out)
            job |= {"study": study.text, "workers": workers, "scheduler": scheduler, "overwrite": overwrite}
            found = _analyse(study, job, out, engine, methods, simulations, winner_rows)
            results = replace(found, warnings=tuple(cautions))
            write_text(out / "results.json", results.to_json())
            write_tsv(out / "dropped.tsv", results.evidence.losses.listing())
            if results.history:
                results.history.write_demes(out / "history.yaml")
            write_text(out / "report.html", render_report(results))
    return results


def _job(study: Study) -> dict[str, Any]:
    """The arguments of `simulate` that the study's files give."""
    data = as_evidence(study.read_data())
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
    study: Study,
    job: dict[str, Any],
    out: Path,
    engine: EngineName,
    methods: tuple[Method, Method, Statistics],
    simulations: int,
    winner_rows: int,
) -> Results:
    settings, data, seed, workers = study.settings.inference, job["like"], job["seed"], job["workers"]
    classifier, method, statistics = methods
    sentence, r_software = describe_engines(engine, classifier, method)
    say(sentence)
    table = winner = simulate(study.scenarios, simulations=simulations, out=out / "reference.arrow", **job)
    found: dict[str, Any] = {}
    best = table.scenario(study.scenarios[0].name)
    if len(study.scenarios) > 1:
        rows = resampled_statistics(data, _RESAMPLES, like_methis=table.like_methis, seed=seed, workers=workers)
        common = {"statistics": settings.statistics, "seed": seed, "workers": workers}
        choices = choose(table, rows, engine=engine, **common, **settings.of_choice())
        found |= {"choice": choices[0], "resampled_votes": choices.all_votes[1:]}
        best = table.scenario(choices[0].best)
    if best.parameters():
        winner = simulate(best, simulations=winner_rows, out=_winner_path(out, best.name), reuse=table, **job)
        target = target_for(winner, None)
        estimator = Estimator.prepare(winner, None, target, statistics, method)
        found["posterior"] = posterior = posterior_of(estimator, target, engine, seed, workers)
        validations = settings.validations or (1000 if method.method == "deep" else 100)
        found["validation"] = validation_of(estimator, validations, None, engine, seed, workers)
        found["history"] = infer_history(winner, posterior)
        found["predictive"] = check_posterior(winner, posterior, data, reservoir=job["reservoir"], workers=workers)
    found["test_mse"] = {
        name: _test_mse(table, name, settings.statistics, seed, workers)
        for name in table.scenarios
        if table.scenario(name).mating and table.parameters(name)
    }
    # Both engines give the same figure, and R would take minutes over it.
    fit = goodness_of_fit(
        winner, scenarios=best.name, statistics=settings.statistics, engine="builtin", seed=seed, workers=workers
    )
    misfit, software = misfit_given_ancestry(winner, best.name), {"pymethis": __version__} | r_software
    return Results(study, data, table, best.name, method, fit, misfit, software, **found)


def _test_mse(table: ReferenceTable, scenario: str, statistics: Statistics, seed: int, workers: int | None) -> float:
    return train_networks(table, scenario=scenario, statistics=statistics, seed=seed, workers=workers).test_mse().mean()


def _methods(study: Study, job: dict[str, Any], engine: str, winner_rows: int) -> tuple[Method, Method, Statistics]:
    """Those of the choice and of estimation, and the latter's statistics."""
    settings, names = study.settings.inference, tuple(summarize(job["like"], like_methis=job["like_methis"]).index)
    blank = ReferenceTable(pd.DataFrame(), names, default_statistics(names), {}, None)
    try:
        classifier = settle_method(blank, settings.statistics, engine, settings.of_choice(), "forest")[0]
        method, statistics = settle_method(blank, settings.statistics, engine, settings.of_estimation(), "neuralnet")
    except PymethisError as error:
        raise PymethisError(f"{study.path}: in [inference], {error}") from None
    regressors = resolve_statistics(statistics, names, blank.default_statistics) if method.package else []
    accepted_share(winner_rows, settings.tolerance, fewest_for_regression(len(regressors)))
    return classifier, method, statistics


def _winner_path(out: Path, scenario: str) -> Path:
    return out / f"winner-{quote(scenario, safe='')[:200]}.arrow"


def _check_job(study: Study, job: dict[str, Any], simulations: int, winner_rows: int) -> None:
    """Raise now what would otherwise be raised after minutes of simulation."""
    data = job["like"]
    if simulations < FEWEST_ROWS:
        raise PymethisError(f"A run needs at least {FEWEST_ROWS} simulations, not {simulations}; thousands are usual.")
    prepare_scenarios(study.scenarios, data, simulations, job["like_methis"])
    prepare_scenarios(study.scenarios[0], data, winner_rows, job["like_methis"])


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
