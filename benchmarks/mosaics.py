"""Mosaics of real or simulated haplotypes, with a known history, for the benchmarks of dating and painting.

A plain Wright-Fisher pedigree is followed back to its founders, and each of their haplotypes is a donor's. Donors are
never in the panels. Nothing here uses pymethis's own simulator.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msprime
import numba
import numpy as np
import pandas as pd

import pymethis as pm
from pymethis.io.formats.vcf import VcfFile


@dataclass
class Haplotypes:
    """Phased SNPs: each site's `chromosome`, `position` and `cM`; and by population, (haplotypes, sites) alleles."""

    sites: pd.DataFrame
    populations: Mapping[str, np.ndarray]

    @classmethod
    def read(cls, vcf: Path, genetic_map: Path | None, rate: float = 1.2e-8) -> Haplotypes:
        """From a phased VCF with populations.tsv beside it. Sites with a minor frequency under 1% are left out."""
        file = VcfFile(vcf)
        blocks = list(file.blocks(range(len(file.samples))))
        calls = np.concatenate([block.calls for block in blocks], axis=1).transpose(1, 2, 0) == 1
        sites = pd.concat([block.sites for block in blocks], ignore_index=True)[["chromosome", "position"]]
        names = pd.read_csv(vcf.with_name("populations.tsv"), sep="\t", header=None, index_col=0)[1][file.samples]
        sites["cM"] = 100 * rate * sites["position"]
        if genetic_map:
            chart = pm.read_genetic_map(genetic_map)
            sites["cM"] = sites.groupby("chromosome")["position"].transform(
                lambda own: chart.centimorgans(own.name, own)
            )
        is_kept = sites["cM"].notna() & ~sites.duplicated() & (np.abs(calls.mean(axis=(1, 2)) - 0.5) < 0.49)
        by_name = {name: calls[is_kept][:, names == name].reshape(is_kept.sum(), -1).T for name in names.unique()}
        return cls(sites[is_kept].reset_index(drop=True), by_name)

    @classmethod
    def simulate(cls, seed: int, stand_in_fst: float, centimorgans: int = 40) -> Haplotypes:
        """From msprime's coalescent: sources A and B at an Fst near 0.15, and stand-ins a and b that drifted apart."""
        demography, size = msprime.Demography(), 5000
        for name in ("A", "B", "a", "b", "Aa", "Bb", "root"):
            demography.add_population(name=name, initial_size=size)
        for pair in ("Aa", "Bb"):
            demography.add_population_split(max(2 * size * stand_in_fst, 1), derived=list(pair), ancestral=pair)
        demography.add_population_split(1800, derived=["Aa", "Bb"], ancestral="root")
        samples, bases = {"A": 150, "B": 150, "a": 50, "b": 50}, centimorgans * 10**6
        trees = msprime.sim_ancestry(
            samples, demography=demography, sequence_length=bases, recombination_rate=1e-8, random_seed=seed
        )
        trees = msprime.sim_mutations(trees, 2e-9, model="binary", random_seed=seed)
        alleles = trees.genotype_matrix() > 0
        is_kept = np.abs(alleles.mean(axis=1) - 0.5) < 0.45
        positions = trees.sites_position[is_kept].astype(int) + 1
        parts = np.split(alleles[is_kept].T, 2 * np.cumsum(list(samples.values()))[:-1])
        sites = pd.DataFrame({"chromosome": "1", "position": positions, "cM": positions / 1e6})
        return cls(sites, dict(zip(samples, parts, strict=True)))

    def repeated(self, times: int) -> Haplotypes:
        """A longer genome, of that many copies of each chromosome."""
        numbers = pd.factorize(self.sites["chromosome"])[0] + 1
        sites = pd.concat([self.sites.assign(chromosome=numbers + copy * numbers.max()) for copy in range(times)])
        return Haplotypes(
            sites.reset_index(drop=True), {name: np.tile(own, times) for name, own in self.populations.items()}
        )

    def thinned(self, step: int) -> Haplotypes:
        return replace(
            self,
            sites=self.sites[::step].reset_index(drop=True),
            populations={n: own[:, ::step] for n, own in self.populations.items()},
        )


