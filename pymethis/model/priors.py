"""Prior distributions of single numbers, the field types that accept them, and drawing under a constraint."""

import dataclasses
import math
from collections.abc import Callable
from numbers import Real
from typing import Annotated, Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import PlainSerializer, PlainValidator

from pymethis.arrays import Values
from pymethis.errors import PymethisError
from pymethis.streams import Streams, row_seeds

MIN_SIZE = 4
MAX_SIZE = 1_000_000
MAX_GENERATIONS = 1_000

type Draws = dict[str, Values]
type Draw = Callable[[Streams], Draws]
type Constraint = Callable[[Draws], NDArray[np.bool_]]

_PROBE_ROWS = 4_000
_FEWEST_VALID = 2
_MOST_REDRAWS = 500_000


@dataclasses.dataclass(frozen=True)
class Prior:
    """A distribution between two bounds."""

    low: float
    high: float
    key: ClassVar[str]

    def __post_init__(self) -> None:
        if not (_is_number(self.low) and _is_number(self.high)):
            raise PymethisError(f"a prior's bounds must be numbers, not {self.low!r} and {self.high!r}")
        if self.low > self.high:
            raise PymethisError(f"the prior {self} runs backwards; put the smaller bound first")

    def quantile(self, probability: Values) -> Values:
        """The value at each cumulative `probability`, which turns uniform numbers in [0, 1) into draws."""
        return self.low + (self.high - self.low) * probability

    def describe(self) -> Any:
        """The prior as a study file writes it."""
        return {self.key: [float(self.low), float(self.high)]}

    def __str__(self) -> str:
        return f"{self.key}({self.low:g}, {self.high:g})"


class Fixed(Prior):
    """A known value, which is therefore not a parameter. A plain number means the same wherever a prior is expected.

    Attributes:
        low, high: Both equal the value.

    Example:
        >>> pm.Pulse(share=pm.Fixed(0.3)) == pm.Pulse(share=0.3)
        True
    """

    def __init__(self, value: float) -> None:
        super().__init__(value, value)

    def describe(self) -> Any:
        return float(self.low)

    def __str__(self) -> str:
        return f"{self.low:g}"

    def __repr__(self) -> str:
        return f"Fixed({self.low})"


class Uniform(Prior):
    """A uniform prior. A pair [low, high] means the same wherever the value need not be a whole number.

    Attributes:
        low, high: The bounds.

    Example:
        >>> pm.Uniform(0, 0.5).quantile(0.5)
        0.25
    """

    key = "uniform"


class LogUniform(Prior):
    """A prior that is uniform in the logarithm.

    Attributes:
        low, high: The bounds of the value itself, both above 0.

    Example:
        >>> round(pm.LogUniform(100, 10_000).quantile(0.5))
        1000
    """

    key = "log_uniform"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.low <= 0:
            raise PymethisError(f"the prior {self} needs bounds above 0")

    def quantile(self, probability: Values) -> Values:
        return self.low * (self.high / self.low) ** probability


class Integer(Prior):
    """A uniform prior over whole numbers. A pair [low, high] means the same for a time or a size.

    Attributes:
        low, high: The bounds, both included.

    Example:
        >>> pm.Pulse(time=pm.Integer(1, 5)) == pm.Pulse(time=[1, 5])
        True
    """

    key = "integer"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.low % 1 or self.high % 1:
            raise PymethisError(f"the prior {self} needs whole numbers")

    def quantile(self, probability: Values) -> Values:
        return self.low + np.floor((self.high - self.low + 1) * probability)


class ZeroOrUniform(Prior):
    """A prior on something that may be absent: 0 with probability one half, and otherwise uniform up to `high`.

    Attributes:
        low: 0.
        high: The upper bound.

    Example:
        >>> pm.ZeroOrUniform(0, 0.6).quantile(0.75).item()
        0.3
    """

    key = "zero_or_uniform"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.low:
            raise PymethisError(f"the prior {self} needs a lower bound of 0")

    def quantile(self, probability: Values) -> Values:
        return self.high * np.maximum(2 * probability - 1, 0)


class AnyTime(Prior):
    """A uniform prior over the generations after the founding, however many a history has. It is written "any"."""

    def describe(self) -> Any:
        return "any"

    def __str__(self) -> str:
        return "any"


