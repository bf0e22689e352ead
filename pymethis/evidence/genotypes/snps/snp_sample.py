"""Bit-packed SNP genotypes, observed or simulated."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from pymethis.io.formats.calls import MISSING, Markers
from pymethis.kernels.simd import aligned_words

# Loci are stored and simulated in chunks, sized so that a generation's chunk stays in cache.
CHUNK_WORDS = 16
CHUNK_BYTES = 8 * CHUNK_WORDS
CHUNK_LOCI = 64 * CHUNK_WORDS

_UNPACKED_GENOTYPES = 1 << 22  # the most to unpack at once, which bounds memory


def chunk_count(loci: int) -> int:
    return -(-loci // CHUNK_LOCI)


def pack_loci(bits: NDArray[np.bool_]) -> NDArray[np.uint64]:
    """Pack (rows, loci) booleans into (rows, chunks, CHUNK_WORDS) 64-bit integers, padded with zeros."""
    rows, loci = bits.shape
    packed = np.zeros((rows, chunk_count(loci) * CHUNK_BYTES), np.uint8)
    packed[:, : -(-loci // 8)] = np.packbits(bits, axis=1, bitorder="little")
    return packed.view(np.uint64).reshape(rows, -1, CHUNK_WORDS)


def unpack_loci(words: NDArray[np.uint64], loci: int) -> NDArray[np.bool_]:
    flat = np.ascontiguousarray(words).view(np.uint8).reshape(len(words), -1)
    return np.unpackbits(flat, axis=1, count=loci, bitorder="little").view(bool)


def plane_bits(dosages: NDArray[np.int8]) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """The two bit planes of `SnpSample.planes` for these dosages, not yet packed."""
    return dosages >= 1, (dosages == 2) | (dosages < 0)


def keep_one_allele(planes: NDArray[np.uint64], masks: NDArray[np.uint64], random: np.random.Generator) -> None:
    """Turn each heterozygote at the bits of `masks` into a homozygote of one of its alleles, at random and in place."""
    changed = planes[:, :, 0] & ~planes[:, :, 1] & masks
    raised = changed & random.bit_generator.random_raw(changed.shape)
    planes[:, :, 0] ^= changed ^ raised
    planes[:, :, 1] |= raised


@dataclass(frozen=True, eq=False)
class SnpSample:
    """Diploid SNP genotypes of each source's people, in order, and then of the admixed people.

    Attributes:
        planes: The packed genotypes, as (people, chunks, 2, 16) 64-bit integers; `dosages` unpacks them. Bit plane 0
            marks loci with a dosage of at least 1, and plane 1 those with 2. Plane 1 alone marks a missing genotype.
        sizes: The number of people in each group, the admixed population last.
        loci: The number of SNPs.

    Example:
        >>> data.sample.sizes, data.sample.dosages().shape
        ((20, 20, 20), (60, 1000))
    """

    planes: NDArray[np.uint64]
    sizes: tuple[int, ...]
    loci: int
    markers: ClassVar[Markers] = "snps"
    noun: ClassVar[str] = "SNPs"

    @classmethod
    def empty(cls, sizes: tuple[int, ...], loci: int) -> SnpSample:
        """A sample in which every dosage is 0, with `sizes` people in the groups and `loci` SNPs."""
        return cls(aligned_words(sum(sizes), chunk_count(loci), 2, CHUNK_WORDS), sizes, loci)

    @classmethod
    def from_dosages(cls, dosages: NDArray[np.int8], sizes: tuple[int, ...]) -> SnpSample:
        """Pack (people, loci) `dosages` of 0, 1, 2 or -1 for missing, with `sizes` people in the groups."""
        sample = cls.empty(sizes, dosages.shape[1])
        for plane, bits in enumerate(plane_bits(dosages)):
            sample.planes[:, :, plane] = pack_loci(bits)
        return sample

    @property
    def genotypes(self) -> NDArray[np.uint64]:
        return self.planes

    def dosages(self, people: slice | NDArray[np.intp] = slice(None)) -> NDArray[np.int8]:
        """(people, loci) copies of the counted allele, or -1 if missing. `people` selects rows; by default, all."""
        one, two = (unpack_loci(self.planes[people, :, plane], self.loci).view(np.int8) for plane in range(2))
        return one + two * (2 * one + MISSING)

    def gaps(self) -> NDArray[np.uint64]:
        """(people, chunks, CHUNK_WORDS) bits that mark the missing genotypes."""
        return self.planes[:, :, 1] & ~self.planes[:, :, 0]

    def missing_by_person(self) -> NDArray[np.int64]:
        return np.bitwise_count(self.gaps()).sum(axis=(1, 2), dtype=np.int64)

    def called(self) -> NDArray[np.int64]:
        """(populations, loci) numbers of people with a genotype."""
        return self._counts()[1] if self.gaps().any() else np.repeat(np.array(self.sizes)[:, None], self.loci, axis=1)

    def frequencies(self) -> NDArray[np.float64]:
        """(populations, loci) frequencies of the counted allele."""
        copies, called = self._counts()
        return copies / (2 * called)

    def varies(self) -> NDArray[np.bool_]:
        """For each locus, whether the sample has both alleles."""
        copies, called = (counts.sum(axis=0) for counts in self._counts())
        return (copies > 0) & (copies < 2 * called)

    def take(self, people: NDArray[np.intp], sizes: tuple[int, ...], loci: NDArray[np.intp]) -> SnpSample:
        """A new sample of the `people` and `loci` with these indices. `sizes` are its groups' sizes."""
        taken = self.empty(sizes, len(loci))
        if np.array_equal(loci, np.arange(self.loci)):
            for row, person in zip(taken.planes, people, strict=True):  # NumPy's `take` would copy twice
                row[:] = self.planes[person]
            return taken
        for some in self._batches(0, len(people)):
            for plane in range(2):
                bits = unpack_loci(self.planes[people[some], :, plane], self.loci)
                taken.planes[some, :, plane] = pack_loci(bits.take(loci, axis=1))
        return taken

    def head(self, loci: int) -> SnpSample:
        """The same people at only the first `loci` loci."""
        if loci == self.loci:
            return self
        planes = aligned_words(len(self.planes), chunk_count(loci), 2, CHUNK_WORDS, zeroed=False)
        planes[:] = self.planes[:, : planes.shape[1]]
        planes[:, -1] &= pack_loci(np.ones((1, (loci - 1) % CHUNK_LOCI + 1), bool))[0]
        return SnpSample(planes, self.sizes, loci)

    def _counts(self) -> NDArray[np.int64]:
        """(2, populations, loci): the copies of the counted allele, and the numbers of people who are called."""
        counts = np.zeros((2, len(self.sizes), self.loci), np.int64)
        for population, (end, size) in enumerate(zip(accumulate(self.sizes), self.sizes, strict=True)):
            for some in self._batches(end - size, end):
                dosages = self.dosages(some)
                counts[0, population] += np.maximum(dosages, 0).sum(axis=0, dtype=np.int16)
                counts[1, population] += (dosages >= 0).sum(axis=0, dtype=np.int16)
        return counts

    def _batches(self, start: int, end: int) -> Iterator[slice]:
        step = max(_UNPACKED_GENOTYPES // self.loci, 1)
        return (slice(first, min(first + step, end)) for first in range(start, end, step))
