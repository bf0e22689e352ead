"""The whole analysis of a study: read, simulate, choose, estimate, validate, date and report."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pymethis.commands import with_cautions
from pymethis.dating_analysis import with_dates
from pymethis.errors import PymethisError, collecting_warnings, warn
from pymethis.evidence.cohort import Cohort
from pymethis.inference.checks import goodness_of_fit
from pymethis.inference.choice import choose
from pymethis.inference.cross_validation import validation_of
from pymethis.inference.engines import EngineName, resolve_engine
from pymethis.inference.estimator import Classifier, Method
from pymethis.inference.methods import settle_classifier, settle_estimator
from pymethis.inference.posterior import posterior_of
from pymethis.inference.r.r_engine import r_versions
from pymethis.inference.selection import FEWEST_ROWS, Statistics, resolve_statistics, simulations_of
from pymethis.inference.trained_networks import train_networks
from pymethis.interpretation.histories import infer_history
from pymethis.interpretation.mating_test import FEWEST_SIMULATIONS, assess_mating
from pymethis.interpretation.predictive import check_posterior, misfit_given_ancestry, resampled_statistics
from pymethis.io.files import (
    PathLike,
    checksums_of,
    is_function_reference,
    load_function,
    recording_inputs,
)
from pymethis.io.outputs import Outputs, Resumable, job_outputs, winner_table_name
from pymethis.model.scenario import Scenario
from pymethis.parallel import worker_count
from pymethis.progress import say
from pymethis.report.page import PAINTING_FILES, save_results
from pymethis.report.results import Repetition, Results
from pymethis.simulation.jobs import MAX_ROWS, prepare_job, prepare_scenarios, provenance_of, with_statistics
from pymethis.simulation.reference import simulate
from pymethis.simulation.single_samples import SimulatedDataset, simulate_dataset
from pymethis.study import Study, as_study
from pymethis.tables.provenance import Provenance
from pymethis.tables.store import discard_unfinished, has_saved_rows, parse_shard, saved_tables
from pymethis.tables.table import ReferenceTable
from pymethis.tables.targets import target_for
from pymethis.version import __version__

_ESTIMATION_FACTOR = 10  # the paper's 100,000 simulations of the winner, to 10,000 of each scenario
_RESAMPLES = 100
_MATING_SIMULATIONS = 12_000  # unless the study is a trial run, or asks for more of each scenario
_ALWAYS_WRITTEN = ("report.html", "results.json", "dropped.tsv")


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
    """Simulate a study's reference table, and nothing more.

    Args:
        study: A study, or its file.
        simulations: Rows for each scenario, in place of the study's.
        scenarios: The names of those to simulate; by default, all.
        out, workers, scheduler, shard, overwrite: As in `simulate`.

    Example:
        >>> len(pm.simulate_study(study, simulations=2, scenarios=["AfrDE-EurDE"]))
        2
    """
    study = as_study(study)
    parse_shard(shard)
    chosen = study.scenarios if scenarios is None else [study.scenario(name) for name in scenarios]
    simulations = study.settings.simulations if simulations is None else simulations
    job = _job(study, study.read_cohort(dating=False, workers=workers))
    job["statistics"] = study.read_statistics()
    job |= {"workers": workers, "scheduler": scheduler, "shard": shard, "overwrite": overwrite}
    return simulate(chosen, simulations=simulations, out=out, study=study.text, **job)


def sample_study(study: Study | PathLike, *, scenario: str | None = None, row: int = 0) -> SimulatedDataset:
    """Make the simulated genotypes behind one row of a study's reference table.

    Args:
        study: A study, or its file.
        scenario: The scenario's name, if the study has several.
        row: The row's number within that scenario, from 0.

    Example:
        >>> pm.sample_study(study, scenario="AfrDE-EurDE", row=3).sources
        ('Afr', 'Eur')
    """
    study = as_study(study)
    return simulate_dataset(study.scenario(scenario), row=row, **_job(study, study.read_cohort(dating=False)))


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
    """Analyse a study: choose a scenario, estimate its history and, if the data allow, date pulses.

    It writes report.html, results.json, history.yaml, dropped.tsv, the Arrow tables and any tracts.bed.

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

    Example:
        >>> from pathlib import Path
        >>> _ = Path("small.toml").write_text('''
        ... [data]
        ... genotypes = "acb/genotypes.bed"
        ... populations = "acb/populations.tsv"
        ... admixed = "ACB"
        ... sources = ["YRI", "GBR"]
        ... max_loci = 500
        ... [scenarios.pulse]
        ... generations = 10
        ... size = 1000
        ... [inference]
        ... method = "rejection"
        ... ''')
        >>> list(pm.run("small.toml", out="results", simulations=20, engine="builtin").posterior.parameters)
        ['YRI.founding']
    """
    study = as_study(study)
    worker_count(workers)
    with collecting_warnings() as warned:
        settings = study.settings.inference
        with recording_inputs() as inputs:
            cohort = study.read_cohort(workers=workers)
            job = _job(study, cohort) | {"statistics": study.read_statistics()}
            estimation = settings.of_estimation()
            if is_function_reference(settings.method or ""):
                estimation["method"] = load_function(estimation["method"], study.folder)
        checksums = study.checksums | checksums_of(inputs)
        assumed = study.settings.data.assume_admixed or study.settings.like_methis
        if cohort.inspection and not (cohort.inspection.is_admixed or assumed):
            found = Results(cohort, study, repetition=Repetition(["run", study.path], checksums))
            with job_outputs(
                out, _ALWAYS_WRITTEN, _identity(job, ()), overwrite=overwrite, inputs=checksums
            ) as outputs:
                results = _finish(found, outputs, warned)
            warn(*results.warnings)
            return results
        simulations = study.settings.simulations if simulations is None else simulations
        winner_rows = settings.estimation_simulations or min(_ESTIMATION_FACTOR * simulations, MAX_ROWS)
        scenarios, provenance = _check_job(study, job, simulations, winner_rows)
        engines = engine or settings.engine, estimation_engine or engine or settings.engine
        plan = _plan(study, provenance, estimation, engines, simulations, winner_rows)
        names = [*_ALWAYS_WRITTEN, *(PAINTING_FILES if cohort.painting else ["tracts.bed"] * bool(cohort.counts))]
        names += ["history.yaml"] * (plan.method.is_joint and any(scenario.parameters() for scenario in scenarios))
        with job_outputs(out, names, _identity(job, scenarios), overwrite=overwrite, inputs=checksums) as outputs:
            _check_saved_winners(provenance, outputs, overwrite=overwrite)
            job |= {"study": study.text, "workers": workers, "scheduler": scheduler, "overwrite": overwrite}
            repetition = Repetition(["run", study.path, *plan.flags()], checksums)
            found = Results(cohort, study, settings=plan.options(), repetition=repetition, assumes_admixture=assumed)
            found = replace(_dated(found, study, workers), **_infer_history(study, job, outputs, plan))
            results = _finish(found, outputs, warned)
        warn(*results.warnings)
    return results


def _finish(found: Results, outputs: Outputs, warned: Iterable[str]) -> Results:
    results = with_cautions(found, warned)
    save_results(results, outputs)
    return results


def _dated(results: Results, study: Study, workers: int | None) -> Results:
    """With the dates of pulses; or, since the history does not depend on them, with the reason why there are none."""
    cohort = results.cohort
    if cohort.counts:
        try:
            return with_dates(results, study, workers)
        except PymethisError as error:
            cohort = replace(cohort, counts=None, why_undated=str(error))
    if cohort.why_undated and "dating" in study.settings.model_fields_set:
        raise PymethisError(f"{study.path} has [dating], but pulses cannot be dated. {cohort.why_undated}")
    if cohort.why_undated:
        say(f"Pulses are not dated from local ancestry. {cohort.why_undated}")
    return replace(results, cohort=cohort)


class _Plan(NamedTuple):
    """The methods of a run, and the engine that each will use. `statistics` are those for estimation."""

    classifier: Classifier
    method: Method
    statistics: Statistics
    choice_engine: EngineName
    estimation_engine: EngineName
    simulations: int
    winner_rows: int

    def options(self) -> dict[str, object]:
        return {
            "simulations": self.simulations,
            "engine": self.choice_engine,
            "estimation_engine": self.estimation_engine,
        }

    def announce(self) -> dict[str, str]:
        """Say what will run each step, and return the versions of that software."""
        steps = (self.classifier, self.choice_engine), (self.method, self.estimation_engine)
        first, second = (
            f"R's {method.package}"
            if engine == "r"
            else "the built-in engine"
            if method.package
            else f"the method {method.name}"
            for method, engine in steps
        )
        say(f"Scenario choice by {first}; estimation and cross-validation by {second}.")
        used = [method.package for method, engine in steps if method.package and engine == "r"]
        return {"pymethis": __version__} | {name: r_versions()[name] for name in (["R", *used] if used else [])}

    def flags(self) -> list[object]:
        """The flags of `pymethis run` that give this plan, whatever R packages are installed."""
        flags = ["--simulations", self.simulations, "--engine", self.choice_engine]
        return flags + ["--estimation-engine", self.estimation_engine] * (self.estimation_engine != self.choice_engine)


def _identity(job: dict[str, Any], scenarios: Sequence[Scenario]) -> dict[str, Any]:
    """What makes two runs the same job: all that simulations depend on. Inference settings are not among it."""
    return {
        "command": "run",
        "data": job["like"].fingerprint(),
        "reservoir": job["reservoir"] and job["reservoir"].fingerprint(),
        **{name: job[name] for name in ("seed", "like_methis")},
        **{f"scenario {scenario.name}": scenario.describe() for scenario in scenarios},
    }


def _job(study: Study, data: Cohort) -> dict[str, Any]:
    """The arguments of `simulate` that the study's files give."""
    say(repr(data))
    if (reservoir := study.read_reservoir()) is not None:
        say(repr(reservoir))
    return {
        "like": data,
        "reservoir": reservoir,
        "seed": study.settings.seed,
        "like_methis": study.settings.like_methis,
    }


