"""A reference table: one row a simulation, with its scenario, parameters and statistics."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from pymethis.data.dataset import Dataset
from pymethis.errors import PymethisError
from pymethis.files import PathLike, replacing, require_file
from pymethis.model.priors import Parameter
from pymethis.model.scenario import Scenario
from pymethis.statistics.observed import summarize
from pymethis.tables.provenance import FORMAT_VERSION, DataRecord, Provenance
from pymethis.validation import suggest

Observed = Dataset | Mapping[str, float] | pd.Series | None

_METADATA_KEY = b"pymethis"


@dataclass(frozen=True, eq=False, repr=False)
class ReferenceTable:
    """`frame` has the columns `scenario`, `row`, every scenario's parameters, and the statistics."""

    frame: pd.DataFrame
    provenance: Provenance

    @classmethod
    def stack(cls, rows: Mapping[str, pd.DataFrame], provenance: Provenance) -> "ReferenceTable":
        """Join each scenario's rows of parameters and statistics, which run from its row 0."""
        parameters = dict.fromkeys(name for names in provenance.parameters.values() for name in names)
        frame = pd.concat(rows.values(), ignore_index=True).reindex(
            columns=[*parameters, *provenance.observed]
        )
        counts = [len(part) for part in rows.values()]
        labels = pd.Categorical.from_codes(np.repeat(np.arange(len(rows)), counts), list(rows))
        numbers = np.concatenate([np.arange(count, dtype=np.int32) for count in counts])
        return cls(pd.concat([pd.DataFrame({"scenario": labels, "row": numbers}), frame], axis=1), provenance)

    @property
    def scenarios(self) -> tuple[str, ...]:
        return tuple(self.provenance.scenarios)

    @property
    def statistics(self) -> tuple[str, ...]:
        return tuple(self.provenance.observed)

    def parameters(self, scenario: str) -> dict[str, Parameter]:
        """A scenario's unknowns, with their prior bounds."""
        if scenario not in self.scenarios:
            raise PymethisError(
                f"The table has no scenario {scenario!r}. {suggest(scenario, self.scenarios)}"
            )
        return self.provenance.parameters[scenario]

    def rows(self, scenario: str) -> pd.DataFrame:
        """One scenario's parameters and statistics."""
        columns = [*self.parameters(scenario), *self.statistics]
        return self.frame.loc[self.frame["scenario"] == scenario, columns].reset_index(drop=True)

    def scenario(self, name: str) -> Scenario:
        """The scenario that made the rows of this name."""
        self.parameters(name)
        return Scenario(**self.provenance.scenarios[name])

    def target(self, observed: Observed = None) -> pd.Series:
        """Observed statistics, computed as the table's were. By default, those of the data it was made for."""
        if not isinstance(observed, Dataset):
            return pd.Series(self.provenance.observed if observed is None else observed, dtype=float)
        ours, theirs = self.provenance.data, DataRecord.of(observed)
        if ours.sources_fingerprint != theirs.sources_fingerprint:
            designs = [
                f"{list(data.people.values())} people at {data.loci:,} SNPs" for data in (ours, theirs)
            ]
            difference = (
                "other source genotypes" if designs[0] == designs[1] else " and the data have ".join(designs)
            )
            raise PymethisError(f"The table was simulated for {difference}. Simulate one for these data.")
        return summarize(observed, like_methis=self.provenance.like_methis)

    def write(self, path: PathLike) -> None:
        """Save as an Arrow IPC (Feather) file, which pandas and R's arrow open directly."""
        table = pa.Table.from_pandas(self.frame, preserve_index=False)
        table = table.set_column(
            0, "scenario", table["scenario"].cast(pa.dictionary(pa.int32(), pa.string()))
        )
        table = table.replace_schema_metadata({_METADATA_KEY: self.provenance.model_dump_json()})
        with replacing(path) as scratch, pa.ipc.new_file(str(scratch), table.schema) as writer:
            writer.write_table(table)

    def __len__(self) -> int:
        return len(self.frame)

    def __repr__(self) -> str:
        counts = self.frame["scenario"].value_counts(sort=False)
        lines = [
            f"Reference table for {self.provenance.data.file}: {len(self):,} simulations, "
            f"{len(self.statistics)} statistics, seed {self.provenance.seed}",
            *(
                f"  {name}: {count:,} rows of {', '.join(self.parameters(name))}"
                for name, count in counts.items()
            ),
        ]
        return "\n".join(lines)


def read_table(path: PathLike) -> ReferenceTable:
    """Open a reference table that pymethis wrote."""
    path = require_file(path, "table")
    try:
        with pa.OSFile(str(path)) as file:
            table = pa.ipc.open_file(file).read_all()
        recorded = json.loads((table.schema.metadata or {})[_METADATA_KEY])
    except (pa.ArrowInvalid, OSError, KeyError):
        raise PymethisError(f"{path} is not a pymethis reference table, or is damaged.") from None
    if recorded["format_version"] > FORMAT_VERSION:
        raise PymethisError(
            f"{path} has format version {recorded['format_version']}, and this pymethis reads up to "
            f"{FORMAT_VERSION}. Upgrade pymethis."
        )
    return ReferenceTable(table.to_pandas(), Provenance(**recorded))
