"""The methods of the R package abc: rejection, and three regressions that adjust the accepted simulations."""

import numpy as np
from pydantic import Field

from pymethis.arrays import Values
from pymethis.errors import PymethisError
from pymethis.inference.abc.neighbours import KernelName, MedianDeviations, Neighbours
from pymethis.inference.engines import Engine
from pymethis.inference.estimator import (
    FEWEST_ACCEPTED,
    Citation,
    Estimator,
    Method,
    Simulations,
    Tolerance,
    accepted_share,
    quantile_levels,
)
from pymethis.inference.problems import Adjustment, Labels, Reference, WeightedSample
from pymethis.parallel import map_in_threads
from pymethis.progress import tracked
from pymethis.streams import generator, row_seeds
from pymethis.tables.declarations import StatisticSet

MOST_HIDDEN_UNITS = 50


class Rejection(Method):
    """Keeps the simulations nearest the data, as they are."""

    tolerance: Tolerance = None

    key = "rejection"
    package = "abc"
    usual_statistics = StatisticSet.DISTANCES
    citations = (
        Citation(
            "Csilléry, François and Blum (2012). abc: an R package for approximate Bayesian computation (ABC). "
            "Methods in Ecology and Evolution 3:475-479.",
            "10.1111/j.2041-210X.2011.00179.x",
        ),
    )

    def kept_share(self, simulations: int, statistics: int) -> float:
        return accepted_share(simulations, self.tolerance)

    def fit(self, simulations: Simulations) -> Estimator:
        return NearestSimulations(self, simulations, simulations.parameters)

    def describe(self, sample_size: int) -> str:
        return f"by keeping the {sample_size:,} nearest"

    def quantiles(self, values: Values, weights: Values, levels: Values) -> Values:
        return np.quantile(values, levels, axis=0)


class LocalLinear(Method):
    """Moves the nearest simulations' parameters along a weighted linear regression on the statistics."""

    tolerance: Tolerance = None
    kernel: KernelName = "epanechnikov"
    heteroscedastic: bool = True

    key = "loclinear"
    package = "abc"
    usual_statistics = StatisticSet.DISTANCES
    citations = (
        Citation(
            "Blum and François (2010). Non-linear regression models for Approximate Bayesian Computation. "
            "Statistics and Computing 20:63-73."
        ),
        *Rejection.citations,
    )

    def kept_share(self, simulations: int, statistics: int) -> float:
        return accepted_share(simulations, self.tolerance, max(FEWEST_ACCEPTED, statistics + 4))

    def fit(self, simulations: Simulations) -> Estimator:
        return NearestSimulations(self, simulations, _without_lumps(simulations, must_scale=False))

    def describe(self, sample_size: int) -> str:
        return f"by adjusting the {sample_size:,} nearest on the logit scale, with the regression {self.name}"


class Ridge(LocalLinear):
    """As `LocalLinear`, but with a ridge regression, which copes with collinear statistics."""

    key = "ridge"


class NeuralNet(LocalLinear):
    """As `LocalLinear`, but with ten small neural networks, as in Fortes-Lima et al. (2021)."""

    hidden_units: int = Field(4, ge=1, le=MOST_HIDDEN_UNITS)
    jointly: bool = True

    key = "neuralnet"

    def fit(self, simulations: Simulations) -> Estimator:
        return NearestSimulations(self, simulations, _without_lumps(simulations, must_scale=True), jointly=self.jointly)

    def describe(self, sample_size: int) -> str:
        return (
            f"by adjusting the {sample_size:,} nearest on the logit scale, with neural networks of {self.hidden_units} "
            "hidden units (Blum and François 2010)"
        )


class NearestSimulations(Estimator):
    """The estimator for abc's methods, which asks an engine to keep and adjust the nearest simulations.

    `references` holds one `Reference` for all the parameters, or one for each if they are not fitted `jointly`.
    """

    def __init__(self, method: Method, simulations: Simulations, parameters: Values, *, jointly: bool = True) -> None:
        super().__init__(method, simulations)
        settings = method.model_dump(include={"kernel", "heteroscedastic", "hidden_units"})
        self._adjustment, priors = Adjustment(method.name, self.tolerance, **settings), simulations.priors.values()
        # Widen an integer's bounds by 0.5, so that its lowest and highest values have a finite logit.
        bounds = np.array([(prior.low, prior.high) for prior in priors], float)
        bounds += np.outer([prior.integer for prior in priors], [-0.5, 0.5])
        groups = np.array_split(np.arange(len(bounds)), 1 if jointly else len(bounds))
        neighbours = Neighbours(simulations.statistics)
        self.references = [Reference(neighbours, parameters[:, group], bounds[group]) for group in groups]

    def sample(self, engine: Engine, observed: Values) -> WeightedSample:
        values, weights = self._adjust(engine, observed, self.simulations.seed, None)
        return WeightedSample(values, np.repeat(weights[:, None], values.shape[1], axis=1))

    def leave_out(self, engine: Engine, rows: Labels) -> Values:
        """Leave out one simulation at a time, as cv4abc does."""
        simulations = self.simulations

        def quantiles(job: tuple[int, int]) -> Values:
            row, seed = job
            return self.method.quantiles(
                *self._adjust(engine, simulations.statistics[row], seed, row), quantile_levels()
            )

        jobs = zip(rows, row_seeds(simulations.seed, "validation", rows=rows), strict=True)
        found = tracked("Cross-validating", map_in_threads(quantiles, jobs, simulations.workers), len(rows))
        return np.array(found).swapaxes(0, 1)

    def _adjust(self, engine: Engine, observed: Values, seed: int, without: int | None) -> WeightedSample:
        parts = [engine.adjust(part, self._adjustment, observed, seed, without) for part in self.references]
        values, weights, draws = np.hstack([part.values for part in parts]), parts[0].weights, self.simulations.draws
        if not (np.isfinite(values).all() and weights.sum() > 0):
            raise PymethisError(
                f"The regression for {self.simulations.scenario} broke down: the nearest simulations' statistics do "
                "not tell them apart. Use a wider tolerance, other statistics, or rejection."
            )
        for column, (name, prior) in zip(values.T, self.simulations.priors.items(), strict=True):
            if prior.integer:
                column[:] = np.rint(column).clip(draws[name].min(), draws[name].max()) + 0.0  # turns -0 into 0
        return WeightedSample(values, weights)


def _without_lumps(simulations: Simulations, *, must_scale: bool) -> Values:
    """The parameters, with whole numbers jittered if their median absolute deviation is 0.

    abc's networks divide a parameter by that deviation, and return zeros if it is 0.
    """
    values = simulations.draws.to_numpy(float, copy=True)
    spreads = MedianDeviations(values.T).of()
    for column, (name, prior), spread in zip(values.T, simulations.priors.items(), spreads, strict=True):
        if spread == 0 and prior.integer:
            column += generator(0, "spread").uniform(-0.5, 0.5, len(column))
        elif spread == 0 and must_scale:
            raise PymethisError(
                f"Over half of the simulations have {name} = {np.median(column):g}, which the networks cannot scale. "
                "Use the method rejection or forest, or make that value a scenario of its own."
            )
    return values
