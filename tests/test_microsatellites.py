"""Inheritance and mutation of microsatellites, against theory and against MetHis."""

import numpy as np
import pandas as pd
import plain
import pytest
from helpers import as_dataset, assert_mean_is, history, make_lengths, methis_replicates, simulated
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import pymethis as pm
from pymethis.evidence.genotypes.dataset import blank_sample
from pymethis.evidence.genotypes.microsatellites.microsatellite_inheritance import MicrosatelliteInheritance
from pymethis.evidence.genotypes.microsatellites.microsatellite_sample import infer_motifs
from pymethis.pedigree.ancestors import draw_pedigree

START = 1000
EVEN = {"rate_variation": 0, "range": 900, "indel_rate": 0}


def inheritance(alleles, loci, people, motif=3):
    """`alleles` gives each length's frequency in the two sources."""
    rows = [(locus, length, *shares) for locus in range(loci) for length, shares in alleles.items()]
    reservoir = pm.read_reservoir(
        pd.DataFrame(rows, columns=["locus", "allele", "a", "b"]), sources=["a", "b"], motif=motif
    )
    return MicrosatelliteInheritance(reservoir, blank_sample(reservoir, (2, 2, people), loci))


def changes(generations, *, size=100_000, people=100, loci=2000, seed=1, **mutation):
    """(people, loci, 2) changes of length since sources that are fixed for one allele."""
    past = history(size, (0.5, 0.5), [(0, 0)] * generations, **EVEN | mutation)
    genomes, pedigree = inheritance({START: (1, 1)}, loci, people), draw_pedigree(past, people, seed=seed)
    lengths = simulated(genomes, pedigree, np.random.default_rng(seed), past).lengths.astype(int) - START
    assert not lengths[:4].any()
    return lengths[4:]


@pytest.mark.parametrize("geometric", [0, 0.26, 0.7])
def test_one_meiosis_steps_by_a_geometric_number_of_repeats(geometric):
    found = changes(0, rate=0.1, geometric=geometric)
    assert_mean_is((found != 0).reshape(-1, 2), 0.1)  # both haplotypes alike
    steps = found[found != 0]
    assert not (steps % 3).any()
    assert_mean_is(steps > 0, 0.5)
    repeats = np.arange(1, 6)
    assert_mean_is(np.abs(steps)[:, None] == 3 * repeats, (1 - geometric) * geometric ** (repeats - 1))


def test_indels_are_of_one_base_at_their_own_rate():
    found = changes(0, rate=0.02, indel_rate=0.05, geometric=0).ravel()
    assert_mean_is(found[:, None] == [-3, -1, 1, 3], [0.01, 0.025, 0.025, 0.01])


@pytest.mark.parametrize("generations", [5, 40])
def test_the_variance_of_length_grows_with_every_meiosis(generations):
    rate, geometric = 0.01, 0.4
    squares = (changes(generations, rate=rate, geometric=geometric) / 3) ** 2
    assert_mean_is(squares.mean(axis=(0, 2)), (generations + 1) * rate * (1 + geometric) / (1 - geometric) ** 2)


def test_mutation_and_drift_reach_the_balance_of_ohta_and_kimura():
    """With single steps, homozygosity is 1 / sqrt(1 + 8 N u), and the mean squared difference is 4 N u (Moran)."""
    size, rate = 50, 0.005
    runs = np.array([changes(1000, size=size, people=10, loci=100, seed=s, rate=rate, geometric=0) for s in range(60)])
    differences = (runs[:, :5] - runs[:, 5:]) / 3
    effective = size + 0.5 + 1  # no selfing, and the two generations in which the sample shares no ancestor
    assert_mean_is((differences**2).mean(axis=(1, 2, 3)), 4 * effective * rate)
    assert (differences == 0).mean() == pytest.approx((1 + 8 * effective * rate) ** -0.5, abs=0.015)


