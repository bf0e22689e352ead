"""What SNPs and microsatellites share: their limits, and where the loci lie."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.arrays import Values
from pymethis.errors import PymethisError
from pymethis.evidence.genotypes.microsatellites.microsatellite_sample import MicrosatelliteSample
from pymethis.evidence.genotypes.snps.snp_sample import SnpSample
from pymethis.io.chromosomes import SexSystem, X, autosome_key

type Genotypes = SnpSample | MicrosatelliteSample

FEWEST_LOCI = 2
MAX_LOCI = {"snps": 2_000_000, "microsatellites": 20_000}
MAX_GENOTYPES = 1_000_000_000


def most_loci(markers: str, people: int) -> int:
    return min(MAX_LOCI[markers], MAX_GENOTYPES // people)


@dataclass(frozen=True, eq=False)
class Layout:
    """What simulated SNPs share with the observed ones, beyond their number.

    Attributes:
        chromosomes: In the order of the sites, X last, each one's cM from its first. Empty if they are unlinked.
        is_mapped: Whether the cM were given, and not assumed.
        males: Of all the people, those with one copy of the sex chromosome; nobody, if the data lack it.
        sex_system: Under ZW the engines see the sexes swapped, so that Z is their X and females are their `males`.
    """

    chromosomes: Mapping[str, Values]
    is_mapped: bool
    males: NDArray[np.bool_]
    sex_system: SexSystem = "XY"

    @classmethod
    def of(cls, sites: pd.DataFrame, people: pd.DataFrame, system: SexSystem, file: str, *, is_mapped: bool) -> Layout:
        """From the frames of a `Dataset`, which must be in order."""
        chromosomes = {}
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
        return cls(chromosomes, is_mapped and bool(chromosomes), males, system)

    @property
    def on_x(self) -> int:
        return len(self.chromosomes.get(X, ()))


def engine_names(sites: pd.DataFrame) -> pd.Series:
    """Each site's chromosome as the simulator knows it: the sex chromosome is X, and no autosome is."""
    kinds, names = pd.factorize(sites["chromosome"])
    return pd.Series(names.map(lambda name: X if name in ("X", "Z") else autosome_key(name)).take(kinds), sites.index)
