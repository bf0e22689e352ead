"""A scenario: validated priors over an admixture history."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, model_validator

from pymethis.errors import PymethisError
from pymethis.messages import suggest
from pymethis.model.calendar import Calendar
from pymethis.model.contributions import Contribution
from pymethis.model.history import MAX_SOURCES, ROUNDING, History
from pymethis.model.mutation import Mutation
from pymethis.model.patterns import Pattern, Priors
from pymethis.model.priors import ANY_SHARE, Duration, Parameter, Prior, Share, Values
from pymethis.model.rejection import Draws, draw_valid, is_hopeless, probe
from pymethis.model.sizes import PopulationSize
from pymethis.streams import Streams, row_seeds
from pymethis.validation import Record

_RESERVED = {"size", "mutation"}


class Scenario(Record):
    """Priors over how a population was founded by its sources and what they gave it afterwards.

    Attributes:
        name: Labels the scenario's rows and results, and keys its random streams.
        generations: Generations from the founding (generation 0) to the sample, or a prior on them.
        times: Whether the times in patterns count up from the founding, or are generations "ago".
        size: The number of people in a generation: a number, a prior or a pattern.
        founding: Each source's share of the founders' parents. The last source not named takes the
            remainder; other unnamed sources are uniform.
        contributions: Each source's pattern after the founding, or a list of patterns, which add up. A source
            not named gives nothing more.
        sources: By default, those named in `contributions` and `founding`.
        mutation: How microsatellites mutate; by default, as `Mutation()`.
    """

    name: str = Field(min_length=1)
    generations: Duration
    times: Literal["since founding", "ago"] = "since founding"
    size: PopulationSize
    founding: dict[str, Share] = Field(default_factory=dict)
    contributions: dict[str, Contribution] = Field(default_factory=dict)
    sources: tuple[str, ...] = ()
    mutation: Mutation | None = None

    @model_validator(mode="after")
    def _refuse_conflicts(self) -> Self:
        named = dict.fromkeys([*self.contributions, *self.founding])
        object.__setattr__(self, "sources", self.sources or tuple(named))
        for source in named:
            if source not in self.sources:
                raise PymethisError(f"{source!r} is not a source. {suggest(source, self.sources)}")
        if not 2 <= len(set(self.sources) - _RESERVED) == len(self.sources) <= MAX_SOURCES:
            raise PymethisError(
                f"a scenario needs 2 to {MAX_SOURCES} distinct sources, none called 'size' or 'mutation', not "
                f"{list(self.sources)}; list them in `sources`"
            )
        for label, part in self._parts().items():
            try:
                part.check(self.calendar)
            except PymethisError as conflict:
                raise PymethisError(f"{label}: {conflict}") from None
        self._check_founding()
        for generations in {self.calendar.shortest, self.calendar.longest}:
            self._check_total(generations)
        return self

    @property
    def calendar(self) -> Calendar:
        return Calendar(self.generations, self.times == "ago")

    def parameters(self) -> dict[str, Parameter]:
        """The unknowns, by column name. Fixed values are not among them."""
        return {name: known for name, known in self._quantities().items() if known.low < known.high}

    def draw(self, rows: int | ArrayLike, *, seed: int) -> dict[str, Values]:
        """Draw the parameters of valid histories, for a number of rows or for the given row numbers."""
        numbers = np.arange(rows) if isinstance(rows, int) else rows
        streams, dates = (
            Streams.from_seeds(row_seeds(seed, purpose, self.name, rows=numbers)) for purpose in ("parameters", "dates")
        )
        # The date is never redrawn, so that the constraints leave its prior as it was given.
        generations = np.rint(self.generations.quantile(dates.uniform()))
        draws = draw_valid(lambda some: self._draw_parts(some, generations), self._is_valid, streams)
        return {name: draws[name] for name in self.parameters()}

    def histories(self, parameters: Mapping[str, ArrayLike], *, rows: int = 1) -> History:
        """The histories that parameter values imply; `rows` of them if every value is fixed.

        Contributions that sum to more than 1, as regression-adjusted values may, are scaled back to 1.
        """
        given = {name: np.asarray(parameters[name], float) for name in self.parameters()}
        rows = max((len(values) for values in given.values()), default=rows)
        draws = {name: np.full(rows, float(known.low)) for name, known in self._quantities().items()} | given
        contributions = self._contributions(draws)
        contributions /= np.maximum(contributions.sum(axis=2, keepdims=True), 1)
        sizes = self.size.by_generation(_part(draws, "size"), self.calendar)
        mutation = {name: draws[f"mutation.{name}"] for name in (self.mutation.priors() if self.mutation else ())}
        return History(np.floor(sizes + 0.5).astype(np.int64), contributions, mutation)

    def for_sources(self, sources: Sequence[str]) -> "Scenario":
        """This scenario, with histories whose columns follow `sources`."""
        if tuple(sources) == self.sources:
            return self
        if set(sources) != set(self.sources):
            raise PymethisError(
                f"Scenario {self.name!r} has the sources {', '.join(self.sources)}, but the data have "
                f"{', '.join(sources)}. Give them the same names."
            )
        return Scenario(**dict(self) | {"sources": tuple(sources), "founding": self._founding_priors()})

    def describe(self) -> dict[str, Any]:
        """As plain data, from which `Scenario(**description)` rebuilds it."""
        return self.model_dump(mode="json", exclude_none=True)

    def _flows(self, source: str) -> dict[str, Pattern]:
        """A source's patterns, by the label that their parameters start with."""
        patterns = self.contributions.get(source, ())
        return {source if len(patterns) == 1 else f"{source}.{n}": pattern for n, pattern in enumerate(patterns, 1)}

    def _parts(self) -> dict[str, Priors]:
        parts: dict[str, Priors] = {label: flow for s in self.sources for label, flow in self._flows(s).items()}
        return parts | {"size": self.size} | ({"mutation": self.mutation} if self.mutation else {})

    def _remainder_source(self) -> str:
        return next((source for source in reversed(self.sources) if source not in self.founding), self.sources[-1])

    def _founding_priors(self) -> dict[str, Prior]:
        remainder = self._remainder_source()
        return {source: self.founding.get(source, ANY_SHARE) for source in self.sources if source != remainder}

    def _quantities(self) -> dict[str, Parameter]:
        dates = self.generations
        quantities = {"generations": Parameter(dates.low, dates.high, True, "number of generations since the founding")}
        for source, prior in self._founding_priors().items():
            quantities[f"{source}.founding"] = Parameter(
                prior.low, prior.high, False, f"{source} share of the founders"
            )
        for label, part in self._parts().items():
            for name, known in part.parameters(self.calendar).items():
                quantities[f"{label}.{name}"] = dataclasses.replace(known, meaning=f"{label} {known.meaning}")
        return quantities

    def _draw_founding(self, streams: Streams) -> Draws:
        priors = self._founding_priors()
        shares = np.array([prior.quantile(streams.uniform()) for prior in priors.values()])
        if set(priors.values()) == {ANY_SHARE}:
            # The same distribution as redrawing until the sum is below 1, which takes k! tries for k shares.
            shares = np.diff(np.sort(shares, axis=0), axis=0, prepend=0)
        return {f"{source}.founding": values for source, values in zip(priors, shares, strict=True)}

    def _founding_is_valid(self, draws: Draws) -> NDArray[np.bool_]:
        return np.sum(list(draws.values()), axis=0) <= 1 + ROUNDING

    def _draw_parts(self, streams: Streams, generations: Values) -> Draws:
        draws = draw_valid(self._draw_founding, self._founding_is_valid, streams)
        draws["generations"] = generations[streams.selected]
        for label, part in self._parts().items():
            drawn = part.draw(streams, self.calendar, generations)
            draws |= {f"{label}.{name}": drawn[name] for name in part.priors()}
        return draws

    def _contributions(self, draws: Draws) -> Values:
        calendar, rows = self.calendar, len(draws["generations"])
        shares = np.zeros((len(self.sources), rows, calendar.longest + 1))
        for of_source, source in zip(shares, self.sources, strict=True):
            for label, flow in self._flows(source).items():
                of_source += flow.by_generation(_part(draws, label), calendar)
        founding = np.array([draws.get(f"{source}.founding", np.zeros(rows)) for source in self.sources])
        founding[self.sources.index(self._remainder_source())] = np.maximum(1 - founding.sum(axis=0), 0)
        np.copyto(shares, founding[:, :, None], where=calendar.grid(draws["generations"]) == 0)
        return np.ascontiguousarray(np.moveaxis(shares, 0, 2))

    def _is_valid(self, draws: Draws) -> NDArray[np.bool_]:
        totals = sum(np.moveaxis(self._contributions(draws), 2, 0))
        return np.all(totals <= 1 + ROUNDING, axis=1)

    def _check_founding(self) -> None:
        stated = ", ".join(f"{source} = {prior}" for source, prior in self.founding.items())
        if len(self.founding) == len(self.sources):
            priors = self.founding.values()
            if any(p.low < p.high for p in priors) or abs(sum(p.low for p in priors) - 1) > ROUNDING:
                raise PymethisError(
                    f"the founding shares ({stated}) must sum to 1; leave one source out, to take the remainder"
                )
        if is_hopeless(self._founding_is_valid(probe(lambda streams, _: self._draw_founding(streams), 1))):
            raise PymethisError(
                f"the founding shares ({stated}) always or nearly always sum to more than 1; "
                "give lower priors in `founding`"
            )

    def _check_total(self, generations: int) -> None:
        draws = probe(self._draw_parts, generations)
        if is_hopeless(self._is_valid(draws)):
            excess = self._contributions(draws)[:, -1 - generations :].sum(axis=2) > 1 + ROUNDING
            raise PymethisError(
                f"the contributions of {' and '.join(self.contributions)} always or nearly always sum to more "
                f"than 1, first and most often at generation {excess.mean(axis=0).argmax()}; lower their priors"
            )


def _part(draws: Draws, label: str) -> Draws:
    split = ((name.rpartition("."), values) for name, values in draws.items())
    return {name: values for (owner, _, name), values in split if owner in (label, "")}
