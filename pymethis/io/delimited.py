"""Streams the rows of a text table, after finding its separator and matching it to a layout from layouts.py."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv as arrow_csv

from pymethis.errors import PymethisError
from pymethis.io.files import decode, read_blocks
from pymethis.io.layouts import NUMBER, TEXT, FileLayout, Headed, Headless

SPACES = " "  # as a separator, this means any run of spaces and tabs
SEPARATORS = "\t;,|" + SPACES  # tried in order: in a file with semicolons, commas are decimal marks
_MISSING = pa.array([case(word) for word in ("", "na", "n/a", "#n/a", "null") for case in (str, str.upper, str.title)])
_VALUE = re.compile(f"{NUMBER}|NA|NaN|nan")
_COMMENT = re.compile(r'"?#(?![A-Z/0]+[!?]|N/A)')  # a spreadsheet's #REF! or #N/A does not start a comment
_TOP_LINES, _ROWS_TO_MATCH, _CELLS_TO_MATCH = 40, 30, 40
_FEWEST_TO_COMPARE = 5


class NotANumber(ValueError):
    """A cell could not be parsed as a number. The exception's argument is the cell's index."""


def parse_numbers(cells: pa.Array | pa.ChunkedArray) -> NDArray[np.float64]:
    """Parse text cells as numbers, with NaN for those that are empty or NA.

    A comma is read as a decimal mark, unless the cells' commas or points could be thousands separators.
    """
    try:
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        cells = pc.if_else(pc.is_in(cells, _MISSING), None, cells)

    def anywhere(pattern: str) -> bool:
        return bool(pc.any(pc.match_substring_regex(cells, pattern)).as_py())

    try:
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        if anywhere(r"(^-?0|\d{4}),|,(\d{0,2}($|\D)|\d{4}|\d{3}[eE])") and not anywhere(r"^-?[1-9]\d{0,2}\.\d{3}$"):
            cells = pc.replace_substring(cells, ",", ".")
    is_plain = pc.match_substring_regex(cells, rf"(?i)^({NUMBER.replace(',', '')}|[-+]?(nan|inf|infinity))$")
    if (wrong := pc.index(is_plain, False).as_py()) >= 0:
        raise NotANumber(wrong)
    return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)


def split_line(line: str, separator: str) -> list[str]:
    text = " ".join(line.split()) if separator == SPACES else line
    try:
        return [cell.strip() for cell in next(csv.reader([text], delimiter=separator, skipinitialspace=True))]
    except csv.Error:  # an unmatched quote made a cell longer than the csv module allows
        return [line]


class Rows(NamedTuple):
    """A block of a table's rows: their line numbers in the file (`lines`) and their `cells` as text."""

    path: Path
    lines: NDArray[np.int64]
    cells: pa.Table

    def texts(self, column: int) -> pa.Array:
        """Return one column as text. An empty cell is an error."""
        cells = self.cells.column(column).combine_chunks()
        if not (lengths := pc.binary_length(cells).to_numpy()).all():
            raise PymethisError(
                f"{self.path}, line {self.lines[lengths.argmin()]}: column {column + 1} is empty. Fill it."
            )
        return cells

    def numbers(self, columns: Sequence[int]) -> NDArray[np.float64]:
        """Return these columns as a (rows, columns) array. A cell that is not a finite number is an error."""
        cells = pa.chunked_array([chunk for column in columns for chunk in self.cells.column(column).chunks])
        try:
            values = parse_numbers(cells)
            if not (is_finite := np.isfinite(values)).all():
                raise NotANumber(is_finite.argmin())
        except NotANumber as error:
            column, row = divmod(place := int(error.args[0]), len(self.lines))
            raise PymethisError(
                f"{self.path}, line {self.lines[row]}: column {columns[column] + 1} is {cells[place].as_py()!r}, not "
                "a number. Mend the line; if it is the last, the file may be cut short."
            ) from None
        return values.reshape(len(columns), len(self.lines)).T


