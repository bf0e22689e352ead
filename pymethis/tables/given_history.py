"""A scenario from a table with a row for each generation."""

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
    """A scenario with one fixed history.

    Args:
        table: A file or a frame with a row for each generation from the founding on: `size`, each source's
            contribution, and perhaps `generation`. MetHis's .par files are such tables.
        name: The scenario's name.
        sources: The sources' columns; by default, all others of numbers. Columns c1, c2, ... stand for them in order.
        mutation: For microsatellites, a `Mutation`.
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
