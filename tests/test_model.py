import numpy as np
import pandas as pd
import pytest
from helpers import ORACLE, assert_mean_is
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import pymethis as pm

PAPER = pm.catalog("fortes-lima-2021", sources=["s1", "s2"])
DESIGNS = {
    "dec_dec": PAPER["s1DE-s2DE"],
    "inc_inc": PAPER["s1IN-s2IN"],
    "pulse2_pulse2": PAPER["s12P-s22P"],
    "dec_pulse2_NeDec": pm.Scenario(
        name="shrinking",
        generations=20,
        size=pm.ChangingSize(pattern="decreasing", founding=800, last=pm.Integer(50, 1200)),
        contributions={"s1": pm.Decreasing(), "s2": pm.Pulses(pulses=2)},
    ),
    "inc_con_NeInc": pm.Scenario(
        name="growing",
        generations=12,
        size={"pattern": "increasing", "founding": 100, "last": [10, 5000]},
        founding={"s1": 0.3},
        contributions={"s1": pm.Increasing(first=[0, 0.3], last=[0.5, 1]), "s2": pm.Constant(share=[0, 0.4])},
    ),
}


def methis_draws(design):
    draws = pd.read_csv(ORACLE / f"methis/priors/{design}.tsv.gz", sep="\t")
    names = {"Ne.N": "size.last", "Ne.u": "size.u"}
    for s in "12":
        names |= {f"s{s}.0": f"s{s}.founding", f"s{s}.1": f"s{s}.first", f"s{s}.N": f"s{s}.last"}
        names |= {f"{code}{s}.{k}": f"s{s}.{word}{k}" for k in "12" for code, word in [("t", "time"), ("i", "pulse")]}
    draws = draws.rename(columns=names)
    return draws.assign(**{"s2.share": draws.get("s2.first")})[list(DESIGNS[design].parameters())]


@pytest.mark.parametrize("design", DESIGNS)
def test_priors_match_methis(design):
    theirs, ours = methis_draws(design), pd.DataFrame(DESIGNS[design].draw(20_000, seed=1))
    # 34 margins in all, at a joint level of 1%.
    assert min(stats.ks_2samp(theirs[name], ours[name]).pvalue for name in ours) > 0.01 / 34
    assert (theirs.corr("spearman") - ours.corr("spearman")).abs().to_numpy().max() < 4 / np.sqrt(len(theirs))


@pytest.mark.parametrize("design", DESIGNS)
def test_histories_equal_methis(design):
    history = DESIGNS[design].histories(methis_draws(design))[0]
    expected = pd.read_csv(ORACLE / f"methis/priors/{design}_1.par", sep="\t")
    np.testing.assert_array_equal(history.sizes, expected["Ne"])
    np.testing.assert_allclose(history.contributions, expected[["c1", "c2"]], atol=1e-9)


def test_the_catalog_has_the_papers_nine():
    codes = ["2P", "DE", "IN"]
    assert [s.name for s in pm.catalog("fortes-lima-2021")] == [f"Afr{a}-Eur{b}" for a in codes for b in codes]


@given(st.sampled_from([*PAPER, *DESIGNS.values()]), st.integers(0, 2**63), st.integers(0, 10**9))
def test_every_draw_is_valid_and_depends_only_on_its_row(scenario, seed, row):
    draws = scenario.draw(range(row, row + 20), seed=seed)
    for name, known in scenario.parameters().items():
        assert known.low <= draws[name].min() <= draws[name].max() <= known.high
    alone = scenario.draw([row + 7], seed=seed)
    assert all(alone[name][0] == draws[name][7] for name in draws)
    assert scenario._flows_and_sizes(scenario.completed(draws))[0].sum(axis=3).max() <= 1 + 1e-9
    np.testing.assert_allclose(scenario.histories(draws).ancestry().sum(axis=2), 1)


