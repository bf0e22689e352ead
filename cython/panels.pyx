"""Parses Ancestry_HMM's panel files and formats its files of posteriors. See pymethis/evidence/reads/panels.py."""

from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.conversion cimport PyOS_string_to_double
from libc.stdint cimport int64_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

import numpy as np


class RowError(ValueError):
    """A line cannot be parsed. The arguments are its index within the text, from 0, and what is wrong."""


cdef inline bint is_gap(char letter) noexcept nogil:
    return letter == b' ' or letter == b'\t'


cdef inline const char* skip_gaps(const char* at) noexcept nogil:
    while is_gap(at[0]):
        at += 1
    return at


cdef inline const char* skip_cell(const char* at) noexcept nogil:
    while at[0] != b'\n' and not is_gap(at[0]):
        at += 1
    return at


cdef const char* read_number(const char* at, double* number, int64_t line) except NULL:
    cdef const char* end = skip_cell(at)
    cdef char* stop = <char*>at
    try:
        number[0] = PyOS_string_to_double(at, &stop, NULL)
    except ValueError:
        pass
    if stop != end or not -1e300 < number[0] < 1e300:
        raise RowError(line, f"{at[:end - at].decode('utf-8', 'replace')!r} is not a number")
    return end


def parse_rows(bytes text, int reals, int counts):
    """Parse lines that each hold a chromosome's name, then `reals` numbers, then `counts` whole numbers.

    Every line of `text` must end in a line feed. Blank lines are skipped.

    Returns:
        A list with the name and first row of each run of one chromosome; each row's line index within the text; the
        numbers, as (rows, reals); and the whole numbers, as (rows, counts).
    """
    cdef int64_t lines = text.count(b"\n"), line, row = 0, name_length = -1
    numbers_array, counts_array = np.empty((lines, reals)), np.empty((lines, counts), np.uint16)
    lines_array = np.empty(lines, np.int64)
    cdef double[:, ::1] numbers = numbers_array
    cdef uint16_t[:, ::1] tallies = counts_array
    cdef int64_t[::1] line_of = lines_array
    cdef const char* at = text
    cdef const char* name = at
    cdef const char* start
    cdef uint16_t* out
    cdef int column
    cdef uint64_t whole
    cdef double number
    names = []
    for line in range(lines):
        start = skip_gaps(at)
        at = skip_cell(start)
        if at == start:
            at += 1
            continue
        if at - start != name_length or memcmp(start, name, name_length):
            name, name_length = start, at - start
            names.append((name[:name_length].decode("utf-8", "replace"), row))
        out = &tallies[row, 0]
        column = 0
        while True:
            # The fast path: nearly all counts are single digits between tabs or spaces.
            while column >= reals and column < reals + counts and <unsigned char>(at[1] - 48) < 10 and (
                at[0] == b'\t' or at[0] == b' '
            ) and at[2] == at[0]:
                out[column - reals] = at[1] - 48
                at += 2
                column += 1
            start = at = skip_gaps(at)
            if at[0] == b'\n':
                break
            whole = 0
            while <unsigned char>(at[0] - 48) < 10 and at - start < 15:
                whole = 10 * whole + at[0] - 48
                at += 1
            number = whole
            if at[0] != b'\n' and not is_gap(at[0]):
                at = read_number(start, &number, line)
            if column < reals:
                numbers[row, column] = number
            elif column < reals + counts:
                if not (0 <= number <= 65535 and number == <int>number):
                    raise RowError(line, f"a sample's count must be a whole number from 0 to 65,535, not {number:g}")
                out[column - reals] = <uint16_t>number
            column += 1
        if column != reals + counts:
            raise RowError(line, f"{1 + column} columns")
        at += 1
        line_of[row] = line
        row += 1
    return names, lines_array[:row], numbers_array[:row], counts_array[:row]


cdef enum:
    SMALLEST_EXPONENT = 300
    LONGEST_NUMBER = 16

cdef double SCALES[SMALLEST_EXPONENT + 2]  # 10^(5 + i), which gives a number near 10^-i six digits before the point
cdef uint32_t TRIPLES[1000]  # the three ASCII digits of each number below 1000, packed into an integer
for i in range(SMALLEST_EXPONENT + 2):
    SCALES[i] = float(f"1e{5 + i}")
for i in range(1000):
    TRIPLES[i] = int.from_bytes(b"%03d" % i, "little")


cdef extern from *:
    int __builtin_clzll(unsigned long long) nogil


cdef inline char* write_probability(char* at, double value) noexcept nogil:
    # Writes a number from 0 to 1 as C's %g would, and returns the end of the text. It may overwrite bytes beyond that.
    if not value > 1e-299:
        at[0] = b'0'
        return at + 1
    cdef uint64_t bits
    memcpy(&bits, &value, 8)
    cdef int zeros = ((1022 - <int>(bits >> 52)) * 78913 >> 18) + 1  # from the binary exponent; may be one short
    zeros += value * SCALES[zeros] < 100000.0
    cdef uint32_t six = <uint32_t>(value * SCALES[zeros] + 0.5)
    if six >= 1000000:
        six, zeros = 100000, zeros - 1
    cdef uint64_t digits = TRIPLES[six // 1000] | <uint64_t>TRIPLES[six % 1000] << 24
    cdef int length = 8 - (__builtin_clzll(digits ^ 0x303030303030ULL) >> 3)  # without trailing zeros
    if 0 < zeros <= 4:
        memcpy(at, b"0.000000", 8)
        memcpy(at + 1 + zeros, &digits, 8)
        return at + 1 + zeros + length
    bits = (digits & 0xFF) | 0x2E00 | (digits >> 8) << 16
    memcpy(at, &bits, 8)
    at += length + (length > 1)
    if zeros <= 0:
        return at
    bits = 0x2D65 | <uint64_t>(TRIPLES[zeros] >> (8 if zeros < 100 else 0)) << 16
    memcpy(at, &bits, 8)
    return at + 4 + (zeros >= 100)


def format_rows(bytes chromosome, const int64_t[::1] positions, const double[:, :] probabilities):
    """Return a tab-separated line for each site: the chromosome, the position and that row of `probabilities`."""
    cdef Py_ssize_t name_length = len(chromosome), columns = probabilities.shape[1], row, column
    cdef char[::1] buffer = np.empty(len(positions) * (name_length + 24 + LONGEST_NUMBER * columns) + 8, np.int8)
    cdef const char* name = chromosome
    cdef char* at = &buffer[0]
    cdef uint32_t triples[7]
    cdef uint32_t leading
    cdef uint64_t position
    cdef int count, skipped
    with nogil:
        for row in range(positions.shape[0]):
            for column in range(name_length):
                at[column] = name[column]
            at[name_length] = b'\t'
            at += name_length + 1
            position, count = positions[row], 0
            while position >= 1000:
                triples[count] = TRIPLES[position % 1000]
                position, count = position // 1000, count + 1
            skipped = (position < 100) + (position < 10)
            leading = TRIPLES[position] >> 8 * skipped
            memcpy(at, &leading, 4)
            at += 3 - skipped
            while count:
                count -= 1
                memcpy(at, &triples[count], 4)
                at += 3
            for column in range(columns):
                at[0] = b'\t'
                at = write_probability(at + 1, probabilities[row, column])
            at[0] = b'\n'
            at += 1
    return PyBytes_FromStringAndSize(&buffer[0], at - &buffer[0])
