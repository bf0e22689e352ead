"""Parses the records of a VCF. See pymethis/data/formats/vcf.py."""

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memchr, memcmp, memcpy

import numpy as np


class RecordError(ValueError):
    """Its arguments are the line's number within the text, from 0, and what is wrong."""


cdef enum:
    MISSING = -1
    NOT_DIPLOID = -2
    UNREADABLE = -128
    LARGEST = 32767
    FIXED_CELLS = 9

cdef enum Fault:
    NO_FAULT, COLUMNS, POSITION, GENOTYPE

cdef int16_t ALLELES[256]
for letter in range(256):
    ALLELES[letter] = letter - 48 if 48 <= letter < 58 else MISSING if letter == 46 else UNREADABLE


cdef inline const uint8_t* find(const uint8_t* at, const uint8_t* end, uint8_t letter) noexcept nogil:
    cdef const void* found = memchr(at, letter, end - at)
    return <const uint8_t*>found if found else end


cdef inline const uint8_t* read_whole(const uint8_t* at, const uint8_t* end, int64_t* number) noexcept nogil:
    # A point is MISSING. Returns `at` if there is neither that nor a digit.
    number[0] = MISSING
    if at < end and at[0] == b'.':
        return at + 1
    while at < end and 0 <= ALLELES[at[0]] and number[0] < 1_000_000_000_000_000LL:
        number[0] = 10 * max(number[0], 0) + ALLELES[at[0]]
        at += 1
    return at


cdef int key_number(const uint8_t* at, const uint8_t* end, const char* key) noexcept nogil:
    cdef int number = 0
    cdef const uint8_t* stop
    while at < end:
        stop = find(at, end, b':')
        if stop - at == 2 and not memcmp(at, key, 2):
            return number
        at, number = stop + 1, number + 1
    return -1


cdef inline const uint8_t* field(const uint8_t* at, const uint8_t* end, int number) noexcept nogil:
    while number and at < end:
        number -= at[0] == b':'
        at += 1
    return at


cdef struct Row:
    # Each person's two alleles, or copies of the first two if `counting`; then their reads, `plane` apart.
    int16_t* values
    int64_t plane
    bint counting


cdef bint read_plain(const uint8_t* at, int samples, const int32_t* columns, int people, Row row) noexcept nogil:
    # Nearly all of a file is calls such as 0|1 after a tab. Returns whether this line was.
    cdef uint32_t cell, odd = 0
    cdef int16_t one, other, unreadable = 0
    cdef int64_t i
    for i in range(samples):
        memcpy(&cell, at + 4 * i, 4)
        odd |= ((cell & 0xFF00FF) != 0x2F0009) & ((cell & 0xFF00FF) != 0x7C0009)
    for i in range(0 if odd else people):
        one, other = ALLELES[at[4 * columns[i] + 1]], ALLELES[at[4 * columns[i] + 3]]
        unreadable |= (one == UNREADABLE) | (other == UNREADABLE)
        if row.counting:
            one, other = (one == 0) + (other == 0), (one == 1) + (other == 1)
        row.values[i], row.values[i + row.plane] = one, other
    return not (odd or unreadable)


cdef bint read_call(const uint8_t* at, const uint8_t* end, int person, Row row) noexcept nogil:
    cdef int64_t allele, ploidy = 0, zeros = 0, ones = 0
    cdef int16_t first = MISSING, second = NOT_DIPLOID
    cdef const uint8_t* stop
    while at < end and at[0] != b':':
        if at[0] == b'/' or at[0] == b'|':
            at += 1
        elif ploidy:
            return False
        stop = read_whole(at, end, &allele)
        if stop == at or allele > LARGEST:
            return False
        at, ploidy, zeros, ones = stop, ploidy + 1, zeros + (allele == 0), ones + (allele == 1)
        first, second = allele if ploidy == 1 else first, allele if ploidy == 2 else NOT_DIPLOID
    row.values[person] = min(zeros, LARGEST) if row.counting else first
    row.values[person + row.plane] = min(ones, LARGEST) if row.counting else second
    return True


cdef bint read_depths(const uint8_t* at, const uint8_t* end, int person, Row row) noexcept nogil:
    cdef int64_t first, second = 0
    at = read_whole(at, end, &first)
    if at < end and at[0] == b',':
        at = read_whole(at + 1, end, &second)
    row.values[person + 2 * row.plane] = min(max(first, 0), LARGEST)
    row.values[person + 3 * row.plane] = min(max(second, 0), LARGEST)
    return at == end or at[0] == b',' or at[0] == b':'


