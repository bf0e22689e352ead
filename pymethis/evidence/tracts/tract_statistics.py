"""Statistics of ancestry tracts. Observed and simulated ones both come through here; docs/tracts.md defines them."""

import itertools
from functools import cache

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Values
from pymethis.evidence.spread import ROOM, SUMMARIES, X_AGAINST_AUTOSOMES, compare_x, describe_traits, mean_by_copies
from pymethis.evidence.tracts.tract_data import TractDesign
from pymethis.evidence.tracts.tracts import Columns, Tracts
from pymethis.kernels.jit import inline, kernel
from pymethis.kernels.moments import covariance, mean, total

BINS = 22
BIN_EDGES = np.append(0, 0.1 * 2 ** ((np.arange(1, BINS) + 1) / 2))

_LONG = 40.0  # cM or Mb
_TRAITS = ("share", "high", "low", "het", "count", "long")
_OF_ANCESTRY = ("F", "gap", "parents", "age")
_OF_X = (*X_AGAINST_AUTOSOMES, "het", "count")
_SHARE, _HIGH, _LOW, _HET, _COUNT, _IN_LONG = range(len(_TRAITS))


@cache
def profile_names(sources: int, has_x: bool) -> tuple[str, ...]:
    return tuple(
        f"{prefix}.profile.s{source + 1}.b{number}"
        for prefix, source, number in itertools.product(("tracts", "X")[: 1 + has_x], range(sources), range(BINS))
    )


@cache
def tract_names(sources: int, has_x: bool) -> tuple[str, ...]:
    labels = [f"s{number}" for number in range(1, sources + 1)]
    traits = [*(f"{trait}.{label}" for label in labels for trait in _TRAITS), "switches.high", "switches.low"]
    return (
        *profile_names(sources, has_x),
        *(f"tracts.{trait}.{summary}" for trait in traits for summary in SUMMARIES),
        *(f"tracts.{name}.{label}" for label in labels for name in _OF_ANCESTRY),
        *(f"tracts.cor.{one}.{other}" for one, other in itertools.combinations(labels, 2)),
        *(f"X.{name}.{label}" for label in labels for name in _OF_X if has_x),
    )


def tract_statistics(design: TractDesign, tracts: Tracts) -> Values:
    """The values of `tract_names`, for tracts in the design's unit."""
    seen = design.seen(tracts)
    return describe_tracts(
        seen.columns, len(seen.sources), seen.males, has_x=seen.has_x, is_phased=design.phase == "genome"
    )


def describe_tracts(
    columns: Columns, sources: int, males: NDArray[np.bool_], *, has_x: bool, is_phased: bool
) -> Values:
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
    """Each bin is √2 times the last, so it is the binary exponent of the square."""
    exponent = int(np.float64(length * length * (100 + 1e-7)).view(np.int64) >> 52) - 1023
    return min(max(exponent - 1, 0), BINS - 1)


@kernel
def length_bins(lengths: Values) -> NDArray[np.int64]:
    return np.array([_bin(length) for length in lengths], np.int64)


@kernel
def _tally(
    firsts: NDArray[np.int64], starts: Values, ends: Values, origins: NDArray[np.int8], sources: int, people: int
) -> tuple[Values, Values]:
    """The (chromosomes, sources, BINS) counts, and the sums (chromosomes, people, sources, traits).

    High and low stand for the first and second haplotype's length. A last source holds their switches.
    """
    chromosomes = (len(firsts) - 1) // (2 * people)
    profile, totals = np.zeros((chromosomes, sources, BINS)), np.zeros((chromosomes, people, sources + 1, len(_TRAITS)))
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
    """(sources + 1, traits, people) as shares of the length; counts are for each 100 units of it.

    Unless the genome is phased, each chromosome's higher haplotype counts as high.
    """
    chromosomes, people, kinds, _ = totals.shape
    traits = np.zeros((kinds, len(_TRAITS), people))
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
            for trait in range(len(_TRAITS)):
                own[source, trait] = own[source, trait] * (100 if source == kinds - 1 else 1) / length
    return traits


@kernel
def _of_ancestry(traits: Values) -> Values:
    """_OF_ANCESTRY for each source, and then each pair's correlation, which is 0 if either does not vary."""
    sources, people = len(traits) - 1, traits.shape[2]
    at = sources * len(_OF_ANCESTRY)
    out = np.empty(at + sources * (sources - 1) // 2)
    for source in range(sources):
        own, first, gap = traits[source], source * len(_OF_ANCESTRY), 0.0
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
    out, females = np.empty((len(traits) - 1) * len(_OF_X)), 0
    for is_male in males:
        females += not is_male
    for source in range(len(traits) - 1):
        own = out[source * len(_OF_X) : (source + 1) * len(_OF_X)]
        compare_x(on_x[source, _SHARE], traits[source, _SHARE], males, own)
        own[-2], own[-1] = total(on_x[source, _HET]) / max(females, 1), mean_by_copies(on_x[source, _COUNT], males)
    return out
