"""The histories among which the test of mating chooses. docs/tracts.md gives their priors.

Assortment keeps people's ancestries apart, but so do recent migration and a sample from several places. So each is
simulated both with it and without. Every history ends near the sample's own ancestry, which wastes no simulation.
"""

from typing import NamedTuple

import numpy as np

from pymethis.arrays import Values
from pymethis.model.history import History, MatingKernel, Pool
from pymethis.model.mating import kernel_metric, variance_at
from pymethis.model.places import draw_weights, places_around, shifted

DEMOGRAPHIES = ("pulses", "steady migration", "structure")
STRENGTHS = (0.6, 0.9)  # weaker assortment hardly outlasts the founders, and with stronger there is little admixture
_SMALLEST_PLACE = 300


class Hypothesis(NamedTuple):
    demography: str
    is_assortative: bool
    is_sex_biased: bool


class Draw(NamedTuple):
    """A history, with each source's `strengths` of assortment (AM) and the `female_shares` of its contributions."""

    history: History | Pool
    strengths: Values
    female_shares: Values


def draw_history(
    hypothesis: Hypothesis, ancestry: Values, ages: tuple[float, float], people: int, random: np.random.Generator
) -> Draw:
    """`ancestry` is the sample's, and `ages` bounds the generations since the founding."""
    generations, size = round(_log_uniform(*ages, random)), max(1000, 2 * people) * _log_uniform(0.5, 2, random)
    ancestry = shifted(ancestry + 1e-3, random.normal(0, 0.2, len(ancestry)))
    is_steady = hypothesis.demography == "steady migration" or (
        hypothesis.demography == "structure" and random.random() < 0.5
    )
    timing = (_steady if is_steady else _pulses)(generations, len(ancestry), random)
    leanings = _leanings(ancestry, random) * hypothesis.is_sex_biased
    strengths, kernel = np.zeros(len(ancestry)), None
    if hypothesis.is_assortative:
        strengths = _strengths(len(ancestry), random)
        shift = (
            _leanings(np.full(len(ancestry), 1 / len(ancestry)), random)
            * random.uniform(0, 0.2)
            * hypothesis.is_sex_biased
        )
        kernel = MatingKernel(kernel_metric(variance_at(strengths)[None])[0], shift)

    def history(shares: Values, size: float) -> History:
        arrivals = timing * shares
        mothers, fathers = (_contributions(arrivals, 1 + sign * np.tanh(leanings)) for sign in (1, -1))
        return History(
            np.full(generations + 1, round(size)), (mothers + fathers) / 2, {}, (mothers - fathers) / 2, kernel
        )

    female_shares = (1 + np.tanh(leanings)) / 2
    if hypothesis.demography != "structure":
        return Draw(history(ancestry, size), strengths, female_shares)
    weights = draw_weights(random)
    offsets = random.normal(0, _log_uniform(0.2, 2, random), (len(weights), len(ancestry)))
    places = places_around(ancestry, offsets, weights)
    pool = Pool([history(own, max(size / len(weights), _SMALLEST_PLACE)) for own in places], weights)
    return Draw(pool, strengths, female_shares)


def _log_uniform(low: float, high: float, random: np.random.Generator) -> float:
    return low * (high / low) ** random.random()


def _pulses(generations: int, sources: int, random: np.random.Generator) -> Values:
    """The (generations + 1, sources) fraction of each source's ancestry today that arrived in each generation."""
    timing = np.zeros((generations + 1, sources))
    timing[0] = 1
    for time in random.integers(1, generations + 1, random.choice((0, 0, 1, 2))):
        late = timing[0] * random.uniform(0, 0.95, sources) * (random.random(sources) < 0.7)
        timing[0], timing[time] = timing[0] - late, timing[time] + late
    return timing


def _steady(generations: int, sources: int, random: np.random.Generator) -> Values:
    """As `_pulses`. At a constant rate of migration, the fractions grow exponentially towards the present."""
    growths = random.uniform(-2, 4) + random.uniform(-1, 1, sources)
    flow = np.exp(np.linspace(0, 1, generations)[:, None] * growths)
    flow[max(generations - random.choice((0, 0, 1, 2, 3)), 1) :] = 0
    late = (random.uniform(0.1, 1) + random.uniform(-0.5, 0.5, sources)).clip(0, 0.97)
    return np.vstack([1 - late, late * flow / flow.sum(axis=0)])


def _leanings(ancestry: Values, random: np.random.Generator) -> Values:
    """Half of each source's log odds of being female. Their mean over the ancestry is 0."""
    leanings = random.standard_normal(len(ancestry))
    leanings -= ancestry @ leanings
    return leanings * random.uniform(0.3, 1.3) / np.sqrt(np.average(leanings**2, weights=np.sqrt(ancestry)))


def _strengths(sources: int, random: np.random.Generator) -> Values:
    """One source's is in `STRENGTHS`, most often near its low end, and the others' are weaker."""
    strongest = np.interp(random.random() ** 2, (0, 1), STRENGTHS)
    while sources > 2:
        strengths = random.permutation(np.append(strongest, random.uniform(0, strongest, sources - 1)))
        if 2 * (spreads := np.sqrt(variance_at(strengths))).max() < spreads.sum():
            return strengths
    return np.full(sources, strongest)


def _contributions(arrivals: Values, weights: Values) -> Values:
    """One sex's contributions, from today's ancestry by generation and source, and that sex's weight in each source."""
    contributions = arrivals / arrivals.sum(axis=1).cumsum()[:, None] * weights
    totals = contributions.sum(axis=1, keepdims=True)
    totals[1:] = np.maximum(totals[1:], 1)
    return contributions / totals
