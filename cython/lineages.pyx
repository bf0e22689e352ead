"""Follows each sampled microsatellite allele back to a source, and applies the mutations on its lineage.

A hash of the locus and the gamete decides which allele a meiosis passed on and whether it mutated. So lineages that
coalesce agree from there back, and nothing needs storing. The caller is
pymethis/evidence/genotypes/microsatellites/microsatellite_inheritance.py.
"""

from libc.math cimport log
from libc.stdint cimport int16_t, int32_t, int64_t, uint64_t

from places cimport BANK_COUNT
from rng cimport next_word

import numpy as np

cdef uint64_t STEP = 0x9E3779B97F4A7C15ULL
cdef uint64_t CHANCE_BITS = (1ULL << 53) - 1
cdef double CERTAIN = 9007199254740992.0  # 2^53


cdef struct Locus:
    uint64_t key
    uint64_t step_below      # a meiosis gains or loses repeats if its hash's low 53 bits are below this,
    uint64_t mutation_below  # and has either that or a one-base indel if they are below this
    double geometric
    int motif
    int shortest
    int longest


cdef inline uint64_t word_of(uint64_t key, int64_t number) noexcept nogil:
    key += STEP * <uint64_t>number
    return next_word(&key)


cdef inline int mutate(const Locus* locus, int length, uint64_t word) noexcept nogil:
    cdef uint64_t state = word
    cdef uint64_t fresh = next_word(&state)
    cdef int unit = 1, units = 1
    if (word & CHANCE_BITS) < locus.step_below:
        unit = locus.motif
        if locus.geometric > 0:
            units += <int>(log(((fresh & CHANCE_BITS) + 1) / CERTAIN) / log(locus.geometric))
    if fresh >> 63:
        return length + unit * min(units, (locus.longest - length) // unit)
    return length - unit * min(units, (length - locus.shortest) // unit)


cdef inline int draw_allele(const double* cumulative, const int16_t* lengths, uint64_t word) noexcept nogil:
    cdef double chance = (word & CHANCE_BITS) / CERTAIN
    cdef int allele = 0
    while chance >= cumulative[allele]:
        allele += 1
    return lengths[allele]


def trace_alleles(
    const int32_t[:, ::1] parents, int people, int generations, const int32_t[:, ::1] migrant_places,
    const int32_t[:, ::1] sample_places, const int16_t[:, :, ::1] alleles, const double[:, :, ::1] cumulative,
    const int64_t[::1] loci, const double[:, ::1] rates, double geometric, const int64_t[:, ::1] rules, uint64_t seed,
):
    """Return (people, loci, 2) allele lengths, for the sources' samples and then the admixed people.

    `alleles` is (all loci, sources, options). For infinite sources an option is drawn by the `cumulative` frequencies,
    which have the same shape and end in 1. For finite sources `cumulative` is None, and the options are haplotypes.
    For each of `loci`, `rates` has the probabilities of a change in repeats and of a one-base indel, and `rules` has
    the motif and the shortest and longest length allowed.
    """
    cdef int others = sample_places.shape[0], first_migrant = parents.shape[0] - migrant_places.shape[0]
    lengths_array = np.empty((others + people, loci.shape[0], 2), np.int16)
    cdef int16_t[:, :, ::1] lengths = lengths_array
    cdef uint64_t[::1] events = np.empty(generations + 1, np.uint64)
    cdef const int32_t* links = &parents[0, 0]
    cdef bint is_finite = cumulative is None
    cdef int column, haplotype, gamete, parent, count, length, source, place
    cdef int64_t index
    cdef uint64_t word, state = seed
    cdef Locus locus
    locus.geometric = geometric
    with nogil:
        for column in range(loci.shape[0]):
            index, locus.key = loci[column], next_word(&state)
            locus.step_below = <uint64_t>(min(rates[0, column], 1.0) * CERTAIN)
            locus.mutation_below = <uint64_t>(min(rates[0, column] + rates[1, column], 1.0) * CERTAIN)
            locus.motif, locus.shortest, locus.longest = rules[0, column], rules[1, column], rules[2, column]
            for haplotype in range(2 * others):
                place = sample_places[haplotype >> 1, haplotype & 1]
                source = place % BANK_COUNT - 1
                if is_finite:
                    length = alleles[index, source, place // BANK_COUNT]
                else:
                    word = word_of(locus.key, -1 - haplotype)
                    length = draw_allele(&cumulative[index, source, 0], &alleles[index, source, 0], word)
                lengths[haplotype >> 1, column, haplotype & 1] = length
            for haplotype in range(2 * people):
                gamete, count = haplotype, 0
                while True:
                    word, parent = word_of(locus.key, gamete), links[gamete]
                    events[count] = word
                    count += (word & CHANCE_BITS) < locus.mutation_below
                    if <unsigned int>parent >= <unsigned int>first_migrant:
                        break
                    gamete = 2 * parent + (word >> 63)
                if parent >= 0:
                    place = migrant_places[parent - first_migrant, word >> 63]
                    length = alleles[index, place % BANK_COUNT - 1, place // BANK_COUNT]
                else:
                    source = -1 - parent
                    length = draw_allele(&cumulative[index, source, 0], &alleles[index, source, 0], word_of(word, 2))
                while count:
                    count -= 1
                    length = mutate(&locus, length, events[count])
                lengths[others + (haplotype >> 1), column, haplotype & 1] = length
    return lengths_array
