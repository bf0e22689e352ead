"""The observed data of a study: one or more kinds of evidence about the same people."""

import hashlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, permutations
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.errors import PymethisError, list_some
from pymethis.evidence.designs import Design
from pymethis.evidence.inspection.inspection import Inspection
from pymethis.evidence.losses import DATING_SITE, Losses
from pymethis.evidence.people import FEWEST_PEOPLE, MAX_PEOPLE, SUBSAMPLED, surplus
from pymethis.evidence.reads.allele_counts import AlleleCounts
from pymethis.evidence.unsampled import Unsampled
from pymethis.evidence.user_statistics import (
    Sample,
    StatisticFunction,
    StatisticFunctions,
    apply_functions,
    as_functions,
)
from pymethis.io.chromosomes import X
from pymethis.streams import generator
from pymethis.tables.declarations import Statistic, StatisticSet
from pymethis.tables.provenance import DataRecord
from pymethis.tables.table import ReferenceTable

type Data = Evidence | Sequence[Evidence] | Cohort


class Evidence(ABC):
    """One kind of observed data that can be simulated, such as genotypes or tracts. Subclass it to add a kind.

    The rest of pymethis reaches a kind only through these members. The report takes the kind's paragraphs from the
    file section.html beside the subclass.

    Attributes:
        key: The kind's name in a study file, in a `Cohort` and in a `Sample`.
        file: The name of the file that it was read from.
        sources: The names of the sources, in order.
        admixed: The name of the admixed population.
        names: The names of the admixed people, in order.
        outline: Its size in words, such as "tracts of 50 people on 22 chromosomes".
        losses: What was left out, and why.
        checks: Sentences that say how it was screened.
        inspection: The first look at its people, for a kind that has one.
        unsampled: A further source that has no sample, for a kind that can show one.
    """

    key: ClassVar[str]
    inspection: Inspection | None = None
    unsampled: Unsampled | None = None

    if TYPE_CHECKING:  # a subclass has each as a field or as a property

        @property
        def file(self) -> str: ...
        @property
        def sources(self) -> tuple[str, ...]: ...
        @property
        def admixed(self) -> str: ...
        @property
        def names(self) -> tuple[str, ...]: ...
        @property
        def outline(self) -> str: ...
        @property
        def losses(self) -> Losses: ...
        @property
        def checks(self) -> tuple[str, ...]: ...

    @abstractmethod
    def summarize(self, *, like_methis: bool) -> dict[Statistic, float]:
        """Its statistics, each declared with its meaning."""

    @abstractmethod
    def observed_sample(self) -> Any:
        """The data in the same form as a simulated sample of this kind."""

    @abstractmethod
    def simulation_design(self, *, like_methis: bool = False, reservoir: Any = None, seed: int = 1) -> Design:
        """What simulations copy from these data. `reservoir` has the sources' alleles, if the user gave those."""

    @abstractmethod
    def of_people(self, people: NDArray[np.intp]) -> Self:
        """The data of the admixed people with these numbers, in this order. A number may be repeated."""

    @abstractmethod
    def without_people(self, people: NDArray[np.intp], reason: str) -> Self:
        """Drop the admixed people with these numbers, and log the reason."""

    @abstractmethod
    def fingerprint(self) -> str:
        """A SHA-256 hash of all the data."""

    @abstractmethod
    def design_fingerprint(self) -> str:
        """A SHA-256 hash of only what simulations copy from the data."""

    @abstractmethod
    def record(self) -> dict[str, Any]:
        """Its entries under `data`, in a table's provenance and in results.json."""

    @abstractmethod
    def person_table(self) -> pd.DataFrame:
        """What it shows of each person, indexed by name. Ancestry is in a column `ancestry.SOURCE` for each source."""

    def mean_ancestry(self) -> list[float] | None:
        """Each source's share of the admixed people's autosomes, or None if these data do not tell."""
        return None

    @property
    def mutates(self) -> bool:
        """Whether its simulation needs a mutation model."""
        return False

    def subsample(self, *, people: Mapping[str, int] | None = None, loci: int | None = None, seed: int) -> Self:
        """Keep at most as many admixed people as `people` gives, at random. `loci` is for the kinds that have loci."""
        if others := [name for name in people or () if name != self.admixed]:
            raise PymethisError(f"Cannot subsample {others[0]!r}: {self.file} is of {self.admixed} alone.")
        random, count = (
            generator(seed, "subsample", "group", self.admixed),
            (people or {}).get(self.admixed, MAX_PEOPLE),
        )
        return self.without_people(surplus(np.arange(len(self.names)), count, FEWEST_PEOPLE, random), SUBSAMPLED)

    def statistics_for(self, table: ReferenceTable, *more: Evidence) -> pd.Series:
        """The statistics of these data and of any `more` kinds, computed as the table's were."""
        return as_cohort((self, *more)).statistics_for(table)