def parse_records(bytes text, int samples, const int32_t[::1] columns, bint counting, bint with_depths):
    """Returns (positions, whether each passed its filters, texts and their offsets, values).

    Each record has three texts: its chromosome, its name, and its alleles between commas. `values` is (2 or 4,
    records, people), for the samples numbered in `columns`.
    """
    cdef int people = columns.shape[0], person, number, calls_key, depths_key
    if not 0 <= np.min(columns) <= np.max(columns) < samples:
        raise IndexError("a column is not a sample's")
    cdef int64_t most = len(text) // (samples + FIXED_CELLS - 1) + 1, line = -1, rows = 0, filled = 0
    arrays = (
        np.empty(most, np.int64), np.empty(most, np.uint8), np.empty(len(text) + 1, np.uint8),
        np.zeros(3 * most + 1, np.int64), np.empty((2 + 2 * with_depths, most, people), np.int16),
    )
    cdef int64_t[::1] positions = arrays[0], offsets = arrays[3]
    cdef uint8_t[::1] passed = arrays[1], texts = arrays[2]
    cdef int16_t[:, :, ::1] values = arrays[4]
    cdef int64_t[::1] tabs = np.empty(FIXED_CELLS + samples + 1, np.int64)  # the byte before each cell, then the end
    cdef const uint8_t* base = text
    cdef const uint8_t* last = base + len(text)
    cdef const uint8_t* following = base
    cdef const uint8_t* at
    cdef const uint8_t* end
    cdef bint is_short
    cdef Fault fault = NO_FAULT
    cdef Row row = Row(NULL, most * people, counting)
    with nogil:
        while following < last and not fault:
            at, end, line = following, find(following, last, b'\n'), line + 1
            following = end + 1
            while end > at and ((end - 1)[0] == b' ' or (end - 1)[0] == b'\t'):
                end -= 1
            if end == at:
                continue
            tabs[0], row.values = at - base - 1, &values[0, rows, 0]
            for number in range(1, FIXED_CELLS + 1):
                tabs[number] = find(min(base + tabs[number - 1] + 1, end), end, b'\t') - base
            at = base + tabs[FIXED_CELLS]
            calls_key = key_number(base + tabs[8] + 1, at, "GT")
            depths_key = key_number(base + tabs[8] + 1, at, "AD")
            is_short = not with_depths and not calls_key and end - at == 4 * samples
            if not (is_short and read_plain(at, samples, &columns[0], people, row)):
                for number in range(FIXED_CELLS, FIXED_CELLS + samples):
                    tabs[number + 1] = find(min(base + tabs[number] + 1, end), end, b'\t') - base
                if base + tabs[FIXED_CELLS + samples - 1] == end or base + tabs[FIXED_CELLS + samples] != end:
                    fault = COLUMNS
                    break
                for person in range(people):
                    number = FIXED_CELLS + columns[person]
                    at, end = base + tabs[number] + 1, base + tabs[number + 1]
                    if not read_call(field(at, end, calls_key), end, person, row) or (
                        with_depths and not read_depths(field(at, end, depths_key), end, person, row)
                    ):
                        fault = GENOTYPE
            end = base + tabs[2]
            if read_whole(base + tabs[1] + 1, end, &positions[rows]) != end or positions[rows] < 0:
                fault = POSITION
            at, end = base + tabs[6] + 1, base + tabs[7]
            passed[rows] = (end - at == 1 and at[0] == b'.') or (end - at == 4 and not memcmp(at, b"PASS", 4))
            for number in range(3):
                at, end = base + tabs[number + (number > 0)] + 1, base + tabs[2 * number + 1]
                memcpy(&texts[filled], at, end - at)
                offsets[3 * rows + number + 1] = filled = filled + (end - at)
            texts[filled - (tabs[5] - tabs[4])] = b','
            rows += 1
    if fault:
        raise RecordError(line, [
            f"it lacks the {FIXED_CELLS + samples:,} columns of the #CHROM line, between tabs",
            "the position is not a whole number",
            "a sample's GT or AD cannot be read",
        ][fault - 1])
    return (
        arrays[0][:rows], arrays[1][:rows].view(bool), arrays[2][:filled], arrays[3][: 3 * rows + 1],
        arrays[4][:, :rows],
    )
