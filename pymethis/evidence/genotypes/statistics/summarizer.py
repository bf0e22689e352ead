"""Computes the statistics of genotypes. Observed and simulated samples both come through here."""

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Singles, Values
from pymethis.evidence.genotypes.markers import Genotypes, Layout
from pymethis.evidence.genotypes.snps.snp_sample import CHUNK_LOCI, SnpSample, pack_loci
from pymethis.evidence.genotypes.statistics.bit_counts import (
    count_alleles,
    count_called_pairs,
    count_pairs,
    sum_where_called,
    unshuffle,
)
from pymethis.evidence.genotypes.statistics.formulas import ancestry_statistics, population_statistics, size_statistics
from pymethis.evidence.genotypes.statistics.frequency_sums import (
    FrequencySums,
    column_sums,
    complete_sums,
    locus_moments,
)
from pymethis.evidence.genotypes.statistics.linkage import WINDOW_CM, admixture_ld, call_tracts, window_scores
from pymethis.evidence.genotypes.statistics.mds import principal_coordinates
from pymethis.evidence.spread import X_AGAINST_AUTOSOMES, compare_x, describe_traits
from pymethis.evidence.tracts.tract_statistics import describe_tracts
from pymethis.io.chromosomes import X
from pymethis.kernels.jit import kernel
from pymethis.kernels.simd import aligned_words

_PRIOR_COPIES = np.float32(0.5)  # added to the count of each allele, so that no genotype is impossible
SHARPNESS = _SPREAD_OF_LINKAGE, _LEAST_OF_CALLS, _MOST_OF_CALLS = 0.04, -0.15, 0.3  # as logs; see `_sharpness`
_WINDOWS_FOR_SEED = 32


class Summarizer:
    """Computes MetHis's statistics for samples with the sizes, loci and missing genotypes of `like`.

    With `like_methis`, an ancestry proportion above 1 is reflected, so that 1.03 becomes 0.97.
    """

    def __init__(self, like: Genotypes, *, like_methis: bool = False) -> None:
        self._sizes, self._loci, self._fold = np.array(like.sizes), like.loci, like_methis
        self._before_r_4_4 = like.markers == "snps"  # MetHis's modes use R's older `density` only for SNPs
        # Two genotypes differ by at most 2 in a SNP's dosage, and by 4 over a microsatellite's alleles.
        farthest = 2 if isinstance(like, SnpSample) else 4
        self._unit, self._pair_units = 1 / (farthest * like.loci), None
        if like.missing_by_person().any():
            shared = _loci_called_in_both(like)
            self._pair_units = 1 / (farthest * np.maximum(shared, 1))
            self._strangers = np.nonzero(np.tril(shared == 0, -1))
        if self._pair_units is not None or not isinstance(like, SnpSample):
            self._called = like.called().astype(np.uint16)

    def __call__(self, sample: Genotypes, copies: NDArray[np.uint16] | None = None) -> Values:
        """The sample's statistics. For SNPs, `copies` may give the result of `count_alleles`, to save recounting."""
        if not isinstance(sample, SnpSample):
            alleles = sample.alleles()
            copies = unshuffle(count_alleles(alleles.dosages.planes, self._sizes, False))
            of_sizes = size_statistics(copies, alleles.loci, alleles.lengths, sample.motifs)
            return np.append(self._by_column(alleles.dosages.planes, copies, alleles.loci), of_sizes)
        copies = count_alleles(sample.planes, self._sizes, False) if copies is None else copies
        if self._pair_units is not None:
            return self._by_column(sample.planes, unshuffle(copies), None)
        distances, heterozygous = count_pairs(sample.planes, self._unit)
        sums, heterozygosity, expected = complete_sums(copies, heterozygous, self._sizes, self._loci)
        return self._assemble(sums, distances, heterozygosity, heterozygous, expected)

    def _by_column(
        self, planes: NDArray[np.uint64], copies: NDArray[np.uint16], locus_of: NDArray[np.int32] | None
    ) -> Values:
        """The statistics of SNPs with missing calls, or of microsatellite alleles whose loci are `locus_of`."""
        called = self._called if locus_of is None else self._called.take(locus_of, axis=1)
        sums, diversity = column_sums(copies, unshuffle(count_alleles(planes, self._sizes, True)), called)
        scratch = aligned_words(CHUNK_LOCI).view(np.float32)
        heterozygous, expected = sum_where_called(planes, self._sizes, diversity, scratch)
        heterozygosity = locus_moments(diversity, self._loci, locus_of)
        return self._assemble(sums, self._distances(planes), heterozygosity, heterozygous, expected)

    def _assemble(
        self, sums: FrequencySums, distances: Values, heterozygosity: Values, heterozygous: Values, expected: Values
    ) -> Values:
        coordinates = principal_coordinates(distances, len(self._sizes) - 1)
        return np.concatenate(
            [
                population_statistics(sums, distances, heterozygosity, heterozygous, expected, self._sizes),
                ancestry_statistics(coordinates, self._sizes, self._fold, self._before_r_4_4),
            ]
        )

    def distances(self, sample: Genotypes) -> Values:
        """Allele-sharing distances, in a lower triangle."""
        dosages = sample if isinstance(sample, SnpSample) else sample.alleles().dosages
        return self._distances(dosages.planes)

    def _distances(self, planes: NDArray[np.uint64]) -> Values:
        if self._pair_units is None:
            return count_pairs(planes, self._unit)[0]
        distances = count_called_pairs(planes, self._pair_units)
        if strangers := len(self._strangers[0]):  # pairs without a locus in common get the mean of the others
            distances[self._strangers] = distances.sum() / (len(distances) * (len(distances) - 1) / 2 - strangers)
        return distances


