"""Figures that compare the data with the simulations."""

import numpy as np
import pandas as pd
import scipy
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from pymethis.plots.canvas import class_colours, panels, styled
from pymethis.plots.colours import GREY, MARK

_ENVELOPE = 0.95


@styled
def statistics(simulated: pd.DataFrame, observed: pd.Series) -> Figure:
    """A histogram of each simulated statistic, with a line at the observed value."""
    figure, grid = panels(len(observed), 1.15, across=5)
    for axes, name in zip(grid, observed.index, strict=True):
        low, high = simulated[name].quantile([0.002, 0.998])
        low, high = min(low, observed[name]), max(high, observed[name])
        heights, edges = np.histogram(simulated[name], 40, (low, max(high, low + 1e-9 * (1 + abs(low)))))
        axes.stairs(heights, edges, fill=True, color=GREY)
        axes.axvline(observed[name], color=MARK, lw=1.2)
        axes.set_title(name, size=7.5)
        axes.set_yticks([])
        axes.tick_params(labelsize=6.5)
        axes.ticklabel_format(axis="x", scilimits=(-3, 4), useOffset=False)
        axes.xaxis.get_offset_text().set_fontsize(6.5)
        axes.xaxis.set_major_locator(MaxNLocator(3))
        axes.spines["left"].set_visible(False)
    figure.legend(
        [Patch(color=GREY), Line2D([], [], color=MARK)],
        ["Simulated", "Observed"],
        loc="outside upper center",
        ncols=2,
    )
    return figure


@styled
def principal_components(simulated: pd.DataFrame, observed: pd.Series, variance: pd.Series) -> Figure:
    """For each pair of components, the observed point and a contour around 95% of each scenario's simulations."""
    names, scenarios = list(observed.index), simulated.index.unique()
    pairs = [names[min(first, len(names) - 2) :][:2] for first in range(0, len(names), 2)]
    figure, grid = panels(len(pairs), 3.5, across=2)
    colours = class_colours(len(scenarios))
    for axes, pair in zip(grid, pairs, strict=True):
        ends = simulated[pair].quantile([0.002, 0.998]).to_numpy()
        limits = (ends + np.outer([-0.15, 0.15], ends[1] - ends[0])).T
        for scenario, colour in zip(scenarios, colours, strict=True):
            points = simulated.loc[[scenario], pair].to_numpy()
            counts, x, y = np.histogram2d(points[:, 0], points[:, 1], bins=120, range=limits)
            density = scipy.ndimage.gaussian_filter(counts, 12 * len(points) ** (-1 / 6))
            level = np.quantile(density, 1 - _ENVELOPE, weights=counts, method="inverted_cdf")
            axes.contour((x[1:] + x[:-1]) / 2, (y[1:] + y[:-1]) / 2, density.T, [level], colors=[colour], linewidths=1)
        (mark,) = axes.plot(*observed[pair], "*", color="black", ms=11)
        axes.set(xlabel=f"{pair[0]} ({variance[pair[0]]:.0%})", ylabel=f"{pair[1]} ({variance[pair[1]]:.0%})")
    keys = [*(Line2D([], [], color=colour) for colour in colours), mark]
    figure.legend(keys, [*scenarios, "Observed"], loc="outside lower center", ncols=5)
    return figure


@styled
def goodness_of_fit(null: NDArray[np.float64], distance: float, p_value: float) -> Figure:
    """A histogram of the test's `null` distances, with a line at the observed `distance`."""
    figure, (axes,) = panels(1, 2.2, across=1)
    axes.hist(
        np.minimum(null, max(np.quantile(null, 0.99), 1.1 * distance)),
        50,
        color=GREY,
        label="Left-out simulations",
    )
    axes.axvline(distance, color=MARK, label=f"Observed (p = {p_value:.3f})")
    axes.set(xlabel="Mean distance to the nearest simulations", ylabel="Count")
    axes.legend()
    return figure
