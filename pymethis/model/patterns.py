"""Patterns: priors over how one quantity, a source's contribution or the size, runs through time."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PlainSerializer, PlainValidator, field_validator

from pymethis.errors import PymethisError
from pymethis.model.priors import (
    ANY_CURVATURE,
    ANY_SHARE,
    Curvature,
    Generation,
    Integer,
    Parameter,
    Prior,
    Share,
    Size,
    Values,
)
from pymethis.model.rejection import Draws, draw_valid, is_hopeless, probe
from pymethis.streams import Streams
from pymethis.validation import Record, suggest

MAX_GENERATIONS = 1_000


def falling_curve(high: Values, low: Values, u: Values, points: int) -> Values:
    """MetHis's hyperbola from `high` to `low`, (rows, points). Scaled to a unit square, it meets (u, u)."""
    x = np.linspace(0, 1, points)[1:]
    u = u[:, None]
    height = np.ones((len(u), points))
    height[:, 1:] = u**2 * (1 - x) / (u**2 + (1 - 2 * u) * x)
    return low[:, None] + (high - low)[:, None] * height


class Pattern(Record):
    """Named priors, a constraint among them, and the values by generation that a draw implies."""

    meanings: ClassVar[dict[str, str]] = {}

    def priors(self, generations: int) -> dict[str, Prior]:
        return {name: getattr(self, name) for name in self.meanings}

    def parameters(self, generations: int) -> dict[str, Parameter]:
        return {
            name: Parameter(prior.low, prior.high, self._is_whole(name), self._meaning(name, generations))
            for name, prior in self.priors(generations).items()
        }

    def by_generation(self, draws: Draws, generations: int) -> Values:
        """(rows, generations + 1). A contribution's column 0 is left to the founding."""
        raise NotImplementedError

    def draw(self, streams: Streams, generations: int) -> Draws:
        return draw_valid(lambda some: self._draw_freely(some, generations), self._is_valid, streams)

    def check(self, generations: int) -> None:
        """Refuse priors that redrawing could hardly ever satisfy."""
        draws = probe(lambda streams: self._draw_freely(streams, generations))
        if is_hopeless(self._is_valid(draws)):
            priors = ", ".join(f"{name} = {prior}" for name, prior in self.priors(generations).items())
            raise PymethisError(f"{self._rule()}, which never or hardly ever holds for {priors}")

    def _draw_freely(self, streams: Streams, generations: int) -> Draws:
        draws = {name: prior.quantile(streams.uniform()) for name, prior in self.priors(generations).items()}
        return {name: np.rint(values) if self._is_whole(name) else values for name, values in draws.items()}

    def _is_valid(self, draws: Draws) -> NDArray[np.bool_]:
        return np.ones(len(next(iter(draws.values()))), bool)

    def _rule(self) -> str:
        raise NotImplementedError

    def _is_whole(self, name: str) -> bool:
        return False

    def _meaning(self, name: str, generations: int) -> str:
        return self.meanings[name].format(generations=generations)


class Constant(Pattern):
    """The same share of parents in every generation after the founding."""

    pattern: Literal["constant"] = "constant"
    share: Share = ANY_SHARE
    meanings: ClassVar = {"share": "contribution in every generation"}

    def by_generation(self, draws: Draws, generations: int) -> Values:
        return np.repeat(draws["share"][:, None], generations + 1, axis=1)


