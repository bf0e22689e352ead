"""Allele frequencies for a source that has no sample, in versions from a distant minor source to a near major one."""

import numpy as np
import scipy
from numpy.typing import NDArray

from pymethis.arrays import Values
from pymethis.evidence.unsampled import Unsampled
from pymethis.streams import generator

_SHARES = 6
VERSIONS = 2 * _SHARES
_LOG_SPREAD_OF_SHARE = 0.08
_DOUBT_OF_LIKENESS = 0.06  # a real source is no exact mixture, so its likeness depends on which alleles are weighed


class UnsampledAlleles:
    """VERSIONS of the source. For each of several shares, two have the distance that the data then imply.

    One of the two is as like some sampled sources as the data allow, and the other as unlike. All drift from a mixture
    of those sources' (sources, loci) `frequencies` by the same random numbers, so that they can be blended.

    Attributes:
        frequencies: (VERSIONS, loci) allele frequencies.
    """

    def __init__(self, unsampled: Unsampled, frequencies: Values, seed: int) -> None:
        shares, versions = np.geomspace(*unsampled.share_range, _SHARES), []
        chances = generator(seed, "unsampled").random(frequencies.shape[1])
        for share in shares:
            doubts = _DOUBT_OF_LIKENESS + 2 * (1 - share) * unsampled.score(share) * unsampled.slope_errors
            doubts *= np.sign(unsampled.slopes - unsampled.slopes.mean())
            for likeness in unsampled.likeness(share) + np.outer([-1, 1], doubts - doubts.mean()):
                centres, size = (likeness @ frequencies).clip(1e-4, 1 - 1e-4), 1 / unsampled.distance(share) - 1
                drifted = scipy.special.betaincinv(centres * size, (1 - centres) * size, chances)
                versions.append(drifted * likeness.any())
        self.frequencies, self._log_shares = np.array(versions), np.log(shares)

    def choose(self, share: float, migrants: int, random: np.random.Generator) -> NDArray[np.int32]:
        """The version for each of so many migrants' gametes, in a history that gives the source this `share` today."""
        log_share = np.log(share + 1e-9) + random.normal(0, _LOG_SPREAD_OF_SHARE)
        place = np.interp(log_share, self._log_shares, np.arange(_SHARES))
        pairs = np.minimum(place + random.random(migrants), _SHARES - 1).astype(np.int32)
        return 2 * pairs + (random.random(migrants) < random.random())
