"""Parses the records of a VCF. See pymethis/io/formats/vcf.py."""

from libc.math cimport log
from libc.stdlib cimport strtod
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memchr, memcmp, memcpy, memset, strlen

import numpy as np


class RecordError(ValueError):
    """A line cannot be parsed. The arguments are its index within the text, from 0, and what is wrong."""


# The first five codes must match those in pymethis/io/formats/calls.py.
cdef enum:
    MISSING = -1
    NOT_DIPLOID = -2
    NO_READS = -3
    FILTERED = -4
    UNPHASED = -5
    UNREADABLE = -128
    LARGEST = 32767
    FIXED_CELLS = 9

cdef enum Fault:
    NO_FAULT, COLUMNS, POSITION, GENOTYPE

# The allele that each byte means: a digit's value, MISSING for ".", and otherwise UNREADABLE.
cdef int16_t ALLELES[256]
for letter in range(256):
    ALLELES[letter] = letter - 48 if 48 <= letter < 58 else MISSING if letter == 46 else UNREADABLE


cdef inline const uint8_t* find(const uint8_t* at, const uint8_t* end, uint8_t letter) noexcept nogil:
    cdef const void* found = memchr(at, letter, end - at)
    return <const uint8_t*>found if found else end


cdef inline const uint8_t* read_whole(const uint8_t* at, const uint8_t* end, int64_t* number) noexcept nogil:
    # Reads a whole number, or "." as MISSING, and returns the byte after it. If there is neither, returns `at`.
    number[0] = MISSING
    if at < end and at[0] == b'.':
        return at + 1
    while at < end and 0 <= ALLELES[at[0]] and number[0] < 1_000_000_000_000_000LL:
        number[0] = 10 * max(number[0], 0) + ALLELES[at[0]]
        at += 1
    return at


cdef int key_number(const uint8_t* at, const uint8_t* end, const char* key) noexcept nogil:
    # Returns the index of `key` among a FORMAT cell's keys, or -1.
    cdef int number = 0
    cdef const uint8_t* stop
    while at < end:
        stop = find(at, end, b':')
        if <size_t>(stop - at) == strlen(key) and not memcmp(at, key, stop - at):
            return number
        at, number = stop + 1, number + 1
    return -1


cdef inline const uint8_t* field(const uint8_t* at, const uint8_t* end, int number) noexcept nogil:
    # Returns the start of a sample's colon-separated field `number`, or `end` if the sample or the record lacks it.
    if number < 0:
        return end
    while number and at < end:
        number -= at[0] == b':'
        at += 1
    return at


cdef struct Keys:
    # The index of each key in a record's FORMAT, or -1 if it is absent. The requested pair of values comes from the
    # keys `first` and `second`, or both from `first` if `second` is -1.
    int gt, gq, dp, ad, pl, gl, ft, first, second


cdef struct Row:
    # Where one record's results go: up to six arrays with an item for each person, which start `plane` items apart.
    # 0 and 1 hold the two alleles; 2 and 3, if `counting`, the copies of REF and of the first ALT; and 4 and 5 the
    # requested pair of values. If `phased`, a heterozygote written with a slash is blanked.
    int16_t* values
    int64_t plane
    bint counting, phased


cdef Keys find_keys(const uint8_t* at, const uint8_t* end, const char* (*pairs)[2], int pair_count) noexcept nogil:
    cdef Keys keys = Keys(
        key_number(at, end, "GT"), key_number(at, end, "GQ"), key_number(at, end, "DP"), key_number(at, end, "AD"),
        key_number(at, end, "PL"), key_number(at, end, "GL"), key_number(at, end, "FT"), -1, -1,
    )
    cdef int pair, first, second
    for pair in range(pair_count):
        first, second = key_number(at, end, pairs[pair][0]), key_number(at, end, pairs[pair][1])
        if first >= 0 and (second >= 0 or not pairs[pair][1][0]):
            keys.first, keys.second = first, second
            break
    return keys


