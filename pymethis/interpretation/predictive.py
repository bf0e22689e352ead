"""Checks of a result: posterior predictive simulations, the misfit given ancestry, and a bootstrap over people."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis import plots
from pymethis.arrays import Values
from pymethis.errors import PymethisError, collecting_warnings
from pymethis.evidence.cohort import Cohort, Data
from pymethis.evidence.designs import males_of
from pymethis.evidence.genotypes.sources.reservoir import Reservoir
from pymethis.evidence.tracts.profiles import profile_variant
from pymethis.evidence.tracts.tract_statistics import BIN_EDGES
from pymethis.evidence.user_statistics import StatisticFunctions, as_functions
from pymethis.inference.checks import StatisticsCheck
from pymethis.inference.posterior import Posterior, estimate
from pymethis.parallel import map_in_threads
from pymethis.simulation.reference import simulate_at
from pymethis.streams import generator
from pymethis.tables.declarations import StatisticSet
from pymethis.tables.table import ReferenceTable
from pymethis.tables.table_reading import read_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FEWEST, _MOST = 20, 100_000
_PLOTTED = 20
_DECIMALS = 8
ANCESTRY, LINKAGE = "ancestry", "linkage"
_LEVEL = 0.01
_FARTHEST = 4  # standard deviations; no one statistic, and so no one person, can fail the check
_SLACK = 0.5  # a variance added to every standard score, since no simulator keeps the statistics' relations exactly


@dataclass(frozen=True, eq=False, repr=False)
class PredictiveCheck:
    """A comparison of the data with simulations from a posterior, from `check_posterior`.

    Attributes:
        simulated: The statistics of the simulations, a row for each.
        observed: The data's statistics.
        table: The reference table that the posterior was estimated from.
    """

    simulated: pd.DataFrame
    observed: pd.Series
    table: ReferenceTable

    @property
    def deviations(self) -> pd.Series:
        """How many standard deviations each observed statistic lies from the simulated ones, farthest first."""
        deviations = (self.observed - self.simulated.mean()) / self.simulated.std()
        return deviations[(deviations.abs() < np.inf) & (self.simulated.nunique() > 1)].sort_values(
            key=abs, ascending=False, kind="stable"
        )

    @cached_property
    def _distances(self) -> pd.DataFrame:
        """The standardised distance of the data, and then of each simulation, from all the others, in each part."""
        everyone = pd.concat([self.observed.to_frame().T, self.simulated], ignore_index=True)
        everyone = everyone.loc[:, (everyone.nunique() > 1) & np.isfinite(everyone.iloc[0])]
        of_people, linkage = (
            set(self.table.statistics_in(own)) for own in (StatisticSet.RESAMPLED, StatisticSet.LINKAGE)
        )
        tested = [name for name in everyone if name in of_people] or list(everyone)
        parts = everyone[tested].T.groupby(lambda name: LINKAGE if name in linkage else ANCESTRY)
        return pd.DataFrame({part: _outlyingness(own.T) for part, own in parts})

    @property
    def distances(self) -> pd.Series:
        """How many standard deviations out the data lie: in `ancestry` among people and, with a map, in `linkage`."""
        return self._distances.iloc[0]

    @property
    def p_value(self) -> float:
        """The fraction of the simulations, counting the data as one, whose larger distance is at least the data's."""
        largest = self._distances.max(axis=1).to_numpy()
        return float(np.mean(largest >= largest[0]))

    @property
    def fails(self) -> bool:
        """Whether the model does not fit: p is under 0.01."""
        return self.p_value < _LEVEL

    def to_frame(self) -> pd.DataFrame:
        """The frame of `check_statistics` for these simulations, with a column of `deviations`, farthest first."""
        frame = StatisticsCheck(self.simulated, self.observed).to_frame()
        return frame.loc[self.deviations.index].assign(deviations=self.deviations).rename_axis("statistic")

    def plot(self) -> Figure:
        """The statistics that lie farthest out."""
        names = self.deviations.index[:_PLOTTED]
        return plots.fit.statistics(self.simulated[names], self.observed[names])

    def plot_profiles(self) -> Figure:
        """The tract-length profiles, observed and simulated."""
        frames = self.observed.to_frame().T, self.simulated
        observed, simulated = (
            profile_variant(frame, self.table.declared.values(), first_bin=True, divided=False)[0] for frame in frames
        )
        record = self.table.origin.data
        assert record.tracts is not None
        shape = (-1, len(record.people) - 1, len(BIN_EDGES))
        arrays = observed.to_numpy().reshape(shape), simulated.to_numpy().reshape(len(simulated), *shape)
        return plots.parameters.profiles(*arrays, BIN_EDGES, list(record.people)[:-1], record.tracts.unit)

    def __repr__(self) -> str:
        return (
            f"Posterior predictive check: p = {self.p_value:.3f} ({len(self.simulated):,} simulations). Farthest out:\n"
            f"{self.to_frame().head(5).to_string(float_format='%.4g')}"
        )


def _outlyingness(statistics: pd.DataFrame) -> Values:
    """Each row's Mahalanobis distance from all the rows, as the standard score of its logarithm.

    A model ties its statistics together, so that a misfit shows most plainly across their correlations. Every row is
    treated alike, so that under the model the data's rank is uniform.
    """
    scores = ((statistics - statistics.mean()) / statistics.std()).fillna(0).to_numpy().clip(-_FARTHEST, _FARTHEST)
    covariance = scores.T @ scores / len(scores) + _SLACK * np.eye(scores.shape[1])
    logs = np.log((scores * np.linalg.solve(covariance, scores.T).T).sum(axis=1) + 1)
    return (logs - logs.mean()) / max(logs.std(), 1e-12)