def _infer_history(study: Study, job: dict[str, Any], outputs: Outputs, plan: _Plan) -> dict[str, Any]:
    """The fields of `Results` that come from simulations."""
    settings, data, seed, workers = study.settings.inference, job["like"], job["seed"], job["workers"]
    method, engine = plan.method, plan.estimation_engine
    found: dict[str, Any] = {"software": plan.announce()}
    table = simulate(study.scenarios, simulations=plan.simulations, out=outputs.resumable("reference.arrow"), **job)
    winner = table
    best = table.scenario(study.scenarios[0].name)
    if len(study.scenarios) > 1:
        rows = resampled_statistics(table, data, _RESAMPLES, workers)
        common = {"statistics": settings.statistics, "seed": seed, "workers": workers}
        choices = choose(table, rows, engine=plan.choice_engine, **common, **settings.of_choice())
        found |= {"choice": choices[0], "resampled_votes": choices.all_votes[1:]}
        best = table.scenario(choices[0].best)
    if best.parameters():
        out = outputs.resumable(winner_table_name(best.name))
        winner = simulate(best, simulations=plan.winner_rows, out=out, reuse=table, **job)
        target = target_for(winner, None)
        estimator = method.fit(simulations_of(winner, None, target, plan.statistics, seed, workers))
        found["posterior"] = posterior = posterior_of(estimator, target, engine)
        found["validation"] = validation_of(estimator, settings.validations or method.usual_validations, None, engine)
        if method.is_joint:
            found["history"] = infer_history(winner, posterior)
            found["predictive"] = check_posterior(winner, posterior, data, reservoir=job["reservoir"], workers=workers)
    if any(scenario.mating for scenario in study.scenarios) and data.mean_ancestry():
        count = int(np.clip(_MATING_SIMULATIONS, plan.simulations, 6 * plan.simulations))
        found["mating"] = assess_mating(
            data, simulations=max(count, FEWEST_SIMULATIONS), reservoir=job["reservoir"], seed=seed, workers=workers
        )
    found["test_mse"] = {
        name: _test_mse(table, name, settings.statistics, seed, workers)
        for name in table.scenarios
        if table.scenario(name).mating and table.parameters(name)
    }
    # Both engines give the same figure, and R would take minutes over it.
    fit = goodness_of_fit(
        winner, scenarios=best.name, statistics=settings.statistics, engine="builtin", seed=seed, workers=workers
    )
    return found | {"table": table, "best": best.name, "fit": fit, "misfit": misfit_given_ancestry(winner, best.name)}


