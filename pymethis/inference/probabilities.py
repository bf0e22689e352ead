"""Scenario probabilities from the nearest simulations: abc's postpr, and its cross-validation."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from pymethis import plots
from pymethis.arrays import Values
from pymethis.errors import PymethisError, require_choice, warn
from pymethis.inference.abc.abc_methods import NeuralNet
from pymethis.inference.abc.neighbours import Neighbours
from pymethis.inference.choice import misclassified
from pymethis.inference.engines import EngineName, engine_for, open_engine
from pymethis.inference.estimator import accepted_share
from pymethis.inference.problems import Labels
from pymethis.inference.selection import Classes, Scenarios, Statistics, classes_of, for_distances
from pymethis.parallel import map_in_threads
from pymethis.progress import tracked
from pymethis.streams import generator, row_seeds
from pymethis.tables.table import ReferenceTable
from pymethis.tables.table_reading import Table, read_table
from pymethis.tables.targets import Observed, target_for

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type PostprMethod = Literal["rejection", "mnlogistic", "neuralnet"]

_HIDDEN_UNITS = 5


@dataclass(frozen=True, eq=False, repr=False)
class Probabilities:
    """The scenarios' posterior probabilities, from `postpr`.

    Attributes:
        probabilities: Each scenario's posterior probability, given equal prior probabilities.
        accepted: Each scenario's number of simulations among those nearest the data.
        method: The method that was used. It is "rejection" if any scenario had no accepted simulation.
        engine: "r" or "builtin".
    """

    probabilities: pd.Series
    accepted: pd.Series
    method: str
    engine: str

    @property
    def best(self) -> str:
        """The most probable scenario."""
        return str(self.probabilities.idxmax())

    @property
    def bayes_factors(self) -> pd.DataFrame:
        """The Bayes factor of each row's scenario over each column's, corrected for unequal numbers of simulations."""
        return pd.DataFrame({name: self.probabilities / other for name, other in self.probabilities.items()})

    def to_frame(self) -> pd.DataFrame:
        """A row for each scenario, most probable first: its `probability` and its number of `accepted` simulations."""
        frame = pd.DataFrame({"probability": self.probabilities, "accepted": self.accepted})
        return frame.sort_values("probability", ascending=False, kind="stable")

    def plot(self) -> Figure:
        """Plot each scenario's probability."""
        return plots.scenarios.shares(self.probabilities, self.best, "Posterior probability")

    def __repr__(self) -> str:
        title = f"Scenario probabilities by {self.method}, engine {self.engine}"
        return f"{title}\n{self.to_frame().to_string(float_format='%.3f')}"


@dataclass(frozen=True, eq=False, repr=False)
class ProbabilityValidation:
    """How well `postpr` recognises simulations whose scenario is known.

    Attributes:
        probabilities: A row for each left-out simulation, indexed by its true scenario, with each scenario's
            probability.
        confusion: Counts of those simulations, by their true scenario (rows) and the most probable one (columns).
        engine: "r" or "builtin".
    """

    probabilities: pd.DataFrame
    confusion: pd.DataFrame
    engine: str

    @property
    def prior_error(self) -> float:
        """The fraction of the left-out simulations whose most probable scenario is not their true one."""
        return misclassified(self.confusion)

    def to_frame(self) -> pd.DataFrame:
        """For each true scenario (rows), the mean probability given to each scenario (columns)."""
        return self.probabilities.groupby(level=0, sort=False).mean()

    def plot(self) -> Figure:
        """Plot the confusion matrix."""
        return plots.scenarios.confusion(self.confusion)

    def __repr__(self) -> str:
        title = (
            f"Error {self.prior_error:.1%} in {len(self.probabilities):,} left-out simulations, engine {self.engine}"
        )
        return f"{title}\n{self.confusion.to_string()}"


def _settings(classes: Classes, method: str, tolerance: float | None, hidden_units: int | None) -> tuple[float, int]:
    """Check the settings, and return the tolerance and the number of hidden units, with defaults filled in."""
    require_choice(method, PostprMethod, "method")
    if hidden_units is not None and method != "neuralnet":
        raise PymethisError(f"The method {method} has no use for hidden_units. Leave that out.")
    checked = NeuralNet(hidden_units=_HIDDEN_UNITS if hidden_units is None else hidden_units)
    return accepted_share(len(classes.rows), tolerance), checked.hidden_units


def _weighed(shares: Values, table: ReferenceTable, classes: Classes) -> Values:
    """Undo postpr's correction for unequal numbers of rows where truncation made them so, since that is evidence."""
    if table.truncation is None:
        return shares
    scenarios = classes.rows["scenario"].groupby(classes.labels).nunique().to_numpy()
    shares = shares * np.bincount(classes.labels) / scenarios
    return shares / shares.sum(axis=-1, keepdims=True)


