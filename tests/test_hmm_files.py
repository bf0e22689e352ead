"""What the hidden Markov model reads and writes."""

import gzip
import json
import re

import numpy as np
import pytest
from helpers import SHARED_DATA, VCF_HEADER, hmm_inputs, needs_shared_data, write_populations
from hypothesis import given
from hypothesis import strategies as st

import pymethis as pm
from pymethis.evidence.reads._panels import format_rows


@given(
    st.lists(
        st.one_of(
            st.floats(0, 1),
            st.floats(-290, 0).map(lambda power: 10**power),
            st.sampled_from([1e-4, 9.999996e-5, 0.9999996, 0.1]),
        ),
        min_size=1,
    ),
    st.integers(0, 2**53),
)
def test_probabilities_are_written_as_c_writes_them(values, position):
    name, written, *cells = (
        format_rows(b"chr1", np.array([position]), np.array([values])).decode().removesuffix("\n").split("\t")
    )
    assert (name, written) == ("chr1", str(position))
    for value, cell in zip(values, cells, strict=True):
        # A value within rounding of a tie may go either way.
        assert cell in {f"{value * nudge:g}" for nudge in (1 - 1e-14, 1 + 1e-14)} or (value < 1e-298 and cell == "0")


ROWS = [
    ["2L", 100, 10, 0, 3, 17, 0, 1, 0, 12, 130],
    ["2L", 250, 9, 1, 0, 20, "1.5e-06", 0, 2, 0, 0],
    ["2L", 250, 9, 1, 0, 20, 0.001, 7, 7, 7, 7],
    ["2L", "1e+05", 2.5, 7.5, 8, 2, 0.002, 3, 1, 1, "2.0"],
    ["X", 7, 5, 5, 1, 9, 0.5, 0, 0, 4, 4],
]


def panel_text(rows=ROWS, separator="\t"):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def read(folder, text, name="x.panel", samples="a 2\nb 4\n", **options):
    (folder / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    (folder / "samples").write_text(samples)
    return pm.read_panel(folder / name, samples=folder / "samples", **options)


@given(
    separator=st.sampled_from(["\t", " ", "  ", ",", ";"]),
    newline=st.sampled_from(["\n", "\r\n", "\r", " \n\n"]),
    top=st.sampled_from(["", "\ufeff", "Our flies, 2026\n\nchrom\tpos\tA\ta\n"]),
    is_ended=st.booleans(),
    name=st.sampled_from(["x.panel", "x.gz"]),
    block=st.sampled_from([7, 50, 1 << 20]),
)
def test_a_panel_is_read_however_it_was_saved(tmp_path_factory, separator, newline, top, is_ended, name, block):
    text = top + panel_text(separator=separator)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pymethis.io.files._BLOCK_BYTES", block)
        data = read(tmp_path_factory.getbasetemp(), (text if is_ended else text[:-1]).replace("\n", newline), name)
    assert data.chromosomes == {"2L": range(3), "X": range(3, 4)} and data.positions.tolist() == [100, 250, 100_000, 7]
    assert data.distances.tolist() == [np.inf, 1.5e-6, 0.003, np.inf]  # a dropped row's distance is not lost
    assert data.counts.reshape(4, 4).tolist() == [[1, 0, 12, 130], [0, 2, 0, 0], [3, 1, 1, 2], [0, 0, 4, 4]]
    assert data.panels[2].tolist() == [[2.5, 7.5], [8, 2]]


@given(st.text("0123456789 \t\n\r.-e+x,", max_size=120))
def test_no_text_crashes_the_panel_reader(tmp_path_factory, text):
    try:
        assert len(read(tmp_path_factory.getbasetemp(), panel_text(ROWS[:1]) + text).positions) >= 1
    except pm.PymethisError as error:
        assert "x.panel" in str(error)


def changed(row, column, value):
    rows = [list(cells) for cells in ROWS]
    rows[row][column] = value
    return panel_text(rows)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (panel_text(), {"samples": "a 2\n"}, "line 1: 11 columns, where 2 sources and 1 samples need 9"),
        (panel_text()[:-4], {}, "line 5: 9 columns"),
        (changed(1, 8, "NA"), {}, "line 2: 'NA' is not a number"),
        (changed(1, 8, 0.5), {}, "line 2: a sample's count must be a whole number"),
        (changed(3, 1, 5), {}, "line 4: positions must rise"),
        (changed(3, 6, -0.1), {}, "line 4: the distance is negative"),
        (changed(3, 6, 250), {}, "must be in Morgans"),
        (changed(1, 0, "X"), {}, "line 3: chromosome 2L comes again"),
        (panel_text(), {"genotypes": True}, "line 1: .*reads and not genotypes"),
        (panel_text(), {"samples": "a 2\na 4\n"}, "line 2: a is listed twice"),
        (panel_text(), {"samples": "a 2\nb -1 nowhere\n"}, "ploidy file .*does not exist"),
        ("", {}, "has no line with a chromosome"),
    ],
    ids=range(12),
)
def test_a_faulty_panel_names_its_line(tmp_path, text, options, message):
    with pytest.raises(pm.PymethisError, match=message):
        read(tmp_path, text, **options)


