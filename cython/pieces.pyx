"""Follows a sample's chromosomes back through a pedigree, to their sources. See pymethis/pedigree/descent.py.

A piece has "arrived" once it is on a migrant's gamete, where it stays. pymethis/pedigree/crossovers.py explains how a
meiosis is a window on one process of crossovers.
"""

from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from buffers cimport Buffer, Piece, reserve

import numpy as np

cdef enum:
    STEP_BITS = 14
    BLOCK = 16  # haplotypes followed together, so that their pieces stay in cache
    PROBES = 16  # pieces sampled, to judge whether most have arrived
    MOST = 11  # how many of those must have arrived
    LEVELS = 8  # times that the pieces which have arrived may be set aside

UNITS = 1 << 16  # units of length in a Morgan
STEP = 1 << STEP_BITS  # windows start at multiples of this many units


cdef struct Meiosis:
    uint32_t window
    int32_t strand  # the parent's haplotype that follows an even number of crossovers


cdef struct Lookup:
    uint32_t window
    int32_t strand
    uint32_t crossover  # the index of the first crossover after the piece's start


cdef struct Walk:
    const Meiosis* meioses
    const uint32_t* places
    const uint16_t* first
    uint32_t offset
    uint32_t span
    Buffer scratch
    Buffer spare
    Buffer levels[LEVELS]


cdef inline bint has_arrived(const Walk* walk, Piece piece) noexcept nogil:
    return walk.meioses[piece.holder].strand == piece.holder


cdef int64_t step_back(Walk* walk, const Piece* pieces, int64_t count) except -1 nogil:
    # Moves the pieces one generation back, splitting them at crossovers, into `walk.spare`. Returns their new count.
    # The first loop only looks up crossovers, with few unpredictable branches, so that its memory loads overlap.
    cdef Buffer* out = &walk.spare
    cdef const Meiosis* meioses = walk.meioses
    cdef const uint32_t* places = walk.places
    cdef const uint16_t* first = walk.first
    cdef uint32_t offset = walk.offset, span = walk.span
    reserve(&walk.scratch, count * sizeof(Lookup))
    reserve(out, 2 * count * sizeof(Piece))
    cdef Lookup* lookups = <Lookup*>walk.scratch.items
    cdef Piece* earlier = <Piece*>out.items
    cdef int64_t number, made = 0
    cdef uint32_t start = 0, end, window, crossover
    cdef Meiosis meiosis
    for number in range(count):
        meiosis = meioses[pieces[number].holder]
        window = meiosis.window + offset
        crossover = first[(window + start) >> STEP_BITS]
        crossover += places[crossover] <= window + start
        crossover += places[crossover] <= window + start
        while places[crossover] <= window + start:
            crossover += 1
        lookups[number] = Lookup(window, meiosis.strand, crossover)
        start = pieces[number].end if pieces[number].end < span else 0
    for number in range(count):
        end, window, crossover = pieces[number].end, lookups[number].window, lookups[number].crossover
        earlier[made] = Piece(places[crossover] - window, lookups[number].strand ^ (crossover & 1))
        made += places[crossover] < window + end
        crossover += places[crossover] < window + end
        while places[crossover] < window + end:
            reserve(out, (made + 2 * (count - number) + 1) * sizeof(Piece))
            earlier = <Piece*>out.items
            earlier[made] = Piece(places[crossover] - window, lookups[number].strand ^ (crossover & 1))
            made += 1
            crossover += 1
        earlier[made] = Piece(end, lookups[number].strand ^ (crossover & 1))
        made += 1
    return made


