"""Each person's ancestry proportions, and what population and ancestry leave unexplained in their alleles.

Everything here uses only the fraction of a person's alleles that are the first one, whose expectation is the same for
calls, single alleles, reads and pools. Arrays are (sites, people), with 0 wherever `is_seen` is 0.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from pymethis.arrays import Singles, Values
from pymethis.evidence.genotypes.statistics.frequency_sums import HudsonFst

_BLOCKS = 50
_RIDGE = 10  # a genotype's variance over that of a panel's error; with less, one outlier would set the slopes
_FEWEST_TO_CENTRE = 3  # people in a population; fewer are compared with their mixture of the sources alone


class Estimate(NamedTuple):
    """Values and their standard errors."""

    value: Values
    error: Values


def block_sums(weights: NDArray[np.floating], values: Singles) -> Values:
    """(blocks, columns of `weights`, columns of `values`) sums of products, in blocks of consecutive sites."""
    weights = np.ascontiguousarray(weights.reshape(len(values), -1), np.float32)
    edges = np.linspace(0, len(values), min(_BLOCKS, len(values)) + 1).astype(int)
    return np.array([weights[start:end].T @ values[start:end] for start, end in pairwise(edges)], float)


def jackknife(statistic: Callable[..., Values], *sums: Values) -> Estimate:
    """A statistic of totals, and its error by leaving out each block. It must work along a first axis of replicates."""
    with np.errstate(all="ignore"):
        found = statistic(*(own.sum(axis=0) - np.insert(own, 0, 0, axis=0) for own in sums))
        return Estimate(found[0], np.sqrt(len(found) - 2) * found[1:].std(axis=0))


class Frequencies(NamedTuple):
    """A group's allele frequency at each site, its sampling variance (NaN if unknown), and the people seen."""

    mean: Singles
    variance: Singles
    people: Singles


@dataclass(frozen=True, eq=False)
class Fractions:
    """The fraction of each person's alleles that are the first, and the number of independent `alleles` behind it."""

    values: Singles
    alleles: Singles

    @cached_property
    def is_seen(self) -> Singles:
        return (self.alleles > 0).astype(np.float32)

    @cached_property
    def _squares(self) -> Singles:
        return self.values**2

    @cached_property
    def pooled(self) -> Singles:
        """Each site's frequency in everyone."""
        return self.frequencies(np.ones(self.values.shape[1], bool)).mean

    def frequencies(self, is_member: NDArray[np.bool_]) -> Frequencies:
        """Those of a group. The variance is measured between people, so it holds for any inbreeding or depth."""
        members = is_member.astype(np.float32)
        people, total, alleles = self.is_seen @ members, self.values @ members, self.alleles @ members
        mean = total / np.maximum(people, 1)
        with np.errstate(all="ignore"):
            between = (self._squares @ members - total * mean) / (people * (people - 1))
            within = np.where(alleles > 1.2, mean * (1 - mean) / (alleles - 1), np.nan)
        return Frequencies(mean, np.where(people > 1, between, within), people)

    def sums(self, members: NDArray[np.bool_]) -> Values:
        """(sites, groups, 2) independent alleles of each kind, in the groups that (groups, people) masks give."""
        weights = members.T.astype(np.float32)
        first = self.values * self.alleles @ weights
        return np.stack([first, (self.alleles @ weights - first).clip(0)], axis=2, dtype=float)

    def principal_components(self, count: int, is_unrelated: NDArray[np.bool_]) -> Values:
        """(people, count) coordinates, on the axes of the unrelated. A pair's covariance is over the sites of both."""
        centred = (self.values - self.pooled[:, None]) * self.is_seen
        shared = len(centred) if self.is_seen.all() else np.maximum(self.is_seen.T @ self.is_seen, 1)
        products = centred.T @ centred / shared
        # A person's own variance depends on their depth, so their likeness to the nearest other is used.
        np.fill_diagonal(products, -np.inf)
        np.fill_diagonal(products, products.max(axis=1))
        products = products[:, is_unrelated]
        people = products.shape[1]
        strengths, axes = scipy.linalg.eigh(
            products[is_unrelated], subset_by_index=(max(people - count, 0), people - 1)
        )
        return (products @ (axes * np.sign(axes[0] + 1e-12) / np.sqrt(strengths.clip(1e-9))))[:, ::-1].astype(float)


