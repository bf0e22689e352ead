"""Figures of tract lengths and of who mates with whom."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from pymethis.arrays import Values
from pymethis.plots.canvas import GREY, panels, source_colour, styled

_BAND = (0.025, 0.5, 0.975)
_CURVES = 40


@styled
def profiles(observed: Values, simulated: Values, edges: Values, sources: Sequence[str], unit: str) -> Figure:
    """`observed` is (compartments, sources, bins), and `simulated` has many of those."""
    figure, grid = panels(observed[..., 0].size, 1.9, across=min(len(sources), 4))
    middles, bands = np.append(edges[1] / 2**0.5, edges[1:]) * 2**0.25, np.quantile(simulated, _BAND, axis=0)
    for axes, (compartment, source) in zip(grid, np.ndindex(observed.shape[:2]), strict=True):
        lower, median, upper = bands[:, compartment, source]
        axes.fill_between(middles, lower, upper, color=source_colour(source), alpha=0.25, lw=0)
        axes.plot(middles, median, color=source_colour(source), lw=1.2)
        axes.plot(middles, observed[compartment, source], "o", color="black", ms=2.5)
        axes.set(xscale="log", title=f"{sources[source]}, {('autosomes', 'X')[compartment]}", ylim=(0, None))
        axes.xaxis.set_major_formatter("{x:g}")
    figure.supxlabel(f"Length of a tract, {unit}", fontsize="medium")
    figure.supylabel("Tracts on a haplotype", fontsize="medium")
    keys = [Line2D([], [], color="black", marker="o", ms=2.5, lw=0), Patch(color=GREY)]
    figure.legend(
        keys, ["Observed", "Simulated from the posterior: median and 95%"], loc="outside upper center", ncols=2
    )
    return figure


@styled
def kernel(variances: Values, means: Values, sources: Sequence[str]) -> Figure:
    """Both are (draws, sources)."""
    figure, grid = panels(len(sources), 2.1, across=min(len(sources), 4))
    gaps = np.linspace(-1, 1, 201)[:, None]
    for source, axes in enumerate(grid):
        own = [np.append(np.median(values[:, source]), values[:_CURVES, source]) for values in (variances, means)]
        weights = np.exp(-((gaps - own[1]) ** 2) / (2 * own[0]))
        axes.plot(gaps, weights[:, 1:], color=source_colour(source), lw=0.6, alpha=0.25)
        axes.plot(gaps, weights[:, 0], color="black", lw=1.5)
        axes.axvline(0, color=GREY, lw=0.7, zorder=0)
        axes.set(title=sources[source], xlim=(-1, 1), ylim=(0, 1.03))
    figure.supxlabel("The male's ancestry less the female's", fontsize="medium")
    figure.supylabel("Relative weight", fontsize="medium")
    return figure
