"""The report of a study."""

from pymethis import plots
from pymethis.interpretation.mating import plot_mating
from pymethis.report import wording
from pymethis.report.results import Results
from pymethis.report.templates import render
from pymethis.sources.uncertainty import MOST_DRIFTING
from pymethis.statistics.summarizer import mds_coordinates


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
