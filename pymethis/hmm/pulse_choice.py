"""Chooses the number of pulses and their sources, and simulates the allele counts that its test needs.

A further pulse raises the likelihood by more than the chi-square distribution predicts, since real genomes are not
Markov chains. So it is accepted only if it shows no sign of being spurious, and gains more than it does on data
simulated under the simpler model.
"""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pymethis.errors import PymethisError, warn
from pymethis.evidence.reads.allele_counts import AlleleCounts
from pymethis.evidence.tracts.tracts import inherit_tracts
from pymethis.hmm.chain import Chain, check_states
from pymethis.hmm.dating import BOOTSTRAP, Assumptions, Dating, best_fit, check_replicates
from pymethis.hmm.fitting import FLAT, MAX_PULSES, TOO_BROKEN, TOO_OLD, Fit, fit_designs, judge_times
from pymethis.hmm.nuisances import with_nuisances_fitted
from pymethis.hmm.pulse_model import DEFAULT_SIZE, TIME_BOUNDS, PulseDesign, PulseModel, state_count
from pymethis.model.history import History
from pymethis.parallel import map_in_threads
from pymethis.pedigree.ancestors import MAX_ANCESTORS, draw_pedigree
from pymethis.progress import track
from pymethis.streams import generator

LEVEL = 0.05
SIMULATIONS = 39

_SMALLEST_OLD_SHARE = 0.01
_LEAST_TIME_RATIO = 1.5
_NULL_TOLERANCE = 0.02
_MOST_STATES_UNASKED = 80

_MOST_GENERATIONS = 200  # an older history is rescaled to this many generations, with fewer people and more crossovers


