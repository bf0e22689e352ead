"""Tables and observed rows from elsewhere, and the commands that analyse tables."""

import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import ORACLE, ROOT
from hypothesis import given
from hypothesis import strategies as st

import pymethis as pm
from pymethis.tables.targets import targets_for

RANDOM = np.random.default_rng(1)
FRAME = pd.DataFrame(
    {
        "scenario": ["001", "NA"] * 20,
        "rate é": RANDOM.random(40),
        "x": RANDOM.normal(size=40),
        "y": RANDOM.normal(size=40) * 1e-7,
    }
)
FRAME.loc[5, "x"] = np.nan


def read(source, **options):
    return pm.read_table(source, **{"parameters": {"rate é": (0, 1)}} | options)


def test_every_form_of_table_reads_alike(tmp_path):
    FRAME.to_feather(tmp_path / "t.feather")
    FRAME.to_parquet(tmp_path / "t.parquet")
    FRAME.assign(remarks="fine").to_csv(tmp_path / "t.csv")
    for source in [pa.Table.from_pandas(FRAME), *tmp_path.iterdir()]:
        pd.testing.assert_frame_equal(read(source).frame, read(FRAME).frame, check_exact=True)
    assert (read(FRAME).scenarios, read(FRAME).statistics) == (("001", "NA"), ("x", "y"))


