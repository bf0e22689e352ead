"""Haplotypes in Arlequin's format, as fastsimcoal2 writes it, or in the bare part of it that MetHis reads."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymethis.errors import PymethisError
from pymethis.files import read_lines
from pymethis.model.mutation import LONGEST_ALLELE

_SETTING = re.compile(r"\s*(\w+)\s*=\s*(.*?)\s*")
_BARE_HAPLOTYPE = re.compile(r"\d\S*\s+\d+\s+\w")
_MOST_COPIES = 1_000_000
_UNKNOWN = np.frombuffer(b"?-N", np.uint8)


class ArlequinFile:
    """`samples` has each sample's haplotypes: microsatellite lengths, or else packed bits at `loci` sites.

    `is_snp` tells which of those sites have at most two alleles, and none unknown.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self.samples: dict[str, list[NDArray[Any]]] = {}
        self.has_lengths, self.loci = False, 0
        for sample, line, copies, text in self._haplotypes():
            self.samples.setdefault(sample, []).extend([self._decode(line, text)] * copies)
        if not self.samples:
            raise PymethisError(
                f"{path} holds no haplotypes. Each needs a line with its name, its count and its alleles, "
                "such as `1_1 1 0110`, and a line with } ends each source."
            )

    def _haplotypes(self) -> Iterator[tuple[str, int, int, str]]:
        """Each haplotype's sample, line, count and alleles."""
        settings: dict[str, str] = {}
        defined: dict[str, str] = {}
        block, finished, copies, people = "", 0, 0, 0
        for number, line in enumerate(read_lines(self._path), 1):
            start = line[:200].lstrip()
            if not start or start[0] in "#[":
                continue
            if start[0] == "}":
                if people and (size := settings.get("samplesize", str(people))) != str(people):
                    raise PymethisError(
                        f"{self._path}, line {number}: a sample of {size} ends after {people}. Mend it."
                    )
                block, finished, people = "", finished + bool(people), 0
            elif "=" in start and (setting := _SETTING.fullmatch(line)):
                settings[setting[1].lower()] = setting[2].strip("\"'")
                block = setting[1].lower() if "{" in setting[2] or setting[1].lower() == "sampledata" else ""
            elif block == "hapllist":
                name, *alleles = line.split(None, 1)
                defined[name] = "".join(alleles)
            elif block == "sampledata" or (not block and _BARE_HAPLOTYPE.match(start)):
                sample = settings.get("samplename") or str(finished + 1)
                if copies:  # a diploid's second haplotype has a line of its own
                    yield sample, number, copies, line
                    copies = 0
                elif start[0] != "{":
                    name, count, text = (*line.split(None, 2), "", "")[:3]
                    text = text.strip() or defined.get(name, "")
                    if not (count.isdecimal() and int(count) <= _MOST_COPIES and text):
                        raise PymethisError(f"{self._path}, line {number}: not a name, a count and alleles. Mend it.")
                    people += int(count)
                    copies = int(count) if settings.get("genotypicdata") == "1" else 0
                    yield sample, number, int(count), text
        if block == "sampledata" or copies:
            raise PymethisError(f"{self._path} is cut short: its last sample has no closing }}. Make it again.")

    def _decode(self, line: int, text: str) -> NDArray[Any]:
        cells = text.split()
        if not self.loci:
            self.has_lengths = len(cells) > 1 and all(map(str.isdecimal, cells)) and not set(cells) <= {"0", "1"}
        if self.has_lengths:
            if stray := next((c for c in cells if not c.isdecimal() or int(c) > LONGEST_ALLELE), None):
                raise PymethisError(f"{self._path}, line {line}: {stray!r} is not an allele's length. Mend it.")
            alleles: NDArray[Any] = np.array(cells, np.int16)
        else:
            alleles = np.frombuffer("".join(cells).upper().encode(), np.uint8)
        if not self.loci:
            self.loci = len(alleles)
            self._first = np.where(alleles == ord("1"), ord("0"), alleles).astype(np.uint8)
            self._lowest, self._highest = np.full(self.loci, 255, np.uint8), np.zeros(self.loci, np.uint8)
        if len(alleles) != self.loci:
            raise PymethisError(
                f"{self._path}, line {line}: {len(alleles):,} loci, where the first haplotype has {self.loci:,}. "
                "The line is cut short; mend it."
            )
        if self.has_lengths:
            return alleles
        differs = alleles != self._first
        others = alleles * differs
        np.maximum(self._highest, others, out=self._highest)
        np.minimum(self._lowest, others - np.uint8(1), out=self._lowest)  # 0, for no difference, wraps to the top
        return np.packbits(differs, bitorder="little")

    @property
    def is_snp(self) -> NDArray[np.bool_]:
        is_known = ~np.isin(self._first, _UNKNOWN) & ~np.isin(self._highest, _UNKNOWN)
        return is_known & (self._lowest + np.uint8(1) == self._highest)
