"""Files as real programs write them give what a plain file gives, or a refusal that says what would do."""

import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from cohort import CALLS, IS_MALE, NAMES, POPULATIONS, STUDY, even_map, make_sites, write_lists, write_rows, write_vcf
from helpers import make_lengths

import pymethis as pm

pytestmark = pytest.mark.usefixtures("in_tmp_path")

PLACES, DOSAGES = make_sites(["1", "2"], each=40)
IS_LOST = np.random.default_rng(1).random(DOSAGES.shape) < 0.1
GAPPED = np.where(IS_LOST, -1, DOSAGES)
READS = np.stack([5 * (2 - DOSAGES), 5 * DOSAGES], axis=2)


def formatted(template, *columns):
    return np.vectorize(template.format, otypes=[object])(*columns)


def read(name, **options):
    return pm.read_genotypes(name, **STUDY | options)


def counted(name, **options):
    return pm.read_allele_counts(name, rate=1e-8, max_r2=1, min_difference=0, **STUDY, **options)


def assert_same_genotypes(data, expected=GAPPED):
    """Whichever allele is counted."""
    found = data.sample.dosages().T
    assert found.shape == expected.shape
    assert ((found == expected).all(axis=1) | (found == np.where(expected < 0, -1, 2 - expected)).all(axis=1)).all()


@pytest.mark.parametrize(
    ("cell", "is_missing"),
    [
        ("0/0:0,0:0:0:0,0,0:.", True),  # GATK 4.2 to 4.5
        ("0/0:.:.:0", True),  # the same, reblocked
        ("0/0:43,0:43:0:0,0,83", True),  # what GATK 4.6 no longer calls
        ("0/0:0,0:0:1:0,3,29", True),  # GLnexus on DeepVariant's calls
        ("0/0:9,0:9:27:0,27,400:lowDP", True),
        ("0/0:0,0:0:40", False),  # imputed
        ("0|0:0,0:0:0", False),
        ("0/0:0,0:0", False),
        ("0/0:1,0:1:3:0,3,31:PASS", False),
    ],
)
def test_a_call_without_data_behind_it_is_missing(cell, is_missing):
    cells = np.where(IS_LOST, cell, formatted("{}:{},{}:10:30", CALLS[DOSAGES], *np.moveaxis(READS, 2, 0)))
    vcf, expected = write_vcf(PLACES, cells, "GT:AD:DP:GQ:PL:FT"), np.where(IS_LOST, -1 if is_missing else 0, DOSAGES)
    data = read(vcf)
    np.testing.assert_array_equal(data.sample.dosages().T, expected)
    assert data.account()["count"].sum() == IS_LOST.sum() * is_missing
    np.testing.assert_array_equal(
        counted(vcf, field="GT").panels, counted(write_vcf(PLACES, expected, name="plain.vcf")).panels
    )


@pytest.mark.parametrize(
    ("keys", "template", "alternate"),
    [
        ("GT:AD", "{0}:{1},{2}", "G"),
        ("GT:AD", "{0}:{1},{2},0", "G,<NON_REF>"),
        ("GT:DP:RD:AD", "{0}:10:{1}:{2}", "G"),
        ("GT:RO:AO", "{0}:{1}:{2}", "G"),
    ],
    ids=["standard", "gVCF", "VarScan", "freebayes"],
)
def test_reads_are_counted_under_each_callers_keys(keys, template, alternate):
    cells = formatted(template, CALLS[DOSAGES], *np.moveaxis(READS, 2, 0))
    data = counted(write_vcf(PLACES, cells, keys, alternate=alternate))
    np.testing.assert_array_equal(data.counts, READS[:, -8:])
    assert not data.are_genotypes.any()


