"""PLINK filesets: .bed with .bim and .fam; .pgen with .pvar and .psam; and .ped with .map."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd

from pymethis.data.calls import MISSING, Calls, CallTable, GenotypeFile, Site, block_length
from pymethis.errors import PymethisError, import_extra
from pymethis.files import read_lines, require_file

_MAGIC = b"\x6c\x1b\x01"
_BIM = ("CHROM", "ID", "CM", "POS", "ALT", "REF")
_FAM = ("FID", "IID", "PAT", "MAT", "SEX", "PHENO")


class BedFile(GenotypeFile):
    def __init__(self, prefix: Path) -> None:
        self._bed, self._bim, fam = (require_file(f"{prefix}{end}", "PLINK file") for end in (".bed", ".bim", ".fam"))
        self.samples, self.populations = _people(fam)

    def blocks(self, people: Sequence[int]) -> Iterator[tuple[list[Site], Calls]]:
        from bed_reader import open_bed

        site_count = sum(1 for _ in _rows(self._bim, _BIM)[1])
        self._check_bed(site_count)
        with open_bed(self._bed, iid_count=len(self.samples), sid_count=site_count) as bed:
            for sites, start, end in _site_blocks(self._bim, len(people)):
                dosages = bed.read(np.s_[list(people), start:end], dtype="int8").T
                calls = np.array([dosages >> 1, dosages + 1 >> 1], np.int16)
                yield sites, np.maximum(calls, MISSING, out=calls)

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


class PgenFile(GenotypeFile):
    def __init__(self, prefix: Path) -> None:
        self._pgen, psam = (require_file(f"{prefix}{end}", "PLINK 2 file") for end in (".pgen", ".psam"))
        compressed = Path(f"{prefix}.pvar.zst")
        self._pvar = compressed if compressed.exists() else require_file(f"{prefix}.pvar", "PLINK 2 file")
        self.samples, self.populations = _people(psam)

    def blocks(self, people: Sequence[int]) -> Iterator[tuple[list[Site], Calls]]:
        pgenlib = import_extra("pgenlib", "plink2", f"Reading {self._pgen}")
        offsets = np.fromiter(chain([0], (max(len(site.alleles), 2) for site in _sites(self._pvar))), np.uintp).cumsum()
        ordered, columns = np.unique(np.array(people, np.uint32), return_inverse=True)
        try:
            with pgenlib.PgenReader(bytes(self._pgen), len(self.samples), len(offsets) - 1, ordered, offsets) as pgen:
                for sites, start, end in _site_blocks(self._pvar, len(people)):
                    alleles = np.empty((len(sites), 2 * len(ordered)), np.int32)
                    pgen.read_alleles_range(start, end, alleles)
                    calls = np.array([alleles[:, ::2], alleles[:, 1::2]], np.int16).take(columns, axis=2)
                    yield sites, np.maximum(calls, MISSING, out=calls)
        except RuntimeError as error:
            raise PymethisError(
                f"{self._pgen} is cut short, or does not match its .pvar and .psam ({error}). Make them again with "
                "`plink2 --make-pgen`."
            ) from None


def read_ped(prefix: Path) -> CallTable:
    ped, places = (require_file(f"{prefix}{end}", "PLINK file") for end in (".ped", ".map"))
    sites = [Site(cells[0], _position(places, line, cells[3]), cells[1]) for line, cells in _rows(places, _BIM[:4])[1]]
    codes: dict[str, int] = {"0": MISSING}
    people, rows = [], []
    for _, cells in _rows(ped, _FAM + ("",) * 2 * len(sites))[1]:
        people.append(cells[:2])
        numbers, alleles = pd.factorize(np.array(cells[len(_FAM) :], object))
        rows.append(np.array([codes.setdefault(allele, len(codes) - 1) for allele in alleles], np.int16)[numbers])
    if not rows or not sites:
        raise PymethisError(f"{ped} holds no genotypes. Check that it is the right file.")
    calls, alleles = np.array(rows).reshape(len(rows), -1, 2).T, tuple(codes)[1:]
    if all(allele.isdecimal() and len(allele) < 5 for allele in alleles):
        calls = np.array([*map(int, alleles), MISSING], np.int16)[calls]
    else:
        sites = [site._replace(alleles=alleles) for site in sites]
    families, samples = zip(*people, strict=True)
    return CallTable(samples, [(family,) for family in families], sites, np.ascontiguousarray(calls))


def _people(path: Path) -> tuple[list[str], list[tuple[str, ...]]]:
    columns, rows = _rows(path, _FAM)
    people = [dict(zip(columns, cells, strict=True)) for _, cells in rows]
    labels = [column for column in ("POPULATION", "POP", "FID") if column in columns]
    return [person["IID"] for person in people], [tuple(person[label] for label in labels) for person in people]


def _sites(path: Path) -> Iterator[Site]:
    columns, rows = _rows(path, _BIM)
    chromosome, position, name, reference, alternate = map(columns.index, ("CHROM", "POS", "ID", "REF", "ALT"))
    filters = columns.index("FILTER") if "FILTER" in columns else None
    for line, cells in rows:
        alleles = (cells[reference], *cells[alternate].split(","))
        passed = filters is None or cells[filters] in (".", "PASS")
        yield Site(cells[chromosome], _position(path, line, cells[position]), cells[name], alleles, passed)


def _site_blocks(path: Path, people: int) -> Iterator[tuple[list[Site], int, int]]:
    sites, end = _sites(path), 0
    while block := list(islice(sites, block_length(people))):
        end += len(block)
        yield block, end - len(block), end


def _position(path: Path, line: int, cell: str) -> int:
    try:
        return int(float(cell))  # R writes 100000 as 1e+05
    except (ValueError, OverflowError):
        raise PymethisError(f"{path}, line {line}: the position {cell!r} is not a number. Mend the line.") from None


def _rows(path: Path, columns: Sequence[str]) -> tuple[Sequence[str], Iterator[tuple[int, list[str]]]]:
    """The columns' names, from a PLINK 2 header or else as given, and the numbered rows."""
    for line in read_lines(path):
        if line.startswith(("#CHROM", "#FID", "#IID")):
            columns = line[1:].upper().split()
        if line.strip() and not line.startswith("#"):
            break

    def rows() -> Iterator[tuple[int, list[str]]]:
        for number, line in enumerate(read_lines(path), 1):
            cells = line.split()
            if cells and not cells[0].startswith("#"):
                if len(cells) != len(columns):
                    raise PymethisError(
                        f"{path}, line {number}: {len(cells):,} columns where {len(columns):,} are expected, "
                        "separated by tabs or spaces. Mend the line, or make the files again with PLINK."
                    )
                yield number, cells

    return columns, rows()
