"""Readers for RFMix 2 and Gnomix (.msp and .fb files), and for RFMix 1 (Viterbi and ForwardBackward files)."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import compress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pymethis.errors import PymethisError
from pymethis.io.callers.segments import Segments, Windows, join_windows
from pymethis.io.chromosomes import chromosome_in_name
from pymethis.io.delimited import Delimited, Rows
from pymethis.io.files import Files, PathLike, read_text, require_file, require_files
from pymethis.io.layouts import RFMIX_1, RFMIX_1_LOCATIONS
from pymethis.model.history import MAX_SOURCES

_CODES = [str(code) for code in range(MAX_SOURCES + 1)]
_ROUNDING = 0.02  # how far from 1 a haplotype's rounded posteriors may sum


def read_msp(table: Delimited) -> Segments:
    """Read an .msp file of ancestry calls. The legend above its header, if there is one, names the ancestries."""
    legend = "\t".join(table.preamble[:-1]).rpartition("codes:")[2]
    names = {int(code): name.strip(' ,;"') for name, code in re.findall(r"([^=\t]+)=(\d{1,3})\b", legend)}
    labels = [names.get(code, str(code)) for code in range(max(names) + 1)] if names else _CODES
    places, calls = [table.columns[name] for name in ("spos", "epos", "sgpos", "egpos")], _columns_like(table, r"\.\w$")
    samples = _samples(table, [table.header[column].rpartition(".")[0] for column in calls], 2)
    blocks = (_windows(rows, table.columns["chm"], places, _as_codes(rows.numbers(calls))) for rows in table.blocks())
    return join_windows(table.path, blocks, samples, labels)


def read_fb(table: Delimited) -> Segments:
    """Read an .fb file of posteriors, calling the most probable ancestry in each row. Ties go to the first."""
    columns, posteriors = table.columns, _columns_like(table, ":::")
    owners = [table.header[column].split(":::") for column in posteriors]
    labels = list(dict.fromkeys(owner[-1] for owner in owners))
    samples = _samples(table, [owner[0] for owner in owners], 2 * max(len(labels), 1))
    places = [columns["physicalposition"]] * 2 + [columns["geneticposition"]] * 2
    blocks = (
        _windows(rows, columns["chromosome"], places, _likeliest(rows.numbers(posteriors), len(labels)))
        for rows in table.blocks()
    )
    return join_windows(table.path, blocks, samples, labels)


class Version1:
    """A reader of RFMix 1's output, which holds only numbers and so needs other files to interpret it.

    `locations` gives the SNPs' positions, `samples` the people's names, and `classes` which haplotypes are admixed
    rather than from the reference panels.
    """

    def __init__(
        self, locations: Files | None, samples: PathLike | Sequence[str] | None, classes: PathLike | None
    ) -> None:
        self._locations = [] if locations is None else require_files(locations, "file of locations")
        if isinstance(samples, str | os.PathLike):
            samples = [line.strip() for line in read_text(require_file(samples, "list of samples")).splitlines()]
        self._samples, self._is_admixed = [name for name in samples or () if name], None
        if classes is not None:
            self._is_admixed = np.array(read_text(path := require_file(classes, "file of classes")).split()) == "0"
            if len(self._samples) == len(self._is_admixed) / 2:
                self._samples = list(compress(self._samples, self._is_admixed[::2]))
            if self._is_admixed.sum() != 2 * len(self._samples):
                raise PymethisError(
                    f"{path} has {self._is_admixed.sum()} admixed haplotypes (class 0), which do not fit the "
                    f"{len(self._samples)} `samples`. Give the files of one run."
                )

    def read(self, path: Path, *, has_posteriors: bool) -> Segments:
        """Read a Viterbi file, or with `has_posteriors` a ForwardBackward file. Ancestries are numbered from 1."""
        chromosome = chromosome_in_name(path)
        own = [file for file in self._locations if chromosome is None or chromosome_in_name(file) == chromosome]
        if len(own) != 1 or not self._samples:
            raise PymethisError(
                f"{path} is from RFMix 1, so it needs `samples`, and one file of `locations` for its chromosome, which "
                "both files' names must give, as in chr7."
            )
        table, places = Delimited(path, RFMIX_1), _locations(own[0])

        def blocks() -> Iterator[Windows]:
            done = 0
            for rows in table.blocks():
                values = rows.numbers(range(table.width))
                here, done = places[done : done + len(values)], done + len(values)
                codes = self._of_admixed(path, _from_posteriors(rows, values) if has_posteriors else _as_codes(values))
                if done <= len(places):
                    yield Windows(np.full(len(codes), chromosome or "1"), here, codes, rows.lines)
            if done != len(places):
                raise PymethisError(
                    f"{path} has {done:,} rows, and {own[0]} has {len(places):,}. They must be of one run, made "
                    "without --succinct-output."
                )

        return join_windows(path, blocks(), self._samples, _CODES)

    def _of_admixed(self, path: Path, codes: NDArray[np.int8]) -> NDArray[np.int8]:
        """Keep the admixed haplotypes' columns, dropping those of the reference panels if the file has them."""
        if (haplotypes := codes.shape[1]) == 2 * len(self._samples):
            return codes
        if self._is_admixed is not None and haplotypes == len(self._is_admixed):
            return codes[:, self._is_admixed]
        raise PymethisError(
            f"{path} has {haplotypes} haplotypes, which do not fit the {len(self._samples)} `samples`. With "
            "--use-reference-panels-in-EM, RFMix writes the references too: give its file of `classes`."
        )