def mds_coordinates(sample: Genotypes) -> Values:
    """(people, sources) principal coordinates of the allele-sharing distances."""
    return principal_coordinates(Summarizer(sample).distances(sample), len(sample.sizes) - 1).T


def _loci_called_in_both(sample: Genotypes) -> Values:
    """For each pair of people, in a lower triangle, the number of loci at which both are called.

    Missing calls are coded as dosage 1 and all others as 0, so that a distance counts the loci missing in just one.
    """
    marks = SnpSample.empty(sample.sizes, sample.loci)
    marks.planes[:, :, 0] = sample.gaps() if isinstance(sample, SnpSample) else pack_loci(sample.gaps())
    in_one, missing = count_pairs(marks.planes, 1.0)
    return sample.loci - (in_one + np.add.outer(missing, missing)) / 2


class GenotypeSummarizer:
    """Computes `genotype_statistics` for samples like `like`. With `like_methis` or no `layout`, only MetHis's."""

    def __init__(self, like: Genotypes, layout: Layout | None, *, like_methis: bool) -> None:
        self._autosomal = like.loci - (layout.on_x if layout else 0)
        self._methis = Summarizer(self._autosomes(like), like_methis=like_methis)
        self._layout = None
        if like_methis or layout is None or not isinstance(like, SnpSample):
            return
        self._layout, self._sizes, sources = layout, np.array(like.sizes), len(like.sizes) - 1
        self._described = 1 if sources == 2 else sources
        self._channels = sources - 1 + self._described + layout.is_mapped * (sources * (sources + 1) // 2 - 1)
        self._has_gaps = bool(like.missing_by_person()[-like.sizes[-1] :].any())
        called = np.pad(like.called(), ((0, 0), (0, -like.loci % CHUNK_LOCI)))
        self._per_copy = (0.5 / (called + _PRIOR_COPIES)).astype(np.float32)
        self._ends, self._bounds = _windows(layout, self._autosomal)

    def __call__(self, sample: Genotypes, *, is_simulated: bool = False) -> Values:
        if (layout := self._layout) is None or not isinstance(sample, SnpSample):
            return self._methis(self._autosomes(sample))
        copies = count_alleles(sample.planes, self._sizes, False)
        parts = [self._methis(self._autosomes(sample), None if layout.on_x else copies)]
        people, sources, bounds = sample.sizes[-1], len(sample.sizes) - 1, self._bounds
        shares = _shares(unshuffle(copies), self._per_copy)
        scores, information = window_scores(
            sample.planes[-people:], shares, self._ends, self._described, self._channels, self._has_gaps
        )
        parts.append(_by_person(scores, information, bounds[-1], sources, layout.males[-people:], bool(layout.on_x)))
        if layout.is_mapped:
            of_linkage, of_calls = _sharpness(scores) if is_simulated else (1, 1)
            for source in range(sources - 1):
                parts.append(
                    of_linkage * admixture_ld(scores[:, source], information[:, source * sources], bounds, people)
                )
            scores[:, sources - 1 + self._described :] *= of_calls
            columns = call_tracts(scores, sources - 1 + self._described, bounds, sources, people)
            parts.append(describe_tracts(columns, sources, np.zeros(people, bool), has_x=False, is_phased=False))
        return np.concatenate(parts)

    def _autosomes(self, sample: Genotypes) -> Genotypes:
        return sample.head(self._autosomal) if isinstance(sample, SnpSample) else sample


def _sharpness(scores: Singles) -> tuple[float, float]:
    """Random factors on a simulated sample's admixture LD, and on the likelihoods from which its tracts are called.

    How sharply real SNPs show ancestry is known only roughly, since the sources have linkage of their own, and alleles
    that their panels lack. A few percent more false tracts would otherwise be taken for several more generations.
    """
    random = np.random.default_rng(scores[:, 0, 0].copy().view(np.uint32)[:_WINDOWS_FOR_SEED])
    return np.exp(random.normal(0, _SPREAD_OF_LINKAGE)), np.exp(random.uniform(_LEAST_OF_CALLS, _MOST_OF_CALLS))


def _windows(layout: Layout, autosomal: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The locus index at which each window stops; and each autosome's first window, followed by the end of the last.

    X is one further window. Without a map the autosomes count as one, with a window for each chunk.
    """
    on_x = [autosomal + layout.on_x] * bool(layout.on_x)
    if not layout.is_mapped:
        ends = [*range(CHUNK_LOCI, autosomal, CHUNK_LOCI), autosomal]
        return np.array([*ends, *on_x]), np.array([0, len(ends)])
    counts = [np.bincount((cm // WINDOW_CM).astype(np.intp)) for name, cm in layout.chromosomes.items() if name != X]
    return np.array([*np.concatenate(counts).cumsum(), *on_x]), np.cumsum([0, *map(len, counts)])


@kernel
def _shares(copies: NDArray[np.uint16], per_copy: Singles) -> Singles:
    """Allele frequencies, after adding _PRIOR_COPIES of each allele. `per_copy` is 1 over the resulting total."""
    shares = np.empty_like(per_copy)
    for group in range(len(shares)):
        for locus in range(shares.shape[1]):
            shares[group, locus] = (np.float32(copies[group, locus]) + _PRIOR_COPIES) * per_copy[group, locus]
    return shares


@kernel
def _estimates(scores: Singles, information: Singles, sources: int, people: int) -> Values:
    """(sources + described, people) estimates from the scores of all the given windows.

    The first rows are each source's ancestry proportion, by weighted least squares. The rest are, for each described
    source, the fraction of the genome in which just one haplotype is from it.
    """
    last, weights = sources - 1, np.zeros(information.shape[1])
    described = len(weights) - last * last
    found = np.zeros((sources + described, people))
    for window in range(len(scores)):
        for weight in range(len(weights)):
            weights[weight] += information[window, weight]
        for channel in range(last + described):
            sums, own = found[channel + (channel >= last)], scores[window, channel]
            for person in range(people):
                sums[person] += own[person]
    for pivot in range(last):
        weights[pivot * sources] += 1e-6
    for pivot in range(last):  # Gauss-Jordan elimination; a positive definite matrix needs no row swaps
        for row in range(last):
            factor = weights[row * last + pivot] / weights[pivot * sources] * (row != pivot)
            for column in range(last):
                weights[row * last + column] -= factor * weights[pivot * last + column]
            for person in range(people):
                found[row, person] -= factor * found[pivot, person]
    for person in range(people):
        found[last, person] = 1
        for source in range(last):
            found[source, person] /= weights[source * sources]
            found[last, person] -= found[source, person]
        for source in range(described):
            row, weight = sources + source, weights[last * last + source] + 1e-6
            found[row, person] = 0.5 - 2 * found[row, person] / weight
    return found


def _by_person(
    scores: Singles, information: Singles, autosomal: int, sources: int, males: NDArray[np.bool_], has_x: bool
) -> Values:
    """The statistics `between.*` and, with X, `X.snps.*`. The first `autosomal` windows are those of the autosomes."""
    found = _estimates(scores[:autosomal], information[:autosomal], sources, len(males))
    between, shares = found[sources:], found[: len(found) - sources]
    traits = np.hstack([between, between - 2 * shares * (1 - shares)]).reshape(-1, len(males))
    compared = np.empty((len(shares) * has_x, len(X_AGAINST_AUTOSOMES)))
    if has_x:
        on_x = _estimates(scores[autosomal:], information[autosomal:], sources, len(males))
        for source, out in enumerate(compared):
            compare_x(on_x[source], shares[source], males, out)
    return np.append(describe_traits(traits), compared)
