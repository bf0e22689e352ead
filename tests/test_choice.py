"""Scenario choice and the checks of fit, against recorded results of abcrf and abc and against theory."""

import numpy as np
import pandas as pd
import pytest
from helpers import abc_oracle, assert_within_spread

import pymethis as pm
from pymethis.inference.abc.adjustment import mean_distance
from pymethis.inference.abc.neighbours import Neighbours
from pymethis.inference.forests.forest import discriminant_scores

FRAME, TARGETS = abc_oracle("scenarios.csv"), abc_oracle("scenario_targets.csv").drop(columns="scenario")
TABLE, STATISTICS = pm.read_table(FRAME), FRAME[TARGETS.columns]


def test_discriminant_axes_equal_abcrfs():
    labels = pd.factorize(FRAME["scenario"])[0]
    found = discriminant_scores(STATISTICS.to_numpy(), labels, TARGETS.to_numpy())[-len(TARGETS) :]
    expected = np.array(abc_oracle("abcrf")["lda"]["target_scores"])
    np.testing.assert_allclose(found * np.sign(found[0] * expected[0]), expected, atol=1e-8)


@pytest.mark.parametrize("case", abc_oracle("abcrf")["cases"], ids=["plain", "grouped"])
def test_the_forest_is_within_the_spread_of_abcrf(case):
    groups = {f"g{number}": members for number, members in enumerate(case.get("group", []), 1)} or None
    runs, trees = case["runs"], case["ntree"]
    ours = [pm.choose(TABLE, TARGETS, scenarios=groups, trees=trees, seed=s, engine="builtin") for s in range(10)]
    for found, key in [
        ([choice.prior_error for choice in ours], "oob_error"),
        ([choice.confusion for choice in ours], "confusion"),
        ([choice.all_votes * trees for choice in ours], "votes"),
        ([choice.verdicts["posterior_probability"] for choice in ours], "post_prob"),
        ([choice.importance[runs[0]["features"]] for choice in ours], "importance"),
    ]:
        assert_within_spread(found, [run[key] for run in runs], deviations=4.5 * np.sqrt(10) / 2)


def test_a_subset_is_a_table_of_those_scenarios():
    job = {"observed": TARGETS, "trees": 50, "engine": "builtin"}
    subset = pm.choose(TABLE, scenarios=["m2", "m4"], **job)
    alone = pm.choose(FRAME[FRAME["scenario"].isin(["m2", "m4"])], workers=1, **job)
    pd.testing.assert_frame_equal(subset.to_frame(), alone.to_frame())
    assert subset[3].best == subset.all_votes.iloc[3].idxmax()
    with pytest.raises(pm.PymethisError, match="20 observed rows"):
        _ = subset.best


def test_the_error_curve_is_that_of_smaller_forests(engine):
    choice = pm.choose(TABLE, TARGETS[:1], trees=135, error_curve=True, engine=engine)
    assert list(choice.error_by_trees.index) == list(range(40, 136, 5))
    assert choice.error_by_trees.iloc[-1] == pytest.approx(choice.prior_error, abs=0.01)
    assert choice.error_by_trees.iloc[0] > choice.prior_error


def test_errors_fall_where_scenarios_overlap():
    random = np.random.default_rng(1)
    shift = random.uniform(0, 6, 3000)
    frame = pd.DataFrame({"scenario": ["shifted"] * 3000 + ["still"] * 3000, "shift": [*shift, *[np.nan] * 3000]})
    frame["x"] = frame["shift"].fillna(0) + random.normal(size=6000)
    choice = pm.choose(pm.read_table(frame, parameters=["shift"]), {"x": 7}, trees=50, lda=False, engine="builtin")
    mistaken = choice.errors("shifted", bins=4).loc["shift", "still"]
    assert mistaken.is_monotonic_decreasing and mistaken.iloc[0] > 0.5 and mistaken.iloc[-1] < 0.02
    assert (choice.best, choice.posterior_probability, list(choice.importance.index)) == ("shifted", 1, ["x"])


