"""Finds damage in a table's file, which Arrow would take for values.

A file's footer has a stamp with the CRC-32 of all the bytes before it and of all those after. Arrow's readers pass
over it and its writers do not copy it, so a table that a user filters and saves is not taken for a damaged one.
"""

import re
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from pymethis.errors import PymethisError

_PREFIX = b"pymethis.crc32="
_STAMP = re.compile(re.escape(_PREFIX) + rb"([0-9a-f]{16})")
BLANK_STAMP = {b"pymethis.checksum": _PREFIX + b"0" * 16}
_FEWEST_ZEROS, _CHANCE = 16, 1e-12


class DamagedTable(PymethisError):
    def __init__(self, where: object, finding: object) -> None:
        super().__init__(where, finding)

    def __str__(self) -> str:
        return "{} is damaged or cut short ({}). Copy it, or make it again.".format(*self.args)


def _find_stamp(content: memoryview) -> tuple[slice, bytes] | None:
    """Where its digits are, and what they should be."""
    footer = max(len(content) - 10 - int.from_bytes(content[-10:-6], "little"), 0)
    if not (found := _STAMP.search(content, footer)):
        return None
    start, end = found.span(1)
    return slice(start, end), b"%08x%08x" % (zlib.crc32(content[:start]), zlib.crc32(content[end:]))


def stamp(path: Path) -> None:
    """Fill in the `BLANK_STAMP` of an Arrow file."""
    with pa.memory_map(str(path)) as mapped:
        found = _find_stamp(memoryview(mapped.read_buffer()).cast("B"))
    assert found is not None
    with path.open("r+b") as file:
        file.seek(found[0].start)
        file.write(found[1])


def is_stamped(content: pa.Buffer, path: Path) -> bool:
    """Refuses an Arrow file whose stamp does not match."""
    view = memoryview(content).cast("B")
    if (found := _find_stamp(view)) and view[found[0]] != found[1]:
        raise DamagedTable(path, "its checksum does not match")
    return found is not None


def check_unstamped(frame: pd.DataFrame, where: str) -> None:
    """For a table of ours without a stamp, as release 0.1 wrote them: look for the zeros that a failed write leaves.

    Rows in the order of their numbers are independent draws, so a long run of zeros among few others is no chance.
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
