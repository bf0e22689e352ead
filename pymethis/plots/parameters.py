"""Figures of what a posterior says: parameters and their accuracy, the mating kernel and tract lengths."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import scipy
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from pymethis.arrays import Values
from pymethis.model.priors import Parameter
from pymethis.plots.canvas import class_colours, panels, styled
from pymethis.plots.colours import ACCENT, GREY, source_colour

_BAND = (0.025, 0.5, 0.975)
_CURVES = 40


def _density(values: pd.Series, weights: NDArray[np.float64], edges: NDArray[np.float64]) -> NDArray[np.float64]:
    """A kernel density estimate in these bins, reflected at the outer edges so that none of it falls beyond them."""
    heights, _ = np.histogram(values, edges, weights=weights, density=True)
    spread = min(values.std(), (values.quantile(0.75) - values.quantile(0.25)) / 1.34)
    bandwidth = 0.9 * spread * min(len(values), 2000) ** -0.2
    return scipy.ndimage.gaussian_filter1d(heights, max(bandwidth / (edges[1] - edges[0]), 1), mode="reflect")


@styled
def posteriors(
    all_samples: pd.DataFrame,
    all_weights: pd.DataFrame,
    prior: pd.DataFrame,
    summary: pd.DataFrame,
    parameters: Mapping[str, Parameter],
) -> Figure:
    """Each parameter's posterior density over its prior, with the median and the 95% interval."""
    figure, grid = panels(len(parameters), 1.65)
    for axes, (name, known) in zip(grid, parameters.items(), strict=True):
        counted = all_weights[name] > 0
        sample, weights = all_samples.loc[counted, name], all_weights.loc[counted, name].to_numpy()
        low, high = min(prior[name].min(), sample.min()), max(prior[name].max(), sample.max())
        if known.integer and high - low <= 60:
            edges = np.arange(low - 0.5, high + 1)
            axes.hist(prior[name], edges.tolist(), density=True, color=GREY, alpha=0.6)
            axes.hist(
                sample,
                edges.tolist(),
                weights=weights,
                density=True,
                color=ACCENT,
                histtype="step",
                lw=1.4,
            )
            axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        else:
            edges = np.linspace(low, high, 401)
            centres = (edges[1:] + edges[:-1]) / 2
            axes.fill_between(centres, _density(prior[name], np.ones(len(prior)), edges), color=GREY, alpha=0.6, lw=0)
            axes.plot(centres, _density(sample, weights, edges), color=ACCENT, lw=1.4)
            axes.xaxis.set_major_locator(MaxNLocator(4))
        top = axes.get_ylim()[1]
        median, lower, upper = summary.loc[name, ["median", "lower", "upper"]]
        axes.plot([lower, upper], [top * 1.03] * 2, color="black", lw=1)
        axes.plot(median, top * 1.03, "o", color="black", ms=3)
        axes.set(title=name, yticks=[], ylim=(0, top * 1.08), xlim=(edges[0], edges[-1]))
        axes.spines["left"].set_visible(False)
    keys = [
        Patch(color=GREY, alpha=0.6),
        Line2D([], [], color=ACCENT),
        Line2D([], [], color="black", marker="o", ms=3, lw=1),
    ]
    figure.legend(keys, ["Prior", "Posterior", "Median and 95% interval"], loc="outside upper center", ncols=3)
    return figure


@styled
def recovery(truth: pd.DataFrame, estimates: pd.DataFrame, errors: pd.Series) -> Figure:
    """Each parameter's cross-validated estimates against the true values."""
    figure, grid = panels(truth.shape[1], 1.8)
    for axes, name in zip(grid, truth, strict=True):
        limits = (truth[name].min(), truth[name].max())
        axes.plot(limits, limits, color=GREY, lw=1, zorder=0)
        axes.scatter(truth[name], estimates[name], s=7, color=ACCENT, alpha=0.6, linewidths=0)
        axes.set_title(f"{name}\nerror {errors[name]:.2f}")
        axes.locator_params(nbins=4)
    figure.supxlabel("True value", size=8.5)
    figure.supylabel("Posterior median", size=8.5)
    return figure


@styled
def comparison(errors: pd.DataFrame) -> Figure:
    """The error and the coverage of each method's settings. `errors` is indexed by settings and parameter."""
    settings, names = errors.index.unique("settings"), errors.index.unique("parameter")
    figure, grid = panels(2, 1.1 + 0.24 * len(settings), across=2)
    places, colours = range(len(settings)), class_colours(len(names))
    for axes, column, label in zip(grid, ["error", "coverage"], ["Error", "Coverage of the 95% interval"], strict=True):
        values = errors[column].unstack().loc[settings, names]
        marks = [
            axes.scatter(values[name], places, s=12, color=colour) for name, colour in zip(names, colours, strict=True)
        ]
        marks.append(axes.scatter(values.mean(axis=1), places, s=110, color="black", marker="|"))
        axes.set(xlabel=label, ylim=(len(settings) - 0.5, -0.5), yticks=[])
    grid[0].set_yticks(places, settings)
    grid[1].axvline(0.95, color=GREY, zorder=0)
    figure.legend(marks, [*names, "mean"], loc="outside lower center", ncols=4)
    return figure


@styled
def profiles(observed: Values, simulated: Values, edges: Values, sources: Sequence[str], unit: str) -> Figure:
    """The observed counts of tracts by length, over the median and 95% interval of the simulated counts.

    `observed` is (compartments, sources, bins), where the compartments are the autosomes and then X, if present.
    `simulated` has a further leading axis of simulations.
    """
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
    """The mating kernel along each source's ancestry, at the posterior medians and for some single draws.

    `variances` and `means` are (draws, sources).
    """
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
