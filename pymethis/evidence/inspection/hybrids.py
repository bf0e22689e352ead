"""Classes of hybrids between two sources, by the likelihood of each person's ancestry along the chromosomes.

A class is a pair of gametes, each a Markov chain of ancestry. On unlinked sites this is the model of NewHybrids
(Anderson and Thompson 2002).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.arrays import Singles, Values
from pymethis.evidence.inspection.proportions import Panels
from pymethis.evidence.inspection.sketch import Sketch
from pymethis.io.formats.calls import Counts
from pymethis.kernels.jit import inline, vector_kernel

_ERROR = 0.01
_MOST_SITES, _NEAREST_CM = 1000, 0.2
_MOST_INDEPENDENT = 30  # diagnostic sites' worth of evidence, where linkage is unknown
_ROUNDS = 40
_DECISIVE = 10  # in log-likelihood
_FEWEST_IN_TRIANGLE = 5  # diagnostic sites' worth of evidence on heterozygosity


class Gamete(NamedTuple):
    """The fraction of a gamete that is from the first source, and the rate a Morgan at which ancestry is drawn anew."""

    ancestry: float
    rate: float = 0


_FIRST, _SECOND, _OF_F1 = Gamete(1), Gamete(0), Gamete(0.5, 2)
_LATER = [Gamete(share, rate) for share in (0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97) for rate in (4, 12, 60)]
_BACKCROSSED = [(Gamete(0.25, 8 / 3), _SECOND), (Gamete(0.12, 3.5), _SECOND), (Gamete(0.5, 12), _SECOND)]
_BACKCROSSED += [(Gamete(1 - one.ancestry, one.rate), _FIRST) for one, _ in _BACKCROSSED]
_EARLY = [
    (_FIRST, _FIRST),
    (_SECOND, _SECOND),
    (_FIRST, _SECOND),
    (_OF_F1, _OF_F1),
    (_OF_F1, _FIRST),
    (_OF_F1, _SECOND),
]
_CROSSES = np.array([*_EARLY, *_BACKCROSSED, *zip(_LATER, _LATER, strict=True)])


def class_names(first: str, second: str) -> list[str]:
    return [
        f"parent {first}",
        f"parent {second}",
        "F1",
        "F2",
        f"backcross to {first}",
        f"backcross to {second}",
        "later",
    ]


@dataclass(frozen=True, eq=False)
class AncestryEvidence:
    """What the most telling sites say of the ancestry of some people, who are taken as diploid.

    Attributes:
        likelihoods: (sites, 3, people), given that 0, 1 or 2 chromosomes are from the first source.
        distances: Morgans from the site before; infinite where they are unlinked.
        weight: What log-likelihoods are multiplied by. It is below 1 if the sites may be linked in unknown ways.
    """

    likelihoods: Singles
    distances: Values
    weight: float

    @classmethod
    def of(
        cls, sketch: Sketch, counts: Counts, are_reads: NDArray[np.bool_], frequencies: Singles, most: int = _MOST_SITES
    ) -> AncestryEvidence:
        """`frequencies` is (sites, 2), and NaN where unknown. `counts` and `are_reads` are of these people."""
        gaps = np.nan_to_num(frequencies[:, 0] - frequencies[:, 1]) ** 2
        rows = _best_apart(sketch, gaps * (counts[0] + counts[1] > 0).mean(axis=1), most)
        first, second = counts[:, rows].astype(np.float32)
        is_heterozygous_call = (first == 1) & (second == 1) & ~are_reads
        logs = [
            first * np.log(share) + second * np.log1p(-share)
            for share in np.array([_ERROR, 0.5, 1 - _ERROR], np.float32)
        ]
        logs[1] = np.where(
            (first + second == 2) & ~are_reads, np.where(is_heterozygous_call, -0.7, np.log(_ERROR)), logs[1]
        )
        genotypes = np.exp(logs - np.max(logs, axis=0)).swapaxes(0, 1)
        one, other = frequencies[rows].T
        priors = [[(1 - p) * (1 - q), p + q - 2 * p * q, p * q] for p, q in ((other, other), (one, other), (one, one))]
        likelihoods = (np.moveaxis(np.array(priors), 2, 0) @ genotypes).astype(np.float32)
        likelihoods /= likelihoods.max(axis=1, keepdims=True)
        distances = np.diff(sketch.centimorgans[rows], prepend=np.nan) / 100
        distances[np.isnan(distances) | (np.diff(sketch.chromosomes[rows], prepend=-1) != 0)] = np.inf
        weight = 1.0 if sketch.is_placed else _MOST_INDEPENDENT / max(gaps[rows].sum(), _MOST_INDEPENDENT)
        return cls(likelihoods, distances, weight / (1 if sketch.are_snps else 2))

    def class_probabilities(self) -> Values:
        """(people, classes), in the order of `class_names`. The classes' frequencies are learnt from the sample."""
        logs = self.weight * _log_likelihoods(self.likelihoods, self.distances, _CROSSES).T
        likelihoods, early = np.exp(logs - logs.max(axis=1, keepdims=True)), len(_EARLY)
        prior = np.append(np.ones(early), np.full(len(_CROSSES) - early, 1 / (len(_CROSSES) - early)))
        found = np.zeros(likelihoods.shape)
        for _ in range(_ROUNDS):
            found = likelihoods * (prior + found.sum(axis=0) - found)
            found /= found.sum(axis=1, keepdims=True)
        return np.column_stack([found[:, :early], found[:, early:].sum(axis=1)])

    def heterozygosity(self) -> Values:
        """The fraction of each genome that has one chromosome from each source; NaN if the data cannot tell."""
        shares = np.full(self.likelihoods.shape[1:], 1 / 3, np.float32)
        for _ in range(5 * _ROUNDS):
            _improve_shares(self.likelihoods, shares)
        curvature = self.likelihoods[:, 0] + self.likelihoods[:, 2] - 2 * self.likelihoods[:, 1]
        return np.where((curvature**2).sum(axis=0) > _FEWEST_IN_TRIANGLE, shares[1], np.nan)

    def favours_one_chromosome(self, ancestry: Values) -> bool:
        """Whether people who show one allele a site have one chromosome, rather than two that are read at random.

        `ancestry` is each one's proportion from the first source. With two, neighbouring sites agree half as often.
        """
        rates, best = np.geomspace(2, 500, 17), np.zeros((2, 17))
        levels = np.round(ancestry.clip(0.025, 0.975) * 40) / 40
        for level in np.unique(levels):
            own, gametes = self.likelihoods[:, :, levels == level].copy(), [Gamete(level, rate) for rate in rates]
            best[0] += _log_likelihoods(own, self.distances, np.array([(one, one) for one in gametes])).sum(axis=1)
            own[:, 1] = own[:, 2]
            best[1] += _log_likelihoods(own, self.distances, np.array([(one, _SECOND) for one in gametes])).sum(axis=1)
        return bool(best[1].max() > best[0].max() + _DECISIVE)


