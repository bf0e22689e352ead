"""Refuses a population that is too small for the sample, or too large for memory."""

from pymethis.errors import PymethisError
from pymethis.model.scenario import Scenario
from pymethis.simulate.pedigree import MAX_ANCESTORS, UNSHARED_GENERATIONS, size_needed


def check_population(scenario: Scenario, people: int, *, like_methis: bool) -> None:
    needed = size_needed(people, like_methis=like_methis)
    smallest = scenario.size.smallest(scenario.calendar, 1 if like_methis else 1 + UNSHARED_GENERATIONS)
    if smallest < needed:
        kind = "people" if like_methis else "people who share no grandparent"
        raise PymethisError(
            f"Scenario {scenario.name} has a population as small as {smallest:,}, too few to hold the sample of "
            f"{people:,} {kind}. Set `size` to at least {needed:,}, or sample only "
            f"{smallest * people // needed:,} (`max_people` in a study)."
        )
    largest, generations = scenario.size.largest, scenario.calendar.longest
    if largest * generations > MAX_ANCESTORS:
        raise PymethisError(
            f"Scenario {scenario.name} has up to {generations:,} generations of {largest:,} people, and the limit on "
            f"their product is {MAX_ANCESTORS:,}. Lower `size`: past some tens of thousands, drift is slight anyway."
        )
