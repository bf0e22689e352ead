"""Picks the statistics and rows that can serve. Both engines get only what passes here."""

import fnmatch
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pymethis.errors import PymethisError, list_some, suggest, warn
from pymethis.evidence.genotypes.statistics.methis_columns import is_beyond_methis, is_of_paper
from pymethis.inference.methods import SETTINGS_OF, Method
from pymethis.inference.problems import Labels
from pymethis.tables.table import ReferenceTable

type Statistics = str | Sequence[str] | None
type Scenarios = str | Sequence[str] | Mapping[str, Sequence[str]] | None

FEWEST_ROWS = 10
MANY_STATISTICS = 100
_MOST_CLASSES = 200
_LARGEST = 1e100  # beyond it, sums of squares overflow


def resolve_statistics(wanted: Statistics, available: Sequence[str], default: Sequence[str]) -> list[str]:
    """Resolve names, patterns with *, and the sets "default", "paper" and "all"."""
    sets = {"default": default, "paper": list(filter(is_of_paper, default)), "all": available}
    names: list[str] = []
    for name in [wanted] if isinstance(wanted, str) else ["default"] if wanted is None else wanted:
        if not (found := [name] if name in available else sets.get(name) or fnmatch.filter(available, name)):
            raise PymethisError(f"Unknown statistic {name!r}. {suggest(name, [*sets, *available])}")
        names += found
    return list(dict.fromkeys(names))


def settle_method(
    table: ReferenceTable, statistics: Statistics, engine: str, settings: Mapping[str, Any], usual: str
) -> tuple[Method, Statistics]:
    """Many statistics call for deep networks. A method that compares distances gets the paper's by default.

    abc's networks already give too narrow intervals on MetHis's statistics and a few more; forests cope longer.
    """
    names = resolve_statistics(statistics, table.statistics, table.default_statistics)
    are_many = len(names) > MANY_STATISTICS or (usual != "forest" and any(map(is_beyond_methis, names)))
    suits = {name for name in ("deep", usual) if settings.keys() <= SETTINGS_OF[name]}
    is_deep = "deep" in suits and engine != "r" and (are_many or usual not in suits)
    method = Method(**{"method": "deep" if is_deep else usual, **settings})
    if method.method == "deep" and engine == "r":
        raise PymethisError("The method deep has no counterpart in R. Choose another method, or another engine.")
    return method, statistics if method.method in ("deep", "forest") else for_distances(statistics)


def for_distances(statistics: Statistics) -> Statistics:
    """Many statistics make every simulation seem equally far."""
    return "paper" if statistics is None else statistics


def usable(
    table: ReferenceTable, rows: pd.DataFrame, targets: pd.DataFrame | None, wanted: Statistics
) -> tuple[pd.DataFrame, list[str]]:
    """The rows whose statistics are all finite, and the statistics that vary and were observed."""
    names = resolve_statistics(wanted, table.statistics, table.default_statistics)
    if targets is not None:
        if absent := [name for name in names if name not in targets]:
            raise PymethisError(
                f"The observed statistics lack {list_some(absent)}. Add them, or say which columns of the table are "
                "`statistics` and which are `parameters`."
            )
        names = _without(names, ~(targets[names].abs() < _LARGEST).all(), "are undefined in the data")
    finite = pd.DataFrame({name: np.abs(rows[name].to_numpy(float)) < _LARGEST for name in names}, rows.index)
    names = _without(names, ~finite.any(), "are undefined in every simulation")
    complete = finite[names].all(axis=1)
    if not complete.all():
        undefined = list_some(name for name in names if not finite[name].all())
        warn(f"{(~complete).sum():,} of {len(rows):,} simulations are left out: {undefined} undefined.")
        rows = rows[complete]
    if len(rows) < FEWEST_ROWS:
        raise PymethisError(
            f"{len(rows)} simulations are usable, and at least {FEWEST_ROWS} are needed. Simulate more."
        )
    is_constant = pd.Series({name: np.ptp(rows[name].to_numpy()) == 0 for name in names}, dtype=bool)
    names = [name for name in names if not (is_constant[name] and is_beyond_methis(name))]  # such as an empty bin
    names = _without(names, is_constant[names], "do not vary")
    if not names:
        raise PymethisError("No statistic is left to compare. Use more loci, more simulations or other statistics.")
    return rows, names


def rows_of(table: ReferenceTable, scenarios: str | Sequence[str] | None) -> pd.DataFrame:
    """The rows of some scenarios, or of all."""
    if scenarios is None:
        return table.frame
    names = [scenarios] if isinstance(scenarios, str) else list(scenarios)
    for name in names:
        table.parameters(name)
    is_wanted = table.frame["scenario"].isin(names)
    return table.frame if is_wanted.all() else table.frame[is_wanted]


class Classes(NamedTuple):
    """Usable `rows`, the `statistics` to use, the classes' `names` and each row's class."""

    rows: pd.DataFrame
    statistics: list[str]
    names: pd.Index
    labels: Labels

    def confusion(self, true: Labels, chosen: Labels) -> pd.DataFrame:
        count = len(self.names)
        cells = np.bincount(true * count + chosen, minlength=count**2).reshape(count, count)
        return pd.DataFrame(cells, self.names, self.names.rename("chosen"))


def classes_of(
    table: ReferenceTable, scenarios: Scenarios, targets: pd.DataFrame | None, wanted: Statistics
) -> Classes:
    """The scenarios, or named groups of them, to tell apart."""
    if not isinstance(scenarios, Mapping):
        listed = [scenarios] if isinstance(scenarios, str) else scenarios or table.scenarios
        scenarios = {name: [name] for name in listed}
    if not 2 <= len(scenarios) <= _MOST_CLASSES:
        raise PymethisError(
            f"A choice needs from 2 to {_MOST_CLASSES} scenarios or groups, not {len(scenarios)}. Check the table's "
            "scenario column; for one scenario, use `estimate`."
        )
    label_of: dict[str, int] = {}
    for label, members in enumerate(scenarios.values()):
        for name in [members] if isinstance(members, str) else members:
            if label_of.setdefault(name, label) != label:
                raise PymethisError(f"{name} is in two groups. Keep it in one.")
    rows, statistics = usable(table, rows_of(table, list(label_of)), targets, wanted)
    names, labels = pd.Index(scenarios, name="scenario"), rows["scenario"].map(label_of).to_numpy(np.intp)
    counts = np.bincount(labels, minlength=len(names))
    if counts.min() < FEWEST_ROWS:
        raise PymethisError(
            f"{names[counts.argmin()]} has {counts.min()} usable simulations, and a choice needs at least "
            f"{FEWEST_ROWS}. Simulate more; thousands are usual."
        )
    return Classes(rows, statistics, names, labels)


def _without(names: list[str], is_flawed: pd.Series, flaw: str) -> list[str]:
    if is_flawed.any():
        warn(f"Statistics that {flaw} are left out: {list_some(is_flawed.index[is_flawed])}.")
    return [name for name in names if not is_flawed[name]]
