"""The priors of Mas-Sandoval, Mathieson and Fumagalli (2023): who mates with whom, and founders in two pulses."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import PlainValidator

from pymethis.arrays import Values
from pymethis.errors import PymethisError, suggest
from pymethis.model.history import ROUNDING, MatingKernel
from pymethis.model.patterns import Calendar
from pymethis.model.priors import (
    ANY_SHARE,
    AS_WRITTEN,
    MIN_SIZE,
    Draws,
    Fixed,
    Parameter,
    Prior,
    Shares,
    Uniform,
    draw_valid,
    is_hopeless,
    priors_by_source,
    probe,
)
from pymethis.streams import Streams
from pymethis.validation import Record

_FLATTEST = 0.9999  # the widest spread as a share of the others' sum; at 1 the kernel would have no area
_HALVINGS = 60

_FEWEST_EARLY = 1e-9  # if every source comes late, the first founders are in the sources' own proportions


class Mating(Record):
    """A couple's weight is a normal density of the male's ancestry less the female's.

    Attributes:
        assortment: AM, from 0 (nearly random) to 1, for all sources or by source. The density's variance in a
            source's ancestry is 3^(3 - 7 AM).
        sex_bias: SB, the density's mean, by source. Above 0 it favours couples whose male has more of that
            ancestry. The last source not named takes the remainder of 0. "any" is the paper's prior.
    """

    assortment: Shares = ANY_SHARE
    sex_bias: Annotated[Any, PlainValidator(priors_by_source(-1, 1, word="any")), AS_WRITTEN] = Fixed(0)

    def check(self, calendar: Calendar, sources: Sequence[str]) -> None:
        for source in (name for given in (self.assortment, self.sex_bias) if isinstance(given, dict) for name in given):
            if source not in sources:
                raise PymethisError(f"{source!r} is not a source. {suggest(source, sources)}")
        if isinstance(self.assortment, dict):
            given = len(set(self.assortment.values())) if len(sources) == 2 else len(self.assortment)
            if given != (1 if len(sources) == 2 else len(sources)):
                raise PymethisError("assortment needs a value for every source; two sources share one")
        if isinstance(self.sex_bias, Prior) and self.sex_bias != Fixed(0):
            raise PymethisError(f'the sex biases sum to 0, so write "any", or {{ {sources[0]} = {self.sex_bias} }}')
        if isinstance(self.sex_bias, dict) and len(self.sex_bias) == len(sources):
            priors = self.sex_bias.values()
            if any(p.low < p.high for p in priors) or abs(sum(p.low for p in priors)) > ROUNDING:
                raise PymethisError("the sex biases must sum to 0; leave one source out, to take the remainder")
        if is_hopeless(self.is_valid(probe(lambda streams, _: self._draw_freely(streams, sources), 1), sources)):
            raise PymethisError(
                "no kernel has these values: no source's standard deviation, 3^(1.5 - 3.5 AM), may reach the sum of "
                "the others', and no sex bias may pass 1 in size. Bring the lowest assortment nearer the next"
            )

    def parameters(self, sources: Sequence[str]) -> dict[str, Parameter]:
        kinds = {"AM": "assortative mating by {} ancestry", "SB": "sex bias of {} ancestry (above 0: more in males)"}
        return {
            f"{source}.{kind}": Parameter(prior.low, prior.high, False, meaning.format(source))
            for (kind, meaning), priors in zip(kinds.items(), self._priors(sources), strict=True)
            for source, prior in priors.items()
        }

    def draw(self, streams: Streams, sources: Sequence[str]) -> Draws:
        return draw_valid(
            lambda some: self._draw_freely(some, sources), lambda draws: self.is_valid(draws, sources), streams
        )

    def kernels(self, draws: Draws, sources: Sequence[str]) -> MatingKernel:
        """Values that no kernel has, as adjusted estimates may be, give the nearest that exists."""
        variances, biases = self.moments(draws, sources)
        return MatingKernel(_metric(variances), biases / np.maximum(np.abs(biases).max(axis=1, keepdims=True), 1))

    def _priors(self, sources: Sequence[str]) -> tuple[dict[str, Prior], dict[str, Prior]]:
        assortment = self.assortment
        if not isinstance(assortment, dict):
            assortment = dict.fromkeys(sources, assortment)
        named = [source for source in sources if source in assortment][: 1 if len(sources) == 2 else None]
        biases = self.sex_bias if isinstance(self.sex_bias, dict) else {}
        remainder = next((source for source in reversed(sources) if source not in biases), sources[-1])
        usual = Uniform(-1, 1) if self.sex_bias == "any" else Fixed(0)
        return {s: assortment[s] for s in named}, {s: biases.get(s, usual) for s in sources if s != remainder}

    def _draw_freely(self, streams: Streams, sources: Sequence[str]) -> Draws:
        assortments, biases = self._priors(sources)
        draws = {f"{source}.AM": prior.quantile(streams.uniform()) for source, prior in assortments.items()}
        drawn = [prior.quantile(streams.uniform()) for prior in biases.values()]
        if self.sex_bias == "any":
            drawn = list(_any_biases(streams, len(sources))[:-1])
        return draws | {f"{source}.SB": values for source, values in zip(biases, drawn, strict=True)}

    def moments(self, draws: Draws, sources: Sequence[str]) -> tuple[Values, Values]:
        """(rows, sources) variances and means."""
        assortments, biases = self._priors(sources)
        strengths = np.column_stack([draws[f"{source}.AM"] for source in assortments])
        remainder = -np.sum([draws[f"{source}.SB"] for source in biases], axis=0)
        means = np.column_stack([draws[f"{source}.SB"] if source in biases else remainder for source in sources])
        return np.broadcast_to(3 ** (3 - 7 * strengths), means.shape), means

    def is_valid(self, draws: Draws, sources: Sequence[str]) -> NDArray[np.bool_]:
        variances, biases = self.moments(draws, sources)
        spreads = np.sqrt(variances)
        has_area = (2 * spreads.max(axis=1) < spreads.sum(axis=1)) | (len(sources) == 2)
        return has_area & (np.abs(biases) <= 1 + ROUNDING).all(axis=1)


def _any_biases(streams: Streams, count: int) -> Values:
    """(count, rows). Each is uniform where it and the running sum stay within 1; then they are shuffled."""
    biases, total = [], np.zeros(len(streams))
    for _ in range(count - 1):
        low, high = np.maximum(-1, -1 - total), np.minimum(1, 1 - total)
        biases.append(low + (high - low) * streams.uniform())
        total = total + biases[-1]
    return np.take_along_axis(np.array([*biases, -total]), streams.words(count).argsort(axis=1).T, axis=0)


def _metric(variances: Values) -> Values:
    """(rows, sources - 1, sources) matrices that turn differences in ancestry into standard normal coordinates.

    The differences sum to 0, so three variances fix the covariances. More do not, and we take the normal law of
    highest entropy. Over all sources but the widest, its covariance is diag(q) - t qq', with one t to be found.
    """
    order = variances.argsort(axis=1, kind="stable")
    ordered = np.take_along_axis(variances, order, axis=1)
    others = ordered[:, :-1]
    widest = np.minimum(ordered[:, -1], (_FLATTEST * np.sqrt(others).sum(axis=1)) ** 2)
    low, high = np.full(len(others), -60.0), np.full(len(others), 40.0)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        t = -np.expm1(middle) / (4 * others[:, -1])
        q = 2 * others / (1 + np.sqrt(np.maximum(1 - 4 * others * t[:, None], 0)))
        is_too_wide = q.sum(axis=1) - t * q.sum(axis=1) ** 2 > widest
        low, high = np.where(is_too_wide, low, middle), np.where(is_too_wide, middle, high)
    covariances = q[:, :, None] * (np.eye(others.shape[1]) - t[:, None, None] * q[:, None, :])
    return np.linalg.inv(np.linalg.cholesky(covariances)) @ np.eye(order.shape[1])[order[:, :-1]]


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
