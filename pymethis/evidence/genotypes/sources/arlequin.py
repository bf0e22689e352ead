"""Reads haplotypes in Arlequin's format, as fastsimcoal2 writes it or without the headers, as MetHis reads it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymethis.errors import PymethisError
from pymethis.io.files import read_lines
from pymethis.model.mutation import LONGEST_ALLELE

_SETTING = re.compile(r"""\s*(\w+)\s*=\s*("[^"]*"|'[^']*'|[^#]*?)\s*(?:#.*)?""")
_BARE_HAPLOTYPE = re.compile(r"\d\S*\s+\d+\s+\w")
_MOST_COPIES = 1_000_000
_KNOWN_ALLELES = b"ACGT0123456789"  # the rest are deletions, missing bases, or IUPAC's codes for several


class ArlequinFile:
    """The haplotypes of an Arlequin file.

    The profile's DataType, LocusSeparator and MissingData are obeyed. MetHis's files have no profile, so in them whole
    numbers separated by spaces are taken as microsatellite lengths.

    Attributes:
        samples: Each population sample's haplotypes, as arrays of microsatellite lengths or of packed bits.
        has_lengths: Whether the loci are microsatellites.
        loci: The number of loci in a haplotype.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self.samples: dict[str, list[NDArray[Any]]] = {}
        self.has_lengths, self.loci = False, 0
        self._settings: dict[str, str] = {}
        for sample, line, copies, text in self._haplotypes():
            self.samples.setdefault(sample, []).extend([self._decode(line, text)] * copies)
        if not self.samples:
            raise PymethisError(
                f"{path} holds no haplotypes. Each needs a line with its name, its count and its alleles, "
                "such as `1_1 1 0110`, and a line with } ends each source."
            )

    def _haplotypes(self) -> Iterator[tuple[str, int, int, str]]:
        """Yield each haplotype's sample name, line number, number of copies and text of alleles."""
        settings = self._settings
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
                if setting[1].lower() == "samplename" and settings["samplename"] in self.samples:
                    raise PymethisError(
                        f"{self._path}, line {number}: a second sample is called {setting[2]}. Rename it."
                    )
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
        """One haplotype's lengths, or packed bits that mark where it differs from `_first`.

        `_first` is the first haplotype with each 1 read as 0, so that SNPs coded 0 and 1 keep their coding. The range
        of each site's other alleles is recorded for `is_snp`.
        """
        kind, separator = self._settings.get("datatype", "").upper(), self._settings.get("locusseparator", "")
        text, missing = text.partition("#")[0], self._settings.get("missingdata", "?")
        cells = (text.replace(separator, " ") if len(separator) == 1 else text).split()
        if not self.loci:
            are_numbers = len(cells) > 1 and all(map(str.isdecimal, cells)) and not set(cells) <= {"0", "1"}
            self.has_lengths = kind == "MICROSAT" or (are_numbers and not kind)
            has_words = any(len(cell) > 1 and cell.strip("0123") and cell.isdecimal() for cell in cells)
            if not self.has_lengths and (has_words or kind == "FREQUENCY"):
                raise PymethisError(
                    f"{self._path}, line {line}: these are neither DNA or SNPs alone, nor of DataType=MICROSAT. Give "
                    "one kind of marker, and state it in DataType."
                )
        if self.has_lengths:
            if stray := next((c for c in cells if c == missing or not c.isdecimal() or int(c) > LONGEST_ALLELE), None):
                raise PymethisError(
                    f"{self._path}, line {line}: {stray!r} is not an allele's length. A reservoir has no missing "
                    "alleles: mend it, or give the sources as allele frequencies."
                )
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
        """For each site, whether it has two alleles and none unknown. A site coded by digits may also have just one."""
        known = np.frombuffer(_KNOWN_ALLELES.replace(self._settings.get("missingdata", "?").encode(), b""), np.uint8)
        has_two = np.isin(self._highest, known) & (self._lowest + np.uint8(1) == self._highest)
        return np.isin(self._first, known) & (has_two | ((self._highest == 0) & (self._first < ord("A"))))
