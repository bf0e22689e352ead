"""A reference table: a row for each simulation, with its scenario, parameters and statistics."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from pymethis.errors import PymethisError, suggest
from pymethis.io.files import PathLike, replacing
from pymethis.model.priors import Parameter
from pymethis.model.scenario import Scenario
from pymethis.model.truncation import SimulatedPrior, Truncation
from pymethis.tables.columns import BLANK_STAMP, stamp
from pymethis.tables.declarations import Statistic, StatisticSet, names_in, with_default
from pymethis.tables.provenance import Provenance

METADATA_KEY = b"pymethis"
LIKE_METHIS_KEY = b"pymethis.like_methis"


@dataclass(frozen=True, eq=False, repr=False)
class ReferenceTable:
    """Simulations, ready for inference. `simulate` and `read_table` make one.

    Attributes:
        frame: The column `scenario`, every scenario's parameters, and the statistics.
        declared: By name, each statistic's meaning and sets.
        unknowns: Each scenario's parameters, with their bounds.
        provenance: How pymethis made the table; None for a table from elsewhere.
        like_methis: Whether ancestry proportions above 1 are folded back, as in MetHis (1.03 becomes 0.97). The
            observed ones must then be folded too.
        functions: The user's functions that computed some of the statistics. A file keeps only their names.
        default_statistics: The names of the statistics that inference uses unless told otherwise. If it is left empty,
            they are those declared to be in the set "default".
    """

    frame: pd.DataFrame
    declared: dict[str, Statistic]
    unknowns: dict[str, dict[str, Parameter]]
    provenance: Provenance | None
    like_methis: bool = False
    functions: tuple[Callable[..., Any], ...] = ()
    default_statistics: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        default = tuple(self.default_statistics or self.statistics_in(StatisticSet.DEFAULT))
        object.__setattr__(self, "default_statistics", default)
        object.__setattr__(self, "declared", with_default(self.declared, default))

    @classmethod
    def described_by(cls, provenance: Provenance, frame: pd.DataFrame) -> ReferenceTable:
        """The table of the rows in `frame`, with the statistics and parameters that `provenance` declares."""
        return cls(frame, provenance.declared(), provenance.parameters, provenance, provenance.like_methis)

    @property
    def statistics(self) -> tuple[str, ...]:
        """The names of all the statistics."""
        return tuple(self.declared)

    def statistics_in(self, wanted: str) -> list[str]:
        """The names of the statistics in the set `wanted`, such as "paper"."""
        return names_in(self.declared.values(), wanted)

    @property
    def scenarios(self) -> tuple[str, ...]:
        """The names of the scenarios."""
        return tuple(self.unknowns)

    @property
    def origin(self) -> Provenance:
        """The provenance. Unlike `provenance`, it raises an error for a table that pymethis did not simulate."""
        if self.provenance is None:
            raise PymethisError("This needs a table that pymethis simulated, and this one is from elsewhere.")
        return self.provenance

    def sole_scenario(self) -> str:
        """The name of the only scenario. Raises an error if there are several."""
        if len(self.scenarios) > 1:
            raise PymethisError(f"Say which `scenario` is meant: one of {', '.join(self.scenarios)}.")
        return self.scenarios[0]

    def parameters(self, scenario: str) -> dict[str, Parameter]:
        """The parameters of the scenario of this name, with their prior bounds."""
        if scenario not in self.unknowns:
            raise PymethisError(f"The table has no scenario {scenario!r}. {suggest(str(scenario), self.scenarios)}")
        return self.unknowns[scenario]

    def rows(self, scenario: str) -> pd.DataFrame:
        """The parameters and statistics of the simulations of the scenario of this name."""
        columns = [*self.parameters(scenario), *self.statistics]
        frame, is_own = self.frame[columns], self.frame["scenario"] == scenario
        return (frame if is_own.all() else frame[is_own]).reset_index(drop=True)

    def scenario(self, name: str) -> Scenario:
        """Rebuild the `Scenario` of this name from the provenance."""
        self.parameters(name)
        return Scenario(**self.origin.scenarios[name])

    @property
    def truncation(self) -> Truncation | None:
        """The `bounds` near the data to which the priors were cut, and the number of `draws` screened; or None."""
        return self.provenance.truncation if self.provenance else None

    def prior(self, name: str) -> SimulatedPrior | None:
        """The prior that the scenario of this name was simulated from; None for a table from elsewhere."""
        return SimulatedPrior(self.scenario(name), self.truncation) if self.provenance else None

    def write(self, path: PathLike, *, scratch_folder: Path | None = None) -> None:
        """Save as an Arrow IPC (Feather) file, which pandas and R's arrow open directly.

        Args:
            path: The file, which is replaced only once the new one is complete.
            scratch_folder: Where to write it meanwhile, on the same file system; by default, beside `path`.
        """
        table = pa.Table.from_pandas(self.frame, preserve_index=False)
        table = table.set_column(0, "scenario", table["scenario"].cast(pa.dictionary(pa.int32(), pa.string())))
        if self.provenance is not None:
            table = table.replace_schema_metadata({METADATA_KEY: self.provenance.model_dump_json()})
        else:
            table = table.replace_schema_metadata({LIKE_METHIS_KEY: "true"} if self.like_methis else None)
        with replacing(path, scratch_folder) as scratch:
            with pa.ipc.new_file(str(scratch), table.schema, metadata=BLANK_STAMP) as writer:
                writer.write_table(table)
            stamp(scratch)

    def __len__(self) -> int:
        return len(self.frame)

    def __repr__(self) -> str:
        counts = self.frame["scenario"].value_counts(sort=False)
        made = f", for {self.provenance.data.file} with seed {self.provenance.seed}" if self.provenance else ""
        lines = [
            f"Reference table of {len(self):,} simulations and {len(self.statistics)} statistics{made}",
            *(f"  {name}: {counts[name]:,} rows ({', '.join(known)})" for name, known in self.unknowns.items()),
        ]
        if self.truncation:
            lines.append(f"They are those of {self.truncation.draws:,} draws of each prior that lie near the data.")
        return "\n".join(lines)
