"""A scenario: validated priors over an admixture history."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, model_validator

from pymethis.arrays import Values
from pymethis.errors import PymethisError, suggest
from pymethis.model.arrivals import Arrivals
from pymethis.model.contributions import Contribution, Flow, fit_sexes, founders_by_sex, sex_weights
from pymethis.model.history import MAX_SOURCES, ROUNDING, History
from pymethis.model.mating import Mating, SecondPulse
from pymethis.model.mutation import Mutation
from pymethis.model.patterns import Calendar, Priors
from pymethis.model.priors import (
    ANY_SHARE,
    Draws,
    Duration,
    Fixed,
    Parameter,
    Prior,
    Share,
    draw_valid,
    is_hopeless,
    probe,
)
from pymethis.model.sizes import PopulationSize
from pymethis.streams import Streams, row_seeds
from pymethis.validation import Record

_RESERVED = {"size", "mutation"}


class Scenario(Record):
    """Priors over how a population was founded by its sources, and over their later contributions.

    Attributes:
        name: Labels the scenario's rows and results. Its random draws also depend on the name.
        generations: Generations from the founding (generation 0) to the sample, or a prior on them.
        times: Whether the times in patterns are generations "since founding" (the default) or "ago".
        size: The number of people in a generation: a number, a prior or a pattern.
        founding: By source, the fraction of the founders' parents that come from it. The last source not named takes
            the remainder, and other unnamed sources have a uniform prior. "observed" fixes the fractions at the
            mean ancestry proportions of the data.
        contributions: By source, a pattern of contributions after the founding, or a list of patterns, which add up.
            A source not named contributes only to the founding.
        sources: The sources' names; by default, those in `contributions`, `founding` and `female_share`.
        mutation: How microsatellites mutate; by default, as `Mutation()`.
        female_share: For each source named, the fraction of its founders and later migrants who are female.
            With data on X, a scenario that says nothing of the sexes gives every source a uniform prior.
        mating: Assortative mating; by default mating is random.
        second_pulse: Makes part of the founders arrive later; by default none do.
        arrivals: In place of `contributions`, lets sources arrive at any time. `founding` is then today's ancestry.
        structure: How far ancestry differs between the places that the sample is from: its standard deviation over
            places, as a fraction of the most that is possible. Each place has `size` people. By default there is one.

    Example:
        >>> scenario = pm.Scenario(
        ...     name="late", generations=10, size=500, founding={"Afr": [0.5, 1]}, contributions={"Eur": pm.Pulses()}
        ... )
        >>> list(scenario.parameters())
        ['Afr.founding', 'Eur.time1', 'Eur.pulse1']
        >>> scenario.histories(scenario.draw(5, seed=1)).contributions.shape
        (5, 11, 2)
    """

    name: str = Field(min_length=1)
    generations: Duration
    times: Literal["since founding", "ago"] = "since founding"
    size: PopulationSize
    founding: dict[str, Share] | Literal["observed"] = Field(default_factory=dict, union_mode="left_to_right")
    contributions: dict[str, Contribution] = Field(default_factory=dict)
    sources: tuple[str, ...] = ()
    mutation: Mutation | None = None
    female_share: dict[str, Share] = Field(default_factory=dict)
    mating: Mating | None = None
    second_pulse: SecondPulse | None = None
    arrivals: Arrivals | None = None
    structure: Share | None = None

    @model_validator(mode="after")
    def _refuse_conflicts(self) -> Self:
        named = dict.fromkeys([*self.contributions, *self._stated_founding(), *self.female_share])
        object.__setattr__(self, "sources", self.sources or tuple(named))
        for source in named:
            if source not in self.sources:
                raise PymethisError(f"{source!r} is not a source. {suggest(source, self.sources)}")
        if not 2 <= len(set(self.sources) - _RESERVED) == len(self.sources) <= MAX_SOURCES:
            raise PymethisError(
                f"a scenario needs 2 to {MAX_SOURCES} distinct sources, none called 'size' or 'mutation', not "
                f"{list(self.sources)}; list them in `sources`"
            )
        if self.arrivals and (self.contributions or self.second_pulse):
            raise PymethisError("`arrivals` gives all the contributions, so remove `contributions` and `second_pulse`")
        for label, part in (self._parts() | self._shared_parts()).items():
            try:
                part.check(self.calendar) if isinstance(part, Priors) else part.check(self.calendar, self.sources)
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
        """Draw the parameters of valid histories, as an array for each parameter's name.

        Args:
            rows: How many rows to draw, or the numbers of particular rows.
            seed: With the scenario's name and a row's number, determines that row's values.
        """
        numbers = np.arange(rows) if isinstance(rows, int) else rows
        streams, dates = (
            Streams.from_seeds(row_seeds(seed, purpose, self.name, rows=numbers)) for purpose in ("parameters", "dates")
        )
        # The founding date is never redrawn, so that the constraints do not distort its prior.
        generations = np.rint(self.generations.quantile(dates.uniform()))
        draws = draw_valid(lambda some: self._draw_parts(some, generations), self._is_valid, streams)
        return {name: draws[name] for name in self.parameters()}

    def histories(self, parameters: Mapping[str, ArrayLike], *, rows: int = 1) -> History:
        """The histories that parameter values imply, as one `History` with a leading axis of rows.

        Contributions that sum to more than 1, as regression-adjusted values may, are scaled back to 1.

        Args:
            parameters: An array of values for each parameter's name, as `draw` returns.
            rows: How many histories to make if the scenario has no parameters.
        """
        draws = self.completed(parameters, rows)
        for name, known in self.parameters().items():
            if not (np.abs(draws[name] - draws[name].clip(known.low, known.high)) <= 1e-9 * abs(known.high)).all():
                raise PymethisError(f"{name} must lie within its prior, from {known.low:g} to {known.high:g}.")
        by_sex, sizes = self._flows_and_sizes(draws)
        by_sex /= np.maximum(by_sex.sum(axis=3, keepdims=True), 1)
        mutation = {name: draws[f"mutation.{name}"] for name in (self.mutation.priors() if self.mutation else ())}
        return History(
            np.floor(sizes + 0.5).astype(np.int64),
            by_sex.mean(axis=0),
            mutation,
            (by_sex[0] - by_sex[1]) / 2 if len(by_sex) == 2 else None,
            self.mating.kernels(draws, self.sources) if self.mating else None,
            draws.get("structure"),
        )

    def allows(self, parameters: Mapping[str, ArrayLike]) -> NDArray[np.bool_]:
        """Which rows of `parameters`, all within their priors' bounds, also obey the rules between them."""
        draws = self.completed(parameters)
        rules = [
            self._founding_is_valid({name: draws[name] for name in map(self._share_name, self._founding_priors())})
        ]
        rules += [part.is_valid(_draws_of(part, label, draws), self.calendar) for label, part in self._parts().items()]
        rules += [self.mating.is_valid(draws, self.sources)] if self.mating else []
        return np.all([*rules, self._is_valid(draws)], axis=0)

    def completed(self, parameters: Mapping[str, ArrayLike], rows: int = 1) -> Draws:
        """The `parameters`, with an array added for each fixed value. The arguments are as in `histories`."""
        given = {name: np.asarray(parameters[name], float) for name in self.parameters()}
        rows = max((len(values) for values in given.values()), default=rows)
        return {name: np.full(rows, float(known.low)) for name, known in self._quantities().items()} | given

    @property
    def tells_sexes_apart(self) -> bool:
        flows = (flow for patterns in self.contributions.values() for flow in patterns)
        by_arrivals = self.arrivals and self.arrivals.by_sex
        return bool(self.female_share or self.mating or by_arrivals or any(flow.sex for flow in flows))

    def founded_as(self, shares: Sequence[float]) -> Scenario:
        """This scenario with its founding fixed at `shares`, one for each source, rounded to three decimals."""
        founding = dict(
            zip(self.sources[:-1], np.diff(np.cumsum([0, *shares]).round(3)).round(3).tolist(), strict=False)
        )
        return Scenario(**dict(self) | {"founding": founding})

    def for_sources(self, sources: Sequence[str]) -> Scenario:
        """This scenario with its sources, and so its histories' columns, in the order of `sources`."""
        if tuple(sources) == self.sources:
            return self
        if set(sources) != set(self.sources):
            raise PymethisError(
                f"Scenario {self.name!r} has the sources {', '.join(self.sources)}, but the data have "
                f"{', '.join(sources)}. Give them the same names."
            )
        founding = self.founding if self.founding == "observed" else self._founding_priors()
        return Scenario(**dict(self) | {"sources": tuple(sources), "founding": founding})

    def describe(self) -> dict[str, Any]:
        """The scenario as plain data, from which `Scenario(**description)` rebuilds it."""
        return self.model_dump(mode="json", exclude_none=True)

    def _flows(self, source: str) -> dict[str, Flow]:
        """A source's patterns, by the label that their parameters start with."""
        patterns = self.contributions.get(source, ())
        return {source if len(patterns) == 1 else f"{source}.{n}": pattern for n, pattern in enumerate(patterns, 1)}

    def _parts(self) -> dict[str, Priors]:
        """The patterns and the mutation model, by the label that their parameters start with."""
        parts: dict[str, Priors] = {label: flow for s in self.sources for label, flow in self._flows(s).items()}
        return parts | {"size": self.size} | ({"mutation": self.mutation} if self.mutation else {})

    def _shared_parts(self) -> dict[str, Mating | SecondPulse | Arrivals]:
        """Those of the parts that are present which hold parameters of several sources."""
        return {name: part for name in ("mating", "second_pulse", "arrivals") if (part := getattr(self, name))}

    def _share_name(self, source: str) -> str:
        """The parameter for a source's entry in `founding`."""
        return f"{source}.ancestry" if self.arrivals else f"{source}.founding"

    def _stated_founding(self) -> dict[str, Prior]:
        """The founding priors that the user gave. Equal proportions replace "observed" until there are data."""
        if isinstance(self.founding, str):
            return {source: Fixed(1 / len(self.sources)) for source in self.sources[:-1]}
        return self.founding

    def _remainder_source(self) -> str:
        """The source whose founding proportion is 1 minus the others'."""
        stated = self._stated_founding()
        return next((source for source in reversed(self.sources) if source not in stated), self.sources[-1])

    def _founding_priors(self) -> dict[str, Prior]:
        remainder = self._remainder_source()
        return {
            source: self._stated_founding().get(source, ANY_SHARE) for source in self.sources if source != remainder
        }

    def _quantities(self) -> dict[str, Parameter]:
        """The bounds and meaning of every value in the scenario, fixed or not, by column name."""
        dates = self.generations
        quantities = {"generations": Parameter(dates.low, dates.high, True, "number of generations since the founding")}
        for source, prior in self._founding_priors().items():
            meaning = f"{source} ancestry today" if self.arrivals else f"{source} share of the founders"
            quantities[self._share_name(source)] = Parameter(prior.low, prior.high, False, meaning)
        if spread := self.structure:
            quantities["structure"] = Parameter(spread.low, spread.high, False, "difference in ancestry between places")
        for label, part in self._parts().items():
            for name, known in part.parameters(self.calendar).items():
                quantities[f"{label}.{name}"] = dataclasses.replace(known, meaning=f"{label} {known.meaning}")
        for source, prior in self.female_share.items():
            quantities[f"{source}.female"] = Parameter(prior.low, prior.high, False, f"female share of {source}")
        for shared in self._shared_parts().values():
            quantities |= shared.parameters(self.sources)
        return quantities

    def _draw_founding(self, streams: Streams) -> Draws:
        priors = self._founding_priors()
        shares = np.array([prior.quantile(streams.uniform()) for prior in priors.values()])
        if set(priors.values()) == {ANY_SHARE}:
            # This has the same distribution as redrawing k proportions until they sum below 1, which takes k! tries.
            shares = np.diff(np.sort(shares, axis=0), axis=0, prepend=0)
        return {self._share_name(source): values for source, values in zip(priors, shares, strict=True)}

    def _founding_is_valid(self, draws: Draws) -> NDArray[np.bool_]:
        return np.sum(list(draws.values()), axis=0) <= 1 + ROUNDING

    def _draw_parts(self, streams: Streams, generations: Values) -> Draws:
        """Draw each part under its own constraint. The sources' contributions may still sum to more than 1."""
        draws = draw_valid(self._draw_founding, self._founding_is_valid, streams)
        draws["generations"] = generations[streams.selected]
        for label, part in self._parts().items():
            drawn = part.draw(streams, self.calendar, generations)
            draws |= {f"{label}.{name}": drawn[name] for name in part.priors()}
        draws |= {f"{source}.female": prior.quantile(streams.uniform()) for source, prior in self.female_share.items()}
        for shared in self._shared_parts().values():
            draws |= shared.draw(streams, self.sources)
        return draws | ({"structure": self.structure.quantile(streams.uniform())} if self.structure else {})

    def _flows_and_sizes(self, draws: Draws) -> tuple[Values, Values]:
        """The (sexes, rows, generations, sources) contributions, with one sex if both are alike, and the sizes."""
        calendar, rows = self.calendar, len(draws["generations"])
        flows = [(source, *flow) for source in self.sources for flow in self._flows(source).items()]
        females = [draws.get(f"{source}.female") for source in self.sources]
        has_females = any(share is not None for share in females)
        sexes = 2 if has_females or any(flow.sex for _, _, flow in flows) else 1
        shares = np.zeros((len(self.sources), sexes, rows, calendar.longest + 1))
        for source, label, flow in flows:
            weights = sex_weights(flow.sex, draws.get(f"{source}.female"))
            shares[self.sources.index(source)] += weights * flow.by_generation(_draws_of(flow, label, draws), calendar)
        remainder = self.sources.index(self._remainder_source())
        founding = np.array([draws.get(self._share_name(source), np.zeros(rows)) for source in self.sources])
        founding[remainder] = np.maximum(1 - founding.sum(axis=0), 0)
        if self.arrivals:
            arriving = self.arrivals.contributions(founding, draws, self.sources, calendar)
            founding = arriving[:, :, 0]
            for own, female, contributions in zip(shares, females, arriving, strict=True):
                own += sex_weights(None, female) * contributions
        founders = founders_by_sex(founding, females, remainder)
        np.copyto(shares, founders[..., None], where=calendar.grid(draws["generations"]) == 0)
        by_sex = np.ascontiguousarray(np.moveaxis(shares, 0, 3))
        by_sex = fit_sexes(by_sex) if has_females else by_sex
        sizes = self.size.by_generation(_draws_of(self.size, "size", draws), calendar)
        if self.second_pulse:
            return self.second_pulse.split(by_sex, sizes, draws, self.sources, calendar)
        return by_sex, sizes

    def _is_valid(self, draws: Draws) -> NDArray[np.bool_]:
        if self.arrivals:
            return np.ones(len(draws["generations"]), bool)
        totals = sum(np.moveaxis(self._flows_and_sizes(draws)[0], 3, 0))
        return np.all(totals <= 1 + ROUNDING, axis=(0, 2))

    def _check_founding(self) -> None:
        stated = ", ".join(f"{source} = {prior}" for source, prior in self._stated_founding().items())
        if len(priors := self._stated_founding().values()) == len(self.sources) and (
            any(p.low < p.high for p in priors) or abs(sum(p.low for p in priors) - 1) > ROUNDING
        ):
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
            excess = self._flows_and_sizes(draws)[0][:, :, -1 - generations :].sum(axis=3).max(axis=0) > 1 + ROUNDING
            raise PymethisError(
                f"the contributions of {' and '.join(self.contributions)} always or nearly always sum to more "
                f"than 1, most often at generation {excess.mean(axis=0).argmax()}; lower their priors"
            )


def _draws_of(part: Priors, label: str, draws: Draws) -> Draws:
    """One part's draws, with `label` removed from the start of their names."""
    return {"generations": draws["generations"]} | {name: draws[f"{label}.{name}"] for name in part.priors()}
