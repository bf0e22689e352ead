"""The model of Mas-Sandoval, Mathieson and Fumagalli (2023): assortative mating, and a second pulse of founders."""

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

# The largest standard deviation allowed, as a fraction of the others' sum. At 1 the covariance would be singular.
_FLATTEST = 0.9999
_HALVINGS = 60

_FEWEST_EARLY = 1e-9  # keeps the founding proportions defined when every source is wholly in the second pulse


class Mating(Record):
    """Priors on assortative mating by ancestry, and on its sex bias.

    A couple's weight, the mating kernel, is a normal density of the male's ancestry proportions minus the female's.

    Attributes:
        assortment: The strength of assortment (AM), from 0 (nearly random) to 1: one prior for all sources, or a
            dict by source. By default it is uniform. The kernel's variance in a source's ancestry is 3^(3 - 7 AM).
        sex_bias: The kernel's mean (SB), from -1 to 1, as a dict by source; by default 0. A positive value favours
            couples whose male has more of that ancestry. The biases sum to 0, which fixes that of the last source
            not named. "any" gives the paper's prior.

    Example:
        >>> mating = pm.Mating(assortment=[0, 1], sex_bias="any")
        >>> list(pm.Scenario(name="a", generations=8, size=100, sources=["A", "B"], mating=mating).parameters())
        ['A.founding', 'A.AM', 'A.SB']
    """

    assortment: Shares = ANY_SHARE
    sex_bias: Annotated[Any, PlainValidator(priors_by_source(-1, 1, word="any")), AS_WRITTEN] = Fixed(0)

    def check(self, calendar: Calendar, sources: Sequence[str]) -> None:
        """Refuse priors that do not fit these `sources`, or that almost never give a valid kernel."""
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
        """The bounds and meaning of each AM and SB among these `sources`, by column name."""
        kinds = {"AM": "assortative mating by {} ancestry", "SB": "sex bias of {} ancestry (above 0: more in males)"}
        return {
            f"{source}.{kind}": Parameter(prior.low, prior.high, False, meaning.format(source))
            for (kind, meaning), priors in zip(kinds.items(), self._priors(sources), strict=True)
            for source, prior in priors.items()
        }

    def draw(self, streams: Streams, sources: Sequence[str]) -> Draws:
        """Draw a valid set of AM and SB for these `sources` from each of the random `streams`."""
        return draw_valid(
            lambda some: self._draw_freely(some, sources), lambda draws: self.is_valid(draws, sources), streams
        )

    def kernels(self, draws: Draws, sources: Sequence[str]) -> MatingKernel:
        """The kernel of each row of `draws`. Invalid values, as regression adjustment may give, are clipped."""
        variances, biases = self.moments(draws, sources)
        return MatingKernel(kernel_metric(variances), biases / np.maximum(np.abs(biases).max(axis=1, keepdims=True), 1))

    def _priors(self, sources: Sequence[str]) -> tuple[dict[str, Prior], dict[str, Prior]]:
        """The priors of AM and of SB, by source. Two sources have one AM, and one source's SB follows from the rest."""
        assortment = self.assortment
        if not isinstance(assortment, dict):
            assortment = dict.fromkeys(sources, assortment)
        named = [source for source in sources if source in assortment][: 1 if len(sources) == 2 else None]
        biases = self.sex_bias if isinstance(self.sex_bias, dict) else {}
        remainder = next((source for source in reversed(sources) if source not in biases), sources[-1])
        usual = Uniform(-1, 1) if self.sex_bias == "any" else Fixed(0)
        return {s: assortment[s] for s in named}, {s: biases.get(s, usual) for s in sources if s != remainder}

    def _draw_freely(self, streams: Streams, sources: Sequence[str]) -> Draws:
        """Draw from the priors, without checking that the kernel is valid."""
        assortments, biases = self._priors(sources)
        draws = {f"{source}.AM": prior.quantile(streams.uniform()) for source, prior in assortments.items()}
        drawn = [prior.quantile(streams.uniform()) for prior in biases.values()]
        if self.sex_bias == "any":
            drawn = list(_any_biases(streams, len(sources))[:-1])
        return draws | {f"{source}.SB": values for source, values in zip(biases, drawn, strict=True)}

    def moments(self, draws: Draws, sources: Sequence[str]) -> tuple[Values, Values]:
        """The kernel's variances and means for each row of `draws`, both as (rows, sources) arrays."""
        assortments, biases = self._priors(sources)
        strengths = np.column_stack([draws[f"{source}.AM"] for source in assortments])
        remainder = -np.sum([draws[f"{source}.SB"] for source in biases], axis=0)
        means = np.column_stack([draws[f"{source}.SB"] if source in biases else remainder for source in sources])
        return np.broadcast_to(variance_at(strengths), means.shape), means

    def is_valid(self, draws: Draws, sources: Sequence[str]) -> NDArray[np.bool_]:
        """For each row of `draws`, whether some kernel has those variances and no sex bias is beyond -1 or 1."""
        variances, biases = self.moments(draws, sources)
        spreads = np.sqrt(variances)
        has_area = (2 * spreads.max(axis=1) < spreads.sum(axis=1)) | (len(sources) == 2)
        return has_area & (np.abs(biases) <= 1 + ROUNDING).all(axis=1)


