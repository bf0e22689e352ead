"""Estimates the dates and ancestry proportions of pulses, with bootstrap intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis import plots
from pymethis.errors import PymethisError
from pymethis.evidence.reads.allele_counts import AlleleCounts
from pymethis.hmm import fitting
from pymethis.hmm.chain import Chain
from pymethis.hmm.curve_dating import CurveTimes, Method, Placement
from pymethis.hmm.decay.linkage_decay import DecayCheck, LinkageDecay
from pymethis.hmm.fitting import DATED, FIXED, FOUNDER, Fit, check_limits, fit_designs, judge_times
from pymethis.hmm.local_ancestry import LocalAncestry
from pymethis.hmm.nuisances import with_nuisances_fitted
from pymethis.hmm.pulse_designs import Assumptions, best_fit, fit_simplest, named_pulses
from pymethis.hmm.pulse_model import DEFAULT_SIZE, TIME_BOUNDS, PulseModel
from pymethis.hmm.years import Ages, Chronology, GenerationTime
from pymethis.progress import tracked
from pymethis.streams import generator

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BOOTSTRAP = 200

_FEWEST_REPLICATES, _MOST_REPLICATES = 20, 100_000
_BLOCK_MORGANS, _FEWEST_BLOCKS, _MOST_BLOCKS = 0.05, 20, 400
_PROFILE_POINTS = 21
_SOUND = (DATED, FIXED, FOUNDER)


@dataclass(frozen=True, eq=False, repr=False)
class Dating:
    """A fitted model of pulses, from `date_pulses`. `to_frame` gives the estimates.

    Attributes:
        chain: The hidden Markov model, whose `data` are the allele counts that were fitted.
        fit: The estimate, whose `model` has each pulse's source, time and ancestry proportion.
        verdicts: For each pulse of `fit.model`, "dated", "fixed", "founder", or why its time could not be estimated.
        replicates: The model of each bootstrap replicate, with its pulses in the order of `fit.model`.
        chronology: The generation time and the samples' ages.
        method: Where the times came from, as in `date_pulses`. It is "likelihood" if no curve could be made.
        placement: The curves that gave the times, and their fit; None if the likelihood gave them.
        flows: For each source with a curve, whether "pulses" or "steady flow" fit it better, or "cannot tell".
    """

    chain: Chain
    fit: Fit
    verdicts: Sequence[str]
    replicates: Sequence[PulseModel]
    chronology: Chronology
    method: Method = "likelihood"
    placement: Placement | None = None
    flows: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        chain: Chain,
        fit: Fit,
        bootstrap: int,
        seed: int,
        workers: int | None,
        chronology: Chronology | None = None,
    ) -> Dating:
        """Complete a maximum-likelihood `fit`, made on `chain`, with verdicts and `bootstrap` replicates."""
        chronology = chronology or Chronology.of(chain.data.samples, None, None)
        replicates = fitting.bootstrap(chain, fit, _block_ends(chain.data), bootstrap, seed, workers)
        models = tracked("Bootstrapping", replicates, bootstrap) if bootstrap else []
        verdicts, point = judge_times(chain, fit), fit.peak.point
        # The likelihood dates from the samples' mean age, and the result from the youngest's.
        leads = chronology.leads.mean() * np.isnan(fit.design.times)
        models = [replace(model, times=model.times + leads) for model in models]
        if leads.any():
            point = np.append(np.log((fit.model.times + leads)[free := fit.design.free_times]), point[len(free) :])
            fit = Fit(fit.design, fit.peak._replace(point=point))
        return cls(chain, fit, verdicts, _with_time_factors(chain.data, models, seed), chronology)

    @classmethod
    def of_curves(
        cls, placement: Placement, method: Method, bootstrap: int, seed: int, chronology: Chronology
    ) -> Dating:
        """Complete a fit whose times are from curves, with verdicts, `flows` and `bootstrap` replicates."""
        random, chain, times = generator(seed, "curves"), placement.chain, placement.times
        placement = placement.with_splits_from_alleles(chronology.leads)
        drawn, verdicts = times.fit.replicates(random, max(bootstrap, BOOTSTRAP))
        models = placement.replicates(drawn[:bootstrap], _block_ends(chain.data), random) if bootstrap else []
        sources = np.array(chain.data.sources)[times.sources[1:]][times.fit.pattern.argmax(axis=1)].tolist()
        flows, models = dict(zip(sources, verdicts, strict=True)), _with_time_factors(chain.data, models, seed)
        return cls(chain, placement.as_fit(drawn), placement.judge(drawn), models, chronology, method, placement, flows)

    @cached_property
    def check(self) -> DecayCheck | None:
        """The check by the decay of linkage between alleles; None if there is no date or no curve."""
        data, model = self.chain.data, self.fit.model
        if not {DATED, FIXED} & set(self.verdicts):
            return None
        undated = {
            source for source, verdict in zip(model.sources, self.verdicts, strict=True) if verdict not in _SOUND
        }
        dated = [name for source, name in enumerate(data.sources) if source not in undated]
        decay = LinkageDecay.beside(data, model, self.chronology.leads)
        return DecayCheck(decay, decay.expected(model), dated) if decay else None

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
        Given a generation time, `years` is the time in years before the present.
        Columns that end in `_lower` and `_upper` give 95% bootstrap intervals.
        """
        model, (order, replaced) = self.fit.model, self.fit.model.replacements()
        frame = pd.DataFrame(
            {"source": np.array(self.chain.data.sources)[list(model.sources)], "verdict": self.verdicts}
        )
        times = np.nan_to_num([replicate.times for replicate in self.replicates], posinf=0).reshape(-1, len(order))
        shares = np.array([replicate.shares for replicate in self.replicates])
        columns = {"time": (model.times, times), "share": (model.shares, shares)}
        if self.chronology.is_known:
            columns["years"] = (
                self.chronology.years(model.times),
                self.chronology.draw_years(times, generator(1, "years")),
            )
        for name, (estimates, drawn) in columns.items():
            frame[name] = estimates
            frame[[f"{name}_lower", f"{name}_upper"]] = (
                np.quantile(drawn, [0.025, 0.975], axis=0).T if len(drawn) else np.nan
            )
        frame.loc[~frame["verdict"].isin([DATED, FIXED]), frame.filter(regex="time|years").columns] = np.nan
        frame.loc[frame["verdict"] != DATED, ["time_lower", "time_upper"]] = np.nan
        return frame.iloc[order].assign(replaced=replaced).reset_index(drop=True).rename_axis("pulse")

    def profiles(self) -> pd.DataFrame:
        """The log-likelihood, less its maximum, as each estimated time varies and the other parameters stay fixed.

        For times from curves, it is the curves' own. The columns are `pulse` (a row of `to_frame`), `time` and
        `log_likelihood`.
        """
        design, point, rows = self.fit.design, self.fit.peak.point, []
        numbers = self.fit.model.replacements()[0].argsort()
        for axis, pulse in enumerate(design.free_times):
            (low, high), near = design.bounds[:, axis], point[axis] + np.linspace(-0.5, 0.5, _PROFILE_POINTS)
            values = np.unique(np.append(np.linspace(low, high, _PROFILE_POINTS), near).clip(low, high))
            if self.placement:
                heights = self.placement.times.fit.profile(self.placement.slots[axis], values)
            else:
                points = np.where(np.arange(len(point)) == axis, values[:, None], point)
                heights = np.array([self.chain.log_likelihood(design.model(own)) for own in points])
                heights -= self.log_likelihood
            rows += [(numbers[pulse], *row) for row in zip(np.exp(values), heights, strict=True)]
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
        fitted = {name: getattr(data, name) for name in ("contrast", "posteriors", "errors", "mixed")}
        return LocalAncestry(Chain(replace(data.everyone, **fitted)) if data.everyone else self.chain, self.fit.model)

    def __repr__(self) -> str:
        frame = self.to_frame()
        shown = frame if self.replicates else frame.drop(columns=frame.filter(regex="_lower|_upper"))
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
    method: Method = "ancestry",
    generation_time: GenerationTime | None = None,
    ages: Ages | None = None,
    bootstrap: int = BOOTSTRAP,
    seed: int = 1,
    workers: int | None = None,
) -> Dating:
    """Fit the times and ancestry proportions of admixture pulses.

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
        method: Where the times come from. "ancestry" is the decay of local ancestry across a gap, which imperfect
            panels do not bias. "decay" is that of linkage between alleles, as in DATES. "likelihood" is the hidden
            Markov model's maximum, as in Ancestry_HMM, which is sharpest but right only if the panels are.
        generation_time: For dates in years too: the years in a generation, or those and their standard error.
        ages: The years before the present at which the samples lived: one number, a mapping from their names, or a
            file with a name and an age on each line. Times are then generations before the youngest sample.
        bootstrap: The number of replicates for the intervals, at least 20; or 0 for no intervals.
        seed: Seeds the replicates, which give the intervals and, with curves, the verdicts. Estimates are not random.
        workers: Threads; by default, one a core.

    Example:
        >>> dating = pm.date_pulses(counts, founder="Afr", bootstrap=0)
        >>> dating.to_frame()["verdict"].tolist()
        ['founder', 'dated']
        >>> dating.proportions.round(1).to_dict()
        {'Afr': 0.9, 'Eur': 0.1}
    """
    check_options(method, bootstrap)
    assumed, chronology = (
        Assumptions(proportions, size, time_bounds),
        Chronology.of(data.samples, generation_time, ages),
    )
    design = None
    if founder is not None or pulses is not None or shares is not None:
        design = assumed.design(data, *named_pulses(data, founder, pulses), shares)
        check_limits(data, design)
    if design is None or (method != "likelihood" and design.free_times):
        chain, fits = fit_simplest(data, assumed, contrast, workers, like=design)
        fit, data = best_fit(fits), chain.data
        if method != "likelihood" and (times := CurveTimes.of(chain, fit, method, chronology.leads)):
            placement = times.widened(design or fit.design).place(chain, [design or fit.design], workers)
            return Dating.of_curves(placement, method, bootstrap, seed, chronology)
        if design is None or len(design.sources) == len(data.sources):
            return Dating.of(chain, fit, bootstrap, seed, workers, chronology)
        del chain
    else:
        data = with_nuisances_fitted(data, design, contrast)
    chain, (fit,) = fit_designs(data, [design], contrast, workers=workers)
    return Dating.of(chain, fit, bootstrap, seed, workers, chronology)


