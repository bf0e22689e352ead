"""The parsers that we wrote: they agree with independent ones, and no damage to a file gets past them as a crash."""

import csv
import io
import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import VCF_HEADER, make_dosages, vcf_text
from hypothesis import given, settings
from hypothesis import strategies as st

import pymethis as pm
from pymethis.io.delimited import Delimited
from pymethis.io.formats.calls import READ_COUNTS
from pymethis.io.formats.vcf import HtslibFile, VcfFile
from pymethis.io.layouts import ANY_TABLE

WORDS = st.sampled_from(["001", "NA", "Zoë", "a b", "x,y", "p;q", 'say "hi" now', "<b>", "system('x')"])
NUMBERS = st.floats(-1e12, 1e12)


@given(
    rows=st.lists(st.tuples(WORDS, NUMBERS, NUMBERS, NUMBERS, WORDS), min_size=1, max_size=12),
    separator=st.sampled_from("\t,;| "),
    newline=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    quoting=st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    top=st.sampled_from(["", "\ufeff", "Results of May 2024\n\n"]),
    block=st.integers(1, 500),
)
def test_a_table_gives_what_the_csv_module_wrote(tmp_path_factory, rows, separator, newline, quoting, top, block):
    names, text = [["who", "x", "y", "z", "remark"]], io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=newline, quoting=quoting).writerows([*names, *rows])
    (path := tmp_path_factory.getbasetemp() / "table.txt").write_bytes((top + text.getvalue()).encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pymethis.io.files._BLOCK_BYTES", block)
        table = Delimited(path, [ANY_TABLE])
        parts = [(b.texts(0).to_pylist(), *b.numbers([1, 2, 3]).T, b.texts(4).to_pylist()) for b in table.blocks()]
    assert [row for part in parts for row in zip(*part, strict=True)] == rows
    assert table.header == names[0]


ALLELES = st.sampled_from("0001112.")
CALLS = st.builds(
    str.join, st.sampled_from("/|"), st.lists(ALLELES, min_size=1, max_size=4) | st.tuples(ALLELES, ALLELES)
)
PLAIN_CALLS = st.builds("{}|{}".format, ALLELES, ALLELES)
DEPTHS = st.sampled_from(["", ":.", ":3,4", ":0,12,5", ":7,.:9", ":0,0:0", ":5:5"])
QUALITIES = st.sampled_from(
    [":0,0:0:0:0,0,0", ":0,0:0:1:0,3,29", ":.:.:0", ":9,0:9:0:0,0,83", ":9,0:9:0:0,1,83", ":0,0:0:40", ":.:0:.", ""]
)
FILTERS = st.sampled_from([":PASS:4:5", ":.:0:.", ":lowGQ:1:1", ":PASS:.:."])


def samples(keys, calls, more):
    cells = st.lists(st.builds(str.__add__, calls, more), min_size=4, max_size=4)
    return cells.map(lambda cells: "\t".join([keys, *cells]))


RECORDS = st.tuples(
    st.sampled_from(["1", "chrX"]),
    st.integers(1, 2**31 - 1),
    st.sampled_from([".", "rs1", "é"]),
    st.sampled_from(["A", "AT"]),
    st.sampled_from(["G", "G,T", "."]),
    st.just("."),
    st.sampled_from([".", "PASS", "q10"]),
    st.just("."),
    samples("GT", PLAIN_CALLS, st.just(""))
    | samples("GT", CALLS, st.just(""))
    | samples("GT:AD:DP", CALLS, DEPTHS)
    | samples("GT:AD:DP:GQ:PL", CALLS | st.sampled_from(["0/0", "0", "0|0"]), QUALITIES)
    | samples("GT:FT:RD:AD", CALLS, FILTERS)
    | samples("GT:FT:RO:AO", CALLS, FILTERS),
)


@settings(max_examples=300)
@given(records=st.lists(RECORDS, min_size=1, max_size=6), people=st.permutations(range(4)), count=st.integers(1, 4))
def test_a_vcf_gives_what_htslib_reads(tmp_path_factory, records, people, count):
    pytest.importorskip("cyvcf2")
    fields = "".join(
        f'##FORMAT=<ID={name},Number={number},Type={"String" if name == "FT" else "Integer"},Description="">\n'
        for name, number in ({"AD": ".", "PL": "."} | dict.fromkeys(("DP", "GQ", "FT", "RD", "RO", "AO"), 1)).items()
    )
    text = vcf_text("abcd", []).replace(VCF_HEADER, VCF_HEADER + fields)
    path = tmp_path_factory.getbasetemp() / "x.vcf"
    path.write_text(text + "".join("\t".join(map(str, record)) + "\n" for record in records), encoding="utf-8")
    for read in (
        lambda file: file.blocks(people[:count]),
        lambda file: file.blocks(people[:count], counting=True, pairs=READ_COUNTS),
    ):
        (ours,), (theirs,) = (read(reader(path)) for reader in (VcfFile, HtslibFile))
        pd.testing.assert_frame_equal(ours[0], theirs[0], check_dtype=False)
        for own, other in zip(ours[1:], theirs[1:], strict=True):
            np.testing.assert_array_equal(own, other)


NAMES, GROUPS = [f"p{n}" for n in range(9)], {"admixed": "3", "sources": ["1", "2"]}
DOSAGES = make_dosages((3, 3, 3), 8)
ALLELE_PAIRS = np.array([[101, 101], [101, 105], [105, 105]])[DOSAGES]


def lines(rows, separator="\t"):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


FILES = {
    "x.vcf": vcf_text(
        NAMES,
        [("1", 10**7 * (n + 1), "A", "G", ".", c) for n, c in enumerate(np.array(["0/0", "0/1", "1/1"])[DOSAGES.T])],
    ),
    "pops.tsv": lines((name, 1 + n // 3) for n, name in enumerate(NAMES)),
    "sex.tsv": lines((name, "MF"[n % 2]) for n, name in enumerate(NAMES)),
    "x.gmap": lines([("chr", "pos", "cM"), *((1, 10**7 * n, 12.125 * n) for n in range(1, 9))]),
    "x.gen": "Title\na,b,c,d,e,f,g,h\n"
    + "".join(
        "Pop\n" * (n % 3 == 0) + f"{name}, " + lines([ALLELE_PAIRS[n] @ [1000, 1]], " ") for n, name in enumerate(NAMES)
    ),
    "x.str": lines([name, 1 + n // 3, *side] for n, name in enumerate(NAMES) for side in ALLELE_PAIRS[n].T),
    "x.ped": lines([1 + n // 3, name, 0, 0, 0, 0, *ALLELE_PAIRS[n].ravel()] for n, name in enumerate(NAMES)),
    "x.map": lines((1, f"s{n}", 0, 1000 * n) for n in range(8)),
    "x.bed": lines(
        [
            ("sample", "hap", "chr", "start_cm", "end_cm", "ancestry"),
            *((p, h, 1, *part) for p in "pq" for h in "01" for part in ((0, 20.5, "A"), (20.5, 70, "B"))),
        ]
    ),
    "x.msp.tsv": "#Subpopulation order/codes: A=0\tB=1\n"
    + lines([("#chm", "spos", "epos", "sgpos", "egpos", "n snps", "p.0", "p.1", "q.0", "q.1")])
    + lines((1, n * 10**7, (n + 1) * 10**7, 10 * n, 10 * n + 10, 5, n % 2, 0, 1, n // 3) for n in range(5)),
    "x.ibd": lines((f"p{n}", 1, f"p{n + 1}", 2, 1, n * 10**7, (n + 2) * 10**7, 24.25) for n in range(1, 7)),
    "x.panel": lines((1, 1000 * n, 9, 1, 2, 8, 0.001, n % 3, 1, 2, 0) for n in range(1, 7)),
    "x.samples": "p\t2\nq\t-1\tq.ploidy\n",
    "q.ploidy": "1\t0\t2500\t1\n1\t2501\t9000\t2\n",
    "x.arp": "".join("{\n" + lines((f"{s}_{n}", 1, f"{n * s:06b}") for n in range(5)) + "}\n" for s in (1, 2)),
    "x.frequencies": lines([("locus", "A", "B"), *((f"s{n}", n / 8, 0.25) for n in range(6))]),
    "x.history": "g,size,A,B\n0,50,0.5,0.5\n1,60,0.1,0\n2,70,0,0.2\n",
    "x.csv": lines([("scenario", "p", "x"), *(("ab"[n % 2], n / 16, n * 1.25) for n in range(8))], ","),
    "study.toml": 'catalog = "fortes-lima-2021"\nsize = [100, 200]\n[data]\ngenotypes = "x.vcf"\nadmixed = "3"\n'
    'sources = { Afr = "1", Eur = "2" }\n',
}


def snps():
    options = {"populations": "pops.tsv", "sexes": "sex.tsv", "genetic_map": "x.gmap"}
    return pm.summarize(pm.read_genotypes("x.vcf", **options, **GROUPS))


def dated():
    return pm.date_pulses(pm.read_panel("x.panel", samples="x.samples"), bootstrap=0).local_ancestry().tracts()


READERS = {
    **dict.fromkeys(("x.vcf", "pops.tsv", "sex.tsv", "x.gmap"), snps),
    **dict.fromkeys(("x.panel", "x.samples", "q.ploidy"), dated),
    **{name: lambda name=name: pm.summarize(pm.read_genotypes(name, **GROUPS)) for name in ("x.gen", "x.str", "x.ped")},
    **{name: lambda name=name: pm.summarize(pm.read_tracts(name)) for name in ("x.bed", "x.msp.tsv")},
    **{name: lambda name=name: pm.read_reservoir(name, sources=["A", "B"]) for name in ("x.arp", "x.frequencies")},
    "x.ibd": lambda: pm.summarize(pm.read_ibd("x.ibd", genetic_map="x.gmap", chromosomes=[1], sources=["A", "B"])),
    "x.map": lambda: pm.read_genotypes("x.ped", **GROUPS),
    "x.history": lambda: pm.read_history("x.history", name="x"),
    "x.csv": lambda: pm.read_table("x.csv", parameters=["p"]),
    "study.toml": lambda: pm.read_study("study.toml"),
}
STRAYS = [*'\t\n ,;"#-.0/|}=\0\r', "", "é", "NA", "nan", "inf", "-9", "1e400", "9" * 25, "²", "Pop"]
DAMAGE = st.tuples(st.floats(0, 1), st.sampled_from([0, 1, 3, 30, 10_000]), st.sampled_from(STRAYS))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("damaged")
    for name, text in FILES.items():
        (folder / name).write_text(text, encoding="utf-8")
    return folder


@pytest.mark.parametrize("name", READERS)
@given(damages=st.lists(DAMAGE, max_size=3))
def test_a_damaged_file_is_read_or_refused_by_a_message_of_ours(folder, name, damages):
    text = FILES[name]
    for place, length, stray in damages:
        text = text[: (start := int(place * len(text)))] + stray + text[start + length :]
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(action="ignore"):
        patch.chdir(folder)
        (folder / name).write_text(text, encoding="utf-8")
        try:
            READERS[name]()
        except pm.PymethisError:
            assert damages
        finally:
            (folder / name).write_text(FILES[name], encoding="utf-8")


def test_a_map_cut_short_does_not_pile_the_other_snps_on_its_end(folder, tmp_path):
    (tmp_path / "cut.gmap").write_text("".join(FILES["x.gmap"].splitlines(keepends=True)[:-2]))
    data = pm.read_genotypes(
        folder / "x.vcf", populations=folder / "pops.tsv", genetic_map=tmp_path / "cut.gmap", **GROUPS
    )
    assert data.sample.loci == 6 and "beyond its ends" in repr(data)


def test_a_first_row_without_numbers_is_not_taken_for_the_header(tmp_path):
    (tmp_path / "t.csv").write_text("scenario,x,y\na,NA,NA\na,1,2\nb,3,4\n")
    table = pm.read_table(tmp_path / "t.csv")
    assert (len(table), table.statistics) == (3, ("x", "y"))


def test_a_first_row_that_lacks_a_value_is_not_taken_for_a_title(folder, tmp_path):
    (tmp_path / "x.ibd").write_text(FILES["x.ibd"].replace("24.25", "", 1))
    with pytest.raises(pm.PymethisError, match="line 1: column 8"):
        pm.read_ibd(tmp_path / "x.ibd", genetic_map=folder / "x.gmap", chromosomes=[1])


def test_a_table_cut_within_its_last_number_is_refused(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(1).random((1, 9)), columns=list("abcdefghi"))
    (tmp_path / "whole.csv").write_text(frame.to_csv(index=False).strip())
    (tmp_path / "cut.csv").write_text(frame.to_csv(index=False)[:-12])
    assert len(pm.read_table(tmp_path / "whole.csv")) == 1
    with pytest.raises(pm.PymethisError, match="line 2: the file seems cut short"):
        pm.read_table(tmp_path / "cut.csv")


def test_a_person_who_is_there_twice_is_pointed_out_or_dropped(tmp_path):
    dosages = make_dosages((3, 3, 3), 600)
    dosages[8] = dosages[6]
    calls = np.array(["0/0", "0/1", "1/1"])[dosages.T]
    (tmp_path / "x.vcf").write_text(
        vcf_text(NAMES, [("1", 10**5 * (n + 1), "A", "G", ".", c) for n, c in enumerate(calls)])
    )
    (tmp_path / "pops.tsv").write_text(FILES["pops.tsv"])
    options = {"populations": tmp_path / "pops.tsv", "rate": 1e-8, **GROUPS}
    with pytest.warns(pm.PymethisWarning, match="p8 = p6"):
        pm.read_genotypes(tmp_path / "x.vcf", **options)
    with pytest.warns(pm.PymethisWarning, match="p8 = p6"):
        pm.read_allele_counts(tmp_path / "x.vcf", max_kinship=1, **options)
    assert pm.read_allele_counts(tmp_path / "x.vcf", **options).samples == ("p6", "p7")
    scenario = pm.Scenario(name="x", generations=5, size=100, founding={"A": 0.4, "B": 0.6})
    pm.TractData.of(pm.simulate_tracts(scenario, people=3, seed=1).of_people([0, 1, 2, 1])).write(tmp_path / "x.bed")
    assert pm.read_tracts(tmp_path / "x.bed").names == ("Simulated_0", "Simulated_1", "Simulated_2")
