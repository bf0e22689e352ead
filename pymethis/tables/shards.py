"""Parts of a table that separate processes make, as in a cluster's job array, and their merging."""

import os
import re
from collections.abc import Iterable

import numpy as np

from pymethis.errors import PymethisError, list_some
from pymethis.io.files import PathLike
from pymethis.tables.provenance import Provenance
from pymethis.tables.store import Numbers, RowSet, saving
from pymethis.tables.table import ReferenceTable
from pymethis.tables.table_reading import read_table

type Shard = tuple[int, int] | None


def parse_shard(shard: str | tuple[int, int] | None) -> Shard:
    if shard is None:
        return None
    found = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", shard if isinstance(shard, str) else "/".join(map(str, shard)))
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise PymethisError(f"Cannot read the shard {shard!r}. Write I/N, such as 3/10, with I from 1 to N.")
    return int(found[1]), int(found[2])


def rows_of_shard(shard: Shard, simulations: int) -> Numbers:
    """Every Nth row, so that a shard can be extended like any table."""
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
    """
    found: dict[int, tuple[str, ReferenceTable]] = {}
    for place, shard in enumerate([shards] if isinstance(shards, str | os.PathLike) else shards, 1):
        name, table = f"Table {place}" if isinstance(shard, ReferenceTable) else str(shard), read_table(shard)
        if table.provenance is None or table.provenance.shard is None:
            raise PymethisError(f"{name} was not made with --shard. Leave it out.")
        first_name, first = next(iter(found.values()), (name, table))
        if difference := _difference(first.origin, table.provenance):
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


def _difference(first: Provenance, other: Provenance) -> str | None:
    if first.shard and other.shard and first.shard[1] != other.shard[1]:
        return f"{other.shard[1]} shards in all"
    if set(first.scenarios) != set(other.scenarios):
        return f"the scenarios {list_some(other.scenarios)}"
    return first.conflict_with(other)
