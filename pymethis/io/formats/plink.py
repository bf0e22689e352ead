"""PLINK filesets: .bed with .bim and .fam; .pgen with .pvar and .psam; and .ped with .map."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pymethis.errors import PymethisError, import_extra
from pymethis.io.delimited import Delimited
from pymethis.io.files import decode, read_blocks, require_file
from pymethis.io.formats.calls import (
    MISSING,
    Block,
    Calls,
    CallTable,
    GenotypeFile,
    Sites,
    as_sites,
    blank_unphased,
    block_length,
)
from pymethis.io.layouts import PLINK_MAPS, PLINK_PEOPLE, PLINK_SITES, FileLayout

_MAGIC = b"\x6c\x1b\x01"
_PED_LABELS = 6
# The usual values of PLINK's --output-missing-genotype. PLINK marks both alleles of a call as missing or neither, so a
# symbol that occurs in a heterozygote is a real allele.
_MISSING_SYMBOLS = {"0", "N", "-", ".", "?", "9", "-9"}


class BedFile(GenotypeFile):
    def __init__(self, prefix: Path) -> None:
        self._bed, self._bim, fam = (require_file(f"{prefix}{end}", "PLINK file") for end in (".bed", ".bim", ".fam"))
        self.samples, self.populations = _people(fam)

    def _diploid_blocks(self, people: Sequence[int]) -> Iterator[tuple[Sites, Calls]]:
        from bed_reader import open_bed

        site_count = sum(len(rows.lines) for rows in Delimited(self._bim, PLINK_SITES, is_plinks=True).blocks())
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
    can_hold_phase = True

    def __init__(self, prefix: Path) -> None:
        self._pgen = require_file(f"{prefix}.pgen", "PLINK 2 file")
        self._pvar = _first_of(prefix, ".pvar", ".pvar.zst", ".bim")
        self.samples, self.populations = _people(_first_of(prefix, ".psam", ".fam"))

    def phased_blocks(self, people: Sequence[int]) -> Iterator[Block]:
        return (Block(sites, calls) for sites, calls in self._diploid_blocks(people, phased=True))

    def _diploid_blocks(self, people: Sequence[int], *, phased: bool = False) -> Iterator[tuple[Sites, Calls]]:
        pgenlib = import_extra("pgenlib", f"Reading {self._pgen}")
        counts = (sites["alleles"].str.count(",") + 1 for sites in _sites(self._pvar, PLINK_SITES))
        offsets = np.concatenate([[0], *counts]).cumsum().astype(np.uintp)
        ordered, columns = np.unique(np.array(people, np.uint32), return_inverse=True)
        try:
            with pgenlib.PgenReader(bytes(self._pgen), len(self.samples), len(offsets) - 1, ordered, offsets) as pgen:
                for sites, start, end in _site_blocks(self._pvar, len(people)):
                    alleles = np.empty((len(sites), 2 * len(ordered)), np.int32)
                    is_phased = np.ones((len(sites), len(ordered)), bool)
                    if phased:
                        pgen.read_alleles_and_phasepresent_range(start, end, alleles, is_phased.view(np.uint8))
                    else:
                        pgen.read_alleles_range(start, end, alleles)
                    calls = np.array([alleles[:, ::2], alleles[:, 1::2]], np.int16).clip(MISSING)
                    if phased:
                        blank_unphased(calls[0], calls[1], is_phased)
                    yield sites, calls.take(columns, axis=2)
        except RuntimeError as error:
            raise PymethisError(
                f"{self._pgen} is cut short, or does not match its .pvar and .psam ({error}). Make them again with "
                "`plink2 --make-pgen`."
            ) from None


def read_ped(prefix: Path) -> CallTable:
    ped, listed = (require_file(f"{prefix}{end}", "PLINK file") for end in (".ped", ".map"))
    sites, codes = pd.concat(_sites(listed, PLINK_MAPS), ignore_index=True), dict[str, int]()
    people, blocks = list[tuple[str, str]](), []
    for labels, cells, is_compound in _ped_rows(ped, len(sites)):
        people += labels
        symbols = [list(cell) if is_compound else [cell] for cell in cells.dictionary.to_pylist()]
        numbers = np.array([[codes.setdefault(symbol, len(codes)) for symbol in own] for own in symbols], np.int16)
        blocks.append(numbers[cells.indices.to_numpy()].ravel())
    if not people:
        raise PymethisError(f"{ped} holds no samples. Give a file with genotypes.")
    calls = np.concatenate(blocks).reshape(len(people), -1, 2).T
    missing = _missing_symbols(list(codes), calls)
    alleles = [symbol for symbol in codes if symbol not in missing]
    if all(allele.isdecimal() and len(allele) < 5 for allele in alleles):
        values = [MISSING if symbol in missing else int(symbol) for symbol in codes]
    else:
        values = [MISSING if symbol in missing else alleles.index(symbol) for symbol in codes]
        sites["alleles"] = ",".join(allele.replace(",", ";") for allele in alleles)
    samples, families = _named_apart(people), [(family,) for family, _ in people]
    return CallTable(samples, families, sites, np.ascontiguousarray(np.array(values, np.int16)[calls]))


def _ped_rows(path: Path, sites: int) -> Iterator[tuple[list[tuple[str, str]], pa.DictionaryArray, bool]]:
    """Yield blocks of a .ped file as (people, cells, is_compound).

    Each person is a family and a name. The cells hold the people's alleles, row after row. If `is_compound`, each cell
    holds both alleles of a genotype, as in AG.
    """
    for first, block in read_blocks(path):
        lines = pc.utf8_trim_whitespace(pa.array(decode(path, first, block).split("\n"), pa.large_string()))
        numbers = np.flatnonzero(pc.match_substring_regex(lines, "^[^#]").to_numpy(False))
        if not len(numbers):
            continue
        rows = pc.utf8_split_whitespace(lines.take(numbers))
        counts = rows.value_lengths().to_numpy() - _PED_LABELS
        cells = pc.list_slice(rows, _PED_LABELS).flatten().dictionary_encode()
        is_compound = counts[0] == sites and all(len(cell) == 2 for cell in cells.dictionary.to_pylist())
        if (is_wrong := counts != (sites if is_compound else 2 * sites)).any():
            raise PymethisError(
                f"{path}, line {first + numbers[is_wrong.argmax()]}: {counts[is_wrong.argmax()] + _PED_LABELS:,} "
                f"columns, where the {sites:,} sites of its .map need {_PED_LABELS + 2 * sites:,}. Mend the line, or "
                "make the files again with PLINK."
            )
        yield list(map(tuple, pc.list_slice(rows, 0, 2).to_pylist())), cells, is_compound


def _missing_symbols(symbols: list[str], calls: Calls) -> set[str]:
    """Find the symbols that mean a missing call. 0 is one, unless the alleles are 0 and 1, as from --recode 01."""
    in_heterozygotes = {symbols[code] for code in np.flatnonzero(np.bincount(calls[:, calls[0] != calls[1]].ravel()))}
    if in_heterozygotes == {"0", "1"}:
        return set(symbols) - in_heterozygotes
    are_lengths = sum(map(str.isdecimal, in_heterozygotes)) > 4
    return {"0"} | (_MISSING_SYMBOLS - in_heterozygotes - ({"9"} if are_lengths else set()))


def _first_of(prefix: Path, *suffixes: str) -> Path:
    paths = [Path(f"{prefix}{suffix}") for suffix in suffixes]
    return require_file(next(filter(Path.exists, paths), paths[0]), "PLINK 2 file")


def _people(path: Path) -> tuple[list[str], list[tuple[str, ...]]]:
    """Read a .fam or .psam file: the samples' names, and each one's population and family, where it has them."""
    table = Delimited(path, PLINK_PEOPLE, is_plinks=True)
    wanted = [table.columns[name] for name in ("iid", "population", "fid") if name in table.columns]
    people = [row for rows in table.blocks() for row in zip(*(rows.texts(n).to_pylist() for n in wanted), strict=True)]
    names = [(person[-1] if "fid" in table.columns else "", person[0]) for person in people]
    return _named_apart(names), [person[1:] for person in people]


def _named_apart(people: Sequence[tuple[str, str]]) -> list[str]:
    """Name each (family, name) pair. A name that several families use becomes FAMILY_NAME, as in PLINK."""
    families = Counter(name for _, name in set(people))
    return [f"{family}_{name}" if families[name] > 1 else name for family, name in people]


def _sites(path: Path, layouts: Sequence[FileLayout]) -> Iterator[Sites]:
    table = Delimited(path, layouts, is_plinks=True)
    columns = table.columns
    for rows in table.blocks():
        chromosomes, alleles, passed = rows.texts(columns["chrom"]), "", True
        if "ref" in columns:
            comma = pa.scalar(",", chromosomes.type)
            alleles = pc.binary_join_element_wise(rows.texts(columns["ref"]), rows.texts(columns["alt"]), comma)
        if "filter" in columns:
            passed = rows.texts(columns["filter"]).to_pandas().isin([".", "PASS"])
        positions = rows.numbers([columns["pos"]])[:, 0].clip(-(2**53), 2**53)  # R writes 100000 as 1e+05
        yield as_sites(chromosomes, positions.astype(np.int64), rows.texts(columns["id"]), alleles, passed)


def _site_blocks(path: Path, people: int) -> Iterator[tuple[Sites, int, int]]:
    """Yield blocks of sites from a .bim or .pvar file, each with its start and end index among the file's sites."""
    end, step = 0, block_length(people)
    for sites in _sites(path, PLINK_SITES):
        for first in range(0, len(sites), step):
            end += len(block := sites[first : first + step])
            yield block, end - len(block), end
