"""Deep networks against problems whose answers are known, and the analyses of tracts that rest on them."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import pymethis as pm
from pymethis.inference.calibration import calibration_of


def normal_table(rows, seed):
    """A mean seen with noise 0.3, a parameter that nothing informs, a whole number, and statistics of noise alone."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {"mean": random.normal(0, 1, rows), "idle": random.random(rows), "count": random.integers(1, 6, rows)}
    )
    frame["x"], frame["y"] = frame["mean"] + random.normal(0, 0.3, rows), frame["count"] + random.normal(0, 0.2, rows)
    frame[["a", "b", "c"]] = random.standard_cauchy((rows, 3))
    return pm.read_table(frame, parameters={"mean": (-np.inf, np.inf), "idle": (0, 1), "count": pm.Integer(1, 5)})


def test_draws_lie_on_both_arms_of_a_ridge():
    random = np.random.default_rng(1)
    frame = pd.DataFrame(random.random((10_000, 2)), columns=["a", "b"])
    frame["x"] = (frame["a"] - frame["b"]).abs() + random.normal(0, 0.01, len(frame))
    draws = pm.estimate(pm.read_table(frame, parameters={"a": (0, 1), "b": (0, 1)}), {"x": 0.1}).samples
    gaps = draws["a"] - draws["b"]
    assert (abs(gaps.abs() - 0.1) < 0.03).mean() > 0.9
    assert (gaps > 0).mean() == pytest.approx(0.5, abs=0.08) and gaps.abs().std() < 0.02


def test_a_correlated_normal_posterior_is_the_exact_one_and_is_calibrated_jointly():
    random, mixing = np.random.default_rng(1), np.array([[1, 1, 0], [0, 1, -1]])
    values = random.standard_normal((6000, 3))
    frame = pd.DataFrame(
        np.hstack([values, values @ mixing.T + random.normal(0, 0.2, (6000, 2))]), columns=list("abcxy")
    )
    networks = pm.train_networks(pm.read_table(frame, parameters=dict.fromkeys("abc", (-np.inf, np.inf))), networks=2)
    covariance = np.linalg.inv(np.eye(3) + mixing.T @ mixing / 0.04)
    draws = networks.estimate({"x": 1, "y": -0.5}).samples
    np.testing.assert_allclose(draws.mean(), covariance @ mixing.T @ [1, -0.5] / 0.04, atol=0.08)
    np.testing.assert_allclose(draws.cov(), covariance, atol=0.05)
    assert (draws["a"] + draws["b"]).std() == pytest.approx(0.2, rel=0.2)
    np.testing.assert_allclose(networks.validate().calibration.loc["jointly"], [0.5, 0.8, 0.95], atol=0.05)


def test_calibration_exposes_draws_that_ignore_a_ridge():
    random = np.random.default_rng(1)
    on_ridge = random.standard_normal((500, 160, 1)) + random.normal(0, 0.1, (500, 160, 2))
    truth = pd.DataFrame(on_ridge[:, 0])
    assert calibration_of(truth, on_ridge[:, 1:], None).loc["jointly", 0.5] == pytest.approx(0.5, abs=0.06)
    assert calibration_of(truth, on_ridge[:, 1:] * [1, -1], None).loc["jointly", 0.95] < 0.3


def test_the_posterior_is_the_exact_one_and_its_intervals_cover():
    networks = pm.train_networks(normal_table(6000, 1), layers=(32, 32), networks=2)
    posterior = networks.estimate({"x": 0.8, "y": 4.0, "a": 0, "b": 1, "c": -1})
    exact = stats.norm(0.8 / 1.09, (0.09 / 1.09) ** 0.5).ppf([0.5, 0.025, 0.975])
    np.testing.assert_allclose(posterior.to_frame().iloc[:2, :3], [exact, [0.5, 0.025, 0.975]], atol=0.1)
    assert set(posterior.samples["count"]) <= {3, 4, 5} and posterior.to_frame().loc["count", "median"] == 4
    fresh = networks.validate(normal_table(2000, 2)).to_frame()
    np.testing.assert_allclose(fresh["coverage"][:2], 0.95, atol=0.02)
    assert fresh.loc["mean", "squared_error"] == pytest.approx(0.09 / 1.09, rel=0.15)
    assert networks.test_mse()["idle"] == pytest.approx(1 / 12, rel=0.05)


def test_scenario_probabilities_are_the_exact_ones():
    random = np.random.default_rng(1)
    labels = random.integers(3, size=9000)
    frame = pd.DataFrame(
        {"scenario": np.array(list("abc"))[labels], "x": random.normal(labels), "y": random.random(9000)}
    )
    targets = pd.DataFrame({"x": [-0.5, 0.7, 2.0], "y": 0.5})
    choice = pm.choose(frame, targets, method="deep", layers=(32,))
    exact = special.softmax(-((targets[["x"]].to_numpy() - np.arange(3)) ** 2) / 2, axis=1)
    np.testing.assert_allclose(choice.all_votes, exact, atol=0.05)
    assert choice.prior_error == pytest.approx(4 / 3 * stats.norm.cdf(-0.5), abs=0.02)
    full = choice.calibration.query("simulations > 500")
    np.testing.assert_allclose(full["stated"], full["right"], atol=0.05)


