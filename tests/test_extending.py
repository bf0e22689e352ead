"""Users' own statistics and estimators, and a kind of evidence that pymethis does not know."""

import json
import shutil
import sys
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pymethis as pm
from pymethis.evidence.designs import Design
from pymethis.evidence.losses import Losses
from pymethis.interpretation.predictive import resampled_statistics

pytestmark = [pytest.mark.usefixtures("in_tmp_path"), pytest.mark.filterwarnings("ignore::pymethis.PymethisWarning")]
MINE = 'def mine(sample):\n    return {"mine.dosage": sample.dosages("MIX").mean()}\n'


def mine(sample):
    return {"mine.dosage": sample.dosages("MIX").mean()}


def test_a_statistic_is_applied_alike_to_the_data_and_to_each_simulation(data, scenarios):
    table = pm.simulate(scenarios[1], like=data, simulations=12, seed=1, statistics=[mine], out="t.arrow")
    assert table.provenance.observed["mine.dosage"] == data.sample.dosages()[-10:].mean()
    for row in (0, 11):
        simulated = pm.simulate_dataset(scenarios[1], like=data, seed=1, row=row)
        assert table.frame["mine.dosage"][row] == simulated.sample.dosages()[-10:].mean()
    plain = pm.simulate(scenarios[1], like=data, simulations=12, seed=1).frame
    pd.testing.assert_frame_equal(table.frame.drop(columns="mine.dosage"), plain)
    assert [function.name for function in pm.read_table("t.arrow").provenance.user_statistics] == ["mine"]


@pytest.mark.parametrize("name", ["mine.dosage", "Fst.s1.s9", "tracts.profile.s1.b0", "my adm.props"])
def test_its_name_decides_nothing(name, data, scenarios):
    def named(sample):
        return {name: sample.dosages("MIX").mean()}

    table = pm.simulate(scenarios[1], like=data, simulations=100, seed=1, statistics=named, out="t.arrow")
    assert pm.read_table("t.arrow").declared[name].sets == ("default", "distances", "resampled", "user")
    for method in ("rejection", "forest"):
        assert name in pm.estimate("t.arrow", data, method=method, engine="builtin").statistics
    assert name not in pm.estimate(table, method="rejection", statistics="paper", engine="builtin").statistics
    assert resampled_statistics(table, pm.Cohort((data,)), 10, 1)[name].nunique() > 5


def test_a_statistic_may_declare_its_meaning_and_sets(data, scenarios):
    def pairs(sample):
        one, other = sample.dosages("MIX")[:2]
        return {
            pm.Statistic("apart", "the distance of two people", sets=["default", "mine"]): np.abs(one - other).sum()
        }

    table = pm.simulate(scenarios[1], like=data, simulations=50, seed=1, statistics=[pairs])
    assert table.declared["apart"].meaning == "the distance of two people"
    assert pm.estimate(table, method="rejection", statistics="mine", engine="builtin").statistics == ("apart",)
    assert resampled_statistics(table, pm.Cohort((data,)), 5, 1)["apart"].nunique() == 1


def test_missing_calls_are_masked(data):
    dosages = data.sample.dosages()
    dosages[-1, :700] = -1
    gappy = replace(data, sample=pm.SnpSample.from_dosages(dosages, data.sample.sizes))
    assert pm.summarize(gappy, statistics=[mine])["mine.dosage"] == dosages[-10:][dosages[-10:] >= 0].mean()


def test_other_data_need_the_function_only_if_the_table_came_from_a_file(data, scenarios):
    table = pm.simulate(scenarios[1], like=data, simulations=60, seed=1, statistics=[mine], out="t.arrow")
    other, options = pm.simulate_dataset(scenarios[1], like=data, seed=2), {"method": "rejection", "engine": "builtin"}
    expected = pm.estimate(table, other, **options).to_frame()
    with pytest.raises(pm.PymethisError, match=r"lack mine\.dosage.*summarize"):
        pm.estimate("t.arrow", other, **options)
    found = pm.estimate("t.arrow", pm.summarize(other, statistics=[mine]), **options)
    pd.testing.assert_frame_equal(found.to_frame(), expected)
    assert "mine.dosage" in pm.check_posterior(table, found, data, simulations=20).observed


