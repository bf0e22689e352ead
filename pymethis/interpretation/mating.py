"""The mating kernel that a posterior implies."""

from typing import TYPE_CHECKING

from pymethis import plots
from pymethis.errors import PymethisError
from pymethis.inference.posterior import Posterior
from pymethis.interpretation.draws import joint_draws
from pymethis.tables.table import ReferenceTable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DRAWS = 1000


def plot_mating(table: ReferenceTable, posterior: Posterior) -> Figure:
    """For each source, a couple's weight against the difference in their ancestry."""
    scenario = table.scenario(posterior.scenario)
    if scenario.mating is None:
        raise PymethisError(f"Under {scenario.name} mating is random, so there is no kernel to plot.")
    draws = scenario.completed(joint_draws(table, posterior, _DRAWS))
    return plots.mating.kernel(*scenario.mating.moments(draws, scenario.sources), scenario.sources)
