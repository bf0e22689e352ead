"""The folders `figures` and `tables` of the results, whose files can go straight into a paper."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import pandas as pd

from pymethis import plots
from pymethis.io.files import write_tsv
from pymethis.io.outputs import Outputs
from pymethis.report.results import FITS, Results

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Estimates are saved only if the model fits, since a file carries no warning with it.
_FIGURES_OF_HISTORY = ("scenarios", "history", "posterior", "mating_kernel")
_FIGURES_OF_DATES = ("dates", "local_ancestry")
_FIGURES = (
    *("people", "mds", "confusion", "fit", "tract_lengths", "cross_validation", "ancestry_decay"),
    *_FIGURES_OF_HISTORY,
    *_FIGURES_OF_DATES,
)
_TABLES = (
    *("people", "relatives", "scenarios", "parameters", "posterior_draws", "cross_validation", "calibration"),
    *("history", "founding", "derived", "statements", "pulses"),
)
PAPER_FILES = (
    *(f"figures/{name}.{kind}" for name in _FIGURES for kind in ("svg", "pdf")),
    *(f"tables/{table}.tsv" for table in _TABLES),
)


def save_figures(results: Results, figures: Mapping[str, tuple[Figure, bytes]], outputs: Outputs) -> None:
    """Save the report's `figures`, each of which comes with its SVG."""
    is_finding = results.verdict == FITS
    withheld = [*_FIGURES_OF_HISTORY * (not is_finding), *_FIGURES_OF_DATES * (not (is_finding and results.dates_fit))]
    withheld += ["people"] * bool(results.cohort.unsampled)
    for name, (figure, svg) in figures.items():
        if name not in withheld:
            outputs.path(f"figures/{name}.svg").write_bytes(svg)
            _save_pdf(figure, name, outputs)


def _save_pdf(figure: Figure, name: str, outputs: Outputs) -> None:
    figure.set_layout_engine("none")  # the SVG laid it out, which is half of the work
    outputs.path(f"figures/{name}.pdf").write_bytes(plots.canvas.figure_bytes(figure, "pdf"))


def save_tables(results: Results, outputs: Outputs) -> None:
    for name, table in _tables(results):
        if not table.empty:
            write_tsv(outputs.path(f"tables/{name}.tsv"), table)


def _tables(results: Results) -> Iterator[tuple[str, pd.DataFrame]]:
    yield "people", results.people.reset_index()
    if inspection := results.cohort.inspection:
        yield "relatives", inspection.relatives
    if validation := results.validation:
        yield "cross_validation", validation.to_frame().rename_axis("parameter")
        yield "calibration", validation.calibration
    if results.verdict != FITS:
        return
    if choice := results.choice:
        scenarios = choice.to_frame().assign(resampled_wins=results.resampled_wins)
        yield "scenarios", scenarios.fillna({"resampled_wins": 0}).rename_axis("scenario")
    if posterior := results.posterior:
        meanings = pd.Series({name: known.meaning for name, known in posterior.parameters.items()})
        yield "parameters", posterior.to_frame().assign(meaning=meanings).rename_axis("parameter")
        if posterior.estimated_by.is_joint:
            yield (
                "posterior_draws",
                pd.concat([posterior.samples, posterior.weights.iloc[:, 0].rename("weight")], axis=1),
            )
    if history := results.history:
        yield from {"history": history.bands, "founding": history.founding, "derived": history.derived}.items()
    if statements := results.statements:
        yield "statements", statements.probabilities
    if results.dating and results.dates_fit:
        yield "pulses", results.dating.to_frame().reset_index(drop=True)
