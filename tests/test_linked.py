"""Linked SNPs, X, uncertain sources and their statistics, against the tracts, plain versions and theory."""

from dataclasses import replace

import demes
import msprime
import numpy as np
import pandas as pd
import pytest
from helpers import as_dataset, assert_mean_is, make_dosages, vcf_text, write_populations
from hypothesis import given
from hypothesis import strategies as st

import pymethis as pm
from pymethis.evidence.cohort import as_cohort
from pymethis.evidence.genotypes.genome import Genome
from pymethis.evidence.genotypes.placement import place_sites
from pymethis.evidence.genotypes.snps.snp_sample import CHUNK_LOCI, SnpSample
from pymethis.evidence.genotypes.statistics.linkage import call_tracts, window_scores
from pymethis.simulation.jobs import Simulator, prepare_job

PULSE = pm.Scenario(name="pulse", generations=10, size=1000, founding={"A": 0.4, "B": 0.6})


def mapped(dosages, sizes, chromosomes, *, males=None, drift=0):
    """Sites evenly spaced on chromosomes of 100 cM."""
    data, each = as_dataset(dosages, sizes), dosages.shape[1] // len(chromosomes)
    places = {
        "chromosome": np.repeat(chromosomes, each),
        "position": np.tile(np.linspace(1, 1e8, each, dtype=int), len(chromosomes)),
    }
    people = data.people if males is None else data.people.assign(male=males)
    return place_sites(
        replace(data, sites=data.sites.assign(**places), people=people, source_drift=drift), Genome(rate=1e-8)
    )


def diagnostic(people, chromosomes, each=1000, **options):
    """Every SNP tells the sources apart, so a dosage is the number of copies from A."""
    dosages = np.repeat([2, 0, 1], [20, 20, people])[:, None].repeat(each * len(chromosomes), axis=1)
    return mapped(dosages.astype(np.int8), (20, 20, people), chromosomes, **options)


def test_snps_and_tracts_come_from_one_pedigree_and_the_same_crossovers():
    males = np.arange(47) % 2 == 0
    genotypes = diagnostic(7, ["2", "1", "7", "X"], males=males)
    shape = pm.simulate_tracts(PULSE, people=7, chromosomes={"1": 100, "2": 100, "3": 60, "X": 100}, seed=1)
    tracts = replace(pm.TractData.of(replace(shape, males=males[40:])), names=genotypes.names)
    job = prepare_job(as_cohort((genotypes, tracts)), 1)
    sample, true = Simulator(job, 1).sample(PULSE.histories({})[0], job.random_states(rows=np.arange(1))[0])[1].values()
    assert list(true.lengths) == ["1", "2", "3", "X"]
    for name in ("1", "2", "X"):
        origins = true.origins_at(name, np.linspace(0, 100, 1000))
        copies = (origins[::2] == 0).astype(int) + (np.where(origins[1::2] < 0, origins[::2], origins[1::2]) == 0)
        assert (sample.dosages()[40:, genotypes.sites["chromosome"] == name] == copies).mean() > 0.995


def test_admixture_ld_heterozygosity_and_the_spread_of_ancestry_follow_theory():
    data = diagnostic(30, list("12345"), each=500)
    frame = pm.simulate(PULSE, like=data, simulations=600, seed=1).frame
    # Averaged over blocks of d / 2, the covariance of a person's share at two places d apart.
    for distance in (4, 16):
        gaps = distance + np.subtract.outer(*[np.linspace(0, distance / 2, 50)] * 2)
        expected = (0.24 / 2 * ((1 + np.exp(-gaps / 50)) / 2) ** 10).mean()
        attenuation = (40 / 41) ** -2  # from the half copy that is added to each allele's count
        assert frame[f"ALD.s1.{distance}cM"].mean() == pytest.approx(expected * attenuation, rel=0.03)
    assert frame["between.het.s1.mean"].mean() == pytest.approx(0.48, abs=0.01)
    assert frame["local.het.s1.mean"].mean() == pytest.approx(0.48, abs=0.01)
    gaps = np.abs(np.subtract.outer(*[np.linspace(0, 100, 400)] * 2))
    within = (((1 + np.exp(-gaps / 50)) / 2) ** 10).mean()
    assert_mean_is(frame["var.adm.props"], 0.24 / 2 * (within / 5 + 0.5**10 * 4 / 5))


