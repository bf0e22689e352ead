"""Reads Ancestry_HMM's panel, sample and ploidy files."""

import re
from bisect import bisect
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pymethis.errors import PymethisError, warn
from pymethis.evidence.losses import Losses
from pymethis.evidence.reads._panels import RowError, parse_rows
from pymethis.evidence.reads.allele_counts import MAX_PLOIDY, AlleleCounts
from pymethis.io.files import Files, PathLike, as_typed, read_blocks, read_lines, require_file, require_files
from pymethis.kernels.jit import kernel

_BREAK_RATE = 0.4  # Morgans per base; Ancestry_HMM's users write a higher rate to mark two sites as unlinked
_MOST_MORGANS = 60  # on one chromosome; a honey bee's longest has about 6
_NUMBER = r"-?\d+(\.\d*)?([eE][-+]?\d+)?"
_DATA_LINE = re.compile(rf"^[ \t]*\S+?(?P<gap>[ \t]+|[,;] ?){_NUMBER}[ \t,;]+(NA|[-.\d])".encode(), re.MULTILINE)
_DECIMAL_COMMA = re.compile(rb"(?<=[ \t;]0),(?=\d)|(?<=[ \t;]\d),(?=\d+[eE])")
_AS_SPACES = bytes.maketrans(b",;", b"  ")


def read_panel(
    panel: Files,
    *,
    samples: PathLike,
    sources: int | Sequence[str] = 2,
    genotypes: bool = False,
    error: float | None = 0.01,
    exact_panels: bool = False,
    min_distance: float = 0.0,
) -> AlleleCounts:
    """Read the input files of Ancestry_HMM. Sites are not selected by allele frequency, nor pruned for linkage.

    Args:
        panel: The panel file, or one for each chromosome.
        samples: The file of each sample's name and ploidy, or name, -1 and ploidy file.
        sources: The sources' names in the order of their columns, or their number.
        genotypes: The samples' columns count alleles in genotypes, and not reads.
        error: The probability that an allele is read as the other; None if two columns give it for each site.
        exact_panels: Treat the panels' allele frequencies as known, and not as estimates.
        min_distance: Thin the sites to at least this far apart, in Morgans.

    Example:
        A row has the chromosome, the position, two allele counts for each source, the Morgans from the previous
        site, and two allele counts for each sample.

        >>> from pathlib import Path
        >>> with open("panel.txt", "w") as file:
        ...     print("1 1000  18 2  3 17  0       4 1", file=file)
        ...     print("1 9000  1 19  16 4  0.0001  0 6", file=file)
        >>> _ = Path("samples.txt").write_text("first 2")
        >>> reads = pm.read_panel("panel.txt", samples="samples.txt", sources=["Afr", "Eur"])
        >>> reads.samples, reads.counts[:, 0].tolist()
        (('first',), [[4, 1], [0, 6]])
    """
    names = tuple(map(str, range(sources))) if isinstance(sources, int) else tuple(sources)
    if len(set(names)) < max(len(names), 2):
        raise PymethisError("A panel has two sources or more, each with a name of its own.")
    paths = require_files(panel, "panel")
    ploidies, ploidy_files = read_samples(require_file(samples, "sample file"))
    rows = _Rows(paths, len(names), len(ploidies), error is None)
    positions, panels, gaps = rows.reals[:, 0], rows.reals[:, 1 : 1 + 2 * len(names)], rows.reals[:, 1 + 2 * len(names)]
    is_first = np.zeros(len(gaps), bool)
    is_first[list(rows.starts.values())] = True
    rows.require((positions >= 0) & (positions % 1 == 0) & (positions < 2**53), "a position must be a whole number")
    rows.require(
        is_first | (np.diff(positions, prepend=0) >= 0), "positions must rise along a chromosome; sort the file"
    )
    rows.require((panels >= 0).all(axis=1), "a panel's count is negative")
    rows.require(is_first | (gaps >= 0), "the distance is negative; make the genetic map rise along the chromosome")
    errors = rows.reals[:, -2:] if error is None else np.full((1, 2), float(error))
    if error is None:
        rows.require(((errors >= 0) & (errors <= 0.5)).all(axis=1), "error rates must be from 0 to 0.5")
    if genotypes:
        most = np.maximum(list(ploidies.values()), 2).astype(np.uint16)
        fits = (np.add(rows.counts[:, :, 0], rows.counts[:, :, 1], dtype=np.int32) <= most).all(axis=1)
        rows.require(fits, "a sample has more alleles than its ploidy, so these are reads and not genotypes")

    distances = _thin(positions, gaps, is_first, float(min_distance))
    kept = slice(None) if (is_kept := ~np.isnan(distances)).all() else is_kept
    edges = [*is_kept.cumsum()[is_first] - 1, is_kept.sum()]
    chromosomes = {name: range(*edges[number : number + 2]) for number, name in enumerate(rows.starts)}
    places, numbers = positions[kept].astype(np.int64), {name: number for number, name in enumerate(ploidies)}
    losses, names_in_order, firsts = Losses(), list(rows.starts), list(rows.starts.values())
    lost = ((names_in_order[bisect(firsts, row) - 1], int(positions[row])) for row in np.flatnonzero(~is_kept))
    losses.add_dating_sites(int((~is_kept).sum()), lost, "at the position of the one before, or too near it")
    data = AlleleCounts(
        paths[0].name + (f" and {len(paths) - 1} more" if len(paths) > 1 else ""),
        names,
        tuple(ploidies),
        chromosomes,
        places,
        distances[kept],
        np.ascontiguousarray(panels[kept]).reshape(-1, len(names), 2),
        rows.counts[kept],
        np.array(list(ploidies.values())),
        np.ascontiguousarray(errors[kept]) if error is None else errors,
        np.full(len(ploidies), genotypes),
        exact_panels,
        None,
        {numbers[name]: read_ploidy_path(path, chromosomes, places) for name, path in ploidy_files.items()},
        losses,
    )
    if (longest := data.morgans.max()) > _MOST_MORGANS:
        raise PymethisError(
            f"{data.file} has a chromosome of {longest:,.0f} Morgans. Its distances must be in Morgans, not cM or "
            "bases, and from the site before."
        )
    warn(*data.cautions())
    return data


