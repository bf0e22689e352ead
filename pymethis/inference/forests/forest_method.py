"""Random forests as a method: abcrf's choice of a scenario, and regAbcrf's estimates."""

import numpy as np
import scipy
from pydantic import Field

from pymethis.arrays import Values
from pymethis.inference.engines import Engine
from pymethis.inference.estimator import Citation, Classifier, Estimator, Method, Simulations, quantile_levels
from pymethis.inference.problems import ChoiceProblem, Classification, Forest, Labels, WeightedSample
from pymethis.progress import tracked

FEWEST_TREES = 50  # so that every simulation is out of bag for some tree
MOST_TREES = 100_000
_TREES_TO_CHOOSE, _TREES_TO_ESTIMATE = 1000, 500


class RandomForest(Classifier):
    """Random forests. One chooses a scenario; for estimation, one for each parameter weights every simulation."""

    trees: int | None = Field(None, ge=FEWEST_TREES, le=MOST_TREES)

    key = "forest"
    package = "abcrf"
    is_joint = False
    choice_citations = (
        Citation(
            "Pudlo, Marin, Estoup, Cornuet, Gautier and Robert (2016). Reliable ABC model choice via random forests. "
            "Bioinformatics.",
            "10.1093/bioinformatics/btv684",
        ),
    )
    citations = (
        Citation(
            "Raynal, Marin, Pudlo, Ribatet, Robert and Estoup (2019). ABC random forests for Bayesian parameter "
            "inference. Bioinformatics.",
            "10.1093/bioinformatics/bty867",
        ),
    )

    def fit(self, simulations: Simulations) -> Estimator:
        return _RegressionForests(self, simulations, self.trees or _TREES_TO_ESTIMATE)

    def describe(self, sample_size: int) -> str:
        return f"by a regression forest of {self.trees or _TREES_TO_ESTIMATE:,} trees for each (Raynal et al. 2019)"

    def quantiles(self, values: Values, weights: Values, levels: Values) -> Values:
        """Quantiles of a single parameter, since a forest gives each parameter its own weights."""
        order = np.argsort(values, kind="stable")
        return forest_quantiles(values[order], weights[order], levels)

    def mode(self, values: Values, weights: Values) -> float:
        return super().mode(values[weights > 0], weights[weights > 0])

    def classify(self, engine: Engine, problem: ChoiceProblem) -> Classification:
        trees = self.trees or _TREES_TO_CHOOSE
        forest = Forest(trees, problem.lda, np.linspace(40, trees, 20 if problem.error_curve else 0).astype(np.intp))
        found = engine.classify(
            problem.statistics, problem.labels, problem.targets, forest, problem.seed, problem.workers
        )
        return found._replace(votes=found.votes / trees, checkpoints=forest.checkpoints, trees=trees)

    def describe_choice(self, statistics: int) -> str:
        return (
            f"a random forest of {self.trees or _TREES_TO_CHOOSE:,} trees on {statistics} summary statistics and their "
            "discriminant axes (Pudlo et al. 2016)"
        )


class _RegressionForests(Estimator):
    """Grows new forests at each call, because the built-in engine grows only the branches that the targets reach."""

    def __init__(self, method: Method, simulations: Simulations, trees: int) -> None:
        super().__init__(method, simulations)
        self._trees = trees

    def sample(self, engine: Engine, observed: Values) -> WeightedSample:
        parameters = self.simulations.parameters
        grown = (self._weigh(engine, column, observed[None], np.arange(0)) for column in parameters.T)
        weights = np.vstack([row.toarray() for row in tracked("Growing forests", grown, parameters.shape[1])]).T
        return WeightedSample(parameters, weights / weights.sum(axis=0))

    def leave_out(self, engine: Engine, rows: Labels) -> Values:
        """Each simulation is estimated by the trees for which it is out of bag."""
        levels, parameters = quantile_levels(), self.simulations.parameters

        def quantiles(column: Values) -> Values:
            order = np.argsort(column, kind="stable")
            weights, ordered = (
                self._weigh(engine, column, self.simulations.statistics[:0], rows)[:, order],
                column[order],
            )
            return np.array([forest_quantiles(ordered, weights[[i]].toarray()[0], levels) for i in range(len(rows))])

        return np.array(tracked("Cross-validating forests", map(quantiles, parameters.T), parameters.shape[1])).T

    def _weigh(self, engine: Engine, response: Values, targets: Values, rows: Labels) -> scipy.sparse.csr_array:
        known = self.simulations
        return engine.forest_weights(
            known.statistics, response.copy(), targets, rows, self._trees, known.seed, known.workers
        )


def forest_quantiles(ordered: Values, weights: Values, levels: Values) -> Values:
    """Weighted quantiles of sorted values, as in abcrf: interpolated from the value before, even if its weight is 0."""
    cumulative = np.cumsum(weights)
    cumulative /= cumulative[-1]
    above = np.searchsorted(cumulative, levels - 1e-12)  # rounding must not decide an exact tie
    below = np.maximum(above - 1, 0)
    step = cumulative[above] - cumulative[below]
    fraction = np.divide(levels - cumulative[below], step, out=np.full(len(levels), 0.5), where=step >= 1e-10)
    return ordered[below] + fraction * (ordered[above] - ordered[below])
