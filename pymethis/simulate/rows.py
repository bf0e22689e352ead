"""Simulates rows of a table. A row depends only on the job, the scenario and the row's number."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pymethis.data.dataset import Sample
from pymethis.data.snps import SnpSample
from pymethis.model.history import History
from pymethis.model.scenario import Scenario
from pymethis.parallel import map_in_threads
from pymethis.simulate.gametes import GENERATOR_WORDS
from pymethis.simulate.microsatellites import MicrosatelliteInheritance
from pymethis.simulate.pedigree import Pedigree, draw_pedigree
from pymethis.simulate.snps import SnpInheritance
from pymethis.sources.reservoir import Reservoir
from pymethis.statistics.summarizer import Summarizer
from pymethis.streams import Streams, row_seeds
from pymethis.tables.rows import Batch

Rows = NDArray[np.int64]
Words = NDArray[np.uint64]

_VALUES_PER_DRAW = 1_000_000  # rows times generations times sources, which bounds the memory of redrawing
_SECONDS_PER_TASK = 0.05


@dataclass(frozen=True, eq=False)
class Job:
    """What all the rows of a table share. Simulated samples have the sizes, loci and missing genotypes of `like`.

    It is small enough to send to another machine, which makes its own `Simulator`.
    """

    reservoir: Reservoir
    like: Sample
    seed: int
    like_methis: bool

    def seconds_per_row(self, scenario: Scenario) -> float:
        """A rough guess, from which to size tasks."""
        people, loci = sum(self.like.sizes), self.reservoir.loci * (1 if isinstance(self.like, SnpSample) else 64)
        ancestors = scenario.calendar.longest * scenario.size.largest / 3
        return 2e-4 + people**2 * (1e-8 + 4e-13 * loci) + ancestors * (2e-8 + 3e-12 * loci)

    def words(self, *purpose: str, rows: Rows) -> Words:
        """Each row's random state: a word for its pedigree, and the rest for its genomes."""
        return Streams.from_seeds(row_seeds(self.seed, "genomes", *purpose, rows=rows)).words(1 + GENERATOR_WORDS)


class Simulator:
    """Safe to use from many threads."""

    def __init__(self, job: Job, workers: int | None) -> None:
        self._job, self._workers = job, workers
        self.summarize = Summarizer(job.like, like_methis=job.like_methis)
        self._inheritance: SnpInheritance | MicrosatelliteInheritance
        if isinstance(job.like, SnpSample):
            self._inheritance = SnpInheritance(job.reservoir, job.like, seed=job.seed, workers=workers)
        else:
            self._inheritance = MicrosatelliteInheritance(job.reservoir, job.like)

    def sample(self, history: History, words: Words, *, related: bool = False) -> tuple[Pedigree, Sample]:
        """The sample lasts until this thread's next."""
        people, like_methis = self._job.like.sizes[-1], self._job.like_methis
        pedigree = draw_pedigree(history, people, seed=words[0], like_methis=like_methis, related=related)
        return pedigree, self._inheritance.sample(history, pedigree, words[1:])

    def simulate(self, scenario: Scenario, rows: Rows) -> Iterator[Batch]:
        """These rows, a few at a time as they finish."""
        per_draw = _VALUES_PER_DRAW // (scenario.calendar.longest * len(scenario.sources))
        for block in split(rows, per_draw):
            yield from self._simulate_block(scenario, block)

    def _simulate_block(self, scenario: Scenario, rows: Rows) -> Iterator[Batch]:
        parameters = scenario.draw(rows, seed=self._job.seed)
        histories = scenario.histories(parameters, rows=len(rows))
        words = self._job.words(scenario.name, rows=rows)
        drawn = np.reshape(list(parameters.values()), (-1, len(rows))).T

        def work(task: Rows) -> Batch:
            statistics = [self.summarize(self.sample(histories[i], words[i])[1]) for i in task]
            return Batch(scenario.name, rows[task], np.hstack([drawn[task], statistics]))

        tasks = split(np.arange(len(rows)), _SECONDS_PER_TASK / self._job.seconds_per_row(scenario))
        return map_in_threads(work, tasks, self._workers)


def split(rows: Rows, length: float) -> list[Rows]:
    step = max(int(length), 1)
    return [rows[start : start + step] for start in range(0, len(rows), step)]
