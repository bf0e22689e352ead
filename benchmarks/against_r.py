"""CPU time of the built-in engine against abc and abcrf in plain R, side by side, at the paper's sizes.

    python benchmarks/paper_core.py FOLDER
    python benchmarks/against_r.py FOLDER [JOB ...]

Each side runs on one thread, and is timed from the loaded table to the result. R takes most of an hour.
"""

import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from paper_design import peak_bytes

import pymethis as pm

HERE = Path(__file__).parent
VALIDATIONS = 20
BUILTIN = {"engine": "builtin", "workers": 1}


def one_forest(table: pm.ReferenceTable) -> object:
    statistics = table.default_statistics
    one = pm.read_table(table.frame, parameters=["Afr.last"], statistics=statistics)
    return pm.estimate(one, table.origin.observed, method="forest", trees=500, **BUILTIN).to_frame()


JOBS: dict[str, tuple[str, Callable[[pm.ReferenceTable], object]]] = {
    "neuralnet": ("winner", lambda table: pm.estimate(table, tolerance=0.01, hidden_units=4, **BUILTIN)),
    # cv4abc always takes 5 hidden units.
    "validation": (
        "winner",
        lambda table: pm.cross_validate(table, validations=VALIDATIONS, tolerance=0.01, hidden_units=5, **BUILTIN),
    ),
    "fit": ("reference", lambda table: pm.goodness_of_fit(table, replicates=1000, tolerance=0.01, **BUILTIN)),
    "regression": ("winner", one_forest),
    "choice": ("reference", lambda table: pm.choose(table, trees=1000, **BUILTIN)),
}


def measure_ours(job: str, folder: str) -> None:
    """Runs in a process of its own, so that peak memory is this job's."""
    pm.set_quiet()
    name, analyse = JOBS[job]
    table = pm.read_table(Path(folder, f"{name}.arrow"))
    pm.estimate(table, scenario=table.scenarios[0], tolerance=0.005, **BUILTIN).to_frame()  # loads the kernels
    start = time.process_time()
    analyse(table)
    print(time.process_time() - start, peak_bytes())


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    for job in sys.argv[2:] or JOBS:
        call = [sys.executable, "-c", "import sys, against_r; against_r.measure_ours(*sys.argv[1:])", job, folder]
        ours, peak = map(float, subprocess.check_output(call, cwd=HERE).split())
        print(f"{job}: pymethis {ours:.2f} s in {peak / 1e6:.0f} MB", end="", flush=True)
        call = ["Rscript", HERE / "against_r.R", job, folder, HERE.parent / "r_bridge/R", str(VALIDATIONS)]
        theirs = float(subprocess.check_output(call))
        print(f", R {theirs:.1f} s, ratio {theirs / ours:.1f}", flush=True)
