"""The table of segments that every local ancestry file is read into, and the reading and writing of BED files.

A segment is a part of one haplotype with one ancestry label. Calls made by window or by SNP are joined into segments
here.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from pymethis.errors import PymethisError
from pymethis.io.delimited import Delimited

type Segments = pa.Table
_TEXTS = ("sample", "haplotype", "chromosome", "label", "sex")
_PLACES = ("start", "end", "start_cm", "end_cm")

# The sample and haplotype in a BED file's name, such as NAME_A.bed. Gnomix writes NAME_0.bed and NAME_1.bed, and
# leaves a line feed in the last file's name.
_FILE_NAME = re.compile(
    r"(?i)(.+?)(?:_anc)?[._-](?:hap)?([AB01]|(?<=hap)2)\n?(?:[._-](?:final|cM|viterbi\w*))*\.[a-z.]+"
)


def as_segments(columns: Mapping[str, Any]) -> Segments:
    """Build a table of segments. Absent positions or cM become NaN. `line` is 0 for a format without line numbers."""
    rows = len(lines := columns["line"])
    found = {name: columns.get(name, np.full(rows, np.nan)) for name in _PLACES}
    for name in filter(columns.__contains__, _TEXTS):
        value = columns[name]
        found[name] = pa.array([value] * rows if isinstance(value, str) else value).cast(pa.large_string())
    return pa.table(found | {"line": lines})


class Windows(NamedTuple):
    """A block of ancestry calls, with a row for each window or SNP.

    `places` is (rows, 4): start and end in bases, then start and end in cM. `codes` is (rows, haplotypes): the ancestry
    of each haplotype, with a person's two side by side.
    """

    chromosomes: NDArray[np.str_]
    places: NDArray[np.float64]
    codes: NDArray[np.int8]
    lines: NDArray[np.int64]


def join_windows(path: Path, blocks: Iterable[Windows], samples: Sequence[str], labels: Sequence[str]) -> Segments:
    """Join consecutive windows with the same ancestry into segments. `labels[code]` names each ancestry.

    A segment runs from the start of its first window to the start of the next segment, or to the end of the
    chromosome's last window. Only changes of ancestry are stored, so memory does not grow with the number of windows.
    """
    parts, ends, last = [], dict[str, NDArray[np.float64]](), None
    for block in blocks:
        if (wrong := ((block.codes < 0) | (block.codes >= len(labels))).any(axis=1)).any():
            raise PymethisError(
                f"{path}, {_place(block, wrong.argmax())}: an ancestry's code is not one of the {len(labels)} that the "
                "file has. Mend it, or run the caller again."
            )
        before = block if last is None else last
        chromosomes = np.append(before.chromosomes[-1], block.chromosomes)
        places, codes = np.vstack([before.places[-1], block.places]), np.vstack([before.codes[-1], block.codes])
        is_new = chromosomes[1:] != chromosomes[:-1]
        is_new[0] |= last is None
        if (falls := (np.diff(places[:, ::2], axis=0) < 0).any(axis=1) & ~is_new).any():
            raise PymethisError(f"{path}, {_place(block, falls.argmax())}: the positions fall. Sort the rows.")
        rows, haplotypes = np.nonzero((codes[1:] != codes[:-1]) | is_new[:, None])
        starts = {"start": block.places[rows, 0], "start_cm": block.places[rows, 2], "line": block.lines[rows]}
        found = {"column": haplotypes, "chromosome": block.chromosomes[rows], "code": block.codes[rows, haplotypes]}
        parts.append(found | starts)
        ends |= {block.chromosomes[row]: block.places[row, 1::2] for row in np.flatnonzero(np.append(is_new[1:], True))}
        last = block
    if not parts:
        raise PymethisError(f"{path} holds no calls. Check that it is the right file.")
    found = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    names, numbers = np.unique(found["chromosome"], return_inverse=True)
    order = np.argsort(copies := found["column"] * len(names) + numbers, kind="stable")
    goes_on, final = copies[order[1:]] == copies[order[:-1]], np.array([ends[name] for name in names])[numbers].T
    for start, end, places in zip(("start", "start_cm"), ("end", "end_cm"), final, strict=True):
        places[order[:-1][goes_on]] = found[start][order[1:][goes_on]]
        found[end] = places
    people, sides = np.divmod(found["column"], 2)
    coded = {"sample": (samples, people), "haplotype": ("01", sides), "label": (labels, found["code"])}
    texts = {name: pa.array(list(known), pa.large_string()).take(codes) for name, (known, codes) in coded.items()}
    return as_segments(found | texts)


def _place(block: Windows, row: np.intp) -> str:
    """Name a row for an error message: by its line, or by its position if the format has no line numbers."""
    return f"line {block.lines[row]}" if block.lines[row] else f"{block.chromosomes[row]}:{block.places[row, 0]:.0f}"


def read_bed(table: Delimited) -> Iterator[Segments]:
    """Read a table with a row for each segment. Haplotypes keep the file's names, and a column `sex` is kept.

    Without a column `sample`, the file's name must give the sample and the haplotype.
    """
    path, columns = table.path, table.columns
    if "sample" in columns:
        of_file = {}
    elif named := _FILE_NAME.fullmatch(unicodedata.normalize("NFC", path.name)):
        of_file = {"sample": named[1], "haplotype": named[2]}
    else:
        raise PymethisError(
            f"{path} does not say whose tracts it holds. Name it like NAME_A.bed and NAME_B.bed, or give it the "
            "columns sample and haplotype."
        )
    places = [name for name in _PLACES if name in columns]
    for rows in table.blocks():
        found = {name: rows.texts(column) for name, column in columns.items() if name not in places}
        found |= dict(zip(places, rows.numbers([columns[name] for name in places]).T, strict=True))
        found |= of_file | {"line": rows.lines}
        yield from [as_segments(found)] if "haplotype" in found else _unphased(path, found)


def _unphased(path: Path, found: dict[str, Any]) -> Iterator[Segments]:
    """Split diploid labels, such as Afr/Eur, into two unphased haplotypes."""
    labels = found["label"].to_pandas().set_axis(found["line"])
    pairs = labels.str.split("/")
    if (many := (pairs.str.len() > 2) | labels.str.contains(r":\d+(?:/|$)")).any():
        raise PymethisError(f"{path}, line {many.idxmax()}: this sample is not diploid. Leave it out.")
    if (pairs.str.len() == 1).all():
        raise PymethisError(f"{path} has no column haplotype. Add it, or label both of them, as in Afr/Eur.")
    for haplotype, side in (("unphased 1", 0), ("unphased 2", -1)):
        yield as_segments(found | {"label": pairs.str[side], "haplotype": haplotype})


def as_bed(tracts: pd.DataFrame) -> str:
    """Format tracts as a BED file that `read_bed` can read: tab-separated, with a header line that starts with #."""
    return "#" + tracts.to_csv(sep="\t", index=False, float_format="%.4f", lineterminator="\n")
