"""Sizes, periods, several patterns, estimated dates and given tables."""

import numpy as np
import pandas as pd
import pytest
from helpers import ORACLE, assert_mean_is
from hypothesis import given
from hypothesis import strategies as st

import pymethis as pm


def scenario(**fields):
    return pm.Scenario(
        **{"name": "x", "generations": 8, "size": 100, "sources": ["a", "b"], "founding": {"a": 0.25}} | fields
    )


def only_history(**fields):
    return scenario(**fields).histories({})[0]


def test_sizes_follow_their_patterns():
    steps = [pm.Step(time=3, people=20), pm.Step(time=7, people=500)]
    stepwise = only_history(size=pm.StepwiseSize(founding=50, steps=steps))
    assert stepwise.sizes.tolist() == [50] * 3 + [20] * 4 + [500] * 2
    assert only_history(size=pm.ExponentialSize(founding=1024, last=4)).sizes.tolist() == [1024 >> g for g in range(9)]
    straight = pm.ChangingSize(pattern="increasing", founding=20, last=100, u=0.5)
    assert only_history(size=straight).sizes.tolist() == list(range(20, 101, 10))


@pytest.mark.parametrize("times", ["since founding", "ago"])
def test_periods_and_pulses_of_one_source_add_up(times):
    def at(generation):
        return 8 - generation if times == "ago" else generation

    flows = [
        pm.Constant(share=0.1, start=at(2), end=at(4)),
        pm.Pulses(pulses=[pm.Pulse(time=at(1), share=0.5), pm.Pulse(time=at(4), share=0.2)]),
        pm.Increasing(first=0, last=0.3, u=0.5, start=at(5)),
    ]
    found = only_history(
        times=times, contributions={"a": flows, "b": pm.Decreasing(first=0.2, last=0, u=0.5, end=at(3))}
    )
    np.testing.assert_allclose(found.contributions[:, 0], [0.25, 0.5, 0.1, 0.1, 0.3, 0, 0.1, 0.2, 0.3], atol=1e-12)
    np.testing.assert_allclose(found.contributions[:, 1], [0.75, 0.2, 0.1, 0, 0, 0, 0, 0, 0], atol=1e-12)


def test_a_free_period_is_uniform_over_its_possible_ends():
    draws = scenario(generations=4, contributions={"a": pm.Constant(start="any", end="any")}).draw(8000, seed=1)
    pairs = [(start, end) for start in range(1, 5) for end in range(start, 5)]
    assert_mean_is(np.transpose([(draws["a.start"] == s) & (draws["a.end"] == e) for s, e in pairs]), 1 / len(pairs))


@pytest.mark.parametrize("times", ["since founding", "ago"])
def test_an_estimated_date_keeps_its_prior_and_times_fall_after_it(times):
    flows = {"a": pm.Pulses(pulses=2), "b": pm.Decreasing()}
    dated = scenario(generations=[2, 9], times=times, contributions=flows)
    draws = dated.draw(6000, seed=1)
    assert_mean_is(draws["generations"][:, None] == np.arange(2, 10), 1 / 8)
    histories = dated.histories(draws)
    for row in range(40):
        generations = int(draws["generations"][row])
        fixed = scenario(generations=generations, times=times, contributions=flows)
        alone = fixed.histories({name: values[row : row + 1] for name, values in draws.items()})[0]
        np.testing.assert_allclose(histories[row].contributions[-1 - generations :], alone.contributions)
        np.testing.assert_allclose(histories[row].ancestry()[-1], alone.ancestry()[-1])
        assert (alone.contributions[1:, 0] > 0).sum() == 2


@pytest.mark.slow
def test_the_date_of_a_founding_is_recovered(data):
    dated = pm.Scenario(name="dated", generations=[1, 8], size=400, founding={"Afr": 0.5}, sources=data.sources)
    table = pm.simulate(dated, like=data, simulations=3000, seed=1)
    truths = [pm.simulate_dataset(dated, like=data, seed=2, row=row) for row in range(25)]
    posteriors = [pm.estimate(table, truth, method="loclinear", engine="builtin") for truth in truths]
    medians = [posterior.to_frame().loc["generations", "median"] for posterior in posteriors]
    assert np.corrcoef(medians, [truth.parameters["generations"] for truth in truths])[0, 1] > 0.7
    bands = pm.infer_history(table, posteriors[0])
    assert bands.to_frame()["ago"].iloc[-1] == 0 and bands.plot().axes[0].xaxis_inverted()


def test_sixteen_sources_are_founded_uniformly():
    many = pm.Scenario(name="many", generations=1, size=50, sources=list("abcdefghijklmnop"))
    shares = many.histories(many.draw(4000, seed=1)).contributions[:, 0]
    assert_mean_is(shares, 1 / 16)
    assert_mean_is(shares**2, 2 / (16 * 17))


