"""How a study file names its data. docs/studies.md describes the keys."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, Field, StrictInt, field_validator, model_validator

from pymethis.errors import PymethisError
from pymethis.evidence.cohort import Cohort, Evidence
from pymethis.evidence.genotypes.markers import FEWEST_LOCI
from pymethis.evidence.genotypes.screening import MAX_R2
from pymethis.evidence.inspection.judging import MAX_KINSHIP, MAX_MISSING
from pymethis.io.chromosomes import SexSystem
from pymethis.io.formats.calls import Markers
from pymethis.io.genetic_map import GeneticMap
from pymethis.validation import Record


def _as_names(names: Any) -> list[str]:
    return [str(name) for name in (names if isinstance(names, list | tuple) else [names])]


type NameList = Annotated[list[str], BeforeValidator(_as_names)]


class SharedSettings(Record):
    """The keys of [data] but those that name each kind's files."""

    populations: str | None = None
    sexes: str | None = None
    map: NameList | None = None
    map_unit: Literal["cM", "M"] | None = None
    rate: float | None = None
    morgans: float | list[float] | None = None
    linked: bool = True
    selfing: float | None = Field(None, ge=0, lt=1)
    source_drift: float | None = None
    admixed: dict[str, list[str]]
    sources: dict[str, list[str]]
    unsampled: str | Literal[False] | None = None
    exclude: NameList = Field(default_factory=list)
    autosomes: StrictInt | None = Field(None, ge=1)
    sex_chromosome: NameList | None = None
    sex_system: SexSystem | None = None
    markers: Markers | None = None
    motif: Any = None
    label_columns: StrictInt | None = Field(None, ge=0)
    max_r2: float = Field(MAX_R2, ge=0, le=1, strict=True)
    max_kinship: float = Field(MAX_KINSHIP, ge=0, le=1, strict=True)
    max_missing: float = Field(MAX_MISSING, ge=0, le=1, strict=True)
    keep_outliers: bool = False
    assume_admixed: bool = False
    max_people: dict[str, StrictInt] = Field(default_factory=dict)
    max_loci: StrictInt = Field(100_000, ge=FEWEST_LOCI)
    citation: str | None = None

    @field_validator("admixed", mode="before")
    @classmethod
    def _as_one_group(cls, admixed: Any) -> dict[str, list[str]]:
        if not admixed and admixed != 0:
            raise PymethisError("name the admixed population")
        return cls._as_named_groups(admixed if isinstance(admixed, dict) else {"+".join(_as_names(admixed)): admixed})

    @field_validator("sources", mode="before")
    @classmethod
    def _as_named_groups(cls, sources: Any) -> dict[str, list[str]]:
        named = sources if isinstance(sources, dict) else {name: name for name in _as_names(sources)}
        return {name: _as_names(populations) for name, populations in named.items()}


class DatingSettings(Record):
    """The keys of [dating]. Those left out take the defaults of `read_allele_counts` and `choose_pulses`."""

    field: Literal["GT", "AD"] | None = None
    ploidy: StrictInt | str | None = None
    error: float | None = None
    exact_panels: bool | None = None
    min_difference: float | None = None
    max_r2: float | None = None
    founder: str | None = None
    pulses: NameList | None = None
    max_pulses: StrictInt | None = None
    proportions: dict[str, float] | list[float] | None = None
    size: float | None = None
    contrast: float | None = None
    method: Literal["ancestry", "decay", "likelihood"] | None = None
    generation_time: float | list[float] | None = None
    ages: float | dict[str, float] | str | None = None
    bootstrap: StrictInt | None = None


@dataclass(frozen=True)
class Request:
    """What a kind of evidence is told when a study reads it.

    Attributes:
        data: The study's [data].
        dating: Its [dating], or None if pulses are not to be dated.
        folder: The folder that the study's paths are relative to.
        seed: The study's seed.
        like_methis: Whether the study keeps to the analysis of MetHis.
        genetic_map: The study's map, already read.
        needs_map: Whether pulses are dated only with a map or a rate.
        first: The kind that was read first, if this is not it. That one says who is in the study.
        has_unsampled: Whether a source that has no sample is known to be modelled.
    """

    data: SharedSettings
    dating: DatingSettings | None
    folder: Path
    seed: int
    like_methis: bool
    genetic_map: GeneticMap | None
    needs_map: bool = True
    first: Evidence | None = None
    has_unsampled: bool = False

    def locate(self, file: str) -> Path:
        return self.folder / Path(file).expanduser()

    def shared_keys(self, *names: str) -> dict[str, Any]:
        """Some keys of [data] as a reader's arguments, with the files among them located."""
        keys = self.data.model_dump(include=set(names))
        return keys | {name: self.locate(keys[name]) for name in ("populations", "sexes") if keys.get(name)}


class FileSettings(Record):
    """A kind's table in [data]. In place of the table, a study may give just its `files`."""

    files: NameList

    @model_validator(mode="before")
    @classmethod
    def _from_files(cls, given: Any) -> Any:
        return {"files": given} if isinstance(given, str | list) else given


class Kind(NamedTuple):
    """A kind of evidence in a study: its `key` in [data], the type of that key's value, and how to `read` it."""

    key: str
    settings: Any
    read: Callable[[Any, Request], Cohort]
