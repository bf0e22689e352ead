"""The admixture histories that a posterior, or a prior, implies."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis import plots
from pymethis.arrays import Values
from pymethis.errors import PymethisError, import_extra
from pymethis.inference.estimator import QUANTILE_NAMES, quantile_levels
from pymethis.inference.posterior import Posterior
from pymethis.interpretation.predictive import joint_draws
from pymethis.io.files import PathLike, write_text
from pymethis.model.derived import derived_quantities
from pymethis.model.history import History, as_demes
from pymethis.model.scenario import Scenario
from pymethis.pedigree.crossovers import Crossovers
from pymethis.pedigree.forward import mean_ancestry
from pymethis.tables.declarations import StatisticSet
from pymethis.tables.table import ReferenceTable

if TYPE_CHECKING:
    import demes
    from matplotlib.figure import Figure


_POPULATIONS = 300
_USUAL_FST, _HIGHEST_FST = 0.1, 0.99
_LEAST_FOUNDED = 0.025  # skip generations that predate the founding in over 97.5% of the posterior

_MOST_DRAWS = 1000
_MOST_SCENARIOS = 30


@dataclass(frozen=True, eq=False, repr=False)
class InferredHistory:
    """A posterior's summary of each generation, and one whole history that is typical of it, from `infer_history`.

    Attributes:
        bands: The medians and intervals by generation, as `to_frame` describes them.
        founding: For each `source`, its fraction of the founders: `median`, `lower`, `upper` and `mean`.
        derived: The same summaries of each source's `ancestry.SOURCE` today, of the admixture's `age`, which is that
            of one pulse with as many tracts, and of the `spread` of ancestry among people.
        typical: The parameters of the posterior's most central draw, which `to_demes` exports.
    """

    bands: pd.DataFrame
    founding: pd.DataFrame
    derived: pd.DataFrame
    typical: dict[str, float]
    _typical_history: History
    _names: tuple[str, ...]
    _divergences: Values  # the Fst of each pair of sources

    def to_frame(self) -> pd.DataFrame:
        """The summaries, in columns `quantity`, `source`, `generation`, `median`, `lower`, `upper` (95%) and `mean`.

        The quantity "contribution" is the fraction of parents from a source or from the population itself, and
        "ancestry" is the expected proportion of the genome from a source. Generation 0 is the founding. The
        flexible model also has "arrived": the fraction of today's genomes that a source had brought by then.

        If the founding's date is estimated, the column `ago`, the generations before the sample, replaces `generation`.
        Each row then summarises only the draws in which the population existed, and `founded` is their posterior
        probability. Contributions then leave out the founding itself, which is in the attribute `founding`.
        """
        return self.bands.copy()

    def to_demes(self, *, source_size: float = 10_000, split: float | None = None) -> demes.Graph:
        """Export the `typical` history as a demes graph that msprime can run. Sex bias and mating are left out.

        Args:
            source_size: The size of each source and of their ancestral populations, which was not estimated.
            split: How many generations ago the sources all split. By default they split along a tree that gives the
                observed Fst of each pair, or an Fst of 0.1 where none was observed.
        """
        return import_extra("demes", "A demes graph").Graph.fromdict(self._as_demes(source_size, split))

    def write_demes(self, path: PathLike, *, source_size: float = 10_000, split: float | None = None) -> None:
        """Write the graph of `to_demes`, with the same arguments, to `path` as JSON, which is also valid YAML."""
        write_text(path, json.dumps(self._as_demes(source_size, split), indent=2, ensure_ascii=False) + "\n")

    def _as_demes(self, source_size: float, split: float | None) -> dict[str, Any]:
        # Two lineages coalesce in 2N generations within a source, and in T more between two: so Fst = T / (T + 2N).
        splits = np.rint(2 * source_size * self._divergences / (1 - self._divergences))
        splits = splits.clip(len(self._typical_history.sizes) + 1) if split is None else np.full(len(splits), split)
        graph = as_demes(self._typical_history, self._names, source_size=source_size, splits=splits)
        return {"description": "One typical draw from the posterior", "metadata": self.typical} | graph

    def plot(self) -> Figure:
        return plots.populations.history(self.bands, self.founding)

    def __repr__(self) -> str:
        medians = self.bands.pivot_table("median", self.bands.columns[2], ["quantity", "source"], sort=False)
        founders = ", ".join(f"{source} {share:.3f}" for source, share in self.founding["median"].items())
        return f"Posterior medians. Founders: {founders}. By generation:\n{medians.to_string(float_format='%.3f')}"


def infer_history(table: ReferenceTable, posterior: Posterior) -> InferredHistory:
    """Turn each of a posterior's samples into a history, and summarise the histories by generation.

    Args:
        table: The reference table that the posterior was estimated from.
        posterior: From `estimate`, by a method that estimates the parameters jointly.

    Example:
        >>> history = pm.infer_history(table, posterior)
        >>> history.founding.index.tolist()
        ['Afr', 'Eur']
        >>> history.to_frame()["quantity"].unique().tolist()
        ['contribution', 'ancestry']
    """
    scenario, samples = table.scenario(posterior.scenario), posterior.samples
    weights, names = posterior.weights.to_numpy()[:, 0], (*scenario.sources, list(table.origin.data.people)[-1])
    if scenario.mating or not posterior.estimated_by.is_joint:
        samples, weights = joint_draws(table, posterior, _POPULATIONS), np.ones(_POPULATIONS)
    histories = scenario.histories(samples)
    ancestry = histories.ancestry()
    if scenario.mating:  # fertility then depends on ancestry, so the mean ancestry has to be simulated
        tracts = table.origin.data.tracts
        crossovers = Crossovers(tracts.centimorgans, table.origin.seed) if tracts else None
        ancestry[:] = [mean_ancestry(histories[row], crossovers, row) for row in range(_POPULATIONS)]
    own = 1 - histories.contributions.sum(axis=2, keepdims=True)
    contributions = np.concatenate([histories.contributions, own.clip(0)], axis=2)

    def summary(values: Values, counted: NDArray[np.bool_] | slice, labels: Iterable[str] = names) -> pd.DataFrame:
        """Each group's quantiles and mean over the `counted` rows of `values`, which is (draws, groups)."""
        levels = posterior.estimated_by.quantiles(values[counted], weights[counted], quantile_levels())
        mean = np.average(values[counted], axis=0, weights=weights[counted])
        index = pd.Index(list(labels)[: values.shape[1]], name="source")
        return pd.DataFrame(dict(zip(QUANTILE_NAMES, levels, strict=True)) | {"mean": mean}, index)

    longest, is_dated = scenario.calendar.longest, "generations" in posterior.samples
    dates, rows = np.rint(scenario.completed(samples)["generations"]).astype(int), []
    quantities = {"contribution": contributions, "ancestry": ancestry}
    quantities |= {"arrived": histories.arrivals().cumsum(axis=1)} if scenario.arrivals else {}
    for quantity, shares in quantities.items():
        for generation, ago in enumerate(range(longest, -1, -1)):
            exists = dates > ago if is_dated and quantity == "contribution" else dates >= ago
            if (founded := np.average(exists, weights=weights)) >= _LEAST_FOUNDED:
                clock = {"ago": ago} if is_dated else {"generation": generation}
                found = summary(shares[:, generation], slice(None) if quantity == "arrived" else exists)
                rows.append(found.assign(quantity=quantity, founded=founded, **clock))
    columns = ["quantity", "source", *clock, *QUANTILE_NAMES, "mean", *["founded"] * is_dated]
    bands = pd.concat(rows).reset_index()[columns]
    order = np.lexsort((pd.factorize(bands["source"])[0], pd.factorize(bands["quantity"])[0]))

    derived = pd.DataFrame(derived_quantities(histories, scenario.sources))
    derived.iloc[:, : len(scenario.sources)] = ancestry[:, -1]
    if scenario.mating:  # the others hold only under random mating
        derived = derived.iloc[:, : len(scenario.sources)]
    central = _most_central(np.column_stack([samples, ancestry[:, -1]]), weights)
    since_founding = slice(longest - dates[central], None)
    return InferredHistory(
        bands.iloc[order].reset_index(drop=True),
        summary(histories.contributions[:, 0], slice(None)),
        summary(derived.to_numpy(), slice(None), derived.columns).rename_axis("quantity"),
        {name: float(value) for name, value in samples.iloc[central].items()},
        History(histories.sizes[central, since_founding], histories.contributions[central, since_founding]),
        names,
        _divergences(table, len(names) - 1),
    )


