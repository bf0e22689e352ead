"""The results in plain words."""

import pandas as pd

from pymethis.errors import join_and, list_some
from pymethis.model.contributions import Constant, Decreasing, Increasing, Pulses
from pymethis.model.patterns import Pattern
from pymethis.model.scenario import Scenario
from pymethis.report.page import number
from pymethis.report.results import Results

UNINFORMED_ERROR = 0.8  # a cross-validation error from which an estimate is mostly its prior
_USUAL_SIMULATIONS = 2_000
_CLOSE_VOTES = 0.1
_POOR_FIT = 0.05
_STEADY_WINS = 0.75
FAR_DEVIATIONS = 3


def describe(scenario: Scenario) -> str:
    """For example, "a decreasing contribution from Afr and 2 pulses from Eur"."""

    def flow(pattern: Pattern) -> str:
        match pattern:
            case Pulses(pulses=pulses):
                return "one pulse" if len(pulses) == 1 else f"{len(pulses)} pulses"
            case Constant() | Decreasing() | Increasing():
                kind = {"constant": "a constant", "decreasing": "a decreasing", "increasing": "an increasing"}
                return f"{kind[pattern.pattern]} contribution" + " for a period" * pattern.is_bounded
        return "the given contributions"

    def flows(source: str) -> str:
        late = ["a second pulse"] * bool(scenario.second_pulse and scenario.second_pulse.parameters([source]))
        return " plus ".join([*late, *map(flow, scenario.contributions.get(source, ()))]) or "nothing more"

    stories = {source: flows(source) for source in scenario.sources}
    if len(alike := set(stories.values())) == 1 and not scenario.contributions:
        stories = {"each source": alike.pop()}
    mating = ", with assortative mating" if scenario.mating else ""
    return join_and(f"{story} from {source}" for source, story in stories.items()) + mating


def mutation(results: Results) -> str:
    """For the methods: how the markers mutate in the best scenario."""
    if (model := results.table.scenario(results.best).mutation) is None:
        return "no mutation"
    settings = ", ".join(f"{name} = {prior}" for name, prior in model.priors().items())
    return f"generalised stepwise mutation with indels ({settings})"


def findings(results: Results) -> list[str]:
    """Paragraphs: the scenario, and then its parameters."""
    data = results.evidence
    scenario = results.table.scenario(results.best)
    story = f"after the founding came {describe(scenario)}"
    if (choice := results.choice) is None:
        verdict = f"The study assumes one scenario, {results.best}: {story}."
    else:
        rivals = choice.votes.drop(choice.best)
        lead = f"Next comes {rivals.idxmax()}, at {rivals.max():.2f}."
        if choice.trees:
            lead = f"It won {choice.votes.max():.0%} of the votes, against {rivals.max():.0%} for {rivals.idxmax()}."
        verdict = (
            f"Of {len(choice.votes)} scenarios, {choice.best} explains the data best: {story}. If one of these "
            f"scenarios is true, the probability that it is this one is {choice.posterior_probability:.2f}. {lead}"
        )
    shares = [value or 0.0 for name, value in results.table.origin.observed.items() if "mean.adm.props" in name]
    shares = data.tracts.ancestry().loc["A"].tolist() if data.tracts else shares
    mixture = join_and(
        f"{share:.0%} from {name}" for name, share in zip(data.sources, [*shares, 1 - sum(shares)], strict=False)
    )
    date = _date(results, scenario)
    paragraphs = [
        f"The ancestry of the sampled individuals of {data.admixed} is on average about {mixture}. {verdict} {date}"
    ]
    if (posterior := results.posterior) is not None and results.validation is not None:
        errors, summary = results.validation.to_frame()["error"].sort_values(), posterior.to_frame()
        meanings = {name: f"the {known.meaning}" for name, known in posterior.parameters.items()}
        sentences = []
        if estimates := [
            f"{meanings[name]} was {number(median)} ({number(lower)} to {number(upper)})"
            for name, median, lower, upper, *_ in summary.loc[errors.index[errors < UNINFORMED_ERROR][:3]].itertuples()
        ]:
            sentences.append(f"Under it, the best-informed estimates, with 95% intervals: {'; '.join(estimates)}.")
        if uninformed := [meanings[name] for name in errors.index[errors >= UNINFORMED_ERROR]]:
            sentences.append(f"Data like these say little about {' or '.join(uninformed)}.")
        paragraphs.append(" ".join(sentences))
    return paragraphs