@dataclasses.dataclass(frozen=True)
class Parameter:
    """What inference needs to know about an unknown value. `Scenario.parameters` returns these by name.

    Attributes:
        low, high: The bounds of its prior.
        integer: Whether it is a whole number.
        meaning: A description in words, for reports.
    """

    low: float
    high: float
    integer: bool = False
    meaning: str = ""


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


_KINDS = {kind.key: kind for kind in (Uniform, LogUniform, Integer, ZeroOrUniform)}


def is_prior(table: dict[str, Any]) -> bool:
    """Whether a study file's table is one prior, such as { uniform = [0, 1] }, rather than priors by source."""
    return len(table) == 1 and next(iter(table)) in _KINDS


def _parse(value: Any, pair: type[Prior]) -> Prior:
    """A prior from any of the ways to write one. `pair` is the class that [low, high] means."""
    match value:
        case Prior():
            return value
        case [low, high]:
            return pair(low, high)
        case dict() if is_prior(value):
            ((key, bounds),) = value.items()
            if isinstance(bounds, list | tuple) and len(bounds) == 2:
                return _KINDS[key](*bounds)
        case _ if _is_number(value):
            return Fixed(value)
    raise PymethisError(
        f"{value!r} is not a prior; write a number, [low, high], or one of "
        + ", ".join(f"{{ {key} = [low, high] }}" for key in _KINDS)
    )


def prior_between(low: float, high: float, whole: bool = False) -> Callable[[Any], Prior]:
    """A validator that parses a prior and requires it to lie within these limits, in whole numbers if `whole`."""

    def validate(value: Any) -> Prior:
        prior = _parse(value, Integer if whole else Uniform)
        if prior.low < low or prior.high > high:
            raise PymethisError(f"{prior} must lie between {low:,} and {high:,}")
        if whole and (prior.low % 1 or prior.high % 1):
            raise PymethisError(f"{prior} must be given in whole numbers")
        return prior

    return validate


def priors_by_source(low: float, high: float, *, word: str | None = None) -> Callable[[Any], Any]:
    """A validator that accepts one prior for all sources, a dict of priors by source, or the keyword `word`."""
    check = prior_between(low, high)

    def validate(written: Any) -> Any:
        if isinstance(written, dict) and not is_prior(written):
            return {str(source): check(prior) for source, prior in written.items()}
        return word if isinstance(written, str) and written == word else check(written)

    return validate


def _as_written(priors: Any) -> Any:
    if isinstance(priors, dict):
        return {source: prior.describe() for source, prior in priors.items()}
    return priors if isinstance(priors, str) else priors.describe()


def _time(value: Any) -> Prior:
    return ANY_TIME if value in ("any", ANY_TIME) else prior_between(0, MAX_GENERATIONS, whole=True)(value)


AS_WRITTEN = PlainSerializer(_as_written)
type Share = Annotated[Prior, PlainValidator(prior_between(0, 1)), AS_WRITTEN]
type Shares = Annotated[Prior | dict[str, Prior], PlainValidator(priors_by_source(0, 1)), AS_WRITTEN]
type Curvature = Annotated[Prior, PlainValidator(prior_between(0, 0.5)), AS_WRITTEN]
type Duration = Annotated[Prior, PlainValidator(prior_between(1, MAX_GENERATIONS, whole=True)), AS_WRITTEN]
type Time = Annotated[Prior, PlainValidator(_time), AS_WRITTEN]
type Size = Annotated[Prior, PlainValidator(prior_between(MIN_SIZE, MAX_SIZE, whole=True)), AS_WRITTEN]

ANY_SHARE = Uniform(0, 1)
ANY_CURVATURE = Uniform(0, 0.5)
ANY_TIME = AnyTime(0, MAX_GENERATIONS)


def draw_valid(draw: Draw, is_valid: Constraint, streams: Streams) -> Draws:
    """Draw from the prior conditioned on a constraint, by redrawing all of a row's values until the row is valid."""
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
    """Trial draws from a fixed seed, for histories of this length, which show how often a constraint holds."""
    streams = Streams.from_seeds(row_seeds(0, "probe", rows=np.arange(_PROBE_ROWS)))
    return draw(streams, np.full(_PROBE_ROWS, float(generations)))


def is_hopeless(valid: NDArray[np.bool_]) -> bool:
    """Whether so few of the draws from `probe` are valid that redrawing would take too long."""
    return bool(valid.sum() < _FEWEST_VALID)
