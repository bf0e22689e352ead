"""Two sexes, the mating kernel and X, against the authors' runs, our own SLiM model, and theory."""

import json
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from helpers import ORACLE, SHARED_DATA, assert_mean_is, needs_shared_data
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import pymethis as pm
from pymethis.evidence.tracts.tract_data import TractDesign
from pymethis.evidence.tracts.tracts import tracts_of
from pymethis.io.genetic_map import HUMAN
from pymethis.pedigree.couples import choose_partners
from pymethis.pedigree.crossovers import Crossovers
from pymethis.pedigree.descent import trace
from pymethis.pedigree.forward import breed

SOURCES = ["AFR", "NAT", "EUR"]
RUNS = pd.read_csv(ORACLE / "mating/slim_runs.tsv.gz", sep="\t", index_col="run")


def fixed(founding, AM, SB, GFR, *, size=1000, generations=17, time=9, **_):
    return pm.Scenario(
        name="fixed",
        sources=SOURCES,
        generations=generations,
        size=size,
        founding=dict(zip(SOURCES[:2], founding, strict=False)),
        mating=pm.Mating(assortment=dict(zip(SOURCES, AM, strict=True)), sex_bias=dict(zip(SOURCES, SB, strict=False))),
        second_pulse=pm.SecondPulse(time=time, share=dict(zip(SOURCES, GFR, strict=True))) if any(GFR) else None,
    )


def of_run(name):
    return fixed(*(RUNS.filter(like=kind).loc[name].tolist() for kind in ("p_", "AM", "SB", "GFR")))


def assert_among(theirs, ours, slack):
    """One run of theirs lies among our replicates."""
    ours = np.array(ours)
    np.testing.assert_array_less(np.abs(theirs - ours.mean(axis=0)), 4.5 * ours.std(axis=0) + slack)


def test_the_priors_have_the_moments_of_the_authors():
    draws = pd.DataFrame(pm.catalog("mas-sandoval-2023", sources=SOURCES)["two-pulses"].draw(40_000, seed=1))
    strengths, biases = draws.filter(like="AM"), draws.filter(like="SB").assign(third=lambda sb: -sb.sum(axis=1))
    np.testing.assert_allclose(strengths.mean(), 0.476, atol=0.005)
    np.testing.assert_allclose(strengths.var(), 0.0674, atol=0.002)
    np.testing.assert_allclose(strengths.corr().iloc[0, 1:], 0.61, atol=0.015)
    np.testing.assert_allclose(biases.var(), 0.296, atol=0.006)
    assert biases.abs().max(axis=None) <= 1 and stats.kstest(draws["NAT.GFR"], "uniform").pvalue > 0.001


@given(st.integers(2, 6), st.integers(0, 1000))
def test_the_kernel_has_each_sources_variance(count, seed):
    scenario = pm.Scenario(name="x", generations=2, size=10, sources=list("ABCDEF"[:count]), mating=pm.Mating())
    draws = scenario.draw(1, seed=seed)
    metric = scenario.histories(draws)[0].mating.metric
    differences = np.linalg.solve(np.vstack([metric, np.ones(count)]), np.eye(count)[:, :-1])
    strengths = np.array([draws.get(f"{source}.AM", draws["A.AM"])[0] for source in scenario.sources])
    np.testing.assert_allclose((differences**2).sum(axis=1), 3 ** (3 - 7 * strengths), rtol=1e-3)


@pytest.mark.parametrize(("spread", "distance"), [(0.3, 0), (2, 1), (1, 300), (0, 60)])
def test_partners_are_drawn_by_their_exact_weights_however_far(spread, distance):
    random = np.random.default_rng(1)
    partners = random.normal(0, 0.01 + spread, (12, 2))
    partners[:, 0] += distance * (1 if spread else np.resize([1, -1], 12))  # or far away on both sides
    places = random.normal(0, 0.5, (6, 2))
    chosen = choose_partners(np.tile(places, (20_000, 1)), partners, random).reshape(-1, 6)
    expected = special.softmax(-((places[:, None] - partners) ** 2).sum(axis=2) / 2, axis=1)
    np.testing.assert_allclose(np.eye(12)[chosen].mean(axis=0), expected, atol=0.015)


