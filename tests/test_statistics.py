import numpy as np
import pandas as pd
import plain
import pytest
from helpers import ORACLE, as_dataset, make_dosages, make_lengths, write_populations
from hypothesis import given
from hypothesis import strategies as st

import pymethis as pm
from pymethis.evidence.genotypes.snps.snp_sample import SnpSample
from pymethis.evidence.genotypes.statistics.bit_counts import count_pairs
from pymethis.evidence.genotypes.statistics.genotype_columns import _extended_statistics, methis_statistics
from pymethis.evidence.genotypes.statistics.summarizer import mds_coordinates
from pymethis.evidence.tracts.tract_statistics import tract_columns
from pymethis.io.formats.vcf import VcfFile
from pymethis.tables.declarations import declare_by_spelling, is_known_name, names_in, usual_by_spelling

SEEDS = st.integers(0, 2**32)


def named(dosages, sizes, **options):
    return pm.summarize(as_dataset(dosages, sizes), **options)


def ours_and_methis(name, tmp_path):
    vcf = ORACLE / f"methis/exact/{name}.vcf.gz"
    samples = VcfFile(vcf).samples
    write_populations(tmp_path / "populations", samples, [sample.split("_")[0] for sample in samples])
    data = pm.read_genotypes(vcf, populations=tmp_path / "populations", admixed="adm", sources=["s1", "s2"])
    expected = pd.read_csv(ORACLE / f"methis/exact/{name}.sumstats.txt", sep=r"\s+").iloc[0]
    return pm.summarize(data, like_methis=True), expected


@pytest.mark.parametrize("name", ["ms_typical", "ms_allele1"])
def test_microsatellite_fst_asd_and_proportions_equal_methis(name, tmp_path):
    found, expected = ours_and_methis(name, tmp_path)
    expected = expected.filter(regex="Fst|ASD|props")
    assert len(expected) == 31
    np.testing.assert_allclose(found[expected.index], expected, rtol=1e-4)


@pytest.mark.parametrize("name", ["snp_typical", "snp_rare_folded", "snp_paper_sizes"])
def test_all_sixty_equal_methis(name, tmp_path):
    found, expected = ours_and_methis(name, tmp_path)
    assert list(found.index) == list(expected.index)
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-12)


SIZES = st.lists(st.integers(3, 30), min_size=3, max_size=5).map(tuple)
MISSING_SHARES = st.sampled_from([0, 0, 0.002, 0.1, 0.4])


def with_gaps(genotypes, sizes, share, seed):
    """Gaps that vary among people. The first two of each population stay whole."""
    random = np.random.default_rng(seed)
    is_missing = random.random(genotypes.shape[:2]) < share * random.uniform(0.5, 1.5, (len(genotypes), 1))
    is_missing[np.add.outer(np.cumsum(sizes) - sizes, [0, 1])] = is_missing[:, 0] = False
    genotypes[is_missing] = -1
    return genotypes


def assert_all_but_the_modes(found, expected):
    assert {name for name in found.index if not name.startswith(("mode", "between"))} == set(expected)
    np.testing.assert_allclose(found[list(expected)], list(expected.values()), rtol=1e-6, atol=1e-7)


@given(sizes=SIZES, loci=st.integers(200, 2500), missing=MISSING_SHARES, seed=SEEDS)
def test_snp_statistics_equal_their_definitions(sizes, loci, missing, seed):
    dosages = with_gaps(make_dosages(sizes, loci, seed), sizes, missing, seed)
    assert_all_but_the_modes(named(dosages, sizes), plain.statistics(dosages, sizes))


@given(sizes=SIZES, loci=st.integers(10, 200), missing=MISSING_SHARES, seed=SEEDS)
def test_microsatellite_statistics_equal_their_definitions(sizes, loci, missing, seed):
    lengths = with_gaps(make_lengths(sizes, loci, seed), sizes, missing, seed)
    expected = plain.statistics(lengths, sizes) | plain.size_statistics(lengths, sizes, 2)
    assert_all_but_the_modes(named(lengths, sizes), expected)


