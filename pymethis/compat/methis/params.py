"""Draws histories and writes them as MetHis's generate_params.py does."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pymethis.compat.methis.designs import contribution_schemes, parse_flag, size_schemes
from pymethis.compat.methis.folders import (
    GLOBAL_LOG,
    format_history,
    seed_or_random,
    simulation_file,
    simulation_numbers,
)
from pymethis.errors import PymethisError
from pymethis.io.files import PathLike, check_writable
from pymethis.model.contributions import Pulses
from pymethis.model.history import ROUNDING
from pymethis.model.patterns import Calendar, Pattern
from pymethis.model.priors import MAX_GENERATIONS, Draws, Fixed, draw_valid, is_hopeless, probe
from pymethis.progress import say
from pymethis.simulation.jobs import MAX_ROWS
from pymethis.streams import Streams, row_seeds

_ROWS_AT_ONCE = 1000


class _Design:
    """Draws hold each quantity's values by generation under "Ne", "s1" and "s2", and MetHis's other columns."""

    def __init__(self, generations: int, size: str, contributions: Sequence[str]) -> None:
        self._calendar = calendar = Calendar(Fixed(generations))
        self._sizes = parse_flag("--Ne", size, size_schemes, calendar)
        (first, one), (second, other) = (
            parse_flag(f"--contrib_s{number}", text, contribution_schemes, calendar)
            for number, text in enumerate(contributions, 1)
        )
        if first is not None and second is not None and abs(first + second - 1) > ROUNDING:
            raise PymethisError(
                f"The founding shares, {first:g} and {second:g}, must sum to 1. Make one of them default."
            )
        self._founding = 1 - second if first is None and second is not None else first
        self._flows = {"1": one, "2": other}
        if is_hopeless(self._fit_together(probe(lambda streams, _: self._draw_flows(streams), generations))):
            raise PymethisError("The two contributions always or nearly always sum to more than 1. Lower their ranges.")

    def draw(self, streams: Streams) -> Draws:
        sizes = draw_valid(self._draw_size, lambda draws: draws["is_valid"] > 0, streams)
        return sizes | draw_valid(self._draw_flows, self._fit_together, streams)

    def columns(self, draws: Draws) -> Draws:
        """Those of simu_i.txt."""

        def of_curve(name: str) -> Draws:
            ends = {f"{name}.{label}": draws[name][:, at] for label, at in (("0", 0), ("1", 1), ("N", -1))}
            return ends | {f"{name}.u": draws[f"{name}.u"]}

        columns = of_curve("Ne")
        for source, schemes in self._flows.items():
            if schemes and not isinstance(schemes[0], Pulses):
                columns |= of_curve(f"s{source}")
                continue
            columns[f"s{source}.0"] = draws[f"s{source}"][:, 0]
            for number in range(1, len(schemes[0].priors()) // 2 + 1 if schemes else 0):
                columns[f"t{source}.{number}"] = draws[f"s{source}.time{number}"]
                columns[f"i{source}.{number}"] = draws[f"s{source}.pulse{number}"]
        return columns

    def _pick(self, name: str, schemes: Sequence[Pattern], drawn: Sequence[Draws], streams: Streams) -> Draws:
        rows, calendar = np.arange(len(streams)), self._calendar
        picks = (streams.uniform() * len(schemes)).astype(int)
        options = {
            name: [scheme.by_generation(draws, calendar) for scheme, draws in zip(schemes, drawn, strict=True)],
            f"{name}.u": [draws.get("u", np.full(len(rows), np.nan)) for draws in drawn],
            "is_valid": [scheme.is_valid(draws, calendar) for scheme, draws in zip(schemes, drawn, strict=True)],
        }
        own = {f"{name}.{key}": values for key, values in drawn[0].items()}
        return own | {key: np.array(values, float)[picks, rows] for key, values in options.items()}

    def _draw_size(self, streams: Streams) -> Draws:
        generations = np.full(len(streams), float(self._calendar.longest))
        drawn = [scheme.draw_freely(streams, self._calendar, generations) for scheme in self._sizes]
        draws = self._pick("Ne", self._sizes, drawn, streams)
        return draws | {"Ne": np.floor(draws["Ne"] + 0.5)}

    def _draw_flows(self, streams: Streams) -> Draws:
        generations = np.full(len(streams.states), float(self._calendar.longest))
        founding = streams.uniform() if self._founding is None else np.full(len(streams), self._founding)
        draws = {}
        for (source, schemes), share in zip(self._flows.items(), (founding, 1 - founding), strict=True):
            draws[f"s{source}"] = np.zeros((len(streams), self._calendar.longest + 1))
            if schemes:
                drawn = [scheme.draw(streams, self._calendar, generations) for scheme in schemes]
                draws |= self._pick(f"s{source}", schemes, drawn, streams)
            draws[f"s{source}"][:, 0] = share
        return draws

    def _fit_together(self, draws: Draws) -> NDArray[np.bool_]:
        return np.all(draws["s1"] + draws["s2"] <= 1 + 1e-15, axis=1)


def methis_params(
    prefix: PathLike,
    *,
    simulations: int = 1,
    generations: int,
    size: str,
    contributions: tuple[str, str],
    seed: int | None = None,
    overwrite: bool = False,
) -> None:
    """Write PREFIX/simu_i/simu_i.par and simu_i.txt for each simulation.

    Args:
        prefix: The folder.
        simulations: How many histories to draw.
        generations: Generations after the founding.
        size: As MetHis's --Ne, such as "1000/Con/1000-1000".
        contributions: As its --contrib_s1 and --contrib_s2, such as "default/Dec/default/default".
        seed: By default a random one, which is shown.
        overwrite: Replace the simulations of a folder that exists, with their results.
    """
    for name, value, most in (("simulations", simulations, MAX_ROWS), ("generations", generations, MAX_GENERATIONS)):
        if not 1 <= value <= most:
            raise PymethisError(f"The number of {name} must be from 1 to {most:,}, not {value:,}.")
    design, prefix, seed = _Design(generations, size, contributions), Path(prefix).expanduser(), seed_or_random(seed)
    if prefix.exists() and not overwrite:
        raise PymethisError(
            f"{prefix} exists. Choose another prefix, or pass --force-rewrite to replace its simulations."
        )
    check_writable(prefix / GLOBAL_LOG).unlink(missing_ok=True)
    for number in simulation_numbers(prefix):
        shutil.rmtree(simulation_file(prefix, number, "").parent)
    for first in range(1, simulations + 1, _ROWS_AT_ONCE):
        numbers = range(first, min(first + _ROWS_AT_ONCE, simulations + 1))
        draws = design.draw(Streams.from_seeds(row_seeds(seed, "methis-params", size, *contributions, rows=numbers)))
        columns = design.columns(draws)
        for row, (number, values) in enumerate(
            zip(numbers, np.column_stack(list(columns.values())).tolist(), strict=True)
        ):
            path = simulation_file(prefix, number, ".par")
            path.parent.mkdir()
            path.write_text(format_history(draws["Ne"][row], draws["s1"][row], draws["s2"][row]))
            cells = "\t".join(f"{value:.12g}" for value in values).replace("nan", "NA")
            path.with_suffix(".txt").write_text("\t".join(columns) + f"\n{cells}\n")
    say(f"Wrote {simulations:,} histories in {prefix}, with seed {seed}.")
