"""Repeats an analysis on ever larger tables, until its answer no longer moves."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from pymethis.inference.choice import Choice
from pymethis.inference.posterior import Posterior
from pymethis.progress import say
from pymethis.tables.table import ReferenceTable

STABLE_CHANGE = 0.1


class Stability(NamedTuple):
    """How many `simulations` were used, and the largest `change` in a probability since the table before; or None."""

    simulations: int
    change: float | None

    @property
    def is_stable(self) -> bool:
        return self.change is not None and self.change <= STABLE_CHANGE

    def __str__(self) -> str:
        state = "stable" if self.is_stable else "not yet stable"
        return (
            f"{state} at {self.simulations:,} simulations: doubling them moved no probability by over {self.change:.2f}"
        )


def until_stable[Answer](
    tables: Iterable[ReferenceTable],
    analyse: Callable[[ReferenceTable], Answer],
    change: Callable[[Answer, Answer], float],
) -> tuple[ReferenceTable, Answer, Stability]:
    """The first of the `tables` whose answer differs little from the one before, or else the last; and that answer."""
    before = None
    for table in tables:
        answer = analyse(table)
        stability = Stability(len(table), None if before is None else change(before, answer))
        if before is not None:
            say(f"The answer is {stability}.")
        if stability.is_stable:
            break
        before = answer
    return table, answer, stability


def choice_change(before: Choice, after: Choice) -> float:
    """The largest change in a scenario's votes, for the first observed row."""
    return float((after[0].votes - before[0].votes).abs().max())


def posterior_change(before: Posterior, after: Posterior) -> float:
    """The largest change in the probability that a parameter lies below any value (the Kolmogorov distance)."""

    def distance(name: str) -> float:
        values = np.append(before.samples[name], after.samples[name])
        steps = np.append(
            -before.weights[name] / before.weights[name].sum(), after.weights[name] / after.weights[name].sum()
        )
        return float(np.abs(np.bincount(np.unique(values, return_inverse=True)[1], steps).cumsum()).max())

    return max(map(distance, after.parameters))
