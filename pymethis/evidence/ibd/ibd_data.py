"""Observed IBD segments, as a kind of evidence."""

import hashlib
import json
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.evidence.cohort import Evidence
from pymethis.evidence.ibd.ibd_design import IbdDesign
from pymethis.evidence.ibd.ibd_segments import MERGED_GAP, IbdSegments, ibd_columns
from pymethis.evidence.losses import Losses
from pymethis.tables.declarations import Statistic


@dataclass(frozen=True, eq=False, repr=False)
class IbdData(Evidence):
    """The IBD segments that a study uses. `read_ibd` makes it.

    Attributes:
        segments: Those between admixed people, as the detector reported them. Their people are numbered as `names`.
        design: The chromosomes, the shortest lengths and the priors on the detector's errors.
    """

    segments: IbdSegments
    design: IbdDesign
    names: tuple[str, ...]
    sources: tuple[str, ...]
    admixed: str
    file: str
    losses: Losses = field(default_factory=Losses)

    key: ClassVar[str] = IbdDesign.key

    @property
    def outline(self) -> str:
        return f"IBD segments of {len(self.names)} people on {len(self.design.centimorgans)} chromosomes"

    @property
    def checks(self) -> tuple[str, ...]:
        design = self.design
        related = design.pairs.are_relatives(self.observed_sample(), sum(design.centimorgans.values())).sum()
        return (
            f"Gaps of up to {MERGED_GAP} cM were closed, and segments under {design.min_length:g} cM were then left "
            f"out, in the data and in every simulation. Of {len(design.pairs):,} pairs compared, {related:,} were left "
            "out as close relatives.",
        )

    def observed_sample(self) -> IbdSegments:
        return self._cleaned

    @cached_property
    def _cleaned(self) -> IbdSegments:
        return self.design.cleaned(self.segments)

    def summarize(self, *, like_methis: bool) -> dict[Statistic, float]:
        values = self.design.summarize(self.observed_sample())
        return dict(zip(ibd_columns(self.design.min_length), values.tolist(), strict=True))

    def simulation_design(self, *, like_methis: bool = False, reservoir: Any = None, seed: int = 1) -> IbdDesign:
        return self.design

    def of_people(self, people: NDArray[np.intp]) -> Self:
        """Keep these people. A repeated person has segments only once, so these statistics are never resampled."""
        numbers = np.full(len(self.names), -1)
        numbers[people] = np.arange(len(people))
        kept = self.segments.take((numbers[self.segments.first] >= 0) & (numbers[self.segments.second] >= 0))
        segments = IbdSegments.between(
            numbers[kept.first], numbers[kept.second], kept.chromosomes, kept.starts, kept.ends
        )
        design = self.design if len(people) == len(self.names) else replace(self.design, people=len(people))
        return replace(self, segments=segments, design=design, names=tuple(self.names[person] for person in people))

    def without_people(self, people: NDArray[np.intp], reason: str) -> Self:
        losses = self.losses.copy()
        losses.add_people(pd.DataFrame({"name": np.array(self.names)[people], "population": self.admixed}), reason)
        return replace(self.of_people(np.delete(np.arange(len(self.names)), people)), losses=losses)

    def record(self) -> dict[str, Any]:
        sizes = self.design.source_size
        return {
            self.key: asdict(self.design) | {"source_size": sizes if sizes[0] < np.inf else None}
        }  # JSON has no inf

    def design_fingerprint(self) -> str:
        return hashlib.sha256(json.dumps(self.record()).encode()).hexdigest()

    def fingerprint(self) -> str:
        content = b"".join(column.tobytes() for column in self.observed_sample().columns)
        return hashlib.sha256(self.design_fingerprint().encode() + content).hexdigest()

    def person_table(self) -> pd.DataFrame:
        segments, people = self.segments.merged(MERGED_GAP), len(self.names)
        lengths = segments.lengths * (segments.lengths >= self.design.min_length)
        shared = np.bincount(segments.first, lengths, people) + np.bincount(segments.second, lengths, people)
        return pd.DataFrame({"ibd.cM": shared / (people - 1)}, pd.Index(self.names))

    def __repr__(self) -> str:
        design = self.design
        line = (
            f"{self.file}: {len(self.observed_sample()):,} IBD segments of {design.min_length:g} cM or more in "
            f"{len(design.pairs):,} pairs of {len(self.names)} {self.admixed}, over "
            f"{sum(design.centimorgans.values()):,.0f} cM"
        )
        return "\n".join([line, *self.losses.lines()])
