"""Tracts down a pedigree, and pulses fitted to them."""

import json

import numpy as np
import pandas as pd
import plain
import pytest
from helpers import assert_mean_is, history

import pymethis as pm
from pymethis.evidence.tracts.tracts import inherit_tracts
from pymethis.hmm.fitting import climb
from pymethis.hmm.null_counts import history_of, simulate_counts
from pymethis.hmm.pulse_model import PulseModel
from pymethis.pedigree.ancestors import Pedigree, draw_pedigree


def pulses(founding, *later, size=10_000):
    """B founds with A at (time, share), and each later (source, time, share) replaces that share."""
    flows = {}
    for source, time, share in later:
        flows.setdefault(source, []).append(pm.Pulses(pulses=[pm.Pulse(time=time, share=share)]))
    sources = sorted({"A", "B", *flows})
    shares = dict.fromkeys(sources, 0) | {"A": 1 - founding[1], "B": founding[1]}
    return pm.Scenario(
        name="x", generations=founding[0], times="ago", size=size, founding=shares, contributions=flows, sources=sources
    )


def observe(scenario, seed, people=24, sites=2500, centimorgans=300):
    """Reads at unlinked sites, from sources whose frequencies are known through panels."""
    random, places = np.random.default_rng(seed), np.linspace(0, centimorgans, sites, endpoint=False)
    origins = pm.simulate_tracts(scenario, people=people, chromosomes={"1": centimorgans}, seed=seed).origins_at(
        "1", places
    )
    frequencies = random.random((len(scenario.sources), sites))
    alleles = random.random(origins.shape) < frequencies[origins, np.arange(sites)]
    depths = random.poisson(4, (sites, people))
    first = random.binomial(depths, 0.01 + 0.49 * (alleles[::2].astype(int) + alleles[1::2]).T)
    panels = {
        name: np.column_stack([x, 100 - x])
        for name, x in zip(scenario.sources, random.binomial(100, frequencies), strict=True)
    }
    return pm.AlleleCounts.of_chromosome(panels, np.dstack([first, depths - first]), centimorgans=places), origins


def test_tracts_tile_each_haplotype_and_hold_the_pedigrees_ancestry():
    pedigree = draw_pedigree(history(30, (0.5, 0.3, 0.2), [(0.1, 0, 0.1)] * 4), 6, seed=1)
    lengths = {str(number): 50.0 + number % 7 for number in range(1500)}
    tracts = inherit_tracts(pedigree, "abc", lengths, seed=1).to_frame()
    whole = tracts.groupby(["chromosome", "person", "haplotype"], observed=True)
    assert (tracts["start"] == whole["end"].shift(fill_value=0)).all() and (
        tracts["source"] != whole["source"].shift()
    ).all()
    assert (list(lengths.values()) == whole["end"].last().unstack([1, 2]).T).all(axis=None)
    share = (
        (tracts["end"] - tracts["start"]) * (tracts["source"] == "a") / tracts["chromosome"].map(lengths).astype(float)
    )
    assert_mean_is(
        share.groupby([tracts["chromosome"], tracts["person"]]).sum().unstack() / 2,
        plain.ancestry(pedigree.parents, 0)[:6],
    )


def test_siblings_share_half_their_tracts():
    """Two children of one first-generation hybrid and one migrant."""
    family = Pedigree(np.int32([[2, -1], [2, -1], [-1, -2]]), np.int32([2, 3]))
    tracts = inherit_tracts(family, "ab", dict.fromkeys(map(str, range(2000)), 100.0), seed=1)
    origins = np.array([tracts.origins_at(name, np.array([0, 30.0])) for name in tracts.lengths])
    assert_mean_is(origins[:, 0] == origins[:, 2], 0.5)
    assert_mean_is(origins[:, 0, 0] != origins[:, 0, 1], (1 - np.exp(-0.6)) / 2)  # Haldane's map function


@pytest.mark.parametrize(("times", "size"), [([12.4, 5], 10_000), ([60, 15], 100), ([900, 90], 2000)])
def test_a_pedigrees_switches_come_at_the_rates_of_the_smc_prime(times, size):
    model, counts = PulseModel((0, 1, 2), np.array([np.inf, *times]), np.array([0.5, 0.3, 0.2]), size), []
    past, scale = history_of(model, 3, 10)
    for seed in range(120):
        tracts = inherit_tracts(draw_pedigree(past, 10, seed=seed, related=True), "abc", {"1": 50}, seed, rate=scale)
        switches = (3 * tracts.origins[:-1] + tracts.origins[1:])[tracts.starts[1:] > 0]
        counts.append(np.bincount(switches, minlength=9) / 10)
    expected = (model.shares[:, None] * model.rates()).clip(0).ravel()
    np.testing.assert_allclose(np.mean(counts, axis=0), expected, rtol=0.1)


