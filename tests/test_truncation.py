"""Simulating only near the data: the same rows and the same answers as the whole prior, and no way to be misled."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, run_r
from scipy import stats

import pymethis as pm
from pymethis.inference.stability import posterior_change
from pymethis.model.derived import derived_quantities

pytestmark = pytest.mark.filterwarnings("ignore::pymethis.PymethisWarning")
STUDY = """
size = 200
generations = 4
[data]
genotypes = "{files}/small.vcf"
populations = "{files}/populations.tsv"
admixed = "MIX"
sources = {{ Afr = "A", Eur = "B" }}
linked = false
assume_admixed = true
[scenarios.wide]
[scenarios.narrow]
founding = {{ Afr = [0.25, 0.75] }}
[scenarios.hopeless]
founding = {{ Afr = [0, 0.02] }}
[inference]
trees = 100
estimation_simulations = 2000
validations = 300
"""


@pytest.fixture(scope="module")
def results(files, tmp_path_factory, small_rounds):
    (study := tmp_path_factory.mktemp("truncated") / "study.toml").write_text(STUDY.format(files=files))
    return pm.run(study, out=study.parent / "results", simulations=700)


@pytest.fixture(scope="module")
def whole(results):
    return pm.simulate_study(results.study, simulations=2000)


def test_the_table_is_exactly_the_whole_one_within_its_bounds(results, whole):
    table = pm.read_table(results.study.folder / "results/reference.arrow")
    assert table.truncation.draws > 2000 and abs(len(table) - 2100) < 3
    for name in table.scenarios:
        rows, scenario = whole.rows(name), whole.scenario(name)
        derived = derived_quantities(scenario.histories(rows), scenario.sources)
        is_within = np.all(
            [(low <= derived[key]) & (derived[key] <= high) for key, (low, high) in table.truncation.bounds.items()],
            axis=0,
        )
        pd.testing.assert_frame_equal(table.rows(name)[: is_within.sum()], rows[is_within].reset_index(drop=True))


def test_scenarios_keep_their_exact_probabilities(results):
    """Both hold the data's ancestry, and one spreads its prior over half the range, so it is twice as probable."""
    found = pm.postpr(results.table, method="rejection", tolerance=0.25).probabilities
    assert found["narrow"] == pytest.approx(2 / 3, abs=0.05) and results.choice.votes["hopeless"] == 0
    assert pm.choose(results.table, method="deep", layers=[16]).votes["narrow"] == pytest.approx(2 / 3, abs=0.08)


def test_the_posterior_is_that_of_the_whole_prior(results, whole):
    # The mean ancestry says nearly all that there is to say, and a regression on it alone has little noise.
    full, near = (
        pm.estimate(own, scenario=results.best, method="loclinear", statistics="mean.adm.props")
        for own in (whole, results.table)
    )
    for other in (near, results.posterior):  # the posterior's standard deviation is 0.035
        np.testing.assert_allclose(other.to_frame().iloc[0, :3], full.to_frame().iloc[0, :3], atol=0.025)
    assert np.ptp(results.posterior.prior["Afr.founding"]) == pytest.approx(
        np.ptp(full.prior["Afr.founding"]), abs=0.01
    )
    found = results.validation.to_frame().loc["Afr.founding"]
    assert found["error"] == pytest.approx(found["squared_error"] / full.prior["Afr.founding"].var(), rel=0.1)


def test_other_data_are_refused_and_the_table_is_not_extended(results, whole, tmp_path):
    with pytest.raises(pm.PymethisError, match="cannot judge other data"):
        pm.postpr(results.table, whole.frame[:1])
    assert pm.postpr(results.table, results.cohort, method="rejection").best == "narrow"
    results.table.write(tmp_path / "copy.arrow")
    with pytest.raises(pm.PymethisError, match="truncated priors"):
        pm.simulate_study(results.study, simulations=10, out=tmp_path / "copy.arrow")


def test_a_second_run_simulates_no_row_again_and_says_what_it_did(results, monkeypatch):
    out = results.study.folder / "results"
    before = (out / "results.json").read_text()
    monkeypatch.setattr("pymethis.simulation.reference.RowMaker._here", lambda *_: pytest.fail("simulated again"))
    pm.run(results.study, out=out, simulations=700)
    assert (out / "results.json").read_text() == before
    assert json.loads(before)["choice"]["truncation"]["draws"] == results.table.truncation.draws
    assert all(words in (out / "report.html").read_text() for words in ("ruled out", "Calibration of the joint"))


def test_a_table_from_a_cluster_is_used_whole(results, whole, tmp_path):
    whole.write(tmp_path / "reference.arrow")
    inference = results.study.settings.inference.model_copy(update={"method": "rejection", "validations": 2})
    study = replace(results.study, settings=results.study.settings.model_copy(update={"inference": inference}))
    again = pm.run(study, out=tmp_path)
    assert len(again.table) == len(whole) and again.truncation is None and "--whole-prior" in again.repetition.command


@pytest.mark.r()
def test_r_says_that_a_table_is_truncated(results, tmp_path):
    script = f"""
        for (file in list.files("{ROOT}/r_bridge/R", full.names = TRUE)) source(file)
        table <- read_reference_table("{results.study.folder}/results/reference.arrow")
        print(table); print(levels(suppressWarnings(abcrf_data(table))$training$scenario))
    """
    (tmp_path / "read.R").write_text(script)
    printed = run_r("Rscript", "read.R", cwd=tmp_path)
    assert "near the data" in printed and '"wide"   "narrow"\n' in printed


def test_with_no_number_it_simulates_until_the_answer_is_stable(results, tmp_path):
    inference = results.study.settings.inference.model_copy(
        update={"method": "loclinear", "estimation_simulations": None}
    )
    settings = results.study.settings.model_copy(update={"inference": inference})
    found = pm.run(
        replace(results.study, settings=settings),
        out=shutil.copytree(results.study.folder / "results", tmp_path / "out"),
    )
    assert found.stability["choice"].simulations == len(found.table)
    assert found.stability["estimation"].simulations == found.posterior.simulations == 2000
    assert any("not yet stable" in text for text in found.warnings) != all(
        own.is_stable for own in found.stability.values()
    )
    assert "doubling them moved" in (tmp_path / "out/report.html").read_text()


def test_the_change_of_a_posterior_is_the_kolmogorov_distance(results):
    moved = replace(results.posterior, samples=results.posterior.samples + 0.01)
    expected = stats.ks_2samp(moved.samples.iloc[:, 0], results.posterior.samples.iloc[:, 0]).statistic
    assert posterior_change(results.posterior, moved) == pytest.approx(expected)
