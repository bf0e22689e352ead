"""Ancestry tracts held as flat arrays, the operations on them, and how they are derived from a pedigree."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from pymethis.arrays import Values
from pymethis.errors import PymethisError
from pymethis.io.chromosomes import SexSystem, X
from pymethis.kernels.jit import kernel
from pymethis.pedigree.ancestors import Pedigree
from pymethis.pedigree.crossovers import Crossovers
from pymethis.pedigree.descent import trace, with_meioses

type Columns = tuple[NDArray[np.int64], Values, Values, NDArray[np.int8]]

type Numbers = NDArray[np.int32]


@dataclass(frozen=True, eq=False, repr=False)
class Tracts:
    """The ancestry tracts of a sample, sorted by chromosome, haplotype and start.

    Person i has haplotypes 2i and 2i + 1. `simulate_tracts` returns these, and `TractData.tracts` holds them.

    Attributes:
        sources: The sources' names.
        lengths: Each chromosome's length, X last, in cM unless the tracts were read in Mb.
        males: For each person, whether they have a single X, which is then on their first haplotype.
        firsts: The index of the first tract of each chromosome and haplotype, followed by the number of tracts.
        starts, ends: Each tract's limits, measured from the start of its chromosome in the unit of `lengths`.
        origins: Each tract's source, as an index into `sources`.
        sex_system: "XY" or "ZW". Under ZW, the chromosome named X is the Z, and `males` marks the females.
    """

    sources: tuple[str, ...]
    lengths: Mapping[str, float]
    males: NDArray[np.bool_]
    firsts: NDArray[np.int64]
    starts: Values
    ends: Values
    origins: NDArray[np.int8]
    sex_system: SexSystem = "XY"

    def __post_init__(self) -> None:
        groups, count = 2 * self.people * len(self.lengths), len(self.starts)
        shapes = [column.shape for column in self.columns] == [(groups + 1,), (count,), (count,), (count,)]
        if not (groups and shapes and _are_sound(*self.columns, len(self.sources))):
            raise PymethisError("These tracts have no people, or arrays that do not fit. Use `read_tracts`.")

    @property
    def people(self) -> int:
        return len(self.males)

    @property
    def has_x(self) -> bool:
        return X in self.lengths

    @property
    def is_male(self) -> NDArray[np.bool_]:
        """Whether each person is male, under XY or ZW. It has no meaning without a sex chromosome."""
        return self.males ^ (self.sex_system == "ZW")

    @property
    def columns(self) -> Columns:
        return self.firsts, self.starts, self.ends, self.origins

    def owners(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The index of each tract's chromosome, and that of its haplotype."""
        return np.divmod(np.repeat(np.arange(len(self.firsts) - 1), np.diff(self.firsts)), 2 * self.people)

    def with_columns(self, columns: Columns) -> Tracts:
        """A copy with `columns` as its `firsts`, `starts`, `ends` and `origins`."""
        return Tracts(self.sources, self.lengths, self.males, *columns, self.sex_system)

    def resolved(self, shortest: float) -> Tracts:
        """Drop the tracts under `shortest`, as a caller would miss them, and extend their neighbours to fill in."""
        return self.with_columns(close_gaps(*self.columns, np.array(list(self.lengths.values())), shortest))

    def unphased(self) -> Tracts:
        """Discard phase: at every position, put the lower-numbered of a person's two sources on the first haplotype."""
        return self.with_columns(_sort_pairs(*self.resolved(1e-12).columns))

    def of_people(self, people: ArrayLike) -> Tracts:
        """The tracts of the people at the indices `people`, in that order."""
        chosen = np.asarray(people, np.intp)
        groups = np.arange(len(self.firsts) - 1).reshape(len(self.lengths), -1, 2)[:, chosen].ravel()
        counts = np.diff(self.firsts)[groups]
        firsts = np.append(0, counts.cumsum())
        rows = np.arange(firsts[-1]) + np.repeat(self.firsts[groups] - firsts[:-1], counts)
        return replace(self, males=self.males[chosen], **self._taken(firsts, rows))

    def of_chromosomes(self, names: Collection[str]) -> Tracts:
        """The tracts on the chromosomes in `names`. The chromosomes keep their present order."""
        if len(names) == len(self.lengths):
            return self
        is_kept = np.repeat([name in names for name in self.lengths], 2 * self.people)
        rows, firsts = np.repeat(is_kept, np.diff(self.firsts)), np.append(0, np.diff(self.firsts)[is_kept].cumsum())
        lengths = {name: length for name, length in self.lengths.items() if name in names}
        return replace(self, lengths=lengths, **self._taken(firsts, rows))

    def _taken(self, firsts: NDArray[np.int64], rows: NDArray[Any]) -> dict[str, Any]:
        return {"firsts": firsts, "starts": self.starts[rows], "ends": self.ends[rows], "origins": self.origins[rows]}

    def origins_at(self, chromosome: str, centimorgans: Values) -> NDArray[np.int8]:
        """Look up each haplotype's source at the sorted positions `centimorgans` of the named `chromosome`.

        Returns a (haplotypes, positions) array of indices into `sources`, with -1 for a male's absent second X.
        """
        first = list(self.lengths).index(chromosome) * 2 * self.people
        found = np.full((2 * self.people, len(centimorgans)), -1, np.int8)
        for haplotype, row in enumerate(found):
            own = slice(*self.firsts[first + haplotype : first + haplotype + 2])
            if own.stop > own.start:
                edges = centimorgans.searchsorted(self.starts[own][1:])
                row[:] = np.repeat(self.origins[own], np.diff(edges, prepend=0, append=len(row)))
        return found

    def to_frame(self) -> pd.DataFrame:
        """A row for each tract, with its `person`, `haplotype` (0 or 1), `chromosome`, `start`, `end` and `source`."""
        chromosomes, haplotypes = self.owners()
        names = [self.sex_system[0] if name == X else name for name in self.lengths]
        return pd.DataFrame(
            {
                "person": haplotypes // 2,
                "haplotype": haplotypes % 2,
                "chromosome": pd.Categorical.from_codes(chromosomes, names),
                "start": self.starts,
                "end": self.ends,
                "source": pd.Categorical.from_codes(self.origins, self.sources),
            }
        )

    def __repr__(self) -> str:
        return f"{len(self.starts):,} tracts of {self.people:,} people on {len(self.lengths):,} chromosomes"


