"""Operations on (windows, 2, people) calls of ancestry: repairing their phase, and joining them into tracts."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.evidence.tracts.tracts import Tracts
from pymethis.io.chromosomes import SexSystem

type Calls = NDArray[np.int8]
type Numbers = NDArray[np.intp]

ABSENT = -1  # the call on the second haplotype of a single X or Z


class Runs(NamedTuple):
    """Runs of windows with one call, by chromosome, haplotype and place. Person i has haplotypes 2i and 2i + 1."""

    chromosomes: Numbers
    haplotypes: Numbers
    firsts: Numbers
    lasts: Numbers
    sources: Calls


def runs_of(calls: Calls, chromosomes: Iterable[slice]) -> Runs:
    parts = []
    for number, own in enumerate(chromosomes):
        rows = calls[own].transpose(2, 1, 0).reshape(2 * calls.shape[2], -1)
        haplotypes, firsts = np.nonzero(np.diff(rows, prepend=np.int8(ABSENT)))
        lasts = np.append(firsts[1:] - 1, -1) % rows.shape[1]
        parts.append(
            (np.full(len(firsts), number), haplotypes, firsts + own.start, lasts + own.start, rows[haplotypes, firsts])
        )
    return Runs(*map(np.concatenate, zip(*parts, strict=True)))


def as_tracts(
    calls: Calls,
    windows: pd.DataFrame,
    chromosomes: Mapping[str, slice],
    sources: tuple[str, ...],
    males: NDArray[np.bool_],
    sex_system: SexSystem = "XY",
) -> Tracts:
    """The tracts in cM, on the `chromosomes` that are given, in their order and under their names."""
    runs, starts, ends = (
        runs_of(calls, chromosomes.values()),
        windows["start_cm"].to_numpy(),
        windows["end_cm"].to_numpy(),
    )
    zeros = starts[[own.start for own in chromosomes.values()]][runs.chromosomes]
    lengths = {name: float(ends[own.stop - 1] - starts[own.start]) for name, own in chromosomes.items()}
    groups = runs.chromosomes * 2 * len(males) + runs.haplotypes
    firsts = groups.searchsorted(np.arange(2 * len(males) * len(lengths) + 1))
    return Tracts(
        sources, lengths, males, firsts, starts[runs.firsts] - zeros, ends[runs.lasts] - zeros, runs.sources, sex_system
    )


def fewer_changes_if_swapped(before: Calls, after: Calls) -> NDArray[np.bool_]:
    """Whether (..., 2, people) calls agree better with others once the two haplotypes are swapped."""
    straight, crossed = ((before == own).sum(axis=-2, dtype=np.int8) for own in (after, after[..., ::-1, :]))
    return crossed > straight


def phase_repairs(calls: Calls, chromosomes: Iterable[slice]) -> NDArray[np.bool_]:
    """Where (windows, people) to swap the haplotypes, so that their ancestry changes least along these chromosomes."""
    is_swapped = np.zeros(calls[:, 0].shape, bool)
    for own in chromosomes:
        is_swapped[own][1:] = np.logical_xor.accumulate(fewer_changes_if_swapped(calls[own][:-1], calls[own][1:]))
    return is_swapped


def swapped[Values: np.generic](values: NDArray[Values], is_swapped: NDArray[np.bool_]) -> NDArray[Values]:
    """Swap the two haplotypes of (windows, 2, people) values wherever (windows, people) `is_swapped`."""
    return np.where(is_swapped[:, None], values[:, ::-1], values)
