"""The results in plain words."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from pymethis.errors import join_and, list_some, number
from pymethis.evidence.inspection.hybrids import class_names
from pymethis.evidence.inspection.inspection import KINSHIP_CHECK
from pymethis.inference.calibration import JOINTLY
from pymethis.inference.estimator import MAS_SANDOVAL_2023, Citation
from pymethis.model.contributions import Constant, Decreasing, Increasing, Pulses
from pymethis.model.derived import meaning_of
from pymethis.model.patterns import Pattern
from pymethis.model.scenario import Scenario
from pymethis.painting.painted import Painting
from pymethis.report.dating_wording import MEDINA_2018, dating_cautions, dating_citations, dating_finding
from pymethis.report.flexible_wording import ancestry_today, flexible_findings
from pymethis.report.results import MISFITS, NOT_ADMIXED, Results
from pymethis.tables.table import ReferenceTable

UNINFORMED_ERROR = 0.8  # a cross-validation error from which an estimate is mostly its prior
_USUAL_SIMULATIONS = 2_000
_CLOSE_VOTES = 0.1
_POOR_FIT = 0.05
_STEADY_WINS = 0.75
FAR_DEVIATIONS = 3
_MOST_LISTED = 5
_FORTES_LIMA_2021 = Citation(
    "Fortes-Lima, Laurent, Thouzeau, Toupance and Verdu (2021). Complex genetic admixture histories reconstructed with "
    "Approximate Bayesian Computation.",
    "10.1111/1755-0998.13325",
)
_MILLER_2021 = Citation(
    "Miller, Cole, Forré, Louppe and Weniger (2021). Truncated marginal neural ratio estimation. Advances in Neural "
    "Information Processing Systems 34."
)
_LI_2003 = Citation(
    "Li and Stephens (2003). Modeling linkage disequilibrium and identifying recombination hotspots using "
    "single-nucleotide polymorphism data. Genetics 165:2213-2233.",
    "10.1093/genetics/165.4.2213",
)
_CONOMOS_2016 = Citation(
    "Conomos, Reiner, Weir and Thornton (2016). Model-free estimation of recent genetic relatedness. American Journal "
    "of Human Genetics 98:127-148."
)


def describe(scenario: Scenario, *, with_mating: bool = True) -> str:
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

    if scenario.arrivals:
        return "any mix of later pulses and steady flow"
    stories = {source: flows(source) for source in scenario.sources}
    if len(alike := set(stories.values())) == 1 and not scenario.contributions:
        stories = {"each source": alike.pop()}
    mating = ", with assortative mating" if scenario.mating and with_mating else ""
    return join_and(f"{story} from {source}" for source, story in stories.items()) + mating


def mutation(scenario: Scenario) -> str:
    """Say how the markers mutate, for the report's methods section."""
    if (model := scenario.mutation) is None:
        return "no mutation"
    settings = ", ".join(f"{name} = {prior}" for name, prior in model.priors().items())
    return f"generalised stepwise mutation with indels ({settings})"


def findings(results: Results) -> list[str]:
    """Paragraphs: the ancestry and the scenario, its parameters, and the dates of pulses."""
    cohort, dating, painting = results.cohort, results.dating, results.painting
    if results.diagnosis and not results.table:
        return [f"The model does not fit, so there is no history to report. {results.diagnosis}"]
    if results.statements and not results.diagnosis:
        tested = [repr(results.mating)] if results.mating else []
        others = [*([dating_finding(dating)] if dating else []), *([_painting_finding(painting)] if painting else [])]
        return [*flexible_findings(results), *tested, *others]
    if cohort.inspection and not (results.table or dating or painting):
        return [cohort.inspection.finding()]
    shares = (
        painting.mean_ancestry().tolist()
        if painting
        else dating.proportions.tolist()
        if dating
        else cohort.mean_ancestry()
    )
    if cohort.unsampled:  # these would give its share to the others, and the history has the right ones
        return [
            *[ancestry_today(results)] * (not results.diagnosis and bool(results.history)),
            *_history_findings(results),
        ]
    mixture = shares and join_and(
        f"{share:.1%} from {name}" for name, share in zip(cohort.sources, shares, strict=True)
    )
    opening = f"The ancestry of the sampled individuals of {cohort.admixed} is on average {mixture}." if mixture else ""
    paragraphs = _history_findings(results) if results.table else []
    paragraphs += [dating_finding(dating)] if dating else []
    paragraphs += [_painting_finding(painting)] if painting else []
    return [f"{opening} {paragraphs[0]}".strip(), *paragraphs[1:]]


