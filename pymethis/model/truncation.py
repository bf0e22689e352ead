"""Truncated priors, which leave out the histories that cannot resemble the data, so that none is simulated in vain."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.model.derived import derived_quantities
from pymethis.model.scenario import Scenario
from pymethis.validation import Record

type Bounds = Mapping[str, tuple[float, float]]

_VALUES_AT_ONCE = 500_000  # rows times generations times sources
_DRAWS_OF_WHOLE = 10_000


class Truncation(Record):
    """Which of the priors' draws a table holds: of the first `draws` of each scenario, those within the `bounds`.

    The bounds are on `derived_quantities`, and are the same for every scenario. So a scenario's fraction of the rows is
    its prior probability within them, and choosing among scenarios needs no weights.
    """

    bounds: dict[str, tuple[float, float]]
    draws: int


def are_within(derived: pd.DataFrame, bounds: Bounds) -> NDArray[np.bool_]:
    """Which rows of `derived` lie within all the bounds."""
    low, high = np.reshape(list(bounds.values()), (-1, 2)).T
    values = derived[list(bounds)].to_numpy()
    return ((low <= values) & (values <= high)).all(axis=1)


@dataclass(frozen=True)
class SimulatedPrior:
    """The prior that a table's rows of one scenario were drawn from. Each method takes a frame of parameters."""

    scenario: Scenario
    truncation: Truncation | None = None

    def derived(self, draws: pd.DataFrame) -> pd.DataFrame:
        """The `derived_quantities` of each draw."""
        histories = (self.scenario.histories(block, rows=len(block)) for block in self._blocks(draws))
        frames = [pd.DataFrame(derived_quantities(own, self.scenario.sources)) for own in histories]
        return pd.concat(frames, ignore_index=True)

    def screen(self, numbers: NDArray[np.int64], seed: int, bounds: Bounds) -> pd.DataFrame:
        """The derived quantities of those of the prior's draws with these `numbers` that lie within `bounds`."""
        draws = pd.DataFrame(self.scenario.draw(numbers, seed=seed), numbers)
        named = {f"{name.removeprefix('ancestry.')}.ancestry": own for name, own in bounds.items()}
        # Where today's ancestry is itself a parameter, most draws need no history.
        is_near = are_within(draws, {name: own for name, own in named.items() if name in draws})
        derived = self.derived(draws := draws[is_near] if is_near.any() else draws[:1]).set_axis(draws.index)
        return derived[are_within(derived, bounds)]

    def allows(self, draws: pd.DataFrame) -> NDArray[np.bool_]:
        """Which draws obey every rule of the scenario, and lie within the truncation."""
        is_allowed = np.concatenate([self.scenario.allows(block) for block in self._blocks(draws)])
        if self.truncation and is_allowed.any():
            is_allowed[is_allowed] = are_within(self.derived(draws[is_allowed]), self.truncation.bounds)
        return is_allowed

    def can_simulate(self, draws: pd.DataFrame) -> NDArray[np.bool_]:
        """Which draws have a mating kernel, if they need one. Any other broken rule still leaves a history."""
        if (mating := self.scenario.mating) is None:
            return np.ones(len(draws), bool)
        return mating.is_valid(self.scenario.completed(draws), self.scenario.sources)

    def whole(self, simulated: pd.DataFrame) -> pd.DataFrame:
        """Draws from the prior before it was truncated: new ones, or else those that were `simulated`."""
        return pd.DataFrame(self.scenario.draw(_DRAWS_OF_WHOLE, seed=0)) if self.truncation else simulated

    def _blocks(self, draws: pd.DataFrame) -> Iterator[pd.DataFrame]:
        step = max(_VALUES_AT_ONCE // (self.scenario.calendar.longest * len(self.scenario.sources)), 1)
        return (draws.iloc[start : start + step] for start in range(0, len(draws), step))
