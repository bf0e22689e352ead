"""Who descends from whom. Only the sample's ancestors are drawn, since nobody else affects it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pymethis.model.history import History
from pymethis.simulate._pedigree import trace_ancestors

_UNSHARED_GENERATIONS = 2  # parents and grandparents


@dataclass(frozen=True, eq=False)
class Pedigree:
    """The sampled people and then their ancestors, one generation after another back to the founders.

    `parents` is (people, 2): the parent's row, or `-1 - s` for a member of source s.
    `generation_ends` gives the row after each generation, the sample's first.
    """

    parents: NDArray[np.int32]
    generation_ends: NDArray[np.int32]

    @property
    def sampled(self) -> int:
        return int(self.generation_ends[0])


def draw_pedigree(history: History, people: int, *, seed: int, like_methis: bool = False) -> Pedigree:
    """Draw the ancestors of `people` of the last generation, under random mating without selfing.

    They share no parent or grandparent. That is imposed on who the ancestors are, not on where they come
    from: discarding relatives instead would favour migrants' children, and so bias the contributions.
    With `like_methis` relatives stay in the sample, and only half of each generation breeds.
    """
    breeders, unshared = (history.sizes // 2, 0) if like_methis else (history.sizes, _UNSHARED_GENERATIONS)
    return Pedigree(*trace_ancestors(history.contributions, breeders, people, unshared, seed))


def size_needed(people: int, *, like_methis: bool) -> int:
    """The smallest population, over the last three generations, from which `people` can be sampled."""
    return people if like_methis else people << _UNSHARED_GENERATIONS
