"""The file that says which population each person belongs to."""

from collections.abc import Collection, Sequence
from pathlib import Path

from pymethis.data.listings import Listing, Speller, columns_of, key, keys, read_listing
from pymethis.errors import PymethisError
from pymethis.messages import list_some, suggest

_POPULATION_HEADERS = {"population", "pop"}
_SAMPLE_HEADERS = {"sample", "iid"}


def read_populations(path: Path, samples: Sequence[str], wanted: Collection[str]) -> dict[str, str]:
    """Each listed person's population. Names are spelled as in `samples` and `wanted`, whatever their case."""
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


def _cell(row: list[str], column: int) -> str:
    return row[column] if column < len(row) else ""


def _sample_column(rows: Listing, sample_keys: set[str]) -> int:
    scores = [(len(sample_keys & set(cells)), bool(_SAMPLE_HEADERS & set(cells))) for cells in columns_of(rows)]
    return scores.index(max(scores))


def _population_column(path: Path, rows: Listing, sample_column: int, samples: set[str], wanted: set[str]) -> int:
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