TIMES = st.one_of(st.just("any"), st.tuples(st.integers(1, 3), st.integers(3, 7)))
PEOPLE = st.tuples(st.integers(4, 50), st.integers(50, 200))


@given(
    size=st.one_of(
        st.builds(pm.ExponentialSize, founding=PEOPLE, last=PEOPLE),
        st.builds(pm.ChangingSize, pattern=st.sampled_from(["increasing", "decreasing"]), founding=PEOPLE, last=PEOPLE),
        st.builds(
            pm.StepwiseSize,
            founding=PEOPLE,
            steps=st.lists(st.builds(pm.Step, time=TIMES, people=PEOPLE), min_size=1, max_size=2),
        ),
    ),
    generations=st.sampled_from([8, (6, 12)]),
    times=st.sampled_from(["since founding", "ago"]),
)
def test_no_draw_falls_below_the_stated_smallest_size(size, generations, times):
    drawn = scenario(size=size, generations=generations, times=times)
    sizes = drawn.histories(drawn.draw(500, seed=1), rows=500).sizes
    assert size.smallest(drawn.calendar, 3) <= sizes[:, -3:].min() and sizes.max() <= size.largest
    assert pm.Scenario(**drawn.describe()).describe() == drawn.describe()


def test_an_old_bottleneck_may_be_smaller_than_the_sample(data):
    size = pm.StepwiseSize(founding=6, steps=[pm.Step(time=[2, 6], people=40)])
    bottleneck = pm.Scenario(name="x", generations=8, size=size, sources=data.sources)
    assert len(pm.simulate(bottleneck, like=data, simulations=50, seed=1)) == 50


def test_a_table_gives_the_history_outright(tmp_path):
    path = ORACLE / "methis/priors/inc_con_NeInc_1.par"
    expected = pd.read_csv(path, sep="\t")
    renamed = expected.set_axis(["Generation", "SIZE", "a", "b"], axis=1)[["b", "SIZE", "a", "Generation"]]
    (tmp_path / "h.csv").write_text("Our history\n\n" + renamed.to_csv(sep=";", decimal=",", index=False))
    for table in (path, tmp_path / "h.csv", renamed):
        given = pm.read_history(table, name="x", sources=["a", "b"])
        assert not given.parameters()
        np.testing.assert_array_equal(given.histories({})[0].sizes, expected["Ne"])
        np.testing.assert_allclose(given.histories({})[0].contributions, expected[["c1", "c2"]])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("0 50 .5 .4\n1 50 0 0", "line 2: the founding shares must sum to 1"),
        ("0 50 .5 .5\n1 50 .7 .7", "line 3: the contributions must not sum to more than 1"),
        ("0 50 .5 .5\n2 50 0 0", "line 3: generations must run"),
        ("0 50 .5 .5\n1 NA 0 0", "line 3: the size must be a whole number"),
        ("0 50 .5 .5", "needs a row for the founding"),
    ],
)
def test_a_faulty_table_names_its_line(tmp_path, rows, message):
    (tmp_path / "h.txt").write_text(f"generation size a b\n{rows}\n")
    with pytest.raises(pm.PymethisError, match=message):
        pm.read_history(tmp_path / "h.txt", name="x")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"contributions": {"a": pm.Constant(start=6, end=[1, 5])}}, "not after its end"),
        ({"generations": [3, 9], "contributions": {"a": pm.Constant(start=5)}}, "in 3 generations"),
        ({"times": "ago", "contributions": {"a": pm.Constant(start=8)}}, "from 0 to 7"),
        ({"contributions": {"a": [pm.Constant(share=0.6), pm.Constant(share=0.5)]}}, "more than 1"),
        ({"contributions": {"a": pm.GivenShares(shares=[0.1, 0.2])}}, "need generations = 2"),
        ({"mutation": {"rate": 0.5}}, "mutation: rate: 0.5 must lie between 0 and 0.1"),
    ],
)
def test_an_impossible_history_names_its_conflict(fields, message):
    with pytest.raises(pm.PymethisError, match=message):
        scenario(**fields)


def test_a_population_past_the_limit_is_refused_at_once(data):
    huge = pm.Scenario(name="huge", generations=1000, size=10**6, sources=data.sources)
    with pytest.raises(pm.PymethisError, match="limit on their product"):
        pm.simulate(huge, like=data, seed=1)


def test_the_preview_draws_the_scenarios_own_histories():
    drawn = scenario(generations=[4, 8], size=[50, 90], contributions={"b": "constant"})
    panels = pm.plot_scenarios([drawn], draws=5, seed=2).axes
    histories = drawn.histories(drawn.draw(5, seed=2))
    np.testing.assert_array_equal([line.get_ydata() for line in panels[1].lines[:5]], histories.contributions[:, :, 1])
    np.testing.assert_array_equal([line.get_ydata() for line in panels[3].lines], histories.sizes)
