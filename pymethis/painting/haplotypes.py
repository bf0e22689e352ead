"""Phased genotypes at one bit an allele, kept in stretches of chromosome so that few are in memory at once."""

import pickle
import tempfile
import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.evidence.losses import Losses
from pymethis.evidence.people import Groups
from pymethis.io.chromosomes import SexSystem
from pymethis.painting.window_calls import ABSENT, Calls

type Bits = NDArray[np.uint8]

_BYTES_IN_MEMORY = 1 << 28  # beyond this the stretches go to a temporary file


class Stretch(NamedTuple):
    """Consecutive sites of one chromosome.

    Attributes:
        sites: Each one's `position`, `name`, `alleles`, `cM` and `window`, and whether it `is_used` for painting.
        alleles: (2, sites, bytes): a bit for each person on their first and second haplotype, lowest bit first. A
            missing allele is a random draw from the person's group.
        missing: Which of those bits are missing.
    """

    sites: pd.DataFrame
    alleles: Bits
    missing: Bits


def pack(flags: NDArray[np.bool_]) -> Bits:
    return np.packbits(flags, axis=-1, bitorder="little")


def unpack(bits: Bits, people: slice) -> NDArray[np.uint8]:
    """The bits of consecutive people, as 0 or 1."""
    first = people.start // 8
    found = np.unpackbits(bits[..., first:], axis=-1, count=people.stop - 8 * first, bitorder="little")
    return found[..., people.start - 8 * first :]


class Spool:
    """Stretches, in memory or on disk. Several threads may read it."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        self._offsets, self._lock = list[int](), threading.Lock()
        weakref.finalize(self, self._file.close)

    def append(self, stretch: Stretch) -> None:
        self._offsets.append(self._file.tell())
        has_missing = stretch.missing.any()
        pickle.dump((stretch.sites, stretch.alleles, stretch.missing if has_missing else None), self._file)

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, number: int) -> Stretch:
        with self._lock:
            self._file.seek(self._offsets[number])
            sites, alleles, missing = pickle.load(self._file)
        return Stretch(sites, alleles, np.zeros(alleles.shape, np.uint8) if missing is None else missing)


@dataclass(frozen=True, eq=False, repr=False)
class Haplotypes:
    """The phased genotypes of the admixed people and of the sources' panels.

    Attributes:
        file: The name of the file that they came from.
        groups: The populations of each source, and then of the admixed group.
        people: Each person's `name`, `population` and `group`, sorted by group; and whether they are `single`, with one
            copy of the sex chromosome.
        windows: A row for each short piece of chromosome within which ancestry is taken as constant: its `stretch` and
            `chromosome`, whether it `is_sex_linked`, its number of `sites`, their mean `cM`, the `first` one's
            position, and its limits `start`, `end`, `start_cm` and `end_cm`.
        spool: The alleles.
        sex_system: "XY" or "ZW".
        losses: The people and sites that were dropped, and why.
    """

    file: str
    groups: Groups
    people: pd.DataFrame
    windows: pd.DataFrame
    spool: Spool
    sex_system: SexSystem = "XY"
    losses: Losses = field(default_factory=Losses)

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(self.groups)[:-1]

    @property
    def admixed(self) -> str:
        return list(self.groups)[-1]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.people["name"][self.members[-1]])

    @cached_property
    def members(self) -> Sequence[NDArray[np.intp]]:
        """The numbers of the people in each source, and then in the admixed group."""
        return [np.flatnonzero(self.people["group"] == group) for group in self.groups]

    @cached_property
    def stretch_windows(self) -> list[slice]:
        return list(slices_of(self.windows["stretch"]).values())

    @cached_property
    def chromosome_windows(self) -> dict[str, slice]:
        return slices_of(self.windows["chromosome"])

    def stretch(self, number: int) -> Stretch:
        """One stretch. On the sex chromosome, people with one copy have a second haplotype that is all missing."""
        stretch = self.spool[number]
        if self.windows["is_sex_linked"][self.stretch_windows[number].start]:
            singles = pack(self.people["single"].to_numpy())
            stretch.missing[0] |= (stretch.alleles[0] ^ stretch.alleles[1]) & singles
            stretch.missing[1] |= singles
        return stretch

    def mark_absent(self, calls: Calls, people: NDArray[np.intp]) -> Calls:
        """Mark, in these people's `calls` themselves, the second haplotype of each single sex chromosome."""
        calls[:, 1][np.ix_(self.windows["is_sex_linked"], self.people["single"].to_numpy()[people])] = ABSENT
        return calls

    def record(self) -> dict[str, Any]:
        sizes = dict(zip(self.groups, map(len, self.members), strict=True))
        return {
            "markers": "snps",
            "loci": int(self.windows["sites"].sum()),
            "people": sizes,
            "populations": self.groups,
        }


def slices_of(values: pd.Series) -> dict[Any, slice]:
    """The rows of each value, in a column where equal values are together."""
    codes, keys = pd.factorize(values)
    edges = np.flatnonzero(np.diff(codes, prepend=-1, append=-1)).tolist()
    return dict(zip(keys, map(slice, edges[:-1], edges[1:], strict=True), strict=True))


def meeting_midway(windows: pd.DataFrame) -> pd.DataFrame:
    """Extend the windows of each chromosome to meet midway."""
    joins = np.flatnonzero(np.diff(pd.factorize(windows["chromosome"])[0]) == 0)
    for start, end in (("start", "end"), ("start_cm", "end_cm")):
        starts, ends = windows[start].to_numpy(copy=True), windows[end].to_numpy(copy=True)
        ends[joins] = starts[joins + 1] = (ends[joins] + starts[joins + 1]) / 2
        windows[start], windows[end] = starts, ends
    return windows
