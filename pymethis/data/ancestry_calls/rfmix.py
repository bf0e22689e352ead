"""RFMix 2 and Gnomix (.msp and .fb), and RFMix 1 (Viterbi and ForwardBackward)."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.data.ancestry_calls.segments import Windows, join_windows
from pymethis.data.delimited import Delimited
from pymethis.data.sites import chromosome_in_name
from pymethis.errors import PymethisError
from pymethis.model.history import MAX_SOURCES

_MSP_PLACES, _FB_PLACES = 6, 4  # columns before the calls
_CODES = [str(code) for code in range(MAX_SOURCES + 1)]


def read_msp(table: Delimited) -> pd.DataFrame:
    pairs = re.findall(r"([^\s=:,;\"]+)=(\d+)", " ".join(table.preamble[:-1]))
    names = {int(code): name for name, code in pairs}
    labels = [names.get(code, str(code)) for code in range(max(names) + 1)] if names else _CODES
    samples = _samples(table, [name.rpartition(".")[0] for name in _header(table)[_MSP_PLACES:]], 2)
    blocks = (
        _windows(frame, frame[[1, 2, 3, 4]], _as_codes(frame.iloc[:, _MSP_PLACES:]))
        for frame in table.blocks(texts=[0])
    )
    return join_windows(table.path, blocks, samples, labels)


def read_fb(table: Delimited) -> pd.DataFrame:
    """Each row takes its likeliest ancestry, or the first of a tie."""
    columns = [name.split(":::") for name in _header(table)[_FB_PLACES:]]
    labels = list(dict.fromkeys(column[-1] for column in columns))
    samples = _samples(table, [column[0] for column in columns], 2 * len(labels))
    blocks = (
        _windows(frame, frame[[1, 1, 2, 2]], _likeliest(frame.iloc[:, _FB_PLACES:], len(labels)))
        for frame in table.blocks(texts=[0, 3], unused=[3])
    )
    return join_windows(table.path, blocks, samples, labels)


def read_version_1(
    table: Delimited, locations: Sequence[Path], samples: Sequence[str], *, has_chances: bool
) -> pd.DataFrame:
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
        for frame in table.blocks(texts=[]):
            here, done = places[done : done + len(frame)], done + len(frame)
            codes = 1 + _likeliest(frame, classes) if has_chances else _as_codes(frame)
            if done <= len(places):
                yield Windows(np.full(len(frame), chromosome or "1"), here, codes, frame.index.to_numpy())
        if done != len(places):
            raise PymethisError(f"{path} has {done:,} rows, and {own[0]} has {len(places):,}. They must be of one run.")

    return join_windows(path, blocks(), samples, _CODES)


def _locations(path: Path) -> NDArray[np.float64]:
    """From a column of cM, or from positions and cM."""
    table = Delimited(path)
    numbers = pd.concat(table.blocks(texts=list(range(2, table.width)))).iloc[:, :2].to_numpy(float)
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


def _windows(frame: pd.DataFrame, places: pd.DataFrame, codes: NDArray[np.int8]) -> Windows:
    return Windows(frame[0].to_numpy(str), places.to_numpy(float), codes, frame.index.to_numpy())


def _as_codes(frame: pd.DataFrame) -> NDArray[np.int8]:
    return frame.to_numpy().clip(-1, 127).astype(np.int8)


def _likeliest(chances: pd.DataFrame, classes: int) -> NDArray[np.int8]:
    return chances.to_numpy(np.float32).reshape(len(chances), -1, classes).argmax(axis=2).astype(np.int8)
