"""Dates from the decay of linkage between alleles, as DATES and ALDER give them, and the check that they make."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import scipy

from pymethis import plots
from pymethis.arrays import Values
from pymethis.errors import PymethisError
from pymethis.evidence.reads.allele_counts import AlleleCounts
from pymethis.hmm.decay.allele_scores import START, allele_curves, usual_start
from pymethis.hmm.decay.curve_fit import VAGUE, CurveFit
from pymethis.hmm.decay.curves import FEWEST_TO_CENTRE
from pymethis.hmm.fitting import MAX_PULSES, MOST_LOG_ERROR
from pymethis.hmm.pulse_model import TIME_BOUNDS, PulseModel
from pymethis.streams import generator

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STARTS, _DRAWS = 8, 4000
_CHECK_LEVEL, _LEAST_RATIO = 0.002, 1.25
_ENDLESS = 1e12  # a population's size


@dataclass(frozen=True, eq=False, repr=False)
class LinkageDecay:
    """Exponentials fitted to the decay of linkage, from `date_by_decay`. `to_frame` gives the estimates.

    Attributes:
        data: The allele counts.
        model: One pulse from each source, whose order says what each curve contrasts.
        fit: The curves and their fit.
    """

    data: AlleleCounts
    model: PulseModel
    fit: CurveFit

    @classmethod
    def of(
        cls, data: AlleleCounts, model: PulseModel, start: float, leads: Values, *, centred: bool
    ) -> LinkageDecay | None:
        """With one exponential for each curve. None if the chromosomes are too short."""
        count = len(model.sources) - 1
        if (curves := allele_curves(data.densest, model, np.arange(count), start, leads, centred=centred)) is None:
            return None
        starts = np.log(np.geomspace(2, 2 / curves.distances[0], _STARTS))[:, None].repeat(count, axis=1)
        middle, bounds = starts.mean(axis=0), np.log(TIME_BOUNDS)[:, None].repeat(count, axis=1)
        fit = CurveFit(curves, np.eye(count, dtype=bool), middle, bounds, middle, np.full(count, VAGUE), False)
        return cls(data, model, fit.refit(starts))

    @classmethod
    def beside(cls, data: AlleleCounts, model: PulseModel, leads: Values) -> LinkageDecay | None:
        """The curves that a `model` of any number of pulses should foresee, taken across people if there are enough."""
        merged = model.merged()
        return cls.of(data, merged, usual_start(merged.times[1:].max()), leads, centred=True)

    def expected(self, model: PulseModel) -> Values:
        """The (curves, bins) curves that a model implies, with the amplitude and constant that fit the data best."""
        curves = self.fit.curves
        if len(self.data.samples) >= FEWEST_TO_CENTRE:  # centring leaves no drift
            model = replace(model, size=_ENDLESS)
        values = self.model.contrasts()[:, [self.model.sources.index(source) for source in model.sources]]
        shapes = np.einsum("ca,abd,cb->cd", values * model.shares, model.steps(curves.rates[:-1]), values)
        shapes -= np.average(shapes, 1, curves.totals, keepdims=True)
        products, squares = ((curves.totals * shapes * own).sum(1, keepdims=True) for own in (curves.values, shapes))
        return np.average(curves.values, 1, curves.totals, keepdims=True) + shapes * products / (squares + 1e-300)

    @property
    def sources(self) -> list[str]:
        """The source that each curve contrasts with the older ones."""
        return [self.data.sources[self.model.sources[pulse]] for pulse in self.model.replacements()[0][1:]]

    @property
    def blocks(self) -> int:
        """The number of chromosomes, or parts or groups of them, in the jackknife."""
        return len(self.fit.curves.products)

    @cached_property
    def log_errors(self) -> Values:
        """The standard error of each log time; NaN if the curve shows no decay, or the time cannot be told."""
        fit, errors = self.fit, self.fit.jackknife_errors()
        is_shown = (fit.amplitudes[fit.is_clear()] > 0).any(axis=0)
        is_inside = (fit.log_times > fit.bounds[0]) & (fit.log_times < fit.bounds[1])
        return np.where(is_shown & is_inside & (errors < MOST_LOG_ERROR), errors, np.nan)

    def to_frame(self) -> pd.DataFrame:
        """A row for each exponential, with the `source` whose curve has most of it.

        `time` is in generations before the samples lived, and is NaN if the data do not tell it. It comes with the
        jackknife's `standard_error` and a 95% interval. `amplitude` is its share of that curve at a distance of 0.
        """
        random, amplitudes = generator(1, "decay"), self.fit.amplitudes
        times = np.where(np.isnan(self.log_errors), np.nan, self.fit.times)
        factors = np.exp(np.outer(random.standard_t(max(self.blocks - 1, 1), _DRAWS), self.log_errors))
        lower, upper = np.quantile(times * factors * self.data.time_factors(random, _DRAWS)[:, None], [0.025, 0.975], 0)
        shares = amplitudes / (amplitudes.sum(axis=1, keepdims=True) + 1e-300)
        owners = np.where(np.arange(len(times)) < len(shares), np.arange(len(times)), shares.argmax(axis=0))
        frame = pd.DataFrame({"source": np.array(self.sources)[owners], "time": times})
        frame = frame.assign(standard_error=times * self.log_errors, time_lower=lower, time_upper=upper)
        frame["amplitude"] = shares[owners, np.arange(len(times))]
        return frame.sort_values("time", ascending=False, ignore_index=True)

    def curves(self) -> pd.DataFrame:
        """For each `source` and distance in `cM`: the `covariance` of ancestry, and the `fitted` one."""
        curves = self.fit.curves
        return pd.DataFrame(
            {
                "source": np.repeat(self.sources, len(curves.distances)),
                "cM": np.tile(100 * curves.distances / self.data.recombination, len(self.sources)),
                "covariance": curves.values.ravel(),
                "fitted": self.fit.fitted.ravel(),
            }
        )

    def plot(self) -> Figure:
        """Each curve and its fit."""
        return plots.ancestry.decay(self.curves(), self.data.sources)

    def __repr__(self) -> str:
        table = self.to_frame().to_string(float_format="%.4g", na_rep="", index=False)
        return f"The decay of linkage in {self.data.file}, with a jackknife over {self.blocks} blocks\n{table}"


@dataclass(frozen=True, eq=False, repr=False)
class DecayCheck:
    """Whether a model of pulses foresees the decay of linkage between alleles.

    Attributes:
        decay: One exponential fitted to each source's curve.
        expected: The (curves, bins) curves that the model implies.
        dated: The sources of the model's pulses that have a time.
    """

    decay: LinkageDecay
    expected: Values
    dated: Collection[str]

    def to_frame(self) -> pd.DataFrame:
        """A row for each `source`'s curve: its `time` and `standard_error` by one exponential, the `expected` time
        by the same fit to the model's curve, and whether they `disagree`."""
        decay, fit = self.decay, self.decay.fit
        expected = fit.refitted_to(fit.whitened(self.expected)[None], fit.centres)[0]
        errors = np.where(np.isin(decay.sources, list(self.dated)), decay.log_errors, np.nan)
        # The difference from a sharper estimate from the same data varies no more than this estimate does.
        limits = np.maximum(
            errors * scipy.special.stdtrit(max(decay.blocks - 1, 1), 1 - _CHECK_LEVEL / 2), np.log(_LEAST_RATIO)
        )
        times = np.where(np.isnan(errors), np.nan, fit.times)
        frame = pd.DataFrame({"source": decay.sources, "time": times, "standard_error": times * errors})
        return frame.assign(expected=np.exp(expected), disagree=np.abs(fit.log_times - expected) > limits)

    @cached_property
    def fails(self) -> bool:
        return bool(self.to_frame()["disagree"].any())

    def curves(self) -> pd.DataFrame:
        """The table of `LinkageDecay.curves`, with the covariance `expected` from the model."""
        return self.decay.curves().assign(expected=self.expected.ravel())

    def plot(self) -> Figure:
        """Each curve, with its own fit and the model's."""
        return plots.ancestry.decay(self.curves(), self.decay.data.sources)

    def __repr__(self) -> str:
        table = self.to_frame().to_string(float_format="%.4g", na_rep="", index=False)
        return f"The check by the decay of linkage\n{table}"


