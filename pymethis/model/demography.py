"""A history in the demes format, which msprime, SLiM and others run."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from pymethis.arrays import Values
from pymethis.errors import PymethisError
from pymethis.model.history import ROUNDING, History


def as_demes(history: History, names: Sequence[str], *, source_size: float, splits: Values) -> dict[str, Any]:
    """`names` are the sources' and then the admixed population's.

    `splits` has the generations since each pair of sources parted: 1 and 2, 1 and 3, and so on. Time counts back from
    the sample, and a generation's migrants are its parents, who lived one generation earlier.
    """
    start, shares = len(history.sizes), history.contributions
    if not (splits.min() > start and source_size >= 1):
        raise PymethisError(f"The sources need a positive size, and must part over {start} generations ago.")
    identifiers = _identifiers([*names, *["ancestral"] * (len(names) - 2)])
    (*sources, admixed), spare_names = identifiers[: len(names)], identifiers[len(names) :]

    def givers(generation: int) -> tuple[list[str], list[float]]:
        own = shares[generation] / max(shares[generation].sum() * (1 + 1e-12), 1)
        return [sources[number] for number in np.flatnonzero(own > ROUNDING)], own[own > ROUNDING].tolist()

    lasts = np.flatnonzero(np.diff(history.sizes, append=0))
    epochs = [{"start_size": int(history.sizes[last]), "end_time": int(start - 1 - last)} for last in lasts]
    ancestors, proportions = givers(0)
    founding = {
        "start_time": start,
        "ancestors": ancestors,
        "proportions": np.divide(proportions, sum(proportions)).tolist(),
    }
    return {
        "time_units": "generations",
        "demes": [
            *_tree_of_sources(sources, spare_names, splits, source_size),
            {"name": admixed, **founding, "epochs": epochs},
        ],
        "pulses": [
            {"sources": pulse[0], "dest": admixed, "time": start - generation, "proportions": pulse[1]}
            for generation in range(1, start)
            if (pulse := givers(generation))[0]
        ],
    }


def _tree_of_sources(sources: list[str], spare_names: list[str], splits: Values, size: float) -> list[dict[str, Any]]:
    """Their demes and their ancestors', oldest first. Groups part at the mean time of their pairs (UPGMA)."""
    from scipy.cluster.hierarchy import linkage, to_tree

    demes: list[dict[str, Any]] = []

    def add(node: Any, parent: str | None, parent_time: float) -> None:
        name, time = parent, round(node.dist)
        if time < parent_time:  # else it is one more branch of the same split
            name = sources[node.id] if node.is_leaf() else spare_names.pop(0)
            ancestors = {"ancestors": [parent]} if parent else {}
            demes.append({"name": name, **ancestors, "epochs": [{"start_size": size, "end_time": time}]})
        for child in () if node.is_leaf() else (node.left, node.right):
            add(child, name, time)

    add(to_tree(linkage(splits, "average")), None, np.inf)
    return demes


def _identifiers(names: Sequence[str]) -> list[str]:
    """The format takes only names that Python would."""
    found: list[str] = []
    for name in names:
        name = re.sub(r"\W|^(?=\d)", "_", name)
        while name in found:
            name += "_"
        found.append(name)
    return found
