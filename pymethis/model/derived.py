"""Quantities that follow from a history without any simulation, and that the data tell most directly."""

from collections.abc import Sequence

import numpy as np

from pymethis.arrays import Values
from pymethis.model.history import History

MEANINGS = {
    "age": "age of the admixture: that of one pulse with as many tracts, in generations",
    "spread": "standard deviation of ancestry among people, apart from the chance of inheritance",
}


def meaning_of(name: str) -> str:
    """What a key of `derived_quantities` measures."""
    return MEANINGS.get(name) or f"{name.removeprefix('ancestry.')} ancestry today"


def derived_quantities(histories: History, sources: Sequence[str]) -> dict[str, Values]:
    """For each of many histories, `ancestry.SOURCE`, `age` and `spread`, as expected under random mating.

    The variance among people follows Verdu and Rosenberg (2011). Each meiosis adds as many switches of ancestry to a
    Morgan as the chance that the parent's own two haplotypes differ in source.
    """
    by_generation = np.ascontiguousarray(histories.contributions.transpose(1, 2, 0))
    ancestry, variance, switches = by_generation[0], np.zeros(len(histories.sizes)), np.zeros(len(histories.sizes))
    squares = np.square(ancestry).sum(axis=0)
    variance += (1 - squares) / 2
    for contributions in by_generation[1:]:
        own = (1 - contributions.sum(axis=0)).clip(0)
        switches, of_parents = own * (switches + 1 - squares), own * (variance + squares) + 1 - own
        ancestry = contributions + own * ancestry
        squares = np.square(ancestry).sum(axis=0)
        variance = (of_parents - squares) / 2
    if histories.structure is not None:
        variance += histories.structure**2 * (1 - squares)
    found = {f"ancestry.{source}": own for source, own in zip(sources, ancestry, strict=True)}
    return found | {"age": switches / np.maximum(1 - squares, 1e-9), "spread": np.sqrt(variance.clip(0) / 2)}
