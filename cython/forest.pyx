"""Grows classification and regression trees on binned features. See pymethis/inference/forests/forest.py."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy, memset

from rng cimport next_below

import numpy as np

cdef extern from *:
    int lowest_set_bit "__builtin_ctzll"(unsigned long long) noexcept nogil

cdef enum:
    BINS = 256
    BIN_WORDS = 4  # 64-bit integers in a mask with one bit per bin
    FIXED_POINT = 16777216
    FEW_ROWS = 400  # below this, sorting a node's rows beats scanning a histogram

UNIT = 1.0 / FIXED_POINT


cdef struct Draw:
    # A row of the table, with its class and the number of times that the bootstrap drew it.
    int32_t row
    uint16_t label
    uint16_t copies


cdef struct Node:
    # The node's ranges in the arrays of draws and of "riders", which are the rows that the tree must predict.
    int32_t start, end, riders_start, riders_end


cdef struct Cut:
    double score  # summed over both sides: (sum of squared class counts, or squared sum of responses) / size
    int feature
    int bin       # rows up to this bin go left


cdef inline void consider(
    Cut* best, double left_squares, int left, double right_squares, int right, int feature,
    int bin_below, int bin_above,
) noexcept nogil:
    # Replace `best` if a cut midway between the two bins scores higher.
    cdef double numerator = left_squares * right + right_squares * left
    cdef double denominator = <double>left * right
    if numerator > best.score * denominator:
        best[0] = Cut(numerator / denominator, feature, (bin_below + bin_above) >> 1)


cdef class Grower:
    """Grows trees one after another, and keeps only what they predict.

    `bins` is (features, rows), with the table's rows first and then the targets. The rows to predict, called riders,
    are passed down each tree as it grows. They are the targets, and those of the `watched` rows that are out of bag.
    Unless `whole` is set, a node without riders is never split, so predicting one row grows only one branch.

    Each tree draws `sample_size` rows with replacement. Each node of at least `smallest_split` draws tries `tries`
    random features.
    """

    cdef const uint8_t[:, ::1] bins
    cdef const uint16_t[::1] labels
    cdef const int32_t[::1] watched
    cdef int rows, tries, sample_size, smallest_split
    cdef bint whole
    cdef uint64_t state
    cdef int32_t[::1] features, copies, riders, spare_riders
    cdef int64_t[::1] draws, spare_draws
    cdef int32_t[:, ::1] stack

    def __init__(self, bins, labels, watched, int tries, int sample_size, int smallest_split, bint whole):
        self.bins, self.labels, self.watched, self.rows = bins, labels, watched, len(labels)
        self.tries, self.sample_size, self.smallest_split, self.whole = tries, sample_size, smallest_split, whole
        self.features = np.empty(len(bins), np.int32)
        self.copies = np.empty(self.rows, np.int32)
        self.riders, self.spare_riders = np.empty((2, bins.shape[1] + len(watched) + 1), np.int32)
        self.draws, self.spare_draws = np.empty((2, self.rows + 1), np.int64)
        self.stack = np.empty((self.rows + 2, 4), np.int32)

    cdef int measure(self, const Draw* draws, int count, bint* pure) noexcept nogil:
        """Store a node's totals, set `pure` if all its responses are equal, and return its size counting copies."""

    cdef void scan(self, const Draw* draws, int count, int size, int feature, Cut* best) noexcept nogil:
        """Consider every cut of one feature."""

    cdef void credit(self, Cut cut, int size) noexcept nogil:
        """Record the chosen cut's contribution to its feature's importance."""

    cdef void predict(self, Node leaf, int size) noexcept nogil:
        """Give a leaf's riders their prediction."""

    cdef Node bootstrap(self) noexcept nogil:
        cdef Draw* draws = <Draw*>&self.draws[0]
        cdef Node root = Node(0, 0, 0, 0)
        cdef int row, i
        for i in range(self.features.shape[0]):
            self.features[i] = i
        memset(&self.copies[0], 0, self.rows * sizeof(int32_t))
        for i in range(self.sample_size):
            self.copies[next_below(&self.state, self.rows)] += 1
        for row in range(self.rows):
            draws[root.end] = Draw(row, self.labels[row], self.copies[row])
            root.end += self.copies[row] > 0
        for i in range(self.watched.shape[0]):
            self.riders[root.riders_end] = self.watched[i]
            root.riders_end += self.copies[self.watched[i]] == 0
        for row in range(self.rows, self.bins.shape[1]):
            self.riders[root.riders_end] = row
            root.riders_end += 1
        return root

    cdef void grow_tree(self, uint64_t seed) noexcept nogil:
        cdef Node* stack = <Node*>&self.stack[0, 0]
        cdef Draw* draws = <Draw*>&self.draws[0]
        cdef int waiting = 1, size, middle, riders_middle
        cdef bint pure
        cdef Node node
        cdef Cut cut
        self.state = seed
        stack[0] = self.bootstrap()
        while waiting:
            waiting -= 1
            node = stack[waiting]
            size = self.measure(draws + node.start, node.end - node.start, &pure)
            cut.feature = -1
            if size >= self.smallest_split and not pure:
                cut = self.best_cut(draws + node.start, node.end - node.start, size)
            if cut.feature < 0:
                self.predict(node, size)
                continue
            self.credit(cut, size)
            middle = self.partition_draws(node, cut)
            riders_middle = self.partition_riders(node, cut)
            stack[waiting] = Node(middle, node.end, riders_middle, node.riders_end)
            waiting += self.whole | (riders_middle < node.riders_end)
            stack[waiting] = Node(node.start, middle, node.riders_start, riders_middle)
            waiting += self.whole | (node.riders_start < riders_middle)

    cdef Cut best_cut(self, const Draw* draws, int count, int size) noexcept nogil:
        cdef Cut best = Cut(-1, -1, 0)
        cdef int attempt, other, feature
        for attempt in range(self.tries):
            other = attempt + next_below(&self.state, self.features.shape[0] - attempt)
            feature = self.features[other]
            self.features[other] = self.features[attempt]
            self.features[attempt] = feature
            self.scan(draws, count, size, feature, &best)
        return best

    cdef int partition_draws(self, Node node, Cut cut) noexcept nogil:
        # The partition is stable, so a node's rows stay in table order, which makes good use of the CPU's cache.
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


