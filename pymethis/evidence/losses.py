"""An account of what was left out of a dataset, in bounded memory."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import pandas as pd
from numpy.typing import NDArray

from pymethis.errors import list_some

LISTED_PER_REASON = 100_000
_EXAMPLES = 3
_PLURALS = {"person": "people"}


@dataclass
class Losses:
    """By kind (person, site, genotype or tract) and reason: the count, and the first ones' `name` and `where`."""

    counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    lists: dict[tuple[str, str], tuple[pd.DataFrame, ...]] = field(default_factory=dict)

    @classmethod
    def joined(cls, accounts: Iterable[Losses]) -> Losses:
        losses = cls()
        for account in accounts:
            losses.counts += account.counts
            for key, parts in account.lists.items():
                losses.lists[key] = losses.lists.get(key, ()) + parts
        return losses

    def copy(self) -> Losses:
        return Losses(self.counts.copy(), self.lists.copy())

    def add_people(self, people: pd.DataFrame, reason: str) -> None:
        self._add("person", reason, len(people), people["name"], people["population"])

    def add_sites(self, sites: pd.DataFrame, reason: str) -> None:
        listed = sites[: self._room("site", reason)]
        self._add("site", reason, len(sites), listed["name"], _places(listed))

    def add_calls(self, kind: str, people: pd.Series, sites: pd.DataFrame, reason: str) -> None:
        """Genotypes or tracts, each of one person at one site."""
        room = self._room(kind, reason)
        self._add(kind, reason, len(people), people[:room], _places(sites[:room]))

    def listing(self) -> pd.DataFrame:
        frames = [part.assign(kind=kind, reason=why) for (kind, why), parts in self.lists.items() for part in parts]
        return pd.concat(
            [pd.DataFrame(columns=["kind", "name", "where", "reason"], dtype=str), *frames], ignore_index=True
        )

    def summary(self) -> pd.DataFrame:
        rows = []
        for (kind, reason), count in self.counts.items():
            first = pd.concat([part[:_EXAMPLES] for part in self.lists[kind, reason][:_EXAMPLES]])[:_EXAMPLES]
            labels = {"person": first["name"], "site": first["where"]}.get(
                kind, first["name"] + " at " + first["where"]
            )
            rows.append((kind, reason, count, list_some(labels, _EXAMPLES, total=count)))
        return pd.DataFrame(rows, columns=["kind", "reason", "count", "examples"])

    def lines(self) -> list[str]:
        return [
            f"  dropped {count:,} {kind if count == 1 else _PLURALS.get(kind, kind + 's')}: {reason} ({examples})"
            for kind, reason, count, examples in self.summary().itertuples(index=False)
        ]

    def _room(self, kind: str, reason: str) -> int:
        return max(LISTED_PER_REASON - self.counts[kind, reason], 0)

    def _add(self, kind: str, reason: str, count: int, names: pd.Series, places: pd.Series) -> None:
        if len(names):
            part = pd.DataFrame({"name": names.array, "where": places.array})
            self.lists[kind, reason] = (*self.lists.get((kind, reason), ()), part)
        if count:
            self.counts[kind, reason] += count


def _places(sites: pd.DataFrame) -> pd.Series:
    if sites.empty:
        return sites["name"]
    return (sites["chromosome"] + ":" + sites["position"].astype(str)).where(sites["chromosome"] != "", sites["name"])


def find_copies(people: Iterable[NDArray]) -> dict[int, int]:
    """For each person whose values are exactly an earlier one's, that one's number."""
    firsts: dict[int, int] = {}
    originals = (firsts.setdefault(hash(values.tobytes()), number) for number, values in enumerate(people))
    return {number: original for number, original in enumerate(originals) if original != number}


def cautions_of_copies(file: str, names: Sequence[str], people: Iterable[NDArray], remedy: str) -> list[str]:
    """One caution, or none."""
    copies = [f"{names[copy]} = {names[original]}" for copy, original in find_copies(people).items()]
    return [f"In {file}, some samples have exactly the data of another ({list_some(copies)}). {remedy}"] * bool(copies)
