"""PLINK 1 binary filesets: .bed, .bim and .fam."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from bed_reader import open_bed
from numpy.typing import NDArray

from pymethis.data.calls import BLOCK_SITES, MISSING, Site
from pymethis.errors import PymethisError
from pymethis.files import read_text, require_file

SUFFIXES = (".bed", ".bim", ".fam")

_MAGIC = b"\x6c\x1b\x01"
_COLUMNS = 6


class PlinkFile:
    def __init__(self, prefix: Path) -> None:
        self._bed, self._bim, self._fam = (require_file(f"{prefix}{end}", "PLINK file") for end in SUFFIXES)
        self.samples: Sequence[str] = [cells[1] for _, cells in _rows(self._fam)]

    def blocks(self, people: Sequence[int]) -> Iterator[tuple[list[Site], NDArray[np.int8]]]:
        site_count = sum(1 for _ in _rows(self._bim))
        self._check_bed(site_count)
        sites, start = self._sites(), 0
        with open_bed(self._bed, iid_count=len(self.samples), sid_count=site_count) as bed:
            while block := list(islice(sites, BLOCK_SITES)):
                dosages = bed.read(np.s_[list(people), start : start + len(block)], dtype="int8").T
                start += len(block)
                yield block, np.maximum(dosages, MISSING)

    def _sites(self) -> Iterator[Site]:
        for line, (chromosome, name, _, position, counted, other) in _rows(self._bim):
            try:
                base = int(float(position))  # R writes 100000 as 1e+05
            except (ValueError, OverflowError):
                raise PymethisError(
                    f"{self._bim}, line {line}: the position {position!r} is not a number. Mend the line."
                ) from None
            yield Site(chromosome, base, name, (other, counted))

    def _check_bed(self, site_count: int) -> None:
        with self._bed.open("rb") as file:
            if file.read(len(_MAGIC)) != _MAGIC:
                raise PymethisError(f"{self._bed} is not a PLINK 1.9 .bed file. Make it with `plink --make-bed`.")
        expected, found = len(_MAGIC) + site_count * -(-len(self.samples) // 4), self._bed.stat().st_size
        if found != expected:
            raise PymethisError(
                f"{self._bed} has {found:,} bytes, but the {len(self.samples):,} people of its .fam and the "
                f"{site_count:,} sites of its .bim need {expected:,}. One of the three is cut short or was edited; "
                "make them again with `plink --make-bed`."
            )


def _rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(read_text(path).splitlines(), 1):
        cells = line.split()
        if cells and not cells[0].startswith("#"):
            if len(cells) != _COLUMNS:
                raise PymethisError(
                    f"{path}, line {number}: {len(cells)} columns where PLINK has {_COLUMNS}, separated by tabs "
                    "or spaces. Mend the line, or make the files again with `plink --make-bed`."
                )
            yield number, cells
