"""Follows pieces of chromosome into the remote past by a Markov chain. See pymethis/pedigree/remote_past.py."""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from buffers cimport Buffer, Piece, reserve
from rng cimport next_word, scale_below

import numpy as np

cdef enum:
    QUANTILES = 4096
    MOST_WAITING = 32
    BRIDGED = 3277  # units: one ancestor's chain runs on across a gap of up to 5 cM between the pieces that need it

cdef double[::1] QUANTILE_VALUES = -np.log((np.arange(QUANTILES) + 0.5) / QUANTILES)
cdef const double* EXPONENTIAL = &QUANTILE_VALUES[0]


cdef struct Lineage:
    int32_t ending
    int32_t haplotype  # which of that ending's
    int32_t meiosis  # the one whose crossover leaves it
    uint32_t place  # of that crossover


cdef struct Chain:
    # The endings of a lineage, the most recent first, and where each generation's begin.
    const double* remaining  # the probability of not having ended before each; one more value, 0, follows
    const int32_t* depths  # the meioses that lead to it
    const int32_t* firsts  # its first migrant's gamete; or -1 - its first shared haplotype
    const int32_t* counts  # how many of those there are
    const int32_t* beyond  # for each meiosis, the first ending that lies beyond it
    int endings
    double mean_length  # in units, between crossovers of one meiosis
    const int64_t* shared_firsts  # where each shared haplotype's pieces begin in `made`, and where they end
    const int64_t* shared_ends
    Buffer made
    int64_t count  # of pieces in `made`
    uint64_t state


cdef inline int64_t piece_at(const Piece* pieces, int64_t low, int64_t count, uint32_t place) noexcept nogil:
    # The first of `count` pieces from `low` on that ends after `place`.
    cdef int64_t half
    while count > 1:
        half = count >> 1
        low += half * (pieces[low + half - 1].end <= place)
        count -= half
    return low


cdef inline uint32_t stretch(const Chain* chain, uint64_t word, int meioses) noexcept nogil:
    # The distance to the next crossover in any of so many meioses.
    return <uint32_t>(EXPONENTIAL[word & (QUANTILES - 1)] * chain.mean_length / meioses + 0.5)


cdef inline int draw_ending(const Chain* chain, uint64_t word, int meiosis) noexcept nogil:
    cdef int ending = chain.beyond[meiosis], count = chain.endings - ending, half
    cdef double level = chain.remaining[ending] * ((word >> 40) + 0.5) / 16777216.0
    while count > 1:
        half = count >> 1
        ending += half * (chain.remaining[ending + half] > level)
        count -= half
    return ending


cdef int extend(Chain* chain, int base, uint32_t start, uint32_t end) except -1 nogil:
    # Adds to `made` the pieces from `start` to `end` of a haplotype that lies `base` meioses into the remote past.
    # A second crossover in one meiosis leads back to the lineage that the first left, so those wait on a stack.
    cdef Lineage waiting[MOST_WAITING + 1]
    cdef Lineage now, left
    cdef int top = 0, meioses, shared
    cdef int64_t at
    cdef uint32_t stop
    cdef uint64_t word
    cdef Piece* made
    waiting[0].meiosis, now = -1, Lineage(0, 0, base, end)
    while start < end:
        word, left = next_word(&chain.state), now
        now.ending = draw_ending(chain, word, now.meiosis)
        now.haplotype = scale_below(word >> 8 & 0xFFF00000ULL, chain.counts[now.ending])
        while waiting[top].meiosis > now.meiosis:
            top -= 1
        if waiting[top].meiosis == now.meiosis:
            meioses = chain.depths[waiting[top].ending] - now.meiosis - 1
            if not meioses or start - waiting[top].place < stretch(chain, next_word(&chain.state), meioses):
                now = waiting[top]
            top -= 1
        if left.place == start and top < MOST_WAITING:
            top += 1
            waiting[top] = left
        meioses = chain.depths[now.ending] - base
        stop = now.place = min(end, start + max(1, stretch(chain, word, meioses)))
        now.meiosis = base + <int>((word >> 12 & 0xFFFF) * meioses >> 16)
        if chain.firsts[now.ending] >= 0:
            reserve(&chain.made, (chain.count + 1) * sizeof(Piece))
            (<Piece*>chain.made.items)[chain.count] = Piece(stop, chain.firsts[now.ending] + now.haplotype)
            chain.count += 1
        else:
            shared = now.haplotype - 1 - chain.firsts[now.ending]
            at = chain.shared_firsts[shared]
            reserve(&chain.made, (chain.count + chain.shared_ends[shared] - at) * sizeof(Piece))
            made = <Piece*>chain.made.items
            chain.count += copy(made, piece_at(made, at, chain.shared_ends[shared] - at, start), stop, made + chain.count)
        start = stop
    return 0


