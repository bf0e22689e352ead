import html
import io
import json
import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from helpers import ROOT, SHARED_DATA, make_dosages, needs_shared_data, write_populations, write_vcf

import pymethis as pm

STUDY = """
seed = 3
catalog = "fortes-lima-2021"

[data]
genotypes = {genotypes}
populations = {populations}
admixed = "{admixed}"
sources = {{ Afr = "{first}", Eur = "{second}" }}

[inference]
trees = 60
validations = 4
"""


def write_study(folder, genotypes, admixed="MIX", first="A", second="B"):
    paths = {"genotypes": genotypes, "populations": genotypes.with_name("populations.tsv")}
    quoted = {name: json.dumps(str(path)) for name, path in paths.items()}
    (folder / "study.toml").write_text(STUDY.format(admixed=admixed, first=first, second=second, **quoted))
    return folder / "study.toml"


def check_results(folder):
    results = json.loads((folder / "results.json").read_text())
    choice = results["choice"]
    assert sum(choice["votes"].values()) == pytest.approx(1)
    assert choice["votes"][choice["best"]] == max(choice["votes"].values())
    assert 0 <= choice["posterior_probability"] <= 1 and 0 < choice["prior_error"] < 0.8
    assert len(results["posterior"]) >= 7
    assert all(0 <= row["lower"] <= row["median"] <= row["upper"] for row in results["posterior"].values())
    report = (folder / "report.html").read_text()
    assert report.count('<img src="data:image/svg+xml') == 8 and choice["best"] in report
    assert not re.search(r'src="(?!data:)|<link|<script', report)
    return results


