"""The haplotypes of the source populations."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pymethis.data.sample import CHUNK_BYTES, CHUNK_WORDS, chunk_count, pack_loci
from pymethis.parallel import map_in_threads
from pymethis.simd import aligned_words
from pymethis.simulate.gametes import GENERATOR_WORDS, draw_haplotypes
from pymethis.streams import Streams, row_seeds

_FREQUENCY_DIGITS = 24
# Haplotypes a source has for migrants: as many as fit the budget, within these limits.
_BUDGET_BYTES = 400_000_000
_FEWEST_MIGRANT_ROWS = 4_096
_MOST_MIGRANT_ROWS = 16_384


@dataclass(frozen=True, eq=False)
class Reservoir:
    """`haplotypes` is (sources, chunks, rows, CHUNK_WORDS).

    If `is_population`, the rows are all that a source has, and are paired into people anew in each generation.
    Otherwise they are independent draws that stand for an endless source, and each migrant gets new ones.
    """

    haplotypes: NDArray[np.uint64]
    loci: int
    is_population: bool

    @property
    def rows(self) -> int:
        return self.haplotypes.shape[2]

    @classmethod
    def from_frequencies(
        cls, frequencies: NDArray[np.float64], *, sampled: int, seed: int, workers: int | None = None
    ) -> "Reservoir":
        """Draw haplotypes at (sources, loci) frequencies, with room for samples of up to `sampled` people."""
        sources, loci = frequencies.shape
        chunks = chunk_count(loci)
        affordable = _BUDGET_BYTES // (sources * chunks * CHUNK_BYTES)
        rows = 2 * sampled + int(np.clip(affordable, _FEWEST_MIGRANT_ROWS, _MOST_MIGRANT_ROWS))
        haplotypes = aligned_words(sources, chunks, rows, CHUNK_WORDS)
        digits = [_binary_digits(source) for source in frequencies]
        seeds = row_seeds(seed, "reservoir", rows=np.arange(sources * chunks))
        states = Streams.from_seeds(seeds).words(GENERATOR_WORDS)

        def fill(part: int) -> None:
            source, chunk = divmod(part, chunks)
            draw_haplotypes(digits[source][chunk], states[part], haplotypes[source, chunk])

        list(map_in_threads(fill, range(sources * chunks), workers))
        return cls(haplotypes, loci, is_population=False)

    @classmethod
    def from_haplotypes(cls, sources: Sequence[NDArray[np.bool_]]) -> "Reservoir":
        """Sources that consist of exactly these (rows, loci) haplotypes, as a MetHis reservoir does."""
        rows, loci = sources[0].shape
        haplotypes = aligned_words(len(sources), chunk_count(loci), rows, CHUNK_WORDS)
        haplotypes[:] = [pack_loci(source).swapaxes(0, 1) for source in sources]
        return cls(haplotypes, loci, is_population=True)


def _binary_digits(frequencies: NDArray[np.float64]) -> NDArray[np.uint64]:
    """(chunks, digits, CHUNK_WORDS), as `draw_haplotypes` takes them."""
    whole = 1 << _FREQUENCY_DIGITS
    scaled = np.rint(frequencies * whole).astype(np.int32)
    fixed = scaled == whole  # 1 is 0.111... in binary
    digits = [fixed, *(fixed | (scaled >> digit & 1 == 1) for digit in range(_FREQUENCY_DIGITS))]
    return np.ascontiguousarray(pack_loci(np.array(digits)).swapaxes(0, 1))
