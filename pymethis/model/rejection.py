"""Drawing from priors under a constraint, for many rows at once."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from pymethis.model.priors import Values
from pymethis.streams import Streams, row_seeds

Draws = dict[str, Values]
Draw = Callable[[Streams], Draws]
Constraint = Callable[[Draws], NDArray[np.bool_]]

_PROBE_ROWS = 4_000
_FEWEST_VALID = 2


def draw_valid(draw: Draw, is_valid: Constraint, streams: Streams) -> Draws:
    """Redraw each row, whole, until it is valid: the prior conditioned on the constraint."""
    draws = draw(streams)
    pending = np.flatnonzero(~is_valid(draws))
    while len(pending):
        redrawn = draw(streams[pending])
        for name, values in redrawn.items():
            draws[name][pending] = values
        pending = pending[~is_valid(redrawn)]
    return draws


def probe(draw: Draw) -> Draws:
    """A fixed set of draws, on which to judge a constraint before relying on redrawing."""
    return draw(Streams.from_seeds(row_seeds(0, "probe", rows=np.arange(_PROBE_ROWS))))


def is_hopeless(valid: NDArray[np.bool_]) -> bool:
    return bool(valid.sum() < _FEWEST_VALID)
