"""The command line of Ancestry_HMM."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pymethis.errors import PymethisError, suggest
from pymethis.hmm.pulse_design import DEFAULT_SIZE, FRACTION_BOUNDS, TIME_BOUNDS, PulseDesign

# For each flag: the types of its values, its default, and its help.
_FLAGS: dict[str, tuple[tuple[type, ...], Any, str]] = {
    "-i": ((str,), None, "FILE  the panel; repeat the flag for one file a chromosome"),
    "-s": ((str,), None, "FILE  each sample's name and ploidy, or name, -1 and ploidy file"),
    "-a": (
        (int,),
        None,
        "N SHARE...  the number of sources, and their shares of today's ancestry (default: estimated)",
    ),
    "-p": (
        (int, float, float),
        None,
        "SOURCE TIME SHARE  a pulse; a negative number is estimated. The oldest is the founder",
    ),
    "--ne": ((float,), DEFAULT_SIZE, "N  the diploid size of the population"),
    "-g": ((), False, " the samples' columns are genotypes, not reads"),
    "-e": ((float,), 0.01, "RATE  the error rate"),
    "-E": ((), False, " two columns of the panel give each site's error rates"),
    "--fix": ((), False, " take the panels' frequencies as exact"),
    "-d": ((float,), 0.0, "MORGANS  the least distance between sites"),
    "-v": ((), False, " write Viterbi tracts, not posteriors"),
    "--output-ancestry": ((), False, " sum the posteriors over pulses of one source"),
    "--tmin": ((float,), TIME_BOUNDS[0], "T  the lower bound on times"),
    "--tmax": ((float,), TIME_BOUNDS[1], "T  the upper bound on times"),
    "--pmin": ((float,), FRACTION_BOUNDS[0], "P  the lower bound on a pulse's fraction of what its source has left"),
    "--pmax": ((float,), FRACTION_BOUNDS[1], "P  the upper bound on it"),
    "--tolerance": ((float,), 1e-5, "X  stop when a step gains less log-likelihood"),
    "-b": ((int, int), None, "REPLICATES SITES  bootstrap blocks of this many sites"),
    "--precision": ((int,), 6, "DIGITS  of the numbers printed"),
    "-r": ((int,), None, "N  has no effect: the search is not random"),
    "--tlength": ((float,), None, "X  has no effect"),
    "--plength": ((float,), None, "X  has no effect"),
    "--seed": ((int,), 1, "N  seeds the bootstrap"),
    "--workers": ((int,), None, "N  cores to use (default: all)"),
    "--overwrite": ((), False, " replace files that other flags or input gave"),
    "--out": ((str,), ".", "FOLDER  for the samples' files"),
}
_REPEATED = ("-i", "-p")
_SUM_TOLERANCE = 1e-4


def usage() -> str:
    lines = [
        f"  {flag} {text}" + (f" (default: {default})" if default else "")
        for flag, (_, default, text) in _FLAGS.items()
    ]
    return "\n".join(["Usage: pymethis ancestry-hmm -i PANEL -s SAMPLES [-a ...] [-p ...] [FLAGS]", "", *lines])


def parse_flags(tokens: Sequence[str]) -> dict[str, Any]:
    """By flag. Values such as -100 look like flags, which defeats the usual parsers."""
    flags: dict[str, Any] = {flag: [] if flag in _REPEATED else default for flag, (_, default, _) in _FLAGS.items()}
    rest = list(tokens)

    def take(flag: str, kinds: Sequence[type]) -> list[Any]:
        try:
            values = [kind(rest.pop(0)) for kind in kinds]
            if all(isinstance(value, str) or math.isfinite(value) for value in values):
                return values
        except IndexError, ValueError:
            pass
        raise PymethisError(f"Cannot read the values of {flag}. Write: {flag} {_FLAGS[flag][2].split('  ')[0]}")

    while rest:
        if (flag := rest.pop(0)) not in _FLAGS:
            raise PymethisError(f"Unknown flag {flag}. {suggest(flag, _FLAGS)}")
        values = take(flag, _FLAGS[flag][0])
        if flag == "-a":
            flags[flag] = take(flag, [float] * min(values[0], len(rest) + 1))
        elif flag in _REPEATED:
            flags[flag].append(values if len(values) > 1 else values[0])
        else:
            flags[flag] = values if len(values) > 1 else values[0] if values else True
    if not flags["-i"] or not flags["-s"]:
        raise PymethisError("Give the panel with -i and the sample file with -s. --help lists the flags.")
    return flags


def design_of(flags: dict[str, Any]) -> tuple[PulseDesign, np.ndarray, np.ndarray]:
    """The design, and the times and weights to start from; a free time is negative.

    Without -p, each source but the largest gives a pulse.
    """
    totals, pulses = None if flags["-a"] is None else np.array(flags["-a"]), flags["-p"]
    count = len(totals) if totals is not None else int(max([1, *(source for source, _, _ in pulses)])) + 1
    if totals is not None and (count < 2 or totals.min() <= 0 or abs(totals.sum() - 1) > _SUM_TOLERANCE):
        raise PymethisError(
            "-a needs two shares or more, each above 0, that sum to 1. Leave out a source that gave nothing."
        )
    founder = 0 if totals is None else int(totals.argmax())
    pulses = pulses or [(source, 1e5 if source == founder else -100, -1) for source in range(count)]
    sources, times, weights = np.array(pulses, float).T
    if set(sources) != set(range(count)):
        raise PymethisError(f"-p must give each of the sources 0 to {count - 1} a pulse, and no other source.")
    founder = int(np.lexsort((times > 0, np.abs(times)))[-1])
    oldest = min(flags["--tmax"], times[founder]) if times[founder] > flags["--tmin"] else flags["--tmax"]
    if totals is None and any(len(set(weights[sources == source] > 0)) > 1 for source in range(count)):
        raise PymethisError("A fixed share beside a free one of the same source needs the sources' totals. Add -a.")
    design = PulseDesign(
        tuple(map(int, sources)),
        np.where(np.arange(len(times)) == founder, np.inf, np.where(times > 0, times, np.nan)),
        np.where(weights > 0, weights, np.nan),
        None if totals is None else totals / totals.sum(),
        flags["--ne"],
        (flags["--tmin"], oldest),
        (flags["--pmin"], flags["--pmax"]),
    )
    return design, times, np.abs(weights)
