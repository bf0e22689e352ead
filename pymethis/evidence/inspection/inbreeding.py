"""Explains missing heterozygotes. In runs, they show inbreeding; scattered, they were missed by the caller."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Singles, Values
from pymethis.evidence.inspection.observation import Heterozygotes
from pymethis.evidence.inspection.proportions import Estimate, block_sums, jackknife
from pymethis.evidence.inspection.sketch import Sketch
from pymethis.kernels.jit import kernel

WHOLE = 0.95  # someone who lacks this fraction of their expected heterozygotes is taken to have none

_FEWEST_EXPECTED = 20  # heterozygotes, to judge anything by
_LEAST_FOR_RUNS = 0.03
_RUNS_A_CHROMOSOME = 2
_FALSE_HETEROZYGOTES = 0.01, 0.1  # in a run, as a fraction of those outside: in calls, and in reads
_LEAST_INBRED = 0.1
_SELFERS_SPREAD = 0.2  # the least standard deviation of inbreeding between people who self
_DISPERSION = 0.6  # the variance of a selfer's heterozygosity h, over h(1 - h); it hardly depends on the rate


class Outcrossing(NamedTuple):
    """The beta distribution of 1 - F: the fraction of a population's meioses that can break up ancestry."""

    outbred: float
    inbred: float

    @classmethod
    def of_sample(cls, autozygosity: Values) -> Outcrossing:
        return cls(float((1 - autozygosity).sum()) / _DISPERSION + 0.5, float(autozygosity.sum()) / _DISPERSION + 0.5)

    @classmethod
    def of_rate(cls, selfing: float) -> Outcrossing:
        """That of a known rate of selfing."""
        return cls(1e9 * (2 - 2 * selfing), 1e9 * selfing)

    @property
    def fraction(self) -> float:
        """The estimate whose reciprocal, and so a date, is unbiased."""
        return (self.outbred + 0.5) / (self.outbred + self.inbred)

    def draw(self, random: np.random.Generator, count: int) -> Values:
        return random.beta(self.outbred, self.inbred, count)


def selfing_rate[Number: (float, Values)](outcrossing: Number) -> Number:
    """The rate of selfing at which F = 1 - `outcrossing` is the equilibrium."""
    return 2 * (1 - outcrossing) / (2 - outcrossing)


@dataclass(frozen=True, eq=False)
class Homozygosity:
    """Each diploid's lack of heterozygotes, as a fraction of those expected; NaN if the data cannot tell.

    Attributes:
        total: Over the whole genome. It is the inbreeding coefficient F, if the calls are right.
        scattered: Outside the runs.
        runs: (sites, people) marks of the runs of homozygosity.
        in_runs: The fraction of the genome that they cover.
    """

    total: Estimate
    scattered: Estimate
    runs: NDArray[np.bool_]
    in_runs: Values

    @classmethod
    def of(
        cls, sketch: Sketch, shown: Heterozygotes, diversity: Singles, uses_reads: NDArray[np.bool_]
    ) -> Homozygosity:
        """`diversity` is each person's p(1 - p) at each site."""
        expected, found = 2 * diversity * shown.power, shown.are_shown & (diversity != 0)
        total, runs = _deficit(found, expected), np.zeros(found.shape, bool)
        scattered, people = Estimate(*np.copy(total)), np.flatnonzero(total.value > _LEAST_FOR_RUNS)
        if sketch.is_placed and len(people):
            starts = np.diff(sketch.chromosomes, prepend=-1) != 0
            switch = min(
                _RUNS_A_CHROMOSOME * len(set(sketch.chromosomes[np.isfinite(sketch.centimorgans)])) / len(starts), 0.02
            )
            for person in people:
                false = _FALSE_HETEROZYGOTES[int(uses_reads[person])]
                runs[:, person] = _runs(
                    found[:, person].copy(), expected[:, person].clip(0, 0.5), starts, switch, false
                )
            outside = ~runs[:, people]
            scattered.value[people], scattered.error[people] = _deficit(
                found[:, people] & outside, expected[:, people] * outside
            )
        return cls(total, scattered, runs, runs.mean(axis=0))

    @property
    def is_whole(self) -> NDArray[np.bool_]:
        """For each person, whether they have no true heterozygote."""
        return (self.total.value > WHOLE) | (self.in_runs > WHOLE)

    def shows_inbreeding(self, people: NDArray[np.bool_]) -> bool:
        """Whether this group inbreeds. Those with no heterozygote do not count: they may be haploid, or ancient."""
        people = people & ~self.is_whole & np.isfinite(self.total.value)
        if not len(deficits := self.total.value[people]):
            return False
        error = deficits.std() / np.sqrt(len(deficits) - 1) if len(deficits) > 2 else self.total.error[people].mean()
        is_patchy = self.in_runs[people].mean() > _LEAST_INBRED if self.runs.any() else deficits.std() > _SELFERS_SPREAD
        return bool(is_patchy and deficits.mean() > max(_LEAST_INBRED, 2 * error))

    @property
    def autozygosity(self) -> Values:
        """The fraction of each genome that is inbred, if the lack of heterozygotes is due to that."""
        measured = self.in_runs if self.runs.any() else np.nan_to_num(self.total.value).clip(0, 1)
        return np.where(self.total.value > WHOLE, np.maximum(measured, self.total.value), measured)


def _deficit(found: NDArray[np.bool_], expected: Singles) -> Estimate:
    ones = np.ones(len(found))
    return jackknife(
        lambda seen, due: np.where(due < _FEWEST_EXPECTED, np.nan, 1 - seen / due)[:, 0],
        block_sums(ones, found.astype(np.float32)),
        block_sums(ones, expected),
    )


@kernel
def _runs(
    is_heterozygous: NDArray[np.bool_], expected: Singles, starts: NDArray[np.bool_], switch: float, false: float
) -> NDArray[np.bool_]:
    """Mark the sites that are more likely in a run than not, under a hidden Markov model with those two states."""
    ratios, odds = np.empty(len(expected)), np.empty(len(expected))
    carried = 1.0
    for site in range(len(odds)):
        ratios[site] = false if is_heterozygous[site] else (1 - false * expected[site]) / (1 - expected[site])
        carried = 1.0 if starts[site] else (carried + switch) / (1 + carried * switch)
        odds[site] = carried = carried * ratios[site]
    carried, runs = 1.0, np.empty(len(odds), np.bool_)
    for site in range(len(odds) - 1, -1, -1):
        runs[site] = odds[site] * carried > 1
        carried *= ratios[site]
        carried = 1.0 if starts[site] else (carried + switch) / (1 + carried * switch)
    return runs
