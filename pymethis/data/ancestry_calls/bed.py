"""Tables with a row for each tract: the BED files of `tracts`, our own, and any with a header."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pymethis.data.ancestry_calls.segments import Segments, as_segments
from pymethis.delimited import Delimited
from pymethis.errors import PymethisError

_START, _END, _CM = "(start|begin|from|spos)", "(end|stop|to|epos)", "(cm|gen|genetic)"
_HEADINGS = {
    "chromosome": "chr|chm|chrom|chromosome",
    "start": f"(chrom|bp)?{_START}(bp|pos)?",
    "end": f"(chrom|bp)?{_END}(bp|pos)?",
    "start_cm": f"{_CM}{_START}|{_START}{_CM}|sgpos",
    "end_cm": f"{_CM}{_END}|{_END}{_CM}|egpos",
    "label": "label|ancestry|anc|assignment|source|origin",
    "sample": "(sample|individual|person|ind)(id)?|iid|id",
    "haplotype": "hap|haplotype|copy",
    "sex": "sex",
}
_USUAL = ["chromosome", "start", "end", "label", "start_cm", "end_cm"]
_PLACES = ["start", "end", "start_cm", "end_cm"]
_FILE_NAME = re.compile(
    r"(?i)(.+?)(?:_anc)?[._-](?:hap)?([AB]|(?<=hap)[012])(?:[._-](?:final|cM|viterbi\w*))*\.[a-z.]+"
)


def read_bed(table: Delimited) -> Iterator[Segments]:
    """Haplotypes are left as they are named. A column `sex` is kept."""
    path, columns = table.path, _find_columns(table)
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


def _find_columns(table: Delimited) -> dict[str, int]:
    headings = [re.sub(r"[^a-z]", "", cell.lower()) for cell in table.header]
    found = {
        name: column
        for name, pattern in _HEADINGS.items()
        for column, heading in reversed(list(enumerate(headings)))
        if re.fullmatch(pattern, heading)
    }
    if not found and table.width in (4, 6):
        return {name: column for column, name in enumerate(_USUAL[: table.width])}
    if not {"chromosome", "label"} <= found.keys() or not any(
        {*pair} <= found.keys() for pair in (_PLACES[:2], _PLACES[2:])
    ):
        raise PymethisError(
            f"Cannot tell the columns of {table.path}. Head them {', '.join(_USUAL)}, and add sample and haplotype "
            "if it holds several."
        )
    return found