@pytest.mark.parametrize("run", RUNS.index)
def test_each_generation_is_as_in_the_authors_runs(run):
    theirs = pd.read_csv(ORACLE / "mating/slim_generations.tsv.gz", sep="\t").query("run == @run")
    history, crossovers, ours = of_run(run).histories({})[0], Crossovers(HUMAN, 1), []
    for seed in range(60):
        starts, origins, parents, _, ancestry = breed(history, 1000, crossovers, seed)
        rows = []
        for start, end in pairwise(starts[1:]):
            mothers, fathers = ancestry[parents[start:end][origins[start:end] == 0].T, :2]
            people = ancestry[start:end]
            rows.append([*people.mean(axis=0), *people.std(axis=0), *(fathers - mothers).mean(axis=0)])
        ours.append(rows)
    assert_among(theirs.filter(regex="mean|sd|diff").to_numpy()[1:], ours, 0.005)
    np.testing.assert_allclose(np.diff(starts), theirs["N"], atol=3)


@needs_shared_data
@pytest.mark.parametrize("run", RUNS.index)
def test_profiles_in_megabases_are_as_in_the_authors_runs(run):
    theirs = pd.read_csv(ORACLE / "mating/slim_profiles.tsv.gz", sep="\t").query("run == @run and sample == 'all'")
    known = pm.read_genetic_map(SHARED_DATA / "human_tracts_and_map/genetic_map_b38_100kb.tsv.gz").chromosomes
    # Their chromosomes start at base 0, before the map does.
    maps = {name: (np.append(0, known[name][1] + 1e-9), np.append(0, known[name][0] / 1e6)) for name in HUMAN}
    design = TractDesign(tuple(SOURCES), HUMAN, np.zeros(100, bool), 0, "genome", maps)
    like = pm.TractData(
        design.measured(pm.simulate_tracts(of_run(run), people=100, seed=1)), design, ("",) * 100, "", ""
    )
    ours = pm.simulate(of_run(run), like=like, simulations=60, seed=1).frame.filter(like="profile").to_numpy()
    # Their markers, 100 kb apart, blur the bins below 1.6 Mb.
    assert_among(theirs.filter(regex=r"^b\d").to_numpy()[:, 7:], ours.reshape(60, 6, 22)[:, :, 7:], 0.02)


@pytest.mark.parametrize("name", ["assorting", "biased", "two-pulses"])
def test_statistics_are_distributed_as_in_slim(name):
    recorded = json.loads((ORACLE / "slim/designs.json").read_text())
    design, theirs = recorded["design"], pd.read_csv(ORACLE / f"slim/{name}.tsv.gz", sep="\t")
    scenario = fixed(**design, **recorded["values"][name])
    like = pm.TractData.of(pm.simulate_tracts(scenario, people=20, chromosomes=design["chromosomes"], seed=1))
    ours = pm.simulate(scenario, like=like, simulations=3000, seed=1).frame[theirs.columns]
    chances = stats.ks_2samp(ours.map(lambda value: float(f"{value:.4g}")), theirs).pvalue
    assert chances.min() > 0.01 / len(chances), theirs.columns[chances.argmin()]


def test_the_tracts_hold_the_ancestry_by_which_mates_were_chosen():
    scenario, crossovers, males = of_run("clm1p_a"), Crossovers(HUMAN, 1), np.zeros(40, bool)
    population = breed(scenario.histories({})[0], 40, crossovers, 1)
    found = [
        tracts_of(trace(pedigree, crossovers, males, by_source=by_source), pedigree, crossovers, SOURCES, males)
        for pedigree in [population.pedigree()]
        for by_source in (True, False)
    ]
    pd.testing.assert_frame_equal(*(tracts.to_frame() for tracts in found))
    frame = found[0].to_frame().query("chromosome != 'X'")
    lengths = (
        (frame["end"] - frame["start"]).groupby([frame["person"], frame["source"]], observed=False).sum().unstack()
    )
    np.testing.assert_allclose(lengths.div(lengths.sum(axis=1), axis=0), population.ancestry[-40:], atol=0.02)