def test_a_ploidy_path_must_cover_the_sites(tmp_path):
    (tmp_path / "b.path").write_text("chrom start stop ploidy\n2L 0 50 2\n2L 51 250 1\n2L 251 100000 2\nX 0 9 1\n")
    assert read(tmp_path, panel_text(), samples="a 2\nb -1 b.path\n").paths[1].tolist() == [True, True, False, True]
    with pytest.raises(pm.PymethisError, match="does not reach the site X:70"):
        read(tmp_path, changed(4, 1, 70), samples="a 2\nb -1 b.path\n")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-tmax 100", "Unknown flag -tmax. Did you mean '--tmax'"),
        ("-a 2 0.5 0.4", "sum to 1"),
        ("-a 3 0.5 0.5", "Cannot read the values of -a"),
        ("-p 0 100000 0.5", "each of the sources 0 to 1 a pulse"),
        ("-a 2 .7 .3 -p 0 1e5 .7 -p 1 -9 0.4 -p 1 -90 -0.1", "fixed pulses take all"),
        ("-b 10 500", "blocks of 1 to 2 sites"),
        ("--tmin 50 --tmax 20", "bounds on times"),
    ],
)
def test_a_faulty_flag_is_refused(command, tmp_path, flags, message):
    read(tmp_path, panel_text())
    files = ["-i", tmp_path / "x.panel", "-s", tmp_path / "samples", "--out", tmp_path]
    assert re.search(message, command("ancestry-hmm", *files, *flags.split())[0])
    assert not list(tmp_path.glob("*.posterior"))


def test_the_originals_command_bootstraps_and_sums_by_source(command, tmp_path):
    flags = "-a 2 0.6 0.4 -p 0 1000 0.6 -p 1 -300 0.25 -p 1 -30 -0.2 -b 3 200 --output-ancestry"
    status, printed = command("ancestry-hmm", *hmm_inputs("two-pulses-one-source"), *flags.split(), "--out", tmp_path)
    lines = printed.splitlines()
    assert not status and lines[::5] == ["optimum: ", "bootstrap: 0", "bootstrap: 1", "bootstrap: 2"]
    assert lines[1:3] == ["\ttype\ttime\tproportion", "\t0\t1000\t0.6"] and lines[3].endswith("\t0.25")
    assert len(set(lines[3::5])) == 4 and all(100 < float(line.split()[1]) < 300 for line in lines[3::5])
    header, row = (tmp_path / "s3.posterior").read_text().splitlines()[:2]
    assert header == "chrom\tposition\t2,0\t1,1\t0,2" and sum(map(float, row.split()[2:])) == pytest.approx(1, abs=1e-5)


