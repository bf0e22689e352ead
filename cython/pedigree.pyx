"""Draws the ancestors of a sample, backwards in time. See pymethis/pedigree/ancestors.py."""

from libc.stdint cimport int32_t, int64_t, uint64_t

from rng cimport next_below, next_word, scale_below

import numpy as np

cdef enum:
    MAX_SOURCES = 16


cdef struct Parentage:
    # Where one generation's mothers, or its fathers, come from.
    uint64_t cumulative[MAX_SOURCES]  # running sums of the sources' contributions, in units of 2^-32
    int sources
    int first, breeders               # the first index and the count of potential parents in the generation before


cdef Parentage parentage_of(
    int generation, int side, const double[:, :, ::1] contributions, const int64_t[::1] breeders
) noexcept nogil:
    cdef Parentage parentage
    cdef double share = 0
    cdef int source
    parentage.sources = contributions.shape[2]
    parentage.first, parentage.breeders = 0, breeders[generation - 1] if generation > 0 else 0
    if contributions.shape[0] == 2:
        parentage.first = side * (parentage.breeders // 2)
        parentage.breeders = (parentage.breeders + side) // 2
    for source in range(parentage.sources):
        share += contributions[side % contributions.shape[0], generation, source]
        parentage.cumulative[source] = <uint64_t>(share * 4294967296.0 + 0.5)
    if generation == 0:  # rounding must not leave a founder without a source
        parentage.cumulative[parentage.sources - 1] = 1ULL << 32
    return parentage


cdef inline int32_t draw_parent(const Parentage* parentage, uint64_t* state) noexcept nogil:
    # Returns the parent's index among its generation's breeders, or -1 - source for a migrant.
    cdef uint64_t word = next_word(state)
    cdef int source = 0, other
    for other in range(parentage.sources):
        source += (word >> 32) >= parentage.cumulative[other]
    cdef int32_t is_migrant = -(source < parentage.sources)  # a mask: a branch here is unpredictable
    return (is_migrant & (-1 - source)) | (~is_migrant & (parentage.first + scale_below(word, parentage.breeders)))


cdef inline void draw_couple(const Parentage* parentage, uint64_t* state, int32_t* couple) noexcept nogil:
    couple[0] = draw_parent(parentage, state)
    couple[1] = draw_parent(parentage + 1, state)
    if (couple[0] == couple[1]) & (couple[0] >= 0):  # no selfing
        couple[1] = next_below(state, parentage.breeders - 1)
        couple[1] += couple[1] >= couple[0]


cdef bint sift_children(
    const Parentage* parentage, uint64_t* state, int children, int people, int32_t* couples
) noexcept nogil:
    # Samples as MetHis does: keeps the first `people` children who have no parent in common with the child born just
    # before, and writes their parents to `couples`. Returns False if there are too few such children.
    cdef int32_t before[2]
    cdef int32_t* couple
    cdef int taken = 0, child, side
    cdef bint is_apart
    draw_couple(parentage, state, before)
    for child in range(1, children):
        couple, is_apart = &couples[2 * taken], True
        draw_couple(parentage, state, couple)
        for side in range(2):
            is_apart &= couple[side] < 0 or (couple[side] != before[0] and couple[side] != before[1])
        before[0], before[1] = couple[0], couple[1]
        taken += is_apart
        if taken == people:
            return True
    return False


def trace_ancestors(
    const double[:, :, ::1] contributions, const int64_t[::1] breeders, int people, int unshared, int sifted,
    double selfing, uint64_t seed,
):
    """Draw the ancestors of a sample of `people`, and return the `parents` and `generation_ends` of a `Pedigree`.

    `contributions` is (sexes, generations + 1, sources), with one sex for hermaphrodites. `breeders` has the number
    of potential parents in each generation. Up to `unshared` generations back, all ancestors are distinct.
    If `sifted` is not 0, `sift_children` takes the sample from that many children. `selfing` is the probability that
    a person's second parent is their first.
    """
    cdef int last = contributions.shape[1] - 1, generation, most_breeders = 0
    cdef int64_t ancestors = people, capacity = people
    if not 0 < contributions.shape[2] <= MAX_SOURCES or people < 1 or last < 0 or breeders.shape[0] != last + 1:
        raise ValueError("the arguments do not describe a history and a sample")
    for generation in range(last - 1, -1, -1):
        if breeders[generation] < (2 * ancestors if last - generation <= unshared else 2):
            raise ValueError(f"generation {generation} has too few breeders")
        ancestors = min(2 * ancestors, breeders[generation])
        capacity += ancestors
        most_breeders = max(most_breeders, breeders[generation])

    parents = np.empty((capacity, 2), np.int32)
    generation_ends = np.empty(last + 1, np.int32)
    cdef int32_t[::1] links = parents.reshape(-1), ends = generation_ends
    cdef int32_t[::1] slots = np.zeros(MAX_SOURCES + most_breeders + 1, np.int32)
    # Each breeder's row in the pedigree. The pointer is offset so that a source's negative code can index it too.
    cdef int32_t* row_of = &slots[MAX_SOURCES]
    cdef uint64_t state = seed
    cdef int start = 0, end = people, count, row, link, source
    cdef int32_t known, is_new
    cdef unsigned int stale
    cdef Parentage parentage[2]
    with nogil:
        for source in range(MAX_SOURCES):
            row_of[-1 - source] = -1 - source
        for generation in range(last, -1, -1):
            parentage[0] = parentage_of(generation, 0, contributions, breeders)
            parentage[1] = parentage_of(generation, 1, contributions, breeders)
            if not (sifted and generation == last and sift_children(parentage, &state, sifted, people, &links[0])):
                for row in range(start, end):
                    draw_couple(parentage, &state, &links[2 * row])
            for row in range(start, end if selfing else 0):
                if next_word(&state) >> 11 < selfing * 2.0 ** 53:
                    links[2 * row + 1] = links[2 * row]
            # Give each distinct parent a row. An entry of `row_of` below `end` is left over from a later generation,
            # so that parent is new. Where ancestors must be distinct, every parent but a migrant counts as new.
            count = end
            stale = capacity if last - generation < unshared else end
            for link in range(2 * start, 2 * end):
                known = row_of[links[link]]
                is_new = <unsigned int>known < stale
                if selfing:
                    is_new &= not (link & 1 and known == links[link - 1])
                known += -is_new & (count - known)
                count += is_new
                row_of[links[link]] = known
                links[link] = known
            ends[last - generation] = end
            start, end = end, count
    return parents[:end], generation_ends
