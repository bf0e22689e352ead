"""The results in plain words."""

from pymethis.model.patterns import Constant, Decreasing, Increasing, Pulses
from pymethis.model.scenario import Scenario
from pymethis.report.results import Results
from pymethis.validation import list_some

UNINFORMED_ERROR = 0.8  # a cross-validation error from which an estimate is mostly its prior
_USUAL_SIMULATIONS = 2_000
_CLOSE_VOTES = 0.1


def describe(scenario: Scenario) -> str:
    """For example, "a decreasing contribution from Afr and 2 pulses from Eur"."""

    def flow(source: str) -> str:
        match scenario.contributions.get(source):
            case Pulses(pulses=pulses):
                return "one pulse" if len(pulses) == 1 else f"{len(pulses)} pulses"
            case Constant():
                return "a constant contribution"
            case Decreasing():
                return "a decreasing contribution"
            case Increasing():
                return "an increasing contribution"
        return "nothing more"

    return " and ".join(f"{flow(source)} from {source}" for source in scenario.sources)


def findings(results: Results) -> list[str]:
    scenario, admixed = results.table.scenario(results.best), results.data.admixed
    story = f"a founding {scenario.generations} generations ago, followed by {describe(scenario)}"
    if (choice := results.choice) is None:
        sentences = [f"One scenario was assumed for {admixed}, {results.best}: {story}."]
    else:
        rivals = choice.votes.drop(choice.best)
        sentences = [
            f"Of {len(choice.votes)} scenarios, {choice.best} explains the genotypes of {admixed} best: {story}.",
            f"It won {choice.votes[choice.best]:.0%} of the votes, against {rivals.max():.0%} for {rivals.idxmax()}. "
            f"If one of these scenarios is true, the probability that it is this one is {choice.posterior_probability:.2f}.",
        ]
    if results.history is not None:
        bands = results.history.bands
        today = bands[(bands["quantity"] == "ancestry") & (bands["generation"] == scenario.generations)]
        shares = (
            f"{row.median:.1%} from {row.source} ({row.lower:.1%} to {row.upper:.1%})"
            for row in today.itertuples()
        )
        sentences.append(
            f"Under it, today's ancestry is {' and '.join(shares)}; the ranges are 95% intervals."
        )
    if results.validation is not None:
        errors = results.validation.to_frame()["error"].sort_values()
        if informed := list(errors.index[errors < UNINFORMED_ERROR]):
            sentences.append(f"Data like these inform {', '.join(informed)}, in that order.")
        if uninformed := list(errors.index[errors >= UNINFORMED_ERROR]):
            sentences.append(
                f"They say little about {', '.join(uninformed)}: those estimates mostly repeat the prior."
            )
    return sentences


def cautions(results: Results) -> list[str]:
    """Reasons, particular to this run, to doubt it."""
    found = []
    if results.posterior is not None and (outside := results.posterior.outside):
        found.append(
            f"No simulation of {results.best} reached the observed value of {list_some(outside, 8)}. The scenario does "
            "not reproduce the data in these respects, so the estimates are extrapolated and may be too narrow."
        )
    if (choice := results.choice) is not None:
        rivals = choice.votes.drop(choice.best)
        if choice.votes[choice.best] - rivals.max() < _CLOSE_VOTES:
            found.append(
                f"The vote is close: {rivals.idxmax()} explains the data about as well as {choice.best}."
            )
        if (simulations := len(results.table) // len(choice.votes)) < _USUAL_SIMULATIONS:
            found.append(f"{simulations:,} simulations a scenario make a trial run. The paper used 10,000.")
    return [*found, *results.warnings]
