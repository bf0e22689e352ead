"""Which chromosomes are autosomes, which is the sex chromosome, and which sites lie on none."""

import warnings

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from cohort import IS_MALE, NAMES, STUDY, even_map, make_sites, with_one_copy, write_lists, write_rows, write_vcf
from helpers import assert_mean_is

import pymethis as pm

pytestmark = pytest.mark.usefixtures("in_tmp_path")

ROMAN = [f"chr{name}" for name in ("I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI")]
REFSEQ = ["NC_000001.11", "NC_000002.12"]
CATTLE = ["NC_037328.1", "NC_037329.1"]


def kept(data):
    return list(data.sites["chromosome"].unique())


@pytest.mark.parametrize("block_bytes", [2000, 1 << 25], ids=["streamed", "whole"])
@pytest.mark.parametrize(
    ("autosomes", "others", "options"),
    [
        (ROMAN, ["chrM"], {}),
        (["X", "I", "XI"], [], {}),
        (ROMAN[:5], ["chrX"], {}),
        (["chrI", "chrX"], [], {"autosomes": 21}),
        (["1", "22"], ["23", "24", "26"], {}),
        (["1", "23", "26"], ["X"], {}),
        (["1", "23", "24", "25"], ["MT"], {}),
        (["1", "23", "28"], ["Z", "W"], {}),
        (["1", "23", "24", "X"], [], {"sex_chromosome": "none"}),
        (["LG1", "LG23"], ["LG12"], {"sex_chromosome": "lg12"}),
        (REFSEQ, ["NC_000023.11", "NC_000024.10", "NC_012920.1"], {}),
        (CATTLE, ["NC_037357.1", "NC_082638.1"], {"sex_chromosome": ["NC_037357.1", "NC_082638.1"]}),
        (["chr1", "chr2", "chr3"], ["chrY_KI270740v1_random", "chr6_GL000250v2_alt", "chrUn_KI270442v1", "chrEBV"], {}),
    ],
    ids=str,
)
def test_only_autosomes_are_taken_for_autosomes(autosomes, others, options, block_bytes, monkeypatch):
    monkeypatch.setattr("pymethis.io.formats.vcf._MOST_BLOCK_BYTES", block_bytes)
    vcf = write_vcf(*make_sites([*autosomes, *others]))
    data = pm.read_genotypes(vcf, **STUDY, **options)
    assert kept(data) == [f"chr{name}" if name == "X" else name for name in autosomes]
    assert data.autosomal.loci == 30 * len(autosomes) and data.account()["count"].sum() == 30 * len(others)
    assert pm.summarize(data).filter(like="X.").empty
    assert list(pm.read_allele_counts(vcf, rate=1e-8, **STUDY, **options).chromosomes) == autosomes


@pytest.mark.parametrize(
    ("chromosomes", "options", "message"),
    [
        (CATTLE, {}, "by accession .* Set `sex_chromosome`"),
        (["1", "2"], {"sex_chromosome": "LG12"}, "has no chromosome LG12"),
        (["1", "23", "24"], {"sexes": "sex.tsv"}, "males are heterozygous on most of 23.*set `autosomes`"),
        (["1", "Z"], {"sexes": "sex.tsv"}, 'females are heterozygous .* sex_system = "XY"'),
    ],
)
def test_a_sex_chromosome_in_doubt_is_refused(chromosomes, options, message):
    with pytest.raises(pm.PymethisError, match=message):
        pm.read_genotypes(write_vcf(*make_sites(chromosomes)), **STUDY, **options)


def test_sexes_without_a_sex_chromosome_are_pointed_out():
    with pytest.warns(pm.PymethisWarning, match="no usable SNP on X or Z"):
        pm.read_genotypes(write_vcf(*make_sites(["1", "2"])), sexes="sex.tsv", **STUDY)


