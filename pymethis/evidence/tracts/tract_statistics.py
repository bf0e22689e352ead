"""Statistics of ancestry tracts, computed alike for observed and simulated ones. docs/tracts.md defines them."""

import itertools
from collections.abc import Mapping
from functools import cache

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Values
from pymethis.evidence.spread import ROOM, SUMMARIES, X_AGAINST_AUTOSOMES, compare_x, describe_traits, mean_by_copies
from pymethis.evidence.tracts.tracts import Columns
from pymethis.kernels.jit import inline, kernel
from pymethis.kernels.moments import covariance, mean, total
from pymethis.tables.declarations import (
    EXTENDED_SETS,
    LINKAGE_SETS,
    PAPER_SETS,
    SEX_LINKED_SETS,
    Statistic,
    StatisticSet,
)

BINS = 22
BIN_EDGES = np.append(0, 0.1 * 2 ** ((np.arange(1, BINS) + 1) / 2))

_LONG = 40.0  # cM or Mb
# Each maps a part of a column's name to its meaning, where {} is replaced by a source's name.
_TRAITS = {
    "share": "{} ancestry",
    "high": "{} ancestry on the haplotype that has more",
    "low": "{} ancestry on the haplotype that has less",
    "het": "heterozygosity for {} ancestry",
    "count": "the number of {} tracts",
    "long": "{} ancestry in long tracts",
}
_OF_ANCESTRY = {
    "F": "the deficit of heterozygosity for {} ancestry",
    "gap": "the difference in {} ancestry between a person's two haplotypes",
    "parents": "the likeness in {} ancestry of a person's two haplotypes",
    "age": "the number of {} tracts, for their heterozygosity",
}
_OF_X = X_AGAINST_AUTOSOMES | {
    "het": "heterozygosity for {} ancestry on the sex chromosome",
    "count": "the number of {} tracts on the sex chromosome",
}
_TRAIT_COUNT, _ANCESTRY_COUNT, _X_COUNT = map(len, (_TRAITS, _OF_ANCESTRY, _OF_X))  # kernels cannot read a dict
_SHARE, _HIGH, _LOW, _HET, _COUNT, _IN_LONG = range(_TRAIT_COUNT)


@cache
def profile_columns(
    sources: tuple[str, ...], has_x: bool, unit: str = "cM", prefix: str = "tracts"
) -> tuple[Statistic, ...]:
    """Declares the tract-length profile: on the autosomes and then on X, by source and by length."""
    declared = []
    for is_x, (number, source), length in itertools.product(range(1 + has_x), enumerate(sources, 1), range(BINS)):
        low, high = BIN_EDGES[length], BIN_EDGES[min(length + 1, BINS - 1)]
        span = f"of {low:.3g} to {high:.3g} {unit}" if high > low else f"over {low:.3g} {unit}"
        sets = [*PAPER_SETS, *LINKAGE_SETS, StatisticSet.PROFILE]
        sets += [StatisticSet.X_PROFILE] * is_x + [StatisticSet.FIRST_BIN] * (length == 0)
        name = f"{'X' if is_x else prefix}.profile.s{number}.b{length}"
        declared.append(Statistic(name, f"the number of {source} tracts {span}{' on the sex chromosome' * is_x}", sets))
    return tuple(declared)


@cache
def tract_columns(
    sources: tuple[str, ...], has_x: bool, unit: str = "cM", prefix: str = "tracts"
) -> tuple[Statistic, ...]:
    """Declares the values of `describe_tracts`, in their order."""
    labels = {f"s{number}": source for number, source in enumerate(sources, 1)}

    def by_source(meanings: Mapping[str, str]) -> dict[str, str]:
        return {f"{key}.{label}": what.format(name) for label, name in labels.items() for key, what in meanings.items()}

    traits = by_source(_TRAITS)
    traits["switches.high"] = "the switches of ancestry on the haplotype that has more"
    traits["switches.low"] = "the switches of ancestry on the haplotype that has fewer"
    meanings = {
        f"{prefix}.{trait}.{summary}": f"the {word} over people of {what}"
        for trait, what in traits.items()
        for summary, word in SUMMARIES.items()
    }
    meanings |= {f"{prefix}.{name}": meaning for name, meaning in by_source(_OF_ANCESTRY).items()}
    for one, other in itertools.combinations(labels, 2):
        meanings[f"{prefix}.cor.{one}.{other}"] = f"the correlation of {labels[one]} and {labels[other]} ancestry"
    on_x = [Statistic(f"X.{name}", meaning, SEX_LINKED_SETS) for name, meaning in by_source(_OF_X).items() if has_x]
    of_lengths = tuple(f"{prefix}.{trait}." for trait in ("count", "long", "switches", "age"))
    others = (
        Statistic(name, meaning, LINKAGE_SETS if name.startswith(of_lengths) else EXTENDED_SETS)
        for name, meaning in meanings.items()
    )
    return (*profile_columns(sources, has_x, unit, prefix), *others, *on_x)


def describe_tracts(
    columns: Columns, sources: int, males: NDArray[np.bool_], *, has_x: bool, is_phased: bool
) -> Values:
    """Compute the statistics that `tract_columns` declares. `is_phased` means that phase holds across chromosomes."""
    profile, totals = _tally(*columns, sources, len(males))
    autosomes = len(profile) - has_x
    traits = _by_person(totals[:autosomes], is_phased)
    described = np.vstack([*traits[:sources], traits[sources, _HIGH : _LOW + 1]])
    return np.concatenate(
        [
            profile[:autosomes].sum(axis=0).ravel() / (2 * len(males)),
            profile[autosomes:].ravel() / (2 * len(males) - np.count_nonzero(males)),
            describe_traits(described),
            _of_ancestry(traits),
            _of_x(_by_person(totals[-1:], True), traits, males) if has_x else [],
        ]
    )


