"""Founders who come in two pulses, as in Mas-Sandoval, Mathieson and Fumagalli (2023)."""

from collections.abc import Sequence

import numpy as np

from pymethis.arrays import Values
from pymethis.errors import PymethisError
from pymethis.model.patterns import Calendar
from pymethis.model.priors import ANY_SHARE, MIN_SIZE, Draws, Parameter, Prior, Shares
from pymethis.streams import Streams
from pymethis.validation import Record

_FEWEST_EARLY = 1e-9  # if every source comes late, the first founders are in the sources' own proportions


class SecondPulse(Record):
    """Each source holds back a `share` of its founders, its gene flow rate (GFR), until `time`.

    They are parents of that generation. The scenario's `founding` and `size` then count both pulses, so the
    population is smaller at first. `share` is for every source, or by source; one not named holds back none.
    """

    time: int
    share: Shares = ANY_SHARE

    def check(self, calendar: Calendar, sources: Sequence[str]) -> None:
        if isinstance(self.share, dict) and (unknown := sorted(self.share.keys() - set(sources))):
            raise PymethisError(f"{unknown[0]!r} is not a source")
        if not 1 <= calendar.convert(np.array(self.time), np.array(calendar.shortest)) <= calendar.shortest:
            raise PymethisError(f"time = {self.time} must lie between the founding and the sample")

    def parameters(self, sources: Sequence[str]) -> dict[str, Parameter]:
        return {
            f"{source}.GFR": Parameter(prior.low, prior.high, False, f"share of {source} that came in the second pulse")
            for source, prior in self._priors(sources).items()
        }

    def draw(self, streams: Streams, sources: Sequence[str]) -> Draws:
        return {f"{source}.GFR": prior.quantile(streams.uniform()) for source, prior in self._priors(sources).items()}

    def split(
        self, by_sex: Values, sizes: Values, draws: Draws, sources: Sequence[str], calendar: Calendar
    ) -> tuple[Values, Values]:
        """The (sexes, rows, generations, sources) contributions and the sizes, once the late founders are moved."""
        generations = draws["generations"]
        rates = np.column_stack([draws.get(f"{source}.GFR", 0 * generations) for source in sources])
        grid, time = calendar.grid(generations), calendar.place(np.full(len(generations), self.time), generations)
        late = (by_sex[:, :, 0] * rates)[:, :, None]
        early = by_sex[:, :, :1] * np.maximum(1 - rates, _FEWEST_EARLY)[:, None]
        arrived = early.sum(axis=3, keepdims=True)
        by_sex = np.where((grid == 0)[:, :, None], early / arrived, by_sex + (grid == time)[:, :, None] * late)
        first_sizes = np.maximum(sizes * arrived.mean(axis=0)[:, :, 0], MIN_SIZE)
        return by_sex, np.where(grid < time - 1, first_sizes, sizes)

    def _priors(self, sources: Sequence[str]) -> dict[str, Prior]:
        shares = self.share if isinstance(self.share, dict) else dict.fromkeys(sources, self.share)
        return {source: shares[source] for source in sources if source in shares}
