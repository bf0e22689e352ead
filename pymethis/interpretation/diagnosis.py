"""Why a model does not fit, in plain words, and what to do about it."""

import math
from typing import NamedTuple

from pymethis.errors import join_and, number
from pymethis.evidence.cohort import Cohort
from pymethis.evidence.tracts.map_check import unevenness
from pymethis.evidence.tracts.tract_data import TractData
from pymethis.interpretation.flexible import ONGOING, SEVERAL, STRUCTURED, Statements
from pymethis.interpretation.histories import InferredHistory
from pymethis.interpretation.predictive import LINKAGE, PredictiveCheck

MISSING_SOURCE, STRUCTURE, SCENARIOS, MAP, UNKNOWN = "missing source", "structure", "scenarios", "map", "unknown"
_LIKELY = 0.7
# Good maps give about 0.1. The flexible model has more room than scenarios to explain a wrong one away.
_UNEVEN_FOR_FLEXIBLE, _UNEVEN_FOR_SCENARIOS = 0.35, 0.55
_MAP_REMEDY = (
    "Check that the map is of this species, of the sites' genome build and in the stated unit, and that any tracts "
    "were called with it."
)
_FLEXIBLE_REMEDY = "remove the scenarios from the study, to fit the flexible model"


class Diagnosis(NamedTuple):
    """Why the verdict is "does not fit".

    Attributes:
        cause: "missing source", "structure", "scenarios", "map" or "unknown".
        explanation: What was seen, and what it probably means.
        remedy: What to do.
    """

    cause: str
    explanation: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.explanation} {self.remedy}"


def missing_source(cohort: Cohort, remedy: str | None) -> Diagnosis:
    """For a cohort whose unsampled source the study cannot include. The `remedy` replaces the usual one."""
    assert cohort.unsampled is not None
    *others, own = cohort.unsampled.ancestry
    shares = join_and(f"{share:.0%} from {name}" for name, share in zip(cohort.sources, others, strict=True))
    return Diagnosis(
        MISSING_SOURCE,
        f"A source is missing: {cohort.admixed} has tracts of an ancestry that is not {' or '.join(cohort.sources)} "
        f"(Z = {cohort.unsampled.z:.1f}). Very roughly it gave {own:.0%}, which would leave {shares}.",
        remedy
        or 'Add a sample of it to `sources`; or add unsampled = "NAME" to [data], and that source to the scenarios; or '
        f"{_FLEXIBLE_REMEDY}, which includes it. To ignore it, set unsampled = false.",
    )


def wrong_map(cohort: Cohort, *, is_flexible: bool) -> Diagnosis | None:
    """If the cohort's tracts switch so unevenly along the map that a history would be bent to explain it."""
    in_cm = [part for part in cohort.parts if isinstance(part, TractData) and part.design.unit == "cM"]
    spread = max((unevenness(part.tracts) for part in in_cm), default=0)
    if spread < (_UNEVEN_FOR_FLEXIBLE if is_flexible else _UNEVEN_FOR_SCENARIOS):
        return None
    return Diagnosis(
        MAP,
        f"Ancestry should switch about as often in every cM, but from region to region its rate differs by a factor of "
        f"about {math.exp(spread):.1f}. So the genetic map or the calls of local ancestry are probably wrong, and one "
        "pulse would be taken for several.",
        f"{_MAP_REMEDY} A uniform rate will not do where recombination is so uneven. For phased genotypes with no "
        "better map, set painting = false and leave out the map, for rougher dates.",
    )


def diagnose(
    check: PredictiveCheck,
    flexible_check: PredictiveCheck | None = None,
    statements: Statements | None = None,
    history: InferredHistory | None = None,
) -> Diagnosis:
    """The likely cause of a failed `check`. The other arguments are of the flexible model, if that was tried after."""
    if flexible_check and statements and history and not flexible_check.fails:
        return _lacking(statements, history)
    was_flexible = bool(flexible_check) or any(check.table.scenario(name).arrivals for name in check.table.scenarios)
    if not was_flexible:
        return Diagnosis(
            UNKNOWN,
            "The scenarios may lack something that shaped the data, such as another date, later migration or structure "
            "in the sample.",
            f"To find out, {_FLEXIBLE_REMEDY}.",
        )
    parts = (flexible_check or check).distances
    if LINKAGE in parts and parts.idxmax() == LINKAGE:
        return Diagnosis(
            MAP,
            "No history gives ancestry that runs along the chromosomes as it does in the data, so the genetic map or "
            "the calls of local ancestry are probably wrong.",
            _MAP_REMEDY,
        )
    return Diagnosis(
        UNKNOWN,
        "No history of random mating gives ancestry that varies among people as it does in the data. The sample may "
        "hold families or people of another origin, or mates may be chosen by ancestry.",
        "Look at the people with `pymethis inspect`, and analyse unlike groups apart; or add `mating` to a scenario.",
    )


def _lacking(statements: Statements, history: InferredHistory) -> Diagnosis:
    """What the flexible model, which fits, has that the study's scenarios may lack."""
    chances = statements.probabilities["probability"]
    age, lower, upper = map(number, history.derived.loc["age"].iloc[:3])
    words = {SEVERAL: "more than one pulse", ONGOING: "migration that still goes on"}
    features = [f"admixture about {age} generations old ({lower} to {upper})"]
    features += [f"{words[name]} (probability {chances[name]:.2f})" for name in words if chances[name] >= _LIKELY]
    if chances[SEVERAL] <= 1 - _LIKELY:
        features.append(f"a single pulse (probability {1 - chances[SEVERAL]:.2f})")
    if chances[STRUCTURED] >= _LIKELY:
        return Diagnosis(
            STRUCTURE,
            f"The sample is probably from several places that differ in ancestry (probability "
            f"{chances[STRUCTURED]:.2f}), which the scenarios leave out. With that, a quick fit of the flexible model "
            f"finds {join_and(features)}.",
            f"Analyse each place apart; or add structure = [0, 0.6] to the study; or {_FLEXIBLE_REMEDY}.",
        )
    return Diagnosis(
        SCENARIOS,
        f"The scenarios leave out what the data need. A quick fit of the flexible model does fit, with "
        f"{join_and(features)}.",
        f"Widen the priors or add a scenario to allow that; or {_FLEXIBLE_REMEDY}.",
    )