@dataclass(frozen=True, eq=False, repr=False)
class Cohort:
    """A study's data, read and screened once. Every function that takes data takes a cohort.

    Each kind of evidence is also an attribute, such as `genotypes`, `tracts` or `ibd`.

    Attributes:
        parts: The kinds of evidence that can be simulated. They are of the same admixed people, in one order.
        counts: The allele counts from which pulses are dated, if the data allow that.
        why_undated: Otherwise the reason, if dating was wanted.
        only_inspected: The first look, if nothing else was read.
        painting: The `Painting` of the genotypes, if they were painted.
    """

    parts: tuple[Evidence, ...]
    counts: AlleleCounts | None = None
    why_undated: str = ""
    only_inspected: Inspection | None = None
    painting: Any = None

    def __getattr__(self, key: str) -> Evidence:
        for part in vars(self).get("parts", ()):
            if part.key == key:
                return part
        raise AttributeError(f"This cohort has no {key}.")

    @property
    def inputs(self) -> list[Evidence | AlleleCounts | Inspection]:
        """The `parts`, the `painting` and then the `counts`; or else the first look."""
        return [*self.parts, *(data for data in (self.painting, self.counts, self.only_inspected) if data)]

    @property
    def inspection(self) -> Inspection | None:
        """The first look at the genotypes, if there are any."""
        found = (data if isinstance(data, Inspection) else data.inspection for data in self.inputs)
        return next(filter(None, found), None)

    @property
    def sources(self) -> tuple[str, ...]:
        """The names of the sources, in order."""
        return next((data.sources for data in self.inputs if data.sources), ())

    @property
    def unsampled(self) -> Unsampled | None:
        """A further source that has no sample, if one was declared or found."""
        return next(filter(None, (part.unsampled for part in self.parts)), None)

    @property
    def all_sources(self) -> tuple[str, ...]:
        """The `sources`, and then any that is `unsampled`."""
        return (*self.sources, self.unsampled.name) if self.unsampled else self.sources

    def all_ancestry(self) -> list[float] | None:
        """As `mean_ancestry`, for `all_sources`."""
        return self.unsampled.ancestry.tolist() if self.unsampled else self.mean_ancestry()

    @property
    def admixed(self) -> str:
        """The name of the admixed population."""
        return self.inputs[0].admixed

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the admixed people."""
        return self.inputs[0].names

    @property
    def file(self) -> str:
        """The names of the files that it was read from."""
        return " and ".join(dict.fromkeys(data.file for data in self.inputs))

    @property
    def outline(self) -> str:
        """The size of what is simulated, in words."""
        return " and ".join(data.outline for data in self.parts or self.inputs)

    @property
    def losses(self) -> Losses:
        """The one log of what was left out."""
        logs = [data.losses for data in self.inputs if not (self.parts and data is self.painting)]
        if self.parts and self.counts:  # the people whom dating dropped are in the genotypes' log
            logs[-1] = logs[-1].of_kind(DATING_SITE)
        return Losses.joined(logs)

    @property
    def checks(self) -> tuple[str, ...]:
        """Sentences that say how the data were screened."""
        return tuple(dict.fromkeys(check for data in self.inputs for check in data.checks))

    @property
    def people(self) -> pd.DataFrame:
        """A row for each person of the study's populations, with their `status`: "used", or why they were dropped."""
        table = pd.DataFrame({"population": self.admixed}, pd.Index(self.names))
        for data in self.inputs:  # a later kind's estimate of ancestry replaces an earlier one's
            own = data.person_table()
            names, columns = table.index.union(own.index, False), table.columns.union(own.columns, False)
            table = own.combine_first(table).loc[names, columns]
        dropped = self.losses.of_kind("person").listing().drop_duplicates("name").set_index("name")
        dropped = dropped[dropped["where"].isin(table["population"])]
        table = table.reindex(table.index.union(dropped.index, False))
        table["population"] = table["population"].fillna(dropped["where"])
        return table.assign(status=dropped["reason"].reindex(table.index, fill_value="used")).rename_axis("name")

    def of_people(self, people: NDArray[np.intp]) -> Cohort:
        """The evidence of the admixed people with these numbers."""
        return Cohort(tuple(part.of_people(people) for part in self.parts))

    def mean_ancestry(self) -> list[float] | None:
        """Each source's share of the admixed people's autosomes, by the last of the `parts` that tells."""
        return next(filter(None, (part.mean_ancestry() for part in reversed(self.parts))), None)

    def summarize(self, *, like_methis: bool, functions: Sequence[StatisticFunction] = ()) -> dict[Statistic, float]:
        """The statistics of every kind, and then those of the user's `functions`."""
        found = {
            known: value for part in self.parts for known, value in part.summarize(like_methis=like_methis).items()
        }
        if not functions:
            return found
        sample = Sample(self.sources, self.admixed, {part.key: part.observed_sample() for part in self.parts})
        own = apply_functions(functions, sample)
        if repeated := [name for name, count in Counter(known.name for known in (*found, *own)).items() if count > 1]:
            raise PymethisError(f"The table already has a statistic called {repeated[0]}. Give yours another name.")
        is_planned = np.isnan(list(found.values())).all()
        return found | (dict.fromkeys(own, np.nan) if is_planned else own)

    def statistics_for(self, table: ReferenceTable) -> pd.Series:
        """The statistics, computed as the table's were. A table from a file has a user's for its own data only."""
        statistics = summarize(self, like_methis=table.like_methis, statistics=table.functions)
        lacking = [name for name in table.statistics_in(StatisticSet.USER) if name not in statistics]
        if lacking and table.origin.data.fingerprint == self.fingerprint():
            for name in lacking:
                statistics[name] = table.origin.observed[name]
        return statistics

    def design_attributes(self, *, like_methis: bool) -> dict[str, object]:
        """What observed statistics carry with them, so that a table made for another design can refuse them."""
        return {"outline": self.outline, "fingerprint": self.design_fingerprint(), "like_methis": like_methis}

    def fingerprint(self) -> str:
        """A SHA-256 hash of all the data that are simulated."""
        return _joined_hash([data.fingerprint() for data in self.parts or self.inputs])

    def design_fingerprint(self) -> str:
        """A SHA-256 hash of only what simulations copy from the data."""
        return _joined_hash([part.design_fingerprint() for part in self.parts])

    def record(self) -> DataRecord:
        """The description of the data in a table's provenance."""
        people = dict.fromkeys(self.sources, 0) | {self.admixed: len(self.names)}
        fields: dict[str, Any] = {"people": people, "populations": {name: (name,) for name in people}}
        for data in self.parts or self.inputs:
            fields |= data.record()
        fields |= {"fingerprint": self.fingerprint(), "design_fingerprint": self.design_fingerprint()}
        return DataRecord(file=self.file, outline=self.outline, **fields)

    def __repr__(self) -> str:
        shown: Sequence[object] = (
            [*self.parts, replace(self.counts, losses=self.losses.of_kind(DATING_SITE))]
            if self.parts and self.counts
            else self.inputs
        )
        return "\n".join(repr(data) for data in shown if not (self.parts and data is self.painting))


