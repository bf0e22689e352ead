"""Reads a scenario with a fixed history from a table that has a row for each generation."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pymethis.errors import PymethisError
from pymethis.io.files import PathLike, require_file
from pymethis.model.history import check_history
from pymethis.model.scenario import Scenario
from pymethis.tables.columns import as_numbers, load_columns

_GENERATION_HEADINGS = ("generation", "g")
_SIZE_HEADINGS = ("size", "ne")


def read_history(
    table: PathLike | pd.DataFrame, *, name: str, sources: Sequence[str] = (), mutation: Any = None
) -> Scenario:
    """Read a scenario that has one fixed history, and so no parameters to estimate.

    Args:
        table: A file or a frame with a row for each generation from the founding on. Its columns are `size` (in
            people), each source's contribution (a fraction of the parents), and optionally `generation` (0, 1, ...).
            MetHis's .par files are such tables.
        name: The scenario's name.
        sources: The names of the sources' columns; by default, all the other numeric columns. If a source has no
            column of its name, the first source takes the column c1, the second c2, and so on.
        mutation: For microsatellites, a `Mutation`.

    Example:
        >>> import pandas as pd
        >>> rows = pd.DataFrame({"size": [100, 150, 200], "Afr": [0.8, 0, 0], "Eur": [0.2, 0.1, 0]})
        >>> scenario = pm.read_history(rows, name="known")
        >>> scenario.sources, len(scenario.parameters())
        (('Afr', 'Eur'), 0)
    """
    where, frame = "The history", table
    if not isinstance(frame, pd.DataFrame):
        where = str(path := require_file(table, "history"))
        frame = load_columns(path)[0]
    headings = {str(heading).casefold(): heading for heading in frame}
    place = f"{where}, {frame.index.name or 'row'}"

    def column(*names: str) -> Any:
        if (found := next((headings[n.casefold()] for n in names if n.casefold() in headings), None)) is None:
            raise PymethisError(f"{where} has no column {names[0]!r}. Add it.")
        return found

    others = [heading for key, heading in headings.items() if key not in _GENERATION_HEADINGS + _SIZE_HEADINGS]
    sources = sources or [str(h) for h in others if pd.to_numeric(frame[h], errors="coerce").notna().any()]
    columns = [column(*_SIZE_HEADINGS), *(column(source, f"c{number}") for number, source in enumerate(sources, 1))]
    if set(_GENERATION_HEADINGS) & set(headings):
        generations = as_numbers(frame[[column(*_GENERATION_HEADINGS)]], where).iloc[:, 0]
        if (wrong := generations != np.arange(len(frame))).any():
            raise PymethisError(
                f"{place} {wrong.idxmax()}: generations must run 0, 1, 2, ... from the founding. Mend it."
            )
    numbers = as_numbers(frame[columns], where).to_numpy()
    history = check_history(numbers[:, 0], numbers[:, 1:], place, frame.index)
    shares = dict(zip(sources, history.contributions.T.tolist(), strict=True))
    return Scenario(
        name=name,
        generations=len(frame) - 1,
        size={"pattern": "given", "people": history.sizes.tolist()},
        founding={source: by_generation[0] for source, by_generation in shares.items()},
        contributions={source: {"pattern": "given", "shares": values[1:]} for source, values in shares.items()},
        mutation=mutation,
    )
