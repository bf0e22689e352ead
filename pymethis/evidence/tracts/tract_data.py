"""Observed ancestry tracts as a kind of evidence, and the design that makes simulated tracts resemble them."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from pymethis.arrays import Values
from pymethis.errors import PymethisError, join_and, require_choice
from pymethis.evidence.cohort import Evidence
from pymethis.evidence.designs import Design
from pymethis.evidence.losses import Losses
from pymethis.evidence.people import FEWEST_PEOPLE, MAX_PEOPLE, ancestry_columns
from pymethis.evidence.tracts.ancestry_decay import decay_columns, describe_decay
from pymethis.evidence.tracts.caller_errors import UNKNOWN_SPREAD, CallerErrors
from pymethis.evidence.tracts.tract_statistics import describe_tracts, tract_columns
from pymethis.evidence.tracts.tracts import Tracts, tracts_of
from pymethis.io.callers.segments import as_bed
from pymethis.io.chromosomes import ZW_CHECK, SexSystem, X
from pymethis.io.files import PathLike, write_text
from pymethis.model.history import MAX_SOURCES
from pymethis.pedigree.crossovers import Crossovers
from pymethis.pedigree.descent import Descent
from pymethis.tables.declarations import Statistic
from pymethis.tables.provenance import TractRecord

type Phase = Literal["genome", "chromosome", "none"]

_BASES_A_CENTIMORGAN = 1_000_000  # for the positions of tracts that have only cM


@dataclass(frozen=True, eq=False)
class TractDesign(Design):
    """What simulated tracts copy from the observed ones.

    Attributes:
        sources: The sources' names.
        centimorgans: Each chromosome's length, X last.
        males: For each person, whether they have a single X.
        resolution: The length, in `unit`, below which a tract is treated as missed by the caller.
        phase: Over what range a haplotype is known to come from one parent: "genome", "chromosome" or "none".
        megabases: If tracts are measured in Mb, each chromosome's map, as matching arrays of cM and Mb.
        sex_system: As in `Tracts`.
        errors: The caller's errors, which simulated tracts are given; None if the tracts are true.
    """

    sources: tuple[str, ...]
    centimorgans: Mapping[str, float]
    males: NDArray[np.bool_]
    resolution: float
    phase: Phase
    megabases: Mapping[str, tuple[Values, Values]] | None = None
    sex_system: SexSystem = "XY"
    errors: CallerErrors | None = None

    key: ClassVar[str] = "tracts"

    def __post_init__(self) -> None:
        require_choice(self.phase, Phase, "phase")
        lengths = [knots[1][-1] for knots in self.megabases.values()] if self.megabases else self.centimorgans.values()
        if not 0 <= self.resolution < max(lengths):
            raise PymethisError(f"resolution must be from 0 to under a chromosome's length, not {self.resolution}.")
        if not 2 <= len(self.sources) <= MAX_SOURCES:
            raise PymethisError(f"Tracts need 2 to {MAX_SOURCES} sources, not {len(self.sources)}.")
        if self.errors and len(self.errors.lost) != len(self.sources):
            raise PymethisError(f"The caller's errors are of {len(self.errors.lost)} sources, not {len(self.sources)}.")
        if X in list(self.centimorgans)[:-1] or not self.centimorgans.keys() - {X} or not min(lengths) > 0:
            raise PymethisError("Tracts need an autosome, each chromosome a positive length, and any X last.")
        if not FEWEST_PEOPLE <= len(self.males) <= MAX_PEOPLE:
            raise PymethisError(f"Tracts need from {FEWEST_PEOPLE} to {MAX_PEOPLE:,} people, not {len(self.males):,}.")

    @property
    def unit(self) -> str:
        return "cM" if self.megabases is None else "Mb"

    @property
    def chromosomes(self) -> Mapping[str, float]:
        return self.centimorgans

    @property
    def needs_whole_pedigree(self) -> bool:
        return False

    def inheritance(self, crossovers: Crossovers | None, seed: int, workers: int | None) -> Self:
        return self  # tracts need nothing to be prepared

    def sample(self, descent: Descent) -> Tracts:
        """The simulated people's tracts, as a caller with these errors, resolution and phase would see them."""
        assert descent.pieces is not None and descent.crossovers is not None
        tracts = tracts_of(
            descent.pieces, descent.pedigree, descent.crossovers, self.sources, descent.males, self.sex_system
        )
        tracts = tracts.of_chromosomes(self.centimorgans)
        if self.errors:
            tracts = self.errors.applied(tracts, np.random.default_rng(descent.random_state[:2]))
        return self.seen(self.measured(tracts))

    def summarize(self, seen: Tracts) -> Values:
        """Compute the statistics of tracts that have passed through `seen`, as `TractData.summarize` orders them."""
        is_phased = self.phase == "genome"
        found = describe_tracts(seen.columns, len(seen.sources), seen.males, has_x=seen.has_x, is_phased=is_phased)
        return np.append(found, describe_decay(seen))

    def checks(self) -> tuple[str, ...]:
        """Sentences for the report that say how simulated tracts are made to resemble called ones."""
        missed = (
            f"Tracts under {self.resolution:g} {self.unit} were taken as missed, in the data and in every simulation."
        )
        found = [missed] * bool(self.resolution)
        if self.errors and self.errors.spread >= UNKNOWN_SPREAD:
            found.append("The caller's errors are unknown, so each simulation drew its own from wide priors.")
        elif self.errors:
            found.append("Simulated tracts were given the errors that were measured for the caller.")
        return (*found, *[ZW_CHECK] * (self.sex_system == "ZW"))

    def measured(self, tracts: Tracts) -> Tracts:
        """Convert tracts from cM to this design's unit."""
        if self.megabases is None:
            return tracts
        starts, ends, edges = tracts.starts.copy(), tracts.ends.copy(), tracts.firsts[:: 2 * tracts.people]
        for knots, first, last in zip(self.megabases.values(), edges, edges[1:], strict=False):
            for places in (starts, ends):
                places[first:last] = np.interp(places[first:last], *knots)
        lengths = {name: float(knots[1][-1]) for name, knots in self.megabases.items()}
        return replace(tracts, lengths=lengths, starts=starts, ends=ends)

    def seen(self, tracts: Tracts) -> Tracts:
        """Reduce tracts to this resolution and phase. Observed and simulated tracts both pass through here."""
        tracts = tracts.unphased() if self.phase == "none" else tracts
        return tracts.resolved(self.resolution) if self.resolution else tracts


