"""Refuses a population that is too small for the sample, or too large for memory."""

from pymethis.errors import PymethisError
from pymethis.model.scenario import Scenario
from pymethis.pedigree.ancestors import MAX_ANCESTORS, UNSHARED_GENERATIONS, size_needed

_MOST_PIECES = 200_000_000  # haplotypes times Morgans times generations
_MOST_BRED = 100_000  # in one generation, under assortative mating


def check_population(scenario: Scenario, people: int, *, like_methis: bool, centimorgans: float = 0) -> None:
    """`centimorgans` is the length of the chromosomes that are passed down whole."""
    if people * centimorgans / 50 * scenario.calendar.longest > _MOST_PIECES:
        raise PymethisError(
            f"Scenario {scenario.name} would cut the sample's chromosomes into over {_MOST_PIECES:,} pieces. Sample "
            "fewer people, or give fewer generations."
        )
    if scenario.mating and like_methis:
        raise PymethisError(f"Scenario {scenario.name} has `mating`, which MetHis lacks. Remove that or `like_methis`.")
    if scenario.mating and scenario.size.largest > _MOST_BRED:
        raise PymethisError(f"With `mating`, a generation has at most {_MOST_BRED:,} people. Lower `size`.")
    like_methis |= bool(scenario.mating)  # relatives stay in the sample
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
