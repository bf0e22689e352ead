"""Passes unlinked SNPs down a pedigree."""

import numpy as np
from numpy.typing import NDArray

from pymethis.data.sample import CHUNK_WORDS, Sample
from pymethis.simd import aligned_words
from pymethis.simulate._meioses import BANKS, plan_meioses
from pymethis.simulate.gametes import pass_down
from pymethis.simulate.pedigree import Pedigree
from pymethis.simulate.reservoir import Reservoir

Places = NDArray[np.int32]


class SnpInheritance:
    """Makes samples of fixed sizes (each source's, then the admixed) in memory that it reuses.

    Use one a thread; a sample is overwritten by the next.
    """

    def __init__(self, reservoir: Reservoir, sizes: tuple[int, ...]) -> None:
        self._reservoir = reservoir
        self._sample = Sample.empty(sizes, reservoir.loci)
        self._workspace = aligned_words(0, CHUNK_WORDS)
        self._sampled_rows = 2 * np.array(sizes[:-1], np.int32)
        self._source_samples = [_places(np.arange(rows), source) for source, rows in enumerate(self._sampled_rows)]

    def sample(self, pedigree: Pedigree, state: NDArray[np.uint64]) -> Sample:
        """Genotypes of the pedigree's sampled people and of unrelated members of each source.

        `state` is GENERATOR_WORDS random words.
        """
        reservoir = self._reservoir
        parents, migrants, source_samples = pedigree.parents, None, self._source_samples
        if reservoir.is_population:
            parents, migrants, source_samples = self._pair_off(pedigree, np.random.default_rng(state))
        meioses, admixed, rows_used = plan_meioses(
            parents, pedigree.sampled, self._sampled_rows, reservoir.rows, migrants
        )
        if reservoir.is_population:
            rows_used[1:] = reservoir.rows
        if rows_used[0] > len(self._workspace):
            self._workspace = aligned_words(2 * int(rows_used[0]), CHUNK_WORDS)
        sampled = np.concatenate([*source_samples, admixed])
        pass_down(meioses, sampled, rows_used, reservoir.haplotypes, self._workspace, state, self._sample.planes)
        return self._sample

    def _pair_off(self, pedigree: Pedigree, random: np.random.Generator) -> tuple[Places, Places, list[Places]]:
        """Add migrants to the pedigree as particular members of finite sources.

        Returns the longer list of parents, the migrants' haplotypes, and each source's sample.
        """
        parents, rows = pedigree.parents.copy(), self._reservoir.rows
        migrants: list[Places] = []
        source_samples = []
        for age, generation in enumerate(np.split(parents, pedigree.generation_ends[:-1])):
            for source, sampled_rows in enumerate(self._sampled_rows):
                members = _places(random.permutation(rows)[: rows // 2 * 2], source)
                first = random.integers(len(members), size=len(generation))
                second = (first + random.integers(1, len(members), size=len(generation))) % len(members)
                is_migrant = generation == -1 - source
                chosen, order = np.unique(np.column_stack([first, second])[is_migrant], return_inverse=True)
                generation[is_migrant] = len(parents) + sum(map(len, migrants)) + order
                migrants.append(members[chosen])
                if age == 0:  # a source's sample leaves out the parents of the admixed sample
                    others = random.permutation(np.delete(members, chosen, axis=0).ravel())
                    source_samples.append(np.append(others, members[chosen])[:sampled_rows].reshape(-1, 2))
        places = np.concatenate(migrants)
        return np.concatenate([parents, np.full_like(places, -1)]), places, source_samples


def _places(rows: NDArray[np.int64], source: int) -> Places:
    return (rows * BANKS + 1 + source).astype(np.int32).reshape(-1, 2)
