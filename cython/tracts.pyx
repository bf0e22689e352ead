"""Follows a sample's chromosomes back through a pedigree, to their sources. See pymethis/simulate/tracts.py."""

from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy

import numpy as np

cdef enum:
    STEP_BITS = 14
    BLOCK = 16  # haplotypes followed together, so that their pieces stay in cache

UNITS = 1 << 16  # of length in a Morgan
STEP = 1 << STEP_BITS


cdef struct Piece:
    uint32_t end    # it starts where the one before ends, or at 0 if that one ends the chromosome
    int32_t holder  # the ancestor's haplotype that it is on


cdef struct Meiosis:
    uint32_t window
    int32_t strand  # the parent's haplotype that follows an even number of crossovers


cdef struct Lookup:
    uint32_t window
    int32_t strand
    uint32_t crossover  # the number of the first one after the piece's start


cdef struct Buffer:
    void* items
    int64_t room  # in bytes


cdef inline int reserve(Buffer* buffer, int64_t size) except -1 nogil:
    cdef void* larger
    if size > buffer.room:
        larger = realloc(buffer.items, 2 * size)
        if larger == NULL:
            with gil:
                raise MemoryError
        buffer.items, buffer.room = larger, 2 * size
    return 0


cdef int64_t step_back(
    const Piece* pieces, int64_t count, const Meiosis* meioses, uint32_t offset, uint32_t span,
    const uint32_t* places, const uint16_t* first, Buffer* scratch, Buffer* out,
) except -1 nogil:
    # The same stretches on the parents' haplotypes. The first pass has no hard branch, so its loads overlap.
    reserve(scratch, count * sizeof(Lookup))
    reserve(out, 2 * count * sizeof(Piece))
    cdef Lookup* lookups = <Lookup*>scratch.items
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


def trace_pieces(
    const int32_t[:, ::1] parents, const uint32_t[:, ::1] drawn, int generations, const int32_t[::1] haplotypes,
    bint is_x, const uint32_t[::1] starts, const uint32_t[::1] spans, const uint32_t[::1] places,
    const uint16_t[::1] first, uint32_t still, bint by_source,
):
    """Returns (pieces, 2): the end of each and the haplotype, given by a migrant, that it comes from.

    They are in order of chromosome, sampled haplotype and place. A father passes his X on whole. With `by_source`
    any migrant of the right source will do, so crossovers are skipped in a parent who is all from one.
    """
    cdef Buffer table = Buffer(NULL, 0), scratch = Buffer(NULL, 0), done = Buffer(NULL, 0)
    cdef Buffer current = Buffer(NULL, 0), earlier = Buffer(NULL, 0)
    cdef const int32_t* links = &parents[0, 0]
    cdef const uint32_t* numbers = &drawn[0, 0]
    cdef Meiosis* meioses
    cdef int64_t count, total = 0, chromosome, block, number
    cdef int32_t holder, generation, link
    cdef int32_t[::1] pure = np.empty(2 * parents.shape[0], np.int32)  # a haplotype's only source, or 0
    cdef int32_t[:, ::1] result
    try:
        with nogil:
            reserve(&table, 2 * parents.shape[0] * sizeof(Meiosis))
            meioses = <Meiosis*>table.items
            for holder in range(2 * parents.shape[0] - 1, -1, -1):
                pure[holder] = link = links[holder]
                if link < 0:  # it has arrived, and stays
                    meioses[holder] = Meiosis(still, holder)
                    continue
                pure[holder] = pure[2 * link] if by_source and pure[2 * link] == pure[2 * link + 1] else 0
                if pure[holder] or (is_x and holder & 1):
                    meioses[holder] = Meiosis(still, 2 * link)
                else:
                    meioses[holder] = Meiosis(numbers[holder] >> 1 << STEP_BITS, 2 * link + (numbers[holder] & 1))
            reserve(&current, BLOCK * sizeof(Piece))
            reserve(&earlier, BLOCK * sizeof(Piece))
            for chromosome in range(starts.shape[0]):
                for block in range((haplotypes.shape[0] + BLOCK - 1) // BLOCK):
                    count = min(<int64_t>BLOCK, haplotypes.shape[0] - block * BLOCK)
                    for number in range(count):
                        (<Piece*>current.items)[number] = Piece(spans[chromosome], haplotypes[block * BLOCK + number])
                    for generation in range(generations):
                        count = step_back(
                            <Piece*>current.items, count, meioses, starts[chromosome], spans[chromosome], &places[0],
                            &first[0], &scratch, &earlier,
                        )
                        current, earlier = earlier, current
                    reserve(&done, (total + count) * sizeof(Piece))
                    memcpy(<Piece*>done.items + total, current.items, count * sizeof(Piece))
                    total += count
        result = np.empty((total, 2), np.int32)
        if total:
            memcpy(&result[0, 0], done.items, total * sizeof(Piece))
        return np.asarray(result)
    finally:
        free(table.items)
        free(scratch.items)
        free(done.items)
        free(current.items)
        free(earlier.items)
