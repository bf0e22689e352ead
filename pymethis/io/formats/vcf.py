"""Readers of VCF and BCF files.

VCF goes through cython/records.pyx, which is faster than htslib because it parses only the fields that are needed. BCF
goes through htslib, by way of cyvcf2.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pymethis.errors import PymethisError
from pymethis.io.files import decode, read_blocks, read_lines
from pymethis.io.formats._records import RecordError, equivalent_reads, parse_records
from pymethis.io.formats.calls import (
    FILTERED,
    METHIS_LENGTHS,
    MISSING,
    NO_READS,
    NOT_DIPLOID,
    READ_COUNTS,
    Block,
    Calls,
    GenotypeFile,
    KeyPairs,
    Pairs,
    Sites,
    as_sites,
    blank_unphased,
    block_length,
)
from pymethis.parallel import read_ahead

_FIXED_COLUMNS = 9
_LOG_SCALES = {"PL": -np.log(10) / 10, "GL": np.log(10)}  # factors from FORMAT values to log-likelihoods
_MOST_BLOCK_BYTES = 1 << 25
BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")

type _Extract = Callable[[Any, int], Any]  # takes a cyvcf2 record and its number of samples

_END_OF_VECTOR = -(2**31) + 1  # htslib's padding for a sample that has fewer values than others


class VcfFile(GenotypeFile):
    can_hold_phase = True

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

    def phased_blocks(self, people: Sequence[int]) -> Iterator[Block]:
        return read_ahead(self._parse(people, (), counting=False, phased=True))

    def _parse(
        self, people: Sequence[int], pairs: KeyPairs, *, counting: bool, phased: bool = False
    ) -> Iterator[Block]:
        size, columns = min(block_length(len(people)) * self._line_bytes, _MOST_BLOCK_BYTES), np.array(people, np.int32)
        keys = [(first.encode(), second.encode()) for first, second in pairs]
        for line, text in read_blocks(self._path, size):
            if line <= self._header_line:
                text, line = b"".join(text.split(b"\n", lines := self._header_line + 1 - line)[lines:]), line + lines
            try:
                positions, passed, texts, offsets, values = parse_records(
                    text, len(self.samples), columns, counting, keys, phased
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
    """Whether the header or the first record's FORMAT keys, `first_keys`, have read counts or likelihoods."""
    keys = {"", *first_keys, *re.findall(r"(?m)^##FORMAT=<ID=(\w+)", header)}
    return any(keys.issuperset(pair) for pair in READ_COUNTS) or not keys.isdisjoint(_LOG_SCALES)


def refuse_cut_bgzf(path: Path) -> None:
    """Refuse a bgzip file without its end marker. One cut between blocks would otherwise be read without an error."""
    with path.open("rb") as file:
        start = file.read(16)
        file.seek(max(path.stat().st_size - len(BGZF_END), 0))
        if start[:4] == BGZF_END[:4] and start[12:14] == b"BC" and file.read() != BGZF_END:
            raise PymethisError(f"{path} is cut short: it lacks bgzip's end marker. Copy or download it again.")


