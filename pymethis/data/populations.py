"""The file that says which population each person belongs to.

Its layout is found from what it must contain: the genotype file's sample names in one column, and the
study's populations in another. So separators, headers, titles and further columns need no settings.
"""

import csv
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from pymethis.errors import PymethisError
from pymethis.files import read_text
from pymethis.messages import list_some, suggest

Rows = dict[int, list[str]]  # by line number

_SEPARATORS = "\t,;| "
_POPULATION_HEADERS = {"population", "pop"}
_SAMPLE_HEADERS = {"sample", "iid"}


def read_populations(path: Path, samples: Sequence[str], wanted: Collection[str]) -> dict[str, str]:
    """Each listed person's population. Names are spelled as in `samples` and `wanted`, whatever their case."""
    lines = read_text(path).splitlines()
    sample_keys = {sample.casefold() for sample in samples}
    wanted_keys = {population.casefold() for population in wanted}

    def fit(rows: Rows) -> tuple[int, int]:
        with_samples = [row for row in rows.values() if len(row) > 1 and _holds(row, sample_keys)]
        return sum(_holds(row, wanted_keys) for row in with_samples), len(with_samples)

    rows = max((_split(path, lines, separator) for separator in _SEPARATORS), key=fit)
    if not fit(rows)[1]:
        raise PymethisError(
            f"{path}: no line holds both a sample of the genotype file ({list_some(samples, 3)}) and a "
            "population. Write one person a line: the sample's name, a tab, the population."
        )
    sample_column = _sample_column(rows, sample_keys)
    population_column = _population_column(path, rows, sample_column, sample_keys, wanted_keys)

    spell_sample, spell_population = _Speller(samples), _Speller(wanted)
    populations: dict[str, str] = {}
    first_lines: dict[str, int] = {}
    spellings: dict[str, tuple[str, int]] = {}
    for line, row in rows.items():
        written = _cell(row, population_column)
        name, population = spell_sample(_cell(row, sample_column)), spell_population(written)
        if not name or (name.casefold() not in sample_keys and population not in wanted):
            continue  # a title, a header or a stranger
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


def _split(path: Path, lines: list[str], separator: str) -> Rows:
    rows = {}
    for number, line in enumerate(lines, 1):
        if line.lstrip().startswith("#"):
            continue
        text = " ".join(line.split()) if separator == " " else line
        try:
            cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
        except csv.Error as error:
            raise PymethisError(f"{path}, line {number}: {error}. Is this the populations file?") from None
        rows[number] = [cell.strip() for cell in cells]
    return rows


def _holds(row: list[str], keys: set[str]) -> bool:
    return any(cell.casefold() in keys for cell in row)


def _cell(row: list[str], column: int) -> str:
    return row[column] if column < len(row) else ""


class _Speller:
    """Gives a known name's own spelling for the name in another letter case."""

    def __init__(self, names: Collection[str]) -> None:
        repeats = Counter(name.casefold() for name in names)
        self._by_key = {name.casefold(): name for name in names if repeats[name.casefold()] == 1}

    def __call__(self, written: str) -> str:
        return self._by_key.get(written.casefold(), written)


def _columns(rows: Rows) -> list[list[str]]:
    width = max(map(len, rows.values()))
    return [[_cell(row, column).casefold() for row in rows.values()] for column in range(width)]


def _sample_column(rows: Rows, sample_keys: set[str]) -> int:
    scores = [(len(sample_keys & set(cells)), bool(_SAMPLE_HEADERS & set(cells))) for cells in _columns(rows)]
    return scores.index(max(scores))


def _population_column(path: Path, rows: Rows, sample_column: int, samples: set[str], wanted: set[str]) -> int:
    columns = _columns(rows)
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
