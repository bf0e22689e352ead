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
from pymethis.inference.engines import EngineName, open_engine
from pymethis.inference.estimator import accepted_share
from pymethis.inference.problems import Labels
from pymethis.inference.selection import Classes, Scenarios, Statistics, classes_of, for_distances
from pymethis.parallel import map_in_threads
from pymethis.progress import tracked
from pymethis.streams import generator, row_seeds
from pymethis.tables.table_reading import Table, read_table
from pymethis.tables.targets import Observed, target_for

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type PostprMethod = Literal["rejection", "mnlogistic", "neuralnet"]

_HIDDEN_UNITS = 5


@dataclass(frozen=True, eq=False, repr=False)
class Probabilities:
    """Each scenario's posterior probability if all were equally likely beforehand, and its `accepted` rows."""

    probabilities: pd.Series
    accepted: pd.Series
    method: str
    engine: str

    @property
    def best(self) -> str:
        return str(self.probabilities.idxmax())

    @property
    def bayes_factors(self) -> pd.DataFrame:
        """Each row's scenario against each column's, corrected for unequal numbers of simulations."""
        return pd.DataFrame({name: self.probabilities / other for name, other in self.probabilities.items()})

    def to_frame(self) -> pd.DataFrame:
        frame = pd.DataFrame({"probability": self.probabilities, "accepted": self.accepted})
        return frame.sort_values("probability", ascending=False, kind="stable")

    def plot(self) -> Figure:
        return plots.scenarios.shares(self.probabilities, self.best, "Posterior probability")

    def __repr__(self) -> str:
        title = f"Scenario probabilities by {self.method}, engine {self.engine}"
        return f"{title}\n{self.to_frame().to_string(float_format='%.3f')}"


@dataclass(frozen=True, eq=False, repr=False)
class ProbabilityValidation:
    """The `probabilities` given to each left-out simulation, indexed by its true scenario, and their `confusion`."""

    probabilities: pd.DataFrame
    confusion: pd.DataFrame
    engine: str

    @property
    def prior_error(self) -> float:
        return misclassified(self.confusion)

    def to_frame(self) -> pd.DataFrame:
        """By true scenario, the mean probability given to each."""
        return self.probabilities.groupby(level=0, sort=False).mean()

    def plot(self) -> Figure:
        return plots.scenarios.confusion(self.confusion)

    def __repr__(self) -> str:
        title = (
            f"Error {self.prior_error:.1%} in {len(self.probabilities):,} left-out simulations, engine {self.engine}"
        )
        return f"{title}\n{self.confusion.to_string()}"


def _settings(classes: Classes, method: str, tolerance: float | None, hidden_units: int | None) -> tuple[float, int]:
    require_choice(method, PostprMethod, "method")
    if hidden_units is not None and method != "neuralnet":
        raise PymethisError(f"The method {method} has no use for hidden_units. Leave that out.")
    checked = NeuralNet(hidden_units=_HIDDEN_UNITS if hidden_units is None else hidden_units)
    return accepted_share(len(classes.rows), tolerance), checked.hidden_units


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
    """Every scenario's posterior probability, from the simulations nearest the data.

    `method` counts them ("rejection"), or fits a logistic regression ("mnlogistic") or ten networks of
    `hidden_units`, by default 5 ("neuralnet"). The other arguments are those of `choose` and `estimate`.
    """
    table = read_table(table)
    target = target_for(table, observed)
    classes = classes_of(table, scenarios, target, for_distances(statistics))
    settings = _settings(classes, method, tolerance, hidden_units)
    neighbours, at = (
        Neighbours(classes.rows[classes.statistics].to_numpy()),
        target[classes.statistics].to_numpy()[0],
    )
    with open_engine(engine, "abc") as opened:
        accepted, shares = opened.weigh_classes(neighbours, classes.labels, method, *settings, at, seed, None)
    if method != "rejection" and not accepted.all():
        absent = ", ".join(classes.names[accepted == 0])
        warn(
            f"No simulation of {absent} is near the data, so rejection was used. Raise the tolerance, or leave it out."
        )
        method = "rejection"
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
    """Run `postpr` on `validations` random simulations of each scenario, each against all the others."""
    if validations < 1:
        raise PymethisError(f"Cross-validation needs at least 1 validation, not {validations}.")
    classes = classes_of(read_table(table), scenarios, None, for_distances(statistics))
    settings = _settings(classes, method, tolerance, hidden_units)
    neighbours, labels = Neighbours(classes.rows[classes.statistics].to_numpy()), classes.labels
    shuffled = generator(seed, "validation").permutation(len(labels))
    rows = np.concatenate([shuffled[labels[shuffled] == label][:validations] for label in range(len(classes.names))])
    seeds = row_seeds(seed, "validation", rows=rows)
    with open_engine(engine, "abc") as opened:

        def leave_out(i: int) -> tuple[Labels, Values]:
            return opened.weigh_classes(
                neighbours, labels, method, *settings, neighbours.statistics[rows[i]], seeds[i], rows[i]
            )

        answers = tracked("Cross-validating", map_in_threads(leave_out, range(len(rows)), workers), len(rows))
    accepted, shares = map(np.array, zip(*answers, strict=True))
    if method != "rejection" and (lacking := (accepted == 0).any(axis=1).sum()):
        warn(f"In {lacking} of {len(rows)} validations a scenario had no near simulation, so rejection was used.")
    frame = pd.DataFrame(shares, classes.names[labels[rows]], classes.names.rename("given to"))
    return ProbabilityValidation(frame, classes.confusion(labels[rows], shares.argmax(axis=1)), opened.name)
