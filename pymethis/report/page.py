"""The report of an analysis: one HTML file that needs nothing else, with the sections that apply."""

import base64
import inspect
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2

from pymethis import plots
from pymethis.errors import number
from pymethis.evidence.genotypes.sources.proxies import MOST_DRIFTING
from pymethis.evidence.losses import plural
from pymethis.evidence.tracts.caller_errors import as_record, record_beside
from pymethis.interpretation.mating_checks import plot_mating
from pymethis.io.callers.segments import as_bed
from pymethis.io.files import write_text, write_tsv
from pymethis.io.outputs import Outputs
from pymethis.report import wording
from pymethis.report.paper_files import PAPER_FILES, save_figures, save_tables
from pymethis.report.results import Results

if TYPE_CHECKING:
    from matplotlib.figure import Figure

REPORT_FILES = ("report.html", "results.json", "dropped.tsv", *PAPER_FILES)
PAINTING_FILES = ("tracts.bed", record_beside(Path("tracts.bed")).name)


def render_report(results: Results) -> tuple[str, dict[str, tuple[Figure, bytes]]]:
    """The page; and by the name of its file, each figure with its SVG."""
    figures = {}

    def svg_address(figure: Figure | str, file: str | None) -> str:
        if isinstance(figure, str):
            svg = figure.encode()
        else:
            svg = plots.canvas.figure_bytes(figure, "svg")
            figures[str(file)] = figure, svg
        return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"svg": svg_address, "count": "{:,}".format, "percent": "{:.1%}".format}
    templates.filters |= {"number": number, "plural": plural}
    templates.globals |= {"plots": plots, "wording": wording, "plot_mating": plot_mating}
    templates.globals |= {"most_drifting": MOST_DRIFTING}
    sections = [(data, templates.from_string(_section_text(data)).module) for data in results.cohort.inputs]
    page = templates.get_template("report.html").render(
        vars(results), results=results, painting=results.painting, sections=sections
    )
    return page, figures


def _section_text(data: object) -> str:
    """Load the Jinja macros with which a kind of data describes itself, from its own folder."""
    return Path(inspect.getfile(type(data))).with_name("section.html").read_text(encoding="utf-8")


def save_results(results: Results, outputs: Outputs) -> None:
    """Write each output file for which the results have content."""
    write_text(outputs.path("results.json"), results.to_json())
    write_tsv(outputs.path("dropped.tsv"), results.cohort.losses.listing())
    if results.history:
        results.history.write_demes(outputs.path("history.yaml"))
    if painting := results.painting:
        write_text(bed := outputs.path("tracts.bed"), as_bed(painting.tracts()))
        write_text(
            outputs.path(record_beside(bed).name), as_record(bed, painting.sources, painting.phase, painting.errors)
        )
    elif results.local_ancestry:
        results.local_ancestry.write_tracts(outputs.path("tracts.bed"))
    page, figures = render_report(results)
    write_text(outputs.path("report.html"), page)
    save_figures(results, figures, outputs)
    save_tables(results, outputs)
