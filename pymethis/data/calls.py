"""What every genotype format is read into, before any site is judged."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pymethis.errors import PymethisError

Markers = Literal["snps", "microsatellites"]
Calls = NDArray[np.int16]
Counts = NDArray[np.uint16]

# Codes among the alleles. They are cyvcf2's too.
MISSING = -1
NOT_DIPLOID = -2  # in place of the second allele

_BLOCK_GENOTYPES = 1 << 20
_SNP_LIKE_SHARE = 0.9


class Site(NamedTuple):
    """Calls index `alleles`; where there are none, a call is itself the allele's number or length."""

    chromosome: str
    position: int
    name: str
    alleles: tuple[str, ...] = ()
    passed_filters: bool = True


class GenotypeFile:
    """`populations` has, for each sample, the names that the file gives its population, the surest first."""

    samples: Sequence[str]
    populations: Sequence[Sequence[str]] = ()
    markers: Markers = "snps"
    has_depths = False

    def blocks(self, people: Sequence[int]) -> Iterator[tuple[list[Site], Calls]]:
        """Sites in the file's order, with (2, sites, people) calls of the samples at these indices."""
        raise NotImplementedError

    def count_blocks(
        self, people: Sequence[int], *, with_depths: bool
    ) -> Iterator[tuple[list[Site], Counts, Counts | None]]:
        """The same as (sites, people, 2) copies of the first two alleles, at any ploidy; and their reads, if asked."""
        for sites, calls in self.blocks(people):
            yield sites, np.stack([(calls == allele).sum(axis=0, dtype=np.uint16) for allele in range(2)], axis=2), None


def block_length(people: int) -> int:
    return min(max(_BLOCK_GENOTYPES // max(people, 1), 64), 4096)


def allele_extremes(calls: Calls) -> tuple[Calls, Calls, NDArray[np.bool_]]:
    """Each site's lowest and highest allele, both negative if it has none, and whether it has a third."""
    high = calls.max(axis=(0, 2))
    low = calls.view(np.uint16).min(axis=(0, 2)).view(np.int16)  # unsigned, the codes sort last
    has_third = np.zeros(len(high), bool)
    wide = np.flatnonzero(high - low > 1)
    has_third[wide] = ((calls[:, wide] > low[wide, None]) & (calls[:, wide] < high[wide, None])).any(axis=(0, 2))
    return low, high, has_third


class CallTable(GenotypeFile):
    """A file that lists people and not sites, and so is held whole. It does not say what its markers are."""

    def __init__(
        self, samples: Sequence[str], populations: Sequence[Sequence[str]], sites: list[Site], calls: Calls
    ) -> None:
        self.samples, self.populations, self._sites, self._calls = samples, populations, sites, calls
        has_third = allele_extremes(calls)[2]
        if not sites[0].alleles and (~has_third).mean() < _SNP_LIKE_SHARE:
            self.markers = "microsatellites"

    def count_blocks(
        self, people: Sequence[int], *, with_depths: bool
    ) -> Iterator[tuple[list[Site], Counts, Counts | None]]:
        raise PymethisError(
            "Local ancestry needs sites in order along chromosomes: give a VCF, BCF, .bed or .pgen file."
        )

    def blocks(self, people: Sequence[int]) -> Iterator[tuple[list[Site], Calls]]:
        step = block_length(len(people))
        for start in range(0, len(self._sites), step):
            yield self._sites[start : start + step], self._calls[:, start : start + step].take(people, axis=2)


def unplaced_sites(names: Sequence[str]) -> list[Site]:
    return [Site("", 0, name) for name in names]
