"""Drawing from priors under a constraint, for many rows at once."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Values
from pymethis.errors import PymethisError
from pymethis.streams import Streams, row_seeds

type Draws = dict[str, Values]
type Draw = Callable[[Streams], Draws]
type Constraint = Callable[[Draws], NDArray[np.bool_]]

_PROBE_ROWS = 4_000
_FEWEST_VALID = 2
_MOST_REDRAWS = 500_000


def draw_valid(draw: Draw, is_valid: Constraint, streams: Streams) -> Draws:
    """Redraw each row, whole, until it is valid: the prior conditioned on the constraint."""
    draws = draw(streams)
    pending = np.flatnonzero(~is_valid(draws))
    for _ in range(_MOST_REDRAWS):
        if not len(pending):
            return draws
        redrawn = draw(streams[pending])
        for name, values in redrawn.items():
            draws[name][pending] = values
        pending = pending[~is_valid(redrawn)]
    raise PymethisError(f"A history was still invalid after {_MOST_REDRAWS:,} draws. Narrow the priors that conflict.")


def probe(draw: Callable[[Streams, Values], Draws], generations: int) -> Draws:
    """A fixed set of draws of this many generations, on which to judge a constraint before relying on redrawing."""
    streams = Streams.from_seeds(row_seeds(0, "probe", rows=np.arange(_PROBE_ROWS)))
    return draw(streams, np.full(_PROBE_ROWS, float(generations)))


def is_hopeless(valid: NDArray[np.bool_]) -> bool:
    return bool(valid.sum() < _FEWEST_VALID)
