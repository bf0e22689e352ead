"""Sources given as the samples of a tree sequence, such as msprime makes."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np

from pymethis.errors import PymethisError
from pymethis.sources.reservoir import Reservoir

_SITES_AT_ONCE = 1024


def sampled_populations(trees: Any) -> dict[str, int]:
    """The populations that have samples, by name."""
    names = {p.id: p.metadata.get("name") if isinstance(p.metadata, dict) else None for p in trees.populations()}
    return {name or str(number): number for number, name in names.items() if len(trees.samples(number))}


def from_trees(trees: Any, origin: str, populations: Mapping[str, int], motif: int | None) -> Reservoir:
    """Its SNPs that have two alleles among these samples, or its microsatellites if the alleles are repeat counts."""
    nodes = [trees.samples(number) for number in populations.values()]
    ends = np.cumsum(list(map(len, nodes)))[:-1]
    if not trees.num_sites:
        raise PymethisError(f"{origin} has no mutations. Add them with msprime.sim_mutations.")
    variants = trees.variants(samples=np.concatenate(nodes), copy=False)
    states = {site.ancestral_state for site in islice(trees.sites(), _SITES_AT_ONCE)}
    if all(map(str.isdecimal, states)) and not states <= {"0", "1"}:
        unit = motif or 1
        repeats = [np.array(v.alleles, np.int16)[v.genotypes] for v in variants if not v.has_missing_data]
        return Reservoir.of_lengths(
            origin, dict(zip(populations, np.split(unit * np.array(repeats).T, ends), strict=True)), unit
        )

    def is_snp(genotypes: Any) -> bool:
        return genotypes.min() >= 0 and np.count_nonzero(np.bincount(genotypes)) == 2

    alleles = (v.genotypes == v.genotypes.max() for v in variants if is_snp(v.genotypes))
    blocks, loci = [], 0
    while block := list(islice(alleles, _SITES_AT_ONCE)):
        blocks.append(np.packbits(block, axis=0, bitorder="little").T)
        loci += len(block)
    if not loci:
        raise PymethisError(f"{origin} has no site with two alleles in these populations. Add mutations.")
    packed = np.split(np.hstack(blocks), ends)
    return Reservoir.of_snps(origin, {name: list(rows) for name, rows in zip(populations, packed, strict=True)}, loci)
