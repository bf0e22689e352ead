"""How a scenario counts time. Its founding date may differ from one draw to the next."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import PlainSerializer

from pymethis.arrays import Values
from pymethis.errors import PymethisError, suggest
from pymethis.model.priors import ANY_TIME, Draws, Integer, Parameter, Prior, draw_valid, is_hopeless, probe
from pymethis.streams import Streams
from pymethis.validation import Record

CURVE_SHAPE = "curve shape (0 abrupt, 0.5 straight)"


@dataclass(frozen=True)
class Calendar:
    """`duration` is the prior on the generations from the founding to the sample.

    Times count up from the founding, or with `counts_back` down to the sample, which is then 0.
    Every method takes each row's own `generations`.
    """

    duration: Prior
    counts_back: bool = False

    @property
    def shortest(self) -> int:
        return int(self.duration.low)

    @property
    def longest(self) -> int:
        return int(self.duration.high)

    @property
    def any_time(self) -> Prior:
        """The times at which something can happen after the earliest founding."""
        return Integer(0, self.longest - 1) if self.counts_back else Integer(1, self.longest)

    @property
    def unit(self) -> str:
        return "generations ago" if self.counts_back else "generation"

    @property
    def last(self) -> str:
        return f"generation {self.longest}" if self.shortest == self.longest else "the last generation"

    def grid(self, generations: Values) -> Values:
        """(rows, longest + 1) generations since the founding. Rows end together, so later foundings start with 0s."""
        return np.maximum(np.arange(self.longest + 1) - (self.longest - generations[:, None]), 0)

    def convert(self, times: Values, generations: Values) -> Values:
        """From times as written to generations since the founding, or back."""
        return generations - times if self.counts_back else times

    def place(self, times: Values, generations: Values) -> Values:
        """A column of generations since the founding. An adjusted estimate may lie outside its history."""
        return np.clip(self.convert(times, generations), 1, generations)[:, None]


def falling_curve(high: Values, low: Values, u: Values, x: Values) -> Values:
    """MetHis's hyperbola from `high` at x = 0 to `low` at 1, (rows, points). In a unit square it meets (u, u)."""
    u = u[:, None]
    height = np.divide(u**2 * (1 - x), u**2 + (1 - 2 * u) * x, out=np.ones_like(x), where=x > 0)
    return low[:, None] + (high - low)[:, None] * height


class Quantity(NamedTuple):
    """One number of a pattern. `kind` is a key of its `meanings`, and `number` tells apart several of one kind."""

    kind: str
    prior: Prior
    number: int | None = None

    @property
    def name(self) -> str:
        return f"{self.kind}{'' if self.number is None else self.number}"


class Priors(Record):
    """Named priors, and a constraint among them. Draws carry each row's "generations" beside its values."""

    meanings: ClassVar[dict[str, str]] = {}
    whole: ClassVar[tuple[str, ...]] = ()

    def quantities(self) -> list[Quantity]:
        return [Quantity(kind, prior) for kind in self.meanings if (prior := getattr(self, kind)) is not None]

    def priors(self) -> dict[str, Prior]:
        return {quantity.name: quantity.prior for quantity in self.quantities()}

    def parameters(self, calendar: Calendar) -> dict[str, Parameter]:
        parameters = {}
        for quantity in self.quantities():
            bounds = calendar.any_time if quantity.prior == ANY_TIME else quantity.prior
            meaning = self.meanings[quantity.kind].format(
                number=quantity.number, unit=calendar.unit, last=calendar.last
            )
            parameters[quantity.name] = Parameter(bounds.low, bounds.high, self._is_whole(quantity.kind), meaning)
        return parameters

    def draw(self, streams: Streams, calendar: Calendar, generations: Values) -> Draws:
        """`generations` has a value for every stream, selected or not."""
        return draw_valid(
            lambda some: self.draw_freely(some, calendar, generations[some.selected]),
            lambda draws: self.is_valid(draws, calendar),
            streams,
        )

    def draw_freely(self, streams: Streams, calendar: Calendar, generations: Values) -> Draws:
        draws = {"generations": generations}
        for quantity in self.quantities():
            name, prior, chance = quantity.name, quantity.prior, streams.uniform()
            if prior == ANY_TIME:
                draws[name] = calendar.convert(1 + np.floor(chance * generations), generations)
            else:
                value = prior.quantile(chance)
                draws[name] = np.rint(value) if self._is_whole(quantity.kind) else value
        return draws

    def is_valid(self, draws: Draws, calendar: Calendar) -> NDArray[np.bool_]:
        return np.ones(len(draws["generations"]), bool)

    def check(self, calendar: Calendar) -> None:
        """Refuse priors that redrawing could hardly ever satisfy, at either end of the founding's date."""
        for generations in {calendar.shortest, calendar.longest}:
            draws = probe(lambda streams, some: self.draw_freely(streams, calendar, some), generations)
            if is_hopeless(self.is_valid(draws, calendar)):
                priors = ", ".join(f"{name} = {prior}" for name, prior in self.priors().items())
                raise PymethisError(
                    f"{self._rule()}, which never or hardly ever holds in {generations} generations for {priors}"
                )

    def _rule(self) -> str:
        raise NotImplementedError

    def _is_whole(self, kind: str) -> bool:
        return kind in self.whole


