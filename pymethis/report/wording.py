"""The results in plain words."""

from pymethis.messages import join_and, list_some
from pymethis.model.contributions import Constant, Decreasing, Increasing, Pulses
from pymethis.model.patterns import Pattern
from pymethis.model.scenario import Scenario
from pymethis.report.results import Results
from pymethis.report.templates import number

UNINFORMED_ERROR = 0.8  # a cross-validation error from which an estimate is mostly its prior
_USUAL_SIMULATIONS = 2_000
_CLOSE_VOTES = 0.1
_POOR_FIT = 0.05
_FAR_DEVIATIONS = 4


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

    return join_and(
        f"{' plus '.join(map(flow, scenario.contributions.get(source, ()))) or 'nothing more'} from {source}"
        for source in scenario.sources
    )


def mutation(results: Results) -> str:
    """For the methods: how the markers mutate in the best scenario."""
    if (model := results.table.scenario(results.best).mutation) is None:
        return "no mutation"
    settings = ", ".join(f"{name} = {prior}" for name, prior in model.priors().items())
    return f"generalised stepwise mutation with indels ({settings})"


def findings(results: Results) -> list[str]:
    """Paragraphs: the scenario, and then its parameters."""
    data, observed = results.data, results.table.origin.observed
    scenario = results.table.scenario(results.best)
    story = f"after the founding came {describe(scenario)}"
    if (choice := results.choice) is None:
        verdict = f"The study assumes one scenario, {results.best}: {story}."
    else:
        rivals = choice.votes.drop(choice.best)
        verdict = (
            f"Of {len(choice.votes)} scenarios, {choice.best} explains their genotypes best: {story}. It won "
            f"{choice.votes[choice.best]:.0%} of the votes, against {rivals.max():.0%} for {rivals.idxmax()}. If one "
            f"of these scenarios is true, the probability that it is this one is {choice.posterior_probability:.2f}."
        )
    shares = [value or 0.0 for name, value in observed.items() if name.startswith("mean.adm.props")]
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


def cautions(results: Results) -> list[str]:
    """Reasons, particular to this run, to doubt it."""
    found = []
    if results.fit.p_value < _POOR_FIT:
        found.append(
            f"The data lie farther from the simulations of {results.best} than those lie from each other (goodness of "
            f"fit, p = {results.fit.p_value:.3f}). It may be the best of these scenarios and still be wrong."
        )
    if len(far := results.misfit[results.misfit.abs() > _FAR_DEVIATIONS]):
        found.append(
            f"Simulations of {results.best} with the observed ancestry proportions do not reproduce "
            f"{', '.join(f'{name} ({z:+.0f})' for name, z in far.items())}, in standard deviations. The model takes "
            "its sources to be the true ones; the estimates can absorb such a misfit, "
            "so the intervals understate the uncertainty."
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
        if (simulations := len(results.table) // len(choice.votes)) < _USUAL_SIMULATIONS:
            found.append(f"{simulations:,} simulations a scenario make a trial run. The paper used 10,000.")
    return [*found, *results.warnings]
