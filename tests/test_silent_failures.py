"""Inputs on which abc or abcrf, called plainly, give a wrong answer or ignore an argument. Both engines."""

import threading
import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import PARAMETERS, abc_oracle, oracle_table

import pymethis as pm
from pymethis.errors import collecting_warnings, warn
from pymethis.parallel import map_in_threads

FRAME, TARGET = abc_oracle("table.csv"), abc_oracle("targets.csv").iloc[0]
SCENARIOS = abc_oracle("scenarios.csv")[:900]


def medians(frame, target, engine, **settings):
    table = oracle_table("none", frame, ["p1", "p2"])
    return pm.estimate(table, target, tolerance=0.05, engine=engine, **{"method": "neuralnet"} | settings).to_frame()[
        "median"
    ]


@pytest.mark.parametrize("method", ["loclinear", "ridge"])
def test_a_constant_first_statistic_changes_nothing(engine, method):
    with pytest.warns(pm.PymethisWarning, match="do not vary are left out: flat"):
        found = medians(FRAME.assign(flat=1.0)[["flat", *FRAME]], {"flat": 1, **TARGET}, engine, method=method)
    np.testing.assert_allclose(found, medians(FRAME, TARGET, "builtin", method=method), rtol=1e-7)


@pytest.mark.parametrize("method", ["loclinear", "ridge"])
@pytest.mark.parametrize("extra", ["copy", "locally flat"])
def test_the_place_of_a_redundant_statistic_changes_nothing(engine, method, extra):
    def add(rows):
        return 2 * rows["s02"] if extra == "copy" else 50.0 * (rows["s01"] > FRAME["s01"].quantile(0.995))

    frame, target = FRAME.assign(extra=add(FRAME)), {"extra": add(TARGET), **TARGET}
    first = medians(frame[["extra", *FRAME]], target, engine, method=method)
    np.testing.assert_allclose(first, medians(frame, target, "builtin", method=method), rtol=1e-6)


def test_ridge_does_not_depend_on_the_origin_and_takes_one_statistic(engine):
    moved = medians(FRAME.assign(p1=FRAME["p1"] + 100), TARGET, engine, method="ridge")
    np.testing.assert_allclose(moved - [100, 0], medians(FRAME, TARGET, engine, method="ridge"), atol=1e-8)
    one = [medians(FRAME, TARGET, which, method="ridge", statistics=["s01"]) for which in (engine, "builtin")]
    np.testing.assert_allclose(*one, rtol=1e-8)


@pytest.mark.parametrize("method", ["neuralnet", "ridge", "loclinear"])
def test_whole_numbers_keep_their_end_values_even_with_a_mad_of_zero(engine, method):
    random = np.random.default_rng(1)
    frame = pd.DataFrame(
        {"lumped": random.choice([3, 4, 5], 2000, p=[0.7, 0.15, 0.15]), "even": random.integers(1, 7, 2000)}
    )
    frame = frame.assign(x=frame["lumped"] + random.normal(0, 0.2, 2000), y=frame["even"] + random.normal(0, 0.2, 2000))
    table = pm.read_table(frame, parameters={"lumped": pm.Integer(3, 5), "even": (1, 6)})
    found = pm.estimate(table, {"x": 3, "y": 6}, method=method, tolerance=0.08, engine=engine)
    assert found.to_frame()["median"].tolist() == found.to_frame()["mode"].tolist() == [3, 6]
    assert (found.samples % 1 == 0).all(axis=None)


def test_a_mostly_constant_parameter_is_refused_by_networks_and_not_zeroed_by_ridge(engine):
    frame = FRAME.assign(p1=FRAME["p1"].clip(0.6))
    with pytest.raises(pm.PymethisError, match=r"Over half of the simulations have p1 = 0\.6"):
        medians(frame, TARGET, engine)
    assert medians(frame, TARGET, engine, method="ridge")["p1"] == pytest.approx(0.6, abs=0.05)


def test_names_are_never_code_and_statistics_match_by_name(engine, tmp_path):
    awkward = {
        "s01": f"file.create('{tmp_path}/ran')",
        "s02": "s03-s04",
        "s05": "LD1",
        "s06": "local.error",
        "s07": "1 x",
    }
    labels = {"m1": "g2", "m2": "a b", "m3": "m10", "m4": "`"}
    renamed = SCENARIOS.rename(columns=awkward).assign(scenario=SCENARIOS["scenario"].map(labels))
    target = SCENARIOS.iloc[0, 1:]
    backwards = target.rename(awkward)[::-1]
    for analyse, settings in [(pm.postpr, {}), (pm.choose, {"trees": 50})]:
        plain = analyse(SCENARIOS, target, engine=engine, **settings).to_frame().rename(labels)
        found = analyse(renamed, backwards, scenarios=list(labels.values()), engine=engine, **settings).to_frame()
        pd.testing.assert_frame_equal(found, plain)
    assert not list(tmp_path.iterdir())


