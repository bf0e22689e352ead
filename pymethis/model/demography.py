"""A history in the demes format, which msprime, SLiM and others run."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from pymethis.errors import PymethisError
from pymethis.model.history import ROUNDING, History


def as_demes(history: History, names: Sequence[str], *, source_size: float, split: float) -> dict[str, Any]:
    """`names` are the sources' and then the admixed population's. The sources part `split` generations ago.

    Time counts back from the sample, and a generation's migrants are its parents, who lived one generation earlier.
    """
    start, shares = len(history.sizes), history.contributions
    if not (split > start and source_size >= 1):
        raise PymethisError(f"The sources need a positive size, and must part over {start} generations ago.")
    *sources, admixed, root = _identifiers([*names, "ancestral"])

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
            {"name": root, "epochs": [{"start_size": source_size, "end_time": split}]},
            *({"name": name, "ancestors": [root], "epochs": [{"start_size": source_size}]} for name in sources),
            {"name": admixed, **founding, "epochs": epochs},
        ],
        "pulses": [
            {"sources": pulse[0], "dest": admixed, "time": start - generation, "proportions": pulse[1]}
            for generation in range(1, start)
            if (pulse := givers(generation))[0]
        ],
    }


def _identifiers(names: Sequence[str]) -> list[str]:
    """The format takes only names that Python would."""
    found: list[str] = []
    for name in names:
        name = re.sub(r"\W|^(?=\d)", "_", name)
        while name in found:
            name += "_"
        found.append(name)
    return found
