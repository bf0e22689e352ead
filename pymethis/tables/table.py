"""A reference table: one row a simulation, with its scenario, parameters and statistics."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from pymethis.errors import PymethisError
from pymethis.files import PathLike, replacing
from pymethis.model.priors import Parameter
from pymethis.model.scenario import Scenario
from pymethis.tables.provenance import Provenance
from pymethis.validation import suggest

METADATA_KEY = b"pymethis"


@dataclass(frozen=True, eq=False, repr=False)
class ReferenceTable:
    """Simulations, ready for inference.

    Attributes:
        frame: The column `scenario`, every scenario's parameters, and the statistics.
        statistics: The statistics' names.
        default_statistics: Those that inference uses unless told otherwise.
        unknowns: Each scenario's parameters, with their bounds.
        provenance: How pymethis made the table; None for a table from elsewhere.
    """

    frame: pd.DataFrame
    statistics: tuple[str, ...]
    default_statistics: tuple[str, ...]
    unknowns: dict[str, dict[str, Parameter]]
    provenance: Provenance | None

    @classmethod
    def described_by(cls, provenance: Provenance, frame: pd.DataFrame) -> "ReferenceTable":
        return cls(
            frame,
            tuple(provenance.observed),
            provenance.default_statistics,
            provenance.parameters,
            provenance,
        )

    @classmethod
    def stack(cls, rows: Mapping[str, pd.DataFrame], provenance: Provenance) -> "ReferenceTable":
        """Join each scenario's rows of parameters and statistics, which run from its row 0."""
        parameters = dict.fromkeys(name for names in provenance.parameters.values() for name in names)
        frame = pd.concat(rows.values(), ignore_index=True).reindex(columns=[*parameters, *provenance.observed])
        counts = [len(part) for part in rows.values()]
        labels = pd.Categorical.from_codes(np.repeat(np.arange(len(rows)), counts), list(rows))
        numbers = np.concatenate([np.arange(count, dtype=np.int32) for count in counts])
        return cls.described_by(
            provenance, pd.concat([pd.DataFrame({"scenario": labels, "row": numbers}), frame], axis=1)
        )

    @property
    def scenarios(self) -> tuple[str, ...]:
        return tuple(self.unknowns)

    @property
    def origin(self) -> Provenance:
        """The provenance, where there has to be one."""
        if self.provenance is None:
            raise PymethisError("This needs a table that pymethis simulated, and this one is from elsewhere.")
        return self.provenance

    def sole_scenario(self) -> str:
        if len(self.scenarios) > 1:
            raise PymethisError(f"Say which `scenario` is meant: one of {', '.join(self.scenarios)}.")
        return self.scenarios[0]

    def parameters(self, scenario: str) -> dict[str, Parameter]:
        """A scenario's unknowns, with their prior bounds."""
        if scenario not in self.unknowns:
            raise PymethisError(f"The table has no scenario {scenario!r}. {suggest(str(scenario), self.scenarios)}")
        return self.unknowns[scenario]

    def rows(self, scenario: str) -> pd.DataFrame:
        """One scenario's parameters and statistics."""
        columns = [*self.parameters(scenario), *self.statistics]
        return self.frame.loc[self.frame["scenario"] == scenario, columns].reset_index(drop=True)

    def scenario(self, name: str) -> Scenario:
        """The scenario that made the rows of this name."""
        self.parameters(name)
        return Scenario(**self.origin.scenarios[name])

    def write(self, path: PathLike) -> None:
        """Save as an Arrow IPC (Feather) file, which pandas and R's arrow open directly."""
        table = pa.Table.from_pandas(self.frame, preserve_index=False)
        table = table.set_column(0, "scenario", table["scenario"].cast(pa.dictionary(pa.int32(), pa.string())))
        table = table.replace_schema_metadata(self.provenance and {METADATA_KEY: self.provenance.model_dump_json()})
        with replacing(path) as scratch, pa.ipc.new_file(str(scratch), table.schema) as writer:
            writer.write_table(table)

    def __len__(self) -> int:
        return len(self.frame)

    def __repr__(self) -> str:
        counts = self.frame["scenario"].value_counts(sort=False)
        made = f", for {self.provenance.data.file} with seed {self.provenance.seed}" if self.provenance else ""
        lines = [
            f"Reference table of {len(self):,} simulations and {len(self.statistics)} statistics{made}",
            *(f"  {name}: {counts[name]:,} rows ({', '.join(known)})" for name, known in self.unknowns.items()),
        ]
        return "\n".join(lines)
