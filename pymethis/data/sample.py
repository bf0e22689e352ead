"""Bit-packed genotypes: the one type that observed and simulated samples share."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pymethis.simd import aligned_words

# Loci are stored and simulated in chunks, sized so that a generation's chunk stays in cache.
CHUNK_WORDS = 16
CHUNK_BYTES = 8 * CHUNK_WORDS
CHUNK_LOCI = 64 * CHUNK_WORDS


def chunk_count(loci: int) -> int:
    return -(-loci // CHUNK_LOCI)


def pack_loci(bits: NDArray[np.bool_]) -> NDArray[np.uint64]:
    """(rows, loci) booleans as (rows, chunks, CHUNK_WORDS) words, padded with zeros."""
    rows, loci = bits.shape
    packed = np.zeros((rows, chunk_count(loci) * CHUNK_BYTES), np.uint8)
    packed[:, : -(-loci // 8)] = np.packbits(bits, axis=1, bitorder="little")
    return packed.view(np.uint64).reshape(rows, -1, CHUNK_WORDS)


@dataclass(frozen=True, eq=False)
class Sample:
    """Diploid SNP genotypes of each source's people, in order, and then of the admixed people.

    `planes` is (people, chunks, 2, CHUNK_WORDS). Plane 0 marks loci with a dosage of at least 1 and
    plane 1 those with 2.
    """

    planes: NDArray[np.uint64]
    sizes: tuple[int, ...]
    loci: int

    @classmethod
    def empty(cls, sizes: tuple[int, ...], loci: int) -> "Sample":
        return cls(aligned_words(sum(sizes), chunk_count(loci), 2, CHUNK_WORDS), sizes, loci)

    @classmethod
    def from_dosages(cls, dosages: NDArray[np.int8], sizes: tuple[int, ...]) -> "Sample":
        """Pack a (people, loci) array of 0, 1 and 2."""
        sample = cls.empty(sizes, dosages.shape[1])
        sample.planes[:, :, 0] = pack_loci(dosages >= 1)
        sample.planes[:, :, 1] = pack_loci(dosages == 2)
        return sample

    def dosages(self) -> NDArray[np.int8]:
        """Unpack to (people, loci)."""
        bits = np.unpackbits(self.planes.view(np.uint8), axis=-1, bitorder="little").view(np.int8)
        return (bits[:, :, 0] + bits[:, :, 1]).reshape(len(bits), -1)[:, : self.loci]

    def frequencies(self) -> NDArray[np.float64]:
        """(populations, loci) frequencies of the counted allele."""
        groups = np.split(self.dosages(), np.cumsum(self.sizes)[:-1])
        return np.array([group.mean(axis=0) / 2 for group in groups])
