"""Samples that pymethis did not make: msprime passes genomes down a plain pedigree, to be seen as real ones are."""

from dataclasses import dataclass, replace
from pathlib import Path

import msprime
import numpy as np
import tskit


def random_pedigree(random, people, generations, size=2000, selfing=0):
    """(rows, 2) parents, or -1 for a founder, and each row's generations ago. The first rows are the sample."""
    parents, times, count, rows = [], [], people, people
    for time in range(generations):
        couples = random.integers(size, size=(count, 2))
        is_selfed = random.random(count) < selfing
        couples[is_selfed, 1] = couples[is_selfed, 0]
        chosen, numbers = np.unique(couples, return_inverse=True)
        parents.append(rows + numbers)
        times += [time] * count
        count, rows = len(chosen), rows + len(chosen)
    return np.vstack([*parents, np.full((count, 2), -1)]), np.array(times + [generations] * count)


@dataclass
class World:
    """Sources A, B and so on that drifted apart by `fst`, with SNPs on chromosomes of equal length."""

    random: np.random.Generator
    sites: int = 6000
    chromosomes: int = 12
    morgans: float = 1.0
    bases: int = 10**8
    fst: float = 0.2
    sources: int = 2

    def __post_init__(self):
        ancestral = self.random.beta(0.7, 0.7, self.sites).clip(0.03, 0.97)
        self.frequencies = np.array([self.drifted(ancestral, self.fst) for _ in range(self.sources)])
        self.positions = np.sort(self.random.choice(self.chromosomes * self.bases, self.sites, replace=False))

    def drifted(self, frequencies, fst):
        return self.random.beta(frequencies * (1 / fst - 1) + 1e-9, (1 - frequencies) * (1 / fst - 1) + 1e-9)

    def unrelated(self, frequencies, people):
        """(people, 2, sites) alleles."""
        return self.random.random((people, 2, self.sites)) < frequencies

    def descend(self, parents, times, people, origins):
        """The alleles of a pedigree's first `people`. `origins` is (rows, 2), the founders' haplotypes' sources."""
        tables = tskit.TableCollection(self.chromosomes * self.bases)
        tables.time_units = "generations"
        tables.populations.metadata_schema = tskit.MetadataSchema.permissive_json()
        tables.populations.add_row({"name": "all", "description": ""})
        rows = np.arange(len(parents), dtype=np.int32)
        offsets = np.arange(0, parents.size + 1, 2, dtype=np.uint64)
        tables.individuals.set_columns(
            np.zeros(len(rows), np.uint32), parents=parents.ravel().astype(np.int32), parents_offset=offsets
        )
        flags = (rows < people).astype(np.uint32).repeat(2)
        tables.nodes.set_columns(flags, times.repeat(2).astype(float), np.zeros(parents.size, np.int32), rows.repeat(2))
        starts = np.arange(self.chromosomes + 1) * self.bases
        ends = np.sort([*starts, *starts[1:-1] - 1])
        rates = msprime.RateMap(position=ends, rate=np.resize([self.morgans / self.bases, np.log(2)], len(ends) - 1))
        seed = self.random.integers(1, 2**31)
        trees = msprime.sim_ancestry(
            initial_state=tables, model="fixed_pedigree", recombination_rate=rates, random_seed=seed
        )
        founders = np.flatnonzero(parents.ravel() < 0)
        links, holders = (
            trees.tables.link_ancestors(range(2 * people), founders),
            np.zeros((2 * people, self.sites), int),
        )
        bounds = self.positions.searchsorted([links.left, links.right]).T
        for child, parent, (start, end) in zip(links.child, links.parent, bounds, strict=True):
            holders[child, start:end] = parent
        # Where all lineages meet within the pedigree, msprime follows them no further, and any founder will do.
        holders[holders == 0] = founders[0]
        used, holders = np.unique(holders, return_inverse=True)
        stock = self.random.random((len(used), self.sites), np.float32) < self.frequencies[origins.ravel()[used]]
        return stock[holders, np.arange(self.sites)].reshape(people, 2, -1)

    def pulse(self, people, generations, share=0.3, size=2000, selfing=0):
        """A population that is `share` A, and whose ancestry has been through `generations` meioses."""
        parents, times = random_pedigree(self.random, people, generations, size, selfing)
        return self.descend(parents, times, people, (self.random.random(parents.shape) >= share).astype(int))

    def cross(self, *families):
        """A person for each nested pair of parents. 0 is anyone of the first source, and "0a" one of them by name."""
        parents, times, origins, named = [None] * len(families), [0] * len(families), [0] * len(families), {}

        def add(family, time, row=None):
            if isinstance(family, str) and family in named:
                return named[family]
            if row is None:
                row = len(parents)
                for column in (parents, times, origins):
                    column.append(0)
            times[row] = 20 if not isinstance(family, tuple) else time
            if isinstance(family, tuple):
                parents[row] = [add(parent, time + 1) for parent in family]
            else:
                parents[row], origins[row], named[family] = [-1, -1], int(str(family)[0]), row
            return row

        for row, family in enumerate(families):
            add(family, 0, row)
        return self.descend(np.array(parents), np.array(times), len(families), np.repeat(origins, 2))

    def panels(self, people=25):
        return {name: Seen(self.unrelated(own, people)) for name, own in zip("ABCD", self.frequencies, strict=False)}

    def write(self, folder, groups, *, contigs=None):
        """Write data.vcf and pops.tsv, and return the arguments that read them. A group is a `Seen` or a list of them.

        `contigs` cuts the genome into that many.
        """
        parts = [(name, part) for name, own in groups.items() for part in (own if isinstance(own, list) else [own])]
        populations = [name for name, part in parts for _ in part.alleles]
        names = [f"{name}{populations[:row].count(name)}" for row, name in enumerate(populations)]
        keys = ["GT", *(key for key in ("AD", "PL") if any(part.key == key for _, part in parts))]
        cells = np.vstack([part.cells(self.random, keys) for _, part in parts]).T
        numbers, positions = np.divmod(self.positions, self.chromosomes * self.bases // (contigs or self.chromosomes))
        lines = ["##fileformat=VCFv4.2", "\t".join(["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *names])]
        lines += [
            f"{'contig' * bool(contigs)}{number + 1}\t{position + 1}\t.\tA\tG\t.\t.\t.\t{':'.join(keys)}\t"
            + "\t".join(row)
            for number, position, row in zip(numbers, positions, cells.tolist(), strict=True)
        ]
        Path(folder, "data.vcf").write_text("\n".join(lines) + "\n")
        Path(folder, "pops.tsv").write_text(
            "".join(f"{name}\t{own}\n" for name, own in zip(names, populations, strict=True))
        )
        sources = [name for name in groups if name != "M"]
        return Path(folder, "data.vcf"), {"populations": Path(folder, "pops.tsv"), "admixed": "M", "sources": sources}


@dataclass
class Seen:
    """(people, ploidy, sites) alleles, shown in a file as calls (GT), or with reads (AD) or likelihoods (PL)."""

    alleles: np.ndarray
    key: str = "GT"
    depth: float = 0
    missing: float = 0

    def merged(self, ploidy):
        """Polyploids or pools, each made of several of the diploids."""
        return replace(self, alleles=self.alleles.reshape(-1, ploidy, self.alleles.shape[2]))

    def pseudo_haploid(self, random, missing=0.3):
        is_first = random.random(self.alleles[:, 0].shape) < 0.5
        one = np.where(is_first, self.alleles[:, 0], self.alleles[:, 1])
        return Seen(np.stack([one, one], axis=1), missing=missing)

    def reads(self, random):
        """Counts of both alleles, and the three log10 likelihoods. Reads are of qualities from 15 to 40."""
        fractions = self.alleles.mean(axis=1)
        counts, logs = np.zeros((2, *fractions.shape), int), np.zeros((3, *fractions.shape))
        for quality, weight in ((15, 0.1), (25, 0.3), (37, 0.6)):
            depths, error = random.poisson(self.depth * weight, fractions.shape), 10 ** (-quality / 10) / 3
            second = random.binomial(depths, error + fractions * (1 - 2 * error))
            counts += [depths - second, second]
            logs += [second * np.log10(p) + (depths - second) * np.log10(1 - p) for p in (error, 0.5, 1 - error)]
        return counts, logs - logs.max(axis=0)

    def cells(self, random, keys):
        dosages, ploidy = self.alleles.sum(axis=1), self.alleles.shape[1]
        if self.key == "GT":
            calls = np.array(["/".join("0" * (ploidy - n) + "1" * n) for n in range(ploidy + 1)] + ["./."])
            return calls[np.where(random.random(dosages.shape) < self.missing, -1, dosages)]
        counts, logs = self.reads(random)
        calls = np.array(["0/0", "0/1", "1/1", "./."])[np.where(counts.any(axis=0), logs.argmax(axis=0), -1)]
        first, *others = np.arange(256).astype("U3")[
            (counts if self.key == "AD" else (-10 * logs).round().astype(int)).clip(0, 255)
        ]
        cells = calls + ":." * (keys.index(self.key) - 1) + ":" + first
        for other in others:
            cells = cells + "," + other
        return cells
