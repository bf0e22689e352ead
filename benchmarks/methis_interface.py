"""`pymethis methis` against MetHis, side by side, on the same folder and reservoir.

    python benchmarks/methis_interface.py --methis PATH/TO/MetHis --microsat PATH/TO/MetHis_microsat

CPU time a simulation, with statistics and files, and without each program's time to start and load. 90/50/89
people, 20 generations of 1,000 with decreasing contributions, and --like-methis. MetHis_microsat needs vcftools,
bgzip, R, and an asd that takes many alleles; the time of those counts as its own.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from against_methis import write_reservoir
from paper_design import LOCI, paper_data

import pymethis as pm

MICROSATELLITES = 15
FALLING = "default/Dec/default/default"


def write_lengths(path: Path) -> None:
    """Lengths under 100, as MetHis needs."""
    random = np.random.default_rng(1)
    with path.open("w") as file:
        for source in (1, 2):
            frequencies = random.dirichlet([0.7] * 10, MICROSATELLITES)
            lengths = np.array([40 + 2 * random.choice(10, 20_000, p=shares) for shares in frequencies]).T
            rows = (f"{source}_{n} 1 {' '.join(map(str, row))}\n" for n, row in enumerate(lengths, 1))
            file.writelines(["{\n", *rows, "}\n"])


def seconds(program: list[str | Path], folder: Path, loci: int, simulations: int) -> float:
    design = {"generations": 20, "size": "1000/Con/1000-1000", "contributions": (FALLING, FALLING)}
    pm.methis_params(folder / "p", simulations=simulations, seed=1, overwrite=True, **design)
    flags = f"--input-path x.arp --prefix p --nb-simul {simulations} --nb-snp {loci} --sampling 90/50/89"
    flags += " --max-Ne 1000" * (loci != MICROSATELLITES)
    before = sum(os.times()[2:4])
    subprocess.run([*program, *flags.split()], cwd=folder, check=True, capture_output=True)
    spent = sum(os.times()[2:4]) - before
    if np.isnan(pm.read_methis(folder / "p").frame[["Fst.s1.s2", "mean.adm.props"]]).all().any():
        sys.exit(f"{program[0]} did not compute its statistics.")
    return spent


def compare(label: str, methis: Path, folder: Path, loci: int, theirs: int, ours: int) -> None:
    times = []
    pymethis = [sys.executable, "-m", "pymethis", "methis", "--like-methis"]
    seconds(pymethis, folder, loci, 1)  # compiles the kernels
    for program, count in (([methis.resolve()], theirs), (pymethis, ours)):
        first = seconds(program, folder, loci, 1)
        times += [(seconds(program, folder, loci, 1 + count) - first) / count, first]
    print(
        f"{label}: MetHis {times[0]:.2f} s, pymethis {1e3 * times[2]:.2f} ms, ratio {times[0] / times[2]:,.0f}; "
        f"a process with one simulation takes {times[1]:.1f} s and {times[3]:.1f} s",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--methis", type=Path, help="the MetHis program")
    parser.add_argument("--microsat", type=Path, help="the MetHis_microsat program, beside its R_codes")
    arguments = parser.parse_args()
    pm.set_quiet()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if arguments.microsat:
            write_lengths(folder / "x.arp")
            shutil.copytree(arguments.microsat.with_name("R_codes"), folder / "R_codes")
            compare(f"{MICROSATELLITES} microsatellites", arguments.microsat, folder, MICROSATELLITES, 30, 10_000)
        if arguments.methis:
            write_reservoir(folder / "x.arp", paper_data().sample.frequencies()[:2])
            compare(f"{LOCI:,} SNPs", arguments.methis, folder, LOCI, 3, 3000)


if __name__ == "__main__":
    main()