@pytest.mark.parametrize("target", range(3))
def test_postpr_equals_abcs(target, engine):
    record = abc_oracle("postpr")["targets"][target]
    job = {"table": TABLE, "observed": TARGETS.iloc[target], "tolerance": 0.1, "engine": engine}
    counted = pm.postpr(method="rejection", **job)
    assert list(counted.accepted) == record["counts"]
    np.testing.assert_allclose(counted.probabilities, record["rejection"], atol=1e-8)
    rows = np.array([1000, 1000, 1000, 600])  # abc's Bayes factors ignore these
    np.testing.assert_allclose(counted.bayes_factors, record["bayes_factors"] * (rows / rows[:, None]), rtol=1e-8)
    # The record is where R's optimiser stopped, short of the optimum.
    np.testing.assert_allclose(pm.postpr(method="mnlogistic", **job).probabilities, record["mnlogistic"], atol=2e-3)


def test_postpr_networks_are_within_the_spread_of_abcs():
    job = {"method": "neuralnet", "tolerance": 0.1, "engine": "builtin"}
    ours = [pm.postpr(TABLE, TARGETS.iloc[0], seed=seed, **job).probabilities for seed in range(5)]
    assert_within_spread(ours, abc_oracle("postpr")["targets"][0]["neuralnet_by_seed"])


def test_postpr_says_when_it_falls_back_to_rejection(engine):
    far = FRAME.assign(s01=FRAME["s01"] + 1e6 * (FRAME["scenario"] == "m4"))
    with pytest.warns(pm.PymethisWarning, match="No simulation of m4"):
        found = pm.postpr(far, TARGETS.iloc[0], tolerance=0.1, engine=engine)
    assert (found.method, found.probabilities["m4"], found.probabilities.sum()) == ("rejection", 0, pytest.approx(1))


def test_postprs_validation_leaves_each_row_out(engine):
    small = FRAME[:400]
    job = {"method": "rejection", "tolerance": 0.2}
    found = pm.cross_validate_postpr(small, validations=2, engine=engine, **job)
    assert found.confusion.sum(axis=1).tolist() == [2] * 4
    rows = small.index[small["scenario"] == "m1"]
    direct = [pm.postpr(small.drop(row), small.loc[row], engine="builtin", **job).probabilities for row in rows]
    assert np.isclose(direct, found.probabilities.iloc[0]).all(axis=1).any()


def test_goodness_of_fit_equals_gfit():
    oracle, neighbours = abc_oracle("gfit"), Neighbours(STATISTICS.to_numpy())
    for tolerance, record in [(1, oracle), (0.01, oracle["accepted_only"])]:
        null = [mean_distance(neighbours, tolerance, neighbours.statistics[row], row) for row in oracle["rows"]]
        np.testing.assert_allclose(null, record["dist_sim"], rtol=1e-8)
        found = pm.goodness_of_fit(TABLE, TARGETS.iloc[0], tolerance=tolerance, replicates=5, engine="builtin")
        assert found.distance == pytest.approx(record["dist_obs"], rel=1e-8)


def test_goodness_of_fit_sees_data_that_no_scenario_makes():
    scrambled = TARGETS.iloc[0] + 3 * STATISTICS.std() * np.resize([1, -1, -1], 24)
    assert pm.goodness_of_fit(TABLE, scrambled, replicates=200, engine="builtin").p_value < 0.02
    assert pm.goodness_of_fit(TABLE, TARGETS.iloc[0], replicates=200, engine="builtin").p_value > 0.2


def test_principal_components_are_those_of_a_singular_value_decomposition():
    found = pm.pca(TABLE, STATISTICS.iloc[7], axes=3)
    left, values, _ = np.linalg.svd((STATISTICS - STATISTICS.mean()) / STATISTICS.std(), full_matrices=False)
    np.testing.assert_allclose(found.simulated.abs(), np.abs(left * values)[:, :3], atol=1e-8)
    np.testing.assert_allclose(found.observed, found.simulated.iloc[7])
    np.testing.assert_allclose(found.variance, values[:3] ** 2 / (values**2).sum())


def test_each_statistic_is_placed_in_its_prior_distribution():
    rows = STATISTICS[FRAME["scenario"] == "m2"]
    found = pm.check_statistics(TABLE, rows.quantile(0.9), scenarios="m2").to_frame()
    np.testing.assert_allclose(found["share_below"], 0.9, atol=0.002)
    np.testing.assert_allclose(found["median"], rows.median())
