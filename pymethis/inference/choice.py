"""Scenario choice by random forest (Pudlo et al. 2016) or by deep networks."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pymethis import plots
from pymethis.errors import PymethisError
from pymethis.inference.engines import EngineName, engine_for, open_engine
from pymethis.inference.estimator import Classifier
from pymethis.inference.methods import settle_classifier
from pymethis.inference.problems import ChoiceProblem, Classification, Labels
from pymethis.inference.selection import Scenarios, Statistics, classes_of
from pymethis.tables.table import ReferenceTable
from pymethis.tables.table_reading import Table, read_table
from pymethis.tables.targets import Observed, targets_for

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def misclassified(confusion: pd.DataFrame) -> float:
    """The fraction of a confusion matrix's counts that lie off its diagonal."""
    return float(1 - np.trace(confusion) / confusion.to_numpy().sum())


@dataclass(frozen=True, eq=False, repr=False)
class Choice:
    """The scenario that best explains the data. With many observed rows, `choice[i]` is the choice for row i.

    A simulation is classified "out of bag" when only the trees or networks that were not trained on it vote.

    Attributes:
        verdicts: For each observed row, the `best` scenario and its `posterior_probability`.
        all_votes: For each observed row, each scenario's fraction of the trees' votes, or its probability according
            to the networks. It is 0 for a scenario that has next to no rows in a truncated table.
        confusion: Counts of simulations, by their true scenario (rows) and the one chosen out of bag (columns).
        importance: For each statistic and discriminant axis, its mean decrease in Gini impurity per tree, largest
            first. Empty for deep networks.
        error_by_trees: The prior error against the number of trees. Empty unless `error_curve` was asked for.
        chosen: The scenario chosen out of bag for each row of `table` that was used.
        table: The reference table.
        statistics: The names of the statistics used.
        calibration: For deep networks, the held-out simulations in ten bins of the probability given to their chosen
            scenario: the mean `stated` probability, the fraction chosen `right`, and the number of `simulations`.
        chosen_by: The method, with its settings. `method` is its name.
        trees: The number of trees in the forest; 0 for deep networks.
        engine: "r" (abcrf) or "builtin".
    """

    verdicts: pd.DataFrame
    all_votes: pd.DataFrame
    confusion: pd.DataFrame
    importance: pd.Series
    error_by_trees: pd.Series
    chosen: pd.Series
    table: ReferenceTable
    statistics: tuple[str, ...]
    calibration: pd.DataFrame
    chosen_by: Classifier
    trees: int
    engine: str

    @property
    def method(self) -> str:
        """The name of the method."""
        return self.chosen_by.name

    @property
    def best(self) -> str:
        """The scenario with most votes."""
        return self._only(self.verdicts)["best"]

    @property
    def posterior_probability(self) -> float:
        """The probability that `best` is right for data like these. It is not a forest's fraction of votes for it."""
        return float(self._only(self.verdicts)["posterior_probability"])

    @property
    def votes(self) -> pd.Series:
        """Each scenario's fraction of the trees' votes, or its probability according to the networks."""
        return self._only(self.all_votes).rename("votes")

    @property
    def prior_error(self) -> float:
        """The fraction of all simulations for which the wrong scenario is chosen out of bag."""
        return misclassified(self.confusion)

    def __getitem__(self, row: int) -> Choice:
        return replace(self, verdicts=self.verdicts.iloc[[row]], all_votes=self.all_votes.iloc[[row]])

    def to_frame(self) -> pd.DataFrame:
        """A row for each scenario, most votes first: its `votes`, and the fraction of its simulations `recognised`.

        With many observed rows, there is a row for each of those instead, with its verdict and its votes.
        """
        if len(self.verdicts) > 1:
            return pd.concat([self.verdicts, self.all_votes], axis=1)
        recognised = np.diag(self.confusion) / self.confusion.sum(axis=1)
        frame = pd.DataFrame({"votes": self.votes, "recognised": recognised})
        return frame.sort_values("votes", ascending=False, kind="stable")

    def errors(self, scenario: str, *, bins: int = 10) -> pd.DataFrame:
        """Where in its parameter space a scenario is mistaken for others.

        Args:
            scenario: The name of the true scenario.
            bins: The number of quantile bins into which each parameter is cut.

        Returns:
            A row for each parameter and bin, with the fraction of its simulations assigned to each scenario.
        """
        parameters = self.table.parameters(scenario)
        rows = self.table.frame.loc[self.chosen.index]
        rows = rows[rows["scenario"] == scenario]
        if rows.empty or not parameters:
            raise PymethisError(f"{scenario} has no parameters, or was not among the scenarios compared.")
        shares = {}
        for name in parameters:
            middles = rows[name].groupby(pd.qcut(rows[name], bins, duplicates="drop"), observed=True).transform("mean")
            shares[name] = pd.crosstab(middles, self.chosen[rows.index], normalize="index")
        frame = pd.concat(shares, names=["parameter", "value"])
        return frame.reindex(columns=self.confusion.columns, fill_value=0.0)

    def plot(self) -> Figure:
        """Plot each scenario's votes."""
        if len(self.verdicts) > 1:
            return plots.scenarios.stacked_votes(self.all_votes)
        return plots.scenarios.shares(
            self.votes, self.best, "Share of the forest's votes" if self.trees else "Probability"
        )

    def plot_confusion(self) -> Figure:
        """Plot the confusion matrix of the simulations."""
        return plots.scenarios.confusion(self.confusion)

    def plot_importance(self) -> Figure:
        """Plot the statistics' importance to the forest."""
        if self.importance.empty:
            raise PymethisError('Only a forest ranks the statistics. Call `choose` with method="forest".')
        return plots.scenarios.importance(self.importance)

    def plot_error_by_trees(self) -> Figure:
        """Plot the prior error against the number of trees. It needs `choose(..., error_curve=True)`."""
        if self.error_by_trees.empty:
            raise PymethisError("The error was not tracked. Call `choose` with error_curve=True.")
        return plots.scenarios.error_by_trees(self.error_by_trees)

    def plot_errors(self, scenario: str, *, bins: int = 10) -> Figure:
        """Plot where in its parameter space `scenario` is mistaken for others, in `bins` bins of each parameter."""
        return plots.scenarios.errors_by_parameter(self.errors(scenario, bins=bins), scenario)

    def _only(self, frame: pd.DataFrame) -> pd.Series:
        if len(frame) > 1:
            raise PymethisError(f"This choice is of {len(frame)} observed rows. Use to_frame(), or choice[i] for one.")
        return frame.iloc[0]

    def __repr__(self) -> str:
        title = f"Prior error {self.prior_error:.1%} on {len(self.statistics)} statistics, engine {self.engine}"
        if len(self.verdicts) == 1:
            title = f"Best scenario: {self.best}, with posterior probability {self.posterior_probability:.2f}\n{title}"
        return f"{title}\n{self.to_frame().to_string(float_format='%.3f', max_rows=60)}"


