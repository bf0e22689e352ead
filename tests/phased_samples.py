"""Phased genotypes with known local ancestry: mosaics of haplotypes from msprime, and files of them."""

from functools import cache

import msprime
import numpy as np
from helpers import vcf_text, write_populations

BASES, RATE = 20_000_000, 4e-8


@cache
def source_haplotypes():
    """The positions of one chromosome's SNPs, and (sources, haplotypes, sites) alleles."""
    demography = msprime.Demography()
    for name in ("A", "B", "C", "root"):
        demography.add_population(name=name, initial_size=700)
    demography.add_population_split(350, derived=list("ABC"), ancestral="root")
    options = {"sequence_length": BASES, "recombination_rate": RATE, "random_seed": 1}
    trees = msprime.sim_ancestry(dict.fromkeys("ABC", 200), demography=demography, **options)
    trees = msprime.sim_mutations(trees, 8e-9, model="binary", random_seed=1)
    alleles = trees.genotype_matrix().T > 0
    is_common = np.abs(alleles.mean(axis=0) - 0.5) < 0.45
    return trees.sites_position[is_common].astype(int) + 1, alleles[:, is_common].reshape(3, 400, -1)


class Sample:
    """`groups` has (people, 2, sites) alleles by population, and `truth` the sources of those of MIX."""

    def __init__(self, shares=(0.6, 0.4), generations=10, people=20, panel=20, chromosomes=("1", "2"), seed=1):
        positions, sources = source_haplotypes()
        self.random, self.sources = np.random.default_rng(seed), list("ABC"[: len(shares)])
        self.chromosomes, self.positions = np.repeat(chromosomes, len(positions)), np.tile(positions, len(chromosomes))
        pools = np.tile(sources, len(chromosomes))
        self.groups = {name: pools[n, : 2 * panel].reshape(panel, 2, -1).copy() for n, name in enumerate(self.sources)}
        gaps = np.diff(self.positions, prepend=BASES)
        is_new = self.random.random((people, 2, len(gaps))) < np.where(gaps < 0, 1, generations * RATE * gaps)
        tracts = is_new.ravel().cumsum().reshape(is_new.shape) - 1
        self.truth = self.random.choice(len(shares), is_new.sum(), p=shares)[tracts]
        donors = self.random.integers(320, 400, is_new.sum())[tracts]
        self.groups["MIX"] = pools[self.truth, donors, np.arange(len(gaps))]

    def switch_phase(self, chance):
        alleles = self.groups["MIX"]
        is_error = (alleles[:, 0] != alleles[:, 1]) & (self.random.random(alleles[:, 0].shape) < chance)
        self.groups["MIX"] = np.where(np.logical_xor.accumulate(is_error, axis=1)[:, None], alleles[:, ::-1], alleles)

    @property
    def names(self):
        return [f"{name.lower()}{number}" for name, own in self.groups.items() for number in range(len(own))]

    def calls(self, separator="|"):
        """(sites, people) text."""
        alleles = np.concatenate(list(self.groups.values()))
        return np.array([f"{one}{separator}{other}" for one in "01" for other in "01"])[
            2 * alleles[:, 0] + alleles[:, 1]
        ].T

    def write(self, folder, calls=None):
        """Write data.vcf and pops.tsv, and return the arguments that paint them."""
        calls = (self.calls() if calls is None else calls).tolist()
        records = [
            (*site, "A", "G", ".", row) for *site, row in zip(self.chromosomes, self.positions, calls, strict=True)
        ]
        (folder / "data.vcf").write_text(vcf_text(self.names, records), encoding="utf-8")
        write_populations(folder / "pops.tsv", self.names, [name for name, own in self.groups.items() for _ in own])
        groups = {"populations": folder / "pops.tsv", "admixed": "MIX", "sources": self.sources}
        return {"source": folder / "data.vcf", "rate": RATE} | groups

    def called(self, tracts):
        """The (people, 2, sites) sources that a table of tracts gives; -1 where it has none."""
        found = np.full(self.truth.shape, -1)
        for row in tracts.itertuples():
            sites = (
                (self.chromosomes == str(row.chromosome)) & (self.positions > row.start) & (self.positions <= row.end)
            )
            found[int(row.sample.removeprefix("mix")), row.haplotype, sites] = self.sources.index(row.ancestry)
        return found

    def miscalled(self, painting):
        return np.mean(np.sort(self.called(painting.tracts()), axis=1) != np.sort(self.truth, axis=1))
