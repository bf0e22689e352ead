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
MAP_REACH = 5_000_000  # bases beyond a map's ends; a SNP farther out suggests a truncated map or another build
OFF_THE_MAP = "on a chromosome that the map lacks, or over 5 Mb beyond its ends"
# Without a map, the priors on lengths are log-uniform. They span fruit flies and honey bees.
CHROMOSOME_MORGANS = (0.4, 4.0)
GENOME_MORGANS = (3.0, 60.0)  # where even the number of chromosomes is unknown

# A chromosome has some length for its obligate chiasma, and more in proportion to its bases. Only ratios are used.
_LEAST_CM, _CM_A_MEGABASE, _MOST_CM = 50, 0.85, 300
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


def nominal_lengths(spans: pd.Series) -> pd.Series:
    """Chromosomes' lengths in cM, guessed from their `spans` in bases, up to a factor that all share."""
    return (_LEAST_CM + _CM_A_MEGABASE * spans / 1e6).clip(upper=_MOST_CM)


def length_prior(morgans: tuple[float, float] | None, autosomes: int) -> tuple[float, float]:
    """The bounds on the autosomes' total length: the user's `morgans`, or else the default for so many."""
    return morgans or (CHROMOSOME_MORGANS[0] * autosomes, CHROMOSOME_MORGANS[1] * autosomes)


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
        lengths = nominal_lengths(spans)
        lengths *= 100 * middle(length_prior(self.morgans, len(spans))) / lengths.sum()
        return (places * names.map(lengths / spans)).to_numpy(float)
