"""Figures, drawn from plain frames. None touches pyplot's state or needs a display."""

import functools
import io
import math
from collections.abc import Callable, Mapping
from typing import ParamSpec

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from pymethis.model.priors import Parameter

Arguments = ParamSpec("Arguments")

# Okabe and Ito's colours, which stay apart under colour blindness.
_SOURCE_COLOURS = ("#D55E00", "#0072B2", "#CC79A7", "#E69F00", "#56B4E9")
_ADMIXED_COLOUR, _ACCENT, _GREY = "#009E73", "#1F4E79", "#B8BEC6"
_WIDTH = 7.2  # inches: a journal's full page width
_PANELS_ACROSS = 4
_STYLE = {
    "font.size": 8.5,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.7,
    "legend.frameon": False,
    "text.parse_math": False,  # a $ in a name is a $
}


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        """Lets a notebook show the figure without pyplot."""
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=130)
        return buffer.getvalue()


def _styled(draw: Callable[Arguments, Figure]) -> Callable[Arguments, Figure]:
    @functools.wraps(draw)
    def styled(*arguments: Arguments.args, **options: Arguments.kwargs) -> Figure:
        with mpl.rc_context(_STYLE):  # type: ignore[arg-type]
            figure = draw(*arguments, **options)
            figure.draw_without_rendering()  # ticks are made late, and must get the style too
        return figure

    return styled


def _panels(count: int, height: float, *, across: int = _PANELS_ACROSS) -> tuple[Figure, list[Axes]]:
    down = math.ceil(count / across)
    figure = _Figure((_WIDTH, height * down + 0.25), layout=ConstrainedLayoutEngine(hspace=0.06))
    return figure, [figure.add_subplot(down, across, number + 1) for number in range(count)]


def _group_colours(groups: list[str]) -> dict[str, str]:
    colours = {name: _SOURCE_COLOURS[i % len(_SOURCE_COLOURS)] for i, name in enumerate(groups[:-1])}
    return colours | {groups[-1]: _ADMIXED_COLOUR}


@_styled
def mds(coordinates: NDArray[np.float64], sizes: Mapping[str, int]) -> Figure:
    """People on two MDS axes. `sizes` gives the sources and then the admixed population, in order."""
    figure, (axes,) = _panels(1, 2.9, across=1)
    groups = np.split(coordinates, np.cumsum(list(sizes.values()))[:-1])
    marks = [
        axes.scatter(*points.T, s=14, color=colour, alpha=0.75, linewidths=0)
        for points, colour in zip(groups, _group_colours(list(sizes)).values(), strict=True)
    ]
    axes.set(xlabel="MDS axis 1", ylabel="MDS axis 2")
    labels = [f"{name} (n = {size})" for name, size in sizes.items()]
    figure.legend(marks, labels, loc="outside upper center", ncols=len(sizes))
    return figure


@_styled
def votes(shares: pd.Series, best: str) -> Figure:
    ordered = shares.sort_values(kind="stable")
    figure, (axes,) = _panels(1, 0.4 + 0.22 * len(ordered), across=1)
    colours = [_ACCENT if name == best else _GREY for name in ordered.index]
    bars = axes.barh(range(len(ordered)), ordered, color=colours, tick_label=ordered.index)
    axes.bar_label(bars, [f"{share:.1%}" for share in ordered], padding=3)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set(xlabel="Share of the forest's votes", xlim=(0, ordered.max() * 1.12))
    axes.tick_params(axis="y", length=0)
    return figure


@_styled
def confusion(counts: pd.DataFrame) -> Figure:
    shares = counts.div(counts.sum(axis=1), axis=0).to_numpy()
    figure, (axes,) = _panels(1, 1.3 + 0.3 * len(counts), across=1)
    mesh = axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1, edgecolors="white", linewidth=1)
    for (row, column), share in np.ndenumerate(shares):
        colour = "white" if share > 0.5 else "black" if share >= 0.01 else "#888888"
        axes.text(
            column + 0.5, row + 0.5, f"{100 * share:.1f}", ha="center", va="center", color=colour, size=8
        )
    centres = np.arange(len(counts)) + 0.5
    axes.set_xticks(centres, counts.columns, rotation=35, ha="right", rotation_mode="anchor")
    axes.set_yticks(centres, counts.index)
    axes.set(xlabel="Chosen scenario", ylabel="True scenario", ylim=(len(counts), 0))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    figure.colorbar(mesh, format=PercentFormatter(1), aspect=30, pad=0.02).outline.set_visible(False)  # type: ignore[operator]
    return figure


