"""Genetic maps, in the layouts that layouts.py declares, and the lengths of the chromosomes to simulate."""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Values
from pymethis.errors import PymethisError, list_some
from pymethis.io.chromosomes import (
    AUTOSOME,
    SEX_LINKED,
    Karyotype,
    SexSystem,
    X,
    autosome_key,
    bare_chromosome,
    chromosome_in_name,
)
from pymethis.io.delimited import Delimited, Rows
from pymethis.io.files import Files, PathLike, require_files
from pymethis.io.layouts import DECODE_MAP, MAPS, PYRHO_MAP

type Unit = Literal["cM", "M"]

# Limits for `check_unit`. Known species have mean recombination rates between these two, in cM/Mb, and a chromosome
# longer than _SHORTEST_CM. That length is checked only if some chromosome's map spans more than BASES_TO_JUDGE.
_SLOWEST, _FASTEST = 0.03, 1000
_SHORTEST_CM, BASES_TO_JUDGE = 10, 10_000_000
_PLAUSIBLE_RATES = (1e-11, 1e-4)  # Morgans per base

type Chromosomes = Mapping[str, float] | GeneticMap | Literal["human"]

# In cM, from the sex-averaged GRCh38 map that comes with SHAPEIT4 and GLIMPSE. X is its female length, without the
# pseudoautosomal regions.
_HUMAN_AUTOSOMES = (
    *(286.28, 268.84, 223.36, 214.69, 204.09, 192.04, 187.22, 168.00, 166.36, 181.14, 158.22),
    *(174.67, 125.71, 120.20, 141.86, 134.04, 128.49, 117.71, 107.73, 108.27, 62.20, 72.65),
)
HUMAN = {str(number): length for number, length in enumerate(_HUMAN_AUTOSOMES, 1)} | {X: 180.84}


@dataclass(frozen=True, eq=False)
class GeneticMap:
    """A genetic map, which converts positions in bases to centimorgans. `read_genetic_map` makes one.

    Attributes:
        chromosomes: For each chromosome, two arrays: ascending positions in bases, and their cumulative cM. Names are
            normalised, so chr7 is "7". The name is "" for a map of one chromosome that its file did not name.
    """

    chromosomes: Mapping[str, tuple[Values, Values]]

    def centimorgans(self, chromosome: str, positions: NDArray[Any], *, reach: float = 0) -> Values:
        """Interpolate the genetic positions, in cM, of sites on one chromosome.

        Args:
            chromosome: Its name, with or without "chr".
            positions: The sites' positions in bases.
            reach: How many bases beyond either end of the map a site may lie, and still get that end's cM.

        Returns:
            An array shaped like `positions`. It is NaN for sites out of reach, and for a chromosome that the map lacks.
        """
        if (known := self.chromosomes.get(bare_chromosome(chromosome), self.chromosomes.get(""))) is None:
            return np.full(positions.shape, np.nan)
        is_covered = (positions >= known[0][0] - reach) & (positions <= known[0][-1] + reach)
        return np.where(is_covered, np.interp(positions, *known), np.nan)

    def require_names_for(self, chromosomes: Collection[str], file: object) -> None:
        """Raise an error if the map is of one unnamed chromosome and the data have several.

        Args:
            chromosomes: The distinct chromosomes of the data.
            file: The data's file, to name in the error.
        """
        if "" in self.chromosomes and len(chromosomes) > 1:
            raise PymethisError(
                f"The map does not name its chromosome, and {file} has several. Give it a column chr, or name each "
                "file as in chr7.map."
            )

    def in_engine_names(self, karyotype: Karyotype) -> GeneticMap:
        """Return the map under the names that simulations use: the sex chromosome is X, and no autosome is.

        Args:
            karyotype: The classification of the data's chromosomes, which says which is the sex chromosome.
        """
        sex = karyotype.map_name_of_sex_chromosome([name for name, (_, cm) in self.chromosomes.items() if np.ptp(cm)])
        has_autosome_x = karyotype.is_autosome(X)
        return GeneticMap(
            {
                X if name == sex else autosome_key(name): knots
                for name, knots in self.chromosomes.items()
                if name != X or name == sex or has_autosome_x
            }
        )


