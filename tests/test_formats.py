"""GENEPOP, STRUCTURE and PLINK's other filesets; faulty calls; and files too long to hold."""

import gzip
import tracemalloc

import numpy as np
import pytest
from bed_reader import open_bed, to_bed
from helpers import SHARED_DATA, make_dosages, make_lengths, needs_shared_data, vcf_text, write_populations
from hypothesis import given
from hypothesis import strategies as st

import pymethis as pm
from pymethis.evidence import losses
from pymethis.io.formats.genotype_files import open_genotypes

SIZES = (5, 4, 6)
POPULATIONS = np.repeat([1, 2, 3], SIZES)
NAMES = [f"cow{number}" for number in range(15)]
LOCI = [f"BM{number}" for number in range(12)]
LENGTHS = make_lengths(SIZES, 12)
LENGTHS[3, 5] = LENGTHS[13, 11] = -1
FORMATS = SHARED_DATA / "formats"


def read(path, **options):
    return pm.read_genotypes(path, **{"admixed": 3, "sources": [1, 2]} | options)


def genepop(separator=" ", pop="Pop", names=NAMES, cell="{:03}{:03}".format, locus_separator="\n"):
    lines = ["Our herds, 2026", locus_separator.join(LOCI)]
    for number, (name, lengths) in enumerate(zip(names, LENGTHS.clip(0), strict=True)):
        lines += [pop] * (number in (0, 5, 9)) + [separator.join([f"{name} ,", *(cell(*pair) for pair in lengths)])]
    return "\n".join(lines) + "\n"


def structure(two_rows=True, header=True, labels=1, missing=-9, separator="\t"):
    lines = [separator.join(LOCI)] * header
    for name, population, lengths in zip(NAMES, POPULATIONS, np.where(LENGTHS < 0, missing, LENGTHS), strict=True):
        for alleles in lengths.T if two_rows else [lengths.ravel()]:
            lines.append(separator.join(map(str, [name, *[population, 1, 7][:labels], *alleles])))
    return "\n".join(lines) + "\n"


def save(folder, name, text, newline="\n", compressed=False):
    content = text.replace("\n", newline).encode()
    path = folder / (name + ".gz" * compressed)
    path.write_bytes(gzip.compress(content) if compressed else content)
    return path


NEWLINES = st.sampled_from(["\n", "\r\n", "\r", " \n\n"])


@given(
    text=st.builds(
        genepop,
        separator=st.sampled_from([" ", "\t", "   "]),
        pop=st.sampled_from(["Pop", "POP", " pop\t\t", "Pop herd"]),
        cell=st.sampled_from(["{:03}{:03}".format, lambda one, other: str(1000 * int(other) + int(one))]),
        locus_separator=st.sampled_from(["\n", ", ", ",", " "]),
    ),
    name=st.sampled_from(["x.gen", "x.txt", "X.GEN"]),
    top=st.sampled_from(["", "\ufeff", "\n"]),
    newline=NEWLINES,
    compressed=st.booleans(),
)
def test_genepop_is_read_however_it_was_saved(tmp_path_factory, text, name, top, newline, compressed):
    data = read(save(tmp_path_factory.getbasetemp(), name, top + text, newline, compressed))
    np.testing.assert_array_equal(data.sample.lengths, LENGTHS)
    assert (data.people["name"].tolist(), data.sites["name"].tolist()) == (NAMES, LOCI)


@given(
    two_rows=st.booleans(),
    header=st.booleans(),
    labels=st.integers(0, 3),
    missing=st.sampled_from([-9, -1, 0]),
    separator=st.sampled_from(["\t", " ", ",", ";"]),
    newline=NEWLINES,
)
def test_structure_is_read_in_any_layout_or_refused_as_unclear(
    tmp_path_factory, two_rows, header, labels, missing, separator, newline
):
    folder, is_unclear = tmp_path_factory.getbasetemp(), labels > 1 and not (two_rows or header)
    path = save(folder, "x.str", structure(two_rows, header, labels, missing, separator), newline)
    write_populations(folder / "herds.tsv", NAMES, POPULATIONS)
    options = {} if labels else {"populations": folder / "herds.tsv"}
    if is_unclear:
        with pytest.raises(pm.PymethisError, match="could be labels or alleles"):
            read(path)
        options["label_columns"] = labels
    np.testing.assert_array_equal(read(path, **options).sample.lengths, LENGTHS)


