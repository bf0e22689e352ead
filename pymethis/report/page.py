"""The report of a study."""

from pymethis import plots
from pymethis.report import wording
from pymethis.report.results import Results
from pymethis.report.templates import render
from pymethis.statistics.summarizer import mds_coordinates


def render_report(results: Results) -> str:
    return render(
        "report.html",
        **vars(results),
        settings=results.study.settings,
        findings=wording.findings(results),
        cautions=wording.cautions(results),
        describe=wording.describe,
        mutation=wording.mutation(results),
        uninformed_error=wording.UNINFORMED_ERROR,
        mds=plots.populations.mds(mds_coordinates(results.data.sample), results.data.sizes),
    )
