"""Checks that the simulations resemble the data: by statistic, by principal components, and by goodness of fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pymethis import plots
from pymethis.arrays import Values
from pymethis.errors import PymethisError
from pymethis.inference.abc.neighbours import Neighbours
from pymethis.inference.engines import EngineName, engine_for, open_engine
from pymethis.inference.estimator import accepted_share
from pymethis.inference.selection import Statistics, for_distances, rows_of, usable
from pymethis.parallel import map_in_threads
from pymethis.progress import tracked
from pymethis.streams import generator
from pymethis.tables.table_reading import Table, read_table
from pymethis.tables.targets import Observed, target_for

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type Scenarios = str | Sequence[str] | None


def _select(
    table: Table, observed: Observed, scenarios: Scenarios, statistics: Statistics
) -> tuple[pd.DataFrame, pd.Series]:
    """The simulated statistics, indexed by scenario, and the observed ones."""
    table = read_table(table)
    target = target_for(table, observed)
    rows, names = usable(table, rows_of(table, scenarios), target, for_distances(statistics))
    return rows[names].set_axis(pd.Index(rows["scenario"].astype(str))), target[names].iloc[0]


@dataclass(frozen=True, eq=False, repr=False)
class StatisticsCheck:
    """The observed statistics beside their distributions under the priors.

    Attributes:
        simulated: A column for each statistic, and a row for each simulation, indexed by its scenario.
        observed: Each statistic's value in the data.
    """

    simulated: pd.DataFrame
    observed: pd.Series

    def to_frame(self) -> pd.DataFrame:
        """A row for each statistic: its `observed` value, and the simulations' `median` and central 95% interval.

        `share_below` is the fraction of the simulations below the observed value, with ties counted as half.
        """
        frame = self.simulated.quantile([0.5, 0.025, 0.975]).set_axis(["median", "lower", "upper"]).T
        frame.insert(0, "observed", self.observed)
        below = ((self.simulated < self.observed).mean() + (self.simulated <= self.observed).mean()) / 2
        return frame.assign(share_below=below).rename_axis("statistic")

    def plot(self) -> Figure:
        """Plot each statistic's simulated distribution and its observed value."""
        return plots.fit.statistics(self.simulated, self.observed)

    def __repr__(self) -> str:
        return f"Observed against {len(self.simulated):,} simulations\n{self.to_frame().to_string(float_format='%.4g')}"


def check_statistics(
    table: Table, observed: Observed = None, *, scenarios: Scenarios = None, statistics: Statistics = None
) -> StatisticsCheck:
    """Compare each observed statistic with its distribution in the simulations.

    Args:
        table, observed: As in `estimate`.
        scenarios: The name of a scenario, or a list of names, whose simulations to use; by default, all.
        statistics: As in `estimate`, but by default the set "distances".

    Example:
        >>> check = pm.check_statistics(table, scenarios="flow", statistics=["f3", "mean.het.adm"])
        >>> check.simulated.shape
        (300, 2)
        >>> list(check.to_frame().columns)
        ['observed', 'median', 'lower', 'upper', 'share_below']
    """
    return StatisticsCheck(*_select(table, observed, scenarios, statistics))


@dataclass(frozen=True, eq=False, repr=False)
class PrincipalComponents:
    """The simulations and the data on the principal axes of the simulated statistics.

    Attributes:
        simulated: (simulations, axes) scores, indexed by scenario.
        observed: The data's score on each axis.
        loadings: (statistics, axes) coefficients of the standardised statistics.
        variance: The fraction of the total variance that each axis explains.
    """

    simulated: pd.DataFrame
    observed: pd.Series
    loadings: pd.DataFrame
    variance: pd.Series

    def to_frame(self) -> pd.DataFrame:
        """A row for each axis: its fraction of `variance`, the `observed` score, and the fraction of scores below."""
        below = (self.simulated < self.observed).mean()
        return pd.DataFrame({"variance": self.variance, "observed": self.observed, "share_below": below})

    def plot(self) -> Figure:
        """Plot the simulations and the data on the principal axes."""
        return plots.fit.principal_components(self.simulated, self.observed, self.variance)

    def __repr__(self) -> str:
        return f"Principal components\n{self.to_frame().to_string(float_format='%.3f')}"


