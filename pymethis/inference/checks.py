"""Whether the simulations resemble the data: statistic by statistic, on principal axes, and by one test."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pymethis import plots
from pymethis.arrays import Values
from pymethis.errors import PymethisError
from pymethis.inference.abc.neighbours import Neighbours
from pymethis.inference.engines import EngineName, open_engine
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
    """Each statistic's `simulated` values and its `observed` one."""

    simulated: pd.DataFrame
    observed: pd.Series

    def to_frame(self) -> pd.DataFrame:
        """By statistic: `observed`, the simulated `median`, 95% from `lower` to `upper`, and the `share_below`."""
        frame = self.simulated.quantile([0.5, 0.025, 0.975]).set_axis(["median", "lower", "upper"]).T
        frame.insert(0, "observed", self.observed)
        below = ((self.simulated < self.observed).mean() + (self.simulated <= self.observed).mean()) / 2
        return frame.assign(share_below=below).rename_axis("statistic")

    def plot(self) -> Figure:
        return plots.fit.statistics(self.simulated, self.observed)

    def __repr__(self) -> str:
        return f"Observed against {len(self.simulated):,} simulations\n{self.to_frame().to_string(float_format='%.4g')}"


def check_statistics(
    table: Table, observed: Observed = None, *, scenarios: Scenarios = None, statistics: Statistics = None
) -> StatisticsCheck:
    """Set each observed statistic against its prior distribution, under all the scenarios or some."""
    return StatisticsCheck(*_select(table, observed, scenarios, statistics))


@dataclass(frozen=True, eq=False, repr=False)
class PrincipalComponents:
    """The `simulated` scores by scenario, the `observed` scores, `loadings`, and each axis's share of `variance`."""

    simulated: pd.DataFrame
    observed: pd.Series
    loadings: pd.DataFrame
    variance: pd.Series

    def to_frame(self) -> pd.DataFrame:
        """By axis: its share of `variance`, the `observed` score, and the share of simulations below that."""
        below = (self.simulated < self.observed).mean()
        return pd.DataFrame({"variance": self.variance, "observed": self.observed, "share_below": below})

    def plot(self) -> Figure:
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
    """Place the data on the principal axes of the standardised simulated statistics."""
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
    """The data's mean `distance` to their nearest simulations, and the same for simulations left out in turn."""

    distance: float
    null_distances: Values
    tolerance: float
    engine: str

    @property
    def p_value(self) -> float:
        """The share of simulations that lie as far from the rest as the data do. A small value is a poor fit."""
        return float(np.mean(self.null_distances >= self.distance))

    def to_frame(self) -> pd.DataFrame:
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
    """Test whether the data lie farther from the simulations than simulations do, as abc's gfit is meant to.

    gfit itself ignores its tolerance and averages over all rows; `tolerance=1` gives that.
    """
    if replicates < 1:
        raise PymethisError(f"The test needs at least 1 replicate, not {replicates}.")
    simulated, target = _select(table, observed, scenarios, statistics)
    neighbours, share = Neighbours(simulated.to_numpy()), accepted_share(len(simulated), tolerance, 1)
    rows = generator(seed, "fit").permutation(len(simulated))[:replicates]
    with open_engine(engine, "abc") as opened:

        def distance(row: int | None) -> float:
            return opened.mean_distance(
                neighbours, share, target.to_numpy() if row is None else neighbours.statistics[row], row
            )

        own, *null = tracked("Testing the fit", map_in_threads(distance, [None, *rows], workers), len(rows) + 1)
    return GoodnessOfFit(own, np.array(null), share, opened.name)
