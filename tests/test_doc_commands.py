"""The manual's commands and R examples run as they are written, on small stand-ins for the files that they name."""

import gzip
import importlib
import os
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import (
    ORACLE,
    PAGES,
    ROOT,
    as_cases,
    blocks,
    make_dosages,
    make_lengths,
    run_r,
    vcf_text,
    write_populations,
)

import pymethis as pm

SMALL = "simulations = 40\n{}\n[inference]\nengine = 'builtin'\nstatistics = 'paper'\ntrees = 50\nvalidations = 4\n"
SHAPE = "default/Inc/default/default"
SHARDS = 20
SLOW_PAGES = {"clusters.md", "inference.md", "mas-sandoval.md", "methis.md", "microsatellites.md"}


def commands(page):
    lines = "\n".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [line for line in lines if line.startswith("pymethis ")]


def write_genotypes():
    populations = np.repeat(["YRI", "GBR", "CEU", "ACB", "ASW"], [14, 10, 4, 8, 8])
    names, calls = [f"p{n}" for n in range(44)], np.array(["0/0", "0/1", "1/1"])[make_dosages((14, 14, 16), 1000).T]
    records = [(str(1 + n % 2), 100_000 * (1 + n // 2), "A", "G", ".", row) for n, row in enumerate(calls)]
    for name in ("acb.vcf.gz", "data.vcf.gz"):
        Path(name).write_bytes(gzip.compress(vcf_text(names, records[::2] + records[1::2]).encode()))
    for name in ("populations.tsv", "pops.tsv"):
        write_populations(Path(name), names, populations)
    Path("genetic_map.txt").write_text("chr pos cM\n1 1 0\n1 60000000 70\n2 1 0\n2 60000000 50\n")
    shared = 'catalog = "fortes-lima-2021"\ngenerations = 8\nsize = 200\n'
    Path("study.toml").write_text(shared + SMALL.format(blocks(ROOT / "README.md", "toml")[0]))


def write_tables():
    write_genotypes()
    pm.simulate_study("study.toml", out="results/reference.arrow", simulations=60)
    pm.simulate_study("study.toml", out="results/winner-AfrDE-EurDE.arrow", scenarios=["AfrDE-EurDE"], simulations=4000)
    frame = pd.DataFrame(np.random.default_rng(1).random((300, 4)) / 2, columns=["rate", "size", "x", "y"])
    frame.to_csv("mine.csv", index=False)
    frame.loc[:0, ["x", "y"]].to_csv("observed.csv", index=False)


def write_methis():
    write_genotypes()
    random = np.random.default_rng(1)
    with Path("reservoir.arp").open("wb") as file:
        for shares in random.beta(0.6, 0.6, (2, 100_000)):
            rows = (random.random((200, 100_000), np.float32) < shares).view(np.uint8) + ord("0")
            file.writelines([b"{\n", *(b"1_1 1 %s\n" % row.tobytes() for row in rows), b"}\n"])
    for name in ("inc", "pulse2"):
        pm.methis_params(
            name, simulations=20, generations=5, size="200/Con/200-200", contributions=(SHAPE, SHAPE), seed=1
        )
        pm.methis_simulate("reservoir.arp", prefix=name, simulations=range(1, 21), loci=500, like_methis=True, seed=1)


def write_cattle():
    lines, sizes = ["Cattle", "a,b,c,d,e,f"], (10, 10, 10, 10, 10)
    for number, genotypes in enumerate(make_lengths(sizes, 6)[::-1].astype(int) @ [1000, 1]):
        lines += [f"Pop {['Borgou', 'Zebu', 'Lagunaire', 'NDama', 'Somba'][number // 10]}"] * (number % 10 == 0)
        lines.append(f"cow{number}, " + " ".join(f"{genotype:06}" for genotype in genotypes))
    Path("cattle.gen").write_text("\n".join([*lines, ""]))
    Path("study.toml").write_text(SMALL.format(blocks(ROOT / "docs/microsatellites.md", "toml")[0]))


def write_panel():
    folder = ORACLE / "ancestry-hmm/two-pulses-one-source"
    Path("panel.txt").write_bytes(gzip.decompress((folder / "input.panel.gz").read_bytes()))
    shutil.copy(folder / "input.samples", "samples.txt")


def write_aadr():
    groups = np.repeat(["Turkey_N", "Luxembourg_Mesolithic", "Spain_HG", "Target"], [14, 4, 10, 16])
    np.savetxt("aadr.geno", make_dosages((14, 14, 16), 1000).T, fmt="%d", delimiter="")
    Path("aadr.snp").write_text("".join(f"rs{n} 1 {n / 800} {1 + 10**5 * n} A G\n" for n in range(1000)))
    Path("aadr.ind").write_text("".join(f"p{n} U {group}\n" for n, group in enumerate(groups)))


STAND_INS = {
    "ancient-dna.md": write_aadr,
    "inference.md": write_tables,
    "methis.md": write_methis,
    "microsatellites.md": write_cattle,
    "ancestry-hmm.md": write_panel,
}


@pytest.fixture
def scheduler(page):
    if "HOST:8786" not in page.read_text(encoding="utf-8"):
        yield ""
        return
    with importlib.import_module("distributed").LocalCluster(
        n_workers=1, processes=False, dashboard_address=None
    ) as own:
        yield own.scheduler_address


@pytest.mark.parametrize("page", as_cases(filter(commands, PAGES), slow=SLOW_PAGES))
def test_the_commands_run(page, command, scheduler, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("pymethis.inference.engines.r_versions", dict)  # R would take minutes over the validations
    STAND_INS.get(page.name, write_genotypes)()
    for line in commands(page):
        line, _, saved = line.replace("tcp://HOST:8786", scheduler).partition(" > ")
        if "--scheduler" in line:
            shutil.rmtree("results")
        for task in range(1, 1 + SHARDS) if "$" in line else [0]:
            words = shlex.split(line.replace("$SLURM_ARRAY_TASK_ID", str(task)), comments=True)[1:]
            code, printed = command(*(one for word in words for one in (Path().glob(word) if "*" in word else [word])))
            assert not code, line
        if saved:
            Path(saved).write_text(printed)


@pytest.mark.parametrize("package", [pytest.param(name, marks=pytest.mark.r(name)) for name in ("abc", "abcrf")])
@pytest.mark.slow
def test_the_r_examples_run(package, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tables()
    run_r("R", "CMD", "INSTALL", f"--library={tmp_path}", ROOT / "r_bridge")
    (example,) = (block for block in blocks(ROOT / "docs/r.md", "r") if ("abcrf::" in block) == (package == "abcrf"))
    Path("page.R").write_text(f'.libPaths(".")\n{example}')
    assert {"abc": "Afr.founding", "abcrf": "selected model"}[package] in run_r("Rscript", "page.R")


@pytest.mark.skipif(
    "RSCRIPT_WITH_ADEGENET" not in os.environ, reason="RSCRIPT_WITH_ADEGENET is not set; .ci/run sets it"
)
def test_the_cattle_are_written_as_the_manual_says(tmp_path):
    page = ROOT / "docs/microsatellites.md"
    (tmp_path / "page.R").write_text(blocks(page, "r")[0])
    run_r(os.environ["RSCRIPT_WITH_ADEGENET"], "page.R", cwd=tmp_path)
    data = pm.read_genotypes(tmp_path / "cattle.gen", admixed="Borgou", sources=["Zebu", "Somba"])
    assert f"is {pm.summarize(data)['mean.adm.props']:.2f} against Somba" in page.read_text(encoding="utf-8")


def test_the_benchmarks_that_the_manual_names_load(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    named = {name for page in PAGES for name in re.findall(r"benchmarks/(\w+)\.py", page.read_text(encoding="utf-8"))}
    assert named and all(importlib.import_module(name).__doc__ for name in named)
