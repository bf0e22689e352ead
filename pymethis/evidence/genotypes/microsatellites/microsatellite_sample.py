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
_ON_LADDER = 0.7


class Alleles(NamedTuple):
    """Every allele in a sample as a SNP of its own, against all the others, in order of locus and length."""

    dosages: SnpSample
    loci: NDArray[np.int32]
    lengths: NDArray[np.int16]


@dataclass(frozen=True, eq=False)
class MicrosatelliteSample:
    """Diploid genotypes of each source's people, in order, and then of the admixed people.

    `lengths` is (people, loci, 2), both MISSING or neither. `motifs` is the length of each locus's repeat.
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
        """Microsatellites have none, so this tells a user's statistic what to read in their place."""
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
        return MicrosatelliteSample(self.lengths[people].take(loci, axis=1), sizes, self.motifs[loci])

    def alleles(self) -> Alleles:
        planes, loci, lengths = _split_alleles(self.lengths)
        return Alleles(SnpSample(planes, self.sizes, len(loci)), loci, lengths)


def infer_motifs(lengths: NDArray[np.int16]) -> NDArray[np.int64]:
    """For each locus, on the second axis, the longest motif on whose ladder most of its distinct alleles lie.

    A locus with too few alleles to tell gets the commonest motif of the others, if that fits it.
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
