"""Picks the statistics and rows that can serve. Both engines get only what passes here."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from pymethis.errors import PymethisError, PymethisWarning
from pymethis.tables.table import ReferenceTable
from pymethis.validation import list_some, suggest

Statistics = str | Sequence[str] | None


def statistic_names(wanted: Statistics, available: Sequence[str], default: Sequence[str]) -> list[str]:
    """Resolve "paper" (the default), "all" or a list of names."""
    if wanted is None or wanted == "paper":
        return list(default)
    if wanted == "all":
        return list(available)
    names = [wanted] if isinstance(wanted, str) else list(dict.fromkeys(wanted))
    for name in names:
        if name not in available:
            raise PymethisError(f"Unknown statistic {name!r}. {suggest(name, ['paper', 'all', *available])}")
    return names


def usable(
    table: ReferenceTable, rows: pd.DataFrame, target: pd.Series | None, wanted: Statistics
) -> tuple[pd.DataFrame, list[str]]:
    """The rows whose statistics are all finite, and the statistics that vary and were observed."""
    names = statistic_names(wanted, table.statistics, table.provenance.default_statistics)
    if target is not None:
        if absent := [name for name in names if name not in target]:
            raise PymethisError(
                f"The observed statistics lack {list_some(absent)}. Add them, or set `statistics`."
            )
        names = _without(names, ~np.isfinite(target[names]), "are undefined in the data")
    finite = np.isfinite(rows[names])
    names = _without(
        names, ~(rows[names].where(finite).max() > rows[names].where(finite).min()), "do not vary"
    )
    if not names:
        raise PymethisError(
            "No statistic is left to compare. Use more SNPs, more simulations or other statistics."
        )
    complete = finite[names].all(axis=1)
    if not complete.all():
        undefined = [name for name in names if not finite[name].all()]
        _warn(
            f"{(~complete).sum():,} of {len(rows):,} simulations are left out: {list_some(undefined)} undefined."
        )
    return rows[complete], names


def _without(names: list[str], is_flawed: pd.Series, flaw: str) -> list[str]:
    if is_flawed.any():
        _warn(f"Statistics that {flaw} are left out: {list_some(is_flawed.index[is_flawed])}.")
    return [name for name in names if not is_flawed[name]]


def _warn(message: str) -> None:
    warnings.warn(message, PymethisWarning, stacklevel=4)
