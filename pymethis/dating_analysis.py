"""The analyses that need no simulated table: the first look, and pulses with local ancestry."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

from pymethis.errors import PymethisError, collecting_warnings, warn
from pymethis.evidence.cohort import Cohort
from pymethis.evidence.inspection.inspection import Inspection
from pymethis.evidence.people import as_names
from pymethis.evidence.study_keys import DatingSettings
from pymethis.hmm.dating import Dating, date_pulses
from pymethis.hmm.pulse_choice import PulseChoice, choose_pulses
from pymethis.io.files import PathLike, as_paths, checksums_of, recording_inputs, write_tsv
from pymethis.io.outputs import Outputs, job_outputs
from pymethis.parallel import worker_count
from pymethis.progress import say
from pymethis.report.page import save_results
from pymethis.report.results import Repetition, Results
from pymethis.report.wording import cautions
from pymethis.settings import Settings
from pymethis.study import Study, read_study

_FILES = ("report.html", "results.json", "dropped.tsv", "tracts.bed", "ancestry.arrow")
_FLAG_OF = {"genetic_map": "map"}  # options whose study key and flag have another name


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
        study, found = _read("date", Study.read_counts, source, options)
        with _outputs(found, out, _FILES if found.cohort.counts else _FILES[:3], overwrite=overwrite) as outputs:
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
        _, results = _read("inspect", Study.read_inspection, source, options, is_saved=out is not None)
        if out is not None:
            with _outputs(results, out, (*_FILES[:3], "people.tsv"), overwrite=overwrite) as outputs:
                write_tsv(outputs.path("people.tsv"), results.people.reset_index())
                _save(results, outputs, warned)
        warn(*cautions(results))
    assert results.cohort.inspection is not None
    return results.cohort.inspection


def _read(
    command: str,
    read: Callable[[Study], Cohort],
    source: Study | PathLike,
    options: Mapping[str, Any],
    *,
    is_saved: bool = True,
) -> tuple[Study, Results]:
    """The study that a command's arguments amount to, and results that so far hold only what `read` gives."""
    options = {name: value for name, value in options.items() if value is not None}
    with recording_inputs() as inputs:
        is_study = isinstance(source, Study) or Path(source).suffix.lower() == ".toml"
        study = _with_options(source, options, is_study=is_study)
        cohort = read(study)
    if cohort.counts:
        say(repr(cohort))
    named = study.path if is_study else source
    repetition = Repetition(
        [command, named, *_as_flags(options, cohort.sources)],
        study.checksums | checksums_of(inputs if is_saved else ()),
    )
    settings = {"study" if is_study else "genotypes": named, "seed": study.settings.seed} | options
    found = Results(cohort, study if is_study else None, command=command, settings=settings, repetition=repetition)
    return study, replace(found, assumes_admixture=study.settings.data.assume_admixed)


def _outputs(
    found: Results, out: PathLike, names: Sequence[str], *, overwrite: bool
) -> AbstractContextManager[Outputs]:
    repetition = found.repetition
    assert repetition is not None
    job = {"command": found.command, "data": list(repetition.checksums.values()), "options": repetition.command}
    return job_outputs(out, names, job, overwrite=overwrite, inputs=repetition.checksums)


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
    results = replace(results, warnings=tuple(dict.fromkeys([*cautions(results), *warned])))
    save_results(results, outputs)
    return results


def _with_options(source: Study | PathLike, options: Mapping[str, Any], *, is_study: bool) -> Study:
    """The study with the options in place of its own keys; or a study of only a genotype file and the options."""
    if isinstance(source, Study) or is_study:
        study = source if isinstance(source, Study) else read_study(source)
        keys = study.settings.model_dump(exclude_unset=True)
    elif "admixed" in options and "sources" in options:
        study, keys = None, {"data": {"genotypes": os.fspath(source)}}
    else:
        raise PymethisError(f"To read {source}, give --admixed and --sources; or give a study file, ending in .toml.")
    keys["dating"] = keys.get("dating") or {}
    if options.keys() & {"genetic_map", "map", "rate", "morgans"}:
        keys["data"] |= {"map": None, "rate": None, "morgans": None}
    for name, value in options.items():
        key = _FLAG_OF.get(name, name)
        if key in ("populations", "map", "sexes") or (key in ("ploidy", "ages") and isinstance(value, str | Path)):
            files = [str(path.absolute() if study else path) for path in as_paths(value)]  # not relative to the study
            value = files if key == "map" else files[0]
        (keys if key == "seed" else keys["dating" if key in DatingSettings.model_fields else "data"])[key] = value
    settings = Settings(**keys)
    return replace(study, settings=settings) if study else Study(Path(), "", settings, (), {})


def _as_flags(options: Mapping[str, Any], sources: Sequence[str]) -> list[object]:
    """The flags of `pymethis date` that give these options."""
    words: list[object] = []
    for name, value in options.items():
        if name == "proportions" and isinstance(value, Mapping):
            value = [value.get(source) for source in sources]
        elif name == "ages" and isinstance(value, Mapping):
            value = [f"{sample}={age}" for sample, age in value.items()]
        elif isinstance(value, Mapping):
            groups = {key: ",".join(as_names(members)) for key, members in value.items()}
            value = [key if key == members else f"{key}={members}" for key, members in groups.items()]
        if value is not False:
            words.append(f"--{_FLAG_OF.get(name, name).replace('_', '-')}")
            words += value if isinstance(value, list | tuple) else [] if value is True else [value]
    return words