def choose(
    table: Table,
    observed: Observed = None,
    *,
    scenarios: Scenarios = None,
    statistics: Statistics = None,
    lda: bool = True,
    error_curve: bool = False,
    engine: EngineName = "auto",
    seed: int = 1,
    workers: int | None = None,
    **settings: Any,
) -> Choice:
    """Choose the scenario that best explains the data. A scenario's prior probability is its fraction of the rows.

    Args:
        table: Simulations of two or more scenarios: a `ReferenceTable`, a frame or a file.
        observed: A dataset, or one or many rows of statistics; by default the data that the table was made for.
        scenarios: A list of the scenarios to compare, or named groups such as {"pulses": [...], "flow": [...]}.
            By default, all.
        statistics: A set such as "default", "paper" or "all", or a list of names, in which * is a wildcard.
        lda: Add linear discriminant axes to a forest's statistics.
        error_curve: Also compute a forest's error against the number of trees.
        engine: "r" for abcrf, or "builtin". "auto" is as in `estimate`.
        seed: The same seed gives the same result on any number of workers.
        workers: The number of threads; by default, one per core.

    Keyword Args:
        method: "forest" or "deep". The default is "deep" with over 100 statistics, unless the engine is "r".
        trees: The number of trees in the forest (1,000).
        networks, layers, epochs: As in `estimate`, but by default 5 networks with three times the epochs.

    Example:
        >>> choice = pm.choose(table, trees=100, engine="builtin")
        >>> list(choice.votes.index)
        ['pulse', 'flow']
        >>> choice.best in table.scenarios, choice.prior_error < 0.5
        (True, True)
    """
    method = settle_classifier(table := read_table(table), statistics, engine, settings)
    return choice_for(
        table,
        targets_for(table, observed),
        method,
        scenarios,
        statistics,
        engine,
        seed,
        workers,
        lda=lda,
        error_curve=error_curve,
    )


def choice_for(
    table: ReferenceTable,
    targets: pd.DataFrame,
    method: Classifier,
    scenarios: Scenarios,
    statistics: Statistics,
    engine: str,
    seed: int,
    workers: int | None,
    *,
    lda: bool = True,
    error_curve: bool = False,
) -> Choice:
    """As `choose`, for rows of `targets` that are known to suit the table."""
    classes = classes_of(table, scenarios, targets, statistics)
    names = classes.statistics
    simulated, wanted = classes.rows[names].to_numpy(), targets[names].to_numpy()
    with open_engine(engine_for(engine, like_methis=table.like_methis), method.package) as opened:
        found = method.classify(
            opened, ChoiceProblem(simulated, classes.labels, wanted, lda, error_curve, seed, workers)
        )
    axes = [f"LD{axis + 1}" for axis in range(len(found.importance) - len(names))]
    features = pd.Index([*names, *axes][: len(found.importance)], name="statistic")
    compared = pd.Index(table.scenarios, name="scenario") if scenarios is None else classes.names
    verdicts = {"best": classes.names[found.best], "posterior_probability": found.probability}
    return Choice(
        verdicts=pd.DataFrame(verdicts, targets.index),
        all_votes=pd.DataFrame(found.votes, targets.index, classes.names).reindex(columns=compared, fill_value=0.0),
        confusion=classes.confusion(classes.labels, found.out_of_bag),
        importance=pd.Series(found.importance, features, name="importance").sort_values(ascending=False),
        error_by_trees=pd.Series(found.errors, pd.Index(found.checkpoints, name="trees"), name="prior_error"),
        chosen=pd.Series(classes.names[found.out_of_bag], classes.rows.index, name="chosen"),
        table=table,
        statistics=tuple(names),
        calibration=_calibration(found, classes.labels),
        chosen_by=method,
        trees=found.trees,
        engine=opened.name,
    )


def _calibration(found: Classification, labels: Labels) -> pd.DataFrame:
    """The frame `Choice.calibration`, which is empty for a forest."""
    if found.stated is None:
        return pd.DataFrame()
    held_out = pd.DataFrame({"stated": found.stated, "right": found.out_of_bag == labels})
    by_tenth = held_out.groupby(np.minimum(found.stated // 0.1, 9))
    return by_tenth.mean().assign(simulations=by_tenth.size()).reset_index(drop=True)
