"""Estimates the dates and ancestry proportions of pulses, with bootstrap intervals."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis import plots
from pymethis.errors import PymethisError, suggest
from pymethis.evidence.reads.allele_counts import AlleleCounts
from pymethis.hmm import fitting
from pymethis.hmm.chain import Chain
from pymethis.hmm.fitting import DATED, FIXED, FOUNDER, Fit, fit_designs, judge_times
from pymethis.hmm.local_ancestry import LocalAncestry
from pymethis.hmm.nuisances import with_nuisances_fitted
from pymethis.hmm.pulse_model import DEFAULT_SIZE, TIME_BOUNDS, PulseDesign, PulseModel
from pymethis.progress import tracked
from pymethis.streams import generator

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BOOTSTRAP = 200

_FEWEST_REPLICATES, _MOST_REPLICATES = 20, 100_000
_BLOCK_MORGANS, _FEWEST_BLOCKS, _MOST_BLOCKS = 0.05, 20, 400
_TIE = 0.05  # in log-likelihood
_PROFILE_POINTS = 21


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


def best_fit(fits: Sequence[Fit]) -> Fit:
    """The likeliest fit. Of several that nearly tie, the first."""
    highest = max(fit.log_likelihood for fit in fits)
    return next(fit for fit in fits if fit.log_likelihood > highest - _TIE)


@dataclass(frozen=True, eq=False, repr=False)
class Dating:
    """A fitted model of pulses, from `date_pulses`. `to_frame` gives the estimates.

    Attributes:
        chain: The hidden Markov model, whose `data` are the allele counts that were fitted.
        fit: The maximum-likelihood fit, whose `model` has each pulse's source, time and ancestry proportion.
        verdicts: For each pulse of `fit.model`, "dated", "fixed", "founder", or why its time could not be estimated.
        replicates: The model of each bootstrap replicate, with its pulses in the order of `fit.model`.
    """

    chain: Chain
    fit: Fit
    verdicts: Sequence[str]
    replicates: Sequence[PulseModel]

    @classmethod
    def of(cls, chain: Chain, fit: Fit, bootstrap: int, seed: int, workers: int | None) -> Dating:
        """Complete `fit`, made on `chain`, with verdicts and `bootstrap` replicates, as `date_pulses` does."""
        replicates = fitting.bootstrap(chain, fit, _block_ends(chain.data), bootstrap, seed, workers)
        models = tracked("Bootstrapping", replicates, bootstrap) if bootstrap else []
        factors = chain.data.time_factors(generator(seed, "time factors"), len(models))
        models = [replace(model, times=model.times * factor) for model, factor in zip(models, factors, strict=True)]
        return cls(chain, fit, judge_times(chain, fit), models)

    @property
    def log_likelihood(self) -> float:
        return self.fit.log_likelihood

    @property
    def contrast(self) -> float:
        """The true sources' differences in frequency as a fraction of the panels'; under 1 if the panels drifted."""
        return self.chain.data.contrast

    @property
    def proportions(self) -> pd.Series:
        """The proportion of today's ancestry that comes from each source."""
        return pd.Series(np.bincount(self.fit.model.sources, self.fit.model.shares), self.chain.data.sources)

    def to_frame(self) -> pd.DataFrame:
        """A row for the founder and then for each pulse, oldest first.

        `time` is in generations ago, and is NaN unless the `verdict` is "dated" or "fixed". `share` is the pulse's
        proportion of today's ancestry, and `replaced` is the fraction of the population that it replaced at the time.
        Columns that end in `_lower` and `_upper` give 95% bootstrap intervals.
        """
        model, (order, replaced) = self.fit.model, self.fit.model.replacements()
        frame = pd.DataFrame(
            {"source": np.array(self.chain.data.sources)[list(model.sources)], "verdict": self.verdicts}
        )
        for name in ("time", "share"):
            drawn = np.nan_to_num([getattr(replicate, f"{name}s") for replicate in self.replicates], posinf=0)
            frame[name] = getattr(model, f"{name}s")
            frame[[f"{name}_lower", f"{name}_upper"]] = (
                np.quantile(drawn, [0.025, 0.975], axis=0).T if len(drawn) else np.nan
            )
        frame.loc[~frame["verdict"].isin([DATED, FIXED]), "time"] = np.nan
        frame.loc[frame["verdict"] != DATED, ["time_lower", "time_upper"]] = np.nan
        return frame.iloc[order].assign(replaced=replaced).reset_index(drop=True).rename_axis("pulse")

    def profiles(self) -> pd.DataFrame:
        """The log-likelihood, less its maximum, as each estimated time varies and the other parameters stay fixed.

        The columns are `pulse` (a row of `to_frame`), `time` and `log_likelihood`.
        """
        design, point, rows = self.fit.design, self.fit.peak.point, []
        numbers = self.fit.model.replacements()[0].argsort()
        for axis, pulse in enumerate(design.free_times):
            (low, high), near = design.bounds[:, axis], point[axis] + np.linspace(-0.5, 0.5, _PROFILE_POINTS)
            for value in np.unique(np.append(np.linspace(low, high, _PROFILE_POINTS), near).clip(low, high)):
                model = design.model(np.where(np.arange(len(point)) == axis, value, point))
                rows.append((numbers[pulse], np.exp(value), self.chain.log_likelihood(model) - self.log_likelihood))
        return pd.DataFrame(rows, columns=["pulse", "time", "log_likelihood"])

    def plot(self) -> Figure:
        """The likelihood of each time, and the bootstrap's replicates."""
        order = self.fit.model.replacements()[0]
        drawn = np.reshape(
            [(model.times[order], model.shares[order]) for model in self.replicates], (-1, 2, len(order))
        )
        return plots.ancestry.dates(self.to_frame(), self.profiles(), drawn, self.chain.data.sources)

    def local_ancestry(self) -> LocalAncestry:
        """The ancestry along the chromosomes of every sample, even those that screening kept out of the fit."""
        data = self.chain.data
        fitted = {name: getattr(data, name) for name in ("contrast", "posteriors", "errors")}
        return LocalAncestry(Chain(replace(data.everyone, **fitted)) if data.everyone else self.chain, self.fit.model)

    def __repr__(self) -> str:
        frame = self.to_frame()
        shown = frame if self.replicates else frame[["source", "verdict", "time", "share", "replaced"]]
        table = shown.to_string(float_format="%.4g", na_rep="")
        return f"Pulses in {self.chain.data.file}, log-likelihood {self.log_likelihood:,.2f}\n{table}"


