"""One draw from a scenario, as plain arrays. Engines see nothing else of the model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pymethis.errors import PymethisError
from pymethis.model.priors import MAX_GENERATIONS, MAX_SIZE, MIN_SIZE

MAX_SOURCES = 16
ROUNDING = 1e-9
_WRITTEN_ROUNDING = 0.0101  # thirds, typed as 0.33


class MatingKernel(NamedTuple):
    """A couple's weight is exp(-|metric @ (male's ancestry - female's - shift)|² / 2)."""

    metric: NDArray[np.float64]
    shift: NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class History:
    """The admixed population, from its founding (generation 0) to the sampled generation.

    `sizes` is (generations + 1): the number of people. `contributions` is (generations + 1, sources): the
    chance that a parent of that generation comes from each source; the rest come from the population
    itself. `mutation` has the values of a `Mutation`, if the markers are microsatellites. If the sexes differ,
    `female_excess` is added to the contributions for mothers and taken from them for fathers. Without `mating`, it
    is random.

    With a further leading axis the arrays hold many histories, and indexing picks one. They all end at the
    sample, so one that was founded later than the earliest begins with repeats of its founding. That changes
    nothing, since no founder has a parent in the population.
    """

    sizes: NDArray[np.int64]
    contributions: NDArray[np.float64]
    mutation: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)
    female_excess: NDArray[np.float64] | None = None
    mating: MatingKernel | None = None

    def __getitem__(self, row: int) -> History:
        mutation = {name: values[row] for name, values in self.mutation.items()}
        excess = None if self.female_excess is None else self.female_excess[row]
        mating = self.mating and MatingKernel(self.mating.metric[row], self.mating.shift[row])
        return History(self.sizes[row], self.contributions[row], mutation, excess, mating)

    def by_sex(self) -> NDArray[np.float64]:
        """The contributions to mothers and to fathers, along a new first axis."""
        excess = 0 if self.female_excess is None else self.female_excess
        return np.array([self.contributions + excess, self.contributions - excess]).clip(0)

    def with_sexes_swapped(self) -> History:
        """Z passes down this history as X would pass down the original, since the model favours neither sex."""
        excess = None if self.female_excess is None else -self.female_excess
        return replace(
            self, female_excess=excess, mating=self.mating and self.mating._replace(shift=-self.mating.shift)
        )

    def ancestry(self) -> NDArray[np.float64]:
        """The expected share of each generation's genomes from each source under random mating, as `contributions`."""
        ancestry = self.contributions.copy()
        own = 1 - self.contributions.sum(axis=-1, keepdims=True)
        for generation in range(1, ancestry.shape[-2]):
            ancestry[..., generation, :] += own[..., generation, :] * ancestry[..., generation - 1, :]
        return ancestry


def check_history(
    sizes: NDArray[np.float64], contributions: NDArray[np.float64], place: str, labels: Sequence[object]
) -> History:
    """A history from a user's table, whose rows are known to them as `place` and then one of `labels`."""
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
