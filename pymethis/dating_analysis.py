"""The analyses that need no simulated table: the first look, and pulses with local ancestry."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from pymethis.commands import command_outputs, read_arguments, with_cautions
from pymethis.errors import PymethisError, collecting_warnings, warn
from pymethis.evidence.cohort import Cohort
from pymethis.evidence.inspection.inspection import Inspection
from pymethis.evidence.study_keys import DatingSettings
from pymethis.hmm.dating import Dating, date_pulses
from pymethis.hmm.pulse_choice import PulseChoice, choose_pulses
from pymethis.io.files import PathLike, write_tsv
from pymethis.io.outputs import Outputs, job_outputs
from pymethis.parallel import worker_count
from pymethis.report.page import REPORT_FILES, save_results
from pymethis.report.results import Results
from pymethis.report.wording import cautions
from pymethis.study import Study

_FILES = (*REPORT_FILES, "tracts.bed", "ancestry.arrow")


def date(
    source: Study | PathLike, *, out: PathLike, workers: int | None = None, overwrite: bool = False, **options: Any
) -> Results:
    """Choose and date pulses of admixture, call local ancestry, and write a report, as `pymethis date` does.

    Args:
        source: A study or its .toml file; or else a file of SNPs.
        out: The folder for report.html, results.json, dropped.tsv, tracts.bed and ancestry.arrow.
        workers: Threads; by default, one a core.
        overwrite: Replace another job's results in `out`, and any other file with a result's name.
        options: `seed`, and any key of a study's [dating] or [data], which replaces the study's own. `max_r2` is that
            of [dating], and `genetic_map` stands for `map`. A genotype file needs `admixed` and `sources`.

    Example:
        >>> results = pm.date(study, out="dates", rate=1.2e-8, pulses=["Eur"], bootstrap=0)
        >>> results.dating.to_frame()["verdict"].tolist()
        ['founder', 'dated']
    """
    worker_count(workers)
    with collecting_warnings() as warned:
        study, found = read_arguments("date", Study.read_counts, source, options)
        with command_outputs(
            found, out, _FILES if found.cohort.counts else REPORT_FILES, overwrite=overwrite
        ) as outputs:
            results = _save(with_dates(found, study, workers) if found.cohort.counts else found, outputs, warned)
        warn(*results.warnings)
    return results


def inspect(
    source: Study | PathLike, *, out: PathLike | None = None, overwrite: bool = False, **options: Any
) -> Inspection:
    """Take the first look at genotypes, as `run` and `date` do: who the people are, and whether they are admixed.

    Args:
        source: A study or its .toml file; or else a genotype file.
        out: A folder for report.html, results.json, people.tsv and dropped.tsv; by default, nothing is written.
        overwrite, options: As in `date`.

    Example:
        >>> found = pm.inspect(study)
        >>> found.is_admixed, found.people.loc["ACB_673", "hybrid_class"]
        (True, 'later')
    """
    with collecting_warnings() as warned:
        _, results = read_arguments("inspect", Study.read_inspection, source, options, is_saved=out is not None)
        if out is not None:
            with command_outputs(results, out, (*REPORT_FILES, "people.tsv"), overwrite=overwrite) as outputs:
                write_tsv(outputs.path("people.tsv"), results.people.reset_index())
                _save(results, outputs, warned)
        warn(*cautions(results))
    assert results.cohort.inspection is not None
    return results.cohort.inspection


def with_dates(results: Results, study: Study, workers: int | None) -> Results:
    """Add the dates of pulses in the cohort's allele counts, by the model that the study names or else the best."""
    counts, keys = results.cohort.counts, study.settings.dating or DatingSettings()
    assert counts is not None
    shared, proportions = (
        keys.model_dump(include={"size", "contrast", "method", "generation_time", "bootstrap"}, exclude_none=True),
        keys.proportions,
    )
    if isinstance(proportions, list):
        if len(proportions) != len(counts.sources):
            raise PymethisError(f"proportions needs {len(counts.sources)} shares, one for each source.")
        proportions = dict(zip(counts.sources, proportions, strict=True))
    shared |= {"proportions": proportions, "seed": study.settings.seed, "workers": workers}
    shared["ages"] = study.locate(keys.ages) if isinstance(keys.ages, str) else keys.ages
    if keys.founder or keys.pulses:
        return _with_result(results, date_pulses(counts, founder=keys.founder, pulses=keys.pulses, **shared))
    return _with_result(results, choose_pulses(counts, max_pulses=keys.max_pulses, **shared))


def write_dating(
    result: Dating | PulseChoice, out: PathLike, *, settings: Mapping[str, Any] | None = None, overwrite: bool = False
) -> None:
    """Write the files of `date` for a result that you made step by step, and warn of the report's cautions.

    Args:
        result: From `date_pulses` or `choose_pulses`.
        out: The folder.
        settings: Anything to record of how the result was made.
        overwrite: Replace other results in the folder, and any other file with one of their names.

    Example:
        >>> from pathlib import Path
        >>> pm.write_dating(pm.date_pulses(counts, bootstrap=0), "dates")
        >>> sorted(path.name for path in Path("dates").glob("*.html"))
        ['report.html']
    """
    dating = result.dating if isinstance(result, PulseChoice) else result
    counts = dating.chain.data
    job = {"command": "date", "data": counts.file, "results": [repr(result), repr(dating)]}
    with job_outputs(out, _FILES, job, overwrite=overwrite) as outputs:
        found = _with_result(
            Results(Cohort((), counts), command="date", settings=settings or {}, assumes_admixture=True), result
        )
        results = _save(found, outputs, counts.cautions())
    warn(*results.warnings)


def _with_result(results: Results, result: Dating | PulseChoice) -> Results:
    choice, dating = (result, result.dating) if isinstance(result, PulseChoice) else (None, result)
    return replace(results, dating=dating, pulse_choice=choice, local_ancestry=dating.local_ancestry())


def _save(results: Results, outputs: Outputs, warned: Iterable[str]) -> Results:
    if results.local_ancestry:
        results.local_ancestry.write_posteriors(outputs.path("ancestry.arrow"))
    results = with_cautions(results, warned)
    save_results(results, outputs)
    return results