@pytest.mark.parametrize(
    ("in_data", "in_map", "options"),
    [
        ("X", "23", {}),
        ("23", "chrX", {}),
        ("23", "23", {}),
        ("NC_000023.11", "X", {}),
        ("30", "X", {"autosomes": 29}),
        ("LG12", "LG12", {"sex_chromosome": "LG12"}),
    ],
)
def test_the_sex_chromosome_is_found_in_the_map_under_another_name(in_data, in_map, options):
    places, dosages = make_sites(["1", "2", in_data])
    vcf = write_vcf(places, with_one_copy(places, dosages, in_data, IS_MALE))
    options |= {"genetic_map": write_rows("x.gmap", even_map(["1", "2", in_map])), "sexes": "sex.tsv"}
    sites = pm.read_genotypes(vcf, **STUDY, **options).sites
    np.testing.assert_allclose(sites["cM"][sites["chromosome"] == "X"], np.arange(1, 31))
    rows = [
        (name, copy, chromosome, source, start, end)
        for name, is_male in zip(NAMES, IS_MALE, strict=True)
        for chromosome in ("1", in_data)
        for copy in range(2 - (is_male and chromosome == in_data))
        for source, start, end in (("A", 1, 9e6 + 1e6 * copy), ("B", 9e6 + 1e6 * copy, 3e7))
    ]
    table = write_rows("x.tsv", [("sample", "haplotype", "chromosome", "ancestry", "start", "end"), *rows])
    assert pm.read_tracts(table, **options).tracts.lengths == pytest.approx({"1": 30, "X": 30})


def test_a_genome_from_a_map_has_its_23_as_x_unless_autosomes_follow():
    scenario = pm.Scenario(name="x", generations=2, size=50, founding={"A": 0.5, "B": 0.5})
    for names, expected in ((["1", "23", "Y"], ["1", "X"]), (["1", "23", "24"], ["1", "23", "24"])):
        chart = pm.read_genetic_map(write_rows("x.gmap", even_map(names)))
        assert list(pm.simulate_tracts(scenario, people=2, chromosomes=chart, seed=1).lengths) == expected


def test_a_roman_x_keeps_its_own_map_beside_a_named_sex_chromosome():
    places, dosages = make_sites(["IX", "X", "XIX"])
    vcf = write_vcf(places, with_one_copy(places, dosages, "XIX", IS_MALE))
    chart = [(name, position, cm * (1 + len(name))) for name, position, cm in even_map(["IX", "X", "XIX"])]
    options = {"sex_chromosome": "XIX", "sexes": "sex.tsv", "genetic_map": write_rows("x.gmap", chart)}
    data = pm.read_genotypes(vcf, **STUDY, **options)
    assert data.sites.groupby("chromosome")["cM"].max().to_dict() == pytest.approx({"IX": 90, "chrX": 60, "X": 120})
    assert np.isfinite(pm.summarize(data)["X.snps.share.s1"])


def founded_by_mothers_from_a():
    return pm.Scenario(name="x", generations=8, size=400, founding={"A": 0.5, "B": 0.5}, female_share={"A": 1})


@pytest.mark.parametrize(("letter", "expected"), [("X", 2 / 3), ("Z", 1 / 3)])
def test_founding_mothers_give_two_thirds_of_x_and_one_third_of_z(letter, expected):
    """A mother has two of a couple's three copies of X, and one of its three copies of Z."""
    genome = {"1": 100, letter: 100}
    samples = [
        pm.simulate_tracts(founded_by_mothers_from_a(), people=20, males=5, chromosomes=genome, seed=seed)
        for seed in range(30)
    ]
    assert_mean_is([pm.TractData.of(tracts).ancestry().loc[letter, "A"] for tracts in samples], expected)
    pm.TractData.of(samples[0]).write("x.bed")
    frame = pd.read_csv("x.bed", sep="\t")
    copies = frame[frame["#chromosome"] == letter].groupby(["sex", "sample"])["haplotype"].nunique()
    assert copies.groupby("sex").agg(["size", "max"]).to_numpy().tolist() == [
        [15, 2 if letter == "X" else 1],
        [5, 1 if letter == "X" else 2],
    ]
    data = pm.read_tracts("x.bed", resolution=0)
    table = pm.simulate(founded_by_mothers_from_a(), like=data, simulations=40, seed=1)
    assert_mean_is(table.frame["X.share.s1"], expected)


