"""The kernels do not check their indices, so nothing that the public API accepts may lead them astray."""

import os
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import as_dataset, make_dosages, make_lengths
from hypothesis import given
from hypothesis import strategies as st

import pymethis as pm
from pymethis.evidence.reads.panels import _thin
from pymethis.pedigree.ancestors import size_needed

FOUNDED = {"name": "x", "generations": 3, "size": 50, "founding": {"A": 0.4, "B": 0.6}}
SHARES = st.sampled_from([0, 1e-300, 0.5, 1])


@st.composite
def scenarios(draw, sources, people, like_methis):
    """Valid ones only, down to the smallest population that holds the sample."""
    founding = {"A": draw(SHARES)} | ({"B": 0} if sources == 3 else {})
    fields = {"name": "x", "sources": list("ABC"[:sources]), "founding": founding}
    fields["generations"] = draw(st.sampled_from([1, 2, [1, 4], 40]))
    fields["size"] = max(size_needed(people, like_methis=like_methis), draw(st.sampled_from([4, 21, 300])))
    if draw(st.booleans()):
        fields["contributions"] = {"B": {"pattern": "constant", "share": draw(SHARES)}}
    if draw(st.booleans()):
        fields["female_share"] = {"A": draw(SHARES)}
    if not like_methis and draw(st.booleans()):
        fields["mating"] = {"assortment": draw(SHARES), "sex_bias": {"A": draw(st.sampled_from([0, -0.4]))}}
    return pm.Scenario(**fields)


@st.composite
def evidence(draw, sources):
    sizes = tuple(draw(st.sampled_from([2, 3, 5])) for _ in range(sources + 1))
    kind, loci = draw(st.sampled_from(["snps", "linked", "lengths", "tracts"])), draw(st.sampled_from([2, 63, 1025]))
    chromosomes = draw(st.sampled_from([{"1": 1e-9}, {"1": 3000, "2": 0.01}, {"1": 50, "X": 1e-3}]))
    if kind == "tracts":
        founded = pm.Scenario(**FOUNDED | {"sources": list("ABC"[:sources])})
        males = draw(st.sampled_from([0, 1, sizes[-1]]))
        tracts = pm.simulate_tracts(founded, people=sizes[-1], chromosomes=chromosomes, males=males, seed=1)
        return pm.TractData.of(tracts, phase=draw(st.sampled_from(["genome", "none"])))
    genotypes = (make_lengths if kind == "lengths" else make_dosages)(sizes, loci)
    genotypes[0, : draw(st.sampled_from([0, 1, loci]))] = -1
    data = as_dataset(genotypes, sizes)
    return data.bootstrap(loci, seed=1, chromosomes=chromosomes) if kind == "linked" else data


@pytest.mark.skipif("NUMBA_BOUNDSCHECK" not in os.environ, reason="`make test` runs this file with bounds checks")
def test_an_index_out_of_bounds_is_caught_even_if_kernels_are_cached():
    with pytest.raises(IndexError):
        _thin(np.arange(3.0), np.ones(3), np.ones(2, bool), 0.0)


@pytest.mark.filterwarnings("ignore")
@given(sources=st.integers(2, 3), like_methis=st.booleans(), drawn=st.data())
def test_a_valid_design_at_its_extremes_is_simulated(sources, like_methis, drawn):
    data = drawn.draw(evidence(sources))
    scenario = drawn.draw(scenarios(sources, len(data.names), like_methis))
    table = pm.simulate(scenario, like=data, simulations=3, seed=1, like_methis=like_methis)
    assert len(table) == 3 and table.frame[list(table.statistics)].notna().any(axis=1).all()


@pytest.mark.filterwarnings("ignore")
@given(
    rows=st.sampled_from([25, 26, 60]),
    values=st.sampled_from([0, 1e-320, 1e300, np.inf, np.nan]),
    share=st.sampled_from([0.1, 0.5, 1]),
    method=st.sampled_from(["rejection", "loclinear", "ridge", "neuralnet", "forest", "deep"]),
)
def test_a_table_with_a_statistic_of_extreme_values_is_analysed(rows, values, share, method):
    random = np.random.default_rng(1)
    frame = pd.DataFrame(random.random((2 * rows, 3)), columns=["p", "x", "y"]).assign(scenario=["a", "b"] * rows)
    frame.loc[random.random(2 * rows) < share, "x"] = values
    table, observed = pm.read_table(frame, parameters={"p": (0, 1)}), {"x": values, "y": 0.5}
    settings = {"deep": {"epochs": 1, "tolerance": 1}, "forest": {}}.get(method, {"tolerance": 1})
    posterior = pm.estimate(table, observed, scenario="a", method=method, engine="builtin", **settings)
    assert 0 <= posterior.to_frame().loc["p", "median"] <= 1
    assert pm.choose(table, observed, trees=50, engine="builtin").best in "ab"


def spoiled(array, value):
    array = array.copy()
    array.flat[-1] = value
    return array


def test_objects_that_were_altered_by_hand_are_refused(table, data):
    tracts = pm.simulate_tracts(pm.Scenario(**FOUNDED), people=4, seed=1)
    linked, reservoir = data.bootstrap(200, seed=1, chromosomes="human"), pm.Reservoir.of_data(data)
    counts = pm.AlleleCounts.of_chromosome(
        dict.fromkeys("AB", np.ones((3, 2))), np.ones((3, 1, 2)), centimorgans=[0, 1, 2]
    )
    posterior = pm.estimate(table, scenario="flow", method="rejection", engine="builtin")
    for alter in [
        lambda: replace(tracts, origins=spoiled(tracts.origins, 9)),
        lambda: replace(tracts, ends=spoiled(tracts.ends, np.nan)),
        lambda: replace(tracts, firsts=spoiled(tracts.firsts, 10**9)),
        lambda: replace(tracts, males=tracts.males[:2]),
        lambda: tracts.of_people([]),
        lambda: replace(pm.TractData.of(tracts), tracts=tracts.of_people([0, 1])),
        lambda: replace(data, sites=data.sites[:5]),
        lambda: data.of_people(np.arange(1)),
        lambda: pm.summarize(replace(linked, sites=linked.sites[::-1])),
        lambda: pm.summarize(replace(linked, sites=linked.sites.assign(cM=np.nan))),
        lambda: replace(reservoir, loci=10**6),
        lambda: replace(reservoir, frequencies=spoiled(reservoir.frequencies, np.nan)),
        lambda: replace(counts, chromosomes={"1": range(50)}),
        lambda: replace(counts, paths={0: np.ones(1, bool)}),
        lambda: pm.check_posterior(table, replace(posterior, samples=posterior.samples * np.nan), data),
        lambda: pm.infer_history(table, replace(posterior, samples=posterior.samples - 9)),
    ]:
        with pytest.raises(pm.PymethisError):
            alter()
