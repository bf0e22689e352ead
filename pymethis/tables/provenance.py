"""What a table records of how it was made. docs/tables.md is the contract."""

import math
from collections.abc import Sequence
from typing import Any

from pymethis.data.dataset import Dataset
from pymethis.model.priors import Parameter
from pymethis.model.scenario import Scenario
from pymethis.statistics.names import PAPER_STATISTICS
from pymethis.statistics.observed import summarize
from pymethis.validation import Record
from pymethis.version import __version__

FORMAT_VERSION = 1


class DataRecord(Record):
    """The observed data that the simulations were made to resemble."""

    file: str
    populations: dict[str, tuple[str, ...]]
    people: dict[str, int]
    loci: int
    fingerprint: str
    sources_fingerprint: str

    @classmethod
    def of(cls, data: Dataset) -> "DataRecord":
        return cls(
            file=data.file,
            populations=data.groups,
            people=data.sizes,
            loci=data.sample.loci,
            fingerprint=data.fingerprint(),
            sources_fingerprint=data.fingerprint(sources_only=True),
        )


class Provenance(Record):
    format_version: int
    pymethis_version: str
    seed: int
    like_methis: bool
    study: str | None
    data: DataRecord
    scenarios: dict[str, dict[str, Any]]
    parameters: dict[str, dict[str, Parameter]]
    observed: dict[str, float | None]
    default_statistics: tuple[str, ...]

    @classmethod
    def of(
        cls, scenarios: Sequence[Scenario], data: Dataset, seed: int, like_methis: bool, study: str | None
    ) -> "Provenance":
        observed = summarize(data, like_methis=like_methis)
        return cls(
            format_version=FORMAT_VERSION,
            pymethis_version=__version__,
            seed=seed,
            like_methis=like_methis,
            study=study,
            data=DataRecord.of(data),
            scenarios={scenario.name: scenario.describe() for scenario in scenarios},
            parameters={scenario.name: scenario.parameters() for scenario in scenarios},
            observed={name: value if math.isfinite(value) else None for name, value in observed.items()},
            default_statistics=PAPER_STATISTICS,
        )

    def conflict_with(self, other: "Provenance") -> str | None:
        """Why rows made under `other` could differ from rows made under this, if they could."""
        for field in ("pymethis_version", "seed", "like_methis"):
            if getattr(other, field) != getattr(self, field):
                return f"{field} = {getattr(other, field)}, not {getattr(self, field)}"
        if other.data.fingerprint != self.data.fingerprint:
            return "other genotypes"
        for name, priors in self.scenarios.items():
            if other.scenarios.get(name, priors) != priors:
                return f"other priors for {name}"
        return None
