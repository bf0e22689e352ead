"""Where a dataset's SNPs lie on chromosomes, and which of them are on X."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.arrays import Values
from pymethis.data.chromosomes import bare_chromosomes
from pymethis.data.dataset import FEWEST_LOCI, Dataset
from pymethis.data.genetic_map import GeneticMap
from pymethis.data.genome import X
from pymethis.errors import PymethisError

# Without a map: one crossover for each pair of chromosomes, and more with length. It gives humans 3,480 cM, for 3,540.
_LEAST_CM, _CM_A_MEGABASE, _MOST_CM = 50, 0.85, 300
_MAP_REACH = 5_000_000  # farther out, the map is cut short or of another build
_SHORTEST_BASES, _LEAST_ASSEMBLED, _MOST_CHROMOSOMES = 5_000_000, 0.9, 500


@dataclass(frozen=True, eq=False)
class Layout:
    """What simulated SNPs share with the observed ones, beyond their number.

    Attributes:
        chromosomes: In the order of the sites, X last, each one's cM from its first. Empty if they are unlinked.
        is_mapped: Whether the cM were given, and not assumed.
        males: Who is male, of all the people. Without X, nobody counts as one.
    """

    chromosomes: Mapping[str, Values]
    is_mapped: bool
    males: NDArray[np.bool_]

    @classmethod
    def of(cls, data: Dataset) -> Layout:
        chromosomes = {}
        if "cM" in data.sites:
            names = bare_chromosomes(data.sites["chromosome"])
            by_name = data.sites["cM"].groupby(names, sort=False)
            chromosomes = {name: places.to_numpy() - places.iloc[0] for name, places in by_name}
            is_sorted = all((np.diff(cm, prepend=0) >= 0).all() and cm[-1] < np.inf for cm in chromosomes.values())
            if (
                not is_sorted
                or (np.diff(pd.factorize(names)[0]) < 0).any()
                or X in list(chromosomes)[:-1]
                or not chromosomes.keys() - {X}
            ):
                raise PymethisError(f"The sites of {data.file} need an autosome, and must be in order of cM, X last.")
        males = data.people["male"].to_numpy(bool) if X in chromosomes else np.zeros(len(data.people), bool)
        return cls(chromosomes, data.is_mapped and bool(chromosomes), males)

    @property
    def on_x(self) -> int:
        return len(self.chromosomes.get(X, ()))


def place_sites(data: Dataset, genetic_map: GeneticMap | None, rate: float | None) -> Dataset:
    """Give the sites a column `cM` and sort them, if the map, the rate or their positions allow it."""
    names, positions = bare_chromosomes(data.sites["chromosome"]), data.sites["position"]
    by_name, is_mapped = positions.groupby(names), genetic_map is not None or rate is not None
    firsts, spans = by_name.transform("min"), by_name.transform("max") - by_name.transform("min")
    if is_mapped and not spans.any():
        raise PymethisError(
            f"{data.file} gives no positions along chromosomes, so a map or a rate cannot place its loci."
        )
    if genetic_map is not None:
        places = by_name.transform(lambda own: genetic_map.centimorgans(own.name, own.to_numpy(), reach=_MAP_REACH))
        if (places.isna() | (places.groupby(names).transform("nunique") <= 1)).mean() > 0.5:
            raise PymethisError(
                f"Most SNPs of {data.file} are not on the map. Check its chromosomes' names, and its build."
            )
        how = "on the genetic map"
    elif rate is not None:
        places, how = 100 * rate * (positions - firsts), f"at {1e8 * rate:g} cM/Mb"
    elif (spans >= _SHORTEST_BASES).mean() >= _LEAST_ASSEMBLED and by_name.ngroups <= _MOST_CHROMOSOMES:
        places = (_LEAST_CM + _CM_A_MEGABASE * spans / 1e6).clip(upper=_MOST_CM) * (positions - firsts) / spans.clip(1)
        how = f"each taken as {_LEAST_CM} cM plus {_CM_A_MEGABASE} for each Mb (a `map` would allow more statistics)"
    else:
        return unlinked(data, "The positions do not show whole chromosomes, so SNPs were simulated as unlinked.")
    data = replace(data, sites=data.sites.assign(cM=places.astype(float)))
    data = data.without(
        "on a chromosome that the map lacks, or over 5 Mb beyond its ends", sites=np.flatnonzero(places.isna())
    )
    names = bare_chromosomes(data.sites["chromosome"])
    if (names != X).sum() < FEWEST_LOCI:
        raise PymethisError(f"{data.file} has too few SNPs on autosomes. X alone cannot serve.")
    order = np.lexsort((data.sites["position"], pd.factorize(names)[0], names == X))
    sample = data.sample.take(np.arange(len(data.people)), data.sample.sizes, order)
    check = f"SNPs were inherited along their chromosomes, {how}."
    sites = data.sites.iloc[order].reset_index(drop=True)
    return replace(data, sample=sample, sites=sites, is_mapped=is_mapped, checks=(*data.checks, check))


def unlinked(data: Dataset, why: str) -> Dataset:
    on_x = np.flatnonzero(bare_chromosomes(data.sites["chromosome"]) == X)
    return replace(data.without("on X, which needs linked inheritance", sites=on_x), checks=(*data.checks, why))