cdef inline int64_t copy(const Piece* pieces, int64_t at, uint32_t end, Piece* out) noexcept nogil:
    # Copies the pieces from `at` on as far as `end`, and returns how many there were.
    cdef int64_t count = 0
    while pieces[at + count].end < end:
        out[count] = pieces[at + count]
        count += 1
    out[count] = Piece(end, pieces[at + count].holder)
    return count + 1


def follow_remote(
    const int32_t[:, ::1] given, const int32_t[::1] links, int32_t marker, const uint32_t[::1] spans, int haplotypes,
    const double[::1] remaining, const int32_t[::1] depths, const int32_t[::1] firsts, const int32_t[::1] counts,
    double mean_length, uint64_t seed,
):
    """Return the `given` pieces of `haplotypes` on each chromosome, with those on a remote gamete traced to migrants.

    A gamete is remote if its entry in `links` is `marker`. The other arguments are the fields of `Chain`.
    """
    cdef const Piece* pieces = <const Piece*>&given[0, 0]
    cdef int32_t[::1] beyond = np.searchsorted(depths, np.arange(1, depths[depths.shape[0] - 1] + 1)).astype(np.int32)
    cdef int shared = 0, ending, own, holder
    for ending in range(firsts.shape[0]):
        shared += counts[ending] * (firsts[ending] < 0)
    cdef int64_t[:, ::1] shared_bounds = np.zeros((2, shared + 1), np.int64)
    # By piece: its start, the next piece on its holder in the order of their starts, and its holder's pieces in `made`.
    cdef uint32_t[::1] starts = np.empty(given.shape[0], np.uint32)
    cdef int64_t[:, ::1] places = np.empty((given.shape[0], 3), np.int64)
    cdef int64_t[::1] heads = np.full(links.shape[0], -1, np.int64)
    cdef Chain chain = Chain(
        &remaining[0], &depths[0], &firsts[0], &counts[0], &beyond[0], depths.shape[0], mean_length,
        &shared_bounds[0, 0], &shared_bounds[1, 0], Buffer(NULL, 0), 0, seed,
    )
    cdef Buffer done = Buffer(NULL, 0)
    cdef int64_t first = 0, last, total = 0, piece, other, waiting, begun, chromosome
    cdef int64_t* link
    cdef uint32_t span, reach
    cdef const Piece* made
    cdef int32_t[:, ::1] result
    try:
        with nogil:
            for chromosome in range(spans.shape[0]):
                span, chain.count, last, own = spans[chromosome], 0, first, 0
                for ending in range(firsts.shape[0] - 1, -1, -1):  # the oldest first, since younger ones copy them
                    if firsts[ending] >= 0:
                        continue
                    for own in range(-1 - firsts[ending], counts[ending] - 1 - firsts[ending]):
                        shared_bounds[0, own] = chain.count
                        extend(&chain, depths[ending], 0, span)
                        shared_bounds[1, own] = chain.count
                own, reach = 0, 0
                while own < haplotypes:
                    starts[last], reach = reach, pieces[last].end * (pieces[last].end < span)
                    own += reach == 0
                    if links[pieces[last].holder] == marker:
                        link = &heads[pieces[last].holder]
                        while link[0] >= 0 and starts[link[0]] < starts[last]:
                            link = &places[link[0], 0]
                        places[last, 0], link[0] = link[0], last
                    last += 1
                for other in range(first, last):
                    holder = pieces[other].holder
                    waiting, heads[holder] = heads[holder], -1
                    while waiting >= 0:  # pieces that overlap must read the same chain
                        piece, reach, begun = waiting, pieces[waiting].end, chain.count
                        while piece >= 0 and starts[piece] < reach + BRIDGED:
                            reach, piece = max(reach, pieces[piece].end), places[piece, 0]
                        extend(&chain, 0, starts[waiting], reach)
                        while waiting != piece:
                            places[waiting, 1], places[waiting, 2] = begun, chain.count - begun
                            waiting = places[waiting, 0]
                made = <const Piece*>chain.made.items
                for piece in range(first, last):
                    if links[pieces[piece].holder] == marker:
                        reserve(&done, (total + places[piece, 2]) * sizeof(Piece))
                        other = piece_at(made, places[piece, 1], places[piece, 2], starts[piece])
                        total += copy(made, other, pieces[piece].end, <Piece*>done.items + total)
                    else:
                        reserve(&done, (total + 1) * sizeof(Piece))
                        (<Piece*>done.items)[total] = pieces[piece]
                        total += 1
                first = last
        result = np.empty((total, 2), np.int32)
        memcpy(&result[0, 0], done.items, total * sizeof(Piece))
        return np.asarray(result)
    finally:
        free(done.items)
        free(chain.made.items)
