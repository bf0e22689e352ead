"""Streams of random numbers, each determined by a seed, a purpose and a row number.

A row is usually one simulation of a reference table. Its numbers depend on nothing else, so results do not change with
the number of workers, the batches or the other rows. The generator is SplitMix64 (Steele, Lea and Flood 2014), which
NumPy can step for many rows at once.
"""

import hashlib
import json
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

_STEP = np.uint64(0x9E3779B97F4A7C15)


def _mix(words: NDArray[np.uint64]) -> NDArray[np.uint64]:
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> np.uint64(31))


def row_seeds(seed: int, *purpose: str, rows: ArrayLike) -> NDArray[np.uint64]:
    """Derive an independent 64-bit seed for each row number. `purpose` keeps different uses of one seed apart."""
    digest = hashlib.sha256(json.dumps([int(seed), *purpose]).encode()).digest()
    key = np.uint64(int.from_bytes(digest[:8], "little"))
    return _mix(key + np.asarray(rows, np.uint64) * _STEP)


def generator(seed: int, *purpose: str) -> np.random.Generator:
    """A NumPy generator, for draws that are not made row by row."""
    return np.random.default_rng(row_seeds(seed, *purpose, rows=[0]))


@dataclass
class Streams:
    """Random streams, one for each row. Indexing selects some rows, and drawing from those advances the original too.

    Attributes:
        states: The generator's state for every row, shared with all selections.
        selected: The indices in `states` of this selection's rows.
    """

    states: NDArray[np.uint64]
    selected: NDArray[np.intp]

    @classmethod
    def from_seeds(cls, seeds: NDArray[np.uint64]) -> Streams:
        return cls(seeds.copy(), np.arange(len(seeds)))

    def __len__(self) -> int:
        return len(self.selected)

    def __getitem__(self, rows: NDArray[np.intp]) -> Streams:
        return Streams(self.states, self.selected[rows])

    def words(self, count: int) -> NDArray[np.uint64]:
        """Draw the next `count` 64-bit integers from each stream, as a (rows, count) array."""
        states = self.states[self.selected, None] + np.arange(1, count + 1, dtype=np.uint64) * _STEP
        self.states[self.selected] = states[:, -1]
        return _mix(states)

    def uniform(self) -> NDArray[np.float64]:
        """The next number of each stream, strictly between 0 and 1."""
        return ((self.words(1)[:, 0] >> 12) + 0.5) * 2.0**-52