def test_genepop_populations_go_by_number_or_by_their_last_person(tmp_path):
    path = save(tmp_path, "x.gen", genepop(names=np.repeat(["Zebu", "N'Dama", "Borgou"], SIZES)))
    data = read(path, admixed="borgou", sources={"Z": "Zebu", "T": 2})
    assert data.sizes == {"Z": 5, "T": 4, "borgou": 6} and data.people["name"].is_unique
    with pytest.raises(pm.PymethisError, match="are one population"):
        read(path, admixed="Zebu")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("x.gen", genepop()[:-20], "line 31: 10 genotypes, where most people have 12"),
        ("x.gen", genepop()[:-3], "line 31: .*cut short"),
        ("x.gen", genepop().replace("cow7 ,", "cow7"), "line 23: no comma"),
        ("x.gen", genepop().replace("000000", "??????", 1), "line 18: '\\?+' is not a genotype"),
        ("x.gen", genepop().replace("BM3\nBM4\n", ""), "names 10 loci"),
        ("x.gen", genepop().replace("Pop\n", ""), "no line that says Pop"),
        ("x.str", structure()[:-20], "line 31: .* columns, where most have 14"),
        ("x.str", structure()[:-2], "line 31: .*cut short"),
        ("x.str", "\n".join(structure().splitlines()[:-1]) + "\n", "line 30: cow14 has one row"),
        ("x.str", structure().replace("-9", "?", 1), "line 8: '\\?' is not an allele"),
        ("x.str", "Nine words in a title are not nine loci\n" + structure(header=False), "labels or alleles"),
        ("x.str", structure(labels=0), "does not say who is in which population"),
        ("x.txt", "Dear colleague,\nthe genotypes follow tomorrow.\n", "Cannot tell the format"),
        ("x.txt", "", "Cannot tell the format"),
    ],
    ids=lambda value: value[:12],
)
def test_a_faulty_file_names_the_place(tmp_path, name, text, message):
    with pytest.raises(pm.PymethisError, match=message):
        read(save(tmp_path, name, text))


def test_motifs_can_be_given(tmp_path):
    path = save(tmp_path, "x.gen", genepop())
    assert read(path, motif={"BM1": 4}).sample.motifs[:3].tolist() == [2, 4, 2]
    with pytest.raises(pm.PymethisError, match="Did you mean 'BM1'"):
        read(path, motif={"bm1": 4})


def test_snps_are_the_same_in_every_format(tmp_path):
    pgenlib, dosages = pytest.importorskip("pgenlib"), make_dosages(SIZES, 5000)
    dosages[[1, 7, 12], [3, 3, 4999]] = -1
    pairs, positions = np.dstack([dosages >> 1, dosages + 1 >> 1]), range(1, 5001)
    people = [f"{population} {name}" for population, name in zip(POPULATIONS, NAMES, strict=True)]
    order = np.random.default_rng(1).permutation(15)
    with pgenlib.PgenWriter(bytes(tmp_path / "x.pgen"), 15, variant_ct=5000) as writer:
        writer.append_biallelic_batch(np.ascontiguousarray(np.where(dosages < 0, -9, dosages)[order].T, np.int8))
    save(tmp_path, "x.psam", "\n".join(["#FID IID", *np.array(people)[order]]))
    save(
        tmp_path,
        "x.pvar",
        "##contig=<ID=1>\n#CHROM POS ID REF ALT\n" + "".join(f"1 {p} rs{p} A G\n" for p in positions),
    )
    save(tmp_path, "x.map", "".join(f"1 rs{p} 0 {p}\n" for p in positions))
    letters = np.array(["A", "G", "0"])[pairs]
    save(
        tmp_path,
        "x.ped",
        "".join(f"{who} 0 0 0 -9 {' '.join(row.ravel())}\n" for who, row in zip(people, letters, strict=True)),
    )
    codes = np.array([0, 3, -9])[pairs].reshape(15, -1)
    save(
        tmp_path,
        "x.str",
        "".join(f"{n} {p} {' '.join(map(str, row))}\n" for n, p, row in zip(NAMES, POPULATIONS, codes, strict=True)),
    )
    expected = np.minimum(dosages, 2 - dosages) == 1, dosages < 0
    for name in ("x.pgen", "x.ped", "x.str"):
        data = read(tmp_path / name)
        found = data.sample.dosages()[np.argsort([NAMES.index(name) for name in data.people["name"]])]
        assert (((found == dosages) | (found == 2 - dosages)) | (dosages < 0)).all(), name
        np.testing.assert_array_equal((found == 1, found < 0), expected)
        np.testing.assert_array_equal(np.abs(found[0] - found[5]), np.abs(dosages[0] - dosages[5]))
    (tmp_path / "x.pgen").write_bytes((tmp_path / "x.pgen").read_bytes()[:-900])
    with pytest.raises(pm.PymethisError, match="cut short"):
        read(tmp_path / "x.pgen")