def read_genetic_map(files: Files, *, unit: Unit | None = None) -> GeneticMap:
    r"""Read a genetic map from one file, or from a file for each chromosome.

    Args:
        files: A path, a list of paths, or a pattern with *. Each file is a map in the layout of PLINK, HapMap, Eagle,
            SHAPEIT, IMPUTE, RFMix, deCODE or pyrho, or any table headed chr, pos and cM. A file without a chromosome
            column takes the chromosome from its name, as in chr7.map.
        unit: The unit of the distances: "cM", or "M" for Morgans. By default it is cM, and a map that is implausible in
            cM is refused, unless the column is headed as Morgans.

    Example:
        >>> from pathlib import Path
        >>> import numpy as np
        >>> _ = Path("small.map").write_text("chr pos cM\n7 1000000 0\n7 21000000 30\n")
        >>> genetic_map = pm.read_genetic_map("small.map")
        >>> genetic_map.centimorgans("chr7", np.array([11_000_000])).round(1).tolist()
        [15.0]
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
    """Return the given map, reading it if it is files. Also check `rate`, the uniform rate that can replace a map."""
    if rate is not None and not _PLAUSIBLE_RATES[0] <= rate <= _PLAUSIBLE_RATES[1]:
        raise PymethisError(f"A rate of {rate:g} is not in Morgans for each base. 1 cM/Mb is 1e-8.")
    return given if given is None or isinstance(given, GeneticMap) else read_genetic_map(given)


def _read_file(path: Path, unit: Unit | None) -> dict[str, tuple[Values, Values]]:
    table, in_name = Delimited(path, MAPS), chromosome_in_name(path) or ""
    columns = table.columns
    others = [heading for column, heading in enumerate(table.header) if heading and column not in columns.values()]
    if others and not (in_name or "chromosome" in columns):
        raise PymethisError(
            f"{path} does not name its chromosomes, unless in the column {list_some(others)}. Head their column chr, "
            "or name the file as in chr7.map."
        )
    if table.layout is PYRHO_MAP:
        unit = "cM"
    elif unit is None and "cM" not in columns:
        unit = "M"
    parts: dict[str, list[Values]] = {}
    for rows in table.blocks():
        knots = _knots(table, rows)
        if "chromosome" not in columns:
            parts.setdefault(in_name, []).append(knots)
            continue
        names = rows.texts(columns["chromosome"]).dictionary_encode()
        order = np.argsort(codes := names.indices.to_numpy(), kind="stable")
        for name, own in zip(names.dictionary.to_pylist(), np.split(order, np.bincount(codes).cumsum()), strict=False):
            parts.setdefault(bare_chromosome(name), []).append(knots[:, own])
    if re.fullmatch("X_?PAR[12]", in_name) and len(parts) == 1:  # a pseudoautosomal map's rows may say X
        parts = {in_name: parts.popitem()[1]}
    found = {}
    for name, blocks in parts.items():
        knots = np.hstack(blocks)
        if "name" in columns:  # PLINK lists the SNPs that it leaves out, at a position below 0 or on chromosome 0
            knots = knots[:, (knots[0] >= 0) & (name != "0")]
        if knots.size:
            found[name] = _cumulative(table, knots, 100 if unit == "M" else 1)
    check_unit(path, found, remedy=None if unit else "state its unit: M for Morgans, or cM")
    return found


def _knots(table: Delimited, rows: Rows) -> Values:
    """Return the map's points as a (3, rows) array of position, genetic distance and line number.

    For a map of intervals the position is the interval's end, and the array is (5, rows): it adds each interval's
    start, and its length in cM. For pyrho the distance is also that length, which `_cumulative` sums.
    """
    columns = table.columns
    if table.layout is PYRHO_MAP:
        starts, ends, rates = rows.numbers([columns["start"], columns["end"], columns["rate"]]).T
        lengths = 100 * rates * (ends - starts)
        return np.vstack([ends, lengths, rows.lines, starts, lengths])
    positions, distances = rows.numbers([columns["position"], columns.get("cM", columns.get("Morgans", 0))]).T
    if table.layout is DECODE_MAP:  # its cM are those of each interval's end
        starts, rates = rows.numbers([columns["start"], columns["rate"]]).T
        return np.vstack([positions, distances, rows.lines, starts, rates * (positions - starts) / 1e6])
    return np.vstack([positions, distances, rows.lines])


def _cumulative(table: Delimited, knots: Values, scale: float) -> tuple[Values, Values]:
    """Sort one chromosome's `_knots`, and return positions and cumulative cM. `scale` converts distances to cM."""
    knots = knots if (np.diff(knots[0]) > 0).all() else knots[:, np.lexsort(knots[1::-1])]
    positions, distances, lines, *intervals = knots
    distances = distances.cumsum() if table.layout is PYRHO_MAP else distances
    if (falls := np.diff(distances) < 0).any():
        raise PymethisError(
            f"{table.path}, line {lines[1 + falls.argmax()]:.0f}: the distance falls as the position rises. The map "
            "needs cumulative distances, not rates; remove the markers that are out of order."
        )
    if intervals:
        starts, lengths = intervals
        positions, distances = np.append(starts[0], positions), np.append(distances[0] - lengths[0], distances)
    return positions.copy(), distances * scale