cdef inline void blank_heterozygote(int64_t person, Row row) noexcept nogil:
    cdef int16_t one = row.values[person], other = row.values[person + row.plane]
    if one != other and min(one, other) >= 0:
        row.values[person], row.values[person + row.plane] = MISSING, UNPHASED


cdef bint read_plain(const uint8_t* at, int samples, const int32_t* columns, int people, Row row) noexcept nogil:
    # The fast path, for the usual line in which every sample is a tab and a three-byte call such as 0|1. Returns False
    # if this line is not like that, and must be parsed in full.
    cdef uint32_t cell, odd = 0, slashes = 0
    cdef int16_t one, other, unreadable = 0
    cdef int64_t i
    for i in range(samples):
        memcpy(&cell, at + 4 * i, 4)
        odd |= ((cell & 0xFF00FF) != 0x2F0009) & ((cell & 0xFF00FF) != 0x7C0009)
        slashes |= (cell & 0xFF00FF) == 0x2F0009
    for i in range(0 if odd else people):
        one, other = ALLELES[at[4 * columns[i] + 1]], ALLELES[at[4 * columns[i] + 3]]
        unreadable |= (one == UNREADABLE) | (other == UNREADABLE)
        row.values[i], row.values[i + row.plane] = one, other
    for i in range(people if row.phased and slashes and not odd else 0):
        if at[4 * columns[i] + 2] == b'/':
            blank_heterozygote(i, row)
    for i in range(people if row.counting else 0):
        one, other = row.values[i], row.values[i + row.plane]
        row.values[i + 2 * row.plane] = (one == 0) + (other == 0)
        row.values[i + 3 * row.plane] = (one == 1) + (other == 1)
    return not (odd or unreadable)


cdef bint read_call(const uint8_t* at, const uint8_t* end, int person, Row row) noexcept nogil:
    # Reads one GT field of any ploidy into `row`. Returns False if it is malformed.
    cdef int64_t allele, ploidy = 0, zeros = 0, ones = 0
    cdef int16_t first = MISSING, second = NOT_DIPLOID
    cdef const uint8_t* stop
    cdef bint has_slash = False
    while at < end and at[0] != b':':
        if at[0] == b'/' or at[0] == b'|':
            has_slash = at[0] == b'/'
            at += 1
        elif ploidy:
            return False
        stop = read_whole(at, end, &allele)
        if stop == at or allele > LARGEST:
            return False
        at, ploidy, zeros, ones = stop, ploidy + 1, zeros + (allele == 0), ones + (allele == 1)
        first, second = allele if ploidy == 1 else first, allele if ploidy == 2 else NOT_DIPLOID
    row.values[person], row.values[person + row.plane] = first, second
    if row.phased and has_slash:
        blank_heterozygote(person, row)
    if row.counting:
        row.values[person + 2 * row.plane], row.values[person + 3 * row.plane] = min(zeros, LARGEST), min(ones, LARGEST)
    return True


cdef inline bint is_positive(const uint8_t* at, const uint8_t* end) noexcept nogil:
    while at < end and at[0] != b':':
        if 0 < ALLELES[at[0]]:
            return True
        at += 1
    return False


cdef int16_t reason_to_blank(const uint8_t* at, const uint8_t* end, Keys keys) noexcept nogil:
    # Returns why a call should count as missing, FILTERED or NO_READS, or 0 to keep it. calls.py states the rule.
    cdef const uint8_t* cell = field(at, end, keys.ft)
    cdef int64_t quality
    if cell < end and cell[0] != b'.' and cell[0] != b':' and (end - cell < 4 or memcmp(cell, b"PASS", 4)):
        return FILTERED
    if keys.gq < 0:
        return 0
    cell = field(at, end, keys.gt)
    while cell < end and cell[0] != b':':
        if cell[0] != b'0' and cell[0] != b'/':
            return 0
        cell += 1
    read_whole(field(at, end, keys.gq), end, &quality)
    if not 0 <= quality <= 1:
        return 0
    cell = field(at, end, keys.pl)
    if end - cell >= 3 and not memcmp(cell, b"0,0", 3):
        return NO_READS
    return 0 if is_positive(field(at, end, keys.dp), end) or is_positive(field(at, end, keys.ad), end) else NO_READS


