"""Histories drawn from the priors, to look at before anything is simulated."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from pymethis import plots
from pymethis.errors import PymethisError
from pymethis.model.scenario import Scenario

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_DRAWS = 1000
_MOST_SCENARIOS = 30


def plot_scenarios(scenarios: Scenario | Iterable[Scenario], *, draws: int = 30, seed: int = 1) -> Figure:
    """A row of panels for each scenario: every source's contribution, the ancestry that follows, and the size."""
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
