"""Who is male, from a list of samples and their sexes."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from pymethis.data.listings import Speller, columns_of, keys, read_listing
from pymethis.errors import PymethisError
from pymethis.files import PathLike, require_file
from pymethis.messages import list_some

type Sexes = PathLike | Mapping[str, str]

_WORDS = dict.fromkeys(("male", "m", "man", "xy", "zz"), True) | dict.fromkeys(
    ("female", "f", "woman", "xx", "zw"), False
)
_CODES = {"1": True, "2": False}  # PLINK's
_PLINK_SEX, _PLINK_WIDTH = 4, 6
_HEADER_LINES = 20


def who_is_male(sexes: Sexes, names: Sequence[str]) -> NDArray[np.bool_]:
    """A file may have a header, further columns and any separator; PLINK's .fam and .psam serve too."""
    where, known, spell, found = "`sexes`", keys(names), Speller(names), dict[str, bool]()
    if isinstance(sexes, Mapping):
        rows = {line: [str(name), str(sex)] for line, (name, sex) in enumerate(sexes.items(), 1)}
    else:
        where = str(path := require_file(sexes, "file of sexes"))
        rows = {line: cells for line, cells in read_listing(path, known, _WORDS | _CODES).items() if len(cells) > 1}
    columns = columns_of(rows)
    # A pedigree names people in its columns of families and parents too, but fewer of them.
    own = max(range(len(columns)), key=lambda column: (len(known & {*columns[column]}), column == 1), default=0)

    def is_filled(cells: Sequence[str]) -> bool:
        return any(cell for cell, name in zip(cells, columns[own], strict=True) if name in known)

    told = [column for column, cells in enumerate(columns) if {"sex", "gender"} & {*cells[:_HEADER_LINES]}]
    told = [_PLINK_SEX] if where.endswith(".fam") and len(columns) == _PLINK_WIDTH else told[:1]
    told = told or [column for column, cells in enumerate(columns) if column != own and is_filled(cells)]
    meanings = _WORDS | _CODES if len(told) == 1 else _WORDS
    for (line, row), cells in zip(rows.items(), zip(*columns, strict=True), strict=False):
        if cells[own] not in known:
            continue
        name = spell(row[own])
        said = {meanings[cells[column]] for column in told if cells[column] in meanings}
        if len(said) != 1 or found.setdefault(name, min(said)) != min(said):
            raise PymethisError(
                f"{where}, line {line}: the sex of {name} is unknown, or given both ways. Write male or female, M or "
                "F, or PLINK's 1 and 2; or `exclude` the sample."
            )
    if lacking := [name for name in names if name not in found]:
        raise PymethisError(f"{where} lacks the sex of {list_some(lacking)}. Add it, or `exclude` them.")
    return np.array([found[name] for name in names], bool)
