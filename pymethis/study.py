"""A study file: the data, the scenarios and the settings of one analysis."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field, StrictInt, field_validator

from pymethis.data.dataset import Dataset
from pymethis.data.reading import read_genotypes
from pymethis.errors import PymethisError
from pymethis.files import PathLike, read_text, require_file
from pymethis.inference.engines import EngineName
from pymethis.inference.methods import FEWEST_TREES, MOST_HIDDEN_UNITS, MOST_TREES
from pymethis.inference.selection import statistic_names
from pymethis.model.catalog import catalog
from pymethis.model.scenario import Scenario
from pymethis.statistics.names import PAPER_STATISTICS, STATISTICS
from pymethis.validation import Record


class DataSettings(Record):
    genotypes: str
    populations: str
    admixed: list[str] = Field(min_length=1)
    sources: dict[str, list[str]]
    exclude: list[str] = Field(default_factory=list)
    autosomes: StrictInt | None = Field(None, ge=1)
    max_people: dict[str, StrictInt] = Field(default_factory=dict)
    max_snps: StrictInt | None = None
    citation: str | None = None

    @field_validator("admixed", "exclude", mode="before")
    @classmethod
    def _as_names(cls, names: Any) -> list[str]:
        return [str(name) for name in (names if isinstance(names, list) else [names])]

    @field_validator("sources", mode="before")
    @classmethod
    def _as_named_groups(cls, sources: Any) -> dict[str, list[str]]:
        named = sources if isinstance(sources, dict) else {name: name for name in cls._as_names(sources)}
        return {name: cls._as_names(populations) for name, populations in named.items()}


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
    def _are_known(cls, statistics: Any) -> list[str]:
        wanted = [str(name) for name in statistics] if isinstance(statistics, list) else str(statistics)
        return statistic_names(wanted, STATISTICS, PAPER_STATISTICS)


class Settings(Record):
    seed: StrictInt = 1
    catalog: str | None = None
    scenarios: dict[str, dict[str, Any]] = Field(default_factory=dict)
    generations: Any = None
    size: Any = None
    simulations: StrictInt = Field(10_000, ge=1)
    like_methis: bool = False
    data: DataSettings
    inference: InferenceSettings = InferenceSettings()


@dataclass(frozen=True, repr=False)
class Study:
    """A study file, checked. docs/studies.md describes its keys."""

    path: Path
    text: str
    settings: Settings
    scenarios: tuple[Scenario, ...]

    def read_data(self) -> Dataset:
        """Read the genotypes. Paths are relative to the study file."""
        wanted = self.settings.data
        data = read_genotypes(
            self.path.parent / Path(wanted.genotypes).expanduser(),
            populations=self.path.parent / Path(wanted.populations).expanduser(),
            admixed=wanted.admixed,
            sources=wanted.sources,
            exclude=wanted.exclude,
            autosomes=wanted.autosomes,
        )
        if wanted.max_people or wanted.max_snps is not None:
            return data.subsample(people=wanted.max_people, snps=wanted.max_snps, seed=self.settings.seed)
        return data

    def __repr__(self) -> str:
        return f"Study {self.path}: {', '.join(scenario.name for scenario in self.scenarios)}"


def read_study(path: PathLike) -> Study:
    """Read and check a study file."""
    path = require_file(path, "study file")
    text = read_text(path)
    try:
        settings = Settings(**tomllib.loads(text))
        return Study(path, text, settings, _scenarios(settings))
    except tomllib.TOMLDecodeError as error:
        raise PymethisError(
            f'{path} is not valid TOML: {error}. Text needs straight quotes, as in admixed = "ACB", and paths need '
            "forward slashes."
        ) from None
    except PymethisError as error:
        raise PymethisError(f"{path}: {str(error).rstrip('.')}.") from None


def _scenarios(settings: Settings) -> tuple[Scenario, ...]:
    sources = tuple(settings.data.sources)
    if len(sources) != 2:
        raise PymethisError(f"data.sources: the statistics need exactly two sources, not {len(sources)}")
    shared = settings.model_dump(include={"generations", "size"}, exclude_none=True)
    scenarios = list(catalog(settings.catalog, sources=sources, **shared)) if settings.catalog else []
    for name, fields in settings.scenarios.items():
        try:
            scenarios.append(Scenario(**{"sources": sources} | shared | fields | {"name": name}))
        except PymethisError as error:
            raise PymethisError(f"in [scenarios.{name}], {error}") from None
    if not scenarios:
        raise PymethisError('there are no scenarios; add catalog = "fortes-lima-2021" or a [scenarios.NAME] table')
    return tuple(scenarios)
