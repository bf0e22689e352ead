"""One cohort for `run` and `date`: read once, screened alike, and reported in one layout."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import vcf_text, write_populations

import pymethis as pm
from pymethis.io.formats.vcf import VcfFile

pytestmark = [pytest.mark.usefixtures("in_tmp_path"), pytest.mark.filterwarnings("ignore::pymethis.PymethisWarning")]
DATA = '[data]\ngenotypes = "x.vcf"\npopulations = "pops.tsv"\nadmixed = "MIX"\nsources = ["A", "B"]\n'
HISTORY = "[scenarios.x]\ngenerations = [3, 30]\nsize = 500\n[inference]\nmethod = 'rejection'\nvalidations = 5\n"
FLAGS = ["--populations", "pops.tsv", "--admixed", "MIX", "--sources", "A", "B", "--rate", "1e-8"]
GROUPS = {"populations": "pops.tsv", "admixed": "MIX", "sources": ["A", "B"], "rate": 1e-8}
SITES, PEOPLE = 500, 20


@pytest.fixture(scope="module")
def calls():
    """A pulse 12 generations ago. A0 is a twin of A1, MIX0 of MIX1, and MIX2 is mostly uncalled."""
    random, places, lengths = np.random.default_rng(1), np.arange(SITES) / 5, dict.fromkeys("123456", 100)
    pulse = pm.Scenario(name="x", generations=12, size=5000, founding={"A": 0.7, "B": 0.3})
    tracts = pm.simulate_tracts(pulse, people=PEOPLE, chromosomes=lengths, seed=1)
    origins = np.hstack([tracts.origins_at(name, places) for name in lengths])
    origins = np.vstack([np.repeat([0, 1], 2 * PEOPLE)[:, None].repeat(origins.shape[1], 1), origins])
    frequencies = random.beta(0.8, 0.8, (2, origins.shape[1]))
    alleles = random.random(origins.shape) < np.take_along_axis(frequencies, origins, 0)
    dosages = alleles[::2].astype(int) + alleles[1::2]
    dosages[[0, 2 * PEOPLE]] = dosages[[1, 2 * PEOPLE + 1]]
    dosages[2 * PEOPLE + 2, random.random(dosages.shape[1]) < 0.7] = -1
    return np.array(["0/0", "0/1", "1/1", "./."])[dosages.T]


def write(calls, study=""):
    populations = np.repeat(["A", "B", "MIX"], PEOPLE)
    names = [f"{population}{number % PEOPLE}" for number, population in enumerate(populations)]
    records = [(str(1 + n // SITES), 1 + n % SITES * 200_000, "A", "G", ".", row) for n, row in enumerate(calls)]
    Path("x.vcf").write_text(vcf_text(names, records))
    write_populations(Path("pops.tsv"), names, populations)
    Path("study.toml").write_text(study)


def results_in(folder):
    return json.loads(Path(folder, "results.json").read_text())


def test_one_study_gives_the_history_the_dates_and_the_people_from_one_pass(calls, command, monkeypatch):
    write(calls, f"simulations = 20\n{DATA}rate = 1e-8\n{HISTORY}[dating]\npulses = 'B'\nbootstrap = 20\n")
    passes, blocks = [], VcfFile.blocks
    monkeypatch.setattr(VcfFile, "blocks", lambda *given, **more: passes.append(1) or blocks(*given, **more))
    assert not command("run", "study.toml", "--out", "run", "--engine", "builtin")[0] and len(passes) == 1
    assert not command("date", "study.toml", "--out", "study")[0]
    assert not command("date", "x.vcf", *FLAGS, "--pulses", "B", "--bootstrap", 20, "--out", "flags")[0]
    run, study, flags = map(results_in, ("run", "study", "flags"))
    assert run["dating"] == study["dating"] == flags["dating"] and run["dating"]["pulses"] == flags["pulses"]
    assert run["dating"]["pulses"][1]["time"] == pytest.approx(12, rel=0.2) and "generations" in run["posterior"]
    assert (list(run), list(run["data"])) == (list(flags), list(flags["data"]))
    for results in (run, flags):
        people = pd.DataFrame(results["people"]).set_index("name")
        assert list(people.index[people["status"] != "used"].sort_values()) == ["A1", "MIX1", "MIX2"]
        assert list(people["dated"]) == list(people["status"] == "used") and len(people) == 3 * PEOPLE
        assert people.loc["MIX0", "ancestry.A"] == people.loc["MIX1", "ancestry.A"]
        assert people.query("population == 'MIX'")["ancestry.A"].mean() == pytest.approx(0.7, abs=0.05)
        assert [row["count"] for row in results["data"]["dropped"] if row["kind"] == "person"] in ([1, 2], [2, 1])
    page, dates_only = (Path(folder, "report.html").read_text() for folder in ("run", "flags"))
    assert all(f"<h2>{title}" in page for title in ("The people", "The history under x", "The dates of pulses"))
    assert "<h2>The people" in dates_only and "<h2>The history" not in dates_only
    assert len({Path(folder, "tracts.bed").read_text() for folder in ("run", "study", "flags")}) == 1


def test_those_whom_screening_drops_are_out_of_the_fit_but_still_painted(calls):
    write(calls)
    every_site = {"min_difference": 0, "max_r2": 1, **GROUPS}
    screened = pm.read_allele_counts("x.vcf", **every_site)
    excluded = pm.read_allele_counts("x.vcf", exclude=["A1", "MIX1", "MIX2"], max_kinship=1, **every_site)
    np.testing.assert_array_equal(screened.panels, excluded.panels)
    np.testing.assert_array_equal(screened.counts, excluded.counts)
    assert pm.date_pulses(screened, bootstrap=0).local_ancestry().tracts()["sample"].nunique() == PEOPLE


def test_haploids_are_not_dropped_for_lacking_diploid_calls(calls):
    sides = 2 * np.random.default_rng(1).integers(2, size=calls.shape)
    mixed, single = calls.copy(), np.strings.slice(calls, sides, sides + 1)
    mixed[:, -3:] = single[:, -3:]
    write(mixed)
    counts = pm.read_allele_counts("x.vcf", **GROUPS)
    assert counts.ploidies[-4:].tolist() == [2, 1, 1, 1] and "MIX1" not in counts.samples
    write(single)
    haploids = pm.read_allele_counts("x.vcf", **GROUPS)
    assert set(haploids.ploidies) == {1} and len(haploids.samples) == PEOPLE - 1


def test_flags_replace_a_studys_keys_and_the_command_repeats_the_result(calls, command):
    write(calls, f"{DATA}rate = 1e-8\n[dating]\npulses = 'B'\nbootstrap = 0\n")
    first = pm.date("study.toml", out="first")
    assert not command("date", "study.toml", "--rate", "2e-8", "--sources", "X=A", "B", "--out", "second")[0]
    second = results_in("second")
    assert second["pulses"][1]["time"] == pytest.approx(first.dating.to_frame()["time"][1] / 2, rel=0.05)
    assert not command(*shlex.split(second["repeat"]["command"])[1:])[0]
    assert results_in("repeated") == second and list(second["proportions"]) == ["X", "B"]
    assert "--admixed and --sources" in command("date", "x.vcf", "--out", "none")[0]


@pytest.mark.parametrize(
    ("top", "keys", "reason"),
    [("", "", "genetic map"), ("dating = false\n", "rate = 1e-8\n", None), ("", "rate = 1e-8\n", "comes again")],
)
def test_a_run_that_cannot_date_says_why_and_still_gives_the_history(top, keys, reason, calls):
    write(calls, f"{top}simulations = 20\n{DATA}{keys}{HISTORY}")
    lines = Path("x.vcf").read_text().splitlines(keepends=True)
    Path("x.vcf").write_text("".join([*lines[: -SITES * 2], *lines[-50:], *lines[-SITES * 2 : -50]]))
    assert pm.run("study.toml", out="out", engine="builtin").posterior and not Path("out/tracts.bed").exists()
    results = results_in("out")
    assert results["dating"] is None and (reason in results["why_undated"] if reason else not results["why_undated"])
    if reason:
        Path("study.toml").write_text(Path("study.toml").read_text() + "[dating]\n")
        with pytest.raises(pm.PymethisError, match=r"cannot be dated.*comes again"):
            pm.run("study.toml", out="out")


def test_source_drift_bounds_the_contrast(calls):
    noisy, random = calls.copy(), np.random.default_rng(2)
    swapped = random.random(len(calls)) < 0.1  # at these sites the panels are the wrong way round
    noisy[swapped, : 2 * PEOPLE] = np.roll(calls[swapped, : 2 * PEOPLE], PEOPLE, axis=1)
    write(noisy)
    free, bounded, none = (pm.read_allele_counts("x.vcf", source_drift=drift, **GROUPS) for drift in (None, 0.01, 0))
    contrasts = [pm.date_pulses(counts, bootstrap=0).contrast for counts in (free, bounded, none)]
    assert contrasts[0] < 0.87 and contrasts[1:] == pytest.approx([1 - 0.02 / bounded.closest_fst, 1], abs=0.01)


def test_a_study_may_estimate_by_forests(calls):
    write(calls, f"simulations = 20\n{DATA}{HISTORY.replace('rejection', 'forest')}")
    assert pm.run("study.toml", out="out", engine="builtin").posterior.method == "forest"
    assert "estimates each parameter apart" in Path("out/report.html").read_text()
