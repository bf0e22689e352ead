"""PLINK filesets: .bed with .bim and .fam; .pgen with .pvar and .psam; and .ped with .map."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pymethis.data.calls import MISSING, Calls, CallTable, GenotypeFile, Sites, as_sites, block_length
from pymethis.delimited import Delimited, Rows
from pymethis.errors import PymethisError, import_extra
from pymethis.files import require_file

_MAGIC = b"\x6c\x1b\x01"
_BIM = ("CHROM", "ID", "CM", "POS", "ALT", "REF")
_FAM = ("FID", "IID", "PAT", "MAT", "SEX", "PHENO")


class BedFile(GenotypeFile):
    def __init__(self, prefix: Path) -> None:
        self._bed, self._bim, fam = (require_file(f"{prefix}{end}", "PLINK file") for end in (".bed", ".bim", ".fam"))
        self.samples, self.populations = _people(fam)

    def blocks(self, people: Sequence[int]) -> Iterator[tuple[Sites, Calls]]:
        from bed_reader import open_bed

        site_count = sum(len(rows.lines) for rows in _table(self._bim, _BIM)[1].blocks())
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

    def blocks(self, people: Sequence[int]) -> Iterator[tuple[Sites, Calls]]:
        pgenlib = import_extra("pgenlib", "plink2", f"Reading {self._pgen}")
        counts = (sites["alleles"].str.count(",") + 1 for sites in _sites(self._pvar))
        offsets = np.concatenate([[0], *counts]).cumsum().astype(np.uintp)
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
    ped, listed = (require_file(f"{prefix}{end}", "PLINK file") for end in (".ped", ".map"))
    parts = (
        as_sites(rows.texts(0), _positions(rows, 3), rows.texts(1)) for rows in _table(listed, _BIM[:4])[1].blocks()
    )
    sites, codes, people, blocks = pd.concat(parts, ignore_index=True), {"0": MISSING}, list[tuple[str, str]](), []
    for rows in _table(ped, _FAM + ("",) * 2 * len(sites))[1].blocks():
        people += zip(rows.texts(0).to_pylist(), rows.texts(1).to_pylist(), strict=True)
        cells = rows.take(range(len(_FAM), rows.stride)).dictionary_encode()
        numbers = np.array([codes.setdefault(allele, len(codes) - 1) for allele in cells.dictionary.to_pylist()])
        blocks.append(numbers.astype(np.int16)[cells.indices.to_numpy()])
    calls, alleles = np.concatenate(blocks).reshape(len(people), -1, 2).T, tuple(codes)[1:]
    if all(allele.isdecimal() and len(allele) < 5 for allele in alleles):
        calls = np.array([*map(int, alleles), MISSING], np.int16)[calls]
    else:
        sites["alleles"] = ",".join(allele.replace(",", ";") for allele in alleles)
    families, samples = zip(*people, strict=True)
    return CallTable(samples, [(family,) for family in families], sites, np.ascontiguousarray(calls))


def _people(path: Path) -> tuple[list[str], list[tuple[str, ...]]]:
    columns, table = _table(path, _FAM)
    wanted = [columns.index(name) for name in ("IID", "POPULATION", "POP", "FID") if name in columns]
    people = [row for rows in table.blocks() for row in zip(*(rows.texts(n).to_pylist() for n in wanted), strict=True)]
    return [person[0] for person in people], [person[1:] for person in people]


def _sites(path: Path) -> Iterator[Sites]:
    columns, table = _table(path, _BIM)
    if absent := [name for name in _BIM if name not in (*columns, "CM")]:
        raise PymethisError(f"{path} has no column {absent[0]}. Make the files again with PLINK.")
    for rows in table.blocks():
        chromosomes, names, first, others = (rows.texts(columns.index(name)) for name in ("CHROM", "ID", "REF", "ALT"))
        alleles = pc.binary_join_element_wise(first, others, pa.scalar(",", first.type))
        passed = "FILTER" not in columns or rows.texts(columns.index("FILTER")).to_pandas().isin([".", "PASS"])
        yield as_sites(chromosomes, _positions(rows, columns.index("POS")), names, alleles, passed)


def _site_blocks(path: Path, people: int) -> Iterator[tuple[Sites, int, int]]:
    end, step = 0, block_length(people)
    for sites in _sites(path):
        for first in range(0, len(sites), step):
            end += len(block := sites[first : first + step])
            yield block, end - len(block), end


def _positions(rows: Rows, column: int) -> NDArray[np.int64]:
    return rows.numbers([column])[:, 0].clip(-(2**53), 2**53).astype(np.int64)  # R writes 100000 as 1e+05


def _table(path: Path, columns: Sequence[str]) -> tuple[Sequence[str], Delimited]:
    """The columns' names, from a PLINK 2 header or else as given, and the table."""
    table = Delimited(path, is_bare=True)
    if table.preamble and table.preamble[-1].startswith(("#CHROM", "#FID", "#IID")):
        columns = table.preamble[-1][1:].upper().split()
    if table.width != len(columns):
        raise PymethisError(
            f"{path} has {table.width:,} columns where {len(columns):,} are expected, separated by tabs or spaces. "
            "Mend it, or make the files again with PLINK."
        )
    return columns, table
