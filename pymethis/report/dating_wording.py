"""The whole analysis of pulses and local ancestry, and its files."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from pymethis.errors import join_and, warn
from pymethis.hmm.dating import Dating
from pymethis.hmm.fitting import DATED, FIXED, FOUNDER, TOO_OLD, TOO_RECENT
from pymethis.hmm.pulse_choice import PulseChoice
from pymethis.io.files import PathLike, write_text
from pymethis.io.outputs import Outputs, job_outputs
from pymethis.report.page import number, render
from pymethis.report.results import Repetition
from pymethis.version import __version__

DATING_FILES = ("report.html", "results.json", "tracts.bed", "ancestry.arrow")

_FEW_CROSSOVERS = 50  # Morgans times chromosomes times generations
_DRIFTED = 0.9
_CLOSE_SOURCES = 0.05
_RECENT = 10


def write_dating(
    result: Dating | PulseChoice, out: PathLike, *, settings: Mapping[str, Any] | None = None, overwrite: bool = False
) -> None:
    """Write report.html, results.json, tracts.bed and ancestry.arrow, and warn of the report's cautions.

    Args:
        result: From `date_pulses` or `choose_pulses`.
        out: The folder.
        settings: Anything to record of how the result was made.
        overwrite: Replace other results in the folder, and any other file with one of those names.
    """
    dating = result.dating if isinstance(result, PulseChoice) else result
    job = {"command": "date", "data": dating.chain.data.file, "results": [repr(result), repr(dating)]}
    with job_outputs(out, DATING_FILES, job, overwrite=overwrite) as outputs:
        cautions = save_dating(result, outputs, settings or {})
    warn(*cautions)


def save_dating(
    result: Dating | PulseChoice,
    outputs: Outputs,
    settings: Mapping[str, Any],
    repetition: Repetition | None = None,
    warned: Iterable[str] = (),
) -> list[str]:
    """Returns the cautions in the files, which include what the user was `warned` of on the way."""
    choice, dating = (result, result.dating) if isinstance(result, PulseChoice) else (None, result)
    data, ancestry, settings = dating.chain.data, dating.local_ancestry(), dict(sorted(settings.items()))
    cautions = list(dict.fromkeys([*_cautions(dating), *data.cautions(), *warned]))
    results = {
        "pulses": _records(dating.to_frame()),
        "proportions": dating.proportions.to_dict(),
        "contrast": dating.contrast,
        "log_likelihood": dating.log_likelihood,
        "bootstrap": len(dating.replicates),
        "models": _records(choice.models) if choice else [],
        "tests": _records(choice.tests.reset_index()) if choice else [],
        "data": {
            "file": data.file,
            "samples": len(data.samples),
            "sites": len(data.positions),
            "centimorgans": 100 * data.map_length,
            "dropped": dict(data.dropped),
        },
        "warnings": cautions,
        "settings": settings,
        "software": {"pymethis": __version__},
        "repeat": repetition and repetition.to_dict(),
    }
    write_text(outputs.path("results.json"), json.dumps(results, indent=2, ensure_ascii=False, default=str) + "\n")
    ancestry.write_tracts(outputs.path("tracts.bed"))
    ancestry.write_posteriors(outputs.path("ancestry.arrow"))
    page = render(
        "dating.html",
        data=data,
        dating=dating,
        choice=choice,
        ancestry=ancestry,
        finding=_finding(dating),
        cautions=cautions,
        settings=settings,
        repetition=repetition,
        version=__version__,
    )
    write_text(outputs.path("report.html"), page)
    return cautions


def _records(frame: Any) -> Sequence[dict[str, Any]]:
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def _finding(dating: Dating) -> str:
    low, high = dating.fit.design.time_bounds

    def when(pulse: Any) -> str:
        if pulse.verdict not in (DATED, FIXED):
            limits = {
                TOO_RECENT: f"at or after the lower bound of {low:g}",
                TOO_OLD: f"at or before the upper bound of {high:,g}",
            }
            return (
                f"{limits[pulse.verdict]} generations ago"
                if pulse.verdict in limits
                else "at a time that the data do not tell"
            )
        interval = f" (95%: {_time(pulse.time_lower)} to {_time(pulse.time_upper)})" if pulse.time_lower > 0 else ""
        return f"{_time(pulse.time)} generations ago{interval}{', as assumed' * (pulse.verdict == FIXED)}"

    founder, first, *later = dating.to_frame().itertuples()
    mixture = join_and(f"{share:.1%} {source}" for source, share in dating.proportions.items())
    sentences = [
        f"The samples' ancestry is {mixture}.",
        f"{founder.source} and {first.source} mixed {when(first)}, "
        f"in the proportions {1 - first.replaced:.0%} and {first.replaced:.0%}.",
        *(f"{pulse.source} replaced {pulse.replaced:.1%} of the population {when(pulse)}." for pulse in later),
    ]
    return " ".join(sentences)


def _time(generations: float) -> str:
    return f"{generations:.1f}" if generations < 100 else number(generations)


def _cautions(dating: Dating) -> list[str]:
    data, pulses, found = dating.chain.data, dating.to_frame(), []
    if data.divergences is not None and (fst := float(np.sort(data.divergences)[:2].mean())) < _CLOSE_SOURCES:
        found.append(
            f"Two of the sources are closely related (Fst = {fst:.3f}). In simulations at an Fst of 0.025, dates were "
            "off by tens of percent, far more than their intervals allow."
        )
    if dating.contrast < _DRIFTED:
        found.append(
            f"The true sources seem to differ by only {dating.contrast:.0%} of what their panels do. The model allows "
            "for that, but in simulations with drifted panels dates were still too old by tens of percent."
        )
    for pulse in pulses.itertuples():
        name = f"Pulse {pulse.Index} ({pulse.source})"
        if pulse.verdict not in (DATED, FIXED, FOUNDER):
            found.append(f"{name} has no date: {pulse.verdict}.")
        elif pulse.verdict == DATED and pulse.time < _RECENT:
            found.append(
                f"{name} is so recent that chromosomes are not yet Markov chains. In simulations such dates were about "
                "0.3 generations too young, and their 95% intervals held the truth about 80% of the time."
            )
        elif pulse.verdict == DATED and data.is_too_sparse_for(pulse.time):
            found.append(
                f"{name} left tracts of only a few sites each, where errors and linkage in the sources look alike."
            )
        elif (
            pulse.verdict == DATED
            and pulse.time * pulse.share * data.map_length * data.ploidies.sum() < _FEW_CROSSOVERS
        ):
            found.append(
                f"{name} is dated from fewer than about {_FEW_CROSSOVERS} tracts, so its interval may be too narrow."
            )
    return found