def _density(
    values: pd.Series, weights: NDArray[np.float64], edges: NDArray[np.float64]
) -> NDArray[np.float64]:
    """A kernel density that is reflected at the prior's bounds, so none of it falls outside them."""
    heights, _ = np.histogram(values, edges, weights=weights, density=True)
    spread = min(values.std(), (values.quantile(0.75) - values.quantile(0.25)) / 1.34)
    bandwidth = 0.9 * spread * min(len(values), 2000) ** -0.2
    return gaussian_filter1d(heights, max(bandwidth / (edges[1] - edges[0]), 1), mode="reflect")


@_styled
def posteriors(
    samples: pd.DataFrame,
    weights: NDArray[np.float64],
    prior: pd.DataFrame,
    summary: pd.DataFrame,
    parameters: Mapping[str, Parameter],
) -> Figure:
    figure, panels = _panels(len(parameters), 1.65)
    for axes, (name, known) in zip(panels, parameters.items(), strict=True):
        low, high = min(prior[name].min(), samples[name].min()), max(prior[name].max(), samples[name].max())
        if known.integer and high - low <= 60:
            edges = np.arange(low - 0.5, high + 1)
            axes.hist(prior[name], edges.tolist(), density=True, color=_GREY, alpha=0.6)
            axes.hist(
                samples[name],
                edges.tolist(),
                weights=weights,
                density=True,
                color=_ACCENT,
                histtype="step",
                lw=1.4,
            )
            axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        else:
            edges = np.linspace(low, high, 401)
            centres = (edges[1:] + edges[:-1]) / 2
            axes.fill_between(
                centres, _density(prior[name], np.ones(len(prior)), edges), color=_GREY, alpha=0.6, lw=0
            )
            axes.plot(centres, _density(samples[name], weights, edges), color=_ACCENT, lw=1.4)
            axes.xaxis.set_major_locator(MaxNLocator(4))
        top = axes.get_ylim()[1]
        median, lower, upper = summary.loc[name, ["median", "lower", "upper"]]
        axes.plot([lower, upper], [top * 1.03] * 2, color="black", lw=1)
        axes.plot(median, top * 1.03, "o", color="black", ms=3)
        axes.set(title=name, yticks=[], ylim=(0, top * 1.08), xlim=(edges[0], edges[-1]))
        axes.spines["left"].set_visible(False)
    keys = [
        Patch(color=_GREY, alpha=0.6),
        Line2D([], [], color=_ACCENT),
        Line2D([], [], color="black", marker="o", ms=3, lw=1),
    ]
    figure.legend(
        keys, ["Prior", "Posterior", "Median and 95% interval"], loc="outside upper center", ncols=3
    )
    return figure


@_styled
def recovery(truth: pd.DataFrame, estimates: pd.DataFrame, errors: pd.Series) -> Figure:
    figure, panels = _panels(truth.shape[1], 1.8)
    for axes, name in zip(panels, truth, strict=True):
        limits = (truth[name].min(), truth[name].max())
        axes.plot(limits, limits, color=_GREY, lw=1, zorder=0)
        axes.scatter(truth[name], estimates[name], s=7, color=_ACCENT, alpha=0.6, linewidths=0)
        axes.set_title(f"{name}\nerror {errors[name]:.2f}")
        axes.locator_params(nbins=4)
    figure.supxlabel("True value", size=8.5)
    figure.supylabel("Posterior median", size=8.5)
    return figure


@_styled
def history(bands: pd.DataFrame) -> Figure:
    """`bands` has the columns quantity, source, generation, median, lower, upper and mean."""
    groups = list(bands.loc[bands["quantity"] == "contribution", "source"].unique())
    colours = _group_colours(groups)
    figure, panels = _panels(len(groups) + 1, 2.1, across=2)
    for (quantity, source), band in bands.groupby(["quantity", "source"], sort=False):
        axes = panels[groups.index(source) if quantity == "contribution" else -1]
        if quantity == "contribution":  # the founding is an event of its own, not the start of the curve
            founding, band = band.iloc[0], band.iloc[1:]
            axes.vlines(0, founding["lower"], founding["upper"], color=colours[source], alpha=0.25, lw=6)
            axes.plot(0, founding["median"], "o", color=colours[source], ms=3.5, clip_on=False)
            axes.set(title=f"Parents from {source}", ylabel="Share of parents")
        axes.fill_between(
            band["generation"], band["lower"], band["upper"], color=colours[source], alpha=0.25, lw=0
        )
        axes.plot(band["generation"], band["median"], color=colours[source], lw=1.5)
        axes.plot(band["generation"], band["mean"], color=colours[source], lw=0.9, ls="--")
    panels[-1].set(title=f"Ancestry of {groups[-1]}", ylabel="Share of the genome")
    panels[-1].legend(panels[-1].get_lines()[::2], groups[:-1], loc="best", ncols=len(groups) - 1)
    for axes in panels:
        axes.set(xlabel="Generation since the founding", ylim=(0, 1))
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    return figure
