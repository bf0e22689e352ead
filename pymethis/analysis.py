"""The whole analysis of a study: read, simulate, choose, estimate, validate and report."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from pymethis.errors import PymethisError, collecting_warnings, warn
from pymethis.evidence.cohort import as_evidence, summarize
from pymethis.evidence.genotypes.statistics.methis_columns import default_statistics
from pymethis.inference.checks import goodness_of_fit
from pymethis.inference.choice import choose
from pymethis.inference.cross_validation import validation_of
from pymethis.inference.engines import EngineName, describe_engines, resolve_engine
from pymethis.inference.estimator import Estimator
from pymethis.inference.methods import Method, accepted_share, fewest_for_regression
from pymethis.inference.posterior import posterior_of
from pymethis.inference.selection import FEWEST_ROWS, Statistics, resolve_statistics, settle_method
from pymethis.inference.trained_networks import train_networks
from pymethis.interpretation.inferred_history import infer_history
from pymethis.interpretation.predictive import check_posterior
from pymethis.interpretation.robustness import misfit_given_ancestry, resampled_statistics
from pymethis.io.files import PathLike, checksums_of, recording_inputs, write_text, write_tsv
from pymethis.io.outputs import Outputs, Resumable, job_outputs, winner_table_name
from pymethis.model.scenario import Scenario
from pymethis.parallel import worker_count
from pymethis.progress import say
from pymethis.report import wording
from pymethis.report.page import render_report
from pymethis.report.results import Repetition, Results
from pymethis.simulation.reference import MAX_ROWS, prepare_job, prepare_scenarios, simulate
from pymethis.simulation.single_samples import SimulatedDataset, simulate_dataset
from pymethis.study import Study, as_study
from pymethis.tables.provenance import Provenance
from pymethis.tables.shards import parse_shard
from pymethis.tables.store import discard_unfinished, has_saved_rows, saved_tables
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
    estimation_engine: EngineName | None = None,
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
        estimation_engine: The same, for estimation and cross-validation alone.
        simulations: Rows for each scenario, in place of the study's.
        workers: Threads; by default, one a core.
        scheduler: A Dask client, or a scheduler's address, to do the simulations.
        overwrite: Replace another job's results in `out`, and any other file with a result's name.
    """
    study = as_study(study)
    worker_count(workers)
    with collecting_warnings() as warned:
        with recording_inputs() as inputs:
            job = _job(study)
        checksums = study.checksums | checksums_of(inputs)
        simulations = study.settings.simulations if simulations is None else simulations
        winner_rows = study.settings.inference.estimation_simulations or min(_ESTIMATION_FACTOR * simulations, MAX_ROWS)
        scenarios = _check_job(study, job, simulations, winner_rows)
        engine = engine or study.settings.inference.engine
        plan = _plan(study, job, engine, estimation_engine or engine, simulations, winner_rows)
        names = ["report.html", "results.json", "dropped.tsv"]
        names += ["history.yaml"] * any(scenario.parameters() for scenario in scenarios)
        with job_outputs(out, names, _identity(job, scenarios), overwrite=overwrite, inputs=checksums) as outputs:
            _check_saved_winners(study, job, scenarios, outputs, overwrite=overwrite)
            job |= {"study": study.text, "workers": workers, "scheduler": scheduler, "overwrite": overwrite}
            found = _analyse(study, job, outputs, plan, Repetition(["run", study.path, *plan.flags()], checksums))
            results = replace(found, warnings=(*wording.cautions(found), *warned))
            write_text(outputs.path("results.json"), results.to_json())
            write_tsv(outputs.path("dropped.tsv"), results.evidence.losses.listing())
            if results.history:
                results.history.write_demes(outputs.path("history.yaml"))
            write_text(outputs.path("report.html"), render_report(results))
        warn(*results.warnings)
    return results


class _Plan(NamedTuple):
    """The methods of a run, and the engines that were settled on for them. `statistics` are the estimation's."""

    classifier: Method
    method: Method
    statistics: Statistics
    choice_engine: EngineName
    estimation_engine: EngineName
    simulations: int
    winner_rows: int

    def flags(self) -> list[object]:
        """Those that give this plan whatever else is installed."""
        flags = ["--simulations", self.simulations, "--engine", self.choice_engine]
        return flags + ["--estimation-engine", self.estimation_engine] * (self.estimation_engine != self.choice_engine)


def _identity(job: dict[str, Any], scenarios: Sequence[Scenario]) -> dict[str, Any]:
    """What the simulations depend on. With other inference settings or a further scenario, it is the same study."""
    return {
        "command": "run",
        "data": job["like"].fingerprint(),
        "reservoir": job["reservoir"] and job["reservoir"].fingerprint(),
        **{name: job[name] for name in ("seed", "like_methis")},
        **{f"scenario {scenario.name}": scenario.describe() for scenario in scenarios},
    }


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


