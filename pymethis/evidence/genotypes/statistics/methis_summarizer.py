"""The statistics of a sample. Observed and simulated samples both come through here."""

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Values
from pymethis.evidence.genotypes.markers import Genotypes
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
from pymethis.evidence.genotypes.statistics.mds import principal_coordinates
from pymethis.kernels.simd import aligned_words


class Summarizer:
    """Computes MetHis's statistics for samples with the sizes, loci and missing genotypes of `like`.

    With `like_methis`, an admixture proportion of 1.03 folds to 0.97.
    """

    def __init__(self, like: Genotypes, *, like_methis: bool = False) -> None:
        self._sizes, self._loci, self._fold = np.array(like.sizes), like.loci, like_methis
        self._before_r_4_4 = like.markers == "snps"  # MetHis finds microsatellites' modes with today's R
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
        """`copies` are the SNPs' from `count_alleles`, if they are at hand."""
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
        """For SNPs with gaps, or for alleles, each of which belongs to the locus given."""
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
    """In a lower triangle. With gaps standing as heterozygotes, a distance counts the loci that just one lacks."""
    marks = SnpSample.empty(sample.sizes, sample.loci)
    marks.planes[:, :, 0] = sample.gaps() if isinstance(sample, SnpSample) else pack_loci(sample.gaps())
    in_one, missing = count_pairs(marks.planes, 1.0)
    return sample.loci - (in_one + np.add.outer(missing, missing)) / 2
