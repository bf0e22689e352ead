"""The data for dating: allele counts in the sources' panels and in the admixed samples, along a genetic map."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pymethis.errors import PymethisError, join_and
from pymethis.evidence.losses import DATING_SITE, Losses, cautions_of_copies

if TYPE_CHECKING:  # `pymethis ancestry-hmm` must start without pandas
    import pandas as pd

    from pymethis.evidence.inspection.inspection import Inspection

MAX_PLOIDY = 200
SMALLEST_POOL = 10  # a ploidy

_FEWEST_SITES_A_TRACT = 5
_MANY_CONTIGS, _CONTIG_MORGANS = 10, 0.2
_SITES_TO_COMPARE, _FEWEST_TO_COMPARE = 5000, 100


@dataclass(frozen=True, eq=False, repr=False)
class AlleleCounts:
    """Allele counts in the sources' panels and in the admixed samples, at sites sorted along each chromosome.

    They come from `read_allele_counts`, `read_panel` or `AlleleCounts.of_chromosome`.

    Attributes:
        file: The name of the file that they came from.
        sources: The sources' names.
        samples: The samples' names.
        chromosomes: Each chromosome's name and its range of sites.
        positions: Each site's position, in bases.
        distances: Morgans from the site before; infinite at a chromosome's first site, and at any other break.
        panels: (sites, sources, 2) counts of the two alleles.
        counts: (sites, samples, 2) reads of the two alleles, or allele copies for the samples that `are_genotypes`.
        ploidies: Each sample's number of chromosomes; 2 for an inbred sample in `paths`.
        errors: (1 or sites, 2) probabilities that the first allele is read as the second, and the reverse.
        are_genotypes: For each sample, whether its counts are called genotypes.
        exact_panels: Whether the panels' frequencies are taken as known, and not as estimates.
        divergences: Each source's Fst from their common ancestor, among all SNPs. It sets the prior on the
            frequencies; without it, the prior is uniform.
        contrast: The true sources' differences in frequency, as a fraction of the panels'. Fitting sets it.
        paths: For each inbred sample, by its index, a mask of the sites at which it is treated as haploid.
        losses: The people and sites that were left out.
        source_drift: If it is given, the largest Fst between a true source and its panel, which bounds `contrast`.
        admixed: The name of the samples' population.
        inspection: The first look at the people. None if the file did not name the sources' people.
        unmixed: Each source whose panel had another's ancestry taken out in fitting, that other, and the fraction.
        mixed: The index of each true source that was fitted as partly like the other panels, and that fraction.
        posteriors: The beta distributions of the sources' frequencies, shaped as `panels`, if a prior was learnt.
        guesses_errors: Whether `errors` is only the lowest rate, which fitting may raise.
        guesses_ploidies: Whether `ploidies` were judged from the data, and not given.
        length_factors: Without a map, the bounds of the factor by which the true distances differ from these.
        everyone: If screening kept any sample out of the fit, the counts of all of them, for local ancestry.
        denser: The same samples at more sites, pruned less strictly. Curves of decay use them, since linkage within the
            sources does not bias those.

    Example:
        >>> panels = {"Afr": [[18, 2], [1, 19]], "Eur": [[3, 17], [16, 4]]}
        >>> pm.AlleleCounts.of_chromosome(panels, [[[4, 1]], [[0, 6]]], centimorgans=[0, 0.5]).samples
        ('sample1',)
    """

    file: str
    sources: tuple[str, ...]
    samples: tuple[str, ...]
    chromosomes: Mapping[str, range]
    positions: NDArray[np.int64]
    distances: NDArray[np.float64]
    panels: NDArray[np.float64]
    counts: NDArray[np.uint16]
    ploidies: NDArray[np.int64]
    errors: NDArray[np.float64]
    are_genotypes: NDArray[np.bool_]
    exact_panels: bool = False
    divergences: NDArray[np.float64] | None = None
    paths: Mapping[int, NDArray[np.bool_]] = field(default_factory=dict)
    losses: Losses = field(default_factory=Losses)
    contrast: float = 1.0
    source_drift: float | None = None
    admixed: str = "Admixed"
    inspection: Inspection | None = None
    unmixed: tuple[tuple[str, str, float], ...] = ()
    posteriors: NDArray[np.float64] | None = None
    guesses_errors: bool = False
    guesses_ploidies: bool = False
    length_factors: tuple[float, float] = (1, 1)
    everyone: AlleleCounts | None = None
    denser: AlleleCounts | None = None
    mixed: tuple[tuple[int, float], ...] = ()

    def __post_init__(self) -> None:
        sites, samples = len(self.positions), len(self.samples)
        shapes = (
            self.distances.shape,
            self.panels.shape,
            self.counts.shape,
            self.ploidies.shape,
            self.are_genotypes.shape,
            self.errors.shape[1:],
        )
        if shapes != (
            (sites,),
            (sites, len(self.sources), 2),
            (sites, samples, 2),
            (samples,),
            (samples,),
            (2,),
        ) or len(self.errors) not in (1, sites):
            raise PymethisError("The arrays of these allele counts do not have matching shapes.")
        if not 1 <= self.ploidies.min(initial=1) <= self.ploidies.max(initial=0) <= MAX_PLOIDY:
            raise PymethisError(f"A ploidy must be from 1 to {MAX_PLOIDY}. Give a larger pool the ploidy of its depth.")
        ranges = list(self.chromosomes.values())
        edges = [0, *(own.stop for own in ranges)]
        if ranges != list(map(range, edges[:-1], edges[1:], strict=True)) or edges[-1] != sites or not all(ranges):
            raise PymethisError("The chromosomes must cover the sites in order, each with at least one.")
        if len(self.sources) < 2 or not all(
            0 <= n < samples and path.shape == (sites,) for n, path in self.paths.items()
        ):
            raise PymethisError("Allele counts need two sources or more, and a path needs a value for each site.")
        firsts = [sites.start for sites in self.chromosomes.values()]
        if not (
            (self.distances >= 0).all()
            and np.isinf(self.distances[firsts]).all()
            and ((self.panels >= 0) & (self.panels < 1e15)).all()
        ):
            raise PymethisError("Genetic positions must rise along each chromosome, and no count may be negative.")
        if not ((self.errors >= 0) & (self.errors <= 0.5)).all():
            raise PymethisError("An error rate must be from 0 to 0.5.")

    @classmethod
    def of_chromosome(
        cls,
        panels: Mapping[str, ArrayLike],
        counts: ArrayLike,
        *,
        centimorgans: ArrayLike,
        positions: ArrayLike | None = None,
        ploidy: ArrayLike = 2,
        genotypes: bool = False,
        error: float = 0.01,
        divergences: NDArray[np.float64] | None = None,
    ) -> AlleleCounts:
        """Build the counts of one chromosome from arrays, such as a simulation's.

        Args:
            panels: For each source, the (sites, 2) counts of the two alleles.
            counts: The samples' counts of those alleles, (sites, samples, 2).
            centimorgans: The sites' genetic positions, in increasing order.
            positions: The sites' positions in bases; by default 1, 2, 3 and so on.
            ploidy: One for all samples, or one for each.
            genotypes: Whether `counts` are allele copies in called genotypes, and not reads.
            error: The probability that an allele is read as the other.
            divergences: Each source's Fst from their common ancestor, as `select_sites` gives it.
        """
        seen, places = np.asarray(counts), np.asarray(centimorgans, float)
        if seen.ndim != 3 or not seen.size or not 0 <= seen.min() <= seen.max() < 2**16:
            raise PymethisError("counts must be (sites, samples, 2) whole numbers from 0 to 65,535.")
        return cls(
            "Allele counts",
            tuple(panels),
            tuple(f"sample{number}" for number in range(1, seen.shape[1] + 1)),
            {"1": range(len(places))},
            np.arange(1, len(places) + 1) if positions is None else np.array(positions, np.int64),
            np.diff(places, prepend=-np.inf) / 100,
            np.stack([np.asarray(panel, float) for panel in panels.values()], axis=1),
            np.ascontiguousarray(seen, np.uint16),
            np.zeros(seen.shape[1], np.int64) + np.asarray(ploidy, np.int64),
            np.full((1, 2), float(error)),
            np.full(seen.shape[1], genotypes),
            divergences=divergences,
        )

    @property
    def dropped(self) -> dict[str, int]:
        """How many sites were left out, by reason."""
        return {reason: count for (_, reason), count in self.losses.of_kind(DATING_SITE).counts.items()}

    @property
    def names(self) -> tuple[str, ...]:
        """The same as `samples`."""
        return self.samples

    def of_samples(self, numbers: NDArray[np.intp]) -> AlleleCounts:
        """The counts of the samples at the indices `numbers`, in that order."""
        return replace(
            self,
            samples=tuple(self.samples[number] for number in numbers),
            counts=self.counts.take(numbers, axis=1),
            ploidies=self.ploidies[numbers],
            are_genotypes=self.are_genotypes[numbers],
            paths={new: self.paths[old] for new, old in enumerate(numbers.tolist()) if old in self.paths},
            denser=self.denser and self.denser.of_samples(numbers),
        )

    def of_sites(self, rows: NDArray[np.intp]) -> AlleleCounts:
        """The counts at the sites with the rising indices `rows`, which must include one of each chromosome."""
        distances = np.add.reduceat(self.distances[: rows[-1] + 1], np.append(0, rows[:-1] + 1))
        return replace(
            self,
            chromosomes={
                name: range(*rows.searchsorted([own.start, own.stop])) for name, own in self.chromosomes.items()
            },
            positions=self.positions[rows],
            distances=distances,
            panels=self.panels[rows],
            counts=self.counts[rows],
            errors=self.errors[rows] if len(self.errors) > 1 else self.errors,
            paths={sample: path[rows] for sample, path in self.paths.items()},
            posteriors=None if self.posteriors is None else self.posteriors[rows],
            denser=None,
        )

    @cached_property
    def densest(self) -> AlleleCounts:
        """`denser`, with the error rate and the ploidies that were fitted to these counts.

        If there is none, or a script has changed these counts so that they are no longer a part of it, they are their
        own densest.
        """
        if (denser := self.denser) is None or list(denser.chromosomes) != list(self.chromosomes):
            return self
        pairs = zip(denser.chromosomes.values(), self.chromosomes.values(), strict=True)
        rows = np.concatenate(
            [theirs.start + denser.positions[theirs][:-1].searchsorted(self.positions[own]) for theirs, own in pairs]
        )
        part, is_single = denser.of_sites(rows), denser.positions[rows] != np.append(denser.positions, -1)[rows + 1]
        is_part = (
            part.samples == self.samples
            and all(
                np.array_equal(getattr(part, name)[is_single], getattr(self, name)[is_single])
                for name in ("counts", "panels")
            )
            and np.allclose(part.distances, self.distances)
        )
        return replace(denser, errors=self.errors, ploidies=self.ploidies) if is_part else self

    def fingerprint(self) -> str:
        """A SHA-256 hash of the counts and the distances."""
        digest = hashlib.sha256()
        for array in (self.distances, self.panels, self.counts, self.ploidies):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def record(self) -> dict[str, Any]:
        """Its entries under `data` in results.json, if the study simulates nothing."""
        return {"markers": "snps"} | (self.inspection.record() if self.inspection else {})

    @property
    def checks(self) -> tuple[str, ...]:
        """Sentences that say how the people were screened."""
        return self.inspection.checks if self.inspection else ()

    def person_table(self) -> pd.DataFrame:
        """What is known of each person, by name, and whether they were `dated`, in the fit or its panels."""
        import pandas as pd

        if self.inspection is None:
            return pd.DataFrame({"ploidy": self.ploidies, "dated": True}, pd.Index(self.samples))
        return self.inspection.person_table().assign(dated=self.inspection.is_used)

    @property
    def recombination(self) -> float:
        """The fraction of crossovers that can break up ancestry. It is below 1 where people inbreed."""
        return outcrossing.fraction if (outcrossing := self.inspection and self.inspection.outcrossing) else 1.0

    def time_factors(self, random: np.random.Generator, count: int) -> NDArray[np.float64]:
        """Draw factors by which all dates may be off, since the genome's length or the rate of selfing is uncertain."""
        factors = np.exp(-random.uniform(*np.log(self.length_factors), size=count))
        if outcrossing := self.inspection and self.inspection.outcrossing:
            factors *= outcrossing.fraction / outcrossing.draw(random, count)
        return factors

    def cautions(self) -> list[str]:
        """What the first look found amiss; or without one, any samples that have identical counts."""
        if self.inspection:
            return self.inspection.cautions()
        some = self.counts[:: len(self.counts) // _SITES_TO_COMPARE + 1].swapaxes(0, 1)
        seen = np.flatnonzero(np.count_nonzero(some, axis=1).min(axis=1) >= _FEWEST_TO_COMPARE)
        return cautions_of_copies(
            self.file, [self.samples[n] for n in seen], some[seen], "Each counts twice, so leave one out."
        )

    @cached_property
    def morgans(self) -> NDArray[np.float64]:
        """Each site's distance in Morgans from its chromosome's first site. An infinite distance counts as 0."""
        total = np.where(np.isfinite(self.distances), self.distances, 0).cumsum()
        return total - np.repeat(
            [total[sites.start] for sites in self.chromosomes.values()],
            [len(sites) for sites in self.chromosomes.values()],
        )

    @property
    def outline(self) -> str:
        """A short description, such as "reads of 20 samples and genotypes of 5 samples"."""
        counts = {"reads": (~self.are_genotypes).sum(), "genotypes": self.are_genotypes.sum()}
        return join_and(f"{kind} of {count:,} samples" for kind, count in counts.items() if count)

    @property
    def map_length(self) -> float:
        """The total length of the chromosomes, in Morgans."""
        return float(self.distances[np.isfinite(self.distances)].sum())

    @property
    def closest_fst(self) -> float:
        """The Fst of the two most alike sources; NaN without `divergences`."""
        return np.nan if self.divergences is None else float(np.sort(self.divergences)[:2].mean())

    @property
    def horizon(self) -> float:
        """The time before which tracts span too few sites for the likelihood to tell them from errors in the panels."""
        return len(self.positions) / max(self.recombination * self.map_length * _FEWEST_SITES_A_TRACT, 1e-12)

    def is_too_broken_for(self, time: float) -> bool:
        """Whether most sites are on contigs that are shorter than the tracts from `time` generations ago."""
        lasts, sizes = np.transpose([(sites[-1], len(sites)) for sites in self.chromosomes.values()])
        length = np.median(self.morgans[lasts].repeat(sizes))
        return bool(len(sizes) >= _MANY_CONTIGS and length < _CONTIG_MORGANS and length * time * self.recombination < 1)

    def posterior_panels(self) -> NDArray[np.float64]:
        """The (sites, sources, 2) parameters of each allele frequency's beta posterior: panel counts plus the prior.

        Sites are picked for a large observed difference, which is partly sampling noise. Balding and Nichols's prior,
        centred on the sources' mean, shrinks that noise away; under a uniform prior it makes pulses seem older.
        A `contrast` below 1 shrinks the frequencies further towards their mean.
        """
        if self.exact_panels:
            laws = self.panels + (self.panels.sum(axis=2, keepdims=True) == 0)
        elif self.posteriors is not None:
            laws = self.posteriors
        elif self.divergences is None:
            laws = self.panels + 1
        else:
            weights = 1 / (self.divergences * self.panels.sum(axis=2) + 1)[:, :, None]
            pooled = (weights * (self.panels + 0.25)).sum(axis=1, keepdims=True)
            laws = self.panels + (1 / self.divergences - 1)[:, None] * pooled / pooled.sum(axis=2, keepdims=True)
        if self.contrast < 1:
            totals = laws.sum(axis=2, keepdims=True)
            laws = self.contrast * laws + (1 - self.contrast) * totals * (laws / totals).mean(axis=1, keepdims=True)
        if self.mixed:
            totals, laws = laws.sum(axis=2, keepdims=True), laws.copy()
            means = laws / totals
            for source, fraction in self.mixed:
                others = np.delete(means, source, axis=1).mean(axis=1)
                laws[:, source] += fraction * (others * totals[:, source] - laws[:, source])
        return laws

    def rough_proportions(self) -> NDArray[np.float64]:
        """Rough ancestry proportions to start a search from, by least squares on the allele frequencies."""
        some = slice(None, None, len(self.positions) // 20_000 + 1)
        seen, panels = np.ones(len(self.samples)) @ self.counts[some], self.panels[some] + 0.5
        weights, frequencies = np.sqrt(seen.sum(axis=1)), panels[:, :, 0] / panels.sum(axis=2)
        gaps = weights[:, None] * (frequencies[:, :-1] - frequencies[:, -1:])
        shares = np.linalg.lstsq(gaps, seen[:, 0] / np.maximum(weights, 1) - weights * frequencies[:, -1])[0]
        shares = np.append(shares, 1 - shares.sum()).clip(0.01, 1)
        return shares / shares.sum()

    def __repr__(self) -> str:
        lines = [
            f"{self.file}: {self.outline} at "
            f"{len(self.positions):,} sites over {100 * self.map_length:,.0f} cM, "
            f"with panels of {join_and(self.sources)}"
        ]
        return "\n".join(lines + self.losses.lines())
