"""Passes SNPs down a pedigree."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Values
from pymethis.evidence.genotypes.markers import Layout
from pymethis.evidence.genotypes.snps._meioses import plan_meioses
from pymethis.evidence.genotypes.snps.linked import Painter, choose_chromosomes
from pymethis.evidence.genotypes.snps.snp_sample import (
    CHUNK_BYTES,
    CHUNK_WORDS,
    SnpSample,
    chunk_count,
    keep_one_allele,
    pack_loci,
)
from pymethis.evidence.genotypes.snps.unlinked import (
    GENERATOR_WORDS,
    choose_loci,
    draw_haplotypes,
    keep_loci,
    lay_gaps,
    pass_down,
)
from pymethis.evidence.genotypes.sources.proxies import choose_unmixed, choose_variants, unmixed
from pymethis.evidence.genotypes.sources.reservoir import Reservoir
from pymethis.evidence.genotypes.sources.unsampled_alleles import VERSIONS, UnsampledAlleles
from pymethis.evidence.unsampled import Unsampled
from pymethis.kernels.simd import aligned_words
from pymethis.parallel import PerThread, map_in_threads
from pymethis.pedigree._migrants import BANKS
from pymethis.pedigree.ancestors import Pedigree, Placer
from pymethis.pedigree.descent import Descent
from pymethis.streams import Streams, generator, row_seeds

_FREQUENCY_DIGITS = 24
# Haplotypes are drawn in advance for each source's migrants: as many as fit this budget, within the limits below.
_BUDGET_BYTES = 400_000_000
_FEWEST_MIGRANT_ROWS = 4_096
_MOST_MIGRANT_ROWS = 16_384
_FEWEST_CHUNK_ROWS = 131_072  # raises the upper limit for few chunks, where simulations would otherwise be too alike


class _Memory:
    """One thread's reusable arrays. `pool` holds genotypes at all the reservoir's loci, before thinning to `sample`."""

    def __init__(self, like: SnpSample, pool: int) -> None:
        self.workspace = aligned_words(0, CHUNK_WORDS)
        self.sample = SnpSample.empty(like.sizes, like.loci)
        self.pool = self.sample if pool == like.loci else SnpSample.empty(like.sizes, pool)


class SnpInheritance:
    """Simulates samples with the sizes, loci and missing genotypes of `like`.

    A sample is valid only until the same thread simulates another, since the memory is reused. SNPs are linked if
    they have a `layout`. `GenotypeDesign` describes the last four arguments.
    """

    def __init__(
        self,
        reservoir: Reservoir,
        like: SnpSample,
        *,
        seed: int,
        workers: int | None = None,
        layout: Layout | None = None,
        single_alleles: Values | None = None,
        ploidies: NDArray[np.int64] | None = None,
        unsampled: Unsampled | None = None,
        mixed_sources: Sequence[tuple[int, int]] = (),
    ) -> None:
        self._drifting = len(reservoir.sources) * (reservoir.drifted is not None)
        self._unsampled_code = -1 - len(reservoir.sources)
        self._unsampled, self._unmixed_banks = None, dict[int, int]()
        if reservoir.haplotypes is not None:
            self._haplotypes = reservoir.haplotypes
        else:
            frequencies = np.vstack([part for part in (reservoir.frequencies, reservoir.drifted) if part is not None])
            mixed = mixed_sources[: BANKS - 1 - len(frequencies) - VERSIONS * bool(unsampled)]
            self._unmixed_banks = {source: len(frequencies) + number for number, (source, _) in enumerate(mixed)}
            frequencies = np.vstack([frequencies, unmixed(frequencies, mixed)])
            if unsampled:
                self._unsampled = UnsampledAlleles(unsampled, frequencies[: len(reservoir.sources)], seed)
                frequencies = np.vstack([frequencies, self._unsampled.frequencies])
            variants, sampled = len(frequencies) // len(reservoir.sources), max(like.sizes[:-1])
            self._haplotypes = draw_stock(frequencies, sampled=sampled, seed=seed, workers=workers, variants=variants)
        banks, _, rows, _ = self._haplotypes.shape
        self._is_finite, self._place = bool(reservoir.rows), Placer(reservoir.rows, like.sizes)
        self._reserved = np.pad(self._place.sampled_rows, (0, banks - len(reservoir.sources)))
        counts = np.array(reservoir.rows or [rows] * banks)
        self._painter = layout and cache(lambda crossovers: Painter(layout, crossovers, self._haplotypes, counts))
        self._is_single = self._choices = None
        if single_alleles is not None and ploidies is not None:
            random = generator(seed, "single alleles")
            masks = [pack_loci(random.random((1, like.loci)) < fraction)[0] for fraction in single_alleles]
            self._is_single, self._choices = np.array(masks), choose_chromosomes(ploidies, like.loci, random)
        self._gaps = gaps if (gaps := like.gaps()).any() else None
        self._memory = PerThread(lambda: _Memory(like, reservoir.loci))

    def sample(self, descent: Descent) -> SnpSample:
        """Genotypes of unrelated members of each source and of the pedigree's sampled people."""
        sample, pedigree, state = self._memory.get().sample, descent.pedigree, descent.random_state
        pedigree = replace(pedigree, parents=self._with_banks(descent))
        if self._painter and descent.pieces is not None:
            paint = self._painter(descent.crossovers)
            paint(descent.pieces, pedigree.parents.ravel(), descent.males, sample, state[0], self._choices)
        else:
            self._pass_unlinked(pedigree, state)
        if self._is_single is not None:
            keep_one_allele(sample.planes, self._is_single, np.random.default_rng([*state, 1]))
        if self._gaps is not None:
            lay_gaps(sample.planes, self._gaps)
        return sample

    def _with_banks(self, descent: Descent) -> NDArray[np.int32]:
        """The pedigree's `parents`, with each migrant's source replaced by one of that source's sets of haplotypes."""
        parents, seed = descent.pedigree.parents, descent.random_state[0]
        banks = np.where(parents == self._unsampled_code, np.int32(0), parents) if self._unsampled else parents
        banks = choose_variants(banks, self._drifting, seed) if self._drifting else banks
        for source, bank in self._unmixed_banks.items():
            is_unmixed = choose_unmixed(parents, source, np.random.default_rng([seed, 3, source]))
            banks = np.where(is_unmixed, np.int32(-1 - bank), banks)
        if self._unsampled:
            share, random = descent.history.ancestry()[-1, -1], np.random.default_rng([seed, 2])
            is_unsampled = parents == self._unsampled_code
            versions = self._unsampled.choose(share, int(is_unsampled.sum()), random)
            banks[is_unsampled] = -1 - (len(self._haplotypes) - VERSIONS + versions)
        return banks

    def _pass_unlinked(self, pedigree: Pedigree, state: NDArray[np.uint64]) -> None:
        memory, rows = self._memory.get(), self._haplotypes.shape[2]
        parents, migrants, source_samples = self._place(pedigree, state[0])
        meioses, admixed, rows_used = plan_meioses(parents, pedigree.sampled, self._reserved, rows, migrants)
        if self._is_finite:
            rows_used[1:] = rows
        if rows_used[0] > len(memory.workspace):
            memory.workspace = aligned_words(2 * int(rows_used[0]), CHUNK_WORDS)
        sampled, sample, pool = np.concatenate([source_samples, admixed]), memory.sample, memory.pool
        pass_down(
            meioses,
            sampled,
            rows_used,
            np.sort(migrants, axis=None),
            self._haplotypes,
            memory.workspace,
            state.copy(),
            pool.planes,
        )
        if pool is not sample:
            is_chosen = choose_loci(np.random.default_rng(state[0]).random(pool.loci), sample.loci)
            keep_loci(pool.planes, pack_loci(is_chosen[None]).ravel(), sample.planes)


def draw_stock(
    frequencies: NDArray[np.float64], *, sampled: int, seed: int, workers: int | None, variants: int = 1
) -> NDArray[np.uint64]:
    """Draw (sources, chunks, rows, CHUNK_WORDS) haplotypes from (sources, loci) allele frequencies.

    There are rows for a sample of `sampled` people, and many more for migrants. If `frequencies` has several drifted
    `variants` of each source, each variant may have fewer rows.
    """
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
    """The frequencies' binary digits, packed as (chunks, digits, CHUNK_WORDS) for `draw_haplotypes`."""
    whole = 1 << _FREQUENCY_DIGITS
    scaled = np.rint(frequencies * whole).astype(np.int32)
    fixed = scaled == whole  # 1 is 0.111... in binary
    digits = [fixed, *(fixed | (scaled >> digit & 1 == 1) for digit in range(_FREQUENCY_DIGITS))]
    return np.ascontiguousarray(pack_loci(np.array(digits)).swapaxes(0, 1))
