"""Loads a file of columns: Arrow, Parquet, or delimited text as people and programs save it."""

import csv
import io
import re
from collections import Counter
from pathlib import Path

import pandas as pd
import pyarrow as pa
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
    first = next((number for number, cells in rows.items() if _is_data(cells)), None)
    if first is None or first == next(iter(rows)):
        raise PymethisError(f"{path} is not a table: it needs a line of column names, and then lines of numbers.")
    names = rows[max(number for number in rows if number < first)]
    names = [""] * (len(rows[first]) == len(names) + 1) + names  # R's write.table gives row names no heading
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise PymethisError(f"{path} has two columns called {repeated[0]}. Rename one.")

    body = {number: line for number, line in lines.items() if number >= first}
    for number, line in body.items():
        if line.count(separator) + 1 != len(names) and (count := len(_cells(line, separator))) != len(names):
            raise PymethisError(
                f"{path}, line {number}: {count} values under {len(names)} column names. Mend the line."
            )
    text = "\n".join(line.strip() if separator == " " else line for line in body.values())
    frame = pd.read_csv(
        io.StringIO(text), sep=separator, header=None, skipinitialspace=True, dtype=str, keep_default_na=False
    )
    frame.columns, frame.index = names, pd.Index(list(body), name="line")
    return frame[[name for name in names if name]].apply(lambda column: column.str.strip())


def _is_data(cells: list[str]) -> bool:
    numbers = sum(bool(re.fullmatch(_NUMBER, cell)) for cell in cells)
    return 2 * numbers >= sum(map(bool, cells)) and numbers > 0


def holds_numbers(column: pd.Series) -> bool:
    """False for a column of names or remarks."""
    return pd.api.types.is_numeric_dtype(column) or bool(column.astype("string").str.fullmatch(_NUMBER).any())


def as_numbers(frame: pd.DataFrame, where: str) -> pd.DataFrame:
    """These columns as floats, or an error that points at the value that is not a number."""
    texts = [name for name in frame if not pd.api.types.is_numeric_dtype(frame[name])]
    columns = {name: frame[name].astype("string").mask(lambda text: text.str.lower().isin(_MISSING)) for name in texts}
    # A comma is a decimal mark, unless points are, or it could as well be separating thousands.
    has_points = any(column.str.contains(".", regex=False).any() for column in columns.values())
    if not has_points and any(c.str.contains(r"(?:^-?0|\d{4}),|,(?!\d{3}(?:$|,))").any() for c in columns.values()):
        columns = {name: column.str.replace(",", ".") for name, column in columns.items()}
    numbers = {}
    for name, column in columns.items():
        try:
            numbers[name] = pa.array(column).cast(pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            label = (column.notna() & pd.to_numeric(column, errors="coerce").isna()).idxmax()
            raise PymethisError(
                f"{where}, {frame.index.name or 'row'} {label}: {name} is {column[label]!r}, not a plain number. Mend "
                "it, or leave the column out of `statistics` and `parameters`."
            ) from None
    return pd.DataFrame({name: numbers.get(name, frame[name]) for name in frame}, frame.index).astype(float)
