"""What a table records of how it was made. docs/tables.md is the contract."""

import math
from collections.abc import Sequence
from typing import Any

from pymethis.evidence.cohort import Evidence, summarize
from pymethis.evidence.genotypes.microsatellites.microsatellite_sample import MicrosatelliteSample
from pymethis.evidence.genotypes.statistics.methis_columns import default_statistics
from pymethis.evidence.tracts.tract_data import Phase
from pymethis.io.formats.calls import Markers
from pymethis.model.priors import Parameter
from pymethis.model.scenario import Scenario
from pymethis.validation import Record
from pymethis.version import __version__

FORMAT_VERSION = 1


class TractRecord(Record):
    """How the tracts were seen."""

    centimorgans: dict[str, float]
    males: int
    resolution: float
    phase: Phase
    unit: str


class DataRecord(Record):
    """The observed data that the simulations were made to resemble. With tracts alone, the sources have no people."""

    file: str
    outline: str
    populations: dict[str, tuple[str, ...]]
    people: dict[str, int]
    markers: Markers | None = None
    loci: int = 0
    motifs: tuple[int, ...] | None = None
    missing_share: float = 0
    tracts: TractRecord | None = None
    fingerprint: str
    design_fingerprint: str

    @classmethod
    def of(cls, data: Evidence) -> DataRecord:
        people = dict.fromkeys(data.sources, 0) | {data.admixed: data.people}
        fields: dict[str, Any] = {"people": people, "populations": {name: (name,) for name in people}}
        if genotypes := data.genotypes:
            sample = genotypes.sample
            fields = {"people": genotypes.sizes, "populations": genotypes.groups, "markers": sample.markers}
            fields |= {"loci": sample.loci, "missing_share": genotypes.missing_share}
            fields["motifs"] = sample.motifs.tolist() if isinstance(sample, MicrosatelliteSample) else None
        if data.tracts:
            design = data.tracts.design
            seen = {name: getattr(design, name) for name in TractRecord.model_fields}
            fields["tracts"] = seen | {"males": data.tracts.tracts.is_male.sum()}
        fields |= {"fingerprint": data.fingerprint(), "design_fingerprint": data.design_fingerprint()}
        return cls(file=data.file, outline=data.outline, **fields)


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
        data: Evidence,
        reservoir: ReservoirRecord | None,
        seed: int,
        like_methis: bool,
        study: str | None,
        shard: tuple[int, int] | None = None,
    ) -> Provenance:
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

    def conflict_with(self, other: Provenance) -> str | None:
        """Why rows made under `other` could differ from rows made under this, if they could."""
        for field in ("pymethis_version", "seed", "like_methis"):
            if getattr(other, field) != getattr(self, field):
                return f"{field} = {getattr(other, field)}, not {getattr(self, field)}"
        if other.data.fingerprint != self.data.fingerprint:
            return "other genotypes" if self.data.markers and not self.data.tracts else "other data"
        if list(other.observed) != list(self.observed):
            return "other statistics"
        if (other.reservoir and other.reservoir.fingerprint) != (self.reservoir and self.reservoir.fingerprint):
            return "another reservoir"
        for name, priors in self.scenarios.items():
            if other.scenarios.get(name, priors) != priors:
                return f"other priors for {name}"
        return None
