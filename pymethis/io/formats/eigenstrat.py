"""The Reich lab's filesets: .snp, .ind, and a .geno that is EIGENSTRAT text, PACKEDANCESTRYMAP or TGENO."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property, reduce
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pymethis.errors import PymethisError
from pymethis.io.chromosomes import bare_chromosome
from pymethis.io.delimited import Delimited
from pymethis.io.files import read_blocks, require_file
from pymethis.io.formats.calls import MISSING, Calls, GenotypeFile, Sites, as_sites, block_length
from pymethis.io.genetic_map import GeneticMap
from pymethis.io.layouts import EIGENSTRAT_PEOPLE, EIGENSTRAT_SITES

GENOTYPE_SUFFIXES = (".geno", ".eigenstratgeno", ".packedancestrymapgeno", ".geno.gz")

_HEADER = re.compile(rb"(T?GENO) +(\d+) +(\d+) +([\da-f]+) +([\da-f]+)")
_HEADER_BYTES = 48
_CODED_CHROMOSOMES = {"90": "mito", "91": "XY"}  # beside "MT", 23 and 24 would be taken for autosomes
_LONGEST_MORGANS = 10  # a chromosome that is longer in the file is in cM
_FILLED_RATE = 1e-8  # convertf writes positions at this rate if it has no map
# The two alleles of each code, which counts copies of the first.
_ALLELES = np.array([[1, 0, 0, MISSING], [1, 1, 0, MISSING]], np.int16)
_TEXT_CODES = np.array([{"0": 0, "1": 1, "2": 2, "9": 3}.get(chr(byte), 4) for byte in range(256)], np.uint8)

type _Codes = NDArray[np.integer]


def find_fileset(path: Path) -> Path | None:
    """The file of genotypes, if `path` is it, its .snp or .ind, or the prefix of the three."""
    if path.name.endswith(GENOTYPE_SUFFIXES):
        return path
    if path.suffix not in (".snp", ".ind") and path.exists():
        return None
    prefix = path.with_suffix("") if path.suffix in (".snp", ".ind") else path
    return next(filter(Path.exists, (Path(f"{prefix}{suffix}") for suffix in GENOTYPE_SUFFIXES)), None)


class EigenstratFile(GenotypeFile):
    def __init__(self, path: Path) -> None:
        prefix = re.sub(r"\.\w*geno(\.gz)?$", "", str(path))
        self._geno, self._snp, self._ind = (
            require_file(own, "EIGENSTRAT file") for own in (path, f"{prefix}.snp", f"{prefix}.ind")
        )
        blocks = list(Delimited(self._ind, EIGENSTRAT_PEOPLE, is_plinks=True).blocks())
        self.samples = [name for rows in blocks for name in rows.texts(0).to_pylist()]
        self.populations = [(group,) for rows in blocks for group in rows.texts(2).to_pylist()]

    @cached_property
    def _sites(self) -> Sites:
        """All the sites, with a column `distance` for their genetic positions."""
        table, parts = Delimited(self._snp, EIGENSTRAT_SITES, is_plinks=True), []
        for rows in table.blocks():
            distances, positions = rows.numbers([2, 3]).T
            comma = pa.scalar(",", pa.large_string())
            alleles = pc.binary_join_element_wise(rows.texts(4), rows.texts(5), comma) if table.width > 4 else "A1,A2"
            parts.append(
                as_sites(rows.texts(1), positions.astype(np.int64), rows.texts(0), alleles).assign(distance=distances)
            )
        sites = pd.concat(parts, ignore_index=True)
        return sites.assign(chromosome=sites["chromosome"].replace(_CODED_CHROMOSOMES))

    def own_map(self) -> GeneticMap | None:
        sites = self._sites[["chromosome", "position", "distance"]].query("distance > 0")
        if 2 * len(sites) < len(self._sites) or np.allclose(
            sites["distance"], _FILLED_RATE * sites["position"], 0, 2e-6
        ):
            return None
        scale, chromosomes = 100 if sites["distance"].max() <= _LONGEST_MORGANS else 1, {}
        for name, own in sites.groupby("chromosome", sort=False):
            positions, distances = own.sort_values("position")[["position", "distance"]].to_numpy(float).T
            chromosomes[bare_chromosome(str(name))] = positions.copy(), scale * np.maximum.accumulate(distances)
        return GeneticMap(chromosomes)

    def _diploid_blocks(self, people: Sequence[int]) -> Iterator[tuple[Sites, Calls]]:
        with self._geno.open("rb") as file:
            header = _HEADER.match(file.read(_HEADER_BYTES))
        columns, end = np.array(people), 0
        for codes in self._packed(header, columns) if header else self._text(columns):
            if (end := end + len(codes)) > len(self._sites):
                break
            yield self._sites[end - len(codes) : end], _ALLELES.take(codes, axis=1)
        if end != len(self._sites):
            raise self._mismatch(f"does not have a line for each of the {len(self._sites):,} sites")

    def _text(self, columns: NDArray[np.intp]) -> Iterator[_Codes]:
        for first, block in read_blocks(self._geno):
            lines = {number: line.strip() for number, line in enumerate(block.split(b"\n"), first) if line.strip()}
            wrong = [number for number, line in lines.items() if len(line) != len(self.samples)]
            if not wrong:
                codes = _TEXT_CODES[
                    np.frombuffer(b"".join(lines.values()), np.uint8).reshape(-1, len(self.samples))[:, columns]
                ]
                wrong = np.array(list(lines))[codes.max(axis=1) > 3].tolist()
            if wrong:
                raise self._mismatch(f"line {wrong[0]} is not a 0, 1, 2 or 9 for each of {len(self.samples):,} people")
            yield from (
                codes[start : start + block_length(len(columns))]
                for start in range(0, len(codes), block_length(len(columns)))
            )

    def _packed(self, header: re.Match[bytes], columns: NDArray[np.intp]) -> Iterator[_Codes]:
        people, sites, is_transposed = len(self.samples), len(self._sites), header[1] == b"TGENO"
        width = -(-sites // 4) if is_transposed else max(_HEADER_BYTES, -(-people // 4))
        size = _HEADER_BYTES + people * width if is_transposed else (sites + 1) * width
        if (int(header[2]), int(header[3]), self._geno.stat().st_size) != (people, sites, size):
            raise self._mismatch(f"does not hold exactly {people:,} people and {sites:,} sites")
        for path, names, stored in ((self._ind, self.samples, header[4]), (self._snp, self._sites["name"], header[5])):
            if int(stored, 16) not in (0, _hash(pa.array(names, pa.large_string()))):
                raise PymethisError(
                    f"{path} has other names, or another order, than when {self._geno.name} was written. Restore them; "
                    "only the groups may be edited."
                )
        step = block_length(len(columns))
        for rows in (np.arange(start, min(start + step, sites)) for start in range(0, sites, step)):
            # Each block is mapped afresh, so that the pages that were read do not stay in memory.
            if is_transposed:
                records = np.memmap(self._geno, np.uint8, "r", _HEADER_BYTES, (people, width))
                own = records[columns, rows[0] // 4 : rows[-1] // 4 + 1].T[rows // 4 - rows[0] // 4]
                yield own >> (6 - 2 * (rows % 4)).astype(np.uint8)[:, None] & 3
            else:
                records = np.memmap(self._geno, np.uint8, "r", (int(rows[0]) + 1) * width, (len(rows), width))
                yield records.take(columns // 4, axis=1) >> (6 - 2 * (columns % 4)).astype(np.uint8) & 3

    def _mismatch(self, fault: str) -> PymethisError:
        return PymethisError(
            f"{self._geno}{',' * fault.startswith('line')} {fault} of its .snp and .ind. One of the three is cut short "
            "or was edited; make them again with convertf."
        )


def _hash(names: pa.Array | pa.ChunkedArray) -> int:
    """The hash of a list of names that a packed file's header holds."""
    names = pa.chunked_array([names]).combine_chunks() if isinstance(names, pa.Array) else names.combine_chunks()
    offsets = np.frombuffer(names.buffers()[1], np.int64)[names.offset :][: len(names) + 1]
    letters, lengths, hashes = (
        np.frombuffer(names.buffers()[2], np.int8),
        np.diff(offsets),
        np.zeros(len(names), np.uint32),
    )
    for place in range(lengths.max()):
        letter = letters.take(offsets[:-1] + place, mode="clip").astype(np.uint32)
        hashes = np.where(place < lengths, 23 * hashes + letter, hashes)
    return reduce(lambda total, own: (17 * total & 0xFFFFFFFF) ^ own, hashes.tolist(), 0)