def test_odd_calls_are_missing_and_counted(tmp_path):
    calls = np.array(["0/0", "0/1", "1|1"], object)[make_dosages(SIZES, 6).T]
    calls[0, 1], calls[1, 2], calls[2, 7], calls[3, 8], calls[4, 9] = "./1", "1", "0/1/1", ".", "./."
    save(tmp_path, "x.vcf", vcf_text(NAMES, [("1", p + 1, "A", "G", ".", row) for p, row in enumerate(calls)]))
    write_populations(tmp_path / "herds.tsv", NAMES, POPULATIONS)
    data = read(tmp_path / "x.vcf", populations=tmp_path / "herds.tsv")
    assert np.argwhere(data.sample.dosages() < 0).tolist() == [[1, 0], [2, 1], [7, 2], [8, 3], [9, 4]]
    assert data.account()[["count", "examples"]].to_numpy().tolist() == [
        [1, "cow1 at 1:1"],
        [2, "cow2 at 1:2, cow7 at 1:3"],
    ]


def test_repeats_in_a_vcf_are_read_by_their_length(tmp_path):
    records = [("1", p, "ACAC", "ACACAC,AC", ".", ["0/1", "2/2", "./.", "1/2", "0/0"] * 3) for p in (5, 900)]
    write_populations(tmp_path / "herds.tsv", NAMES, POPULATIONS)
    data = read(
        save(tmp_path, "x.vcf", vcf_text(NAMES, records)), populations=tmp_path / "herds.tsv", markers="microsatellites"
    )
    assert data.sample.lengths[:5, 0].tolist() == [[4, 6], [2, 2], [-1, -1], [2, 6], [4, 4]]


def test_a_long_file_is_thinned_evenly_in_memory_that_does_not_grow(tmp_path, monkeypatch):
    monkeypatch.setattr(losses, "LISTED_PER_REASON", 50)
    monkeypatch.setattr("pymethis.io.files._BLOCK_BYTES", 50_000)
    peaks = []
    for loci in (40_000, 200_000):
        dosages = make_dosages(SIZES, loci)
        sites = {"chromosome": ["1"] * loci, "bp_position": np.arange(loci)}
        to_bed(tmp_path / "x.bed", dosages, {"iid": NAMES, "fid": POPULATIONS.astype(str)} | sites)
        tracemalloc.start()
        data = read(tmp_path / "x.bed", max_loci=1000)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        positions = data.sites["position"]
        np.testing.assert_array_equal(data.sample.dosages(), dosages[:, positions])
        assert data.sample.varies().all() and positions.is_monotonic_increasing
        assert data.account()["count"].sum() == loci - 1000 and len(data.dropped()) == 100
        assert positions.mean() / loci == pytest.approx(0.5, abs=4 / np.sqrt(12 * 1000))
    assert peaks[1] - peaks[0] < 160_000 * len(NAMES)  # less than the added genotypes alone would take


def raw_calls(path):
    file = open_genotypes(path)[1]
    return file, np.concatenate([block.calls for block in file.blocks(range(len(file.samples)))], axis=1)


