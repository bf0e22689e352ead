"""Draws a sample's pedigree under random mating, and assigns its migrants haplotypes from finite sources.

Only the sample's ancestors are drawn, since nobody else affects the sample.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pymethis.model.history import History
from pymethis.pedigree._migrants import BANKS, pair_off
from pymethis.pedigree._pedigree import trace_ancestors

type Places = NDArray[np.int32]

MAX_ANCESTORS = 20_000_000  # generations times size
UNSHARED_GENERATIONS = 2  # sampled people have no parent or grandparent in common


@dataclass(frozen=True, eq=False)
class Pedigree:
    """The sampled people and then their ancestors, a row each, generation by generation back to the founders.

    Attributes:
        parents: (people, 2) rows of each person's parents, or `-1 - s` for a migrant from source s. With two sexes,
            the mother is first.
        generation_ends: The row after each generation's last, starting with the sample.
        meioses: (people, 2) meioses that made each person's haplotypes, as `draw_meioses` encodes them, or None if
            no crossovers have been drawn.
    """

    parents: NDArray[np.int32]
    generation_ends: NDArray[np.int32]
    meioses: NDArray[np.uint32] | None = None

    @property
    def sampled(self) -> int:
        return int(self.generation_ends[0])

    def ancestry(self, sources: int) -> NDArray[np.float64]:
        """The sampled people's expected ancestry proportions given the pedigree, as a (people, sources) array."""
        shares = np.vstack(
            [np.empty((len(self.parents), sources)), np.eye(sources)[::-1]]
        )  # a source's negative code indexes its row from the end
        for generation in reversed(np.split(np.arange(len(self.parents)), self.generation_ends[:-1])):
            shares[generation] = shares[self.parents[generation]].mean(axis=1)
        return shares[: self.sampled]


def pooled(pedigrees: Sequence[Pedigree], order: NDArray[np.intp]) -> Pedigree:
    """Join the pedigrees of separate populations. The joined sample's people get the rows in `order`."""
    depths = [own.generation_ends.searchsorted(np.arange(len(own.parents)), "right") for own in pedigrees]
    firsts, depth = np.cumsum([0, *map(len, depths)]), np.concatenate(depths)
    rows = np.empty(len(depth), np.int32)
    rows[depth.argsort(kind="stable")] = np.append(order, np.arange(len(order), len(depth)))
    parents = np.empty((len(rows), 2), np.int32)
    for own, first, end in zip(pedigrees, firsts, firsts[1:], strict=False):
        parents[rows[first:end]] = np.where(
            own.parents < 0, own.parents, rows[first:end].take(own.parents, mode="clip")
        )
    ends = np.bincount(depth, minlength=max(len(own.generation_ends) for own in pedigrees)).cumsum().astype(np.int32)
    if pedigrees[0].meioses is None:
        return Pedigree(parents, ends)
    meioses = np.empty((len(rows), 2), np.uint32)
    meioses[rows] = np.concatenate([own.meioses for own in pedigrees if own.meioses is not None])
    return Pedigree(parents, ends, meioses)


class Placed(NamedTuple):
    """A pedigree's parents, with the reservoir's haplotypes that its migrants and the sources' samples carry.

    A haplotype's location is encoded as `row * BANKS + 1 + source`, where `row` is its index in that source.

    Attributes:
        parents: As in `Pedigree`. With finite sources, a row for each migrant is added at the end.
        migrants: (migrants, 2) locations of those migrants' haplotypes; empty unless the sources are finite.
        source_samples: (people, 2) locations of the haplotypes of the people sampled from the sources.
    """

    parents: Places
    migrants: Places
    source_samples: Places


class Placer:
    """Chooses the reservoir's haplotypes for a pedigree's migrants and for the sources' samples.

    `rows` has each source's number of haplotypes, and is empty unless the sources are finite. `sizes` has the sample
    sizes of the sources and then of the admixed population. A finite source's haplotypes are paired at random into
    people, afresh in each generation.
    """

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
    selfing: float = 0,
) -> Pedigree:
    """Draw the ancestors of `people` of the last generation, who mate at random unless they are `selfing`.

    By default the sampled people have no parent or grandparent in common. They are given distinct ancestors, because
    discarding relatives instead would favour migrants' children, and so bias the contributions.

    With `related`, relatives stay in the sample. With `like_methis` they stay too, except for a child who has a parent
    in common with the child born just before, and only half of each generation breeds. People are hermaphrodites
    unless the sexes' contributions differ or `two_sexes` is set.
    """
    breeders = history.sizes // 2 if like_methis else history.sizes
    unshared = 0 if like_methis or related else UNSHARED_GENERATIONS
    by_sex = history.by_sex() if two_sexes or history.female_excess is not None else history.contributions[None]
    return Pedigree(
        *trace_ancestors(by_sex, breeders, people, unshared, history.sizes[-1] * like_methis, selfing, seed)
    )


def size_needed(people: int, *, like_methis: bool) -> int:
    """The smallest size that the most recent generations can have, for `people` to be sampled from the last."""
    return people if like_methis else people << UNSHARED_GENERATIONS