class Delimited:
    """A text table, read in the first of `layouts` that fits it. Blank rows and a final row of totals are skipped.

    With `is_plinks`, PLINK's rules apply: only spaces and tabs separate cells, and any line above the rows must start
    with #.

    Attributes:
        layout: The layout that fits.
        columns: The index of each of the layout's columns that the table has, by the column's name.
        header: The headings, without a leading #; empty if there are none.
        preamble: The lines above the rows, including the header.
        width: The number of columns, not counting empty ones at the end.
    """

    def __init__(self, path: Path, layouts: Sequence[FileLayout], *, is_plinks: bool = False) -> None:
        self.path, self._blocks = path, read_blocks(path)
        self._held: list[tuple[int, bytes]] = []
        top = dict(islice(self._filled_lines(), _TOP_LINES))
        lines = list(top.values())
        for self._separator in SPACES if is_plinks else SEPARATORS:
            if self._separator != SPACES and not any(self._separator in line for line in lines[-2:]):
                continue
            rows = _Top(lines, self._separator, is_plinks)
            for self.layout in layouts if lines else ():
                if found := rows.match(self.layout):
                    first, self.header, self.columns = found
                    self.preamble, self._first_line = [line.strip() for line in lines[:first]], list(top)[first]
                    self._cells_a_row, self.width = rows.cells_a_row, len(self.header) or rows.width
                    return
        raise PymethisError(
            f"{path} {'is not laid out as expected' if lines else 'is empty'}. Check that it is the right file and "
            "whole, and give it one of these layouts, with the header if one is shown:"
            + "".join(f"\n  {layout.name}" for layout in layouts)
        )

    def blocks(self) -> Iterator[Rows]:
        """Yield the rows a block at a time. The file is streamed, so this can be done only once."""
        for first, block in chain(self._held, self._blocks):
            if first < self._first_line:
                above = self._first_line - first
                first, block = self._first_line, b"".join(block.split(b"\n", above)[above:])
            if not block.isascii():
                block = self._decode(first, block).encode()
            cells = self._parse(first, block)
            is_filled = pc.binary_length(cells.column(0)).to_numpy() > 0
            for column in () if is_filled.all() else cells.columns[1:]:
                is_filled |= pc.binary_length(column).to_numpy() > 0
            if is_filled.any() and _is_of_totals(cells.column(0), last := np.flatnonzero(is_filled)[-1]):
                is_filled[last] = False
            if is_filled.any():
                kept = cells if is_filled.all() else cells.filter(is_filled)
                rows = Rows(self.path, first + np.flatnonzero(is_filled), kept)
                if block[-1:].isdigit():
                    _refuse_cut_number(rows)
                yield rows

    def _decode(self, line: int, block: bytes) -> str:
        return unicodedata.normalize("NFC", decode(self.path, line, block))

    def _filled_lines(self) -> Iterator[tuple[int, str]]:
        """Yield the numbered lines that are neither blank nor ## comments, and keep the bytes read for `blocks`."""
        for first, block in self._blocks:
            self._held.append((first, block))
            for number, found in enumerate(re.finditer(b"(?m)^.*", block), first):
                if (line := self._decode(number, found[0])).strip(SEPARATORS + '"') and not line.startswith("##"):
                    yield number, line

    def _parse(self, first: int, block: bytes) -> pa.Table:
        """Split a block into cells. Blank lines get a row too, so that a row's index gives its line number."""
        block = _single_spaced(block) if self._separator == SPACES else block
        names = [str(column) for column in range(self._cells_a_row)]
        lines = np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")) + (not block.endswith(b"\n"))
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(block),
                arrow_csv.ReadOptions(use_threads=False, block_size=len(block) + 1, column_names=names),
                arrow_csv.ParseOptions(delimiter=self._separator, ignore_empty_lines=False),
                arrow_csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.large_string())),
            )
        except pa.ArrowInvalid:
            table = None
        has_padding = self._separator != SPACES and b" " in block
        if table is None or len(table) != lines or (has_padding and b' "' in block):
            # Parse in Python: Arrow mishandles ragged rows and a space before a quote, and its errors name no line.
            rows = [self._cells(*line) for line in enumerate(block.decode().split("\n"), first)]
            return pa.table([pa.array(cells, pa.large_string()) for cells in zip(*rows, strict=True)], names)
        return pa.table(list(map(pc.utf8_trim_whitespace, table.columns)), names) if has_padding else table

    def _cells(self, number: int, line: str) -> list[str]:
        cells = split_line(line, self._separator)
        if len(cells) < self.width and self._separator == "\t":
            cells = max(cells, split_line(line, SPACES), key=len)
        if any(cells) and (len(cells) < self.width or any(cells[self._cells_a_row :])):
            raise PymethisError(
                f"{self.path}, line {number}: {len(cells)} values, where the table has {self.width} columns. Mend the "
                "line; if it is the last, the file may be cut short."
            )
        return (cells + [""] * self._cells_a_row)[: self._cells_a_row]


class _Match(NamedTuple):
    first_row: int
    header: list[str]
    columns: dict[str, int]


