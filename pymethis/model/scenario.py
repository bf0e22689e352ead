"""A scenario: validated priors over an admixture history."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, model_validator

from pymethis.errors import PymethisError
from pymethis.model.history import MAX_SOURCES, History
from pymethis.model.patterns import MAX_GENERATIONS, Contribution, Pattern, PopulationSize
from pymethis.model.priors import ANY_SHARE, Parameter, Prior, Share, Values
from pymethis.model.rejection import Draws, draw_valid, is_hopeless, probe
from pymethis.streams import Streams, row_seeds
from pymethis.validation import Record, suggest

_ROUNDING = 1e-9


class Scenario(Record):
    """Priors over how a population was founded by its sources and what they gave it afterwards.

    Attributes:
        name: Labels the scenario's rows and results, and keys its random streams.
        generations: Generations from the founding (generation 0) to the sample.
        size: The number of people in a generation: a number, a prior or a `ChangingSize`.
        founding: Each source's share of the founders' parents. The last source not named takes the
            remainder; other unnamed sources are uniform.
        contributions: Each source's pattern after the founding. A source not named gives nothing more.
        sources: By default, those named in `contributions` and `founding`.
    """

    name: str = Field(min_length=1)
    generations: int = Field(ge=1, le=MAX_GENERATIONS)
    size: PopulationSize
    founding: dict[str, Share] = Field(default_factory=dict)
    contributions: dict[str, Contribution] = Field(default_factory=dict)
    sources: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _refuse_conflicts(self) -> Self:
        named = dict.fromkeys([*self.contributions, *self.founding])
        object.__setattr__(self, "sources", self.sources or tuple(named))
        for source in named:
            if source not in self.sources:
                raise PymethisError(f"{source!r} is not a source. {suggest(source, self.sources)}")
        if not 2 <= len(set(self.sources)) == len(self.sources) <= MAX_SOURCES or "size" in self.sources:
            raise PymethisError(
                f"a scenario needs 2 to {MAX_SOURCES} distinct sources, none called 'size', not "
                f"{list(self.sources)}; list them in `sources`"
            )
        for label, pattern in self._patterns().items():
            try:
                pattern.check(self.generations)
            except PymethisError as conflict:
                raise PymethisError(f"{label}: {conflict}") from None
        self._check_founding()
        self._check_total()
        return self

    def parameters(self) -> dict[str, Parameter]:
        """The unknowns, by column name. Fixed values are not among them."""
        return {name: known for name, known in self._quantities().items() if known.low < known.high}

    def draw(self, rows: int | ArrayLike, *, seed: int) -> dict[str, Values]:
        """Draw the parameters of valid histories, for a number of rows or for the given row numbers."""
        numbers = np.arange(rows) if isinstance(rows, int) else rows
        streams = Streams.from_seeds(row_seeds(seed, "parameters", self.name, rows=numbers))
        draws = draw_valid(self._draw_parts, self._is_valid, streams)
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
        sizes = self.size.by_generation(_part(draws, "size"), self.generations)
        return History(np.floor(sizes + 0.5).astype(np.int64), contributions)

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
        return self.model_dump(mode="json")

    def _patterns(self) -> dict[str, Pattern]:
        ordered = {source: self.contributions[source] for source in self.sources if source in self.contributions}
        return ordered | {"size": self.size}

    def _remainder_source(self) -> str:
        return next((source for source in reversed(self.sources) if source not in self.founding), self.sources[-1])

    def _founding_priors(self) -> dict[str, Prior]:
        remainder = self._remainder_source()
        return {source: self.founding.get(source, ANY_SHARE) for source in self.sources if source != remainder}

    def _quantities(self) -> dict[str, Parameter]:
        quantities = {
            f"{source}.founding": Parameter(prior.low, prior.high, meaning=f"{source} share of the founders")
            for source, prior in self._founding_priors().items()
        }
        for label, pattern in self._patterns().items():
            for name, known in pattern.parameters(self.generations).items():
                quantities[f"{label}.{name}"] = dataclasses.replace(known, meaning=f"{label} {known.meaning}")
        return quantities

    def _draw_founding(self, streams: Streams) -> Draws:
        priors = self._founding_priors().items()
        return {f"{source}.founding": prior.quantile(streams.uniform()) for source, prior in priors}

    def _founding_is_valid(self, draws: Draws) -> NDArray[np.bool_]:
        return np.sum(list(draws.values()), axis=0) <= 1 + _ROUNDING

    def _draw_parts(self, streams: Streams) -> Draws:
        draws = draw_valid(self._draw_founding, self._founding_is_valid, streams)
        for label, pattern in self._patterns().items():
            draws |= {f"{label}.{name}": x for name, x in pattern.draw(streams, self.generations).items()}
        return draws

    def _contributions(self, draws: Draws) -> Values:
        rows = len(next(iter(draws.values())))
        shares = np.zeros((rows, self.generations + 1, len(self.sources)))
        for column, source in enumerate(self.sources):
            if pattern := self.contributions.get(source):
                shares[:, :, column] = pattern.by_generation(_part(draws, source), self.generations)
            shares[:, 0, column] = draws.get(f"{source}.founding", 0)
        shares[:, 0, self.sources.index(self._remainder_source())] = np.maximum(1 - shares[:, 0].sum(axis=1), 0)
        return shares

    def _is_valid(self, draws: Draws) -> NDArray[np.bool_]:
        totals = sum(np.moveaxis(self._contributions(draws), 2, 0))
        return np.all(totals <= 1 + _ROUNDING, axis=1)

    def _check_founding(self) -> None:
        stated = ", ".join(f"{source} = {prior}" for source, prior in self.founding.items())
        if len(self.founding) == len(self.sources):
            priors = self.founding.values()
            if any(p.low < p.high for p in priors) or abs(sum(p.low for p in priors) - 1) > _ROUNDING:
                raise PymethisError(
                    f"the founding shares ({stated}) must sum to 1; leave one source out, to take the remainder"
                )
        if is_hopeless(self._founding_is_valid(probe(self._draw_founding))):
            raise PymethisError(
                f"the founding shares ({stated or 'all uniform'}) always or nearly always sum to more than 1; "
                "give lower priors in `founding`"
            )

    def _check_total(self) -> None:
        draws = probe(self._draw_parts)
        if is_hopeless(self._is_valid(draws)):
            excess = self._contributions(draws).sum(axis=2) > 1 + _ROUNDING
            raise PymethisError(
                f"the contributions of {' and '.join(self.contributions)} always or nearly always sum to more "
                f"than 1, first and most often at generation {excess.mean(axis=0).argmax()}; lower their priors"
            )


def _part(draws: Draws, label: str) -> Draws:
    split = ((name.rpartition("."), values) for name, values in draws.items())
    return {name: values for (owner, _, name), values in split if owner == label}
