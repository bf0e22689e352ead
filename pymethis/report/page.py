"""Renders a run's results as one HTML file that needs nothing else."""

import base64
import io
from pathlib import Path

import jinja2
import matplotlib as mpl
from matplotlib.figure import Figure

from pymethis import plots
from pymethis.report import wording
from pymethis.report.results import Results
from pymethis.statistics.summarizer import mds_coordinates


def render_report(results: Results) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "svg": _svg_address,
        "count": "{:,}".format,
        "percent": "{:.1%}".format,
        "number": wording.number,
        "describe": wording.describe,
    }
    return templates.get_template("report.html").render(
        **vars(results),
        settings=results.study.settings,
        findings=wording.findings(results),
        cautions=wording.cautions(results),
        mutation=wording.mutation(results),
        uninformed_error=wording.UNINFORMED_ERROR,
        mds=plots.populations.mds(mds_coordinates(results.data.sample), results.data.sizes),
    )


def _svg_address(figure: Figure) -> str:
    buffer = io.BytesIO()
    with mpl.rc_context({"svg.hashsalt": "pymethis"}):  # the same results give the same file
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()
