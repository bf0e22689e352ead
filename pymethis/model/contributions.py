"""Patterns of a source's contribution: the share of a generation's parents that it gives."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PlainValidator, field_validator

from pymethis.arrays import Values
from pymethis.errors import PymethisError
from pymethis.model.patterns import AS_TABLES, CURVE_SHAPE, Calendar, Pattern, Quantity, build_pattern, falling_curve
from pymethis.model.priors import (
    ANY_CURVATURE,
    ANY_SHARE,
    ANY_TIME,
    MAX_GENERATIONS,
    Curvature,
    Draws,
    Parameter,
    Share,
    Time,
)
from pymethis.validation import Record

_PERIOD_MEANINGS = {"start": "start of the period ({unit})", "end": "end of the period ({unit})"}


class Flow(Pattern):
    """With a `sex`, its shares are of the mothers alone, or of the fathers."""

    sex: Literal["female", "male"] | None = None


class _Period(Flow):
    """From `start` to `end`, both included; by default from generation 1 to the last."""

    start: Time | None = None
    end: Time | None = None
    time_kinds: ClassVar = ("start", "end")

    @property
    def is_bounded(self) -> bool:
        return self.start is not None or self.end is not None

    def is_valid(self, draws: Draws, calendar: Calendar) -> NDArray[np.bool_]:
        start, end = self._span(draws, calendar)
        return super().is_valid(draws, calendar) & (end - start >= self.least_gap)[:, 0]

    def _span(self, draws: Draws, calendar: Calendar) -> tuple[Values, Values]:
        generations = draws["generations"]
        start = np.ones((len(generations), 1)) if self.start is None else calendar.place(draws["start"], generations)
        end = generations[:, None] if self.end is None else calendar.place(draws["end"], generations)
        return np.minimum(start, end), np.maximum(start, end)  # adjusted estimates may cross


class Constant(_Period):
    """The same share of parents in every generation of a period."""

    pattern: Literal["constant"] = "constant"
    share: Share = ANY_SHARE
    meanings: ClassVar = {"share": "contribution in every generation"} | _PERIOD_MEANINGS
    least_gap: ClassVar = 0

    def by_generation(self, draws: Draws, calendar: Calendar) -> Values:
        grid, (start, end) = calendar.grid(draws["generations"]), self._span(draws, calendar)
        return draws["share"][:, None] * ((start <= grid) & (grid <= end))

    def _rule(self) -> str:
        return "a period must start after the founding, and not after its end"


class _Monotonic(_Period):
    first: Share = ANY_SHARE
    last: Share = ANY_SHARE
    u: Curvature = ANY_CURVATURE
    ratio: float = Field(3.0, ge=1)
    meanings: ClassVar = {
        "first": "contribution at generation 1",
        "last": "contribution at {last}",
        "u": CURVE_SHAPE,
    } | _PERIOD_MEANINGS
    larger: ClassVar[str]
    smaller: ClassVar[str]

    def parameters(self, calendar: Calendar) -> dict[str, Parameter]:
        """With the bounds that the ratio implies, so that no estimate can pass them."""
        parameters = super().parameters(calendar)
        if self.is_bounded:
            for name, end in (("first", "start"), ("last", "end")):
                parameters[name] = replace(parameters[name], meaning=f"contribution at the period's {end}")
        larger, smaller = parameters[self.larger], parameters[self.smaller]
        return parameters | {
            self.larger: replace(larger, low=min(max(larger.low, smaller.low * self.ratio), larger.high)),
            self.smaller: replace(smaller, high=max(min(smaller.high, larger.high / self.ratio), smaller.low)),
        }

    def by_generation(self, draws: Draws, calendar: Calendar) -> Values:
        grid, (start, end) = calendar.grid(draws["generations"]), self._span(draws, calendar)
        x = (grid - start if self.larger == "first" else end - grid) / np.maximum(end - start, 1)
        curve = falling_curve(draws[self.larger], draws[self.smaller], draws["u"], x.clip(0, 1))
        return curve * ((start <= grid) & (grid <= end))

    def is_valid(self, draws: Draws, calendar: Calendar) -> NDArray[np.bool_]:
        return super().is_valid(draws, calendar) & (draws[self.larger] + 1e-12 >= self.ratio * draws[self.smaller])

    def _rule(self) -> str:
        return (
            f"{self.larger} must be at least {self.ratio:g} times {self.smaller} (set `ratio` to relax this), and "
            "the period must last 2 generations or more"
        )


class Decreasing(_Monotonic):
    """A share that falls from `first` to `last` over a period, by a factor of at least `ratio`."""

    pattern: Literal["decreasing"] = "decreasing"
    larger, smaller = "first", "last"


class Increasing(_Monotonic):
    """A share that rises from `first` to `last` over a period, by a factor of at least `ratio`."""

    pattern: Literal["increasing"] = "increasing"
    larger, smaller = "last", "first"


class Pulse(Record):
    """A share of the parents of one generation. By default `time` is any generation after the founding."""

    time: Time = ANY_TIME
    share: Share = ANY_SHARE


class Pulses(Flow):
    """Pulses in distinct generations, earliest first. `pulses` is their list, or just their number."""

    pattern: Literal["pulses"] = "pulses"
    pulses: tuple[Pulse, ...] = Field((Pulse(),), min_length=1)
    meanings: ClassVar = {"time": "pulse {number} {unit}", "pulse": "pulse {number} contribution"}
    time_kinds: ClassVar = ("time",)

    @field_validator("pulses", mode="before")
    @classmethod
    def _count_as_list(cls, pulses: Any) -> Any:
        if type(pulses) is not int:
            return pulses
        if not 1 <= pulses <= MAX_GENERATIONS:
            raise PymethisError(f"the number of pulses must be from 1 to the generations, not {pulses}")
        return (Pulse(),) * pulses

    def quantities(self) -> list[Quantity]:
        return [
            quantity
            for number, pulse in enumerate(self.pulses, 1)
            for quantity in (Quantity("time", pulse.time, number), Quantity("pulse", pulse.share, number))
        ]

    def by_generation(self, draws: Draws, calendar: Calendar) -> Values:
        generations = draws["generations"]
        shares = np.zeros((len(generations), calendar.longest + 1))
        for number in range(1, len(self.pulses) + 1):
            ago = generations - calendar.place(draws[f"time{number}"], generations)[:, 0]
            shares[np.arange(len(ago)), calendar.longest - ago.astype(int)] += draws[f"pulse{number}"]
        return shares

    def check(self, calendar: Calendar) -> None:
        if len(self.pulses) > calendar.shortest:
            raise PymethisError(f"{len(self.pulses)} pulses do not fit into {calendar.shortest} generations")
        super().check(calendar)

    def _rule(self) -> str:
        return "each pulse must come after the founding and later than the one listed before it"


class GivenShares(Flow):
    """A share for each generation after the founding, given outright."""

    pattern: Literal["given"] = "given"
    shares: tuple[Share, ...]
    meanings: ClassVar = {"share": "contribution at generation {number}"}

    def quantities(self) -> list[Quantity]:
        return [Quantity("share", share, number) for number, share in enumerate(self.shares, 1)]

    def by_generation(self, draws: Draws, calendar: Calendar) -> Values:
        return np.pad(np.column_stack([draws[name] for name in self.priors()]), ((0, 0), (1, 0)))

    def check(self, calendar: Calendar) -> None:
        if not calendar.shortest == calendar.longest == len(self.shares):
            raise PymethisError(f"{len(self.shares)} shares need generations = {len(self.shares)}")


_KINDS: dict[str, type[Flow]] = {
    "pulses": Pulses,
    "constant": Constant,
    "increasing": Increasing,
    "decreasing": Decreasing,
    "given": GivenShares,
}


def _patterns(written: Any) -> tuple[Flow, ...]:
    listed = written if isinstance(written, list | tuple) else [written]
    return tuple(build_pattern({"pattern": one} if isinstance(one, str) else one, _KINDS) for one in listed)


# One pattern or several, which add up.
type Contribution = Annotated[tuple[Flow, ...], PlainValidator(_patterns), AS_TABLES]


def sex_weights(sex: str | None, female_share: Values | None) -> Values:
    """(sexes, rows, 1) factors of a pattern's shares; 1 where an axis needs no more."""
    if sex is not None:
        return np.array([sex == "female", sex == "male"], float)[:, None, None]
    return np.ones((1, 1, 1)) if female_share is None else 2 * np.array([female_share, 1 - female_share])[:, :, None]


def founders_by_sex(founding: Values, female_shares: Sequence[Values | None], remainder: int) -> Values:
    """(sources, sexes, rows). The sources without a female share, or else the `remainder`, fill what each sex lacks."""
    fillers = [number for number, share in enumerate(female_shares) if share is None] or [remainder]
    if len(fillers) == len(founding):
        return founding[:, None]
    shares = np.zeros((len(founding), 2, founding.shape[1]))
    for number in set(range(len(founding))) - set(fillers):
        shares[number] = founding[number] * sex_weights(None, female_shares[number])[:, :, 0]
    among = founding[fillers] / np.maximum(founding[fillers].sum(axis=0), 1e-300)
    shares[fillers] = among[:, None] * (1 - shares.sum(axis=0))
    return shares


def fit_sexes(by_sex: Values) -> Values:
    """Where one sex has no room for its (sexes, ..., sources) shares, the other makes up the difference."""
    both = by_sex.sum(axis=0)
    own = by_sex[0].clip(0, both)
    for _ in range(2):
        own = both - own / np.maximum(own.sum(axis=-1, keepdims=True), 1)
    return np.array([own, both - own])
