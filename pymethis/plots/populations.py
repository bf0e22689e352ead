"""Figures of the people and of their history."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from pymethis.plots.canvas import panels, styled
from pymethis.plots.colours import ADMIXED_COLOUR, GREY, source_colour


def _group_colours(groups: list[str]) -> dict[str, str]:
    """A colour for each group, given the sources and then the admixed population."""
    colours = {name: source_colour(i) for i, name in enumerate(groups[:-1])}
    return colours | {groups[-1]: ADMIXED_COLOUR}


@styled
def mds(coordinates: NDArray[np.float64], sizes: Mapping[str, int]) -> Figure:
    """People on the MDS axes. `sizes` has the sample size of each source and then of the admixed population."""
    shown = max(len(sizes) - 3, 1)  # K sources span K - 1 axes, and each panel plots a later one against the first
    figure, grid = panels(shown, 2.9, across=min(shown, 2))
    groups = np.split(coordinates, np.cumsum(list(sizes.values()))[:-1])
    for axis, axes in enumerate(grid, 1):
        marks = [
            axes.scatter(points[:, 0], points[:, axis], s=14, color=colour, alpha=0.75, linewidths=0)
            for points, colour in zip(groups, _group_colours(list(sizes)).values(), strict=True)
        ]
        axes.set(xlabel="MDS axis 1", ylabel=f"MDS axis {axis + 1}")
    labels = [f"{name} (n = {size})" for name, size in sizes.items()]
    figure.legend(marks, labels, loc="outside upper center", ncols=min(len(sizes), 4))
    return figure


@styled
def first_look(people: pd.DataFrame, components: NDArray[np.float64], is_used: pd.Series) -> Figure:
    """Principal components, the triangle of hybrids and bars of ancestry, from an `Inspection`'s table of people."""
    groups, has_triangle = people["group"].unique().tolist(), "interclass_heterozygosity" in people
    figure, (left, right, bars) = panels(3, 2.5, across=2)
    grid = figure.add_gridspec(2, 2, height_ratios=(2, 1))
    for axes, cell in ((left, grid[0, 0]), (right, grid[0, 1]), (bars, grid[1, :])):
        axes.set_subplotspec(cell)
        axes.locator_params(nbins=3)
    colours = people["group"].map(_group_colours(groups))
    shares = people[[f"ancestry.{source}" for source in groups[:-1]]].fillna(0)
    points = [(left, components[:, 0], components[:, 1])]
    if has_triangle:
        right.plot([0, 0.5, 1, 0], [0, 1, 0, 0], color=GREY, lw=1, zorder=0)
        right.set(xlabel=f"Hybrid index (ancestry from {groups[0]})", ylabel="Interclass heterozygosity")
        heights = people["interclass_heterozygosity"].where(people["group"] == groups[-1], 0)
        points.append((right, shares.iloc[:, 0].to_numpy(), heights.to_numpy(float)))
    else:
        last = components.shape[1]
        right.set(xlabel=f"PC {last - 1}", ylabel=f"PC {last}")
        points.append((right, components[:, -2], components[:, -1]))
    for axes, x, y in points:
        axes.scatter(x[is_used], y[is_used], s=14, c=colours[is_used], alpha=0.75, linewidths=0)
        axes.scatter(x[~is_used], y[~is_used], s=22, c=colours[~is_used], marker="x", linewidths=1)
    left.set(xlabel="PC 1", ylabel="PC 2")
    numbers = pd.factorize(people["group"])[0]
    tops = shares.to_numpy()[np.lexsort((-shares.iloc[:, 0], numbers))].cumsum(axis=1)
    for source in reversed(range(tops.shape[1])):
        bars.stairs(tops[:, source], fill=True, color=source_colour(source))
    ends = np.bincount(numbers).cumsum()
    bars.vlines(ends[:-1], 0, 1, color="white", lw=2)
    bars.set_xticks(ends - np.diff(ends, prepend=0) / 2, groups)
    bars.set(xlim=(0, ends[-1]), ylim=(0, 1), ylabel="Ancestry")
    marks = [Line2D([], [], ls="", marker="o", color=colour) for colour in _group_colours(groups).values()]
    marks += [Line2D([], [], ls="", marker="x", color="black")]
    figure.legend(marks, [*groups, "dropped"], loc="outside upper center", ncols=min(len(marks), 6))
    return figure