def pca(
    table: Table,
    observed: Observed = None,
    *,
    axes: int = 4,
    scenarios: Scenarios = None,
    statistics: Statistics = None,
) -> PrincipalComponents:
    """Project the data onto the principal axes of the standardised simulated statistics.

    Args:
        table, observed, scenarios, statistics: As in `check_statistics`.
        axes: The number of axes to keep, at least 2.

    Example:
        >>> components = pm.pca(table, axes=2)
        >>> components.simulated.shape, list(components.observed.index)
        ((600, 2), ['PC1', 'PC2'])
    """
    simulated, target = _select(table, observed, scenarios, statistics)
    if min(axes, len(target)) < 2:
        raise PymethisError("Principal components need at least 2 axes and 2 statistics.")
    mean, spread = simulated.mean(), simulated.std()
    standard = (simulated - mean) / spread
    variances, vectors = (part[..., ::-1][..., :axes] for part in np.linalg.eigh(np.cov(standard.T)))
    vectors = vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), range(len(variances))])
    names = pd.Index([f"PC{axis + 1}" for axis in range(len(variances))], name="axis")
    loadings = pd.DataFrame(vectors, simulated.columns, names)
    shares = pd.Series(variances / len(target), names)
    return PrincipalComponents(standard @ loadings, (target - mean) / spread @ loadings, loadings, shares)


@dataclass(frozen=True, eq=False, repr=False)
class GoodnessOfFit:
    """A test of whether the data lie farther from the simulations than a simulation does from the others.

    Attributes:
        distance: The mean distance from the data to their nearest simulations.
        null_distances: The same distance for each simulation that was treated as the data.
        tolerance: The fraction of the simulations that count as nearest.
        engine: "r" or "builtin".
    """

    distance: float
    null_distances: Values
    tolerance: float
    engine: str

    @property
    def p_value(self) -> float:
        """The fraction of `null_distances` that are at least the data's `distance`. A small value means a poor fit."""
        return float(np.mean(self.null_distances >= self.distance))

    def to_frame(self) -> pd.DataFrame:
        """One row, with the p-value, the data's distance, the median null distance and the test's settings."""
        row = {
            "p_value": self.p_value,
            "distance": self.distance,
            "null_median": np.median(self.null_distances),
        }
        return pd.DataFrame(
            row | {"replicates": len(self.null_distances), "tolerance": self.tolerance},
            pd.Index(["gfit"], name="test"),
        )

    def plot(self) -> Figure:
        """Plot the data's distance against the null distribution."""
        return plots.fit.goodness_of_fit(self.null_distances, self.distance, self.p_value)

    def __repr__(self) -> str:
        return (
            f"Goodness of fit: p = {self.p_value:.3f} ({len(self.null_distances):,} replicates, tolerance "
            f"{self.tolerance:g}, engine {self.engine})"
        )


def goodness_of_fit(
    table: Table,
    observed: Observed = None,
    *,
    replicates: int = 1000,
    tolerance: float | None = None,
    scenarios: Scenarios = None,
    statistics: Statistics = None,
    engine: EngineName = "auto",
    seed: int = 1,
    workers: int | None = None,
) -> GoodnessOfFit:
    """Test whether the data lie farther from the simulations than a simulation does from the others.

    This is the test that the manual of abc's gfit describes. gfit itself ignores its tolerance and averages over all
    simulations, which `tolerance=1` reproduces.

    Args:
        table, observed, scenarios, statistics: As in `check_statistics`.
        replicates: The number of simulations treated in turn as the data, which give the null distribution.
        tolerance: The fraction of the simulations over which distances are averaged, with `estimate`'s default.
        engine: "r" for abc, or "builtin". "auto" is as in `estimate`.
        seed: Seeds the pick of the replicates.
        workers: The number of threads; by default, one per core.

    Example:
        >>> fit = pm.goodness_of_fit(table, scenarios="flow", replicates=50, engine="builtin")
        >>> len(fit.null_distances), 0 <= fit.p_value <= 1
        (50, True)
    """
    if replicates < 1:
        raise PymethisError(f"The test needs at least 1 replicate, not {replicates}.")
    simulated, target = _select(table := read_table(table), observed, scenarios, statistics)
    neighbours, share = Neighbours(simulated.to_numpy()), accepted_share(len(simulated), tolerance, 1)
    rows = generator(seed, "fit").permutation(len(simulated))[:replicates]
    with open_engine(engine_for(engine, like_methis=table.like_methis), "abc") as opened:

        def distance(row: int | None) -> float:
            return opened.mean_distance(
                neighbours, share, target.to_numpy() if row is None else neighbours.statistics[row], row
            )

        own, *null = tracked("Testing the fit", map_in_threads(distance, [None, *rows], workers), len(rows) + 1)
    return GoodnessOfFit(own, np.array(null), share, opened.name)
