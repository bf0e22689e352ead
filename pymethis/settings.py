"""The keys of a study file. docs/studies.md describes them."""

from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, StrictInt, create_model, field_validator, model_validator

from pymethis.errors import PymethisError, suggest
from pymethis.evidence.registry import KINDS
from pymethis.evidence.study_keys import DatingSettings, NameList, SharedSettings
from pymethis.evidence.tracts.tract_reading import TractSettings
from pymethis.inference.abc.abc_methods import MOST_HIDDEN_UNITS
from pymethis.inference.engines import EngineName
from pymethis.inference.forests.forest_method import FEWEST_TREES, MOST_TREES
from pymethis.inference.methods import METHODS
from pymethis.io.files import is_function_reference
from pymethis.validation import Record

__all__ = [
    "DataSettings",
    "DatingSettings",
    "InferenceSettings",
    "PaintingSettings",
    "ReservoirSettings",
    "Settings",
    "TractSettings",
]


if TYPE_CHECKING:
    DataSettings = SharedSettings
else:
    _FILES = {kind.key: (kind.settings | None, None) for kind in KINDS}
    DataSettings = create_model("DataSettings", __base__=SharedSettings, **_FILES)


class ReservoirSettings(Record):
    file: str
    sources: dict[str, str | StrictInt] | None = None
    motif: StrictInt | None = None


class PaintingSettings(Record):
    rephase: bool = False
    karyograms: NameList = Field(default_factory=list)


class InferenceSettings(Record):
    engine: EngineName = "auto"
    statistics: NameList | None = None
    classifier: str | None = None
    trees: StrictInt | None = Field(None, ge=FEWEST_TREES, le=MOST_TREES)
    method: str | None = None
    estimation_simulations: StrictInt | None = Field(None, ge=1)
    tolerance: float | None = Field(None, gt=0, le=1)
    hidden_units: StrictInt | None = Field(None, ge=1, le=MOST_HIDDEN_UNITS)
    validations: StrictInt | None = Field(None, ge=2)

    @field_validator("classifier", "method")
    @classmethod
    def _refuse_unknown(cls, method: str | None) -> str | None:
        if method is not None and method not in METHODS and not is_function_reference(method):
            raise PymethisError(f"unknown method {method!r}. {suggest(method, METHODS)}")
        return method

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
    structure: Any = None
    simulations: StrictInt | None = Field(None, ge=1)
    whole_prior: bool = False
    like_methis: bool = False
    data: DataSettings
    reservoir: ReservoirSettings | None = None
    statistics: NameList = Field(default_factory=list)
    inference: InferenceSettings = InferenceSettings()
    dating: DatingSettings | None = DatingSettings()
    painting: PaintingSettings | None = PaintingSettings()

    @field_validator("dating", "painting", mode="before")
    @classmethod
    def _from_switch(cls, table: Any) -> Any:
        return {} if table is True else None if table is False else table

    @model_validator(mode="after")
    def _require_data(self) -> Self:
        if all(getattr(self.data, kind.key) is None for kind in KINDS):
            first, *others = (kind.key for kind in KINDS)
            raise PymethisError(f"data: {first} is missing; add it, or {' or '.join(others)}")
        return self
