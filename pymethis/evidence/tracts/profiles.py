"""The tract-length profile of Mas-Sandoval et al. (2023): its four variants, and its bootstrap."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.errors import PymethisError
from pymethis.evidence.cohort import as_cohort
from pymethis.evidence.tracts.tract_data import TractData
from pymethis.evidence.tracts.tract_statistics import BINS, length_bins, profile_columns
from pymethis.streams import generator
from pymethis.tables.declarations import Statistic, StatisticSet
from pymethis.tables.provenance import Provenance
from pymethis.tables.table import ReferenceTable
from pymethis.tables.table_reading import Table, read_table

_MOST_REPLICATES = 100_000


def profile_variant(
    statistics: pd.DataFrame, declared: Iterable[Statistic], *, first_bin: bool, divided: bool
) -> tuple[pd.DataFrame, list[Statistic]]:
    """Select the columns of one variant of the profile from `statistics`, and return them with their declarations.

    Divided columns get new names, so that they cannot be compared with counts or with the other divided variant.
    """
    bins = [known for known in declared if StatisticSet.PROFILE in known.sets]
    bins = [known for known in bins if first_bin or StatisticSet.FIRST_BIN not in known.sets]
    if not bins:
        raise PymethisError("There is no tract-length profile here. Simulate a table for tracts.")
    profile = statistics[[known.name for known in bins]]
    if not divided:
        return profile, bins
    totals = profile.T.groupby(_are_sex_linked(bins)).transform("sum").T
    variant = f"profile{BINS - (not first_bin)}"
    bins = [Statistic(b.name.replace("profile", variant), f"{b.meaning}, as a share of all", b.sets) for b in bins]
    return (profile / totals).set_axis([known.name for known in bins], axis=1), bins


def _are_sex_linked(bins: Iterable[Statistic]) -> NDArray[np.bool_]:
    return np.array([StatisticSet.X_PROFILE in known.sets for known in bins])


def tract_profile(
    data: TractData, *, first_bin: bool = True, divided: bool = False, bootstrap: int = 0, seed: int = 1
) -> pd.DataFrame:
    """Count the mean number of tracts on a haplotype by source and length, on the autosomes and on X.

    Args:
        data: The tracts.
        first_bin: Keep the bin of tracts under 0.2 cM or Mb.
        divided: Divide the autosomes' counts by their sum, and X's counts by theirs.
        bootstrap: The number of replicates, each of which resamples every haplotype's tracts of each source with
            replacement. With 0, the default, the tracts are counted as they are.
        seed: Seeds the bootstrap.

    Returns:
        A column for each of the 22 length bins of each source, and one row, or a row for each replicate.

    Example:
        >>> pm.tract_profile(tracts).shape
        (1, 44)
        >>> pm.tract_profile(tracts, first_bin=False, bootstrap=5).shape
        (5, 42)
    """
    if not 0 <= bootstrap <= _MOST_REPLICATES:
        raise PymethisError(f"bootstrap must be from 0 to {_MOST_REPLICATES:,}, not {bootstrap}.")
    tracts, random = data.design.seen(data.tracts), generator(seed, "profile")
    (chromosomes, haplotypes), sources, copies = tracts.owners(), len(tracts.sources), 2 * tracts.people
    kinds = (tracts.has_x & (chromosomes == len(tracts.lengths) - 1)) * sources + tracts.origins
    order = np.argsort(groups := kinds * copies + haplotypes, kind="stable")
    cells, groups = (kinds * BINS + length_bins(tracts.ends - tracts.starts))[order], groups[order]
    firsts, ends = groups.searchsorted(groups), groups.searchsorted(groups, "right")
    bins = profile_columns(data.sources, tracts.has_x)
    names = [known.name for known in bins]
    drawn = (cells[random.integers(firsts, ends)] for _ in range(bootstrap)) if bootstrap else [cells]
    counts = pd.DataFrame([np.bincount(some, minlength=len(names)) for some in drawn], columns=names)
    means = counts / np.where(_are_sex_linked(bins), copies - tracts.males.sum(), copies)
    profile = profile_variant(means, bins, first_bin=first_bin, divided=divided)[0]
    profile.attrs["design"] = as_cohort(data).design_attributes(like_methis=False)
    return profile


def profile_table(table: Table, *, first_bin: bool = True, divided: bool = False) -> ReferenceTable:
    """Make a reference table whose only statistics are those that `tract_profile` gives for the same arguments.

    Args:
        table: A table that was simulated for tracts, or its file.
        first_bin, divided: As in `tract_profile`.

    Example:
        >>> simulated = pm.simulate(pulse, like=tracts, simulations=20, seed=1)
        >>> len(pm.profile_table(simulated, first_bin=False).statistics)
        42
    """
    table = read_table(table)
    (profile, bins), (observed, _) = (
        profile_variant(frame, table.declared.values(), first_bin=first_bin, divided=divided)
        for frame in (table.frame, pd.DataFrame([table.origin.observed], dtype=float))
    )
    changes = Provenance.fields_for(dict(zip(bins, observed.iloc[0], strict=True))) | {"user_statistics": ()}
    frame = table.frame.drop(columns=list(table.statistics)).join(profile)
    return ReferenceTable.described_by(table.origin.model_copy(update=changes), frame)