def as_cohort(data: Data) -> Cohort:
    """Join kinds of evidence, in the order of their keys. People who lack any of the kinds are dropped."""
    if isinstance(data, Cohort):
        return data
    given = data if isinstance(data, tuple | list) and data else [data]
    if wrong := [type(part).__name__ for part in given if not isinstance(part, Evidence)]:
        raise PymethisError(
            "The data must come from `read_genotypes`, `read_tracts` or `read_ibd`, or be a tuple of those, not "
            f"{wrong[0]}. For simulated tracts, use `TractData.of`."
        )
    parts = sorted(cast(Sequence[Evidence], given), key=lambda part: part.key)
    for pair in combinations(parts, 2):
        _refuse_mismatch(*pair)
    for index, other in permutations(range(len(parts)), 2):
        lacking = np.flatnonzero(~np.isin(parts[index].names, parts[other].names))
        parts[index] = parts[index].without_people(lacking, f"has no {parts[other].key} in use")
    first, *others = parts
    return Cohort((first, *(part.of_people(pd.Index(part.names).get_indexer(first.names)) for part in others)))


def _refuse_mismatch(one: Evidence, other: Evidence) -> None:
    if one.key == other.key:
        raise PymethisError(f"The data hold {one.key} twice, from {one.file} and {other.file}. Give each kind once.")
    if one.sources and other.sources and one.sources != other.sources:
        raise PymethisError(
            f"The {one.key} have the sources {', '.join(one.sources)}, and the {other.key} "
            f"{', '.join(other.sources)}. Give them the same names, in one order."
        )
    designs = one.simulation_design(), other.simulation_design()
    if len({design.sex_system for design in designs if X in design.chromosomes}) > 1:
        raise PymethisError(
            f"Of the {one.key} and the {other.key}, one has an X and the other a Z. Give both a `sex_system`."
        )
    if len(designs[0].males) - len(one.names) != len(designs[1].males) - len(other.names):
        raise PymethisError(f"The {one.key} and the {other.key} are of different ploidies. Use the genotypes alone.")
    if (shared := len(set(one.names) & set(other.names))) < FEWEST_PEOPLE:
        raise PymethisError(
            f"{one.file} ({list_some(one.names, 2)}) and {other.file} ({list_some(other.names, 2)}) share {shared} "
            "admixed people. Both must be of the same people, under the same names."
        )