@pytest.mark.slow
def test_the_example_runs_to_a_report(tmp_path, engine):
    """In a real process, as a user runs it."""
    program = [sys.executable, "-m", "pymethis"]
    subprocess.run([*program, "example", "acb"], cwd=tmp_path, check=True)
    with (tmp_path / "acb/study.toml").open("a") as study:
        study.write("[inference]\ntrees = 100\nvalidations = 4\n")
    arguments = ["run", "acb/study.toml", "--out", "out", "--simulations", "50", "--engine", engine]
    done = subprocess.run([*program, *arguments], cwd=tmp_path, check=True, capture_output=True, text=True)
    results = check_results(tmp_path / "out")
    assert results["choice"]["engine"] == results["estimation"]["engine"] == engine
    assert results["estimation"]["simulations"] == 500
    assert results["observed"]["mean.adm.props"] == pytest.approx(0.88, abs=0.02)
    assert "report.html" in done.stdout and re.findall("Warning: (.*)", done.stderr) == results["warnings"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["acb", "out"]


@needs_shared_data
@pytest.mark.parametrize("admixed", ["ACB", "ASW"])
@pytest.mark.parametrize("genotypes", ["kg3_random/kg3_random.vcf.gz", "kg3_combined/pruned.bed"])
@pytest.mark.slow
def test_real_data_run_to_a_report(tmp_path, genotypes, admixed):
    study = write_study(tmp_path, SHARED_DATA / genotypes, admixed, "YRI", "GBR")
    study.write_text(study.read_text().replace("[data]", "[data]\nkeep_outliers = true"))  # as in the known shares
    pm.run(study, out=tmp_path, simulations=60, engine="builtin")
    share = check_results(tmp_path)["observed"]["mean.adm.props"]
    assert share == pytest.approx({"ACB": 0.88, "ASW": 0.763}[admixed], abs=0.02)


QUICK = "[inference]\ntrees = 60\nvalidations = 3\n"


def run_study(folder, text, simulations=40):
    (folder / "study.toml").write_text(text + QUICK)
    pm.run(folder / "study.toml", out=folder / "out", simulations=simulations, engine="builtin")
    return json.loads((folder / "out/results.json").read_text()), (folder / "out/report.html").read_text()


@needs_shared_data
def test_the_cattle_example_runs_alike_from_both_formats(tmp_path):
    study = re.search(r"```toml\n(.*?)```", (ROOT / "docs/microsatellites.md").read_text(), re.DOTALL)[1]
    found = []
    for name in ("cattle.gen", "cattle.str"):
        (tmp_path / name).mkdir()
        shutil.copy(SHARED_DATA / "cattle_microsat" / name, tmp_path / name)
        results, report = run_study(tmp_path / name, study.replace("cattle.gen", name))
        assert "30 microsatellites" in report and "stepwise mutation" in report
        found.append([results[key] for key in ("choice", "posterior", "observed")])
    assert found[0] == found[1] and found[0][2]["mean.adm.props"] == pytest.approx(0.55, abs=0.03)


@needs_shared_data
@pytest.mark.slow
def test_mozabites_run_to_a_report(tmp_path):
    study = write_study(
        tmp_path, SHARED_DATA / "mozabite_100k/mozabite_100k.vcf.gz", "Mozabite", "Yoruba", "Palestinian"
    )
    pm.run(study, out=tmp_path, simulations=40, engine="builtin")
    results = check_results(tmp_path)
    assert results["observed"]["mean.adm.props"] == pytest.approx(0.2, abs=0.04)
    assert any("linked" in loss["reason"] for loss in results["data"]["dropped"])


@needs_shared_data
@pytest.mark.slow
def test_three_sources_run_to_a_report_even_under_scenarios_that_cannot_fit(tmp_path):
    genotypes = json.dumps(str(SHARED_DATA / "kg3_exome/kg3_exome.bed"))
    data = f'[data]\ngenotypes = {genotypes}\nadmixed = "MXL"\nsources = {{ Eur = "IBS", Nat = "PEL", Afr = "YRI" }}\n'
    scenarios = '[scenarios.a]\n[scenarios.b]\ncontributions.Eur = "decreasing"\n'
    results, report = run_study(tmp_path, "generations = 17\nsize = 1000\n" + data + scenarios, 100)
    assert results["observed"]["mean.adm.props.s3"] == pytest.approx(0.037, abs=0.02)  # as called in tracts
    assert {row["source"] for row in results["history"]} == {"Eur", "Nat", "Afr", "MXL"}
    assert "No simulation" in report and max(map(abs, results["misfit_given_ancestry"].values())) < 1000


@pytest.mark.slow
def test_a_study_may_give_its_reservoir_and_a_history_and_be_previewed_and_sampled(command, files, data, tmp_path):
    pd.DataFrame(data.sample.frequencies()[:2].T, columns=["x", "y"]).to_csv(tmp_path / "f.csv", index=False)
    (tmp_path / "h.tsv").write_text("generation size Afr Eur\n0 50 0.6 0.4\n1 60 0 0.1\n")
    text = write_study(tmp_path, files / "small.vcf").read_text().split("[inference]")[0].replace("catalog", "#")
    text += '[reservoir]\nfile = "f.csv"\nsources = { Afr = "x", Eur = "y" }\n[scenarios.given]\ntable = "h.tsv"\n'
    results, report = run_study(tmp_path, text + "[scenarios.free]\ngenerations = [2, 9]\nsize = 80\n")
    assert set(results["choice"]["votes"]) == {"given", "free"} and "from f.csv" in report
    study = tmp_path / "study.toml"
    assert not command("preview", study, "--out", tmp_path / "p.pdf")[0] and (tmp_path / "p.pdf").stat().st_size
    assert "several scenarios" in command("sample", study, "--out", tmp_path / "s")[0]
    assert not command("sample", study, "--out", tmp_path / "s", "--scenario", "free", "--row", 7)[0]
    row = pm.read_table(tmp_path / "out/reference.arrow").rows("free").iloc[7]
    assert pd.read_csv(tmp_path / "s/parameters.tsv", sep="\t")["generations"][0] == row["generations"]


@pytest.mark.slow
def test_results_do_not_depend_on_the_workers(command, files, tmp_path):
    study = write_study(tmp_path, files / "small.vcf")
    for workers in "13":
        command(
            "run",
            study,
            "--out",
            tmp_path / workers,
            "--simulations",
            20,
            "--workers",
            workers,
            "--engine",
            "builtin",
        )
    for name in ("results.json", "report.html"):
        assert (tmp_path / "1" / name).read_text() == (tmp_path / "3" / name).read_text()


def test_simulate_counts_rows_per_scenario_and_records_the_study(command, files, tmp_path):
    study = write_study(tmp_path, files / "small.vcf")
    assert not command("simulate", study, "--out", tmp_path / "new/t.arrow", "--simulations", 4)[0]
    table = pm.read_table(tmp_path / "new/t.arrow")
    assert (len(table), table.provenance.study) == (36, study.read_text())


def test_stats_prints_a_header_and_a_row(command, files, data):
    flags = [
        "--populations",
        files / "populations.tsv",
        "--admixed",
        "MIX",
        "--sources",
        "A",
        "B",
        "--like-methis",
    ]
    printed = pd.read_csv(io.StringIO(command("stats", files / "small.vcf", *flags)[1]), sep="\t")
    pd.testing.assert_series_equal(printed.squeeze(), pm.summarize(data, like_methis=True), check_names=False)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("catalog", "catalogue", "study.toml: unknown key 'catalogue'. Did you mean 'catalog'"),
        ("admixed", "admixd", "data: unknown key 'admixd'. Did you mean 'admixed'"),
        ('admixed = "MIX"', "", "data: admixed is missing"),
        ("lima-2021", "lima-2020", "Did you mean 'fortes-lima-2021'"),
        ('"MIX"', '"MIXX"', "no population 'MIXX'. Did you mean 'MIX'"),
        ('"MIX"', "MIX", "not valid TOML.*line 8"),
        ("small.vcf", "smal.vcf", "smal.vcf does not exist"),
        ("populations.tsv", "pops.tsv", "pops.tsv does not exist"),
        (
            "[inference]",
            f"exclude = {[f'mix{n}' for n in range(23, 32)]}\n[inference]",
            "Too few people in MIX: 1",
        ),
        (', Eur = "B"', "", "two sources or more"),
        ("seed = 3", "seed = 3\nsize = 20", "too few to hold the sample"),
        ("seed = 3", "seed = 1.5", "seed: input should be a valid integer"),
        ("seed = 3", "simulations = 3", "at least 10 simulations"),
        ("seed = 3", "simulations = 100000000", "simulations must be from 1 to"),
        ("trees = 60", "tolerance = 0.00001", "Simulate more, or raise the tolerance"),
        ("trees = 60", 'statistics = ["f4"]', "Unknown statistic 'f4'"),
        ("[inference]", "[scenarios.x]\nsize = 99\n[inference]", r"\[scenarios.x\], generations is missing"),
    ],
)
def test_a_mistake_gives_one_message_before_any_simulation(command, files, tmp_path, old, new, message):
    study = write_study(tmp_path, files / "small.vcf")
    study.write_text(study.read_text().replace(old, new))
    error, _ = command("run", study, "--out", tmp_path / "out")
    assert re.match(f"Error: .*{message}", error) and "\n" not in error
    assert not (tmp_path / "out").exists()


