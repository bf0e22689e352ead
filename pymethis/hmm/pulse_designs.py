"""The models of pulses that an analysis may fit, and the search for the best with one pulse from each source."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy

from pymethis.arrays import Values
from pymethis.errors import PymethisError, suggest
from pymethis.evidence.reads.allele_counts import AlleleCounts
from pymethis.hmm.chain import Chain
from pymethis.hmm.fitting import FOUNDER, ROUGH_TOLERANCE, Fit, climb, fit_designs
from pymethis.hmm.nuisances import with_nuisances_fitted
from pymethis.hmm.pulse_model import DEFAULT_SIZE, TIME_BOUNDS, PulseDesign, PulseModel
from pymethis.parallel import map_in_threads
from pymethis.progress import track

_TIE = 0.05  # in log-likelihood
_MOST_SOURCES_TRIED = 3  # as the founder, each in turn
_LATER = (1, 0.7, 0.35, 0.15)


@dataclass(frozen=True)
class Assumptions:
    """The settings common to all the models of an analysis, as `date_pulses` describes them."""

    proportions: Mapping[str, float] | None = None
    size: float = DEFAULT_SIZE
    time_bounds: tuple[float, float] = TIME_BOUNDS

    def design(
        self,
        data: AlleleCounts,
        sources: Sequence[int],
        times: Sequence[float] | None = None,
        shares: Sequence[float] | None = None,
    ) -> PulseDesign:
        """The model with a pulse from each of `sources`, the first being the founder.

        `times` and `shares` are those of the pulses after the founder. A time of NaN is estimated, as is all of an
        argument that is None.
        """
        totals = None
        if self.proportions is not None:
            totals = np.array([self.proportions.get(name, 0) for name in data.sources], float)
            if len(self.proportions) != len(totals) or totals.min() <= 0 or abs(totals.sum() - 1) > 0.011:
                raise PymethisError(f"proportions must give {', '.join(data.sources)} shares above 0 that sum to 1.")
            totals /= totals.sum()
        free = np.full(len(sources), np.nan)
        fixed = free if shares is None else np.array([1 - sum(shares), *shares])
        if shares is not None:
            if len(fixed) != len(sources) or fixed.min() <= 0 or totals is not None:
                raise PymethisError("Give a share above 0 for each pulse, with a sum below 1, and no `proportions`.")
            totals = np.bincount(sources, fixed)
        return PulseDesign(
            tuple(sources),
            np.append(np.inf, free[1:] if times is None else times),
            fixed,
            totals,
            self.size,
            self.time_bounds,
        )

    def designs(self, data: AlleleCounts, pulses: int) -> list[PulseDesign]:
        """Every distinct model with `pulses` pulses after the founder, sorted by the founder's ancestry, largest first.

        The founder and the oldest pulse can swap sources without changing the likelihood. So a model in which only the
        founder's source gives further pulses duplicates another, and is skipped.
        """
        everyone, designs = np.argsort(-data.rough_proportions(), kind="stable").tolist(), []
        for founder in everyone:
            for again in itertools.combinations_with_replacement(everyone, pulses + 1 - len(everyone)):
                if set(again) != {founder}:
                    designs.append(self.design(data, [founder, *sorted([*again, *set(everyone) - {founder}])]))
        return designs


def fit_simplest(
    data: AlleleCounts,
    assumed: Assumptions,
    contrast: float | None,
    workers: int | None,
    like: PulseDesign | None = None,
) -> tuple[Chain, list[Fit]]:
    """Fit one pulse from each source by maximum likelihood, with the nuisances. Returns the chain and the models tried.

    `like` is a design whose founder is kept, or the whole of it if it has no more pulses than that.
    """
    designs = assumed.designs(data, len(data.sources) - 1)
    if like and len(like.sources) == len(data.sources):
        designs = [like]
    elif like:
        designs = [replace(own, totals=like.totals) for own in designs if own.sources[0] == like.sources[0]]
    if len(data.sources) <= _MOST_SOURCES_TRIED or like:
        designs = designs[:1] if len(data.sources) == 2 else designs  # two sources are one model, whichever founds
        with track("Fitting pulses", None):
            return fit_designs(with_nuisances_fitted(data, designs[0], contrast), designs, contrast, workers=workers)
    with track("Fitting the panels", None):
        chain, (star,) = fit_designs(data, [first := _star(data, designs[0])], contrast, workers=workers)
        if (fitted := with_nuisances_fitted(data, first, contrast)) is not data:
            chain, (star,) = fit_designs(fitted, [first], contrast, workers=workers)
    return chain, _search_orders(chain, star.model, designs, workers)


def _star(data: AlleleCounts, design: PulseDesign) -> PulseDesign:
    """A stand-in with nothing to fit: all the pulses at the one likeliest time, with rough proportions."""
    totals, chain = data.rough_proportions() if design.totals is None else design.totals, Chain(data)

    def at(log_time: float) -> PulseDesign:
        return replace(design, times=np.where(np.isnan(design.times), np.exp(log_time), np.inf), totals=totals)

    found = scipy.optimize.minimize_scalar(
        lambda log_time: -chain.log_likelihood(at(log_time).model(np.empty(0))),
        bounds=np.log(design.time_bounds),
        options={"xatol": 0.05},
    )
    return at(found.x)


def _search_orders(chain: Chain, model: PulseModel, designs: Sequence[PulseDesign], workers: int | None) -> list[Fit]:
    """Climb from `model` through the orders of its pulses, and return the fit with each founder that was met.

    Pulses pass each other freely, but not the founder. Since it can swap with the oldest pulse at no cost, doing so
    and climbing again reaches every order.
    """
    by_founder, sources = {design.sources[0]: design for design in designs}, np.array(model.sources)
    totals, times = np.bincount(sources, model.shares), np.full(len(sources), model.times[1])

    def start(design: PulseDesign, times: Values) -> Values:
        return design.point(times[list(design.sources[1:])], np.ones(len(times)), totals)

    def height(source: int, factor: float) -> float:
        design = next(own for own in designs if own.sources[0] != source)
        nudged = np.where(np.arange(len(times)) == source, times * factor, times)
        return chain.log_likelihood(design.model(start(design, nudged)))

    # Each source alone is tried at later times, which tells their order roughly.
    heights = np.array(list(map_in_threads(lambda own: [height(own, f) for f in _LATER], range(len(times)), workers)))
    ranks = (heights[:, 1] / totals - heights[:, 0] / totals).argsort().argsort()
    times *= np.take(_LATER, heights.argmax(axis=1)) * 0.95**ranks * 1.2
    fits: dict[int, Fit] = {}
    founder = int(times.argmax())
    while founder not in fits:
        design = by_founder[founder]
        with track(f"Fitting pulses into {chain.data.sources[founder]}", None):
            peak = climb(
                lambda at, own=design: chain.log_likelihood(own.model(at)),  # type: ignore[misc]
                start(design, times),
                design.bounds,
                ROUGH_TOLERANCE,
            )
        gain = peak.value - max((fit.log_likelihood for fit in fits.values()), default=-np.inf)
        fits[founder], model = Fit(design, peak), design.model(peak.point)
        if gain < _TIE:
            break
        times[list(model.sources)], totals = model.times, np.bincount(model.sources, model.shares)
        oldest = model.sources[model.replacements()[0][1]]
        times[founder], founder = times[oldest], oldest
    return sorted(fits.values(), key=lambda fit: -totals[fit.design.sources[0]])


def best_fit(fits: Sequence[Fit]) -> Fit:
    """The likeliest fit. Of several that nearly tie, the first."""
    highest = max(fit.log_likelihood for fit in fits)
    return next(fit for fit in fits if fit.log_likelihood > highest - _TIE)


def named_pulses(
    data: AlleleCounts, founder: str | None, pulses: Sequence[str | tuple[str, float]] | None
) -> tuple[list[int], list[float]]:
    """The source indices of the founder and the later pulses, and the later pulses' times (NaN if not fixed)."""
    listed = (
        [name for name in data.sources if name != founder]
        if pulses is None
        else [pulses]
        if isinstance(pulses, str)
        else pulses
    )
    timed = [(pulse, np.nan) if isinstance(pulse, str) else pulse for pulse in listed]
    names = [name for name, _ in timed]
    for name in [*names, *[founder] * (founder is not None)]:
        if name not in data.sources:
            raise PymethisError(f"There is no source {name!r}. {suggest(str(name), data.sources)}")
    others = [name for name in data.sources if name not in (*names, founder)]
    if len(others) != (founder is None):
        raise PymethisError(f"Name one {FOUNDER}, and give each other source of {', '.join(data.sources)} a pulse.")
    if any(time <= 0 or time == np.inf for _, time in timed):
        raise PymethisError("A pulse's time must be a positive number of generations.")
    return [data.sources.index(name) for name in [founder or others[0], *names]], [time for _, time in timed]