@dataclass(frozen=True, eq=False, repr=False)
class PulseChoice:
    """The result of `choose_pulses`.

    Attributes:
        dating: The chosen model.
        models: A row for each model fitted: its `founder`, `pulses`, `log_likelihood`, and whether it is `chosen`.
        tests: A row for each further pulse tried: the `gain` in log-likelihood, the `p_value`, the number of
            `simulations` run, and the `outcome`. A pulse rejected without simulations has a `p_value` of NaN.
    """

    dating: Dating
    models: pd.DataFrame
    tests: pd.DataFrame

    def __repr__(self) -> str:
        tests = [f"{row.Index} pulses: {row.outcome} (gain {row.gain:.1f})" for row in self.tests.itertuples()]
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
    bootstrap: int = BOOTSTRAP,
    seed: int = 1,
    workers: int | None = None,
) -> PulseChoice:
    """Choose the number of pulses: start with one from each source, and add more while the data support them.

    Every source is tried as the founder.

    Args:
        data: From `read_allele_counts` or `read_panel`.
        max_pulses: The most pulses after the founder; by default the number of sources, which allows one extra pulse.
            For pools, the default allows none.
        simulations: How many times to simulate the simpler model, for each test at the 5% level; at least 19. A test
            stops early once the further pulse can no longer pass.
        proportions, size, time_bounds, contrast, bootstrap, workers: As in `date_pulses`.
        seed: Seeds the simulations and the bootstrap.

    Example:
        >>> choice = pm.choose_pulses(counts, simulations=19, contrast=1, bootstrap=0)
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
    check_replicates(bootstrap)
    check_states(data, most + 1)
    assumed = Assumptions(proportions, size, time_bounds)
    simpler = assumed.designs(data, fewest)
    with track("Fitting pulses", None):
        data = with_nuisances_fitted(data, simpler[0], contrast)
        chain, fits = fit_designs(data, simpler, contrast, workers=workers)
    chosen, fitted, tests = best_fit(fits), chain.data, {}
    for pulses in range(fewest + 1, most + 1):
        richer = assumed.designs(data, pulses)
        del chain
        with track(f"Fitting {pulses} pulses", None):
            chain, rivals = fit_designs(data, richer, contrast, workers=workers)
        fits, rival = fits + rivals, best_fit(rivals)
        gain, p_value, done = max(rival.log_likelihood - chosen.log_likelihood, 0), np.nan, 0
        if not (objection := spurious_sign(chain, rival)):
            p_value, done = _calibrate(fitted, chosen, simpler, richer, contrast, gain, simulations, seed, workers)
            objection = "no better than in simulations without it" if p_value > LEVEL else ""
        tests[pulses] = (gain, p_value, done, f"rejected, as {objection}" if objection else "accepted")
        if objection:
            del chain
            chain = Chain(fitted)
            break
        chosen, fitted, simpler = rival, chain.data, richer
    models = pd.DataFrame([_describe(data, fit) | {"chosen": fit is chosen} for fit in fits])
    outcomes = pd.DataFrame(
        list(tests.values()), pd.Index(tests, name="pulses"), ["gain", "p_value", "simulations", "outcome"]
    )
    return PulseChoice(Dating.of(chain, chosen, bootstrap, seed, workers), models, outcomes)


def spurious_sign(chain: Chain, fit: Fit) -> str:
    """The reason to reject a model with a further pulse without simulating, or "" if there is none.

    Two reasons are Medina et al.'s: a tiny older pulse, and two pulses at nearly one time. The other two are that the
    sites are too sparse for the older pulse, and that a pulse cannot be dated.
    """
    model, order = fit.model, fit.model.replacements()[0]
    times = np.minimum(model.times, model.times[order[1]])  # the founder is first mixed at the oldest pulse
    for place, pulse in enumerate(order):
        again = next((later for later in order[place + 1 :] if model.sources[later] == model.sources[pulse]), None)
        if again is not None and model.shares[pulse] <= _SMALLEST_OLD_SHARE:
            return f"its older pulse leaves {_SMALLEST_OLD_SHARE:.0%} of the ancestry or less"
        if again is not None and chain.data.is_too_sparse_for(times[pulse]):
            return "its older pulse's tracts are too short to tell from errors in the panels"
        if again is not None and times[pulse] < _LEAST_TIME_RATIO * times[again]:
            return "two of its pulses are at nearly the same time"
    return (
        "one of its pulses is too old or too weak to date"
        if {TOO_OLD, FLAT, TOO_BROKEN} & set(judge_times(chain, fit))
        else ""
    )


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
                for fit in fit_designs(simulated, designs, contrast, tolerance=_NULL_TOLERANCE, workers=1)[1]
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


def history_of(model: PulseModel, sources: int, people: int) -> tuple[History, float]:
    """Convert a model to a history in whole generations. Also returns how many real generations each represents."""
    order, replaced = model.replacements()
    oldest = float(model.times[order[1]])
    generations = min(max(round(oldest), 1), _MOST_GENERATIONS)
    contributions, scale = np.zeros((generations + 1, sources)), oldest / generations
    for pulse, share in zip(order, replaced, strict=True):
        row = contributions[generations - max(round(min(model.times[pulse], oldest) / scale), 1)]
        row *= 1 - share
        row[model.sources[pulse]] += share
    size = max(min(round(model.size / scale), MAX_ANCESTORS // generations), people, 2)
    return History(np.full(generations + 1, size), contributions), scale


def simulate_counts(data: AlleleCounts, model: PulseModel, random: np.random.Generator) -> AlleleCounts:
    """Simulate counts under `model`, with the sites, panels, ploidies, depths and error rates of `data`.

    Tracts come from a pedigree and not from the Markov chain. Relatives' shared tracts and the spread of ancestry
    between people are among the things that make a further pulse seem needed, so the null must have them.
    """
    people = -(-int(data.ploidies.sum()) // 2)
    history, scale = history_of(model, len(data.sources), people)
    pedigree = draw_pedigree(history, people, seed=int(random.integers(2**63)), related=True)
    chromosomes = dict(enumerate(data.chromosomes.values()))  # numbered, so that none is simulated as an X
    lengths = {str(number): 100 * data.morgans[sites[-1]] + 1e-6 for number, sites in chromosomes.items()}
    tracts = inherit_tracts(
        pedigree, data.sources, lengths, int(random.integers(2**63)), rate=scale * data.recombination
    )
    origins = np.hstack(
        [
            tracts.origins_at(str(number), 100 * data.morgans[sites.start : sites.stop])
            for number, sites in chromosomes.items()
        ]
    )

    first, second = np.moveaxis(data.posterior_panels(), 2, 0)
    frequencies = (first / (first + second) if data.exact_panels else random.beta(first, second)).astype(np.float32)
    counts, sites, (to_second, to_first) = np.empty_like(data.counts), np.arange(len(data.positions)), data.errors.T
    for sample, own in enumerate(np.split(origins, np.cumsum(data.ploidies))[:-1]):
        alleles = random.random(own.shape, np.float32) < frequencies[sites, own]
        if sample in data.paths:
            np.copyto(alleles[1], alleles[0], where=data.paths[sample])
        true, ploidy, seen = alleles.sum(axis=0), len(own), data.counts[:, sample].sum(axis=1, dtype=np.int64)
        if data.are_genotypes[sample]:  # a call shows the first chromosomes, as any others would do as well
            shown = np.where(
                seen > ploidy, seen * true // ploidy, (alleles & (np.arange(ploidy)[:, None] < seen)).sum(axis=0)
            )
            found = shown - random.binomial(shown, to_second) + random.binomial(seen - shown, to_first)
        else:
            found = random.binomial(seen, true / ploidy * (1 - to_second - to_first) + to_first)
        counts[:, sample, 0], counts[:, sample, 1] = found, seen - found
    return replace(data, counts=counts)
