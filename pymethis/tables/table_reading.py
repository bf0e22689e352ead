"""Opens a reference table: one that pymethis wrote, or any other columns of parameters and statistics."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from pymethis.errors import PymethisError, suggest
from pymethis.io.files import PathLike, require_file
from pymethis.model.priors import Integer, Parameter, Prior
from pymethis.tables.columns import Columns, DamagedTable, as_numbers, check_unstamped, holds_numbers, load_columns
from pymethis.tables.declarations import declare_by_spelling, is_known_name, usual_by_spelling
from pymethis.tables.provenance import FORMAT_VERSION, Provenance
from pymethis.tables.table import LIKE_METHIS_KEY, METADATA_KEY, ReferenceTable

type Table = ReferenceTable | pd.DataFrame | pa.Table | PathLike
type Bounds = Prior | tuple[float, float] | None

_ONLY_SCENARIO = "model"
# Another program's table defaults to pymethis's usual statistics if it has this many of them, and else to all its own.
_STATISTICS_OF_PAPER = 25


def read_table(
    source: Table,
    *,
    parameters: Mapping[str, Bounds] | Sequence[str] | None = None,
    statistics: Sequence[str] | None = None,
    scenario_column: str | None = None,
) -> ReferenceTable:
    """Open a reference table. One that pymethis wrote describes itself; the keywords describe any other.

    Args:
        source: An Arrow, Parquet or delimited text file, a pandas frame or an Arrow table.
        parameters: The names of the parameters' columns, or a mapping from each name to its prior or its (low, high)
            bounds. Bounds that are not given are estimated from the values in the table. Regressions use the logit
            scale for finite bounds, the log scale for (0, inf), and no transform for (-inf, inf).
        statistics: The names of the statistics' columns. If only this or `parameters` is given, the remaining numeric
            columns are the other. With neither, the statistics are the columns with MetHis's names, or all the
            columns if none has such a name.
        scenario_column: The column of scenario names, if it is not called "scenario".

    Example:
        >>> table.write("reference.arrow")
        >>> pm.read_table("reference.arrow").scenarios
        ('pulse', 'flow')
        >>> import pandas as pd
        >>> frame = pd.DataFrame({"rate": [0.5, 2.5, 7.5], "mean": [0.4, 2.9, 7.1]})
        >>> pm.read_table(frame, parameters={"rate": (0, 10)}).statistics
        ('mean',)
    """
    described = (parameters, statistics, scenario_column) != (None, None, None)
    if isinstance(source, ReferenceTable):
        if not described:
            return source
        source = source.frame
    where = "The table"
    if isinstance(source, pd.DataFrame):
        frame, metadata, is_verified = Columns(source, {})
    elif isinstance(source, pa.Table):
        frame, metadata, is_verified = Columns(source.to_pandas(), source.schema.metadata or {})
    else:
        where = str(path := require_file(source, "table"))
        frame, metadata, is_verified = load_columns(path)
    if METADATA_KEY in metadata and not described:
        own = _own_table(frame, metadata[METADATA_KEY], where)
        if not is_verified and "row" in frame:
            check_unstamped(frame, where)
        return own
    table = _foreign_table(frame.rename(columns=str), parameters, statistics, scenario_column, where)
    return replace(table, like_methis=LIKE_METHIS_KEY in metadata)


def _own_table(frame: pd.DataFrame, description: bytes, where: str) -> ReferenceTable:
    """A table that pymethis wrote. `description` is the JSON of its provenance."""
    try:
        recorded = json.loads(description)
        is_later = recorded["format_version"] > FORMAT_VERSION
        provenance = None if is_later else Provenance(**recorded)
    except (ValueError, KeyError, TypeError) as error:
        raise DamagedTable(where, f"its provenance cannot be read: {error}") from None
    if provenance is None:
        raise PymethisError(
            f"{where} has format version {recorded['format_version']}, and this pymethis reads up to "
            f"{FORMAT_VERSION}. Upgrade pymethis."
        )
    columns = ["scenario", *provenance.observed, *(name for known in provenance.parameters.values() for name in known)]
    if absent := [name for name in columns if name not in frame]:
        raise PymethisError(f"{where} has lost its column {absent[0]}. To use the rest, name its `parameters`.")
    return ReferenceTable.described_by(provenance, frame)


def _foreign_table(
    frame: pd.DataFrame,
    parameters: Mapping[str, Bounds] | Sequence[str] | None,
    statistics: Sequence[str] | None,
    scenario_column: str | None,
    where: str,
) -> ReferenceTable:
    """A table without provenance, whose columns are sorted into parameters and statistics as `read_table` describes."""
    if frame.columns.has_duplicates:
        raise PymethisError(
            f"{where} has two columns called {frame.columns[frame.columns.duplicated()][0]}. Rename one."
        )
    if frame.empty:
        raise PymethisError(f"{where} has no rows.")

    def column(name: str) -> str:
        alike = [name] if name in frame else [known for known in frame if known.casefold() == name.casefold()]
        if len(alike) != 1:
            raise PymethisError(f"{where} has no column {name!r}. {suggest(name, frame.columns)}")
        return alike[0]

    if scenario_column is not None or "scenario" in frame.columns.str.casefold():
        scenario_column = column(scenario_column or "scenario")
    labels = _labels(frame, scenario_column, where)
    others = [
        name for name in frame if name not in (scenario_column, "row", "Unnamed: 0") and holds_numbers(frame[name])
    ]
    bounds: dict[str, Bounds] = {}
    for name in [parameters] if isinstance(parameters, str) else parameters or ():
        bounds[column(name)] = parameters[name] if isinstance(parameters, Mapping) else None
    if statistics is not None:
        names = [column(name) for name in ([statistics] if isinstance(statistics, str) else statistics)]
    else:
        names = [name for name in others if is_known_name(name) and parameters is None]
        names = names or [name for name in others if name not in bounds]
    if parameters is None:
        bounds = {name: None for name in others if name not in names}
    if both := [name for name in names if name in bounds]:
        raise PymethisError(f"{both[0]} is given as a parameter and as a statistic. It can be only one.")

    numbers = as_numbers(frame[[*bounds, *names]], where)
    unknowns = {}
    for scenario in labels.categories:
        rows = numbers.loc[labels == scenario, list(bounds)]
        unknowns[scenario] = {
            name: _parameter(rows[name].dropna(), bounds[name], where) for name in rows if rows[name].nunique() > 1
        }
    usual = usual_by_spelling(names)
    default = usual if statistics is None and len(usual) >= _STATISTICS_OF_PAPER else names
    numbers = pd.concat([pd.DataFrame({"scenario": labels}), numbers.reset_index(drop=True)], axis=1)
    return ReferenceTable(numbers, declare_by_spelling(names, default), unknowns, None)


def _labels(frame: pd.DataFrame, column: str | None, where: str) -> pd.Categorical:
    """Each row's scenario. Without a `column` of names, all rows are of one scenario."""
    if column is None:
        return pd.Categorical([_ONLY_SCENARIO] * len(frame))
    if (blank := frame[column].isna() | (frame[column] == "")).any():
        raise PymethisError(f"{where}, {frame.index.name or 'row'} {blank.idxmax()}: {column} is empty. Fill it in.")
    labels = pd.Categorical(frame[column].astype(str))
    if len(alike := labels.categories[labels.categories.str.casefold().duplicated(keep=False)]):
        raise PymethisError(
            f"{where} has the scenarios {' and '.join(alike)}. Use one spelling, or names that differ beyond case."
        )
    return labels


