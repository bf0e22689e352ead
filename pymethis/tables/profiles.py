"""A table with only one variant of the tract-length profile."""

import pandas as pd

from pymethis.statistics.profiles import profile_variant
from pymethis.tables.reading import Table, read_table
from pymethis.tables.table import ReferenceTable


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