def _joined_hash(hashes: Sequence[str]) -> str:
    return hashes[0] if len(hashes) == 1 else hashlib.sha256("".join(hashes).encode()).hexdigest()


def summarize(data: Data, *, like_methis: bool = False, statistics: StatisticFunctions = ()) -> pd.Series:
    """Compute the summary statistics of observed data. docs/statistics.md defines them.

    Args:
        data: Genotypes, tracts or IBD segments; a tuple of those; or a cohort.
        like_methis: Give genotypes only MetHis's statistics, and fold ancestry proportions above 1 back, as it does.
        statistics: Your own functions from a `Sample` to named numbers.

    Returns:
        The values by name. In the names, s1, s2, ... are the sources in order, and adm is the admixed population.

    Example:
        >>> statistics = pm.summarize(data, statistics=[lambda sample: {"people": len(sample.dosages("ACB"))}])
        >>> round(statistics["mean.adm.props"].item(), 1), statistics["people"].item()
        (0.9, 20.0)
    """
    cohort = as_cohort(data)
    found = cohort.summarize(like_methis=like_methis, functions=as_functions(statistics))
    series = pd.Series(list(found.values()), [known.name for known in found], float, cohort.admixed)
    series.attrs["design"] = cohort.design_attributes(like_methis=like_methis)
    return series
