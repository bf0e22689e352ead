"""Saves a table's rows as they are made, so that an interrupted job can resume; and splits and merges shards.

Until the table is complete, its rows are in TABLE.parts/, as small tables with the same provenance. Each file is
written atomically, and the table itself is replaced only at the end.
"""

import os
import re
import shutil
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.errors import PymethisError, list_some
from pymethis.io.files import OVERWRITE_REMEDY, PathLike, check_writable
from pymethis.io.outputs import Resumable, exclusively
from pymethis.progress import say
from pymethis.tables.columns import DamagedTable
from pymethis.tables.provenance import Provenance
from pymethis.tables.table import ReferenceTable
from pymethis.tables.table_reading import read_table

# The time between saves is a tenth of the time spent so far, within these limits.
_SHORTEST_SECONDS, _LONGEST_SECONDS = 1, 120

type Numbers = NDArray[np.int64]

type Shard = tuple[int, int] | None


@contextmanager
def saving(out: PathLike | None, rows: RowSet, *, overwrite: bool) -> Iterator[Callable[[Batch], None]]:
    """Load into `rows` what this job has already saved at `out`, and yield a function that adds and saves a batch.

    The complete table is written when the block ends. If `out` is None, rows are only collected.
    """
    if out is None:
        yield rows.add
        return
    path = check_writable(out)
    with exclusively(path):
        for table in saved_tables(out, rows.provenance, overwrite=overwrite):
            if not table.truncation:  # `run` keeps the rows of its truncated tables apart, and gives them as `reuse`
                rows.add_table(table)
        parts = _Parts(path, out.waiting if isinstance(out, Resumable) else path, rows)
        try:
            yield parts.add
        except BaseException:
            with suppress(PymethisError):
                parts.save()
                if saved := len(rows):
                    say(f"{saved:,} simulations are saved. The same command goes on from there.")
            raise
        parts.finish()


def has_saved_rows(out: PathLike) -> bool:
    return bool(_saved_files(out))


def saved_tables(out: PathLike, provenance: Provenance, *, overwrite: bool) -> Iterator[ReferenceTable]:
    """Yield the tables that this job has saved at `out` and in its folder of parts.

    Another job's file is an error. With `overwrite` it is skipped instead, and deleted unless it is `out` itself.
    """
    path = Path(out).expanduser()
    for file in _saved_files(out):
        try:
            table = read_table(file)
        except PymethisError as error:
            if file != path:
                file.unlink()  # damaged since it was saved; its rows are made again
                continue
            if isinstance(error, DamagedTable) and not overwrite:
                raise PymethisError(f"{error} To make it again here, pass --overwrite (overwrite=True).") from None
            table = None
        conflict = "is not a reference table that this pymethis can extend"
        if table is not None and table.provenance is not None:
            difference = _difference(provenance, table.provenance)
            if table.truncation and not isinstance(out, Resumable):
                difference = difference or "truncated priors"
            if difference is None:
                yield table
                continue
            conflict = f"holds simulations made with {difference}"
        if not overwrite:
            raise PymethisError(f"{path if file == path else file.parent} {conflict}. {OVERWRITE_REMEDY}")
        if file != path:
            file.unlink()


def discard_unfinished(out: Resumable, provenance: Provenance) -> None:
    """Delete the unfinished rows that a different job saved for this table, unless that job is still running."""
    with suppress(PymethisError, OSError), exclusively(out.path):
        deque(saved_tables(out, provenance, overwrite=True), 0)
        _parts_folder(out.path).rmdir()


def _saved_files(out: PathLike) -> list[Path]:
    path = Path(out).expanduser()
    wholes = [path, out.waiting] if isinstance(out, Resumable) else [path]
    return [*filter(Path.exists, wholes), *sorted(_parts_folder(path).glob("part-*.arrow"))]


