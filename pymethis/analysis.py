"""The whole analysis of a study: read, simulate, choose, estimate, validate, date and report."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pymethis.commands import with_cautions
from pymethis.dating_analysis import with_dates
from pymethis.errors import PymethisError, collecting_warnings, warn
from pymethis.evidence.cohort import Cohort
from pymethis.evidence.genotypes.sources.reservoir import Reservoir
from pymethis.history_analysis import infer_from_simulations
from pymethis.inference.engines import EngineName
from pymethis.interpretation.diagnosis import Diagnosis, missing_source, wrong_map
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
from pymethis.planning import PAPERS_SIMULATIONS, plan_run
from pymethis.progress import say
from pymethis.report.page import PAINTING_FILES, REPORT_FILES, save_results
from pymethis.report.results import Repetition, Results
from pymethis.simulation.jobs import (
    why_not_simulated,
)
from pymethis.simulation.reference import simulate
from pymethis.simulation.single_samples import SimulatedDataset, simulate_dataset
from pymethis.study import Study, as_study
from pymethis.tables.provenance import Provenance
from pymethis.tables.store import discard_unfinished, has_saved_rows, parse_shard, saved_tables
from pymethis.tables.table import ReferenceTable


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
    named = [study.scenario(name) for name in scenarios or ()]
    if simulations is None:
        simulations = study.settings.simulations or PAPERS_SIMULATIONS
    job = _job(study, cohort := study.read_cohort(dating=False, workers=workers))
    chosen = named if named and study.scenarios else study.scenarios_for(cohort)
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
    named = study.scenario(scenario)
    job = _job(study, cohort := study.read_cohort(dating=False))
    return simulate_dataset(named if study.scenarios else study.scenarios_for(cohort)[0], row=row, **job)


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
    whole_prior: bool = False,
) -> Results:
    """Analyse a study: estimate its history and, if the data allow, date pulses.

    The history is that of the best of the study's scenarios or, if it has none, of the flexible model.
    It writes report.html, results.json, history.yaml, dropped.tsv, figures, tables and any tracts.bed.

    Args:
        study: A study, or its file.
        out: The folder for the results. Simulations of the same study that it holds are reused, even those of
            a run that was interrupted.
        engine: "r", "builtin" or "auto", in place of the study's.
        estimation_engine: The same, for estimation and cross-validation alone.
        simulations: Rows for each scenario on average, in place of the study's. By default, as many as make the
            answer stable.
        whole_prior: Simulate from the whole of each prior, and not only near the data.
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
            job = _job(study, cohort)
            job["statistics"] = study.read_statistics()
            estimation = settings.of_estimation()
            if is_function_reference(settings.method or ""):
                estimation["method"] = load_function(estimation["method"], study.folder)
        checksums = study.checksums | checksums_of(inputs)
        assumed = study.settings.data.assume_admixed or study.settings.like_methis or bool(cohort.unsampled)
        diagnosis = _missing_source(study, cohort, job["reservoir"])
        diagnosis = diagnosis or wrong_map(cohort, is_flexible=not study.scenarios)
        if diagnosis or (cohort.inspection and not (cohort.inspection.is_admixed or assumed)):
            found = Results(cohort, study, repetition=Repetition(["run", study.path], checksums), diagnosis=diagnosis)
            found = replace(found, assumes_admixture=assumed)
            names = [*REPORT_FILES, *PAINTING_FILES * bool(cohort.painting)]
            with job_outputs(out, names, _identity(job, ()), overwrite=overwrite, inputs=checksums) as outputs:
                results = _finish(found, outputs, warned)
            warn(*results.warnings)
            return results
        engines = engine or settings.engine, estimation_engine or engine or settings.engine
        simulations = study.settings.simulations if simulations is None else simulations
        whole_prior, folder = whole_prior or study.settings.whole_prior, Path(out).expanduser()
        plan = plan_run(study, job, estimation, engines, simulations, whole_prior, folder)
        scenarios, provenance = plan.scenarios, plan.provenance
        names = [*REPORT_FILES, *(PAINTING_FILES if cohort.painting else ["tracts.bed"] * bool(cohort.counts))]
        names += ["history.yaml"] * (plan.method.is_joint and any(scenario.parameters() for scenario in scenarios))
        with job_outputs(out, names, _identity(job, scenarios), overwrite=overwrite, inputs=checksums) as outputs:
            _check_saved_winners(provenance, outputs, overwrite=overwrite)
            job |= {"study": study.text, "workers": workers, "scheduler": scheduler, "overwrite": overwrite}
            repetition = Repetition(["run", study.path, *plan.flags()], checksums)
            found = Results(cohort, study, settings=plan.options(), repetition=repetition, assumes_admixture=assumed)
            found = replace(_dated(found, study, workers), **infer_from_simulations(study, job, outputs, plan))
            results = _finish(found, outputs, warned)
        warn(*results.warnings)
    return results


def _missing_source(study: Study, cohort: Cohort, reservoir: Reservoir | None) -> Diagnosis | None:
    """Why there is no history, if the data have an unsampled source that the study cannot include."""
    obstacle = why_not_simulated(cohort, reservoir)
    is_left_out = cohort.unsampled and study.scenarios and not cohort.unsampled.is_declared
    return missing_source(cohort, obstacle) if obstacle or is_left_out else None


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
    if cohort.why_undated and not cohort.unsampled and "dating" in study.settings.model_fields_set:
        raise PymethisError(f"{study.path} has [dating], but pulses cannot be dated. {cohort.why_undated}")
    if cohort.why_undated:
        say(f"Pulses are not dated from local ancestry. {cohort.why_undated}")
    return replace(results, cohort=cohort)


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
