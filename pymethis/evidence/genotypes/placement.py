"""Gives a dataset's SNPs genetic positions along their chromosomes, as far as those are known."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from pymethis.errors import PymethisError
from pymethis.evidence.genotypes.dataset import Dataset
from pymethis.evidence.genotypes.genome import (
    GENOME_MORGANS,
    MAP_REACH,
    OFF_THE_MAP,
    SHORTEST_BASES,
    Genome,
    length_prior,
    nominal_lengths,
)
from pymethis.evidence.genotypes.markers import FEWEST_LOCI, engine_names
from pymethis.evidence.genotypes.sites import ON_SCAFFOLD, UNPLACED, are_unplaced
from pymethis.io.chromosomes import ZW_CHECK, X, bare_chromosome, each_distinct, is_scaffold

_CHROMOSOME_NAME = re.compile(r"\d{1,2}[A-Z]?|[IVXZ]+")
_LEAST_ASSEMBLED, _MOST_CHROMOSOMES = 0.9, 500
_CONTIG_CM, _MANY_CONTIGS = 5, 50  # a genome in pieces this short is linked mostly in ways that they do not show


def place_sites(data: Dataset, genome: Genome) -> Dataset:
    """Give the sites a column `cM` and sort them, if the map, the rate or their positions allow it.

    The map must name its chromosomes as `engine_names` does.
    """
    genetic_map, rate, is_mapped, morgans = genome.map, genome.rate, genome.is_mapped, None
    placed = _on_chromosomes(data, is_mapped=is_mapped)
    if placed is None and is_mapped:
        raise PymethisError(
            f"{data.file} gives most of its loci no position on a chromosome (0 and un stand for none), so a map or a "
            "rate cannot place them."
        )
    if placed is None:
        return _unplaced(data, genome.morgans or GENOME_MORGANS)
    data, names, positions = placed, engine_names(placed.sites), placed.sites["position"]
    by_name = positions.groupby(names)
    firsts, spans = by_name.transform("min"), by_name.transform("max") - by_name.transform("min")
    if genetic_map is not None:
        genetic_map.require_names_for(names.unique(), data.file)
        places = by_name.transform(lambda own: genetic_map.centimorgans(own.name, own.to_numpy(), reach=MAP_REACH))
        if (places.isna() | (places.groupby(names).transform("nunique") <= 1)).mean() > 0.5:
            raise PymethisError(
                f"Most SNPs of {data.file} are not on the map. Check its chromosomes' names, and its build."
            )
        how = "on the genetic map"
    elif rate is not None:
        places, how = 100 * rate * (positions - firsts), f"at {1e8 * rate:g} cM/Mb"
    else:
        morgans = length_prior(genome.morgans, names[names != X].nunique())
        places = nominal_lengths(spans) * (positions - firsts) / spans.clip(1)
        how = f"{_of_length(morgans)} (a `map` would allow more statistics)"
    contigs = places.groupby(names).max() - places.groupby(names).min()
    if is_mapped and len(contigs) >= _MANY_CONTIGS and names.map(contigs).median() < _CONTIG_CM:
        known = float(contigs.sum()) / 100
        return _unplaced(data, (max(known, GENOME_MORGANS[0]), max(known, GENOME_MORGANS[1])))
    data = replace(data, sites=data.sites.assign(cM=places.astype(float)))
    data = data.without(OFF_THE_MAP, sites=np.flatnonzero(places.isna()))
    if (~data.is_sex_linked).sum() < FEWEST_LOCI:
        raise PymethisError(f"{data.file} has too few SNPs on autosomes. The sex chromosome alone cannot serve.")
    order = np.lexsort((data.sites["position"], pd.factorize(engine_names(data.sites))[0], data.is_sex_linked))
    sample = data.sample.take(np.arange(len(data.people)), data.sample.sizes, order)
    checks = [f"SNPs were inherited along their chromosomes, {how}.", *[ZW_CHECK] * (data.sex_system == "ZW")]
    sites = data.sites.iloc[order].reset_index(drop=True)
    return replace(
        data, sample=sample, sites=sites, is_mapped=is_mapped, morgans=morgans, checks=(*data.checks, *checks)
    )


def _unplaced(data: Dataset, morgans: tuple[float, float]) -> Dataset:
    why = f"The positions do not show whole chromosomes, so SNPs were spread over assumed ones, {_of_length(morgans)}."
    return replace(unlinked(data, why), morgans=morgans)


def _of_length(morgans: tuple[float, float]) -> str:
    if morgans[0] == morgans[1]:
        return f"of {morgans[0]:.3g} Morgans in all"
    return (
        f"with a total length that each simulation drew from {morgans[0]:.3g} to {morgans[1]:.3g} Morgans (`morgans`)"
    )


def unlinked(data: Dataset, why: str) -> Dataset:
    """Drop the sex chromosome, which cannot be simulated without linkage, and add the sentence `why` to the checks."""
    reason = "on the sex chromosome, which needs linked inheritance"
    return replace(data.without(reason, sites=np.flatnonzero(data.is_sex_linked)), checks=(*data.checks, why))


def _on_chromosomes(data: Dataset, *, is_mapped: bool) -> Dataset | None:
    """Drop the sites that lie on no assembled chromosome, or return None if that would drop too many."""
    chromosomes, positions = data.sites["chromosome"], data.sites["position"]
    is_unplaced, on_scaffold = are_unplaced(data.sites), each_distinct(chromosomes, is_scaffold)
    on_scaffold &= on_scaffold.mean() < 0.5  # a draft genome has only scaffolds, so keep them
    by_name = positions.mask(is_unplaced).groupby(chromosomes)
    spans = (by_name.transform("max") - by_name.transform("min")).to_numpy()
    if is_unplaced.mean() > 0.5 or not np.nanmax(spans):
        return None
    if not is_mapped:
        is_long, is_placed = spans >= SHORTEST_BASES, ~(is_unplaced | on_scaffold)
        is_named = each_distinct(chromosomes, lambda name: bool(_CHROMOSOME_NAME.fullmatch(bare_chromosome(name))))
        on_scaffold |= ~(is_long | is_named)
        count = chromosomes[~(is_unplaced | on_scaffold)].nunique()
        if is_long[is_placed].sum() < _LEAST_ASSEMBLED * max(is_placed.sum(), 1) or count > _MOST_CHROMOSOMES:
            return None
    data = data.without(UNPLACED, sites=np.flatnonzero(is_unplaced))
    return data.without(ON_SCAFFOLD, sites=np.flatnonzero(on_scaffold[~is_unplaced]))