def _from_posteriors(rows: Rows, values: NDArray[np.float64]) -> NDArray[np.int8]:
    """Call the most probable ancestries. A row sums to its number of haplotypes, which gives that of ancestries."""
    ancestries = max(round(values.shape[1] / max(np.median(values.sum(axis=1)), 1)), 2)
    sums = np.add.reduceat(values, np.arange(0, values.shape[1], ancestries), axis=1)
    if (is_wrong := (np.abs(sums - 1) > _ROUNDING).any(axis=1) | bool(values.shape[1] % ancestries)).any():
        raise PymethisError(
            f"{rows.path}, line {rows.lines[is_wrong.argmax()]}: each haplotype's posteriors must sum to 1. Give the "
            "file as RFMix wrote it."
        )
    return 1 + _likeliest(values, ancestries)


def _locations(path: Path) -> NDArray[np.float64]:
    """Read SNP locations as a (SNPs, 4) array like `Windows.places`. Positions are NaN if the file has only cM."""
    table = Delimited(path, RFMIX_1_LOCATIONS)
    columns = [table.columns[name] for name in ("position", "cM") if name in table.columns]
    numbers = np.vstack([rows.numbers(columns) for rows in table.blocks()])
    return np.column_stack([np.full(len(numbers), np.nan), numbers])[:, [-2, -2, -1, -1]]


def _columns_like(table: Delimited, pattern: str) -> list[int]:
    return [column for column, heading in enumerate(table.header) if re.search(pattern, heading)]


def _samples(table: Delimited, owners: list[str], each: int) -> list[str]:
    """Return the samples' names from `owners`, the sample of each column. A sample needs `each` adjacent columns."""
    samples = owners[::each]
    if (
        not samples
        or not all(samples)
        or owners != [name for name in samples for _ in range(each)]
        or len(set(samples)) < len(samples)
    ):
        raise PymethisError(
            f"{table.path} must have {each} columns for each sample, side by side, and no sample twice."
        )
    return samples


def _windows(rows: Rows, chromosome: int, places: list[int], codes: NDArray[np.int8]) -> Windows:
    return Windows(np.array(rows.texts(chromosome).to_pylist()), rows.numbers(places), codes, rows.lines)


def _as_codes(values: NDArray[np.float64]) -> NDArray[np.int8]:
    return values.clip(-1, 127).astype(np.int8)


def _likeliest(posteriors: NDArray[np.float64], ancestries: int) -> NDArray[np.int8]:
    return posteriors.reshape(len(posteriors), -1, ancestries).argmax(axis=2).astype(np.int8)
