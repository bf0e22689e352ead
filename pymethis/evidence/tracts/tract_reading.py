"""Reads a local-ancestry caller's files into `TractData`, directly or from a study's [data.tracts]."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from pymethis.errors import PymethisError, list_some, suggest, warn
from pymethis.evidence.cohort import Cohort
from pymethis.evidence.losses import Losses, find_copies
from pymethis.evidence.people import FEWEST_PEOPLE, Populations, as_names
from pymethis.evidence.study_keys import FileSettings, Kind, NameList, Request
from pymethis.evidence.tracts.caller_errors import CallerErrors, read_record
from pymethis.evidence.tracts.cleaning import Cleaner, switch_errors
from pymethis.evidence.tracts.tract_data import Phase, TractData, TractDesign
from pymethis.evidence.tracts.tracts import Tracts
from pymethis.io.callers.rfmix import Version1
from pymethis.io.callers.tract_files import find_files, read_segments
from pymethis.io.chromosomes import Karyotype, SexChromosome, SexSystem, X
from pymethis.io.files import Files, PathLike, require_file
from pymethis.io.genetic_map import GeneticMap, open_map
from pymethis.io.listings import Sexes, read_populations, who_is_male

RESOLUTION = 2.0
_MOST_SWITCH_ERRORS = 0.05
_SWITCHES_TO_TELL = 10  # people with fewer switches may have identical tracts by accident
_SEXES_IN_FOLDER = "sex.tsv"


def read_tracts(
    files: Files,
    *,
    sources: Mapping[str, Populations] | Populations | None = None,
    admixed: Populations = "Admixed",
    populations: PathLike | None = None,
    exclude: Collection[str] = (),
    sexes: Sexes | None = None,
    genetic_map: GeneticMap | Files | None = None,
    unit: Literal["cM", "Mb"] = "cM",
    resolution: float | None = None,
    phase: Phase | None = None,
    errors: CallerErrors | bool = True,
    autosomes: int | None = None,
    sex_chromosome: SexChromosome | None = None,
    sex_system: SexSystem | None = None,
    locations: Files | None = None,
    samples: PathLike | Sequence[str] | None = None,
    classes: PathLike | None = None,
) -> TractData:
    """Read the tracts that a local-ancestry caller inferred. Print the result to see what was dropped.

    Args:
        files: Files in the format of RFMix 1 or 2, Gnomix, FLARE, `tracts` or pymethis. Give a file, a folder,
            a pattern with *, or a list of those.
        sources: The labels in the files, in order; or for each source, its name and its label or labels. By default,
            all the labels in alphabetical order.
        admixed: The population's name; with `populations`, the population or populations to keep.
        populations: A text file with each sample's name and population.
        exclude: Samples to leave out.
        sexes: A file or a mapping with each sample's sex, without which X or Z is dropped. By default, the files'
            own column `sex`, or a sex.tsv in their folder.
        genetic_map: A map, or its files, whose cM replace those in `files`. FLARE's files have no cM, and need one.
        unit: The unit of the tracts' lengths and of `resolution`.
        resolution: Shorter tracts are treated as missed, here and in every simulation. By default 2, or a tenth of
            the longest chromosome if that is less.
        phase: Over what range a haplotype is known to come from one parent: the whole "genome", a "chromosome", or
            "none". By default "chromosome", or "none" if the calls are unphased or show switch errors.
        errors: Whether simulated tracts are given a caller's errors: those that `paint` measured, if it made the file,
            and else any that callers make. False takes the tracts as true; or give your own `CallerErrors`.
        autosomes, sex_chromosome, sex_system: As in `read_genotypes`.
        locations: For RFMix 1, a file for each chromosome that locates its SNPs: a column of cM, or positions and cM.
        samples: For RFMix 1, the admixed people's names in order, or a file with one a line.
        classes: For RFMix 1, its classes file, if the output includes the reference panels. `samples` may then list
            the panels' people too.

    Example:
        >>> tracts.write("tracts.bed")
        >>> called = pm.read_tracts("tracts.bed", sources=["Afr", "Eur"])
        >>> len(called.names), called.sources, called.design.resolution
        (10, ('Afr', 'Eur'), 2.0)
    """
    if unit not in ("cM", "Mb"):
        raise PymethisError(f"The tracts' unit is cM or Mb, not {unit!r}.")
    paths, losses, karyotype = find_files(files), Losses(), Karyotype(autosomes, sex_chromosome, sex_system)
    segments, name = read_segments(paths, Version1(locations, samples, classes)), "+".join(as_names(admixed))
    cleaner = Cleaner(segments, Path(os.path.commonpath(map(Path.absolute, paths))).name, name, losses)
    _keep_people(cleaner, as_names(admixed), populations, as_names(exclude))
    cleaner.name_chromosomes(karyotype)
    if (chart := open_map(genetic_map)) is not None:
        cleaner.place_on(chart.in_engine_names(karyotype))
    cleaner.check_places(needs_positions=unit == "Mb")
    males = _males(cleaner, sexes, paths[0].with_name(_SEXES_IN_FOLDER))
    system = karyotype.sex_system if (cleaner.segments["chromosome"] == X).any() else "XY"
    tracts, names, maps = cleaner.assemble(_labels(sources), males ^ (system == "ZW"), unit)
    tracts = replace(tracts, sex_system=system)
    lengths = {chromosome: float(cm[-1]) for chromosome, (cm, _) in maps.items()}
    painted_phase, measured = _as_painted(paths, tracts.sources, _labels(sources))
    is_unphased, checks = cleaner.is_unphased or (painted_phase == "none" and not measured), []
    if is_unphased and phase not in (None, "none"):
        raise PymethisError(f'{cleaner.file} holds unphased calls, so `phase` can only be "none".')
    if phase is None:
        share = switch_errors(tracts)
        phase = "none" if is_unphased or painted_phase == "none" or share > _MOST_SWITCH_ERRORS else "chromosome"
        if phase == "none":
            cause = "are unphased" if is_unphased else "show phasing errors"
            cause += f" at {share:.0%} of their switches" * (not is_unphased and not painted_phase)
            checks.append(f"The calls {cause}, so only each person's pair of ancestries at each place was used.")
    if errors is True:
        errors = measured or CallerErrors.unknown(len(tracts.sources), is_unphased=is_unphased)
    resolution, megabases = (
        usual_resolution(tracts) if resolution is None else resolution,
        maps if unit == "Mb" else None,
    )
    design = TractDesign(tracts.sources, lengths, tracts.males, resolution, phase, megabases, system, errors or None)
    return _without_copies(TractData(tracts, design, names, name, cleaner.file, losses, (*design.checks(), *checks)))


def usual_resolution(tracts: Tracts) -> float:
    return min(RESOLUTION, max(tracts.lengths.values()) / 10)


def _as_painted(
    paths: Sequence[Path], sources: Sequence[str], labels: Mapping[str, tuple[str, ...]] | None
) -> tuple[str | None, CallerErrors | None]:
    """The phase and the errors that `paint` recorded, if it wrote this one file and its sources are the study's."""
    if len(paths) > 1 or (record := read_record(paths[0])) is None:
        return None, None
    painted, phase, errors = record
    matches = [
        [n for n, name in enumerate(painted) if name in (source, *(labels or {}).get(source, ()))] for source in sources
    ]
    order = [own[0] for own in matches if len(own) == 1]
    if errors and not len(order) == len(sources) == len(painted):
        return phase, CallerErrors.unknown(len(sources))
    return phase, errors and errors.for_sources(order)