@dataclass(frozen=True, eq=False, repr=False)
class TractData(Evidence):
    """The observed tracts that a study uses, from `read_tracts` or `TractData.of`.

    Attributes:
        tracts: The tracts in the design's unit, before its resolution and phase are applied.
        design: What simulations copy from them: sources, chromosomes, sexes, errors, resolution and phase.
        names: The people's names, in the order of `tracts`.
        admixed: The name of the admixed population.
        file: The name of the file or folder that they came from.
        losses: The people and tracts that were dropped, and why.
        checks: Sentences for the report that say how the tracts were treated.

    Example:
        >>> simulated = pm.simulate_tracts(pulse, people=4, chromosomes={"1": 100}, seed=1)
        >>> pm.TractData.of(simulated, resolution=2, admixed="ACB").names
        ('ACB_0', 'ACB_1', 'ACB_2', 'ACB_3')
    """

    tracts: Tracts
    design: TractDesign
    names: tuple[str, ...]
    admixed: str
    file: str
    losses: Losses = field(default_factory=Losses)
    checks: tuple[str, ...] = ()

    key: ClassVar[str] = TractDesign.key

    def __post_init__(self) -> None:
        tracts, design = self.tracts, self.design
        if (tracts.sources, list(tracts.lengths)) != (design.sources, list(design.centimorgans)) or not (
            tracts.people == len(design.males) == len(self.names)
        ):
            raise PymethisError(f"The tracts are of {tracts.people} people, and do not fit their `names` or design.")

    @classmethod
    def of(
        cls,
        tracts: Tracts,
        *,
        resolution: float = 0,
        phase: Phase = "genome",
        admixed: str = "Simulated",
        names: Sequence[str] = (),
    ) -> TractData:
        """Treat the result of `simulate_tracts` as observed data. By default, nothing is missed and phase is known.

        Args:
            tracts: The tracts, in cM.
            resolution: The length in cM below which a tract is treated as missed.
            phase: As in `read_tracts`.
            admixed: The population's name.
            names: The people's names; by default, the population's name and a number from 0.
        """
        design = TractDesign(tracts.sources, tracts.lengths, tracts.males, resolution, phase, None, tracts.sex_system)
        names = tuple(names) or tuple(f"{admixed}_{number}" for number in range(tracts.people))
        return cls(tracts, design, names, admixed, "Simulated tracts")

    @property
    def sources(self) -> tuple[str, ...]:
        return self.design.sources

    @property
    def outline(self) -> str:
        return f"tracts of {len(self.names)} people on {len(self.design.centimorgans)} chromosomes"

    def summarize(self, *, like_methis: bool) -> dict[Statistic, float]:
        unit = self.design.unit
        declared = (*tract_columns(self.sources, self.tracts.has_x, unit), *decay_columns(self.sources, unit))
        return dict(zip(declared, self.design.summarize(self.observed_sample()).tolist(), strict=True))

    def mean_ancestry(self) -> list[float]:
        return self.ancestry().loc["A"].tolist()

    def observed_sample(self) -> Tracts:
        return self.design.seen(self.tracts)

    def simulation_design(self, *, like_methis: bool = False, reservoir: Any = None, seed: int = 1) -> TractDesign:
        return self.design

    def record(self) -> dict[str, Any]:
        seen, errors = {name: getattr(self.design, name) for name in TractRecord.model_fields}, self.design.errors
        return {"tracts": seen | {"males": self.tracts.is_male.sum(), "errors": errors and errors.model_dump()}}

    def person_table(self) -> pd.DataFrame:
        seen = self.observed_sample().of_chromosomes(self.design.centimorgans.keys() - {X})
        lengths = np.zeros((seen.people, len(self.sources)))
        np.add.at(lengths, (seen.owners()[1] // 2, seen.origins), seen.ends - seen.starts)
        table = ancestry_columns(lengths / lengths.sum(axis=1, keepdims=True), self.names, self.sources)
        return table.assign(sex=np.where(self.tracts.is_male, "male", "female")) if self.tracts.has_x else table

    def without_people(self, people: ArrayLike, reason: str) -> Self:
        numbers, losses = np.asarray(people, np.intp), self.losses.copy()
        losses.add_people(pd.DataFrame({"name": np.array(self.names)[numbers], "population": self.admixed}), reason)
        return replace(self.of_people(np.delete(np.arange(len(self.names)), numbers)), losses=losses)

    def of_people(self, people: ArrayLike) -> Self:
        """The data of the people at the indices `people`, in that order."""
        tracts, names = self.tracts.of_people(people), np.array(self.names)[np.asarray(people, np.intp)]
        return replace(
            self, tracts=tracts, design=replace(self.design, males=tracts.males), names=tuple(names.tolist())
        )

    def ancestry(self) -> pd.DataFrame:
        """The ancestry proportions: a column for each source, and rows for the autosomes ("A") and any "X" or "Z"."""
        frame = self.design.seen(self.tracts).to_frame()
        letter = self.design.sex_system[0] if self.tracts.has_x else ""
        compartments = pd.Series(np.where(frame["chromosome"] == letter, letter, "A"), name="compartment")
        lengths = (frame["end"] - frame["start"]).groupby([compartments, frame["source"]], observed=False).sum()
        return lengths.unstack().pipe(lambda table: table.div(table.sum(axis=1), axis=0))

    def fingerprint(self) -> str:
        errors = self.design.errors.model_dump_json() if self.design.errors else ""
        return self._hash(*self.tracts.columns, np.frombuffer(errors.encode(), np.uint8))

    def design_fingerprint(self) -> str:
        return self._hash()

    def write(self, path: PathLike) -> None:
        """Write the tracts to `path` as a BED file that `read_tracts` reads, with a million bases to the cM."""
        write_text(path, self.to_bed())

    def to_bed(self) -> str:
        """The text that `write` saves."""
        if self.design.megabases is not None:
            raise PymethisError("Only tracts that are measured in cM can be written.")
        frame = self.tracts.to_frame()
        table = pd.DataFrame(
            {"chromosome": frame["chromosome"]}
            | {end: (frame[end] * _BASES_A_CENTIMORGAN).round().astype(int) for end in ("start", "end")}
            | {"sample": np.array(self.names)[frame["person"]], "haplotype": frame["haplotype"]}
            | {"ancestry": frame["source"], "start_cm": frame["start"], "end_cm": frame["end"]}
            | ({"sex": np.where(self.tracts.is_male[frame["person"]], "male", "female")} if self.tracts.has_x else {})
        )
        return as_bed(table)

    def _hash(self, *arrays: NDArray[np.generic]) -> str:
        """A SHA-256 hash of the design and of `arrays`."""
        design = self.design
        settings = (design.sources, dict(design.centimorgans), float(design.resolution), design.phase)
        digest = hashlib.sha256(repr(settings).encode() + b"ZW" * (design.sex_system == "ZW"))
        knots = [np.array(pair) for pair in (design.megabases or {}).values()]
        for array in (design.males, *knots, *arrays):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def __repr__(self) -> str:
        design, shares = self.design, self.ancestry().loc["A"]
        males = f" ({self.tracts.is_male.sum()} male)" if self.tracts.has_x else ""
        line = (
            f"{self.file}: {len(self.tracts.starts):,} tracts in {len(self.names)} {self.admixed}{males} over "
            f"{sum(design.centimorgans.values()):,.0f} cM{f' with {design.sex_system[0]}' * self.tracts.has_x}; "
            + join_and(f"{share:.1%} {source}" for source, share in shares.items())
        )
        return "\n".join([line, *self.losses.lines()])
