"""The files on which `features.py` times each feature: small ones, and ones about ten times the usual size."""

import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
from against_ancestry_hmm import write_inputs
from bed_reader import open_bed, to_bed

import pymethis as pm
from pymethis.io.genetic_map import HUMAN

SIZES = {
    "small": {"snps": 10_000, "lengths": (30, 240), "knots": 30_000, "people": 20, "rows": 1000, "folders": 100},
    "large": {
        "snps": 1_000_000,
        "lengths": (3000, 2400),
        "knots": 3_000_000,
        "people": 1000,
        "rows": 100_000,
        "folders": 10_000,
    },
}
AUTOSOMES = {name: length for name, length in HUMAN.items() if name != "X"}
GROUPS = {"admixed": "ACB", "sources": {"Afr": "YRI", "Eur": "GBR"}}
PARAMS = {"generations": 20, "size": "1000/Con/1000-1000", "contributions": ("default/Dec/default/default",) * 2}


def write_all(folder: Path, size: str) -> None:
    sizes, random = SIZES[size], np.random.default_rng(1)
    pm.write_example(folder)
    write_table(folder, sizes["rows"])
    write_snps(folder, sizes["snps"], random)
    write_lengths(folder, *sizes["lengths"], random)
    write_map(folder, sizes["knots"])
    write_tracts(folder, sizes["people"])
    write_inputs(folder, (60, 0.3), None, sizes["snps"] // 2, 50, 2, 2)
    write_methis(folder, sizes["folders"], random)


def places(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Chromosomes and positions, spread evenly at 1 cM/Mb."""
    lengths = np.array(list(AUTOSOMES.values())) * 1e6
    along = np.linspace(1, lengths.sum() - 1, count)
    numbers = lengths.cumsum().searchsorted(along)
    return numbers + 1, (along - (lengths.cumsum() - lengths)[numbers]).astype(int) + 1


def write_table(folder: Path, rows: int) -> None:
    data = pm.read_genotypes(folder / "genotypes.bed", populations=folder / "populations.tsv", **GROUPS)
    data = data.subsample(people=dict.fromkeys(data.groups, 25), loci=1000, seed=1)
    catalog = pm.catalog("fortes-lima-2021", size=200)
    job = {"like": data, "seed": 1, "like_methis": True}
    table = pm.simulate(catalog, simulations=rows, out=folder / "reference.arrow", **job)
    pm.simulate(catalog["AfrDE-EurDE"], simulations=10 * rows, out=folder / "winner.arrow", reuse=table, **job)
    table.frame[:: 1 + rows // 50_000].to_csv(folder / "reference.csv", index=False, float_format="%.6g")
    pm.summarize(data, like_methis=True).to_frame().T.to_csv(folder / "observed.csv", index=False)


def write_snps(folder: Path, sites: int, random: np.random.Generator) -> None:
    """The example's 343 people, at new places. The sources are shuffled in each copy of a SNP, to unlink those."""
    example = open_bed(folder / "genotypes.bed")
    names, dosages = example.iid, example.read(dtype="int8")
    groups = pd.read_csv(folder / "populations.tsv", sep="\t").groupby("population").indices
    copies = []
    for _ in range(-(-sites // dosages.shape[1])):
        copies.append(dosages.copy())
        for people in (groups["YRI"], groups["GBR"]):
            copies[-1][people] = random.permuted(dosages[people], axis=0)
    dosages, (chromosomes, positions) = np.asfortranarray(np.hstack(copies)[:, :sites]), places(sites)
    to_bed(folder / "snps.bed", dosages, {"iid": names, "chromosome": chromosomes, "bp_position": positions})
    header = '##fileformat=VCFv4.2\n##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">\n'
    header += "".join(f"##contig=<ID={name}>\n" for name in AUTOSOMES)
    header += "\t".join(["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *names]) + "\n"
    calls = np.array([b"\t0/0", b"\t0/1", b"\t1/1"])
    with (folder / "snps.vcf.gz").open("wb") as file, subprocess.Popen("bgzip", stdin=-1, stdout=file) as bgzip:
        bgzip.stdin.write(header.encode())
        for chromosome, position, own in zip(chromosomes.tolist(), positions.tolist(), dosages.T, strict=True):
            bgzip.stdin.write(b"%d\t%d\t.\tA\tG\t.\t.\t.\tGT%s\n" % (chromosome, position, calls[own].tobytes()))
    study = (folder / "study.toml").read_text()
    (folder / "snps.toml").write_text(study.replace("genotypes.bed", "snps.bed") + f"max_loci = {sites}\n")


def write_lengths(folder: Path, loci: int, people: int, random: np.random.Generator) -> None:
    alleles = (100 + 2 * random.binomial(10, np.repeat([0.3, 0.7, 0.5], people // 3), (2, loci, people))).T
    genepop, structure = ["Title", *(f"L{locus}" for locus in range(loci))], []
    for person, own in enumerate(alleles):
        genepop += ["Pop"] * (person % (people // 3) == 0)
        genepop.append(f"p{person}, " + " ".join(map(str, own @ [1000, 1])))
        structure += [f"p{person} {1 + 3 * person // people} " + " ".join(map(str, side)) for side in own.T]
    (folder / "lengths.gen").write_text("\n".join(genepop) + "\n")
    (folder / "lengths.str").write_text("\n".join(structure) + "\n")


def write_map(folder: Path, knots: int) -> None:
    chromosomes, positions = places(knots)
    columns = {"Chromosome": chromosomes, "Position(bp)": positions, "Rate(cM/Mb)": 1.0, "Map(cM)": positions / 1e6}
    pd.DataFrame(columns).to_csv(folder / "map.txt", sep="\t", index=False)


def write_tracts(folder: Path, people: int) -> None:
    """As a BED file for each haplotype, and as RFMix's windows of 0.2 cM."""
    scenario = pm.Scenario(name="x", generations=12, size=5000, founding={"Afr": 0.7, "Eur": 0.3})
    tracts = pm.simulate_tracts(scenario, people=people, chromosomes=AUTOSOMES, seed=1)
    frame = tracts.to_frame()
    frame[["first", "last"]] = (frame[["start", "end"]] * 1e6).astype(int)
    for name in ("beds", "rfmix"):
        (folder / name).mkdir()
    for (person, side), own in frame.groupby(["person", "haplotype"]):
        columns = own[["chromosome", "first", "last", "source", "start", "end"]]
        columns.to_csv(folder / f"beds/p{person}_{'AB'[side]}.bed", sep="\t", header=False, index=False)
    for chromosome, length in AUTOSOMES.items():
        edges = np.arange(0, length, 0.2).round(2)
        windows = {"#chm": chromosome, "spos": (edges[:-1] * 1e6).astype(int), "epos": (edges[1:] * 1e6).astype(int)}
        windows |= {"sgpos": edges[:-1], "egpos": edges[1:], "n snps": 50}
        calls = tracts.origins_at(chromosome, edges[:-1])
        windows |= {f"p{number // 2}.{number % 2}": own for number, own in enumerate(calls)}
        text = pd.DataFrame(windows).to_csv(sep="\t", index=False)
        (folder / f"rfmix/chr{chromosome}.msp.tsv").write_text(f"#Subpopulation order/codes: Afr=0\tEur=1\n{text}")


def write_methis(folder: Path, simulations: int, random: np.random.Generator) -> None:
    with (folder / "reservoir.arp").open("wb") as file:
        for source, shares in enumerate(random.beta(0.6, 0.6, (2, 10_000)), 1):
            rows = (random.random((2000, 10_000)) < shares).view(np.uint8) + ord("0")
            file.write(b"{\n" + b"".join(b"%d_%d 1 %s\n" % (source, n, row.tobytes()) for n, row in enumerate(rows)))
            file.write(b"}\n")
    pm.methis_params(folder / "methis", simulations=simulations, seed=1, **PARAMS)
    numbers = range(1, simulations + 1)
    pm.methis_simulate(folder / "reservoir.arp", prefix=folder / "methis", simulations=numbers, loci=10_000, seed=1)