def _date(results: Results, scenario: Scenario) -> str:
    if results.posterior is None or results.validation is None or "generations" not in scenario.parameters():
        return f"The date of the founding, {scenario.generations} generations ago, is assumed and not estimated."
    prior = f"{scenario.calendar.shortest} to {scenario.calendar.longest} generations ago"
    if results.validation.to_frame().loc["generations", "error"] >= UNINFORMED_ERROR:
        return f"The date of the founding was left free, from {prior}."
    median, lower, upper = map(number, results.posterior.to_frame().loc["generations"].iloc[:3])
    return f"The founding is dated to {median} generations ago ({lower} to {upper}), from a prior of {prior}."


def listed(deviations: pd.Series) -> str:
    return ", ".join(f"{name} ({z:+.1f})" for name, z in deviations.items())


def cautions(results: Results) -> list[str]:
    """Reasons, particular to this run, to doubt it."""
    found = []
    if results.fit.p_value < _POOR_FIT:
        found.append(
            f"The data lie farther from the simulations of {results.best} than those lie from each other (goodness of "
            f"fit, p = {results.fit.p_value:.3f}). It may be the best of these scenarios and still be wrong."
        )
    if len(far := results.misfit[results.misfit.abs() > FAR_DEVIATIONS]):
        found.append(
            f"Simulations of {results.best} with the observed ancestry proportions do not reproduce "
            f"{listed(far)}, in standard deviations. The sources may differ from their "
            "samples, or the loci were chosen, in ways that the model lacks. The estimates can absorb such a misfit, "
            "so the intervals may understate the uncertainty."
        )
    if (check := results.predictive) is not None and check.p_value < _POOR_FIT:
        found.append(
            f"Simulations from the posterior do not resemble the data (p = {check.p_value:.3f}). Farthest out, in "
            f"standard deviations: {listed(check.deviations[:6])}. The scenario lacks something that shaped the "
            "data, or the data have errors that it lacks, so the estimates may be biased and too precise."
        )
    if (validation := results.validation) is not None:
        coverage = validation.to_frame()["coverage"]
        lowest = 0.95 - 0.02 - 3 * (0.95 * 0.05 / len(validation.truth)) ** 0.5
        if len(poor := coverage[coverage < lowest]):
            found.append(
                f"In cross-validation the 95% intervals of {list_some(poor.index)} held as few as {poor.min():.0%} "
                "of the true values."
            )
    if results.posterior is not None and (outside := results.posterior.outside):
        found.append(
            f"No simulation of {results.best} reached the observed value of {list_some(outside, 8)}. The scenario does "
            "not reproduce the data in these respects, so the estimates are extrapolated and may be too narrow."
        )
    if (choice := results.choice) is not None:
        rivals = choice.votes.drop(choice.best)
        if choice.votes[choice.best] - rivals.max() < _CLOSE_VOTES:
            found.append(f"The vote is close: {rivals.idxmax()} explains the data about as well as {choice.best}.")
        if (wins := results.resampled_wins.get(choice.best, 0)) < _STEADY_WINS:
            rival = results.resampled_wins.drop(choice.best, errors="ignore").idxmax()
            found.append(
                f"The verdict depends on who was sampled: with the people drawn again, {choice.best} wins {wins:.0%} "
                f"of the time and {rival} {results.resampled_wins[rival]:.0%}."
            )
        if (simulations := len(results.table) // len(choice.votes)) < _USUAL_SIMULATIONS:
            found.append(f"{simulations:,} simulations a scenario make a trial run. The paper used 10,000.")
    return found
