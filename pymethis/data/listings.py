"""Files that list people and say something of each.

Their layout is found from what they must contain, so separators, headers, titles and further columns need no settings.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from functools import lru_cache
from itertools import zip_longest
from pathlib import Path

from pymethis.delimited import SEPARATORS, split_line
from pymethis.files import as_typed, read_lines

type Listing = dict[int, list[str]]  # cells, by line number


@lru_cache(100_000)
def key(name: str) -> str:
    """What is left of a name whatever its case, the way its accents are coded, and a spreadsheet's loss of zeros."""
    return as_typed(name).casefold()


def keys(names: Iterable[str]) -> set[str]:
    return set(map(key, names))


class Speller:
    """Gives a known name's own spelling for another with its `key`, unless two known names share that."""

    def __init__(self, names: Collection[str]) -> None:
        repeats = Counter(map(key, set(names)))
        self._by_key = {key(name): name for name in names if repeats[key(name)] == 1}

    def __call__(self, written: str) -> str:
        return self._by_key.get(key(written), written)


def read_listing(path: Path, samples: set[str], values: Collection[str]) -> Listing:
    """By the separator that gives most lines with both one of these keys of `samples` and one of `values`."""
    lines = dict(enumerate(read_lines(path), 1))

    def fit(rows: Listing) -> tuple[int, int]:
        people = [own for cells in rows.values() if len(cells) > 1 and not samples.isdisjoint(own := keys(cells))]
        return sum(not own.isdisjoint(values) for own in people), len(people)

    def cells_of(line: str, separator: str) -> list[str]:
        cells = split_line(line, separator)
        joined = "_".join(cells[:2])  # PLINK's lists give a family and a name, where a genotype file may join them
        return [cells[0], joined, *cells[2:]] if len(cells) > 2 and key(joined) in samples else cells

    listings = ({n: cells_of(line, mark) for n, line in lines.items()} for mark in SEPARATORS)
    return max(listings, key=fit)


def columns_of(rows: Listing) -> list[tuple[str, ...]]:
    """The cells' keys."""
    return list(zip_longest(*(map(key, cells) for cells in rows.values()), fillvalue=""))
