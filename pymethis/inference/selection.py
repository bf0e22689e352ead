"""Selects the rows, statistics and classes of a table that inference can use, in the same way for both engines."""

import fnmatch
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from pymethis.errors import PymethisError, list_some, suggest, warn
from pymethis.inference.estimator import Simulations
from pymethis.inference.problems import Labels
from pymethis.tables.declarations import StatisticSet
from pymethis.tables.table import ReferenceTable

type Statistics = str | Sequence[str] | None
type Scenarios = str | Sequence[str] | Mapping[str, Sequence[str]] | None

FEWEST_ROWS = 10
_MOST_CLASSES = 200
_LARGEST = 1e100  # beyond it, sums of squares overflow


def resolve_statistics(table: ReferenceTable, wanted: Statistics) -> list[str]:
    """Expand `wanted` into names of statistics. It may mix names, patterns with *, the table's sets and "all"."""
    names: list[str] = []
    for name in [wanted] if isinstance(wanted, str) else [StatisticSet.DEFAULT] if wanted is None else wanted:
        if not isinstance(name, str):
            raise PymethisError("Here `statistics` selects columns by name. Give your functions to `simulate`.")
        pattern = "*" if name == "all" else name
        found = (
            [name] if name in table.declared else table.statistics_in(name) or fnmatch.filter(table.declared, pattern)
        )
        if not found:
            sets = sorted({own for known in table.declared.values() for own in known.sets})
            raise PymethisError(f"Unknown statistic {name!r}. {suggest(name, ['all', *sets, *table.declared])}")
        names += found
    return list(dict.fromkeys(names))


def for_distances(statistics: Statistics) -> Statistics:
    """Default to the small set of statistics meant for distances: with many, every simulation seems equally far."""
    return StatisticSet.DISTANCES.value if statistics is None else statistics


def usable(
    table: ReferenceTable, rows: pd.DataFrame, targets: pd.DataFrame | None, wanted: Statistics
) -> tuple[pd.DataFrame, list[str]]:
    """The rows whose statistics are all finite, and the names of the statistics that vary and were observed."""
    names = resolve_statistics(table, wanted)
    if targets is not None:
        if absent := [name for name in names if name not in targets]:
            remedy = "Add them, or say which columns of the table are `statistics` and which are `parameters`."
            if absent[0] in table.statistics_in(StatisticSet.USER):
                remedy = "Give `summarize(data, statistics=[...])`, with your functions, as the observed statistics."
            raise PymethisError(f"The observed statistics lack {list_some(absent)}. {remedy}")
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
    may_be_constant = set(table.statistics_in(StatisticSet.EXTENDED))  # these are dropped without a warning
    names = [name for name in names if not (is_constant[name] and name in may_be_constant)]
    names = _without(names, is_constant[names], "do not vary")
    if not names:
        raise PymethisError("No statistic is left to compare. Use more loci, more simulations or other statistics.")
    return rows, names


def simulations_of(
    table: ReferenceTable,
    scenario: str | None,
    target: pd.DataFrame | None,
    statistics: Statistics,
    seed: int,
    workers: int | None,
) -> Simulations:
    """One scenario's usable simulations, for an estimator."""
    scenario = table.sole_scenario() if scenario is None else scenario
    if not (priors := table.parameters(scenario)):
        raise PymethisError(f"{scenario} has nothing to estimate: its values are fixed, or no `parameters` were named.")
    rows = table.rows(scenario)
    if not (known := np.isfinite(rows[list(priors)]).all(axis=1)).all():
        warn(f"{(~known).sum():,} of {len(rows):,} simulations are left out: a parameter is missing.")
    rows, names = usable(table, rows if known.all() else rows[known], target, statistics)
    values = np.require(rows[names].to_numpy(), float, ["F", "W"])
    return Simulations(scenario, values, tuple(names), rows[list(priors)], priors, seed, workers, table.prior(scenario))


def rows_of(table: ReferenceTable, scenarios: str | Sequence[str] | None) -> pd.DataFrame:
    """The rows of some scenarios, or of all."""
    if scenarios is None:
        return table.frame
    names = [scenarios] if isinstance(scenarios, str) else list(scenarios)
    for name in names:
        table.parameters(name)  # refuses an unknown scenario
    is_wanted = table.frame["scenario"].isin(names)
    return table.frame if is_wanted.all() else table.frame[is_wanted]


class Classes(NamedTuple):
    """The classes to choose among, each a scenario or a group of scenarios, with their simulations.

    Attributes:
        rows: The usable rows of the table.
        statistics: The names of the statistics to use.
        names: The classes' names.
        labels: Each row's class, as an index into `names`.
    """

    rows: pd.DataFrame
    statistics: list[str]
    names: pd.Index
    labels: Labels

    def confusion(self, true: Labels, chosen: Labels) -> pd.DataFrame:
        """Count the simulations by their true class (rows) and their chosen one (columns)."""
        count = len(self.names)
        cells = np.bincount(true * count + chosen, minlength=count**2).reshape(count, count)
        return pd.DataFrame(cells, self.names, self.names.rename("chosen"))


def classes_of(
    table: ReferenceTable, scenarios: Scenarios, targets: pd.DataFrame | None, wanted: Statistics
) -> Classes:
    """Label the usable rows by scenario, or by named group of scenarios, and check that each class has enough."""
    if not isinstance(scenarios, Mapping):
        listed = [scenarios] if isinstance(scenarios, str) else scenarios or _plausible(table)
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


def _plausible(table: ReferenceTable) -> list[str]:
    """The table's scenarios, but for those of which truncation left next to nothing."""
    counts = table.frame["scenario"].value_counts()
    return [name for name in table.scenarios if not table.truncation or counts.get(name, 0) >= FEWEST_ROWS]


def _without(names: list[str], is_flawed: pd.Series, flaw: str) -> list[str]:
    """Drop the flawed statistics, with a warning in which `flaw` completes "Statistics that ..."."""
    if is_flawed.any():
        warn(f"Statistics that {flaw} are left out: {list_some(is_flawed.index[is_flawed])}.")
    return [name for name in names if not is_flawed[name]]
