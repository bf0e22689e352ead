"""The part of `run` that simulates: it chooses a scenario, estimates its history, and checks the result."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from pymethis.errors import collecting_warnings
from pymethis.evidence.cohort import Cohort
from pymethis.inference.checks import goodness_of_fit
from pymethis.inference.choice import Choice, choice_for
from pymethis.inference.cross_validation import validation_of
from pymethis.inference.estimator import Estimator
from pymethis.inference.posterior import Posterior, estimate, posterior_of
from pymethis.inference.selection import Statistics, simulations_of
from pymethis.inference.stability import Stability, choice_change, posterior_change, until_stable
from pymethis.inference.trained_networks import train_networks
from pymethis.interpretation.diagnosis import Diagnosis, diagnose
from pymethis.interpretation.flexible import flexible_scenario, statements_of
from pymethis.interpretation.histories import infer_history
from pymethis.interpretation.mating_test import FEWEST_SIMULATIONS, assess_mating
from pymethis.interpretation.predictive import (
    PredictiveCheck,
    check_posterior,
    misfit_given_ancestry,
    resampled_statistics,
)
from pymethis.interpretation.rounds import FEWEST_TRUNCATED, Rounds
from pymethis.io.outputs import Outputs, winner_table_name
from pymethis.model.scenario import Scenario
from pymethis.planning import ALL_ROWS, REFERENCE, Plan
from pymethis.progress import say
from pymethis.simulation.jobs import prepare_scenarios, provenance_of
from pymethis.simulation.reference import RowMaker, simulate
from pymethis.study import Study
from pymethis.tables.store import RowSet, saved_tables, saving
from pymethis.tables.table import ReferenceTable
from pymethis.tables.targets import target_for

_RESAMPLES = 100
_MATING_SIMULATIONS = 12_000  # unless the study is a trial run, or asks for more of each scenario
_DOUBLINGS = 4


class _Tables:
    """Makes a run's tables: from the whole prior, or else in rounds, whose rows are all kept in a hidden file."""

    def __init__(self, job: dict[str, Any], plan: Plan, outputs: Outputs, stack: ExitStack) -> None:
        self._job, self._plan, self._outputs, self._stack = job, plan, outputs, stack
        self._rounds: Rounds | None = None

    def growing(
        self, scenarios: Sequence[Scenario], rows: int | None, name: str, earlier: ReferenceTable | None = None
    ) -> Iterator[ReferenceTable]:
        """The table `name` with so many `rows` a scenario; or if that is None, ever larger ones."""
        out = self._outputs.resumable(name)
        if rows and (self._plan.whole_prior or rows * len(scenarios) < FEWEST_TRUNCATED):
            yield simulate(scenarios, simulations=rows, out=out, reuse=earlier or self._all_rows(), **self._job)
            return
        rounds = self._opened_rounds()
        for table in saved_tables(out, rounds.rows.provenance, overwrite=self._job["overwrite"]):
            rounds.rows.add_table(table)
        if earlier:
            rounds.rows.add_table(earlier)
        sizes = [rows * len(scenarios)] if rows else [FEWEST_TRUNCATED << number for number in range(_DOUBLINGS)]
        yield from rounds.tables(scenarios, sizes, earlier.truncation if earlier else None)

    def save(self, table: ReferenceTable, name: str) -> None:
        if table.truncation:
            self._outputs.replace_resumable(name, table.write)

    def _all_rows(self) -> ReferenceTable | None:
        """What an earlier run of this job simulated in rounds."""
        path = self._outputs.waiting_folder / ALL_ROWS
        found = saved_tables(path, self._plan.provenance, overwrite=True) if path.exists() else iter(())
        return next(found, None)

    def _opened_rounds(self) -> Rounds:
        if self._rounds is None:
            job = self._job
            rows, path = RowSet(self._plan.provenance), self._outputs.waiting_folder / ALL_ROWS
            keep = self._stack.enter_context(saving(path, rows, overwrite=job["overwrite"]))
            maker = RowMaker(self._plan.job, self._plan.scenarios, job["workers"], job["scheduler"])
            self._rounds = Rounds(maker, rows, keep, self._plan.statistics)
        return self._rounds