def check_posterior(
    table: ReferenceTable,
    posterior: Posterior,
    data: Data,
    *,
    simulations: int = 300,
    reservoir: Reservoir | None = None,
    statistics: StatisticFunctions | None = None,
    workers: int | None = None,
) -> PredictiveCheck:
    """Simulate from a posterior, and compare the simulations with the data on the table's default statistics.

    Args:
        table: The reference table that the posterior was estimated from.
        posterior: From `estimate`, by a method that estimates the parameters jointly.
        data: The data that the table was simulated for.
        simulations: How many to run, from 20 to 100,000.
        reservoir: The reservoir that the table was simulated with, if one was given.
        statistics: Your own statistics' functions, as given to `simulate`. A table that was read from a file does not
            hold them, and without them your statistics are left out of the check.
        workers: Threads; by default, one a core.

    Example:
        >>> check = pm.check_posterior(table, posterior, data, simulations=20)
        >>> len(check.simulated), 0 < check.p_value <= 1
        (20, True)
    """
    if not _FEWEST <= simulations <= _MOST:
        raise PymethisError(f"The check takes {_FEWEST} to {_MOST:,} simulations, not {simulations}.")
    draws = joint_draws(table, posterior, simulations)
    functions = table.functions if statistics is None else as_functions(statistics)
    simulated, observed = simulate_at(table, posterior.scenario, draws, data, reservoir, workers, functions)
    names = [name for name in table.default_statistics if name in observed] or observed.index
    # A statistic that only rounding varies, such as the correlation of two sources' ancestry, would seem far out.
    return PredictiveCheck(simulated[names].round(_DECIMALS), observed[names].round(_DECIMALS), table)


def joint_draws(table: ReferenceTable, posterior: Posterior, count: int) -> pd.DataFrame:
    """Resample a posterior into `count` equally weighted draws of all the parameters."""
    if not posterior.estimated_by.is_joint:
        raise PymethisError(
            f"The method {posterior.method} estimates each parameter apart, so it implies no history. Use another."
        )
    weights = posterior.weights.to_numpy()[:, 0]
    rows = generator(table.origin.seed, "posterior").choice(len(weights), count, p=weights / weights.sum())
    return posterior.samples.iloc[rows].reset_index(drop=True)


def misfit_given_ancestry(table: ReferenceTable, scenario: str) -> pd.Series:
    """How many standard deviations each observed statistic lies from its expectation given the ancestry proportions.

    The ancestry proportions vary so widely under the priors that they hide any other misfit from a test of all the
    statistics at once. The result is empty if the table is too small, or the data too uniform, to tell.
    """
    observed = pd.Series(table.origin.observed, dtype=float)
    proportions = [name for name in table.default_statistics if name in table.statistics_in(StatisticSet.PROPORTIONS)]
    wanted = set(table.statistics_in(StatisticSet.PAPER)) - {*proportions, *table.statistics_in(StatisticSet.EXTENDED)}
    others = [name for name in table.default_statistics if name in wanted]
    if not (proportions and others):
        return pd.Series(dtype=float)
    rows = table.rows(scenario)
    # A regression cannot be trusted at proportions that no simulation reached, least of all for the spread.
    reached = [name for name in proportions if rows[name].min() <= observed[name] <= rows[name].max()]
    # If the other statistics are treated as parameters, their posterior is their distribution given the proportions.
    unbounded = dict.fromkeys(others, (-math.inf, math.inf))
    try:
        with collecting_warnings(is_quiet=True):
            conditional = read_table(rows, parameters=unbounded, statistics=reached)
            expected = estimate(
                conditional, observed, method="loclinear", heteroscedastic=reached == proportions, engine="builtin"
            ).samples
    except PymethisError:
        return pd.Series(dtype=float)
    deviations = (observed - expected.mean()) / expected.std()
    return deviations[deviations.abs() < math.inf]


def resampled_statistics(table: ReferenceTable, data: Cohort, replicates: int, workers: int | None) -> pd.DataFrame:
    """Bootstrap the admixed people, within each sex. Returns the data's statistics, and then a row for each replicate.

    A person drawn twice would look like a pair of twins, so statistics of pairs and of allele frequencies stay as
    they were observed.
    """
    observed, random = data.statistics_for(table), generator(table.origin.seed, "people")
    varies = observed.index.isin(table.statistics_in(StatisticSet.RESAMPLED))
    males = males_of(part.simulation_design() for part in data.parts)
    drawn = np.empty((replicates, len(males)), np.intp)
    for people in drawn:
        for is_male in np.unique(males):
            people[males == is_male] = random.choice(own := np.flatnonzero(males == is_male), len(own))

    def row(people: NDArray[np.intp]) -> pd.Series:
        found = data.of_people(people).summarize(like_methis=table.like_methis, functions=table.functions)
        again = pd.Series(found.values(), observed.index)
        return again.where(varies & np.isfinite(again), observed)

    rows = map_in_threads(row, drawn, workers)
    frame = pd.DataFrame([observed, *rows]).reset_index(drop=True)
    frame.attrs = observed.attrs
    return frame