cdef class TreeClassifier(Grower):
    """Grows classification trees, split by the decrease in Gini impurity, and keeps three sums over the trees.

    `votes` counts each rider's predicted classes, `target_shares` sums the class proportions in each target's leaf,
    and `decreases` sums each feature's Gini decrease. The last two are integers in units of 2^-24, so that their sums
    do not depend on the order of addition, or therefore on the number of threads.
    """

    cdef int classes
    cdef int64_t squares
    cdef int32_t[::1] histogram, chain, in_node, on_left
    cdef int32_t[:, ::1] vote_view
    cdef int64_t[:, ::1] share_view
    cdef int64_t[::1] decrease_view
    cdef readonly object votes, target_shares, decreases

    def __init__(self, bins, labels, int classes, int tries, int sample_size, int smallest_split, bint out_of_bag):
        watched = np.arange(len(labels) if out_of_bag else 0, dtype=np.int32)
        super().__init__(bins, labels, watched, tries, sample_size, smallest_split, out_of_bag)
        self.classes = classes
        self.histogram = np.zeros(BINS * classes, np.int32)
        self.chain = np.empty(FEW_ROWS, np.int32)
        self.in_node, self.on_left = np.empty((2, classes), np.int32)
        self.vote_view = self.votes = np.zeros((bins.shape[1], classes), np.int32)
        self.share_view = self.target_shares = np.zeros((bins.shape[1] - self.rows, classes), np.int64)
        self.decrease_view = self.decreases = np.zeros(len(bins), np.int64)

    def grow(self, uint64_t seed):
        with nogil:
            self.grow_tree(seed)

    cdef int measure(self, const Draw* draws, int count, bint* pure) noexcept nogil:
        cdef int32_t* in_node = &self.in_node[0]
        cdef int i, size = 0
        memset(in_node, 0, self.classes * sizeof(int32_t))
        for i in range(count):
            in_node[draws[i].label] += draws[i].copies
            size += draws[i].copies
        self.squares = 0
        for i in range(self.classes):
            self.squares += <int64_t>in_node[i] * in_node[i]
        pure[0] = in_node[draws[0].label] == size
        return size

    cdef void scan(self, const Draw* draws, int count, int size, int feature, Cut* best) noexcept nogil:
        memset(&self.on_left[0], 0, self.classes * sizeof(int32_t))
        if count < FEW_ROWS:
            self.scan_rows(draws, count, size, feature, best)
        else:
            self.scan_histogram(draws, count, size, feature, best)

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
        self, const Draw* draws, int count, int size, int feature, Cut* best
    ) noexcept nogil:
        cdef const uint8_t* bins = &self.bins[feature, 0]
        cdef int32_t* chain = &self.chain[0]
        cdef int32_t* on_left = &self.on_left[0]
        cdef const int32_t* in_node = &self.in_node[0]
        cdef short heads[BINS]
        cdef uint64_t occupied[BIN_WORDS]
        cdef uint64_t remaining
        cdef int i, bin, word, label, copies, left = 0, previous = 0
        cdef int64_t left_squares = 0, right_squares = self.squares
        memset(heads, 255, sizeof(heads))
        memset(occupied, 0, sizeof(occupied))
        for i in range(count):  # a bucket sort, with a linked list for each bin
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

    cdef void credit(self, Cut cut, int size) noexcept nogil:
        self.decrease_view[cut.feature] += <int64_t>((cut.score - <double>self.squares / size) * FIXED_POINT)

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
                    self.share_view[row - self.rows, label] += <int64_t>self.in_node[label] * FIXED_POINT // size


