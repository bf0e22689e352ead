"""Streams the rows of a text table, with whatever separator, title, quotes and blank rows it was saved."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pymethis.errors import PymethisError
from pymethis.files import decode, read_blocks

SEPARATORS = "\t;,|"  # a comma after the semicolon, beside which it is a decimal mark
NUMBER = r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?"
_FILLING = SEPARATORS + ' "'
_MISSING = pa.array([case(word) for word in ("", "na", "n/a", "#n/a", "null") for case in (str, str.upper, str.title)])
_LINES_TO_JUDGE, _CELLS_TO_JUDGE, _ROWS_TO_JUDGE = 40, 40, 9
_FEWEST_TO_COMPARE = 5


class NotANumber(ValueError):
    """Its argument is the index of the cell."""


def parse_numbers(cells: pa.Array | pa.ChunkedArray) -> NDArray[np.float64]:
    """NaN for a cell that is empty or NA. A comma is a decimal mark, unless a mark could be separating thousands."""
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


def split_line(line: str, separator: str | None) -> list[str]:
    """None stands for any run of spaces and tabs."""
    if '"' not in line:
        return [cell.strip() for cell in line.split(separator)]
    text = line if separator else " ".join(line.split())
    try:
        return [cell.strip() for cell in next(csv.reader([text], delimiter=separator or " ", skipinitialspace=True))]
    except csv.Error:  # a stray quote has made one huge cell
        return [line]


class Rows(NamedTuple):
    """Some rows of a table: the numbers of their `lines`, and `stride` of `cells` for each."""

    path: Path
    lines: NDArray[np.int64]
    cells: pa.Array
    stride: int

    def take(self, columns: Sequence[int]) -> pa.Array:
        """The cells of these columns, row by row."""
        return self.cells.take(np.add.outer(np.arange(0, len(self.cells), self.stride), columns).ravel())

    def texts(self, column: int) -> pa.Array:
        """A column with no empty cell."""
        cells = self.take([column])
        if not (lengths := pc.binary_length(cells).to_numpy()).all():
            raise PymethisError(
                f"{self.path}, line {self.lines[lengths.argmin()]}: column {column + 1} is empty. Fill it."
            )
        return cells

    def numbers(self, columns: Sequence[int]) -> NDArray[np.float64]:
        """(rows, columns), all finite."""
        cells = self.take(columns)
        try:
            values = parse_numbers(cells)
            if not (is_finite := np.isfinite(values)).all():
                raise NotANumber(is_finite.argmin())
        except NotANumber as error:
            row, column = divmod(place := int(error.args[0]), len(columns))
            raise PymethisError(
                f"{self.path}, line {self.lines[row]}: column {columns[column] + 1} is {cells[place].as_py()!r}, not "
                "a number. Mend the line; if it is the last, the file may be cut short."
            ) from None
        return values.reshape(len(self.lines), len(columns))


class Delimited:
    """The data start at the first line that is plainly of numbers, or has one below a full line of words.

    If `is_spaced`, no cell holds a space, so tabs and spaces may be mixed. If `is_bare`, as PLINK's files are, only
    those separate cells, and only lines that start with # come before the data.

    Attributes:
        preamble: The lines above the data that are not blank, and do not start with ##.
        header: The cells of the last of those, without a leading #, if it has one for each column.
        width: The number of columns, without empty ones at the end.
    """

    def __init__(self, path: Path, *, is_spaced: bool = False, is_bare: bool = False) -> None:
        self.path, self._blocks = path, read_blocks(path)
        self._held: list[tuple[int, bytes]] = []
        top = dict(islice(self._filled_lines(), _LINES_TO_JUDGE))
        last = [re.sub(r'"[^"]*"', "", line[:1000]).strip() for line in list(top.values())[-_ROWS_TO_JUDGE:]]
        mark = next((mark for mark in SEPARATORS if 2 * sum(mark in line for line in last) > len(last) - 1), None)
        self._separator = None if is_bare or (is_spaced and mark == "\t") else mark
        self._first = self._first_data_line(top, is_spaced, is_bare)
        self.preamble = [line.strip() for number, line in top.items() if number < self._first]
        rows = [self._split(line) for line in list(top.values())[len(self.preamble) :][:_ROWS_TO_JUDGE]]
        self._stride = Counter(map(len, rows)).most_common(1)[0][0]
        self.width = max(len(_trimmed(cells)) for cells in rows if len(cells) == self._stride)
        self.header = self._header(list(top.values())[len(self.preamble) - 1], rows, is_spaced) if self.preamble else []
        self.width = len(self.header) or self.width

    def blocks(self) -> Iterator[Rows]:
        for first, block in chain(self._held, self._blocks):
            text = self._decode(first, block)
            lines = pc.split_pattern(pa.array([text], pa.large_string()), "\n").flatten()
            kept = np.flatnonzero(pc.binary_length(pc.ascii_ltrim(lines, _FILLING)).to_numpy())
            if len(kept := kept[first + kept >= self._first]):
                rows = Rows(self.path, first + kept, self._cells(lines.take(kept), first + kept, text), self._stride)
                if text[-1].isdecimal():
                    _refuse_cut_number(rows)
                yield rows

    def _decode(self, line: int, block: bytes) -> str:
        return unicodedata.normalize("NFC", decode(self.path, line, block))

    def _filled_lines(self) -> Iterator[tuple[int, str]]:
        for first, block in self._blocks:
            self._held.append((first, block))
            for number, found in enumerate(re.finditer(b"(?m)^.*", block), first):
                if (line := self._decode(number, found[0])).strip(_FILLING) and not line.startswith("##"):
                    yield number, line

    def _split(self, line: str) -> list[str]:
        return split_line(line, self._separator)

    def _first_data_line(self, top: dict[int, str], is_spaced: bool, is_bare: bool) -> int:
        def filled(line: str) -> list[str]:
            return list(filter(None, self._split(line[:1000])[:_CELLS_TO_JUDGE]))

        words_above, full = 0, len(filled(top[max(top)])) if top else 0
        for number, line in top.items():
            cells = filled(line)
            numbers = sum(bool(re.fullmatch(NUMBER, cell)) for cell in cells)
            is_plain = numbers >= 3 or numbers == len(cells) > 0
            is_plain |= numbers == 2 and (len(cells) <= 4 or (is_spaced and len(cells) == full))
            has_values = numbers > 0 or not {"NA", "NaN", "nan"}.isdisjoint(cells)
            is_headed = has_values and words_above >= max(len(cells) - 1, full - 1, 2)
            if (is_bare or is_plain or is_headed) and not line.lstrip('"').startswith("#"):
                return number
            words_above = 0 if numbers else len(cells)
        raise PymethisError(f"{self.path} has no line of numbers. Check that it is the right file, and whole.")

    def _header(self, line: str, rows: list[list[str]], is_spaced: bool) -> list[str]:
        line = line.lstrip("#")
        for names in [self._split(line), *[line.split("\t"), re.sub(r" +\(", "(", line).split()] * is_spaced]:
            if self.width <= len(names := _trimmed(names)) <= self._stride:
                return names
        labels = {cells[0] for cells in rows if not re.fullmatch(r"-?\d*[.,]\d.*", cells[0])}
        has_row_names = len(names := _trimmed(self._split(line))) == self.width - 1 and len(labels) == len(rows)
        return ["", *names] if has_row_names else []  # as R's write.table leaves them

    def _cells(self, lines: pa.Array, numbers: NDArray[np.int64], text: str) -> pa.Array:
        if self._separator:
            split = pc.split_pattern(lines, self._separator)
        else:
            split = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(lines))
        is_odd = pc.list_value_length(split).to_numpy() != self._stride
        if len(odd := np.flatnonzero(is_odd)):
            mended = [self._mend(*pair) for pair in zip(numbers[odd], lines.take(odd).to_pylist(), strict=True)]
            order = np.where(is_odd, len(split) + is_odd.cumsum() - 1, np.arange(len(split)))
            split = pa.concat_arrays([split, pa.array(mended, split.type)]).take(order)
        cells = split.flatten()
        if '"' in text:
            cells = pc.replace_substring(pc.ascii_trim(cells, ' "'), '""', '"')
        return pc.utf8_trim_whitespace(cells) if " " in text or not text.isascii() else cells

    def _mend(self, number: int, line: str) -> list[str]:
        """A line with separators within quotes, or with more or fewer empty cells at its end."""
        cells = self._split(line)
        if len(cells) < self.width or any(cells[self._stride :]):
            raise PymethisError(
                f"{self.path}, line {number}: {len(cells)} values, where the table has {self.width} columns. Mend the "
                "line; if it is the last, the file may be cut short."
            )
        return (cells + [""] * self._stride)[: self._stride]


def _trimmed(cells: list[str]) -> list[str]:
    while cells and not cells[-1].strip():
        cells = cells[:-1]
    return cells


def _refuse_cut_number(rows: Rows) -> None:
    """A file that stops in mid-line, at a number much shorter than all those above or beside it, has lost digits."""
    alike = rows.take([rows.stride - 1]) if len(rows.lines) > _FEWEST_TO_COMPARE else rows.cells[-rows.stride :]
    lengths = pc.binary_length(alike).to_numpy()
    if len(lengths) > _FEWEST_TO_COMPARE and lengths[-1] + 1 < np.quantile(lengths[:-1], 0.1):
        raise PymethisError(
            f"{rows.path}, line {rows.lines[-1]}: the file seems cut short in {alike[-1]}. If it is whole, end the "
            "line."
        )