cdef bint read_pair(const uint8_t* at, const uint8_t* end, Keys keys, int person, Row row) noexcept nogil:
    # Reads a sample's pair of values into `row`, and returns False if they are malformed. Both are MISSING if the
    # first is missing, or if one key should hold both and has a single value. Otherwise a missing second value is 0.
    cdef int64_t first, second = MISSING
    cdef const uint8_t* stop = read_whole(field(at, end, keys.first), end, &first)
    cdef bint is_whole = stop == end or stop[0] == b',' or stop[0] == b':'
    if keys.second >= 0:
        stop = read_whole(field(at, end, keys.second), end, &second)
    elif stop < end and stop[0] == b',':
        stop = read_whole(stop + 1, end, &second)
    else:
        first = MISSING
    row.values[person + 4 * row.plane] = min(first, LARGEST)
    row.values[person + 5 * row.plane] = MISSING if first < 0 else min(max(second, 0), LARGEST)
    return is_whole and (stop == end or stop[0] == b',' or stop[0] == b':')


# The log-likelihood of a homozygote, less a heterozygote's, for a read that agrees with it and for one that does not.
# An error turns 1 read in 1,000 into the other allele.
cdef double AGREEING = log(2 * 0.999), DISAGREEING = log(2 * 0.001)


cdef inline void reads_with(double first, double second, int16_t* reads, int64_t plane) noexcept nogil:
    # Stores the counts of two alleles that give the homozygotes these log-likelihoods, less the heterozygote's. If a
    # homozygote is likeliest, only its lead is matched, since that does not depend on the reads' quality.
    cdef double best = max(first, second), worst = min(first, second)
    cdef double rarer = (best * DISAGREEING - worst * AGREEING) / (DISAGREEING ** 2 - AGREEING ** 2)
    cdef int fewer = 0 if best > 0 else <int>min(max(rarer + 0.5, 0), LARGEST)
    cdef double commoner = (best - fewer * DISAGREEING) / AGREEING
    if fewer:
        commoner = (worst * DISAGREEING - best * AGREEING) / (DISAGREEING ** 2 - AGREEING ** 2)
    cdef int more = <int>min(max(commoner + 0.5, fewer), LARGEST)
    reads[0], reads[plane] = (more, fewer) if first >= second else (fewer, more)


def equivalent_reads(first, second):
    """The (2, ...) reads whose likelihoods are nearest these: of each homozygote, in logs, less the heterozygote's."""
    cdef const double[::1] one = np.ascontiguousarray(first, float).ravel()
    cdef const double[::1] other = np.ascontiguousarray(second, float).ravel()
    reads = np.empty((2, *np.shape(first)), np.int16)
    cdef int16_t[::1] flat = reads.reshape(-1)
    cdef int64_t cell
    with nogil:
        for cell in range(min(one.shape[0], other.shape[0])):
            reads_with(one[cell], other[cell], &flat[cell], one.shape[0])
    return reads


cdef void read_likelihoods(const uint8_t* at, const uint8_t* end, Keys keys, int person, Row row) noexcept nogil:
    # Stores a sample's PL or GL as reads, if it is three numbers.
    cdef double values[3]
    cdef double scale = -log(10) / 10 if keys.pl >= 0 else log(10)
    cdef char* stop
    cdef int number
    at = field(at, end, keys.pl if keys.pl >= 0 else keys.gl)
    for number in range(3):
        if at >= end:
            return
        values[number] = max(scale * strtod(<const char*>at, &stop), -1e6)
        if <const uint8_t*>stop == at or (stop[0] == b',') != (number < 2) or not values[number] < 1e6:
            return
        at = <const uint8_t*>stop + 1
    reads_with(values[0] - values[1], values[2] - values[1], row.values + person + 4 * row.plane, row.plane)


