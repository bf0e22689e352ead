"""Times `pymethis paint` and FLARE as whole processes on one thread, and shows how our cost grows.

FLARE's time is its default run. Ours includes the report, the posteriors and both programs' formats.
"""

import argparse
import os
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from mosaics import breed
from painting_cases import SOURCES, coalescent, haplotypes_of, panels_and_donors, with_switch_errors, write_inputs
from painting_peers import run_flare
from processes import Usage, measure


class Job(NamedTuple):
    """`panel` is the people in each of three panels, and `sites` those on each of the chromosomes of 100 cM."""

    people: int
    panel: int
    sites: int
    chromosomes: int


JOBS = {
    "small": None,  # 50 mosaics of 1000 Genomes haplotypes at 53,000 sites, with panels of 54 and 91
    "medium": Job(200, 100, 25_000, 4),
    "7 x panels": Job(200, 667, 25_000, 4),
    "large": Job(1000, 667, 25_000, 20),
}


def write_job(job: Job | None, data: Path, folder: Path, *, peers: bool) -> None:
    random, sources = np.random.default_rng(1), SOURCES["coalescent" if job else "1000G"]
    found = (
        coalescent(2, job.panel + 100, sites=job.sites).repeated(job.chromosomes)
        if job
        else haplotypes_of("1000G", data)
    )
    sources = {name: own._replace(most_in_panel=job.panel) if job else own for name, own in sources.items()}
    panels, donors = panels_and_donors(found, sources, job.panel if job else 100, random)
    arrivals = {15: [own.share for own in sources.values()]}
    parts = (breed(found.sites, donors, arrivals, 50, random)[0] for _ in range(job.people // 50 if job else 1))
    admixed = np.vstack([with_switch_errors(own, 0.01, random) for own in parts])
    write_inputs(folder, found.sites, panels, admixed, peers=peers)


def paint(folder: Path, sources: list[str]) -> Usage:
    flags = ("--populations", "populations.tsv", "--admixed", "Mixed", "--sources", *sources, "--map", "plink.map")
    command = (sys.executable, "-m", "pymethis", "paint", "all.vcf.gz", *flags, "--workers", "1")
    return measure(*command, "--out", "painted", "--overwrite", folder=folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    parser.add_argument("--data", type=Path, required=True, help="the folder of kg3_chr1_phased")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--flare", type=Path, help="its jar, to time it on the first two jobs")
    options = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    for name in options.jobs:
        folder, has_peer = options.work / name.replace(" ", "-"), name in ("small", "medium")
        if not (folder / "all.vcf.gz.tbi").exists():
            write_job(JOBS[name], options.data, folder, peers=has_peer)
        sources = list(SOURCES["coalescent" if JOBS[name] else "1000G"])
        ours = [paint(folder, sources) for _ in range(2 * has_peer)][1:]  # the first may compile
        flare = run_flare(options.flare, folder, "flare") if options.flare and has_peer else None
        ours += [paint(folder, sources)]
        seconds = np.mean([own.cpu for own in ours])
        beside = (
            f"; FLARE {flare.cpu:.0f} s and {flare.megabytes:.0f} MB; {flare.cpu / seconds:.1f} times" if flare else ""
        )
        print(f"{name}: {seconds:.1f} s and {ours[-1].megabytes:.0f} MB{beside}", flush=True)


if __name__ == "__main__":
    main()
