# SplitMix64 (Steele, Lea and Flood 2014), the generator of pymethis/streams.py.
from libc.stdint cimport uint32_t, uint64_t


cdef inline uint64_t next_word(uint64_t* state) noexcept nogil:
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t word = state[0]
    word = (word ^ (word >> 30)) * 0xBF58476D1CE4E5B9ULL
    word = (word ^ (word >> 27)) * 0x94D049BB133111EBULL
    return word ^ (word >> 31)


cdef inline int scale_below(uint64_t word, int bound) noexcept nogil:
    # A uniform integer from 0 to bound - 1, made from the low 32 bits of `word`.
    return <int>((<uint64_t><uint32_t>word * <uint64_t>bound) >> 32)


cdef inline int next_below(uint64_t* state, int bound) noexcept nogil:
    return scale_below(next_word(state), bound)
