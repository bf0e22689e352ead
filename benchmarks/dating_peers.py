"""Runs DATES and ALDER, at their documented settings, on x.geno in a folder: the population M, with sources A and B."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np

FILES = {"genotypename": "x.geno", "snpname": "x.snp", "indivname": "x.ind"}
DATES = {"admixlist": "admix", "binsize": 0.001, "maxdis": 1.0, "seed": 77, "runmode": 1, "chithresh": 0.0}
DATES |= {"mincount": 1, "zdipcorrmode": "YES", "qbin": 10, "runfit": "YES", "afffit": "YES", "lovalfit": 0.45}
NUMBER = r"([-\d.]+)"


def _run(program: Path, folder: Path, settings: dict) -> str:
    (folder / "par").write_text("".join(f"{key}: {value}\n" for key, value in (FILES | settings).items()))
    environment = os.environ | {"PATH": f"{program.parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run([program, "-p", "par"], cwd=folder, env=environment, capture_output=True, check=False)
    return done.stdout.decode()


def _estimate(pattern: str, text: str) -> tuple[float, float]:
    found = re.search(pattern, text)
    return (float(found[1]), float(found[2])) if found else (np.nan, np.nan)


def dates(program: Path, folder: Path, chromosomes: int) -> tuple[float, float]:
    """The meioses since admixture and their standard error. DATES prints one generation more."""
    shutil.rmtree(folder / "dates", ignore_errors=True)
    (folder / "admix").write_text("A B M dates\n")
    _run(program, folder, DATES | {"jackknife": "YES", "numchrom": chromosomes})
    result = folder / "dates" / "M.jout"
    time, error = _estimate(rf"mean:\s+{NUMBER}\s+std error:\s+{NUMBER}", result.read_text() if result.exists() else "")
    return time - 1, error


def alder(program: Path, folder: Path) -> tuple[float, float]:
    """The same by ALDER's curve with both references, from 0.5 cM. It needs four people."""
    text = _run(program, folder, {"admixpop": "M", "refpops": "A;B", "mindis": 0.005, "num_threads": 1})
    return _estimate(rf"d>0\.50\s+decay:\s+{NUMBER} \+/- {NUMBER}", text)
