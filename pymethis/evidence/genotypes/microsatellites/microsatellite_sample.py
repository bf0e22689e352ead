"""Microsatellite genotypes, observed or simulated."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from pymethis.errors import PymethisError
from pymethis.evidence.genotypes.snps.snp_sample import CHUNK_LOCI, CHUNK_WORDS, SnpSample
from pymethis.io.formats.calls import Markers
from pymethis.kernels.jit import inline, kernel

_LONGEST_USUAL_MOTIF = 6
_ON_LADDER = 0.7  # a motif fits if this fraction of the other alleles differ from the commonest by whole repeats


class Alleles(NamedTuple):
    """A sample recoded with one biallelic column for each allele, in order of locus and length.

    Attributes:
        dosages: Each person's copies of each allele.
        loci: The index of each allele's locus.
        lengths: Each allele's length.
    """

    dosages: SnpSample
    loci: NDArray[np.int32]
    lengths: NDArray[np.int16]


@dataclass(frozen=True, eq=False)
class MicrosatelliteSample:
    """Diploid microsatellite genotypes of each source's people, in order, and then of the admixed people.

    Attributes:
        lengths: (people, loci, 2) allele lengths. Both are -1 in a missing genotype.
        sizes: The number of people in each group, the admixed population last.
        motifs: The length of each locus's repeat, in bases.
    """

    lengths: NDArray[np.int16]
    sizes: tuple[int, ...]
    motifs: NDArray[np.int64]
    markers: ClassVar[Markers] = "microsatellites"
    noun: ClassVar[str] = "microsatellites"

    @property
    def loci(self) -> int:
        return self.lengths.shape[1]

    @property
    def genotypes(self) -> NDArray[np.int16]:
        return self.lengths

    def dosages(self, people: slice = slice(None)) -> NoReturn:
        """Raise an error, for any `people`, that tells the author of a statistic to use `lengths` instead."""
        raise PymethisError("Microsatellites have no dosages. Use sample.genotypes.lengths[sample.rows(group)].")

    def gaps(self) -> NDArray[np.bool_]:
        """(people, loci): where the genotype is missing."""
        return self.lengths[:, :, 0] < 0

    def missing_by_person(self) -> NDArray[np.int64]:
        return self.gaps().sum(axis=1)

    def called(self) -> NDArray[np.int64]:
        """(populations, loci) numbers of people with a genotype."""
        return np.array([(~gaps).sum(axis=0) for gaps in np.split(self.gaps(), np.cumsum(self.sizes)[:-1])])

    def varies(self) -> NDArray[np.bool_]:
        return np.bincount(self.alleles().loci, minlength=self.loci) > 1

    def take(self, people: NDArray[np.intp], sizes: tuple[int, ...], loci: NDArray[np.intp]) -> MicrosatelliteSample:
        """A new sample of the `people` and `loci` with these indices. `sizes` are its groups' sizes."""
        return MicrosatelliteSample(self.lengths[people].take(loci, axis=1), sizes, self.motifs[loci])

    def alleles(self) -> Alleles:
        """Recode the sample with a column of dosages for each allele, so that the kernels for SNPs can count it."""
        planes, loci, lengths = _split_alleles(self.lengths)
        return Alleles(SnpSample(planes, self.sizes, len(loci)), loci, lengths)


def infer_motifs(lengths: NDArray[np.int16]) -> NDArray[np.int64]:
    """Each locus's repeat length: the longest for which most of its distinct alleles differ by whole repeats.

    Loci are on the second axis of `lengths`. A locus with too few alleles to tell gets the commonest motif of the
    others, if that fits it.
    """
    gaps = []
    for locus in np.moveaxis(lengths, 1, 0):
        alleles, copies = np.unique(locus[locus >= 0], return_counts=True)
        gaps.append(np.delete(alleles - alleles[copies.argmax()], copies.argmax()) if len(alleles) else alleles)
    candidates = np.arange(_LONGEST_USUAL_MOTIF, 0, -1)
    fits = np.array([(gap[:, None] % candidates == 0).sum(axis=0) >= _ON_LADDER * len(gap) for gap in gaps])
    best, is_clear = fits.argmax(axis=1), np.array([len(gap) > 3 for gap in gaps])
    usual = np.bincount(best[is_clear]).argmax() if is_clear.any() else len(candidates) - 2
    return candidates[np.where(~is_clear & fits[:, usual], usual, best)]


@inline
def _mark(planes: NDArray[np.uint64], person: int, plane: int, column: int) -> None:
    chunk, place = column // CHUNK_LOCI, column % CHUNK_LOCI
    planes[person, chunk, plane, place >> 6] |= np.uint64(1) << np.uint64(place & 63)


@kernel
def _split_alleles(lengths: NDArray[np.int16]) -> tuple[NDArray[np.uint64], NDArray[np.int32], NDArray[np.int16]]:
    """The bit planes, loci and lengths that make up `Alleles`."""
    people, loci, _ = lengths.shape
    columns = np.empty((loci, people, 2), np.int32)
    starts = np.zeros(loci + 1, np.int32)
    column_of = np.zeros(abs(int(lengths.max())) + 1, np.int32)
    found = np.empty(loci * min(2 * people, len(column_of)), np.int16)
    for locus in range(loci):
        low, high, count = len(column_of), -1, starts[locus]
        for person in range(people):
            for side in range(2):
                allele = int(lengths[person, locus, side])
                if allele >= 0:
                    low, high, column_of[allele] = min(low, allele), max(high, allele), 1
        for length in range(low, high + 1):
            if column_of[length]:
                column_of[length], found[count] = count, length
                count += 1
        for person in range(people):
            for side in range(2):
                columns[locus, person, side] = column_of[max(lengths[person, locus, side], 0)]
        column_of[low : high + 1] = 0
        starts[locus + 1] = count

    planes = np.zeros((people, max(-(-starts[-1] // CHUNK_LOCI), 1), 2, CHUNK_WORDS), np.uint64)
    locus_of = np.empty(starts[-1], np.int32)
    for locus in range(loci):
        locus_of[starts[locus] : starts[locus + 1]] = locus
        for person in range(people):
            one, other = columns[locus, person, 0], columns[locus, person, 1]
            if lengths[person, locus, 0] < 0:
                for column in range(starts[locus], starts[locus + 1]):
                    _mark(planes, person, 1, column)
            else:
                _mark(planes, person, 0, one)
                _mark(planes, person, 1 if one == other else 0, other)
    return planes, locus_of, found[: starts[-1]]
