"""Chromosomes' names, as files spell them."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import pandas as pd

NOT_AUTOSOMES = {"X", "Y", "XY", "Z", "W", "M", "MT", "PAR1", "PAR2"}
_HUMAN_AUTOSOMES, _LAST_PLINK_CODE = 22, 26


def numbered_sex_chromosomes(seen: Sequence[str], autosomes: int | None) -> tuple[list[str], str]:
    """PLINK numbers X, Y, XY and MT after the autosomes: 23 to 26 in humans. Those seen, and the reason to give."""
    numbers = {name: int(bare_chromosome(name)) for name in seen if bare_chromosome(name).isdecimal()}
    reason = "numbered after the last autosome"
    if autosomes is None and max(numbers.values(), default=0) <= _LAST_PLINK_CODE:
        autosomes = _HUMAN_AUTOSOMES
        reason = "on 23 to 26, PLINK's codes for X, Y and MT (if they are autosomes, set `autosomes`)"
    beyond = [name for name, number in numbers.items() if autosomes is not None and number > autosomes]
    return beyond, reason


@cache
def bare_chromosome(chromosome: str) -> str:
    return unicodedata.normalize("NFKC", chromosome).upper().removeprefix("CHR").strip("_").removesuffix(".0")


def chromosome_in_name(path: Path) -> str | None:
    found = re.search(r"(?i)chr(?:om(?:osome)?)?_?([0-9]+[LR]?|[XYZW])(?![a-z])", path.name)
    return found[1].upper() if found else None


def bare_chromosomes(names: pd.Series) -> pd.Series:
    kinds, written = pd.factorize(names)
    return pd.Series(written.map(bare_chromosome).take(kinds), names.index)