def parse_records(bytes text, int samples, const int32_t[::1] columns, bint counting, list pairs, bint phased):
    """Parse whole lines from the body of a VCF.

    Args:
        text: The lines.
        samples: The number of samples in the file.
        columns: The indices of the samples to read.
        counting: Whether to count each person's copies of REF and of the first ALT.
        pairs: Up to four pairs of FORMAT keys; the first pair that a record has is read. A pair's second key is empty
            if the first holds both values. It needs `counting`.
        phased: Whether to replace each unphased heterozygote with MISSING and UNPHASED.

    Returns:
        (positions, passed, texts, offsets, values). `passed` says whether each record passed its filters. `texts` and
        `offsets` are the buffers of an Arrow string array with three strings for each record: its chromosome, its ID,
        and its alleles separated by commas. `values` is (planes, records, people), with two planes of alleles, then
        two of copies if `counting`, and then two of values if there are `pairs`.
    """
    cdef int people = columns.shape[0], person, number, pair_count = min(len(pairs), 4)
    cdef const char* pair_keys[4][2]
    for number in range(pair_count):
        pair_keys[number][0], pair_keys[number][1] = pairs[number]
    if not 0 <= np.min(columns) <= np.max(columns) < samples:
        raise IndexError("a column is not a sample's")
    cdef int64_t most = len(text) // (samples + FIXED_CELLS - 1) + 1, line = -1, rows = 0, filled = 0
    arrays = (
        np.empty(most, np.int64), np.empty(most, np.uint8), np.empty(len(text) + 1, np.uint8),
        np.zeros(3 * most + 1, np.int64), np.empty((6 if pairs else 4 if counting else 2, most, people), np.int16),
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
    cdef Keys keys
    cdef int16_t reason
    cdef Fault fault = NO_FAULT
    cdef Row row = Row(NULL, most * people, counting, phased)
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
            keys = find_keys(base + tabs[8] + 1, at, pair_keys, pair_count)
            is_short = not keys.gt and end - at == 4 * samples and tabs[FIXED_CELLS] - tabs[8] == 3
            if is_short and read_plain(at, samples, &columns[0], people, row):
                for number in range(4, 6 if pair_count else 4):
                    memset(row.values + number * row.plane, MISSING, 2 * people)
            else:
                for number in range(FIXED_CELLS, FIXED_CELLS + samples):
                    tabs[number + 1] = find(min(base + tabs[number] + 1, end), end, b'\t') - base
                if base + tabs[FIXED_CELLS + samples - 1] == end or base + tabs[FIXED_CELLS + samples] != end:
                    fault = COLUMNS
                    break
                for person in range(people):
                    number = FIXED_CELLS + columns[person]
                    at, end = base + tabs[number] + 1, base + tabs[number + 1]
                    if not read_call(field(at, end, keys.gt), end, person, row) or (
                        pair_count and not read_pair(at, end, keys, person, row)
                    ):
                        fault = GENOTYPE
                    if pair_count and max(keys.pl, keys.gl) >= 0 and row.values[person + 4 * row.plane] < 0:
                        read_likelihoods(at, end, keys, person, row)
                    reason = reason_to_blank(at, end, keys) if keys.gq >= 0 or keys.ft >= 0 else 0
                    if reason and counting:
                        row.values[person + 2 * row.plane] = row.values[person + 3 * row.plane] = 0
                    if reason and row.values[person] >= 0:
                        row.values[person], row.values[person + row.plane] = MISSING, reason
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
            "a sample's genotype or counts cannot be read",
        ][fault - 1])
    return (
        arrays[0][:rows], arrays[1][:rows].view(bool), arrays[2][:filled], arrays[3][: 3 * rows + 1],
        arrays[4][:, :rows],
    )
