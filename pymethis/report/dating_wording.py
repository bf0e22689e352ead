"""The dates of pulses in plain words."""

from typing import Any

from pymethis.errors import number
from pymethis.hmm.dating import Dating
from pymethis.hmm.fitting import DATED, FIXED, FOUNDER, TOO_OLD, TOO_RECENT

_FEW_CROSSOVERS = 50  # Morgans times chromosomes times generations
_DRIFTED = 0.9
_CLOSE_SOURCES = 0.05
_RECENT = 10


def dating_finding(dating: Dating) -> str:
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
    sentences = [
        f"By the lengths of ancestry tracts, {founder.source} and {first.source} mixed {when(first)}, "
        f"in the proportions {1 - first.replaced:.0%} and {first.replaced:.0%}.",
        *(f"{pulse.source} replaced {pulse.replaced:.1%} of the population {when(pulse)}." for pulse in later),
    ]
    return " ".join(sentences)


def _time(generations: float) -> str:
    return f"{generations:.1f}" if generations < 100 else number(generations)


def dating_cautions(dating: Dating) -> list[str]:
    data, pulses, found = dating.chain.data, dating.to_frame(), []
    if (fst := data.closest_fst) < _CLOSE_SOURCES:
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
