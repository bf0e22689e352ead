"""One person's painted chromosomes, as SVG. Loading matplotlib would take longer than painting a small sample."""

from collections.abc import Sequence
from html import escape

import numpy as np
from numpy.typing import NDArray

from pymethis.plots.colours import source_colour

_WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM = 520, 60, 90, 24, 36  # in points
_ROW, _BAR = 18, 6.5


def karyogram(
    rows: NDArray[np.intp],
    megabases: NDArray[np.float64],
    origins: NDArray[np.int8],
    chromosomes: Sequence[str],
    sources: Sequence[str],
    title: str,
) -> str:
    """Each tract has a row, which is 2 * chromosome + haplotype; a start and an end in `megabases`; and a source."""
    longest = max(megabases.max(), 1e-6)
    scale, axis = (_WIDTH - _LEFT - _RIGHT) / longest, _TOP + _ROW * max(len(chromosomes), len(sources))
    tops, edges = _TOP + rows // 2 * _ROW + rows % 2 * (_BAR + 1), _LEFT + scale * megabases
    parts = [_text(_LEFT, 14, title, "start")]
    for number, source in enumerate(sources):
        own = zip(tops[origins == number].tolist(), edges[origins == number].tolist(), strict=True)
        key = f"M{_WIDTH - _RIGHT + 12} {_TOP + _ROW * number + 2}h10v10h-10z"
        bars = "".join(f"M{start:.2f} {top}H{end:.2f}v{_BAR}H{start:.2f}z" for top, (start, end) in own)
        parts += [f'<path fill="{source_colour(number)}" d="{key}{bars}"/>']
        parts += [_text(_WIDTH - _RIGHT + 26, _TOP + _ROW * number + 10, source, "start")]
    parts += [_text(_LEFT - 5, _TOP + _ROW * number + 10, name, "end") for number, name in enumerate(chromosomes)]
    power = 10 ** np.floor(np.log10(longest / 8))
    ticks = np.arange(0, longest, next(step * power for step in (1, 2, 5, 10) if longest <= 8 * step * power))
    marks = "".join(f"M{_LEFT + scale * tick:.2f} {axis}v3" for tick in ticks)
    parts += [f'<path stroke="black" stroke-width="0.7" d="M{_LEFT} {axis}H{_WIDTH - _RIGHT}{marks}"/>']
    parts += [_text(_LEFT + scale * tick, axis + 13, f"{tick:g}", "middle") for tick in ticks]
    parts += [_text((_LEFT + _WIDTH - _RIGHT) / 2, axis + 28, "Position (Mb)", "middle")]
    size = f'width="{_WIDTH}pt" height="{axis + _BOTTOM}pt" viewBox="0 0 {_WIDTH} {axis + _BOTTOM}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="9">'
    return "\n".join([opening, *parts, "</svg>\n"])


def _text(x: float, y: float, text: str, anchor: str) -> str:
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'
