"""Simulations per CPU second against MetHis, side by side, at the design of its paper.

    python benchmarks/against_methis.py --methis PATH/TO/MetHis

100,000 SNPs, 90/50/89 people, the nine scenarios, like_methis, statistics included. MetHis needs 4 GB of
disk and of memory for its reservoir; its time to load that is subtracted. Ours includes making the reservoir
and writing the table.
"""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from paper_design import LOCI, PEOPLE, SCENARIOS, paper_data, peak_bytes

import pymethis as pm
from pymethis.io.genetic_map import HUMAN

RESERVOIR_HAPLOTYPES = 20_000


def all_evidence() -> tuple[pm.Dataset, pm.TractData]:
    """The same SNPs along the human map, those of its last 181 cM being on X; and the tracts of the same people."""
    data = paper_data().bootstrap(
        LOCI, seed=1, chromosomes={name.replace("X", "last"): cm for name, cm in HUMAN.items()}
    )
    sites, people = data.sites.replace({"chromosome": {"last": "X"}}), data.people.assign(male=False)
    tracts = pm.simulate_tracts(SCENARIOS["AfrDE-EurDE"], people=len(data.names), seed=1)
    return replace(data, sites=sites, people=people), pm.TractData.of(tracts, names=data.names)


def measure_ours(simulations: int, workers: int, like_methis: int) -> None:
    """Runs in a process of its own, so that peak memory is this job's."""
    pm.set_quiet()
    job = {"seed": 1, "like_methis": bool(like_methis), "workers": workers}
    job["like"] = paper_data() if like_methis else all_evidence()
    pm.simulate(SCENARIOS["AfrDE-EurDE"], simulations=1, **job)  # loads the compiled kernels
    with tempfile.TemporaryDirectory() as folder:
        wall, cpu = time.perf_counter(), time.process_time()
        rows = len(pm.simulate(SCENARIOS, simulations=simulations, out=Path(folder, "table.arrow"), **job))
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(json.dumps({"wall": wall / rows, "cpu": cpu / rows, "peak": peak_bytes()}))


def time_ours(simulations: int, workers: int, like_methis: int = 1, **environment: str) -> dict[str, float]:
    call = "import sys, against_methis as b; b.measure_ours(*map(int, sys.argv[1:]))"
    command = [sys.executable, "-c", call, str(simulations), str(workers), str(like_methis)]
    return json.loads(subprocess.check_output(command, cwd=Path(__file__).parent, env=os.environ | environment))


def write_reservoir(path: Path, frequencies: np.ndarray) -> None:
    random = np.random.default_rng(2)
    with path.open("wb") as file:
        for source, shares in enumerate(frequencies.astype(np.float32), 1):
            file.write(b"{\n")
            for number in range(1, RESERVOIR_HAPLOTYPES + 1):
                alleles = (random.random(LOCI, np.float32) < shares).view(np.uint8) + ord("0")
                file.write(b"%d_%d 1 %s\n" % (source, number, alleles.tobytes()))
            file.write(b"}\n")


def methis_seconds(program: Path, folder: Path, name: str, histories: list[np.ndarray], sampling: str) -> float:
    """CPU seconds of one MetHis process. A history has a row of size and two contributions a generation."""
    for number, history in enumerate(histories, 1):
        (folder / name / f"simu_{number}").mkdir(parents=True)
        lines = [f"{g}\t{size:.0f}\t{one:.12g}\t{two:.12g}\n" for g, (size, one, two) in enumerate(history)]
        (folder / name / f"simu_{number}/simu_{number}.par").write_text("g\tNe\tc1\tc2\n" + "".join(lines))
    flags = f"--input-path reservoir.arp --prefix {name} --nb-simul {len(histories)} --nb-snp {LOCI} --max-Ne 1000"
    before = sum(os.times()[2:4])
    subprocess.run([program, *flags.split(), "--sampling", sampling], cwd=folder, check=True, capture_output=True)
    if len(list((folder / name).glob("*/final_sumstats.txt"))) != len(histories):
        sys.exit("MetHis did not write its statistics.")
    return sum(os.times()[2:4]) - before


def time_methis(program: Path, folder: Path) -> float:
    write_reservoir(folder / "reservoir.arp", paper_data().sample.frequencies()[:2])
    drawn = [scenario.histories(scenario.draw(1, seed=1))[0] for scenario in SCENARIOS]
    histories = [np.column_stack([history.sizes, history.contributions]) for history in drawn]
    loading = methis_seconds(program, folder, "loading", [np.array([[10, 0.5, 0.5], [10, 0, 0]])], "3/3/3")
    total = methis_seconds(program, folder, "timed", histories, "{YRI}/{ACB}/{GBR}".format(**PEOPLE))
    return (total - loading) / len(histories)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--methis", type=Path, help="the MetHis program; without it, only pymethis is timed")
    parser.add_argument("--simulations", type=int, default=2000, help="ours, for each scenario")
    arguments = parser.parse_args()
    one, two = (time_ours(arguments.simulations, workers) for workers in (1, 2))
    everything = time_ours(arguments.simulations // 4, 1, like_methis=0)
    others = {"every kind of evidence, one core": everything}
    if platform.machine() == "x86_64":
        others["only AVX2, one core"] = time_ours(
            arguments.simulations // 4, 1, NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES=""
        )
    for label, ours in ({"one core": one, "two cores": two} | others).items():
        print(
            f"pymethis, {label}: {ours['cpu'] * 1e3:.2f} CPU ms a simulation, {1 / ours['wall']:.0f} a second, "
            f"peak {ours['peak'] / 1e6:.0f} MB"
        )
    print(f"two cores over one: {one['wall'] / two['wall']:.2f}", flush=True)
    if arguments.methis:
        with tempfile.TemporaryDirectory() as folder:
            theirs = time_methis(arguments.methis.resolve(), Path(folder))
        print(f"MetHis: {theirs:.1f} CPU s a simulation\nratio per CPU second: {theirs / one['cpu']:,.0f}")
        for label, ours in others.items():
            print(f"{label}: {theirs / ours['cpu']:,.0f}")


if __name__ == "__main__":
    main()
