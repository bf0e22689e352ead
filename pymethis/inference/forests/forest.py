"""The built-in equivalents of abcrf and regAbcrf, with each feature cut into 256 quantile bins."""

import itertools
import math

import numpy as np
import scipy
from numpy.typing import NDArray

from pymethis.arrays import Values
from pymethis.inference.forests._forest import UNIT, TreeClassifier, TreeRegressor
from pymethis.inference.problems import Classification, Forest, Labels
from pymethis.parallel import PerThread, map_in_threads
from pymethis.progress import track, tracked
from pymethis.streams import generator, row_seeds

_BINS = 256
_MOST_DRAWS = 100_000
_SMALLEST_REGRESSION_SPLIT = 6
_TREES_PER_SUM = 50

_SMALLEST_SINGULAR_VALUE = 1e-4


def classify(
    statistics: Values, labels: Labels, targets: Values, forest: Forest, seed: int, workers: int | None
) -> Classification:
    """Choose a class for each target by a forest's votes.

    A second forest learns where the first is wrong out of bag, which gives the posterior probability of the choice.
    """
    rows, classes = len(labels), int(labels.max()) + 1
    features = [np.vstack([statistics, targets])]
    if forest.lda:
        features.append(discriminant_scores(statistics, labels, targets))
    bins = _bin_all(features, rows, workers)
    tries, draws = math.isqrt(len(bins)), min(rows, _MOST_DRAWS)
    seeds = row_seeds(seed, "forest", rows=np.arange(2 * forest.trees))
    tie_breaks = generator(seed, "forest", "ties").random((bins.shape[1], classes), np.float32) / 2

    voters = PerThread(lambda: TreeClassifier(bins, labels.astype(np.uint16), classes, tries, draws, 2, True))
    votes, decreases = np.zeros(tie_breaks.shape, np.int32), np.zeros(len(bins), np.int64)
    errors = {}
    with track("Growing trees for the choice", forest.trees) as advance:
        for start, end in itertools.pairwise(sorted({0, *forest.checkpoints, forest.trees})):
            for _ in map_in_threads(lambda tree: voters.get().grow(tree), seeds[start:end], workers):
                advance(1)
            while voters.by_thread:
                _, voter = voters.by_thread.popitem()
                votes, decreases = votes + voter.votes, decreases + voter.decreases
            winners = (votes + tie_breaks).argmax(axis=1)
            errors[end] = np.mean(winners[:rows] != labels)

    # abcrf grows regression trees here. On responses of 0 or 1 they split as two-class trees do, so those are used.
    wrong = (winners[:rows] != labels).astype(np.uint16)
    judges = PerThread(lambda: TreeClassifier(bins, wrong, 2, tries, draws, _SMALLEST_REGRESSION_SPLIT, False))
    grown = map_in_threads(lambda tree: judges.get().grow(tree), seeds[forest.trees :], workers)
    tracked("Growing trees for the probability", grown, forest.trees)
    shares = np.sum([judge.target_shares for judge in judges.by_thread.values()], axis=0)
    return Classification(
        votes=votes[rows:].astype(float),
        best=winners[rows:],
        probability=shares[:, 0] / shares.sum(axis=1),
        out_of_bag=winners[:rows],
        importance=decreases * UNIT / forest.trees,
        errors=np.array([errors[trees] for trees in forest.checkpoints]),
    )


def forest_weights(
    statistics: Values,
    response: Values,
    targets: Values,
    left_out: Labels,
    trees: int,
    seed: int,
    workers: int | None,
) -> scipy.sparse.csr_array:
    """(targets + left-out rows, simulations) posterior weights, from a regression forest for one parameter.

    `response` is the parameter's simulated values. A row in `left_out` is predicted by the trees whose bootstrap
    sample lacks it. The weights are not normalised.
    """
    rows = len(response)
    bins = _bin_all([np.vstack([statistics, targets])], rows, workers)
    centred, watched = response - response.mean(), left_out.astype(np.int32)
    tries, draws = max(1, len(bins) // 3), min(rows, _MOST_DRAWS)
    growers = PerThread(lambda: TreeRegressor(bins, centred, watched, tries, draws, _SMALLEST_REGRESSION_SPLIT))
    riders = np.concatenate([rows + np.arange(len(targets)), left_out])
    place_of = np.zeros(bins.shape[1], np.int32)
    place_of[riders] = np.arange(len(riders))

    def grow(seeds: NDArray[np.uint64]) -> scipy.sparse.csr_array:
        rider, row, share = map(np.concatenate, zip(*map(growers.get().grow, seeds), strict=True))
        return scipy.sparse.csr_array((share, (place_of[rider], row)), (len(riders), rows))

    seeds = row_seeds(seed, "regression forest", rows=np.arange(trees))
    return sum(map_in_threads(grow, np.array_split(seeds, trees // _TREES_PER_SUM + 1), workers))


def _bin_all(blocks: list[Values], rows: int, workers: int | None) -> NDArray[np.uint8]:
    """(features, rows + targets) bin numbers for all the columns of `blocks`."""
    columns = [column for block in blocks for column in block.T]
    return np.array(list(map_in_threads(lambda column: _bin(column, rows), columns, workers)))


def _bin(column: Values, rows: int) -> NDArray[np.uint8]:
    """Bin a feature at the quantiles of its first `rows` values, with edges midway between values."""
    ordered = np.sort(column[:rows])
    distinct = np.unique(ordered)
    above = np.arange(1, len(distinct))
    if len(distinct) > _BINS:
        above = np.unique(np.searchsorted(distinct, ordered[np.arange(1, _BINS) * rows // _BINS]).clip(1))
    return np.searchsorted((distinct[above - 1] + distinct[above]) / 2, column).astype(np.uint8)


def discriminant_scores(statistics: Values, labels: Labels, targets: Values) -> Values:
    """Linear discriminant scores of the simulations and then the targets, with unit variance within classes.

    It is written here, and not taken from a library, so as to drop degenerate directions by abcrf's thresholds.
    """
    counts = np.bincount(labels)
    means = np.array([statistics[labels == label].mean(axis=0) for label in range(len(counts))])
    residuals = statistics - means[labels]
    within = residuals.T @ residuals / (len(labels) - len(counts))
    spread = np.sqrt(np.diag(within))
    scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    variances, directions = np.linalg.eigh(within * np.outer(scale, scale))
    kept = variances > _SMALLEST_SINGULAR_VALUE**2
    whitening = scale[:, None] * directions[:, kept] / np.sqrt(variances[kept])

    centre = counts @ means / len(labels)
    _, separations, axes = np.linalg.svd(np.sqrt(counts)[:, None] * (means - centre) @ whitening, False)
    axes = axes[separations > _SMALLEST_SINGULAR_VALUE * separations.max(initial=0)][: len(counts) - 1]
    return (np.vstack([statistics, targets]) - centre) @ (whitening @ axes.T)
