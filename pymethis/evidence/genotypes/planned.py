"""A stand-in for observed data, for simulating before there are any."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from pymethis.errors import PymethisError
from pymethis.evidence.genotypes.dataset import Dataset, nameless_sites
from pymethis.evidence.genotypes.markers import FEWEST_LOCI, Genotypes, most_loci
from pymethis.evidence.genotypes.microsatellites.microsatellite_sample import MicrosatelliteSample
from pymethis.evidence.genotypes.snps.snp_sample import SnpSample
from pymethis.evidence.genotypes.sources.reservoir import Reservoir
from pymethis.evidence.losses import Losses
from pymethis.evidence.people import FEWEST_PEOPLE, MAX_PEOPLE


def blank_sample(reservoir: Reservoir, sizes: tuple[int, ...], loci: int) -> Genotypes:
    """A sample without variation or gaps, which says only how large simulated ones are to be."""
    if min(sizes) < FEWEST_PEOPLE or sum(sizes) > MAX_PEOPLE:
        raise PymethisError(
            f"Each sample needs at least {FEWEST_PEOPLE} people, and all together at most {MAX_PEOPLE:,}."
        )
    if not FEWEST_LOCI <= loci <= (most := most_loci(reservoir.markers, sum(sizes))):
        raise PymethisError(f"The number of loci must be from {FEWEST_LOCI} to {most:,}, not {loci:,}.")
    if reservoir.markers == "snps":
        return SnpSample.empty(sizes, loci)
    return MicrosatelliteSample(np.ones((sum(sizes), loci, 2), np.int16), sizes, np.ones(loci, np.int64))


def planned_data(reservoir: Reservoir, *, people: Mapping[str, int], loci: int | None = None) -> Dataset:
    """A design to give as `like`, with the same `reservoir`, when there are no observed genotypes.

    Args:
        reservoir: The sources.
        people: How many are sampled from each source, and from the admixed population under any other name.
        loci: How many are genotyped; by default, all the reservoir's.
    """
    others = [name for name in people if name not in reservoir.sources]
    if len(others) != 1 or len(people) != len(reservoir.sources) + 1:
        raise PymethisError(f"`people` must name {', '.join(reservoir.sources)} and one admixed population.")
    groups = [*reservoir.sources, *others]
    sample = blank_sample(reservoir, tuple(people[group] for group in groups), reservoir.loci if loci is None else loci)
    everyone = pd.DataFrame(dict.fromkeys(("name", "population", "group"), np.repeat(groups, sample.sizes)))
    sites = nameless_sites(sample.loci)
    return Dataset(
        sample, {group: (group,) for group in groups}, everyone, sites, "A planned design", Losses(), is_planned=True
    )
