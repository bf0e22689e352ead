"""The scenarios of published studies."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from pymethis.errors import PymethisError, suggest
from pymethis.model.contributions import Decreasing, Increasing, Pulses
from pymethis.model.mating import Mating, SecondPulse
from pymethis.model.scenario import Scenario

SHARED_FIELDS = {"generations", "size", "founding", "female_share", "mating", "mutation", "structure"}


def _fortes_lima_2021(sources: Sequence[str], shared: Mapping[str, Any]) -> list[Scenario]:
    if len(sources) not in (2, 3):
        raise PymethisError(
            f"The scenarios of fortes-lima-2021 have two or three sources, not {len(sources)}. Write your own."
        )
    patterns = {"2P": Pulses(pulses=2), "DE": Decreasing(), "IN": Increasing()}
    return [
        Scenario(
            name="-".join(source + code for source, code in zip(sources, codes, strict=True)),
            contributions={source: patterns[code] for source, code in zip(sources, codes, strict=True)},
            **{"generations": 20, "size": 1000, "sources": sources, **shared},
        )
        for codes in itertools.product(patterns, repeat=len(sources))
    ]


def _mas_sandoval_2023(sources: Sequence[str], shared: Mapping[str, Any]) -> list[Scenario]:
    # The paper counts the founders' parents as its generation 1, so its generation 19 is our 17. The migrants who
    # arrive in its generation 10 are the parents of our generation 9.
    usual = {"generations": 17, "size": 1000, "founding": "observed", "mating": Mating(sex_bias="any")}
    one = Scenario(name="one-pulse", sources=sources, **{**usual, **shared})
    late = {"name": "two-pulses", "second_pulse": SecondPulse(time=(one.calendar.shortest + 1) // 2)}
    return [one, Scenario(**dict(one) | late)]


_ENTRIES = {"fortes-lima-2021": _fortes_lima_2021, "mas-sandoval-2023": _mas_sandoval_2023}


@dataclass(frozen=True)
class Catalog:
    """A paper's scenarios, as `catalog` returns them. Iterate over them, or index by a scenario's name.

    Attributes:
        name: The catalog's name, such as "fortes-lima-2021".
        sources: The sources' names, from which those of the parameters and some scenarios are made.
        shared: Fields of `Scenario` that replace the paper's values in every scenario.
    """

    name: str
    sources: tuple[str, ...]
    shared: Mapping[str, Any]

    @cached_property
    def _scenarios(self) -> Mapping[str, Scenario]:
        scenarios = _ENTRIES[self.name](self.sources, self.shared)
        return {scenario.name: scenario for scenario in scenarios}

    def for_sources(self, sources: Sequence[str]) -> Catalog:
        """The same catalog for sources with these names."""
        return self if tuple(sources) == self.sources else replace(self, sources=tuple(sources))

    def __iter__(self) -> Iterator[Scenario]:
        return iter(self._scenarios.values())

    def __len__(self) -> int:
        return len(self._scenarios)

    def __getitem__(self, name: str) -> Scenario:
        if name not in self._scenarios:
            raise PymethisError(f"{self.name} has no scenario {name!r}. {suggest(str(name), self._scenarios)}")
        return self._scenarios[name]

    def __repr__(self) -> str:
        return f"Catalog {self.name}: {', '.join(self._scenarios)}"


def catalog(name: str, *, sources: Sequence[str] = ("Afr", "Eur"), **shared: Any) -> Catalog:
    """The scenarios of a published study. `simulate` renames their sources after those of the data.

    Args:
        name: "fortes-lima-2021": each source gives two pulses (2P), a decreasing (DE) or an increasing (IN)
            contribution, which makes nine scenarios, named like "AfrDE-Eur2P"; or 27 with three sources.
            "mas-sandoval-2023": "one-pulse" and "two-pulses", with assortative mating and sex bias.
        sources: The names of the sources; by default "Afr" and "Eur".
        **shared: Fields of `Scenario` to set in every scenario: `generations` (by default 20, or 17 for the second
            paper), `size` (1,000), `founding`, `female_share`, `mating`, `mutation` or `structure`.

    Example:
        >>> scenarios = pm.catalog("fortes-lima-2021", generations=10)
        >>> len(scenarios)
        9
        >>> list(scenarios["AfrDE-EurIN"].parameters())
        ['Afr.founding', 'Afr.first', 'Afr.last', 'Afr.u', 'Eur.first', 'Eur.last', 'Eur.u']
    """
    if name not in _ENTRIES:
        raise PymethisError(f"Unknown catalog {name!r}. {suggest(name, _ENTRIES)}")
    if unknown := sorted(shared.keys() - SHARED_FIELDS):
        raise PymethisError(f"A catalog takes no {unknown[0]!r}. {suggest(unknown[0], sorted(SHARED_FIELDS))}")
    return Catalog(name, tuple(sources), {field: value for field, value in shared.items() if value is not None})
