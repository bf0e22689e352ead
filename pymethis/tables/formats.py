"""Loads a file of columns: Arrow, Parquet, or delimited text as people and programs save it."""

import csv
import re
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pa_csv
import pyarrow.parquet as pq

from pymethis.errors import PymethisError
from pymethis.files import read_text

_SEPARATORS = "\t;,| "  # a comma after the semicolon, beside which it is a decimal mark
_LINES_TO_JUDGE = 30
_NUMBER = r"(?:[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?|NA|NaN|nan)"
_MISSING = ["", "na", "n/a", "#n/a", "nan", "-nan", "null"]


def load_columns(path: Path) -> tuple[pd.DataFrame, dict[bytes, bytes]]:
    """The file's columns and its metadata. Text is left as text, and its rows are indexed by line number."""
    with path.open("rb") as file:
        magic = file.read(4)
    if magic not in (b"ARRO", b"PAR1"):
        return _parse_text(path), {}
    try:
        with pa.OSFile(str(path)) as file:
            table = pq.read_table(file) if magic == b"PAR1" else pa.ipc.open_file(file).read_all()
    except (pa.ArrowInvalid, OSError) as error:
        raise PymethisError(f"{path} is damaged or cut short ({error}). Copy or make it again.") from None
    return table.to_pandas(), table.schema.metadata or {}


def _cells(line: str, separator: str) -> list[str]:
    text = line.strip() if separator == " " else line
    return [cell.strip() for cell in next(csv.reader([text], delimiter=separator, skipinitialspace=True))]


def _parse_text(path: Path) -> pd.DataFrame:
    lines = {n: line for n, line in enumerate(read_text(path).splitlines(), 1) if line.strip(_SEPARATORS + '"')}
    top = dict(list(lines.items())[:_LINES_TO_JUDGE])
    separator = next((s for s in _SEPARATORS if top and s in list(top.values())[-1].strip()), "\t")
    rows = {number: _cells(line, separator) for number, line in top.items()}
    first = _first_data_line(rows)
    if first is None or first == next(iter(rows)):
        raise PymethisError(f"{path} is not a table: it needs a line of column names, and then lines of numbers.")
    names = rows[max(number for number in rows if number < first)]
    names = [""] * (len(rows[first]) == len(names) + 1) + names  # R's write.table gives row names no heading
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise PymethisError(f"{path} has two columns called {repeated[0]}. Rename one.")

    body = {number: line for number, line in lines.items() if number >= first}
    for number, line in body.items():
        if line.count(separator) + 1 != len(names) or f"{separator} " in line:  # quoted, padded or wrong
            if len(cells := _cells(line, separator)) != len(names):
                raise PymethisError(
                    f"{path}, line {number}: {len(cells)} values under {len(names)} column names. Mend the line."
                )
            body[number] = separator.join('"' + cell.replace('"', '""') + '"' for cell in cells)
    keys = [str(column) for column in range(len(names))]
    try:
        table = pa_csv.read_csv(
            pa.py_buffer("\n".join(body.values()).encode()),
            pa_csv.ReadOptions(column_names=keys),
            pa_csv.ParseOptions(delimiter=separator),
            pa_csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
        )
    except pa.ArrowInvalid as error:
        raise PymethisError(f"{path}: {error}. Mend that line.") from None
    named = {name: pc.utf8_trim_whitespace(column) for name, column in zip(names, table.columns, strict=True) if name}
    return pa.table(named).to_pandas().set_axis(pd.Index(list(body), name="line"))


def _first_data_line(rows: dict[int, list[str]]) -> int | None:
    """The first with a number below a full line without any; or else the first that is mostly numbers."""
    numbers = {line: sum(bool(re.fullmatch(_NUMBER, cell)) for cell in cells) for line, cells in rows.items()}
    filled = {line: sum(map(bool, cells)) for line, cells in rows.items()}
    for above, line in pairwise(rows):
        if numbers[line] and not numbers[above] and filled[above] >= max(filled.values()) - 1 > 0:
            return line
    return next((line for line in rows if 0 < filled[line] <= 2 * numbers[line]), None)


def holds_numbers(column: pd.Series) -> bool:
    """False for a column of names or remarks."""
    if pd.api.types.is_numeric_dtype(column):
        return True
    text = column.astype("string")
    return any(part.str.fullmatch(_NUMBER).any() for part in (text[:_LINES_TO_JUDGE], text))


def as_numbers(frame: pd.DataFrame, where: str) -> pd.DataFrame:
    """These columns as floats, or an error that points at the value that is not a number."""
    texts = {
        name: pa.array(frame[name].astype("string")) for name in frame if not pd.api.types.is_numeric_dtype(frame[name])
    }

    def anywhere(pattern: str) -> bool:
        return any(pc.any(pc.match_substring_regex(text, pattern)).as_py() for text in texts.values())

    # A comma is a decimal mark, unless points are, or it could as well be separating thousands.
    if not anywhere(r"\.") and anywhere(r"(^-?0|\d{4}),|,(\d{0,2}($|\D)|\d{4}|\d{3}[eE])"):
        texts = {name: pc.replace_substring(text, ",", ".") for name, text in texts.items()}
    numbers = {}
    for name, text in texts.items():
        text = pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(_MISSING)), None, text)
        try:
            numbers[name] = text.cast(pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            column = text.to_pandas().set_axis(frame.index)
            place = (column.notna() & pd.to_numeric(column, errors="coerce").isna()).argmax()
            raise PymethisError(
                f"{where}, {frame.index.name or 'row'} {frame.index[place]}: {name} is {column.iloc[place]!r}, not a "
                "plain number. Mend it, or leave the column out."
            ) from None
    return pd.DataFrame({name: numbers.get(name, frame[name]) for name in frame}, frame.index).astype(float)
