"""How a scenario counts time. Its founding date may differ from one draw to the next."""

from dataclasses import dataclass

import numpy as np

from pymethis.arrays import Values
from pymethis.model.priors import Integer, Prior


@dataclass(frozen=True)
class Calendar:
    """`duration` is the prior on the generations from the founding to the sample.

    Times count up from the founding, or with `counts_back` down to the sample, which is then 0.
    Every method takes each row's own `generations`.
    """

    duration: Prior
    counts_back: bool = False

    @property
    def shortest(self) -> int:
        return int(self.duration.low)

    @property
    def longest(self) -> int:
        return int(self.duration.high)

    @property
    def any_time(self) -> Prior:
        """The times at which something can happen after the earliest founding."""
        return Integer(0, self.longest - 1) if self.counts_back else Integer(1, self.longest)

    @property
    def unit(self) -> str:
        return "generations ago" if self.counts_back else "generation"

    @property
    def last(self) -> str:
        return f"generation {self.longest}" if self.shortest == self.longest else "the last generation"

    def grid(self, generations: Values) -> Values:
        """(rows, longest + 1) generations since the founding. Rows end together, so later foundings start with 0s."""
        return np.maximum(np.arange(self.longest + 1) - (self.longest - generations[:, None]), 0)

    def convert(self, times: Values, generations: Values) -> Values:
        """From times as written to generations since the founding, or back."""
        return generations - times if self.counts_back else times

    def place(self, times: Values, generations: Values) -> Values:
        """A column of generations since the founding. An adjusted estimate may lie outside its history."""
        return np.clip(self.convert(times, generations), 1, generations)[:, None]