class _Monotonic(Pattern):
    first: Share = ANY_SHARE
    last: Share = ANY_SHARE
    u: Curvature = ANY_CURVATURE
    ratio: float = Field(3.0, ge=1)
    meanings: ClassVar = {
        "first": "contribution at generation 1",
        "last": "contribution at generation {generations}",
        "u": "curve shape (0 abrupt, 0.5 straight)",
    }
    larger: ClassVar[str]
    smaller: ClassVar[str]

    def parameters(self, generations: int) -> dict[str, Parameter]:
        """With the bounds that the ratio implies, so that no estimate can pass them."""
        parameters = super().parameters(generations)
        larger, smaller = parameters[self.larger], parameters[self.smaller]
        return parameters | {
            self.larger: replace(larger, low=min(max(larger.low, smaller.low * self.ratio), larger.high)),
            self.smaller: replace(smaller, high=max(min(smaller.high, larger.high / self.ratio), smaller.low)),
        }

    def by_generation(self, draws: Draws, generations: int) -> Values:
        curve = falling_curve(draws[self.larger], draws[self.smaller], draws["u"], generations)
        return np.pad(curve if self.larger == "first" else curve[:, ::-1], ((0, 0), (1, 0)))

    def check(self, generations: int) -> None:
        if generations < 2:
            raise PymethisError("a contribution needs at least 2 generations to increase or decrease in")
        super().check(generations)

    def _is_valid(self, draws: Draws) -> NDArray[np.bool_]:
        return draws[self.larger] + 1e-12 >= self.ratio * draws[self.smaller]

    def _rule(self) -> str:
        return f"{self.larger} must be at least {self.ratio:g} times {self.smaller} (set `ratio` to relax this)"


class Decreasing(_Monotonic):
    """A share that falls from `first` (generation 1) to `last`, by a factor of at least `ratio`."""

    pattern: Literal["decreasing"] = "decreasing"
    larger, smaller = "first", "last"


class Increasing(_Monotonic):
    """A share that rises from `first` (generation 1) to `last`, by a factor of at least `ratio`."""

    pattern: Literal["increasing"] = "increasing"
    larger, smaller = "last", "first"


class Pulse(Record):
    """A share of the parents of one generation. By default `time` is any generation after the founding."""

    time: Generation | None = None
    share: Share = ANY_SHARE


class Pulses(Pattern):
    """Pulses in distinct generations, earliest first. `pulses` is their list, or just their number."""

    pattern: Literal["pulses"] = "pulses"
    pulses: tuple[Pulse, ...] = Field((Pulse(),), min_length=1)

    @field_validator("pulses", mode="before")
    @classmethod
    def _count_as_list(cls, pulses: Any) -> Any:
        if type(pulses) is not int:
            return pulses
        if not 1 <= pulses <= MAX_GENERATIONS:
            raise PymethisError(f"the number of pulses must be from 1 to the generations, not {pulses}")
        return (Pulse(),) * pulses

    def priors(self, generations: int) -> dict[str, Prior]:
        priors = {}
        for number, pulse in enumerate(self.pulses, 1):
            priors[f"time{number}"] = pulse.time or Integer(1, generations)
            priors[f"pulse{number}"] = pulse.share
        return priors

    def by_generation(self, draws: Draws, generations: int) -> Values:
        rows = np.arange(len(draws["time1"]))
        shares = np.zeros((len(rows), generations + 1))
        for number in range(1, len(self.pulses) + 1):
            shares[rows, draws[f"time{number}"].astype(int)] += draws[f"pulse{number}"]
        return shares

    def check(self, generations: int) -> None:
        if len(self.pulses) > generations:
            raise PymethisError(f"{len(self.pulses)} pulses do not fit into {generations} generations")
        for pulse in self.pulses:
            if pulse.time and pulse.time.high > generations:
                raise PymethisError(f"a pulse's time, {pulse.time}, lies past generation {generations}")
        super().check(generations)

    def _draw_freely(self, streams: Streams, generations: int) -> Draws:
        draws = super()._draw_freely(streams, generations)
        names = self._time_names()
        prior, *others = (self.priors(generations)[name] for name in names)
        choices = int(prior.high - prior.low) + 1
        if isinstance(prior, Integer) and others == [prior] * len(others) and choices >= len(names):
            # The same distribution as redrawing until in order, which takes k! tries for k pulses.
            subset = np.sort(streams.words(choices).argsort(axis=1)[:, : len(names)], axis=1)
            draws.update(zip(names, subset.T + float(prior.low), strict=True))
        return draws

    def _time_names(self) -> list[str]:
        return [f"time{number}" for number in range(1, len(self.pulses) + 1)]

    def _is_valid(self, draws: Draws) -> NDArray[np.bool_]:
        return np.all(np.diff([draws[name] for name in self._time_names()], axis=0) > 0, axis=0)

    def _rule(self) -> str:
        return "each pulse must come later than the one listed before it"

    def _is_whole(self, name: str) -> bool:
        return name.startswith("time")

    def _meaning(self, name: str, generations: int) -> str:
        if self._is_whole(name):
            return f"pulse {name.removeprefix('time')} generation"
        return f"pulse {name.removeprefix('pulse')} contribution"