def test_resuming_and_shards_need_the_same_function(data, scenarios):
    def scaled(sample, by):
        return {"mine.dosage": by * sample.dosages("MIX").mean()}

    job = partial(pm.simulate, scenarios, like=data, seed=1, statistics=[partial(scaled, by=2)])
    whole = job(simulations=8).frame
    job(simulations=3, out="t.arrow")
    pd.testing.assert_frame_equal(job(simulations=8, out="t.arrow").frame, whole)
    shards = [job(simulations=8, shard=(number, 2)) for number in (1, 2)]
    pd.testing.assert_frame_equal(pm.merge_tables(shards).frame, whole)
    for other, message in (
        ([partial(scaled, by=3)], "another version of scaled"),
        ([mine], "version"),
        ([], "other s"),
    ):
        with pytest.raises(pm.PymethisError, match=message):
            job(simulations=9, out="t.arrow", statistics=other)
        with pytest.raises(pm.PymethisError, match="was made with"):
            pm.merge_tables([shards[0], job(simulations=8, shard=(2, 2), statistics=other)])


def test_a_cluster_gets_a_function_whose_module_only_the_client_has(data, scenarios, monkeypatch):
    distributed = pytest.importorskip("distributed")
    Path("lab").mkdir()
    Path("lab/lab_statistics.py").write_text(
        f"{MINE}def twice(sample):\n    return {{'x': 2 * mine(sample)['mine.dosage']}}"
    )
    with (
        distributed.LocalCluster(n_workers=1, dashboard_address=None) as cluster,
        distributed.Client(cluster) as client,
    ):
        monkeypatch.syspath_prepend("lab")
        job = partial(pm.simulate, scenarios, like=data, simulations=4, seed=1)
        functions = [__import__("lab_statistics").twice, lambda sample: {"y": sample.dosages("Afr").var()}]
        pd.testing.assert_frame_equal(
            job(statistics=functions, scheduler=client).frame, job(statistics=functions).frame
        )
    del sys.modules["lab_statistics"]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda sample: 0.5, "returned 0.5. Return named numbers"),
        (lambda sample: {"x": [1, 2]}, r"returned \[1, 2\] for 'x'"),
        (lambda sample: {"x": "1"}, "Return named numbers"),
        (lambda sample: {"x": sample.dosages("ACB").mean()}, "no group 'ACB'"),
        (lambda sample: {"x": len(sample.tracts)}, "has no tracts. It has genotypes"),
        (lambda sample: {"f3": 1}, "already has a statistic called f3"),
        (lambda sample: {"Afr.founding": 1}, "already has a column called Afr.founding"),
        (lambda sample: {str(sample.dosages("MIX").sum()): 1}, "for some samples only"),
        ("paper", "takes functions of a sample"),
    ],
)
def test_a_faulty_statistic_is_explained(function, message, data, scenarios):
    with pytest.raises(pm.PymethisError, match=message):
        pm.simulate(scenarios, like=data, simulations=2, seed=1, statistics=[function])


def linear_gaussian(simulations):
    """Exact for a normal prior and normal noise."""
    design = np.column_stack([np.ones(len(simulations.statistics)), simulations.statistics])
    slopes = np.linalg.lstsq(design, simulations.parameters)[0]
    residuals = simulations.parameters - design @ slopes
    return lambda observed: np.append(1, observed) @ slopes + residuals


@pytest.fixture(scope="module")
def gaussian():
    random = np.random.default_rng(1)
    frame = pd.DataFrame({"mu": random.normal(size=20_000)})
    return pm.read_table(frame.assign(x=frame["mu"] + random.normal(size=20_000)), parameters={"mu": (-np.inf, np.inf)})


def test_an_estimator_gives_the_known_posterior_and_is_cross_validated(gaussian):
    posterior = pm.estimate(gaussian, {"x": 1.0}, method=linear_gaussian)
    expected = stats.norm(0.5, 0.5**0.5).ppf([0.5, 0.025, 0.975])
    np.testing.assert_allclose(posterior.to_frame().loc["mu"].iloc[:3], expected, atol=0.04)
    found = pm.compare(gaussian, method=[linear_gaussian, "rejection"], validations=400, engine="builtin").to_frame()
    assert list(found.index) == ["linear_gaussian", "rejection"] and posterior.method == "linear_gaussian"
    np.testing.assert_allclose(found[["error", "coverage"]], [[0.5, 0.95]] * 2, atol=0.08)