cdef int64_t follow(Walk* walk, int level, int64_t count, int generations) except -1 nogil:
    # Moves the pieces of a level back by `generations`, and returns their new count. Once most have arrived, the work
    # continues in the next level, where each run of arrived pieces is replaced by its last. The runs are then restored.
    cdef int64_t number, arrived, made = 0, taken = 0
    while True:
        count = step_back(walk, <Piece*>walk.levels[level].items, count)
        walk.levels[level], walk.spare = walk.spare, walk.levels[level]
        generations -= 1
        if generations <= 0:
            return count
        arrived = 0
        for number in range(PROBES):
            arrived += has_arrived(walk, (<Piece*>walk.levels[level].items)[number * count // PROBES])
        if arrived >= MOST and count > PROBES and generations > 4 and level + 1 < LEVELS:
            break
    reserve(&walk.levels[level + 1], (count + 1) * sizeof(Piece))
    cdef const Piece* pieces = <Piece*>walk.levels[level].items
    cdef Piece* out = <Piece*>walk.levels[level + 1].items
    cdef bint is_there, was_there = False
    for number in range(count):
        is_there = has_arrived(walk, pieces[number])
        made -= is_there & was_there
        out[made], was_there = pieces[number], is_there
        made += 1
    made = follow(walk, level + 1, made, generations)
    reserve(&walk.spare, (count + made) * sizeof(Piece))
    cdef const Piece* followed = <Piece*>walk.levels[level + 1].items
    out, made, was_there = <Piece*>walk.spare.items, 0, False
    for number in range(count):
        is_there = has_arrived(walk, pieces[number])
        while not is_there and followed[taken].end != pieces[number].end:
            out[made] = followed[taken]
            made, taken = made + 1, taken + 1
        out[made] = pieces[number] if is_there else followed[taken]
        made, taken, was_there = made + 1, taken + (not (is_there & was_there)), is_there
    walk.levels[level], walk.spare = walk.spare, walk.levels[level]
    return made


def trace_pieces(
    const int32_t[:, ::1] parents, const uint32_t[:, ::1] drawn, int generations, const int32_t[::1] haplotypes,
    bint is_x, const uint32_t[::1] starts, const uint32_t[::1] spans, const uint32_t[::1] places,
    const uint16_t[::1] first, uint32_t still, bint by_source,
):
    """Return a (pieces, 2) array of each piece's end, and the migrant's gamete that it comes from.

    Pieces are sorted by chromosome, sampled haplotype and position. `drawn` is the pedigree's meioses, and `places`,
    `first` and `still` are those of the `Process`. With `is_x`, a father passes his chromosome on whole. With
    `by_source`, any migrant of the right source will do, so crossovers are skipped in a parent of a single ancestry.
    """
    cdef Buffer table = Buffer(NULL, 0), done = Buffer(NULL, 0)
    cdef Walk walk
    memset(&walk, 0, sizeof(Walk))
    cdef const int32_t* links = &parents[0, 0]
    cdef const uint32_t* numbers = &drawn[0, 0]
    cdef Meiosis* meioses
    cdef int64_t count, total = 0, chromosome, block, number
    cdef int32_t holder, link
    cdef int32_t[::1] pure = np.empty(2 * parents.shape[0], np.int32)  # -1 - source if unadmixed, otherwise 0
    cdef int32_t[:, ::1] result
    try:
        with nogil:
            reserve(&table, 2 * parents.shape[0] * sizeof(Meiosis))
            meioses = <Meiosis*>table.items
            for holder in range(2 * parents.shape[0] - 1, -1, -1):
                pure[holder] = link = links[holder]
                if link < 0:  # a migrant's gamete maps to itself, so pieces that reach it stay there
                    meioses[holder] = Meiosis(still, holder)
                    continue
                pure[holder] = pure[2 * link] if by_source and pure[2 * link] == pure[2 * link + 1] else 0
                if pure[holder]:
                    meioses[holder] = meioses[2 * link]
                elif is_x and holder & 1:
                    meioses[holder] = Meiosis(still, 2 * link)
                else:
                    meioses[holder] = Meiosis(numbers[holder] >> 1 << STEP_BITS, 2 * link + (numbers[holder] & 1))
            walk.meioses, walk.places, walk.first = meioses, &places[0], &first[0]
            for chromosome in range(starts.shape[0]):
                walk.offset, walk.span = starts[chromosome], spans[chromosome]
                for block in range((haplotypes.shape[0] + BLOCK - 1) // BLOCK):
                    count = min(<int64_t>BLOCK, haplotypes.shape[0] - block * BLOCK)
                    reserve(&walk.levels[0], count * sizeof(Piece))
                    for number in range(count):
                        (<Piece*>walk.levels[0].items)[number] = Piece(walk.span, haplotypes[block * BLOCK + number])
                    count = follow(&walk, 0, count, generations)
                    reserve(&done, (total + count) * sizeof(Piece))
                    memcpy(<Piece*>done.items + total, walk.levels[0].items, count * sizeof(Piece))
                    total += count
        result = np.empty((total, 2), np.int32)
        if total:
            memcpy(&result[0, 0], done.items, total * sizeof(Piece))
        return np.asarray(result)
    finally:
        free(table.items)
        free(done.items)
        free(walk.scratch.items)
        free(walk.spare.items)
        for number in range(LEVELS):
            free(walk.levels[number].items)
