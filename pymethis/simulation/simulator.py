"""Simulates rows of a table. A row depends only on the job, the scenario and the row's number."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from pymethis.arrays import Values, Words
from pymethis.evidence.designs import genome_of, males_of
from pymethis.model.history import History
from pymethis.model.scenario import Scenario
from pymethis.parallel import map_in_threads
from pymethis.pedigree.crossovers import Crossovers
from pymethis.pedigree.descent import Descent, descend
from pymethis.simulation.jobs import Job, RowNumbers
from pymethis.tables.store import Batch

_VALUES_PER_DRAW = 1_000_000  # rows times generations times sources, which bounds the memory of redrawing
_SECONDS_PER_TASK = 0.05


class Simulator:
    """Simulates a job's rows on this machine. It is safe to use from many threads."""

    def __init__(self, job: Job, workers: int | None) -> None:
        self._job, self._workers = job, workers
        self._males, genome = males_of(job.designs), genome_of(job.designs)
        self._crossovers = Crossovers(genome, job.seed) if genome else None
        self._is_zw = any(design.sex_system == "ZW" for design in job.designs)
        self._by_source = not any(design.needs_migrants for design in job.designs)
        self._kinds = {design.key: design.inheritance(self._crossovers, job.seed, workers) for design in job.designs}

    def sample(self, history: History, random_state: Words, *, related: bool = False) -> tuple[Descent, dict[str, Any]]:
        """One pedigree, and by its key each kind's sample. With `related`, relatives stay in the sample."""
        descent = descend(
            history.with_sexes_swapped() if self._is_zw else history,
            self._males,
            self._crossovers,
            random_state,
            like_methis=self._job.like_methis,
            related=related,
            by_source=self._by_source,
        )
        return descent, {key: kind.sample(descent) for key, kind in self._kinds.items()}

    def summarize(self, samples: Mapping[str, Any]) -> Values:
        """The statistics of those samples, in the order that `Cohort.summarize` gives the data's."""
        built_in, own = [kind.summarize(samples[key]) for key, kind in self._kinds.items()], self._job.user_statistics
        return np.concatenate([*built_in, own.of_simulated(samples)] if own else built_in)

    def simulate(self, scenario: Scenario, rows: RowNumbers, given: pd.DataFrame | None = None) -> Iterator[Batch]:
        """These rows, a few at a time as they finish. `given` has their parameters, if not to be drawn."""
        per_draw = _VALUES_PER_DRAW // (scenario.calendar.longest * len(scenario.sources))
        for block in split(rows, per_draw):
            if given is None:
                yield from self._simulate_block(scenario, block, scenario.draw(block, seed=self._job.seed))
            else:
                parameters = {name: given[name].to_numpy(float)[block] for name in scenario.parameters()}
                yield from self._simulate_block(scenario, block, parameters, "given")

    def _simulate_block(
        self, scenario: Scenario, rows: RowNumbers, parameters: dict[str, Values], *purpose: str
    ) -> Iterator[Batch]:
        histories = scenario.histories(parameters, rows=len(rows))
        states = self._job.random_states(scenario.name, *purpose, rows=rows)
        drawn = np.reshape(list(parameters.values()), (-1, len(rows))).T

        def work(task: RowNumbers) -> Batch:
            statistics = [self.summarize(self.sample(histories[i], states[i])[1]) for i in task]
            return Batch(scenario.name, rows[task], np.hstack([drawn[task], statistics]))

        tasks = split(np.arange(len(rows)), _SECONDS_PER_TASK / self._job.seconds_per_row(scenario))
        return map_in_threads(work, tasks, self._workers)


def split(rows: RowNumbers, length: float) -> list[RowNumbers]:
    step = max(int(length), 1)
    return [rows[start : start + step] for start in range(0, len(rows), step)]
