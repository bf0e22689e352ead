"""The registry of inference methods, the wrapper for a user's own estimator, and the choice of a default method."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from pymethis.arrays import Values
from pymethis.errors import PymethisError, list_some, suggest
from pymethis.inference.abc.abc_methods import LocalLinear, NeuralNet, Rejection, Ridge
from pymethis.inference.engines import Engine
from pymethis.inference.estimator import Classifier, Estimator, Method, Simulations
from pymethis.inference.forests.forest_method import RandomForest
from pymethis.inference.neural.deep_method import DeepNetworks
from pymethis.inference.problems import WeightedSample
from pymethis.inference.selection import Statistics, resolve_statistics
from pymethis.io.files import is_function_reference, load_function
from pymethis.tables.table import ReferenceTable

type PosteriorFunction = Callable[[Values], Any]
type EstimatorFunction = Callable[[Simulations], PosteriorFunction]

METHODS: dict[str, type[Method]] = {
    kind.key: kind for kind in (Rejection, LocalLinear, Ridge, NeuralNet, RandomForest, DeepNetworks)
}
_MANY_STATISTICS = 100


class UserMethod(Method):
    """A user's function from `Simulations` to a function that turns observed statistics into posterior draws."""

    function: Callable[[Any], Any]

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", "your estimator")

    def fit(self, simulations: Simulations) -> Estimator:
        return _UserEstimator(self, simulations)

    def describe(self, sample_size: int) -> str:
        return f"by the estimator {self.name}, which gave {sample_size:,} draws"


class _UserEstimator(Estimator):
    def __init__(self, method: UserMethod, simulations: Simulations) -> None:
        super().__init__(method, simulations)
        self._posterior = method.function(simulations.without(np.arange(0)))  # a copy, in case the function alters it
        if not callable(self._posterior):
            raise PymethisError(f"{method.name} must return a function from observed statistics to posterior draws.")

    def sample(self, engine: Engine, observed: Values) -> WeightedSample:
        """Check the user's draws, round integer parameters, and drop draws outside the priors, which are impossible."""
        answer, priors, name = self._posterior(observed.copy()), self.simulations.priors, self.method.name
        draws, weights = answer if isinstance(answer, tuple) else (answer, None)
        values = np.asarray(draws[list(priors)] if isinstance(draws, pd.DataFrame) else draws).astype(float)
        values = values[:, None] if values.ndim == 1 and len(priors) == 1 else values
        weights = np.ones(values.shape[:1]) if weights is None else np.asarray(weights).astype(float)
        if values.shape[1:] != (len(priors),) or weights.shape != values.shape[:1] or not (weights >= 0).all():
            raise PymethisError(
                f"{name} gave draws of shape {values.shape}. Give (draws, {len(priors)}) values of "
                f"{list_some(priors)}, and perhaps a weight of 0 or more for each draw."
            )
        low, high, is_whole = np.array([(prior.low, prior.high, prior.integer) for prior in priors.values()]).T
        values = np.where(is_whole, np.rint(values), values)
        is_kept = ((low <= values) & (values <= high)).all(axis=1) & (weights > 0)
        if is_kept.sum() < 2:
            raise PymethisError(f"{name} gave fewer than 2 weighted draws within the priors. Return a larger sample.")
        return WeightedSample(values[is_kept], np.repeat(weights[is_kept, None], len(priors), axis=1))


def settings_of(method: str | EstimatorFunction) -> set[str]:
    """The names of the settings that a method takes."""
    return set(METHODS[method].model_fields) if isinstance(method, str) and method in METHODS else set()


def build_method(method: str | EstimatorFunction, **settings: Any) -> Method:
    """Make a method from a built-in's name and settings, or from a user's function or its FILE.py:NAME reference."""
    if isinstance(method, str) and is_function_reference(method):
        method = load_function(method)
    if not callable(method) and method not in METHODS:
        raise PymethisError(f"Unknown method {method!r}. {suggest(str(method), METHODS)}")
    known = set().union(*map(settings_of, METHODS))
    if unknown := sorted(settings.keys() - known):
        raise PymethisError(f"Unknown setting {unknown[0]!r}. {suggest(unknown[0], sorted(known))}")
    if unused := sorted(settings.keys() - settings_of(method)):
        name = UserMethod(function=method).name if callable(method) else method
        raise PymethisError(f"The method {name} has no use for {', '.join(unused)}. Leave that out.")
    return UserMethod(function=method) if callable(method) else METHODS[method](**settings)


def settle_estimator(
    table: ReferenceTable, statistics: Statistics, engine: str, settings: Mapping[str, Any]
) -> tuple[Method, Statistics]:
    """The method and the statistics with which to estimate parameters, with defaults for what the user left out.

    The default is deep networks, but for a table that repeats the MetHis paper's analysis.
    """
    method = _settle(NeuralNet, not table.like_methis, engine, settings)
    return method, method.usual_statistics if statistics is None else statistics


def settle_classifier(
    table: ReferenceTable, statistics: Statistics, engine: str, settings: Mapping[str, Any]
) -> Classifier:
    """The method that chooses a scenario: a forest, or deep networks if the statistics are many."""
    method = _settle(RandomForest, len(resolve_statistics(table, statistics)) > _MANY_STATISTICS, engine, settings)
    if not isinstance(method, Classifier):
        able = " or ".join(name for name, kind in METHODS.items() if issubclass(kind, Classifier))
        raise PymethisError(f"A scenario is chosen by the method {able}, not {method.name}. See also `postpr`.")
    return method


def _settle(usual: type[Method], prefers_deep: bool, engine: str, settings: Mapping[str, Any]) -> Method:
    """Build the method that `settings` names, or else a default that accepts those settings.

    The default is deep networks if they are preferred or only they accept the settings, and otherwise `usual`.
    """
    suits_deep, suits_usual = (settings.keys() <= kind.model_fields.keys() for kind in (DeepNetworks, usual))
    is_deep = suits_deep and engine != "r" and (prefers_deep or not suits_usual)
    method = build_method(**{"method": (DeepNetworks if is_deep else usual).key, **settings})
    if method.package is None and engine == "r":
        raise PymethisError(f"The method {method.name} has no counterpart in R. Choose another, or another engine.")
    return method
