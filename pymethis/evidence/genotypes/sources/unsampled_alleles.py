"""Allele frequencies for a source that has no sample, in versions from a distant minor source to a near major one."""

import numpy as np
import scipy
from numpy.typing import NDArray

from pymethis.arrays import Values
from pymethis.evidence.unsampled import Unsampled
from pymethis.streams import generator

VERSIONS = 12
_LOG_SPREAD_OF_SHARE = 0.08


class UnsampledAlleles:
    """VERSIONS of the source, each with the distance and likeness that the data imply if it has some share.

    All drift from a mixture of the sampled sources' (sources, loci) `frequencies` by the same random numbers, so that
    two neighbours can be blended.

    Attributes:
        frequencies: (VERSIONS, loci) allele frequencies.
    """

    def __init__(self, unsampled: Unsampled, frequencies: Values, seed: int) -> None:
        shares, random = np.geomspace(*unsampled.share_range, VERSIONS), generator(seed, "unsampled")
        errors = random.standard_normal(VERSIONS)[:, None] * unsampled.slope_errors
        errors *= np.sign(unsampled.slopes - unsampled.slopes.mean() + 1e-300)
        chances, versions = random.random(frequencies.shape[1]), []
        for share, error in zip(shares, errors - errors.mean(axis=1, keepdims=True), strict=True):
            likeness = unsampled.likeness(share) + (1 - share) * unsampled.score(share) * error
            centres, size = (likeness @ frequencies).clip(1e-4, 1 - 1e-4), 1 / unsampled.distance(share) - 1
            versions.append(scipy.special.betaincinv(centres * size, (1 - centres) * size, chances) * likeness.any())
        self.frequencies, self._log_shares = np.array(versions), np.log(shares)

    def choose(self, share: float, migrants: int, random: np.random.Generator) -> NDArray[np.int32]:
        """The version for each of so many migrants' gametes, in a history that gives the source this `share` today."""
        log_share = np.log(share + 1e-9) + random.normal(0, _LOG_SPREAD_OF_SHARE)
        place = np.interp(log_share, self._log_shares, np.arange(VERSIONS))
        return np.minimum(place + random.random(migrants), VERSIONS - 1).astype(np.int32)
