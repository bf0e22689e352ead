"""MetHis's layout: simulation i lives in PREFIX/simu_i/."""

import re
import secrets
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pymethis.errors import PymethisError
from pymethis.io.files import require_file
from pymethis.model.history import History, check_history

STATISTICS_FILE = "final_sumstats.txt"
GLOBAL_LOG = "global.log"
UNFOLDED = "Admixture proportions are not folded."  # in a simulation's log


def simulation_file(prefix: Path, number: int, suffix: str) -> Path:
    return prefix / f"simu_{number}" / f"simu_{number}{suffix}"


def simulation_numbers(prefix: Path) -> list[int]:
    names = (re.fullmatch(r"simu_([1-9]\d*)", folder.name) for folder in prefix.glob("simu_*"))
    return sorted(int(name[1]) for name in names if name)


def seed_or_random(seed: int | None) -> int:
    """Without a seed, two runs must differ, as MetHis's do."""
    return secrets.randbelow(2**31) if seed is None else seed


def format_history(sizes: NDArray[np.float64], first: NDArray[np.float64], second: NDArray[np.float64]) -> str:
    rows = zip(sizes.tolist(), first.tolist(), second.tolist(), strict=True)
    return "g\tNe\tc1\tc2\n" + "".join(
        f"{g}\t{n:.0f}\t{one:.12g}\t{two:.12g}\n" for g, (n, one, two) in enumerate(rows)
    )


def read_par(path: Path) -> History:
    """Thousands are read at a time, so this is leaner than `read_history`, which takes any layout."""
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
