"""Observed genotypes, with who is who and an account of what was left out."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.data.sample import Sample
from pymethis.data.sites import MAX_LOCI
from pymethis.errors import PymethisError
from pymethis.streams import generator
from pymethis.validation import list_some, suggest

FEWEST_PEOPLE = 2
FEWEST_LOCI = 2


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """The genotypes that a study uses.

    Attributes:
        sample: The packed genotypes.
        groups: The populations behind each source, in order, and then behind the admixed population.
        people: Everyone in the files: `name`, `population`, `group`, and the `reason` that they were
            dropped for or "". Those kept come first, in the order of `sample`.
        sites: Every site: `chromosome`, `position`, `name` and `reason`.
        file: The genotype file's name.
    """

    sample: Sample
    groups: Mapping[str, tuple[str, ...]]
    people: pd.DataFrame
    sites: pd.DataFrame
    file: str

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(self.groups)[:-1]

    @property
    def admixed(self) -> str:
        return tuple(self.groups)[-1]

    @property
    def sizes(self) -> dict[str, int]:
        """The number of people kept in each group."""
        return dict(zip(self.groups, self.sample.sizes, strict=True))

    def fingerprint(self, *, sources_only: bool = False) -> str:
        """A SHA-256 hash of the genotypes and the sample sizes."""
        sample = self.sample
        people = sum(sample.sizes[:-1] if sources_only else sample.sizes)
        digest = hashlib.sha256(repr((sample.sizes, sample.loci)).encode())
        digest.update(sample.planes[:people].data)
        return digest.hexdigest()

    def dropped(self) -> pd.DataFrame:
        """One row for each person and site left out: `kind`, `name`, `where` and `reason`."""
        people, sites = (frame[frame["reason"] != ""] for frame in (self.people, self.sites))
        people = people.assign(kind="person", where=people["population"])
        sites = sites.assign(kind="site", where=sites["chromosome"] + ":" + sites["position"].astype(str))
        return pd.concat([people, sites], ignore_index=True)[["kind", "name", "where", "reason"]]

    def account(self) -> pd.DataFrame:
        """How many people and sites were dropped for each reason: `kind`, `reason`, `count`, `examples`."""
        dropped = self.dropped()
        dropped["label"] = dropped["name"].where(dropped["kind"] == "person", dropped["where"])
        by_reason = dropped.groupby(["kind", "reason"], sort=False)["label"]
        return by_reason.agg(count="size", examples=lambda labels: list_some(labels, 3)).reset_index()

    def subsample(self, *, people: Mapping[str, int] | None = None, snps: int | None = None, seed: int) -> "Dataset":
        """Keep at most this many SNPs, and people of each named group or population, chosen at random."""
        everyone, sites = self.people.copy(), self.sites.copy()
        kept_people, kept_sites = everyone["reason"] == "", sites["reason"] == ""
        for name, count in (people or {}).items():
            column = "group" if name in self.groups else "population"
            members = everyone.index[(everyone[column] == name) & (everyone["reason"] == "")]
            if members.empty:
                known = [*self.groups, *everyone.loc[kept_people, "population"].unique()]
                raise PymethisError(f"Cannot subsample {name!r}, which is not in use. {suggest(name, known)}")
            _thin(everyone, members, count, FEWEST_PEOPLE, generator(seed, "subsample", column, name))
        if snps is not None:
            _thin(sites, sites.index[kept_sites], snps, FEWEST_LOCI, generator(seed, "subsample", "snps"))
        rows, columns = everyone.loc[kept_people, "reason"] == "", sites.loc[kept_sites, "reason"] == ""
        everyone = everyone.sort_values("reason", key=lambda reasons: reasons != "", kind="stable", ignore_index=True)
        in_group = everyone.loc[everyone["reason"] == "", "group"].value_counts()
        sizes = tuple(int(in_group[group]) for group in self.groups)
        sample = Sample.from_dosages(self.sample.dosages()[np.ix_(rows, columns)], sizes)
        return replace(self, sample=sample, people=everyone, sites=sites)

    def bootstrap(self, snps: int, *, seed: int, among: NDArray[np.bool_] | None = None) -> "Dataset":
        """Draw this many SNPs with replacement: a design of any size with these allele frequencies.

        `among` marks the SNPs to draw from, in the order of `sample.frequencies()`; by default, all.
        """
        if not FEWEST_LOCI <= snps <= MAX_LOCI:
            raise PymethisError(f"snps must be from {FEWEST_LOCI} to {MAX_LOCI:,}, not {snps:,}.")
        pool = np.arange(self.sample.loci)[slice(None) if among is None else among]
        drawn = np.sort(generator(seed, "bootstrap").choice(pool, snps))
        sites = self.sites[self.sites["reason"] == ""].iloc[drawn].reset_index(drop=True)
        sample = Sample.from_dosages(self.sample.dosages()[:, drawn], self.sample.sizes)
        return replace(self, sample=sample, sites=sites, file=f"{self.file} (resampled)")

    def __repr__(self) -> str:
        sources = " and ".join(
            f"{self.sizes[source]} {'+'.join(self.groups[source])}"
            + (f" ({source})" if (source,) != self.groups[source] else "")
            for source in self.sources
        )
        lines = [f"{self.file}: {self.sample.loci:,} SNPs in {self.sample.sizes[-1]} {self.admixed}, with {sources}"]
        for kind, reason, count, examples in self.account().itertuples(index=False):
            noun = kind if count == 1 else {"person": "people", "site": "sites"}[kind]
            lines.append(f"  dropped {count:,} {noun}: {reason} ({examples})")
        return "\n".join(lines)


def _thin(frame: pd.DataFrame, members: pd.Index, keep: int, fewest: int, random: np.random.Generator) -> None:
    if keep < fewest:
        raise PymethisError(f"A subsample needs at least {fewest}, not {keep}.")
    frame.loc[random.permutation(members)[keep:], "reason"] = "left out of the subsample"
