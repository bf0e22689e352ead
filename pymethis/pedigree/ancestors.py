"""Who descends from whom. Only the sample's ancestors are drawn, since nobody else affects it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pymethis.evidence.genotypes.snps._meioses import BANKS
from pymethis.model.history import History
from pymethis.pedigree._migrants import pair_off
from pymethis.pedigree._pedigree import trace_ancestors

type Places = NDArray[np.int32]

MAX_ANCESTORS = 20_000_000  # generations times size
UNSHARED_GENERATIONS = 2  # parents and grandparents


@dataclass(frozen=True, eq=False)
class Pedigree:
    """The sampled people and then their ancestors, one generation after another back to the founders.

    `parents` is (people, 2): the parent's row, or `-1 - s` for a member of source s.
    `generation_ends` gives the row after each generation, the sample's first. With two sexes, mothers come first.
    `meioses`, shaped as `parents`, says where chromosomes crossed over, once that is drawn.
    """

    parents: NDArray[np.int32]
    generation_ends: NDArray[np.int32]
    meioses: NDArray[np.uint32] | None = None

    @property
    def sampled(self) -> int:
        return int(self.generation_ends[0])

    def ancestry(self, sources: int) -> NDArray[np.float64]:
        """(sampled people, sources): the share of each one's lines of descent that start in each source."""
        shares = np.vstack(
            [np.empty((len(self.parents), sources)), np.eye(sources)[::-1]]
        )  # a source's code is its row
        for generation in reversed(np.split(np.arange(len(self.parents)), self.generation_ends[:-1])):
            shares[generation] = shares[self.parents[generation]].mean(axis=1)
        return shares[: self.sampled]


class Placed(NamedTuple):
    """A pedigree's `parents`, and the places in the reservoir of the source samples' haplotypes.

    With finite sources, `parents` ends with a row for each migrant, whose haplotypes are at `migrants`.
    """

    parents: Places
    migrants: Places
    source_samples: Places


class Placer:
    """Finite sources, of `rows` haplotypes, are paired into people anew in each generation."""

    def __init__(self, rows: tuple[int, ...], sizes: tuple[int, ...]) -> None:
        self.sampled_rows = 2 * np.array(sizes[:-1], np.int32)
        self._rows = np.array(rows, np.int32)
        first_rows = [np.arange(count) * BANKS + 1 + source for source, count in enumerate(self.sampled_rows)]
        self._first_rows = np.concatenate(first_rows, dtype=np.int32).reshape(-1, 2)

    def __call__(self, pedigree: Pedigree, seed: int) -> Placed:
        if not len(self._rows):
            return Placed(pedigree.parents, self._first_rows[:0], self._first_rows)
        return Placed(*pair_off(pedigree.parents, pedigree.generation_ends, self._rows, self.sampled_rows, seed))


def draw_pedigree(
    history: History,
    people: int,
    *,
    seed: int,
    like_methis: bool = False,
    related: bool = False,
    two_sexes: bool = False,
) -> Pedigree:
    """Draw the ancestors of `people` of the last generation, under random mating without selfing.

    They share no parent or grandparent. That is imposed on who the ancestors are, not on where they come
    from: discarding relatives instead would favour migrants' children, and so bias the contributions.
    With `related` relatives stay in the sample. With `like_methis` they do too, but for siblings who were born one
    after the other, and only half of each generation breeds. People are hermaphrodites unless the sexes'
    contributions differ or `two_sexes` is set.
    """
    breeders = history.sizes // 2 if like_methis else history.sizes
    unshared = 0 if like_methis or related else UNSHARED_GENERATIONS
    by_sex = history.by_sex() if two_sexes or history.female_excess is not None else history.contributions[None]
    return Pedigree(*trace_ancestors(by_sex, breeders, people, unshared, history.sizes[-1] * like_methis, seed))


def size_needed(people: int, *, like_methis: bool) -> int:
    """The smallest population, over the last three generations, from which `people` can be sampled."""
    return people if like_methis else people << UNSHARED_GENERATIONS