def postpr(
    table: Table,
    observed: Observed = None,
    *,
    method: PostprMethod = "mnlogistic",
    tolerance: float | None = None,
    hidden_units: int | None = None,
    scenarios: Scenarios = None,
    statistics: Statistics = None,
    engine: EngineName = "auto",
    seed: int = 1,
) -> Probabilities:
    """Estimate every scenario's posterior probability from the simulations nearest the data, given equal priors.

    Args:
        table, scenarios: As in `choose`.
        observed, tolerance: As in `estimate`.
        method: "rejection" counts the nearest simulations, "mnlogistic" fits a multinomial logistic regression to
            them, and "neuralnet" fits ten networks. If a scenario has none among them, it warns and uses rejection.
        hidden_units: For "neuralnet", the number of hidden units in each network (5).
        statistics: As in `choose`, but by default the set "distances".
        engine: "r" for abc, or "builtin". "auto" is as in `estimate`.
        seed: Seeds the networks.

    Example:
        >>> found = pm.postpr(table, method="rejection", tolerance=0.25, engine="builtin")
        >>> int(found.accepted.sum())  # of 600 simulations
        150
        >>> print(found.probabilities.sum().round(6))
        1.0
    """
    table = read_table(table)
    target = target_for(table, observed)
    classes = classes_of(table, scenarios, target, for_distances(statistics))
    settings = _settings(classes, method, tolerance, hidden_units)
    neighbours, at = (
        Neighbours(classes.rows[classes.statistics].to_numpy()),
        target[classes.statistics].to_numpy()[0],
    )
    with open_engine(engine_for(engine, like_methis=table.like_methis), "abc") as opened:
        accepted, shares = opened.weigh_classes(neighbours, classes.labels, method, *settings, at, seed, None)
    if method != "rejection" and not accepted.all():
        absent = ", ".join(classes.names[accepted == 0])
        warn(
            f"No simulation of {absent} is near the data, so rejection was used. Raise the tolerance, or leave it out."
        )
        method = "rejection"
    shares = _weighed(shares, table, classes)
    return Probabilities(pd.Series(shares, classes.names), pd.Series(accepted, classes.names), method, opened.name)


def cross_validate_postpr(
    table: Table,
    *,
    validations: int = 20,
    method: PostprMethod = "mnlogistic",
    tolerance: float | None = None,
    hidden_units: int | None = None,
    scenarios: Scenarios = None,
    statistics: Statistics = None,
    engine: EngineName = "auto",
    seed: int = 1,
    workers: int | None = None,
) -> ProbabilityValidation:
    """Run `postpr` on random simulations of each scenario, leaving each out of the table in turn.

    Args:
        table, method, tolerance, hidden_units, scenarios, statistics, engine: As in `postpr`.
        validations: The number of simulations to test from each scenario.
        seed: Seeds the pick of those simulations, and the networks.
        workers: The number of threads; by default, one per core.

    Example:
        >>> found = pm.cross_validate_postpr(table, validations=5, method="rejection", engine="builtin")
        >>> found.confusion.sum(axis=1).to_dict()
        {'pulse': 5, 'flow': 5}
    """
    if validations < 1:
        raise PymethisError(f"Cross-validation needs at least 1 validation, not {validations}.")
    classes = classes_of(table := read_table(table), scenarios, None, for_distances(statistics))
    settings = _settings(classes, method, tolerance, hidden_units)
    neighbours, labels = Neighbours(classes.rows[classes.statistics].to_numpy()), classes.labels
    shuffled = generator(seed, "validation").permutation(len(labels))
    rows = np.concatenate([shuffled[labels[shuffled] == label][:validations] for label in range(len(classes.names))])
    seeds = row_seeds(seed, "validation", rows=rows)
    with open_engine(engine_for(engine, like_methis=table.like_methis), "abc") as opened:

        def leave_out(i: int) -> tuple[Labels, Values]:
            return opened.weigh_classes(
                neighbours, labels, method, *settings, neighbours.statistics[rows[i]], seeds[i], rows[i]
            )

        answers = tracked("Cross-validating", map_in_threads(leave_out, range(len(rows)), workers), len(rows))
    accepted, shares = map(np.array, zip(*answers, strict=True))
    shares = _weighed(shares, table, classes)
    if method != "rejection" and (lacking := (accepted == 0).any(axis=1).sum()):
        warn(f"In {lacking} of {len(rows)} validations a scenario had no near simulation, so rejection was used.")
    frame = pd.DataFrame(shares, classes.names[labels[rows]], classes.names.rename("given to"))
    return ProbabilityValidation(frame, classes.confusion(labels[rows], shares.argmax(axis=1)), opened.name)
