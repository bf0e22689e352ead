# Pieces of chromosome, and the growing arrays that hold them.
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.stdlib cimport realloc


cdef struct Piece:
    uint32_t end    # a piece starts where the one before ends, or at 0 if that one ends the chromosome
    int32_t holder  # the ancestor's haplotype that the piece is on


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
