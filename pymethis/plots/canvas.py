"""The style and the layout that all figures share."""

import functools
import io
import math
from collections.abc import Callable

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

_WIDTH = 7.2  # inches: a journal's full page width
_PANELS_ACROSS = 4
_STYLE = {
    "font.size": 8.5,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.7,
    "legend.frameon": False,
    "text.parse_math": False,  # so that a $ in a name is not read as mathematics
}


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        """Lets a notebook show the figure without pyplot."""
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=130)
        return buffer.getvalue()


def styled[**Arguments](draw: Callable[Arguments, Figure]) -> Callable[Arguments, Figure]:
    """Decorate a function that makes a figure, so that it draws in the package's style."""

    @functools.wraps(draw)
    def with_style(*arguments: Arguments.args, **options: Arguments.kwargs) -> Figure:
        with mpl.rc_context(_STYLE):  # type: ignore[arg-type]
            figure = draw(*arguments, **options)
            for axes in figure.axes:  # matplotlib makes ticks lazily, so force them while the style applies
                axes.xaxis.get_major_ticks()
                axes.yaxis.get_major_ticks()
        return figure

    return with_style


def figure_bytes(figure: Figure, kind: str) -> bytes:
    """The figure as a "pdf", "svg" or "png" file. Its text stays text, and its bytes are reproducible."""
    buffer, undated = io.BytesIO(), {"pdf": {"CreationDate": None}, "svg": {"Date": None}}
    with mpl.rc_context({"svg.hashsalt": "pymethis", "svg.fonttype": "none", "pdf.fonttype": 42}):
        figure.savefig(buffer, format=kind, metadata=undated.get(kind), dpi=150 if kind == "png" else "figure")
    return buffer.getvalue()


def panels(count: int, height: float, *, across: int = _PANELS_ACROSS) -> tuple[Figure, list[Axes]]:
    """A page-wide figure and its `count` panels, in rows of `across` panels that are `height` inches high."""
    down = math.ceil(count / across)
    figure = _Figure((_WIDTH, height * down + 0.25), layout=ConstrainedLayoutEngine(hspace=0.06))
    return figure, [figure.add_subplot(down, across, number + 1) for number in range(count)]


def class_colours(count: int) -> list[tuple[float, float, float, float]]:
    palette = mpl.colormaps["tab10" if count <= 10 else "tab20"]
    return [palette(number % palette.N) for number in range(count)]
