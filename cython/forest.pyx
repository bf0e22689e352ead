"""Grows classification trees on binned features. See pymethis/inference/forest.py."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy, memset

from rng cimport next_below

import numpy as np

cdef extern from *:
    int lowest_set_bit "__builtin_ctzll"(unsigned long long) noexcept nogil

cdef enum:
    BINS = 256
    BIN_WORDS = 4
    FEW_ROWS = 400  # below this, sorting a node's rows beats scanning a histogram


cdef struct Draw:
    # A row of the bootstrap sample.
    int32_t row
    uint16_t label
    uint16_t copies


cdef struct Node:
    # Ranges of the draws, and of the riders: the rows that the tree must predict.
    int32_t start, end, riders_start, riders_end


cdef struct Cut:
    double score  # sum over the two sides of (sum of squared class counts) / size
    int feature
    int bin       # rows up to this bin go left


cdef class Grower:
    """Grows trees one after another, and keeps only what they predict.

    The rows to predict ride down each tree as it grows, and a node without riders is never split:
    predicting one row costs a branch, not a tree.
    """

    cdef const uint8_t[:, ::1] bins
    cdef const uint16_t[::1] labels
    cdef int rows, classes, tries, sample_size, smallest_split
    cdef bint out_of_bag
    cdef uint64_t state
    cdef int32_t[::1] features, copies, riders, spare_riders, histogram, chain, in_node, on_left
    cdef int64_t[::1] draws, spare_draws
    cdef int32_t[:, ::1] stack
    cdef int32_t[:, ::1] vote_view
    cdef int64_t[:, ::1] share_view
    cdef readonly object votes, target_shares

    def __init__(
        self, const uint8_t[:, ::1] bins, const uint16_t[::1] labels, int classes, int tries,
        int sample_size, int smallest_split, bint out_of_bag,
    ):
        """`bins` is features x (labelled rows, then targets)."""
        self.bins, self.labels, self.rows, self.classes = bins, labels, labels.shape[0], classes
        self.tries, self.sample_size, self.smallest_split = tries, sample_size, smallest_split
        self.out_of_bag = out_of_bag
        self.features = np.empty(bins.shape[0], np.int32)
        self.copies = np.empty(self.rows, np.int32)
        self.riders, self.spare_riders = np.empty((2, bins.shape[1] + 1), np.int32)
        self.draws, self.spare_draws = np.empty((2, self.rows + 1), np.int64)
        self.histogram = np.zeros(BINS * classes, np.int32)
        self.chain = np.empty(FEW_ROWS, np.int32)
        self.in_node, self.on_left = np.empty((2, classes), np.int32)
        self.stack = np.empty((self.rows + 2, 4), np.int32)
        self.vote_view = self.votes = np.zeros((bins.shape[1], classes), np.int32)
        self.share_view = self.target_shares = np.zeros((bins.shape[1] - self.rows, classes), np.int64)

    def grow(self, const uint64_t[::1] seeds):
        """Add a tree for each seed to `votes` and `target_shares`.

        Shares are in units of 2^-32: whole numbers sum to the same in any order, so on any number of threads.
        """
        cdef Py_ssize_t tree
        with nogil:
            for tree in range(seeds.shape[0]):
                self.state = seeds[tree]
                self.grow_tree()

    cdef Node bootstrap(self) noexcept nogil:
        cdef Draw* draws = <Draw*>&self.draws[0]
        cdef Node root = Node(0, 0, 0, 0)
        cdef int row
        for row in range(self.features.shape[0]):
            self.features[row] = row
        memset(&self.copies[0], 0, self.rows * sizeof(int32_t))
        for row in range(self.sample_size):
            self.copies[next_below(&self.state, self.rows)] += 1
        for row in range(self.rows):
            draws[root.end] = Draw(row, self.labels[row], self.copies[row])
            root.end += self.copies[row] > 0
            self.riders[root.riders_end] = row
            root.riders_end += self.out_of_bag & (self.copies[row] == 0)
        for row in range(self.rows, self.bins.shape[1]):
            self.riders[root.riders_end] = row
            root.riders_end += 1
        return root

    cdef void grow_tree(self) noexcept nogil:
        cdef Node* stack = <Node*>&self.stack[0, 0]
        cdef Draw* draws = <Draw*>&self.draws[0]
        cdef int32_t* in_node = &self.in_node[0]
        cdef int waiting = 1, size, i, middle, riders_middle
        cdef Node node
        cdef Cut cut
        stack[0] = self.bootstrap()
        while waiting:
            waiting -= 1
            node = stack[waiting]
            memset(in_node, 0, self.classes * sizeof(int32_t))
            size = 0
            for i in range(node.start, node.end):
                in_node[draws[i].label] += draws[i].copies
                size += draws[i].copies
            cut.feature = -1
            if size >= self.smallest_split and in_node[draws[node.start].label] < size:
                cut = self.best_cut(draws + node.start, node.end - node.start, size)
            if cut.feature < 0:
                self.predict(node, size)
                continue
            middle = self.partition_draws(node, cut)
            riders_middle = self.partition_riders(node, cut)
            stack[waiting] = Node(middle, node.end, riders_middle, node.riders_end)
            waiting += riders_middle < node.riders_end
            stack[waiting] = Node(node.start, middle, node.riders_start, riders_middle)
            waiting += node.riders_start < riders_middle

    cdef Cut best_cut(self, const Draw* draws, int count, int size) noexcept nogil:
        cdef Cut best = Cut(-1, -1, 0)
        cdef int attempt, other, feature, label
        cdef int64_t squares = 0
        for label in range(self.classes):
            squares += <int64_t>self.in_node[label] * self.in_node[label]
        for attempt in range(self.tries):
            other = attempt + next_below(&self.state, self.features.shape[0] - attempt)
            feature = self.features[other]
            self.features[other] = self.features[attempt]
            self.features[attempt] = feature
            memset(&self.on_left[0], 0, self.classes * sizeof(int32_t))
            if count < FEW_ROWS:
                self.scan_rows(draws, count, size, squares, feature, &best)
            else:
                self.scan_histogram(draws, count, size, feature, &best)
        return best

    cdef void scan_histogram(
        self, const Draw* draws, int count, int size, int feature, Cut* best
    ) noexcept nogil:
        cdef const uint8_t* bins = &self.bins[feature, 0]
        cdef int32_t* histogram = &self.histogram[0]
        cdef int32_t* on_left = &self.on_left[0]
        cdef const int32_t* in_node = &self.in_node[0]
        cdef int classes = self.classes, i, bin, label, in_bin, left = 0, previous = 0
        cdef int64_t left_squares = 0, right_squares = 0
        for i in range(count):
            histogram[bins[draws[i].row] * classes + draws[i].label] += draws[i].copies
        for bin in range(BINS):
            in_bin = 0
            for label in range(classes):
                in_bin += histogram[bin * classes + label]
            if in_bin == 0:
                continue
            if left:
                consider(best, left_squares, left, right_squares, size - left, feature, previous, bin)
            left_squares = right_squares = 0
            for label in range(classes):
                on_left[label] += histogram[bin * classes + label]
                left_squares += <int64_t>on_left[label] * on_left[label]
                right_squares += <int64_t>(in_node[label] - on_left[label]) * (in_node[label] - on_left[label])
            left += in_bin
            previous = bin
        memset(histogram, 0, BINS * classes * sizeof(int32_t))

    cdef void scan_rows(
        self, const Draw* draws, int count, int size, int64_t squares, int feature, Cut* best
    ) noexcept nogil:
        cdef const uint8_t* bins = &self.bins[feature, 0]
        cdef int32_t* chain = &self.chain[0]
        cdef int32_t* on_left = &self.on_left[0]
        cdef const int32_t* in_node = &self.in_node[0]
        cdef short heads[BINS]
        cdef uint64_t occupied[BIN_WORDS]
        cdef uint64_t remaining
        cdef int i, bin, word, label, copies, left = 0, previous = 0
        cdef int64_t left_squares = 0, right_squares = squares
        memset(heads, 255, sizeof(heads))
        memset(occupied, 0, sizeof(occupied))
        for i in range(count):  # a bucket sort, as one linked list a bin
            bin = bins[draws[i].row]
            chain[i] = heads[bin]
            heads[bin] = i
            occupied[bin >> 6] |= 1ULL << (bin & 63)
        for word in range(BIN_WORDS):
            remaining = occupied[word]
            while remaining:
                bin = 64 * word + lowest_set_bit(remaining)
                remaining &= remaining - 1
                if left:
                    consider(best, left_squares, left, right_squares, size - left, feature, previous, bin)
                i = heads[bin]
                while i >= 0:
                    label, copies = draws[i].label, draws[i].copies
                    left_squares += copies * (2 * on_left[label] + copies)
                    right_squares -= copies * (2 * (in_node[label] - on_left[label]) - copies)
                    on_left[label] += copies
                    left += copies
                    i = chain[i]
                previous = bin

    cdef int partition_draws(self, Node node, Cut cut) noexcept nogil:
        # Stable, so a node's rows stay in table order and are read from cache.
        cdef const uint8_t* bins = &self.bins[cut.feature, 0]
        cdef Draw* draws = <Draw*>&self.draws[0]
        cdef Draw* spare = <Draw*>&self.spare_draws[0]
        cdef int i, left = node.start, goes_left
        cdef Draw draw
        for i in range(node.start, node.end):
            draw = draws[i]
            goes_left = bins[draw.row] <= cut.bin
            draws[left] = spare[i - left] = draw
            left += goes_left
        memcpy(draws + left, spare, (node.end - left) * sizeof(Draw))
        return left

    cdef int partition_riders(self, Node node, Cut cut) noexcept nogil:
        cdef const uint8_t* bins = &self.bins[cut.feature, 0]
        cdef int32_t* riders = &self.riders[0]
        cdef int32_t* spare = &self.spare_riders[0]
        cdef int i, row, left = node.riders_start
        for i in range(node.riders_start, node.riders_end):
            row = riders[i]
            riders[left] = spare[i - left] = row
            left += bins[row] <= cut.bin
        memcpy(riders + left, spare, (node.riders_end - left) * sizeof(int32_t))
        return left

    cdef void predict(self, Node leaf, int size) noexcept nogil:
        cdef int label, i, row, winner = 0, tied = 1
        for label in range(1, self.classes):
            if self.in_node[label] > self.in_node[winner]:
                winner, tied = label, 1
            elif self.in_node[label] and self.in_node[label] == self.in_node[winner]:
                tied += 1
                if next_below(&self.state, tied) == 0:
                    winner = label
        for i in range(leaf.riders_start, leaf.riders_end):
            row = self.riders[i]
            self.vote_view[row, winner] += 1
            if row >= self.rows:
                for label in range(self.classes):
                    self.share_view[row - self.rows, label] += (<int64_t>self.in_node[label] << 32) // size


cdef inline void consider(
    Cut* best, int64_t left_squares, int left, int64_t right_squares, int right, int feature,
    int bin_below, int bin_above,
) noexcept nogil:
    cdef double numerator = <double>left_squares * right + <double>right_squares * left
    cdef double denominator = <double>left * right
    if numerator > best.score * denominator:
        best[0] = Cut(numerator / denominator, feature, (bin_below + bin_above) >> 1)
