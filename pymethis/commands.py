"""What `inspect`, `date` and `paint` share: a study made of their options, and the record of how to repeat them."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

from pymethis.errors import PymethisError
from pymethis.evidence.cohort import Cohort
from pymethis.evidence.people import as_names
from pymethis.evidence.study_keys import DatingSettings
from pymethis.io.files import PathLike, as_paths, checksums_of, recording_inputs
from pymethis.io.outputs import Outputs, job_outputs
from pymethis.progress import say
from pymethis.report.results import Repetition, Results
from pymethis.report.wording import cautions
from pymethis.settings import PaintingSettings, Settings
from pymethis.study import Study, read_study

_FLAG_OF = {"genetic_map": "map"}  # options whose study key and flag have another name


def read_arguments(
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


def command_outputs(
    found: Results, out: PathLike, names: Sequence[str], *, overwrite: bool
) -> AbstractContextManager[Outputs]:
    repetition = found.repetition
    assert repetition is not None
    job = {"command": found.command, "data": list(repetition.checksums.values()), "options": repetition.command}
    return job_outputs(out, names, job, overwrite=overwrite, inputs=repetition.checksums)


def with_cautions(results: Results, warned: Iterable[str]) -> Results:
    """The results with their `warnings`: their own cautions, and then those that were given on the way."""
    return replace(results, warnings=tuple(dict.fromkeys([*cautions(results), *warned])))


def _with_options(source: Study | PathLike, options: Mapping[str, Any], *, is_study: bool) -> Study:
    """The study with the options in place of its own keys; or a study of only a genotype file and the options."""
    if isinstance(source, Study) or is_study:
        study = source if isinstance(source, Study) else read_study(source)
        keys = study.settings.model_dump(exclude_unset=True)
    elif "admixed" in options and "sources" in options:
        study, keys = None, {"data": {"genotypes": os.fspath(source)}}
    else:
        raise PymethisError(f"To read {source}, give --admixed and --sources; or give a study file, ending in .toml.")
    keys |= {table: keys.get(table) or {} for table in ("dating", "painting")}
    if options.keys() & {"genetic_map", "map", "rate", "morgans"}:
        keys["data"] |= {"map": None, "rate": None, "morgans": None}
    for name, value in options.items():
        key = _FLAG_OF.get(name, name)
        if key in ("populations", "map", "sexes") or (key in ("ploidy", "ages") and isinstance(value, str | Path)):
            files = [str(path.absolute() if study else path) for path in as_paths(value)]  # not relative to the study
            value = files if key == "map" else files[0]
        table = (
            "dating"
            if key in DatingSettings.model_fields
            else "painting"
            if key in PaintingSettings.model_fields
            else "data"
        )
        (keys if key == "seed" else keys[table])[key] = value
    settings = Settings(**keys)
    return replace(study, settings=settings) if study else Study(Path(), "", settings, (), {})


def _as_flags(options: Mapping[str, Any], sources: Sequence[str]) -> list[object]:
    """The flags of the command that give these options."""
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
