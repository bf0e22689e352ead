"""Measures how well estimation recovers known parameters, as abc's cv4abc does, and compares methods by that.

It does not call cv4abc, which ignores the number of hidden units, keeps no intervals and uses one core.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pymethis import plots
from pymethis.arrays import Values
from pymethis.errors import PymethisError
from pymethis.inference.abc.neighbours import Neighbours
from pymethis.inference.calibration import calibration_of
from pymethis.inference.engines import EngineName, engine_for, open_engine
from pymethis.inference.estimator import Estimator, Simulations, quantile_levels, validation_order
from pymethis.inference.methods import METHODS, build_method, settings_of, settle_estimator
from pymethis.inference.selection import Statistics, simulations_of
from pymethis.tables.table_reading import Table, read_table
from pymethis.tables.targets import Observed, target_for

if TYPE_CHECKING:
    from matplotlib.figure import Figure

VALIDATION_DRAWS = 159  # with the truth, a multiple of 40, so that an interval's ends are draws


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation:
    """Estimates for simulations whose parameters are known. Each frame is (left-out simulations, parameters).

    Attributes:
        scenario: The scenario's name.
        truth: The parameters that were simulated.
        median: The posterior medians.
        lower, upper: The ends of the central 95% intervals.
        engine: "r" or "builtin".
        prior_variance: For a truncated table, each parameter's variance under the whole prior.
        calibration: For deep networks, how often the regions of 50, 80 and 95% probability held the truth: a row for
            all the parameters `jointly`, and one for each quantity that follows from them, such as today's ancestry.
    """

    scenario: str
    truth: pd.DataFrame
    median: pd.DataFrame
    lower: pd.DataFrame
    upper: pd.DataFrame
    engine: str
    prior_variance: pd.Series | None = None
    calibration: pd.DataFrame = field(default_factory=pd.DataFrame)

    def to_frame(self) -> pd.DataFrame:
        """For each parameter, three measures of the median's error, and the `coverage` of the 95% interval.

        `error` is cv4abc's: the mean `squared_error` over the variance of the truth, or for a truncated table over the
        `prior_variance`. 0 is perfect, and 1 is no better than guessing. `absolute_error` is the mean absolute error.
        """
        misses = self.median - self.truth
        variance = self.truth.var() if self.prior_variance is None else self.prior_variance
        return pd.DataFrame(
            {
                "error": (misses**2).mean() / variance,
                "absolute_error": misses.abs().mean(),
                "squared_error": (misses**2).mean(),
                "coverage": ((self.lower <= self.truth) & (self.truth <= self.upper)).mean(),
            }
        ).rename_axis("parameter")

    def plot(self) -> Figure:
        """Plot the estimates against the true values."""
        return plots.parameters.recovery(self.truth, self.median, self.to_frame()["error"])

    def __repr__(self) -> str:
        return (
            f"Cross-validation under {self.scenario} ({len(self.truth):,} simulations, engine {self.engine})\n"
            f"{self.to_frame().to_string(float_format='%.4f')}"
        ) + f"\nHeld the truth:\n{self.calibration.to_string(float_format='%.3f')}" * (not self.calibration.empty)


def cross_validate(
    table: Table,
    *,
    scenario: str | None = None,
    validations: int = 100,
    near: Observed | bool = False,
    statistics: Statistics = None,
    engine: EngineName = "auto",
    seed: int = 1,
    workers: int | None = None,
    **settings: Any,
) -> CrossValidation:
    """Treat some simulations in turn as the observed data, and estimate their parameters from the others.

    abc's methods leave out one simulation at a time, and forests use the trees for which it is out of bag. Deep
    networks leave out a tenth of the simulations at a time, and your own estimators up to a fifth.

    Args:
        table, scenario, statistics, engine: As in `estimate`.
        validations: The number of simulations to test, at least 2.
        near: Test the simulations nearest these observed data. True means the data that the table was made for.
            By default the simulations are picked at random.
        seed: Seeds the random pick, and the networks or forests.
        workers: The number of threads; by default, one per core. The result does not depend on it.

    Keyword Args:
        method: As in `estimate`, as are its settings, such as `tolerance`.

    Example:
        >>> found = pm.cross_validate(table, scenario="flow", validations=10, method="rejection", engine="builtin")
        >>> len(found.truth)
        10
        >>> list(found.to_frame().columns)
        ['error', 'absolute_error', 'squared_error', 'coverage']
    """
    if validations < 2:
        raise PymethisError(f"Cross-validation needs at least 2 validations, not {validations}.")
    method, statistics = settle_estimator(table := read_table(table), statistics, engine, settings)
    target = None if near is False else target_for(table, None if near is True else near)
    estimator = method.fit(simulations_of(table, scenario, target, statistics, seed, workers))
    return validation_of(estimator, validations, target, engine_for(engine, like_methis=table.like_methis))


def validation_of(estimator: Estimator, validations: int, target: pd.DataFrame | None, engine: str) -> CrossValidation:
    """Cross-validate a fitted estimator on the simulations nearest `target`, or on random ones if that is None."""
    simulations = estimator.simulations
    if target is None:
        rows = validation_order(len(simulations.draws), simulations.seed)
    else:
        observed = target[list(simulations.statistic_names)].to_numpy()[0]
        rows = np.argsort(Neighbours(simulations.statistics).find(observed, 1).distances, kind="stable")
    truth = simulations.draws.iloc[rows := rows[:validations]]
    if (draws := estimator.draw_left_out(rows, VALIDATION_DRAWS)) is not None:
        return validation_of_draws(simulations, truth, draws)
    with open_engine(engine, estimator.method.package) as opened:
        return _validation(simulations, truth, estimator.leave_out(opened, rows), opened.name)


def validation_of_draws(simulations: Simulations, truth: pd.DataFrame, draws: Values) -> CrossValidation:
    """The validation of (rows, draws, parameters) posterior samples, for the rows of `truth`."""
    quantiles = np.quantile(draws, quantile_levels(), axis=1, method="weibull")  # these cover as they should
    found = _validation(simulations, truth, quantiles, "builtin")
    return replace(found, calibration=calibration_of(truth, draws, simulations.prior))


def _validation(simulations: Simulations, truth: pd.DataFrame, quantiles: Values, engine: str) -> CrossValidation:
    median, lower, upper = (pd.DataFrame(values, truth.index, truth.columns) for values in quantiles)
    variance = None if simulations.whole_prior is simulations.draws else simulations.whole_prior.var()
    return CrossValidation(simulations.scenario, truth, median, lower, upper, engine, variance)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Cross-validations of several methods or settings on the same simulations.

    Attributes:
        validations: Each `CrossValidation`, under a description of its method and settings.
    """

    validations: dict[str, CrossValidation]

    def by_parameter(self) -> pd.DataFrame:
        """The errors and coverage, by settings and parameter."""
        return pd.concat({name: found.to_frame() for name, found in self.validations.items()}, names=["settings"])

    def to_frame(self) -> pd.DataFrame:
        """The errors and coverage by settings, averaged over the parameters."""
        return self.by_parameter().groupby(level="settings", sort=False).mean()

    def plot(self) -> Figure:
        """Plot each parameter's error and coverage under each of the settings."""
        return plots.parameters.comparison(self.by_parameter())

    def __repr__(self) -> str:
        return f"Cross-validation, averaged over parameters\n{self.to_frame().to_string(float_format='%.4f')}"