def date_by_decay(
    data: AlleleCounts,
    *,
    pulses: int | None = None,
    order: Sequence[str] | None = None,
    start: float = 100 * START,
    across_people: bool = False,
) -> LinkageDecay:
    """Date admixture by the decay of linkage between alleles, as DATES does, with no hidden Markov model.

    Args:
        data: From `read_allele_counts` or `read_panel`. One sample is enough.
        pulses: The number of exponentials; by default, one fewer than the sources.
        order: The sources, from the first to come. Each has a curve against those before it. By default, from the
            largest to the smallest.
        start: The distance in cM from which the curve is fitted.
        across_people: Take covariances across people, as ALDER does, which removes the drift that they share.
            It needs three people.

    Example:
        >>> pm.date_by_decay(counts).to_frame()["source"].tolist()
        ['Eur']
    """
    shares, fewest = data.rough_proportions(), len(data.sources) - 1
    names = [data.sources[source] for source in np.argsort(-shares)] if order is None else list(order)
    if sorted(names) != sorted(data.sources):
        raise PymethisError(f"order must name each of {', '.join(data.sources)} once.")
    if not fewest <= (pulses := fewest if pulses is None else pulses) < MAX_PULSES or not 0 < start < 50:
        raise PymethisError(f"pulses must be from {fewest} to {MAX_PULSES - 1}, and start above 0 and under 50 cM.")
    if across_people and len(data.samples) < FEWEST_TO_CENTRE:
        raise PymethisError(f"across_people needs at least {FEWEST_TO_CENTRE} samples, not {len(data.samples)}.")
    sources = [data.sources.index(name) for name in names]
    model = PulseModel(tuple(sources), np.append(np.inf, np.arange(fewest, 0, -1)), shares[sources], _ENDLESS)
    if (found := LinkageDecay.of(data, model, start / 100, np.zeros(len(data.samples)), centred=across_people)) is None:
        raise PymethisError(f"The chromosomes are too short, or the sites too few, for a curve from {start:g} cM.")
    for _ in range(pulses - fewest):
        found = replace(found, fit=found.fit.with_further_pulse(np.log(TIME_BOUNDS)))
    return found