def _without_copies(data: TractData) -> TractData:
    """Drop each person whose ancestry switches at exactly the same positions as another's: a duplicated sample."""
    tracts = data.tracts
    is_switch, people = np.ones(len(tracts.ends), bool), tracts.owners()[1] // 2
    is_switch[tracts.firsts[1:] - 1] = False
    order = np.lexsort((tracts.ends[is_switch], people[is_switch]))
    counts = np.bincount(people[is_switch], minlength=tracts.people)
    switches = np.split(tracts.ends[is_switch][order], counts.cumsum()[:-1])
    copies = [person for person in find_copies(switches) if counts[person] >= _SWITCHES_TO_TELL]
    if len(copies) > tracts.people - FEWEST_PEOPLE:
        raise PymethisError(f"{data.file}: everyone has the same tracts. Check the files.")
    return data.without_people(copies, "has exactly the tracts of another sample") if copies else data


def _labels(sources: Mapping[str, Populations] | Populations | None) -> dict[str, tuple[str, ...]] | None:
    if isinstance(sources, Mapping):
        return {name: as_names(labels) for name, labels in sources.items()}
    return None if sources is None else dict.fromkeys(as_names(sources), ())


def _keep_people(cleaner: Cleaner, wanted: Sequence[str], populations: PathLike | None, exclude: Sequence[str]) -> None:
    if unknown := sorted(set(exclude) - set(cleaner.names)):
        raise PymethisError(f"`exclude` names {list_some(unknown)}, not in {cleaner.file}. Check the spelling.")
    cleaner.drop_people(exclude, "listed in `exclude`")
    if populations is not None:
        known = read_populations(require_file(populations, "populations file"), cleaner.names, wanted)
        cleaner.drop_people([name for name in cleaner.names if name not in known], "not in the populations file")
        others = [name for name in cleaner.names if known[name] not in wanted]
        cleaner.drop_people(others, "in a population that the study does not use")


