"""Simulates a scenario's rows on all cores."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from pymethis.model.scenario import Scenario
from pymethis.parallel import PerThread, map_in_threads
from pymethis.simulate.gametes import GENERATOR_WORDS
from pymethis.simulate.pedigree import draw_pedigree
from pymethis.simulate.reservoir import Reservoir
from pymethis.simulate.snps import SnpInheritance
from pymethis.statistics.names import STATISTICS
from pymethis.statistics.snps import snp_statistics
from pymethis.streams import Streams, row_seeds

_GENERATIONS_PER_DRAW = 500_000  # rows times generations, which bounds the memory of redrawing
_GENOTYPES_PER_TASK = 250_000_000  # people times loci: some tens of milliseconds
_MOST_ROWS_PER_TASK = 64


class RowSimulator:
    """A row depends only on the reservoir, the seed, the scenario and the row's number."""

    def __init__(
        self,
        reservoir: Reservoir,
        sizes: tuple[int, ...],
        *,
        seed: int,
        like_methis: bool,
        workers: int | None,
    ) -> None:
        self._reservoir, self._sizes = reservoir, sizes
        self._seed, self._like_methis, self._workers = seed, like_methis, workers
        self._inheritance = PerThread(lambda: SnpInheritance(reservoir, sizes))

    def simulate(
        self, scenario: Scenario, rows: range, advance: Callable[[int], None] = lambda done: None
    ) -> pd.DataFrame:
        """The parameters and statistics of these row numbers. `advance` hears of rows as they finish."""
        blocks = _split(rows, _GENERATIONS_PER_DRAW // scenario.generations)
        return pd.concat([self._simulate_block(scenario, block, advance) for block in blocks], ignore_index=True)

    def _simulate_block(self, scenario: Scenario, rows: range, advance: Callable[[int], None]) -> pd.DataFrame:
        parameters = scenario.draw(rows, seed=self._seed)
        histories = scenario.histories(parameters, rows=len(rows))
        seeds = row_seeds(self._seed, "genomes", scenario.name, rows=rows)
        words = Streams.from_seeds(seeds).words(1 + GENERATOR_WORDS)
        statistics = np.empty((len(rows), len(STATISTICS)))

        def work(task: range) -> int:
            inheritance = self._inheritance.get()
            for i in task:
                pedigree = draw_pedigree(histories[i], self._sizes[-1], seed=words[i, 0], like_methis=self._like_methis)
                sample = inheritance.sample(pedigree, words[i, 1:])
                statistics[i] = snp_statistics(sample, like_methis=self._like_methis)
            return len(task)

        per_task = _GENOTYPES_PER_TASK // (sum(self._sizes) * self._reservoir.loci)
        tasks = _split(range(len(rows)), min(per_task, _MOST_ROWS_PER_TASK))
        for done in map_in_threads(work, tasks, self._workers):
            advance(done)
        return pd.concat([pd.DataFrame(parameters), pd.DataFrame(statistics, columns=STATISTICS)], axis=1)


def _split(rows: range, length: int) -> list[range]:
    length = max(length, 1)
    return [rows[start : start + length] for start in range(0, len(rows), length)]
