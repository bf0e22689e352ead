"""What every genotype format is read into, before any site is judged."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

type Markers = Literal["snps", "microsatellites"]
type Sites = pd.DataFrame
type Calls = NDArray[np.int16]
type Counts = NDArray[np.uint16]
type Pairs = NDArray[np.int16]
type KeyPairs = Sequence[tuple[str, str]]

# Codes among the alleles. The first two are cyvcf2's too, and all but the first stand in place of the second allele.
MISSING = -1
NOT_DIPLOID = -2
# GATK 4.2 to 4.5 and GLnexus write a sample without data as 0/0. Such a call is unphased, has a GQ of at most 1, and
# has either no reads in DP and AD or a PL that starts 0,0. Imputed calls may lack reads too, but are phased or sure.
NO_READS = -3
FILTERED = -4  # by the sample's own FT

# The FORMAT keys with the reads of REF and ALT: VarScan's, the standard's one key with both, and freebayes's.
READ_COUNTS = (("RD", "AD"), ("AD", ""), ("RO", "AO"))

METHIS_LENGTHS = ",CN0,CN1"  # how MetHis's list of ALT alleles starts where a call is itself a length
_BLOCK_GENOTYPES = 1 << 22
_SNP_LIKE_SHARE = 0.9


def as_sites(chromosomes: Any, positions: Any, names: Any, alleles: Any = "", passed_filters: Any = True) -> Sites:
    """Calls index a site's `alleles`, which commas separate. Without any, a call is itself a number or a length."""
    texts = {"chromosome": chromosomes, "name": names, "alleles": alleles}
    texts = {key: column.to_pandas() if isinstance(column, pa.Array) else column for key, column in texts.items()}
    return pd.DataFrame(texts | {"position": positions, "passed_filters": passed_filters}, copy=False)


class Block(NamedTuple):
    """Some sites of a file. Each array is (2, sites, people).

    Attributes:
        calls: Each person's two alleles.
        copies: If they were asked for, the copies of the site's first two alleles, at any ploidy.
        pairs: If they were asked for, the values of a pair of FORMAT keys, which are MISSING where a sample has none.
    """

    sites: Sites
    calls: Calls
    copies: Counts | None = None
    pairs: Pairs | None = None


class GenotypeFile:
    """An open file of genotypes.

    Attributes:
        samples: The samples' names.
        populations: For each sample, the names that the file gives its population, the surest first.
        markers: What the file says that they are, or what they seem to be.
        declared_chromosomes: Those that are known before its sites are read.
        has_depths: Whether it declares read counts, or has them at its first site.
        is_in_site_order: Whether it lists sites along chromosomes, each with its own alleles, as dating needs.
    """

    samples: Sequence[str]
    populations: Sequence[Sequence[str]] = ()
    markers: Markers = "snps"
    declared_chromosomes: Sequence[str] = ()
    has_depths = False
    is_in_site_order = True

    def blocks(self, people: Sequence[int], *, counting: bool = False, pairs: KeyPairs = ()) -> Iterator[Block]:
        """The sites in the file's order, for the samples at these indices.

        `counting` adds the `copies`. With it, `pairs` of FORMAT keys, such as READ_COUNTS, add the values of the first
        pair that each record has.
        """
        for sites, calls in self._diploid_blocks(people):
            yield Block(sites, calls, _copies_in(calls) if counting else None)

    def _diploid_blocks(self, people: Sequence[int]) -> Iterator[tuple[Sites, Calls]]:
        """The sites and calls of a format that holds only diploid genotypes."""
        raise NotImplementedError


def _copies_in(calls: Calls) -> Counts:
    copies = np.empty(calls.shape, np.uint16)
    for allele, out in enumerate(copies):
        np.add(calls[0] == allele, calls[1] == allele, out=out, dtype=np.uint16)
    return copies


def block_length(people: int) -> int:
    return min(max(_BLOCK_GENOTYPES // max(people, 1), 64), 16_384)


def allele_extremes(calls: Calls) -> tuple[Calls, Calls, NDArray[np.bool_]]:
    """Each site's lowest and highest allele, both negative if it has none, and whether it has a third."""
    high = np.maximum(*calls).max(axis=1)
    low = np.minimum(*calls.view(np.uint16)).min(axis=1).view(np.int16)  # unsigned, the codes sort last
    has_third = np.zeros(len(high), bool)
    wide = np.flatnonzero(high - low > 1)
    has_third[wide] = ((calls[:, wide] > low[wide, None]) & (calls[:, wide] < high[wide, None])).any(axis=(0, 2))
    return low, high, has_third


class CallTable(GenotypeFile):
    """A file that lists people and not sites, and so is held whole. It does not say what its markers are."""

    is_in_site_order = False

    def __init__(
        self, samples: Sequence[str], populations: Sequence[Sequence[str]], sites: Sites, calls: Calls
    ) -> None:
        self.samples, self.populations, self._sites, self._calls = samples, populations, sites, calls
        has_third = allele_extremes(calls)[2]
        if not sites["alleles"].iloc[0] and (~has_third).mean() < _SNP_LIKE_SHARE:
            self.markers = "microsatellites"

    def _diploid_blocks(self, people: Sequence[int]) -> Iterator[tuple[Sites, Calls]]:
        step = block_length(len(people))
        for start in range(0, len(self._sites), step):
            yield self._sites[start : start + step], self._calls[:, start : start + step].take(people, axis=2)


def unplaced_sites(names: Sequence[str]) -> Sites:
    return as_sites("", 0, names)
