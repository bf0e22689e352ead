"""What a table records of how it was made. docs/tables.md is the contract."""

import math
from collections.abc import Sequence
from typing import Any

from pymethis.data.calls import Markers
from pymethis.data.dataset import Dataset
from pymethis.data.microsatellites import MicrosatelliteSample
from pymethis.model.priors import Parameter
from pymethis.model.scenario import Scenario
from pymethis.statistics.names import default_statistics
from pymethis.statistics.observed import summarize
from pymethis.validation import Record
from pymethis.version import __version__

FORMAT_VERSION = 1


class DataRecord(Record):
    """The observed data that the simulations were made to resemble."""

    file: str
    populations: dict[str, tuple[str, ...]]
    people: dict[str, int]
    markers: Markers
    loci: int
    motifs: tuple[int, ...] | None
    missing_share: float
    fingerprint: str
    design_fingerprint: str

    @classmethod
    def of(cls, data: Dataset) -> "DataRecord":
        return cls(
            file=data.file,
            populations=data.groups,
            people=data.sizes,
            markers=data.sample.markers,
            loci=data.sample.loci,
            motifs=data.sample.motifs.tolist() if isinstance(data.sample, MicrosatelliteSample) else None,
            missing_share=data.missing_share,
            fingerprint=data.fingerprint(),
            design_fingerprint=data.design_fingerprint(),
        )


class ReservoirRecord(Record):
    """Sources that were given, and not taken from the data."""

    description: str
    fingerprint: str


class Provenance(Record):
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

    @classmethod
    def of(
        cls,
        scenarios: Sequence[Scenario],
        data: Dataset,
        reservoir: ReservoirRecord | None,
        seed: int,
        like_methis: bool,
        study: str | None,
        shard: tuple[int, int] | None = None,
    ) -> "Provenance":
        observed = summarize(data, like_methis=like_methis)
        return cls(
            format_version=FORMAT_VERSION,
            pymethis_version=__version__,
            seed=seed,
            like_methis=like_methis,
            study=study,
            shard=shard,
            data=DataRecord.of(data),
            reservoir=reservoir,
            scenarios={scenario.name: scenario.describe() for scenario in scenarios},
            parameters={scenario.name: scenario.parameters() for scenario in scenarios},
            observed={name: value if math.isfinite(value) else None for name, value in observed.items()},
            default_statistics=default_statistics(observed.index),
        )

    @property
    def has_observed(self) -> bool:
        return any(value is not None for value in self.observed.values())

    def conflict_with(self, other: "Provenance") -> str | None:
        """Why rows made under `other` could differ from rows made under this, if they could."""
        for field in ("pymethis_version", "seed", "like_methis"):
            if getattr(other, field) != getattr(self, field):
                return f"{field} = {getattr(other, field)}, not {getattr(self, field)}"
        if other.data.fingerprint != self.data.fingerprint:
            return "other genotypes"
        if (other.reservoir and other.reservoir.fingerprint) != (self.reservoir and self.reservoir.fingerprint):
            return "another reservoir"
        for name, priors in self.scenarios.items():
            if other.scenarios.get(name, priors) != priors:
                return f"other priors for {name}"
        return None
