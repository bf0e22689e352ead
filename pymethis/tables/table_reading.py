"""Opens a reference table: one of ours, or anyone's columns of parameters and statistics."""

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
_STATISTICS_OF_PAPER = 25  # a table with fewer of them has other statistics that matter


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
        parameters: The parameters' columns, each with its prior or its (low, high) bounds if given as a mapping.
            Without bounds, the range in the table stands for them. (0, inf) is a log scale, (-inf, inf) none.
        statistics: The statistics' columns. If only one of the two is given, the other is the remaining columns.
            With neither, columns with MetHis's names are the statistics; if there are none, all columns are.
        scenario_column: The column of scenario names, if it is not called "scenario".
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
    if column is None:
        return pd.Categorical([_ONLY_SCENARIO] * len(frame))
    if (blank := frame[column].isna() | (frame[column] == "")).any():
        raise PymethisError(f"{where}, {frame.index.name or 'row'} {blank.idxmax()}: {column} is empty. Fill it in.")
    labels = pd.Categorical(frame[column].astype(str))
    if len(alike := labels.categories[labels.categories.str.casefold().duplicated(keep=False)]):
        raise PymethisError(f"{where} has the scenarios {' and '.join(alike)}. Spell them alike, or further apart.")
    return labels


def _parameter(values: pd.Series, given: Bounds, where: str) -> Parameter:
    whole = bool((values % 1 == 0).all())
    if isinstance(given, Prior):
        low, high, whole = given.low, given.high, isinstance(given, Integer)
    elif given is None:
        gap = 0 if whole else (values.max() - values.min()) / (len(values) - 1)  # what a sample leaves of a range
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