def shrunk_frequencies(panels: Panels, weights: Values) -> Singles:
    """(sites, 2) frequencies in the two mixtures of the sources that `weights`, (sources, 2), gives.

    They are shrunk together by as much of their difference as is sampling noise, which choosing sites would exaggerate.
    """
    means = np.where(panels.is_known[:, None], panels.means @ weights, np.nan)
    centre, is_known = means.mean(axis=1, keepdims=True), panels.is_known
    noise, gaps = (panels.variances @ weights**2).sum(axis=1)[is_known], np.diff(means[is_known]).ravel() ** 2
    kept = np.clip(1 - noise.sum() / max(gaps.sum(), 1e-9), 0, 1)
    return (centre + kept * (means - centre)).clip(0.005, 0.995).astype(np.float32)


def _best_apart(sketch: Sketch, merit: Values, most: int) -> NDArray[np.intp]:
    """The indices of up to `most` sites of high merit, with at most one in any short part of a chromosome."""
    cells = np.where(np.isfinite(sketch.centimorgans), sketch.centimorgans // _NEAREST_CM, -1 - np.arange(len(merit)))
    order = np.argsort(-merit, kind="stable")[: np.count_nonzero(merit)]
    is_second = pd.MultiIndex.from_arrays([sketch.chromosomes[order], cells[order]]).duplicated()
    return np.sort(order[~is_second][:most])


@inline
def _mix(without: float, having: float, gain: float, loss: float) -> tuple[float, float]:
    """One step of a chain with two states."""
    return without * (1 - gain) + having * loss, having * (1 - loss) + without * gain


@vector_kernel
def _log_likelihoods(likelihoods: Singles, distances: Values, crosses: Values) -> Values:
    """(crosses, people), by the forward algorithm. `crosses` is (crosses, 2 gametes, the fields of `Gamete`)."""
    people = likelihoods.shape[2]
    out, state, product = np.zeros((len(crosses), people)), np.empty((4, people)), np.empty(people)
    neither, only_one, only_other, both = state[0], state[1], state[2], state[3]  # gametes from the first source
    for cross in range(len(crosses)):
        share, other_share = crosses[cross, 0, 0], crosses[cross, 1, 0]
        state[:], product[:] = 0.25, 1
        for site in range(len(distances)):
            redrawn = -np.expm1(-(crosses[cross, 0, 1] + 1e-9) * distances[site])
            other_redrawn = -np.expm1(-(crosses[cross, 1, 1] + 1e-9) * distances[site])
            gain, loss = redrawn * share, redrawn * (1 - share)
            other_gain, other_loss = other_redrawn * other_share, other_redrawn * (1 - other_share)
            zero, single, double = likelihoods[site, 0], likelihoods[site, 1], likelihoods[site, 2]
            for person in range(people):
                a, b = _mix(neither[person], only_one[person], gain, loss)
                c, d = _mix(only_other[person], both[person], gain, loss)
                (a, c), (b, d) = _mix(a, c, other_gain, other_loss), _mix(b, d, other_gain, other_loss)
                a, b, c, d = a * zero[person], b * single[person], c * single[person], d * double[person]
                scale, product[person] = 1 / (a + b + c + d), product[person] * (a + b + c + d)
                neither[person], only_one[person] = a * scale, b * scale
                only_other[person], both[person] = c * scale, d * scale
            if site % 32 == 31 or site == len(distances) - 1:
                for person in range(people):
                    out[cross, person], product[person] = out[cross, person] + np.log(product[person]), 1
    return out


@vector_kernel
def _improve_shares(likelihoods: Singles, shares: Singles) -> None:
    """One step of expectation-maximisation for `shares`, the (3, people) fractions of the genome in each state."""
    sums = np.zeros(shares.shape, np.float32)
    for site in range(len(likelihoods)):
        zero, single, double = likelihoods[site, 0], likelihoods[site, 1], likelihoods[site, 2]
        for person in range(shares.shape[1]):
            total = shares[0, person] * zero[person] + shares[1, person] * single[person]
            scale = np.float32(1) / (total + shares[2, person] * double[person])
            sums[0, person] += zero[person] * scale
            sums[1, person] += single[person] * scale
            sums[2, person] += double[person] * scale
    for state in range(3):
        for person in range(shares.shape[1]):
            shares[state, person] = max(shares[state, person] * sums[state, person] / max(len(likelihoods), 1), 1e-9)
