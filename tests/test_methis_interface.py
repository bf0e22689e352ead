"""MetHis's flags and files."""

import gzip
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import ORACLE, REPLICATES, assert_mean_is
from scipy import stats

import pymethis as pm

DECREASING, INCREASING, PULSES = (
    "default/Dec/default/default",
    "default/Inc/default/default",
    "default/Pulse/2/default/default",
)
DESIGNS = {
    "dec_dec": (20, "1000/Con/1000-1000", DECREASING, DECREASING),
    "inc_inc": (20, "1000/Con/1000-1000", INCREASING, INCREASING),
    "pulse2_pulse2": (20, "1000/Con/1000-1000", PULSES, PULSES),
    "dec_pulse2_NeDec": (20, "800/Dec/50-1200", DECREASING, PULSES),
    "inc_con_NeInc": (12, "100/Inc/default", "0.3/Inc/0-0.3/0.5-1", "default/Con/0-0.4"),
}
SMALL = (5, "200/Con/150-300", "default/Con/0-0.2", "default/Pulse/1/0-0.5")


def flags(prefix, design, simulations=1):
    named = zip(["-N", "--Ne", "--contrib_s1", "--contrib_s2"], design, strict=True)
    return ["methis-params", "-S", simulations, "-P", prefix, "--seed", 1, *(part for pair in named for part in pair)]


def drawn(prefix, simulations):
    lines = [(prefix / f"simu_{i}/simu_{i}.txt").read_text().splitlines() for i in range(1, simulations + 1)]
    return (
        pd.DataFrame([row.split("\t") for _, row in lines], columns=lines[0][0].split("\t"))
        .replace("NA", "nan")
        .astype(float)
    )


@pytest.mark.parametrize("design", DESIGNS)
def test_the_generator_has_the_columns_and_distributions_of_methis(command, tmp_path, design):
    assert not command(*flags(tmp_path / "p", DESIGNS[design], 3000))[0]
    ours, theirs = drawn(tmp_path / "p", 3000), pd.read_csv(ORACLE / f"methis/priors/{design}.tsv.gz", sep="\t")
    assert list(ours) == list(theirs) and (ours.isna().mean() == theirs.isna().mean()).all()
    assert min(stats.ks_2samp(ours[name], theirs[name]).pvalue for name in theirs.dropna(axis=1)) > 0.01 / 60
    text, row = (tmp_path / "p/simu_1/simu_1.par").read_text(), ours.iloc[0]
    assert text.startswith("g\tNe\tc1\tc2\n") and text.count("\t") == 3 * text.count("\n") == 3 * (
        DESIGNS[design][0] + 2
    )
    table = pd.read_csv(tmp_path / "p/simu_1/simu_1.par", sep="\t")
    assert table["Ne"].iloc[[0, 1, -1]].tolist() == row[["Ne.0", "Ne.1", "Ne.N"]].tolist()
    at, column = (int(row["t2.2"]), "i2.2") if "t2.2" in row else (-1, "s2.N")
    assert table["c2"].iloc[at] == row[column]


def test_all_picks_among_the_schemes_that_can_hold(command, tmp_path):
    command(*flags(tmp_path / "p", (6, "100/All/51-250", "0.5/All/default/default", "default/Pulse/0"), 2000))
    draws = drawn(tmp_path / "p", 2000)
    assert list(draws)[-2:] == ["s1.u", "s2.0"]
    assert_mean_is(np.sign(draws["s1.N"] - draws["s1.1"]).to_numpy()[:, None] == [-1, 0, 1], 1 / 3)
    is_constant, is_larger = draws["Ne.u"].isna(), draws["Ne.N"] > 100
    assert_mean_is(np.transpose([is_constant, ~is_constant & is_larger]), np.array([200, 150]) / 401)


@pytest.mark.parametrize(
    ("place", "text", "message"),
    [
        (2, "default/Dec/0.4-0.5/0.2-0.3", "--contrib_s1 .*at least 3 times"),
        (2, "1.5/Pulse/1/default", "founding share must be from 0 to 1"),
        (2, "default/Pulse/2/default", "then K ranges"),
        (2, "default/Con/0.99-1", "sum to more than 1"),
        (1, "100/Inc/10-50", "--Ne 100/Inc/10-50: the size must be increasing"),
        (1, "1000", "write N0/SCHEME/RANGE"),
    ],
)
def test_a_design_that_would_hang_methis_is_refused(command, tmp_path, place, text, message):
    design = [5, "100/Con/1e2-2e2", "default/Con/1e-3-0.1", "default/Con/0.1-0.2"]
    design[place] = text
    assert pd.Series([command(*flags(tmp_path / "p", design))[0]]).str.contains(message).all()
    assert not (tmp_path / "p").exists()


@pytest.fixture
def run(command, tmp_path):
    def call(kind, *more, prefix="p", simulations=3):
        command(*flags(tmp_path / prefix, SMALL, simulations))
        reservoir, loci = REPLICATES / f"reservoir_{kind}.arp.gz", 400 if kind == "snp" else 12
        return command(
            "methis", "-f", reservoir, "-g", tmp_path / prefix, "-a", loci, "-e", "9/12/10", "-h", 300, "--quiet", *more
        )[0]

    return call


