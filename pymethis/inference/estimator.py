"""The interface of inference methods: a `Method` is fitted to `Simulations`, which gives an `Estimator`.

An `Estimator` draws posterior samples, and a `Classifier` is a method that can also choose a scenario.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, ClassVar, NamedTuple, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field

from pymethis.arrays import Values
from pymethis.errors import PymethisError
from pymethis.inference.engines import Engine, Package
from pymethis.inference.problems import ChoiceProblem, Classification, Labels, WeightedSample
from pymethis.kernels.moments import density_mode
from pymethis.model.priors import Parameter
from pymethis.progress import track
from pymethis.streams import generator
from pymethis.tables.declarations import StatisticSet
from pymethis.validation import Record

type Tolerance = Annotated[float | None, Field(gt=0, le=1)]

QUANTILE_NAMES = ("median", "lower", "upper")
_USUAL_ACCEPTED = 1000
FEWEST_ACCEPTED = 20
_MOST_LEFT_OUT = 0.2  # the largest fraction of the simulations that cross-validation leaves out at once


class JointPrior(Protocol):
    """What a table knows of its parameters beyond their bounds. Each method takes a frame of parameters."""

    def allows(self, draws: pd.DataFrame) -> NDArray[np.bool_]:
        """Which rows the prior can draw."""

    def can_simulate(self, draws: pd.DataFrame) -> NDArray[np.bool_]:
        """Which rows can be simulated, even if the prior cannot draw them."""

    def derived(self, draws: pd.DataFrame) -> pd.DataFrame:
        """Quantities that follow from each row, and that the statistics tell more directly."""

    def whole(self, simulated: pd.DataFrame) -> pd.DataFrame:
        """Draws from the prior before any truncation, which may be those that were `simulated`."""


@dataclass(frozen=True, eq=False, repr=False)
class Simulations:
    """One scenario's simulations, as an estimator is given them. Every value is finite, and every statistic varies.

    Attributes:
        scenario: The scenario's name.
        statistics: (simulations, statistics) values.
        statistic_names: The names of those columns.
        draws: A frame of the simulations' parameters. `parameters` holds the same values as an array.
        priors: By parameter: its `low` and `high` bounds, whether it is an `integer`, and its `meaning`.
        seed: Seed any random step with this, so that results repeat.
        workers: The number of threads to use, or None for one per core.
        prior: For a table that pymethis simulated, the joint prior. Its `allows` says which rows of a frame of
            parameters can occur, and its `derived` gives their ancestry today.
    """

    scenario: str
    statistics: Values
    statistic_names: tuple[str, ...]
    draws: pd.DataFrame
    priors: dict[str, Parameter]
    seed: int
    workers: int | None
    prior: JointPrior | None = None

    @cached_property
    def parameters(self) -> Values:
        """(simulations, parameters) values."""
        return self.draws.to_numpy(float, copy=True)

    @cached_property
    def whole_prior(self) -> pd.DataFrame:
        """Draws from the whole prior: `draws` itself, unless the table was truncated."""
        return self.prior.whole(self.draws) if self.prior else self.draws

    def without(self, rows: Labels) -> Simulations:
        """A copy without the simulations at the positions `rows`."""
        kept = np.delete(np.arange(len(self.draws)), rows)
        return replace(self, statistics=self.statistics[kept], draws=self.draws.iloc[kept])

    def __repr__(self) -> str:
        return f"{len(self.draws):,} simulations of {self.scenario}, with {len(self.statistic_names)} statistics"


class Citation(NamedTuple):
    """A paper that reports cite for a method."""

    text: str
    doi: str = ""


MAS_SANDOVAL_2023 = Citation(
    "Mas-Sandoval, Mathieson and Fumagalli (2023). The genomic footprint of social stratification in admixing American "
    "populations. eLife.",
    "10.7554/eLife.84429",
)


class Method(Record):
    """A way to estimate parameters, with its settings as fields. `estimate` describes the built-in ones.

    Attributes:
        key: The name by which users ask for it.
        package: The R package that implements it, for the R engine to call; None if there is none.
        usual_statistics: The set of statistics that it uses unless told otherwise.
        usual_validations: The number of simulations that `run` cross-validates, unless the study sets it.
        is_joint: Whether a row of its sample is one draw of all the parameters, and so implies a history.
        citations: What a paper that uses it should cite.
    """

    key: ClassVar[str]
    package: ClassVar[Package | None] = None
    usual_statistics: ClassVar[str] = StatisticSet.DEFAULT
    usual_validations: ClassVar[int] = 100
    is_joint: ClassVar[bool] = True
    citations: ClassVar[tuple[Citation, ...]] = ()

    @property
    def name(self) -> str:
        """The method's name in results and reports."""
        return self.key

    def kept_share(self, simulations: int, statistics: int) -> float:
        """The fraction of the simulations that its sample keeps. Raises an error if that is too few for the method."""
        return 1.0

    @abstractmethod
    def fit(self, simulations: Simulations) -> Estimator:
        """Do all the work that does not depend on the observed data."""

    @abstractmethod
    def describe(self, sample_size: int) -> str:
        """For a report: the end of the sentence "Parameters were estimated from so many simulations ..."."""

    def quantiles(self, values: Values, weights: Values, levels: Values) -> Values:
        """Quantiles of a weighted sample along its first axis. A method overrides this to match its R package."""
        return np.quantile(values, levels, axis=0, weights=weights, method="inverted_cdf")

    def mode(self, values: Values, weights: Values) -> float:
        """The peak of a kernel density of one parameter's sample."""
        order = np.argsort(values)
        return density_mode(values[order], weights[order], False)


