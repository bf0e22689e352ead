"""What every genotype format is read into, before any site is judged."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

# Codes among the dosages.
MISSING = -1
NOT_DIPLOID = -2

BLOCK_SITES = 4096


class Site(NamedTuple):
    chromosome: str
    position: int
    name: str
    alleles: tuple[str, ...]
    passed_filters: bool = True


class GenotypeFile(Protocol):
    samples: Sequence[str]

    def blocks(self, people: Sequence[int]) -> Iterator[tuple[list[Site], NDArray[np.int8]]]:
        """Sites in the file's order, with (sites, people) dosages for the samples at these indices."""