@pytest.mark.parametrize(("kind", "vcf", "separator"), [("snp", "vcf", "\t"), ("ms", "vcf.gz", " ")])
def test_the_simulator_writes_the_files_of_methis(run, command, tmp_path, kind, vcf, separator):
    assert not run(kind, "--nb-simul", "2-3", "--save-data", "--like-methis", *["--microsat"] * (kind == "ms"))
    folder = tmp_path / "p/simu_2"
    assert not (tmp_path / "p/simu_1/final_sumstats.txt").exists() and "seed" in (tmp_path / "p/global.log").read_text()
    written = pd.read_csv(folder / "final_sumstats.txt", sep=separator).iloc[0]
    assert (
        list(written.index) == (ORACLE / f"methis/exact/{kind}_typical.sumstats.txt").read_text().split("\n")[0].split()
    )
    content = (folder / f"simu_2_g5.{vcf}").read_bytes()
    lines = (gzip.decompress(content) if kind == "ms" else content).decode().splitlines()
    header, first = (line.split("\t") for line in lines[[line[:2] for line in lines].index("#C") :][:2])
    assert header[9:] == [f"{group}_{n}" for group, size in (("adm", 12), ("s1", 9), ("s2", 10)) for n in range(size)]
    assert first[:2] == ["1", "2000"] and (
        kind == "ms" or (folder / "indivs_s2.txt").read_text().split() == header[-10:]
    )
    (tmp_path / "groups").write_text("".join(f"{name} {name.split('_')[0]}\n" for name in header[9:]))
    data = pm.read_genotypes(
        folder / f"simu_2_g5.{vcf}", populations=tmp_path / "groups", admixed="adm", sources=["s1", "s2"]
    )
    np.testing.assert_allclose(pm.summarize(data, like_methis=True)[written.index], written, rtol=1e-6)


def test_a_seed_gives_the_same_statistics_however_the_work_is_split(run, tmp_path):
    run("snp", "-c", 3, "--seed", 5, "-d", 2, prefix="whole")
    for prefix, numbers, more in [
        ("split", "1", ["--seed", 5]),
        ("split", "2-3", ["--seed", 5]),
        ("a", 3, []),
        ("b", 3, []),
    ]:
        run("snp", "-c", numbers, *more, prefix=prefix)
    whole, split, one, other = (
        [p.read_text() for p in sorted((tmp_path / n).glob("*/final*"))] for n in ("whole", "split", "a", "b")
    )
    assert whole == split and len({*whole, *one, *other}) == 9


def test_mistakes_are_found_before_anything_is_written(run, command, tmp_path):
    assert "simu_4.par does not exist" in run("snp", "-c", 4)
    assert "holds snps, not microsatellites" in run("snp", "--microsat")
    (tmp_path / "p/simu_3/simu_3.par").write_text("g Ne c1 c2\r\n0 200 0.5 0.5\r\n\r\n1 200 0.7 0.7\r\n")
    assert "simu_3.par, line 4: the contributions must not sum" in run("snp", "-c", 3)
    (tmp_path / "p/simu_3/simu_3.par").write_text("g Ne c1 c2\n0 200 0.5 0.5\n1 11 0 0\n")
    assert "fewer than the 12 to sample" in run("snp", "-c", 3)
    assert not list(tmp_path.glob("p/*/final*")) and "--force-rewrite" in command(*flags(tmp_path / "p", SMALL))[0]


def test_a_small_population_keeps_its_relatives_and_says_so(run, command, tmp_path):
    command(*flags(tmp_path / "p", (3, "20/Con/20-20", *SMALL[2:])))
    assert not run("snp") and "too few people to leave out relatives" in (tmp_path / "p/simu_1/simu_1.log").read_text()


def test_folders_of_results_become_a_table(run, command, tmp_path):
    for prefix in ("one", "two"):
        run("snp", "-c", 60, "--seed", len(prefix), "--like-methis", prefix=f"old/{prefix}", simulations=61)
    cut = tmp_path / "old/two/simu_7/final_sumstats.txt"
    cut.write_text(cut.read_text()[:-4])
    with pytest.warns(pm.PymethisWarning, match="unfinished simulations are left out"):
        assert not command("methis-table", tmp_path / "old", "--out", tmp_path / "t.arrow")[0]
    table = pm.read_table(tmp_path / "t.arrow")
    assert table.like_methis and table.frame["scenario"].value_counts().to_dict() == {"one": 60, "two": 59}
    assert len(table.statistics) == 60 and len(table.default_statistics) == 25
    expected = drawn(tmp_path / "old/one", 60)
    pd.testing.assert_frame_equal(table.rows("one")[["s1.0", "i2.1"]], expected[["s1.0", "i2.1"]])
    posterior = pm.estimate(
        table, table.rows("one").iloc[0], scenario="one", method="rejection", tolerance=0.5, engine="builtin"
    )
    assert "t2.1" in posterior.to_frame().index
    run("snp", "-c", "61-61", prefix="old/one")
    with pytest.raises(pm.PymethisError, match="Only some simulations were made with MetHis"):
        pm.read_methis(tmp_path / "old/one")


def test_constant_histories_under_all_stay_in_the_posterior(run, command, tmp_path):
    command(*flags(tmp_path / "p", (5, "200/Con/200-200", "default/All/default/default", "default/Pulse/0"), 60))
    run("snp", "-c", 60)
    table = pm.read_methis(tmp_path / "p")
    assert len(pm.estimate(table, table.rows("p").iloc[0], method="rejection", engine="builtin").prior) == 60


def test_the_originals_meaningless_microsatellite_columns_are_blanked(tmp_path):
    for number, name in enumerate(["ms_typical", "ms_allele1"], 1):
        (tmp_path / f"simu_{number}").mkdir()
        shutil.copy(ORACLE / f"methis/exact/{name}.sumstats.txt", tmp_path / f"simu_{number}/final_sumstats.txt")
    table = pm.read_methis({"old": tmp_path})
    assert table.like_methis and table.frame.isna().all().sum() == 13
