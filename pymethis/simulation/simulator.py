"""Simulates rows of a table. A row depends only on the job, the scenario and the row's number."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.arrays import Values, Words
from pymethis.evidence.genotypes.dataset import Sample
from pymethis.evidence.genotypes.microsatellites.microsatellite_inheritance import MicrosatelliteInheritance
from pymethis.evidence.genotypes.placement import Layout
from pymethis.evidence.genotypes.snps.gametes import GENERATOR_WORDS
from pymethis.evidence.genotypes.snps.linked import genome_of
from pymethis.evidence.genotypes.snps.snp_inheritance import SnpInheritance
from pymethis.evidence.genotypes.snps.snp_sample import SnpSample
from pymethis.evidence.genotypes.sources.reservoir import Reservoir
from pymethis.evidence.genotypes.statistics.summarizer import GenotypeSummarizer
from pymethis.evidence.tracts.tract_data import TractDesign
from pymethis.evidence.tracts.tract_inheritance import trace, tracts_of
from pymethis.evidence.tracts.tract_statistics import tract_statistics
from pymethis.evidence.tracts.tracts import Tracts
from pymethis.model.history import History
from pymethis.model.scenario import Scenario
from pymethis.parallel import map_in_threads
from pymethis.pedigree.ancestors import Pedigree
from pymethis.pedigree.crossovers import Crossovers
from pymethis.pedigree.descent import descend
from pymethis.streams import Streams, row_seeds
from pymethis.tables.store import Batch

type Rows = NDArray[np.int64]

_VALUES_PER_DRAW = 1_000_000  # rows times generations times sources, which bounds the memory of redrawing
_SECONDS_PER_TASK = 0.05


@dataclass(frozen=True, eq=False)
class Job:
    """What all the rows of a table share.

    Simulated genotypes have the sizes, loci and gaps of `like`, and its `layout`. Simulated tracts have the design
    `tracts`. Either may be absent. A job is small enough to send to another machine, which makes its own `Simulator`.
    """

    reservoir: Reservoir | None
    like: Sample | None
    seed: int
    like_methis: bool
    tracts: TractDesign | None = None
    layout: Layout | None = None

    @property
    def is_linked(self) -> bool:
        return bool(self.layout and self.layout.chromosomes) and not self.like_methis

    @property
    def males(self) -> NDArray[np.bool_]:
        """The admixed people with one copy of the sex chromosome."""
        males = self.tracts.males if self.tracts else np.zeros(self.like.sizes[-1] if self.like else 0, bool)
        return males | self.layout.males[-len(males) :] if self.layout else males

    @property
    def is_zw(self) -> bool:
        return any(part and part.sex_system == "ZW" for part in (self.tracts, self.layout))

    @property
    def genome(self) -> dict[str, float]:
        """The cM of each chromosome that is passed down whole."""
        lengths = dict(self.tracts.centimorgans) if self.tracts else {}
        return genome_of(self.layout, lengths) if self.layout and self.is_linked else lengths

    def seconds_per_row(self, scenario: Scenario) -> float:
        """A rough guess, from which to size tasks."""
        generations, people, loci = scenario.calendar.longest, 0, 0
        if self.like and self.reservoir:
            people, loci = sum(self.like.sizes), self.reservoir.loci * (1 if isinstance(self.like, SnpSample) else 64)
        each = 2e-8 + 3e-12 * loci + 5e-7 * bool(scenario.mating)
        tracing = 3e-11 * len(self.males) * sum(self.genome.values()) * generations**2
        return 2e-4 + people**2 * (1e-8 + 4e-13 * loci) + generations * scenario.size.largest / 3 * each + tracing

    def words(self, *purpose: str, rows: Rows) -> Words:
        """Each row's random state: a word for its pedigree, and the rest for its genomes."""
        return Streams.from_seeds(row_seeds(self.seed, "genomes", *purpose, rows=rows)).words(1 + GENERATOR_WORDS)


