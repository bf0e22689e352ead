"""Whether the data show assortative mating or sex bias, against histories that mimic them without either."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from pymethis.arrays import Values
from pymethis.errors import PymethisError, join_and
from pymethis.evidence.cohort import Cohort, Data, as_cohort
from pymethis.evidence.designs import genome_of
from pymethis.evidence.genotypes.sources.reservoir import Reservoir
from pymethis.evidence.tracts.tract_data import TractData
from pymethis.inference.estimator import QUANTILE_NAMES, accepted_share, quantile_levels
from pymethis.inference.neural.deep_method import DeepNetworks, DeepPosterior, class_probabilities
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
_ROWS_A_TASK = 12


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
    observed = [cohort.summarize(like_methis=False) for cohort in cohorts]
    hypotheses, draws, rows = _simulate(cohorts[0], simulations, reservoir, seed, workers)
    targets = np.array([list(own.values()) for own in observed])
    # The lengths of tracts are what a caller's errors move most.
    is_used = np.array(
        [StatisticSet.DEFAULT in own.sets and StatisticSet.PROFILE not in own.sets for own in observed[0]]
    )
    is_used &= np.isfinite(targets).all(axis=0) & (np.isfinite(rows).mean(axis=0) > 0.9)
    rows, targets = np.where(np.isfinite(rows), rows, targets[0])[:, is_used], targets[:, is_used]
    rows, targets = rows[:, (varies := np.ptp(rows, axis=0) > 1e-9)], targets[:, varies]
    labels, training = np.arange(simulations) % len(hypotheses), DeepNetworks().training
    found, held_out = class_probabilities(rows, labels, targets, training, seed, workers)
    kinds, sources = pd.DataFrame(hypotheses), cohorts[0].sources

    def findings(column: str, values: Values) -> list[Finding]:
        holds = kinds[column].to_numpy()
        nulls = pd.Series(held_out @ holds)[~holds[labels]].groupby(
            kinds["demography"].to_numpy()[labels][~holds[labels]], sort=False
        )
        each = [
            Finding(float(own), nulls.agg(lambda null, own=own: ((null >= own).sum() + 1) / (len(null) + 1)))
            for own in found @ holds
        ]
        if any(own.is_shown for own in each):
            posterior = DeepPosterior(rows[holds[labels]], values[holds[labels]], training, seed, workers)
            for number in np.flatnonzero([own.is_shown for own in each]):
                outputs = posterior.pooled(posterior.ensemble.predict(targets[number][None]))[0]
                sample = posterior.sample(outputs, accepted_share(holds[labels].sum(), None))
                each[number] = replace(
                    each[number],
                    estimates=pd.DataFrame(
                        np.quantile(sample, quantile_levels(), axis=0).T,
                        sources[: values.shape[1]],
                        list(QUANTILE_NAMES),
                    ),
                )
        return each

    strengths = np.array([draw.strengths for draw in draws])[:, : 1 if len(sources) == 2 else None]
    biases = (
        findings("is_sex_biased", np.array([draw.female_shares for draw in draws]))
        if kinds["is_sex_biased"].any()
        else [None] * len(found)
    )
    demographies = pd.DataFrame(found.T).groupby(kinds["demography"], sort=False).sum()
    return [
        MatingTest(assortment, bias, demographies[number].rename("probability"), simulations)
        for number, (assortment, bias) in enumerate(zip(findings("is_assortative", strengths), biases, strict=True))
    ]


def _most_telling(data: Data) -> Cohort:
    parts = as_cohort(data).parts
    return Cohort(tuple(part for part in parts if isinstance(part, TractData)) or parts)


def _simulate(
    cohort: Cohort, simulations: int, reservoir: Reservoir | None, seed: int, workers: int | None
) -> tuple[list[Hypothesis], list[Draw], Values]:
    """The hypotheses, which take turns; and each simulation's history and statistics."""
    if (shares := cohort.mean_ancestry()) is None:
        raise PymethisError(f"Mating cannot be tested, since {cohort.file} does not tell the people's ancestry.")
    tracts = next((part for part in cohort.parts if isinstance(part, TractData)), None)
    job = prepare_job(cohort, seed, reservoir=None if tracts else reservoir)
    biases = (False, True)[: 1 + (X in genome_of(job.designs))]
    hypotheses = [Hypothesis(*own) for own in product(DEMOGRAPHIES, (False, True), biases)]
    ancestry, ages, random = np.clip(shares, 0, 1), _ages(tracts) if tracts else _USUAL_AGES, generator(seed, "mating")
    draws = [
        draw_history(hypotheses[row % len(hypotheses)], ancestry, ages, len(cohort.names), random)
        for row in range(simulations)
    ]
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