@inline
def _bin(length: float) -> int:
    """The bin of a length. Each edge is √2 times the last, so the binary exponent of the squared length gives it."""
    exponent = int(np.float64(length * length * (100 + 1e-7)).view(np.int64) >> 52) - 1023
    return min(max(exponent - 1, 0), BINS - 1)


@kernel
def length_bins(lengths: Values) -> NDArray[np.int64]:
    return np.array([_bin(length) for length in lengths], np.int64)


@kernel
def _tally(
    firsts: NDArray[np.int64], starts: Values, ends: Values, origins: NDArray[np.int8], sources: int, people: int
) -> tuple[Values, Values]:
    """Return tract counts, (chromosomes, sources, BINS), and trait sums, (chromosomes, people, sources + 1, traits).

    At this stage _HIGH and _LOW hold a source's length on the first and on the second haplotype. In the extra last
    source they hold each haplotype's number of ancestry switches.
    """
    chromosomes = (len(firsts) - 1) // (2 * people)
    profile, totals = np.zeros((chromosomes, sources, BINS)), np.zeros((chromosomes, people, sources + 1, _TRAIT_COUNT))
    for chromosome in range(chromosomes):
        for person in range(people):
            own, group = totals[chromosome, person], 2 * (chromosome * people + person)
            for side in range(2):
                own[sources, _HIGH + side] = max(firsts[group + side + 1] - firsts[group + side] - 1, 0)
                for row in range(firsts[group + side], firsts[group + side + 1]):
                    length, source = ends[row] - starts[row], origins[row]
                    profile[chromosome, source, _bin(length)] += 1
                    own[source, _HIGH + side] += length
                    own[source, _COUNT] += 1
                    own[source, _IN_LONG] += length * (length >= _LONG)
            one, other = firsts[group], firsts[group + 1]
            while one < firsts[group + 1] and other < firsts[group + 2]:
                overlap = max(min(ends[one], ends[other]) - max(starts[one], starts[other]), 0)
                overlap *= origins[one] != origins[other]
                own[origins[one], _HET] += overlap
                own[origins[other], _HET] += overlap
                is_first = ends[one] < ends[other]
                one, other = one + is_first, other + (not is_first)
    return profile, totals


@kernel
def _by_person(totals: Values, is_phased: bool) -> Values:
    """Sum `totals` over chromosomes into (sources + 1, traits, people).

    Lengths become fractions of the genome, and counts become rates per 100 cM or Mb. Unless phase holds across
    chromosomes, the higher and the lower haplotype are chosen separately on each chromosome.
    """
    chromosomes, people, kinds, _ = totals.shape
    traits = np.zeros((kinds, _TRAIT_COUNT, people))
    for person in range(people):
        own, length = traits[:, :, person], 0.0
        for source in range(kinds):
            for chromosome in range(chromosomes):
                part = totals[chromosome, person, source]
                first, second = part[_HIGH], part[_LOW]
                own[source, _HIGH] += 2 * (first if is_phased else max(first, second))
                own[source, _LOW] += 2 * (second if is_phased else min(first, second))
                own[source, _SHARE] += first + second
                own[source, _HET] += 2 * part[_HET]
                own[source, _COUNT] += 100 * part[_COUNT]
                own[source, _IN_LONG] += part[_IN_LONG]
            first, second = own[source, _HIGH], own[source, _LOW]
            own[source, _HIGH], own[source, _LOW] = max(first, second), min(first, second)
            length += own[source, _SHARE] * (source < kinds - 1)
        for source in range(kinds):
            for trait in range(_TRAIT_COUNT):
                own[source, trait] = own[source, trait] * (100 if source == kinds - 1 else 1) / length
    return traits


@kernel
def _of_ancestry(traits: Values) -> Values:
    """The _OF_ANCESTRY statistics of each source, then each pair's correlation over people (0 if one is constant)."""
    sources, people = len(traits) - 1, traits.shape[2]
    at = sources * _ANCESTRY_COUNT
    out = np.empty(at + sources * (sources - 1) // 2)
    for source in range(sources):
        own, first, gap = traits[source], source * _ANCESTRY_COUNT, 0.0
        for person in range(people):
            gap += (own[_HIGH, person] - own[_LOW, person]) ** 2 / (4 * people)
        share, het, between = mean(own[_SHARE]), mean(own[_HET]), covariance(own[_SHARE], own[_SHARE])
        diversity = 2 * share * (1 - share) + ROOM
        out[first], out[first + 1] = 1 - (het + ROOM) / diversity, np.sqrt(gap / diversity)
        out[first + 2], out[first + 3] = (between - gap) / (between + gap + 1e-9), mean(own[_COUNT]) / (het + ROOM)
        for other in range(source + 1, sources):
            theirs = traits[other, _SHARE]
            out[at], at = (
                covariance(own[_SHARE], theirs) / (np.sqrt(between * covariance(theirs, theirs)) + 1e-12),
                at + 1,
            )
    return out


@kernel
def _of_x(on_x: Values, traits: Values, males: NDArray[np.bool_]) -> Values:
    """The _OF_X statistics of each source, from the results of `_by_person` for X and for the autosomes."""
    out, females = np.empty((len(traits) - 1) * _X_COUNT), 0
    for is_male in males:
        females += not is_male
    for source in range(len(traits) - 1):
        own = out[source * _X_COUNT : (source + 1) * _X_COUNT]
        compare_x(on_x[source, _SHARE], traits[source, _SHARE], males, own)
        own[-2], own[-1] = total(on_x[source, _HET]) / max(females, 1), mean_by_copies(on_x[source, _COUNT], males)
    return out
