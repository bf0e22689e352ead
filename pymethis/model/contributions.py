"""Patterns of a source's contribution through time, and how a contribution divides between mothers and fathers.

A contribution is the fraction of a generation's parents that come from the source.
"""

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
    """A pattern of contributions. With `sex`, its values are fractions of the mothers alone, or of the fathers."""

    sex: Literal["female", "male"] | None = None


class _Period(Flow):
    """A pattern that applies from `start` to `end`, both included; by default from generation 1 to the last."""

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
        """The period's first and last generations since the founding, each as a (rows, 1) array."""
        generations = draws["generations"]
        start = np.ones((len(generations), 1)) if self.start is None else calendar.place(draws["start"], generations)
        end = generations[:, None] if self.end is None else calendar.place(draws["end"], generations)
        return np.minimum(start, end), np.maximum(start, end)  # regression adjustment may reverse their order


class Constant(_Period):
    """The same contribution in every generation of a period.

    Attributes:
        share: The fraction of each generation's parents that come from the source; by default uniform from 0 to 1.
        start, end: The period's limits, both included: a time, a prior or "any". By default they are generation 1
            and the last generation.
        sex: "female" or "male" makes `share` a fraction of the mothers alone, or of the fathers.

    Example:
        >>> early = pm.Constant(share=0.1, end=2)
        >>> scenario = pm.Scenario(name="early", generations=3, size=100, contributions={"A": early, "B": []})
        >>> scenario.histories(scenario.draw(1, seed=1))[0].contributions[1:, 0].tolist()
        [0.1, 0.1, 0.0]
    """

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
    """A contribution that follows `falling_curve` over a period. `larger` and `smaller` name its two end values."""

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
        """The parameters, with the bounds of `first` and `last` narrowed by `ratio`, so that estimates respect them."""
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
    """A contribution that falls from `first` to `last` over a period, along MetHis's hyperbola.

    Attributes:
        first, last: The contributions at the period's start and end; by default uniform from 0 to 1.
        u: The curve's shape, from 0 (an immediate drop) to 0.5 (a straight line); by default uniform between those.
        ratio: Draws are kept only if `first` is at least this many times `last`; by default 3.
        start, end, sex: As in `Constant`.

    Example:
        >>> falling = pm.Decreasing(first=0.5, last=0.1, u=0.5)
        >>> scenario = pm.Scenario(name="falling", generations=3, size=100, contributions={"A": falling, "B": []})
        >>> scenario.histories(scenario.draw(1, seed=1))[0].contributions[1:, 0].round(2).tolist()
        [0.5, 0.3, 0.1]
    """

    pattern: Literal["decreasing"] = "decreasing"
    larger, smaller = "first", "last"


class Increasing(_Monotonic):
    """A contribution that rises from `first` to `last` over a period: the curve of `Decreasing`, reversed in time.

    Attributes:
        first, last: The contributions at the period's start and end; by default uniform from 0 to 1.
        u: The curve's shape, from 0 (a jump at the end) to 0.5 (a straight line); by default uniform between those.
        ratio: Draws are kept only if `last` is at least this many times `first`; by default 3.
        start, end, sex: As in `Constant`.

    Example:
        >>> rising = pm.Increasing(first=0.1, last=0.5, u=0.5)
        >>> scenario = pm.Scenario(name="rising", generations=3, size=100, contributions={"A": rising, "B": []})
        >>> scenario.histories(scenario.draw(1, seed=1))[0].contributions[1:, 0].round(2).tolist()
        [0.1, 0.3, 0.5]
    """

    pattern: Literal["increasing"] = "increasing"
    larger, smaller = "last", "first"


class Pulse(Record):
    """A contribution in a single generation, as an item of `Pulses`.

    Attributes:
        time: The generation, or a prior on it; by default "any", which is uniform after the founding.
        share: The fraction of that generation's parents that come from the source; by default uniform from 0 to 1.

    Example:
        >>> pm.Pulse(time=5, share=[0, 0.3]).share
        Uniform(low=0, high=0.3)
    """

    time: Time = ANY_TIME
    share: Share = ANY_SHARE


class Pulses(Flow):
    """Contributions in one or more distinct generations.

    Attributes:
        pulses: A list of `Pulse`, earliest first, or a number of pulses with the default priors; by default one.
        sex: As in `Constant`.

    Example:
        >>> twice = pm.Pulses(pulses=[pm.Pulse(time=2), pm.Pulse(time=[5, 8])])
        >>> list(pm.Scenario(name="twice", generations=8, size=100, contributions={"A": twice, "B": []}).parameters())
        ['A.founding', 'A.pulse1', 'A.time2', 'A.pulse2']
    """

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
            raise PymethisError(f"the number of pulses must be from 1 to the number of generations, not {pulses}")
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
    """A contribution that is listed generation by generation.

    Attributes:
        shares: A number or a prior for each generation from 1 to the last. The scenario's `generations` must equal
            their count.
        sex: As in `Constant`.

    Example:
        >>> given = pm.GivenShares(shares=[0.2, 0, 0.1])
        >>> scenario = pm.Scenario(name="given", generations=3, size=100, contributions={"A": given, "B": []})
        >>> scenario.histories(scenario.draw(1, seed=1))[0].contributions[1:, 0].tolist()
        [0.2, 0.0, 0.1]
    """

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
    """Parse a source's contribution: a pattern, its name or its table in a study file, or a list of those."""
    listed = written if isinstance(written, list | tuple) else [written]
    return tuple(build_pattern({"pattern": one} if isinstance(one, str) else one, _KINDS) for one in listed)


# One pattern or several, which add up.
type Contribution = Annotated[tuple[Flow, ...], PlainValidator(_patterns), AS_TABLES]


def sex_weights(sex: str | None, female_share: Values | None) -> Values:
    """The factors that turn a pattern's values into contributions to mothers and to fathers.

    The shape is (sexes, rows, 1), with a length of 1 along any axis where the factors do not vary.
    """
    if sex is not None:
        return np.array([sex == "female", sex == "male"], float)[:, None, None]
    return np.ones((1, 1, 1)) if female_share is None else 2 * np.array([female_share, 1 - female_share])[:, :, None]


def founders_by_sex(founding: Values, female_shares: Sequence[Values | None], remainder: int) -> Values:
    """Turn (sources, rows) founding proportions into (sources, sexes, rows), with one sex if the two are alike.

    Each sex's proportions must sum to 1. The sources with no female share make up the difference, or the source at
    index `remainder` if they all have one.
    """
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
    """Move contributions from one sex to the other, so that neither's sum over the sources exceeds 1.

    `by_sex` is (sexes, ..., sources). Each source's total over the two sexes is unchanged.
    """
    both = by_sex.sum(axis=0)
    own = by_sex[0].clip(0, both)
    for _ in range(2):
        own = both - own / np.maximum(own.sum(axis=-1, keepdims=True), 1)
    return np.array([own, both - own])
