import numpy as np
import pandas as pd
import plain
import pytest
from cyvcf2 import VCF
from helpers import ORACLE, make_dosages, write_populations
from hypothesis import given
from hypothesis import strategies as st

import pymethis as pm
from pymethis.data.sample import Sample
from pymethis.statistics.counts import count_pairs
from pymethis.statistics.names import PAPER_STATISTICS, STATISTICS
from pymethis.statistics.snps import mds_coordinates, snp_statistics

SEEDS = st.integers(0, 2**32)


def named(dosages, sizes, **options):
    return pd.Series(snp_statistics(Sample.from_dosages(dosages, sizes), **options), STATISTICS)


@pytest.mark.parametrize("name", ["snp_typical", "snp_rare_folded", "snp_paper_sizes"])
def test_all_sixty_equal_methis(name, tmp_path):
    vcf = ORACLE / f"methis/exact/{name}.vcf.gz"
    samples = VCF(str(vcf)).samples
    write_populations(tmp_path / "populations", samples, [sample.split("_")[0] for sample in samples])
    data = pm.read_genotypes(vcf, populations=tmp_path / "populations", admixed="adm", sources=["s1", "s2"])
    expected = pd.read_csv(ORACLE / f"methis/exact/{name}.sumstats.txt", sep=r"\s+").iloc[0]
    found = pm.summarize(data, like_methis=True)
    assert list(found.index) == list(expected.index)
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-12)


@given(sizes=st.tuples(*[st.integers(3, 45)] * 3), loci=st.integers(200, 2500), seed=SEEDS)
def test_statistics_equal_their_definitions(sizes, loci, seed):
    dosages = make_dosages(sizes, loci, seed)
    expected = pd.Series(plain.statistics(dosages, sizes))
    assert len(expected) == 58
    np.testing.assert_allclose(named(dosages, sizes)[expected.index], expected, rtol=1e-6, atol=1e-8)


@given(people=st.integers(1, 70), loci=st.sampled_from([1, 63, 64, 1023, 1024, 1025, 16384, 17000]), seed=SEEDS)
def test_packing_and_counting_are_exact(people, loci, seed):
    dosages = np.random.default_rng(seed).integers(3, size=(people, loci), dtype=np.int8)
    sample = Sample.from_dosages(dosages, (people,))
    differences, heterozygous = count_pairs(sample.planes)
    np.testing.assert_array_equal(sample.dosages(), dosages)
    np.testing.assert_array_equal(differences, np.tril(np.rint(plain.distances(dosages) * 2 * loci)))
    np.testing.assert_array_equal(heterozygous, (dosages == 1).sum(axis=1))


def test_counts_do_not_overflow():
    dosages = np.tile(np.int8([[0], [2]]), (4, 200_000))
    assert count_pairs(Sample.from_dosages(dosages, (8,)).planes)[0].max() == 400_000
    crowd = np.vstack([np.full((700, 40), 2, np.int8), make_dosages((0, 5, 5), 40)])
    assert named(crowd, (700, 5, 5))["mean.het.s1"] == 0


@given(people=st.integers(4, 150), loci=st.integers(2, 60), clones=st.booleans(), seed=SEEDS)
def test_mds_finds_the_two_largest_eigenvalues_even_without_structure(people, loci, clones, seed):
    random = np.random.default_rng(seed)
    dosages = random.integers(3, size=(people, loci), dtype=np.int8)
    if clones:  # few distinct people make a matrix of low rank
        dosages = dosages[random.integers(3, size=people)]
    found = mds_coordinates(Sample.from_dosages(dosages, (people,)))
    expected = plain.mds(plain.distances(dosages))
    np.testing.assert_allclose(found.T @ found, expected.T @ expected, atol=1e-7 * people)


def test_proportions_pass_one_unless_folded_like_methis():
    sources = make_dosages((20, 20, 0), 2000)
    dosages = np.vstack([sources, sources[:20]])
    assert named(dosages, (20, 20, 20))["perc100.adm.props"] > 1
    assert named(dosages, (20, 20, 20), like_methis=True)["perc100.adm.props"] <= 1


def test_swapping_the_sources_mirrors_the_proportions():
    dosages = make_dosages((9, 14, 8), 900)
    swapped = named(dosages[np.r_[9:23, 0:9, 23:31]], (14, 9, 8))
    assert swapped["perc10.adm.props"] == pytest.approx(1 - named(dosages, (9, 14, 8))["perc90.adm.props"])


def test_a_sample_without_variation_gives_undefined_values():
    found = named(np.zeros((6, 10), np.int8), (2, 2, 2))
    assert found["mean.het.adm"] == 0
    assert found[["f3", "Fst.s1.s2", "mean.adm.props", "mode.adm.props"]].isna().all()


def test_the_papers_statistics_are_those_it_lists():
    assert len(PAPER_STATISTICS) == 16 + 4 + 5
    assert not [name for name in PAPER_STATISTICS if name != "f3" and "adm" not in name]
