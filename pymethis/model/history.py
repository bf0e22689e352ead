"""A history, which is one draw from a scenario: its arrays, checks of a user's own, and export to demes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Values
from pymethis.errors import PymethisError
from pymethis.model.priors import MAX_GENERATIONS, MAX_SIZE, MIN_SIZE

MAX_SOURCES = 16
ROUNDING = 1e-9
_WRITTEN_ROUNDING = 0.0101  # allows for a user who types thirds as 0.33


class MatingKernel(NamedTuple):
    """A couple's weight is exp(-|metric @ (male's ancestry - female's - shift)|² / 2)."""

    metric: NDArray[np.float64]
    shift: NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class History:
    """The admixed population, from its founding (generation 0) to the sampled generation.

    `Scenario.histories` returns many histories in one, with a further leading axis on each array; indexing picks one.
    They are aligned at the sample, so a history that was founded later than the earliest possible date begins with
    repeats of its founding. The repeats have no effect, since no founder has a parent in the population.

    Attributes:
        sizes: (generations + 1) numbers of people.
        contributions: (generations + 1, sources) probabilities that a parent of that generation comes from each
            source. The other parents come from the population itself.
        mutation: The values of the fields of `Mutation`, if the markers are microsatellites.
        female_excess: What to add to `contributions` for mothers and subtract for fathers; None if they are alike.
        mating: The weights of couples under assortative mating; None if mating is random.
        structure: How far ancestry differs between the places that the sample is from, as in `Scenario`; or None.
    """

    sizes: NDArray[np.int64]
    contributions: NDArray[np.float64]
    mutation: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)
    female_excess: NDArray[np.float64] | None = None
    mating: MatingKernel | None = None
    structure: NDArray[np.float64] | None = None

    def __getitem__(self, row: int) -> History:
        mutation = {name: values[row] for name, values in self.mutation.items()}
        excess = None if self.female_excess is None else self.female_excess[row]
        mating = self.mating and MatingKernel(self.mating.metric[row], self.mating.shift[row])
        structure = None if self.structure is None else self.structure[row]
        return History(self.sizes[row], self.contributions[row], mutation, excess, mating, structure)

    def by_sex(self) -> NDArray[np.float64]:
        """The contributions to mothers and to fathers, along a new first axis."""
        excess = 0 if self.female_excess is None else self.female_excess
        return np.array([self.contributions + excess, self.contributions - excess]).clip(0)

    def with_sexes_swapped(self) -> History:
        """The history with females and males exchanged, so that a simulator of X can simulate Z under ZW."""
        excess = None if self.female_excess is None else -self.female_excess
        return replace(
            self, female_excess=excess, mating=self.mating and self.mating._replace(shift=-self.mating.shift)
        )

    def with_mutation(self, mutation: Mapping[str, NDArray[np.float64]]) -> History:
        return replace(self, mutation=mutation)

    def ancestry(self) -> NDArray[np.float64]:
        """Each generation's expected ancestry proportions under random mating, in the shape of `contributions`."""
        ancestry = self.contributions.copy()
        own = 1 - self.contributions.sum(axis=-1, keepdims=True)
        for generation in range(1, ancestry.shape[-2]):
            ancestry[..., generation, :] += own[..., generation, :] * ancestry[..., generation - 1, :]
        return ancestry

    def arrivals(self) -> NDArray[np.float64]:
        """The expected fraction of today's genomes that each contribution left, in the shape of `contributions`."""
        own = 1 - self.contributions.sum(axis=-1, keepdims=True)
        kept = np.flip(np.flip(np.where(own > ROUNDING, own, 0), axis=-2).cumprod(axis=-2), axis=-2)
        return self.contributions * np.concatenate([kept[..., 1:, :], np.ones_like(kept[..., :1, :])], axis=-2)


class Pool(NamedTuple):
    """Separate populations of one age, from which a sample is drawn with these `weights`."""

    histories: Sequence[History]
    weights: Values

    def with_sexes_swapped(self) -> Pool:
        return Pool([history.with_sexes_swapped() for history in self.histories], self.weights)

    def with_mutation(self, mutation: Mapping[str, NDArray[np.float64]]) -> Pool:
        return Pool([history.with_mutation(mutation) for history in self.histories], self.weights)


