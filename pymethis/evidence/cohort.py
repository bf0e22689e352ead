"""Everything that is known of one sample: genotypes, tracts, or both."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeGuard

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.errors import PymethisError, list_some
from pymethis.evidence.genotypes.dataset import FEWEST_PEOPLE, Dataset
from pymethis.evidence.genotypes.placement import Layout
from pymethis.evidence.genotypes.statistics.summarizer import GenotypeSummarizer
from pymethis.evidence.losses import Losses
from pymethis.evidence.tracts.tract_data import TractData
from pymethis.evidence.tracts.tract_statistics import tract_names, tract_statistics


@dataclass(frozen=True, eq=False, repr=False)
class Evidence:
    """With both kinds, they are of the same admixed people, in one order."""

    genotypes: Dataset | None
    tracts: TractData | None

    @property
    def parts(self) -> list[Dataset | TractData]:
        return [part for part in (self.genotypes, self.tracts) if part is not None]

    @property
    def sources(self) -> tuple[str, ...]:
        return self.parts[0].sources

    @property
    def admixed(self) -> str:
        return self.parts[0].admixed

    @property
    def file(self) -> str:
        return " and ".join(part.file for part in self.parts)

    @property
    def people(self) -> int:
        """The number of admixed people."""
        return len(self.parts[0].names)

    @property
    def males(self) -> NDArray[np.bool_]:
        """The admixed people with one copy of the sex chromosome; nobody, if the data lack it."""
        males = self.tracts.design.males if self.tracts else np.zeros(self.people, bool)
        return males | Layout.of(self.genotypes).males[-self.people :] if self.genotypes else males

    def of_people(self, people: NDArray[np.intp]) -> Evidence:
        """With these admixed people, by number."""
        return Evidence(
            self.genotypes and self.genotypes.of_admixed(people), self.tracts and self.tracts.of_people(people)
        )

    @property
    def outline(self) -> str:
        """The size of the design, in words."""
        parts = []
        if genotypes := self.genotypes:
            parts.append(f"{'/'.join(map(str, genotypes.sample.sizes))} people at {genotypes.sample.loci:,} loci")
        if tracts := self.tracts:
            parts.append(f"tracts of {self.people} people on {len(tracts.design.centimorgans)} chromosomes")
        return " and ".join(parts)

    @property
    def losses(self) -> Losses:
        return Losses.joined(part.losses for part in self.parts)

    @property
    def checks(self) -> tuple[str, ...]:
        return tuple(check for part in self.parts for check in part.checks)

    def fingerprint(self) -> str:
        return _joined(part.fingerprint() for part in self.parts)

    def design_fingerprint(self) -> str:
        return _joined(part.design_fingerprint() for part in self.parts)

    def __repr__(self) -> str:
        return "\n".join(map(repr, self.parts))


type Data = Dataset | TractData | tuple[Dataset, TractData] | Evidence


def is_data(value: object) -> TypeGuard[Data]:
    parts = value if isinstance(value, tuple | list) and value else [value]
    return all(isinstance(part, Dataset | TractData | Evidence) for part in parts)


def as_evidence(data: Data) -> Evidence:
    """People who have only one of two kinds are dropped."""
    match data:
        case Evidence():
            return data
        case Dataset():
            return Evidence(data, None)
        case TractData():
            return Evidence(None, data)
        case (Dataset() as genotypes, TractData() as tracts):
            return _of_same_people(genotypes, tracts)
    raise PymethisError(
        "The data must come from `read_genotypes` or `read_tracts`, or be (genotypes, tracts), not "
        f"{type(data).__name__}. For simulated tracts, use `TractData.of`."
    )


def _of_same_people(genotypes: Dataset, tracts: TractData) -> Evidence:
    if genotypes.sources != tracts.sources:
        raise PymethisError(
            f"The genotypes have the sources {', '.join(genotypes.sources)}, and the tracts "
            f"{', '.join(tracts.sources)}. Give them the same names, in one order."
        )
    if tracts.tracts.has_x and genotypes.is_sex_linked.any() and genotypes.sex_system != tracts.design.sex_system:
        raise PymethisError(
            "Of the genotypes and the tracts, one has an X and the other a Z. Give both a `sex_system`."
        )
    has_tracts = np.isin(genotypes.names, tracts.names)
    if has_tracts.sum() < FEWEST_PEOPLE:
        raise PymethisError(
            f"{genotypes.file} ({list_some(genotypes.names, 2)}) and {tracts.file} ({list_some(tracts.names, 2)}) "
            f"share {has_tracts.sum()} admixed people. Both must be of the same people, under the same names."
        )
    first = len(genotypes.people) - len(has_tracts)
    genotypes = genotypes.without("has no tracts", people=first + np.flatnonzero(~has_tracts))
    tracts = tracts.without("has no genotypes in use", people=np.flatnonzero(~np.isin(tracts.names, genotypes.names)))
    return Evidence(genotypes, tracts.of_people(pd.Index(tracts.names).get_indexer(genotypes.names)))


def _joined(hashes: Iterable[str]) -> str:
    first, *others = hashes
    return hashlib.sha256("".join([first, *others]).encode()).hexdigest() if others else first


def summarize(data: Data, *, like_methis: bool = False) -> pd.Series:
    """The data's statistics: s1, s2, ... are the sources in order, and adm the admixed population.

    With `like_methis`, genotypes have only MetHis's statistics, and admixture proportions above 1 fold back.
    """
    statistics = bare_statistics(data := as_evidence(data), like_methis=like_methis)
    statistics.attrs["design"] = design_of(data, like_methis=like_methis)
    return statistics


def bare_statistics(data: Evidence, *, like_methis: bool) -> pd.Series:
    """Without the design, whose fingerprint takes longer than they do."""
    parts = []
    if genotypes := data.genotypes:
        summarizer = GenotypeSummarizer(genotypes.sample, Layout.of(genotypes), like_methis=like_methis)
        parts.append(pd.Series(np.nan if genotypes.is_planned else summarizer(genotypes.sample), summarizer.names))
    if tracts := data.tracts:
        names = tract_names(len(data.sources), tracts.tracts.has_x)
        parts.append(pd.Series(tract_statistics(tracts.design, tracts.tracts), names))
    return pd.concat(parts).rename(data.admixed)


def design_of(data: Data, *, like_methis: bool) -> dict[str, object]:
    """What lets a table refuse statistics of another design."""
    data = as_evidence(data)
    return {"outline": data.outline, "fingerprint": data.design_fingerprint(), "like_methis": like_methis}


def mean_ancestry(data: Data) -> list[float]:
    """Each source's share of the admixed people's autosomes, by the tracts if there are any."""
    data = as_evidence(data)
    if data.tracts:
        return data.tracts.ancestry().loc["A"].tolist()
    shares = summarize(data).filter(regex=r"^mean\.adm\.props").to_numpy()[: len(data.sources) - 1]
    if not np.isfinite(shares).all():
        raise PymethisError(f"The ancestry of {data.admixed} cannot be told from {data.file}. Give `founding`.")
    shares = np.append(shares, 1 - shares.sum()).clip(0)
    return (shares / shares.sum()).tolist()
