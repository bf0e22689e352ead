"""Mosaics with known local ancestry, written as files that pymethis, FLARE and RFMix all read."""

import subprocess
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

import msprime
import numpy as np
import pandas as pd
from mosaics import Haplotypes, breed

_BASES = 5_000_000


class Source(NamedTuple):
    """A source's share, and the populations that give its panel and its donors. One population may be split."""

    share: float
    panel: str
    donors: str
    most_in_panel: int


SOURCES = {
    "1000G": {"Afr": Source(0.7, "YRI", "YRI", 54), "Eur": Source(0.3, "GBR", "CEU", 91)},
    "HGDP": {
        "Afr": Source(0.4, "Yoruba", "Yoruba", 15),
        "Eur": Source(0.3, "French", "BergamoItalian", 28),
        "Mid": Source(0.3, "Palestinian", "Bedouin", 46),
    },
    "coalescent": {
        "Afr": Source(0.2, "Afr", "Afr", 100),
        "Eur": Source(0.5, "Eur", "Eur", 100),
        "Nat": Source(0.3, "Asia", "Nat", 100),
    },
}


class Case(NamedTuple):
    """`panel` is the most people in a panel, and `switches` the chance of a phase error at a heterozygous site."""

    haplotypes: str
    generations: int
    panel: int
    switches: float
    people: int = 30

    @property
    def name(self) -> str:
        return "-".join(map(str, self))


CASES = [
    Case(haplotypes, generations, panel, has_errors * (0.01 if generations in (15, 100) else 0.02))
    for haplotypes, generations, panel, has_errors in product(SOURCES, (5, 15, 40, 100), (20, 100), (0, 1))
]


def coalescent(seed: int, people: int = 200, megabases: int = 100, sites: int = 12_000) -> Haplotypes:
    """Africans, Europeans, Asians, and Native Americans who split from those Asians 600 generations ago."""
    demography = msprime.Demography()
    for name, size in {"Afr": 14_000, "Eur": 10_000, "Asia": 8000, "Nat": 5000, "East": 1500, "Out": 1900}.items():
        demography.add_population(name=name, initial_size=size)
    demography.add_population(name="root", initial_size=12_000)
    demography.add_population_split(600, derived=["Asia", "Nat"], ancestral="East")
    demography.add_population_parameters_change(600, population="Eur", initial_size=2000)
    demography.add_population_split(920, derived=["Eur", "East"], ancestral="Out")
    demography.add_population_split(2040, derived=["Afr", "Out"], ancestral="root")
    names = ("Afr", "Eur", "Asia", "Nat")
    common = []
    for start in range(0, megabases * 10**6, _BASES):  # independent pieces are far quicker than one chromosome
        options = {"sequence_length": _BASES, "recombination_rate": 1e-8, "random_seed": seed + start}
        trees = msprime.sim_ancestry(dict.fromkeys(names, people), demography=demography, **options)
        trees = msprime.sim_mutations(trees, 2.5e-11 * sites / megabases, model="binary", random_seed=seed + start)
        found = ((start + int(variant.site.position) + 1, variant.genotypes > 0) for variant in trees.variants())
        common += [(position, alleles) for position, alleles in found if 0.05 < alleles.mean() < 0.95]
    chosen = np.sort(np.random.default_rng(seed).permutation(len(common))[:sites])
    positions, alleles = (np.array(column)[chosen] for column in zip(*common, strict=True))
    table = pd.DataFrame({"chromosome": "1", "position": positions, "cM": positions / 1e6})
    return Haplotypes(table, dict(zip(names, np.split(alleles.T, len(names)), strict=True)))


@cache
def haplotypes_of(name: str, data: Path) -> Haplotypes:
    if name == "1000G":
        folder = data / "kg3_chr1_phased"
        return Haplotypes.read(folder / "chr1.vcf.gz", folder / "chr1.b38.gmap.gz").repeated(4)
    if name == "HGDP":
        chart = data / "human_tracts_and_map/genetic_map_b38_100kb.tsv.gz"
        found = Haplotypes.read(data / "mozabite_100k/mozabite_100k.vcf.gz", chart)
        is_kept = pd.factorize(found.sites["chromosome"])[0] < 8
        return Haplotypes(found.sites[is_kept], {n: own[:, is_kept] for n, own in found.populations.items()}).repeated(
            1
        )
    return coalescent(seed=1).repeated(4)


