"""Chooses the number of pulses and their sources."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from pymethis.errors import PymethisError, warn
from pymethis.evidence.reads.allele_counts import AlleleCounts
from pymethis.hmm.chain import Chain, check_states
from pymethis.hmm.curve_dating import CurveTimes, Method
from pymethis.hmm.dating import BOOTSTRAP, Dating, check_options
from pymethis.hmm.decay.curve_fit import CurveFit
from pymethis.hmm.fitting import FLAT, MAX_PULSES, ROUGH_TOLERANCE, TOO_BROKEN, TOO_OLD, Fit, fit_designs, judge_times
from pymethis.hmm.null_counts import simulate_counts
from pymethis.hmm.pulse_designs import Assumptions, best_fit, fit_simplest
from pymethis.hmm.pulse_model import DEFAULT_SIZE, TIME_BOUNDS, PulseDesign, PulseModel, state_count
from pymethis.hmm.years import Ages, Chronology, GenerationTime
from pymethis.parallel import map_in_threads
from pymethis.progress import track
from pymethis.streams import generator

LEVEL = 0.05
CURVE_LEVEL = 0.02  # stricter, since the jackknife's null is approximate
SIMULATIONS = 39

_SMALLEST_OLD_SHARE = 0.01
_FAINTEST, _MOST_TRACTS_IN_GAP = 0.05, 2
_LEAST_TIME_RATIO = 1.5
_MOST_STATES_UNASKED = 80


@dataclass(frozen=True, eq=False, repr=False)
class PulseChoice:
    """The result of `choose_pulses`.

    Attributes:
        dating: The chosen model.
        models: A row for each model fitted: its `founder`, `pulses`, `log_likelihood`, and whether it is `chosen`.
        tests: A row for each further pulse tried: the `gain` in log-likelihood, the `p_value`, the number of
            `simulations` run, and the `outcome`. A figure that was not needed to reject the pulse is NaN.
    """

    dating: Dating
    models: pd.DataFrame
    tests: pd.DataFrame

    def __repr__(self) -> str:
        tests = [f"{row.Index} pulses: {row.outcome}" for row in self.tests.itertuples()]
        return "\n".join([self.models.to_string(index=False, float_format="%.2f"), *tests, "", repr(self.dating)])


def choose_pulses(
    data: AlleleCounts,
    *,
    max_pulses: int | None = None,
    simulations: int = SIMULATIONS,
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
) -> PulseChoice:
    """Choose the number of pulses: start with one from each source, and add more while the data support them.

    Any source may be the founder.

    Args:
        data: From `read_allele_counts` or `read_panel`.
        max_pulses: The most pulses after the founder; by default the number of sources, which allows one extra pulse.
            For pools, the default allows none.
        simulations: With the method "likelihood", how many times to simulate the simpler model, for each test at the
            5% level; at least 19. A test stops early once the further pulse can no longer pass.
        proportions, size, time_bounds, contrast, method, generation_time, ages, bootstrap, workers: As in
            `date_pulses`.
        seed: Seeds the simulations and the bootstrap.

    Example:
        >>> choice = pm.choose_pulses(counts, bootstrap=0)
        >>> choice.dating.to_frame()["source"].tolist()
        ['Afr', 'Eur']
    """
    fewest = len(data.sources) - 1
    most = fewest + 1 if max_pulses is None else max_pulses
    if max_pulses is None and state_count(int(data.ploidies.max()), most + 1) > _MOST_STATES_UNASKED:
        most = fewest
        warn("No further pulse was tried, since at this ploidy that can take hours. To try one, set `max_pulses`.")
    if not fewest <= most < MAX_PULSES or (simulations + 1) * LEVEL < 1:
        raise PymethisError(f"max_pulses must be from {fewest} to {MAX_PULSES - 1}, and simulations at least 19.")
    check_options(method, bootstrap)
    check_states(data, most + 1)
    assumed, chronology = (
        Assumptions(proportions, size, time_bounds),
        Chronology.of(data.samples, generation_time, ages),
    )
    chain, fits = fit_simplest(data, assumed, contrast, workers)
    search = _Search(assumed, range(fewest + 1, most + 1), method, chronology, bootstrap, seed, workers)
    if method == "likelihood":
        data = chain.data
        del chain  # chains are large, so only one is held at a time
        dating = search.by_likelihood(data, fits, contrast, simulations)
    else:
        dating = search.by_curves(chain, fits)
    outcomes = pd.DataFrame(
        list(search.tests.values()),
        pd.Index(search.tests, name="pulses"),
        ["gain", "p_value", "simulations", "outcome"],
    )
    return PulseChoice(dating, pd.DataFrame(search.models), outcomes)


@dataclass(frozen=True, eq=False)
class _Search:
    """Tries each number of pulses in `counts` until one is rejected, and records the `models` and the `tests`."""

    assumed: Assumptions
    counts: range
    method: Method
    chronology: Chronology
    bootstrap: int
    seed: int
    workers: int | None
    models: list[dict[str, object]] = field(default_factory=list)
    tests: dict[int, tuple[float, float, int, str]] = field(default_factory=dict)

    def by_curves(self, chain: Chain, fits: Sequence[Fit]) -> Dating:
        """A further pulse must bend the curves by more than their own noise does."""
        simplest = best_fit(fits)
        if (times := CurveTimes.of(chain, simplest, self.method, self.chronology.leads)) is None:
            for pulses in self.counts[:1]:
                self._note(pulses, np.nan, np.nan, 0, "the data give no curve to test")
            self._list(chain.data, fits, simplest)
            return Dating.of(chain, simplest, self.bootstrap, self.seed, self.workers, self.chronology)

        def dated(times: CurveTimes, designs: Sequence[PulseDesign]) -> Dating:
            placement = times.place(chain, designs, self.workers)
            return Dating.of_curves(placement, self.method, self.bootstrap, self.seed, self.chronology)

        chosen = dated(times, [simplest.design])
        tried = [chosen.fit]
        for pulses in self.counts:
            p_value = times.fit.further_pulse(generator(self.seed, "further pulse", str(pulses)))
            if p_value > CURVE_LEVEL:
                self._note(pulses, np.nan, p_value, 0, "the decay of ancestry does not call for it")
                break
            designs = [own for own in self.assumed.designs(chain.data, pulses) if own.sources[0] in times.sources[:2]]
            with track(f"Fitting {pulses} pulses", None):
                rival = dated(times := times.widened(designs[0]), designs)
            tried.append(rival.fit)
            oldest = _MOST_TRACTS_IN_GAP / times.fit.curves.distances[0]
            objection = spurious_sign(rival.fit.model, rival.verdicts, oldest) or _faint_sign(times.fit)
            self._note(pulses, rival.log_likelihood - chosen.log_likelihood, p_value, 0, objection)
            if objection:
                break
            chosen = rival
        self._list(chain.data, tried, chosen.fit)
        return chosen

    def by_likelihood(self, data: AlleleCounts, fits: list[Fit], contrast: float | None, simulations: int) -> Dating:
        """A further pulse must gain more than on data simulated without it, since genomes are not Markov chains."""
        chosen, simpler = best_fit(fits), [fit.design for fit in fits]
        for pulses in self.counts:
            richer = self.assumed.designs(data, pulses)
            with track(f"Fitting {pulses} pulses", None):
                chain, rivals = fit_designs(data, richer, contrast, workers=self.workers)
            fits, rival = fits + rivals, best_fit(rivals)
            gain, p_value, done = max(rival.log_likelihood - chosen.log_likelihood, 0), np.nan, 0
            fitted, objection = chain.data, spurious_sign(rival.model, judge_times(chain, rival), data.horizon)
            del chain
            if not objection:
                p_value, done = _calibrate(
                    data, chosen, simpler, richer, contrast, gain, simulations, self.seed, self.workers
                )
                objection = "no better than in simulations without it" if p_value > LEVEL else ""
            self._note(pulses, gain, p_value, done, objection)
            if objection:
                break
            chosen, data, simpler = rival, fitted, richer
        self._list(data, fits, chosen)
        return Dating.of(Chain(data), chosen, self.bootstrap, self.seed, self.workers, self.chronology)

    def _note(self, pulses: int, gain: float, p_value: float, simulations: int, objection: str) -> None:
        self.tests[pulses] = (gain, p_value, simulations, f"rejected, as {objection}" if objection else "accepted")

    def _list(self, data: AlleleCounts, fits: Sequence[Fit], chosen: Fit) -> None:
        self.models.extend(_describe(data, fit) | {"chosen": fit is chosen} for fit in fits)


def _faint_sign(fit: CurveFit) -> str:
    """The reason to reject a fit in which a pulse is so faint that it could be an artefact of the map."""
    heights = fit.amplitudes * fit.curves.decays(fit.times)[:, 0]
    shares = (heights / (heights.sum(axis=1, keepdims=True) + 1e-300)).max(axis=0)[fit.pattern.any(axis=0)]
    return "one of its pulses makes too little of the curve" if shares.min() < _FAINTEST else ""


def spurious_sign(model: PulseModel, verdicts: Sequence[str], oldest: float) -> str:
    """The reason to reject a model with a further pulse however well it fits, or "" if there is none.

    Two reasons are Medina et al.'s: a tiny older pulse, and two pulses at nearly one time. The other two are that the
    older pulse is from before `oldest`, and that a pulse cannot be dated.
    """
    order = model.replacements()[0]
    times = np.minimum(model.times, model.times[order[1]])  # the founder is first mixed at the oldest pulse
    for place, pulse in enumerate(order):
        again = next((later for later in order[place + 1 :] if model.sources[later] == model.sources[pulse]), None)
        if again is not None and model.shares[pulse] <= _SMALLEST_OLD_SHARE:
            return f"its older pulse leaves {_SMALLEST_OLD_SHARE:.0%} of the ancestry or less"
        if again is not None and times[pulse] > oldest:
            return "its older pulse's tracts are too short to tell from errors or linkage in the sources"
        if again is not None and times[pulse] < _LEAST_TIME_RATIO * times[again]:
            return "two of its pulses are at nearly the same time"
    return "one of its pulses is too old or too weak to date" if {TOO_OLD, FLAT, TOO_BROKEN} & set(verdicts) else ""


def _calibrate(
    data: AlleleCounts,
    null: Fit,
    simpler: Sequence[PulseDesign],
    richer: Sequence[PulseDesign],
    contrast: float | None,
    gain: float,
    simulations: int,
    seed: int,
    workers: int | None,
) -> tuple[float, int]:
    """The p-value of `gain` among simulations of `null`, and the number of simulations that were run.

    They stop as soon as the p-value must exceed LEVEL (Besag and Clifford 1991).
    """

    def simulated_gain(number: int) -> float:
        random = generator(seed, "null", str(len(null.model.sources)), str(number))
        simulated = simulate_counts(data, null.model, random)
        before, after = (
            max(
                fit.log_likelihood
                for fit in fit_designs(simulated, designs, contrast, tolerance=ROUGH_TOLERANCE, workers=1)[1]
            )
            for designs in (simpler, richer)
        )
        return after - before

    as_large = 0
    with (
        track("Simulating the simpler model", simulations) as advance,
        closing(map_in_threads(simulated_gain, range(simulations), workers)) as gains,
    ):
        for done, other in enumerate(gains, 1):
            advance(1)
            as_large += max(other, 0) >= gain
            if (1 + as_large) / (1 + simulations) > LEVEL:
                return as_large / done, done
    return (1 + as_large) / (1 + simulations), simulations


def _describe(data: AlleleCounts, fit: Fit) -> dict[str, object]:
    founder, *later = (data.sources[fit.model.sources[pulse]] for pulse in fit.model.replacements()[0])
    return {"founder": founder, "pulses": ", ".join(later), "log_likelihood": fit.log_likelihood}
