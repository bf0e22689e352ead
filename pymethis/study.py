"""A study file: the data, the scenarios and the settings of one analysis."""

import tomllib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pymethis.errors import PymethisError, suggest
from pymethis.evidence.cohort import Data, as_evidence
from pymethis.evidence.genotypes.reading import read_genotypes
from pymethis.evidence.genotypes.screening import screen
from pymethis.evidence.genotypes.sources.reservoir import Reservoir
from pymethis.evidence.genotypes.sources.reservoir_reading import read_reservoir
from pymethis.evidence.tracts.tract_data import TractData
from pymethis.evidence.tracts.tract_reading import read_tracts
from pymethis.io.files import PathLike, checksums_of, read_text, recording_inputs, require_file
from pymethis.io.genetic_map import GeneticMap, read_genetic_map
from pymethis.model.catalog import SHARED_FIELDS, catalog
from pymethis.model.scenario import Scenario
from pymethis.settings import Settings, TractSettings
from pymethis.tables.history_tables import read_history

_KARYOTYPE = ("autosomes", "sex_chromosome", "sex_system")
_READ_PER_KEPT = 5  # loci are thinned while they are read, with room left for pruning


@dataclass(frozen=True, repr=False)
class Study:
    """A study file, checked. docs/studies.md describes its keys."""

    path: Path
    text: str
    settings: Settings
    scenarios: tuple[Scenario, ...]
    checksums: dict[Path, str]  # of the file and of the histories that it names

    def scenario(self, name: str | None = None) -> Scenario:
        """One scenario by its name, which a study with only one does not need."""
        by_name = {scenario.name: scenario for scenario in self.scenarios}
        if name is None and len(by_name) == 1:
            return self.scenarios[0]
        if name not in by_name:
            lack = "has several scenarios" if name is None else f"has no scenario {name!r}"
            raise PymethisError(f"{self.path} {lack}. {suggest(name or '', by_name)}")
        return by_name[name]

    def read_data(self) -> Data:
        """Read, screen and subsample the genotypes, the tracts, or the pair of them."""
        wanted, seed = self.settings.data, self.settings.seed
        common = wanted.model_dump(include={"exclude", *_KARYOTYPE})
        common["populations"] = wanted.populations and self._locate(wanted.populations)
        genetic_map = wanted.map and read_genetic_map(list(map(self._locate, wanted.map)), unit=wanted.map_unit)
        tracts = self._read_tracts(wanted.tracts, genetic_map or None, common) if wanted.tracts else None
        if wanted.genotypes is None:
            assert tracts is not None
            return tracts.subsample(people=wanted.max_people, seed=seed)
        data = read_genotypes(
            self._locate(wanted.genotypes),
            max_loci=_READ_PER_KEPT * wanted.max_loci,
            seed=seed,
            genetic_map=genetic_map or None,
            linked=wanted.linked and not self.settings.like_methis,
            sexes=wanted.sexes and self._locate(wanted.sexes),
            **wanted.model_dump(
                include={"rate", "source_drift", "admixed", "sources", "markers", "motif", "label_columns"}
            )
            | common,
        )
        data = screen(data, max_r2=wanted.max_r2, max_kinship=wanted.max_kinship, max_missing=wanted.max_missing)
        data = as_evidence((data, tracts)).genotypes or data if tracts else data
        data = data.subsample(people=wanted.max_people, loci=wanted.max_loci, seed=seed)
        return as_evidence((data, tracts)) if tracts else data

    def _read_tracts(self, own: TractSettings, genetic_map: GeneticMap | None, common: dict[str, Any]) -> TractData:
        wanted = self.settings.data
        ((name, populations),) = wanted.admixed.items()
        tracts = read_tracts(
            list(map(self._locate, own.files)),
            sources=wanted.sources | own.labels,
            admixed=populations,
            sexes=wanted.sexes and self._locate(wanted.sexes),
            genetic_map=genetic_map,
            locations=own.locations and list(map(self._locate, own.locations)),
            samples=own.samples and self._locate(own.samples),
            classes=own.classes and self._locate(own.classes),
            # With genotypes, those say who is in the study.
            **own.model_dump(include={"unit", "resolution", "phase"})
            | (common if wanted.genotypes is None else {key: common[key] for key in _KARYOTYPE}),
        )
        return replace(tracts, admixed=name)

    def read_reservoir(self) -> Reservoir | None:
        """The sources, if the study does not take them from its data."""
        if (wanted := self.settings.reservoir) is None:
            return None
        sources = wanted.sources or list(self.settings.data.sources)
        return read_reservoir(self._locate(wanted.file), sources=sources, motif=wanted.motif)

    def _locate(self, file: str) -> Path:
        return self.path.parent / Path(file).expanduser()

    def __repr__(self) -> str:
        return f"Study {self.path}: {', '.join(scenario.name for scenario in self.scenarios)}"


def as_study(study: Study | PathLike) -> Study:
    return study if isinstance(study, Study) else read_study(study)


def read_study(path: PathLike) -> Study:
    """Read and check a study file."""
    path = require_file(path, "study file")
    text = read_text(path)
    try:
        settings = Settings(**tomllib.loads(text))
        with recording_inputs() as histories:
            scenarios = _scenarios(settings, path.parent)
        return Study(path, text, settings, scenarios, checksums_of([path, *histories]))
    except tomllib.TOMLDecodeError as error:
        raise PymethisError(
            f'{path} is not valid TOML: {error}. Text needs straight quotes, as in admixed = "ACB", and paths need '
            "forward slashes."
        ) from None
    except PymethisError as error:
        raise PymethisError(f"{path}: {str(error).rstrip('.')}.") from None


def _scenarios(settings: Settings, folder: Path) -> tuple[Scenario, ...]:
    sources = tuple(settings.data.sources)
    if len(sources) < 2:
        raise PymethisError(f"data.sources: an admixed population needs two sources or more, not {len(sources)}")
    shared = settings.model_dump(include=SHARED_FIELDS, exclude_none=True)
    scenarios = list(catalog(settings.catalog, sources=sources, **shared)) if settings.catalog else []
    for name, fields in settings.scenarios.items():
        try:
            if "table" not in fields:
                scenarios.append(Scenario(**{"sources": sources} | shared | fields | {"name": name}))
            elif others := sorted(fields.keys() - {"table", "mutation"}):
                raise PymethisError(f"`table` gives the whole history, so remove {others[0]}")
            else:
                table, mutation = folder / Path(str(fields["table"])).expanduser(), (shared | fields).get("mutation")
                scenarios.append(read_history(table, name=name, sources=sources, mutation=mutation))
        except PymethisError as error:
            raise PymethisError(f"in [scenarios.{name}], {error}") from None
    if not scenarios:
        raise PymethisError('there are no scenarios; add catalog = "fortes-lima-2021" or a [scenarios.NAME] table')
    return tuple(scenarios)
