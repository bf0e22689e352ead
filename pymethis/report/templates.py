"""Fills a template in, as one HTML file that needs nothing else."""

import base64
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from pymethis.plots.canvas import figure_bytes


def render(template: str, **values: Any) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"svg": _svg_address, "count": "{:,}".format, "percent": "{:.1%}".format, "number": number}
    return templates.get_template(template).render(values)


def number(value: float) -> str:
    if value != value:
        return ""
    if value % 1 == 0 or abs(value) >= 100:
        return f"{value:,.0f}"
    return f"{value:.3f}" if abs(value) >= 0.01 else f"{value:.2g}"


def _svg_address(figure: Figure) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(figure_bytes(figure, "svg")).decode()