def infer_from_simulations(study: Study, job: dict[str, Any], outputs: Outputs, plan: Plan) -> dict[str, Any]:
    """The fields of `Results` that come from simulations. `job` has the arguments of `simulate`."""
    settings, data, seed, workers = study.settings.inference, job["like"], job["seed"], job["workers"]
    found: dict[str, Any] = {"software": plan.announce()}
    stability: dict[str, Stability] = {}
    with ExitStack() as stack:
        tables = _Tables(job, plan, outputs, stack)
        growing, best = tables.growing(plan.scenarios, plan.simulations, REFERENCE), plan.scenarios[0]
        if len(plan.scenarios) > 1:
            choose = _chooser(data, plan, settings.statistics, seed, workers)
            table, choices, stability["choice"] = until_stable(growing, choose, choice_change)
            found |= {"choice": choices[0], "resampled_votes": choices.all_votes[1:]}
            best = table.scenario(choices[0].best)
        else:
            table = next(growing)
        tables.save(winner := table, REFERENCE)
        if best.parameters():
            growing = tables.growing([best], plan.winner_rows, name := winner_table_name(best.name), table)
            winner, (estimator, posterior), stability["estimation"] = until_stable(
                growing, lambda own: _fit(own, plan, seed, workers), lambda old, new: posterior_change(old[1], new[1])
            )
            tables.save(winner, name)
            validations = settings.validations or plan.method.usual_validations
            found |= {"posterior": posterior, "truncation": winner.truncation}
            found["validation"] = validation_of(estimator, validations, None, plan.estimation_engine)
            found |= _interpreted(winner, posterior, job) if plan.method.is_joint else {}
    if (check := found.get("predictive")) and check.fails:
        is_worth_it = not (best.arrivals or plan.is_papers) and found["posterior"].simulations >= FEWEST_TRUNCATED
        found["diagnosis"] = _diagnosis_by_flexible(job, plan, check) if is_worth_it else diagnose(check)
    if any(scenario.mating for scenario in plan.scenarios) and data.mean_ancestry():
        assert plan.simulations is not None
        count = int(np.clip(_MATING_SIMULATIONS, plan.simulations, 6 * plan.simulations))
        found["mating"] = assess_mating(
            data, simulations=max(count, FEWEST_SIMULATIONS), reservoir=job["reservoir"], seed=seed, workers=workers
        )
    found["test_mse"] = {
        name: _test_mse(table, name, settings.statistics, seed, workers)
        for name in table.scenarios
        if table.scenario(name).mating and table.parameters(name)
    }
    # Both engines give the same figure, and R would take minutes over it.
    fit = goodness_of_fit(
        winner, scenarios=best.name, statistics=settings.statistics, engine="builtin", seed=seed, workers=workers
    )
    found |= {"stability": {step: own for step, own in stability.items() if own.change is not None}, "fit": fit}
    return found | {"table": table, "best": best.name, "misfit": misfit_given_ancestry(winner, best.name)}


def _chooser(
    data: Cohort, plan: Plan, statistics: Statistics, seed: int, workers: int | None
) -> Callable[[ReferenceTable], Choice]:
    """A function that chooses from a table, for the data and then for resamples of their people."""
    targets = None

    def choose(table: ReferenceTable) -> Choice:
        nonlocal targets
        targets = resampled_statistics(table, data, _RESAMPLES, workers) if targets is None else targets
        return choice_for(table, targets, plan.classifier, None, statistics, plan.choice_engine, seed, workers)

    return choose


def _fit(table: ReferenceTable, plan: Plan, seed: int, workers: int | None) -> tuple[Estimator, Posterior]:
    target = target_for(table, None)
    estimator = plan.method.fit(simulations_of(table, None, target, plan.statistics, seed, workers))
    return estimator, posterior_of(estimator, target, plan.estimation_engine)


def _interpreted(table: ReferenceTable, posterior: Posterior, job: dict[str, Any]) -> dict[str, Any]:
    """What a joint posterior implies, and whether simulations from it resemble the data."""
    check = check_posterior(table, posterior, job["like"], reservoir=job["reservoir"], workers=job["workers"])
    statements = statements_of(table, posterior) if table.scenario(posterior.scenario).arrivals else None
    return {"history": infer_history(table, posterior), "predictive": check, "statements": statements}


def _diagnosis_by_flexible(job: dict[str, Any], plan: Plan, check: PredictiveCheck) -> Diagnosis:
    """Learn what the study's scenarios lack, from a quick fit of the flexible model."""
    say("The scenarios do not fit. Fitting the flexible model, to find what they lack.")
    cohort, seed, workers = job["like"], job["seed"], job["workers"]
    flexible = flexible_scenario(cohort.all_sources, {}, cohort)
    scenarios = prepare_scenarios(flexible, cohort, FEWEST_TRUNCATED, like_methis=False)
    rows = RowSet(provenance_of(plan.job, cohort, plan.observed, scenarios, None))
    rounds = Rounds(RowMaker(plan.job, scenarios, workers, job["scheduler"]), rows, rows.add, None)
    with collecting_warnings(is_quiet=True):
        table = next(rounds.tables(scenarios, [FEWEST_TRUNCATED]))
        found = _interpreted(table, estimate(table, seed=seed, workers=workers), job)
    return diagnose(check, found["predictive"], found["statements"], found["history"])


def _test_mse(table: ReferenceTable, scenario: str, statistics: Statistics, seed: int, workers: int | None) -> float:
    return train_networks(table, scenario=scenario, statistics=statistics, seed=seed, workers=workers).test_mse().mean()
