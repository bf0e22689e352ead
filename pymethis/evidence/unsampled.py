"""A source that has no sample, as the admixed people's own genotypes show it. docs/flexible.md has the method."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pymethis.arrays import Values

UNSAMPLED = "unsampled"
_USUAL_DRIFT, _LEAST_OWN = 0.004, 0.45  # of `residual`: what stand-ins usually add, and the least that is the source's
_MOST_DISTANCE = 0.6
_FARTHEST_RELATIVE = 0.1  # an Fst of 0.05, which the stand-ins' drift can reach
_SMALLEST_SHARE, _LARGEST_SHARE = 0.02, 0.9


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
        apparent: The sampled sources' shares if it is ignored.
        slopes, slope_errors: How each of those changes with its score, and the standard errors.
    """

    name: str
    is_declared: bool
    z: float
    variance: float
    residual: float
    apparent: Values
    slopes: Values
    slope_errors: Values

    def score(self, share: float) -> float:
        """The score of its own genomes: g f."""
        return float(np.sqrt(2 * self.variance / (share * (1 - share))))

    def distance(self, share: float) -> float:
        return min(self.score(share) / share, _MOST_DISTANCE)

    def likeness(self, share: float) -> Values:
        """The mixture of the sampled sources that it is most like."""
        return self.apparent + (1 - share) * self.score(share) * self.slopes

    def share_for(self, residual: float) -> float:
        """Its share if so much of the `residual` is its own."""
        squared = max(residual, 0) ** 2
        return float(np.clip(squared / (squared + 2 * self.variance), _SMALLEST_SHARE, _LARGEST_SHARE))

    @property
    def share(self) -> float:
        """A first estimate, which allows for the usual drift."""
        return self.share_for(max(self.residual - _USUAL_DRIFT, _LEAST_OWN * self.residual))

    @property
    def ancestry(self) -> Values:
        """A first estimate of every source's share, its own last."""
        others = (self.apparent - self.share * self.likeness(self.share)).clip(0)
        return np.append(others / others.sum() * (1 - self.share), self.share)

    @property
    def is_only_a_relative(self) -> bool:
        """Whether it is near one sampled source, and outweighs it. That one is then just a distant stand-in for it."""
        nearest = self.likeness(self.share).argmax()
        return bool(self.distance(self.share) < _FARTHEST_RELATIVE and self.share > self.ancestry[nearest])

    def to_dict(self, sources: tuple[str, ...]) -> dict[str, Any]:
        """Its entry `unsampled` in results.json."""
        ancestry = dict(zip((*sources, self.name), self.ancestry.tolist(), strict=True))
        return {"name": self.name, "declared": self.is_declared, "z": self.z, "first_estimate": ancestry}