def check_unit(path: PathLike, chromosomes: Mapping[str, tuple[Values, Values]], *, remedy: str | None) -> None:
    """Refuse a map whose distances do not vary, or are implausible in cM.

    `remedy` ends the message about implausible distances. If it is None, plausibility is not checked.
    """
    bases, lengths = np.array([np.ptp(pair, axis=1) for pair in chromosomes.values()]).reshape(-1, 2).T
    rate = 1e6 * lengths.sum() / bases.sum() if bases.sum() else math.inf
    if not lengths.any():
        raise PymethisError(f"{path} has no genetic distances: they do not vary. Give a real map, or a uniform rate.")
    if remedy and (not _SLOWEST <= rate <= _FASTEST or (lengths.max() < _SHORTEST_CM and bases.max() > BASES_TO_JUDGE)):
        raise PymethisError(
            f"{path} gives {lengths.sum():.3g} over {bases.sum() / 1e6:.3g} Mb, which is implausible in cM. Check that "
            f"its positions are in bases, and {remedy}."
        )


def chromosome_lengths(chromosomes: Chromosomes) -> dict[str, float]:
    """Return the lengths in cM of the autosomes and then of the sex chromosome, if any, which is named X."""
    given, karyotype = _as_given(chromosomes)
    lengths = {
        X if role == SEX_LINKED else autosome_key(name) if bare_chromosome(name) == X else name: cm
        for (name, cm), role in zip(given.items(), karyotype.roles(given), strict=True)
        if role in (AUTOSOME, SEX_LINKED)
    }
    if not lengths.keys() - {X} or not all(0 < cm < float("inf") for cm in lengths.values()):
        raise PymethisError("A genome needs an autosome, and each chromosome a positive length in cM.")
    return dict(sorted(lengths.items(), key=lambda item: item[0] == X))


def sex_system_of(chromosomes: Chromosomes) -> SexSystem:
    return _as_given(chromosomes)[1].sex_system


def _as_given(chromosomes: Chromosomes) -> tuple[dict[str, float], Karyotype]:
    """Return the lengths in cM under their given names, and a karyotype that classifies those names.

    Every numbered chromosome is an autosome, except that a map whose highest number is 23 is taken to use PLINK's code
    for X. Y and MT, which have the next codes, do not recombine and so would not be in a map.
    """
    if isinstance(chromosomes, str):
        if chromosomes != "human":
            raise PymethisError(f'chromosomes must be "human", a genetic map or lengths in cM, not {chromosomes!r}.')
        chromosomes = HUMAN
    is_map = isinstance(chromosomes, GeneticMap)
    if isinstance(chromosomes, GeneticMap):
        given = {name: float(cm[-1] - cm[0]) for name, (_, cm) in chromosomes.chromosomes.items() if cm[-1] > cm[0]}
    else:
        given = {str(name): float(cm) for name, cm in chromosomes.items()}
    highest = max((int(name) for name in map(bare_chromosome, given) if name.isdecimal()), default=0)
    karyotype = Karyotype(None if is_map and highest == 23 else highest or None)
    karyotype.learn(given)
    return given, karyotype
