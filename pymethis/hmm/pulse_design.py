"""What is free in a pulse model, as a point in a box: logs of times, and logits of fractions."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pymethis.arrays import Values
from pymethis.errors import PymethisError
from pymethis.hmm.pulse_model import PulseModel

DEFAULT_SIZE = 10_000
TIME_BOUNDS = (1.0, 10_000.0)
FRACTION_BOUNDS = (1e-5, 1 - 1e-5)

_GRID_POINTS = 7
_MOST_STARTS = 60


@dataclass(frozen=True, eq=False)
class PulseDesign:
    """Each pulse's source, time and share, which are NaN if free. The founder's time is infinite.

    `totals` is each source's share of today's ancestry, or None if those are free. A source's free pulses share
    what its fixed ones leave; if it has none free, its fixed shares are weights.
    """

    sources: tuple[int, ...]
    times: Values
    shares: Values
    totals: Values | None
    size: float = DEFAULT_SIZE
    time_bounds: tuple[float, float] = TIME_BOUNDS
    fraction_bounds: tuple[float, float] = FRACTION_BOUNDS

    def __post_init__(self) -> None:
        if not 0 < self.time_bounds[0] < self.time_bounds[1] < math.inf:
            raise PymethisError(f"The bounds on times, {self.time_bounds}, must be positive, with the smaller first.")
        if not 0 < self.fraction_bounds[0] < self.fraction_bounds[1] < 1:
            raise PymethisError(f"The bounds on fractions, {self.fraction_bounds}, must rise between 0 and 1.")
        if not 1 <= self.size < math.inf:
            raise PymethisError(f"The population's size must be at least 1, not {self.size}.")
        if self.totals is not None and any(
            free and self._left(source, self.totals) <= 0 for source, free in self._free_shares.items()
        ):
            raise PymethisError("A source's fixed pulses take all of its ancestry, and leave none for its free ones.")

    @cached_property
    def free_times(self) -> list[int]:
        """The pulses whose times are the first coordinates."""
        return np.flatnonzero(np.isnan(self.times)).tolist()

    @cached_property
    def bounds(self) -> Values:
        fractions = sum(max(len(free) - 1, 0) for free in self._free_shares.values())
        fractions += len(self._free_shares) - 1 if self.totals is None else 0
        columns = [np.log(self.time_bounds)] * len(self.free_times) + [
            _logit(np.array(self.fraction_bounds))
        ] * fractions
        return np.reshape(columns, (-1, 2)).T

    def model(self, point: Values) -> PulseModel:
        times, shares = self.times.copy(), self.shares.copy()
        times[self.free_times] = np.exp(point[: len(self.free_times)])
        fractions = iter(1 / (1 + np.exp(-point[len(self.free_times) :])))

        def split(whole: float, parts: int) -> list[float]:
            taken = []
            for fraction in itertools.islice(fractions, parts - 1):
                taken.append(whole * fraction)
                whole *= 1 - fraction
            return [*taken, whole]

        totals = np.array(split(1.0, len(self._free_shares))) if self.totals is None else self.totals
        for source, free in self._free_shares.items():
            own = np.equal(self.sources, source)
            if free:
                shares[free] = split(self._left(source, totals), len(free))
            else:
                shares[own] *= totals[source] / shares[own].sum()
        return PulseModel(self.sources, times, shares / shares.sum(), self.size)

    def point(self, times: Values, weights: Values, totals: Values) -> Values:
        """Where the free times are `times`, and the free shares of a source are in proportion to `weights`."""
        groups = [totals] * (self.totals is None) + [weights[free] for free in self._free_shares.values()]
        logits = [np.log(parts[:-1] / parts[::-1].cumsum()[-2::-1]) for parts in groups if len(parts) > 1]
        return np.concatenate([np.log(times), *logits]).clip(*self.bounds)

    def starts(self, totals: Values) -> list[Values]:
        """Points spread over the times. Of those that only swap like pulses, one is enough."""
        edges = np.geomspace(*self.time_bounds, 2 * _GRID_POINTS + 1)
        grid = np.geomspace(edges[1], edges[-2], max(_GRID_POINTS, len(self.free_times)))
        kinds = [(self.sources[pulse], np.nan_to_num(self.shares[pulse])) for pulse in self.free_times]
        spreads = list(
            {
                frozenset(zip(kinds, times, strict=True)): times for times in itertools.permutations(grid, len(kinds))
            }.values()
        )
        spreads = spreads[:: -(-len(spreads) // _MOST_STARTS)]
        return [self.point(np.array(times), np.ones(len(self.sources)), totals) for times in spreads]

    @cached_property
    def _free_shares(self) -> dict[int, list[int]]:
        free = np.isnan(self.shares)
        return {
            source: np.flatnonzero(free & np.equal(self.sources, source)).tolist()
            for source in sorted(set(self.sources))
        }

    def _left(self, source: int, totals: Values) -> float:
        return float(totals[source] - np.nansum(self.shares[np.equal(self.sources, source)]))


def _logit(fractions: Values) -> Values:
    return np.log(fractions / (1 - fractions))
