"""Stands in for endless sources of SNPs with a stock of haplotypes, drawn once at their allele frequencies."""

import numpy as np
from numpy.typing import NDArray

from pymethis.data.snps import CHUNK_BYTES, CHUNK_WORDS, chunk_count, pack_loci
from pymethis.kernels.simd import aligned_words
from pymethis.parallel import map_in_threads
from pymethis.simulate.gametes import GENERATOR_WORDS, draw_haplotypes
from pymethis.streams import Streams, row_seeds

_FREQUENCY_DIGITS = 24
# Haplotypes a source has for migrants: as many as fit the budget, within these limits.
_BUDGET_BYTES = 400_000_000
_FEWEST_MIGRANT_ROWS = 4_096
_MOST_MIGRANT_ROWS = 16_384
_FEWEST_CHUNK_ROWS = 131_072  # with few chunks to shift apart, simulations need more rows to differ


def draw_stock(
    frequencies: NDArray[np.float64], *, sampled: int, seed: int, workers: int | None, variants: int = 1
) -> NDArray[np.uint64]:
    """(sources, chunks, rows, CHUNK_WORDS) at (sources, loci) frequencies, with room to sample `sampled` people."""
    sources, loci = frequencies.shape
    chunks = chunk_count(loci)
    affordable = _BUDGET_BYTES // (sources * chunks * CHUNK_BYTES)
    most = max(_MOST_MIGRANT_ROWS, _FEWEST_CHUNK_ROWS // chunks)
    rows = 2 * sampled + min(max(affordable, _FEWEST_MIGRANT_ROWS // variants), most)
    haplotypes = aligned_words(sources, chunks, rows, CHUNK_WORDS)
    digits = [_binary_digits(source) for source in frequencies]
    states = Streams.from_seeds(row_seeds(seed, "reservoir", rows=np.arange(sources * chunks))).words(GENERATOR_WORDS)

    def fill(part: int) -> None:
        source, chunk = divmod(part, chunks)
        draw_haplotypes(digits[source][chunk], states[part], haplotypes[source, chunk])

    list(map_in_threads(fill, range(sources * chunks), workers))
    return haplotypes


def _binary_digits(frequencies: NDArray[np.float64]) -> NDArray[np.uint64]:
    """(chunks, digits, CHUNK_WORDS), as `draw_haplotypes` takes them."""
    whole = 1 << _FREQUENCY_DIGITS
    scaled = np.rint(frequencies * whole).astype(np.int32)
    fixed = scaled == whole  # 1 is 0.111... in binary
    digits = [fixed, *(fixed | (scaled >> digit & 1 == 1) for digit in range(_FREQUENCY_DIGITS))]
    return np.ascontiguousarray(pack_loci(np.array(digits)).swapaxes(0, 1))
