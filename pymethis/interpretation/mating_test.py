"""Whether the data show assortative mating or sex bias, against histories that mimic them without either."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice, product, starmap
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.arrays import Values
from pymethis.errors import PymethisError, join_and
from pymethis.evidence.cohort import Cohort, Data, as_cohort
from pymethis.evidence.designs import genome_of
from pymethis.evidence.genotypes.sources.reservoir import Reservoir
from pymethis.evidence.tracts.tract_data import TractData
from pymethis.inference.estimator import QUANTILE_NAMES, quantile_levels
from pymethis.inference.neural.deep_method import class_probabilities
from pymethis.inference.neural.ensemble import Training
from pymethis.inference.neural.joint_posterior import JointPosterior
from pymethis.io.chromosomes import X
from pymethis.model.history import History, Pool
from pymethis.model.mating_hypotheses import DEMOGRAPHIES, Draw, Hypothesis, draw_history
from pymethis.model.mutation import Mutation
from pymethis.model.scenario import Scenario
from pymethis.parallel import map_in_threads
from pymethis.progress import track
from pymethis.simulation.jobs import MAX_ROWS, Simulator, prepare_job, split
from pymethis.streams import generator
from pymethis.tables.declarations import StatisticSet

SURE, LEVEL = 0.9, 0.05
FEWEST_SIMULATIONS = 240
_USUAL_AGES, _OLDEST = (3, 60), 150
_ROWS_A_TASK, _DRAWS = 12, 2000
_TRAINING = Training(5, (64, 32), None)  # larger networks only overfit these few classes


@dataclass(frozen=True, eq=False, repr=False)
class Finding:
    """What the test says of assortment, or of sex bias.

    Attributes:
        probability: Its posterior probability, from a prior of one half.
        p_values: For each demography, the fraction of simulations without it that got as high a probability.
        estimates: If it `is_shown`, its strength in each source, with a `median` and a 95% interval; and else None.
    """

    probability: float
    p_values: pd.Series
    estimates: pd.DataFrame | None = None

    @property
    def is_shown(self) -> bool:
        """Whether its probability is at least 0.9, and every p-value at most 0.05."""
        return bool(self.probability >= SURE and self.p_values.max() <= LEVEL)


@dataclass(frozen=True, eq=False, repr=False)
class MatingTest:
    """The result of `assess_mating`.

    Attributes:
        assortment: The `Finding` on assortative mating, with its `probability`, whether it `is_shown`, and if so
            `estimates` of its strength, AM.
        sex_bias: The same for sex bias, whose estimates are the fractions of each source's contributions that were
            female. None without a sex chromosome.
        demographies: The probabilities of pulses, of steady migration, and of a structured sample.
        simulations: How many the test used.
    """

    assortment: Finding
    sex_bias: Finding | None
    demographies: pd.Series
    simulations: int

    def to_dict(self) -> dict[str, Any]:
        """Its entry `mating` in results.json."""
        found: dict[str, Any] = {}
        for own, name, estimate in (
            (self.assortment, "assortative", "strength"),
            (self.sex_bias, "sex_biased", "female_share"),
        ):
            found[f"probability_{name}"], found[f"is_{name}"] = own and own.probability, own and own.is_shown
            found[f"p_values_{name}"] = own and own.p_values.to_dict()
            found[estimate] = own.estimates.to_dict("index") if own and own.estimates is not None else None
        return found | {"demographies": self.demographies.to_dict(), "simulations": self.simulations}

    def __repr__(self) -> str:
        sentences = [_sentence(self.assortment, "mates were chosen by ancestry", "its strength (AM)")]
        if self.sex_bias:
            sentences.append(
                _sentence(self.sex_bias, "the sources' contributions were biased by sex", "the female share")
            )
        return " ".join([*sentences, *["Without a sex chromosome, sex bias cannot be tested."] * (not self.sex_bias)])


def _sentence(finding: Finding, claim: str, measure: str) -> str:
    probability = "over 0.99" if finding.probability > 0.99 else f"{finding.probability:.2f}"
    if finding.estimates is None:
        return f"The data do not show that {claim} (probability {probability})."
    estimates = (
        f"{median:.2f} ({lower:.2f} to {upper:.2f}) for {name}"
        for name, median, lower, upper in finding.estimates.itertuples()
    )
    return f"The data show that {claim} (probability {probability}), with {measure} at {join_and(estimates)}."


def assess_mating(
    data: Data,
    *,
    simulations: int = 12_000,
    reservoir: Reservoir | None = None,
    seed: int = 1,
    workers: int | None = None,
) -> MatingTest:
    """Test for assortative mating and for sex bias, allowing for pulses, steady migration and a structured sample.

    Args:
        data: Tracts; or failing those, genotypes.
        simulations: How many histories to simulate in all, at least 240.
        reservoir: For genotypes, the sources' alleles, as in `simulate`.
        seed: The same seed gives the same result on any number of workers.
        workers: Threads; by default, one a core.

    Example:
        >>> found = pm.assess_mating(tracts, simulations=240)
        >>> found.assortment.is_shown, list(found.demographies.index)
        (False, ['pulses', 'steady migration', 'structure'])
    """
    return assess_samples([data], simulations, reservoir, seed, workers)[0]


def assess_samples(
    samples: Sequence[Data], simulations: int, reservoir: Reservoir | None, seed: int, workers: int | None
) -> list[MatingTest]:
    """Test several samples against simulations like the first. They must have its design, and about its ancestry."""
    if not FEWEST_SIMULATIONS <= simulations <= MAX_ROWS:
        raise PymethisError(f"The test takes {FEWEST_SIMULATIONS} to {MAX_ROWS:,} simulations, not {simulations}.")
    cohorts = list(map(_most_telling, samples))
    observed, sources = [cohort.summarize(like_methis=False) for cohort in cohorts], cohorts[0].sources
    hypotheses, draws, rows = _simulate(cohorts[0], simulations, reservoir, seed, workers)
    targets = np.array([list(own.values()) for own in observed])
    is_default, is_profile, is_sex_linked = (
        np.array([wanted in own.sets for own in observed[0]])
        for wanted in (StatisticSet.DEFAULT, StatisticSet.PROFILE, StatisticSet.SEX_LINKED)
    )
    rows = np.where(np.isfinite(rows), rows, targets[0])
    # The profile of tract lengths is what a caller's errors move most.
    is_used = is_default & ~is_profile & np.isfinite(targets).all(axis=0) & (np.ptp(rows, axis=0) > 1e-9)
    demographies = np.array([DEMOGRAPHIES.index(own.demography) for own in hypotheses])

    def judge(columns: NDArray[np.bool_], holds: Sequence[bool], values: Values) -> tuple[list[Finding], Values]:
        """The findings on a claim that `holds` in some simulations, and the probabilities of the demographies."""
        simulated, wanted, is_true = rows[:, columns], targets[:, columns], np.array(holds)
        found, held_out = class_probabilities(simulated, 2 * demographies + is_true, wanted, _TRAINING, seed, workers)
        nulls = [held_out[~is_true & (demographies == own), 1::2].sum(axis=1) for own in range(len(DEMOGRAPHIES))]
        findings, posterior = [], None
        for probability, target in zip(found[:, 1::2].sum(axis=1).tolist(), wanted, strict=True):
            p_values = [((null >= probability).sum() + 1) / (len(null) + 1) for null in nulls]
            if (finding := Finding(probability, pd.Series(p_values, DEMOGRAPHIES))).is_shown:
                posterior = posterior or JointPosterior(simulated[is_true], values[is_true], _TRAINING, seed, workers)
                quantiles = np.quantile(posterior.draw(target[None], _DRAWS)[0], quantile_levels(), axis=0).T
                finding = replace(finding, estimates=pd.DataFrame(quantiles, sources[: len(quantiles)], QUANTILE_NAMES))
            findings.append(finding)
        return findings, found[:, ::2] + found[:, 1::2]

    strengths = np.array([draw.strengths for draw in draws])[:, : 1 if len(sources) == 2 else None]
    assortments, chances = judge(is_used & ~is_sex_linked, [own.is_assortative for own in hypotheses], strengths)
    biases: Sequence[Finding | None] = [None] * len(samples)
    if (is_used & is_sex_linked).any():
        shares = np.array([draw.female_shares for draw in draws])
        biases = judge(is_used & is_sex_linked, [own.is_sex_biased for own in hypotheses], shares)[0]
    return [
        MatingTest(assortment, bias, pd.Series(own, DEMOGRAPHIES), simulations)
        for assortment, bias, own in zip(assortments, biases, chances, strict=True)
    ]


def _most_telling(data: Data) -> Cohort:
    parts = as_cohort(data).parts
    return Cohort(tuple(part for part in parts if isinstance(part, TractData)) or parts)


def _simulate(
    cohort: Cohort, simulations: int, reservoir: Reservoir | None, seed: int, workers: int | None
) -> tuple[list[Hypothesis], list[Draw], Values]:
    """Each simulation's hypothesis, history and statistics."""
    if (shares := cohort.mean_ancestry()) is None:
        raise PymethisError(f"Mating cannot be tested, since {cohort.file} does not tell the people's ancestry.")
    tracts = next((part for part in cohort.parts if isinstance(part, TractData)), None)
    job = prepare_job(cohort, seed, reservoir=None if tracts else reservoir)
    biases = (False, True)[: 1 + (X in genome_of(job.designs))]
    hypotheses = list(islice(cycle(starmap(Hypothesis, product(DEMOGRAPHIES, (False, True), biases))), simulations))
    ancestry, ages, random = np.clip(shares, 0, 1), _ages(tracts) if tracts else _USUAL_AGES, generator(seed, "mating")
    draws = [draw_history(own, ancestry, ages, len(cohort.names), random) for own in hypotheses]
    simulator, states = Simulator(job, workers), job.random_states("mating", rows=np.arange(simulations))
    mutating = Scenario(name="mutation", generations=1, size=100, sources=cohort.sources, mutation=Mutation())
    mutations = mutating.histories(mutating.draw(simulations, seed=seed))

    def statistics(row: int) -> Values:
        history: History | Pool = draws[row].history.with_mutation(mutations[row].mutation)
        return simulator.summarize(simulator.sample(history, states[row], related=True)[1])

    rows, tasks = [], split(np.arange(simulations), _ROWS_A_TASK)
    with track("Simulating for the test of mating", simulations) as advance:
        for found in map_in_threads(lambda task: list(map(statistics, task)), tasks, workers):
            rows += found
            advance(len(found))
    return hypotheses, draws, np.array(rows)


def _ages(data: TractData) -> tuple[float, float]:
    """Bounds on the generations since the founding, around the age of one pulse that has as many tracts."""
    tracts = data.tracts.of_chromosomes(data.design.centimorgans.keys() - {X}).unphased()
    morgans = 2 * tracts.people * sum(data.design.centimorgans[name] for name in tracts.lengths) / 100
    switches = len(tracts.starts) - (len(tracts.firsts) - 1)
    age = switches / morgans / max(1 - np.square(data.mean_ancestry()).sum(), 0.01)
    return float(np.clip(age / 3, 2, _OLDEST / 4)), float(min(4 * age + 6, _OLDEST))