def test_the_search_follows_a_curved_valley_and_respects_its_box():
    def valley(point):
        return -(100 * (point[1] - point[0] ** 2) ** 2 + (1 - point[0]) ** 2)

    box = np.array([[-3.0, -3], [3, 3]])
    np.testing.assert_allclose(climb(valley, np.array([-1.2, 1]), box, 1e-8).point, 1, atol=0.01)
    box[1, 0] = 0.5
    np.testing.assert_allclose(climb(valley, np.array([-1.2, 1]), box, 1e-8).point, [0.5, 0.25], atol=0.001)


def test_one_pulse_is_dated_without_bias_and_its_intervals_cover():
    rows = pd.DataFrame(
        [
            pm.date_pulses(observe(pulses((30, 0.3)), seed, 16, 1500)[0], founder="A", bootstrap=60).to_frame().iloc[1]
            for seed in range(30)
        ]
    )
    assert_mean_is(rows[["time", "share"]], [30, 0.3], errors=3.5)
    assert ((rows["time_lower"] < 30) & (rows["time_upper"] > 30)).mean() >= 0.8
    assert (rows["time_upper"] - rows["time_lower"]).mean() == pytest.approx(3.92 * rows["time"].std(), rel=0.35)


def test_three_sources_find_the_last_to_come():
    dating = pm.date_pulses(observe(pulses((80, 0.4), ("C", 10, 0.25)), 1)[0], bootstrap=0)
    found = dating.to_frame()
    assert found["source"][2] == "C" and dating.proportions["C"] == pytest.approx(0.25, abs=0.05)
    np.testing.assert_allclose(found["time"][1:], [80, 10], rtol=0.25)


@pytest.mark.parametrize(
    ("method", "datasets"), [("ancestry", 12), pytest.param("likelihood", 4, marks=pytest.mark.slow)]
)
def test_two_pulses_are_chosen_only_where_there_are_two(method, datasets):
    options = {"method": method, "simulations": 19}
    two = pm.choose_pulses(observe(pulses((120, 0.3), ("B", 8, 0.25)), 1)[0], bootstrap=20, **options)
    assert two.tests.loc[2, "p_value"] <= 0.05 and two.tests.loc[2, "outcome"] == "accepted"
    assert two.dating.to_frame()["source"].tolist() == ["A", "B", "B"]
    ones = (observe(pulses((30, 0.3)), seed, 16, 1000)[0] for seed in range(datasets))
    assert sum(len(pm.choose_pulses(one, bootstrap=0, **options).dating.verdicts) > 2 for one in ones) <= 1


def test_two_pulses_of_one_source_are_dated_without_bias():
    datasets = (observe(pulses((120, 0.3), ("B", 8, 0.25)), seed)[0] for seed in range(16))
    found = [pm.date_pulses(data, pulses=["B", "B"], bootstrap=0).to_frame()[1:] for data in datasets]
    assert_mean_is(np.log([own["time"] for own in found]), np.log([120, 8]), errors=3.5)
    assert_mean_is([own["share"] for own in found], [0.3 * 0.75, 0.25], errors=3.5)


def test_a_bound_or_a_flat_likelihood_is_not_a_date(tmp_path):
    data = observe(pulses((30, 0.3)), 1, 8, 1000)[0]
    for bounds, verdict in [((1, 10), "at the upper bound"), ((100, 1000), "at the lower bound")]:
        found = pm.date_pulses(data, time_bounds=bounds, bootstrap=20).to_frame().iloc[1]
        assert found["verdict"] == verdict and found[["time", "time_lower"]].isna().all()
    data.counts[:] = 0
    pm.write_dating(pm.choose_pulses(data, bootstrap=20), tmp_path)
    assert json.loads((tmp_path / "results.json").read_text())["pulses"][1]["time"] is None
    assert "has no date: flat likelihood" in (tmp_path / "report.html").read_text()


