"""Converts observed data, in any accepted form, to rows of statistics, and checks that they suit a table."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, cast, runtime_checkable

import numpy as np
import pandas as pd

from pymethis.errors import PymethisError
from pymethis.io.files import PathLike, require_file
from pymethis.tables.columns import as_numbers, load_columns
from pymethis.tables.declarations import StatisticSet
from pymethis.tables.table import ReferenceTable


@runtime_checkable
class ObservedData(Protocol):
    """Data from which a table's statistics can be computed, such as genotypes."""

    def statistics_for(self, table: ReferenceTable, *more: Any) -> pd.Series:
        """The statistics of these data, and of any `more` kinds of data on the same people."""


type Observed = ObservedData | Sequence[ObservedData] | pd.DataFrame | pd.Series | Mapping[str, float] | PathLike | None

_STANDARD_DEVIATIONS_TO_REFUSE = 8
_STANDARD_DEVIATIONS_OF_ROUNDING = 0.05
_ROWS_TO_JUDGE_BY = 30


def targets_for(table: ReferenceTable, observed: Observed) -> pd.DataFrame:
    """A row for each observed data set, with a column for each of the table's statistics that the data provide."""
    if observed is None:
        if table.provenance is None or not table.provenance.has_observed:
            raise PymethisError("This table does not record the observed statistics. Give them as `observed`.")
        return pd.DataFrame([table.provenance.observed], dtype=float)
    first, *more = observed if isinstance(observed, tuple | list) and observed else [observed]
    if isinstance(first, ObservedData):
        return targets_for(table, first.statistics_for(table, *more))
    where, design = "The observed statistics", getattr(observed, "attrs", {}).get("design")
    if isinstance(observed, pd.Series | Mapping):
        frame = pd.DataFrame([dict(observed)])
    elif isinstance(observed, pd.DataFrame):
        frame = observed
    elif isinstance(observed, np.ndarray | list | tuple):
        raise PymethisError("Statistics are matched by name, so give the observed ones as a dict, a Series or a frame.")
    else:
        where = str(path := require_file(cast(PathLike, observed), "file of observed statistics"))
        frame = load_columns(path)[0]

    spellings = {name.casefold(): name for name in table.statistics}
    frame = frame.rename(
        columns=lambda name: name if name in table.statistics else spellings.get(str(name).casefold(), name)
    )
    frame = frame.loc[:, frame.columns.isin(table.statistics)]
    if frame.columns.has_duplicates or len(frame) == 0:
        raise PymethisError(f"{where} must have one column for each statistic, and at least one row.")
    frame = as_numbers(frame, where)
    if table.provenance is not None and design is not None:
        _check_design(table, design)
    elif table.provenance is not None:
        _check_sources(table, frame)
    if table.truncation:
        _check_own(table, frame)
    return frame.reset_index(drop=True) if frame.index.name == "line" else frame


def target_for(table: ReferenceTable, observed: Observed) -> pd.DataFrame:
    """As `targets_for`, but refuses more than one row."""
    targets = targets_for(table, observed)
    if len(targets) > 1:
        raise PymethisError(f"This takes one row of observed statistics, not {len(targets)}. Give them one at a time.")
    return targets


def _check_design(table: ReferenceTable, design: dict[str, Any]) -> None:
    """Refuse data whose design (sample sizes, loci, sources and so on) is not the one that the table simulated."""
    ours = table.origin.data
    if design["outline"] != ours.outline:
        raise PymethisError(
            f"The table was simulated for {ours.outline}, and the data have {design['outline']}. Simulate one for them."
        )
    if table.origin.has_observed and ours.design_fingerprint != design["fingerprint"]:
        raise PymethisError(
            "The table was simulated for other data: other source genotypes, missing calls, chromosomes, sexes or "
            "settings of reading. Simulate one for these data."
        )
    if table.origin.like_methis != design["like_methis"]:
        raise PymethisError(
            f"The table has like_methis={table.origin.like_methis}. Summarise the data with the same setting."
        )


def _check_own(table: ReferenceTable, frame: pd.DataFrame) -> None:
    """Refuse other data than a truncated table was made for, since the histories that suit them may be left out."""
    recorded, spreads = pd.Series(table.origin.observed, dtype=float), table.frame[frame.columns].std()
    if ((frame - recorded[frame.columns]).abs() > _STANDARD_DEVIATIONS_OF_ROUNDING * spreads + 1e-9).any(axis=None):
        raise PymethisError(
            "This table holds only histories near the data that it was made for, so it cannot judge other data. "
            "Make one from the whole prior, with `pymethis simulate` or `pymethis run --whole-prior`."
        )


def _check_sources(table: ReferenceTable, frame: pd.DataFrame) -> None:
    """Refuse statistics whose values for the source samples match neither the table's data nor its simulations.

    This replaces `_check_design` for plain rows of numbers, which do not record their design.
    """
    names = [name for name in table.statistics_in(StatisticSet.SOURCES) if name in frame]
    if len(table) < _ROWS_TO_JUDGE_BY:
        return
    recorded, simulated = pd.Series(table.origin.observed, dtype=float)[names], table.frame[names]
    is_real = np.isclose(frame[names], recorded, rtol=1e-3)
    is_far = (frame[names] - simulated.mean()).abs() > _STANDARD_DEVIATIONS_TO_REFUSE * simulated.std()
    if (misfits := (is_far & ~is_real).any()).any():
        raise PymethisError(
            f"The observed {misfits.idxmax()} shows other source samples or loci than the table was simulated for. "
            "Simulate a table for these data."
        )
