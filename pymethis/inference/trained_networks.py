"""Deep networks that are trained once and then asked about many data sets."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from pymethis.arrays import Values
from pymethis.errors import PymethisError, list_some
from pymethis.inference.cross_validation import CrossValidation, validation_of
from pymethis.inference.neural.deep_method import DeepNetworks, DeepPosterior, TrainedEnsemble
from pymethis.inference.posterior import Posterior, posterior_of
from pymethis.inference.selection import Statistics, simulations_of
from pymethis.tables.table import ReferenceTable
from pymethis.tables.table_reading import Table, read_table
from pymethis.tables.targets import Observed, target_for, targets_for


@dataclass(frozen=True, eq=False, repr=False)
class Networks:
    """The result of `train_networks`. `observed` is as in `estimate`."""

    _table: ReferenceTable
    _estimator: TrainedEnsemble

    def estimate(self, observed: Observed = None) -> Posterior:
        """The calibrated posterior."""
        target = self._checked(target_for(self._table, observed))
        return posterior_of(self._estimator, target, "builtin")

    def predict(self, observed: Observed = None) -> pd.DataFrame:
        """Each network's estimate, averaged over the observed rows. Their spread is training noise, not uncertainty."""
        means = self._trained.means(self._outputs(targets_for(self._table, observed))).mean(axis=1)
        return pd.DataFrame(means, columns=self._estimator.simulations.draws.columns).rename_axis("network")

    def generalised_variance(self, one: Observed, other: Observed) -> pd.Series:
        """By parameter, the determinant of the networks' covariance between two callers, on the scale of `test_mse`."""
        first, second = (self.predict(observed) / self._ranges for observed in (one, other))
        return (first.var() * second.var() * (1 - first.corrwith(second) ** 2)).rename("generalised_variance")

    def test_mse(self, fresh: Table | None = None) -> pd.Series:
        """By parameter, the mean squared error of the estimate, with each prior's range scaled to 1.

        It is of the `fresh` simulations; or else of the table's own, each by the networks that never saw it.
        """
        truth = self._estimator.simulations.draws if fresh is None else self._rows(fresh)
        outputs = self._trained.ensemble.held_out[None] if fresh is None else self._outputs(truth)
        misses = truth[self._ranges.index] - self._trained.means(outputs).mean(axis=0)
        return ((misses / self._ranges) ** 2).mean().rename("test_mse")

    def validate(self, fresh: Table | None = None, *, validations: int = 1000) -> CrossValidation:
        """The medians and intervals of all the `fresh` simulations, or else of some held-out ones."""
        estimator = self._estimator
        if fresh is None:
            return validation_of(estimator, validations, None, "builtin")
        rows = self._rows(fresh)
        found = self._trained.intervals(
            self._trained.pooled(self._outputs(rows)), estimator.tolerance, estimator.simulations.workers
        )
        truth = rows[self._ranges.index]
        median, lower, upper = (pd.DataFrame(values, truth.index, truth.columns) for values in found)
        return CrossValidation(estimator.simulations.scenario, truth, median, lower, upper, "builtin")

    @property
    def _trained(self) -> DeepPosterior:
        return self._estimator.posterior

    @property
    def _ranges(self) -> pd.Series:
        known, draws = self._estimator.simulations.priors, self._estimator.simulations.draws
        ranges = pd.Series({name: parameter.high - parameter.low for name, parameter in known.items()})
        return ranges.where(ranges < float("inf"), draws.max() - draws.min())

    def _rows(self, fresh: Table) -> pd.DataFrame:
        return read_table(fresh).rows(self._estimator.simulations.scenario)

    def _checked(self, targets: pd.DataFrame) -> pd.DataFrame:
        is_known = (
            targets.reindex(columns=list(self._estimator.simulations.statistic_names)).abs().lt(float("inf")).all()
        )
        if not is_known.all():
            raise PymethisError(f"The networks need {list_some(is_known.index[~is_known])}, which these data lack.")
        return targets

    def _outputs(self, targets: pd.DataFrame) -> Values:
        return self._trained.ensemble.predict(
            self._checked(targets)[list(self._estimator.simulations.statistic_names)].to_numpy(float)
        )

    def __repr__(self) -> str:
        estimator = self._estimator
        return f"Deep networks trained on {estimator.simulations}; test MSE {self.test_mse().mean():.4f}"


def train_networks(
    table: Table,
    *,
    scenario: str | None = None,
    statistics: Statistics = None,
    seed: int = 1,
    workers: int | None = None,
    **settings: Any,
) -> Networks:
    """Train the networks of `estimate(method="deep")`, whose arguments these are."""
    table = read_table(table)
    method = DeepNetworks(**{name: value for name, value in settings.items() if name != "method"})
    return Networks(table, method.fit(simulations_of(table, scenario, None, statistics, seed, workers)))