MAP = [(1_000_000, 0.5), (21_000_000, 30.25), (41_000_000, 40.0)]
LAYOUTS = {
    "plink.map": ("", "7 rs{0} {1} {0}"),
    "plink.bim": ("", "chr7\trs{0}\t{1}\t{0}\tA\tG"),
    "hapmap.txt": ("Chromosome\tPosition(bp)\tRate(cM/Mb)\tMap(cM)\n", "chr7\t{0}\t1.3\t{1}"),
    "shapeit.gmap": ("pos chr cM\n", "{0} 7 {1}"),
    "genetic_map_chr7_b37.txt": ("position COMBINED_rate(cM/Mb) Genetic_Map(cM)\n", "{0} 0.2 {1}"),
    "eagle.txt": ("A map\n\nchr position COMBINED_rate(cM/Mb) Genetic_Map(cM)\n", "7 {0} 2 {1}"),
    "excel.csv": ("Chr;Position (bp);Map (cM)\r\n", "7;{0};{2}\r"),
    "morgans.csv": ("chr,bp,Morgans\n", "7,{0},{3}"),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_the_same_map(tmp_path, name):
    header, row = LAYOUTS[name]
    lines = (row.format(bp, cm, str(cm).replace(".", ","), cm / 100) + "\n" for bp, cm in MAP)
    (tmp_path / name).write_text(header + "".join(lines))
    chart = pm.read_genetic_map(tmp_path / name)
    np.testing.assert_allclose(chart.centimorgans("chr7", np.array([5, 11_000_000, 41_000_000])), [np.nan, 15.375, 40])
    assert np.isnan(chart.centimorgans("8", np.array([11_000_000]))).all()


@pytest.mark.parametrize(
    ("distances", "message"),
    [
        ((0, 0.3, 0.4), "implausible in cM"),
        ((0, 0, 0), "no genetic distances"),
        ((1, 30, 2), "line 3: the distance falls"),
        ((0, "?", 40), "line 2: .*not a number"),
    ],
)
def test_a_map_that_would_give_wrong_dates_is_refused(tmp_path, distances, message):
    (tmp_path / "x.map").write_text("".join(f"7 . {cm} {bp}\n" for (bp, _), cm in zip(MAP, distances, strict=True)))
    with pytest.raises(pm.PymethisError, match=message):
        pm.read_genetic_map(tmp_path / "x.map")
    if "cM" in message:
        assert pm.read_genetic_map(tmp_path / "x.map", unit="M").centimorgans("7", np.array([MAP[2][0]])) == 40


@pytest.fixture(scope="module")
def vcf(tmp_path_factory):
    """Two sources of 20 diploids with runs of linked sites; and a diploid, a haploid and a tetraploid with reads."""
    folder, random, sites = tmp_path_factory.mktemp("vcf"), np.random.default_rng(1), 900
    sources = {name: (random.random((sites, 40)) < random.beta(0.8, 0.8, (sites, 1))).astype(int) for name in "AB"}
    for alleles in sources.values():
        alleles[1::3] = np.where(random.random((sites // 3, 40)) < 0.9, alleles[::3], 0)
    own, depths = random.integers(2, size=(sites, 7)), random.integers(5, size=(sites, 3, 2))
    lines = [VCF_HEADER + '##FORMAT=<ID=AD,Number=R,Type=Integer,Description="Reads">']
    names = [f"s{number}" for number in range(43)]
    lines.append("\t".join(["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *names]))
    for site in range(sites):
        calls = [f"{a}{'/|'[site % 2]}{b}" for alleles in sources.values() for a, b in alleles[site].reshape(-1, 2)]
        for copies, reads in zip(np.split(own[site], [2, 3]), depths[site], strict=True):
            calls.append("/".join(map(str, copies)) + (f":{reads[0]},{reads[1]}" if reads.any() else ":."))
        lines.append("\t".join(["chr7", str(1_000_000 + 40_000 * site), ".", "A", "G", ".", ".", ".", "GT:AD", *calls]))
    (folder / "x.vcf").write_text("\n".join(lines) + "\n")
    write_populations(folder / "groups", names, np.repeat(["A", "B", "MIX"], [20, 20, 3]))
    return folder, sources, own, depths


def test_a_vcf_gives_its_reads_or_its_genotypes_at_the_selected_sites(vcf):
    folder, sources, own, depths = vcf
    groups = {"populations": folder / "groups", "admixed": "MIX", "sources": ["A", "B"], "rate": 1.1e-8}
    reads, calls = (pm.read_allele_counts(folder / "x.vcf", field=field, **groups) for field in (None, "GT"))
    chosen = pm.select_sites({name: 1 - alleles for name, alleles in sources.items()}, 0.044 * np.arange(900))
    rows = (reads.positions - 1_000_000) // 40_000
    np.testing.assert_array_equal(rows, chosen.rows)
    np.testing.assert_array_equal(reads.panels.swapaxes(0, 1), list(chosen.panels.values()))
    np.testing.assert_array_equal(reads.counts, depths[rows])
    np.testing.assert_array_equal(calls.counts[:, :, 1], np.add.reduceat(own[rows], [0, 2, 3], axis=1))
    np.testing.assert_allclose(reads.morgans, 4.4e-4 * (rows - rows[0]))
    assert calls.are_genotypes.all() and not reads.are_genotypes.any() and calls.ploidies.tolist() == [2, 1, 4]
    assert sum(reads.dropped.values()) == 900 - len(rows)
    assert pm.read_allele_counts(folder / "x.vcf", **groups | {"rate": None}, morgans=2).map_length == pytest.approx(2)


def test_no_two_kept_sites_are_linked_and_none_is_dropped_without_cause(vcf):
    sources, places = vcf[1], 0.044 * np.arange(900)
    kept = pm.select_sites(sources, places, max_r2=0.3).rows
    with np.errstate(invalid="ignore"):
        squares = np.nanmax([np.nan_to_num(np.corrcoef(a[:, ::2] + a[:, 1::2])) ** 2 for a in sources.values()], axis=0)
    is_linked = (squares > 0.3) & (np.abs(np.subtract.outer(places, places)) < 0.2) & ~np.eye(900, dtype=bool)
    merit = np.abs(sources["A"].mean(axis=1) - sources["B"].mean(axis=1))
    assert not is_linked[np.ix_(kept, kept)].any() and merit[kept].min() >= 0.1 - 1e-9
    pruned = np.setdiff1d(np.flatnonzero(merit > 0.1), kept)
    assert (
        len(pruned) > 100
        and (is_linked[np.ix_(pruned, kept)] & (merit[kept] >= merit[pruned, None] - 1e-9)).any(axis=1).all()
    )


def test_the_prior_takes_back_the_luck_of_selected_sites():
    random = np.random.default_rng(1)
    ancestral, fst = random.uniform(0.05, 0.95, 100_000), 0.03
    true = random.beta(ancestral * (1 / fst - 1), (1 - ancestral) * (1 / fst - 1), (2, 100_000))
    sources = {name: random.random((100_000, 40)) < shares[:, None] for name, shares in zip("AB", true, strict=True)}
    chosen = pm.select_sites(sources, np.arange(100_000), min_difference=0.2)
    assert chosen.divergences == pytest.approx([fst, fst], rel=0.05)
    counts = np.zeros((len(chosen.rows), 1, 2))
    for divergences, slope in [(chosen.divergences, pytest.approx(1, abs=0.04)), (None, pytest.approx(0.58, abs=0.04))]:
        laws = pm.AlleleCounts.of_chromosome(
            chosen.panels, counts, centimorgans=chosen.rows, divergences=divergences
        ).posterior_panels()
        expected = np.diff(laws[:, :, 0] / laws.sum(axis=2)).ravel()
        assert expected @ (true[1] - true[0])[chosen.rows] / (expected @ expected) == slope


@needs_shared_data
@pytest.mark.parametrize(("admixed", "share"), [("ASW", 0.761), ("ACB", 0.894)])
def test_african_americans_run_from_the_vcf_to_a_report(command, tmp_path, admixed, share):
    folder = SHARED_DATA / "kg3_chr1_phased"
    files = [folder / "chr1.vcf.gz", "--populations", folder / "populations.tsv", "--map", folder / "chr1.b38.gmap.gz"]
    arguments = [
        "date",
        *files,
        "--admixed",
        admixed,
        "--sources",
        "<Afr>=YRI",
        "Eur=CEU,GBR",
        "--out",
        tmp_path,
        "--bootstrap",
        20,
    ]
    assert not command(*arguments)[0]
    results, report = json.loads((tmp_path / "results.json").read_text()), (tmp_path / "report.html").read_text()
    assert results["proportions"]["<Afr>"] == pytest.approx(share, abs=0.02) and 3 < results["pulses"][1]["time"] < 12
    assert report.count("<img") == 4 and "<Afr>" not in report


@needs_shared_data
def test_bees_and_foxes_are_dated():
    bees, foxes = SHARED_DATA / "bee_pr_ahmm", SHARED_DATA / "fox_ahmm"
    data = pm.read_panel(sorted(bees.glob("*.gz")), samples=bees / "PR.sample", genotypes=True)
    one, two = (
        pm.date_pulses(
            data, pulses=["1"] * count, proportions={"0": 0.62, "1": 0.38}, contrast=1, method="likelihood", bootstrap=0
        ).to_frame()
        for count in (1, 2)
    )
    assert len(data.positions) == 67_361 and one["time"][1] == pytest.approx(64, rel=0.02)  # as Ancestry_HMM finds
    np.testing.assert_allclose(two[["time", "share"]][1:], [[218, 0.084], [31, 0.296]], rtol=0.03)
    fox = pm.read_panel(foxes / "AIM_0.6_thin50_S19_4702.txt.gz", samples=foxes / "S19_4702.txt")
    assert pm.date_pulses(fox, bootstrap=0).to_frame()["verdict"].tolist() == ["founder", "dated"]


def printed_times(command, *flags):
    status, printed = command("ancestry-hmm", *flags)
    assert not status
    return np.array([line.split()[1] for line in printed.splitlines() if line[1].isdecimal()], float).reshape(-1, 2)


def test_the_originals_command_prints_no_starting_value_or_bound_as_a_time(command, tmp_path):
    flags = [*hmm_inputs("one-pulse-reads"), "-a", 2, 0.5, 0.5, "-b", 2, 100, "--out", tmp_path, "--overwrite"]
    as_founder = printed_times(command, *flags, "-p", 1, 10, 0.5, "-p", 0, -100, 0.5)
    np.testing.assert_array_equal(as_founder, [[10, np.nan]])
    at_bound = printed_times(command, *flags, "-p", 1, 100_000, 0.5, "-p", 0, -2, 0.5, "--tmax", 3)
    np.testing.assert_array_equal(at_bound, [[100_000, np.nan]] * 3)
    assert np.isfinite(printed_times(command, *flags, "-p", 1, 100_000, 0.5, "-p", 0, -100, 0.5)).all()