def _painting_finding(painting: Painting) -> str:
    if (fit := painting.fit) is None:
        return "Each person's pair of ancestries was called along the chromosomes."
    found = f"On mosaics of the panels' people, painting miscalls {fit.measured.miscalled:.1%} of the ancestry."
    if painting.phase != "none":
        return f"{found} The phase shows next to no switch errors."
    return (
        f"{found} The phase switches at about {fit.model.switch_rate:.2%} of heterozygous sites. The "
        f"{painting.repaired_switches:,} switches that ancestry reveals were repaired; those between haplotypes of one "
        "ancestry cannot be seen."
    )


def _history_findings(results: Results) -> list[str]:
    scenario, mating = results.scenario, results.mating
    tested = [repr(mating)] * bool(mating)
    if results.verdict == MISFITS:
        return [
            f"The model does not fit, so there is no history to report: simulations from the posterior of "
            f"{results.best} do not resemble the data. {results.diagnosis} The estimates further down serve only to "
            "find the cause.",
            *tested,
        ]
    if mating and scenario.mating and not mating.assortment.is_shown:
        chances = join_and(f"{chance:.2f} for {name}" for name, chance in mating.demographies.items())
        return [
            *tested,
            f"Among the test's histories, the probabilities are {chances}. The study's own model, {results.best}, "
            "leans on assortment that the data do not show, so its estimates further down are only for comparison.",
        ]
    story = f"after the founding came {describe(scenario, with_mating=False)}"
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
    paragraphs = [*tested, f"{verdict} {_date(results, scenario)}"]
    if (posterior := results.posterior) is not None and results.validation is not None:
        errors, summary = results.validation.to_frame()["error"].sort_values(), posterior.to_frame()
        if mating and scenario.mating:  # the test speaks for these
            errors = errors.drop(list(scenario.mating.parameters(scenario.sources)), errors="ignore")
        meanings = {name: f"the {known.meaning}" for name, known in posterior.parameters.items()}
        sentences = []
        if estimates := [
            f"{meanings[name]} was {number(median)} ({number(lower)} to {number(upper)})"
            for name, median, lower, upper, *_ in summary.loc[errors.index[errors < UNINFORMED_ERROR][:3]].itertuples()
        ]:
            sentences.append(f"Under it, the best-informed estimates, with 95% intervals: {'; '.join(estimates)}.")
        if uninformed := [meanings[name] for name in errors.index[errors >= UNINFORMED_ERROR]]:
            sentences.append(f"Data like these say little about {' or '.join(uninformed)}.")
        paragraphs += [" ".join(sentences)] * bool(sentences)
    return paragraphs


def _date(results: Results, scenario: Scenario) -> str:
    if results.posterior is None or results.validation is None or "generations" not in scenario.parameters():
        return f"The date of the founding, {scenario.generations} generations ago, is assumed and not estimated."
    prior = f"{scenario.calendar.shortest} to {scenario.calendar.longest} generations ago"
    if results.validation.to_frame().loc["generations", "error"] >= UNINFORMED_ERROR:
        return f"The date of the founding was left free, from {prior}."
    median, lower, upper = map(number, results.posterior.to_frame().loc["generations"].iloc[:3])
    return f"The founding is dated to {median} generations ago ({lower} to {upper}), from a prior of {prior}."


def calibrated(name: str) -> str:
    """What a row of `CrossValidation.calibration` is of."""
    return "all the parameters together" if name == JOINTLY else meaning_of(name)


def far_statistics(deviations: pd.Series, table: ReferenceTable) -> str:
    """The statistics that lie farthest out, in words: "the number of Afr tracts of 1 to 2 cM is 4.2 ..."."""
    farthest = deviations.sort_values(key=abs, ascending=False, kind="stable")[:_MOST_LISTED]
    described = [
        f"{table.declared[name].meaning} is {abs(z):.1f} standard deviations {'higher' if z > 0 else 'lower'}"
        for name, z in farthest.items()
    ]
    return "; ".join(described) + f"; and {len(deviations) - _MOST_LISTED} more" * (len(deviations) > _MOST_LISTED)


def citations(results: Results) -> list[Citation]:
    """The papers behind the methods that ran."""
    found = [_FORTES_LIMA_2021, *[MAS_SANDOVAL_2023] * bool(results.scenario.mating)] if results.table else []
    found += [_MILLER_2021] * bool(results.truncation or (results.table and results.table.truncation))
    found += results.choice.chosen_by.choice_citations if results.choice else ()
    found += results.posterior.estimated_by.citations if results.posterior else ()
    found += dating_citations(results.dating) if results.dating else ()
    found += [_LI_2003 if results.painting.fit else MEDINA_2018] if results.painting else ()
    found += [_CONOMOS_2016] * any(check.startswith(KINSHIP_CHECK) for check in results.cohort.checks)
    return list(dict.fromkeys(found))


