"""Assigns each migrant in a pedigree to a member of a finite source. See pymethis/pedigree/ancestors.py."""

from libc.stdint cimport int32_t, uint64_t

from places cimport BANK_COUNT
from rng cimport next_below

import numpy as np

BANKS = BANK_COUNT


cdef inline int32_t shuffle_to(int32_t* order, int position, int rows, uint64_t* state) noexcept nogil:
    # One step of a Fisher-Yates shuffle. Shuffling step by step avoids any work for haplotypes that are never used.
    cdef int other = position + next_below(state, rows - position)
    order[position], order[other] = order[other], order[position]
    return order[position]


def pair_off(
    const int32_t[:, ::1] parents, const int32_t[::1] generation_ends, const int32_t[::1] rows,
    const int32_t[::1] sampled_rows, uint64_t seed,
):
    """Pair each source's haplotypes into people in every generation, and draw the migrants from among them.

    `rows` has each source's number of haplotypes, and `sampled_rows` the number in its sample. Returns the fields of
    a `Placed`: `parents` with a row added for each migrant, and the locations of the migrants' and samples' haplotypes.
    """
    cdef int count = parents.shape[0], sources = rows.shape[0], source
    for source in range(sources):
        if rows[source] < max(4, sampled_rows[source]):
            raise ValueError("a source has too few haplotypes")
    linked_array = np.full((3 * count, 2), -1, np.int32)
    places_array = np.empty((2 * count, 2), np.int32)
    samples_array = np.empty(np.sum(sampled_rows), np.int32)
    cdef int32_t[:, ::1] linked = linked_array, places = places_array
    cdef int32_t[:, ::1] order = np.tile(np.arange(np.max(rows), dtype=np.int32), (sources, 1))
    cdef int32_t[:, ::1] row_of = np.empty((sources, np.max(rows) // 2), np.int32)
    cdef int32_t[::1] samples = samples_array, known = np.empty(sources, np.int32)
    cdef int generation, child, side, member = 0, first, migrants = 0, start = 0, filled = 0, position, half
    cdef uint64_t state = seed
    with nogil:
        for generation in range(generation_ends.shape[0]):
            known[:] = 0
            for child in range(start, generation_ends[generation]):
                for side in range(2):
                    linked[child, side] = parents[child, side]
                    if parents[child, side] >= 0:
                        continue
                    source, first = -1 - parents[child, side], member
                    if side and parents[child, 0] == parents[child, 1]:  # no selfing
                        member = next_below(&state, rows[source] // 2 - 1)
                        member += member >= first
                    else:
                        member = next_below(&state, rows[source] // 2)
                    if member >= known[source]:  # members not yet drawn are exchangeable, so take the next
                        member = known[source]
                        known[source] += 1
                        for half in range(2):
                            position = shuffle_to(&order[source, 0], 2 * member + half, rows[source], &state)
                            places[migrants, half] = position * BANK_COUNT + 1 + source
                        row_of[source, member] = count + migrants
                        migrants += 1
                    linked[child, side] = row_of[source, member]
            # A source's sample excludes the admixed sample's parents, unless the source has too few other members.
            if generation == 0:
                for source in range(sources):
                    for position in range(2 * known[source], 2 * known[source] + sampled_rows[source]):
                        if position < rows[source]:
                            shuffle_to(&order[source, 0], position, rows[source], &state)
                        samples[filled] = order[source, position % rows[source]] * BANK_COUNT + 1 + source
                        filled += 1
            start = generation_ends[generation]
    return linked_array[: count + migrants], places_array[:migrants], samples_array.reshape(-1, 2)
