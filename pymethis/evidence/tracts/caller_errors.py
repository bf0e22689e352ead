"""The errors of a local-ancestry caller, which simulated tracts are given so that they resemble called ones."""

import json
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from pymethis.arrays import Values
from pymethis.errors import PymethisError
from pymethis.evidence.tracts.tracts import Columns, Tracts
from pymethis.io.files import read_text, require_file
from pymethis.io.outputs import signature
from pymethis.kernels.jit import inline, kernel
from pymethis.validation import Record

type BySources = tuple[tuple[Annotated[float, Field(ge=0, le=1000)], ...], ...]

UNKNOWN_SPREAD = 8
_MOST_FALSE_SHARE = 0.3


class CallerErrors(Record):
    """How a caller errs. In each table, the row is the true source and the column is the one that is called.

    Attributes:
        lost: The length in cM at which half of the tracts are taken for their neighbour's source.
        false_shares: The fraction of a source's length that is broken by false tracts.
        false_lengths: The mean length of those in cM.
        switches: The switch errors of phase in a Morgan.
        spread: How uncertain all this is. Each simulation multiplies `lost` and `false_shares` by factors that are
            log-uniform from 1/spread to spread, and by a smaller one for each pair of sources. The factor for
            `false_lengths` has the square root of that range, and that for `switches` its square.
    """

    lost: BySources
    false_shares: BySources
    false_lengths: BySources
    switches: float = Field(0, ge=0, le=100)
    spread: float = Field(1, ge=1, le=100)

    @model_validator(mode="after")
    def _require_squares(self) -> Self:
        tables = (self.lost, self.false_shares, self.false_lengths)
        if len({len(part) for table in tables for part in (table, *table)}) != 1:
            raise PymethisError("each table of errors needs a row and a column for each source")
        return self

    @classmethod
    def unknown(cls, sources: int, *, is_unphased: bool = False) -> CallerErrors:
        """A prior for a caller of that many `sources`, from nearly perfect to poor.

        With `is_unphased`, it had only allele frequencies to go by, and loses longer tracts.
        """
        middles = (2.0 if is_unphased else 0.7, 0.004, 1.5)
        lost, shares, lengths = (np.full((sources, sources), value).tolist() for value in middles)
        return cls(lost=lost, false_shares=shares, false_lengths=lengths, switches=0.3, spread=UNKNOWN_SPREAD)

    def for_sources(self, order: list[int]) -> CallerErrors:
        """The errors among the sources with these numbers."""
        cells, names = np.ix_(order, order), ("lost", "false_shares", "false_lengths")
        return CallerErrors(**dict(self) | {name: np.array(getattr(self, name))[cells].tolist() for name in names})

    def applied(self, tracts: Tracts, random: np.random.Generator) -> Tracts:
        """The tracts, which are in cM and tile their chromosomes, as this caller might report them."""
        sources, switches = len(self.lost), self.switches * self.spread ** random.uniform(-2, 2)
        difficulty, lean = (
            np.triu(random.uniform(-0.5, 0.5, (sources, sources)), 1),
            random.uniform(-0.2, 0.2, (sources, sources)),
        )
        by_pair = difficulty + difficulty.T + lean
        lost, shares, lengths = (
            np.array(table) * self.spread ** (power * (random.uniform(-1, 1) + by_pair)) * (1 - np.eye(sources))
            for table, power in ((self.lost, 1), (self.false_shares, 1), (self.false_lengths, 0.5))
        )
        rates = shares.clip(max=_MOST_FALSE_SHARE / (sources - 1)) / lengths.clip(0.01)
        columns = _switch(*tracts.columns, switches / 100, random) if switches else tracts.columns
        return tracts.with_columns(_miscall(*columns, lost, rates.cumsum(axis=1), lengths, random))


def record_beside(bed: Path) -> Path:
    """Where `paint` records how it erred in making a file of tracts."""
    return bed.with_suffix(".errors.json")


def as_record(bed: Path, sources: tuple[str, ...], phase: str, errors: CallerErrors | None) -> str:
    record = {"signature": signature(bed), "sources": sources, "phase": phase, "errors": errors and errors.model_dump()}
    return json.dumps(record, indent=2, ensure_ascii=False) + "\n"


