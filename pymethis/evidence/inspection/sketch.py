"""A random subset of a file's autosomal SNPs, with everyone's calls and reads: enough to judge the people by."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.arrays import Values
from pymethis.evidence.genotypes.genome import Genome
from pymethis.evidence.genotypes.sites import judge_plain_snps
from pymethis.io.chromosomes import Karyotype
from pymethis.io.formats.calls import Block, Counts, Pairs
from pymethis.streams import generator

_CELLS, _FEWEST_SITES, _MOST_SITES = 8_000_000, 10_000, 40_000
_SLACK = 1.5  # the sites in memory are thinned once they outnumber those wanted by this factor


def sketch_size(people: int) -> int:
    return min(max(_CELLS // people, _FEWEST_SITES), _MOST_SITES)


@dataclass(frozen=True, eq=False)
class Sketch:
    """The data of the first look.

    Attributes:
        file: The name of the file that they came from.
        people: Each person's `name`, `population` and `group`, sorted by group: the sources, then the admixed.
        sites: Each site's `chromosome` and `position`. A microsatellite is a site for each of its alleles.
        copies: (2, sites, people) called copies of the two alleles.
        reads: The same for reads, negative where a person has no count; or None if the file has none.
        genome: What is known of genetic distances.
        are_snps: False for microsatellites.
    """

    file: str
    people: pd.DataFrame
    sites: pd.DataFrame
    copies: Counts
    reads: Pairs | None
    genome: Genome
    are_snps: bool = True

    @cached_property
    def chromosomes(self) -> NDArray[np.intp]:
        """Each site's chromosome, numbered in order of appearance."""
        return pd.factorize(self.sites["chromosome"])[0]

    @cached_property
    def centimorgans(self) -> Values:
        """Each site's genetic position, which is only a guess without a map; NaN if it is on no whole chromosome."""
        return self.genome.rough_centimorgans(self.sites) if self.are_snps else np.full(len(self.sites), np.nan)

    @property
    def is_placed(self) -> bool:
        """Whether most sites lie on whole chromosomes, so that linkage can be seen."""
        return bool(np.isfinite(self.centimorgans).mean() > 0.5)

    def in_order(self) -> Sketch:
        """The same, sorted by position within each chromosome."""
        order = np.lexsort((self.sites["position"], self.chromosomes))
        if (np.diff(order) > 0).all():
            return self
        sites, reads = self.sites.iloc[order], None if self.reads is None else self.reads.take(order, axis=1)
        return replace(self, sites=sites.reset_index(drop=True), copies=self.copies.take(order, axis=1), reads=reads)


class _Held(NamedTuple):
    """Sites in memory, each with a random key. `counts` is the copies, followed by any reads."""

    sites: pd.DataFrame
    counts: NDArray[np.int16]
    keys: Values


class SketchCollector:
    """Takes a file's blocks, and keeps a random subset of the SNPs that vary."""

    def __init__(self, file: str, people: pd.DataFrame, karyotype: Karyotype, genome: Genome, seed: int) -> None:
        self._file, self._people, self._karyotype, self._genome = file, people, karyotype, genome
        self._random, self._highest_key, self._held = generator(seed, "sketch"), 1.0, list[_Held]()
        self._wanted = sketch_size(len(people))

    def add(self, block: Block) -> None:
        keys = self._random.random(len(block.sites))
        if not len(rows := np.flatnonzero(keys < self._highest_key)):
            return
        assert block.copies is not None
        arrays = [block.copies.view(np.int16), *([] if block.pairs is None else [block.pairs])]
        sites, counts = block.sites.iloc[rows], np.concatenate([array.take(rows, axis=1) for array in arrays])
        varies = (counts.max(axis=2) > 0).reshape(-1, 2, len(rows)).any(axis=0).all(axis=0)
        kept = np.flatnonzero(varies & judge_plain_snps(sites, self._karyotype).is_usable)
        self._held.append(_Held(sites[["chromosome", "position"]].iloc[kept], counts[:, kept], keys[rows[kept]]))
        if sum(len(held.keys) for held in self._held) > _SLACK * self._wanted:
            self._held = [_lowest(self._held, self._wanted)]
            self._highest_key = self._held[0].keys.max()

    def sketch(self) -> Sketch | None:
        """The sketch, or None if no SNP varies."""
        if not any(len(held.keys) for held in self._held):
            return None
        (sites, counts, _), self._held = _lowest(self._held, self._wanted), []
        copies, reads = counts[:2].view(np.uint16), counts[2:] if len(counts) > 2 else None
        return Sketch(self._file, self._people, sites.reset_index(drop=True), copies, reads, self._genome).in_order()


def _lowest(held: Sequence[_Held], count: int) -> _Held:
    """Join the held blocks, and keep the `count` sites with the lowest keys."""
    sites, counts, keys = zip(*held, strict=True)
    rows = np.sort(np.concatenate(keys).argsort()[:count])
    return _Held(pd.concat(sites).iloc[rows], np.concatenate(counts, 1).take(rows, 1), np.concatenate(keys)[rows])