def _analyse(study: Study, job: dict[str, Any], outputs: Outputs, plan: _Plan, repetition: Repetition) -> Results:
    settings, data, seed, workers = study.settings.inference, job["like"], job["seed"], job["workers"]
    method, engine = plan.method, plan.estimation_engine
    sentence, r_software = describe_engines((plan.classifier, plan.choice_engine), (method, engine))
    say(sentence)
    table = simulate(study.scenarios, simulations=plan.simulations, out=outputs.resumable("reference.arrow"), **job)
    winner = table
    found: dict[str, Any] = {}
    best = table.scenario(study.scenarios[0].name)
    if len(study.scenarios) > 1:
        rows = resampled_statistics(data, _RESAMPLES, like_methis=table.like_methis, seed=seed, workers=workers)
        common = {"statistics": settings.statistics, "seed": seed, "workers": workers}
        choices = choose(table, rows, engine=plan.choice_engine, **common, **settings.of_choice())
        found |= {"choice": choices[0], "resampled_votes": choices.all_votes[1:]}
        best = table.scenario(choices[0].best)
    if best.parameters():
        out = outputs.resumable(winner_table_name(best.name))
        winner = simulate(best, simulations=plan.winner_rows, out=out, reuse=table, **job)
        target = target_for(winner, None)
        estimator = Estimator.prepare(winner, None, target, plan.statistics, method)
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
    return Results(study, data, table, best.name, method, fit, misfit, software, repetition, **found)


def _test_mse(table: ReferenceTable, scenario: str, statistics: Statistics, seed: int, workers: int | None) -> float:
    return train_networks(table, scenario=scenario, statistics=statistics, seed=seed, workers=workers).test_mse().mean()


def _plan(
    study: Study, job: dict[str, Any], choice_engine: str, estimation_engine: str, simulations: int, winner_rows: int
) -> _Plan:
    settings, names = study.settings.inference, tuple(summarize(job["like"], like_methis=job["like_methis"]).index)
    blank, wanted = ReferenceTable(pd.DataFrame(), names, default_statistics(names), {}, None), settings.statistics
    try:
        classifier = settle_method(blank, wanted, choice_engine, settings.of_choice(), "forest")[0]
        method, statistics = settle_method(blank, wanted, estimation_engine, settings.of_estimation(), "neuralnet")
    except PymethisError as error:
        raise PymethisError(f"{study.path}: in [inference], {error}") from None
    regressors = resolve_statistics(statistics, names, blank.default_statistics) if method.package else []
    accepted_share(winner_rows, settings.tolerance, fewest_for_regression(len(regressors)))
    engines = resolve_engine(choice_engine, classifier.package), resolve_engine(estimation_engine, method.package)
    return _Plan(classifier, method, statistics, *engines, simulations, winner_rows)


def _check_job(study: Study, job: dict[str, Any], simulations: int, winner_rows: int) -> list[Scenario]:
    """Raise now what would otherwise be raised after minutes of simulation. Returns the scenarios for these data."""
    data = job["like"]
    if simulations < FEWEST_ROWS:
        raise PymethisError(f"A run needs at least {FEWEST_ROWS} simulations, not {simulations}; thousands are usual.")
    scenarios = prepare_scenarios(study.scenarios, data, simulations, job["like_methis"])
    prepare_scenarios(study.scenarios[0], data, winner_rows, job["like_methis"])
    return scenarios


def _check_saved_winners(
    study: Study, job: dict[str, Any], scenarios: Sequence[Scenario], outputs: Outputs, *, overwrite: bool
) -> None:
    """Refuse now another job's table of a scenario that may win; or with `overwrite`, drop its unfinished ones."""
    data, seed, like_methis = job["like"], job["seed"], job["like_methis"]
    names = {winner_table_name(scenario.name) for scenario in scenarios}
    if overwrite:
        unfinished = [*outputs.folder.glob("winner-*.arrow.parts"), *outputs.waiting_folder.glob("winner-*.arrow")]
        names = {path.name.removesuffix(".parts") for path in unfinished}
    tables = [Resumable(outputs.folder / name, outputs.waiting_folder / name) for name in sorted(names)]
    if tables := list(filter(has_saved_rows, tables)):
        reservoir = prepare_job(data, job["reservoir"], seed, like_methis)[1]
        provenance = Provenance.of(scenarios, data, reservoir, seed, like_methis, study.text)
        for table in tables:
            if overwrite:
                discard_unfinished(table, provenance)
            else:
                next(saved_tables(table, provenance, overwrite=False), None)
