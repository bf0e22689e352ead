"""The flexible model, structure and unsampled sources, on samples from another simulator; and the check's teeth."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from other_simulator import Seen, World, random_pedigree
from scipy import stats

import pymethis as pm
from pymethis.interpretation.flexible import flexible_scenario, truth_of
from pymethis.model.derived import derived_quantities
from pymethis.model.places import as_places

pytestmark = pytest.mark.filterwarnings("ignore::pymethis.PymethisWarning")


@given(st.integers(0, 10_000), st.integers(2, 5), st.booleans())
def test_every_draw_is_a_history_that_ends_at_its_ancestry(seed, sources, by_sex):
    names = list("ABCDE"[:sources])
    scenario = pm.Scenario(
        name="any", generations=[1, 40], size=300, sources=names, arrivals=pm.Arrivals(by_sex=by_sex)
    )
    draws = scenario.draw(20, seed=seed)
    histories = scenario.histories(draws)
    by_sex = histories.by_sex()
    assert (by_sex.sum(axis=3) < 1 + 1e-9).all() and np.allclose(by_sex[:, :, 0].sum(axis=2), 1)
    for number, name in enumerate(names[:-1]):
        np.testing.assert_allclose(histories.ancestry()[:, -1, number], draws[f"{name}.ancestry"], atol=1e-6)
    np.testing.assert_allclose(histories.arrivals().sum(axis=1), histories.ancestry()[:, -1], atol=1e-6)


def test_a_flow_with_no_trend_has_a_constant_rate_and_the_statements_say_so():
    scenario = flexible_scenario(["A", "B"], {"generations": 20})
    values = dict.fromkeys(scenario.parameters(), 0.0) | {"size.people": 500, "A.ancestry": 0.6, "A.flow_start": 1}
    draws = pd.DataFrame([values, values | {"A.flow": 0.5}, values | {"B.pulse": 0.5, "B.pulse_time": 0.4}])
    contributions = scenario.histories(draws).contributions
    np.testing.assert_allclose(contributions[1, 1:, 0], 1 - 0.7 ** (1 / 20))
    assert np.flatnonzero(contributions[2, :, 1]).tolist() == [0, 12] and contributions[2, 12, 1] == pytest.approx(0.2)
    found = truth_of(scenario, draws)[["more than one pulse", "still going on"]]
    assert found.to_numpy().tolist() == [[False, False], [True, True], [True, False]]


@given(st.integers(0, 1000), st.floats(0.05, 0.5))
def test_places_average_to_the_history_and_differ_as_much_as_asked(seed, structure):
    fields = {"founding": {"A": 0.4}, "contributions": {"B": pm.Constant(share=0.05)}, "structure": structure}
    history = pm.Scenario(name="towns", generations=6, size=300, sources=["A", "B"], **fields).histories({})[0]
    pool, mean = as_places(history, np.random.default_rng(seed)), history.ancestry()[-1, 0]
    shares = np.array([own.ancestry()[-1, 0] for own in pool.histories])
    assert pool.weights @ shares == pytest.approx(mean, abs=0.02)
    if pool.weights.max() < 0.6:  # with one place far the largest, the others cannot always differ enough
        assert np.sqrt(pool.weights @ (shares - mean) ** 2 / (mean * (1 - mean))) == pytest.approx(structure, rel=0.1)


def test_the_derived_spread_is_that_of_simulated_people():
    fields = {"founding": {"A": 0.7}, "contributions": {"B": pm.Constant(share=0.1)}}
    scenario = pm.Scenario(name="flow", generations=5, size=20_000, sources=["A", "B"], **fields)
    tracts = pm.simulate_tracts(scenario, people=3000, chromosomes={str(n): 100 for n in range(60)}, seed=1)
    found = pm.summarize(pm.TractData.of(tracts))["tracts.share.s1.sd"]
    assert found == pytest.approx(derived_quantities(scenario.histories({}), "AB")["spread"][0], rel=0.05)


def three_ways(world, shares, size=5000, generations=6, people=45):
    parents, times = random_pedigree(world.random, people, generations, size)
    return Seen(world.descend(parents, times, people, world.random.choice(3, parents.shape, p=shares)))


def study_of(folder, world, admixed, text="", data=""):
    """A study that has panels of A and B alone."""
    panels = world.panels(20)
    world.write(folder, {"A": panels["A"], "B": panels["B"], "M": admixed})
    keys = 'genotypes = "data.vcf"\npopulations = "pops.tsv"\nadmixed = "M"\nsources = ["A", "B"]\nrate = 1e-8'
    (folder / "study.toml").write_text(f"dating = false\n{text}\n[data]\n{keys}\n{data}\n")
    return pm.read_study(folder / "study.toml")


@pytest.fixture
def world():
    return World(np.random.default_rng(1), sites=4000, chromosomes=8, sources=3)


def test_the_data_alone_give_a_history_with_its_unsampled_source(world, tmp_path, small_rounds):
    study = study_of(tmp_path, world, three_ways(world, [0.1, 0.55, 0.35]), "generations = [2, 20]")
    results = pm.run(study, out=tmp_path / "out", simulations=100)
    saved, page = json.loads((tmp_path / "out/results.json").read_text()), (tmp_path / "out/report.html").read_text()
    assert saved["verdict"] == "fits" and results.cohort.mean_ancestry()[0] > 0.2
    for name, truth in {"ancestry.A": 0.1, "ancestry.unsampled": 0.35, "age": 6}.items():
        assert saved["derived"][name]["lower"] < truth < saved["derived"][name]["upper"]
    assert saved["derived"]["ancestry.A"]["upper"] < 0.25 and saved["flexible"]["horizon"] >= 2
    assert all(words in page for words in ("a source that has no sample", "Plain statements"))
    people = pd.read_csv(tmp_path / "out/tables/people.tsv", sep="\t")
    assert (people["ancestry.A"].isna() == (people["population"] == "M")).all()
    assert results.history.to_demes().demes[-1].name == "M"


def test_scenarios_that_lack_a_source_get_no_history(world, tmp_path):
    scenario = "[scenarios.pulse]\ngenerations = 6\nsize = 1000"
    study = study_of(tmp_path, world, three_ways(world, [0.1, 0.55, 0.35]), scenario)
    results = pm.run(study, out=tmp_path / "out")
    assert (results.verdict, results.diagnosis.cause, results.table) == ("does not fit", "missing source", None)
    np.testing.assert_allclose(results.cohort.unsampled.ancestry, [0.1, 0.55, 0.35], atol=0.08)
    assert "A source is missing" in results.warnings[0] and "A source is missing" in repr(results)
    with pytest.raises(pm.PymethisError, match="which scenario pulse lacks"):
        pm.simulate_study(study, simulations=2)
    for key, sources in (('"C"', ("A", "B", "C")), ("false", ("A", "B"))):
        study.path.write_text(f"{study.text}unsampled = {key}\n")
        assert pm.simulate_study(study.path, simulations=2).scenario("pulse").sources == sources


def test_a_saved_sample_gives_the_unsampled_source_its_share(world, tmp_path):
    scenario = "[scenarios.pulse]\ngenerations = 6\nsize = 1000\nfounding = { A = 0.1, B = 0.55 }"
    study = study_of(tmp_path, world, three_ways(world, [0.1, 0.55, 0.35]), scenario, 'unsampled = "C"')
    sample = pm.sample_study(study)
    np.testing.assert_allclose(sample.locus_ancestry()[:, -45:].mean(axis=(1, 2)) / 2, [0.1, 0.55], atol=0.05)
    people = sample.people.query("group == 'M'")
    np.testing.assert_allclose(people.filter(like="ancestry.").mean(), [0.1, 0.55, 0.35], atol=0.05)


def test_those_richest_in_a_modelled_source_are_kept(world, tmp_path):
    groups = [three_ways(world, [0.3, 0.55, 0.15]), three_ways(world, [0.02, 0.03, 0.95], people=3)]
    ignoring = study_of(tmp_path, world, groups, data="max_kinship = 1\nunsampled = false")
    assert len(ignoring.read_data().names) == 45
    data = study_of(tmp_path, world, groups, data="max_kinship = 1").read_data()
    assert data.unsampled and len(data.names) == 48


@pytest.mark.parametrize("size", [60, 5000])
def test_drift_is_not_taken_for_a_source(world, tmp_path, size):
    admixed = three_ways(world, [0.3, 0.7, 0], size, generations=12)
    data = study_of(tmp_path, world, admixed, data="max_kinship = 1").read_data()
    assert data.unsampled is None
    with pytest.raises(pm.PymethisError, match="no trace of ancestry from beyond A and B"):
        data.with_unsampled("C")


@pytest.mark.slow
def test_two_towns_are_not_taken_for_steady_flow(world, tmp_path, small_rounds):
    towns = [Seen(world.pulse(25, 12, share)) for share in (0.3, 0.7)]
    scenarios = '[scenarios.pulse]\n[scenarios.flow]\ncontributions = { A = "constant", B = "constant" }'
    text = f"generations = [5, 20]\nsize = 500\n{scenarios}\n[inference]\nclassifier = 'forest'\ntrees = 50\n"
    study = study_of(tmp_path, world, towns, f"{text}estimation_simulations = 1000\nvalidations = 50")
    results = pm.run(study, out=tmp_path / "out", simulations=200)
    assert (results.verdict, results.diagnosis.cause) == ("does not fit", "structure")
    assert "several places" in (tmp_path / "out/report.html").read_text()


def test_the_check_is_calibrated_and_sees_a_broken_relation():
    random, mixing = np.random.default_rng(1), np.random.default_rng(2).standard_normal((3, 30))
    names = [f"x{number}" for number in range(30)]
    table = pm.read_table(pd.DataFrame(random.random((20, 30)), columns=names))

    def p_value(observed):
        simulated = random.standard_normal((199, 3)) @ mixing + random.normal(0, 0.3, (199, 30))
        return pm.PredictiveCheck(pd.DataFrame(simulated, columns=names), pd.Series(observed, names), table).p_value

    true = [p_value(random.standard_normal(3) @ mixing + random.normal(0, 0.3, 30)) for _ in range(100)]
    assert stats.kstest(true, "uniform").pvalue > 0.01
    # Each statistic lies within one standard deviation, and yet no simulation is like this.
    assert p_value(random.choice([-1, 1], 30) * np.linalg.norm(mixing, axis=0)) < 0.01