@needs_shared_data
def test_the_same_animals_are_read_alike_from_genepop_and_structure():
    one, other = (
        read(SHARED_DATA / f"cattle_microsat/cattle.{end}", admixed=1, sources=[2, 5]) for end in ("gen", "str")
    )
    assert one.fingerprint() == other.fingerprint() and one.sample.lengths.shape == (150, 30, 2)
    assert one.sample.lengths[100, :3].tolist() == [[183, 183], [137, 141], [147, 157]]
    files = (
        raw_calls(FORMATS / name) for name in ("genepop/adegenet_nancycats.gen", "structure/adegenet_nancycats.str")
    )
    cats = [calls[:, :, np.lexsort(np.sort(calls, axis=0).reshape(18, -1))] for _, calls in files]
    assert cats[0].shape == cats[1].shape == (2, 9, 237)
    for locus in range(9):  # one file numbers the alleles and the other gives their lengths
        codes, lengths = (np.unique(np.sort(calls[:, locus], axis=0), return_inverse=True)[1] for calls in cats)
        np.testing.assert_array_equal(codes, lengths)


@needs_shared_data
def test_public_samples_of_one_dataset_agree_across_layouts():
    def alike(*names):
        first, *others = (np.sort(raw_calls(FORMATS / name)[1], axis=0) for name in names)
        for calls in others:
            np.testing.assert_array_equal(calls, first)
        return first

    assert alike(
        *(f"structure/snpio_test.{layout}.10sites.str" for layout in ("nopops.2row", "pops.1row", "pops.2row"))
    ).shape == (2, 10, 117)
    assert alike(*(f"genepop/biopython_{style}.gen" for style in ("c2line", "c2space", "c3line", "c3space"))).shape == (
        2,
        3,
        12,
    )
    expected = open_bed(FORMATS / "plink/genio_sample.bed").read().T
    for name in ("plink/genio_sample.bed", "plink/genio_sample.ped", "structure/plink19_genio_sample.recode.strct_in"):
        first, second = raw_calls(FORMATS / name)[1]
        np.testing.assert_array_equal(first < 0, np.isnan(expected))
        np.testing.assert_array_equal(first != second, expected == 1)
    file, grapes = raw_calls(FORMATS / "genepop/genepop_sample.txt")
    assert grapes[:, :, 12].T.tolist() == [[1, 1], [2, 100], [3, 4], [5, 5], [1, 1], [1, -2]]
    assert [labels[0] for labels in file.populations] == list("1111122222333334444")
    assert raw_calls(FORMATS / "structure/structure_threader_Reduced_dataset.structure")[1].shape == (2, 29, 34)


TOO_FEW = "Too few people|no population"
REFUSALS = {
    "small.bed": TOO_FEW,
    "biopython_haplo2.gen": "3 haploid or polyploid",
    "biopython_haplo3.gen": "3 haploid or polyploid",
    "v4.3_passed_fileformat_header_000.vcf": "holds no samples",
    "v4.3_complexfile_passed_000.vcf": None,
}
SAMPLES = sorted(p for p in FORMATS.glob("*/*") if p.suffix not in ("", ".bim", ".fam", ".map"))


@needs_shared_data
@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.name)
def test_every_public_sample_is_read_or_refused_for_its_true_reason(path, tmp_path):
    if path.suffix == ".arp":
        with pytest.raises(pm.PymethisError, match="serves as a reservoir"):
            read(path)
        return
    file, options = open_genotypes(path)[1], {}
    if path.suffix != ".gen" and path.suffix != ".txt":
        write_populations(tmp_path / "populations", file.samples, np.arange(len(file.samples)) % 3 + 1)
        options["populations"] = tmp_path / "populations"
    if path.suffix == ".vcf" and file.samples:
        records = pytest.importorskip("cyvcf2").VCF(str(path))
        expected = [v.genotype.array()[:, 0] if "GT" in v.FORMAT else [-1] * len(file.samples) for v in records]
        np.testing.assert_array_equal(raw_calls(path)[1][0], expected)
    if refusal := REFUSALS.get(path.name, TOO_FEW if path.suffix == ".vcf" else None):
        with pytest.raises(pm.PymethisError, match=refusal):
            read(path, **options)
    else:
        assert np.isfinite(pm.summarize(read(path, **options))["Fst.s1.s2"])