class Simulated(NamedTuple):
    """The `genotypes` last until their thread's next. The `tracts` are the true ones, in cM."""

    pedigree: Pedigree
    genotypes: Sample | None
    tracts: Tracts | None


class Simulator:
    """Safe to use from many threads."""

    def __init__(self, job: Job, workers: int | None) -> None:
        self._job, self._workers, self._males = job, workers, job.males
        self._crossovers = Crossovers(job.genome, job.seed) if job.genome else None
        self._inheritance: SnpInheritance | MicrosatelliteInheritance | None = None
        if job.like and job.reservoir:
            self.summarize = GenotypeSummarizer(job.like, job.layout, like_methis=job.like_methis)
            if isinstance(job.like, SnpSample):
                linkage = (job.layout, self._crossovers) if job.layout and self._crossovers and job.is_linked else None
                self._inheritance = SnpInheritance(
                    job.reservoir, job.like, seed=job.seed, workers=workers, linkage=linkage
                )
            else:
                self._inheritance = MicrosatelliteInheritance(job.reservoir, job.like)

    def sample(self, history: History, words: Words, *, related: bool = False) -> Simulated:
        job, crossovers, males, tracts, traced = self._job, self._crossovers, self._males, None, None
        history = history.with_sexes_swapped() if job.is_zw else history
        pedigree = descend(
            history, len(self._males), crossovers, seed=words[0], like_methis=job.like_methis, related=related
        )
        if crossovers:
            traced = trace(pedigree, crossovers, males, by_source=not job.is_linked), males
            if job.tracts:
                tracts = tracts_of(traced[0], pedigree, crossovers, job.tracts.sources, males)
                tracts = tracts.of_chromosomes(job.tracts.centimorgans)
        if isinstance(inheritance := self._inheritance, SnpInheritance):
            return Simulated(pedigree, inheritance.sample(history, pedigree, words[1:], traced), tracts)
        return Simulated(pedigree, inheritance.sample(history, pedigree, words[1:]) if inheritance else None, tracts)

    def statistics(self, history: History, words: Words) -> Values:
        """In the order that `summarize` gives those of the data."""
        (_, genotypes, tracts), design = self.sample(history, words), self._job.tracts
        parts = [self.summarize(genotypes)] if genotypes else []
        return np.concatenate(
            [*parts, tract_statistics(design, design.measured(tracts))] if design and tracts else parts
        )

    def simulate(self, scenario: Scenario, rows: Rows, given: pd.DataFrame | None = None) -> Iterator[Batch]:
        """These rows, a few at a time as they finish. `given` has their parameters, if not to be drawn."""
        per_draw = _VALUES_PER_DRAW // (scenario.calendar.longest * len(scenario.sources))
        for block in split(rows, per_draw):
            if given is None:
                yield from self._simulate_block(scenario, block, scenario.draw(block, seed=self._job.seed))
            else:
                parameters = {name: given[name].to_numpy(float)[block] for name in scenario.parameters()}
                yield from self._simulate_block(scenario, block, parameters, "given")

    def _simulate_block(
        self, scenario: Scenario, rows: Rows, parameters: dict[str, Values], *purpose: str
    ) -> Iterator[Batch]:
        histories = scenario.histories(parameters, rows=len(rows))
        words = self._job.words(scenario.name, *purpose, rows=rows)
        drawn = np.reshape(list(parameters.values()), (-1, len(rows))).T

        def work(task: Rows) -> Batch:
            statistics = [self.statistics(histories[i], words[i]) for i in task]
            return Batch(scenario.name, rows[task], np.hstack([drawn[task], statistics]))

        tasks = split(np.arange(len(rows)), _SECONDS_PER_TASK / self._job.seconds_per_row(scenario))
        return map_in_threads(work, tasks, self._workers)


def split(rows: Rows, length: float) -> list[Rows]:
    step = max(int(length), 1)
    return [rows[start : start + step] for start in range(0, len(rows), step)]
