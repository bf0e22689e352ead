"""A map whose rates are wrong from region to region gives no history."""

import json

import numpy as np
import pytest
from other_simulator import Seen, World

import pymethis as pm
from pymethis.evidence.tracts.map_check import unevenness

pytestmark = pytest.mark.filterwarnings("ignore::pymethis.PymethisWarning")


def warp(random, spread):
    """Knots of a map of 100 cM, in true and in stated cM, whose rate is off by a log-normal factor in each quarter."""
    steps = np.append(0, np.exp(random.permutation([-1.27, -0.37, 0.37, 1.27]) * spread)).cumsum()
    return np.linspace(0, 100, 5), 100 * steps / steps[-1]


@pytest.mark.parametrize(("size", "spread"), [(5000, 0), (200, 0), (5000, 0.5)])
def test_unevenness_is_the_maps_error_and_not_drift(size, spread):
    pulse = pm.Scenario(name="pulse", generations=30, size=size, sources=["A", "B"], founding={"A": 0.3})
    tracts = pm.simulate_tracts(pulse, people=50, chromosomes={str(n): 100 for n in range(20)}, seed=1)
    firsts, starts, ends, origins = (column.copy() for column in tracts.columns)
    random, chromosomes = np.random.default_rng(1), tracts.owners()[0]
    for number in range(20):
        knots, is_here = warp(random, spread), chromosomes == number
        starts[is_here], ends[is_here] = np.interp(starts[is_here], *knots), np.interp(ends[is_here], *knots)
    found = unevenness(tracts.with_columns((firsts, starts, ends, origins)))
    assert found == pytest.approx(spread, abs=0.2) and (found > 0.35) == bool(spread)


def test_painted_genotypes_with_a_wrong_map_get_no_history(tmp_path, monkeypatch):
    world = World(np.random.default_rng(1), sites=9000, chromosomes=6, fst=0.4)
    groups = {name: Seen(world.unrelated(own, 20)) for name, own in zip("AB", world.frequencies, strict=True)}
    groups["M"] = Seen(world.pulse(30, 20, 0.5))
    monkeypatch.setattr(Seen, "cells", lambda seen, *_: np.array(["0|0", "0|1", "1|0", "1|1"])[[2, 1] @ seen.alleles])
    world.write(tmp_path, groups)
    knots = [(n + 1, *knot) for n in range(6) for knot in zip(*warp(world.random, 0.8), strict=True)]
    (tmp_path / "map.txt").write_text("chr pos cM\n" + "".join(f"{n} {1 + 1e6 * at:.0f} {cm}\n" for n, at, cm in knots))
    keys = 'genotypes = "data.vcf"\npopulations = "pops.tsv"\nadmixed = "M"\nsources = ["A", "B"]\nmap = "map.txt"'
    (tmp_path / "study.toml").write_text(f"[data]\n{keys}\n")
    results = pm.run(tmp_path / "study.toml", out=tmp_path / "out", simulations=20)
    saved = json.loads((tmp_path / "out/results.json").read_text())
    assert (saved["verdict"], saved["diagnosis"]["cause"], saved["history"]) == ("does not fit", "map", [])
    assert results.painting and "genetic map" in (tmp_path / "out/report.html").read_text()
