"""The one log of what was left out of a study's data, in bounded memory; and a finder of repeated samples."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING

from numpy.typing import NDArray

from pymethis.errors import list_some

if TYPE_CHECKING:  # `pymethis ancestry-hmm` keeps a log too, and must start without pandas
    import pandas as pd

type _Listed = tuple[Collection[str], Collection[str]]  # names, and where they are

LISTED_PER_REASON = 100_000
DATING_SITE = "dating site"
_LISTED_DATING_SITES = 100  # most of a file's sites say too little to date by, so a full list would only be long
_EXAMPLES = 3
_PLURALS = {"person": "people"}


@dataclass
class Losses:
    """Counts the people, sites, tracts and so on that were dropped for each reason, and names the first of them."""

    counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    lists: dict[tuple[str, str], tuple[_Listed, ...]] = field(default_factory=dict)

    @classmethod
    def joined(cls, logs: Iterable[Losses]) -> Losses:
        losses = cls()
        for log in logs:
            losses.counts += log.counts
            for key, parts in log.lists.items():
                losses.lists[key] = losses.lists.get(key, ()) + parts
        return losses

    def copy(self) -> Losses:
        return Losses(self.counts.copy(), self.lists.copy())

    def of_kind(self, kind: str) -> Losses:
        counts = Counter({key: count for key, count in self.counts.items() if key[0] == kind})
        return Losses(counts, {key: self.lists[key] for key in counts})

    def add_people(self, people: pd.DataFrame, reason: str) -> None:
        self._add("person", reason, len(people), people["name"].array, people["population"].array)

    def add_sites(self, sites: pd.DataFrame, reason: str) -> None:
        listed = sites[: self._room("site", reason)]
        self._add("site", reason, len(sites), listed["name"].array, _places(listed).array)

    def add_calls(self, kind: str, people: pd.Series, sites: pd.DataFrame, reason: str) -> None:
        """Log dropped genotypes, tracts or the like, each of one person at one site."""
        room = self._room(kind, reason)
        self._add(kind, reason, len(people), people[:room].array, _places(sites[:room]).array)

    def add_dating_sites(self, count: int, places: Iterable[tuple[str, int]], reason: str) -> None:
        """Log sites that cannot serve for dating. `places` yields each one's chromosome and position."""
        room = max(_LISTED_DATING_SITES - self.counts[DATING_SITE, reason], 0)
        listed = [f"{chromosome}:{position}" for chromosome, position in islice(places, room)]
        self._add(DATING_SITE, reason, count, ["."] * len(listed), listed)

    def listing(self) -> pd.DataFrame:
        """The `kind`, `name`, `where` and `reason` of each thing listed. A person's `where` is their population."""
        import pandas as pd

        frames = [
            pd.DataFrame({"kind": kind, "name": names, "where": places, "reason": reason})
            for (kind, reason), parts in self.lists.items()
            for names, places in parts
        ]
        empty = pd.DataFrame(columns=["kind", "name", "where", "reason"], dtype=str)
        return pd.concat([empty, *frames], ignore_index=True)

    def summary(self) -> pd.DataFrame:
        """The `kind`, `reason`, `count` and `examples` of what was dropped."""
        import pandas as pd

        return pd.DataFrame(list(self._rows()), columns=["kind", "reason", "count", "examples"])

    def lines(self) -> list[str]:
        return [
            f"  dropped {count:,} {kind if count == 1 else plural(kind)}: {reason} ({examples})"
            for kind, reason, count, examples in self._rows()
        ]

    def _rows(self) -> Iterator[tuple[str, str, int, str]]:
        for (kind, reason), count in self.counts.items():
            first = islice((pair for part in self.lists[kind, reason] for pair in zip(*part, strict=True)), _EXAMPLES)
            form = {"person": "{0}", "site": "{1}", DATING_SITE: "{1}"}.get(kind, "{0} at {1}")
            yield kind, reason, count, list_some((form.format(*pair) for pair in first), _EXAMPLES, total=count)

    def _room(self, kind: str, reason: str) -> int:
        return max(LISTED_PER_REASON - self.counts[kind, reason], 0)

    def _add(self, kind: str, reason: str, count: int, names: Collection[str], places: Collection[str]) -> None:
        if len(names):
            self.lists[kind, reason] = (*self.lists.get((kind, reason), ()), (names, places))
        if count:
            self.counts[kind, reason] += int(count)


def plural(kind: str) -> str:
    return _PLURALS.get(kind, f"{kind}s")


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
    """Return a caution that names the people who are exact copies of others, if there are any."""
    copies = [f"{names[copy]} = {names[original]}" for copy, original in find_copies(people).items()]
    return [f"In {file}, some samples have exactly the data of another ({list_some(copies)}). {remedy}"] * bool(copies)
