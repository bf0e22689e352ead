"""Structure within the admixed sample: its people come from places that share a history but differ in ancestry."""

from dataclasses import replace

import numpy as np

from pymethis.arrays import Values
from pymethis.model.contributions import fit_sexes
from pymethis.model.history import History, Pool

_PLACES = (2, 2, 2, 3, 4, 6)
_SEARCH_STEPS = 12


def shifted(shares: Values, logs: Values) -> Values:
    """The sources' `shares`, along the last axis, each multiplied by the exponential of its `logs`, and rescaled."""
    shares = shares * np.exp(logs)
    return shares / shares.sum(axis=-1, keepdims=True)


def draw_weights(random: np.random.Generator) -> Values:
    """The fraction of the sample from each of a random number of places."""
    return random.dirichlet(np.full(random.choice(_PLACES), 2))


def places_around(ancestry: Values, offsets: Values, weights: Values) -> Values:
    """(places, sources) ancestries that differ by about these `offsets` in their logs, and average to `ancestry`."""
    places = shifted(ancestry, offsets)
    for _ in range(5):
        places = shifted(places, np.log(ancestry / (weights @ places)))
    return places


def as_places(history: History, random: np.random.Generator) -> Pool:
    """Split a history that has `structure` into places. Their number, sizes and differences are drawn at random."""
    assert history.structure is not None
    ancestry, weights = history.ancestry()[-1] + 1e-6, draw_weights(random)
    offsets, scale = random.standard_normal((len(weights), len(ancestry))), 1.0
    wanted = history.structure * np.sqrt(1 - ancestry @ ancestry + 1e-5)
    for _ in range(_SEARCH_STEPS):
        places = places_around(ancestry, (scale * offsets).clip(-8, 8), weights)
        found = np.sqrt(weights @ np.square(places - ancestry).sum(axis=1))
        if abs(found - wanted) < 0.02 * wanted:
            break
        scale *= np.clip(wanted / found, 0.1, 3)
    arrived = history.arrivals()

    def of_place(factors: Values) -> History:
        own = arrived * factors
        so_far = own.sum(axis=1).cumsum()[:, None]
        contributions = np.divide(own, so_far, out=np.zeros_like(own), where=so_far > 0)
        founding = int(np.argmax(so_far[:, 0] > 0))
        contributions[:founding] = contributions[founding]
        excess = history.female_excess
        if excess is not None:
            mothers = contributions * (1 + excess / np.maximum(history.contributions, 1e-12))
            excess = fit_sexes(np.array([mothers, 2 * contributions - mothers]))[0] - contributions
        return replace(history, contributions=contributions, female_excess=excess, structure=None)

    return Pool([of_place(own / ancestry) for own in places], weights)
