"""Passes SNPs down a pedigree."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pymethis.data.layout import Layout
from pymethis.data.snps import CHUNK_WORDS, SnpSample, pack_loci
from pymethis.kernels.simd import aligned_words
from pymethis.model.history import History
from pymethis.parallel import PerThread
from pymethis.simulate._meioses import plan_meioses
from pymethis.simulate.crossovers import Crossovers
from pymethis.simulate.gametes import pass_down
from pymethis.simulate.haplotypes import draw_stock
from pymethis.simulate.linked import Painter
from pymethis.simulate.pedigree import Pedigree, Placer
from pymethis.simulate.planes import choose_loci, keep_loci, lay_gaps
from pymethis.sources.reservoir import Reservoir
from pymethis.sources.uncertainty import choose_variants

type Traced = tuple[NDArray[np.int32], NDArray[np.bool_]]


class _Memory:
    def __init__(self, like: SnpSample, pool: int) -> None:
        self.workspace = aligned_words(0, CHUNK_WORDS)
        self.sample = SnpSample.empty(like.sizes, like.loci)
        self.pool = self.sample if pool == like.loci else SnpSample.empty(like.sizes, pool)


class SnpInheritance:
    """Makes samples with the sizes, loci and missing genotypes of `like`. A thread's next overwrites its last."""

    def __init__(
        self,
        reservoir: Reservoir,
        like: SnpSample,
        *,
        seed: int,
        workers: int | None = None,
        linkage: tuple[Layout, Crossovers] | None = None,
    ) -> None:
        self._drifting = len(reservoir.sources) * (reservoir.drifted is not None)
        if reservoir.haplotypes is not None:
            self._haplotypes = reservoir.haplotypes
        else:
            frequencies = np.vstack([part for part in (reservoir.frequencies, reservoir.drifted) if part is not None])
            variants, sampled = len(frequencies) // len(reservoir.sources), max(like.sizes[:-1])
            self._haplotypes = draw_stock(frequencies, sampled=sampled, seed=seed, workers=workers, variants=variants)
        banks, _, rows, _ = self._haplotypes.shape
        self._is_finite, self._place = bool(reservoir.rows), Placer(reservoir.rows, like.sizes)
        self._reserved = np.pad(self._place.sampled_rows, (0, banks - len(reservoir.sources)))
        self._paint = (
            Painter(*linkage, self._haplotypes, np.array(reservoir.rows or [rows] * banks)) if linkage else None
        )
        self._gaps = gaps if (gaps := like.gaps()).any() else None
        self._memory = PerThread(lambda: _Memory(like, reservoir.loci))

    def sample(
        self, history: History, pedigree: Pedigree, state: NDArray[np.uint64], traced: Traced | None = None
    ) -> SnpSample:
        """Genotypes of unrelated members of each source and of the pedigree's sampled people.

        `state` is GENERATOR_WORDS random words. Linked SNPs need the pieces `traced`, and who is male.
        """
        sample = self._memory.get().sample
        if self._drifting:
            pedigree = replace(pedigree, parents=choose_variants(pedigree.parents, self._drifting, state[0]))
        if self._paint and traced:
            self._paint(traced[0], pedigree.parents.ravel(), traced[1], sample.sizes, state[0], sample.planes)
        else:
            self._pass_unlinked(pedigree, state)
        if self._gaps is not None:
            lay_gaps(sample.planes, self._gaps)
        return sample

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