class Pattern(Priors):
    """Priors whose draws imply a value in each generation. Its times must come in the order listed."""

    time_kinds: ClassVar[tuple[str, ...]] = ()
    least_gap: ClassVar[int] = 1

    def by_generation(self, draws: Draws, calendar: Calendar) -> Values:
        """Values on the calendar's grid. A contribution at the founding is not the pattern's to say."""
        raise NotImplementedError

    def check(self, calendar: Calendar) -> None:
        allowed = calendar.any_time
        for name in self._time_names():
            prior = self.priors()[name]
            if prior != ANY_TIME and not allowed.low <= prior.low <= prior.high <= allowed.high:
                raise PymethisError(
                    f"{name} = {prior} must lie between the founding and the sample, from {allowed.low} to "
                    f"{allowed.high}"
                )
        super().check(calendar)

    def draw_freely(self, streams: Streams, calendar: Calendar, generations: Values) -> Draws:
        draws = super().draw_freely(streams, calendar, generations)
        names = self._time_names()
        if self.least_gap and len(priors := {self.priors()[name] for name in names}) == 1:
            # The same distribution as redrawing until in order, which takes k! tries for k times.
            draws |= _ordered_times(streams, calendar, generations, names, priors.pop())
        return draws

    def is_valid(self, draws: Draws, calendar: Calendar) -> NDArray[np.bool_]:
        times = self._times(draws, calendar)
        is_inside = (times >= 1) & (times <= draws["generations"])
        return is_inside.all(axis=0) & (np.diff(times, axis=0) >= self.least_gap).all(axis=0)

    def _time_names(self) -> list[str]:
        return [quantity.name for quantity in self.quantities() if quantity.kind in self.time_kinds]

    def _times(self, draws: Draws, calendar: Calendar) -> Values:
        """(times, rows) generations since the founding."""
        generations = draws["generations"]
        times = np.reshape([draws[name] for name in self._time_names()], (-1, len(generations)))
        return calendar.convert(times, generations)

    def _is_whole(self, kind: str) -> bool:
        return kind in self.time_kinds or super()._is_whole(kind)


def _ordered_times(streams: Streams, calendar: Calendar, generations: Values, names: list[str], prior: Prior) -> Draws:
    """A uniform subset of the times that `prior` allows, earliest first; nothing if that is not its distribution."""
    bounds = calendar.any_time if prior == ANY_TIME else prior
    choices = np.arange(bounds.low, bounds.high + 1.0)
    if not isinstance(bounds, Integer) or len(choices) < len(names):
        return {}
    keys = streams.words(len(choices))
    placed = calendar.convert(np.broadcast_to(choices, keys.shape), generations[:, None])
    keys[(placed < 1) | (placed > generations[:, None])] = np.iinfo(np.uint64).max
    subset = np.sort(choices[keys.argsort(axis=1, kind="stable")[:, : len(names)]], axis=1)
    return dict(zip(names, subset.T[::-1] if calendar.counts_back else subset.T, strict=True))


def build_pattern[Kind: Pattern](fields: Any, kinds: Mapping[str, type[Kind]]) -> Kind:
    """A pattern from its table in a study file."""
    if type(fields) in kinds.values():
        return fields
    if not isinstance(fields, dict) or "pattern" not in fields:
        raise PymethisError(f'write {{ pattern = "...", ... }}, with one of {", ".join(kinds)}')
    name = str(fields["pattern"])
    if name not in kinds:
        raise PymethisError(f"unknown pattern {name!r}. {suggest(name, kinds)}")
    return kinds[name](**fields)


def _describe(patterns: Any) -> Any:
    if isinstance(patterns, tuple):
        return [_describe(pattern) for pattern in patterns]
    return patterns.model_dump(mode="json", exclude_none=True)


AS_TABLES = PlainSerializer(_describe)