def test_results_do_not_depend_on_the_workers_and_r_has_no_such_method():
    table, target = normal_table(300, 1), {"x": 0, "y": 2, "a": 0, "b": 0, "c": 0}
    one, two = (pm.estimate(table, target, method="deep", epochs=3, workers=workers) for workers in (1, 2))
    pd.testing.assert_frame_equal(one.samples, two.samples)
    with pytest.raises(pm.PymethisError, match="no counterpart in R"):
        pm.estimate(table, target, method="deep", engine="r")


@pytest.fixture(scope="module")
def mating(tmp_path_factory):
    study = pm.write_example(tmp_path_factory.mktemp("mating"), name="mating")
    study.write_text(study.read_text() + "\n[inference]\nestimation_simulations = 1500\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pymethis.history_analysis._MATING_SIMULATIONS", 700)
        return pm.run(study, out=study.parent / "results", simulations=700)


@pytest.mark.slow
def test_the_mating_example_finds_its_truth(mating):
    folder = mating.study.path.parent
    results, page = (
        json.loads((folder / "results/results.json").read_text()),
        (folder / "results/report.html").read_text(),
    )
    truth = pd.read_csv(folder / "truth.tsv", sep="\t", header=None, index_col=0)[1]
    assert results["choice"]["best"] == truth["scenario"] and results["posterior_predictive"]["p_value"] > 0.05
    assert (
        sum(found["lower"] < float(truth[name]) < found["upper"] for name, found in results["posterior"].items()) >= 7
    )
    # Guessing the priors' means scores 0.070 and 0.075.
    assert results["test_mse"].keys() == {"one-pulse", "two-pulses"} and max(results["test_mse"].values()) < 0.055
    assert all(figure in page for figure in ("The mating kernel", "Observed and fitted tract lengths"))


@pytest.mark.slow
def test_the_check_rejects_data_that_the_scenario_cannot_make(mating):
    older = pm.Scenario(
        name="x", generations=30, size=1000, sources=mating.cohort.sources, founding={"AFR": 0.08, "NAT": 0.28}
    )
    data, table = pm.TractData.of(pm.simulate_tracts(older, people=50, seed=1)), mating.table
    table = pm.simulate(table.scenario("one-pulse"), like=data, simulations=400, seed=1)
    assert pm.check_posterior(table, pm.estimate(table, data), data, simulations=100).p_value < 0.05


@pytest.mark.slow
def test_the_papers_tools(mating):
    data, table = mating.cohort.tracts, mating.table
    profile, replicates = pm.tract_profile(data).iloc[0], pm.tract_profile(data, bootstrap=400)
    np.testing.assert_allclose(profile, pm.summarize(data)[profile.index])
    np.testing.assert_allclose(replicates.mean(), profile, atol=0.05)
    np.testing.assert_allclose(
        replicates.filter(like="X.profile.s2").sum(axis=1), profile.filter(like="X.profile.s2").sum()
    )

    variant = {"first_bin": False, "divided": True}
    divided = pm.profile_table(table, **variant)
    assert len(divided.statistics) == 126
    np.testing.assert_allclose(divided.frame.filter(like="X.").sum(axis=1), 1)
    networks = pm.train_networks(divided, scenario="two-pulses", epochs=5)
    with pytest.raises(pm.PymethisError, match="which these data lack"):
        networks.predict(pm.tract_profile(data))
    first, second = (pm.tract_profile(data, bootstrap=1, seed=seed, **variant) for seed in (1, 2))
    expected = np.linalg.det(np.cov([networks.predict(one)["NAT.SB"] / 2 for one in (first, second)]))
    assert networks.generalised_variance(first, second)["NAT.SB"] == pytest.approx(expected)

    simpler = pm.estimate(table, data, scenario="one-pulse")
    ratios = pm.composite_likelihood_ratio(table, simpler, mating.posterior, data, bootstrap=50)
    assert ratios.loc["autosomes", "median"].sum() > 0 and (ratios["lower"] <= ratios["upper"]).all()
    assert not pm.composite_likelihood_ratio(table, simpler, simpler, data, bootstrap=5).any(axis=None)


@pytest.mark.slow
def test_a_table_refuses_tracts_that_were_seen_otherwise(mating):
    with pytest.raises(pm.PymethisError, match="chromosomes, sexes or settings of reading"):
        pm.choose(mating.table, pm.TractData.of(mating.cohort.tracts.tracts, resolution=2))


def test_intervals_cover_when_many_statistics_are_only_noise():
    def table(rows, seed):
        return pm.read_table(pd.DataFrame(np.random.default_rng(seed).random((rows, 41))), parameters={"0": (0, 1)})

    networks, fresh = pm.train_networks(table(3000, 1), networks=2), table(1500, 2)
    assert networks.validate(fresh).to_frame().loc["0", "coverage"] == pytest.approx(0.95, abs=0.02)
    assert networks.test_mse(fresh)["0"] < 1.03 * fresh.frame["0"].var()


@pytest.mark.slow
def test_the_tracts_example_runs_and_rounding_is_no_misfit(tmp_path):
    study = pm.write_example(tmp_path, name="tracts")
    study.write_text(study.read_text() + "\n[inference]\nestimation_simulations = 900\n")
    results = pm.run(study, out=tmp_path / "results", simulations=300)
    assert results.best.endswith("EurDE") and results.choice.prior_error < 0.32
    assert results.predictive.p_value > 0.05 and results.predictive.deviations.abs().max() < 5
