"""Turns a pedigree into the list of meioses that pymethis/evidence/genotypes/snps/unlinked.py carries out.

A haplotype's "place" is `row * BANK_COUNT + bank`. Bank 0 is the workspace for gametes, and bank 1 + s holds source s.
"""

from libc.stdint cimport int32_t

from places cimport BANK_COUNT, WORKSPACE

import numpy as np


cdef struct Reservoirs:
    int32_t next_row[BANK_COUNT]
    int32_t first_row[BANK_COUNT]
    int32_t rows_used[BANK_COUNT]
    int32_t rows


cdef inline int32_t settle(int32_t haplotype, Reservoirs* reservoirs) noexcept nogil:
    # Returns a haplotype's place. One that is still coded as -1 - source takes that source's next row.
    if haplotype >= 0:
        return haplotype
    cdef int32_t bank = -haplotype, row = reservoirs.next_row[bank]
    reservoirs.rows_used[bank] = max(reservoirs.rows_used[bank], row + 1)
    reservoirs.next_row[bank] = row + 1 if row + 1 < reservoirs.rows else reservoirs.first_row[bank]
    return row * BANK_COUNT + bank


def plan_meioses(
    const int32_t[:, ::1] parents, int people, const int32_t[::1] reserved_rows, int reservoir_rows,
    const int32_t[:, ::1] founder_places=None,
):
    """Return the meioses, the places of the sampled `people`'s haplotypes, and the number of rows used in each bank.

    A meiosis is three places: the parent's two haplotypes and the gamete. Each source's rows are used in order, after
    the `reserved_rows` of its own sample, so that memory is read sequentially. With finite sources, the pedigree's last
    rows are the migrants, and `founder_places` gives their haplotypes' places instead.
    """
    cdef int count = parents.shape[0], sources = reserved_rows.shape[0]
    cdef int placed = 0 if founder_places is None else founder_places.shape[0]
    meioses_array = np.empty((2 * count, 3), np.int32)
    places_array = np.empty((count, 2), np.int32)
    used_array = np.empty(1 + sources, np.int32)
    cdef int32_t[:, ::1] meioses = meioses_array
    cdef int32_t[:, ::1] places_view = places_array
    cdef int32_t[::1] used = used_array
    cdef int32_t[::1] scratch = np.empty(5 * count + BANK_COUNT + 2, np.int32)
    cdef int32_t* places = &places_view[0, 0]
    cdef const int32_t* links = &parents[0, 0]
    # Each person's gametes form a linked list. The heads are offset, so that a source's negative code is a valid index.
    cdef int32_t* first_gamete = &scratch[BANK_COUNT]
    cdef int32_t* next_gamete = first_gamete + count
    cdef int32_t* vacant = next_gamete + 2 * count
    cdef Reservoirs reservoirs
    cdef int person, gamete, bank, planned = 0, vacancies = 0, workspace_rows = 0
    cdef int32_t one, other, place
    cdef bint interchangeable
    with nogil:
        reservoirs.rows = reservoir_rows
        for bank in range(1, 1 + sources):
            reservoirs.first_row[bank] = reserved_rows[bank - 1]
            reservoirs.next_row[bank] = reservoirs.rows_used[bank] = reserved_rows[bank - 1]
        for person in range(-BANK_COUNT, count):
            first_gamete[person] = -1
        for gamete in range(2 * count):
            places[gamete] = links[gamete]  # a source's code stays; the rest are overwritten below
            next_gamete[gamete] = first_gamete[links[gamete]]
            first_gamete[links[gamete]] = gamete
        for person in range(placed):
            places_view[count - placed + person, 0] = founder_places[person, 0]
            places_view[count - placed + person, 1] = founder_places[person, 1]

        for person in range(count - 1, people - 1, -1):
            one, other, gamete = places[2 * person], places[2 * person + 1], first_gamete[person]
            # Two haplotypes of one source that have no rows yet are independent draws, so the first gamete is just
            # another such draw. It needs no meiosis, and if it is the only gamete it needs no row yet either.
            interchangeable = (one == other) & (one < 0)
            if interchangeable and next_gamete[gamete] < 0:
                places[gamete] = one
                continue
            one, other = settle(one, &reservoirs), settle(other, &reservoirs)
            if interchangeable:
                places[gamete] = one
                gamete = next_gamete[gamete]
            while gamete >= 0:
                # The last gamete may overwrite its parent, which keeps the workspace in cache.
                vacant[vacancies] = other
                vacancies += (next_gamete[gamete] < 0) & ((other & (BANK_COUNT - 1)) == WORKSPACE)
                vacant[vacancies] = one
                vacancies += (next_gamete[gamete] < 0) & ((one & (BANK_COUNT - 1)) == WORKSPACE)
                if vacancies:
                    vacancies -= 1
                    place = vacant[vacancies]
                else:
                    place = workspace_rows * BANK_COUNT
                    workspace_rows += 1
                meioses[planned, 0], meioses[planned, 1], meioses[planned, 2] = one, other, place
                planned += 1
                places[gamete] = place
                gamete = next_gamete[gamete]

        for gamete in range(2 * people):
            places[gamete] = settle(places[gamete], &reservoirs)
        used[WORKSPACE] = workspace_rows
        for bank in range(1, 1 + sources):
            used[bank] = reservoirs.rows_used[bank]
    return meioses_array[:planned], places_array[:people], used_array
