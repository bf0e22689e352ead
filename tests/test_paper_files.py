"""The figures and tables of a results folder: they agree with results.json, and are replaced like its other files."""

import json
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from helpers import RELEASE, ROOT, run_r

import pymethis as pm
from pymethis.interpretation.diagnosis import Diagnosis
from pymethis.io.outputs import job_outputs
from pymethis.report import paper_files
from pymethis.report.page import REPORT_FILES, save_results

pytestmark = pytest.mark.filterwarnings("ignore::pymethis.PymethisWarning")


@pytest.fixture(scope="module")
def results(tmp_path_factory, save_pdf):
    folder = tmp_path_factory.mktemp("paper")
    for name in ("study.toml", "small.vcf", "populations.tsv"):
        shutil.copy(RELEASE / name, folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(paper_files, "_save_pdf", save_pdf)
        return pm.run(folder / "study.toml", out=folder / "out")


@pytest.fixture
def out(results):
    return results.study.folder / "out"


def listed(folder):
    return {path.relative_to(folder).as_posix() for path in folder.glob("[!.]*/*")}


def test_each_figure_of_the_report_is_saved_with_real_text(out):
    figures = sorted(out.glob("figures/*.svg"))
    assert len(figures) == (out / "report.html").read_text().count("<figure>")
    assert "Afr" in " ".join(ElementTree.parse(out / "figures/history.svg").getroot().itertext())
    for figure in figures:
        pdf = figure.with_suffix(".pdf").read_bytes()
        assert b"/FontFile2" in pdf and b"/Type3" not in pdf


def test_the_tables_agree_with_the_json(results, out):
    saved = json.loads((out / "results.json").read_text())

    def table(name, **options):
        return pd.read_csv(out / f"tables/{name}.tsv", sep="\t", float_precision="round_trip", **options)

    assert table("scenarios", index_col="scenario")["votes"].to_dict() == saved["choice"]["votes"]
    assert table("parameters", index_col="parameter").drop(columns="meaning").to_dict("index") == saved["posterior"]
    assert table("derived", index_col="quantity").to_dict("index") == saved["derived"]
    assert table("history").to_dict("records") == saved["history"]
    np.testing.assert_allclose(table("people")["ancestry.Afr"], pd.DataFrame(saved["people"])["ancestry.Afr"])
    draws = table("posterior_draws")
    for name, found in saved["posterior"].items():
        assert np.average(draws[name], weights=draws["weight"]) == pytest.approx(found["mean"])


def test_a_model_that_does_not_fit_leaves_no_estimates_and_the_users_files_stay(results, out, tmp_path):
    def save(own):
        with job_outputs(tmp_path, (*REPORT_FILES, "history.yaml"), {}, overwrite=True) as outputs:
            save_results(own, outputs)

    shutil.copytree(out, tmp_path, dirs_exist_ok=True)
    (tmp_path / "figures/mine.pdf").write_text("mine")
    save(replace(results, diagnosis=Diagnosis("unknown", "It is odd.", "Look.")))
    left = listed(tmp_path)
    assert {"figures/mine.pdf", "figures/fit.svg", "tables/people.tsv"} <= left
    assert not [name for name in left if "history" in name or "posterior" in name or "parameters" in name]


def test_a_users_own_figure_or_linked_folder_is_refused_before_any_work(results, tmp_path):
    (tmp_path / "figures").mkdir()
    (tmp_path / "figures/history.pdf").write_text("mine")
    with pytest.raises(pm.PymethisError, match=r"history\.pdf exists, and this job did not write it"):
        pm.run(results.study, out=tmp_path)
    (tmp_path / "tables").symlink_to(tmp_path / "figures")
    with pytest.raises(pm.PymethisError, match="tables is not a plain folder"):
        pm.run(results.study, out=tmp_path, overwrite=True)
    assert (tmp_path / "figures/history.pdf").read_text() == "mine" and not list(tmp_path.glob("*.arrow*"))


def test_a_folder_that_was_copied_without_its_hidden_files_is_still_ours(results, out, tmp_path):
    shutil.copytree(out, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
    pm.run(results.study, out=tmp_path)
    assert listed(tmp_path) == {name for name in listed(out) if not name.endswith(".pdf")}


@pytest.mark.r
def test_r_reads_the_folder_and_draws_it(results, out, tmp_path):
    run_r("R", "CMD", "INSTALL", f"--library={tmp_path}", ROOT / "r_bridge")
    shutil.copytree(out, tmp_path / "out")
    script = """.libPaths("."); library(pymethis)
        found <- read_results("out"); table <- read_reference_table("out/reference.arrow")
        plot_history(found); plot_posterior(found); plot_people(found)
        sets <- lapply(c(paper = "paper", all = "all", Fst = "Fst.*"), function(set) select_statistics(table, set))
        cited <- format(citation("pymethis"))
        cat(jsonlite::toJSON(c(found[c("parameters", "history")], sets, cited = cited), digits = NA))"""
    (tmp_path / "page.R").write_text(script)
    found = json.loads(run_r("Rscript", "page.R", cwd=tmp_path))
    np.testing.assert_allclose([row["upper"] for row in found["parameters"]], results.posterior.to_frame()["upper"])
    np.testing.assert_allclose([row["mean"] for row in found["history"]], results.history.bands["mean"])
    assert found["paper"] == results.table.statistics_in("paper") and found["all"] == list(results.table.statistics)
    assert found["Fst"] == ["Fst.s1.adm", "Fst.s2.adm", "Fst.s1.s2"]
    assert "????" not in str(found) and (tmp_path / "Rplots.pdf").stat().st_size > 5000
