"""The statistics of a sample of SNPs. Observed and simulated samples both come through here."""

import numpy as np
from numpy.typing import NDArray

from pymethis.data.sample import CHUNK_LOCI, Sample, chunk_count
from pymethis.errors import PymethisError
from pymethis.simd import aligned_words
from pymethis.statistics.counts import count_alleles, count_pairs
from pymethis.statistics.formulas import methis_statistics
from pymethis.statistics.mds import principal_coordinates


def snp_statistics(sample: Sample, *, like_methis: bool = False) -> NDArray[np.float64]:
    """Values of `names.STATISTICS`. With `like_methis`, an admixture proportion of 1.03 folds to 0.97."""
    if len(sample.sizes) != 3:
        raise PymethisError(f"The statistics need exactly two sources, not {len(sample.sizes) - 1}.")
    alleles = aligned_words(3, chunk_count(sample.loci) * CHUNK_LOCI // 4).view(np.uint16)
    start = 0
    for population, people in enumerate(sample.sizes):
        count_alleles(sample.planes[start : start + people], alleles[population])
        start += people
    differences, heterozygous = count_pairs(sample.planes)
    coordinates = principal_coordinates(differences, 1 / (2 * sample.loci))
    sizes = np.array(sample.sizes)
    return methis_statistics(alleles, differences, heterozygous, coordinates, sizes, sample.loci, like_methis)


def mds_coordinates(sample: Sample) -> NDArray[np.float64]:
    """(people, 2) principal coordinates of the allele-sharing distances."""
    return principal_coordinates(count_pairs(sample.planes)[0], 1 / (2 * sample.loci)).T