def _test_mse(table: ReferenceTable, scenario: str, statistics: Statistics, seed: int, workers: int | None) -> float:
    return train_networks(table, scenario=scenario, statistics=statistics, seed=seed, workers=workers).test_mse().mean()


def _plan(
    study: Study,
    provenance: Provenance,
    estimation: dict[str, Any],
    engines: tuple[str, str],
    simulations: int,
    winner_rows: int,
) -> _Plan:
    """`estimation` has the estimator's settings, and `engines` those asked for to choose and to estimate."""
    settings, blank = study.settings.inference, ReferenceTable.described_by(provenance, pd.DataFrame())
    try:
        classifier = settle_classifier(blank, settings.statistics, engines[0], settings.of_choice())
        method, statistics = settle_estimator(blank, settings.statistics, engines[1], estimation)
    except PymethisError as error:
        raise PymethisError(f"{study.path}: in [inference], {error}") from None
    method.kept_share(winner_rows, len(resolve_statistics(blank, statistics)))
    settled = resolve_engine(engines[0], classifier.package), resolve_engine(engines[1], method.package)
    return _Plan(classifier, method, statistics, *settled, simulations, winner_rows)


def _check_job(
    study: Study, arguments: dict[str, Any], simulations: int, winner_rows: int
) -> tuple[list[Scenario], Provenance]:
    """Raise now what would otherwise be raised after minutes. Returns the scenarios and provenance for these data."""
    cohort, like_methis = arguments["like"], arguments["like_methis"]
    if simulations < FEWEST_ROWS:
        raise PymethisError(f"A run needs at least {FEWEST_ROWS} simulations, not {simulations}; thousands are usual.")
    job = prepare_job(cohort, arguments["seed"], reservoir=arguments["reservoir"], like_methis=like_methis)
    scenarios = prepare_scenarios(study.scenarios, cohort, simulations, like_methis)
    prepare_scenarios(study.scenarios[0], cohort, winner_rows, like_methis)
    job, observed = with_statistics(job, cohort, arguments["statistics"])
    return scenarios, provenance_of(job, cohort, observed, scenarios, study.text)


def _check_saved_winners(provenance: Provenance, outputs: Outputs, *, overwrite: bool) -> None:
    """Refuse now another job's table of a scenario that may win; or with `overwrite`, drop its unfinished ones."""
    names = set(map(winner_table_name, provenance.scenarios))
    if overwrite:
        unfinished = [*outputs.folder.glob("winner-*.arrow.parts"), *outputs.waiting_folder.glob("winner-*.arrow")]
        names = {path.name.removesuffix(".parts") for path in unfinished}
    for name in sorted(names):
        if has_saved_rows(table := Resumable(outputs.folder / name, outputs.waiting_folder / name)):
            if overwrite:
                discard_unfinished(table, provenance)
            else:
                next(saved_tables(table, provenance, overwrite=False), None)
