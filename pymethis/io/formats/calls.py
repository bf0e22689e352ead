"""The interface of genotype readers, and the blocks of sites and calls that they yield, before any filtering."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from pymethis.io.genetic_map import GeneticMap

type Markers = Literal["snps", "microsatellites"]
type Sites = pd.DataFrame
type Calls = NDArray[np.int16]
type Counts = NDArray[np.uint16]
type Pairs = NDArray[np.int16]
type KeyPairs = Sequence[tuple[str, str]]

# Negative codes that replace alleles in a call. cyvcf2 uses the same values for MISSING and NOT_DIPLOID. MISSING may
# replace either allele; the other codes replace only the second.
MISSING = -1
NOT_DIPLOID = -2
# GATK 4.2 to 4.5 and GLnexus write a sample without data as 0/0. Such a call is unphased, has a GQ of at most 1, and
# has either no reads in DP and AD or a PL that starts 0,0. Imputed calls may lack reads too, but are phased or have a
# higher GQ.
NO_READS = -3
FILTERED = -4  # the call failed the sample's own filter, FORMAT/FT
UNPHASED = -5  # a heterozygote of unknown phase, where haplotypes were asked for

# Pairs of FORMAT keys that count the reads of REF and ALT: VarScan's, the standard AD (which holds both), freebayes's.
READ_COUNTS = (("RD", "AD"), ("AD", ""), ("RO", "AO"))

METHIS_LENGTHS = ",CN0,CN1"  # the start of ALT in MetHis's microsatellite VCFs, where a call is itself a length
_BLOCK_GENOTYPES = 1 << 22
_SNP_LIKE_SHARE = 0.9


def as_sites(chromosomes: Any, positions: Any, names: Any, alleles: Any = "", passed_filters: Any = True) -> Sites:
    """Build a table of sites.

    A site's `alleles` are separated by commas, and its calls are indices into them. If `alleles` is empty, a call is
    the allele itself: a number or a microsatellite's length.
    """
    texts = {"chromosome": chromosomes, "name": names, "alleles": alleles}
    texts = {key: column.to_pandas() if isinstance(column, pa.Array) else column for key, column in texts.items()}
    return pd.DataFrame(texts | {"position": positions, "passed_filters": passed_filters}, copy=False)


class Block(NamedTuple):
    """Consecutive sites of a file, with their calls. Each array is (2, sites, people).

    Attributes:
        calls: Each person's two alleles.
        copies: If requested, each person's number of copies of the site's first two alleles, at any ploidy.
        pairs: If requested, the values of a pair of FORMAT keys; MISSING where a sample has none. Likelihoods (PL or
            GL) take the place of absent ones, as the reads that would give them.
    """

    sites: Sites
    calls: Calls
    copies: Counts | None = None
    pairs: Pairs | None = None


class GenotypeFile:
    """An open file of genotypes.

    Attributes:
        samples: The samples' names.
        populations: For each sample, the names by which the file may mean its population, the most reliable first.
        markers: Whether the loci are SNPs or microsatellites, as the file states or its alleles suggest.
        declared_chromosomes: The chromosomes that the header lists, which are known before any site is read.
        has_depths: Whether the file declares read counts or likelihoods, or has them at its first site.
        is_unnamed: Whether `samples` only numbers them, so that a populations file may name them in order.
        is_in_site_order: Whether it lists sites along chromosomes, each with its own alleles, as dating needs.
        can_hold_phase: Whether its format can say which haplotype has which allele.
    """

    samples: Sequence[str]
    populations: Sequence[Sequence[str]] = ()
    markers: Markers = "snps"
    declared_chromosomes: Sequence[str] = ()
    has_depths = False
    is_unnamed = False
    is_in_site_order = True
    can_hold_phase = False

    def blocks(self, people: Sequence[int], *, counting: bool = False, pairs: KeyPairs = ()) -> Iterator[Block]:
        """Yield blocks of sites in the file's order, for the samples whose indices are in `people`.

        `counting` fills `Block.copies`. `pairs` needs `counting`, and lists pairs of FORMAT keys, such as READ_COUNTS;
        the first pair that a record has fills `Block.pairs`.
        """
        for sites, calls in self._diploid_blocks(people):
            yield Block(sites, calls, _copies_in(calls) if counting else None)

    def phased_blocks(self, people: Sequence[int]) -> Iterator[Block]:
        """As `blocks`, with each call's alleles in the order of the haplotypes. This needs `can_hold_phase`."""
        raise NotImplementedError

    def own_map(self) -> GeneticMap | None:
        """The genetic map that the file itself holds, if its format has a dependable one."""
        return None

    def _diploid_blocks(self, people: Sequence[int]) -> Iterator[tuple[Sites, Calls]]:
        """Yield blocks of sites and calls. A format with only diploid genotypes overrides this instead of `blocks`."""
        raise NotImplementedError


def blank_unphased(first: Calls, second: Calls, is_phased: NDArray[np.bool_]) -> None:
    """Replace the alleles of heterozygotes that are not phased with MISSING and UNPHASED."""
    is_unphased = (first != second) & (np.minimum(first, second) >= 0) & ~is_phased
    first[is_unphased], second[is_unphased] = MISSING, UNPHASED


def _copies_in(calls: Calls) -> Counts:
    copies = np.empty(calls.shape, np.uint16)
    for allele, out in enumerate(copies):
        np.add(calls[0] == allele, calls[1] == allele, out=out, dtype=np.uint16)
    return copies


def block_length(people: int) -> int:
    """Return how many sites to read at a time, so that a block holds a few million genotypes at most."""
    return min(max(_BLOCK_GENOTYPES // max(people, 1), 64), 16_384)


def allele_extremes(calls: Calls) -> tuple[Calls, Calls, NDArray[np.bool_]]:
    """Return each site's lowest and highest allele (negative if it has no calls), and whether it has a third."""
    high = np.maximum(*calls).max(axis=1)
    low = np.minimum(*calls.view(np.uint16)).min(axis=1).view(np.int16)  # as unsigned, negative codes sort last
    has_third = np.zeros(len(high), bool)
    wide = np.flatnonzero(high - low > 1)
    has_third[wide] = ((calls[:, wide] > low[wide, None]) & (calls[:, wide] < high[wide, None])).any(axis=(0, 2))
    return low, high, has_third


class CallTable(GenotypeFile):
    """The genotypes of a file with a row for each person rather than each site, which must be held in memory whole.

    Such files do not state their kind of marker. Numeric alleles are taken for microsatellites if more than a tenth of
    the loci have three or more.
    """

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
    """Build a table of sites that have names but no chromosomes or positions."""
    return as_sites("", 0, names)
