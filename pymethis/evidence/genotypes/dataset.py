"""A study's genotypes with their people, sites and log of what was dropped, and planned designs with no genotypes."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from pymethis.arrays import Values
from pymethis.errors import PymethisError, join_and, suggest
from pymethis.evidence.cohort import Evidence
from pymethis.evidence.genotypes.genotype_design import GenotypeDesign
from pymethis.evidence.genotypes.markers import FEWEST_LOCI, Genotypes, Layout, most_loci
from pymethis.evidence.genotypes.microsatellites.microsatellite_sample import MicrosatelliteSample
from pymethis.evidence.genotypes.snps.snp_sample import SnpSample
from pymethis.evidence.genotypes.sources.reservoir import Reservoir
from pymethis.evidence.genotypes.sources.unsampled_search import FEWEST_SEARCHED, SURE_Z, TRACE_Z, search_unsampled
from pymethis.evidence.genotypes.statistics.formulas import ancestry_proportions
from pymethis.evidence.genotypes.statistics.genotype_columns import genotype_statistics
from pymethis.evidence.genotypes.statistics.summarizer import SHARPNESS, GenotypeSummarizer, mds_coordinates
from pymethis.evidence.inspection.inbreeding import Outcrossing
from pymethis.evidence.inspection.inspection import Inspection
from pymethis.evidence.losses import Losses
from pymethis.evidence.people import FEWEST_PEOPLE, MAX_PEOPLE, SUBSAMPLED, ancestry_columns, surplus
from pymethis.evidence.unsampled import UNSAMPLED, Unsampled
from pymethis.io.chromosomes import SexSystem, X
from pymethis.io.genetic_map import Chromosomes, chromosome_lengths
from pymethis.streams import generator
from pymethis.tables.declarations import Statistic, StatisticSet

_SELDOM_CALLED = f"called in fewer than {FEWEST_PEOPLE} people of a source or of the admixed population"


def nameless_sites(loci: int) -> pd.DataFrame:
    """A table of `loci` sites that have no name or position."""
    return pd.DataFrame({"chromosome": "", "position": 0, "name": "."}, range(loci))


@dataclass(frozen=True, eq=False, repr=False)
class Dataset(Evidence):
    """The genotypes that a study uses, as `read_genotypes` returns them.

    Attributes:
        sample: The genotypes, as a `SnpSample` or a `MicrosatelliteSample`.
        groups: Each group's name and the populations that it pools: the sources in order, then the admixed population.
        people: A row for each person of `sample`, with `name`, `population` and `group`, and `male` if sexes were
            given. If any are not outbred diploids with calls, it has `ploidy` and `single_alleles` too.
        sites: A row for each locus of `sample`, with `chromosome`, `position`, `name` and, for SNPs, `alleles`. Linked
            SNPs also have `cM`, and are sorted by it within chromosomes. The sex chromosome is called X or Z and comes
            last. A person with one copy of it is stored as homozygous.
        file: The genotype file's name.
        losses: The log of the people, sites and calls that were dropped.
        checks: Sentences that say how the data were screened.
        is_planned: Whether it came from `planned_data`, and so has sample sizes but no real genotypes.
        is_mapped: Whether `cM` came from a map or a rate, rather than being known only up to a factor.
        source_drift: The largest Fst between a true source and its proxy population, if the user gave it.
        morgans: Without a map or a rate, the bounds of the prior on the autosomes' total length; None if unlinked.
        selfing: The admixed population's rate of selfing, if the user gave it.
        inspection: What the first look found, if it was taken.
        unsampled: A further source that has no sample, from `with_unsampled`.
    """

    sample: Genotypes
    groups: Mapping[str, tuple[str, ...]]
    people: pd.DataFrame
    sites: pd.DataFrame
    file: str
    losses: Losses
    checks: tuple[str, ...] = ()
    is_planned: bool = False
    is_mapped: bool = False
    source_drift: float | None = None
    morgans: tuple[float, float] | None = None
    selfing: float | None = None
    inspection: Inspection | None = None
    unsampled: Unsampled | None = None

    key: ClassVar[str] = GenotypeDesign.key

    def __post_init__(self) -> None:
        shape = (len(self.groups), len(self.people), len(self.sites))
        if shape != (len(self.sample.sizes), sum(self.sample.sizes), self.sample.loci):
            raise PymethisError(
                "A dataset's groups, people and sites must match its sample. To drop some, use `without`."
            )
        if min(self.sample.sizes) < FEWEST_PEOPLE or not self.sample.loci:
            raise PymethisError(f"A dataset needs loci, and at least {FEWEST_PEOPLE} people in each group.")

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(self.groups)[:-1]

    @property
    def admixed(self) -> str:
        return tuple(self.groups)[-1]

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the admixed people."""
        return tuple(self.people["name"].iloc[-self.sample.sizes[-1] :])

    @property
    def sizes(self) -> dict[str, int]:
        """The number of people kept in each group."""
        return dict(zip(self.groups, self.sample.sizes, strict=True))

    @property
    def is_sex_linked(self) -> NDArray[np.bool_]:
        """For each site, whether it is on the sex chromosome."""
        return self.sites["chromosome"].isin(("X", "Z")).to_numpy(bool)

    @property
    def sex_system(self) -> SexSystem:
        return "ZW" if "male" in self.people and (self.sites["chromosome"] == "Z").any() else "XY"

    @property
    def autosomal(self) -> Genotypes:
        """The sample without the sex chromosome."""
        if not isinstance(self.sample, SnpSample) or "male" not in self.people:
            return self.sample
        return self.sample.head(int((~self.is_sex_linked).sum()))

    @property
    def missing_share(self) -> float:
        """The fraction of all genotypes that are missing."""
        return float(self.sample.missing_by_person().mean() / self.sample.loci)

    @property
    def layout(self) -> Layout:
        """Where the loci lie on chromosomes."""
        return Layout.of(self.sites, self.people, self.sex_system, self.file, self.morgans, is_mapped=self.is_mapped)

    @property
    def ploidies(self) -> NDArray[np.int64]:
        """Each person's number of chromosome sets. Those with other than two are stored as single alleles."""
        return np.asarray(self.people.get("ploidy", np.full(len(self.people), 2)))

    @property
    def single_alleles(self) -> Values:
        """For each person, the fraction of their calls that show one allele twice, whatever their genotype."""
        return np.asarray(self.people.get("single_alleles", np.zeros(len(self.people))))

    @property
    def outcrossing(self) -> Outcrossing | None:
        """What is known of the admixed people's outcrossing, if they inbreed."""
        if self.selfing:
            return Outcrossing.of_rate(self.selfing)
        return self.inspection.outcrossing if self.inspection else None

    @property
    def outline(self) -> str:
        return f"{'/'.join(map(str, self.sample.sizes))} people at {self.sample.loci:,} loci"

    @property
    def mutates(self) -> bool:
        return isinstance(self.sample, MicrosatelliteSample)

    @cached_property
    def mds_coordinates(self) -> Values:
        """(people, sources) principal coordinates of the allele-sharing distances on the autosomes."""
        return mds_coordinates(self.autosomal)

    def summarize(self, *, like_methis: bool) -> dict[Statistic, float]:
        """Each statistic and its value, or NaN for a planned design. `like_methis` is as in `simulate`."""
        layout = self.layout
        declared = genotype_statistics(tuple(self.groups), self.sample, None if like_methis else layout)
        if self.is_planned:
            return dict.fromkeys(declared, np.nan)
        values = GenotypeSummarizer(self.sample, layout, like_methis=like_methis)(self.sample)
        found = dict(zip(declared, values.tolist(), strict=True))
        if isinstance(self.sample, SnpSample) and (residuals := self.simulation_design().residual_statistics()):
            found |= zip(residuals.declared(self.sources), residuals.summarize(self.sample).tolist(), strict=True)
        return found

    def with_unsampled(self, name: str | None = None) -> Self:
        """Look for a further source that has no sample, and return these data with it as `unsampled` if there is one.

        Args:
            name: Its name, if you declare that there is one. It is then an error if the SNPs show no trace of it.
        """
        sample, fewest = self.sample, FEWEST_SEARCHED
        if not isinstance(sample, SnpSample) or sample.sizes[-1] < fewest or self.is_planned:
            if name:
                raise PymethisError(f"To model {name}, which has no sample, {fewest} admixed people need SNPs.")
            return self
        found = search_unsampled(sample, self.layout, self.single_alleles, name or UNSAMPLED, is_declared=bool(name))
        if name and found.z < TRACE_Z:
            raise PymethisError(
                f"{self.file} shows no trace of ancestry from beyond {join_and(self.sources)}, so nothing can be said "
                f"of {name}. It may be too small, too old or too like those. Remove `unsampled`, or give it a sample."
            )
        is_found = found.z >= SURE_Z and not found.is_only_a_relative
        return replace(self, unsampled=found) if name or is_found else self

    def mean_ancestry(self) -> list[float] | None:
        statistics = self.summarize(like_methis=False).items()
        means = [value for known, value in statistics if StatisticSet.MEAN_ANCESTRY in known.sets]
        means = means[: len(self.sources) - 1]
        shares = np.append(means, 1 - sum(means)).clip(0)
        return (shares / shares.sum()).tolist() if np.isfinite(shares).all() else None

    def observed_sample(self) -> Genotypes:
        return self.sample

    def simulation_design(
        self, *, like_methis: bool = False, reservoir: Reservoir | None = None, seed: int = 1
    ) -> GenotypeDesign:
        """What simulations copy from these genotypes. The arguments are as in `simulate`."""
        design = GenotypeDesign(self.sample, self.sources, like_methis, self.layout, self.source_drift, self.is_planned)
        mixed = tuple(self.inspection.admixed_sources) if self.inspection else ()
        design = replace(design, outcrossing=self.outcrossing, unsampled=self.unsampled, mixed_sources=mixed)
        if self.single_alleles.any():
            design = replace(design, single_alleles=self.single_alleles, ploidies=self.ploidies[-len(self.names) :])
        return design if reservoir is None else design.with_reservoir(reservoir, self.sites, seed)

    def record(self) -> dict[str, Any]:
        sample = self.sample
        motifs = sample.motifs.tolist() if isinstance(sample, MicrosatelliteSample) else None
        markers = {"markers": sample.markers, "loci": sample.loci, "motifs": motifs}
        return {"people": self.sizes, "populations": self.groups, "missing_share": self.missing_share} | markers

    def person_table(self) -> pd.DataFrame:
        table = self.people[["population"]].set_axis(pd.Index(self.people["name"]))
        if "male" in self.people:
            table["sex"] = np.where(self.people["male"], "male", "female")
        if self.inspection:
            return self.inspection.person_table().join(table.drop(columns="population"))
        table["missing"] = self.sample.missing_by_person() / self.sample.loci
        shares = ancestry_proportions(np.ascontiguousarray(self.mds_coordinates.T), np.array(self.sample.sizes))
        return table.join(ancestry_columns(shares.T, self.names, self.sources))

    def fingerprint(self) -> str:
        """A SHA-256 hash of the genotypes, the sample sizes, and the priors of what simulations take as nuisances."""
        factors = np.round(self.layout.length_factors if self.morgans else (), 6)
        priors = factors[factors != 1], np.round(self.outcrossing or (), 6), np.array(SHARPNESS * self.is_mapped)
        return self._hash(self.sample.genotypes, *priors)

    def design_fingerprint(self) -> str:
        """A SHA-256 hash of what simulations copy from the data: everything but the admixed people's alleles."""
        sources = sum(self.sample.sizes[:-1])
        return self._hash(self.sample.genotypes[:sources], self.sample.gaps()[sources:])

    def dropped(self) -> pd.DataFrame:
        """List what was dropped, by `kind`, `name`, `where` and `reason`: the first 100,000 for each reason."""
        return self.losses.listing()

    def account(self) -> pd.DataFrame:
        """How much was left out for each reason: `kind`, `reason`, `count`, `examples`."""
        return self.losses.summary()

    def without(self, reason: str, *, people: ArrayLike = (), sites: ArrayLike = ()) -> Self:
        """Drop people and sites, and then any sites at which too few of a group's remaining people are called.

        Args:
            reason: Why they are dropped, for the log.
            people, sites: Row numbers in `self.people` and `self.sites`.
        """
        people, sites = np.asarray(people, np.intp), np.asarray(sites, np.intp)
        if not len(people) and not len(sites):
            return self
        losses = self.losses.copy()
        losses.add_people(self.people.iloc[np.sort(people)], reason)
        losses.add_sites(self.sites.iloc[np.sort(sites)], reason)
        rows, loci = np.delete(np.arange(len(self.people)), people), np.delete(np.arange(len(self.sites)), sites)
        left = self.people.iloc[rows].reset_index(drop=True)
        sizes = tuple(int((left["group"] == group).sum()) for group in self.groups)
        if min(sizes) < FEWEST_PEOPLE or len(loci) < FEWEST_LOCI:
            lack = "loci" if len(loci) < FEWEST_LOCI else f"people in {list(self.groups)[np.argmin(sizes)]}"
            raise PymethisError(f"{self.file} has too few {lack} once these are dropped: {reason}.")
        kept = self.sites.iloc[loci].reset_index(drop=True)
        data = replace(self, sample=self.sample.take(rows, sizes, loci), people=left, sites=kept, losses=losses)
        return data.without_seldom_called() if len(people) else data

    def of_people(self, people: NDArray[np.intp]) -> Self:
        """Keep all the sources' people, and the admixed people whose indices in `names` are `people`."""
        sources = sum(self.sample.sizes[:-1])
        rows = np.append(np.arange(sources), sources + people)
        sample = self.sample.take(rows, (*self.sample.sizes[:-1], len(people)), np.arange(self.sample.loci))
        return replace(self, sample=sample, people=self.people.iloc[rows].reset_index(drop=True))

    def without_people(self, people: NDArray[np.intp], reason: str) -> Self:
        """Drop the admixed people whose indices in `names` are `people`, and log the `reason`."""
        return self.without(reason, people=sum(self.sample.sizes[:-1]) + people)

    def without_seldom_called(self) -> Self:
        """Drop the sites at which some group has too few called genotypes to give its statistics."""
        if not self.sample.missing_by_person().any():
            return self
        return self.without(_SELDOM_CALLED, sites=np.flatnonzero(self.sample.called().min(axis=0) < FEWEST_PEOPLE))

    def subsample(self, *, people: Mapping[str, int] | None = None, loci: int | None = None, seed: int) -> Self:
        """Keep a random subset of the people and loci.

        Args:
            people: The most people to keep in each named group or population. Those not named are kept whole.
            loci: The most loci to keep; by default, all.
            seed: The seed of the random choice.
        """
        data = self
        for name, count in (people or {}).items():
            column = "group" if name in self.groups else "population"
            members = np.flatnonzero(data.people[column] == name)
            if not len(members):
                known = [*self.groups, *self.people["population"].unique()]
                raise PymethisError(f"Cannot subsample {name!r}, which is not in use. {suggest(name, known)}")
            extra = surplus(members, count, FEWEST_PEOPLE, generator(seed, "subsample", column, name))
            data = data.without(SUBSAMPLED, people=extra)
        if loci is not None:
            extra = surplus(np.arange(data.sample.loci), loci, FEWEST_LOCI, generator(seed, "subsample", "loci"))
            data = data.without(SUBSAMPLED, sites=extra)
        return data

    def bootstrap(
        self, loci: int, *, seed: int, among: NDArray[np.bool_] | None = None, chromosomes: Chromosomes | None = None
    ) -> Dataset:
        """Draw autosomal loci with replacement, to make a design of any size with these allele frequencies.

        Args:
            loci: How many loci to draw.
            seed: The seed of the random draws.
            among: For each row of `sites`, whether it may be drawn; by default, all may.
            chromosomes: "human", a map or lengths in cM. SNPs are spread at random over its autosomes. By default they
                are unlinked.
        """
        if not FEWEST_LOCI <= loci <= (most := most_loci(self.sample.markers, len(self.people))):
            raise PymethisError(f"loci must be from {FEWEST_LOCI} to {most:,}, not {loci:,}.")
        pool = np.arange(self.sample.loci)[slice(None) if among is None else among]
        pool = pool[pool < self.autosomal.loci]
        drawn = generator(seed, "bootstrap").choice(pool, loci)
        drawn = np.sort(drawn) if chromosomes is None else drawn
        sample = self.sample.take(np.arange(len(self.people)), self.sample.sizes, drawn)
        sites = self.sites.iloc[drawn].reset_index(drop=True).drop(columns="cM", errors="ignore")
        if chromosomes is not None and isinstance(sample, SnpSample):
            lengths = pd.Series(chromosome_lengths(chromosomes)).drop(X, errors="ignore")
            places = np.sort(generator(seed, "places").uniform(0, lengths.sum(), loci))
            numbers = lengths.cumsum().searchsorted(places)
            cm = places - (lengths.cumsum() - lengths).to_numpy()[numbers]
            sites = sites.assign(chromosome=lengths.index[numbers], position=(1e6 * cm).astype(int) + 1, cM=cm)
        return replace(
            self, sample=sample, sites=sites, is_mapped="cM" in sites, morgans=None, file=f"{self.file} (resampled)"
        )

    def _hash(self, *arrays: NDArray[np.generic]) -> str:
        sample = self.sample
        motifs = sample.motifs.tolist() if isinstance(sample, MicrosatelliteSample) else []
        digest = hashlib.sha256(repr((sample.sizes, sample.loci, *motifs, self.source_drift)).encode())
        if "cM" in self.sites:
            males = self.people["male"].to_numpy(bool) if "male" in self.people else np.empty(0)
            arrays = (*arrays, self.sites["cM"].to_numpy(), males, np.array(self.is_mapped))
            digest.update(b"ZW" * (self.sex_system == "ZW"))
        digest.update(b"unsampled" * bool(self.unsampled))
        if self.single_alleles.any():
            arrays = (*arrays, self.ploidies, self.single_alleles.round(6))
        for array in arrays:
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def __repr__(self) -> str:
        sources = join_and(
            f"{self.sizes[source]} {source}"
            + (f" (population {'+'.join(self.groups[source])})" if (source,) != self.groups[source] else "")
            for source in self.sources
        )
        missing = f"; {share:.2g}% of genotypes are missing" if (share := 100 * self.missing_share) else ""
        sample = self.sample
        on_x = f" ({count:,} on {self.sex_system[0]})" if (count := sample.loci - self.autosomal.loci) else ""
        line = f"{self.file}: {sample.loci:,} {sample.noun}{on_x} in {sample.sizes[-1]} {self.admixed}, with {sources}"
        return "\n".join([line + missing, *self.losses.lines()])