@styled
def history(bands: pd.DataFrame, founding: pd.DataFrame) -> Figure:
    """The posterior contributions and ancestry proportions through time, from the frames of an `InferredHistory`."""
    is_dated = "ago" in bands
    clock = "ago" if is_dated else "generation"
    groups = list(bands.loc[bands["quantity"] == "contribution", "source"].unique())
    colours, last = _group_colours(groups), len(groups)
    has_arrivals = bool((bands["quantity"] == "arrived").any())
    figure, grid = panels(last + 1 + has_arrivals + 2 * is_dated, 2.1, across=2)
    for (quantity, source), band in bands.groupby(["quantity", "source"], sort=False):
        axes = grid[groups.index(source) if quantity == "contribution" else last + (quantity == "arrived")]
        if quantity == "contribution" and not is_dated:  # the founding is an event of its own, not the curve's start
            _interval(axes, 0, band.iloc[0], colours[source])
            band = band.iloc[1:]
        axes.fill_between(band[clock], band["lower"], band["upper"], color=colours[source], alpha=0.25, lw=0)
        axes.plot(band[clock], band["median"], color=colours[source], lw=1.5)
        axes.plot(band[clock], band["mean"], color=colours[source], lw=0.9, ls="--")
        if quantity == "contribution":
            top = min(1.1 * band[["upper", "mean"]].max(axis=None), 1) if is_dated else 1
            axes.set(title=f"Parents from {source}", ylabel="Share of parents", ylim=(0, top or 1))
    grid[last].set(title=f"Ancestry of {groups[-1]}", ylabel="Share of the genome", ylim=(0, 1))
    grid[last].legend(grid[last].get_lines()[::2], groups[:-1], loc="best", ncols=len(groups) - 1)
    if has_arrivals:
        grid[last + 1].set(title="Today's ancestry that had arrived", ylabel="Share of today's genomes", ylim=(0, None))
    if is_dated:
        ancestry = bands[(bands["quantity"] == "ancestry") & (bands["source"] == groups[0])]
        grid[-2].plot(ancestry["ago"], ancestry["founded"], color=ADMIXED_COLOUR, lw=1.5, clip_on=False)
        grid[-2].set(title=f"Whether {groups[-1]} was founded yet", ylabel="Posterior probability", ylim=(0, 1))
        for place, (source, shares) in enumerate(founding.iterrows()):
            _interval(grid[-1], place, shares, colours[source])
        grid[-1].set_xticks(range(len(founding)), founding.index)
        grid[-1].set(title="The founders", ylabel="Share of founders", xlim=(-0.5, len(founding) - 0.5), ylim=(0, 1))
    for axes in grid[: len(grid) - is_dated]:
        axes.set_xlabel("Generations before the sample" if is_dated else "Generation since the founding")
        axes.xaxis.set_inverted(is_dated)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    return figure


def _interval(axes: Axes, place: float, summary: pd.Series, colour: str) -> None:
    axes.vlines(place, summary["lower"], summary["upper"], color=colour, alpha=0.25, lw=6)
    axes.plot(place, summary["median"], "o", color=colour, ms=3.5, clip_on=False)


@styled
def draws(scenarios: Mapping[str, tuple[NDArray[Any], ...]], sources: Sequence[str]) -> Figure:
    """Histories drawn from the priors, in a row of panels for each scenario.

    Each scenario has four arrays, whose first axes are draw and generation: the generations before the sample (NaN
    before the founding), the contributions, the ancestry proportions and the sizes.
    """
    colours, across = list(_group_colours([*sources, ""]).values()), len(sources) + 2
    figure, grid = panels(across * len(scenarios), 1.35, across=across)
    for row, (name, (ago, contributions, ancestry, sizes)) in enumerate(scenarios.items()):
        *by_source, of_ancestry, of_size = line = grid[row * across : (row + 1) * across]
        style: dict[str, Any] = {"lw": 0.7, "alpha": min(max(6 / len(ago), 0.1), 1)}
        founding = np.isnan(ago).sum(axis=1)
        later = np.where(np.arange(ago.shape[1]) > founding[:, None], ago, np.nan)
        for source, (axes, colour) in enumerate(zip(by_source, colours, strict=False)):
            shares = contributions[:, :, source]
            axes.plot(later.T, shares.T, color=colour, **style)
            axes.plot(np.nanmax(ago, axis=1), shares[:, 0], "o", color=colour, ms=2, alpha=0.6, mew=0, clip_on=False)
            of_ancestry.plot(ago.T, ancestry[:, :, source].T, color=colour, **style)
        of_size.plot(ago.T, sizes.T, color=ADMIXED_COLOUR, **style)
        titles = [*(f"Parents from {source}" for source in sources), "Ancestry", "Size"]
        for axes, title in zip(line, titles, strict=True):
            axes.set(xlim=(ago.shape[1] - 1, 0), ylim=(0, None if axes is of_size else 1), title=title * (row == 0))
            axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
        line[0].set_ylabel(name)
    figure.supxlabel("Generations before the sample", fontsize="medium")
    return figure