def variance_at(strengths: Values) -> Values:
    """The kernel's variance in a source's ancestry, at these strengths of assortment (AM)."""
    return 3 ** (3 - 7 * strengths)


def _any_biases(streams: Streams, count: int) -> Values:
    """Draw (count, rows) sex biases that sum to 0, from the paper's prior.

    Each but the last is uniform over the values that keep it and the running sum within -1 to 1. The last cancels
    that sum, and the order is then shuffled.
    """
    biases, total = [], np.zeros(len(streams))
    for _ in range(count - 1):
        low, high = np.maximum(-1, -1 - total), np.minimum(1, 1 - total)
        biases.append(low + (high - low) * streams.uniform())
        total = total + biases[-1]
    return np.take_along_axis(np.array([*biases, -total]), streams.words(count).argsort(axis=1).T, axis=0)


def kernel_metric(variances: Values) -> Values:
    """(rows, sources - 1, sources) matrices that turn differences in ancestry into standard normal coordinates.

    The differences sum to 0, so with three sources the variances determine the covariances. With more they do not, and
    we take the normal distribution of highest entropy. Over all sources but the one of largest variance, its covariance
    is diag(q) - t qq', where q follows from the scalar t, and t is found by bisection.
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
    """A founding in two pulses: part of each source's founders arrive later.

    The scenario's `founding` and `size` count both pulses, so the population is smaller before the second.

    Attributes:
        time: The generation whose parents include the late founders. It is a whole number, not a prior.
        share: The fraction of a source's founders who arrive late, which the paper calls the gene flow rate (GFR):
            one prior for all sources, or a dict by source. By default it is uniform from 0 to 1. A source that the
            dict omits has no late founders.

    Example:
        >>> late = pm.SecondPulse(time=4, share={"B": [0, 0.5]})
        >>> list(pm.Scenario(name="a", generations=8, size=100, sources=["A", "B"], second_pulse=late).parameters())
        ['A.founding', 'B.GFR']
    """

    time: int
    share: Shares = ANY_SHARE

    def check(self, calendar: Calendar, sources: Sequence[str]) -> None:
        """Refuse a name that is not among `sources`, or a time outside the shortest history of the `calendar`."""
        if isinstance(self.share, dict) and (unknown := sorted(self.share.keys() - set(sources))):
            raise PymethisError(f"{unknown[0]!r} is not a source")
        if not 1 <= calendar.convert(np.array(self.time), np.array(calendar.shortest)) <= calendar.shortest:
            raise PymethisError(f"time = {self.time} must lie between the founding and the sample")

    def parameters(self, sources: Sequence[str]) -> dict[str, Parameter]:
        """The bounds and meaning of each GFR among these `sources`, by column name."""
        return {
            f"{source}.GFR": Parameter(prior.low, prior.high, False, f"share of {source} that came in the second pulse")
            for source, prior in self._priors(sources).items()
        }

    def draw(self, streams: Streams, sources: Sequence[str]) -> Draws:
        """Draw the GFRs of these `sources` from each of the random `streams`."""
        return {f"{source}.GFR": prior.quantile(streams.uniform()) for source, prior in self._priors(sources).items()}

    def split(
        self, by_sex: Values, sizes: Values, draws: Draws, sources: Sequence[str], calendar: Calendar
    ) -> tuple[Values, Values]:
        """Move the late founders to the second pulse, and return the new `by_sex` and `sizes`.

        `by_sex` is (sexes, rows, generations, sources) contributions, and `sizes` is (rows, generations).
        """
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