def test_votes_count_the_forests_own_trees_and_tiny_statistics_are_kept(engine):
    tiny = SCENARIOS.assign(s01=SCENARIOS["s01"] * 1e-9)
    choice = pm.choose(tiny, tiny.iloc[:3], trees=53, engine=engine)
    np.testing.assert_allclose(choice.all_votes.sum(axis=1), 1)
    np.testing.assert_allclose(choice.all_votes * 53, np.rint(choice.all_votes * 53))
    assert choice.importance["s01"] > 0


def test_undefined_values_are_left_out_with_a_warning(engine):
    holed = SCENARIOS.assign(s02=SCENARIOS["s02"].mask(SCENARIOS.index < 30, np.inf))
    with pytest.warns(pm.PymethisWarning) as caught:
        choice = pm.choose(holed, {**SCENARIOS.iloc[0, 1:], "s01": np.nan}, trees=50, engine=engine)
    assert [str(w.message)[:32] for w in caught] == [
        "Statistics that are undefined in",
        "30 of 900 simulations are left o",
    ]
    assert choice.confusion.sum().sum() == 870 and "s01" not in choice.statistics
    with pytest.warns(pm.PymethisWarning, match="1 of 5,000 simulations are left out: a parameter is missing"):
        assert medians(FRAME.assign(p1=FRAME["p1"].mask(FRAME.index == 3)), TARGET, engine, method="loclinear").all()


def test_the_tolerance_of_the_fit_counts(engine):
    job = {"table": SCENARIOS, "observed": SCENARIOS.iloc[0], "replicates": 3}
    narrow, wide = (pm.goodness_of_fit(tolerance=tolerance, engine=engine, **job) for tolerance in (0.01, 0.5))
    assert narrow.distance < wide.distance
    np.testing.assert_allclose(
        wide.null_distances, pm.goodness_of_fit(tolerance=0.5, engine="builtin", **job).null_distances
    )


def test_hidden_units_count_in_cross_validation_however_many(engine):
    job = {"validations": 2, "tolerance": 0.01, "statistics": ["s01", "s02"], "engine": engine}
    few, many = (pm.cross_validate(oracle_table(parameters=["p1"]), hidden_units=n, **job).median for n in (1, 6))
    assert (few != many).all(axis=None)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tolerance": 1.5}, "tolerance: input should be less than or equal to 1"),
        ({"tolerance": 0.005, "method": "loclinear"}, "keeps 25 of 5,000 simulations.*at least 28"),
        ({"kernel": "rectangular"}, "kernel: input should be 'epanechnikov'"),
        ({"method": "rejection", "hidden_units": 3}, "rejection has no use for hidden_units"),
        ({"method": "forest", "trees": 10}, "trees: input should be greater than or equal to 50"),
        ({"tolerence": 0.1}, "Did you mean 'tolerance'"),
        ({"observed": TARGET.drop("s03")}, "lack s03"),
        ({"observed": TARGET.drop(PARAMETERS).to_numpy()}, "matched by name"),
    ],
)
def test_an_argument_that_cannot_work_is_refused(settings, message):
    with pytest.raises(pm.PymethisError, match=message):
        pm.estimate(**{"table": oracle_table(), "observed": TARGET} | settings)


def test_warnings_are_neither_muted_nor_missed_after_threads_catch_them_out_of_turn():
    """As pandas and Numba do: the second thread puts back the state that the first had set up."""
    events = [threading.Event() for _ in range(3)]

    def work(is_first):
        assert is_first or events[0].wait(10)
        with warnings.catch_warnings(record=True):
            events[0 if is_first else 1].set()
            assert events[1 if is_first else 2].wait(10)
            warn("in a thread")
        events[2].set()

    with pytest.warns(pm.PymethisWarning, match="afterwards"), collecting_warnings() as collected:
        list(map_in_threads(work, [True, False], 2))
        warn("afterwards")
    assert list(collected) == ["in a thread", "afterwards"]
