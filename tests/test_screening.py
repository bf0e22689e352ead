"""Pruning, relatives and missing genotypes."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import SHARED_DATA, as_dataset, assert_mean_is, make_dosages, make_lengths, needs_shared_data

import pymethis as pm
from pymethis.evidence.genotypes.pruning import linked_loci


def dropped(data, word):
    losses = data.dropped()
    return set(losses.loc[losses["reason"].str.contains(word), "name"])


def test_pruning_drops_linked_loci_and_keeps_the_informative_ones():
    sizes, random = (100, 100, 20), np.random.default_rng(1)
    dosages = make_dosages(sizes, 3000)
    dosages[:, :50] = random.binomial(2, np.repeat([0.95, 0.05, 0.5], sizes)[:, None], (220, 50))
    dosages[:, 1:2000:100] = np.where(random.random((220, 20)) < 0.8, dosages[:, 0:2000:100], 1)
    data = as_dataset(dosages, sizes)
    linked = dropped(pm.screen(data), "linked")
    copies = {
        f"L{locus}" for locus in range(1, 2000, 100) if dosages[:200, locus - 1].reshape(2, -1).var(axis=1).sum() > 0.3
    }
    assert (
        len(copies) > 10
        and all({name, f"L{int(name[1:]) - 1}"} & linked for name in copies)
        and len(linked) < 20 + 0.03 * 3000
    )
    assert len(linked & {f"L{locus}" for locus in range(2, 50)}) <= 2
    assert not dropped(pm.screen(data, max_r2=1), "linked")


def test_pruning_is_the_greedy_rule_on_residuals_in_any_order_of_sites():
    sizes, random = (70, 90, 5), np.random.default_rng(2)
    dosages = make_dosages(sizes, 400)
    for locus in range(1, 400):
        dosages[:, locus] = np.where(random.random(165) < 0.5, dosages[:, locus - 1], dosages[:, locus])
    sites = pd.DataFrame({"chromosome": np.repeat(["1", "2"], 200), "position": 300_000 * np.arange(400), "name": "."})
    residuals = np.vstack([part - part.mean(axis=0) for part in np.split(dosages[:160], [70])])
    products, kept = residuals.T @ residuals, []
    limits = np.maximum(0.1 * np.outer(products.diagonal(), products.diagonal()), 1.5**2)
    for locus in range(400):
        near = [other for other in kept if other // 200 == locus // 200 and locus - other <= 3]
        kept += [locus] * all(products[locus, near] ** 2 <= limits[locus, near])
    order = random.permutation(400)
    shuffled = replace(as_dataset(dosages[:, order], sizes), sites=sites.iloc[order].reset_index(drop=True))
    assert 100 < len(kept) < 300 and set(order[linked_loci(shuffled, 0.1)]) == set(range(400)) - set(kept)


def hybrid_zone(loci, seed, missing=0.0):
    """Far-diverged sources, and first-generation hybrids, backcrosses and a family. Returns true kinships too."""
    random = np.random.default_rng(seed)
    frequencies = random.beta(0.7, 0.7, (2, loci))

    def person(*origins):
        return np.array([random.random(loci) < frequencies[origin] for origin in origins], np.int8)

    def child(*parents):
        return np.array([np.choose(random.integers(2, size=loci), parent) for parent in parents])

    sources = [person(origin, origin) for origin in (0, 1) for _ in range(40)]
    strangers = [person(0, 1) for _ in range(12)] + [child(person(0, 1), person(n % 2, n % 2)) for n in range(28)]
    father, mother = person(0, 1), person(0, 0)
    family = [
        father,
        child(father, mother),
        child(father, person(1, 1)),
        strangers[20],
        child(sources[3], person(1, 1)),
    ]
    sources[50:52] = [child(sire, person(1, 1)) for sire in [person(1, 1)] * 2]
    dosages = np.array([*sources, *strangers, *family]).sum(axis=1, dtype=np.int8)
    dosages[random.random(dosages.shape) < missing] = -1
    kinships = {(120, 121): 0.25, (120, 122): 0.25, (50, 51): 0.125, (100, 123): 0.5, (3, 124): 0.25}
    return as_dataset(dosages, (40, 40, 45)), kinships


@pytest.mark.parametrize("missing", [0, 0.2])
def test_relatives_are_dropped_and_unrelated_hybrids_are_not(missing):
    data, kinships = hybrid_zone(8000, 1, missing)
    screened = pm.screen(data)
    found = {(int(one[1:]), int(other[1:])): value for one, other, value in screened.inspection.relatives.to_numpy()}
    assert 0.177 < found[3, 124] < 0.25  # still of the first degree, though KING runs low across ancestries
    assert all(found[pair] == pytest.approx(kinships[pair], abs=0.05) for pair in kinships.keys() - {(3, 124)})
    assert not any(80 <= one < other < 92 for one, other in found)
    gone = {int(name[1:]) for name in dropped(screened, "relative")}
    assert len(gone) == 4 and all(gone & set(pair) for pair in kinships)


@pytest.mark.parametrize(
    "make", [lambda *design: make_lengths(*design), lambda sizes, loci, seed: make_dosages(sizes, 4 * loci, seed)]
)
def test_few_markers_seldom_take_strangers_for_relatives_but_find_duplicates(make):
    alarms = []
    for seed in range(30):
        genotypes = make((50, 50, 50), 30, seed)
        genotypes[1] = genotypes[0]
        gone = dropped(pm.screen(as_dataset(genotypes, (50, 50, 50))), "relative")
        assert gone & {"p0", "p1"}
        alarms.append(len(gone) - 1)
    assert np.mean(alarms) < 0.5


@needs_shared_data
def test_the_known_relatives_of_1000_genomes_are_found():
    folder = SHARED_DATA / "kg3_combined"
    data = pm.read_genotypes(folder / "all.bed", admixed=["ACB", "ASW"], sources=["YRI", "GBR"])
    king = pd.read_csv(folder / "relatives.tsv", sep="\t")
    gone = dropped(pm.screen(data, keep_outliers=True), "relative")
    close = king[king.iloc[:, -1] > 0.1]
    assert len(close) >= 6 and close.isin(gone).any(axis=1).all()
    assert gone <= set(king.to_numpy().ravel())


def test_poorly_called_loci_go_before_poorly_called_people():
    dosages = make_dosages((20, 20, 20), 500)
    dosages[5, 100:] = dosages[np.arange(60) % 5 > 1, :3] = -1
    screened = pm.screen(as_dataset(dosages, (20, 20, 20)))
    assert dropped(screened, "missing") == {"p5", "L0", "L1", "L2"}


@pytest.mark.parametrize("markers", ["snps", "microsatellites"])
@pytest.mark.slow
def test_with_a_tenth_of_the_genotypes_missing_posteriors_centre_on_the_truth(markers):
    """The data are made whole and then lose their genotypes, unevenly, as real ones do."""
    sizes, random = (25, 25, 25), np.random.default_rng(1)
    genotypes = make_dosages(sizes, 1000) if markers == "snps" else make_lengths(sizes, 40)
    whole = as_dataset(genotypes.copy(), sizes)
    chances = np.outer(
        np.repeat([0.05, 0.08, 0.17], sizes) * random.uniform(0.2, 1.8, 75), random.uniform(0, 2, genotypes.shape[1])
    )
    is_missing = random.random(chances.shape) < chances
    genotypes[is_missing] = -1
    gappy, reservoir = as_dataset(genotypes, sizes), pm.Reservoir.of_data(whole)
    assert gappy.missing_share == pytest.approx(0.1, abs=0.015)
    scenario = pm.Scenario(
        name="x",
        generations=3,
        size=200,
        founding={"A": [0.2, 0.8]},
        contributions={"B": pm.Constant(share=[0, 0.3])},
        sources=["A", "B"],
    )
    table = pm.simulate(scenario, like=gappy, reservoir=reservoir, simulations=5000, seed=1)
    errors, covered = [], []
    for row in range(120):
        truth = pm.simulate_dataset(scenario, like=whole, seed=2, row=row)
        observed = truth.sample.dosages() if markers == "snps" else truth.sample.lengths
        observed[is_missing] = -1
        found = pm.estimate(
            table, dict(pm.summarize(as_dataset(observed, sizes))), method="loclinear", engine="builtin"
        ).to_frame()
        values = pd.Series(truth.parameters)
        errors.append(found["mean"] - values)
        covered.append(values.between(found["lower"], found["upper"]))
    assert_mean_is(errors, 0, errors=3.5)
    assert np.mean(covered) > 0.88 and np.std(errors, axis=0)[1] < 0.06
