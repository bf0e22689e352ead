"""Deep networks that are trained once and then applied to many data sets."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from pymethis.arrays import Values
from pymethis.errors import PymethisError, list_some
from pymethis.inference.cross_validation import VALIDATION_DRAWS, CrossValidation, validation_of, validation_of_draws
from pymethis.inference.neural.deep_method import USUAL_NETWORKS, DeepNetworks, TrainedEnsemble
from pymethis.inference.neural.joint_posterior import JointPosterior
from pymethis.inference.posterior import Posterior, posterior_of
from pymethis.inference.selection import Statistics, simulations_of
from pymethis.tables.table import ReferenceTable
from pymethis.tables.table_reading import Table, read_table
from pymethis.tables.targets import Observed, target_for, targets_for


@dataclass(frozen=True, eq=False, repr=False)
class Networks:
    """An ensemble of deep networks, trained on one scenario's simulations. `train_networks` returns it.

    Its methods take observed data in any form that `estimate` takes.
    """

    _table: ReferenceTable
    _estimator: TrainedEnsemble

    def estimate(self, observed: Observed = None) -> Posterior:
        """The calibrated posterior for the `observed` data, by default those that the table was made for."""
        target = self._checked(target_for(self._table, observed))
        return posterior_of(self._estimator, target, "builtin")

    def predict(self, observed: Observed = None) -> pd.DataFrame:
        """Each network's estimate of each parameter, averaged over the rows of `observed`.

        The networks differ only by the randomness of training, so their spread is not the posterior's uncertainty.
        """
        means = self._trained.means(self._statistics(targets_for(self._table, observed))).mean(axis=1)
        return pd.DataFrame(means, columns=self._estimator.simulations.draws.columns).rename_axis("network")

    def generalised_variance(self, one: Observed, other: Observed) -> pd.Series:
        """For each parameter, the determinant of the covariance, across networks, of the estimates from two data sets.

        `one` and `other` are typically the same people's tracts from two local-ancestry programs. As in `test_mse`,
        each prior's range is scaled to 1.
        """
        first, second = (self.predict(observed) / self._ranges for observed in (one, other))
        return (first.var() * second.var() * (1 - first.corrwith(second) ** 2)).rename("generalised_variance")

    def test_mse(self, fresh: Table | None = None) -> pd.Series:
        """For each parameter, the mean squared error of the estimate, with each prior's range scaled to 1.

        Args:
            fresh: New simulations of the scenario, on which to measure it. By default each network estimates the
                training simulations that it left out.
        """
        if fresh is None:
            truth = self._estimator.simulations.draws.iloc[self._trained.ensemble.unseen]
            misses = truth - self._trained.held_out_means
        else:
            rows = self._rows(fresh)
            misses = rows[self._ranges.index] - self._trained.means(self._statistics(rows)).mean(axis=0)
        return ((misses / self._ranges) ** 2).mean().rename("test_mse")

    def validate(self, fresh: Table | None = None, *, validations: int = 1000) -> CrossValidation:
        """Compare the posterior medians and 95% intervals of simulations with their true parameters.

        Args:
            fresh: New simulations of the scenario, all of which are used. By default training simulations are used,
                each estimated by the networks that were trained without it.
            validations: How many training simulations to use, if `fresh` is not given.
        """
        estimator = self._estimator
        if fresh is None:
            return validation_of(estimator, validations, None, "builtin")
        rows = self._rows(fresh)
        draws = self._trained.draw(self._statistics(rows), VALIDATION_DRAWS)
        return validation_of_draws(estimator.simulations, rows[self._ranges.index], draws)

    @property
    def _trained(self) -> JointPosterior:
        return self._estimator.posterior

    @property
    def _ranges(self) -> pd.Series:
        """The width of each parameter's prior, or the range of its simulated values if the prior is unbounded."""
        known, draws = self._estimator.simulations.priors, self._estimator.simulations.draws
        ranges = pd.Series({name: parameter.high - parameter.low for name, parameter in known.items()})
        return ranges.where(ranges < float("inf"), draws.max() - draws.min())

    def _rows(self, fresh: Table) -> pd.DataFrame:
        return read_table(fresh).rows(self._estimator.simulations.scenario)

    def _checked(self, targets: pd.DataFrame) -> pd.DataFrame:
        """Return `targets`, or refuse them if they lack a finite value of any statistic that the networks use."""
        is_known = (
            targets.reindex(columns=list(self._estimator.simulations.statistic_names)).abs().lt(float("inf")).all()
        )
        if not is_known.all():
            raise PymethisError(f"The networks need {list_some(is_known.index[~is_known])}, which these data lack.")
        return targets

    def _statistics(self, targets: pd.DataFrame) -> Values:
        return self._checked(targets)[list(self._estimator.simulations.statistic_names)].to_numpy(float)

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
    """Train the networks of `estimate(method="deep")` once, to apply them to any number of data sets.

    Args:
        table, scenario, statistics, seed, workers: As in `estimate`.

    Keyword Args:
        networks: How many to train (5).
        tolerance, layers, epochs: As in `estimate`.

    Example:
        >>> networks = pm.train_networks(table, scenario="flow", networks=2, layers=[16], epochs=5)
        >>> networks.estimate().method
        'deep'
        >>> len(networks.predict())  # a row for each network
        2
    """
    table = read_table(table)
    if settings.pop("method", "deep") != "deep":
        raise PymethisError('`train_networks` trains the method "deep" only. Use `estimate` for any other.')
    method = DeepNetworks(**{"networks": USUAL_NETWORKS} | settings)
    return Networks(table, method.fit(simulations_of(table, scenario, None, statistics, seed, workers)))
