"""Estimation and its cross-validation, against recorded results of abc and abcrf and against theory."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import PARAMETERS, abc_oracle, assert_within_spread, oracle_table
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import pymethis as pm
from pymethis.inference.abc import adjustment, nnet
from pymethis.inference.abc.neighbours import MedianDeviations, Neighbours
from pymethis.inference.engines import BuiltinEngine
from pymethis.inference.forests.forest_method import forest_quantiles
from pymethis.inference.methods import build_method
from pymethis.inference.problems import Adjustment, Reference, from_unbounded
from pymethis.inference.selection import simulations_of

FRAME, TARGETS = abc_oracle("table.csv"), abc_oracle("targets.csv")
STATISTICS = FRAME.drop(columns=PARAMETERS)
SUMMARY = ["lower", "median", "mean", "mode", "upper"]
EDGE = abc_oracle("edge")


def estimate_as(settings, target, frame=None, **more):
    transforms = settings.get("transf", ["none"] * 7)
    table = oracle_table(transforms[0], frame, PARAMETERS[: len(transforms)])
    names = {"tol": "tolerance", "method": "method", "hcorr": "heteroscedastic", "kernel": "kernel"}
    arguments = {ours: settings[theirs] for theirs, ours in names.items() if theirs in settings}
    return pm.estimate(table, target, **{"engine": "builtin"} | arguments | more)


def assert_equals_record(posterior, record):
    expected = np.array(record["adj"] or record["unadj"])
    scale = np.ptp(expected, axis=0)
    np.testing.assert_allclose(posterior.samples / scale, expected / scale, rtol=0, atol=1e-8)
    np.testing.assert_allclose(posterior.weights.iloc[:, 0], record["weights"] or 1, atol=1e-8)
    summary = posterior.to_frame()[SUMMARY].T
    np.testing.assert_allclose(summary / scale, np.array(record["summary"])[1:6] / scale, rtol=0, atol=1e-8)


CASES = [
    case
    for name in ("rejection", "loclinear", "kernels")
    for case in abc_oracle(name)["cases"]
    if case["settings"].get("kernel") != "rectangular"  # abc's is not rectangular, and is not offered
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: " ".join(str(v)[:12] for v in case["settings"].values()))
def test_deterministic_methods_equal_abc(case):
    for number, record in enumerate(case["targets"]):
        assert_equals_record(estimate_as(case["settings"], TARGETS.iloc[number]), record)


@pytest.mark.parametrize("case", abc_oracle("ridge")["cases"])
def test_ridge_equals_abc_once_given_its_unweighted_intercept(case, monkeypatch):
    def with_abcs_defect(inputs, outputs, weights, ridge):
        scaled, responses = (np.sqrt(weights)[:, None] * part for part in (inputs[:-1], outputs))
        standard = (np.vstack([scaled, inputs]) - scaled.mean(axis=0)) / scaled.std(axis=0)
        slopes = [adjustment.ridge_slopes(standard[: len(scaled)], responses, p) for p in adjustment._PENALTIES]
        return responses.mean(axis=0) + np.median(standard[len(scaled) :] @ np.array(slopes), axis=0)

    monkeypatch.setattr("pymethis.inference.abc.adjustment.linear", with_abcs_defect)
    table, method = (
        oracle_table(case["settings"]["transf"][0]),
        Adjustment("ridge", 0.05, heteroscedastic=case["settings"]["hcorr"]),
    )
    given = build_method("ridge").fit(simulations_of(table, None, None, None, 1, 2)).references[0]
    units = given.spreads.of()  # with that defect the unit of a parameter matters, and abc's is the MAD
    scaled = Reference(given.neighbours, given.unbounded / units, np.array([(-np.inf, np.inf)] * 7))
    for target, record in zip(TARGETS[STATISTICS.columns].to_numpy(), case["targets"], strict=True):
        found = from_unbounded(BuiltinEngine.adjust(scaled, method, target, 1, None).values * units, given.bounds)
        scale = np.ptp(record["adj"], axis=0)
        np.testing.assert_allclose(found / scale, record["adj"] / scale, rtol=0, atol=1e-8)


def test_ridge_is_least_squares_when_statistics_are_not_collinear(engine):
    ridge, plain = (estimate_as({"method": m}, TARGETS.iloc[0], engine=engine) for m in ("ridge", "loclinear"))
    np.testing.assert_allclose(ridge.to_frame()["median"], plain.to_frame()["median"], rtol=0.03)


def test_ties_missing_rows_and_constant_statistics_equal_abc():
    signs = lambda frame: (frame[["s02", "s03", "s04", "s06", "s07", "s08"]] > 0).astype(float)  # noqa: E731
    tied = estimate_as(EDGE["ties"]["settings"], signs(TARGETS).iloc[0], FRAME[PARAMETERS].join(signs(FRAME)))
    assert_equals_record(tied, EDGE["ties"])
    holed = FRAME.assign(s01=FRAME["s01"].where(FRAME.index % 10 > 0))
    with pytest.warns(pm.PymethisWarning, match="500 of 5,000 simulations are left out"):
        # abc counts unusable rows in its tolerance.
        found = estimate_as(EDGE["missing"]["settings"], TARGETS.iloc[0], holed, tolerance=249.5 / 4500)
    assert_equals_record(found, EDGE["missing"])


@given(st.lists(st.integers(0, 6) | st.floats(-5, 5), min_size=5, max_size=30))
def test_the_mad_without_a_row_is_the_mad_of_the_rest(values):
    columns = np.array([values, np.square(values)], float)
    deviations = MedianDeviations(columns)
    for row in [None, *range(len(values))]:
        rest = columns if row is None else np.delete(columns, row, axis=1)
        np.testing.assert_allclose(deviations.of(row), 1.4826 * stats.median_abs_deviation(rest, axis=1), atol=1e-12)


def test_a_network_follows_the_path_of_nnet():
    path = abc_oracle("nnet_path")
    inputs, outputs = (
        np.ascontiguousarray((part / MedianDeviations(part.to_numpy().T).of()).iloc[path["rows"]].T)
        for part in (STATISTICS, FRAME[PARAMETERS])
    )
    # Rounding differences grow along the path, so later steps are held to less.
    for step, tolerance in zip(path["steps"], [1e-11, 1e-11, 1e-11, 1e-7, 1e-3, 2e-2], strict=True):
        start = np.array(path["start"])
        loss = nnet.fit(start, inputs, outputs, np.array(path["weights"]), 4, path["decay"], step["maxit"], False)
        assert loss == pytest.approx(step["objective"], rel=tolerance)


@pytest.mark.parametrize("target", [0, 1])
def test_neuralnet_is_within_the_spread_of_abc(target):
    oracle = abc_oracle("neuralnet")
    ours = [estimate_as(oracle["settings"], TARGETS.iloc[target], seed=s).to_frame()[SUMMARY].T for s in range(20)]
    assert_within_spread(ours, np.array(oracle["targets"][target])[:, 1:6])


def test_forests_are_within_the_spread_of_regabcrf():
    runs, table = abc_oracle("regabcrf")["runs"], oracle_table(parameters=["p1"])
    for target in range(3):
        job = {"method": "forest", "trees": 100, "engine": "builtin"}
        ours = [pm.estimate(table, TARGETS.iloc[target], seed=s, **job).to_frame().iloc[0] for s in range(20)]
        theirs = [[r["expectation"][target], r["median"][target], *r["quantiles"][target][::3]] for r in runs]
        assert_within_spread(pd.DataFrame(ours)[["mean", "median", "lower", "upper"]], theirs)


def test_a_forests_out_of_bag_error_is_that_of_regabcrf():
    rows, response = np.arange(len(FRAME)), FRAME["p1"].to_numpy()
    ours = []
    for seed in range(4):
        weights = BuiltinEngine.forest_weights(STATISTICS.to_numpy(), response, np.empty((0, 24)), rows, 100, seed, 2)
        assert not weights.diagonal().any()
        ours.append(np.mean((weights @ response / weights.sum(axis=1) - response) ** 2))
    assert_within_spread(ours, [run["oob_mse"] for run in abc_oracle("regabcrf")["runs"]])


def test_forest_quantiles_equal_regabcrf():
    oracle = abc_oracle("regabcrf")
    forest = oracle["fixed_forest"]
    order = np.argsort(forest["y"])
    for weights, expected in zip(np.transpose(forest["weights"]), forest["quantiles"], strict=True):
        found = forest_quantiles(np.array(forest["y"])[order], weights[order], np.array(oracle["probs"]))
        np.testing.assert_allclose(found, expected, atol=1e-8)


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, marks=[pytest.mark.slow] * (case["settings"]["method"] == "neuralnet"))
        for case in abc_oracle("cv4abc")["cases"]
        if case["settings"]["method"] != "ridge"
    ],
)
def test_leaving_rows_out_equals_cv4abc(case):
    settings, rows = case["settings"], np.array(case["rows"])
    for tolerance, estimates, errors in zip(settings["tols"], case["estimates"], case["error"], strict=True):
        extra = {"hidden_units": 5} if settings["method"] == "neuralnet" else {}
        method = build_method(settings["method"], tolerance=tolerance, **extra)
        simulations = simulations_of(oracle_table(), None, None, None, 1, 2)
        truth = simulations.draws.iloc[rows].reset_index(drop=True)

        def validate(seed, method=method, simulations=simulations, truth=truth):
            estimator = method.fit(replace(simulations, seed=seed))
            found = (pd.DataFrame(part, columns=PARAMETERS) for part in estimator.leave_out(BuiltinEngine, rows))
            return pm.CrossValidation("model", truth, *found, "builtin")

        if extra:  # one random run was recorded, and must look like one of ours
            ours = np.array([validate(seed).to_frame()["error"] for seed in range(8)])
            np.testing.assert_array_less(np.abs(errors - ours.mean(axis=0)), 4.5 * ours.std(axis=0, ddof=1))
        else:
            np.testing.assert_allclose(validate(1).median, estimates, rtol=1e-8)
            np.testing.assert_allclose(validate(1).to_frame()["error"], errors, rtol=1e-8)


@pytest.fixture(scope="module")
def normal_model():
    """A standard normal mean, seen with noise of 0.5: its posterior is normal(0.8 x, sqrt(0.2))."""
    random = np.random.default_rng(1)
    mean = random.normal(size=20_000)
    frame = pd.DataFrame({"mean": mean, "x": mean + random.normal(0, 0.5, 20_000)})
    noise = pd.DataFrame(random.normal(size=(20_000, 2)), columns=["noise1", "noise2"])
    return pm.read_table(frame.join(noise), parameters={"mean": (-np.inf, np.inf)})


@pytest.mark.parametrize("method", ["loclinear", "ridge", "neuralnet"])
def test_a_known_posterior_is_recovered(normal_model, method):
    misses = []
    for x, noise1, noise2 in np.random.default_rng(2).normal(size=(30, 3)):
        observed = {"x": x, "noise1": noise1, "noise2": noise2}
        found = pm.estimate(normal_model, observed, method=method, engine="builtin").to_frame().loc["mean"]
        misses.append(found[["lower", "median", "upper"]] - stats.norm(0.8 * x, np.sqrt(0.2)).ppf([0.025, 0.5, 0.975]))
    np.testing.assert_allclose(np.mean(misses, axis=0), 0, atol=0.1)


@pytest.mark.parametrize(
    "method", ["rejection", "loclinear", "ridge", pytest.param("neuralnet", marks=pytest.mark.slow)]
)
def test_intervals_cover_the_truth(normal_model, method):
    found = pm.cross_validate(normal_model, method=method, tolerance=0.015, validations=300, engine="builtin")
    assert found.to_frame().loc["mean", "coverage"] == pytest.approx(0.95, abs=0.045)
    assert found.to_frame().loc["mean", "error"] == pytest.approx(0.2, abs=0.07)


def test_validation_near_the_data_takes_the_nearest_rows():
    found = pm.cross_validate(
        oracle_table(), near=TARGETS.iloc[0], validations=50, method="rejection", engine="builtin"
    )
    assert sorted(found.truth.index) == abc_oracle("rejection")["cases"][0]["targets"][0]["rows"]


def test_one_at_a_time_equals_estimating_each_alone(engine):
    job = {"observed": TARGETS.iloc[0], "tolerance": 0.04, "engine": engine}
    both = pm.estimate(oracle_table(parameters=["p1", "p2"]), jointly=False, **job)
    np.testing.assert_array_equal(
        both.samples["p2"], pm.estimate(oracle_table(parameters=["p2"]), method="neuralnet", **job).samples["p2"]
    )


def test_a_comparison_runs_each_method_with_the_settings_that_apply():
    job = {"validations": 5, "engine": "builtin"}
    table = oracle_table(parameters=["p1", "p2"])
    found = pm.compare(
        table, method=["neuralnet", "rejection", "forest"], tolerance=[0.02, 0.04], hidden_units=[2, 3], trees=50, **job
    )
    assert list(found.to_frame().index[3:]) == [
        "neuralnet, tolerance 0.04, hidden_units 3",
        "rejection, tolerance 0.02",
        "rejection, tolerance 0.04",
        "forest",
    ]
    assert found.to_frame()["error"].nunique() == 7  # cv4abc would give the same for any hidden units
    alone = pm.cross_validate(table, tolerance=0.04, hidden_units=3, workers=1, **job)
    pd.testing.assert_frame_equal(found.validations["neuralnet, tolerance 0.04, hidden_units 3"].median, alone.median)


def test_the_neighbourhood_is_abcs():
    record = abc_oracle("rejection")["cases"][2]["targets"][1]
    near = Neighbours(STATISTICS.to_numpy()).find(TARGETS[STATISTICS.columns].to_numpy()[1], 0.07)
    assert list(near.rows) == record["rows"]
    np.testing.assert_allclose(near.distances, record["dist"], rtol=1e-10)
    np.testing.assert_allclose(near.scales, abc_oracle("rejection")["mad"], rtol=1e-10)


def test_the_inferred_history_brackets_a_simulated_one(table):
    truth = table.rows("flow").iloc[0]
    history = pm.infer_history(table, pm.estimate(table, truth, scenario="flow", engine="builtin")).to_frame()
    last = history.set_index(["quantity", "source", "generation"]).loc[("contribution", "Eur", 6)]
    assert last["lower"] < truth["Eur.share"] < last["upper"] and last["upper"] - last["lower"] < 0.3
    np.testing.assert_allclose(history.groupby(["quantity", "generation"])["mean"].sum(), 1)
