"""Every caller's format gives the same tracts, however it was saved."""

import gzip

import numpy as np
import pandas as pd
import pytest
from helpers import SHARED_DATA, needs_shared_data
from hypothesis import given
from hypothesis import strategies as st

import pymethis as pm

LABELS, NAMES = ["AFR", "EUR", "NAT"], ["001", "NA", "Zoë b"]
ROWS = 40  # on each chromosome, 1 Mb and 1.5 cM apart
RANDOM = np.random.default_rng(1)
CODES = {name: RANDOM.integers(3, size=(8, 6)).repeat(5, axis=0) for name in ("1", "2")}
POSITIONS, CM = 1_000_000 * np.arange(1, ROWS + 1), 1.5 * np.arange(1, ROWS + 1)


def table(rows):
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)


def msp():
    head = ["#chm", "spos", "epos", "sgpos", "egpos", "n snps", *(f"{name}.{side}" for name in NAMES for side in "01")]
    following = np.minimum(np.arange(ROWS) + 1, ROWS - 1)
    rows = [
        [name, POSITIONS[row], POSITIONS[after], CM[row], CM[after], 9, *codes[row]]
        for name, codes in CODES.items()
        for row, after in enumerate(following)
    ]
    return {"a.msp.tsv": "#Subpopulation order/codes: AFR=0\tEUR=1\tNAT=2\n" + table([head, *rows])}


def chances(codes):
    return (0.1 + 0.7 * np.eye(3)[codes]).round(1).ravel()


def fb():
    head = ["chromosome", "physical position", "genetic_position", "genetic_marker_index"]
    head += [f"{name}:::hap{side}:::{label}" for name in NAMES for side in "12" for label in LABELS]
    rows = [[name, POSITIONS[n], CM[n], ".", *chances(codes[n])] for name, codes in CODES.items() for n in range(ROWS)]
    return {"a.fb": table([["#reference_panel_population:", *LABELS], head, *rows])}


def runs(haplotype):
    for name, codes in CODES.items():
        firsts = np.flatnonzero(np.diff(codes[:, haplotype], prepend=-1))
        for first, last in zip(firsts, [*firsts[1:], ROWS - 1], strict=True):
            yield [name, POSITIONS[first], POSITIONS[last], LABELS[codes[first, haplotype]], CM[first], CM[last]]


def beds():
    return {f"{NAMES[n // 2]}_{'AB'[n % 2]}_final.bed": table(runs(n)) for n in range(6)}


