"""Who is male, from a list of samples and their sexes."""

import unicodedata
from collections.abc import Mapping, Sequence
from itertools import zip_longest

import numpy as np
from numpy.typing import NDArray

from pymethis.errors import PymethisError
from pymethis.files import PathLike, read_text, require_file
from pymethis.messages import list_some

Sexes = PathLike | Mapping[str, str]

_WORDS = {"male": True, "m": True, "man": True, "xy": True, "female": False, "f": False, "woman": False, "xx": False}
_CODES = {"1": True, "2": False}  # PLINK's
_PLINK_SEX, _PLINK_WIDTH = 4, 6
_HEADER_LINES = 20


def _key(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def who_is_male(sexes: Sexes, names: Sequence[str]) -> NDArray[np.bool_]:
    """A file may have a header, further columns and any separator; PLINK's .fam and .psam serve too."""
    where = "`sexes`"
    if isinstance(sexes, Mapping):
        rows = [[str(name), str(sex)] for name, sex in sexes.items()]
    else:
        where = str(path := require_file(sexes, "file of sexes"))
        text = read_text(path)
        separator = next((mark for mark in "\t;,|" if text.count(mark) >= len(names)), None)
        lines = (line if separator is None or separator in line else "" for line in text.splitlines())  # not titles
        rows = [[cell.strip(" \"'") for cell in line.split(separator)] for line in lines]
    known, found = {_key(name): name for name in names}, dict[str, bool]()
    columns = list(zip_longest(*([_key(cell) for cell in row] for row in rows), fillvalue=""))
    # A pedigree names people in its columns of families and parents too, but fewer of them.
    own = max(range(len(columns)), key=lambda column: (len(known.keys() & columns[column]), column == 1), default=0)
    told = [column for column, cells in enumerate(columns) if {"sex", "gender"} & {*cells[:_HEADER_LINES]}]
    told = [_PLINK_SEX] if where.endswith(".fam") and len(columns) == _PLINK_WIDTH else told[:1]
    told = told or [column for column, cells in enumerate(columns) if column != own and any(cells)]
    meanings = _WORDS | _CODES if len(told) == 1 else _WORDS
    for line, (row, cells) in enumerate(zip(rows, zip(*columns, strict=True), strict=False), 1):
        if cells[own] not in known:
            continue
        name = row[own] if row[own] in names else known[cells[own]]
        said = {meanings[cells[column]] for column in told if cells[column] in meanings}
        if len(said) != 1 or found.setdefault(name, min(said)) != min(said):
            raise PymethisError(
                f"{where}, line {line}: the sex of {name} is unknown, or given both ways. Write male or female, M or "
                "F, or PLINK's 1 and 2; or `exclude` the sample."
            )
    if lacking := [name for name in names if name not in found]:
        raise PymethisError(f"{where} lacks the sex of {list_some(lacking)}. Add it, or `exclude` them.")
    return np.array([found[name] for name in names], bool)