def with_switch_errors(alleles: np.ndarray, chance: float, random: np.random.Generator) -> np.ndarray:
    pairs = alleles.reshape(-1, 2, alleles.shape[1])
    is_error = (pairs[:, 0] != pairs[:, 1]) & (random.random(pairs[:, 0].shape, np.float32) < chance)
    return np.where(np.logical_xor.accumulate(is_error, axis=1)[:, None], pairs[:, ::-1], pairs).reshape(alleles.shape)


def panels_and_donors(
    found: Haplotypes, sources: Mapping[str, Source], panel: int, random: np.random.Generator
) -> tuple[dict[str, np.ndarray], list[np.ndarray]]:
    panels, donors = {}, []
    for name, source in sources.items():
        own, size = found.populations[source.panel], 2 * min(panel, source.most_in_panel)
        own = random.permutation(own.reshape(-1, 2, own.shape[1])).reshape(own.shape)
        panels[name] = own[:size]
        donors.append(own[size:] if source.donors == source.panel else found.populations[source.donors])
    return panels, donors


def write_case(case: Case, data: Path, folder: Path) -> None:
    found, sources = haplotypes_of(case.haplotypes, data), SOURCES[case.haplotypes]
    random = np.random.default_rng(list(case.name.encode()))
    panels, donors = panels_and_donors(found, sources, case.panel, random)
    arrivals = {case.generations: [source.share for source in sources.values()]}
    alleles, truth = breed(found.sites, donors, arrivals, case.people, random)
    write_inputs(folder, found.sites, panels, with_switch_errors(alleles, case.switches, random))
    np.savez_compressed(folder / "truth.npz", truth)


def write_inputs(
    folder: Path, sites: pd.DataFrame, panels: Mapping[str, np.ndarray], admixed: np.ndarray, *, peers: bool = True
) -> None:
    """Write everyone in all.vcf.gz, and for the peers apart in panels.vcf.gz and admixed.vcf.gz."""
    folder.mkdir(parents=True, exist_ok=True)
    groups = {**panels, "Mixed": admixed}
    people = pd.DataFrame([(f"{name}{n}", name) for name, own in groups.items() for n in range(len(own) // 2)])
    plain = {"sep": "\t", "header": False, "index": False}
    people.to_csv(folder / "populations.tsv", **plain)
    people[people[1] != "Mixed"].to_csv(folder / "panels.tsv", **plain)
    sites[["chromosome", "position", "cM"]].to_csv(folder / "rfmix.map", **plain)
    sites.assign(name=".")[["chromosome", "name", "cM", "position"]].to_csv(folder / "plink.map", **plain)
    for file, names in ({"all": groups} | ({"panels": panels, "admixed": ["Mixed"]} if peers else {})).items():
        samples = people[0][people[1].isin(list(names))]
        _write_vcf(folder / f"{file}.vcf.gz", sites, samples, np.vstack([groups[name] for name in names]))


def _write_vcf(path: Path, sites: pd.DataFrame, samples: Sequence[str], alleles: np.ndarray) -> None:
    header = ["##fileformat=VCFv4.2", '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">']
    header += [f"##contig=<ID={name}>" for name in sites["chromosome"].unique()]
    header += ["\t".join(["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *samples]), ""]
    row = np.frombuffer(bytearray(b"\t0|0" * len(samples) + b"\n"), np.uint8)
    with path.open("wb") as file, subprocess.Popen(["bgzip", "-l", "2"], stdin=subprocess.PIPE, stdout=file) as bgzip:
        bgzip.stdin.write("\n".join(header).encode())
        for name, position, own in zip(sites["chromosome"], sites["position"], alleles.T.copy(), strict=True):
            row[1:-1:2] = own.view(np.uint8) + ord("0")
            bgzip.stdin.write(f"{name}\t{position}\t.\tA\tG\t.\tPASS\t.\tGT".encode() + row.tobytes())
    subprocess.run(["tabix", "-f", path], check=True)