def compare(table: Table, **arguments: Any) -> Comparison:
    """Cross-validate several methods or settings on the same simulations.

    Args:
        table: As in `estimate`.
        **arguments: Those of `cross_validate`. The method, or any of its settings, may be a list. Each method runs
            with every combination of the settings that apply to it.

    Example:
        >>> job = {"scenario": "flow", "validations": 5, "engine": "builtin"}
        >>> found = pm.compare(table, method=["rejection", "loclinear"], tolerance=[0.3, 0.5], **job)
        >>> print(*found.to_frame().index, sep="; ")
        rejection, tolerance 0.3; rejection, tolerance 0.5; loclinear, tolerance 0.3; loclinear, tolerance 0.5
    """
    varied = {"method"}.union(*map(settings_of, METHODS))
    grid = {name: _as_list(arguments.pop(name)) for name in list(arguments) if name in varied}
    if "layers" in grid and all(np.ndim(layers) == 0 for layers in grid["layers"]):
        grid["layers"] = [grid["layers"]]
    table, engine = read_table(table), arguments.get("engine", "auto")
    firsts = {name: values[0] for name, values in grid.items() if "method" not in grid}
    usual = settle_estimator(table, arguments.get("statistics"), engine, firsts)[0].name
    methods = grid.pop("method", [usual])
    labels = [build_method(method).name for method in methods]
    if unused := [name for name in grid if not any(name in settings_of(method) for method in methods)]:
        raise PymethisError(f"None of these methods has a use for {', '.join(unused)}. Leave that out.")
    plans = {}
    for number, (method, label) in enumerate(zip(methods, labels, strict=True), 1):
        names = [name for name in grid if name in settings_of(method)]
        label += f" {number}" * (labels.count(label) > 1)
        for values in itertools.product(*(grid[name] for name in names)):
            settings = dict(zip(names, values, strict=True))
            build_method(method, **settings)  # refuses an invalid setting before any slow work starts
            described = ", ".join([label, *(f"{name} {settings[name]}" for name in names if len(grid[name]) > 1)])
            plans[described] = {"method": method, **settings}
    return Comparison({label: cross_validate(table, **arguments, **plan) for label, plan in plans.items()})


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Sequence | np.ndarray) and not isinstance(value, str) else [value]
