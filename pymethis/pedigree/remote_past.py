"""The remote past of an old population, without its pedigree.

Tracing a sample through T generations costs T². But beyond a dozen generations everyone has much the same ancestors, so
an ancestor's haplotype is drawn as a Markov chain along the chromosome (the SMC of McVean and Cardin 2005), at a cost
of T. Its state is where the lineage ends: on a migrant of some source and generation, or on one of a few shared
haplotypes. Those are chains themselves, and two lineages meet on one as often as they would coalesce in the population.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Values
from pymethis.model.history import MAX_SOURCES, ROUNDING, History

type Numbers = NDArray[np.int32]

RECENT = 12  # generations that keep their pedigree
OLDEST_WITH_PEDIGREE = 20
MIGRANT_GAMETES = 4096  # of each source, which stand for all its remote migrants
_SHARED_HAPLOTYPES = 12
_MOST_LEVELS, _GENERATIONS_A_LEVEL, _COALESCENCE_A_LEVEL = 16, 15, 0.03


class Endings(NamedTuple):
    """Where a lineage can end, the most recent first. cython/remote.pyx describes the fields, under `Chain`."""

    remaining: Values
    depths: Numbers
    firsts: Numbers
    counts: Numbers


def split_history(history: History) -> tuple[History, History | None]:
    """The generations that need a pedigree, and any earlier ones. To the former, those are one more source."""
    founding = int(np.flatnonzero(history.contributions.sum(axis=1) >= 1 - ROUNDING).max(initial=0))
    generations, sources = len(history.sizes) - 1 - founding, history.contributions.shape[1]
    if generations <= OLDEST_WITH_PEDIGREE or sources == MAX_SOURCES:
        return _part(history, slice(founding, None)), None
    recent = _part(history, slice(-1 - RECENT, None))
    contributions, excess = np.pad(recent.contributions, ((0, 0), (0, 1))), recent.female_excess
    contributions[0, -1] = 1 - contributions[0].sum()
    if excess is not None:
        excess = np.pad(excess, ((0, 0), (0, 1)))
        excess[0, -1] = -excess[0].sum()
    remote = _part(history, slice(founding, -1 - RECENT))
    return replace(recent, contributions=contributions, female_excess=excess), remote


def _part(history: History, generations: slice) -> History:
    excess = None if history.female_excess is None else history.female_excess[generations]
    return History(history.sizes[generations], history.contributions[generations], female_excess=excess)


def drift_of_ancestry(remote: History, random: np.random.Generator) -> Values:
    """A random factor on each source's ancestry, since by chance some migrants leave more descendants than others."""
    arrived = remote.arrivals()
    kept = arrived.sum(axis=1).cumsum()
    squares = np.square(arrived.cumsum(axis=0)).sum(axis=1)
    # What each generation's migrants add to the variance among parents. It halves in each later one, so counts twice.
    added = kept * (np.append(0, squares[:-1] / np.maximum(kept[:-1], 1e-300)) + arrived.sum(axis=1)) - squares
    variance, ancestry = (added / remote.sizes).sum(), arrived.sum(axis=0) + 1e-12
    drawn = random.dirichlet(max((1 - squares[-1]) / max(variance, 1e-12) - 1, 1) * ancestry)
    return drawn / ancestry + 1e-12


def endings_of(remote: History, drift: Values, first_migrant: int, *, is_x: bool) -> Endings:
    """`drift` is from `drift_of_ancestry`. Source s has MIGRANT_GAMETES gametes, in order from `first_migrant`."""
    if is_x and remote.female_excess is not None:  # two thirds of a lineage's generations are in females
        remote = replace(remote, contributions=remote.contributions + remote.female_excess / 3)
    arrived = (remote.arrivals() * drift)[::-1]
    generation, source = np.nonzero(arrived > 0)
    masses = arrived[generation, source]
    levels, haplotypes, entering = _levels(1 / ((1.5 if is_x else 2) * remote.sizes[::-1]), generation[-1])
    hazards = np.append(masses / masses[::-1].cumsum()[::-1], entering)
    depths = np.append(generation + 1, levels)
    firsts = np.append(first_migrant + source * MIGRANT_GAMETES, haplotypes - haplotypes.cumsum() - 1)
    counts = np.append(np.full(len(source), MIGRANT_GAMETES), haplotypes)
    order = depths.argsort(kind="stable")
    remaining = np.append(1, (1 - hazards[order]).clip(0).cumprod())
    return Endings(remaining, *(own[order].astype(np.int32) for own in (depths, firsts, counts)))


def _levels(coalescences: Values, oldest: int) -> tuple[NDArray[np.int64], NDArray[np.int64], Values]:
    """The depths at which haplotypes are shared, how many are at each, and a lineage's chance of ending on one.

    `coalescences` has the chance that two lineages meet in each generation, and `oldest` is the index of the founding.
    """
    totals = coalescences[: oldest + 1].cumsum()
    wanted = math.ceil(max(oldest / _GENERATIONS_A_LEVEL, totals[-1] / _COALESCENCE_A_LEVEL))
    count = min(wanted, _MOST_LEVELS, oldest)
    chance = -math.expm1(-totals[-1] / max(count, 1))
    haplotypes = int(np.clip(1 / chance, 1, _SHARED_HAPLOTYPES))
    depths = totals.searchsorted((np.arange(count) + 0.5) / max(count, 1) * totals[-1]).clip(1, max(oldest, 1))
    return depths, np.full(count, haplotypes), np.full(count, min(math.sqrt(haplotypes * chance), 1 - 1e-9))