cdef class TreeRegressor(Grower):
    """Grows regression trees, split by the reduction in variance, and reports which rows are in each rider's leaf."""

    cdef const double[::1] responses
    cdef double node_sum
    cdef double[::1] bin_sums
    cdef int32_t[::1] bin_sizes
    cdef int32_t[:, ::1] leaves
    cdef int ridden

    def __init__(self, bins, responses, watched, int tries, int sample_size, int smallest_split):
        super().__init__(bins, np.zeros(len(responses), np.uint16), watched, tries, sample_size, smallest_split, False)
        self.responses = responses
        self.bin_sums, self.bin_sizes = np.zeros(BINS), np.zeros(BINS, np.int32)
        self.leaves = np.empty((bins.shape[1] - self.rows + len(watched), 4), np.int32)

    def grow(self, uint64_t seed):
        """Grow one tree. Return three parallel arrays: a rider, a row in its leaf, and that row's fraction of it."""
        cdef Draw* draws = <Draw*>&self.draws[0]
        cdef Py_ssize_t count = 0, leaf
        cdef int i
        self.ridden = 0
        with nogil:
            self.grow_tree(seed)
        for leaf in range(self.ridden):
            count += self.leaves[leaf, 2] - self.leaves[leaf, 1]
        found = np.empty(count, np.int32), np.empty(count, np.int32), np.empty(count)
        cdef int32_t[::1] riders = found[0], rows = found[1]
        cdef double[::1] shares = found[2]
        count = 0
        for leaf in range(self.ridden):
            for i in range(self.leaves[leaf, 1], self.leaves[leaf, 2]):
                riders[count], rows[count] = self.leaves[leaf, 0], draws[i].row
                shares[count] = <double>draws[i].copies / self.leaves[leaf, 3]
                count += 1
        return found

    cdef int measure(self, const Draw* draws, int count, bint* pure) noexcept nogil:
        cdef int i, size = 0
        cdef double total = 0, first = self.responses[draws[0].row]
        cdef bint alike = True
        for i in range(count):
            total += draws[i].copies * self.responses[draws[i].row]
            size += draws[i].copies
            alike &= self.responses[draws[i].row] == first
        self.node_sum, pure[0] = total, alike
        return size

    cdef void scan(self, const Draw* draws, int count, int size, int feature, Cut* best) noexcept nogil:
        cdef const uint8_t* bins = &self.bins[feature, 0]
        cdef const double* responses = &self.responses[0]
        cdef double* sums = &self.bin_sums[0]
        cdef int32_t* sizes = &self.bin_sizes[0]
        cdef int i, bin, lowest = BINS, highest = 0, left = 0, previous = 0
        cdef double left_sum = 0, right_sum
        for i in range(count):
            bin = bins[draws[i].row]
            sums[bin] += draws[i].copies * responses[draws[i].row]
            sizes[bin] += draws[i].copies
            lowest, highest = min(lowest, bin), max(highest, bin)
        for bin in range(lowest, highest + 1):
            if sizes[bin] == 0:
                continue
            if left:
                right_sum = self.node_sum - left_sum
                consider(best, left_sum * left_sum, left, right_sum * right_sum, size - left, feature, previous, bin)
            left_sum += sums[bin]
            left += sizes[bin]
            sums[bin], sizes[bin], previous = 0, 0, bin

    cdef void predict(self, Node leaf, int size) noexcept nogil:
        cdef int i
        for i in range(leaf.riders_start, leaf.riders_end):
            self.leaves[self.ridden, 0], self.leaves[self.ridden, 3] = self.riders[i], size
            self.leaves[self.ridden, 1], self.leaves[self.ridden, 2] = leaf.start, leaf.end
            self.ridden += 1