def read_record(bed: Path) -> tuple[list[str], str, CallerErrors | None] | None:
    """The sources, phase and errors that `as_record` saved beside these tracts, unless they have changed since."""
    if not record_beside(bed).is_file():
        return None
    try:
        record = json.loads(read_text(require_file(record_beside(bed), "record of errors")))
        found = list(record["sources"]), record["phase"], record["errors"] and CallerErrors(**record["errors"])
        return found if record["signature"] == signature(bed) else None
    except ValueError, KeyError, TypeError:
        raise PymethisError(f"{record_beside(bed)} is damaged. Remove it, or paint again.") from None


@inline
def _append(out: Columns, count: int, first: int, end: float, source: int) -> int:
    """Continue the haplotype that began at row `first` up to `end` with this source. Returns the number of rows."""
    _, starts, ends, origins = out
    if count == first or origins[count - 1] != source:
        starts[count], origins[count] = ends[count - 1] if count > first else 0.0, source
        count += 1
    ends[count - 1] = end
    return count


@inline
def _room_for(firsts: NDArray[np.int64], rows: float) -> Columns:
    return np.zeros_like(firsts), np.empty(int(rows)), np.empty(int(rows)), np.empty(int(rows), np.int8)


@kernel
def _miscall(
    firsts: NDArray[np.int64],
    starts: Values,
    ends: Values,
    origins: NDArray[np.int8],
    lost: Values,
    cumulative_rates: Values,
    false_lengths: Values,
    random: np.random.Generator,
) -> Columns:
    """Give some tracts the source of the neighbour that they most resemble, and break the rest with false tracts."""
    expected = 0.0
    for row in range(len(starts)):
        expected += (ends[row] - starts[row]) * cumulative_rates[origins[row], -1]
    spare, count, wait = int(4 * expected) + 1000, 0, random.standard_exponential()
    out = _room_for(firsts, len(starts) + 2 * spare)
    for group in range(len(firsts) - 1):
        first, before = count, -1
        for row in range(firsts[group], firsts[group + 1]):
            source, place, end = origins[row], starts[row], ends[row]
            rival = origins[row + 1] if row + 1 < firsts[group + 1] else source
            rival = before if before >= 0 and lost[source, before] >= lost[source, rival] else rival
            scale = lost[source, rival] ** 2
            if before != source and random.random() * (scale + (end - place) ** 2) < scale:
                source = rival
            before, rate = source, cumulative_rates[source, -1]
            while spare and wait < rate * (end - place):
                place, chance, called = place + wait / rate, random.random() * rate, 0
                while cumulative_rates[source, called] <= chance:
                    called += 1
                count = _append(out, count, first, place, source)
                place = min(place + false_lengths[source, called] * random.standard_exponential(), end)
                count, spare, wait = _append(out, count, first, place, called), spare - 1, random.standard_exponential()
            if place < end:
                count, wait = _append(out, count, first, end, source), wait - rate * (end - place)
        out[0][group + 1] = count
    return out[0], out[1][:count], out[2][:count], out[3][:count]


@kernel
def _switch(
    firsts: NDArray[np.int64],
    starts: Values,
    ends: Values,
    origins: NDArray[np.int8],
    rate: float,
    random: np.random.Generator,
) -> Columns:
    """Swap the rest of each person's two haplotypes at random places, `rate` of them in a cM."""
    expected = 0.0
    for row in range(len(starts)):
        expected += (ends[row] - starts[row]) * rate
    places, count = np.empty(int(expected) + 100), 0
    out, spare = _room_for(firsts, len(starts) + 2 * len(places)), len(places) - 1
    for pair in range(0, len(firsts) - 1, 2):
        cuts, place = 0, random.standard_exponential() / rate
        is_paired = firsts[pair + 2] > firsts[pair + 1]
        while is_paired and spare and place < ends[firsts[pair + 2] - 1]:
            places[cuts], place = place, place + random.standard_exponential() / rate
            cuts, spare = cuts + 1, spare - 1
        places[cuts] = np.inf
        for side in range(1 + is_paired):
            first, start, row, other_row = count, 0.0, firsts[pair + side], firsts[pair + 1 - side]
            for cut in range(cuts + 1):
                last = firsts[pair + ((side + cut) & 1) + 1]
                while row < last and ends[row] <= places[cut]:
                    if ends[row] > start:
                        count = _append(out, count, first, ends[row], origins[row])
                    row += 1
                if row < last:
                    count = _append(out, count, first, places[cut], origins[row])
                start, row, other_row = places[cut], other_row, row
            out[0][pair + side + 1] = count
        out[0][pair + 2] = count
    return out[0], out[1][:count], out[2][:count], out[3][:count]
