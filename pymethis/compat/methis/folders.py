"""The layout and files of MetHis's folders (simulation i is in PREFIX/simu_i/), and reading them as a table."""

import re
import secrets
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.errors import PymethisError, list_some, warn
from pymethis.io.files import Files, PathLike, as_paths, require_file
from pymethis.model.history import History, check_history
from pymethis.tables.declarations import is_known_name
from pymethis.tables.table import ReferenceTable
from pymethis.tables.table_reading import read_table

STATISTICS_FILE = "final_sumstats.txt"
GLOBAL_LOG = "global.log"
UNFOLDED = "Admixture proportions are not folded."  # in a simulation's log

# On microsatellites, MetHis computes these statistics from one allele alone.
_WRONG_FOR_MICROSATELLITES = re.compile(r"f3|(mean|var)\.(het|F)\..*")


def simulation_file(prefix: Path, number: int, suffix: str) -> Path:
    return prefix / f"simu_{number}" / f"simu_{number}{suffix}"


def simulation_numbers(prefix: Path) -> list[int]:
    names = (re.fullmatch(r"simu_([1-9]\d*)", folder.name) for folder in prefix.glob("simu_*"))
    return sorted(int(name[1]) for name in names if name)


def seed_or_random(seed: int | None) -> int:
    """`seed`, or a random one if it is None, since two unseeded runs must differ as MetHis's do."""
    return secrets.randbelow(2**31) if seed is None else seed


def format_history(sizes: NDArray[np.float64], first: NDArray[np.float64], second: NDArray[np.float64]) -> str:
    """The text of a .par file: each generation's size, and the contributions of the `first` and `second` sources."""
    rows = zip(sizes.tolist(), first.tolist(), second.tolist(), strict=True)
    return "g\tNe\tc1\tc2\n" + "".join(
        f"{g}\t{n:.0f}\t{one:.12g}\t{two:.12g}\n" for g, (n, one, two) in enumerate(rows)
    )


def read_par(path: Path) -> History:
    """Read a .par file. Thousands are read at a time, so this is leaner than `read_history`, which takes any layout."""
    rows: list[tuple[float, float, float]] = []
    lines = []
    text = require_file(path, "parameter file").read_text("utf-8-sig", errors="replace")
    for number, line in enumerate(text.splitlines(), 1):
        if not (cells := line.split()):
            continue
        try:
            _, size, first, second = map(float, cells)
        except ValueError:
            if rows or cells[0].isdecimal():
                raise PymethisError(
                    f"{path}, line {number}: not four numbers (g, Ne, c1, c2). Mend the line."
                ) from None
            continue
        rows.append((size, first, second))
        lines.append(number)
    table = np.reshape(rows, (-1, 3))
    return check_history(table[:, 0], table[:, 1:], f"{path}, line", lines)


def read_methis(folders: Files | Mapping[str, PathLike]) -> ReferenceTable:
    """Gather the parameters and statistics in MetHis's folders into a reference table, with MetHis's column names.

    Args:
        folders: One MetHis prefix (a folder of simu_1, simu_2 and so on) for each scenario, which is named after the
            folder; or a mapping from scenario names to prefixes. A folder that holds prefixes selects all of them.

    Example:
        >>> from pathlib import Path
        >>> folder = Path("constant/simu_1")
        >>> folder.mkdir(parents=True)
        >>> with open(folder / "simu_1.txt", "w") as file:
        ...     print("Ne.0 s1.0", file=file)
        ...     print("1000 0.3", file=file)
        >>> with open(folder / "final_sumstats.txt", "w") as file:
        ...     print("Fst.s1.s2 Fst.s1.adm", file=file)
        ...     print("0.15 0.07", file=file)
        >>> pm.read_methis("constant").frame.columns.tolist()
        ['scenario', 'row', 'Ne.0', 's1.0', 'Fst.s1.s2', 'Fst.s1.adm']
    """
    if not isinstance(folders, Mapping):
        prefixes = [prefix for folder in as_paths(folders) for prefix in _prefixes_in(folder)]
        folders = {prefix.resolve().name: prefix for prefix in prefixes}
        if len(folders) < len(prefixes):
            raise PymethisError("Two of the folders have one name. Name each scenario, as NAME=FOLDER.")
    frame = pd.concat(
        [_read_prefix(name, Path(prefix).expanduser()) for name, prefix in folders.items()], ignore_index=True
    )
    for kind, difference in (("is_folded", "MetHis or --like-methis"), ("is_of_snps", "SNPs")):
        if frame[kind].nunique() > 1:
            odd = frame[frame[kind] != frame[kind].iloc[0]].iloc[0]
            raise PymethisError(
                f"Only some simulations were made with {difference}: simu_{odd['row']} of {odd['scenario']} differs "
                "from the first. Their statistics do not compare, so simulate them all alike."
            )
    table = read_table(frame.drop(columns=["is_folded", "is_of_snps"]))
    table.frame.insert(1, "row", frame["row"].astype(np.int32))
    return replace(table, like_methis=bool(frame["is_folded"].iloc[0]))


def _prefixes_in(folder: Path) -> list[Path]:
    if simulation_numbers(folder) or not folder.is_dir():
        return [folder]
    return [inner for inner in sorted(folder.iterdir()) if inner.is_dir() and simulation_numbers(inner)] or [folder]


def _read_prefix(scenario: str, prefix: Path) -> pd.DataFrame:
    rows, unfinished = [], []
    for number in simulation_numbers(prefix):
        parameters, log = (simulation_file(prefix, number, suffix) for suffix in (".txt", ".log"))
        if not (statistics := _read_row(log.with_name(STATISTICS_FILE))):
            unfinished.append(number)
            continue
        if not all(map(is_known_name, statistics)):
            raise PymethisError(f"{log.with_name(STATISTICS_FILE)} does not have MetHis's columns. Make it again.")
        drawn = _read_row(parameters)
        if not drawn and parameters.exists():
            raise PymethisError(f"{parameters} is not a line of names and a line of numbers. Mend it.")
        notes = log.read_text(errors="replace") if log.exists() else ""
        is_of_snps = "mean.adm.angles" in statistics
        if not is_of_snps and not notes.startswith("pymethis"):
            statistics |= dict.fromkeys(filter(_WRONG_FOR_MICROSATELLITES.fullmatch, statistics), np.nan)
        kinds = {"is_folded": UNFOLDED not in notes, "is_of_snps": is_of_snps}
        rows.append({"scenario": scenario, "row": number} | kinds | drawn | statistics)
    if not rows:
        raise PymethisError(
            f"{prefix} holds no finished simulation (simu_1/{STATISTICS_FILE} and so on). Check the path."
        )
    if unfinished:
        message = f"{prefix}: {len(unfinished):,} unfinished simulations are left out ({list_some(unfinished)})."
        warn(message)
    # Under MetHis's scheme "All", constant histories lack the curve's shape, `u`. Keeping that column would leave
    # them out of every posterior.
    frame = pd.DataFrame(rows)
    return frame.drop(columns=[name for name in frame if name.endswith(".u") and frame[name].isna().any()])


def _read_row(path: Path) -> dict[str, float]:
    """Read a line of names and a line of numbers. The result is empty if the file is absent, malformed or cut short."""
    try:
        text = path.read_text("utf-8-sig").replace('"', "")
        names, cells = (line.split() for line in text.splitlines() if line.strip())
        row = dict(zip(names, (np.nan if cell == "NA" else float(cell) for cell in cells), strict=True))
    except FileNotFoundError, ValueError:
        return {}
    return row if text[-1].isspace() else {}
