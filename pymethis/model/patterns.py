"""What patterns of contribution and of size have in common: how time is counted, and how their priors are drawn.

Also holds MetHis's curve, and the conversion of patterns from and to the tables of a study file.
"""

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
    """How a scenario counts time.

    The founding date may differ between draws, so methods take `generations`, with a value for each row.

    Attributes:
        duration: The prior on the number of generations from the founding to the sample.
        counts_back: Whether times are generations before the sample, rather than since the founding.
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
        """A uniform prior over every time after the founding of the longest history."""
        return Integer(0, self.longest - 1) if self.counts_back else Integer(1, self.longest)

    @property
    def unit(self) -> str:
        return "generations ago" if self.counts_back else "generation"

    @property
    def last(self) -> str:
        return f"generation {self.longest}" if self.shortest == self.longest else "the last generation"

    def grid(self, generations: Values) -> Values:
        """The generations since the founding in each column of a history, as a (rows, longest + 1) array.

        Rows are aligned at the sample, so a shorter history begins with extra zeros.
        """
        return np.maximum(np.arange(self.longest + 1) - (self.longest - generations[:, None]), 0)

    def convert(self, times: Values, generations: Values) -> Values:
        """Convert times as the scenario writes them to generations since the founding, or the reverse."""
        return generations - times if self.counts_back else times

    def place(self, times: Values, generations: Values) -> Values:
        """The times as (rows, 1) generations since the founding, clipped because adjusted estimates may lie outside."""
        return np.clip(self.convert(times, generations), 1, generations)[:, None]


def falling_curve(high: Values, low: Values, u: Values, x: Values) -> Values:
    """MetHis's hyperbola, from `high` at x = 0 to `low` at x = 1, for `x` of shape (rows, points).

    `u` sets its shape: scaled to fall from 1 to 0, the curve passes through (u, u).
    """
    u = u[:, None]
    height = np.divide(u**2 * (1 - x), u**2 + (1 - 2 * u) * x, out=np.ones_like(x), where=x > 0)
    return low[:, None] + (high - low)[:, None] * height


class Quantity(NamedTuple):
    """One value of a pattern, with its prior.

    `kind` is a key of the pattern's `meanings`. `number` distinguishes several of one kind, as in time1 and time2.
    """

    kind: str
    prior: Prior
    number: int | None = None

    @property
    def name(self) -> str:
        return f"{self.kind}{'' if self.number is None else self.number}"


class Priors(Record):
    """A set of named priors, with an optional constraint among them.

    Its draws also hold each row's "generations". A subclass describes each kind of quantity in `meanings`, and lists
    in `whole` the kinds that are whole numbers.
    """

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
        """Draw valid values from each selected stream. `generations` has a value for every stream, selected or not."""
        return draw_valid(
            lambda some: self.draw_freely(some, calendar, generations[some.selected]),
            lambda draws: self.is_valid(draws, calendar),
            streams,
        )

    def draw_freely(self, streams: Streams, calendar: Calendar, generations: Values) -> Draws:
        """Draw from the priors, ignoring the constraint. `generations` has a value for each selected stream."""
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
        """Refuse priors that almost never satisfy the constraint, in either the shortest or the longest history."""
        for generations in {calendar.shortest, calendar.longest}:
            draws = probe(lambda streams, some: self.draw_freely(streams, calendar, some), generations)
            if is_hopeless(self.is_valid(draws, calendar)):
                priors = ", ".join(f"{name} = {prior}" for name, prior in self.priors().items())
                raise PymethisError(
                    f"{self._rule()}, which never or hardly ever holds in {generations} generations for {priors}"
                )

    def _rule(self) -> str:
        """The constraint in words, for error messages."""
        raise NotImplementedError

    def _is_whole(self, kind: str) -> bool:
        return kind in self.whole


class Pattern(Priors):
    """Priors whose draws imply a value in each generation.

    The quantities of the `time_kinds` must be in the order listed, and at least `least_gap` generations apart.
    """

    time_kinds: ClassVar[tuple[str, ...]] = ()
    least_gap: ClassVar[int] = 1

    def by_generation(self, draws: Draws, calendar: Calendar) -> Values:
        """The (rows, longest + 1) values on `Calendar.grid`. A contribution's value at generation 0 is ignored."""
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
            # This has the same distribution as redrawing until the k times are in order, which would take k! tries.
            draws |= _ordered_times(streams, calendar, generations, names, priors.pop())
        return draws

    def is_valid(self, draws: Draws, calendar: Calendar) -> NDArray[np.bool_]:
        times = self._times(draws, calendar)
        is_inside = (times >= 1) & (times <= draws["generations"])
        return is_inside.all(axis=0) & (np.diff(times, axis=0) >= self.least_gap).all(axis=0)

    def _time_names(self) -> list[str]:
        return [quantity.name for quantity in self.quantities() if quantity.kind in self.time_kinds]

    def _times(self, draws: Draws, calendar: Calendar) -> Values:
        """The pattern's times as generations since the founding, in a (times, rows) array."""
        generations = draws["generations"]
        times = np.reshape([draws[name] for name in self._time_names()], (-1, len(generations)))
        return calendar.convert(times, generations)

    def _is_whole(self, kind: str) -> bool:
        return kind in self.time_kinds or super()._is_whole(kind)


def _ordered_times(streams: Streams, calendar: Calendar, generations: Values, names: list[str], prior: Prior) -> Draws:
    """Draw a distinct time for each of `names`, earliest first, uniformly among those that `prior` allows.

    The result is empty if the prior is not uniform over whole numbers, or allows too few of them.
    """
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
