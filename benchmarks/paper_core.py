"""The wall time of the paper's core analysis, with the built-in engine.

    python benchmarks/paper_core.py FOLDER

90,000 simulations, the choice, 100,000 simulations of the paper's winner, and its posterior. The tables are
left in FOLDER for against_r.py.
"""

import sys
import time
from pathlib import Path

from paper_design import SCENARIOS, paper_data

import pymethis as pm

if __name__ == "__main__":
    folder, start = Path(sys.argv[1]), time.perf_counter()
    job = {"like": paper_data(), "seed": 1, "like_methis": True, "overwrite": True}
    table = pm.simulate(SCENARIOS, simulations=10_000, out=folder / "reference.arrow", **job)
    print(pm.choose(table, engine="builtin"))
    winner = pm.simulate(SCENARIOS["AfrDE-EurDE"], simulations=100_000, out=folder / "winner.arrow", **job)
    print(pm.estimate(winner, engine="builtin"))
    print(f"{(time.perf_counter() - start) / 60:.1f} minutes")