class _SizePattern(Pattern):
    def smallest(self, generations: int) -> Values:
        """The lowest size that each generation can have."""
        lows = {name: np.array([float(prior.low)]) for name, prior in self.priors(generations).items()}
        if not self._is_valid(lows)[0]:
            lows["founding"] = lows["last"] = np.maximum(lows["founding"], lows["last"])
        return self.by_generation(lows, generations)[0]

    def _is_whole(self, name: str) -> bool:
        return name != "u"


class ConstantSize(_SizePattern):
    """`people` in every generation."""

    pattern: Literal["constant"] = "constant"
    people: Size
    meanings: ClassVar = {"people": "in every generation"}

    def by_generation(self, draws: Draws, generations: int) -> Values:
        return np.repeat(draws["people"][:, None], generations + 1, axis=1)


class ChangingSize(_SizePattern):
    """A size that moves from `founding` to `last` along the same curve as a contribution."""

    pattern: Literal["increasing", "decreasing"]
    founding: Size
    last: Size
    u: Curvature = ANY_CURVATURE
    meanings: ClassVar = {
        "founding": "at the founding",
        "last": "at generation {generations}",
        "u": _Monotonic.meanings["u"],
    }

    def by_generation(self, draws: Draws, generations: int) -> Values:
        if self.pattern == "decreasing":
            return falling_curve(draws["founding"], draws["last"], draws["u"], generations + 1)
        return falling_curve(draws["last"], draws["founding"], draws["u"], generations + 1)[:, ::-1]

    def _is_valid(self, draws: Draws) -> NDArray[np.bool_]:
        growth = draws["last"] - draws["founding"]
        return growth <= 0 if self.pattern == "decreasing" else growth >= 0

    def _rule(self) -> str:
        return f"the size must be {self.pattern} from founding to last"


def _build(fields: Any, kinds: Mapping[str, type[Pattern]]) -> Pattern:
    if isinstance(fields, Pattern) and type(fields) in kinds.values():
        return fields
    if not isinstance(fields, dict) or "pattern" not in fields:
        raise PymethisError(f'write {{ pattern = "...", ... }}, with one of {", ".join(kinds)}')
    name = str(fields["pattern"])
    if name not in kinds:
        raise PymethisError(f"unknown pattern {name!r}. {suggest(name, kinds)}")
    return kinds[name](**fields)


def _contribution(fields: Any) -> Pattern:
    kinds: dict[str, type[Pattern]] = {
        "pulses": Pulses,
        "constant": Constant,
        "increasing": Increasing,
        "decreasing": Decreasing,
    }
    return _build({"pattern": fields} if isinstance(fields, str) else fields, kinds)


def _size(fields: Any) -> Pattern:
    if isinstance(fields, Pattern) or (isinstance(fields, dict) and len(fields) > 1):
        return _build(fields, {"constant": ConstantSize, "increasing": ChangingSize, "decreasing": ChangingSize})
    return ConstantSize(people=fields)


_AS_WRITTEN = PlainSerializer(lambda pattern: pattern.model_dump(mode="json", exclude_none=True))
Contribution = Annotated[Pattern, PlainValidator(_contribution), _AS_WRITTEN]
PopulationSize = Annotated[_SizePattern, PlainValidator(_size), _AS_WRITTEN]
