"""Genetic maps in the layouts of PLINK, HapMap, SHAPEIT, IMPUTE and Eagle."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Values
from pymethis.data.chromosomes import bare_chromosome, chromosome_in_name
from pymethis.delimited import Delimited
from pymethis.errors import PymethisError
from pymethis.files import Files, PathLike, require_files
from pymethis.messages import list_some

type Unit = Literal["cM", "M"]

# Known species lie within these mean rates, in cM/Mb, and have a chromosome longer than this.
_SLOWEST, _FASTEST = 0.03, 1000
_SHORTEST_CM, BASES_TO_JUDGE = 10, 10_000_000
_PLAUSIBLE_RATES = (1e-11, 1e-4)  # Morgans a base
_HEADINGS = {"chromosome": r"chr", "rate": r"rate|/", "genetic": r"cm|map|gen|gpos|morgan", "position": r"pos|bp|base"}


@dataclass(frozen=True, eq=False)
class GeneticMap:
    """For each chromosome, positions and their cM. The name "" stands for a file that did not name its one."""

    chromosomes: Mapping[str, tuple[Values, Values]]

    def centimorgans(self, chromosome: str, positions: NDArray[Any], *, reach: float = 0) -> Values:
        """Interpolated. NaN on a chromosome that the map lacks, and over `reach` bases beyond its ends."""
        if (known := self.chromosomes.get(bare_chromosome(chromosome), self.chromosomes.get(""))) is None:
            return np.full(positions.shape, np.nan)
        is_covered = (positions >= known[0][0] - reach) & (positions <= known[0][-1] + reach)
        return np.where(is_covered, np.interp(positions, *known), np.nan)


def read_genetic_map(files: Files, *, unit: Unit | None = None) -> GeneticMap:
    """Read one file, or one for each chromosome.

    Args:
        files: Tables with a position and its cumulative genetic distance. Without a header, the columns are
            PLINK's: chromosome, name, distance, position. Without a chromosome column, the file's name says it.
        unit: "cM", or "M" for Morgans. Without it the distances must be plausible as cM, unless headed as Morgans.
    """
    if unit not in (None, "cM", "M"):
        raise PymethisError(f"A map's unit is cM or M, not {unit!r}.")
    chromosomes: dict[str, tuple[Values, Values]] = {}
    for path in require_files(files, "genetic map"):
        found = _read_file(path, unit)
        if repeated := [name or "an unnamed chromosome" for name in found if name in chromosomes]:
            raise PymethisError(f"{path} and another map both have {list_some(repeated)}. Give each chromosome once.")
        chromosomes |= found
    if "" in chromosomes and len(chromosomes) > 1:
        raise PymethisError("One of the maps does not name its chromosome. Put it in the file's name, as in chr7.map.")
    return GeneticMap(chromosomes)


def open_map(given: GeneticMap | Files | None, rate: float | None = None) -> GeneticMap | None:
    """The map, if there is one; and a check of the `rate` that may stand in its place."""
    if rate is not None and not _PLAUSIBLE_RATES[0] <= rate <= _PLAUSIBLE_RATES[1]:
        raise PymethisError(f"A rate of {rate:g} is not in Morgans for each base. 1 cM/Mb is 1e-8.")
    return given if given is None or isinstance(given, GeneticMap) else read_genetic_map(given)


def _read_file(path: Path, unit: Unit | None) -> dict[str, tuple[Values, Values]]:
    table = Delimited(path, is_spaced=True)
    header = table.header if any(re.search(_HEADINGS["position"], cell.lower()) for cell in table.header) else []
    columns = _find_columns(path, header, table.width)
    if unit is None and header and re.search(r"(?i)(?<!centi)morgan|\(m\)", header[columns["genetic"]]):
        unit = "M"
    parts: dict[str, list[Values]] = {}
    for rows in table.blocks():
        knots = np.vstack([rows.numbers([columns["position"], columns["genetic"]]).T, rows.lines])
        if "chromosome" not in columns:
            parts.setdefault(chromosome_in_name(path) or "", []).append(knots)
            continue
        names = rows.texts(columns["chromosome"]).dictionary_encode()
        order = np.argsort(codes := names.indices.to_numpy(), kind="stable")
        for name, own in zip(names.dictionary.to_pylist(), np.split(order, np.bincount(codes).cumsum()), strict=False):
            parts.setdefault(bare_chromosome(name), []).append(knots[:, own])
    found = {}
    for name, blocks in parts.items():
        knots = np.hstack(blocks)
        positions, distances, lines = knots if (np.diff(knots[0]) > 0).all() else knots[:, np.lexsort(knots[1::-1])]
        if (falls := np.diff(distances) < 0).any():
            raise PymethisError(
                f"{path}, line {lines[1 + falls.argmax()]:.0f}: the distance falls as the position rises. The map "
                "needs cumulative distances, not rates; remove the markers that are out of order."
            )
        found[name] = positions.copy(), distances * (100 if unit == "M" else 1)
    check_unit(path, found, remedy=None if unit else "state its unit: M for Morgans, or cM")
    return found


def _find_columns(path: Path, header: list[str], width: int) -> dict[str, int]:
    if not header and width in (4, 6):
        return {"chromosome": 0, "genetic": 2, "position": 3}
    kinds = [next((kind for kind, sign in _HEADINGS.items() if re.search(sign, cell.lower())), "") for cell in header]
    if kinds.count("position") != 1 or kinds.count("genetic") != 1:
        raise PymethisError(
            f"Cannot tell the columns of {path}. Head them chr, pos and cM, with one column of cumulative distances."
        )
    return {kind: column for column, kind in enumerate(kinds)}


def check_unit(path: PathLike, chromosomes: Mapping[str, tuple[Values, Values]], *, remedy: str | None) -> None:
    """Without a `remedy` to offer, any rate passes."""
    bases, lengths = np.array([np.ptp(pair, axis=1) for pair in chromosomes.values()]).T
    rate = 1e6 * lengths.sum() / bases.sum() if bases.sum() else math.inf
    if not lengths.any():
        raise PymethisError(f"{path} has no genetic distances: they do not vary. Give a real map, or a uniform rate.")
    if remedy and (not _SLOWEST <= rate <= _FASTEST or (lengths.max() < _SHORTEST_CM and bases.max() > BASES_TO_JUDGE)):
        raise PymethisError(
            f"{path} gives {lengths.sum():.3g} over {bases.sum() / 1e6:.3g} Mb, which is implausible in cM. Check that "
            f"its positions are in bases, and {remedy}."
        )