@dataclass(frozen=True, eq=False)
class Panels:
    """The sources' allele frequencies.

    Attributes:
        members: (sources, people) masks of those who make up each panel.
        means, variances, people: (sites, sources) values, as in `Frequencies`. Unknown variances are guessed.
        is_known: For each site, whether it was seen in every source.
    """

    members: NDArray[np.bool_]
    means: Singles
    variances: Singles
    people: Singles
    is_known: NDArray[np.bool_]

    @classmethod
    def of(cls, fractions: Fractions, members: NDArray[np.bool_]) -> Panels:
        means, variances, people = np.transpose([fractions.frequencies(own) for own in members], (1, 2, 0))
        guess = (fractions.pooled * (1 - fractions.pooled))[:, None]
        return cls(members, means, np.where(np.isnan(variances), guess, variances), people, people.min(axis=1) > 0)

    def divergences(self) -> Values:
        """Each source's Fst from their common ancestor."""
        means, variances = self.means[self.is_known].astype(float), self.variances[self.is_known]
        alleles = 1 + means * (1 - means) / np.maximum(variances, 1e-9)  # as many as would give that variance
        return HudsonFst(len(self.members)).add(means, np.maximum(alleles, 2)).by_population()


def estimate_ancestry(fractions: Fractions, panels: Panels) -> Estimate:
    """(people, sources) proportions that sum to 1, and may lie outside 0 to 1.

    They are the least-squares weights of the sources' frequencies, less the bias from the panels' sampling noise and
    from a person's own part in a panel.
    """
    known, last, count = panels.is_known[:, None], panels.means[:, -1:], len(panels.members) - 1
    gaps, noise = (panels.means[:, :-1] - last) * known, panels.variances * known
    squares = gaps[:, :, None] * gaps[:, None, :] - noise[:, :-1, None] * np.eye(count) - noise[:, -1, None, None]
    designs = block_sums(squares, fractions.is_seen)
    targets = block_sums(gaps, fractions.values) - block_sums(gaps * last + noise[:, -1:], fractions.is_seen)
    for source, members in enumerate(panels.members):
        own = (fractions.values[:, members] - panels.means[:, [source]]) ** 2 * fractions.is_seen[:, members]
        shared = block_sums(panels.is_known / np.maximum(panels.people[:, source] - 1, 1), own)
        targets[:, :, members] -= shared * (np.eye(count + 1)[source, :-1] - (source == count))[:, None]

    def solve(design: Values, target: Values) -> Values:
        matrices = design.swapaxes(1, 2).reshape(len(design), -1, count, count) + 1e-9 * np.eye(count)
        found = np.linalg.solve(matrices, target.swapaxes(1, 2)[..., None])[..., 0]
        return np.dstack([found, 1 - found.sum(axis=2)])

    estimate = jackknife(solve, designs, targets)
    for source, members in enumerate(panels.members):
        if members.sum() == 1:  # there is nobody to compare with
            estimate.value[members], estimate.error[members] = np.eye(count + 1)[source], np.nan
    return estimate


def as_proportions(ancestry: Values) -> Values:
    """Bring estimates within 0 to 1."""
    return ancestry.clip(0) / ancestry.clip(0).sum(axis=-1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Residuals:
    """Each person's fractions, less their own allele frequencies p: those expected from their population and ancestry.

    Attributes:
        values: The (sites, people) residuals.
        is_seen: 1 where there is one, and else 0.
        diversity: An unbiased estimate of p(1 - p), in the same shape.
        leverage: For each person, their own weight in p.
    """

    values: Singles
    is_seen: Singles
    diversity: Singles
    leverage: Values

    @classmethod
    def of(cls, fractions: Fractions, panels: Panels, ancestry: Values, populations: NDArray[np.intp]) -> Residuals:
        """`populations` numbers each person's population."""
        shares, is_seen = ancestry.clip(-0.5, 1.5), fractions.is_seen * panels.is_known[:, None]
        shares = (shares / shares.sum(axis=1, keepdims=True)).astype(np.float32)
        values = (fractions.values - panels.means @ shares.T) * is_seen
        members = np.eye(populations.max() + 1, dtype=np.float32)[populations]
        members = members[:, members.sum(axis=0) >= _FEWEST_TO_CENTRE]
        inverse = 1 / np.maximum(is_seen @ members, 1)
        values -= (values @ members * inverse) @ members.T * is_seen
        leverage = ((is_seen.T @ inverse) * members).sum(axis=1) / np.maximum(is_seen.sum(axis=0), 1)
        # Errors in the panels, and their drift, matter in proportion to a person's ancestry.
        centred = shares[:, :-1] - members @ (members.T @ shares[:, :-1] / members.sum(axis=0)[:, None])
        axes, spreads, _ = np.linalg.svd(centred * members.sum(axis=1, keepdims=True), full_matrices=False)
        axes = axes * spreads
        values -= (values @ axes / (is_seen @ axes**2 + _RIDGE)) @ axes.T * is_seen
        diversity = fractions.values - values
        diversity *= 1 - diversity
        diversity += values**2 * (leverage / np.maximum(1 - leverage, 0.1))
        diversity *= is_seen
        return cls(values, is_seen, diversity, leverage.astype(float))