def test_two_people_without_a_locus_in_common_get_the_mean_distance():
    dosages = make_dosages((5, 5, 5), 100)
    dosages[10, :50] = dosages[11, 50:] = -1
    with pytest.warns(RuntimeWarning):
        distances = plain.distances(dosages)
    distances[10, 11] = np.nanmean(distances[np.triu_indices(15, 1)])
    assert named(dosages, (5, 5, 5))["mean.ASD.adm"] == pytest.approx(distances[10:, 10:][np.triu_indices(5, 1)].mean())


def test_proportions_of_three_sources_are_those_of_the_mixture():
    random = np.random.default_rng(1)
    shares = np.vstack([np.eye(3).repeat(60, axis=0), [[0.5, 0.35, 0.15]] * 30])
    dosages = random.binomial(2, shares @ random.beta(4, 4, (3, 20_000))).astype(np.int8)
    found = named(dosages, (60, 60, 60, 30))
    np.testing.assert_allclose(found.filter(like="mean.adm.props"), shares[-1], atol=0.02)


@given(people=st.integers(1, 70), loci=st.sampled_from([1, 63, 64, 1023, 1024, 1025, 16384, 17000]), seed=SEEDS)
def test_packing_and_counting_are_exact(people, loci, seed):
    dosages = np.random.default_rng(seed).integers(3, size=(people, loci), dtype=np.int8)
    sample = SnpSample.from_dosages(dosages, (people,))
    differences, heterozygous = count_pairs(sample.planes, 1.0)
    np.testing.assert_array_equal(sample.dosages(), dosages)
    np.testing.assert_array_equal(differences, np.tril(np.rint(plain.distances(dosages) * 2 * loci)))
    np.testing.assert_array_equal(heterozygous, (dosages == 1).sum(axis=1))


def test_counts_do_not_overflow():
    dosages = np.tile(np.int8([[0], [2]]), (4, 200_000))
    assert count_pairs(SnpSample.from_dosages(dosages, (8,)).planes, 1.0)[0].max() == 400_000
    crowd = np.vstack([np.full((700, 40), 2, np.int8), make_dosages((0, 5, 5), 40)])
    assert named(crowd, (700, 5, 5))["mean.het.s1"] == 0


@given(people=st.integers(4, 150), loci=st.integers(2, 60), clones=st.booleans(), seed=SEEDS)
def test_mds_finds_the_two_largest_eigenvalues_even_without_structure(people, loci, clones, seed):
    random = np.random.default_rng(seed)
    dosages = random.integers(3, size=(people, loci), dtype=np.int8)
    if clones:  # few distinct people make a matrix of low rank
        dosages = dosages[random.integers(3, size=people)]
    found = mds_coordinates(SnpSample.from_dosages(dosages, (1, 1, people - 2)))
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
    paper = names_in(methis_statistics(("A", "B", "MIX")), "paper")
    assert len(paper) == 16 + 4 + 5
    assert not [name for name in paper if name != "f3" and "adm" not in name]


def test_a_foreign_tables_statistics_are_told_from_its_parameters_by_name():
    assert all(is_known_name(known.name) for known in methis_statistics(tuple("ABCDEFGHIJKLM"), "microsatellites"))
    assert not any(map(is_known_name, ["s1.0", "s2.u", "Ne.N", "t1.1", "Afr.first", "generations"]))


@pytest.mark.parametrize("sources", [("A", "B"), ("A", "B", "C")])
@pytest.mark.parametrize("markers", ["snps", "microsatellites"])
def test_a_table_of_format_1_gets_the_sets_that_are_declared_today(sources, markers):
    declared = methis_statistics((*sources, "MIX"), markers) + _extended_statistics(sources, True, True)
    declared += tract_columns(sources, True)
    names = [known.name for known in declared]
    inferred = declare_by_spelling(names, usual_by_spelling(names))
    assert {known.name: known.sets for known in declared} == {name: known.sets for name, known in inferred.items()}
    assert all(known.meaning and "{" not in known.meaning for known in declared)
