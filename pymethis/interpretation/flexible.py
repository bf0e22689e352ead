"""The flexible model, which a study without scenarios fits, and what its posterior says in plain statements."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pymethis.evidence.cohort import Cohort
from pymethis.evidence.designs import males_of
from pymethis.inference.posterior import Posterior
from pymethis.interpretation.predictive import joint_draws
from pymethis.model.arrivals import Arrivals
from pymethis.model.priors import LogUniform, Uniform, ZeroOrUniform
from pymethis.model.scenario import Scenario
from pymethis.pedigree.ancestors import size_needed
from pymethis.tables.table import ReferenceTable

FLEXIBLE = "flexible"
SEVERAL, ONGOING, SEX_BIASED, STRUCTURED = "more than one pulse", "still going on", "biased by sex", "structured sample"

_OLDEST, _OLDEST_WITHOUT_LINKAGE = 200, 60
_SIZES = (300, 10_000)
_MOST_STRUCTURE = 0.6
_ANCESTRY_REACH = 0.2  # with three sources or more, around the data's; the whole simplex would be screened too slowly
_DRAWS = 4000
# What each statement takes: of today's ancestry; of a generation's parents; of a female share from 0.5; of `structure`.
_LEAST_LATE, _LEAST_FLOW, _LEAST_BIAS, _LEAST_STRUCTURE = 0.05, 0.003, 0.1, 0.05
_DISTINCTLY_LATER = 0.75  # of the founding's age; anything older is part of a founding that took some time
_RECENT = 3  # generations
_OLD_END = 0.75  # of the oldest founding allowed


def flexible_scenario(sources: Sequence[str], shared: Mapping[str, Any], cohort: Cohort | None = None) -> Scenario:
    """The flexible model, with priors that suit the `cohort`. `shared` has any fields that the study sets itself."""
    oldest, (smallest, largest), founding = _OLDEST, _SIZES, {}
    if cohort:
        designs = [part.simulation_design() for part in cohort.parts]
        oldest = _OLDEST_WITHOUT_LINKAGE if any(design.needs_whole_pedigree for design in designs) else _OLDEST
        smallest = max(smallest, size_needed(len(males_of(designs)), like_methis=False))
        if len(sources) > 2 and (shares := cohort.all_ancestry()):
            lows, highs = np.subtract(shares, _ANCESTRY_REACH), np.add(shares, _ANCESTRY_REACH)
            if unsampled := cohort.unsampled:
                ends = [unsampled.ancestry_given(share) for share in unsampled.share_range]
                lows, highs = np.min(ends, axis=0) - _ANCESTRY_REACH / 2, np.max(ends, axis=0) + _ANCESTRY_REACH / 2
            founding = {
                source: Uniform(round(max(low, 0), 2), round(min(high, 1), 2))
                for source, low, high in zip(sources, lows.tolist(), highs.tolist(), strict=True)
                if source != sources[int(np.argmax(shares))]
            }
    usual = {
        "generations": LogUniform(1, oldest),
        "size": LogUniform(smallest, max(largest, 4 * smallest)),
        "founding": founding,
        "structure": ZeroOrUniform(0, _MOST_STRUCTURE),
    }
    return Scenario(name=FLEXIBLE, sources=tuple(sources), arrivals=Arrivals(), **usual | dict(shared))


@dataclass(frozen=True, eq=False, repr=False)
class Statements:
    """What the posterior of the flexible model says in plain words. docs/flexible.md defines each statement.

    Attributes:
        probabilities: For each statement, its posterior `probability`, and the `prior` one that it had before the data.
        horizon: How many generations back the data see. If they date the founding, it is the oldest date that they
            allow; and if not, the most recent.
        dates_founding: Whether the data bound the founding's date from above.
    """

    probabilities: pd.DataFrame
    horizon: int
    dates_founding: bool

    def to_dict(self) -> dict[str, Any]:
        """Its entry `flexible` in results.json."""
        found = {"statements": self.probabilities.to_dict("index")}
        return found | {"horizon": self.horizon, "dates_founding": self.dates_founding}

    def __repr__(self) -> str:
        reach = "see back to the founding, at most" if self.dates_founding else "cannot see further back than about"
        table = self.probabilities.to_string(float_format="%.2f")
        return f"{table}\nThe data {reach} {self.horizon} generations ago."


def statements_of(table: ReferenceTable, posterior: Posterior) -> Statements:
    """The statements of a posterior of a scenario that has `arrivals`."""
    scenario, draws = table.scenario(posterior.scenario), joint_draws(table, posterior, _DRAWS)
    chances = {
        "probability": truth_of(scenario, draws).mean(),
        "prior": truth_of(scenario, posterior.prior[:_DRAWS]).mean(),
    }
    lower = upper = scenario.calendar.longest
    if "generations" in draws:
        lower, upper = posterior.to_frame().loc["generations", ["lower", "upper"]]
    is_dated = bool(upper < _OLD_END * scenario.calendar.longest or "generations" not in draws)
    return Statements(pd.DataFrame(chances).rename_axis("statement"), int(upper if is_dated else lower), is_dated)


def truth_of(scenario: Scenario, draws: pd.DataFrame) -> pd.DataFrame:
    """Whether each statement that the scenario leaves open is true of each draw."""
    histories, founded = scenario.histories(draws), scenario.completed(draws)["generations"]
    age = np.arange(scenario.calendar.longest, -1, -1) / founded[:, None]
    arrived, flows = histories.arrivals(), histories.contributions.sum(axis=2) * (age < 1)
    found = {
        SEVERAL: (arrived.sum(axis=2) * (age <= _DISTINCTLY_LATER)).sum(axis=1) >= _LEAST_LATE,
        ONGOING: flows[:, -_RECENT:].mean(axis=1) >= _LEAST_FLOW,
    }
    if (excess := histories.female_excess) is not None:
        leanings = (arrived * excess / np.maximum(2 * histories.contributions, 1e-12)).sum(axis=1)
        ancestry = arrived.sum(axis=1)
        found[SEX_BIASED] = ((np.abs(leanings) >= _LEAST_BIAS * ancestry) & (ancestry >= _LEAST_LATE)).any(axis=1)
    if histories.structure is not None:
        found[STRUCTURED] = histories.structure >= _LEAST_STRUCTURE
    return pd.DataFrame(found)
