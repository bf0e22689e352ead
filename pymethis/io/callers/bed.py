"""Tables with a row for each tract: the BED files of `tracts`, our own, and any with a header."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from pymethis.errors import PymethisError
from pymethis.io.callers.segments import Segments, as_segments
from pymethis.io.delimited import Delimited

_PLACES = ["start", "end", "start_cm", "end_cm"]
# Gnomix's are NAME_0.bed and NAME_1.bed, and it leaves a line feed in the last one's name.
_FILE_NAME = re.compile(
    r"(?i)(.+?)(?:_anc)?[._-](?:hap)?([AB01]|(?<=hap)2)\n?(?:[._-](?:final|cM|viterbi\w*))*\.[a-z.]+"
)


def read_bed(table: Delimited) -> Iterator[Segments]:
    """Haplotypes are left as they are named. A column `sex` is kept."""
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
    labels = found["label"].to_pandas().set_axis(found["line"])
    pairs = labels.str.split("/")
    if (many := (pairs.str.len() > 2) | labels.str.contains(r":\d+(?:/|$)")).any():
        raise PymethisError(f"{path}, line {many.idxmax()}: this sample is not diploid. Leave it out.")
    if (pairs.str.len() == 1).all():
        raise PymethisError(f"{path} has no column haplotype. Add it, or label both of them, as in Afr/Eur.")
    for haplotype, side in (("unphased 1", 0), ("unphased 2", -1)):
        yield as_segments(found | {"label": pairs.str[side], "haplotype": haplotype})


def as_bed(tracts: pd.DataFrame) -> str:
    """The text of a BED file that `read_bed` reads: `chromosome`, `start`, `end`, `sample` and more, headed after #."""
    return "#" + tracts.to_csv(sep="\t", index=False, float_format="%.4f", lineterminator="\n")
