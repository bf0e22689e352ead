"""A study file: the data, the scenarios and the settings of one analysis."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field, StrictInt, field_validator

from pymethis.data.calls import Markers
from pymethis.data.dataset import FEWEST_LOCI, Dataset
from pymethis.data.reading import read_genotypes
from pymethis.data.screening import MAX_KINSHIP, MAX_MISSING, MAX_R2, screen
from pymethis.errors import PymethisError
from pymethis.files import PathLike, read_text, require_file
from pymethis.inference.engines import EngineName
from pymethis.inference.methods import FEWEST_TREES, MOST_HIDDEN_UNITS, MOST_TREES
from pymethis.inference.selection import resolve_statistics
from pymethis.messages import suggest
from pymethis.model.catalog import catalog
from pymethis.model.scenario import Scenario
from pymethis.sources.reading import read_reservoir
from pymethis.sources.reservoir import Reservoir
from pymethis.statistics.names import statistic_names
from pymethis.tables.histories import read_history
from pymethis.validation import Record

_READ_PER_KEPT = 5  # loci are thinned while they are read, with room left for pruning


class DataSettings(Record):
    genotypes: str
    populations: str | None = None
    admixed: dict[str, list[str]]
    sources: dict[str, list[str]]
    exclude: list[str] = Field(default_factory=list)
    autosomes: StrictInt | None = Field(None, ge=1)
    markers: Markers | None = None
    motif: Any = None
    label_columns: StrictInt | None = Field(None, ge=0)
    max_r2: float = Field(MAX_R2, ge=0, le=1, strict=True)
    max_kinship: float = Field(MAX_KINSHIP, ge=0, le=1, strict=True)
    max_missing: float = Field(MAX_MISSING, ge=0, le=1, strict=True)
    max_people: dict[str, StrictInt] = Field(default_factory=dict)
    max_loci: StrictInt = Field(100_000, ge=FEWEST_LOCI)
    citation: str | None = None

    @field_validator("exclude", mode="before")
    @classmethod
    def _as_names(cls, names: Any) -> list[str]:
        return [str(name) for name in (names if isinstance(names, list) else [names])]

    @field_validator("admixed", mode="before")
    @classmethod
    def _as_one_group(cls, admixed: Any) -> dict[str, list[str]]:
        if not admixed and admixed != 0:
            raise PymethisError("name the admixed population")
        return cls._as_named_groups(
            admixed if isinstance(admixed, dict) else {"+".join(cls._as_names(admixed)): admixed}
        )

    @field_validator("sources", mode="before")
    @classmethod
    def _as_named_groups(cls, sources: Any) -> dict[str, list[str]]:
        named = sources if isinstance(sources, dict) else {name: name for name in cls._as_names(sources)}
        return {name: cls._as_names(populations) for name, populations in named.items()}


class ReservoirSettings(Record):
    file: str
    sources: dict[str, str | StrictInt] | None = None
    motif: StrictInt | None = None


class InferenceSettings(Record):
    engine: EngineName = "auto"
    statistics: Any = "paper"
    trees: StrictInt = Field(1000, ge=FEWEST_TREES, le=MOST_TREES)
    estimation_simulations: StrictInt | None = Field(None, ge=1)
    tolerance: float | None = Field(None, gt=0, le=1)
    hidden_units: StrictInt = Field(4, ge=1, le=MOST_HIDDEN_UNITS)
    validations: StrictInt = Field(100, ge=2)

    @field_validator("statistics")
    @classmethod
    def _as_names(cls, statistics: Any) -> list[str]:
        return [str(name) for name in (statistics if isinstance(statistics, list) else [statistics])]


class Settings(Record):
    seed: StrictInt = 1
    catalog: str | None = None
    scenarios: dict[str, dict[str, Any]] = Field(default_factory=dict)
    generations: Any = None
    size: Any = None
    mutation: Any = None
    simulations: StrictInt = Field(10_000, ge=1)
    like_methis: bool = False
    data: DataSettings
    reservoir: ReservoirSettings | None = None
    inference: InferenceSettings = InferenceSettings()


@dataclass(frozen=True, repr=False)
class Study:
    """A study file, checked. docs/studies.md describes its keys."""

    path: Path
    text: str
    settings: Settings
    scenarios: tuple[Scenario, ...]

    def scenario(self, name: str | None = None) -> Scenario:
        """One scenario by its name, which a study with only one does not need."""
        by_name = {scenario.name: scenario for scenario in self.scenarios}
        if name is None and len(by_name) == 1:
            return self.scenarios[0]
        if name not in by_name:
            lack = "has several scenarios" if name is None else f"has no scenario {name!r}"
            raise PymethisError(f"{self.path} {lack}. {suggest(name or '', by_name)}")
        return by_name[name]

    def read_data(self) -> Dataset:
        """Read the genotypes, and screen and subsample them."""
        wanted, seed = self.settings.data, self.settings.seed
        data = read_genotypes(
            self._locate(wanted.genotypes),
            populations=None if wanted.populations is None else self._locate(wanted.populations),
            max_loci=_READ_PER_KEPT * wanted.max_loci,
            seed=seed,
            **wanted.model_dump(
                include={"admixed", "sources", "exclude", "autosomes", "markers", "motif", "label_columns"}
            ),
        )
        data = screen(data, max_r2=wanted.max_r2, max_kinship=wanted.max_kinship, max_missing=wanted.max_missing)
        return data.subsample(people=wanted.max_people, loci=wanted.max_loci, seed=seed)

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
        resolve_statistics(
            settings.inference.statistics, statistic_names(len(settings.data.sources), "microsatellites"), ()
        )
        return Study(path, text, settings, _scenarios(settings, path.parent))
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
    shared = settings.model_dump(include={"generations", "size", "mutation"}, exclude_none=True)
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
