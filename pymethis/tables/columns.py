"""Loads a file of columns (Arrow, Parquet or delimited text), and detects damage that Arrow would read as values.

The footer of an Arrow file that pymethis wrote has a checksum, the "stamp": the CRC-32 of all the bytes before it and
that of all the bytes after. Arrow's readers ignore it and its writers do not copy it, so a table that a user filters
and saves is not mistaken for a damaged one.
"""

import re
import zlib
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

_PREFIX = b"pymethis.crc32="
_STAMP = re.compile(re.escape(_PREFIX) + rb"([0-9a-f]{16})")
BLANK_STAMP = {b"pymethis.checksum": _PREFIX + b"0" * 16}
_FEWEST_ZEROS, _CHANCE = 16, 1e-12

_TEXT = pd.StringDtype("pyarrow")
_ROWS_TO_JUDGE = 30


class DamagedTable(PymethisError):
    """A table's file is corrupt or truncated. `where` names the file, and `finding` says what showed it."""

    def __init__(self, where: object, finding: object) -> None:
        super().__init__(where, finding)

    def __str__(self) -> str:
        return "{} is damaged or cut short ({}). Copy it, or make it again.".format(*self.args)


def _find_stamp(content: memoryview) -> tuple[slice, bytes] | None:
    """The position of the checksum's digits in a file, and the digits that it should have; None if it has none."""
    footer = max(len(content) - 10 - int.from_bytes(content[-10:-6], "little"), 0)
    if not (found := _STAMP.search(content, footer)):
        return None
    start, end = found.span(1)
    return slice(start, end), b"%08x%08x" % (zlib.crc32(content[:start]), zlib.crc32(content[end:]))


def stamp(path: Path) -> None:
    """Write the checksum into an Arrow file that was saved with `BLANK_STAMP` in its footer."""
    with pa.memory_map(str(path)) as mapped:
        found = _find_stamp(memoryview(mapped.read_buffer()).cast("B"))
    assert found is not None
    with path.open("r+b") as file:
        file.seek(found[0].start)
        file.write(found[1])


def is_stamped(content: pa.Buffer, path: Path) -> bool:
    """Whether the file has a checksum. Raises `DamagedTable` if it has one that does not match."""
    view = memoryview(content).cast("B")
    if (found := _find_stamp(view)) and view[found[0]] != found[1]:
        raise DamagedTable(path, "its checksum does not match")
    return found is not None


def check_unstamped(frame: pd.DataFrame, where: str) -> None:
    """Look for repeated row numbers, or the zeros that a failed write leaves, in a pymethis table with no checksum.

    Simulations are independent, so a long run of zeros in a column that has few elsewhere cannot be a coincidence.
    """
    numbers, scenarios = frame["row"].to_numpy(), pd.factorize(frame["scenario"])[0]
    if frame.duplicated(["scenario", "row"]).any():
        raise DamagedTable(
            where, "a scenario has two rows of one number; if you joined tables, name their `parameters`"
        )
    order = np.lexsort((numbers, scenarios))
    by_scenario = np.split(order, 1 + np.flatnonzero(np.diff(scenarios[order])))
    for name, column in frame.items():
        if column.dtype.kind != "f" or (values := column.to_numpy()).all():
            continue
        for is_zero in (values[rows] == 0 for rows in by_scenario):
            edges = np.flatnonzero(np.diff(is_zero, prepend=False, append=False))
            longest = (edges[1::2] - edges[::2]).max(initial=0)
            others = len(is_zero) - longest
            share_elsewhere = (is_zero.sum() - longest + 1) / (others + 2)
            if min(longest, others) >= _FEWEST_ZEROS and len(is_zero) * share_elsewhere**longest < _CHANCE:
                raise DamagedTable(where, f"{name} is 0 in {longest:,} rows on end")


class Columns(NamedTuple):
    """A file's columns, its schema's metadata, and whether a checksum showed it to be intact."""

    frame: pd.DataFrame
    metadata: dict[bytes, bytes]
    is_verified: bool = False


def load_columns(path: Path) -> Columns:
    """Read an Arrow, Parquet or text file. For text, cells stay strings and rows are indexed by line number."""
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
    """Whether any cell is a number or NA, which tells numeric columns from those of names or remarks."""
    if pd.api.types.is_numeric_dtype(column):
        return True
    text = column.astype(_TEXT)
    parts = text[:_ROWS_TO_JUDGE], text[:: len(text) // 1000 + 1], text
    return any(part.str.fullmatch(f"(?:{NUMBER}|NA|NaN|nan)").any() for part in parts)


def as_numbers(frame: pd.DataFrame, where: str) -> pd.DataFrame:
    """Convert the columns to floats. If a value is not a number, the error gives its row and column."""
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
    except NotANumber:  # parsed together, one column may show whether another's commas are decimal marks
        together = parse_numbers(pa.chunked_array([chunk for column in columns for chunk in column.chunks]))
        return np.split(together, len(columns))
