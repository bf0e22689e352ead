"""Scores of ancestry from the hidden Markov model that stay valid where the model is wrong, and their curves.

A place's left score is its expected ancestry given only the sites to its left, and likewise its right score. Two scores
that face each other across a gap have no site in common. So their covariance decays at exactly the pulse's rate,
whatever the panels, the error rate or the linkage within the sources over less than the gap. Those only add noise.
"""

import math
from dataclasses import replace

import numpy as np
import scipy
from numpy.typing import NDArray

from pymethis.arrays import Singles, Values
from pymethis.evidence.reads.allele_counts import SMALLEST_POOL
from pymethis.hmm.chain import Chain
from pymethis.hmm.decay.allele_scores import frequency_loadings
from pymethis.hmm.decay.curves import FEWEST_TO_CENTRE, Curves, Mesh, centre_across_people
from pymethis.hmm.pulse_model import PulseModel
from pymethis.kernels.jit import kernel

_WIDEST_GAP = 0.005  # Morgans
_MANY_SAMPLES = 10
_CELLS_A_TRACT = 8
_SAMPLES_FOR_COVERAGE = 32


def usual_gap(time: float, samples: int) -> float:
    """The gap in Morgans for a pulse: 0.5 cM for a recent one, and less than a tract's length for an old one.

    A wider gap has less bias and more noise, so it is wider when there are many samples.
    """
    return 1 / (math.hypot(1 / _WIDEST_GAP, time) if samples >= _MANY_SAMPLES else 1 / _WIDEST_GAP + time)


def ancestry_curves(
    chain: Chain, model: PulseModel, shown: NDArray[np.intp], gap: float, ages: Values
) -> Curves | None:
    """A curve for each pulse of a `model` that has one from each source. `shown` picks rows of `model.contrasts`."""
    data = chain.data
    rates = model.times[model.replacements()[0][1:][shown]]
    mesh = Mesh.of(data, gap / np.ceil(gap * rates.max() * _CELLS_A_TRACT))
    # The sites on each side of each cell's start, and how much of what they tell is left there.
    after = mesh.cells.searchsorted(cells := np.arange(mesh.edges[-1]))
    before, distances = (after - 1).clip(0), data.distances * data.recombination
    ahead = (mesh.cells[after] - cells) * mesh.step + mesh.offsets[after]
    fadings = [np.exp(-rates[:, None, None] * way).astype(np.float32) for way in (distances[after] - ahead, ahead)]

    sides, scores, gains = chain.one_sided(model, model.contrasts()[shown], before, after), [], []
    informations = _informations(chain, model)[shown]
    for side, fading, sites, turn in zip(sides, fadings, (before, after), (1, -1), strict=True):
        side *= fading
        moments = _second_moments(side)
        between = distances if turn == 1 else np.roll(distances, -1)[::-1].copy()
        gain = [
            _gains(np.exp(-2 * rate * between), own[::turn], len(own) - 1 - sites if turn < 0 else sites, left**2, mean)
            for rate, own, left, mean in zip(rates, informations, fading[:, 0], moments.diagonal(), strict=True)
        ]
        if len(shown) > 1:  # so that each score follows one pulse alone
            side = np.tensordot((moments.diagonal()[:, None] * np.linalg.pinv(moments)).astype(np.float32), side, 1)
        gains.append(np.array(gain, np.float32)[:, None])
        centre_across_people(side, gains[-1])
        scores.append(side)
    curves = Curves.of(mesh, (scores[0], scores[1]), (gains[0], gains[1]), gap, ages)
    if curves is None or len(ages) >= FEWEST_TO_CENTRE:
        return curves
    ploidy = data.ploidies.mean()  # in a pool, drift is too large to take from a size that may be a guess
    return replace(curves, drift=ploidy / (2 * model.size) if ploidy < SMALLEST_POOL else np.nan)


def _second_moments(scores: Singles) -> Values:
    flat = scores.reshape(len(scores), -1)
    return (flat @ flat.T).astype(float) / flat.shape[1]


def _informations(chain: Chain, model: PulseModel) -> Values:
    """(pulses, sites), in proportion to what each site tells of each pulse's ancestry."""
    data, some = chain.data, slice(None, None, len(chain.data.samples) // _SAMPLES_FOR_COVERAGE + 1)
    means, loadings = frequency_loadings(data, model)
    seen = np.minimum(data.counts[:, some, 0] + data.counts[:, some, 1], data.ploidies[some].astype(np.uint16))
    return loadings.T**2 * seen.mean(axis=1) / (means * (1 - means))


def _gains(keeps: Values, informations: Values, sites: NDArray[np.intp], fadings: Singles, mean: float) -> Values:
    """The share of ancestry's variance that a score explains at each cell. It is low where sites are few.

    It is that of a Kalman filter, with the sites' `informations` scaled to give the observed `mean`.
    """

    def at(log_scale: float) -> Values:
        return _explained(keeps, informations * np.exp(log_scale))[sites] * fadings

    if not at(-10).mean() < mean < at(5).mean():
        return at(0)
    return at(scipy.optimize.brentq(lambda log_scale: at(log_scale).mean() - mean, -10, 5, xtol=0.05))


@kernel
def _explained(keeps: Values, informations: Values) -> Values:
    """Riccati's recursion. `keeps` is the fraction of the explained variance that lasts from the site before."""
    shares, share = np.empty(len(keeps)), 0.0
    for site in range(len(keeps)):
        share *= keeps[site]
        shares[site] = share = share + (1 - share) ** 2 * informations[site] / (1 + (1 - share) * informations[site])
    return shares