def test_fixed_values_stay_and_results_do_not_depend_on_the_workers():
    data = observe(pulses((60, 0.3), ("B", 8, 0.25)), 1, 8, 1000)[0]
    one, other = (
        pm.date_pulses(
            data, pulses=["B", ("B", 8)], proportions={"A": 0.5, "B": 0.5}, bootstrap=20, workers=w
        ).to_frame()
        for w in (1, 3)
    )
    pd.testing.assert_frame_equal(one, other, check_exact=True)
    assert (one["time"][2], one["verdict"][2]) == (8, "fixed") and one["share"][0] == pytest.approx(0.5)
    assert pm.date_pulses(data, pulses=[("B", 50), ("B", 5)], shares=[0.2, 0.1], bootstrap=0).to_frame()[
        "share"
    ].tolist() == pytest.approx([0.7, 0.2, 0.1])
    with pytest.raises(pm.PymethisError, match="no source 'b'"):
        pm.date_pulses(data, pulses=["b"])


@pytest.mark.parametrize("genotypes", [False, True])
def test_simulated_data_give_back_the_model_that_made_them(genotypes):
    random, sites = np.random.default_rng(1), 3000
    panels = {
        name: np.column_stack([x, 60 - x]) for name, x in zip("AB", random.integers(61, size=(2, sites)), strict=True)
    }
    ploidies = [1, 2, 2, 4] * 5
    seen = random.binomial(ploidies, 0.9, (sites, 20)) * (1 if genotypes else 2)
    like = pm.AlleleCounts.of_chromosome(
        panels,
        np.dstack([seen, 0 * seen]),
        centimorgans=np.arange(sites) / 10,
        ploidy=ploidies,
        genotypes=genotypes,
        error=0.03,
    )
    model = PulseModel((0, 1), np.array([np.inf, 25.5]), np.array([0.65, 0.35]), 5000)
    copies = [simulate_counts(like, model, random) for _ in range(10)]
    np.testing.assert_array_equal(copies[0].counts.sum(axis=2), seen)
    assert_mean_is(
        [pm.date_pulses(data, founder="A", bootstrap=0).to_frame().loc[1, ["time", "share"]] for data in copies],
        [25.5, 0.35],
    )


def test_local_ancestry_is_calibrated_and_its_files_agree(tmp_path):
    data, origins = observe(pulses((40, 0.3), ("B", 5, 0.2)), 2, 18)
    dating = pm.date_pulses(data, pulses=["B", "B"], method="likelihood", bootstrap=0)
    ancestry, truth = dating.local_ancestry(), origins[::2] + origins[1::2]
    guessed = ancestry.dosages[:, :, 1]
    assert np.polyfit(guessed.ravel(), truth.ravel(), 1) == pytest.approx([1, 0], abs=0.02)
    assert ((guessed - truth) ** 2).mean() < truth.var() / 3
    pm.write_dating(dating, tmp_path)
    saved = pd.read_feather(tmp_path / "ancestry.arrow").query("sample == 'sample18'")
    np.testing.assert_allclose(saved["dosage.B"], guessed[17], atol=1e-6)
    np.testing.assert_array_equal(saved.filter(like="p."), ancestry.posteriors("sample18")[["A/A", "A/B", "B/B"]])
    tracts = pd.read_csv(tmp_path / "tracts.bed", sep="\t")
    assert (tracts["start"] == tracts["end"].shift(fill_value=0) % 2500).all() and tracts["end"].iloc[-1] == 2500
    path = np.repeat(tracts["ancestry"].str.count("B"), tracts["end"] - tracts["start"])
    # One whole path is right at nearly as many sites as the best guess at each.
    assert (path == truth.ravel()).mean() == pytest.approx((guessed.round() == truth).mean(), abs=0.05)


def test_panels_that_overstate_the_sources_differences_are_shrunk():
    data = observe(pulses((30, 0.3)), 1, people=40)[0]
    assert pm.date_pulses(data, bootstrap=0).contrast > 0.95
    shares = data.panels[:, :, 0] / 100
    middle = shares.mean(axis=1, keepdims=True)
    wider = middle + (shares - middle) / 0.7
    kept = ((wider > 0) & (wider < 1)).all(axis=1)
    panels = dict(zip("AB", 100 * np.dstack([wider, 1 - wider])[kept].swapaxes(0, 1), strict=True))
    drifted = pm.AlleleCounts.of_chromosome(panels, data.counts[kept], centimorgans=100 * data.morgans[kept])
    dating = pm.date_pulses(drifted, bootstrap=0)
    assert dating.contrast == pytest.approx(0.7, abs=0.06)
    assert dating.to_frame()["time"][1] == pytest.approx(30, rel=0.2)
