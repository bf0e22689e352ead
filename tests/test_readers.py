import gzip
import shutil

import numpy as np
import pytest
from bed_reader import to_bed
from helpers import SHARED_DATA, needs_shared_data, vcf_text, write_populations, write_vcf
from hypothesis import given
from hypothesis import strategies as st

import pymethis as pm
from pymethis.evidence import people
from pymethis.evidence.genotypes import markers
from pymethis.io.listings import read_populations

NAMES = ["a1", "a2", "001", "NA", "m1", "mé2"]
POPULATIONS = ["A", "A", "B", "B", "M", "M"]
CALLS = ["0/0", "0|1", "1|1", "1/0", "0/0", "1/1"]
DOSAGES = np.int8([0, 1, 2, 1, 0, 2])
CLEAN = dict(zip(NAMES, POPULATIONS, strict=True))


@pytest.fixture
def read(tmp_path):
    write_populations(tmp_path / "populations.tsv", NAMES, POPULATIONS)
    defaults = {"populations": tmp_path / "populations.tsv", "admixed": "M", "sources": ["A", "B"]}
    return lambda name, **options: pm.read_genotypes(tmp_path / name, **defaults | options)


def write_plink(path, dosages, chromosomes=None):
    loci = dosages.shape[1]
    alleles = {"allele_1": ["G"] * loci, "allele_2": ["A"] * loci}
    to_bed(path, dosages, {"iid": NAMES, "chromosome": chromosomes or ["1"] * loci} | alleles)


def convert(source, target, mode):
    cyvcf2 = pytest.importorskip("cyvcf2")
    vcf = cyvcf2.VCF(str(source))
    vcf.add_to_header("##contig=<ID=1>")
    writer = cyvcf2.Writer(str(target), vcf, mode=mode)
    for record in vcf:
        writer.write_record(record)
    writer.close()


def test_every_format_gives_the_same_genotypes(read, tmp_path):
    dosages = np.random.default_rng(1).integers(3, size=(6, 9000), dtype=np.int8)
    shuffled = [4, 0, 2, 5, 1, 3]
    write_vcf(tmp_path / "x.vcf", np.array(NAMES)[shuffled], dosages[shuffled])
    text = (tmp_path / "x.vcf").read_bytes()
    (tmp_path / "gzip.vcf.gz").write_bytes(gzip.compress(text))
    (tmp_path / "crlf.vcf").write_bytes(text.replace(b"\n", b"\r\n"))
    convert(tmp_path / "x.vcf", tmp_path / "bgzip.vcf.gz", "wz")
    convert(tmp_path / "x.vcf", tmp_path / "x.bcf", "wb")
    write_plink(tmp_path / "x.1.bed", dosages)
    for name in ["x.vcf", "gzip.vcf.gz", "crlf.vcf", "bgzip.vcf.gz", "x.bcf", "x.1.bed", "x.1.fam", "x.1"]:
        np.testing.assert_array_equal(read(name).sample.dosages(), dosages, err_msg=name)


def test_every_dropped_site_and_person_is_accounted_for(read, tmp_path):
    def record(position, first_call="0/0", chromosome="chr1", reference="A", alternate="G", filters="."):
        return (
            chromosome,
            position,
            reference,
            alternate,
            filters,
            [first_call, *CALLS[1:], "./.", "0", "0/1"],
        )

    records = [
        record(1),
        record(2, "./."),
        record(3, "0/."),
        record(4, "."),
        record(5, "1"),
        record(6, "0/1/1"),
        record(7, "0/2", alternate="G,T"),
        record(8, reference="AT"),
        record(9, alternate="<DEL>"),
        record(10, filters="LowQual"),
        record(11, filters="PASS"),
        record(12),
        record(13, alternate="G,T,<NON_REF>"),
        record(14, chromosome="chrX"),
        record(15, chromosome="MT"),
    ]
    (tmp_path / "x.vcf").write_text(vcf_text([*NAMES, "other", "stranger", "bad"], records), encoding="utf-8")
    write_populations(tmp_path / "populations.tsv", [*NAMES, "other", "bad", "absent"], [*POPULATIONS, "Z", "A", "M"])
    data = read("x.vcf", exclude=["bad"])
    np.testing.assert_array_equal(data.sample.dosages().T, [DOSAGES] * 4)
    assert dict(zip(data.account()["reason"], data.account()["count"], strict=True)) == {
        "in a population that the study does not use": 1,
        "not in the populations file": 1,
        "listed in `exclude`": 1,
        "not in the genotype file": 1,
        "called in fewer than 2 people of a source or of the admixed population": 3,
        "half missing, so taken as missing": 1,
        "haploid or polyploid in over a tenth of the people": 2,
        "more than two alleles": 1,
        "not a SNP": 2,
        "failed the file's FILTER": 1,
        "not on an autosome": 2,
    }
    assert "chr1:10" in set(data.dropped()["where"])