@given(
    dialect=st.sampled_from([(",", "."), (";", "."), (";", ","), ("\t", "."), ("\t", ","), (" ", ".")]),
    newline=st.sampled_from(["\n", "\r\n", "\n\n"]),
    top=st.sampled_from(["", "\ufeff", "Simulations of May\n\n", "# a note, with a comma\n"]),
    row_names=st.booleans(),
    case=st.sampled_from([str, str.upper]),
    compressed=st.booleans(),
)
def test_a_text_table_is_read_however_it_was_saved(
    tmp_path_factory, dialect, newline, top, row_names, case, compressed
):
    layout = {"sep": dialect[0], "decimal": dialect[1], "index": row_names, "index_label": False}
    text = top + FRAME.rename(columns=case).to_csv(na_rep="NA", lineterminator=newline, **layout)
    path = tmp_path_factory.getbasetemp() / ("table.csv" + ".gz" * compressed)
    path.write_bytes(gzip.compress(text.encode()) if compressed else text.encode())
    found = read(path).frame.rename(columns=str.lower)
    pd.testing.assert_frame_equal(found, read(FRAME).frame, check_exact=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("p,x\n0.1,2\n0.2,two\n", "line 3: x is 'two', not a plain number"),
        ("p,x\n0.1,2\n\n0.2\n0.3,4\n", "line 4: 1 values, where the table has 2 columns"),
        ("p;x\n1;1,234\n0;2,500\n", "line 2: x is '1,234', not a plain number"),
        ("p,x\n0.1,2\n1.5,3\n", "line 3: p is 1.5, outside its bounds"),
        ("p,x,x\n0.1,2,3\n", "two columns called x"),
        ("0.1,2\n0.2,3\n", "\n  a line of column names"),
        ("pp,x\n0.1,2\n", "no column 'p'"),
        ("scenario,p,x\na,0.1,2\n,0.2,3\n", "line 3: scenario is empty"),
        ("scenario,p,x\nold,0.1,2\nOld,0.2,3\n", "the scenarios Old and old"),
        ("", "is empty"),
    ],
)
def test_an_unclear_table_says_where(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(pm.PymethisError, match=f"t.csv.*{message}"):
        pm.read_table(tmp_path / "t.csv", parameters={"p": (0, 1)})


def test_our_table_without_its_provenance_keeps_its_roles_and_its_ranges(table):
    bare = pm.read_table(table.frame)
    assert bare.statistics == table.statistics
    assert set(bare.default_statistics) == {*table.default_statistics, "var.ASD.adm", "var.het.adm"}
    for scenario in table.scenarios:
        assert list(bare.parameters(scenario)) == list(table.parameters(scenario))
        for ours, known in zip(bare.parameters(scenario).values(), table.parameters(scenario).values(), strict=True):
            assert ours.integer == known.integer
            assert (ours.low, ours.high) == pytest.approx((known.low, known.high), abs=0.02)


def test_a_row_that_methis_wrote_is_read():
    replicates = pm.read_table(ORACLE / "methis/replicates/snp_isolation.tsv.gz")
    found = targets_for(replicates, ORACLE / "methis/exact/snp_typical.sumstats.txt")
    assert found.shape == (1, 60) and found.notna().all(axis=None)


def test_data_of_another_design_are_refused_in_every_form(table, data):
    fewer_loci, fewer_people = data.subsample(loci=100, seed=1), data.subsample(people={"MIX": 5}, seed=1)
    for observed, message in [
        (fewer_loci, "1,500 loci, and the data have 12/11/10 people at 100 loci"),
        (pm.summarize(fewer_people), "the data have 12/11/5 people"),
        (data.bootstrap(1500, seed=1), "other source genotypes"),
        (pm.summarize(data, like_methis=True), "like_methis=False"),
        (pm.summarize(fewer_loci).to_dict(), "other source samples or loci"),
    ]:
        with pytest.raises(pm.PymethisError, match=message):
            pm.choose(table, observed)
    for fitting in (data, pm.summarize(data).to_dict(), table.frame):
        assert targets_for(table, fitting).shape[1] == len(table.statistics)


def test_the_r_packages_example_opens():
    assert pm.read_table(ROOT / "r_bridge/inst/extdata/example.arrow").scenarios == ("isolation", "pulse")


@pytest.mark.parametrize(
    ("arguments", "printed", "plots"),
    [
        ("choose --trees 60 --errors-of pulse", "Best scenario", "votes confusion importance error_by_trees errors"),
        (
            "choose --trees 60 --scenarios none=isolation some=flow,pulse --no-lda",
            "some",
            "votes confusion importance error_by_trees",
        ),
        ("postpr --method rejection", "probability", "probabilities"),
        ("postpr --validations 3 --method rejection", "9 left-out", "postpr_validation"),
        ("estimate --scenario pulse --one-at-a-time --hidden-units 2", "Afr.time1", "posterior"),
        ("estimate --scenario pulse --method forest --trees 50", "by forest", "posterior"),
        ("validate --scenario flow --validations 4 --near --method ridge", "coverage", "validation"),
        (
            "validate --scenario flow --validations 4 --method ridge rejection --tolerance 0.1 0.2",
            "tolerance 0.2",
            "comparison",
        ),
        ("check --replicates 30 --scenarios flow pulse", "Goodness of fit", "statistics pca fit"),
    ],
)
def test_each_command_prints_saves_and_plots(command, table, tmp_path, arguments, printed, plots):
    table.write(tmp_path / "t.arrow")
    name, *options = arguments.split()
    error, output = command(name, tmp_path / "t.arrow", *options, "--engine", "builtin", "--out", tmp_path / "out")
    assert not error and printed in output
    assert {path.stem for path in tmp_path.glob("out/*.pdf")} == set(plots.split())
    assert all(len(pd.read_csv(tmp_path / f"out/{plot}.tsv", sep="\t")) for plot in plots.split())


def test_the_command_line_gives_what_python_gives_on_a_csv(command, tmp_path, engine):
    table, observed = ORACLE / "abc/table.csv.gz", tmp_path / "observed.csv"
    pd.read_csv(ORACLE / "abc/targets.csv.gz")[:1].to_csv(observed, index=False)
    options = [
        "--parameters",
        "p1=0:1",
        "p7=0:inf",
        "--statistics",
        "s03",
        "s01",
        "s02",
        "--method",
        "loclinear",
        "--engine",
    ]
    assert not command("estimate", table, "--observed", observed, *options, engine, "--out", tmp_path)[0]
    described = pm.read_table(table, parameters={"p1": (0, 1), "p7": (0, np.inf)}, statistics=["s01", "s02", "s03"])
    expected = pm.estimate(described, observed, method="loclinear", engine="builtin").to_frame()
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "posterior.tsv", sep="\t", index_col=0), expected)
