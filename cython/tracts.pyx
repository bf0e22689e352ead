"""Follows a sample's chromosomes back through a pedigree, to their sources. See pymethis/simulate/tracts.py."""

from libc.math cimport log
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport free, realloc

from rng cimport next_word

import numpy as np


cdef struct Piece:
    double start
    double end
    int32_t haplotype  # of the sample
    int32_t holder     # the ancestor's gamete that it is on, or in the end its source


cdef struct Pieces:
    Piece* items
    int64_t count
    int64_t room


cdef int add(Pieces* pieces, double start, double end, int32_t haplotype, int32_t holder) except -1 nogil:
    cdef void* larger
    if pieces.count == pieces.room:
        larger = realloc(pieces.items, (2 * pieces.room + 1024) * sizeof(Piece))
        if larger == NULL:
            with gil:
                raise MemoryError
        pieces.items, pieces.room = <Piece*>larger, 2 * pieces.room + 1024
    pieces.items[pieces.count] = Piece(start, end, haplotype, holder)
    pieces.count += 1
    return 0


def trace_chromosome(const int32_t[:, ::1] parents, int people, double morgans, uint64_t seed):
    """Returns pieces that tile each of the first `people`'s two haplotypes, in no order.

    A meiosis is drawn when the first piece reaches it, and kept for the others of that generation.
    """
    cdef Pieces current = Pieces(NULL, 0, 0), earlier = Pieces(NULL, 0, 0), done = Pieces(NULL, 0, 0)
    cdef Pieces meioses = Pieces(NULL, 0, 0)  # for each gamete, the stretches that it took from each strand
    cdef int32_t[:, ::1] stretches = np.zeros((2 * parents.shape[0], 2), np.int32)  # the first, and their number
    cdef const int32_t* links = &parents[0, 0]
    cdef uint64_t state = seed
    cdef int64_t number
    cdef int32_t parent, strand, low, high, middle
    cdef double start, end
    cdef Piece piece
    try:
        with nogil:
            for number in range(2 * people):
                add(&current, 0, morgans, number, number)
            while current.count:
                earlier.count = meioses.count = 0
                for number in range(current.count):
                    piece = current.items[number]
                    parent = links[piece.holder]
                    if parent < 0:
                        add(&done, piece.start, piece.end, piece.haplotype, -1 - parent)
                        continue
                    if not stretches[piece.holder, 1]:
                        stretches[piece.holder, 0], end, strand = meioses.count, 0, next_word(&state) >> 63
                        while end <= morgans:
                            start, strand = end, 1 - strand
                            end = start - log(((next_word(&state) >> 11) + 0.5) / 9007199254740992.0)
                            add(&meioses, start, end, 0, 2 * parent + strand)
                        stretches[piece.holder, 1] = meioses.count - stretches[piece.holder, 0]
                    low = stretches[piece.holder, 0]
                    high = low + stretches[piece.holder, 1] - 1
                    while low < high:
                        middle = (low + high) >> 1
                        if meioses.items[middle].end <= piece.start:
                            low = middle + 1
                        else:
                            high = middle
                    while meioses.items[low].end < piece.end:
                        add(&earlier, piece.start, meioses.items[low].end, piece.haplotype, meioses.items[low].holder)
                        piece.start = meioses.items[low].end
                        low += 1
                    add(&earlier, piece.start, piece.end, piece.haplotype, meioses.items[low].holder)
                current, earlier = earlier, current
        layout = np.dtype([("start", float), ("end", float), ("haplotype", np.int32), ("source", np.int32)])
        return np.frombuffer((<char*>done.items)[: done.count * sizeof(Piece)], layout)
    finally:
        free(current.items)
        free(earlier.items)
        free(done.items)
        free(meioses.items)