def cautions(results: Results) -> list[str]:
    """Reasons, particular to this analysis, to doubt it."""
    found = results.cohort.inspection
    first = [*[found.finding()] * (results.verdict == NOT_ADMIXED), *found.cautions()] if found else []
    first = [str(results.diagnosis), *first] if results.diagnosis else first
    if (unsampled := results.cohort.unsampled) and not results.diagnosis:
        first.append(
            f"The source {unsampled.name} has no sample, so its share rests on how the others' ancestry falls short, "
            "and is far less sure than with one. Each person's ancestry is not given, and the figure of the "
            "first look counts it as the others'."
        )
    first += results.painting.cautions() if results.painting else ()
    return [*first, *_history_cautions(results), *(dating_cautions(results.dating) if results.dating else ())]


def _history_cautions(results: Results) -> list[str]:
    found: list[str] = []
    if results.table is None or results.fit is None:
        return found
    if (mating := results.mating) and results.scenario.mating and not mating.assortment.is_shown:
        found.append(
            f"The estimates of AM and SB under {results.best} assume that only mate choice keeps ancestries apart. "
            "Recent migration or a sample from several places would do so too, and the test cannot rule those out. The "
            "estimates are for comparison with Mas-Sandoval et al. (2023), and are no evidence of assortment."
        )
    if results.fit.p_value < _POOR_FIT:
        found.append(
            f"The data lie farther from the simulations of {results.best} than those lie from each other (goodness of "
            f"fit, p = {results.fit.p_value:.3f}). It may be the best of these scenarios and still be wrong."
        )
    if len(far := results.misfit[results.misfit.abs() > FAR_DEVIATIONS]):
        found.append(
            f"Simulations of {results.best} with the observed ancestry proportions do not reproduce the data, "
            f"in which {far_statistics(far, results.table)}. The sources may differ from their "
            "samples, or the loci were chosen, in ways that the model lacks. The estimates can absorb such a misfit, "
            "so the intervals may understate the uncertainty."
        )
    if (check := results.predictive) is not None and check.p_value < _POOR_FIT:
        found.append(
            f"Simulations from the posterior do not resemble the data (p = {check.p_value:.3f}). In the data, "
            f"{far_statistics(check.deviations[:_MOST_LISTED], results.table)}. The scenario lacks something that "
            "shaped the data, or the data have errors that it lacks, so the estimates may be biased and too precise."
        )
    if (validation := results.validation) is not None:
        coverage = validation.to_frame()["coverage"]
        lowest = 0.95 - 0.02 - 3 * (0.95 * 0.05 / len(validation.truth)) ** 0.5
        if len(poor := coverage[coverage < lowest]):
            found.append(
                f"In cross-validation the 95% intervals of {list_some(poor.index)} held as few as {poor.min():.0%} "
                "of the true values."
            )
        held = validation.calibration.get(0.95, pd.Series(dtype=float))
        if len(poor := held[held < lowest]):
            found.append(
                f"In cross-validation the posterior's 95% regions held the truth as seldom as {poor.min():.0%} of the "
                f"time ({list_some(map(calibrated, poor.index))}), so it is too sure. Simulate more."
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
        simulations = len(results.table) // len(choice.votes)
        if simulations < _USUAL_SIMULATIONS and not results.table.truncation:
            found.append(f"{simulations:,} simulations a scenario make a trial run. The paper used 10,000.")
    found += [
        f"The {step} is {own}. Ask for more, with `simulations`."
        for step, own in results.stability.items()
        if not own.is_stable
    ]
    return found


def shown_columns(people: pd.DataFrame, sources: tuple[str, ...]) -> pd.DataFrame:
    """The table of people for a page: without empty columns, and with only the likeliest class's probability."""
    classes = [f"p.{name}" for name in class_names(*sources)] if len(sources) == 2 else []
    classes = [name for name in classes if name in people]
    shown = people.drop(columns=classes).dropna(axis=1, how="all")
    if classes and "hybrid_class" in shown:
        shown.insert(shown.columns.get_loc("hybrid_class") + 1, "probability", people[classes].max(axis=1))
    return shown


def person_rows(people: pd.DataFrame) -> Iterator[tuple[str, str, list[str]]]:
    """Each person's name and status, and their row of the table as text."""

    def text(value: object) -> str:
        if isinstance(value, bool | np.bool_):
            return "yes" if value else "no"
        return "" if pd.isna(value) else f"{value:.3f}" if isinstance(value, float) else str(value)

    for (name, *cells), status in zip(people.itertuples(), people["status"], strict=True):
        yield name, status, list(map(text, cells))
