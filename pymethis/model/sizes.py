"""Patterns of the admixed population's size."""

from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PlainValidator

from pymethis.arrays import Values
from pymethis.errors import PymethisError
from pymethis.model.patterns import AS_TABLES, CURVE_SHAPE, Calendar, Pattern, Quantity, build_pattern, falling_curve
from pymethis.model.priors import ANY_CURVATURE, ANY_TIME, Curvature, Draws, Size, Time
from pymethis.validation import Record

_END_MEANINGS = {"founding": "at the founding", "last": "at {last}"}


class SizePattern(Pattern):
    whole: ClassVar = ("people", "founding", "last")

    @property
    def largest(self) -> int:
        return int(max(quantity.prior.high for quantity in self.quantities() if quantity.kind in self.whole))

    def smallest(self, calendar: Calendar, recent: int) -> int:
        """A size that none of the last `recent` generations can fall below."""
        lows = {name: np.full(2, float(prior.low)) for name, prior in self.priors().items()}
        lows["generations"] = np.array([calendar.shortest, calendar.longest], float)
        if not self.is_valid(lows, calendar).all():
            lows["founding"] = lows["last"] = np.maximum(lows["founding"], lows["last"])
        return round(self.by_generation(lows, calendar)[:, -recent:].min())


class ConstantSize(SizePattern):
    """`people` in every generation."""

    pattern: Literal["constant"] = "constant"
    people: Size
    meanings: ClassVar = {"people": "in every generation"}

    def by_generation(self, draws: Draws, calendar: Calendar) -> Values:
        return np.repeat(draws["people"][:, None], calendar.longest + 1, axis=1)


class ChangingSize(SizePattern):
    """A size that moves from `founding` to `last` along the same curve as a contribution."""

    pattern: Literal["increasing", "decreasing"]
    founding: Size
    last: Size
    u: Curvature = ANY_CURVATURE
    meanings: ClassVar = _END_MEANINGS | {"u": CURVE_SHAPE}

    def by_generation(self, draws: Draws, calendar: Calendar) -> Values:
        x = calendar.grid(draws["generations"]) / draws["generations"][:, None]
        if self.pattern == "decreasing":
            return falling_curve(draws["founding"], draws["last"], draws["u"], x)
        return falling_curve(draws["last"], draws["founding"], draws["u"], 1 - x)

    def is_valid(self, draws: Draws, calendar: Calendar) -> NDArray[np.bool_]:
        growth = draws["last"] - draws["founding"]
        return growth <= 0 if self.pattern == "decreasing" else growth >= 0

    def _rule(self) -> str:
        return f"the size must be {self.pattern} from founding to last"


class ExponentialSize(SizePattern):
    """A size that grows or shrinks from `founding` to `last` by the same factor in each generation."""

    pattern: Literal["exponential"] = "exponential"
    founding: Size
    last: Size
    meanings: ClassVar = _END_MEANINGS

    def by_generation(self, draws: Draws, calendar: Calendar) -> Values:
        x = calendar.grid(draws["generations"]) / draws["generations"][:, None]
        return draws["founding"][:, None] * (draws["last"] / draws["founding"])[:, None] ** x


class Step(Record):
    """`people` in each generation from `time` on. By default `time` is any generation after the founding."""

    time: Time = ANY_TIME
    people: Size


class StepwiseSize(SizePattern):
    """`founding` people, and then each step in turn, earliest first."""

    pattern: Literal["steps"] = "steps"
    founding: Size
    steps: tuple[Step, ...] = Field(min_length=1)
    meanings: ClassVar = _END_MEANINGS | {"time": "step {number} {unit}", "people": "from step {number}"}
    time_kinds: ClassVar = ("time",)

    def quantities(self) -> list[Quantity]:
        quantities = [Quantity("founding", self.founding)]
        for number, step in enumerate(self.steps, 1):
            quantities += [Quantity("time", step.time, number), Quantity("people", step.people, number)]
        return quantities

    def by_generation(self, draws: Draws, calendar: Calendar) -> Values:
        generations = draws["generations"]
        grid, sizes = calendar.grid(generations), draws["founding"][:, None]
        for number in range(1, len(self.steps) + 1):
            has_begun = grid >= calendar.place(draws[f"time{number}"], generations)
            sizes = np.where(has_begun, draws[f"people{number}"][:, None], sizes)
        return sizes

    def smallest(self, calendar: Calendar, recent: int) -> int:
        # A size can last into the recent generations only if the next step can come that late.
        lows, room = [self.steps[-1].people.low], 0.0
        for step, before in reversed(
            list(zip(self.steps, [self.founding, *(s.people for s in self.steps)], strict=False))
        ):
            least_ago = step.time.low if calendar.counts_back else calendar.shortest - step.time.high
            if (room := max(room, least_ago) + 1) < recent:
                lows.append(before.low)
        return int(min(lows))

    def _rule(self) -> str:
        return "each step must come after the founding and later than the one listed before it"


class GivenSizes(SizePattern):
    """A size for each generation, the founding included, given outright."""

    pattern: Literal["given"] = "given"
    people: tuple[Size, ...]
    meanings: ClassVar = {"people": "at generation {number}"}

    def quantities(self) -> list[Quantity]:
        return [Quantity("people", people, number) for number, people in enumerate(self.people)]

    def by_generation(self, draws: Draws, calendar: Calendar) -> Values:
        return np.column_stack([draws[name] for name in self.priors()])

    def check(self, calendar: Calendar) -> None:
        if not calendar.shortest == calendar.longest == len(self.people) - 1:
            raise PymethisError(
                f"{len(self.people)} sizes, the founding's included, need generations = {len(self.people) - 1}"
            )


_KINDS: dict[str, type[SizePattern]] = {
    "constant": ConstantSize,
    "increasing": ChangingSize,
    "decreasing": ChangingSize,
    "exponential": ExponentialSize,
    "steps": StepwiseSize,
    "given": GivenSizes,
}


def _size(fields: Any) -> SizePattern:
    if isinstance(fields, Pattern) or (isinstance(fields, dict) and len(fields) > 1):
        return build_pattern(fields, _KINDS)
    return ConstantSize(people=fields)


type PopulationSize = Annotated[SizePattern, PlainValidator(_size), AS_TABLES]