@pytest.mark.parametrize("mating", [None, pm.Mating(assortment=0)])
def test_under_random_mating_tract_lengths_are_exponential(mating):
    scenario = pm.Scenario(name="x", generations=15, size=5000, founding={"A": 0.3, "B": 0.7}, mating=mating)
    lengths = []
    for row in range(12):
        frame = pm.simulate_tracts(scenario, people=40, chromosomes={"1": 3000}, seed=1, row=row).to_frame()
        inner = frame.query("source == 'A' and 0 < start < 2500")
        lengths.append((inner["end"] - inner["start"]).to_numpy() / 100)
    # Each of the 15 meioses switches to another founding haplotype, which is of B 70% of the time.
    assert_mean_is([len(some) / (80 * 25) for some in lengths], 15 * 0.3 * 0.7)
    assert_mean_is([some.mean() for some in lengths], 1 / (15 * 0.7))
    # A pedigree is not quite a Markov chain: returns to an ancestor's haplotype lengthen the tail a little.
    assert stats.kstest(np.concatenate(lengths), "expon", (0, 1 / (15 * 0.7))).statistic < 0.03


def test_x_takes_two_thirds_from_females_and_recombines_in_them_alone():
    scenario = pm.Scenario(name="x", generations=12, size=2000, founding={"A": 0.5, "B": 0.5}, female_share={"A": 1})
    tracts = pm.simulate_tracts(scenario, people=40, males=20, chromosomes={"1": 200, "X": 200}, seed=1)
    assert tracts.to_frame().query("chromosome == 'X' and person >= 20")["haplotype"].eq(0).all()
    frame = pm.simulate(scenario, like=pm.TractData.of(tracts), simulations=500, seed=1).frame
    assert_mean_is(frame[["X.share.s1", "tracts.share.s1.mean"]], [2 / 3, 1 / 2])
    even = scenario.model_copy(update={"female_share": {"A": pm.Fixed(0.5)}})
    frame = pm.simulate(even, like=pm.TractData.of(tracts), simulations=500, seed=1).frame
    switches = frame.filter(regex=r"X\.count").sum(axis=1) - 0.5, frame.filter(regex=r"count.*mean").sum(axis=1) - 0.5
    assert switches[0].mean() / switches[1].mean() == pytest.approx(2 / 3, abs=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_a_female_share_changes_no_contribution_and_overfills_no_sex(seed):
    plain = pm.catalog("fortes-lima-2021", sources="ABC")["ADE-BIN-C2P"]
    sexed = pm.Scenario(**dict(plain) | {"female_share": dict.fromkeys("ABC"[: 1 + seed % 3], (0, 1))})
    histories = sexed.histories(draws := sexed.draw(300, seed=seed))
    np.testing.assert_allclose(histories.contributions, plain.histories(draws).contributions, atol=1e-9)
    np.testing.assert_allclose(histories.by_sex().mean(axis=0), histories.contributions, atol=1e-9)
    assert histories.by_sex().sum(axis=3).max() < 1 + 1e-9


def test_extreme_kernels_and_tiny_populations_give_finite_statistics():
    extreme = [fixed([0.001, 0.5], [1, 1, 1], [1, -1], [1, 1, 1], size=size) for size in (4, 1000)]
    for scenario in [*extreme, fixed([0.3, 0.3], [1, 0.3, 0.3], [-1, 0], [0, 0, 0])]:
        like = pm.TractData.of(pm.simulate_tracts(scenario, people=3, males=3, seed=1))
        table = pm.simulate(scenario, like=like, simulations=20, seed=1)
        assert np.isfinite(table.frame[list(table.statistics)]).all(axis=None)


@pytest.mark.parametrize(
    ("mating", "message"),
    [
        ({"assortment": {"AFR": 0, "NAT": 1, "EUR": 1}}, "no kernel has these values"),
        ({"assortment": {"AFR": 0.5}}, "a value for every source"),
        ({"sex_bias": {"Afr": 0.5}}, "Did you mean 'AFR'"),
        ({"sex_bias": 0.5}, "sum to 0"),
    ],
)
def test_an_impossible_kernel_is_refused(mating, message):
    with pytest.raises(pm.PymethisError, match=message):
        pm.Scenario(name="x", generations=5, size=100, sources=SOURCES, mating=mating)