class HtslibFile(GenotypeFile):
    can_hold_phase = True

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            import cyvcf2
        except ImportError:
            raise PymethisError(
                f"{path} is BCF, which needs cyvcf2, and that has no build for this Python. Convert it with "
                "`bcftools view -Oz -o NAME.vcf.gz NAME.bcf`, or install pymethis under Python 3.14."
            ) from None
        self._library = cyvcf2
        cyvcf2.cyvcf2.set_htslib_log_level(0)  # it would warn of every contig that the header leaves out
        refuse_cut_bgzf(path)
        vcf = self._open()
        self.header: str = vcf.raw_header
        self.samples = [name.strip() for name in vcf.samples]
        self.declared_chromosomes, self.has_depths = declared_contigs(self.header), has_read_counts(self.header, ())
        first = next(self._records(vcf, lambda record, _: None), None) if self.samples else None
        if first and METHIS_LENGTHS in first[0][3]:
            self.markers = "microsatellites"

    def _open(self) -> Any:
        try:
            return self._library.VCF(str(self._path.absolute()))
        except Exception:  # cyvcf2 raises the base class
            raise PymethisError(f"Cannot read {self._path} as BCF. Copy it, or make it again.") from None

    def blocks(self, people: Sequence[int], *, counting: bool = False, pairs: KeyPairs = ()) -> Iterator[Block]:
        def extract(record: Any, count: int) -> list[NDArray[np.int16]]:
            calls = _calls(record, count)
            reasons = _reasons_to_blank(record, calls)
            copies = [_copies(calls, reasons)] if counting else []
            return [_diploid_calls(calls, reasons), *copies, *([_reads(record, count, pairs)] if pairs else [])]

        for sites, by_record, columns in self._batches(people, extract):
            stacked = (np.stack(arrays) for arrays in zip(*by_record, strict=True))
            calls, *more = (np.array([array[:, :, 0], array[:, :, 1]]).take(columns, axis=2) for array in stacked)
            yield Block(sites, calls, more[0].view(np.uint16) if counting else None, more[1] if pairs else None)

    def phased_blocks(self, people: Sequence[int]) -> Iterator[Block]:
        def extract(record: Any, count: int) -> Calls:
            calls = _calls(record, count)
            is_phased = calls[:, -1] > 0
            diploid = _diploid_calls(calls, _reasons_to_blank(record, calls))
            blank_unphased(diploid[:, 0], diploid[:, 1], is_phased)
            return diploid[:, :2]

        for sites, by_record, columns in self._batches(people, extract):
            yield Block(sites, np.stack(by_record).transpose(2, 0, 1).take(columns, axis=2))

    def _batches(self, people: Sequence[int], extract: _Extract) -> Iterator[tuple[Sites, Sequence[Any], list[int]]]:
        """Yield blocks of (sites, the result of `extract` for each site, the columns of `people` in those results).

        htslib is told to skip the other samples, unless a name would be misread in its syntax for lists.
        """
        vcf = self._open()
        written = vcf.samples
        names = [written[person] for person in people]
        if not any("," in name or name.startswith(("^", "-")) for name in names):  # htslib's list syntax
            vcf.set_samples(names)
        column_of = {name: column for column, name in enumerate(vcf.samples)}
        records, columns = self._records(vcf, extract), [column_of[name] for name in names]
        for block in batched(records, block_length(len(column_of)), strict=False):
            sites, extracted = zip(*block, strict=True)
            yield as_sites(*zip(*sites, strict=True)), extracted, columns

    def _records(self, vcf: Any, extract: _Extract) -> Iterator[tuple[tuple[Any, ...], Any]]:
        place, people = "the first record", len(vcf.samples)
        while True:
            try:
                record = next(vcf, None)
                if record is None:
                    return
                # htslib can hand back a blank or cut line as a record, and asking for its alleles then crashes.
                if not (record.FORMAT and record.CHROM):
                    raise ValueError("a record without genotypes")
                alleles = ",".join((record.REF, *(record.ALT or ".")))
                site = record.CHROM, record.POS, record.ID or ".", alleles, not record.FILTER
                calls = extract(record, people)
            except Exception:
                raise PymethisError(
                    f"{self._path}: cannot read {place}. The file is cut short or damaged there. Make it again."
                ) from None
            place = f"the record after {site[0]}:{site[1]}"
            yield site, calls


def _calls(record: Any, people: int) -> NDArray[np.int16]:
    """Return a row for each person: the alleles, and then a flag that says whether they are phased."""
    return record.genotype.array() if "GT" in record.FORMAT else np.full((people, 3), MISSING, np.int16)