def check_options(method: Method, bootstrap: int) -> None:
    if method not in get_args(Method.__value__):
        raise PymethisError(f"method must be one of {', '.join(get_args(Method.__value__))}, not {method!r}.")
    if bootstrap and not _FEWEST_REPLICATES <= bootstrap <= _MOST_REPLICATES:
        raise PymethisError(
            f"bootstrap must be 0, or from {_FEWEST_REPLICATES} to {_MOST_REPLICATES:,}, not {bootstrap}."
        )


def _with_time_factors(data: AlleleCounts, models: Sequence[PulseModel], seed: int) -> list[PulseModel]:
    factors = data.time_factors(generator(seed, "time factors"), len(models))
    return [replace(model, times=model.times * factor) for model, factor in zip(models, factors, strict=True)]


def _block_ends(data: AlleleCounts) -> NDArray[np.int64]:
    """Cut the sites into bootstrap blocks of equal genetic length, and return the index at which each block ends."""
    places = np.where(np.isfinite(data.distances), data.distances, 0).cumsum()
    count = min(max(round(places[-1] / _BLOCK_MORGANS), _FEWEST_BLOCKS), _MOST_BLOCKS)
    return np.unique(np.append(places.searchsorted(np.linspace(0, places[-1], count + 1)[1:-1], "right"), len(places)))
