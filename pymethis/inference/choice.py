"""Scenario choice by random forest (Pudlo et al. 2016)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pymethis.errors import PymethisError
from pymethis.inference.engines import EngineName, open_engine
from pymethis.inference.selection import Statistics, usable
from pymethis.tables.table import Observed, ReferenceTable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FEWEST_TREES = 50  # so that every row is out of bag for some tree
FEWEST_ROWS = 10


@dataclass(frozen=True, eq=False, repr=False)
class Choice:
    """The scenario that best explains the data.

    Attributes:
        best: The scenario with most votes.
        votes: Each scenario's share of the trees.
        posterior_probability: The chance that `best` is right for data like these. It is not its vote share.
        confusion: Simulations by their true scenario (rows) and the one chosen for them out of bag.
        statistics: The statistics used.
        trees: The number of trees.
        engine: "r" (abcrf) or "builtin".
    """

    best: str
    votes: pd.Series
    posterior_probability: float
    confusion: pd.DataFrame
    statistics: tuple[str, ...]
    trees: int
    engine: str

    @property
    def prior_error(self) -> float:
        """The share of all simulations for which the wrong scenario is chosen."""
        return float(1 - np.trace(self.confusion) / self.confusion.to_numpy().sum())

    def to_frame(self) -> pd.DataFrame:
        """By scenario, most votes first: `votes`, and the share of its simulations `recognised`."""
        recognised = np.diag(self.confusion) / self.confusion.sum(axis=1)
        frame = pd.DataFrame({"votes": self.votes, "recognised": recognised})
        return frame.sort_values("votes", ascending=False, kind="stable")

    def plot(self) -> "Figure":
        """The votes."""
        from pymethis import plots

        return plots.votes(self.votes, self.best)

    def plot_confusion(self) -> "Figure":
        """The confusion matrix."""
        from pymethis import plots

        return plots.confusion(self.confusion)

    def __repr__(self) -> str:
        return (
            f"Best scenario: {self.best} (posterior probability {self.posterior_probability:.2f}, prior error "
            f"{self.prior_error:.1%}, engine {self.engine})\n{self.to_frame().to_string(float_format='%.3f')}"
        )


def choose(
    table: ReferenceTable,
    observed: Observed = None,
    *,
    statistics: Statistics = None,
    trees: int = 1000,
    engine: EngineName = "auto",
    seed: int = 1,
    workers: int | None = None,
) -> Choice:
    """Choose among the table's scenarios. Each is as likely beforehand as its share of the rows.

    Args:
        table: Simulations of two or more scenarios.
        observed: A dataset, or its statistics by name; by default the data that the table was made for.
        statistics: "paper" (the default), "all", or a list of names.
        trees: The size of the forest.
        engine: "r" for abcrf, "builtin", or "auto" for abcrf where it is installed.
        seed: The same seed gives the same result on any number of workers.
        workers: Threads; by default, one a core.
    """
    if len(table.scenarios) < 2:
        raise PymethisError("A choice needs two or more scenarios, and the table has one. Use `estimate`.")
    if trees < FEWEST_TREES:
        raise PymethisError(f"A forest needs at least {FEWEST_TREES} trees, not {trees}.")
    target = table.target(observed)
    rows, names = usable(table, table.frame, target, statistics)
    scenarios = pd.Index(table.scenarios, name="scenario")
    labels = scenarios.get_indexer(rows["scenario"])
    counts = np.bincount(labels, minlength=len(scenarios))
    if counts.min() < FEWEST_ROWS:
        raise PymethisError(
            f"{scenarios[counts.argmin()]} has {counts.min()} usable simulations, and a choice needs at least "
            f"{FEWEST_ROWS}. Simulate more; thousands are usual."
        )
    with open_engine(engine, "abcrf") as opened:
        found = opened.classify(
            rows[names].to_numpy(), labels, target[names].to_numpy()[None], trees, seed, workers
        )
    confusion = np.bincount(labels * len(scenarios) + found.out_of_bag, minlength=len(scenarios) ** 2)
    return Choice(
        best=scenarios[found.best[0]],
        votes=pd.Series(found.votes[0] / trees, scenarios, name="votes"),
        posterior_probability=float(found.probability[0]),
        confusion=pd.DataFrame(confusion.reshape(len(scenarios), -1), scenarios, scenarios.rename("chosen")),
        statistics=tuple(names),
        trees=trees,
        engine=opened.name,
    )
