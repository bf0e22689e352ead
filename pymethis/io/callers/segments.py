"""What every format is read into: a row for each stretch of one haplotype with one label."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pymethis.errors import PymethisError

type Segments = pa.Table
_TEXTS = ("sample", "haplotype", "chromosome", "label", "sex")
_PLACES = ("start", "end", "start_cm", "end_cm")


def as_segments(columns: Mapping[str, Any]) -> Segments:
    """Positions or cM are NaN where a format lacks them. `line` is 0 where it would say nothing."""
    rows = len(lines := columns["line"])
    found = {name: columns.get(name, np.full(rows, np.nan)) for name in _PLACES}
    for name in filter(columns.__contains__, _TEXTS):
        value = columns[name]
        found[name] = pa.array([value] * rows if isinstance(value, str) else value).cast(pa.large_string())
    return pa.table(found | {"line": lines})


class Windows(NamedTuple):
    """Rows of a file. `places` is (rows, 4): start, end, start cM, end cM. `codes` is (rows, haplotypes)."""

    chromosomes: NDArray[np.str_]
    places: NDArray[np.float64]
    codes: NDArray[np.int8]
    lines: NDArray[np.int64]


def join_windows(path: Path, blocks: Iterable[Windows], samples: Sequence[str], labels: Sequence[str]) -> Segments:
    """Only the changes are kept, so a file of any length fits. A tract runs from its first row to the next tract's.

    `labels` is indexed by the codes.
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
    return f"line {block.lines[row]}" if block.lines[row] else f"{block.chromosomes[row]}:{block.places[row, 0]:.0f}"
