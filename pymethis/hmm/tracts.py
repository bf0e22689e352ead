"""Cuts a sample's likeliest states into tracts."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pymethis.hmm.counts import AlleleCounts


class Run(NamedTuple):
    """The sites from `first` to `last` of a chromosome, with this many chromosomes of each kind."""

    chromosome: str
    first: int
    last: int
    copies: tuple[int, ...]


def runs(data: AlleleCounts, sample: int, path: NDArray[np.integer], states: NDArray[np.int64]) -> Iterator[Run]:
    """`path` numbers the rows of `states`. In an inbred stretch, a sample has one chromosome."""
    codes, copies = path.astype(np.int32), [*map(tuple, states.tolist()), *map(tuple, (states // 2).tolist())]
    if sample in data.paths:
        codes += len(states) * data.paths[sample]
    for name, sites in data.chromosomes.items():
        firsts = sites.start + np.flatnonzero(np.diff(codes[sites.start : sites.stop], prepend=-1))
        for first, stop, code in zip(
            firsts.tolist(), [*firsts[1:].tolist(), sites.stop], codes[firsts].tolist(), strict=True
        ):
            yield Run(name, first, stop - 1, copies[code])