def _most_central(draws: Values, weights: Values) -> int:
    """The row whose values lie nearest to the columns' medians, as measured in quantiles."""
    distances = np.zeros(len(draws))
    for column in draws.T:
        ranks = np.unique(column, return_inverse=True)[1]
        shares = np.bincount(ranks, weights) / weights.sum()
        distances += (shares.cumsum() - shares / 2 - 0.5)[ranks] ** 2
    return int(np.where(weights > 0, distances, np.inf).argmin())


def _divergences(table: ReferenceTable, sources: int) -> Values:
    """The observed Fst of each pair of sources, or _USUAL_FST where the table has none."""
    observed = (table.origin.observed[name] for name in table.statistics_in(StatisticSet.DIVERGENCE))
    known = dict(zip(combinations(range(len(table.origin.data.people) - 1), 2), observed, strict=False))
    found = map(known.get, combinations(range(sources), 2))
    return np.clip([_USUAL_FST if fst is None else fst for fst in found], 0, _HIGHEST_FST)


def plot_scenarios(scenarios: Scenario | Iterable[Scenario], *, draws: int = 30, seed: int = 1) -> Figure:
    """Plot histories drawn from each scenario's priors.

    Args:
        scenarios: One scenario, or up to 30.
        draws: How many histories to draw from each, up to 1,000.
        seed: Seeds the draws.

    Returns:
        A figure with a row of panels for each scenario: every source's contribution, the resulting ancestry, and the
        population's size.

    Example:
        >>> figure = pm.plot_scenarios([pulse, flow], draws=5)
        >>> len(figure.axes)
        8
    """
    listed = [scenarios] if isinstance(scenarios, Scenario) else list(scenarios)
    if not (1 <= draws <= _MOST_DRAWS and 1 <= len(listed) <= _MOST_SCENARIOS):
        raise PymethisError(f"A figure holds 1 to {_MOST_DRAWS:,} draws of each of 1 to {_MOST_SCENARIOS} scenarios.")
    rows = {}
    for scenario in listed:
        parameters = (scenario := scenario.for_sources(listed[0].sources)).draw(draws, seed=seed)
        histories, longest = scenario.histories(parameters, rows=draws), scenario.calendar.longest
        ago = np.arange(longest, -1, -1)
        times = np.where(ago <= parameters.get("generations", np.full(draws, longest))[:, None], ago, np.nan)
        rows[scenario.name] = (times, histories.contributions, histories.ancestry(), histories.sizes)
    return plots.populations.draws(rows, listed[0].sources)