@given(st.integers(2, 4), st.sampled_from([3, 64, 70]), st.integers(1, 2500), st.booleans(), st.integers(0, 99))
def test_scores_equal_their_definitions(sources, people, loci, has_gaps, seed):
    random = np.random.default_rng(seed)
    dosages = random.integers(-has_gaps, 3, (people, loci), np.int8)
    shares = random.uniform(0.02, 0.98, (sources + 1, loci + -loci % CHUNK_LOCI)).astype(np.float32)
    ends, last = np.sort([*random.integers(loci + 1, size=8), loci]), sources - 1
    p, admixed = shares[:-1, :loci].astype(float), shares[-1, :loci]
    copies, mean = np.arange(3)[:, None], p.mean(axis=0)
    values = [(p[s] - p[-1]) / (mean * (1 - mean)) * (copies / 2 - p[-1]) for s in range(last)]
    for s in range(sources):
        rest = np.delete(p, s, axis=0).mean(axis=0)
        m = (p[s] + rest) / 2
        values.append(((p[s] - rest) / (m * (1 - m))) ** 2 * np.array([m * m, -m * (1 - m), (1 - m) ** 2]))

    def chances(a, b):
        return np.array([(1 - a) * (1 - b), a * (1 - b) + b * (1 - a), a * b])

    values += [np.log(chances(p[a], p[b]) / chances(p[0], p[0])) for b in range(1, sources) for a in range(b + 1)]
    values = np.array(values)
    values = np.concatenate([values, (values * chances(admixed, admixed)).sum(axis=1, keepdims=True)], axis=1)
    running = np.pad(values[:, dosages, np.arange(loci)].cumsum(axis=2), ((0, 0), (0, 0), (1, 0)))
    planes = SnpSample.from_dosages(dosages, (people,)).planes
    scores, _ = window_scores(planes, shares, ends, sources, len(values), has_gaps)
    expected = np.diff(running[:, :, ends], prepend=0).transpose(2, 0, 1)
    np.testing.assert_allclose(scores[:, :, :people], expected, rtol=1e-3, atol=0.3)


@given(st.integers(2, 3), st.integers(0, 99))
def test_the_called_tracts_are_the_likeliest_path(sources, seed):
    pairs = [(low, high) for high in range(sources) for low in range(high + 1)]
    scores = np.random.default_rng(seed).normal(0, 3, (30, len(pairs), 64)).astype(np.float32)
    columns = call_tracts(scores, 1, np.array([0, 18, 30]), sources, 2)
    tracts = pm.Tracts(tuple("ABC"), {"1": 18, "2": 12}, np.zeros(2, bool), *columns)
    costs = 3.5 * np.array([[min((a != c) + (b != d), (a != d) + (b != c)) for c, d in pairs] for a, b in pairs])
    for name, own in (("1", scores[:18, :, 1]), ("2", scores[18:, :, 1])):
        own[:, 0], best = 0, np.zeros(len(pairs))
        for row in own:
            best = (best[:, None] - costs).max(axis=0) + row
        path = [pairs.index(tuple(pair)) for pair in tracts.origins_at(name, np.arange(0.5, len(own)))[2:].T.tolist()]
        assert own[range(len(own)), path].sum() - costs[path[:-1], path[1:]].sum() == pytest.approx(best.max(), abs=0.1)


@pytest.mark.parametrize("linked", [False, True])
def test_simulated_sources_have_the_observed_statistics_and_drift_within_its_limit(linked):
    dosages, names = make_dosages((15, 15, 20), 6000), ["mean.het.s1", "mean.het.s2", "Fst.s1.s2"]
    data = mapped(dosages, (15, 15, 20), list("123")) if linked else as_dataset(dosages, (15, 15, 20))
    pure, found = pm.Scenario(name="A", generations=2, size=10_000, founding={"A": 1, "B": 0}), {}
    for drift in (0, 0.02):
        frame = pm.simulate(pure, like=replace(data, source_drift=drift), simulations=400, seed=1).frame
        np.testing.assert_allclose(frame[names].mean(), pm.summarize(data)[names], rtol=0.003)
        found[drift] = frame["Fst.s1.adm"]
    assert found[0].mean() == pytest.approx(0, abs=5e-4)
    assert found[0.02].mean() == pytest.approx(0.02 / 3, rel=0.15) and found[0.02].max() < 0.025
    exact = pm.simulate(pure, like=data, simulations=50, seed=1, like_methis=True)
    assert exact.frame["mean.het.s1"].mean() == pytest.approx(pm.summarize(data)["mean.het.s1"] * 29 / 30, rel=0.003)
    assert len(exact.statistics) == 60


