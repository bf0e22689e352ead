"""Figures of dates and of local ancestry."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter
from numpy.typing import NDArray

from pymethis.plots.canvas import panels, styled
from pymethis.plots.colours import ADMIXED_COLOUR, GREY, source_colour

_DEEPEST_FALL = 30  # how far below its maximum the log-likelihood is shown
_DASHES = ("-", "--", ":")  # for the pulses of one source
_LAYERS = 12  # rows of pixels in a sample's bar


@styled
def dates(
    pulses: pd.DataFrame, profiles: pd.DataFrame, replicates: NDArray[np.float64], sources: Sequence[str]
) -> Figure:
    """The profile of the log-likelihood along each pulse's time, and a panel of any bootstrap replicates.

    `replicates` is (replicates, 2, pulses): the times, and then the ancestry proportions.
    """
    figure, grid = panels(1 + bool(len(replicates)), 2.4, across=1 + bool(len(replicates)))
    for pulse, profile in profiles.groupby("pulse"):
        colour = source_colour(sources.index(pulses["source"][pulse]))
        earlier = (pulses["source"][1:pulse] == pulses["source"][pulse]).sum()
        style, label = _DASHES[earlier % len(_DASHES)], f"Pulse {pulse}: {pulses['source'][pulse]}"
        grid[0].plot(profile["time"], profile["log_likelihood"], style, color=colour, label=label)
        for axes in grid[1:]:
            axes.scatter(replicates[:, 0, pulse], replicates[:, 1, pulse], s=8, color=colour, alpha=0.5, linewidths=0)
            axes.plot(pulses["time"][pulse], pulses["share"][pulse], "k+", ms=9)
            axes.set(ylabel="Share of today's ancestry", title="Bootstrap replicates")
    shown = profiles.loc[profiles["log_likelihood"] > -_DEEPEST_FALL, "time"]
    grid[0].set(
        ylabel="Log-likelihood less its maximum", ylim=(-_DEEPEST_FALL, 1), title="Each time, with the rest held"
    )
    for axes in grid:
        axes.set(
            xscale="log", xlabel="Generations ago", xlim=(shown.min() / 1.5, shown.max() * 1.5) if len(shown) else None
        )
        span = shown.max() / shown.min()
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5, 7) if span < 10 else (1, 3) if span < 300 else (1,)))
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
    if len(profiles):
        figure.legend(*grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


@styled
def decay(curves: pd.DataFrame, sources: Sequence[str]) -> Figure:
    """A panel for each source in the table of `LinkageDecay.curves`, which may have an `expected` column too."""
    groups = list(curves.groupby("source", sort=False))
    figure, grid = panels(len(groups), 2.6, across=min(len(groups), 3))
    for axes, (source, own) in zip(grid, groups, strict=True):
        colour = source_colour(sources.index(str(source)))
        axes.axhline(0, color=GREY, linewidth=0.7)
        axes.plot(own["cM"], own["covariance"], "o", color=colour, markersize=3, label="Observed")
        axes.plot(own["cM"], own["fitted"], color="black", linewidth=1, label="Fitted to these points")
        if "expected" in own:
            axes.plot(own["cM"], own["expected"], "--", color=ADMIXED_COLOUR, label="Expected from the dated pulses")
        axes.set(xscale="log", xlabel="Distance (cM)", title=f"{source} against the earlier sources")
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    grid[0].set_ylabel("Covariance of ancestry")
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


@styled
def painted(
    shares: Mapping[str, NDArray[Any]], samples: Sequence[str], sources: Sequence[str], centimorgans: float
) -> Figure:
    """Local ancestry along the genome, as a bar for each sample in which the sources' proportions are stacked.

    `shares` has (samples, pixels, sources) proportions by chromosome. `centimorgans` scales the axis if there is one
    chromosome.
    """
    figure, (axes,) = panels(1, 0.9 + min(0.25 * len(samples), 1 + 0.085 * len(samples)), across=1)
    palette = np.array([*(to_rgb(source_colour(number)) for number in range(len(sources))), (1, 1, 1)])
    heights = (np.arange(_LAYERS) + 0.5) / _LAYERS
    strips = [
        np.pad(
            (part.cumsum(axis=2)[:, None, :, :-1] < heights[:, None, None]).sum(axis=3),
            ((0, 0), (1, 1), (0, 4)),
            constant_values=-1,
        )
        for part in shares.values()
    ]
    image, ends = np.concatenate(strips, axis=2), np.cumsum([strip.shape[2] for strip in strips])
    width = centimorgans if len(shares) == 1 else ends[-1]
    axes.imshow(
        palette[image.reshape(-1, ends[-1])], aspect="auto", interpolation="none", extent=(0, width, len(samples), 0)
    )
    axes.set_yticks(np.arange(len(samples)) + 0.5, samples, size=8 if len(samples) < 15 else 5.5)
    if len(shares) > 1:
        axes.set_xticks(ends - np.diff(ends, prepend=0) / 2, list(shares), size=8 if len(shares) < 24 else 5)
    axes.set(xlabel="Chromosome" if len(shares) > 1 else f"cM along chromosome {next(iter(shares))}")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    figure.legend([Patch(color=tuple(colour)) for colour in palette[:-1]], sources, loc="outside upper center", ncols=6)
    return figure