def check_history(
    sizes: NDArray[np.float64], contributions: NDArray[np.float64], place: str, labels: Sequence[object]
) -> History:
    """Check the sizes and contributions of a user's table, and return them as a history.

    Errors locate a row by `place`, such as "history.tsv, line", followed by the row's entry in `labels`.
    """
    if not 2 <= len(sizes) <= MAX_GENERATIONS + 1:
        raise PymethisError(
            f"{place.rpartition(',')[0]} needs a row for the founding and for each of 1 to {MAX_GENERATIONS:,} "
            f"generations, not {len(sizes):,} rows."
        )
    totals = contributions.sum(axis=1)
    rules = {
        f"the size must be a whole number from {MIN_SIZE} to {MAX_SIZE:,}": np.floor(sizes.clip(MIN_SIZE, MAX_SIZE))
        == sizes,
        "contributions must be from 0 to 1": ((contributions >= 0) & (contributions <= 1)).all(axis=1),
        "the contributions must not sum to more than 1": totals <= 1 + _WRITTEN_ROUNDING,
        "the founding shares must sum to 1": totals[:1] >= 1 - _WRITTEN_ROUNDING,
    }
    for rule, holds in rules.items():
        if not holds.all():
            raise PymethisError(f"{place} {labels[int(holds.argmin())]}: {rule}. Mend it.")
    totals[1:] = np.maximum(totals[1:], 1)
    return History(sizes.astype(np.int64), np.ascontiguousarray(contributions / totals[:, None]))


def as_demes(history: History, names: Sequence[str], *, source_size: float, splits: Values) -> dict[str, Any]:
    """The history as a graph in the demes format, in plain data.

    `names` lists the sources and then the admixed population. `splits` has the generations since each pair of sources
    diverged: 1 and 2, 1 and 3, and so on. In demes, time counts back from the sample. A generation's migrants are its
    parents, so they arrive one generation before it.
    """
    start, shares = len(history.sizes), history.contributions
    if not (splits.min() > start and source_size >= 1):
        raise PymethisError(f"The sources need a positive size, and must split over {start} generations ago.")
    identifiers = _identifiers([*names, *["ancestral"] * (len(names) - 2)])
    (*sources, admixed), spare_names = identifiers[: len(names)], identifiers[len(names) :]

    def givers(generation: int) -> tuple[list[str], list[float]]:
        own = shares[generation] / max(shares[generation].sum() * (1 + 1e-12), 1)
        return [sources[number] for number in np.flatnonzero(own > ROUNDING)], own[own > ROUNDING].tolist()

    lasts = np.flatnonzero(np.diff(history.sizes, append=0))
    epochs = [{"start_size": int(history.sizes[last]), "end_time": int(start - 1 - last)} for last in lasts]
    ancestors, proportions = givers(0)
    founding = {
        "start_time": start,
        "ancestors": ancestors,
        "proportions": np.divide(proportions, sum(proportions)).tolist(),
    }
    return {
        "time_units": "generations",
        "demes": [
            *_tree_of_sources(sources, spare_names, splits, source_size),
            {"name": admixed, **founding, "epochs": epochs},
        ],
        "pulses": [
            {"sources": pulse[0], "dest": admixed, "time": start - generation, "proportions": pulse[1]}
            for generation in range(1, start)
            if (pulse := givers(generation))[0]
        ],
    }


def _tree_of_sources(sources: list[str], spare_names: list[str], splits: Values, size: float) -> list[dict[str, Any]]:
    """The demes of the sources and their ancestors, oldest first. Clades split at their pairs' mean time (UPGMA)."""
    from scipy.cluster.hierarchy import linkage, to_tree

    demes: list[dict[str, Any]] = []

    def add(node: Any, parent: str | None, parent_time: float) -> None:
        name, time = parent, round(node.dist)
        if time < parent_time:  # otherwise its children branch off at its parent's split
            name = sources[node.id] if node.is_leaf() else spare_names.pop(0)
            ancestors = {"ancestors": [parent]} if parent else {}
            demes.append({"name": name, **ancestors, "epochs": [{"start_size": size, "end_time": time}]})
        for child in () if node.is_leaf() else (node.left, node.right):
            add(child, name, time)

    add(to_tree(linkage(splits, "average")), None, np.inf)
    return demes


def _identifiers(names: Sequence[str]) -> list[str]:
    """The names as distinct Python identifiers, which the demes format requires."""
    found: list[str] = []
    for name in names:
        name = re.sub(r"\W|^(?=\d)", "_", name)
        while name in found:
            name += "_"
        found.append(name)
    return found
