"""One scenario's rows and one method, checked and made ready for either engine to give posteriors."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from pymethis.arrays import Values
from pymethis.errors import PymethisError, warn
from pymethis.inference.abc.neighbours import MedianDeviations, Neighbours
from pymethis.inference.engines import Engine
from pymethis.inference.methods import Method, accepted_share, fewest_for_regression
from pymethis.inference.neural.calibration import DeepPosterior
from pymethis.inference.problems import Labels, Reference, WeightedSample
from pymethis.inference.selection import Statistics, usable
from pymethis.inference.summaries import forest_quantiles, quantile_levels, quantiles
from pymethis.model.priors import Parameter
from pymethis.parallel import map_in_threads
from pymethis.progress import tracked
from pymethis.streams import generator, row_seeds
from pymethis.tables.table import ReferenceTable


@dataclass(frozen=True, eq=False)
class Estimator:
    """`references` holds one entry for all the parameters together, or one for each in turn."""

    scenario: str
    method: Method
    tolerance: float
    parameters: dict[str, Parameter]
    statistics: list[str]
    draws: pd.DataFrame
    neighbours: Neighbours
    references: list[Reference]
    _trained: dict[int, DeepPosterior] = field(default_factory=dict)

    @classmethod
    def prepare(
        cls,
        table: ReferenceTable,
        scenario: str | None,
        target: pd.DataFrame | None,
        statistics: Statistics,
        method: Method,
    ) -> Estimator:
        scenario = table.sole_scenario() if scenario is None else scenario
        if not (parameters := table.parameters(scenario)):
            raise PymethisError(
                f"{scenario} has nothing to estimate: its values are fixed, or no `parameters` were named."
            )
        rows = table.rows(scenario)
        if not (known := np.isfinite(rows[list(parameters)]).all(axis=1)).all():
            warn(f"{(~known).sum():,} of {len(rows):,} simulations are left out: a parameter is missing.")
        rows, names = usable(table, rows if known.all() else rows[known], target, statistics)
        draws, neighbours = rows[list(parameters)], Neighbours(rows[names].to_numpy())
        if method.method in ("rejection", "forest", "deep"):
            values, fewest = draws.to_numpy(float), fewest_for_regression(0)
        else:
            values, fewest = _for_regression(draws, parameters, method), fewest_for_regression(len(names))
        tolerance = 1.0 if method.method == "forest" else accepted_share(len(rows), method.tolerance, fewest)

        # Half a unit of room lets a whole number keep its end values through the logit.
        bounds = np.array([(p.low, p.high) for p in parameters.values()], float)
        bounds += np.outer([p.integer for p in parameters.values()], [-0.5, 0.5])
        groups = np.array_split(np.arange(len(bounds)), 1 if method.jointly else len(bounds))
        references = [Reference(neighbours, values[:, group], bounds[group]) for group in groups]
        return cls(scenario, method, tolerance, parameters, names, draws, neighbours, references)

    def networks(self, seed: int, workers: int | None) -> DeepPosterior:
        """Trained once, for all the targets."""
        if seed not in self._trained:
            values = self.draws.to_numpy(float)
            self._trained[seed] = DeepPosterior(self.neighbours.statistics, values, self.method, seed, workers)
        return self._trained[seed]

    def posterior(self, engine: Engine, target: Values, seed: int, workers: int | None) -> WeightedSample:
        """(rows, parameters) values and weights. A forest weighs every row, and each parameter differently."""
        if self.method.method == "deep":
            networks = self.networks(seed, workers)
            values = networks.sample(networks.pooled(networks.ensemble.predict(target[None]))[0], self.tolerance)
            return WeightedSample(values, np.ones_like(values))
        if self.method.method != "forest":
            values, weights = self._adjust(engine, target, seed, None)
            return WeightedSample(values, np.repeat(weights[:, None], values.shape[1], axis=1))
        grown = (self._weigh(engine, name, target[None], np.arange(0), seed, workers) for name in self.draws)
        weights = np.vstack([row.toarray() for row in tracked("Growing forests", grown, self.draws.shape[1])]).T
        return WeightedSample(self.draws.to_numpy(float), weights / weights.sum(axis=0))

    def leave_out(self, engine: Engine, rows: Labels, seed: int, workers: int | None) -> Values:
        """(3, rows, parameters): the median and 95% interval for each of these rows, from all the others."""
        levels, statistics = quantile_levels(), self.neighbours.statistics
        if self.method.method == "deep":
            networks = self.networks(seed, workers)
            return networks.intervals(networks.ensemble.held_out[rows], self.tolerance, workers, rows)
        if self.method.method == "forest":

            def by_forest(name: str) -> Values:
                order = np.argsort(self.draws[name].to_numpy(), kind="stable")
                weights = self._weigh(engine, name, statistics[:0], rows, seed, workers)[:, order]
                ordered = self.draws[name].to_numpy(float)[order]
                return np.array(
                    [forest_quantiles(ordered, weights[[i]].toarray()[0], levels) for i in range(len(rows))]
                )

            return np.array(tracked("Cross-validating forests", map(by_forest, self.draws), self.draws.shape[1])).T

        def by_neighbours(job: tuple[int, int]) -> Values:
            row, row_seed = job
            return quantiles(*self._adjust(engine, statistics[row], row_seed, row), levels, self.method.method)

        jobs = zip(rows, row_seeds(seed, "validation", rows=rows), strict=True)
        found = tracked("Cross-validating", map_in_threads(by_neighbours, jobs, workers), len(rows))
        return np.array(found).swapaxes(0, 1)

    def _weigh(
        self, engine: Engine, name: str, targets: Values, rows: Labels, seed: int, workers: int | None
    ) -> csr_array:
        response = self.draws[name].to_numpy(float, copy=True)
        return engine.forest_weights(
            self.neighbours.statistics, response, targets, rows, self.method.trees, seed, workers
        )

    def _adjust(self, engine: Engine, target: Values, seed: int, without: int | None) -> WeightedSample:
        parts = [engine.adjust(part, self.method, self.tolerance, target, seed, without) for part in self.references]
        values, weights = np.hstack([part.values for part in parts]), parts[0].weights
        if not (np.isfinite(values).all() and weights.sum() > 0):
            raise PymethisError(
                f"The regression for {self.scenario} broke down: the nearest simulations' statistics do not tell "
                "them apart. Use a wider tolerance, other statistics, or rejection."
            )
        for column, (name, known) in zip(values.T, self.parameters.items(), strict=True):
            if known.integer:
                column[:] = np.rint(column).clip(self.draws[name].min(), self.draws[name].max()) + 0.0  # not -0
        return WeightedSample(values, weights)


def _for_regression(draws: pd.DataFrame, parameters: dict[str, Parameter], method: Method) -> Values:
    """abc's networks divide by a parameter's MAD, and return zeros if that is 0. Such whole numbers are spread out."""
    values = draws.to_numpy(float, copy=True)
    for column, (name, known), spread in zip(
        values.T, parameters.items(), MedianDeviations(values.T).of(), strict=True
    ):
        if spread == 0 and known.integer:
            column += generator(0, "spread").uniform(-0.5, 0.5, len(column))
        elif spread == 0 and method.method == "neuralnet":
            raise PymethisError(
                f"Over half of the simulations have {name} = {np.median(column):g}, which the networks cannot scale. "
                "Use the method rejection or forest, or make that value a scenario of its own."
            )
    return values