def _difference(ours: Provenance, saved: Provenance) -> str | None:
    """Why saving our job over the `saved` one would mix or lose rows, as the end of "made with ..."; or None."""
    if saved.shard != ours.shard:
        return "--shard {}/{}".format(*saved.shard) if saved.shard else "no --shard"
    others = [f"the scenario {name}" for name in saved.scenarios if name not in ours.scenarios]
    return ours.conflict_with(saved) or next(iter(others), None)


def _parts_folder(path: Path) -> Path:
    return path.with_name(f"{path.name}.parts")


class _Parts:
    """Saves new rows at intervals in the folder of parts beside `path`, and at the end writes all rows to `whole`."""

    def __init__(self, path: Path, whole: Path, rows: RowSet) -> None:
        self._path, self._whole, self._folder = path, whole, _parts_folder(path)
        self._rows, self._unsaved = rows, RowSet(rows.provenance)
        self._start = self._last_save = time.monotonic()

    def add(self, batch: Batch) -> None:
        self._rows.add(batch)
        self._unsaved.add(batch)
        now = time.monotonic()
        if now - self._last_save > min(max((now - self._start) / 10, _SHORTEST_SECONDS), _LONGEST_SECONDS):
            self.save()

    def save(self) -> None:
        if len(self._unsaved):
            self._write(self._unsaved, self._folder / f"part-{uuid.uuid4().hex}.arrow")
        self._unsaved, self._last_save = RowSet(self._rows.provenance), time.monotonic()

    def finish(self) -> None:
        self.save()  # so that no row is lost if the disk has no room for the complete table
        self._write(self._rows, self._whole)
        shutil.rmtree(self._folder)

    def _write(self, rows: RowSet, path: Path) -> None:
        try:
            self._folder.mkdir(exist_ok=True)
            rows.table().write(path, scratch_folder=self._folder)
        except OSError as error:
            raise PymethisError(
                f"Cannot save {self._path}: {error.strerror or error}. Make room, and the same command goes on from "
                f"the simulations in {self._folder}."
            ) from None


class Batch(NamedTuple):
    """Some rows of a scenario: their numbers, and their parameters followed by their statistics."""

    scenario: str
    numbers: Numbers
    values: NDArray[np.float64]


class RowSet:
    """Collects batches of rows. Duplicates are harmless, since a job's row is the same wherever it was simulated."""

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
        """The sorted row numbers that the set holds for a scenario."""
        return np.unique(np.concatenate([np.empty(0, np.int64), *(batch.numbers for batch in self._batches[scenario])]))

    def lacking(self, scenario: str, wanted: Numbers) -> Numbers:
        """The row numbers among `wanted` that the set does not yet hold for a scenario."""
        return np.setdiff1d(wanted, self.numbers(scenario), assume_unique=True)

    def table(self, only: Mapping[str, Numbers] | None = None) -> ReferenceTable:
        """The rows as a table, sorted by scenario and row number; or `only` these numbers of these scenarios."""
        numbers = {name: self.numbers(name) for name in self._batches} if only is None else only
        origin = self.provenance.of_scenarios(numbers)
        parameters = dict.fromkeys(name for names in origin.parameters.values() for name in names)
        columns, counts = pd.Index([*parameters, *origin.observed]), list(map(len, numbers.values()))
        values = np.full((len(columns), sum(counts)), np.nan)
        for (name, known), start in zip(numbers.items(), np.cumsum([0, *counts]), strict=False):
            own_columns = columns.get_indexer(self._columns(name))
            for batch in self._batches[name]:
                places = known.searchsorted(batch.numbers)
                is_wanted = known.searchsorted(batch.numbers, "right") > places
                values[np.ix_(own_columns, start + places[is_wanted])] = batch.values[is_wanted].T
        frame = pd.DataFrame(values.T, columns=columns, copy=False)
        frame.insert(0, "scenario", pd.Categorical.from_codes(np.repeat(np.arange(len(counts)), counts), list(numbers)))
        frame.insert(1, "row", np.concatenate(list(numbers.values())).astype(np.int32))
        return ReferenceTable.described_by(origin, frame)

    def _columns(self, scenario: str) -> list[str]:
        return [*self.provenance.parameters[scenario], *self.provenance.observed]

    def __len__(self) -> int:
        return sum(len(self.numbers(name)) for name in self._batches)


