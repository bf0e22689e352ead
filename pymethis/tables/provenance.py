"""What a table records of how it was made. docs/tables.md specifies the fields."""

import math
from collections.abc import Collection, Mapping
from operator import not_
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from pymethis.errors import list_some
from pymethis.model.priors import Parameter
from pymethis.model.truncation import Truncation
from pymethis.tables.declarations import Statistic, StatisticSet, declare_by_spelling, names_in
from pymethis.validation import Record

FORMAT_VERSION = 2


class TractRecord(Record):
    """The design of the observed tracts, such as the chromosomes' lengths and the resolution of the calls."""

    centimorgans: dict[str, float]
    males: int
    resolution: float
    phase: str
    unit: str
    errors: dict[str, Any] | None = Field(None, exclude_if=not_)


class DataRecord(BaseModel):
    """The observed data that the simulations were made to resemble. A further kind of evidence adds its own key."""

    model_config = ConfigDict(frozen=True, extra="allow")

    file: str
    outline: str
    populations: dict[str, tuple[str, ...]]
    people: dict[str, int]
    markers: str | None = None
    loci: int = 0
    motifs: tuple[int, ...] | None = None
    missing_share: float = 0
    tracts: TractRecord | None = None
    fingerprint: str
    design_fingerprint: str


class ReservoirRecord(Record):
    """The reservoir of source haplotypes or frequencies, if the user gave one in place of the data's panels."""

    description: str
    fingerprint: str


class Declaration(Record):
    """A `Statistic` without its name."""

    meaning: str
    sets: tuple[str, ...]


class FunctionRecord(Record):
    """A user's function that computed statistics. `sha256` hashes its code, and is empty if that was unreadable."""

    name: str
    sha256: str


class Provenance(Record):
    """How a table was made. Format 1 lacks the last three fields, and is written back without them."""

    format_version: int
    pymethis_version: str
    seed: int
    like_methis: bool
    study: str | None
    shard: tuple[int, int] | None
    data: DataRecord
    reservoir: ReservoirRecord | None
    scenarios: dict[str, dict[str, Any]]
    parameters: dict[str, dict[str, Parameter]]
    observed: dict[str, float | None]
    default_statistics: tuple[str, ...]
    statistics: dict[str, Declaration] = Field(default_factory=dict, exclude_if=not_)
    user_statistics: tuple[FunctionRecord, ...] = Field((), exclude_if=not_)
    truncation: Truncation | None = Field(None, exclude_if=not_)

    def declared(self) -> dict[str, Statistic]:
        """Each statistic's declaration, in the order of the columns."""
        if self.format_version == 1:
            return declare_by_spelling(self.observed, self.default_statistics)
        return {name: Statistic(name, known.meaning, known.sets) for name, known in self.statistics.items()}

    @staticmethod
    def fields_for(observed: Mapping[Statistic, float]) -> dict[str, Any]:
        """The fields that describe a table's statistics, from their values in the data."""
        return {
            "format_version": FORMAT_VERSION,
            "observed": {known.name: value if math.isfinite(value) else None for known, value in observed.items()},
            "default_statistics": tuple(names_in(observed, StatisticSet.DEFAULT)),
            "statistics": {known.name: Declaration(meaning=known.meaning, sets=known.sets) for known in observed},
        }

    def of_scenarios(self, names: Collection[str]) -> Provenance:
        """The same, for a table of only these scenarios."""
        kept = {field: {name: getattr(self, field)[name] for name in names} for field in ("scenarios", "parameters")}
        return self.model_copy(update=kept)

    @property
    def has_observed(self) -> bool:
        return any(value is not None for value in self.observed.values())

    def conflict_with(self, other: Provenance) -> str | None:
        """Why `other`'s rows cannot be mixed with this table's, as the end of "made with ..."; None if they can."""
        for field in ("pymethis_version", "seed", "like_methis"):
            if getattr(other, field) != getattr(self, field):
                return f"{field} = {getattr(other, field)}, not {getattr(self, field)}"
        if other.data.fingerprint != self.data.fingerprint:
            return "other data"
        if list(other.observed) != list(self.observed):
            return "other statistics"
        if other.user_statistics != self.user_statistics or not self._has_user_values_of(other):
            return f"another version of {list_some(function.name for function in self.user_statistics)}"
        if (other.reservoir and other.reservoir.fingerprint) != (self.reservoir and self.reservoir.fingerprint):
            return "another reservoir"
        for name, priors in self.scenarios.items():
            if other.scenarios.get(name, priors) != priors:
                return f"other priors for {name}"
        return None

    def _has_user_values_of(self, other: Provenance) -> bool:
        """Whether the user's statistics have the same observed values in both.

        This detects a change in something that a function reads from outside itself, which its hash would miss.
        """
        names = [name for name, known in self.statistics.items() if StatisticSet.USER in known.sets]
        ours, theirs = (np.array([record.observed[name] for name in names], float) for record in (self, other))
        return np.allclose(ours, theirs, rtol=1e-6, atol=1e-12, equal_nan=True)
