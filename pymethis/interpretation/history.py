"""The admixture history that a posterior implies."""

import json
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pymethis import plots
from pymethis.errors import import_extra
from pymethis.files import PathLike, write_text
from pymethis.inference.posterior import Posterior
from pymethis.inference.summaries import QUANTILE_NAMES, quantile_levels, quantiles
from pymethis.interpretation.draws import joint_draws
from pymethis.model.demography import as_demes
from pymethis.model.history import History
from pymethis.simulate.crossovers import Crossovers
from pymethis.simulate.forward import mean_ancestry
from pymethis.tables.table import ReferenceTable

if TYPE_CHECKING:
    import demes
    from matplotlib.figure import Figure

_POPULATIONS = 300
_USUAL_FST = 0.1


@dataclass(frozen=True, eq=False, repr=False)
class InferredHistory:
    """Each generation's posterior median, mean and 95% interval."""

    bands: pd.DataFrame
    _mean: History
    _names: tuple[str, ...]
    _divergence: float

    def to_frame(self) -> pd.DataFrame:
        """Columns `quantity`, `source`, `generation`, `median`, `lower`, `upper` and `mean`.

        The quantity "contribution" is the share of parents from a source or from the population itself, and
        "ancestry" is the expected share of the genome from a source. If the founding's date is estimated,
        `ago`, the generations before the sample, stands for `generation`; before the founding, every ancestor is
        in a source.
        """
        return self.bands.copy()

    def to_demes(self, *, source_size: float = 10_000, split: float | None = None) -> demes.Graph:
        """The mean contributions and sizes, as a graph that msprime can run. Sexes and mating have no place in it.

        Args:
            source_size: That of each source and of their ancestor, which were not estimated.
            split: When the sources parted; by default, long enough ago for the observed Fst, or else for 0.1.
        """
        return import_extra("demes", "A demes graph").Graph.fromdict(self._as_demes(source_size, split))

    def write_demes(self, path: PathLike, *, source_size: float = 10_000, split: float | None = None) -> None:
        """The same as a file, in the JSON form of YAML."""
        write_text(path, json.dumps(self._as_demes(source_size, split), indent=2, ensure_ascii=False) + "\n")

    def _as_demes(self, source_size: float, split: float | None) -> dict[str, Any]:
        if split is None:
            split = max(round(-2 * source_size * math.log1p(-self._divergence)), len(self._mean.sizes) + 1)
        return as_demes(self._mean, self._names, source_size=source_size, split=split)

    def plot(self) -> Figure:
        return plots.populations.history(self.bands)

    def __repr__(self) -> str:
        medians = self.bands.pivot_table("median", self.bands.columns[2], ["quantity", "source"], sort=False)
        return f"Posterior medians by generation\n{medians.to_string(float_format='%.3f')}"


def infer_history(table: ReferenceTable, posterior: Posterior) -> InferredHistory:
    """Turn each of the posterior's samples into a history, and summarise those by generation."""
    scenario, samples, weights = (
        table.scenario(posterior.scenario),
        posterior.samples,
        posterior.weights.to_numpy()[:, 0],
    )
    if scenario.mating or posterior.method == "forest":
        samples, weights = joint_draws(table, posterior, _POPULATIONS), np.ones(_POPULATIONS)
    histories = scenario.histories(samples)
    ancestry = histories.ancestry()
    if scenario.mating:  # some have more children than others, so ancestry is not conserved
        tracts = table.origin.data.tracts
        crossovers = Crossovers(tracts.centimorgans, table.origin.seed) if tracts else None
        ancestry[:] = [mean_ancestry(histories[row], crossovers, row) for row in range(_POPULATIONS)]
    own = 1 - histories.contributions.sum(axis=2, keepdims=True)
    quantities = {
        "contribution": np.concatenate([histories.contributions, own.clip(0)], axis=2),
        "ancestry": ancestry,
    }
    generations = np.arange(scenario.calendar.longest + 1)
    clock = {"ago": generations[::-1]} if "generations" in posterior.samples else {"generation": generations}
    frames = [
        pd.DataFrame(
            {"quantity": quantity, "source": source}
            | clock
            | dict(
                zip(
                    QUANTILE_NAMES,
                    quantiles(shares, weights, quantile_levels(), posterior.method),
                    strict=True,
                )
            )
            | {"mean": np.average(shares, axis=0, weights=weights)}
        )
        for quantity, by_source in quantities.items()
        for source, shares in zip(table.origin.data.people, np.moveaxis(by_source, 2, 0), strict=False)
    ]
    sizes, contributions = (
        np.average(part, axis=0, weights=weights) for part in (histories.sizes, histories.contributions)
    )
    mean, divergence = History(np.rint(sizes).astype(np.int64), contributions), table.origin.observed.get("Fst.s1.s2")
    names = tuple(table.origin.data.people)
    return InferredHistory(pd.concat(frames, ignore_index=True), mean, names, min(divergence or _USUAL_FST, 0.99))
