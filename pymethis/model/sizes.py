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
    """A pattern of the number of people in each generation."""

    whole: ClassVar = ("people", "founding", "last")

    @property
    def largest(self) -> int:
        return int(max(quantity.prior.high for quantity in self.quantities() if quantity.kind in self.whole))

    def smallest(self, calendar: Calendar, recent: int) -> int:
        """A lower bound on the size in the last `recent` generations, over all draws."""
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
    """A size that changes from `founding` to `last` along the curve of `Increasing` or `Decreasing`.

    Attributes:
        pattern: "increasing" or "decreasing". Draws that change in the other direction are redrawn.
        founding, last: The number of people at the founding and in the last generation, or priors on them.
        u: The curve's shape, from 0 (abrupt) to 0.5 (a straight line); by default uniform between those.

    Example:
        >>> size = pm.ChangingSize(pattern="increasing", founding=100, last=400, u=0.5)
        >>> scenario = pm.Scenario(name="growth", generations=3, size=size, sources=["A", "B"])
        >>> scenario.histories(scenario.draw(1, seed=1))[0].sizes.tolist()
        [100, 200, 300, 400]
    """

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
    """A size that grows or shrinks by the same factor in each generation.

    Attributes:
        founding, last: The number of people at the founding and in the last generation, or priors on them.

    Example:
        >>> size = pm.ExponentialSize(founding=100, last=800)
        >>> scenario = pm.Scenario(name="growth", generations=3, size=size, sources=["A", "B"])
        >>> scenario.histories(scenario.draw(1, seed=1))[0].sizes.tolist()
        [100, 200, 400, 800]
    """

    pattern: Literal["exponential"] = "exponential"
    founding: Size
    last: Size
    meanings: ClassVar = _END_MEANINGS

    def by_generation(self, draws: Draws, calendar: Calendar) -> Values:
        x = calendar.grid(draws["generations"]) / draws["generations"][:, None]
        return draws["founding"][:, None] * (draws["last"] / draws["founding"])[:, None] ** x


class Step(Record):
    """A change of size, as an item of `StepwiseSize`.

    Attributes:
        time: The first generation of the new size, or a prior; by default "any", which is uniform after the founding.
        people: The new number of people, or a prior on it.

    Example:
        >>> pm.Step(time=4, people=[500, 2000]).people
        Integer(low=500, high=2000)
    """

    time: Time = ANY_TIME
    people: Size


class StepwiseSize(SizePattern):
    """A size that is constant between sudden changes.

    Attributes:
        founding: The number of people from the founding until the first step, or a prior on it.
        steps: A list of `Step` in distinct generations, earliest first.

    Example:
        >>> size = pm.StepwiseSize(founding=50, steps=[pm.Step(time=2, people=500)])
        >>> scenario = pm.Scenario(name="growth", generations=3, size=size, sources=["A", "B"])
        >>> scenario.histories(scenario.draw(1, seed=1))[0].sizes.tolist()
        [50, 50, 500, 500]
    """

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
        # An earlier size counts only if the step that ends it can be late enough to leave it a recent generation.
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
    """A size that is listed generation by generation.

    Attributes:
        people: A number or a prior for each generation from 0 to the last. The scenario's `generations` must be one
            less than their count.

    Example:
        >>> size = pm.GivenSizes(people=[50, 80, [100, 500]])
        >>> list(pm.Scenario(name="given", generations=2, size=size, sources=["A", "B"]).parameters())
        ['A.founding', 'size.people2']
    """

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
    """Parse a scenario's size: a pattern, its table in a study file, or a number or prior for a constant size."""
    if isinstance(fields, Pattern) or (isinstance(fields, dict) and len(fields) > 1):
        return build_pattern(fields, _KINDS)
    return ConstantSize(people=fields)


type PopulationSize = Annotated[SizePattern, PlainValidator(_size), AS_TABLES]
