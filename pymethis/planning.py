"""Settles what `run` will do, and refuses at once what would otherwise fail after minutes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from pymethis.errors import PymethisError
from pymethis.inference.engines import EngineName, engine_for, resolve_engine
from pymethis.inference.estimator import Classifier, Method
from pymethis.inference.methods import settle_classifier, settle_estimator
from pymethis.inference.r.r_engine import r_versions
from pymethis.inference.selection import FEWEST_ROWS, Statistics, resolve_statistics
from pymethis.interpretation.rounds import FEWEST_TRUNCATED
from pymethis.io.outputs import winner_table_name
from pymethis.model.scenario import Scenario
from pymethis.progress import say
from pymethis.simulation.jobs import MAX_ROWS, Job, prepare_job, prepare_scenarios, provenance_of, with_statistics
from pymethis.study import Study
from pymethis.tables.declarations import Statistic
from pymethis.tables.provenance import Provenance
from pymethis.tables.table import ReferenceTable
from pymethis.tables.table_reading import read_table
from pymethis.version import __version__

REFERENCE, ALL_ROWS = "reference.arrow", "rounds.arrow"
PAPERS_SIMULATIONS = 10_000
_ESTIMATION_FACTOR = 10  # the paper's 100,000 simulations of the winner, to 10,000 of each scenario


@dataclass(frozen=True)
class Plan:
    """What a run simulates, its methods, and the engine that each will use.

    Attributes:
        job, observed, provenance: What is simulated, the data's statistics, and the record of both for the tables.
        scenarios: The study's, or the flexible one, adapted to the data.
        statistics: Those for estimation.
        simulations, winner_rows: The rows a scenario for the choice, and for estimation; None to go on until stable.
        whole_prior: Whether the priors are not truncated.
        is_papers: Whether it repeats a paper's own analysis, with `like_methis` or R.
    """

    job: Job
    observed: Mapping[Statistic, float]
    provenance: Provenance
    scenarios: Sequence[Scenario]
    classifier: Classifier
    method: Method
    statistics: Statistics
    choice_engine: EngineName
    estimation_engine: EngineName
    simulations: int | None
    winner_rows: int | None
    whole_prior: bool
    is_papers: bool

    def options(self) -> dict[str, object]:
        engines = {"engine": self.choice_engine, "estimation_engine": self.estimation_engine}
        return {"simulations": self.simulations, "whole_prior": self.whole_prior, **engines}

    def announce(self) -> dict[str, str]:
        """Say what will run each step, and return the versions of that software."""
        steps = (self.classifier, self.choice_engine), (self.method, self.estimation_engine)
        first, second = (
            f"R's {method.package}"
            if engine == "r"
            else "the built-in engine"
            if method.package
            else f"the method {method.name}"
            for method, engine in steps
        )
        say(f"Scenario choice by {first}; estimation and cross-validation by {second}.")
        used = [method.package for method, engine in steps if method.package and engine == "r"]
        return {"pymethis": __version__} | {name: r_versions()[name] for name in (["R", *used] if used else [])}

    def flags(self) -> list[object]:
        """The flags of `pymethis run` that give this plan, whatever R packages are installed."""
        flags: list[object] = ["--simulations", self.simulations] * bool(self.simulations)
        flags += ["--engine", self.choice_engine, *["--whole-prior"] * self.whole_prior]
        return flags + ["--estimation-engine", self.estimation_engine] * (self.estimation_engine != self.choice_engine)

    def over_whole_prior(self, simulations: int | None, estimation_simulations: int | None) -> Plan:
        """The same without truncation, which needs a number of simulations: by default, the papers'."""
        simulations = simulations or PAPERS_SIMULATIONS
        winner_rows = estimation_simulations or min(_ESTIMATION_FACTOR * simulations, MAX_ROWS)
        return replace(self, simulations=simulations, winner_rows=winner_rows, whole_prior=True)


def plan_run(
    study: Study,
    arguments: Mapping[str, Any],
    estimation: Mapping[str, Any],
    engines: tuple[str, str],
    simulations: int | None,
    whole_prior: bool,
    folder: Path,
) -> Plan:
    """`arguments` are those of `simulate`, `estimation` the estimator's settings, and `engines` those asked for."""
    settings, cohort, like_methis = study.settings.inference, arguments["like"], arguments["like_methis"]
    if simulations is not None and simulations < FEWEST_ROWS:
        raise PymethisError(f"A run needs at least {FEWEST_ROWS} simulations, not {simulations}; thousands are usual.")
    winner_rows = settings.estimation_simulations or (simulations and min(_ESTIMATION_FACTOR * simulations, MAX_ROWS))
    job = prepare_job(cohort, arguments["seed"], reservoir=arguments["reservoir"], like_methis=like_methis)
    scenarios = prepare_scenarios(study.scenarios_for(cohort), cohort, simulations or FEWEST_TRUNCATED, like_methis)
    prepare_scenarios(scenarios[0], cohort, winner_rows or FEWEST_TRUNCATED, like_methis)
    job, observed = with_statistics(job, cohort, arguments["statistics"])
    provenance = provenance_of(job, cohort, observed, scenarios, study.text)
    blank = ReferenceTable.described_by(provenance, pd.DataFrame())
    try:
        classifier = settle_classifier(blank, settings.statistics, engines[0], settings.of_choice())
        method, statistics = settle_estimator(blank, settings.statistics, engines[1], estimation)
    except PymethisError as error:
        raise PymethisError(f"{study.path}: in [inference], {error}") from None
    first, second = (
        resolve_engine(engine_for(engine, like_methis=like_methis), own.package)
        for engine, own in zip(engines, (classifier, method), strict=True)
    )
    is_papers = like_methis or "r" in (first, second)
    plan = Plan(
        job, observed, provenance, scenarios, classifier, method, statistics, first, second, simulations, winner_rows,
        whole_prior=False, is_papers=is_papers,
    )  # fmt: skip
    # Mating's error is compared with its paper's, and a scenario without parameters has no prior to cut.
    if whole_prior or is_papers or any(own.mating for own in scenarios) or not any(map(Scenario.parameters, scenarios)):
        plan = plan.over_whole_prior(simulations, settings.estimation_simulations)
    elif merged := _whole_tables(folder, provenance):
        plan = plan.over_whole_prior(simulations or merged.get(REFERENCE), settings.estimation_simulations)
        say(f"{folder} holds a table of the whole prior, so the priors are not truncated.")
    method.kept_share(plan.winner_rows or FEWEST_TRUNCATED, len(resolve_statistics(blank, statistics)))
    return plan


def _whole_tables(folder: Path, provenance: Provenance) -> dict[str, int]:
    """The rows a scenario of each large table of the whole prior that this job has in the folder, as from a cluster."""
    found = {}
    for name in (REFERENCE, *map(winner_table_name, provenance.scenarios)):
        try:
            table = read_table(folder / name)
        except PymethisError:  # it is absent; or it is damaged, which is reported when the run begins
            continue
        is_ours = table.provenance and not provenance.conflict_with(table.provenance)
        if is_ours and not table.truncation and len(table) >= FEWEST_TRUNCATED:
            found[name] = len(table) // len(table.scenarios)
    return found
