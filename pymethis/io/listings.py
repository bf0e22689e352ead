"""Reads the files that list people with their population or their sex.

The layout is inferred by looking for known sample names and values, so separators, headers, titles and extra columns
need no settings.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import zip_longest
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pymethis.errors import PymethisError, list_some, suggest
from pymethis.io.delimited import SEPARATORS, split_line
from pymethis.io.files import PathLike, as_typed, read_lines, require_file

type Listing = dict[int, list[str]]  # cells, by line number

_POPULATION_HEADERS = {"population", "pop"}
_SAMPLE_HEADERS = {"sample", "iid"}

type Sexes = PathLike | Mapping[str, str]

_WORDS = dict.fromkeys(("male", "m", "man", "xy", "zz"), True) | dict.fromkeys(
    ("female", "f", "woman", "xx", "zw"), False
)
_CODES = {"1": True, "2": False}  # PLINK's
_PLINK_SEX, _PLINK_WIDTH = 4, 6
_HEADER_LINES = 20


@lru_cache(100_000)
def key(name: str) -> str:
    """Normalise a name for matching, ignoring case, the Unicode form of accents, and a number's leading zeros."""
    return as_typed(name).casefold()


def keys(names: Iterable[str]) -> set[str]:
    return set(map(key, names))


class Speller:
    """Corrects a name to the known name that has the same `key`. If none or several do, it is left as written."""

    def __init__(self, names: Collection[str]) -> None:
        repeats = Counter(map(key, set(names)))
        self._by_key = {key(name): name for name in names if repeats[key(name)] == 1}

    def __call__(self, written: str) -> str:
        return self._by_key.get(key(written), written)


def read_listing(path: Path, samples: set[str], values: Collection[str]) -> Listing:
    """Split a file's lines into cells, with the separator that gives most lines with both a sample and a value.

    `samples` and `values` hold the `key` of each name that is expected.
    """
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
    """Transpose the rows into columns that hold each cell's `key`. Short rows are padded with ""."""
    return list(zip_longest(*(map(key, cells) for cells in rows.values()), fillvalue=""))


def read_populations(path: Path, samples: Sequence[str], wanted: Collection[str]) -> dict[str, str]:
    """Read each listed person's population. Names are matched by `key`, and spelled as in `samples` and `wanted`."""
    sample_keys, wanted_keys = keys(samples), keys(wanted)
    rows = read_listing(path, sample_keys, wanted_keys)
    rows = {
        line: cells for line, cells in rows.items() if not cells or cells[0][:1] != "#" or key(cells[0]) in sample_keys
    }
    if not any(len(cells) > 1 and keys(cells) & sample_keys for cells in rows.values()):
        raise PymethisError(
            f"{path}: no line holds both a sample of the genotype file ({list_some(samples, 3)}) and a "
            "population. Write one person a line: the sample's name, a tab, the population."
        )
    sample_column = _sample_column(rows, sample_keys)
    population_column = _population_column(path, rows, sample_column, sample_keys, wanted_keys)

    spell_sample, spell_population = Speller(samples), Speller(wanted)
    populations: dict[str, str] = {}
    first_lines: dict[str, int] = {}
    spellings: dict[str, tuple[str, int]] = {}
    for line, row in rows.items():
        written = _cell(row, population_column)
        name, population = spell_sample(_cell(row, sample_column)), spell_population(written)
        if not name or (key(name) not in sample_keys and population not in wanted):
            continue  # a title, a header, or someone in neither the genotype file nor a wanted population
        if not population:
            raise PymethisError(f"{path}, line {line}: {name} has no population. Add it, or remove the line.")
        if populations.setdefault(name, population) != population:
            raise PymethisError(
                f"{path}: {name} is in {populations[name]} on line {first_lines[name]} and in {population} on "
                f"line {line}. Keep one of them."
            )
        first_lines.setdefault(name, line)
        spelling, spelled_on = spellings.setdefault(population, (written, line))
        if spelling != written:
            raise PymethisError(
                f"{path}: line {spelled_on} has the population {spelling!r} and line {line} has {written!r}. "
                "Spell them alike if they are one population, or apart if they are two."
            )
    for population in wanted:
        if population not in spellings:
            raise PymethisError(f"{path} has no population {population!r}. {suggest(population, sorted(spellings))}")
    return populations


def names_in_order(path: Path, samples: Sequence[str], wanted: Collection[str]) -> Sequence[str]:
    """The names of samples that a genotype file only numbers, if a populations file has one line for each, in order."""
    wanted_keys = keys(wanted)
    rows = [cells for cells in read_listing(path, wanted_keys, wanted_keys).values() if len(cells) > 1 and any(cells)]
    rows = rows[1:] if rows and not keys(rows[0]).isdisjoint(_POPULATION_HEADERS | _SAMPLE_HEADERS) else rows
    if len(rows) != len(samples) or not keys(samples).isdisjoint(key(cell) for cells in rows for cell in cells):
        return samples
    return next(
        (
            column
            for column in zip(*rows, strict=False)
            if len(set(column)) == len(rows) and keys(column).isdisjoint(wanted_keys)
        ),
        samples,
    )


def _cell(row: list[str], column: int) -> str:
    return row[column] if column < len(row) else ""


def _sample_column(rows: Listing, sample_keys: set[str]) -> int:
    scores = [(len(sample_keys & set(cells)), bool(_SAMPLE_HEADERS & set(cells))) for cells in columns_of(rows)]
    return scores.index(max(scores))


def _population_column(path: Path, rows: Listing, sample_column: int, samples: set[str], wanted: set[str]) -> int:
    """Find the column with most of the `wanted` populations. Refuse a tie between columns that disagree."""
    columns = columns_of(rows)
    people = [row for row, name in enumerate(columns[sample_column]) if name in samples]
    scores = {
        column: (len(wanted & set(cells)), bool(_POPULATION_HEADERS & set(cells)))
        for column, cells in enumerate(columns)
        if column != sample_column
    }
    best, *rivals = (column for column, score in scores.items() if score == max(scores.values()))
    for rival in rivals:
        for row in people:
            ours, theirs = columns[best][row], columns[rival][row]
            if ours != theirs and wanted & {ours, theirs}:
                raise PymethisError(
                    f"{path}, line {list(rows)[row]}: columns {best + 1} and {rival + 1} both hold populations, "
                    "and they differ. Head the right one 'population', or remove the other."
                )
    return best


def who_is_male(sexes: Sexes, names: Sequence[str]) -> NDArray[np.bool_]:
    """Return whether each of `names` is male, from a mapping or a file of sexes.

    The file may have a header, extra columns and any separator. PLINK's .fam and .psam files are accepted too.
    """
    where, known, spell, found = "`sexes`", keys(names), Speller(names), dict[str, bool]()
    if isinstance(sexes, Mapping):
        rows = {line: [str(name), str(sex)] for line, (name, sex) in enumerate(sexes.items(), 1)}
    else:
        where = str(path := require_file(sexes, "file of sexes"))
        rows = {line: cells for line, cells in read_listing(path, known, _WORDS | _CODES).items() if len(cells) > 1}
    columns = columns_of(rows)
    # The samples' column is the one with most known names: a pedigree's family and parent columns hold fewer.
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