class Estimator(ABC):
    """A method that has been fitted to one scenario's simulations."""

    def __init__(self, method: Method, simulations: Simulations) -> None:
        self.method, self.simulations = method, simulations
        self.tolerance = method.kept_share(*simulations.statistics.shape)

    @abstractmethod
    def sample(self, engine: Engine, observed: Values) -> WeightedSample:
        """The posterior for one row of observed statistics: values and weights, each (draws, parameters)."""

    def draw_left_out(self, rows: Labels, count: int) -> Values | None:
        """(rows, count, parameters) posterior draws for simulations, each made without it; None if that is slow."""
        return None

    def leave_out(self, engine: Engine, rows: Labels) -> Values:
        """Estimate each simulation in `rows` without using it: (3, rows, parameters) medians and 95% interval ends."""
        simulations, found = self.simulations, []
        with track("Cross-validating", len(rows)) as advance:
            for fold in np.array_split(rows, math.ceil(len(rows) / (_MOST_LEFT_OUT * len(simulations.draws)))):
                estimator = self.method.fit(simulations.without(fold))
                for row in fold:
                    values, weights = estimator.sample(engine, simulations.statistics[row])
                    found.append(self.method.quantiles(values, weights, quantile_levels()))
                    advance(1)
        return np.array(found).swapaxes(0, 1)


class Classifier(Method):
    """A method that can also choose among scenarios."""

    choice_citations: ClassVar[tuple[Citation, ...]] = ()

    @abstractmethod
    def classify(self, engine: Engine, problem: ChoiceProblem) -> Classification:
        """Learn the scenarios from the simulations, and vote on each row of observed statistics."""

    @abstractmethod
    def describe_choice(self, statistics: int) -> str:
        """For a report: the end of the sentence "The scenario was chosen by ..."."""


def validation_order(rows: int, seed: int) -> Labels:
    """The order in which cross-validation picks among so many simulations, unless it wants those nearest the data."""
    return generator(seed, "validation").permutation(rows)


def quantile_levels(interval: float = 0.95) -> Values:
    """The probabilities of the median and of the two ends of a central interval."""
    if not 0 < interval < 1:
        raise PymethisError(f"interval is a probability, such as 0.95, not {interval}.")
    return np.array([0.5, (1 - interval) / 2, (1 + interval) / 2])


def accepted_share(rows: int, tolerance: float | None, fewest: int = FEWEST_ACCEPTED) -> float:
    """The tolerance to use for a table of `rows` simulations, checked to keep at least `fewest` of them.

    The default is 1%, as in Fortes-Lima et al. (2021). In a small table it is raised to keep 1,000 rows, up to half.
    """
    if tolerance is None:
        tolerance = min(max(0.01, _USUAL_ACCEPTED / max(rows, 1)), 0.5)
    if not 0 < tolerance <= 1:
        raise PymethisError(f"tolerance is a fraction of the simulations, above 0 and up to 1, not {tolerance}.")
    if (accepted := math.ceil(rows * tolerance)) < fewest:
        raise PymethisError(
            f"A tolerance of {tolerance:g} keeps {accepted} of {rows:,} simulations, and this method needs at "
            f"least {fewest}. Simulate more, or raise the tolerance."
        )
    return tolerance
