"""The caller's errors in simulated tracts, the statistics that resist them, and the test of assortment and sex bias."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pymethis as pm
from pymethis.evidence.tracts.ancestry_decay import LAGS, describe_decay
from pymethis.interpretation.mating_test import assess_samples
from pymethis.model.history import History, Pool
from pymethis.model.mating_hypotheses import DEMOGRAPHIES, Hypothesis, draw_history
from pymethis.pedigree.crossovers import Crossovers
from pymethis.pedigree.descent import descend

GENOME = {"1": 250, "2": 200, "3": 150, "X": 150}
NONE = [[0, 0], [0, 0]]


def tracts(generations=10, people=30, seed=1, genome=GENOME, **more):
    scenario = pm.Scenario(
        name="a", generations=generations, size=500, sources=["A", "B"], **{"founding": {"A": 0.5}} | more
    )
    return pm.simulate_tracts(scenario, people=people, males=people // 2, chromosomes=genome, seed=seed)


def errors(**given):
    return pm.CallerErrors(**{"lost": NONE, "false_shares": NONE, "false_lengths": [[1, 1], [1, 1]]} | given)


def on_grid(own):
    return np.hstack([own.origins_at(name, np.arange(0.05, length, 0.1)) for name, length in own.lengths.items()])


@given(st.integers(0, 1000))
def test_any_errors_leave_chromosomes_tiled_by_tracts_that_alternate(seed):
    true = tracts(people=4, seed=seed)
    frame = pm.CallerErrors.unknown(2).applied(true, np.random.default_rng(seed)).to_frame()
    copies = frame.groupby(["chromosome", "person", "haplotype"], observed=True)
    assert len(copies) == 30 and (frame["end"] >= frame["start"]).all()
    assert (frame["start"] == copies["end"].shift(fill_value=0)).all() and (
        frame["source"] != copies["source"].shift()
    ).all()
    assert all(end == GENOME[name] for (name, *_), end in copies["end"].last().items())


def test_each_kind_of_error_comes_at_its_stated_size():
    true, random = tracts(people=100, generations=5), np.random.default_rng(1)
    before = on_grid(true)
    assert (on_grid(errors().applied(true, random)) == before).all()

    after = on_grid(errors(false_shares=[[0, 0.05], [0, 0]]).applied(true, random))
    assert (after[before == 0] == 1).mean() == pytest.approx(0.05, rel=0.15) and (after[before == 1] == 1).all()

    after, frame = on_grid(errors(lost=[[0, 3], [0, 0]]).applied(true, random)), true.to_frame().query("source == 'A'")
    lengths = frame["end"] - frame["start"]
    assert (after != before).sum() / 10 == pytest.approx((lengths / (1 + (lengths / 3) ** 2)).sum(), rel=0.2)

    switched = errors(switches=2).applied(true, random)
    pairs = on_grid(switched).reshape(100, 2, -1)
    assert (np.sort(pairs, axis=1) == np.sort(before.reshape(pairs.shape), axis=1)).all()
    unlike = ((pairs[:, 0] != pairs[:, 1]) & (pairs[:, 1] >= 0)).sum() / 1000
    assert len(switched.starts) - len(true.starts) == pytest.approx(2 * 2 * unlike, rel=0.1)


def test_the_decay_is_the_covariance_of_dosage_and_errors_hardly_move_its_rate():
    true = tracts(people=100, genome=dict.fromkeys("12345678", 200))
    dosages = np.array(
        [(true.origins_at(name, np.arange(200.0)) == 0).reshape(100, 2, -1).sum(axis=1) for name in true.lengths]
    )
    means, mean = dosages.mean(axis=(0, 2)), dosages.mean()
    plain = [
        ((dosages[..., lag:] * dosages[..., :-lag]).mean() - (means**2).mean()) / (mean * (1 - mean / 2) + 0.005)
        for lag in LAGS
    ]
    np.testing.assert_allclose(describe_decay(true)[: len(LAGS)], plain, atol=1e-9)
    called = errors(lost=[[0, 1], [1, 0]], false_shares=[[0, 0.03], [0.03, 0]], switches=3).applied(
        true, np.random.default_rng(1)
    )
    assert len(called.unphased().starts) > 1.3 * len(true.unphased().starts)
    assert np.log(describe_decay(called)[3] / describe_decay(called)[5]) / 0.08 == pytest.approx(10, rel=0.15)


def test_a_date_from_called_tracts_holds_the_truth_only_if_errors_are_simulated():
    caller = errors(lost=[[0, 4], [4, 0]])
    called = pm.TractData.of(caller.applied(tracts(20), np.random.default_rng(1)), resolution=2)
    scenario = pm.Scenario(
        name="a", generations=[5, 35], size=500, sources=["A", "B"], founding={"A": 0.5}, female_share={"A": 0.5}
    )
    found = []
    for data in (called, replace(called, design=replace(called.design, errors=caller))):
        table = pm.simulate(scenario, like=data, simulations=400, seed=1)
        found.append(
            pm.estimate(table, statistics="tracts.count.*.mean", method="rejection", tolerance=0.1, engine="builtin")
            .to_frame()
            .iloc[0]
        )
    assert found[0]["upper"] < 20 and found[1]["lower"] <= 20 <= found[1]["upper"]


@pytest.mark.parametrize("demography", DEMOGRAPHIES)
def test_the_tests_histories_are_valid_and_end_near_the_samples_ancestry(demography):
    random, ancestry, ends = np.random.default_rng(1), np.array([0.1, 0.6, 0.3]), []
    for number in range(200):
        drawn = draw_history(Hypothesis(demography, False, number % 2 == 0), ancestry, (2, 30), 50, random).history
        pool = drawn if isinstance(drawn, Pool) else Pool([drawn], np.ones(1))
        for history in pool.histories:
            totals = history.by_sex().sum(axis=2)
            assert totals[:, 0] == pytest.approx(1) and totals.max() < 1 + 1e-9
            assert history.female_excess.any() == (number % 2 == 0)
        ends.append(pool.weights @ [history.ancestry()[-1] for history in pool.histories])
    np.testing.assert_allclose(np.mean(ends, axis=0), ancestry, atol=0.03)


def test_a_pooled_sample_has_people_of_each_place_in_a_random_order():
    places = [History(np.full(6, 200), np.vstack([[share, 1 - share], np.zeros((5, 2))])) for share in (1, 0)]
    state = np.arange(1, 9, dtype=np.uint64)
    descent = descend(
        Pool(places, np.array([0.75, 0.25])), np.zeros(80, bool), Crossovers({"1": 100}, 1), state, related=True
    )
    first = descent.pedigree.ancestry(2)[:, 0]
    assert set(first) == {0, 1} and 0.6 < first.mean() < 0.9 and np.count_nonzero(np.diff(first)) > 10
    origins = -1 - descent.pedigree.parents.ravel()[descent.pieces[:, 1]]
    assert (origins[descent.pieces[:, 0] == descent.pieces[:, 0].max()] == 1 - first.repeat(2)).all()


@pytest.mark.slow
def test_assortment_and_sex_bias_are_shown_where_they_are_and_not_for_migration():
    flow = {name: pm.Constant(share=0.08) for name in "AB"}
    samples = [
        tracts(8, 60, contributions=flow),
        tracts(8, 60, mating=pm.Mating(assortment=0.75)),
        tracts(8, 60, female_share={"A": 1}),
    ]
    steady, assorting, biased = assess_samples(list(map(pm.TractData.of, samples)), 2400, None, 1, None)
    assert steady.assortment.probability < 0.5 and not steady.sex_bias.is_shown
    assert steady.to_dict()["strength"] is None and "do not show that mates" in repr(steady)
    assert assorting.assortment.is_shown and not biased.assortment.is_shown
    _, lower, upper = assorting.assortment.estimates.loc["A"]
    assert lower < 0.75 < upper
    assert biased.sex_bias.is_shown and biased.sex_bias.estimates.loc["A", "median"] > 0.6


def test_no_draw_of_a_posterior_lacks_a_kernel():
    scenario = pm.Scenario(
        name="a",
        generations=4,
        size=60,
        sources=list("ABC"),
        founding={"A": 0.3, "B": 0.3},
        mating=pm.Mating(sex_bias="any"),
    )
    data = pm.TractData.of(pm.simulate_tracts(scenario, people=10, chromosomes={"1": 200}, seed=1))
    table = pm.simulate(scenario, like=data, simulations=400, seed=2)
    redrawn = pm.estimate(table, networks=2, epochs=3).samples
    thinned = pm.estimate(table, method="loclinear", statistics="tracts.share.*.mean").samples
    assert len(redrawn) == 4000 and 50 < len(thinned) < 200
    for samples in (redrawn, thinned):
        assert scenario.mating.is_valid(scenario.completed(samples), scenario.sources).all()
