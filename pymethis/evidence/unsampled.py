"""A source that has no sample, as the admixed people's own genotypes show it. docs/flexible.md has the method."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pymethis.arrays import Values

UNSAMPLED = "unsampled"
_STAND_INS_DRIFT = 0.002  # what they usually add to `residual`
_USUAL_DISTANCE, _LOG_SPREAD_OF_DISTANCE, _MOST_DISTANCE = 0.25, 0.6, 0.6  # 0.25 is that of another continent
_FARTHEST_RELATIVE = 0.1  # an Fst of 0.05, which the stand-ins' drift can reach
_SHARES = np.geomspace(0.02, 0.9, 200)


@dataclass(frozen=True, eq=False)
class Unsampled:
    """Ancestry that no sampled source has, and yet varies along chromosomes or among people as a source's does.

    The data fix a product of its share and its distance from the sampled sources far better than they fix either. So
    each method takes a `share`, and gives what would then follow.

    Attributes:
        name: What the study calls it.
        is_declared: Whether the study names it, rather than its being found.
        z: How many standard errors the evidence for it is.
        variance: The variance of its score at one place in the genome: g (1 - g) (g f)² / 2, for a share g and a
            distance f, which is about twice an Fst.
        residual: How far the admixed allele frequencies are from any mixture of the sampled sources: g² f, and drift.
        recent_drift: The part of that which shows as segments that pairs of the admixed people share.
        apparent: The sampled sources' shares if it is ignored.
        slopes, slope_errors: How each of those changes with its score, and the standard errors.
        source_scores: The mean score of each sampled source's ancestry above the lowest: its share times its
            stand-in's distance.
    """

    name: str
    is_declared: bool
    z: float
    variance: float
    residual: float
    recent_drift: float
    apparent: Values
    slopes: Values
    slope_errors: Values
    source_scores: Values

    def score(self, share: Any) -> Any:
        """The score of its own genomes: g f."""
        return np.sqrt(2 * self.variance / (share * (1 - share)))

    def distance(self, share: float) -> float:
        return float(min(self.score(share) / share, _MOST_DISTANCE))

    def likeness(self, share: float) -> Values:
        """The mixture of the sampled sources that it is most like."""
        return self.apparent + (1 - share) * self.score(share) * self.slopes

    def ancestry_given(self, share: float) -> Values:
        """Every source's share, its own last."""
        others = (self.apparent - share * self.likeness(share)).clip(0)
        return np.append(others / others.sum() * (1 - share), share)

    @property
    def share_range(self) -> tuple[float, float]:
        """From its share if it is as distant as can be, to well above that if all the residual is its own."""
        squared = max(self.residual, 0) ** 2
        largest = min(1.4 * squared / (squared + 2 * self.variance) + 0.05, _SHARES[-1])
        smallest = _SHARES[np.argmax(self.score(_SHARES) / _SHARES <= _MOST_DISTANCE)]
        return float(smallest), float(min(max(largest, 2 * smallest), _SHARES[-1]))

    @property
    def ancestry(self) -> Values:
        """A first estimate of every source's share: the likeliest, given the usual distances and drift."""
        own, drift = _SHARES * self.score(_SHARES), self.recent_drift / 2 + _STAND_INS_DRIFT
        misfit = (self.residual - own - drift) ** 2 / (drift**2 + (0.1 * own) ** 2)
        misfit += (np.log(own / _SHARES**2 / _USUAL_DISTANCE) / _LOG_SPREAD_OF_DISTANCE) ** 2
        return self.ancestry_given(_SHARES[misfit.argmin()])

    @property
    def is_only_a_relative(self) -> bool:
        """Whether it may be most of one source's ancestry, and near that source's sample, which stands in for it."""
        is_near = self.source_scores < _FARTHEST_RELATIVE * self.apparent
        return bool((is_near & (self.variance < self.apparent * self.source_scores**2 / 2)).any())

    def to_dict(self, sources: tuple[str, ...]) -> dict[str, Any]:
        """Its entry `unsampled` in results.json."""
        ancestry = dict(zip((*sources, self.name), self.ancestry.tolist(), strict=True))
        return {"name": self.name, "declared": self.is_declared, "z": self.z, "first_estimate": ancestry}
