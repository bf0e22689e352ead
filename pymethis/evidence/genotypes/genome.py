"""What is known of a genome's genetic distances: a map, a uniform rate, its total length, or nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pymethis.arrays import Values
from pymethis.errors import PymethisError
from pymethis.evidence.genotypes.sites import are_unplaced
from pymethis.io.genetic_map import GeneticMap

type Morgans = float | Sequence[float]

SHORTEST_BASES = 5_000_000  # of a whole chromosome
SHORTEST_CM = 10
# Without a map, the priors on lengths are log-uniform. They span fruit flies and honey bees.
CHROMOSOME_MORGANS = (0.4, 4.0)
GENOME_MORGANS = (3.0, 60.0)  # where even the number of chromosomes is unknown

_FIXED_PART = 1 / 3  # of the mean chromosome's length; every chromosome has it, for its obligate chiasma
_PLAUSIBLE_MORGANS = (0.1, 1000)


def as_bounds(morgans: Morgans | None) -> tuple[float, float] | None:
    """Check a genome's length, which is a number or two bounds."""
    if morgans is None:
        return None
    bounds = np.array(morgans, float).ravel()
    if len(bounds) not in (1, 2) or not _PLAUSIBLE_MORGANS[0] <= bounds[0] <= bounds[-1] <= _PLAUSIBLE_MORGANS[1]:
        raise PymethisError(
            f"morgans is the autosomes' total length, or its lower and upper bounds, from {_PLAUSIBLE_MORGANS[0]} to "
            f"{_PLAUSIBLE_MORGANS[1]:,}; not {morgans}. A Morgan is 100 cM."
        )
    return float(bounds[0]), float(bounds[-1])


def middle(bounds: tuple[float, float]) -> float:
    """The median of a log-uniform prior."""
    return float(np.sqrt(bounds[0] * bounds[1]))


def relative_lengths(spans: pd.Series) -> pd.Series:
    """Chromosomes' genetic lengths over their mean, guessed from their `spans` in bases."""
    return _FIXED_PART + (1 - _FIXED_PART) * spans / spans.mean()


@dataclass(frozen=True)
class Genome:
    """A genetic `map`, or a `rate` in Morgans a base, or failing those any bounds on the autosomes' `morgans`."""

    map: GeneticMap | None = None
    rate: float | None = None
    morgans: tuple[float, float] | None = None

    @property
    def is_mapped(self) -> bool:
        return bool(self.map or self.rate)

    def centimorgans(self, chromosome: str, positions: np.ndarray) -> Values:
        """The genetic positions of sites on one chromosome, by the map or the rate; NaN outside the map."""
        if self.map:
            return self.map.centimorgans(chromosome, positions)
        return 100 * (self.rate or 0) * positions.astype(float)

    def rough_centimorgans(self, sites: pd.DataFrame) -> Values:
        """The genetic positions of autosomal sites, guessed if they have none; NaN off whole chromosomes."""
        positions, names = sites["position"].where(~are_unplaced(sites)), sites["chromosome"]
        if "cM" in sites:
            return sites["cM"].to_numpy(float)
        if self.map:
            places = positions.groupby(names).transform(lambda own: self.centimorgans(own.name, own.to_numpy()))
        else:
            places = 100 * self.rate * positions if self.rate else positions
        by_name = places.groupby(names)
        spans = by_name.max() - by_name.min()
        spans = spans[spans >= (SHORTEST_CM if self.is_mapped else SHORTEST_BASES)]
        if self.is_mapped or spans.empty:
            return places.where(names.isin(spans.index)).to_numpy(float)
        mean = middle(self.morgans) / len(spans) if self.morgans else middle(CHROMOSOME_MORGANS)
        return (places * names.map(100 * mean * relative_lengths(spans) / spans)).to_numpy(float)
