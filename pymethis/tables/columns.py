"""Loads a file of columns: Arrow, Parquet, or delimited text as people and programs save it."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import parquet

from pymethis.errors import PymethisError
from pymethis.io.delimited import Delimited, NotANumber, parse_numbers
from pymethis.io.layouts import ANY_TABLE, NUMBER
from pymethis.parallel import map_in_threads, read_ahead
from pymethis.tables.integrity import DamagedTable, is_stamped

_TEXT = pd.StringDtype("pyarrow")
_ROWS_TO_JUDGE = 30


class Columns(NamedTuple):
    """A file's columns, its schema's metadata, and whether a checksum showed it to be whole."""

    frame: pd.DataFrame
    metadata: dict[bytes, bytes]
    is_verified: bool = False


def load_columns(path: Path) -> Columns:
    """Text is left as text, and its rows are indexed by line number."""
    with path.open("rb") as file:
        magic = file.read(4)
    if magic not in (b"ARRO", b"PAR1"):
        if magic == bytes(4) or path.suffix.lower() in (".arrow", ".feather", ".parquet"):
            raise DamagedTable(path, "it does not start as Arrow or Parquet does")
        return Columns(_load_text(path), {})
    try:
        with pa.OSFile(str(path)) as file:
            content = file.read_buffer()
        with ThreadPoolExecutor(1) as pool:
            verifying = pool.submit(is_stamped, content, path)
            table = parquet.read_table(content) if magic == b"PAR1" else pa.ipc.open_file(content).read_all()
            table.validate(full=True)
            frame = table.to_pandas()
        return Columns(frame, table.schema.metadata or {}, verifying.result())
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise DamagedTable(path, error) from None


def _load_text(path: Path) -> pd.DataFrame:
    table = Delimited(path, [ANY_TABLE])
    if repeated := [name for name, count in Counter(table.header).items() if name and count > 1]:
        raise PymethisError(f"{path} has two columns called {repeated[0]}. Rename one.")
    lines, parts = [], []
    for rows in read_ahead(table.blocks()):
        lines.append(rows.lines)
        parts.append(pa.table({name: rows.cells.column(number) for number, name in enumerate(table.header) if name}))
    frame = pa.concat_tables(parts).to_pandas(types_mapper=lambda _: _TEXT)
    return frame.set_axis(pd.Index(np.concatenate(lines), name="line"))


def holds_numbers(column: pd.Series) -> bool:
    """False for a column of names or remarks."""
    if pd.api.types.is_numeric_dtype(column):
        return True
    text = column.astype(_TEXT)
    parts = text[:_ROWS_TO_JUDGE], text[:: len(text) // 1000 + 1], text
    return any(part.str.fullmatch(f"(?:{NUMBER}|NA|NaN|nan)").any() for part in parts)


def as_numbers(frame: pd.DataFrame, where: str) -> pd.DataFrame:
    """These columns as floats, or an error that points at the value that is not a number."""
    texts = [name for name in frame if not pd.api.types.is_numeric_dtype(frame[name])]
    if not texts:
        return frame.astype(float)
    columns = pa.Table.from_pandas(frame[texts].astype(_TEXT), preserve_index=False).columns
    try:
        values = _parse_columns(columns)
    except NotANumber as error:
        column, row = divmod(error.args[0], len(frame))
        raise PymethisError(
            f"{where}, {frame.index.name or 'row'} {frame.index[row]}: {texts[column]} is "
            f"{frame[texts[column]].iloc[row]!r}, not a plain number. Mend it, or leave the column out."
        ) from None
    parsed = dict(zip(texts, values, strict=True))
    return pd.DataFrame({name: parsed.get(name, frame[name]) for name in frame}, frame.index, dtype=float)


def _parse_columns(columns: list[pa.ChunkedArray]) -> list[NDArray[np.float64]]:
    try:
        return list(map_in_threads(parse_numbers, columns, None))
    except NotANumber:  # one column may show what a comma means in another
        together = parse_numbers(pa.chunked_array([chunk for column in columns for chunk in column.chunks]))
        return np.split(together, len(columns))
