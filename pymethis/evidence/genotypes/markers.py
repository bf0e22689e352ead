"""What SNPs and microsatellites have in common: limits on their number, and their layout on chromosomes."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.arrays import Values
from pymethis.errors import PymethisError
from pymethis.evidence.genotypes.genome import middle
from pymethis.evidence.genotypes.microsatellites.microsatellite_sample import MicrosatelliteSample
from pymethis.evidence.genotypes.snps.snp_sample import SnpSample
from pymethis.io.chromosomes import SexSystem, X, autosome_key

type Genotypes = SnpSample | MicrosatelliteSample

FEWEST_LOCI = 2
MAX_LOCI = {"snps": 2_000_000, "microsatellites": 20_000}
MAX_GENOTYPES = 1_000_000_000

_ASSUMED_CHROMOSOMES = 10  # their total length matters far more than their number


def most_loci(markers: str, people: int) -> int:
    return min(MAX_LOCI[markers], MAX_GENOTYPES // people)


@dataclass(frozen=True, eq=False)
class Layout:
    """Where the observed SNPs lie on chromosomes and who has one X, which simulations copy.

    Attributes:
        chromosomes: For each chromosome, X last, its sites' distances in cM from its first site. Empty if the loci are
            unlinked.
        is_mapped: Whether the distances came from a map or a rate, rather than being guessed.
        males: For each person, the sources' included, whether they have one copy of the sex chromosome. All are false
            if the data lack that chromosome.
        sex_system: Under ZW the simulator swaps the sexes, so that Z is its X and females are its `males`.
        length_factors: Without a map, the bounds of the factor by which the true distances differ from these.
    """

    chromosomes: Mapping[str, Values]
    is_mapped: bool
    males: NDArray[np.bool_]
    sex_system: SexSystem = "XY"
    length_factors: tuple[float, float] = (1, 1)

    @classmethod
    def of(
        cls,
        sites: pd.DataFrame,
        people: pd.DataFrame,
        system: SexSystem,
        file: str,
        morgans: tuple[float, float] | None,
        *,
        is_mapped: bool,
    ) -> Layout:
        """Build the layout from a `Dataset`'s attributes. Its sites must already be sorted.

        SNPs whose positions are unknown are linked all the same, so with `morgans` they are spread over a genome.
        """
        chromosomes = {}
        if morgans and "cM" not in sites:
            parts = np.array_split(sites.index, min(_ASSUMED_CHROMOSOMES, max(len(sites) // 2, 1)))
            length = 100 * middle(morgans) / len(parts)
            chromosomes = {str(number): np.linspace(0, length, len(part)) for number, part in enumerate(parts, 1)}
        if "cM" in sites:
            names = engine_names(sites)
            by_name = sites["cM"].groupby(names, sort=False)
            chromosomes = {name: places.to_numpy() - places.iloc[0] for name, places in by_name}
            is_sorted = all((np.diff(cm, prepend=0) >= 0).all() and cm[-1] < np.inf for cm in chromosomes.values())
            if (
                not is_sorted
                or (np.diff(pd.factorize(names)[0]) < 0).any()
                or X in list(chromosomes)[:-1]
                or not chromosomes.keys() - {X}
            ):
                raise PymethisError(f"The sites of {file} need an autosome, and must be in order of cM, X last.")
        males = np.zeros(len(people), bool)
        if X in chromosomes:
            males = people["male"].to_numpy(bool) ^ (system == "ZW")
        total = sum(places[-1] for name, places in chromosomes.items() if name != X) / 100
        factors = (float(morgans[0] / total), float(morgans[1] / total)) if morgans else (1, 1)
        return cls(chromosomes, is_mapped and bool(chromosomes), males, system, factors)

    @property
    def on_x(self) -> int:
        """The number of sites on the sex chromosome."""
        return len(self.chromosomes.get(X, ()))


def engine_names(sites: pd.DataFrame) -> pd.Series:
    """Each site's chromosome as the simulator knows it: the sex chromosome is X, and no autosome is."""
    kinds, names = pd.factorize(sites["chromosome"])
    return pd.Series(names.map(lambda name: X if name in ("X", "Z") else autosome_key(name)).take(kinds), sites.index)
