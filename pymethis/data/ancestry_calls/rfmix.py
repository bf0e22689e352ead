"""RFMix 2 and Gnomix (.msp and .fb), and RFMix 1 (Viterbi and ForwardBackward)."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pymethis.data.ancestry_calls.segments import Segments, Windows, join_windows
from pymethis.data.chromosomes import chromosome_in_name
from pymethis.delimited import Delimited, Rows
from pymethis.errors import PymethisError
from pymethis.model.history import MAX_SOURCES

_MSP_PLACES, _FB_PLACES = 6, 4  # columns before the calls
_CODES = [str(code) for code in range(MAX_SOURCES + 1)]


def read_msp(table: Delimited) -> Segments:
    pairs = re.findall(r"([^\s=:,;\"]+)=(\d+)", " ".join(table.preamble[:-1]))
    names = {int(code): name for name, code in pairs}
    labels = [names.get(code, str(code)) for code in range(max(names) + 1)] if names else _CODES
    samples = _samples(table, [name.rpartition(".")[0] for name in _header(table)[_MSP_PLACES:]], 2)
    blocks = (
        _windows(rows, [1, 2, 3, 4], _as_codes(rows.numbers(range(_MSP_PLACES, table.width))))
        for rows in table.blocks()
    )
    return join_windows(table.path, blocks, samples, labels)


def read_fb(table: Delimited) -> Segments:
    """Each row takes its likeliest ancestry, or the first of a tie."""
    columns = [name.split(":::") for name in _header(table)[_FB_PLACES:]]
    labels = list(dict.fromkeys(column[-1] for column in columns))
    samples = _samples(table, [column[0] for column in columns], 2 * len(labels))
    blocks = (
        _windows(rows, [1, 1, 2, 2], _likeliest(rows.numbers(range(_FB_PLACES, table.width)), len(labels)))
        for rows in table.blocks()
    )
    return join_windows(table.path, blocks, samples, labels)


def read_version_1(
    table: Delimited, locations: Sequence[Path], samples: Sequence[str], *, has_chances: bool
) -> Segments:
    """Its files name neither people, places nor ancestries, which it numbers from 1."""
    path, chromosome = table.path, chromosome_in_name(table.path)
    own = [file for file in locations if chromosome is None or chromosome_in_name(file) == chromosome]
    if len(own) != 1 or not samples:
        raise PymethisError(
            f"{path} is from RFMix 1, so it needs `samples`, and one file of `locations` for its chromosome, which "
            "both files' names must give, as in chr7."
        )
    classes, spare = divmod(table.width, 2 * len(samples))
    if spare or (classes > 1) != has_chances:
        raise PymethisError(f"{path} has {table.width} columns, which do not fit the {len(samples)} `samples`.")
    places = _locations(own[0])

    def blocks() -> Iterator[Windows]:
        done = 0
        for rows in table.blocks():
            values = rows.numbers(range(table.width))
            here, done = places[done : done + len(values)], done + len(values)
            codes = 1 + _likeliest(values, classes) if has_chances else _as_codes(values)
            if done <= len(places):
                yield Windows(np.full(len(codes), chromosome or "1"), here, codes, rows.lines)
        if done != len(places):
            raise PymethisError(f"{path} has {done:,} rows, and {own[0]} has {len(places):,}. They must be of one run.")

    return join_windows(path, blocks(), samples, _CODES)


def _locations(path: Path) -> NDArray[np.float64]:
    """From a column of cM, or from positions and cM."""
    table = Delimited(path)
    numbers = np.vstack([rows.numbers(range(min(table.width, 2))) for rows in table.blocks()])
    return np.column_stack([np.full(len(numbers), np.nan), numbers])[:, [-2, -2, -1, -1]]


def _header(table: Delimited) -> list[str]:
    if not table.header:
        raise PymethisError(
            f"{table.path} lacks the line that heads its {table.width} columns, or no longer has the caller's tabs. "
            "Give the file as the caller wrote it."
        )
    return table.header


def _samples(table: Delimited, owners: list[str], each: int) -> list[str]:
    samples = owners[::each]
    if (
        not all(samples)
        or owners != [name for name in samples for _ in range(each)]
        or len(set(samples)) < len(samples)
    ):
        raise PymethisError(
            f"{table.path} must have {each} columns for each sample, side by side, and no sample twice."
        )
    return samples


def _windows(rows: Rows, places: list[int], codes: NDArray[np.int8]) -> Windows:
    return Windows(np.array(rows.texts(0).to_pylist()), rows.numbers(places), codes, rows.lines)


def _as_codes(values: NDArray[np.float64]) -> NDArray[np.int8]:
    return values.clip(-1, 127).astype(np.int8)


def _likeliest(chances: NDArray[np.float64], classes: int) -> NDArray[np.int8]:
    return chances.reshape(len(chances), -1, classes).argmax(axis=2).astype(np.int8)
