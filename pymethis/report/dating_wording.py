"""What the report says of the dates of pulses."""

from typing import Any

from pymethis.errors import join_and, number
from pymethis.hmm.dating import Dating
from pymethis.hmm.decay.curve_fit import CANNOT_TELL, PULSES, STEADY_FLOW
from pymethis.hmm.fitting import DATED, FIXED, FOUNDER, TOO_BROKEN, TOO_OLD, TOO_RECENT
from pymethis.inference.estimator import Citation

MEDINA_2018 = Citation(
    "Medina, Thornlow, Nielsen and Corbett-Detig (2018). Estimating the timing of multiple admixture pulses during "
    "local ancestry inference.",
    "10.1534/genetics.118.301411",
)
_CHINTALAPATI_2022 = Citation(
    "Chintalapati, Patterson and Moorjani (2022). The spatiotemporal patterns of major human admixture events during "
    "the European Holocene.",
    "10.7554/eLife.77625",
)
_LOH_2013 = Citation(
    "Loh, Lipson, Patterson, Moorjani, Pickrell, Reich and Berger (2013). Inferring admixture histories of human "
    "populations using linkage disequilibrium.",
    "10.1534/genetics.112.147330",
)
_TOO_BROKEN = (
    "There is no date: the contigs are too short to show where tracts of ancestry end. Place them on chromosomes, or "
    "use `run`, which dates from the spread of ancestry between people."
)
_FEW_CROSSOVERS = 50  # Morgans times chromosomes times generations
_DRIFTED = 0.9
_CLOSE_SOURCES = 0.05
_RECENT = 10
_FLOWS = {
    PULSES: "Steady gene flow up to the present fits worse",
    CANNOT_TELL: "The data cannot tell this from steady gene flow up to the present",
    STEADY_FLOW: "Steady gene flow up to the present fits better",
}


def dating_citations(dating: Dating) -> list[Citation]:
    return [MEDINA_2018, *(_CHINTALAPATI_2022, _LOH_2013) * bool(dating.check)]


def dating_finding(dating: Dating) -> str:
    low, high = dating.fit.design.time_bounds
    if TOO_BROKEN in dating.verdicts:
        return _TOO_BROKEN
    if dating.check and dating.check.fails:
        return "No date can be trusted, since two methods disagree. See the cautions."

    ages = dating.chronology.ages
    origin = "before the youngest sample lived" if ages.std() else "before the samples lived" if ages.any() else "ago"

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
        text = f"{_time(pulse.time)} generations {origin}{interval}{', as assumed' * (pulse.verdict == FIXED)}"
        if not dating.chronology.is_known:
            return text
        interval = (
            f" (95%: {_years(pulse.years_lower)} to {_years(pulse.years_upper)})" if pulse.years_lower > 0 else ""
        )
        return f"{text}, or {_years(pulse.years)} years ago{interval}"

    founder, first, *later = dating.to_frame().itertuples()
    sentences = [
        f"By the lengths of ancestry tracts, {founder.source} and {first.source} mixed {when(first)}, "
        f"in the proportions {1 - first.replaced:.0%} and {first.replaced:.0%}.",
        *(f"{pulse.source} replaced {pulse.replaced:.1%} of the population {when(pulse)}." for pulse in later),
    ]
    for flow, words in _FLOWS.items():
        if names := [name for name, own in dating.flows.items() if own == flow]:
            sentences.append(f"{words}{f', for {join_and(names)}' * (len(dating.flows) > 1)}.")
    return " ".join(sentences)


def _years(years: float) -> str:
    return f"{float(f'{years:.3g}'):,.0f}"


def _time(generations: float) -> str:
    return f"{generations:.1f}" if generations < 100 else number(generations)


def dating_cautions(dating: Dating) -> list[str]:
    data, pulses, found = dating.chain.data, dating.to_frame(), []
    is_likelihood = dating.method == "likelihood"
    for row in dating.check.to_frame().query("disagree").itertuples() if dating.check else ():
        found.append(
            f"The decay of linkage dates {row.source}'s ancestry to {_time(row.time)} ± {row.standard_error:.2g} "
            f"generations, where the fitted pulses imply {_time(row.expected)}. The history may have more pulses or "
            "steady flow, or a source may be missing or far from its panel. Try more pulses, or other sources."
        )
    if STEADY_FLOW in dating.flows.values():
        found.append(
            "Steady gene flow fits better than these pulses, so their dates are only averages over a long time. "
            "Use `run` with a scenario of steady flow. Without a genetic map, uneven recombination can look the same."
        )
    if is_likelihood and (fst := data.closest_fst) < _CLOSE_SOURCES:
        found.append(
            f"Two of the sources are closely related (Fst = {fst:.3f}). In simulations at an Fst of 0.025, dates were "
            "off by tens of percent, far more than their intervals allow."
        )
    if (ratio := data.length_factors[1] / data.length_factors[0]) > 1:
        found.append(
            f"The genome's length in Morgans is known only within a factor of {ratio:.2g}, and so are the dates: quote "
            "the intervals, not their middles. A map, a `rate` or `morgans` would narrow them."
        )
    found += [
        f"The panel of {source} was taken to be {fraction:.0%} {other}, and the dates and shares allow for that."
        for source, other, fraction in data.unmixed
    ]
    found += [
        f"The population that {data.sources[source]} stands for was already about {fraction:.0%} like the other "
        "panels, by drift or by admixture too old to date. The shares leave that out."
        for source, fraction in data.mixed
    ]
    if is_likelihood and dating.contrast < _DRIFTED:
        found.append(
            f"The true sources seem to differ by only {dating.contrast:.0%} of what their panels do. The model allows "
            "for that, but in simulations with drifted panels dates were still too old by tens of percent."
        )
    for pulse in pulses.itertuples():
        name = f"Pulse {pulse.Index} ({pulse.source})"
        if pulse.verdict == TOO_BROKEN:
            found.append(_TOO_BROKEN)
        elif pulse.verdict not in (DATED, FIXED, FOUNDER):
            found.append(f"{name} has no date: {pulse.verdict}.")
        elif is_likelihood and pulse.verdict == DATED and pulse.time < _RECENT:
            found.append(
                f"{name} is so recent that chromosomes are not yet Markov chains. In simulations such dates were about "
                "0.3 generations too young, and their 95% intervals held the truth about 80% of the time."
            )
        elif is_likelihood and pulse.verdict == DATED and pulse.time > data.horizon:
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
