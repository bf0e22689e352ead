"""Draws the ancestors of a sample, backwards in time. See pymethis/simulate/pedigree.py."""

from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memset

from rng cimport next_below, next_word, scale_below

import numpy as np

cdef enum:
    MAX_SOURCES = 16
    SAMPLING_ATTEMPTS = 1000


cdef struct Parentage:
    # Where one generation's parents come from.
    uint64_t cumulative[MAX_SOURCES]  # of the sources' contributions, in units of 2^-32
    int sources
    int breeders                      # in the generation before


cdef struct Couple:
    # Each is a breeder's number within its generation, or -1 - source.
    int32_t first
    int32_t second


cdef struct Candidate:
    # What choosing unrelated people remembers of the breeders who bear one number.
    Couple parents
    bint has_parents
    bint is_sampled_parent
    bint is_sampled_grandparent


cdef Parentage parentage_of(
    int generation, const double[:, ::1] contributions, const int64_t[::1] breeders
) noexcept nogil:
    cdef Parentage parentage
    cdef double share = 0
    cdef int source
    parentage.sources = contributions.shape[1]
    parentage.breeders = breeders[generation - 1] if generation > 0 else 0
    for source in range(parentage.sources):
        share += contributions[generation, source]
        parentage.cumulative[source] = <uint64_t>(share * 4294967296.0 + 0.5)
    if generation == 0:  # rounding must not leave a founder without a source
        parentage.cumulative[parentage.sources - 1] = 1ULL << 32
    return parentage


cdef inline int32_t draw_parent(const Parentage* parentage, uint64_t* state) noexcept nogil:
    cdef uint64_t word = next_word(state)
    cdef int source = 0, other
    for other in range(parentage.sources):
        source += (word >> 32) >= parentage.cumulative[other]
    cdef int32_t is_migrant = -(source < parentage.sources)  # a mask: a branch here is unpredictable
    return (is_migrant & (-1 - source)) | (~is_migrant & scale_below(word, parentage.breeders))


cdef inline Couple draw_couple(const Parentage* parentage, uint64_t* state) noexcept nogil:
    cdef Couple couple
    couple.first = draw_parent(parentage, state)
    couple.second = draw_parent(parentage, state)
    if (couple.first == couple.second) & (couple.first >= 0):  # no selfing
        couple.second = next_below(state, parentage.breeders - 1)
        couple.second += couple.second >= couple.first
    return couple


cdef inline bint is_related(
    int32_t parent, Candidate* candidates, const Parentage* grandparentage, uint64_t* state
) noexcept nogil:
    if parent < 0:
        return False
    cdef Candidate* known = &candidates[parent]
    if not known.has_parents:
        known.parents = draw_couple(grandparentage, state)
        known.has_parents = True
    return (
        known.is_sampled_parent
        or (known.parents.first >= 0 and candidates[known.parents.first].is_sampled_grandparent)
        or (known.parents.second >= 0 and candidates[known.parents.second].is_sampled_grandparent)
    )


cdef inline void mark_sampled(int32_t parent, Candidate* candidates) noexcept nogil:
    if parent < 0:
        return
    cdef Candidate* known = &candidates[parent]
    known.is_sampled_parent = True
    if known.parents.first >= 0:
        candidates[known.parents.first].is_sampled_grandparent = True
    if known.parents.second >= 0:
        candidates[known.parents.second].is_sampled_grandparent = True


cdef bint choose_unrelated(
    Couple* chosen, int people, int population, Parentage parentage, Parentage grandparentage,
    Candidate* candidates, uint64_t* state,
) noexcept nogil:
    # Goes through the last generation, keeping those who share no parent or grandparent with one kept.
    cdef int kept = 0, _child
    cdef Couple couple
    for _child in range(population):
        couple = draw_couple(&parentage, state)
        if is_related(couple.first, candidates, &grandparentage, state):
            continue
        if is_related(couple.second, candidates, &grandparentage, state):
            continue
        mark_sampled(couple.first, candidates)
        mark_sampled(couple.second, candidates)
        chosen[kept] = couple
        kept += 1
        if kept == people:
            return True
    return False


def trace_ancestors(
    const double[:, ::1] contributions, const int64_t[::1] breeders, int population, int people,
    bint unrelated, uint64_t seed,
):
    """Returns (parents, generation_ends), or None if the population holds too few unrelated people."""
    cdef int last = contributions.shape[0] - 1, generation, most_breeders = 0
    cdef int64_t ancestors = people, capacity = people
    if not 0 < contributions.shape[1] <= MAX_SOURCES or last < 1 or breeders.shape[0] != last + 1:
        raise ValueError("contributions and breeders do not describe a history")
    for generation in range(last - 1, -1, -1):
        if breeders[generation] < 2:
            raise ValueError("every generation needs two breeders")
        ancestors = min(2 * ancestors, breeders[generation])
        capacity += ancestors
        most_breeders = max(most_breeders, breeders[generation])

    parents_array = np.empty((capacity, 2), np.int32)
    ends_array = np.empty(last + 1, np.int32)
    cdef int32_t[:, ::1] parents = parents_array
    cdef int32_t[::1] ends = ends_array
    cdef Couple* couples = <Couple*>&parents[0, 0]
    cdef int32_t* links = &parents[0, 0]
    # Shifted, so that a source's negative code has a slot and needs no branch.
    cdef int32_t* slots = <int32_t*>calloc(most_breeders + MAX_SOURCES, sizeof(int32_t))
    cdef int32_t* row_of = slots + MAX_SOURCES
    cdef int32_t* number_of = <int32_t*>calloc(most_breeders + 1, sizeof(int32_t))
    cdef Candidate* candidates = <Candidate*>calloc(most_breeders if unrelated else 1, sizeof(Candidate))
    cdef uint64_t state = seed
    cdef int start = 0, end = people, count, row, link, source, _attempt
    cdef int32_t parent, known, is_new
    cdef bint found = not unrelated
    cdef Parentage parentage
    try:
        if slots == NULL or number_of == NULL or candidates == NULL:
            raise MemoryError
        with nogil:
            for source in range(MAX_SOURCES):
                row_of[-1 - source] = -1 - source
            for _attempt in range(SAMPLING_ATTEMPTS if unrelated else 0):
                found = choose_unrelated(
                    couples, people, population, parentage_of(last, contributions, breeders),
                    parentage_of(last - 1, contributions, breeders), candidates, &state,
                )
                if found:
                    break
                memset(candidates, 0, most_breeders * sizeof(Candidate))

            for generation in range(last if found else -1, -1, -1):
                parentage = parentage_of(generation, contributions, breeders)
                if not unrelated or generation < last - 1:
                    for row in range(start, end):
                        couples[row] = draw_couple(&parentage, &state)
                elif generation == last - 1:
                    for row in range(start, end):
                        couples[row] = candidates[number_of[row - start]].parents
                # Give each distinct parent a row. A row below `end` is left from a later generation.
                count = end
                for link in range(2 * start, 2 * end):
                    parent = links[link]
                    known = row_of[parent]
                    is_new = <unsigned int>known < <unsigned int>end
                    known += -is_new & (count - known)
                    number_of[count - end] = parent
                    count += is_new
                    row_of[parent] = known
                    links[link] = known
                ends[last - generation] = end
                start, end = end, count
    finally:
        free(slots)
        free(number_of)
        free(candidates)
    return (parents_array[:end], ends_array) if found else None