def date_pulses(
    data: AlleleCounts,
    *,
    founder: str | None = None,
    pulses: Sequence[str | tuple[str, float]] | None = None,
    shares: Sequence[float] | None = None,
    proportions: Mapping[str, float] | None = None,
    size: float = DEFAULT_SIZE,
    time_bounds: tuple[float, float] = TIME_BOUNDS,
    contrast: float | None = None,
    bootstrap: int = BOOTSTRAP,
    seed: int = 1,
    workers: int | None = None,
) -> Dating:
    """Fit the times and ancestry proportions of admixture pulses by maximum likelihood.

    Args:
        data: From `read_allele_counts` or `read_panel`.
        founder: The source that was there first. By default, the one not in `pulses`; without `pulses`, the likeliest.
        pulses: The source of each later pulse, or (source, time) to fix its time. By default, one pulse from each
            source but the founder.
        shares: The proportion of today's ancestry from each of `pulses`, if known. Not with `proportions`.
        proportions: The proportion of today's ancestry from each source, by name; by default they are estimated.
        size: The number of diploids in the admixed population. It matters only for times, in generations, that
            approach it.
        time_bounds: The most recent and the oldest time to consider, in generations ago.
        contrast: The true sources' differences in allele frequency as a fraction of the panels', above 0 and at
            most 1; by default it is estimated.
        bootstrap: The number of replicates for the intervals, at least 20; or 0 for no intervals.
        seed: Seeds the bootstrap. The fit itself is not random.
        workers: Threads; by default, one a core.

    Example:
        >>> dating = pm.date_pulses(counts, founder="Afr", bootstrap=0)
        >>> dating.to_frame()["verdict"].tolist()
        ['founder', 'dated']
        >>> dating.proportions.round(1).to_dict()
        {'Afr': 0.9, 'Eur': 0.1}
    """
    check_replicates(bootstrap)
    assumed = Assumptions(proportions, size, time_bounds)
    if founder is None and pulses is None and shares is None:
        designs = assumed.designs(data, len(data.sources) - 1)
    else:
        designs = [assumed.design(data, *_named_pulses(data, founder, pulses), shares)]
    chain, fits = fit_designs(with_nuisances_fitted(data, designs[0], contrast), designs, contrast, workers=workers)
    return Dating.of(chain, best_fit(fits), bootstrap, seed, workers)


def check_replicates(bootstrap: int) -> None:
    if bootstrap and not _FEWEST_REPLICATES <= bootstrap <= _MOST_REPLICATES:
        raise PymethisError(
            f"bootstrap must be 0, or from {_FEWEST_REPLICATES} to {_MOST_REPLICATES:,}, not {bootstrap}."
        )


def _named_pulses(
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


def _block_ends(data: AlleleCounts) -> NDArray[np.int64]:
    """Cut the sites into bootstrap blocks of equal genetic length, and return the index at which each block ends."""
    places = np.where(np.isfinite(data.distances), data.distances, 0).cumsum()
    count = min(max(round(places[-1] / _BLOCK_MORGANS), _FEWEST_BLOCKS), _MOST_BLOCKS)
    return np.unique(np.append(places.searchsorted(np.linspace(0, places[-1], count + 1)[1:-1], "right"), len(places)))
