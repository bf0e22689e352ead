"""The tract-length profile of Mas-Sandoval et al. (2023): its four variants, and its bootstrap."""

import numpy as np
import pandas as pd

from pymethis.errors import PymethisError
from pymethis.evidence.cohort import design_of
from pymethis.evidence.tracts.tract_data import TractData
from pymethis.evidence.tracts.tract_statistics import BINS, length_bins, profile_names
from pymethis.streams import generator
from pymethis.tables.table import ReferenceTable
from pymethis.tables.table_reading import Table, read_table

_MOST_REPLICATES = 100_000


def profile_variant(statistics: pd.DataFrame, *, first_bin: bool, divided: bool) -> pd.DataFrame:
    """The profile's columns. Divided ones are renamed, so that they are never compared with another variant's."""
    profile = statistics.filter(regex=r"^(tracts|X)\.profile\.s\d+\.b" + r"(?!0)" * (not first_bin))
    if profile.columns.empty:
        raise PymethisError("There is no tract-length profile here. Simulate a table for tracts.")
    if not divided:
        return profile
    totals = profile.T.groupby(profile.columns.str.startswith("X")).transform("sum").T
    return (profile / totals).rename(columns=lambda name: name.replace("profile", f"profile{BINS - (not first_bin)}"))


def tract_profile(
    data: TractData, *, first_bin: bool = True, divided: bool = False, bootstrap: int = 0, seed: int = 1
) -> pd.DataFrame:
    """The mean number of tracts on a haplotype, by compartment, source and length: one row, or one a replicate.

    Args:
        data: The tracts.
        first_bin: Keep the tracts under 0.2 cM or Mb.
        divided: Divide the autosomes' counts by their sum, and X's by theirs.
        bootstrap: This many times, draw each haplotype's tracts of each source with replacement.
        seed: For the bootstrap.
    """
    if not 0 <= bootstrap <= _MOST_REPLICATES:
        raise PymethisError(f"bootstrap must be from 0 to {_MOST_REPLICATES:,}, not {bootstrap}.")
    tracts, random = data.design.seen(data.tracts), generator(seed, "profile")
    (chromosomes, haplotypes), sources, copies = tracts.owners(), len(tracts.sources), 2 * tracts.people
    kinds = (tracts.has_x & (chromosomes == len(tracts.lengths) - 1)) * sources + tracts.origins
    order = np.argsort(groups := kinds * copies + haplotypes, kind="stable")
    cells, groups = (kinds * BINS + length_bins(tracts.ends - tracts.starts))[order], groups[order]
    firsts, ends = groups.searchsorted(groups), groups.searchsorted(groups, "right")
    names = profile_names(sources, tracts.has_x)
    drawn = (cells[random.integers(firsts, ends)] for _ in range(bootstrap)) if bootstrap else [cells]
    counts = pd.DataFrame([np.bincount(some, minlength=len(names)) for some in drawn], columns=names)
    means = counts / np.where(counts.columns.str.startswith("X"), copies - tracts.males.sum(), copies)
    profile = profile_variant(means, first_bin=first_bin, divided=divided)
    profile.attrs["design"] = design_of(data, like_methis=False)
    return profile


def profile_table(table: Table, *, first_bin: bool = True, divided: bool = False) -> ReferenceTable:
    """The table with the statistics that `tract_profile` gives for the same arguments."""
    table = read_table(table)
    profile, observed = (
        profile_variant(frame, first_bin=first_bin, divided=divided)
        for frame in (table.frame, pd.DataFrame([table.origin.observed], dtype=float))
    )
    changes = {"observed": observed.iloc[0].to_dict(), "default_statistics": tuple(profile)}
    frame = table.frame.drop(columns=list(table.statistics)).join(profile)
    return ReferenceTable.described_by(table.origin.model_copy(update=changes), frame)
