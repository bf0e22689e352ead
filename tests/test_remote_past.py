"""Old histories without their whole pedigree, against theory and against the whole pedigree."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pymethis as pm
from pymethis.evidence.tracts.tracts import tracts_of
from pymethis.model.derived import derived_quantities
from pymethis.pedigree.crossovers import Crossovers
from pymethis.pedigree.descent import descend

GENOME = Crossovers({"1": 100.0, "2": 100.0, "X": 100.0}, 1)
MALES = np.arange(20) % 4 == 0
PLACES = np.arange(0.5, 100)
SCENARIOS = {
    "a pulse in a small population": {"generations": 50, "size": 150},
    "a late pulse just beyond the pedigree": {
        "generations": 30,
        "size": 500,
        "contributions": {"B": pm.Pulses(pulses=[{"time": 16, "share": 0.3}])},
    },
    "steady flow of males": {
        "generations": 40,
        "size": 400,
        "contributions": {"B": pm.Constant(share=0.03, sex="male")},
    },
}


def scenario_of(**fields):
    return pm.Scenario(name="old", sources=["A", "B"], founding={"A": 0.6}, **fields)


def tracts_from(history, seed, *, whole):
    descent = descend(history, MALES, GENOME, np.random.default_rng(seed).bit_generator.random_raw(4), whole=whole)
    return tracts_of(descent.pieces, descent.pedigree, GENOME, ["A", "B"], MALES)


def measures(tracts):
    """Ancestry and its switches, on an autosome and on X; its covariance at two distances; and its drift."""
    found = []
    for name in ("1", "X"):
        origins = tracts.origins_at(name, PLACES)[::2].astype(float)
        found += [origins.mean(), (origins[:, 1:] != origins[:, :-1]).mean()]
    centred = tracts.origins_at("2", PLACES) - (local := tracts.origins_at("2", PLACES).mean(axis=0))
    return [*found, *((centred[:, gap:] * centred[:, :-gap]).mean() for gap in (3, 8)), local.var()]


@pytest.mark.parametrize("fields", SCENARIOS.values(), ids=list(SCENARIOS))
def test_tracts_and_drift_are_those_of_the_whole_pedigree(fields):
    history = scenario_of(**fields).histories({})[0]
    chained, whole = (
        np.array([measures(tracts_from(history, seed, whole=whole)) for seed in range(250)]) for whole in (False, True)
    )
    assert (np.abs(chained.mean(axis=0) - whole.mean(axis=0)) < 0.35 * whole.std(axis=0)).all()
    np.testing.assert_allclose(chained.std(axis=0), whole.std(axis=0), rtol=0.25)


def test_switches_are_as_many_as_the_derived_age_says():
    scenario = scenario_of(generations=80, size=50_000, contributions={"B": pm.Constant(share=0.01)})
    histories = scenario.histories({})
    derived = derived_quantities(histories, scenario.sources)
    counts = [len(tracts_from(histories[0], seed, whole=False).of_chromosomes(["1", "2"]).starts) for seed in range(30)]
    share = derived["ancestry.A"][0]
    assert np.mean(counts) / 80 - 1 == pytest.approx(2 * share * (1 - share) * derived["age"][0], rel=0.02)


@settings(max_examples=25)
@given(st.integers(21, 300), st.integers(80, 3000), st.floats(0, 0.9), st.floats(0, 0.6), st.integers(0, 1000))
def test_any_old_history_covers_every_chromosome(generations, size, flow, structure, seed):
    fields = {"contributions": {"B": pm.Constant(share=flow)}, "structure": structure}
    tracts = tracts_from(scenario_of(generations=generations, size=size, **fields).histories({})[0], seed, whole=False)
    assert (tracts.ends - tracts.starts).sum() == pytest.approx(100 * (3 * 40 - MALES.sum()))
    assert (tracts.ends > tracts.starts).all()