def test_x_is_read_with_its_sexes(tmp_path):
    names, random = [f"p{n}" for n in range(12)], np.random.default_rng(1)
    calls = np.array(["0/0", "0/1", "1/1"])[random.integers(3, size=(8, 12))]
    records = [("chr1", 1 + 4_000_000 * n, "A", "G", "PASS", row) for n, row in enumerate(calls)]
    on_x = [["0", "0/1", "1", "1/1"] * 3, ["1/1", "0/0", "0/.", "0/1"] * 3, ["0/1", "0/1", "0/0", "1/1"] * 3]
    records = [*(("chrX", 10**7 * (n + 1), "A", "G", "PASS", row) for n, row in enumerate(on_x)), *records]
    (tmp_path / "a.vcf").write_text(vcf_text(names, records))
    write_populations(tmp_path / "p.tsv", names, np.repeat(["A", "B", "MIX"], 4))
    given = {"populations": tmp_path / "p.tsv", "admixed": "MIX", "sources": ["A", "B"]}
    data = pm.read_genotypes(tmp_path / "a.vcf", sexes=dict(zip(names, "MF" * 6, strict=True)), **given)
    assert data.sample.dosages()[:4, -2:].T.tolist() == [[0, 1, 2, 2], [2, 0, 0, 1]]
    assert data.autosomal.loci == 8 and "pseudoautosomal" in data.account()["reason"].iloc[0]
    plain = pm.summarize(pm.read_genotypes(tmp_path / "a.vcf", **given))
    np.testing.assert_allclose(pm.summarize(data)[plain.index], plain, atol=1e-5)
    with pytest.raises(pm.PymethisError, match="males are heterozygous on most of X"):
        pm.read_genotypes(tmp_path / "a.vcf", sexes=dict(zip(names, "FM" * 6, strict=True)), **given)


@pytest.mark.slow
def test_with_x_every_scenario_estimates_sex_bias():
    like = diagnostic(40, [*"123", "X"], each=300, males=np.arange(80) % 2 == 0)
    table = pm.simulate(PULSE, like=like, simulations=3000, seed=1)
    assert list(table.parameters("pulse")) == ["A.female", "B.female"]
    truth = pm.Scenario(**dict(PULSE) | {"female_share": {"A": 0.95}})
    rows = [pm.summarize(pm.simulate_dataset(truth, like=like, seed=2, row=row)) for row in range(20)]
    assert_mean_is([row["X.snps.share.s1"] for row in rows], (2 * 0.76 + 0.04) / 3)
    assert pm.train_networks(table).predict(pd.DataFrame(rows))["A.female"].mean() > 0.7


def test_a_history_runs_in_msprime_with_the_same_ancestry(tmp_path):
    scenario = pm.Scenario(
        name="x",
        generations=6,
        size=pm.ExponentialSize(founding=200, last=400),
        founding={"A": [0.3, 0.5]},
        contributions={"A": pm.Pulses(pulses=[pm.Pulse(time=6, share=0.2)]), "B": pm.Constant(share=0.1)},
    )
    like = pm.TractData.of(pm.simulate_tracts(scenario, people=20, chromosomes={"1": 100}, seed=1), admixed="1 Mix")
    table = pm.simulate(scenario, like=like, simulations=100, seed=1)
    history = pm.infer_history(table, pm.estimate(table, method="rejection", engine="builtin"))
    history.write_demes(tmp_path / "history.yaml")
    demes.load(tmp_path / "history.yaml").assert_close(graph := history.to_demes())
    assert [graph["_1_Mix"].size_at(time) for time in (0, 6)] == [400, 200]
    lineages = msprime.Demography.from_demes(graph).debug().lineage_probabilities([10])[0, 3]
    expected = scenario.histories({name: [value] for name, value in history.typical.items()}).ancestry()[0, -1]
    np.testing.assert_allclose(lineages[1:3], expected, atol=1e-6)
    assert msprime.sim_ancestry({"_1_Mix": 5}, demography=msprime.Demography.from_demes(graph)).first().num_roots == 1


@pytest.mark.slow
def test_a_study_with_snps_a_map_and_tracts_runs_on_the_people_who_have_both(tmp_path):
    like = mapped(make_dosages((15, 15, 12), 2000), (15, 15, 12), ["1", "2"])
    sample = pm.simulate_dataset(PULSE, like=like, seed=1)
    sample.write(tmp_path)
    tracts = pm.simulate_tracts(PULSE, people=12, chromosomes={"1": 100, "2": 100}, seed=1)
    pm.TractData.of(tracts, names=[*sample.names[:0:-1], "stranger"]).write(tmp_path / "tracts.bed")
    files = 'genotypes = "genotypes.vcf.gz"\npopulations = "populations.tsv"\ntracts = "tracts.bed"\nrate = 1e-8'
    (tmp_path / "study.toml").write_text(
        f'[scenarios.dated]\ngenerations = [3, 30]\nsize = 500\n[data]\n{files}\nadmixed = "MIX"\n'
        'sources = ["A", "B"]\nmax_kinship = 1\n'
    )
    results = pm.run(tmp_path / "study.toml", out=tmp_path / "out", simulations=100, engine="builtin")
    assert results.cohort.genotypes.names == results.cohort.tracts.names == sample.names[1:]
    assert {name.split(".")[0] for name in results.posterior.statistics} >= {"Fst", "between", "ALD", "local", "tracts"}
    assert results.posterior.to_frame().loc["A.founding", "median"] == pytest.approx(0.4, abs=0.2)
    assert len(demes.load(tmp_path / "out/history.yaml").demes) == 4