class _Top:
    """A file's first lines, split by one candidate separator, to be matched against layouts.

    The last few lines are taken as typical rows. `cells_a_row` is their commonest number of cells, and `width` is that
    number without the empty columns at the end.
    """

    def __init__(self, lines: list[str], separator: str, is_plinks: bool) -> None:
        self._lines, self._separator, self._is_plinks = lines, separator, is_plinks
        self._rows = [split_line(line, separator) for line in lines]
        last = self._rows[-9:][::-1]
        self.cells_a_row = Counter(map(len, last)).most_common(1)[0][0] if last else 0
        self.width = max((len(_trimmed(cells)) for cells in last if len(cells) == self.cells_a_row), default=0)

    def match(self, layout: FileLayout) -> _Match | None:
        if self.width < 2 and self._separator != SPACES:
            return None
        return self._match_header(layout) if isinstance(layout, Headed) else self._match_rows(layout)

    def _match_header(self, layout: Headed) -> _Match | None:
        for number, line in enumerate(self._lines[:-1]):
            if self._is_plinks and not line.startswith("#"):
                break
            if _has_value(self._rows[number]) and not layout.headings and not _COMMENT.match(line):
                continue
            if not (header := self._headings(number)):
                continue
            columns = _find_columns(layout, tuple(header))
            if columns is not None and (layout.headings or _has_value(self._rows[number + 1])):
                return _Match(number + 1, header, columns)
        return None

    def _headings(self, number: int) -> list[str]:
        """Return the cells of line `number` if it could be a header, with a heading for each column; otherwise []."""
        line = self._lines[number].lstrip("#")
        if self._separator == SPACES:
            line = re.sub(r" +\(", "(", line)  # as in HapMap's "COMBINED_rate (cM/Mb)"
        header = _trimmed([cell.removeprefix("#") for cell in split_line(line, self._separator)])
        if self.width <= len(header) <= self.cells_a_row:
            return header
        names = [cells[0] for cells in self._rows[number + 1 :] if not re.fullmatch(r"-?\d*[.,]\d.*", cells[0])]
        has_row_names = len(header) == self.width - 1 and len(set(names)) == len(self._rows) - number - 1
        return ["", *header] if header and has_row_names else []  # R's write.table gives row names no heading

    def _match_rows(self, layout: Headless) -> _Match | None:
        if self.width < len(layout.cells) or (self.width > len(layout.cells) and not layout.more):
            return None
        patterns = [*layout.cells.values(), *[layout.more or ""] * min(self.width - len(layout.cells), _CELLS_TO_MATCH)]
        numbers = [number for number, line in enumerate(self._lines) if not _COMMENT.match(line)]
        full = [number for number in numbers if len(_trimmed(self._rows[number])) == self.width]
        fitting = [
            self._rows[number]
            for number in full[:_ROWS_TO_MATCH]
            if all(map(re.fullmatch, patterns, self._rows[number], strict=False))
        ]
        if 2 * len(fitting) <= len(full[:_ROWS_TO_MATCH]):
            return None
        # A damaged first row must be kept so that it raises an error, rather than skipped as a title.
        first = next(
            n for n in numbers if self._is_plinks or n == full[0] or _resembles(self._rows[n], fitting[0], patterns)
        )
        has_unknown_header = not self._is_plinks and not _has_value(self._rows[first])
        columns = {name: column for column, name in enumerate(layout.cells)}
        if has_unknown_header or not layout.rule({name: [row[at] for row in fitting] for name, at in columns.items()}):
            return None
        return _Match(first, [], columns)


@lru_cache(64)
def _find_columns(layout: Headed, header: tuple[str, ...]) -> dict[str, int] | None:
    """Find the index of each of the layout's columns. Return None if a required one is absent or repeated."""
    letters = [re.sub("[^a-z]", "", heading.lower()) for heading in header]
    found = {
        name: [column for column, heading in enumerate(letters) if re.fullmatch(pattern, heading)]
        for name, pattern in layout.headings.items()
    }
    if any(len(found[name]) != 1 for name in layout.required or found):
        return None
    return {name: columns[0] for name, columns in found.items() if columns}


def _has_value(cells: list[str]) -> bool:
    """Whether any cell is a number or NA, which suggests a row of data rather than a header."""
    return any(map(_VALUE.fullmatch, cells))


def _resembles(cells: list[str], row: list[str], patterns: list[str]) -> bool:
    """Whether a line starts as a sound `row` does, or has two numbers in the columns where the layout wants them."""
    pairs = zip(patterns, cells, strict=False)
    return cells[0] == row[0] or sum(bool(re.fullmatch(wanted, cell)) for wanted, cell in pairs if wanted != TEXT) > 1


def _trimmed(cells: list[str]) -> list[str]:
    """Drop the empty cells at the end of a row."""
    return cells[: next((end for end in range(len(cells), 0, -1) if cells[end - 1]), 0)]


def _is_of_totals(names: pa.ChunkedArray, row: int) -> bool:
    """Whether this row, and no earlier one, is named "Total", like the row of sums below a spreadsheet's table."""
    return str(names[row]).casefold() == "total" and pc.index(names, names[row]).as_py() == row


def _single_spaced(block: bytes) -> bytes:
    block = block.replace(b"\t", b" ")
    while b"  " in block:
        block = block.replace(b"  ", b" ")
    return block.replace(b" \n", b"\n").replace(b"\n ", b"\n").strip(b" ")


def _refuse_cut_number(rows: Rows) -> None:
    """Refuse a file that ends without a line feed in a number so short that it has probably lost digits.

    The number is compared with the rest of its column or, if there are few rows, with the rest of its row.
    """
    columns = rows.cells.columns
    alike = columns[-1] if len(rows.lines) > _FEWEST_TO_COMPARE else pa.array([column[-1] for column in columns])
    lengths = pc.binary_length(alike).to_numpy()
    if len(lengths) > _FEWEST_TO_COMPARE and lengths[-1] + 1 < np.quantile(lengths[:-1], 0.1):
        raise PymethisError(
            f"{rows.path}, line {rows.lines[-1]}: the file seems cut short in {alike[-1]}. If it is whole, end the "
            "line."
        )
