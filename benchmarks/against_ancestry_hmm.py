"""`pymethis ancestry-hmm` against Ancestry_HMM, side by side, on the same files and flags.

    python benchmarks/against_ancestry_hmm.py --original PATH/TO/ancestry_hmm [--bees FOLDER] [--only NAME...]

CPU time and peak memory of whole processes, which read, fit, decode and write posteriors. Ours has its kernels
compiled already. The pool is also timed in process. Without --original, only pymethis is timed.
"""

import argparse
import contextlib
import gzip
import io
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from processes import measure

import pymethis as pm
from pymethis.compat.ancestry_hmm import run_program

CENTIMORGANS = 250
OURS = [sys.executable, "-m", "pymethis", "ancestry-hmm"]
ONE = "-a 2 0.7 0.3 -p 0 100000 0.7 -p 1 -100 0.3"
TWO = "-a 2 0.6 0.4 -p 0 100000 0.6 -p 1 -300 -0.2 -p 1 -30 -0.2"
THREE = "-a 3 0.5 0.3 0.2 -p 0 100000 0.5 -p 1 -150 0.3 -p 2 -30 0.2"
BEES = "-g -a 2 0.62 0.38 -p 0 100000 0.62 -p 1 -100 -0.19 -p 1 -20 -0.19"
# The founding's time and the second source's share, any later pulse, sites, samples, ploidy, depth and flags.
CASES = {
    "one-pulse": ((60, 0.3), None, 200_000, 50, 2, 2, ONE),
    "two-pulses": ((100, 0.25), ("B", 20, 0.2), 20_000, 50, 2, 2, TWO),
    "pool": ((90, 0.375), ("C", 15, 0.2), 1000, 1, 8, 16, THREE),
}


def write_inputs(
    folder: Path, founding: tuple, later: tuple | None, sites: int, samples: int, ploidy: int, depth: int
) -> None:
    random, sources = np.random.default_rng(1), sorted({"A", "B", *(later or "B")[:1]})
    flows = {later[0]: pm.Pulses(pulses=[pm.Pulse(time=later[1], share=later[2])])} if later else {}
    shares = dict.fromkeys(sources, 0) | {"A": 1 - founding[1], "B": founding[1]}
    scenario = pm.Scenario(
        name="x",
        generations=founding[0],
        times="ago",
        size=10_000,
        founding=shares,
        contributions=flows,
        sources=sources,
    )
    positions = np.sort(random.choice(CENTIMORGANS * 10**6, sites, replace=False)) + 1
    tracts = pm.simulate_tracts(scenario, people=samples * ploidy // 2, chromosomes={"1": CENTIMORGANS}, seed=1)
    frequencies = random.beta(0.8, 0.8, (len(sources), sites))
    alleles = (
        random.random((samples * ploidy, sites))
        < frequencies[tracts.origins_at("1", positions / 1e6), np.arange(sites)]
    )
    depths, panels = random.poisson(depth, (samples, sites)), random.binomial(100, frequencies)
    first = random.binomial(depths, 0.01 + 0.98 * alleles.reshape(samples, ploidy, sites).mean(axis=1))
    table = pd.DataFrame(
        np.vstack([positions, *np.stack([panels, 100 - panels], 1), *np.stack([first, depths - first], 1)]).T
    )
    table.insert(1 + 2 * len(sources), "distance", np.diff(positions, prepend=0) * 1e-8)
    table.set_axis(["chr1"] * sites).to_csv(folder / "panel", sep="\t", header=False, float_format="%.6g")
    (folder / "samples").write_text("".join(f"s{number}\t{ploidy}\n" for number in range(samples)))


def run(program: list, folder: Path, flags: str) -> tuple[float, float, str]:
    """CPU seconds, peak MB and the fitted times."""
    usage = measure(*program, "-i", "panel", "-s", "samples", *flags.split(), folder=folder)
    return usage.cpu, usage.megabytes, ", ".join(line.split()[1] for line in usage.printed[3:])


def in_process(folder: Path, flags: str) -> float:
    with contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        for _ in range(2):
            start = time.process_time()
            run_program(["-i", "panel", "-s", "samples", *flags.split(), "--overwrite"])
    return time.process_time() - start


def compare(name: str, original: Path | None, folder: Path, flags: str) -> None:
    run(OURS, folder, flags)
    ours, memory, times = run(OURS, folder, flags)
    alone = in_process(folder, flags)
    print(f"{name}: pymethis {ours:.2f} s ({alone:.3f} in process), {memory:.0f} MB, times {times}", flush=True)
    if original:
        theirs, their_memory, times = run([original.resolve()], folder, flags)
        print(
            f"  Ancestry_HMM {theirs:.1f} s, {their_memory:.0f} MB, times {times}; ratio {theirs / ours:.0f} "
            f"({theirs / alone:.0f} in process), memory {memory / their_memory:.2f}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--original", type=Path)
    parser.add_argument("--bees", type=Path, help="a folder with PR.sample and chr*.panel.gz of the Puerto Rican bees")
    parser.add_argument("--only", nargs="+", default=[*CASES, "scaling"], choices=[*CASES, "scaling", "bees"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for case, (*design, flags) in CASES.items():
            if case in arguments.only:
                write_inputs(folder, *design)
                compare(case, arguments.original, folder, flags)
        if arguments.bees:
            (folder / "panel").write_bytes(
                b"".join(gzip.decompress(p.read_bytes()) for p in sorted(arguments.bees.glob("*.gz")))
            )
            (folder / "samples").write_bytes((arguments.bees / "PR.sample").read_bytes())
            compare("bees", arguments.original, folder, BEES)
        for sites, samples in [(20_000, 48), (200_000, 48), (20_000, 480)] * ("scaling" in arguments.only):
            write_inputs(folder, (60, 0.3), None, sites, samples, 2, 2)
            print(f"{sites:,} sites and {samples} samples: {in_process(folder, ONE):.2f} s in process", flush=True)


if __name__ == "__main__":
    main()