@pytest.mark.parametrize(
    ("last", "autosomes", "kept"),
    [(22, None, 22), (26, None, 22), (26, 26, 26), (29, None, 29), (30, 29, 29)],
)
def test_numbered_sex_chromosomes_are_dropped(read, tmp_path, last, autosomes, kept):
    write_plink(tmp_path / "x.bed", np.tile(DOSAGES[:, None], last), [str(n + 1) for n in range(last)])
    assert read("x.bed", autosomes=autosomes).sample.loci == kept


@given(
    separator=st.sampled_from(["\t", ",", ";", " ", "   ", ", ", "\t\t", "|"]),
    newline=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    top=st.sampled_from(["", "\ufeff", "Our samples, 2026\n\n", "# a note\n"]),
    header=st.booleans(),
    order=st.permutations(range(3)),
    case=st.sampled_from([str, str.upper, str.lower]),
    quote=st.sampled_from(["{}", '"{}"']),
    compressed=st.booleans(),
)
def test_a_populations_file_is_read_however_it_was_saved(
    tmp_path_factory, separator, newline, top, header, order, case, quote, compressed
):
    rows = [("sample", "population", "sex")] * header + [(case(n), case(p), "female") for n, p in CLEAN.items()]
    text = top + newline.join(separator.join(quote.format(row[i]) for i in order) for row in rows)
    path = tmp_path_factory.getbasetemp() / ("populations.txt" + ".gz" * compressed)
    path.write_bytes(gzip.compress(text.encode()) if compressed else text.encode())
    assert read_populations(path, NAMES, ["A", "B", "M"]) == CLEAN


def test_names_may_hold_spaces_and_commas(read, tmp_path):
    names = [f"{name}, plot 7" for name in NAMES]
    write_vcf(tmp_path / "x.vcf", [*names, "spare"], np.tile(np.append(DOSAGES, 0)[:, None], 3))
    write_populations(tmp_path / "populations.tsv", names, [f"Lake {name}" for name in POPULATIONS])
    data = read("x.vcf", admixed="Lake M", sources=["Lake A", "Lake B"])
    np.testing.assert_array_equal(data.sample.dosages()[:, 0], DOSAGES)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a1\tA\na2\tA\na1\tB\n", "a1 is in A on line 1 and in B on line 3"),
        (b"a1\tA\na2\t\n001\tB\n", "line 2: a2 has no population"),
        (b"a1\tA\na2\ta\n001\tB\n", "line 1 has the population 'A' and line 2 has 'a'"),
        (b"a1\tA\tB\n001\tB\tA\n", "columns 2 and 3 both hold populations"),
        (b"x\tA\ny\tB\n", "no line holds both a sample"),
        (b"", "no line holds both a sample"),
        (b"a1\tA\n001\tBee\n", "no population 'B'. .*A, Bee"),
        ("a1\tA\n".encode("utf-16"), "line 1: not UTF-8"),
    ],
)
def test_an_unclear_populations_file_says_why(tmp_path, content, message):
    (tmp_path / "populations").write_bytes(content)
    with pytest.raises(pm.PymethisError, match=message):
        read_populations(tmp_path / "populations", NAMES, ["A", "B"])


def test_a_cut_file_is_never_read_in_part(read, tmp_path):
    dosages = np.random.default_rng(1).integers(3, size=(6, 9000), dtype=np.int8)
    write_vcf(tmp_path / "x.vcf", NAMES, dosages)
    convert(tmp_path / "x.vcf", tmp_path / "bgzip.vcf.gz", "wz")
    (tmp_path / "gzip.vcf.gz").write_bytes(gzip.compress((tmp_path / "x.vcf").read_bytes()))
    write_plink(tmp_path / "x.bed", dosages)
    for name, lost in [("x.vcf", 9), ("bgzip.vcf.gz", 28), ("gzip.vcf.gz", 500), ("x.bed", 2)]:
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-lost])
        with pytest.raises(pm.PymethisError, match=f"{name}.*cut short"):
            read(name)


