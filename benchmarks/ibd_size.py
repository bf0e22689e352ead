"""The error of the admixed population's size with and without IBD segments, on msprime's genomes and hap-ibd's calls.

    python benchmarks/ibd_size.py --hap-ibd PATH/TO/hap-ibd.jar

Each population was founded 15 generations ago. Its genomes are searched as they are, and again with errors of phase
and genotype. The founding's date and proportions are estimated along with the size.
"""

import argparse
import subprocess
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import msprime
import numpy as np
import pandas as pd

import pymethis as pm

CHROMOSOMES, CENTIMORGANS, SITES, PEOPLE, PANEL = 10, 100, 10_000, 60, 30
SIZES = np.geomspace(500, 30_000, 12).round().astype(int)
SWITCHES_A_CM, GENOTYPE_ERROR = 0.05, 2e-4
NAMES = [f"{group}{n}" for group, count in {"A": PANEL, "B": PANEL, "MIX": PEOPLE}.items() for n in range(count)]
POSITIONS = 1 + np.arange(SITES) * (CENTIMORGANS * 10**6 // SITES)
SCENARIO = pm.Scenario(name="pulse", generations=[5, 30], size=pm.LogUniform(300, 50_000), sources=["A", "B"])


def simulate_genomes(frequencies: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """(chromosomes, sites, haplotypes) of both panels and each size's sample. Alleles are drawn 300 generations ago.

    All chromosomes go down one pedigree, so that relatives are related on all of them.
    """
    demography, samples = msprime.Demography(), {"A": PANEL, "B": PANEL}
    demography.add_population(name="A", initial_size=20_000)
    demography.add_population(name="B", initial_size=10_000)
    for size in SIZES:
        samples[name := f"MIX{size}"] = PEOPLE
        demography.add_population(name=name, initial_size=size)
        demography.add_admixture(15.5, derived=name, ancestral=["A", "B"], proportions=[0.7, 0.3])
    length = CENTIMORGANS * 10**6
    ends = np.sort([*np.arange(CHROMOSOMES + 1) * length, *np.arange(1, CHROMOSOMES) * length - 1])
    trees = msprime.sim_ancestry(
        samples,
        demography=demography,
        model=[msprime.DiscreteTimeWrightFisher(duration=20), msprime.StandardCoalescent()],
        recombination_rate=msprime.RateMap(position=ends, rate=np.resize([1e-8, np.log(2)], len(ends) - 1)),
        end_time=300,
        random_seed=random.integers(1, 2**31),
    )
    alleles = np.empty((CHROMOSOMES, SITES, trees.num_samples), bool)
    tree, sources = trees.first(), trees.nodes_population
    for chromosome, site in np.ndindex(CHROMOSOMES, SITES):
        tree.seek(chromosome * length + POSITIONS[site])
        nodes = trees.samples()
        while ((parents := tree.parent_array[nodes]) >= 0).any():
            nodes = np.where(parents >= 0, parents, nodes)
        roots, which = np.unique(nodes, return_inverse=True)
        alleles[chromosome, site] = (random.random(len(roots)) < frequencies[chromosome, sources[roots], site])[which]
    return alleles


def with_errors(haplotypes: np.ndarray, random: np.random.Generator) -> np.ndarray:
    pairs = haplotypes.reshape(CHROMOSOMES, SITES, -1, 2).copy()
    is_swapped = (random.random(pairs.shape[:3]) < SWITCHES_A_CM * CENTIMORGANS / SITES).cumsum(axis=1) % 2 == 1
    pairs[is_swapped] = pairs[is_swapped][:, ::-1]
    return (pairs ^ (random.random(pairs.shape) < GENOTYPE_ERROR)).reshape(haplotypes.shape)


def observe(haplotypes: np.ndarray, hap_ibd: Path) -> tuple[pm.Dataset, pm.IbdData]:
    """From (chromosomes, sites, haplotypes) alleles, by way of a phased VCF."""
    with Path("x.vcf").open("wb") as file:
        header = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"]
        file.write("\t".join(["##fileformat=VCFv4.2\n" + header[0], *header[1:], *NAMES]).encode() + b"\n")
        for number, alleles in enumerate(haplotypes, 1):
            calls = np.array([b"\t0|0", b"\t0|1", b"\t1|0", b"\t1|1"])[2 * alleles[:, ::2] + alleles[:, 1::2]]
            for position, row in zip(POSITIONS, calls, strict=True):
                file.write(b"%d\t%d\t.\tA\tG\t.\t.\t.\tGT%s\n" % (number, position, row.tobytes()))
    program = ["java", "-cp", hap_ibd, "hapibd.HapIbdMain"]
    subprocess.run([*program, "gt=x.vcf", "map=x.map", "out=x"], check=True, capture_output=True)
    shared = {"populations": "populations.tsv", "admixed": "MIX", "genetic_map": "x.map"}
    genotypes = pm.read_genotypes("x.vcf", sources=["A", "B"], **shared).subsample(loci=10_000, seed=1)
    return genotypes, pm.read_ibd("x.ibd.gz", chromosomes=range(1, CHROMOSOMES + 1), min_length=4, **shared)


def summary(truth: np.ndarray, median: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> dict[str, float]:
    errors = np.log(median / truth)
    return {
        "typical factor of error": np.exp(np.sqrt(np.mean(errors**2))),
        "median over truth": np.exp(errors.mean()),
        "upper over lower": np.exp(np.log(upper / lower).mean()),
        "coverage": np.mean((lower <= truth) & (truth <= upper)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--hap-ibd", required=True, type=lambda name: Path(name).resolve())
    parser.add_argument("--simulations", type=int, default=10_000)
    arguments, random = parser.parse_args(), np.random.default_rng(1)
    pm.set_quiet()
    ancestral = random.uniform(0.1, 0.9, (CHROMOSOMES, 1, SITES)).repeat(2, axis=1)
    frequencies = random.beta(6 * ancestral, 6 * (1 - ancestral))
    panels, samples = np.split(simulate_genomes(frequencies, random), [4 * PANEL], axis=2)
    observed: dict[str, list[dict[str, float]]] = {"hap-ibd": [], "hap-ibd, with errors": []}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        ends = [(number, position) for number in range(1, CHROMOSOMES + 1) for position in POSITIONS[[0, -1]]]
        Path("x.map").write_text("".join(f"{number} . {position / 1e6} {position}\n" for number, position in ends))
        Path("populations.tsv").write_text("".join(f"{name}\t{name.rstrip('0123456789')}\n" for name in NAMES))
        for exact in np.split(samples, len(SIZES), axis=2):
            for rows, admixed in zip(observed.values(), (exact, with_errors(exact, random)), strict=True):
                data = observe(np.concatenate([panels, admixed], axis=2), arguments.hap_ibd)
                rows.append(dict(pm.summarize(data)))
    for like in (data[0], data):
        pm.simulate(SCENARIO, like=like, simulations=1, seed=1)
        start = time.process_time()
        table = pm.simulate(SCENARIO, like=like, simulations=arguments.simulations if like is data else 1000, seed=1)
        milliseconds = 1000 * (time.process_time() - start) / len(table)
        print(f"{len(table.statistics)} statistics: {milliseconds:.1f} ms a simulation")
    without = [name for name in table.default_statistics if name not in table.statistics_in("ibd")]
    results = {}
    for evidence, statistics in {"SNPs": without, "IBD": "ibd", "SNPs and IBD": "default"}.items():
        networks = pm.train_networks(table, statistics=statistics)
        held_out = networks.validate()
        frames = held_out.truth, held_out.median, held_out.lower, held_out.upper
        results[evidence, "our simulations"] = summary(*(frame["size.people"].to_numpy() for frame in frames))
        for name, rows in observed.items():
            found = pd.DataFrame([networks.estimate(row).to_frame().loc["size.people"] for row in rows])
            results[evidence, name] = summary(SIZES, *found[["median", "lower", "upper"]].to_numpy().T)
    print(pd.DataFrame(results).T.to_string(float_format="%.2f"))


if __name__ == "__main__":
    main()