@pytest.mark.parametrize(("name", "options"), [("chrZ", {}), ("5", {"sex_chromosome": 5, "sex_system": "ZW"})])
def test_snps_on_z_are_those_on_x_with_the_sexes_swapped(name, options):
    places, dosages = make_sites(["1", "2", name], each=300, step=300_000)
    dosages = with_one_copy(places, dosages, name, ~IS_MALE)
    birds = pm.read_genotypes(write_vcf(places, dosages), sexes="sex.tsv", **STUDY, **options)
    vcf = write_vcf([("X" if own == name else own, position) for own, position in places], dosages)
    swapped = dict(zip(NAMES, np.where(IS_MALE, "female", "male"), strict=True))
    mammals = pm.read_genotypes(vcf, sexes=swapped, **STUDY)
    pd.testing.assert_series_equal(pm.summarize(birds), pm.summarize(mammals))
    assert "(300 on Z)" in repr(birds) and birds.fingerprint() != mammals.fingerprint()
    excess = [
        pm.simulate(founded_by_mothers_from_a(), like=data, simulations=30, seed=1).frame["X.snps.excess.s1"].mean()
        for data in (birds, mammals)
    ]
    assert excess == pytest.approx([-1 / 6, 1 / 6], abs=0.05)


def write_bed(places, dosages):
    chromosomes, positions = zip(*places, strict=True)
    alleles = {"allele_1": ["G"] * len(places), "allele_2": ["A"] * len(places)}
    to_bed("x.bed", dosages.T, {"iid": NAMES, "chromosome": chromosomes, "bp_position": positions} | alleles)
    write_lists()
    return "x.bed"


@pytest.mark.parametrize("options", [{}, {"rate": 1e-8}], ids=str)
def test_unplaced_sites_change_nothing_about_the_placed_ones(options):
    places, dosages = make_sites(["1", "2"])
    clean = pm.read_genotypes(write_bed(places, dosages), **STUDY, **options)
    clean_counts = pm.read_allele_counts("x.bed", rate=1e-8, **STUDY)
    strays = [("0", 0), ("0", 500), ("un", 9), ("un", 9_000_000), ("1", 0), ("2", -70_000_000), ("scaffold_9", 40)]
    bed = write_bed([*strays, *places], np.vstack([dosages[: len(strays)], dosages]))
    data = pm.read_genotypes(bed, **STUDY, **options)
    assert data.fingerprint() == clean.fingerprint() and data.account()["count"].sum() == len(strays)
    np.testing.assert_array_equal(pm.read_allele_counts(bed, rate=1e-8, **STUDY).positions, clean_counts.positions)


def test_short_sequences_of_any_name_get_no_chromosomes_length():
    places, dosages = make_sites(["1", "2"])
    vcf = write_vcf([*places, ("tig7", 10), ("tig7", 900)], np.vstack([dosages, dosages[:2]]))
    assert kept(pm.read_genotypes(vcf, **STUDY)) == ["1", "2"]


def test_sites_that_are_all_unplaced_are_kept_unlinked():
    vcf = write_vcf(*make_sites(["un"]))
    with warnings.catch_warnings(action="error"):
        data = pm.read_genotypes(vcf, **STUDY)
    assert data.sample.loci == 30 and "cM" not in data.sites
    with pytest.raises(pm.PymethisError, match="no position on a chromosome"):
        pm.read_genotypes(vcf, rate=1e-8, **STUDY)