@kernel
def _are_sound(
    firsts: NDArray[np.int64], starts: Values, ends: Values, origins: NDArray[np.int8], sources: int
) -> bool:
    faults = (firsts[0] != 0) + (firsts[-1] != len(starts))
    for group in range(len(firsts) - 1):
        faults += firsts[group + 1] < firsts[group]
    for row in range(len(starts)):
        faults += (not abs(ends[row] - starts[row]) < np.inf) | (origins[row] < 0) | (origins[row] >= sources)
    return faults == 0


@kernel
def close_gaps(
    firsts: NDArray[np.int64], starts: Values, ends: Values, origins: NDArray[np.int8], lengths: Values, shortest: float
) -> Columns:
    """Drop tracts under `shortest`, extend the rest to meet midway, and merge neighbours from the same source.

    A haplotype always keeps its longest tract on each chromosome. If `shortest` is above 0, the first and last tracts
    are also extended to the chromosome's ends.
    """
    kept = np.zeros_like(firsts), np.empty_like(starts), np.empty_like(ends), np.empty_like(origins)
    new_firsts, new_starts, new_ends, new_origins = kept
    haplotypes, count = (len(firsts) - 1) // len(lengths), 0
    for group in range(len(firsts) - 1):
        longest, first = 0.0, count
        for row in range(firsts[group], firsts[group + 1]):
            longest = max(longest, ends[row] - starts[row])
        for row in range(firsts[group], firsts[group + 1]):
            if ends[row] - starts[row] < min(shortest, longest):
                continue
            if count == first or origins[row] != new_origins[count - 1]:
                new_starts[count], new_origins[count] = starts[row], origins[row]
                if count > first:
                    new_starts[count] = new_ends[count - 1] = (new_ends[count - 1] + starts[row]) / 2
                count += 1
            new_ends[count - 1] = ends[row]
        if shortest and count > first:
            new_starts[first], new_ends[count - 1] = 0, lengths[group // haplotypes]
        new_firsts[group + 1] = count
    return new_firsts, new_starts[:count], new_ends[:count], new_origins[:count]


@kernel
def _sort_pairs(firsts: NDArray[np.int64], starts: Values, ends: Values, origins: NDArray[np.int8]) -> Columns:
    """The kernel of `Tracts.unphased`. The tracts must tile each chromosome."""
    new_firsts, new_origins = np.zeros_like(firsts), np.empty(2 * len(starts), np.int8)
    new_starts, new_ends, count = np.empty(2 * len(starts)), np.empty(2 * len(starts)), 0
    for group in range(len(firsts) - 1):
        one, other, last = firsts[group & ~1], firsts[group | 1], firsts[(group | 1) + 1]
        if other == last:  # a male's X, which is paired with itself
            other, last = one, one if group & 1 else other
        start = 0.0
        while other < last and one < firsts[group | 1]:
            pair, end = (origins[one], origins[other]), min(ends[one], ends[other])
            source = max(pair) if group & 1 else min(pair)
            if not start or source != new_origins[count - 1]:
                new_starts[count], new_origins[count] = start, source
                count += 1
            new_ends[count - 1] = start = end
            one, other = one + (ends[one] == end), other + (ends[other] == end)
        new_firsts[group + 1] = count
    return new_firsts, new_starts[:count], new_ends[:count], new_origins[:count]


def inherit_tracts(
    pedigree: Pedigree, sources: Sequence[str], lengths: Mapping[str, float], seed: int, *, rate: float = 1.0
) -> Tracts:
    """Simulate the sampled people's tracts on autosomes of these `lengths` in cM, at `rate` crossovers per Morgan."""
    crossovers, males = Crossovers(lengths, seed, rate), np.zeros(pedigree.sampled, bool)
    pedigree = with_meioses(pedigree, np.random.default_rng(seed))
    return tracts_of(trace(pedigree, crossovers, males), pedigree, crossovers, sources, males)


def tracts_of(
    pieces: Numbers,
    pedigree: Pedigree,
    crossovers: Crossovers,
    sources: Sequence[str],
    males: NDArray[np.bool_],
    sex_system: SexSystem = "XY",
) -> Tracts:
    """Make tracts from the `pieces` that `trace` returns, by joining neighbouring pieces from the same source."""
    lengths = crossovers.lengths
    columns = _join(
        pieces, pedigree.parents.ravel(), crossovers.spans, np.array(list(lengths.values())), males, X in lengths
    )
    return Tracts(tuple(sources), lengths, males, *columns, sex_system)


@kernel
def _join(
    pieces: Numbers,
    links: Numbers,
    spans: NDArray[np.uint32],
    lengths: NDArray[np.float64],
    males: NDArray[np.bool_],
    has_x: bool,
) -> tuple[NDArray[np.int64], NDArray[np.float64], NDArray[np.float64], NDArray[np.int8]]:
    """The kernel of `tracts_of`.

    `links` is the pedigree's `parents`, flattened, where -1 - s marks source s. `spans` gives each chromosome's length
    in the integer units of the pieces' ends.
    """
    firsts = np.zeros(len(spans) * 2 * len(males) + 1, np.int64)
    starts, ends, origins = np.empty(len(pieces) + 1), np.empty(len(pieces)), np.empty(len(pieces), np.int8)
    piece = count = 0
    for chromosome, span in enumerate(spans):
        scale = lengths[chromosome] / span
        for haplotype in range(2 * len(males)):
            if not (has_x and chromosome == len(spans) - 1 and haplotype & 1 and males[haplotype >> 1]):
                starts[count], source, end = 0, -1 - links[pieces[piece, 1]], 0
                while end < span:
                    before, source = source, -1 - links[pieces[piece, 1]]
                    count += source != before
                    end, origins[count] = pieces[piece, 0], source
                    starts[count + 1] = ends[count] = end * scale
                    piece += 1
                ends[count] = lengths[chromosome]
                count += 1
            firsts[chromosome * 2 * len(males) + haplotype + 1] = count
    return firsts, starts[:count], ends[:count], origins[:count]