def read_samples(path: Path) -> tuple[dict[str, int], dict[str, Path]]:
    """Each sample's ploidy, and the ploidy files of the inbred ones."""
    ploidies: dict[str, int] = {}
    files = {}
    for number, (name, written, *more) in _table(path, 1, "a name and a ploidy, or a name, -1 and a file"):
        if name in ploidies:
            raise PymethisError(f"{path}, line {number}: {name} is listed twice. Give each sample a name of its own.")
        if (ploidy := float(written)) % 1 or ploidy == 0 or (ploidy < 0 and not more):
            raise PymethisError(f"{path}, line {number}: {name} needs a whole ploidy, or -1 and a ploidy file.")
        ploidies[name] = 2 if ploidy < 0 else int(min(ploidy, MAX_PLOIDY + 1))
        if ploidy < 0:
            files[name] = require_file(more[0] if Path(more[0]).exists() else path.parent / more[0], "ploidy file")
    return ploidies, files


def read_ploidy_path(path: Path, chromosomes: dict[str, range], positions: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Read whether an inbred sample is haploid at each site. A site is in the first segment not ending before it."""
    stretches: dict[str, list[tuple[float, bool]]] = {}
    for number, cells in _table(path, 2, "a chromosome, a start, an end and a ploidy"):
        if (ploidy := as_typed("".join(cells[3:4]))) not in ("1", "2"):
            raise PymethisError(f"{path}, line {number}: the fourth column must be a ploidy of 1 or 2. Mend it.")
        stretches.setdefault(as_typed(cells[0]), []).append((float(cells[2]), ploidy == "1"))
    is_haploid = []
    for name, sites in chromosomes.items():
        ends, kinds = np.reshape(sorted(stretches.get(as_typed(name), [])), (-1, 2)).T
        if (last := positions[sites.stop - 1]) > ends.max(initial=-1):
            raise PymethisError(f"{path} does not reach the site {name}:{last}. Extend it to cover every site.")
        is_haploid.append(kinds[ends.searchsorted(positions[sites.start : sites.stop])] > 0)
    return np.concatenate(is_haploid)


def _table(path: Path, numeric: int, layout: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's line number and cells, skipping any header before the first number in column `numeric`."""
    has_begun = False
    for number, line in enumerate(read_lines(path), 1):
        cells = re.sub(r'[,;"]', " ", line).split()
        is_row = len(cells) > numeric and bool(re.fullmatch(_NUMBER, cells[numeric]))
        if has_begun and cells and not is_row:
            raise PymethisError(f"{path}, line {number}: not {layout}. Mend the line.")
        if is_row:
            has_begun = True
            yield number, cells
    if not has_begun:
        raise PymethisError(f"{path} has no line with {layout}. Check the file.")


class _Rows:
    """The parsed rows of one or more panel files.

    Attributes:
        reals: Each row's position, panel counts, distance and any error rates.
        counts: The samples' counts, (rows, samples, 2).
        starts: Each chromosome's first row.
    """

    def __init__(self, paths: Sequence[Path], sources: int, samples: int, has_errors: bool) -> None:
        reals, blocks, rows = 2 + 2 * sources + 2 * has_errors, [], 0
        names: list[tuple[str, int]] = []
        self._places: list[tuple[Path, NDArray[np.int64]]] = []
        for path in paths:
            for first_line, text in _blocks(path):
                try:
                    starts, lines, numbers, counts = parse_rows(text, reals, 2 * samples)
                except RowError as error:
                    line, fault = error.args
                    layout = f"{sources} sources{', two error rates' * has_errors} and {samples} samples"
                    remedy = (
                        f", where {layout} need {1 + reals + 2 * samples}. Check the sample file, and for commas"
                        if "columns" in fault
                        else ". Mend it"
                    )
                    raise PymethisError(f"{path}, line {first_line + line}: {fault}{remedy}.") from None
                names += [
                    (name, rows + row) for name, row in starts if not (row == 0 and names and names[-1][0] == name)
                ]
                blocks.append((numbers, counts))
                self._places.append((path, first_line + lines))
                rows += len(lines)
        self.reals = np.concatenate([numbers for numbers, _ in blocks])
        self.counts = np.concatenate([counts for _, counts in blocks]).reshape(rows, samples, 2)
        self.starts = dict(names)
        if len(self.starts) < len(names):
            name = Counter(name for name, _ in names).most_common(1)[0][0]
            self.require(np.arange(rows) != self.starts[name], f"chromosome {name} comes again; sort the file")

    def require(self, holds: NDArray[np.bool_], rule: str) -> None:
        """Raise an error that states `rule`, at the file and line of the first row where `holds` is false."""
        if holds.all():
            return
        row = int(holds.argmin())
        for path, lines in self._places:
            if row < len(lines):
                raise PymethisError(f"{path}, line {lines[row]}: {rule}.")
            row -= len(lines)


def _blocks(path: Path) -> Iterator[tuple[int, bytes]]:
    """Yield blocks of whole lines, each after the number of its first line.

    Any header is skipped, separators become white space, and decimal commas become points.
    """
    gap = b""
    for line, text in read_blocks(path):
        text = text.replace(b'"', b"")
        if not gap and (first := _DATA_LINE.search(text)):
            line, text, gap = line + text.count(b"\n", 0, first.start()), text[first.start() :], first["gap"]
        if gap:
            text = _DECIMAL_COMMA.sub(b".", text) if b"," not in gap and b"," in text else text
            text = text.translate(_AS_SPACES) if gap.strip() else text  # a contig's name may hold , or ;
            yield line, text if text.endswith(b"\n") else text + b"\n"
    if not gap:
        raise PymethisError(f"{path} has no line with a chromosome, a position and counts. Check the file.")


@kernel
def _thin(
    positions: NDArray[np.float64], gaps: NDArray[np.float64], is_first: NDArray[np.bool_], least: float
) -> NDArray[np.float64]:
    """Each kept site's Morgans from the previous kept site, infinite if the two are unlinked; NaN for a dropped site.

    A site is dropped if it repeats the previous position, or lies under `least` Morgans from it.
    """
    distances, last, carried = np.full(len(gaps), np.nan), 0.0, 0.0
    for site, position in enumerate(positions):
        carried += gaps[site]
        if is_first[site] or (position > last and carried >= least):
            is_break = is_first[site] or carried > _BREAK_RATE * (position - last)
            distances[site], last, carried = np.inf if is_break else carried, position, 0.0
    return distances
