"""The whole analysis of a study: read, simulate, choose, estimate, validate and report."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pymethis.data.dataset import Dataset
from pymethis.errors import PymethisError, PymethisWarning
from pymethis.files import PathLike, check_writable, write_text, write_tsv
from pymethis.inference.checks import goodness_of_fit
from pymethis.inference.choice import choose
from pymethis.inference.cross_validation import cross_validate
from pymethis.inference.engines import EngineName, describe_engines
from pymethis.inference.methods import accepted_share, fewest_for_regression
from pymethis.inference.posterior import estimate
from pymethis.inference.selection import FEWEST_ROWS
from pymethis.parallel import worker_count
from pymethis.progress import say
from pymethis.report.history import infer_history
from pymethis.report.misfit import misfit_given_ancestry
from pymethis.report.page import render_report
from pymethis.report.results import Results
from pymethis.simulate.reference import MAX_ROWS, prepare_scenarios, saved_rows, simulate
from pymethis.study import Study, read_study
from pymethis.tables.provenance import Provenance
from pymethis.tables.table import ReferenceTable
from pymethis.version import __version__

_ESTIMATION_FACTOR = 10  # the paper's 100,000 simulations of the winner, to 10,000 of each scenario


def simulate_study(
    study: Study | PathLike,
    *,
    out: PathLike | None = None,
    simulations: int | None = None,
    workers: int | None = None,
    overwrite: bool = False,
) -> ReferenceTable:
    """Simulate a study's reference table. The arguments are those of `simulate`."""
    study, data = _load(study)
    simulations = study.settings.simulations if simulations is None else simulations
    return _simulator(study, data, workers, overwrite)(study.scenarios, simulations=simulations, out=out)


def run(
    study: Study | PathLike,
    *,
    out: PathLike,
    engine: EngineName | None = None,
    simulations: int | None = None,
    workers: int | None = None,
    overwrite: bool = False,
) -> Results:
    """Analyse a study, and write report.html, results.json, dropped.tsv and the Arrow tables.

    Args:
        study: A study, or its file.
        out: The folder for the results. Simulations of the same study that it holds are reused.
        engine: "r", "builtin" or "auto", in place of the study's.
        simulations: Rows for each scenario, in place of the study's.
        workers: Threads; by default, one a core.
        overwrite: Replace tables in `out` that another study made.
    """
    with _collecting_warnings() as cautions:
        study, data = _load(study)
        settings, out = study.settings.inference, Path(out).expanduser()
        engine = engine or settings.engine
        simulations = study.settings.simulations if simulations is None else simulations
        winner_rows = settings.estimation_simulations or min(_ESTIMATION_FACTOR * simulations, MAX_ROWS)
        _check_job(study, data, out, simulations, winner_rows, overwrite)
        worker_count(workers)
        sentence, r_software = describe_engines(engine)
        say(sentence)

        simulate_rows = _simulator(study, data, workers, overwrite)
        table = simulate_rows(study.scenarios, simulations=simulations, out=out / "reference.arrow")
        common: dict[str, Any] = {"engine": engine, "seed": study.settings.seed}
        choice = posterior = history = validation = None
        if len(study.scenarios) > 1:
            choice = choose(table, statistics=settings.statistics, trees=settings.trees, workers=workers, **common)
        best = table.scenario(choice.best if choice else study.scenarios[0].name)
        winner = table
        if best.parameters():
            winner = simulate_rows(best, simulations=winner_rows, out=_winner_path(out, best.name), reuse=table)
            common |= {"tolerance": settings.tolerance, "hidden_units": settings.hidden_units}
            posterior = estimate(winner, statistics=settings.statistics, **common)
            history = infer_history(winner, posterior)
            validation = cross_validate(
                winner,
                statistics=posterior.statistics,
                validations=settings.validations,
                workers=workers,
                **common,
            )
        # Both engines give the same figure, and R would take minutes over it.
        fit = goodness_of_fit(
            winner,
            scenarios=best.name,
            statistics=settings.statistics,
            engine="builtin",
            seed=study.settings.seed,
            workers=workers,
        )
        misfit = misfit_given_ancestry(winner, best.name)

    software = {"pymethis": __version__} | r_software
    results = Results(
        study, data, table, best.name, choice, posterior, history, validation, fit, misfit, software, tuple(cautions)
    )
    write_text(out / "results.json", results.to_json())
    write_tsv(out / "dropped.tsv", data.dropped())
    write_text(out / "report.html", render_report(results))
    return results


def _load(study: Study | PathLike) -> tuple[Study, Dataset]:
    study = study if isinstance(study, Study) else read_study(study)
    return study, study.read_data()


def _simulator(study: Study, data: Dataset, workers: int | None, overwrite: bool) -> Callable[..., ReferenceTable]:
    say(repr(data))
    settings = study.settings
    return partial(
        simulate,
        like=data,
        seed=settings.seed,
        like_methis=settings.like_methis,
        study=study.text,
        workers=workers,
        overwrite=overwrite,
    )


def _winner_path(out: Path, scenario: str) -> Path:
    return out / f"winner-{quote(scenario, safe='')[:200]}.arrow"


def _check_job(study: Study, data: Dataset, out: Path, simulations: int, winner_rows: int, overwrite: bool) -> None:
    """Raise now what would otherwise be raised after minutes of simulation."""
    settings = study.settings
    if simulations < FEWEST_ROWS:
        raise PymethisError(f"A run needs at least {FEWEST_ROWS} simulations, not {simulations}; thousands are usual.")
    scenarios = prepare_scenarios(study.scenarios, data, simulations, settings.like_methis)
    prepare_scenarios(scenarios[0], data, winner_rows, settings.like_methis)
    accepted_share(winner_rows, settings.inference.tolerance, fewest_for_regression(len(settings.inference.statistics)))
    check_writable(out / "report.html")
    for scenario in scenarios:
        if not overwrite and (path := _winner_path(out, scenario.name)).exists():
            saved_rows(path, Provenance.of([scenario], data, settings.seed, settings.like_methis, study.text))


@contextmanager
def _collecting_warnings() -> Iterator[dict[str, None]]:
    """Show warnings as usual, and keep ours, once each, for the report."""
    collected: dict[str, None] = {}
    show = warnings.showwarning

    def collect(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        if str(message) not in collected:
            show(message, category, *place, **more)
        if issubclass(category, PymethisWarning):
            collected[str(message)] = None

    with warnings.catch_warnings(action="always", category=PymethisWarning):
        warnings.showwarning = collect
        yield collected
