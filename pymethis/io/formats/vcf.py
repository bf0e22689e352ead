"""VCF as text, perhaps compressed. Taking only the genotypes is several times faster than htslib's whole parse."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from pymethis.errors import PymethisError
from pymethis.io.files import decode, read_blocks, read_lines
from pymethis.io.formats._records import RecordError, parse_records
from pymethis.io.formats.calls import (
    METHIS_LENGTHS,
    READ_COUNTS,
    Block,
    GenotypeFile,
    KeyPairs,
    as_sites,
    block_length,
)
from pymethis.parallel import read_ahead

_FIXED_COLUMNS = 9
_MOST_BLOCK_BYTES = 1 << 25
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")


class VcfFile(GenotypeFile):
    def __init__(self, path: Path) -> None:
        refuse_cut_bgzf(path)
        lines, above = ((number, line) for number, line in enumerate(read_lines(path), 1) if line.strip()), []
        while (found := next(lines, (0, "")))[1].startswith("##"):
            above.append(found[1])
        (number, header), self.header = found, "\n".join(above)
        if not header.upper().startswith("#CHROM\t"):
            raise PymethisError(f"{path} has no #CHROM line, separated by tabs, below its ## lines. Mend its header.")
        self._path, self._header_line = path, number
        self.samples = [name.strip() for name in header.rstrip().split("\t")[_FIXED_COLUMNS:]]
        if repeated := [name for name, count in Counter(self.samples).items() if count > 1]:
            raise PymethisError(f"{path}, line {number}: {repeated[0]} is there twice. Give each sample its own name.")
        record = next(lines, (0, ""))[1]
        first, self._line_bytes = record.split("\t", _FIXED_COLUMNS) + [""] * _FIXED_COLUMNS, len(record) + 1
        self.declared_chromosomes = declared_contigs(self.header)
        self.has_depths = has_read_counts(self.header, first[8].split(":"))
        if f",{first[4]}".startswith(METHIS_LENGTHS):
            self.markers = "microsatellites"

    def blocks(self, people: Sequence[int], *, counting: bool = False, pairs: KeyPairs = ()) -> Iterator[Block]:
        return read_ahead(self._parse(people, pairs, counting=counting))

    def _parse(self, people: Sequence[int], pairs: KeyPairs, *, counting: bool) -> Iterator[Block]:
        size, columns = min(block_length(len(people)) * self._line_bytes, _MOST_BLOCK_BYTES), np.array(people, np.int32)
        keys = [(first.encode(), second.encode()) for first, second in pairs]
        for line, text in read_blocks(self._path, size):
            if line <= self._header_line:
                text, line = b"".join(text.split(b"\n", lines := self._header_line + 1 - line)[lines:]), line + lines
            try:
                positions, passed, texts, offsets, values = parse_records(
                    text, len(self.samples), columns, counting, keys
                )
            except RecordError as error:
                raise PymethisError(
                    f"{self._path}, line {line + error.args[0]}: {error.args[1]}. Mend the line; if it is the last, "
                    "the file may be cut short."
                ) from None
            if texts.max(initial=0) > 127:
                decode(self._path, line, text)
            if len(positions):
                cells = pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(texts))
                chromosomes, names, alleles = (cells.take(np.arange(at, len(cells), 3)) for at in range(3))
                sites = as_sites(chromosomes, positions, names, alleles, passed)
                yield Block(
                    sites, values[:2], values[2:4].view(np.uint16) if counting else None, values[4:] if pairs else None
                )


def declared_contigs(header: str) -> list[str]:
    return re.findall(r"(?m)^##contig=<(?:.*,)?ID=([^,>]+)", header)


def has_read_counts(header: str, first_keys: Sequence[str]) -> bool:
    keys = {"", *first_keys, *re.findall(r"(?m)^##FORMAT=<ID=(\w+)", header)}
    return any(keys.issuperset(pair) for pair in READ_COUNTS)


def refuse_cut_bgzf(path: Path) -> None:
    """A bgzip file that stops between blocks would otherwise be read as far as it goes."""
    with path.open("rb") as file:
        start = file.read(16)
        file.seek(max(path.stat().st_size - len(_BGZF_END), 0))
        if start[:4] == _BGZF_END[:4] and start[12:14] == b"BC" and file.read() != _BGZF_END:
            raise PymethisError(f"{path} is cut short: it lacks bgzip's end marker. Copy or download it again.")
