"""What is said of a posterior's history, and what is exported, are true to its draws."""

from dataclasses import replace
from itertools import combinations

import msprime
import numpy as np
import pandas as pd
import pytest
from helpers import as_dataset, make_dosages

import pymethis as pm


def inferred(data, **fields):
    """From a posterior that is the prior, and its draws."""
    scenario = pm.Scenario(name="x", size=60, sources=data.sources, **fields)
    table = pm.simulate(scenario, like=data, simulations=400, seed=1)
    posterior = pm.estimate(table, method="rejection", tolerance=1, engine="builtin")
    return pm.infer_history(table, posterior), posterior.samples


@pytest.mark.parametrize("flow", [0, 0.008])
def test_an_estimated_founding_is_not_shown_as_later_flow(data, flow):
    history, draws = inferred(data, generations=[3, 30], contributions={"Afr": pm.Constant(share=flow)})
    bands = history.to_frame().set_index(["quantity", "source", "ago"]).sort_index()
    for source, share in {"Afr": flow, "Eur": 0, "MIX": 1 - flow}.items():
        np.testing.assert_allclose(bands.loc["contribution", source][["median", "lower", "upper", "mean"]], share)
    founded = bands.loc["ancestry", "Afr"]["founded"]
    np.testing.assert_allclose(founded, [(draws["generations"] >= ago).mean() for ago in founded.index])
    assert history.founding.loc["Afr", "median"] == pytest.approx(draws["Afr.founding"].median())
    assert len(history.plot().axes) == 6

    graph, typical = history.to_demes(), history.typical
    assert (draws == pd.Series(typical)).all(axis=1).any()
    assert graph["MIX"].start_time == typical["generations"] + 1
    assert graph["MIX"].proportions[0] == pytest.approx(typical["Afr.founding"])
    expected = [(["Afr"], [pytest.approx(flow)])] * int(typical["generations"]) if flow else []
    assert [(pulse.sources, pulse.proportions) for pulse in graph.pulses] == expected
    for name, value in typical.items():
        assert 0.35 < (draws[name] < value).mean() < 0.65


def test_a_pulse_of_uncertain_time_is_exported_as_one_pulse(data):
    history, _ = inferred(data, generations=12, contributions={"Eur": pm.Pulses(pulses=[{"share": [0.2, 0.4]}])})
    (pulse,) = history.to_demes().pulses
    assert (pulse.time, pulse.proportions) == (13 - history.typical["Eur.time1"], [history.typical["Eur.pulse1"]])


@pytest.mark.parametrize("fst", [[0.15], [0.5], [0.3, 0.3, 0.05]], ids=str)
def test_the_exported_sources_have_the_observed_fst(fst):
    sizes = (6,) * (3 + (len(fst) > 1))
    history = inferred(as_dataset(make_dosages(sizes, 200), sizes), generations=2)[0]
    graph, sources = replace(history, _divergences=np.array(fst)).to_demes(), history.founding.index
    debugger = msprime.Demography.from_demes(graph).debug()

    def meeting(*names):
        lineages = {name: names.count(name) for name in names}
        return debugger.mean_coalescence_time(lineages, min_pop_size=1, rtol=1e-3)

    found = [1 - meeting(one, one) / meeting(one, other) for one, other in combinations(sources, 2)]
    assert found == pytest.approx(fst, rel=0.01)