def _parameter(values: pd.Series, given: Bounds, where: str) -> Parameter:
    """Describe a parameter from its `given` bounds, or else from its values, and check that the values lie within."""
    whole = bool((values % 1 == 0).all())
    if isinstance(given, Prior):
        low, high, whole = given.low, given.high, isinstance(given, Integer)
    elif given is None:
        # A uniform sample falls short of each bound by the mean spacing of its values, on average.
        gap = 0 if whole else (values.max() - values.min()) / (len(values) - 1)
        low, high = values.min() - gap, values.max() + gap
        low = max(low, 0) if values.min() >= 0 else low
    else:
        low, high = given
    if not (np.isfinite([low, high]).all() or (low, high) in [(0, math.inf), (-math.inf, math.inf)]):
        raise PymethisError(f"The bounds of {values.name} must both be finite, or be (0, inf) or (-inf, inf).")
    if (outside := ~values.between(low, high)).any():
        raise PymethisError(
            f"{where}, {values.index.name or 'row'} {outside.idxmax()}: {values.name} is {values[outside].iloc[0]:g}, "
            f"outside its bounds of {low:g} to {high:g}. Give the bounds of the prior that was simulated."
        )
    if not whole and not values.between(low, high, inclusive="neither").any():
        raise PymethisError(f"{values.name} only takes the values of its bounds. Code it as a whole number.")
    return Parameter(float(low), float(high), whole and high < math.inf, str(values.name))
