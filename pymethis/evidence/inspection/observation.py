"""How each person's genotypes were observed: as calls, single alleles or reads; at what ploidy; and how inbred."""

from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from math import comb
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike, NDArray

from pymethis.arrays import Singles, Values
from pymethis.evidence.inspection.proportions import Fractions
from pymethis.io.formats.calls import MISSING, Block, Counts, Pairs
from pymethis.streams import generator

CALLS, ONE_ALLELE, READS = "calls", "one allele", "reads"

_FEWEST_READS_TO_CALL = 8  # on average; with fewer, callers miss many heterozygotes
_PLOIDIES = np.array([2, 3, 4, 6, 8, 12, 20, 30])
_SHALLOWEST, _DEEPEST = 6, 60  # reads at a site, to judge ploidy by; deeper sites are thinned
_FEWEST_DEEP_SITES = 100
_DECISIVE = 15  # in log-likelihood
_LEAST_GAIN = 0.005  # in log-likelihood a site, so that a slight misfit in deep data is not taken for polyploidy


@dataclass(frozen=True, eq=False)
class Observations:
    """How each person's data are used.

    Attributes:
        kinds: CALLS, ONE_ALLELE or READS.
        ploidies: Each person's number of chromosome sets.
        autozygosity: The fraction of a diploid's genome in which the two copies are one by descent.
    """

    kinds: NDArray[np.object_]
    ploidies: NDArray[np.int64]
    autozygosity: Values

    @classmethod
    def as_written(cls, copies: Counts, reads: Pairs | None) -> Observations:
        """Take the file at its word. A person's reads are used unless most of their calls have none."""
        called, uses_reads = copies[0] + copies[1], np.zeros(copies.shape[2], bool)
        if reads is not None:
            is_counted = reads[0] >= 0
            uses_reads = (reads > 0).any(axis=(0, 1))
            uses_reads &= is_counted.sum(axis=0) >= ((called > 0) & ~is_counted).sum(axis=0)
        ploidies = np.rint(called.sum(axis=0) / np.count_nonzero(called, axis=0).clip(1)).astype(np.int64)
        kinds = np.where(uses_reads, READS, CALLS).astype(object)
        return cls(kinds, np.where(ploidies, ploidies, 2), np.zeros(len(kinds)))

    def counts(self, copies: Counts, reads: Pairs | None) -> Counts:
        """(2, sites, people) counts of the two alleles, in the form in which each person's are used."""
        if (self.kinds == CALLS).all():
            return copies
        counts = copies.copy()
        if reads is not None:
            np.copyto(counts, reads.clip(0).view(np.uint16), where=self.kinds == READS)
        if (is_single := self.kinds == ONE_ALLELE).any():
            counts[:, :, is_single] = draw_one_allele(copies[:, :, is_single], generator(0, "one allele"))
        return counts

    def fractions(self, counts: Counts) -> Fractions:
        """Convert the result of `counts`. Many reads of two chromosomes are worth little more than two alleles."""
        alleles = (counts[0] + counts[1]).astype(np.float32)
        values = counts[0] / np.maximum(alleles, 1)
        independent = (self.ploidies / (1 + self.autozygosity)).astype(np.float32)
        if (self.kinds == READS).any():
            np.copyto(
                alleles, independent * alleles / np.maximum(alleles + independent - 1, 1), where=self.kinds == READS
            )
        if self.autozygosity.any():
            np.minimum(alleles, independent, out=alleles)
        return Fractions(values, alleles)

    def of_people(self, people: slice | NDArray[np.intp]) -> Observations:
        return Observations(self.kinds[people], self.ploidies[people], self.autozygosity[people])

    def lack_diploid_calls(self, copies: Counts, depths: ArrayLike) -> NDArray[np.bool_]:
        """Mark those who are not diploid, or who have reads but either no calls or too few reads to trust them."""
        is_doubtful = (np.asarray(depths) < _FEWEST_READS_TO_CALL) | ~copies.any(axis=(0, 1))
        return np.where(
            self.kinds == READS, is_doubtful | (self.ploidies != 2), (self.ploidies != 2) & (self.kinds == CALLS)
        )

    def call_one_allele(self, people: NDArray[np.bool_], random: np.random.Generator, block: Block) -> None:
        """Replace these people's calls in the block by homozygotes of one allele, drawn from their reads or copies."""
        assert block.copies is not None
        first, second = draw_one_allele(self.counts(block.copies, block.pairs)[:, :, people], random)
        block.calls[:, :, people] = np.where(first | second, second, MISSING)

    def with_ploidy_from_reads(self, counts: Counts, is_suspect: NDArray[np.bool_], groups: NDArray) -> Observations:
        """Judge the ploidy of the suspects, whose calls say 2, from the balance of their reads between the alleles.

        Those whose own reads are not decisive get the ploidy that suits their group's suspects best. If they have
        hardly a deep site, they get it only if most of the group was judged.
        """
        ploidies = self.ploidies.copy()
        for group in np.unique(groups[is_suspect]):
            people = np.flatnonzero(is_suspect & (groups == group))
            tallies = np.array([_tally(counts[:, :, person]) for person in people])
            fits = (tallies @ _balance_models()).max(axis=2).T
            fits[:, 0] += _LEAST_GAIN * tallies.sum(axis=1)
            totals = fits.sum(axis=0)
            usual = totals.argmax() if totals.max() > totals[0] + _DECISIVE else 0
            is_decisive = fits.max(axis=1) > fits[:, usual] + _DECISIVE
            is_deep = tallies.sum(axis=1) >= _FEWEST_DEEP_SITES
            is_like_group = is_deep | (2 * is_deep.sum() >= (groups == group).sum())
            ploidies[people] = _PLOIDIES[np.where(is_decisive, fits.argmax(axis=1), usual * is_like_group)]
        return replace(self, ploidies=ploidies)