@pytest.mark.parametrize("stray", ["\n", "\n\n\n", "   \n", "1\n", "1\t7\t.\tA\tG\t.\t.\t.\n"])
@pytest.mark.parametrize("place", [3, 5, 8])
def test_a_stray_line_in_a_vcf_is_named_unless_it_is_blank(read, tmp_path, stray, place):
    write_vcf(tmp_path / "x.vcf", NAMES, np.tile(DOSAGES[:, None], 5))
    lines = (tmp_path / "x.vcf").read_text(encoding="utf-8").splitlines(keepends=True)
    (tmp_path / "x.vcf").write_text("".join([*lines[:place], stray, *lines[place:]]), encoding="utf-8")
    if stray.isspace():
        assert read("x.vcf").sample.loci == 5
    else:
        with pytest.raises(pm.PymethisError, match=f"line {place + 1}: it lacks the 15 columns"):
            read("x.vcf")


def test_trailing_spaces_in_a_vcf_do_not_cost_its_last_person(read, tmp_path):
    write_vcf(tmp_path / "x.vcf", [*NAMES[:5], NAMES[5] + " "], np.tile(DOSAGES[:, None], 5))
    assert read("x.vcf").sample.sizes == (2, 2, 2)


def test_unusable_genotypes_say_why(read, tmp_path, monkeypatch):
    write_vcf(tmp_path / "x.vcf", NAMES, np.tile(DOSAGES[:, None], 5))
    write_vcf(tmp_path / "twice.vcf", [*NAMES[:5], "a1"], np.tile(DOSAGES[:, None], 5))
    write_vcf(tmp_path / "flat.vcf", NAMES, np.zeros((6, 5), int))
    write_vcf(tmp_path / "empty.vcf", NAMES, np.zeros((6, 0), int))
    write_plink(tmp_path / "lonely.bed", np.tile(DOSAGES[:, None], 5))
    (tmp_path / "lonely.bim").unlink()
    shutil.copy(tmp_path / "populations.tsv", tmp_path / "text.vcf")
    for name, options, message in [
        ("twice.vcf", {}, "a1 is there twice"),
        ("flat.vcf", {}, "the same genotypes"),
        ("empty.vcf", {}, "holds no sites"),
        ("text.vcf", {}, "has no #CHROM line"),
        ("lonely.bed", {}, "lonely.bim does not exist"),
        ("x.vcf", {"exclude": ["m1"]}, "Too few people in M: 1"),
        ("x.vcf", {"exclude": ["nobody"]}, "names nobody"),
        ("x.vcf", {"sources": ["A", "M"]}, "M is named twice"),
    ]:
        with pytest.raises(pm.PymethisError, match=message):
            read(name, **options)
    for limits, name in [(markers.MAX_LOCI, "snps"), (vars(people), "MAX_PEOPLE")]:
        monkeypatch.setitem(limits, name, 4)
        with pytest.raises(pm.PymethisError, match="the limit"):
            read("x.vcf")


def test_a_subsample_keeps_peoples_own_genotypes(data):
    some = data.subsample(people={"A": 5, "MIX": 4}, loci=300, seed=1)
    assert some.sizes == {"Afr": 5, "Eur": 11, "MIX": 4}
    rows = data.people["name"].isin(some.people["name"])
    np.testing.assert_array_equal(
        some.sample.dosages(), data.sample.dosages()[np.ix_(rows, data.sites["position"].isin(some.sites["position"]))]
    )
    assert some.account()["count"].tolist() == [13, 1200]


@needs_shared_data
def test_a_real_vcf_loses_its_x_and_agrees_with_the_same_people_in_plink():
    groups = {"admixed": "ACB", "sources": ["YRI", "GBR"]}
    vcf, plink = (
        pm.read_genotypes(SHARED_DATA / folder / name, populations=SHARED_DATA / folder / "populations.tsv", **groups)
        for folder, name in [("kg3_random", "kg3_random.vcf.gz"), ("kg3_combined", "all.bed")]
    )
    assert (vcf.sample.loci, vcf.sample.sizes) == (16_452, (108, 91, 96))
    assert vcf.account().set_index("reason")["count"]["not on an autosome"] == 668
    shared = vcf.sites.reset_index().reset_index()
    shared = shared.drop_duplicates(["chromosome", "position"], keep=False).merge(
        plink.sites.reset_index(), on=["chromosome", "position"]
    )
    assert len(shared) > 9000
    order = vcf.people.reset_index().set_index("name")["index"][plink.people["name"][:295]]
    np.testing.assert_array_equal(
        vcf.sample.dosages()[np.ix_(order, shared["level_0"])], plink.sample.dosages()[:, shared["index_y"]]
    )
