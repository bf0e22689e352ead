"""The report of a study."""

import base64
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from pymethis import plots
from pymethis.evidence.genotypes.sources.proxies import MOST_DRIFTING
from pymethis.evidence.genotypes.statistics.methis_summarizer import mds_coordinates
from pymethis.interpretation.mating_checks import plot_mating
from pymethis.plots.canvas import figure_bytes
from pymethis.report import wording
from pymethis.report.results import Results


def render_report(results: Results) -> str:
    data, scenario = results.evidence.genotypes, results.table.scenario(results.best)
    return render(
        "report.html",
        **vars(results),
        data=data,
        tracts=results.evidence.tracts,
        scenario=scenario,
        resampled_wins=results.resampled_wins,
        settings=results.study.settings,
        findings=wording.findings(results),
        far=results.predictive
        and wording.listed(results.predictive.deviations.loc[lambda z: z.abs() > wording.FAR_DEVIATIONS]),
        most_drifting=MOST_DRIFTING,
        describe=wording.describe,
        mutation=wording.mutation(results),
        uninformed_error=wording.UNINFORMED_ERROR,
        mds=data and plots.populations.mds(mds_coordinates(data.autosomal), data.sizes),
        kernel=scenario.mating and results.posterior and plot_mating(results.table, results.posterior),
    )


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
