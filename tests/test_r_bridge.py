"""The R engine against the same calls in plain R, how its processes behave, and the R package."""

import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from helpers import ORACLE, ROOT, abc_oracle, oracle_table, run_r

import pymethis as pm
from pymethis.inference import engines
from pymethis.inference.methods import build_method
from pymethis.inference.r.r_engine import RProcesses
from pymethis.inference.selection import simulations_of

TABLE, TARGET = oracle_table(parameters=["p1", "p2"]), abc_oracle("targets.csv").iloc[0]
SCENARIOS, OTHERS = abc_oracle("scenarios.csv"), abc_oracle("scenario_targets.csv")


@pytest.fixture(scope="module")
def plain_r(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    for name in ("table", "targets", "scenarios", "scenario_targets"):
        abc_oracle(f"{name}.csv").to_feather(folder / name, compression="uncompressed")
    return lambda analysis: np.squeeze(json.loads(run_r("Rscript", ROOT / "tests/r/plain_calls.R", folder, analysis)))


@pytest.mark.r("abc")
@pytest.mark.parametrize("method", ["rejection", "loclinear", "neuralnet"])
def test_estimation_is_plain_abc(plain_r, method):
    found = pm.estimate(TABLE, TARGET, method=method, tolerance=0.05, engine="r", seed=7)
    np.testing.assert_allclose(found.samples, plain_r(method), rtol=1e-12)


@pytest.mark.r("abc")
def test_postpr_is_plain_postpr(plain_r):
    found = pm.postpr(SCENARIOS, OTHERS.iloc[0], method="neuralnet", tolerance=0.1, engine="r", seed=7)
    np.testing.assert_allclose(found.probabilities, plain_r("postpr"), rtol=1e-12)


@pytest.mark.r("abc")
def test_cross_validation_is_plain_cv4abc(plain_r):
    expected = plain_r("cv4abc")
    estimator = build_method("loclinear", tolerance=0.05).fit(simulations_of(TABLE, None, None, None, 1, 2))
    with engines.open_engine("r", "abc") as engine:
        found = estimator.leave_out(engine, expected[:, 0].astype(int))
    np.testing.assert_allclose(found[0], expected[:, 1:], rtol=1e-12)


@pytest.mark.r("abcrf")
def test_choice_is_plain_abcrf(plain_r):
    found = pm.choose(SCENARIOS, OTHERS, trees=60, engine="r", seed=7)
    columns = [found.all_votes, found.verdicts["posterior_probability"], np.full(20, found.prior_error)]
    np.testing.assert_allclose(np.column_stack(columns), plain_r("choice"), rtol=1e-12)


@pytest.mark.r("abcrf")
def test_forests_are_plain_regabcrf(plain_r):
    job = {"method": "forest", "trees": 60, "engine": "r", "seed": 7}
    found = pm.estimate(TABLE, TARGET, **job).to_frame()
    np.testing.assert_allclose(found.loc["p1", ["median", "lower", "upper", "mean"]], plain_r("forest"), rtol=1e-10)
    left_out = pm.cross_validate(
        oracle_table(frame=abc_oracle("table.csv")[:600], parameters=["p1"]), validations=20, **job
    )
    found = np.hstack([left_out.median, left_out.lower, left_out.upper])
    np.testing.assert_allclose(found, plain_r("out_of_bag")[left_out.truth.index], rtol=1e-10)


@pytest.mark.r("abc")
def test_cross_validation_runs_one_r_a_worker(monkeypatch):
    started, stop = [], RProcesses.__exit__

    def count_and_stop(r, *exception):
        started.append(len(r._processes))
        stop(r, *exception)

    monkeypatch.setattr(RProcesses, "__exit__", count_and_stop)
    job = {"validations": 4, "tolerance": 0.01, "engine": "r"}
    one, two = (pm.cross_validate(TABLE, workers=workers, **job).median for workers in (1, 2))
    assert started == [1, 2] and one.equals(two)


@pytest.mark.r("abcrf")
def test_rs_warnings_and_errors_become_pythons():
    with pytest.warns(pm.PymethisWarning, match="R: variables are collinear"):
        pm.choose(
            SCENARIOS[:300].assign(copy=SCENARIOS["s01"]), OTHERS.assign(copy=OTHERS["s01"]), trees=50, engine="r"
        )
    with RProcesses() as r:
        with pytest.raises(pm.PymethisError, match=r"R failed: .*statistics"):
            r.call("lda_scales")
        assert "R" in r.call("package_versions")


@pytest.mark.r("abcrf")
def test_ctrl_c_stops_r_and_leaves_nothing_behind(tmp_path):
    (tmp_path / "tmp").mkdir()
    table, observed = (ORACLE / f"abc/{name}.csv.gz" for name in ("scenarios", "scenario_targets"))
    command = [sys.executable, "-m", "pymethis", "choose", table, "--observed", observed, "--trees", "30000"]
    environment = os.environ | {"TMPDIR": str(tmp_path / "tmp")}
    with subprocess.Popen(
        [*command, "--engine", "r"], cwd=tmp_path, env=environment, stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:  # fmt: skip
        # The first R only reports its packages; wait until another has lasted for a while.
        seen, deadline = [], time.monotonic() + 60
        while time.monotonic() < deadline and not (len(seen) > 15 and seen[-15] == seen[-1] != b""):
            seen.append(subprocess.run(["pgrep", "-P", str(process.pid)], capture_output=True).stdout)
            time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.communicate(timeout=20)[1] and process.returncode == 130
    with pytest.raises(ProcessLookupError):
        os.kill(int(seen[-1]), 0)
    assert [path.name for path in tmp_path.rglob("*")] == ["tmp"]


@pytest.mark.parametrize(
    ("installed", "command"),
    [({}, "conda install -c conda-forge"), ({"R": "4", "abcrf": "2"}, 'install.packages..abc".')],
)
def test_a_missing_r_or_package_gives_the_command_and_auto_does_without(monkeypatch, installed, command):
    monkeypatch.setattr(engines, "r_versions", lambda: installed)
    with pytest.raises(pm.PymethisError, match=command):
        pm.estimate(TABLE, TARGET, engine="r")
    assert pm.estimate(TABLE, TARGET, method="rejection").engine == "builtin"
    assert engines.resolve_engine("auto", "abcrf") == ("r" if installed else "builtin")


@pytest.mark.r
def test_r_opens_a_table(table, tmp_path):
    table.write(tmp_path / "table.arrow")
    script = ROOT / "tests/r/read_table.R"
    found = json.loads(run_r("Rscript", script, ROOT / "r_bridge/R", tmp_path / "table.arrow"))
    assert found["scenarios"] == list(table.scenarios)
    assert found["f3"] == pytest.approx(table.frame["f3"].mean())
    assert found["observed"] == pytest.approx(table.provenance.observed["f3"])


@pytest.mark.r("abcrf")
def test_the_r_package_passes_its_check(tmp_path):
    run_r("R", "CMD", "build", ROOT / "r_bridge", cwd=tmp_path)
    log = run_r("R", "CMD", "check", "--no-manual", *tmp_path.glob("*.tar.gz"), cwd=tmp_path)
    assert "Status: OK" in log, log


@pytest.mark.r("abcrf")
def test_neither_a_workspace_nor_a_profile_changes_the_answer(tmp_path, monkeypatch):
    def votes():
        return pm.choose(SCENARIOS, OTHERS, trees=50, engine="r", seed=7).all_votes

    expected, meddling = votes(), """RNGkind("L'Ecuyer-CMRG"); set.seed(5); sweep <- function(s, n) 0\n"""
    monkeypatch.chdir(tmp_path)
    run_r("Rscript", "-e", meddling + "save.image()")
    (tmp_path / ".Rprofile").write_text('stop("the folder\'s profile ran")\n')
    assert votes().equals(expected)
    (tmp_path / "own_profile").write_text(meddling)
    monkeypatch.setenv("R_PROFILE_USER", str(tmp_path / "own_profile"))
    assert votes().equals(expected)


def test_a_statistic_that_is_constant_within_scenarios_still_counts(engine):
    random, is_b = np.random.default_rng(1), np.arange(200) % 2
    frame = pd.DataFrame({"x": random.normal(size=200), "y": random.normal(size=200), "flag": 0.1 + 0.2 * is_b})
    table = pm.read_table(frame.assign(scenario=np.where(is_b, "b", "a")), statistics=["x", "y", "flag"])
    choice = pm.choose(table, {"x": 0, "y": 0, "flag": 0.3}, trees=100, engine=engine)
    assert (choice.best, choice.prior_error, list(choice.importance.sort_index().index)) == (
        "b",
        0,
        ["LD1", "flag", "x", "y"],
    )


@pytest.mark.r("abc")
@pytest.mark.parametrize("method", ["neuralnet", "rejection"])
def test_r_users_get_pythons_posterior(table, method, tmp_path):
    table.write(tmp_path / "t.arrow")
    run_r("R", "CMD", "INSTALL", f"--library={tmp_path}", ROOT / "r_bridge")
    script = f""".libPaths("."); library(pymethis)
        posterior <- estimate_parameters(read_reference_table("t.arrow"), "pulse", method = "{method}")
        write.csv(summary(posterior), "summary.csv"); print(posterior)"""
    (tmp_path / "estimate.R").write_text(script)
    assert len(run_r("Rscript", "estimate.R", cwd=tmp_path).splitlines()) == 5
    expected = pm.estimate(table, scenario="pulse", method=method, engine="r").to_frame().drop(columns="mode")
    np.testing.assert_allclose(pd.read_csv(tmp_path / "summary.csv", index_col=0), expected, rtol=1e-9)
