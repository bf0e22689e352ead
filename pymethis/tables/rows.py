"""The rows of a table while it is being made, in whatever order they come."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.tables.provenance import Provenance
from pymethis.tables.table import ReferenceTable

type Numbers = NDArray[np.int64]


class Batch(NamedTuple):
    """Some rows of a scenario: their numbers, and their parameters followed by their statistics."""

    scenario: str
    numbers: Numbers
    values: NDArray[np.float64]


class RowSet:
    """A row may come twice, since it is the same wherever it was made."""

    def __init__(self, provenance: Provenance) -> None:
        self.provenance = provenance
        self._batches: dict[str, list[Batch]] = {name: [] for name in provenance.scenarios}

    def add(self, batch: Batch) -> None:
        self._batches[batch.scenario].append(batch)

    def add_table(self, table: ReferenceTable, *, only: Numbers | None = None) -> None:
        """Take the rows of this set's scenarios, or `only` those with these numbers."""
        for name, frame in table.frame.groupby("scenario", observed=True):
            if name in self._batches:
                frame = frame if only is None else frame[frame["row"].isin(only)]
                self.add(Batch(name, frame["row"].to_numpy(np.int64), frame[self._columns(name)].to_numpy(float)))

    def numbers(self, scenario: str) -> Numbers:
        return np.unique(np.concatenate([np.empty(0, np.int64), *(batch.numbers for batch in self._batches[scenario])]))

    def lacking(self, scenario: str, wanted: Numbers) -> Numbers:
        return np.setdiff1d(wanted, self.numbers(scenario), assume_unique=True)

    def table(self, *, below: int | None = None) -> ReferenceTable:
        """The rows in order, or those numbered `below` a limit."""
        parameters = dict.fromkeys(name for names in self.provenance.parameters.values() for name in names)
        columns = pd.Index([*parameters, *self.provenance.observed])
        numbers = [known if below is None else known[known < below] for known in map(self.numbers, self._batches)]
        counts = list(map(len, numbers))
        values = np.full((len(columns), sum(counts)), np.nan)
        for (name, batches), known, start in zip(self._batches.items(), numbers, np.cumsum([0, *counts]), strict=False):
            own_columns = columns.get_indexer(self._columns(name))
            for batch in batches:
                places = known.searchsorted(batch.numbers)
                values[np.ix_(own_columns, start + places[places < len(known)])] = batch.values[places < len(known)].T
        frame = pd.DataFrame(values.T, columns=columns, copy=False)
        frame.insert(
            0, "scenario", pd.Categorical.from_codes(np.repeat(np.arange(len(counts)), counts), list(self._batches))
        )
        frame.insert(1, "row", np.concatenate(numbers).astype(np.int32))
        return ReferenceTable.described_by(self.provenance, frame)

    def _columns(self, scenario: str) -> list[str]:
        return [*self.provenance.parameters[scenario], *self.provenance.observed]

    def __len__(self) -> int:
        return sum(len(self.numbers(name)) for name in self._batches)
