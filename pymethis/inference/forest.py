"""The built-in equivalent of abcrf (Pudlo et al. 2016), with each feature cut into 256 quantile bins."""

import math
import threading
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from pymethis.inference._forest import Grower
from pymethis.inference.discriminants import discriminant_scores
from pymethis.inference.problems import Classification, Labels, Values
from pymethis.parallel import map_in_threads
from pymethis.progress import track
from pymethis.streams import generator, row_seeds

_BINS = 256
_MOST_DRAWS = 100_000
_TREES_PER_TASK = 5


def classify(
    statistics: Values, labels: Labels, targets: Values, trees: int, seed: int, workers: int | None
) -> Classification:
    """One forest votes. A second learns where the first errs out of bag, which gives the probability."""
    rows, classes = len(labels), int(labels.max()) + 1
    scores = discriminant_scores(statistics, labels, targets)
    columns = [*np.vstack([statistics, targets]).T, *scores.T]
    bins = np.array(list(map_in_threads(lambda column: _bin(column, rows), columns, workers)))
    tries, draws = math.isqrt(len(bins)), min(rows, _MOST_DRAWS)

    def grow(purpose: str, make: Callable[[], Grower]) -> list[Grower]:
        seeds = row_seeds(seed, "forest", purpose, rows=np.arange(trees))
        growers: dict[int, Grower] = {}

        def work(first: int) -> int:
            if (thread := threading.get_ident()) not in growers:
                growers[thread] = make()
            growers[thread].grow(seeds[first : first + _TREES_PER_TASK])
            return min(_TREES_PER_TASK, trees - first)

        with track(f"Growing trees for the {purpose}", trees) as advance:
            for done in map_in_threads(work, range(0, trees, _TREES_PER_TASK), workers):
                advance(done)
        return list(growers.values())

    voters = grow("choice", lambda: Grower(bins, labels.astype(np.uint16), classes, tries, draws, 2, True))
    votes = np.sum([grower.votes for grower in voters], axis=0)
    winners = (votes + generator(seed, "forest", "ties").random(votes.shape)).argmax(axis=1)

    # On errors of 0 or 1, a regression tree's variance reduction is the Gini decrease of two classes.
    errors = (winners[:rows] != labels).astype(np.uint16)
    judges = grow("probability", lambda: Grower(bins, errors, 2, tries, draws, 6, False))
    shares = np.sum([grower.target_shares for grower in judges], axis=0)
    return Classification(votes[rows:], winners[rows:], shares[:, 0] / shares.sum(axis=1), winners[:rows])


def _bin(column: Values, rows: int) -> NDArray[np.uint8]:
    """Bin a feature at the quantiles of its first `rows` values, with edges midway between values."""
    ordered = np.sort(column[:rows])
    distinct = np.unique(ordered)
    above = np.arange(1, len(distinct))
    if len(distinct) > _BINS:
        above = np.unique(np.searchsorted(distinct, ordered[np.arange(1, _BINS) * rows // _BINS]).clip(1))
    return np.searchsorted((distinct[above - 1] + distinct[above]) / 2, column).astype(np.uint8)
