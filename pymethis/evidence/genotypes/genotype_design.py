"""Simulates genotypes that resemble the observed ones."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.arrays import Values, Words
from pymethis.errors import PymethisError
from pymethis.evidence.designs import Design
from pymethis.evidence.genotypes.markers import Genotypes, Layout
from pymethis.evidence.genotypes.microsatellites.microsatellite_inheritance import MicrosatelliteInheritance
from pymethis.evidence.genotypes.snps.linked import diploids_for
from pymethis.evidence.genotypes.snps.snp_inheritance import SnpInheritance
from pymethis.evidence.genotypes.snps.snp_sample import SnpSample
from pymethis.evidence.genotypes.sources.reservoir import Reservoir
from pymethis.evidence.genotypes.sources.residual_statistics import ResidualStatistics
from pymethis.evidence.genotypes.statistics.summarizer import GenotypeSummarizer
from pymethis.evidence.inspection.inbreeding import Outcrossing, selfing_rate
from pymethis.evidence.unsampled import Unsampled
from pymethis.io.chromosomes import SexSystem, X
from pymethis.model.scenario import Scenario
from pymethis.pedigree.crossovers import Crossovers
from pymethis.pedigree.descent import Descent
from pymethis.tables.provenance import ReservoirRecord


@dataclass(frozen=True, eq=False)
class GenotypeDesign(Design):
    """Simulated genotypes have the sample sizes, loci and missing calls of `sample`.

    Attributes:
        sample: The observed genotypes.
        sources: The names of the sources.
        like_methis: As in `simulate`.
        layout: Where the loci lie. Without one they are unlinked, and have only MetHis's statistics.
        source_drift: As in `read_genotypes`.
        is_planned: Whether `sample` is blank, and gives only the sizes.
        reservoir: The sources' alleles, if the user gave them. Otherwise they are estimated from `sample`.
        description: A line that describes the reservoir as the user gave it, before it was matched to the data.
        outcrossing, single_alleles: As in `Dataset`; None if everyone is an outbred diploid with calls.
        ploidies: With `single_alleles`, those of the admixed people.
        unsampled: As in `Dataset`.
        mixed_sources: The number of each source whose panel has another source's ancestry, and the number of that.
    """

    sample: Genotypes
    sources: tuple[str, ...]
    like_methis: bool
    layout: Layout | None = None
    source_drift: float | None = None
    is_planned: bool = False
    reservoir: Reservoir | None = None
    description: str = ""
    outcrossing: Outcrossing | None = None
    single_alleles: Values | None = None
    ploidies: NDArray[np.int64] | None = None
    unsampled: Unsampled | None = None
    mixed_sources: tuple[tuple[int, int], ...] = ()

    key: ClassVar[str] = "genotypes"

    @property
    def males(self) -> NDArray[np.bool_]:
        admixed = self.sample.sizes[-1]
        if self.ploidies is not None and self.chromosomes and self.ploidies.max() > 2:
            if X in self.chromosomes:
                raise PymethisError("The sex chromosome of polyploids and pools is not simulated. Leave `sexes` out.")
            return np.zeros(diploids_for(self.ploidies).sum(), bool)
        return self.layout.males[-admixed:] if self.layout else np.zeros(admixed, bool)

    @property
    def sex_system(self) -> SexSystem:
        return self.layout.sex_system if self.layout else "XY"

    @property
    def chromosomes(self) -> dict[str, float]:
        if self.layout is None or self.like_methis:
            return {}
        return {name: max(centimorgans[-1], 0.01) for name, centimorgans in self.layout.chromosomes.items()}

    @property
    def length_factors(self) -> tuple[float, float]:
        return self.layout.length_factors if self.layout else (1, 1)

    def draw_selfing(self, random_state: Words) -> float:
        if self.outcrossing is None:
            return 0
        return selfing_rate(float(self.outcrossing.draw(np.random.default_rng([*random_state, 1]), 1)[0]))

    @property
    def needs_migrants(self) -> bool:
        return bool(self.chromosomes)

    @property
    def needs_whole_pedigree(self) -> bool:
        return not (self.chromosomes and isinstance(self.sample, SnpSample))

    @property
    def reservoir_record(self) -> ReservoirRecord | None:
        if self.reservoir is None:
            return None
        return ReservoirRecord(description=self.description, fingerprint=self.reservoir.fingerprint())

    def with_reservoir(self, reservoir: Reservoir, sites: pd.DataFrame, seed: int) -> GenotypeDesign:
        """Draw the sources from a reservoir, matched to the data's `sites` if it names its loci."""
        fitted = reservoir.for_data(self, sites, seed, is_linked=bool(self.chromosomes))
        return replace(self, reservoir=fitted, description=repr(reservoir))

    def source_alleles(self, seed: int) -> Reservoir:
        """The user's reservoir, or else one that is estimated from the sources' samples."""
        if self.reservoir is not None:
            return self.reservoir
        return Reservoir.of_data(self) if self.like_methis else Reservoir.behind_data(self, seed)

    def residual_statistics(self) -> ResidualStatistics | None:
        """What computes the statistics of an `unsampled` source, if there is one."""
        if not (self.unsampled and self.layout and isinstance(self.sample, SnpSample)):
            return None
        return ResidualStatistics(self.sample, self.layout, self.single_alleles)

    def seconds_per_sample(self, scenario: Scenario) -> float:
        bits = (self.reservoir or self.sample).loci * (1 if isinstance(self.sample, SnpSample) else 64)
        distances = sum(self.sample.sizes) ** 2 * (1e-8 + 4e-13 * bits)
        return distances + 1e-12 * bits * scenario.calendar.longest * scenario.size.largest

    def inheritance(self, crossovers: Crossovers | None, seed: int, workers: int | None) -> GenotypeInheritance:
        reservoir, like = self.source_alleles(seed), self.sample
        summarizer = GenotypeSummarizer(like, self.layout, like_methis=self.like_methis)
        if not isinstance(like, SnpSample):
            return GenotypeInheritance(MicrosatelliteInheritance(reservoir, like), summarizer)
        layout = self.layout if self.chromosomes else None
        snps = SnpInheritance(
            reservoir,
            like,
            seed=seed,
            workers=workers,
            layout=layout,
            single_alleles=self.single_alleles,
            ploidies=self.ploidies,
            unsampled=self.unsampled,
            mixed_sources=() if self.like_methis or self.reservoir else self.mixed_sources,
        )
        return GenotypeInheritance(snps, summarizer, self.residual_statistics())


@dataclass(frozen=True)
class GenotypeInheritance:
    """Simulates and summarises SNPs or microsatellites. Each thread reuses one array for all its samples of SNPs."""

    markers: SnpInheritance | MicrosatelliteInheritance
    summarizer: GenotypeSummarizer
    residuals: ResidualStatistics | None = None

    def sample(self, descent: Descent) -> Genotypes:
        return self.markers.sample(descent)

    def summarize(self, sample: Genotypes) -> Values:
        found = self.summarizer(sample, is_simulated=True)
        if self.residuals and isinstance(sample, SnpSample):
            return np.append(found, self.residuals.summarize(sample))
        return found
