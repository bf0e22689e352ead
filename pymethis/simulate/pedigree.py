"""Who descends from whom. Only the sample's ancestors are drawn, since nobody else affects it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pymethis.errors import PymethisError
from pymethis.model.history import History
from pymethis.simulate._pedigree import trace_ancestors

# Unrelated people have four grandparents each, and going through a generation of N finds about N / 7.
PEOPLE_PER_UNRELATED = 8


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

    No two of them share a parent or a grandparent. With `like_methis` relatives stay in the sample, and
    only half of each generation breeds.
    """
    breeders = history.sizes // 2 if like_methis else history.sizes
    traced = trace_ancestors(
        history.contributions, breeders, history.sizes[-1], people, not like_methis, seed
    )
    if traced is None:
        raise PymethisError(f"A population of {history.sizes[-1]:,} does not hold {people} unrelated people.")
    return Pedigree(*traced)


def size_needed(people: int, *, like_methis: bool) -> int:
    """The smallest population, over the last three generations, from which `people` can be sampled."""
    return people if like_methis else PEOPLE_PER_UNRELATED * people