def blank_sample(reservoir: Reservoir, sizes: tuple[int, ...], loci: int) -> Genotypes:
    """A placeholder with no variation or missing calls, which gives only the size of the samples to simulate."""
    if min(sizes) < FEWEST_PEOPLE or sum(sizes) > MAX_PEOPLE:
        raise PymethisError(
            f"Each sample needs at least {FEWEST_PEOPLE} people, and all together at most {MAX_PEOPLE:,}."
        )
    if not FEWEST_LOCI <= loci <= (most := most_loci(reservoir.markers, sum(sizes))):
        raise PymethisError(f"The number of loci must be from {FEWEST_LOCI} to {most:,}, not {loci:,}.")
    if reservoir.markers == "snps":
        return SnpSample.empty(sizes, loci)
    return MicrosatelliteSample(np.ones((sum(sizes), loci, 2), np.int16), sizes, np.ones(loci, np.int64))


def planned_data(reservoir: Reservoir, *, people: Mapping[str, int], loci: int | None = None) -> Dataset:
    """Describe a study that has no genotypes yet, to learn from simulations what it could show.

    Pass the result to `simulate` as `like`, together with the same `reservoir`.

    Args:
        reservoir: The sources' alleles, from `read_reservoir`.
        people: The number of people sampled from each source, by name. One further name is the admixed population's.
        loci: How many loci are genotyped; by default, all the reservoir's.

    Example:
        >>> import pandas as pd
        >>> frequencies = pd.DataFrame({"Afr": [0.9, 0.2, 0.6], "Eur": [0.1, 0.7, 0.5]})
        >>> reservoir = pm.read_reservoir(frequencies, sources=["Afr", "Eur"])
        >>> pm.planned_data(reservoir, people={"Afr": 30, "Eur": 30, "mixed": 40})
        A planned design: 3 SNPs in 40 mixed, with 30 Afr and 30 Eur
    """
    others = [name for name in people if name not in reservoir.sources]
    if len(others) != 1 or len(people) != len(reservoir.sources) + 1:
        raise PymethisError(f"`people` must name {', '.join(reservoir.sources)} and one admixed population.")
    groups = [*reservoir.sources, *others]
    sample = blank_sample(reservoir, tuple(people[group] for group in groups), reservoir.loci if loci is None else loci)
    everyone = pd.DataFrame(dict.fromkeys(("name", "population", "group"), np.repeat(groups, sample.sizes)))
    sites = nameless_sites(sample.loci)
    return Dataset(
        sample, {group: (group,) for group in groups}, everyone, sites, "A planned design", Losses(), is_planned=True
    )
