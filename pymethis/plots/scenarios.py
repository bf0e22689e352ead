"""Figures of scenario choice."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from pymethis.plots.canvas import class_colours, panels, styled
from pymethis.plots.colours import ACCENT, GREY

_MOST_IMPORTANT = 35
_MOST_WITH_DECIMALS = 14


@styled
def shares(values: pd.Series, best: str, label: str) -> Figure:
    """A bar for each scenario's fraction of the votes or probability, with the `best` highlighted."""
    ordered = values.sort_values(kind="stable")
    figure, (axes,) = panels(1, 0.4 + 0.22 * len(ordered), across=1)
    colours = [ACCENT if name == best else GREY for name in ordered.index]
    bars = axes.barh(range(len(ordered)), ordered, color=colours, tick_label=ordered.index)
    axes.bar_label(bars, [f"{share:.1%}" for share in ordered], padding=3)
    axes.xaxis.set_major_locator(MaxNLocator(steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set(xlabel=label, xlim=(0, ordered.max() * 1.12))
    axes.tick_params(axis="y", length=0)
    return figure


@styled
def confusion(counts: pd.DataFrame) -> Figure:
    """The confusion matrix, in percentages of each true scenario's simulations."""
    rates = counts.div(counts.sum(axis=1), axis=0).to_numpy()
    figure, (axes,) = panels(1, min(1.3 + 0.3 * len(counts), 7), across=1)
    mesh = axes.pcolormesh(rates, cmap="Blues", vmin=0, vmax=1, edgecolors="white", linewidth=1)
    for (row, column), share in np.ndenumerate(rates):
        colour = "white" if share > 0.5 else "black" if share >= 0.01 else "#888888"
        text = (
            f"{100 * share:.1f}" if len(counts) <= _MOST_WITH_DECIMALS else f"{100 * share:.0f}" * int(share >= 0.005)
        )
        axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=colour, size=min(8, 180 / len(counts)))
    centres = np.arange(len(counts)) + 0.5
    axes.set_xticks(centres, counts.columns, rotation=35, ha="right", rotation_mode="anchor")
    axes.set_yticks(centres, counts.index)
    axes.set(xlabel="Chosen scenario", ylabel="True scenario", ylim=(len(counts), 0))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    figure.colorbar(mesh, format=PercentFormatter(1), aspect=30, pad=0.02).outline.set_visible(False)
    return figure


def _class_legend(figure: Figure, names: pd.Index) -> None:
    keys = [Patch(color=colour) for colour in class_colours(len(names))]
    figure.legend(keys, list(names), loc="outside lower center", ncols=min(len(names), 5))


@styled
def stacked_votes(votes: pd.DataFrame) -> Figure:
    """The scenarios' fractions of the votes, stacked in one bar for each observed row."""
    figure, (axes,) = panels(1, 3, across=1)
    edges, tops = np.arange(len(votes) + 1) - 0.5, votes.cumsum(axis=1).to_numpy().T
    for top, colour in zip(tops[::-1], class_colours(len(tops))[::-1], strict=True):
        axes.stairs(top, edges, fill=True, color=colour)
    axes.set(xlabel="Observed row", ylabel="Share of the votes", xlim=edges[[0, -1]], ylim=(0, 1))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    _class_legend(figure, votes.columns)
    return figure


@styled
def importance(decreases: pd.Series) -> Figure:
    """The forest's most important statistics. `decreases` has their decreases in Gini impurity, largest first."""
    shown = decreases[:_MOST_IMPORTANT][::-1]
    figure, (axes,) = panels(1, 0.4 + 0.15 * len(shown), across=1)
    axes.barh(range(len(shown)), shown, color=ACCENT, tick_label=shown.index)
    axes.set(xlabel="Gini decrease in a tree", ylim=(-0.7, len(shown) - 0.3))
    axes.tick_params(axis="y", length=0)
    return figure


@styled
def error_by_trees(errors: pd.Series) -> Figure:
    figure, (axes,) = panels(1, 2.2, across=1)
    axes.plot(errors.index, errors, "o-", color=ACCENT, ms=3)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlabel="Trees", ylabel="Prior error")
    return figure


@styled
def errors_by_parameter(chosen: pd.DataFrame, scenario: str) -> Figure:
    """How often each scenario is chosen for simulations of `scenario`, along each of its parameters.

    `chosen` is indexed by parameter and value, with a column of fractions for each scenario.
    """
    names = chosen.index.unique("parameter")
    figure, grid = panels(len(names), 1.9)
    for axes, name in zip(grid, names, strict=True):
        part = chosen.loc[name]
        axes.stackplot(part.index, part.T, colors=class_colours(part.shape[1]))
        axes.set(xlabel=name, ylim=(0, 1))
        axes.margins(x=0)
    figure.supylabel(f"Chosen for simulations of {scenario}", size=8.5)
    _class_legend(figure, chosen.columns)
    return figure
