"""One draw from a scenario, as plain arrays. Engines see nothing else of the model."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

MAX_SOURCES = 16


@dataclass(frozen=True, eq=False)
class History:
    """The admixed population, from its founding (generation 0) to the sampled generation.

    `sizes` is (generations + 1): the number of people. `contributions` is (generations + 1, sources): the
    chance that a parent of that generation comes from each source; the rest come from the population
    itself. With a further leading axis the arrays hold many histories, and indexing picks one.
    """

    sizes: NDArray[np.int64]
    contributions: NDArray[np.float64]

    def __getitem__(self, row: int) -> "History":
        return History(self.sizes[row], self.contributions[row])

    def ancestry(self) -> NDArray[np.float64]:
        """The expected share of each generation's genomes from each source, shaped as `contributions`."""
        ancestry = self.contributions.copy()
        own = 1 - self.contributions.sum(axis=-1, keepdims=True)
        for generation in range(1, ancestry.shape[-2]):
            ancestry[..., generation, :] += own[..., generation, :] * ancestry[..., generation - 1, :]
        return ancestry
