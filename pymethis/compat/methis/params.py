"""Draws histories and writes them as MetHis's generate_params.py does, from arguments such as 0.3/Dec/default/0-0.1."""

import re
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pymethis.compat.methis.folders import (
    GLOBAL_LOG,
    format_history,
    seed_or_random,
    simulation_file,
    simulation_numbers,
)
from pymethis.errors import PymethisError
from pymethis.io.files import PathLike, check_writable
from pymethis.model.contributions import Constant, Decreasing, Increasing, Pulse, Pulses
from pymethis.model.history import ROUNDING
from pymethis.model.patterns import Calendar, Pattern
from pymethis.model.priors import MAX_GENERATIONS, Draws, Fixed, draw_valid, is_hopeless, probe
from pymethis.model.sizes import ChangingSize, Step, StepwiseSize
from pymethis.progress import say
from pymethis.simulation.jobs import MAX_ROWS
from pymethis.streams import Streams, row_seeds

_ROWS_AT_ONCE = 1000

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_ANY_SIZE, _ANY_SHARE = (10.0, 5000.0), (0.0, 1.0)


class _Design:
    """The priors that MetHis's flags --Ne, --contrib_s1 and --contrib_s2 describe.

    A batch of draws holds (simulations, generations + 1) arrays under "Ne", "s1" and "s2", and each pattern's
    parameters under keys such as "s1.u".
    """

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
        """The parameters that simu_i.txt lists, under MetHis's names."""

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
        """Pick one of `schemes` at random for each simulation, and return its values by generation under `name`."""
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
        """For each simulation, whether the two contributions sum to at most 1 in every generation."""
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
    """Draw histories as MetHis's generate_params.py does, and write each as PREFIX/simu_i/simu_i.par and simu_i.txt.

    Args:
        prefix: The folder to write in.
        simulations: How many histories to draw.
        generations: Generations after the founding.
        size: As MetHis's --Ne, such as "1000/Con/1000-1000".
        contributions: As MetHis's --contrib_s1 and --contrib_s2, such as "default/Dec/default/default".
        seed: Seeds the draws; by default a random seed, which is printed.
        overwrite: If the folder exists, delete its simulations and their results, and write new ones.

    Example:
        >>> from pathlib import Path
        >>> flows = ("default/Con/0-0.1", "default/Pulse/0")
        >>> pm.methis_params("constant", generations=5, size="100/Con/100-100", contributions=flows, seed=1)
        >>> sorted(path.name for path in Path("constant/simu_1").iterdir())
        ['simu_1.par', 'simu_1.txt']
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


def parse_flag[Parsed](
    flag: str, text: str, parse: Callable[[list[str], Calendar], Parsed], calendar: Calendar
) -> Parsed:
    """Split a flag's value at its slashes and `parse` the parts. Any error is prefixed with the flag and its value."""
    try:
        return parse([part.strip() for part in text.split("/")], calendar)
    except PymethisError as error:
        raise PymethisError(f"{flag} {text}: {str(error).rstrip('.')}.") from None


def size_schemes(parts: list[str], calendar: Calendar) -> list[Pattern]:
    """Parse the parts of --Ne into patterns, of which each simulation picks one. Only "All" gives several."""
    if len(parts) != 3 or not parts[0].isdecimal() or parts[1].lower() not in ("con", "inc", "dec", "all"):
        raise PymethisError("write N0/SCHEME/RANGE, such as 1000/Con/500-2000, with one of Con, Inc, Dec and All")
    founding, scheme, last = int(parts[0]), parts[1].lower(), _range(parts[2], _ANY_SIZE)
    schemes: dict[str, Pattern] = {
        "con": StepwiseSize(founding=founding, steps=[Step(time=1, people=last)]),
        "inc": ChangingSize(pattern="increasing", founding=founding, last=last),
        "dec": ChangingSize(pattern="decreasing", founding=founding, last=last),
    }
    if scheme == "all":
        return list(schemes.values())
    schemes[scheme].check(calendar)
    return [schemes[scheme]]


def contribution_schemes(parts: list[str], calendar: Calendar) -> tuple[float | None, list[Pattern]]:
    """Parse the parts of --contrib_s1 or --contrib_s2.

    Returns the founding contribution (None for "default"), and the patterns of which each simulation picks one.
    """
    founding, scheme, *rest = (*parts, "") if len(parts) == 1 else parts
    schemes: list[Pattern]
    match scheme.lower(), rest:
        case "con", [share]:
            schemes = [Constant(share=_range(share))]
        case ("inc" | "dec" | "all") as kind, [first, last]:
            ends = {"first": _range(first), "last": _range(last)}
            every = {"con": Constant(share=ends["last"]), "inc": Increasing(**ends), "dec": Decreasing(**ends)}
            schemes = list(every.values()) if kind == "all" else [every[kind]]
        case "pulse", [count, *shares] if count == str(len(shares)):
            schemes = [Pulses(pulses=[Pulse(share=_range(share)) for share in shares])] if shares else []
        case _:
            raise PymethisError(
                "write C0/Con/RANGE; C0/Inc/FIRST/LAST, or the same with Dec or All; or C0/Pulse/K and then K ranges"
            )
    for pattern in schemes:
        pattern.check(calendar)
    if founding.lower() == "default":
        return None, schemes
    if not re.fullmatch(_NUMBER, founding) or float(founding) > 1:
        raise PymethisError(f"the founding share must be from 0 to 1, or default, not {founding!r}")
    return float(founding), schemes


def _range(text: str, default: tuple[float, float] = _ANY_SHARE) -> tuple[float, float]:
    if text.lower() == "default":
        return default
    if not (found := re.fullmatch(f"({_NUMBER})(?:-({_NUMBER}))?", text)):
        raise PymethisError(f"{text!r} is not a range; write LOW-HIGH or default")
    one, other = float(found[1]), float(found[2] or found[1])
    return min(one, other), max(one, other)