def _numbers(record: Any, key: str, people: int) -> NDArray[Any]:
    """Return a numeric FORMAT field as a (people, values) array. Missing values are negative or NaN."""
    values = record.format(key) if key in record.FORMAT else None
    return np.full((people, 1), MISSING) if values is None or values.dtype.kind not in "if" else values


def _reasons_to_blank(record: Any, calls: Calls) -> Calls:
    """Return why each person's call should count as missing: FILTERED, NO_READS (see calls.py), or 0 to keep it."""
    people, keys = len(calls), record.FORMAT
    reasons = np.zeros(people, np.int16)
    if "GQ" in keys and ((quality := _numbers(record, "GQ", people)[:, 0]) < 2).any():
        alleles, likelihoods = calls[:, :-1], _numbers(record, "PL", people)[:, :2]
        is_unphased = (calls[:, -1] == 0) | ((alleles != NOT_DIPLOID).sum(axis=1) == 1)
        is_reference = ((alleles == 0) | (alleles == NOT_DIPLOID)).all(axis=1) & is_unphased
        has_reads = (np.hstack([_numbers(record, key, people) for key in ("DP", "AD")]) > 0).any(axis=1)
        is_tied = (likelihoods == 0).sum(axis=1) == 2
        reasons[is_reference & (quality >= 0) & (quality < 2) & (is_tied | ~has_reads)] = NO_READS
    if "FT" in keys:
        reasons[~np.isin(record.format("FT"), ("PASS", ".", ""))] = FILTERED
    return reasons


def _reads(record: Any, people: int, pairs: KeyPairs) -> Pairs:
    """Return (people, 2) counts of reads; for those who have none, the equivalent of their three likelihoods."""
    reads, key = _pair(record, people, pairs), next((key for key in _LOG_SCALES if key in record.FORMAT), "")
    if key and reads.min() < 0 and (values := _numbers(record, key, people)).shape[1] == 3:
        rows = (reads[:, 0] < 0) & (np.abs(values.astype(float)) < 1e9).all(axis=1)
        first, mixed, second = _LOG_SCALES[key] * values[rows].T
        reads[rows] = equivalent_reads(first - mixed, second - mixed).T
    return reads


def _pair(record: Any, people: int, pairs: KeyPairs) -> Pairs:
    """Return the (people, 2) values of the first of `pairs` of FORMAT keys that the record has, or MISSING."""
    keys = next((pair for pair in pairs if {"", *record.FORMAT}.issuperset(pair)), ("", ""))
    values = _numbers(record, keys[0], people)
    if keys[1]:
        values = np.column_stack([values[:, 0], _numbers(record, keys[1], people)[:, 0].clip(0)])
    elif values.shape[1] < 2:
        return np.full((people, 2), MISSING, np.int16)
    is_absent = (values[:, :1] < 0) | (values[:, 1:2] == _END_OF_VECTOR)
    return np.where(is_absent, MISSING, values[:, :2].clip(0, 2**15 - 1)).astype(np.int16)


def _copies(calls: Calls, reasons: Calls) -> NDArray[np.int16]:
    """Count each person's copies of REF and of the first ALT, as (people, 2). A call with a reason to blank has 0."""
    copies = (calls[:, :-1, None] == np.arange(2, dtype=np.int16)).sum(axis=1, dtype=np.int16)
    copies[reasons < 0] = 0
    return copies


def _diploid_calls(calls: Calls, reasons: Calls) -> Calls:
    """Return (people, 3): two alleles or the codes of calls.py, and an unused column. It may overwrite `calls`."""
    diploid, reasons = calls, reasons * (calls[:, 0] >= 0)
    if calls.shape[1] != 3:
        diploid = calls[:, [0, 1, 1]]
        diploid[(calls[:, :-1] != NOT_DIPLOID).sum(axis=1) != 2, 1] = NOT_DIPLOID
    if reasons.any():
        diploid[reasons < 0, 0], diploid[reasons < 0, 1] = MISSING, reasons[reasons < 0]
    return diploid
