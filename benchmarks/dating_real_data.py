"""Dates of real Moroccans, Mozabites, bees and foxes beside DATES and ALDER, and the CPU time of each program.

    python benchmarks/dating_real_data.py DATA --dates PROGRAM --alder PROGRAM

DATA has the folders moroccan, mozabite_100k, bee_pr_ahmm, fox_ahmm and kg3_chr1_phased. The bees and foxes come as
panel files, so the peers get made-up source people with the panels' frequencies, which is all that they use of them.
"""

import argparse
import resource
import sys
import tempfile
import time
import warnings
from pathlib import Path

import dating_peers
import numpy as np
import pandas as pd
from mosaics import Haplotypes, breed, write_eigenstrat
from processes import measure

import pymethis as pm


def of_haplotypes(found: Haplotypes, groups: dict[str, list[str]], folder: Path) -> pm.AlleleCounts:
    sites = found.sites.assign(chromosome=pd.factorize(found.sites["chromosome"])[0] + 1)
    pooled = {group: np.vstack([found.populations[name] for name in names]) for group, names in groups.items()}
    write_eigenstrat(folder / "x", sites, pooled)
    return pm.read_allele_counts(folder / "x.geno", admixed="M", sources=["A", "B"])


def of_panel(data: pm.AlleleCounts, folder: Path) -> pm.AlleleCounts:
    """Each sample is one random allele a site, where all have one."""
    random, rows = np.random.default_rng(1), np.flatnonzero(data.counts.any(axis=2).all(axis=1))
    numbers = np.repeat(np.arange(len(data.chromosomes)) + 1, [len(own) for own in data.chromosomes.values()])
    sites = pd.DataFrame({"chromosome": numbers, "position": data.positions, "cM": 100 * data.morgans}).iloc[rows]
    shares = (data.panels[rows, :, 0] / data.panels[rows].sum(axis=2)).T
    groups = {
        name: random.permuted(np.arange(0.5, 60)[:, None] < 60 * own, axis=0)
        for name, own in zip("AB", shares, strict=True)
    }
    counts = data.counts[rows].T
    groups["M"] = (random.random(counts.shape[1:]) * counts.sum(axis=0) < counts[0]).repeat(2, axis=0)
    write_eigenstrat(folder / "x", sites, groups)
    return data


def datasets(root: Path, folder: Path):
    """Yield each name and its counts, having written the same data for the peers."""
    found = Haplotypes.read(root / "moroccan/moroccan.vcf.gz", root / "moroccan/plink.map.gz")
    groups = {"A": ["Yoruba", "Mandenka"], "B": ["French", "English"], "M": ["Moroccan"]}
    yield "Moroccans", of_haplotypes(found, groups, folder)
    found = Haplotypes.read(root / "mozabite_100k/mozabite_100k.vcf.gz", None)
    of_haplotypes(found, {"A": ["Yoruba"], "B": ["French"], "M": ["Mozabite"]}, folder)
    yield "Mozabites", pm.read_allele_counts(folder / "x.geno", admixed="M", sources=["A", "B"], rate=1.2e-8)
    bees = sorted(root.glob("bee_pr_ahmm/*.gz"))
    yield "Bees", of_panel(pm.read_panel(bees, samples=root / "bee_pr_ahmm/PR.sample", genotypes=True), folder)
    for sample in sorted(root.glob("fox_ahmm/S19*.txt")):
        panel = next(root.glob(f"fox_ahmm/*{sample.name}.gz"))
        yield f"Fox {sample.stem}", of_panel(pm.read_panel(panel, samples=sample), folder)


def spans(frame: pd.DataFrame) -> str:
    rows = frame.dropna(subset="time").itertuples()
    return " and ".join(f"{row.time:.1f} ({row.time_lower:.1f} to {row.time_upper:.1f})" for row in rows) or "no date"


def compare(options: argparse.Namespace, folder: Path) -> None:
    for name, counts in datasets(options.data, folder):
        dating = pm.choose_pulses(counts).dating
        found = {"default": spans(dating.to_frame()), "flow": dating.flows}
        found |= {"fails": dating.check and dating.check.fails, "decay": spans(pm.date_by_decay(counts).to_frame())}
        found["likelihood"] = spans(pm.date_pulses(counts, method="likelihood", bootstrap=0).to_frame()).split()[0]
        found["DATES"] = np.round(dating_peers.dates(options.dates, folder, len(counts.chromosomes)), 1)
        if len(counts.samples) >= 4:
            found["ALDER"] = np.round(dating_peers.alder(options.alder, folder), 1)
        print(f"{name}:", "; ".join(f"{key} {value}" for key, value in found.items()), flush=True)


def children_cpu() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def time_programs(options: argparse.Namespace, folder: Path) -> None:
    chr1 = options.data / "kg3_chr1_phased"
    found = Haplotypes.read(chr1 / "chr1.vcf.gz", chr1 / "chr1.b38.gmap.gz").repeated(12)
    own, random = found.populations, np.random.default_rng(1)
    for people in (10, 50, 200):
        admixed = breed(found.sites, [own["YRI"][108:], own["GBR"]], {40: [0.3, 0.7]}, people, random, 20_000)[0]
        write_eigenstrat(folder / "x", found.sites, {"A": own["YRI"][:108], "B": own["CEU"], "M": admixed})
        flags = ["--admixed", "M", "--sources", "A", "B", "--out", "out", "--overwrite", "--workers", "1"]
        seconds = {
            "date": measure(Path(sys.executable).with_name("pymethis"), "date", "x.geno", *flags, folder=folder).cpu
        }
        start = time.process_time()
        counts = pm.read_allele_counts(folder / "x.geno", admixed="M", sources=["A", "B"])
        seconds["read_allele_counts"], start = time.process_time() - start, time.process_time()
        pm.date_by_decay(counts).to_frame()
        seconds["date_by_decay"], start = time.process_time() - start, children_cpu()
        dating_peers.dates(options.dates, folder, 12)
        seconds["DATES"], start = children_cpu() - start, children_cpu()
        dating_peers.alder(options.alder, folder)
        seconds["ALDER"] = children_cpu() - start
        print(f"{people} people, CPU seconds:", "; ".join(f"{key} {value:.2f}" for key, value in seconds.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    for name in ("--dates", "--alder"):
        parser.add_argument(name, type=Path, required=True)
    parser.add_argument("--only", choices=["dates", "times"])
    options = parser.parse_args()
    warnings.simplefilter("ignore", pm.PymethisWarning)
    pm.set_quiet()
    with tempfile.TemporaryDirectory() as folder:
        if options.only != "times":
            compare(options, Path(folder))
        if options.only != "dates":
            time_programs(options, Path(folder))


if __name__ == "__main__":
    main()