def test_the_example_never_replaces_an_edited_study(tmp_path):
    pm.write_example(tmp_path).write_text("mine")
    with pytest.raises(pm.PymethisError, match="differs"):
        pm.write_example(tmp_path)
    assert (tmp_path / "study.toml").read_text() == "mine"


@pytest.mark.parametrize("founding", ["[0, 1]", "0.5"])
def test_one_scenario_with_awkward_names_runs_and_its_text_stays_text(tmp_path, founding):
    name = "<b>$\\x{$ [/red] ../up"
    people = ["=1+1", *(f"p{n}" for n in range(18))]
    write_vcf(tmp_path / "x.vcf", people, make_dosages((7, 6, 6), 500))
    write_populations(tmp_path / "populations.tsv", people, ["Z"] + ["A"] * 6 + ["B"] * 6 + [name] * 6)
    source = json.dumps(name + "!")
    (tmp_path / "study.toml").write_text(
        f"""
        inference = {{ validations = 3 }}
        [data]
        genotypes = "x.vcf"
        populations = "populations.tsv"
        admixed = {json.dumps(name)}
        sources = {{ {source} = "A", B = "B" }}
        [scenarios.{json.dumps(name)}]
        generations = 3
        size = 50
        founding.{source} = {founding}
        """
    )
    results = pm.run(tmp_path / "study.toml", out=tmp_path / "out", simulations=30, engine="builtin")
    assert results.choice is None and (results.posterior is None) == (founding == "0.5")
    report = (tmp_path / "out/report.html").read_text()
    assert "<b>" not in report and html.escape(name) in report
    assert "\t'=1+1\t" in (tmp_path / "out/dropped.tsv").read_text()
    assert not list(tmp_path.glob("*.arrow"))


def test_the_api_is_whole_and_starts_light():
    assert all(getattr(pm, name) for name in pm.__all__) and callable(pm.simulate)
    probe = "import sys, pymethis.cli.main; print({'numpy', 'pandas', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True).strip() == "set()"
