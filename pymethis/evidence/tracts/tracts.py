"""Ancestry along haplotypes, as stretches that each come from one source."""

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
    """Tracts in order of chromosome, haplotype and start. Haplotypes 2i and 2i + 1 are person i's.

    Attributes:
        sources: The names that `origins` numbers.
        lengths: Each chromosome's length, X last. Places count from its start, in cM unless read in Mb.
        males: Who has X on the first haplotype alone.
        firsts: For each chromosome and haplotype, its first tract; and then the number of tracts.
        sex_system: Under ZW the sexes are swapped here: X stands for Z, and `males` marks the females.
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
        """For each person, under either system. It is known only with a sex chromosome."""
        return self.males ^ (self.sex_system == "ZW")

    @property
    def columns(self) -> Columns:
        return self.firsts, self.starts, self.ends, self.origins

    def owners(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Each tract's chromosome and haplotype."""
        return np.divmod(np.repeat(np.arange(len(self.firsts) - 1), np.diff(self.firsts)), 2 * self.people)

    def with_columns(self, columns: Columns) -> Tracts:
        return Tracts(self.sources, self.lengths, self.males, *columns, self.sex_system)

    def resolved(self, shortest: float) -> Tracts:
        """As a caller sees them that misses shorter tracts: neighbours meet midway across those, or fill the ends."""
        return self.with_columns(close_gaps(*self.columns, np.array(list(self.lengths.values())), shortest))

    def unphased(self) -> Tracts:
        """With the lower-numbered of a person's two sources on the first haplotype, everywhere."""
        return self.with_columns(_sort_pairs(*self.resolved(1e-12).columns))

    def of_people(self, people: ArrayLike) -> Tracts:
        """Those with these numbers, in this order."""
        chosen = np.asarray(people, np.intp)
        groups = np.arange(len(self.firsts) - 1).reshape(len(self.lengths), -1, 2)[:, chosen].ravel()
        counts = np.diff(self.firsts)[groups]
        firsts = np.append(0, counts.cumsum())
        rows = np.arange(firsts[-1]) + np.repeat(self.firsts[groups] - firsts[:-1], counts)
        return replace(self, males=self.males[chosen], **self._taken(firsts, rows))

    def of_chromosomes(self, names: Collection[str]) -> Tracts:
        """Those on these chromosomes, which keep their order."""
        if len(names) == len(self.lengths):
            return self
        is_kept = np.repeat([name in names for name in self.lengths], 2 * self.people)
        rows, firsts = np.repeat(is_kept, np.diff(self.firsts)), np.append(0, np.diff(self.firsts)[is_kept].cumsum())
        lengths = {name: length for name, length in self.lengths.items() if name in names}
        return replace(self, lengths=lengths, **self._taken(firsts, rows))

    def _taken(self, firsts: NDArray[np.int64], rows: NDArray[Any]) -> dict[str, Any]:
        return {"firsts": firsts, "starts": self.starts[rows], "ends": self.ends[rows], "origins": self.origins[rows]}

    def origins_at(self, chromosome: str, centimorgans: Values) -> NDArray[np.int8]:
        """(haplotypes, places): the source's number at each of these rising places; -1 for a male's second X."""
        first = list(self.lengths).index(chromosome) * 2 * self.people
        found = np.full((2 * self.people, len(centimorgans)), -1, np.int8)
        for haplotype, row in enumerate(found):
            own = slice(*self.firsts[first + haplotype : first + haplotype + 2])
            if own.stop > own.start:
                edges = centimorgans.searchsorted(self.starts[own][1:])
                row[:] = np.repeat(self.origins[own], np.diff(edges, prepend=0, append=len(row)))
        return found

    def to_frame(self) -> pd.DataFrame:
        """Columns `person`, `haplotype` (0 or 1), `chromosome`, `start`, `end` and `source`."""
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
    """Drop tracts under `shortest`, but never a haplotype's longest. Split gaps at their middle, and join equals.

    If any tract could have been dropped, the first and last are stretched to the chromosome's ends.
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
    """The tracts on autosomes of these cM, with `rate` crossovers in each meiosis and Morgan."""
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
    """Join neighbouring pieces from one source."""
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