def headed():
    rows = [[NAMES[n // 2], n % 2 + 1, *row] for n in range(6) for row in runs(n)]
    return {"a.bed": table([["Sample", "Hap", "Chrom", "begin", "end", "assignment", "cmBegin", "cmEnd"], *rows])}


def save(folder, files):
    for name, text in files.items():
        (folder / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    return folder


def assert_true_tracts(data):
    assert data.sources == tuple(LABELS) and sorted(data.names) == sorted(NAMES)
    tracts = data.of_people([data.names.index(name) for name in NAMES]).tracts
    for name, codes in CODES.items():
        np.testing.assert_array_equal(tracts.origins_at(name, CM - 1.4)[:, :-1], codes[:-1].T)
    assert dict(tracts.lengths) == {"1": 58.5, "2": 58.5} and set(tracts.starts % 7.5) == {0}


CHANGES = {
    "as written": lambda text: text,
    "CRLF and a byte-order mark": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "commas": lambda text: text.replace("\t", ","),
    "blank rows": lambda text: text.replace("\n", "\n\t\t\n\n"),
    "a title": lambda text: "Tracts, spring 2024\n\n" + text,
    "chr": lambda text: ("\n" + text).replace("\n1\t", "\nchr1\t").replace("\n2\t", "\nChr2\t"),
    "trailing tabs": lambda text: text.replace("\n", "\t\n"),
    "semicolons and decimal commas": lambda text: text.replace("\t", ";").replace(".5;", ",5;"),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("files", [msp, fb, beds, headed])
def test_tables_give_the_true_tracts(tmp_path, files, change):
    assert_true_tracts(pm.read_tracts(save(tmp_path, {name: CHANGES[change](text) for name, text in files().items()})))


@given(st.integers(1, 2000))
def test_the_size_of_a_block_changes_nothing(tmp_path_factory, size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pymethis.io.files._BLOCK_BYTES", size)
        assert_true_tracts(pm.read_tracts(save(tmp_path_factory.mktemp("blocks"), {"a.fb.gz": fb()["a.fb"]})))


@pytest.mark.parametrize("kind", ["Viterbi", "ForwardBackward"])
def test_rfmix_1(tmp_path, kind):
    for name, codes in CODES.items():
        rows = codes + 1 if kind == "Viterbi" else map(chances, codes)
        save(tmp_path, {f"chr{name}.0.{kind}.txt": table(rows).replace("\t", " ").replace("\n", " \n")})
        save(tmp_path, {f"chr{name}.snp_locations": table(CM[:, None]), "names": "\n".join(NAMES)})
    given = {"sources": {"AFR": 1, "EUR": 2, "NAT": 3}, "locations": tmp_path / "*.snp_locations"}
    assert_true_tracts(pm.read_tracts(tmp_path, samples=tmp_path / "names", **given))
    with pytest.raises(pm.PymethisError, match="do not fit the 2 `samples`"):
        pm.read_tracts(tmp_path, samples=NAMES[:2], **given)
    save(tmp_path, {"chr2.snp_locations": table(CM[1:, None])})
    with pytest.raises(pm.PymethisError, match=r"has 40 rows, and .* has 39"):
        pm.read_tracts(tmp_path, samples=NAMES, **given)


def test_flare(tmp_path):
    fields = [
        f'##FORMAT=<ID={name},Number=1,Type={kind},Description="">'
        for name, kind in (("GT", "String"), ("AN1", "Integer"), ("AN2", "Integer"))
    ]
    head = ["##fileformat=VCFv4.2", "##ANCESTRY=<NAT=2,AFR=0,EUR=1>", *fields]
    rows = [["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *NAMES]]
    for name, codes in CODES.items():
        for position, own in zip(POSITIONS, codes, strict=True):
            rows.append([name, position, *".AG...", "GT:AN1:AN2", *(f"0|1:{a}:{b}" for a, b in own.reshape(3, 2))])
    lines = [[name, ".", cm, position] for name in CODES for cm, position in zip(CM, POSITIONS, strict=True)]
    save(tmp_path, {"a.anc.vcf": "\n".join(head) + "\n" + table(rows), "a.map": table(lines)})
    assert_true_tracts(pm.read_tracts(tmp_path, genetic_map=tmp_path / "a.map"))
    with pytest.raises(pm.PymethisError, match="Give a `genetic_map`"):
        pm.read_tracts(tmp_path)


@pytest.fixture(scope="module")
def simulated():
    scenario = pm.Scenario(name="x", generations=8, size=500, founding={"A": 0.4, "B": 0.6})
    return pm.TractData.of(pm.simulate_tracts(scenario, people=12, males=5, seed=1))


def test_written_tracts_read_back(tmp_path, simulated):
    simulated.write(tmp_path / "a.bed")
    again = pm.read_tracts(tmp_path / "a.bed", resolution=0, phase="genome")
    np.testing.assert_allclose(pm.summarize(again), pm.summarize(simulated), atol=1e-4)
    assert pm.read_tracts(tmp_path / "a.bed").design.phase == "chromosome"


def test_unphased_calls_and_switch_errors_give_the_statistics_of_the_true_pairs(tmp_path, simulated):
    grid, rows, random = np.arange(0.5, 100), [], np.random.default_rng(1)
    for name in map(str, range(1, 12)):
        pairs = simulated.tracts.origins_at(name, grid).reshape(12, 2, -1)
        flipped = np.where((random.random((12, 1, 100)) < 0.1).cumsum(axis=2) % 2, pairs[:, ::-1], pairs)
        for (person, side, at), source in np.ndenumerate(flipped):
            both = "/".join("AB"[one] for one in sorted(pairs[person, :, at]))
            rows.append((name, f"p{person}", side, at, at + 1, "AB"[source], "AB"[pairs[person, side, at]], both))
    frame = pd.DataFrame(rows, columns=["chr", "sample", "hap", "start_cm", "end_cm", "flipped", "true", "both"])
    found = {}
    for name, own in (("flipped", frame), ("true", frame), ("both", frame.query("hap == 0").drop(columns="hap"))):
        own.rename(columns={name: "ancestry"}).to_csv(tmp_path / "a.csv", index=False)
        found[name] = pm.read_tracts(tmp_path / "a.csv", phase="none" if name == "true" else None)
    assert "phasing errors" in found["flipped"].checks[-1] and "unphased" in found["both"].checks[-1]
    for name in ("flipped", "both"):
        np.testing.assert_allclose(pm.summarize(found[name]), pm.summarize(found["true"]))


def with_x(second="AFR"):
    files = beds()
    for number, name in enumerate(files):
        files[name] += f"23\t1\t50000000\t{second if number % 2 else 'AFR'}\t0\t70\nY\t1\t9\tAFR\t0\t0\n"
    return files


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("sex.tsv", "001\tMale\nNA\tfemale\nZoë b\tF\n"),
        ("s.csv", "Cohort 3\nfamily,id,Sex,batch\nf,001,1,2\n\nf,na,2,1\nf,Zoë b,2,1\n"),
        (
            "g.ped",
            "Family\tID\tFather\tGender\n001\t001\t0\t1\n001\tkid\t001\t2\n001\tNA\t0\t2\nz\tZoe\u0308 b\t0\t2\n",
        ),
        ("s.fam", "f\t001\t0\t0\t1\t-9\nf\tNA\t001\t0\t2\t1\nf\tZoë b\t0\t0\t2\t1\n"),
    ],
)
def test_a_males_x_counts_once(tmp_path, name, text):
    data = pm.read_tracts(save(tmp_path, with_x() | {name: text}), sexes=None if name == "sex.tsv" else tmp_path / name)
    assert (
        data.design.males.tolist() == [True, False, False]
        and len(data.tracts.to_frame().query("chromosome == 'X'")) == 5
    )
    assert data.losses.counts == {("tract", "the single X or Z, repeated"): 1, ("tract", "not on an autosome"): 6}


def test_x_without_sexes_is_dropped_aloud(tmp_path):
    with pytest.warns(pm.PymethisWarning, match="give `sexes`"):
        assert_true_tracts(pm.read_tracts(save(tmp_path, with_x())))


def test_uncalled_stretches_are_split_between_their_neighbours(tmp_path):
    rows = [
        (0, 10, "A"),
        (10, 14, "UNK"),
        (14, 30, "b"),
        (30, 32, "centromere"),
        (32, 50, "B"),
        (50, 40, "A"),
        (32, 50, "B"),
    ]
    text = table([1, start * 10**6, end * 10**6, label, start, end] for start, end, label in rows)
    data = pm.read_tracts(save(tmp_path, {f"{name}_{side}.bed": text for name in "pq" for side in "AB"}))
    assert data.tracts.to_frame()[["start", "end", "source"]].to_numpy()[:2].tolist() == [[0, 12, "A"], [12, 50, "B"]]
    assert set(data.losses.counts.values()) == {4} and len(data.losses.counts) == 4


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        (dict(list(beds().items())[1:]), {}, "001 lacks a haplotype of chromosome 1, 2"),
        (msp() | {"b.msp.tsv": msp()["a.msp.tsv"]}, {}, r"b.msp.tsv, line \d+: this tract overlaps"),
        ({"a.msp.tsv": msp()["a.msp.tsv"][:-5]}, {}, "line 82: 10 values, where the table has 12"),
        ({"a.msp.tsv": msp()["a.msp.tsv"].replace("\tNAT=2", "")}, {}, r"line \d+: an ancestry's code"),
        ({"a.msp.tsv": msp()["a.msp.tsv"].replace("NA.", "001.")}, {}, "no sample twice"),
        (msp() | beds(), {}, "holds both BED and msp files"),
        (msp(), {"sources": ["AFR", "EUROPE"]}, "No tract of a.msp.tsv is labelled EUROPE. Did you mean 'EUR'"),
        (msp(), {"sources": ["AFR", "EUR"]}, "from none of the sources"),
        ({"a.bed": beds()["NA_A_final.bed"]}, {}, "does not say whose tracts"),
        ({"a.bed": ""}, {}, "is empty"),
        (with_x("EUR"), {"sexes": dict.fromkeys(NAMES, "M")}, "two different X chromosomes"),
        (with_x(), {"sexes": {"001": "M"}}, "lacks the sex of NA"),
        (with_x(), {"sexes": dict.fromkeys(NAMES, "0")}, "the sex of 001 is unknown"),
        (
            {name: table([*row[:4], row[4] / 100, row[5] / 100] for row in runs(0)) for name in beds()},
            {},
            "implausible in cM",
        ),
    ],
)
def test_bad_files_are_refused_with_the_cause(tmp_path, files, options, message):
    with pytest.raises(pm.PymethisError, match=message):
        pm.read_tracts(save(tmp_path, files), **options)


@needs_shared_data
@pytest.mark.parametrize("unit", ["cM", "Mb"])
@pytest.mark.parametrize("population", ["ASW", "MXL"])
def test_real_profiles_equal_the_recorded_ones(population, unit):
    folder = SHARED_DATA / "human_tracts_and_map"
    theirs = pd.read_csv(folder / "real_profiles.tsv", sep="\t").query("population == @population and unit == @unit")
    rules = {"sources": ["AFR", "NAT", "EUR"], "unit": unit, "resolution": 0, "phase": "chromosome"}
    data = pm.read_tracts(folder / f"real_tracts_{population}.tsv.gz", **rules)
    females = data.of_people(np.flatnonzero(~data.design.males))
    ours = np.append(pm.tract_profile(data).filter(like="tracts"), pm.tract_profile(females).filter(like="X"))
    np.testing.assert_allclose(ours, theirs.filter(regex=r"^b\d").to_numpy().ravel(), atol=1e-4)
    from_beds = pm.read_tracts(SHARED_DATA / f"{population.lower()}_tracts", **rules)
    same = from_beds.of_people([from_beds.names.index(name) for name in data.names])
    np.testing.assert_allclose(pm.tract_profile(same), pm.tract_profile(data), atol=0.02)


@needs_shared_data
def test_real_rfmix_and_flare_files_have_their_known_ancestry():
    mozabites = pm.read_tracts(SHARED_DATA / "mozabite_rfmix2", resolution=0)
    np.testing.assert_allclose(mozabites.ancestry().loc["A"], [0.190, 0.130, 0.681], atol=0.001)
    assert len(mozabites.names) == 27 and round(sum(mozabites.design.centimorgans.values())) == 3541
    folder, genetic_map = SHARED_DATA / "asw_chr22_lai_formats", SHARED_DATA / "human_tracts_and_map/genetic_map*"
    for file, share in (("flare_output.anc.vcf.gz", 0.72), ("rfmix_output.msp.tsv", 0.63)):
        data = pm.read_tracts(folder / file, genetic_map=genetic_map, unit="Mb", resolution=0)
        assert len(data.names) == 61 and data.ancestry().loc["A", "YRI"] == pytest.approx(share, abs=0.02)