def test_each_kind_of_prior_has_its_distribution():
    scenario = pm.Scenario(
        name="kinds",
        generations=9,
        size={"log_uniform": [100, 10_000]},
        founding={"a": {"uniform": [0.2, 0.6]}},
        contributions={
            "a": pm.Constant(share=pm.LogUniform(1e-4, 0.1)),
            "b": {"pattern": "pulses", "pulses": [{"time": [3, 5], "share": 0.2}]},
        },
    )
    draws = scenario.draw(5000, seed=2)
    assert list(draws) == ["a.founding", "a.share", "b.time1", "size.people"]
    assert stats.kstest(draws["a.founding"], stats.uniform(0.2, 0.4).cdf).pvalue > 0.001
    assert stats.kstest(draws["a.share"], stats.loguniform(1e-4, 0.1).cdf).pvalue > 0.001
    assert stats.kstest(draws["size.people"], stats.loguniform(100, 10_000).cdf).pvalue > 0.001
    assert_mean_is(draws["b.time1"][:, None] == [3, 4, 5], 1 / 3)


def test_three_sources_are_founded_uniformly():
    scenario = pm.Scenario(name="three", generations=2, size=50, sources=["a", "b", "c"])
    assert_mean_is(scenario.histories(scenario.draw(4000, seed=1)).contributions[:, 0], 1 / 3)


def test_a_pulse_in_every_generation_can_be_drawn():
    scenario = pm.Scenario(
        name="many", generations=15, size=50, sources=["a", "b"], contributions={"a": pm.Pulses(pulses=15)}
    )
    assert (scenario.histories(scenario.draw(5, seed=1)).contributions[:, 1:, 0] > 0).all()


@pytest.mark.parametrize("scenario", DESIGNS.values())
def test_a_description_rebuilds_the_scenario(scenario):
    assert pm.Scenario(**scenario.describe()).describe() == scenario.describe()
    assert pm.Scenario(**scenario.describe()).parameters() == scenario.parameters()


def test_reordering_the_sources_keeps_the_model():
    scenario = DESIGNS["dec_pulse2_NeDec"]
    draws = scenario.draw(4, seed=1)
    reordered = scenario.for_sources(["s2", "s1"]).histories(draws).contributions
    np.testing.assert_allclose(reordered[:, :, ::-1], scenario.histories(draws).contributions)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (
            {"contributions": {"a": {"pattern": "decreasing", "first": [0.4, 0.5], "last": [0.2, 0.3]}}},
            r"a: first must be at least 3 times last.*uniform\(0.4, 0.5\)",
        ),
        (
            {
                "contributions": {
                    "a": {"pattern": "constant", "share": [0.6, 1]},
                    "b": {"pattern": "pulses", "pulses": [{"time": 4, "share": 0.5}]},
                }
            },
            "a and b.*more than 1.*generation 4",
        ),
        (
            {"contributions": {"a": {"pattern": "pulses", "pulses": [{"time": [6, 9]}, {"time": [1, 5]}]}}},
            "later than the one listed before",
        ),
        (
            {"contributions": {"a": {"pattern": "pulses", "pulses": [{"time": 11}]}}},
            "time1 = 11 must lie .* from 1 to 10",
        ),
        ({"contributions": {"a": {"pattern": "pulses", "pulses": 11}}}, "11 pulses do not fit"),
        ({"contributions": {"a": {"pattern": "constant", "share": [0.5, 0.1]}}}, "contributions.a: share: .*backwards"),
        ({"contributions": {"a": {"pattern": "constant", "share": 15}}}, "15 must lie between 0 and 1"),
        ({"contributions": {"a": {"pattern": "constant", "share": {"log_uniform": [0, 1]}}}}, "above 0"),
        ({"contributions": {"a": {"pattern": "constant", "share": "0.1"}}}, "is not a prior"),
        ({"contributions": {"a": {"pattern": "constant", "shar": 0.1}}}, "Did you mean 'share'"),
        ({"contributions": {"a": "decresing"}}, "Did you mean 'decreasing'"),
        ({"contributions": {"z": "constant"}}, "'z' is not a source"),
        ({"founding": {"a": 0.5, "b": 0.6}}, "must sum to 1"),
        ({"founding": {"a": [0.6, 1], "b": [0.5, 1]}, "sources": ["a", "b", "c"]}, "founding shares.*more than 1"),
        ({"size": {"pattern": "increasing", "founding": 500, "last": [10, 100]}}, "size must be increasing"),
        ({"size": 2}, "between 4 and"),
        ({"generations": 10**6}, "generations: .*between 1 and 1,000"),
    ],
)
def test_an_impossible_prior_names_its_conflict(fields, message):
    with pytest.raises(pm.PymethisError, match=message):
        pm.Scenario(**{"name": "x", "generations": 10, "size": 100, "sources": ["a", "b"]} | fields)
