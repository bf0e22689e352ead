"""The keys of a study file. docs/studies.md describes them."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StrictInt, field_validator, model_validator

from pymethis.errors import PymethisError, suggest
from pymethis.evidence.genotypes.dataset import FEWEST_LOCI
from pymethis.evidence.genotypes.screening import MAX_KINSHIP, MAX_MISSING, MAX_R2
from pymethis.evidence.tracts.tract_data import Phase
from pymethis.inference.engines import EngineName
from pymethis.inference.methods import FEWEST_TREES, MOST_HIDDEN_UNITS, MOST_TREES
from pymethis.io.chromosomes import SexSystem
from pymethis.io.formats.calls import Markers
from pymethis.validation import Record


def _as_names(names: Any) -> list[str]:
    return [str(name) for name in (names if isinstance(names, list) else [names])]


type Names = Annotated[list[str], BeforeValidator(_as_names)]


class TractSettings(Record):
    files: Names
    labels: dict[str, Any] = Field(default_factory=dict)
    unit: Literal["cM", "Mb"] = "cM"
    resolution: float | None = Field(None, ge=0)
    phase: Phase | None = None
    locations: Names | None = None
    samples: str | None = None
    classes: str | None = None


class DataSettings(Record):
    genotypes: str | None = None
    tracts: TractSettings | None = None
    populations: str | None = None
    sexes: str | None = None
    map: Names | None = None
    map_unit: Literal["cM", "M"] | None = None
    rate: float | None = None
    linked: bool = True
    source_drift: float | None = None
    admixed: dict[str, list[str]]
    sources: dict[str, list[str]]
    exclude: Names = Field(default_factory=list)
    autosomes: StrictInt | None = Field(None, ge=1)
    sex_chromosome: Names | None = None
    sex_system: SexSystem | None = None
    markers: Markers | None = None
    motif: Any = None
    label_columns: StrictInt | None = Field(None, ge=0)
    max_r2: float = Field(MAX_R2, ge=0, le=1, strict=True)
    max_kinship: float = Field(MAX_KINSHIP, ge=0, le=1, strict=True)
    max_missing: float = Field(MAX_MISSING, ge=0, le=1, strict=True)
    max_people: dict[str, StrictInt] = Field(default_factory=dict)
    max_loci: StrictInt = Field(100_000, ge=FEWEST_LOCI)
    citation: str | None = None

    @model_validator(mode="after")
    def _refuse_conflicts(self) -> Self:
        if self.genotypes is None and self.tracts is None:
            raise PymethisError("genotypes is missing; add it, or tracts")
        for source in self.tracts.labels if self.tracts else ():
            if source not in self.sources:
                raise PymethisError(f"tracts.labels: {source!r} is not a source. {suggest(source, self.sources)}")
        return self

    @field_validator("tracts", mode="before")
    @classmethod
    def _as_settings(cls, tracts: Any) -> Any:
        return {"files": tracts} if isinstance(tracts, str | list) else tracts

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


class ReservoirSettings(Record):
    file: str
    sources: dict[str, str | StrictInt] | None = None
    motif: StrictInt | None = None


class InferenceSettings(Record):
    engine: EngineName = "auto"
    statistics: Names | None = None
    classifier: Literal["forest", "deep"] | None = None
    trees: StrictInt | None = Field(None, ge=FEWEST_TREES, le=MOST_TREES)
    method: Literal["rejection", "loclinear", "ridge", "neuralnet", "deep"] | None = None
    estimation_simulations: StrictInt | None = Field(None, ge=1)
    tolerance: float | None = Field(None, gt=0, le=1)
    hidden_units: StrictInt | None = Field(None, ge=1, le=MOST_HIDDEN_UNITS)
    validations: StrictInt | None = Field(None, ge=2)

    def of_choice(self) -> dict[str, Any]:
        return {key: value for key, value in {"method": self.classifier, "trees": self.trees}.items() if value}

    def of_estimation(self) -> dict[str, Any]:
        return self.model_dump(include={"method", "tolerance", "hidden_units"}, exclude_none=True)


class Settings(Record):
    seed: StrictInt = 1
    catalog: str | None = None
    scenarios: dict[str, dict[str, Any]] = Field(default_factory=dict)
    generations: Any = None
    size: Any = None
    founding: Any = None
    female_share: Any = None
    mating: Any = None
    mutation: Any = None
    simulations: StrictInt = Field(10_000, ge=1)
    like_methis: bool = False
    data: DataSettings
    reservoir: ReservoirSettings | None = None
    inference: InferenceSettings = InferenceSettings()