def parse_shard(shard: str | tuple[int, int] | None) -> Shard:
    """Check a shard given as "I/N" or (I, N), and return it as (I, N)."""
    if shard is None:
        return None
    found = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", shard if isinstance(shard, str) else "/".join(map(str, shard)))
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise PymethisError(f"Cannot read the shard {shard!r}. Write I/N, such as 3/10, with I from 1 to N.")
    return int(found[1]), int(found[2])


def rows_of_shard(shard: Shard, simulations: int) -> Numbers:
    """The row numbers of shard I of N. They are every Nth, so that they stay valid if more simulations are added."""
    number, count = shard or (1, 1)
    if count > simulations:
        raise PymethisError(f"{simulations:,} simulations cannot be shared among {count:,} shards. Use fewer shards.")
    return np.arange(number - 1, simulations, count)


def merge_tables(
    shards: Iterable[ReferenceTable | PathLike], *, out: PathLike | None = None, overwrite: bool = False
) -> ReferenceTable:
    """Join all the shards of a job into the table that one undivided run gives.

    Args:
        shards: The shards, or their files, in any order.
        out: An Arrow file to save the table in. Further rows of the same job that it holds are kept.
        overwrite: Replace `out` even if it holds something else.

    Example:
        >>> job = {"like": data, "simulations": 10, "seed": 1, "like_methis": True}
        >>> shards = [pm.simulate(pulse, shard=(number, 2), **job) for number in (1, 2)]
        >>> len(shards[0]), len(pm.merge_tables(shards))
        (5, 10)
    """
    found: dict[int, tuple[str, ReferenceTable]] = {}
    for place, shard in enumerate([shards] if isinstance(shards, str | os.PathLike) else shards, 1):
        name, table = f"Table {place}" if isinstance(shard, ReferenceTable) else str(shard), read_table(shard)
        if table.provenance is None or table.provenance.shard is None:
            raise PymethisError(f"{name} was not made with --shard. Leave it out.")
        first_name, first = next(iter(found.values()), (name, table))
        if difference := _shard_difference(first.origin, table.provenance):
            raise PymethisError(
                f"{name} was made with {difference}, unlike {first_name}. Make it again, or leave it out."
            )
        number, count = table.provenance.shard
        if number in found:
            raise PymethisError(f"{found[number][0]} and {name} are both shard {number}/{count}. Give each once.")
        found[number] = name, table
    if not found:
        raise PymethisError("There is no shard to merge.")
    if absent := [number for number in range(1, count + 1) if number not in found]:
        raise PymethisError(
            f"Of {count} shards, these are missing: {list_some(absent, 20)}. Run them, and merge again."
        )
    simulations = max(int(table.frame["row"].max()) for _, table in found.values()) + 1
    for number, (name, table) in found.items():
        if len(table) != len(table.scenarios) * len(rows_of_shard((number, count), simulations)):
            raise PymethisError(
                f"{name} has fewer rows than the other shards. Run it with --simulations {simulations}."
            )
    rows = RowSet(found[1][1].origin.model_copy(update={"shard": None}))
    with saving(out, rows, overwrite=overwrite):
        for _, table in found.values():
            rows.add_table(table)
    return rows.table()


def _shard_difference(first: Provenance, other: Provenance) -> str | None:
    """Why `other` is not a shard of the same job as `first`, as the end of "made with ..."; or None."""
    if first.shard and other.shard and first.shard[1] != other.shard[1]:
        return f"{other.shard[1]} shards in all"
    if set(first.scenarios) != set(other.scenarios):
        return f"the scenarios {list_some(other.scenarios)}"
    return first.conflict_with(other)