def draw_one_allele(counts: NDArray[np.integer], random: np.random.Generator) -> NDArray[np.bool_]:
    """From (2, ...) counts of two alleles, draw one at random wherever there is any, and mark it."""
    total = counts[0] + counts[1]
    is_first = random.random(total.shape, np.float32) * total < counts[0]
    return np.array([is_first, ~is_first & (total > 0)])


class Heterozygotes(NamedTuple):
    """(sites, people): where a diploid shows both alleles, and the probability that a true heterozygote would."""

    are_shown: NDArray[np.bool_]
    power: Singles

    @classmethod
    def of(cls, counts: Counts, uses_reads: NDArray[np.bool_]) -> Heterozygotes:
        """Reads show both alleles if a fifth of them have the rarer one, since fewer may be errors."""
        total, rarer = counts[0] + counts[1], np.minimum(*counts)
        power = (total == 2).astype(np.float32)
        if uses_reads.any():
            by_depth = [sum(comb(n, k) for k in range(1, n) if 5 * min(k, n - k) >= n) / 2**n for n in range(_DEEPEST)]
            power[:, uses_reads] = np.array(by_depth, np.float32).take(total[:, uses_reads], mode="clip")
        return cls((rarer > 0) & (rarer >= (total + 4) // 5), power)


def _tally(reads: Counts) -> NDArray[np.int64]:
    """The number of sites at each depth and count of the rarer allele, flattened."""
    first, second = reads[:, reads.sum(axis=0) >= _SHALLOWEST].astype(np.int64)
    depths = np.minimum(first + second, _DEEPEST)
    first = generator(0, "thinning").hypergeometric(first, second, depths)
    return np.bincount(depths * _DEEPEST + np.minimum(first, depths - first), minlength=_DEEPEST * (_DEEPEST + 1))


@cache
def _balance_models() -> Values:
    """(ploidies, cells of `_tally`, variants) log probabilities, but for a factor that all share.

    The variants differ in what is unknown: the fraction of heterozygous sites, the spectrum of frequencies among those,
    the error rate, and how much more than binomially the reads' balance varies.
    """
    depths, rarer = np.divmod(np.arange(_DEEPEST * (_DEEPEST + 1)), _DEEPEST)
    commoner, models = np.abs(depths - rarer), []
    mixed = np.geomspace(0.02, 0.98, 14)[:, None]
    for ploidy in _PLOIDIES:
        dosages, variants = np.arange(1, ploidy)[:, None], []
        for shape, error, precision in product((0.05, 0.4, 1, 3), (0.001, 0.004, 0.012, 0.03), (1000, 40, 15)):
            weights = scipy.special.betaln(dosages + shape, ploidy - dosages + shape) - scipy.special.betaln(
                dosages + 1, ploidy - dosages + 1
            )
            means = error + dosages / ploidy * (1 - 2 * error)
            first, second = precision * means, precision * (1 - means)
            each = scipy.special.betaln(first + rarer, second + commoner) - scipy.special.betaln(first, second)
            heterozygous = scipy.special.logsumexp(each + weights - scipy.special.logsumexp(weights), axis=0)
            homozygous = rarer * np.log(error) + commoner * np.log1p(-error) - np.log(2)
            variants.append(np.logaddexp(np.log(mixed) + heterozygous, np.log1p(-mixed) + homozygous))
        models.append(np.vstack(variants).T)
    return np.array(models)
