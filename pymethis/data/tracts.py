"""Ancestry along haplotypes, as stretches that each come from one source."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False, repr=False)
class Tracts:
    """Tracts in order of chromosome, haplotype and start. Haplotypes 2i and 2i + 1 are person i's.

    `lengths` gives each chromosome's cM, in the order that `chromosomes` numbers; `origins` numbers `sources`.
    """

    sources: tuple[str, ...]
    lengths: Mapping[str, float]
    people: int
    chromosomes: NDArray[np.int32]
    haplotypes: NDArray[np.int32]
    starts: NDArray[np.float64]
    ends: NDArray[np.float64]
    origins: NDArray[np.int32]

    def origins_at(self, chromosome: str, centimorgans: NDArray[np.float64]) -> NDArray[np.int8]:
        """(haplotypes, places): the source's number at each of these rising places."""
        number = list(self.lengths).index(chromosome)
        rows = slice(*self.chromosomes.searchsorted([number, number + 1]))
        firsts = centimorgans.searchsorted(self.starts[rows]) + self.haplotypes[rows].astype(np.int64) * len(
            centimorgans
        )
        spans = np.diff(firsts, append=2 * self.people * len(centimorgans))
        return np.repeat(self.origins[rows].astype(np.int8), spans).reshape(2 * self.people, -1)

    def to_frame(self) -> pd.DataFrame:
        """Columns `person`, `haplotype` (0 or 1), `chromosome`, `start` and `end` in cM, and `source`."""
        return pd.DataFrame(
            {
                "person": self.haplotypes // 2,
                "haplotype": self.haplotypes % 2,
                "chromosome": pd.Categorical.from_codes(self.chromosomes, list(self.lengths)),
                "start": self.starts,
                "end": self.ends,
                "source": pd.Categorical.from_codes(self.origins, self.sources),
            }
        )

    def __repr__(self) -> str:
        return f"{len(self.starts):,} tracts of {self.people:,} people over {sum(self.lengths.values()):,.0f} cM"
