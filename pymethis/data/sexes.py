"""Who is male, from a list of samples and their sexes."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from pymethis.errors import PymethisError
from pymethis.files import PathLike, read_text, require_file
from pymethis.messages import list_some

Sexes = PathLike | Mapping[str, str]

_WORDS = {"male": True, "m": True, "man": True, "xy": True, "female": False, "f": False, "woman": False, "xx": False}
_CODES = {"1": True, "2": False}  # PLINK's
_PLINK_SEX, _PLINK_WIDTH = 4, 6


def who_is_male(sexes: Sexes, names: Sequence[str]) -> NDArray[np.bool_]:
    """A file may have a header, further columns and any separator; PLINK's .fam and .psam serve too."""
    where = "`sexes`"
    if isinstance(sexes, Mapping):
        rows = [[str(name), str(sex)] for name, sex in sexes.items()]
    else:
        where = str(path := require_file(sexes, "file of sexes"))
        text = read_text(path)
        separator = next((mark for mark in "\t;,|" if text.count(mark) >= len(names)), None)
        rows = [[cell.strip(" \"'") for cell in line.split(separator)] for line in text.splitlines()]
    known, found = {name.casefold(): name for name in names}, dict[str, bool]()
    column = next((n for row in rows[:20] for n, cell in enumerate(row) if re.fullmatch("(?i)sex|gender", cell)), None)
    is_fam = where.endswith(".fam")
    for line, row in enumerate(rows, 1):
        cells = [cell.casefold() for cell in row]
        at = next((n for n in range(is_fam, min(len(cells), 2 + (column or 0))) if cells[n] in known), None)
        if at is None:
            continue
        own = _PLINK_SEX if is_fam and len(cells) == _PLINK_WIDTH else column
        others = cells[at + 1 :] + cells[:at] if own is None else cells[own : own + 1]
        meanings = _WORDS | _CODES if len(list(filter(None, others))) == 1 else _WORDS
        said = {meanings[cell] for cell in others if cell in meanings}
        name = row[at] if row[at] in names else known[cells[at]]
        if len(said) != 1 or found.setdefault(name, min(said)) != min(said):
            raise PymethisError(
                f"{where}, line {line}: the sex of {name} is unknown, or given both ways. Write male or female, M or "
                "F, or PLINK's 1 and 2; or `exclude` the sample."
            )
    if lacking := [name for name in names if name not in found]:
        raise PymethisError(f"{where} lacks the sex of {list_some(lacking)}. Add it, or `exclude` them.")
    return np.array([found[name] for name in names], bool)