@pytest.mark.parametrize("lacking", [".", ".,.", "7", "0,0"])
def test_a_sample_without_reads_of_both_alleles_gives_its_genotypes(lacking):
    on_chip = np.arange(len(NAMES)) >= 20
    depths = np.where(on_chip, lacking, formatted("{},{}", *np.moveaxis(READS, 2, 0)))
    vcf = write_vcf(PLACES, formatted("{}:{}", CALLS[DOSAGES], depths), "GT:AD")
    known = {"exact_panels": True, "error": 0.01}  # so that nothing is learnt from who is in the sample
    mixed, of_calls = counted(vcf, **known), counted(vcf, field="GT")
    of_reads = counted(vcf, exclude=NAMES[20:], field="AD", **known)
    assert mixed.are_genotypes.tolist() == on_chip[-8:].tolist()
    np.testing.assert_array_equal(mixed.counts, np.hstack([of_reads.counts, of_calls.counts[:, 4:]]))
    fixed = {"founder": "A", "pulses": [("B", 10)], "shares": [0.4], "contrast": 1, "bootstrap": 0}
    parts = [
        pm.date_pulses(data, **fixed)
        for data in (mixed, of_reads, counted(vcf, exclude=NAMES[16:20], field="GT", **known))
    ]
    assert parts[0].log_likelihood == pytest.approx(parts[1].log_likelihood + parts[2].log_likelihood, abs=1e-3)
    with pytest.raises(pm.PymethisError, match=r"no reads of both alleles .* for M20, M21, M22, M23"):
        counted(vcf, field="AD")


def test_reads_are_found_though_the_first_record_has_none():
    cells = formatted("{}:{},{}", CALLS[DOSAGES], *np.moveaxis(READS, 2, 0))
    vcf = Path(write_vcf(PLACES, cells, "GT:AD", '##FORMAT=<ID=AD,Number=R,Type=Integer,Description="">\n'))
    vcf.write_text(vcf.read_text().replace("GT:AD", "GT:XX", 1))
    np.testing.assert_array_equal(counted(vcf).counts[1:], READS[1:, -8:])