def test_cross_validation_hides_each_row_from_the_estimator(gaussian):
    def memory(simulations):
        def posterior(observed):
            return simulations.parameters[np.abs(simulations.statistics - observed).argmin()].repeat(2)

        return posterior

    few = pm.read_table(gaussian.frame[:200], parameters=["mu"])
    assert pm.cross_validate(few, method=memory, validations=200).to_frame()["error"].item() > 0.7


def test_draws_may_have_weights_and_never_leave_the_priors():
    frame = pd.DataFrame({"n": np.arange(50) % 10, "x": np.arange(50.0)})
    table = pm.read_table(frame, parameters={"n": (0, 9)})

    def estimate(answer):
        return pm.estimate(table, {"x": 3}, method=lambda simulations: lambda observed: answer)

    found = estimate(([1.2, 7.9, 30, np.nan], [1, 3, 1, 1]))
    assert found.samples["n"].tolist() == [1, 8] and found.to_frame()["mean"].item() == 6.25
    for answer, message in ((np.ones((5, 2)), r"shape \(5, 2\)"), ([40, 50], "within the priors"), (3, "shape")):
        with pytest.raises(pm.PymethisError, match=message):
            estimate(answer)


def test_a_study_names_its_functions_by_file(files, command):
    shutil.copytree(files, "study")
    Path("study/lab.py").write_text(
        f"{MINE}\ndef nearest(simulations):\n    column = simulations.statistic_names.index('mean.adm.props')\n"
        "    x = simulations.statistics[:, column]\n"
        "    return lambda observed: simulations.parameters[abs(x - observed[column]).argsort()[:30]]\n"
    )
    Path("study/study.toml").write_text(
        'statistics = ["lab.py:mine"]\nsimulations = 30\n[data]\ngenotypes = "small.vcf"\nadmixed = "MIX"\n'
        'populations = "populations.tsv"\nsources = ["A", "B"]\n[scenarios.x]\ngenerations = 5\nsize = 60\n'
        '[inference]\nmethod = "lab.py:nearest"\n'
    )
    assert not command("run", "study/study.toml", "--out", "out")[0]
    results = json.loads(Path("out/results.json").read_text())
    assert results["estimation"]["method"] == "nearest" and "mine.dosage" in results["estimation"]["statistics"]
    assert (
        "mine.dosage" in results["posterior_predictive"]["deviations"] and "study/lab.py" in results["repeat"]["sha256"]
    )
    arguments = ["estimate", "out/winner-x.arrow", "--observed", "study/study.toml", "--method", "study/lab.py:nearest"]
    assert f"{results['posterior']['A.founding']['median']:.4g}" in command(*arguments)[1]
    Path("study/lab.py").write_text(Path("study/lab.py").read_text().replace("mean()", "std()"))
    assert "another version of mine" in command("run", "study/study.toml", "--out", "out")[0]


@dataclass(frozen=True)
class Surnames(pm.Evidence, Design):
    """The source of each person's paternal line, which is its own design and its own simulator."""

    lines: np.ndarray
    names: tuple
    losses: Losses = field(default_factory=Losses)
    key, file, outline, checks, sex_system = "surnames", "register", "surnames", (), "XY"
    sources, admixed = ("Afr", "Eur"), "MIX"
    males = property(lambda self: np.zeros(len(self.names), bool))
    fingerprint = design_fingerprint = lambda self: str(len(self.names))
    record = person_table = lambda self: {}
    simulation_design = inheritance = without_people = lambda self, *_, **__: self

    def observed_sample(self):
        return self.lines

    def of_people(self, people):
        return replace(self, lines=self.lines[people])

    def sample(self, descent):
        rows = np.arange(len(self.names))
        while (rows >= 0).any():
            rows = np.where(rows < 0, rows, descent.pedigree.parents[rows, 1])
        return -1 - rows

    def summarize(self, lines=None, *, like_methis=False):
        return {pm.Statistic("European lines"): self.lines.mean()} if lines is None else [lines.mean()]


def test_a_new_kind_of_evidence_needs_no_change_elsewhere(data):
    scenario = pm.Scenario(name="x", generations=3, size=500, founding={"Afr": 0.5}, female_share={"Eur": 0.2})
    table = pm.simulate(scenario, like=(Surnames(np.arange(10) % 2, data.names), data), simulations=400, seed=1)
    assert table.provenance.observed["European lines"] == 0.5
    assert table.frame["European lines"].mean() == pytest.approx(0.8, abs=0.03)
