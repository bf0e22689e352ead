"""Tests whether a population is admixed at all. docs/inspection.md explains the three tests."""

from itertools import combinations
from statistics import NormalDist

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.arrays import Singles, Values
from pymethis.evidence.inspection.proportions import Estimate, Fractions, Frequencies, Panels, block_sums, jackknife
from pymethis.evidence.inspection.sketch import Sketch

_LEVEL = 0.004  # of each test, over all pairs of sources
_LEAST_ANCESTRY = 0.1  # for the test of mismatches, which filters on allele frequency can bias a little

_FEWEST_IN_PANEL, _CLEAR = 3, 4.0  # people, and a Z score, to call a source admixed

_CELL = 0.25  # cM
# Cells apart. Nearer sites are linked within the sources too, and a uniform rate overstates distances in cold spots.
_NEAREST, _NEAREST_WITHOUT_MAP, _FARTHEST = 3, 6, 32
_GENERATIONS = 30  # the age of admixture that the test is most sensitive to
_LINKAGE_BLOCKS = 30
_LEAST_DIVERSITY = 0.05


def admixture_tests(
    sketch: Sketch, fractions: Fractions, panels: Panels, residuals: Singles, is_admixed: NDArray[np.bool_]
) -> pd.DataFrame:
    """A row for each `test` and two `sources`: its `value`, `error` and `z`, and whether it `shows_admixture`."""
    names, target = sketch.people["group"].unique()[:-1], fractions.frequencies(is_admixed)
    pairs, rows = list(combinations(range(len(names)), 2)), []
    least = -NormalDist().inv_cdf(_LEVEL / len(pairs))
    own = residuals[:, is_admixed] if sketch.is_placed else None
    for one, other in pairs:
        found = [("f3", _f3(target, panels, one, other), -1, 0.0)]
        if own is not None:
            found.append(
                ("linkage", _linkage(sketch, own, panels.means[:, one] - panels.means[:, other], target.mean), 1, 0.0)
            )
        found.append(("mismatches", _mismatches(target, panels, one, other), 1, _LEAST_ANCESTRY))
        for test, (value, error), sign, smallest in found:
            z = float(value) / max(float(error), 1e-3 * abs(float(value)), 1e-12)
            shows = bool(sign * z > least and sign * value > smallest)
            rows.append((test, f"{names[one]}, {names[other]}", float(value), float(error), z, shows))
    return pd.DataFrame(rows, columns=["test", "sources", "value", "error", "z", "shows_admixture"]).replace(
        [np.inf, -np.inf], np.nan
    )


def admixed_sources(sketch: Sketch, panels: Panels, residuals: Singles) -> list[tuple[int, int]]:
    """Each source whose people have tracts of another's ancestry, with the likeliest such other."""
    found = []
    for source, members in enumerate(panels.members if sketch.is_placed else ()):
        if members.sum() >= _FEWEST_IN_PANEL:
            own, others = residuals[:, members], np.delete(np.arange(len(panels.members)), source)
            tests = (
                _linkage(sketch, own, panels.means[:, source] - panels.means[:, other], panels.means[:, source])
                for other in others
            )
            scores = np.nan_to_num([value / max(float(error), 1e-12) for value, error in tests])
            found += [(source, int(others[scores.argmax()]))] * bool(scores.max() > _CLEAR)
    return found


def _ratio(numerators: Singles, denominators: Singles, is_used: NDArray[np.bool_]) -> Estimate:
    sums = block_sums(np.where(is_used, [numerators, denominators], 0).T, np.ones((len(is_used), 1), np.float32))
    return jackknife(lambda total: total[:, 0, 0] / total[:, 1, 0], sums)


def _f3(target: Frequencies, panels: Panels, one: int, other: int) -> Estimate:
    """f3(target; one, other) over the target's heterozygosity (Patterson et al. 2012); below 0 only by admixture."""
    products = (target.mean - panels.means[:, one]) * (target.mean - panels.means[:, other]) - target.variance
    heterozygosity = 2 * (target.mean * (1 - target.mean) + target.variance)
    return _ratio(products, heterozygosity, panels.is_known & np.isfinite(target.variance))


def _mismatches(target: Frequencies, panels: Panels, one: int, other: int) -> Estimate:
    """The smaller source's ancestry, by how much closer the target is to each source than they are to each other.

    On a tree it is not closer to both, and drift does not change that (Hahn and Hibbins 2019).
    """
    estimates = []
    for near, far in ((one, other), (other, one)):
        own, rest = panels.means[:, near], panels.means[:, far]
        closer, whole = (
            (rest - target.mean) * (1 - 2 * own),
            (rest - own) * (1 - 2 * own) - 2 * panels.variances[:, near],
        )
        # An undrifted source is no closer to itself than to the other, so the sources' mean drift is the least scale.
        mean = (rest - own) ** 2 - panels.variances[:, [near, far]].sum(axis=1)
        is_used = panels.is_known & (target.people > 0)
        estimates.append(_ratio(closer, whole if whole @ is_used > mean @ is_used else mean, is_used))
    return min(estimates, key=lambda estimate: np.nan_to_num(estimate.value, nan=-np.inf))


def _linkage(sketch: Sketch, residuals: Singles, gaps: Singles, frequencies: Singles) -> Estimate:
    """The correlation along chromosomes of the residuals, weighted by the sources' `gaps` in frequency.

    Tracts of ancestry make it positive, as in ALDER (Loh et al. 2013), while drift leaves it at 0. A site counts
    for more if one allele is rare, by the people's own `frequencies`, since it then has less noise.
    """
    scores = gaps / (frequencies * (1 - frequencies) + _LEAST_DIVERSITY)
    rows = np.flatnonzero(np.isfinite(sketch.centimorgans))
    steps = np.diff(sketch.centimorgans[rows] // _CELL, prepend=0)
    steps[(np.diff(sketch.chromosomes[rows], prepend=-1) != 0) | (steps > _FARTHEST)] = _FARTHEST + 1
    firsts = np.flatnonzero(steps)
    cells, sums = steps[firsts].cumsum().astype(int), np.add.reduceat(residuals[rows] * scores[rows, None], firsts)
    sites = np.diff(firsts, append=len(rows)).astype(np.float32)
    sums -= np.outer(sites, sums.sum(axis=0) / len(rows))
    squares = np.einsum("ij,ij->i", sums, sums).astype(float)
    # Fitting each person's ancestry leaves their cells a known negative covariance.
    fitted = squares / np.sqrt(max(squares.sum(), 1e-12))
    products: Values = np.zeros((2, len(cells)))
    nearest = _NEAREST if sketch.genome.map else _NEAREST_WITHOUT_MAP
    for ahead in range(1, min(_FARTHEST + 1, len(cells))):
        apart = cells[ahead:] - cells[:-ahead]
        weights = ((apart >= nearest) & (apart <= _FARTHEST)) * np.exp(-_GENERATIONS * _CELL / 100 * apart)
        covariances = np.einsum("ij,ij->i", sums[ahead:], sums[:-ahead]) + fitted[ahead:] * fitted[:-ahead]
        products[:, ahead:] += weights * np.array([covariances, np.sqrt(squares[ahead:] * squares[:-ahead])])
    blocks = np.array([part.sum(axis=1) for part in np.array_split(products, _LINKAGE_BLOCKS, axis=1)])
    return jackknife(lambda total: total[:, 0] / total[:, 1], blocks)