def test_without_cyvcf2_only_bcf_is_refused_and_with_a_remedy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cyvcf2", None)
    Path("x.bcf").write_bytes(b"BCF\x02\x02")
    cells = formatted("0|1:{}:{}", DOSAGES // 2, DOSAGES % 2)
    vcf = write_vcf(PLACES, cells, "GT:AN1:AN2", "##ANCESTRY=<A=0,B=1>\n", name="x.anc.vcf")
    assert len(pm.read_tracts(vcf, genetic_map=write_rows("x.gmap", even_map("12"))).names) == len(NAMES)
    with pytest.raises(pm.PymethisError, match="Convert it with `bcftools view"):
        read("x.bcf")


@pytest.mark.parametrize("map_columns", [(0, 1, 2, 3), (0, 1, 3)], ids=["with cM", "without"])
@pytest.mark.parametrize(
    "genotypes",
    [
        ["A A", "A G", "G G", "0 0"],
        ["AA", "AG", "GG", "00"],
        ["1 1", "1 2", "2 2", "0 0"],
        ["0 0", "0 1", "1 1", "9 9"],
        ["00", "01", "11", ".."],
        ["A A", "A G", "G G", "N N"],
    ],
    ids=" ".join,
)
def test_a_ped_is_read_in_each_of_plinks_codings(genotypes, map_columns):
    write_lists()
    write_rows("x.map", np.array([(name, f"rs{at}", 0, at) for name, at in PLACES])[:, map_columns])
    people = zip(POPULATIONS, NAMES, np.array(genotypes)[GAPPED.T], strict=True)
    write_rows("x.ped", [(family, name, 0, 0, 0, -9, *row) for family, name, row in people], " ")
    data = read("x.ped")
    assert_same_genotypes(data)
    assert data.sites["position"].tolist() == [at for _, at in PLACES]


def write_bed(names=NAMES):
    chromosomes, positions = zip(*PLACES, strict=True)
    people = {"fid": POPULATIONS, "iid": names, "sex": np.where(IS_MALE, 1, 2)}
    to_bed("x.bed", np.where(IS_LOST, -127, DOSAGES).T, people | {"chromosome": chromosomes, "bp_position": positions})
    write_lists()


def test_a_pgen_may_have_a_bim_and_a_fam():
    pgenlib = pytest.importorskip("pgenlib")
    write_bed()
    Path("x.bed").unlink()
    with pgenlib.PgenWriter(b"x.pgen", len(NAMES), variant_ct=len(PLACES)) as writer:
        writer.append_biallelic_batch(np.where(IS_LOST, -9, DOSAGES).astype(np.int8))
    assert_same_genotypes(read("x.pgen"))


@pytest.mark.filterwarnings("ignore:.*no usable SNP on X")
def test_names_may_start_again_in_each_family():
    write_bed([str(number % 8 + 1) for number in range(len(NAMES))])
    data = read("x.bed", populations=None, sexes="x.fam")
    assert data.people["male"].tolist() == IS_MALE.tolist() and data.names[0] == "M_1"
    clusters = write_rows("x.clst", [(family, 1 + n % 8, family) for n, family in enumerate(POPULATIONS)], " ")
    assert read("x.bed", populations=clusters).fingerprint() == read("x.bed", populations=None).fingerprint()
    with pytest.raises(pm.PymethisError, match="several samples called 1, in different families"):
        read("x.bed", populations=write_rows("x.tsv", [(1, "A"), ("B_2", "B"), ("M_3", "M")]))


def test_diyabcs_snp_file_gives_its_autosomal_loci():
    write_lists()
    rows = [(*person, 9, *row, 1) for *person, row in zip(NAMES, "M" * 24, POPULATIONS, GAPPED.T % 10, strict=True)]
    name = write_rows("x.snp", [("IND", "SEX", "POP", "X", *"A" * len(PLACES), "M"), *rows], " ", "Title <NM=1NF>\n")
    assert_same_genotypes(read(name, populations=None))
    with pytest.raises(pm.PymethisError, match="line 3: not a name"):
        read(write_rows("y.snp", [("IND", "SEX", "POP", "A", "A"), ("a", "M", "A", 0, 3)], " ", "Title\n"))


def test_diyabcs_microsatellites_on_x_are_dropped():
    lengths, lines = make_lengths((8, 8, 8), 4), [["Title"], *([f"L{n}", f"<{kind}>"] for n, kind in enumerate("AAXA"))]
    for number, genotypes in enumerate(lengths.astype(int) @ [1000, 1]):
        lines += [["POP"]] * (number % 8 == 0) + [[f"p{number},", *(f"{genotype:06}" for genotype in genotypes)]]
    data = pm.read_genotypes(write_rows("x.mss", lines, " "), admixed=3, sources=[1, 2])
    assert data.sites["name"].tolist() == ["L0", "L1", "L3"]


def structure_rows(alleles, *labels):
    return [
        (name, population, *labels, *row) for name, population, row in zip(NAMES, POPULATIONS, alleles, strict=True)
    ]


@pytest.mark.parametrize(("codes", "missing"), [((1, 2), 9), ((0, 1), 9), ((1, 2), 0), ((100, 104), 999)])
@pytest.mark.parametrize("headings", [["L{}"], ["L{}", "L{}"], ["L{}.1", "L{}.2"]], ids="+".join)
def test_structure_takes_any_missing_code_and_its_phase_rows(codes, missing, headings):
    write_lists()
    pairs = np.array([*codes, missing])[np.dstack([GAPPED.T >> 1, np.where(IS_LOST.T, -1, DOSAGES.T + 1 >> 1)])]
    rows = [row for own in structure_rows(pairs.reshape(24, -1)) for row in (own, [0.5] * len(PLACES))]
    header = ["Ind", "Pop", *(heading.format(n) for n in range(len(PLACES)) for heading in headings)]
    data = read(write_rows("x.str", [header, *rows], " "))
    assert_same_genotypes(data)
    assert data.sites["name"][:2].tolist() == ["L0", "L1"]


@pytest.mark.parametrize(
    ("name", "rows", "message"),
    [
        ("x.csv", structure_rows(GAPPED.T), "counts alleles and does not list them"),
        ("x.txt", structure_rows(GAPPED.T % 10), "counts alleles and does not list them"),
        ("x.str", [[f"L{n}x" for n in range(80)], *structure_rows(DOSAGES.T % 2 + 1)], "one column for each locus"),
        ("x.str", np.repeat(structure_rows(DOSAGES.T % 2 + 1), 4, axis=0), "four rows for each person"),
        ("x.raw", [("FID", "IID", "PAT", "MAT"), *structure_rows(DOSAGES.T)], "PLINK's table of dosages"),
        ("x.tped", [(1, "rs1", 0, 5, 1, 2, 2, 2)] * 9, "transposed PLINK"),
        ("x.dat", [(3, 2, 9, 2), ["a"], ["b"], (1, "0102", "0304")], "FSTAT"),
        ("x.txt", [("a", "b"), ("3,4", "5,6")], "TreeMix"),
        ("x.txt", [("Dear", "colleague"), ("see", "below")], "Cannot tell .* VCF, BCF, DIYABC.*GENEPOP.*STRUCTURE"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_format_is_not_taken_for_structure(name, rows, message):
    write_lists()
    with pytest.raises(pm.PymethisError, match=message):
        read(write_rows(name, rows, " "))


STARTS, RATES = np.array([1000, 10_001_000, 30_001_000, 40_001_000]), [1.0, 2.0, 0.5, 0]
CM = [0, 10, 50, 55]
KNOTS, INTERVALS = (
    list(zip(STARTS, RATES, CM, strict=True)),
    list(zip(STARTS, STARTS[1:], RATES, CM[1:], strict=False)),
)
MAPS = {
    "rfmix.tsv": [("chr12", at, cm) for at, _, cm in KNOTS],
    "gnomix.gmap": [("#chm", "pos", "pos_cm"), *((12, at, cm) for at, _, cm in KNOTS)],
    "linkage_groups.tsv": [("cM", "LG", "marker", "Position (bp)"), *((cm, 12, "m", at) for at, _, cm in KNOTS)],
    "plink.map": [(0, "lost", 0, 0), (12, "out", 70, -5), *((12, at, cm, at) for at, _, cm in KNOTS)],
    "chr12b37.txt": [("position COMBINED_rate (cM/Mb) Genetic_Map(cM)",), *KNOTS],
    "eagle.txt": [("chr", "position", "COMBINED_rate(cM/Mb)", "Genetic_Map(cM)"), *((12, *knot) for knot in KNOTS)],
    "morgans.txt": [("chrom", "bp", "Morgans"), *((12, at, cm / 100) for at, _, cm in KNOTS)],
    "decode.txt": [("# Build 38",), ("Chr", "Begin", "End", "cMperMb", "cM"), *(("chr12", *row) for row in INTERVALS)],
    "chr12.rmap": [(start, end, rate * 1e-8) for start, end, rate, _ in INTERVALS],
}


@pytest.mark.parametrize("name", MAPS)
def test_each_programs_map_gives_the_same_distances(name):
    chart = pm.read_genetic_map(write_rows(name, MAPS[name]))
    assert list(chart.chromosomes) == ["12"]
    np.testing.assert_allclose(chart.chromosomes["12"], [STARTS, CM], atol=1e-9)


def test_the_maps_of_pseudoautosomal_regions_are_not_xs():
    for part in ("1", "X_PAR1", "X_nonPAR", "X_PAR2"):
        write_rows(f"maps/genetic_map_chr{part}_combined_b37.txt", MAPS["chr12b37.txt"], " ")
    assert sorted(pm.read_genetic_map("maps/*").chromosomes) == ["1", "X", "X_PAR1", "X_PAR2"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([(1, at, rate, cm + 0.5) for at, rate, cm in KNOTS], "(?s)with the header if one is shown.*Eagle.*RFMix"),
        ([(1, *knot) for knot in KNOTS], "not laid out as expected"),
        (KNOTS, "not laid out as expected"),
        ([("chr", "Mb", "cM"), *((1, at / 1e6, cm) for at, _, cm in KNOTS)], "not laid out as expected"),
        ([("group", "pos", "cM"), *even_map("12")], "unless in the column group"),
        ([(1, "oops", 0), *even_map("12")], "line 1: column 2 is 'oops'"),
    ],
)
def test_a_map_of_no_declared_layout_is_refused(rows, message):
    with pytest.raises(pm.PymethisError, match=message):
        pm.read_genetic_map(write_rows("x.gmap", rows))


def test_the_map_of_one_unnamed_chromosome_serves_no_other():
    chart, vcf = write_rows("x.gmap", [("pos", "cM"), *((at, cm) for at, _, cm in KNOTS)]), write_vcf(PLACES, DOSAGES)
    for reading in (
        lambda: read(vcf, genetic_map=chart),
        lambda: pm.read_allele_counts(vcf, genetic_map=chart, **STUDY),
        lambda: pm.read_tracts([write_msp("a.msp", 1), write_msp("b.msp", 2)], genetic_map=chart),
    ):
        with pytest.raises(pm.PymethisError, match="does not name its chromosome"):
            reading()


CODES = np.random.default_rng(1).integers(3, size=(9, 8))  # windows of 10 cM, and haplotypes
SOURCES = ["North Asia", "Europe", "South Asia"]


def write_msp(name, chromosome):
    legend = "#Subpopulation order/codes: " + "\t".join(f"{source}={code}" for code, source in enumerate(SOURCES))
    header = ["#chm", "spos", "epos", "sgpos", "egpos", "n snps", *(f"{p}.{h}" for p in "abcd" for h in "01")]
    rows = [(chromosome, n * 10**7, (n + 1) * 10**7, 10 * n, 10 * n + 10, 5, *own) for n, own in enumerate(CODES)]
    return write_rows(name, [[legend], header, *rows])


def assert_has_codes(data, windows=9):
    for chromosome in data.tracts.lengths:
        np.testing.assert_array_equal(
            data.tracts.origins_at(chromosome, 5 + 10.0 * np.arange(windows)), CODES[:windows].T
        )


def test_rfmixs_names_may_hold_spaces():
    assert_has_codes(pm.read_tracts(write_msp("x.msp.tsv", 1), sources=SOURCES))


@pytest.mark.parametrize("given", ["out/chr*/query_results.msp", "out/chr*", "out", "*/*/*.msp"])
def test_gnomixs_folder_for_each_chromosome_is_found(given):
    for chromosome in (1, 2):
        write_msp(f"out/chr{chromosome}/query_results.msp", chromosome)
    data = pm.read_tracts(given, sources=SOURCES)
    assert list(data.tracts.lengths) == ["1", "2"]
    assert_has_codes(data)


def test_gnomixs_bed_files_are_named_by_haplotype():
    for column, name in enumerate(f"{person}_{haplotype}" for person in "abcd" for haplotype in "01"):
        rows = [
            (1, n * 10**7, (n + 1) * 10**7, SOURCES[code], 10 * n, 10 * n + 10)
            for n, code in enumerate(CODES[:, column])
        ]
        write_rows(f"bed/{name}.bed", [("chm", "spos", "epos", "ancestry", "sgpos", "egpos"), *rows])
    assert_has_codes(pm.read_tracts("bed", sources=SOURCES))


@pytest.mark.parametrize("kind", ["Viterbi", "ForwardBackward"])
@pytest.mark.parametrize("classes", ["0000000011223311", "1122000033000022"])
def test_rfmix_1s_references_are_told_by_their_classes(kind, classes):
    calls = np.tile(np.array(list(classes), int), (len(CODES), 1))
    calls[:, calls[0] == 0] = CODES + 1
    values = calls if kind == "Viterbi" else np.where(calls[:, :, None] == [1, 2, 3], 0.98, 0.01).reshape(9, -1)
    name = write_rows(f"chr1.0.{kind}.txt", [(*row, "") for row in values], " ")
    run = {"locations": write_rows("chr1.snp_locations", [[10 * n] for n in range(9)]), "sources": [1, 2, 3]}
    assert_has_codes(pm.read_tracts(name, samples=list("abcd"), classes=write_rows("c", [classes], " "), **run), 8)
    with pytest.raises(pm.PymethisError, match=r"16 haplotypes, .* `classes`"):
        pm.read_tracts(name, samples=list("abcd"), **run)


def arlequin(profile, *haplotypes):
    rows = "".join(f"h{number} 1 {alleles}\n" for number, alleles in enumerate(haplotypes))
    samples = "".join(f'SampleName="{name}"\nSampleSize=2 # people\nSampleData={{\n{rows}}}\n' for name in "AB")
    Path("x.txt").write_text(f"[Profile]\n{profile}\n[Data]\n[[Samples]]\n{samples}")
    return pm.read_reservoir("x.txt", sources=["A", "B"])


def test_arlequins_profile_is_obeyed():
    assert arlequin("DataType=MICROSAT", "500", "501").lengths[:, 0].tolist() == [[500, 501]]
    assert arlequin("DataType=MICROSAT\nLocusSeparator='/'", "12/15", "13/15").lengths[:, 0].tolist() == [
        [12, 13],
        [15, 15],
    ]
    assert arlequin("DataType=STANDARD\nLocusSeparator=','", "0,1,0", "1,1,1").loci == 3
    assert arlequin("DataType=DNA\nMissingData='X'", "AAAAA", "CXRAG").loci == 2
    for profile, alleles, message in [
        ("DataType=MICROSAT", "12 ? 14", "'?' is not an allele's length"),
        ("DataType=MICROSAT\nMissingData='0'", "12 0 14", "'0' is not an allele's length"),
        ("DataType=DNA", "ACGT 500 501", "one kind of marker"),
    ]:
        with pytest.raises(pm.PymethisError, match=re.escape(message)):
            arlequin(profile, alleles, alleles)


def test_a_table_of_frequencies_is_matched_to_the_data_by_place():
    data, shares = read(write_vcf(PLACES, DOSAGES)), np.linspace(0, 1, len(PLACES))
    frame = pd.DataFrame({"CHR": 1, "rsid": [f"chr{name}:{at}" for name, at in PLACES], "P": shares, "Q": 0.5})[::-1]
    reservoir = pm.read_reservoir(frame, sources={"A": 1, "B": 2})
    np.testing.assert_array_equal(reservoir.for_data(data, data.sites, 1).frequencies[0], shares)
    with pytest.warns(pm.PymethisWarning, match="names none of the data's loci"):
        pm.read_reservoir(frame.assign(rsid=range(80)), sources={"A": 1, "B": 2}).for_data(data, data.sites, 1)


def test_a_panels_contig_may_hold_a_semicolon_and_its_first_row_is_checked():
    rows = [["ScA_1;HRSCAF=2", 100 * n, 9, 1, 2, 8, 0.001, 1, 1] for n in range(1, 4)]
    samples = write_rows("x.samples", [("p", 2)])
    assert list(pm.read_panel(write_rows("x.panel", rows), samples=samples).chromosomes) == ["ScA_1;HRSCAF=2"]
    rows[0][2] = "NA"
    with pytest.raises(pm.PymethisError, match="line 1: 'NA' is not a number"):
        pm.read_panel(write_rows("x.panel", rows), samples=samples)


def test_what_a_spreadsheet_adds_changes_nothing():
    rows = [("scenario", "x", "y"), ("a", 1, 2), ("b", 3, 4)]
    assert pm.read_table(write_rows("x.tsv", [*rows, ("Total", 4, 6)])).scenarios == ("a", "b")
    assert len(pm.read_table(write_rows("x.tsv", [*rows, ("Total", 4, 6), ("Total", 5, 6)]))) == 4
    panel = write_rows("x.panel", [[1, 100 * n, 9, 1, 2, 8, "0,001", 1, 1] for n in range(1, 4)], ";")
    data = pm.read_panel(panel, samples=write_rows("x.samples", [("p", 2.0)]))
    assert (data.map_length, data.ploidies.tolist()) == (0.002, [2])
    with pytest.raises(pm.PymethisError, match="line 1: column 1 is '#REF!'"):
        pm.read_genetic_map(write_rows("chr1.rmap", [("#REF!", 1000, 1e-8), *MAPS["chr12.rmap"]]))


def test_a_number_that_a_spreadsheet_rewrote_is_the_same_name():
    panel = write_rows("x.panel", [[1, 100 * n, 9, 1, 2, 8, 0.001, 1, 1] for n in range(1, 4)])
    write_rows("p.ploidy", [("1.0", 0, 150, "1E+00"), ("1E+00", 151, 900, 2)])
    data = pm.read_panel(panel, samples=write_rows("x.samples", [("p", -1, "p.ploidy")]))
    assert data.paths[0].tolist() == [True, False, False]
    with pytest.raises(pm.PymethisError, match="'1,000' is not a number"):
        pm.read_panel(write_rows("y.panel", [[1, "1,000", 9, 1, 2, 8, 0.001, 1, 1]]), samples="x.samples")