def breed(
    sites: pd.DataFrame,
    donors: Sequence[np.ndarray],
    arrivals: Mapping[int, Sequence[float]],
    people: int,
    random: np.random.Generator,
    size: int = 2000,
) -> tuple[np.ndarray, np.ndarray]:
    """The (haplotypes, sites) alleles of `people` of an admixed population, and the source of each allele.

    `arrivals` maps generations ago to the fractions of that generation's haplotypes that came from each source. The
    oldest founds the population. A pulse T generations ago has been through T meioses, as pymethis counts it.
    """
    oldest = max(arrivals)
    parents = random.integers(size, size=(oldest, 2 * size))
    donor_of, source_of = np.full((2, oldest + 1, 2 * size), -1)
    firsts = np.cumsum([0, *map(len, donors)])
    for time, shares in arrivals.items():
        sources = np.searchsorted(np.cumsum(shares) + 1e-12, random.random(2 * size))
        is_new = sources < len(donors)
        source_of[time, is_new], sources = sources[is_new], sources[is_new]
        donor_of[time, is_new] = random.integers(firsts[sources], firsts[sources + 1])
    pool, sample, rows = np.vstack(donors), np.arange(2 * people), []
    for _, own in sites.groupby("chromosome", sort=False):
        morgans = (own["cM"] - own["cM"].iloc[0]).to_numpy() / 100
        rows.append(_trace(parents, donor_of, sample, morgans, random))
    chosen = np.hstack(rows)
    return np.take_along_axis(pool, chosen, axis=0), (
        np.searchsorted(firsts, np.arange(len(pool)), "right") - 1
    ).astype(np.int8)[chosen]


@numba.njit(cache=True)
def _trace(parents, donor_of, sample, morgans, random):
    """(haplotypes, sites) donors on one chromosome. A piece is a haplotype, its range of sites, and its holder."""
    out = np.empty((len(sample), len(morgans)), np.int16)
    pieces = [(haplotype, 0, len(morgans), sample[haplotype]) for haplotype in range(len(sample))]
    crossovers, counts = np.empty((parents.shape[1], 64), np.int64), np.empty(parents.shape[1], np.int64)
    strands = np.empty(parents.shape[1], np.int64)
    for time in range(len(donor_of)):
        counts[:], earlier = -1, pieces[:0]
        for haplotype, start, end, holder in pieces:
            if donor_of[time, holder] >= 0:
                out[haplotype, start:end] = donor_of[time, holder]
                continue
            if counts[holder] < 0:
                counts[holder], strands[holder], place = 0, random.random() < 0.5, random.standard_exponential()
                while place < morgans[-1] and counts[holder] < 64:
                    crossovers[holder, counts[holder]] = np.searchsorted(morgans, place)
                    counts[holder], place = counts[holder] + 1, place + random.standard_exponential()
            strand = strands[holder]
            for site in crossovers[holder, : counts[holder]]:
                if site >= end:
                    break
                if site > start:
                    earlier.append((haplotype, start, site, 2 * parents[time, holder] + strand))
                    start = site
                strand ^= 1
            earlier.append((haplotype, start, end, 2 * parents[time, holder] + strand))
        pieces = earlier
    return out


def drifted(
    sites: pd.DataFrame, haplotypes: np.ndarray, fst: float, people: int, random: np.random.Generator
) -> np.ndarray:
    """Descendants of these haplotypes, after 40 generations in a population so small that it lies `fst` from them."""
    return breed(sites, [haplotypes], {40: [1]}, people, random, size=round(40 / (4 * fst)))[0]


def write_eigenstrat(prefix: Path, sites: pd.DataFrame, groups: Mapping[str, np.ndarray]) -> None:
    """Write each group's haplotypes as diploids, which pymethis, DATES and ALDER all read."""
    alleles = np.vstack(list(groups.values())).view(np.uint8)
    text = np.pad((alleles[::2] + alleles[1::2]).T + ord("0"), ((0, 0), (0, 1)), constant_values=ord("\n"))
    Path(f"{prefix}.geno").write_bytes(text.tobytes())
    names = [f"{name}{number} U {name}\n" for name, own in groups.items() for number in range(len(own) // 2)]
    Path(f"{prefix}.ind").write_text("".join(names))
    columns = zip(
        sites["chromosome"].tolist(), (sites["cM"] / 100 + 1e-3).tolist(), sites["position"].tolist(), strict=True
    )
    Path(f"{prefix}.snp").write_text(
        "".join(f"s{n} {name} {at:.7f} {base} A G\n" for n, (name, at, base) in enumerate(columns))
    )