def _males(cleaner: Cleaner, sexes: Sexes | None, usual: Path) -> pd.Series:
    """Who is male, by name. `usual` is the default file of sexes. If no sexes are known, drop X with a warning."""
    segments, names = cleaner.segments, cleaner.names
    if (on_x := segments["chromosome"] == X).any():
        if sexes is None and "sex" in segments:
            sexes = dict(segments[["sample", "sex"]].drop_duplicates().to_numpy())
        if sexes is not None or usual.is_file():
            return pd.Series(who_is_male(usual if sexes is None else sexes, names), names)
        message = (
            f"The X or Z of {cleaner.file} is left out. To use it, give `sexes`; if it is an autosome, `autosomes`."
        )
        warn(message)
        cleaner.drop(on_x, "on X or Z, with no `sexes` given")
    return pd.Series(np.zeros(len(names), bool), names)


class TractSettings(FileSettings):
    """The keys of [data.tracts], which docs/tracts.md describes."""

    labels: dict[str, Any] = Field(default_factory=dict)
    unit: Literal["cM", "Mb"] = "cM"
    resolution: float | None = Field(None, ge=0)
    phase: Phase | None = None
    errors: CallerErrors | bool = True
    locations: NameList | None = None
    samples: str | None = None
    classes: str | None = None


def _read_for_study(own: TractSettings, request: Request) -> Cohort:
    data, locate = request.data, request.locate
    for source in own.labels.keys() - data.sources.keys():
        raise PymethisError(f"data.tracts.labels: {source!r} is not a source. {suggest(source, data.sources)}")
    ((name, populations),) = data.admixed.items()
    of_people = () if request.first else ("populations", "exclude")
    tracts = read_tracts(
        list(map(locate, own.files)),
        sources=data.sources | own.labels,
        admixed=populations,
        genetic_map=request.genetic_map,
        locations=own.locations and list(map(locate, own.locations)),
        samples=own.samples and locate(own.samples),
        classes=own.classes and locate(own.classes),
        errors=own.errors,
        **own.model_dump(include={"unit", "resolution", "phase"}),
        **request.shared_keys("sexes", "autosomes", "sex_chromosome", "sex_system", *of_people),
    )
    return Cohort((replace(tracts, admixed=name),))


TRACTS = Kind(TractData.key, TractSettings, _read_for_study)
