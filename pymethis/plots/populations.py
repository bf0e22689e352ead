"""Figures of the people and of their history."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from pymethis.plots.canvas import (
    ADMIXED_COLOUR,
    SOURCE_COLOURS,
    panels,
    styled,
)


def _group_colours(groups: list[str]) -> dict[str, str]:
    colours = {name: SOURCE_COLOURS[i % len(SOURCE_COLOURS)] for i, name in enumerate(groups[:-1])}
    return colours | {groups[-1]: ADMIXED_COLOUR}


@styled
def mds(coordinates: NDArray[np.float64], sizes: Mapping[str, int]) -> Figure:
    """People on two MDS axes. `sizes` gives the sources and then the admixed population, in order."""
    figure, (axes,) = panels(1, 2.9, across=1)
    groups = np.split(coordinates, np.cumsum(list(sizes.values()))[:-1])
    marks = [
        axes.scatter(points[:, 0], points[:, 1], s=14, color=colour, alpha=0.75, linewidths=0)
        for points, colour in zip(groups, _group_colours(list(sizes)).values(), strict=True)
    ]
    axes.set(xlabel="MDS axis 1", ylabel="MDS axis 2")
    labels = [f"{name} (n = {size})" for name, size in sizes.items()]
    figure.legend(marks, labels, loc="outside upper center", ncols=len(sizes))
    return figure


@styled
def history(bands: pd.DataFrame) -> Figure:
    """`bands` has the columns quantity, source, generation, median, lower, upper and mean."""
    groups = list(bands.loc[bands["quantity"] == "contribution", "source"].unique())
    colours = _group_colours(groups)
    figure, grid = panels(len(groups) + 1, 2.1, across=2)
    for (quantity, source), band in bands.groupby(["quantity", "source"], sort=False):
        axes = grid[groups.index(source) if quantity == "contribution" else -1]
        if quantity == "contribution":  # the founding is an event of its own, not the start of the curve
            founding, band = band.iloc[0], band.iloc[1:]
            axes.vlines(0, founding["lower"], founding["upper"], color=colours[source], alpha=0.25, lw=6)
            axes.plot(0, founding["median"], "o", color=colours[source], ms=3.5, clip_on=False)
            axes.set(title=f"Parents from {source}", ylabel="Share of parents")
        axes.fill_between(band["generation"], band["lower"], band["upper"], color=colours[source], alpha=0.25, lw=0)
        axes.plot(band["generation"], band["median"], color=colours[source], lw=1.5)
        axes.plot(band["generation"], band["mean"], color=colours[source], lw=0.9, ls="--")
    grid[-1].set(title=f"Ancestry of {groups[-1]}", ylabel="Share of the genome")
    grid[-1].legend(grid[-1].get_lines()[::2], groups[:-1], loc="best", ncols=len(groups) - 1)
    for axes in grid:
        axes.set(xlabel="Generation since the founding", ylim=(0, 1))
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    return figure