def test_rates_vary_among_loci_as_a_gamma_law():
    shares = (changes(0, people=1000, loci=3000, rate=0.05, rate_variation=0.5) != 0).mean(axis=(0, 2))
    assert_mean_is(shares, 0.05)
    assert_mean_is((shares - 0.05) ** 2 - shares * (1 - shares) / 1999, 0.025**2)


def test_lengths_stay_within_their_limits_and_on_their_ladder():
    busy = {"loci": 50, "rate": 0.1, "geometric": 0.6}
    assert set(changes(200, range=5, **busy).ravel()) == {-6, -3, 0, 3, 6}
    assert set(changes(200, shortest=START - 4, longest=START + 7, **busy).ravel()) == {-3, 0, 3, 6}
    assert set(changes(200, range=3, motif=5, **busy).ravel()) == {-5, 0, 5}


@pytest.mark.parametrize("seed", range(3))
def test_genomes_are_those_of_making_every_gamete(seed):
    """On one small, inbred pedigree: each person's dosage and each pair's sharing, averaged over loci."""
    random, past = np.random.default_rng(seed), history(12, (0.6, 0.4), [(0.2, 0.05)] * 5, rate=0, indel_rate=0)
    pedigree = draw_pedigree(past, 8, seed=seed, like_methis=True)
    genomes = inheritance({100: (0.9, 0.2), 102: (0.04, 0.8), 110: (0.06, 0)}, 20_000, 8)
    ours = (simulated(genomes, pedigree, random, past).lengths[4:] == 100).sum(axis=2).T
    theirs = plain.inherit(pedigree.parents, 8, np.array([[0.9], [0.2]]).repeat(20_000, axis=1), random).T
    assert_mean_is(ours - theirs, 0)
    assert_mean_is(ours[:, :, None] * ours[:, None] - theirs[:, :, None] * theirs[:, None], 0)
    assert_mean_is((ours[1:] - ours.mean(axis=0)) * (ours[:-1] - ours.mean(axis=0)), 0)


@pytest.mark.parametrize("name", ["isolation", "recent_pulses"])
def test_like_methis_has_the_distributions_of_methis(name):
    p_values = methis_replicates("ms", name, 15, like_methis=True)
    assert len(p_values) == 31 and p_values.min() > 0.01 / 62, p_values.nsmallest()


@given(motif=st.integers(1, 6), start=st.integers(50, 400), seed=st.integers(0, 1000))
def test_a_motif_is_judged_from_the_alleles_despite_one_off_its_ladder(motif, start, seed):
    lengths = start + motif * stats.binom.rvs(12, 0.5, size=(200, 3, 2), random_state=seed)
    lengths[0, :, 0] += 1
    lengths[:, 2] = start  # a locus that cannot tell follows the others
    assert infer_motifs(lengths.astype(np.int16)).tolist() == [motif] * 3


def test_mutation_priors_are_drawn_recorded_and_felt(tmp_path, data):
    cattle = as_dataset(make_lengths((20, 20, 20), 25), (20, 20, 20))
    mutation = pm.Mutation(rate=pm.LogUniform(1e-4, 0.05), geometric=[0, 0.5], motif=[1, 2], range=[30, 50])
    shared = {"generations": 30, "size": 2000, "founding": {"A": 0.5}, "sources": ["A", "B"]}
    scenarios = [pm.Scenario(name="free", mutation=mutation, **shared), pm.Scenario(name="usual", **shared)]
    pm.simulate(scenarios, like=cattle, simulations=200, seed=1, out=tmp_path / "t.arrow")
    table = pm.read_table(tmp_path / "t.arrow")
    assert list(table.parameters("free")) == [f"mutation.{name}" for name in ("rate", "geometric", "motif", "range")]
    assert table.scenario("usual").mutation == pm.Mutation() and table.provenance.data.motifs == (2,) * 25
    assert table.rows("free").corr("spearman").loc["mutation.rate", "mean.alleles.adm"] > 0.5
    with pytest.raises(pm.PymethisError, match="only microsatellites mutate"):
        pm.simulate(pm.catalog("fortes-lima-2021", mutation=mutation), like=data, seed=1)
