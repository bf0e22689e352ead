"""A folder holds one job's files, all or none, and nothing is replaced unasked."""

import errno
import html
import json
import os
import re
import resource
import shutil
import subprocess
import sys
import warnings
from pathlib import Path
from unittest.mock import Mock

import pytest
from helpers import RELEASE, hmm_inputs

import pymethis as pm
from pymethis.io import outputs
from pymethis.io.outputs import job_outputs

pytestmark = pytest.mark.filterwarnings("ignore::pymethis.PymethisWarning")

DATE = [
    "date",
    "small.vcf",
    "--populations",
    "populations.tsv",
    "--admixed",
    "MIX",
    "--sources",
    "A",
    "B",
    "--rate",
    "1e-8",
    "--bootstrap",
    "0",
]
RUN_FILES = {"report.html", "results.json", "dropped.tsv", "history.yaml", "reference.arrow"}


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    for name in ("study.toml", "small.vcf", "populations.tsv"):
        shutil.copy(RELEASE / name, tmp_path)
    monkeypatch.chdir(tmp_path)
    text = Path("study.toml").read_text()
    Path("fixed.toml").write_text(re.sub(r"(?s)\[scenarios.*\[inf", "[scenarios.x]\nfounding.Afr = 0.5\n[inf", text))


def visible(folder="out"):
    return {path.name: path.read_bytes() for path in Path(folder).glob("[!.]*") if path.is_file()}


def write(job, names=("a", "b", "c"), **options):
    with job_outputs("out", ["a", "b", "c"], {"job": job}, **{"overwrite": False} | options) as outputs:
        for name in names:
            outputs.path(name).write_text(job)


def test_only_the_same_job_replaces_files_unasked_and_never_the_users():
    write("first")
    Path("out/notes.txt").write_text("mine")
    write("first")
    before = visible()
    with pytest.raises(pm.PymethisError, match="another job, which differs in its job"):
        write("second")
    Path("out/c").write_text("edited")
    with pytest.raises(pm.PymethisError, match="c exists, and this job did not write it"):
        write("first")
    assert visible() == before | {"c": b"edited"}
    write("second", ["a"], overwrite=True)
    assert visible() == {"a": b"second", "c": b"edited", "notes.txt": b"mine"}


def test_a_jobs_own_input_is_never_replaced():
    write("first")
    with pytest.raises(pm.PymethisError, match="this job reads it"):
        write("second", overwrite=True, inputs=[Path("out/b")])


class Killed(BaseException):
    pass


@pytest.mark.parametrize("stop", [Killed, KeyboardInterrupt])
@pytest.mark.parametrize("renames", range(7))
def test_a_stop_among_the_renames_mixes_no_files_and_is_made_good(renames, stop, monkeypatch):
    write("old")
    rename, done = Path.rename, []

    def rename_until_stopped(source, target):
        done.append(source)
        if len(done) == renames + 1:
            raise stop
        rename(source, target)

    monkeypatch.setattr(Path, "rename", rename_until_stopped)
    with pytest.raises(stop):
        write("new", ["a", "b"], overwrite=True)
    left = visible()
    assert len(set(left.values())) <= 1 and ("a" not in left or len(left) == (3 if left["a"] == b"old" else 2))
    assert stop is Killed or left == {"a": b"new", "b": b"new"}
    with pytest.raises(pm.PymethisError, match="another job"):
        write("third")
    assert visible() == {"a": b"new", "b": b"new"}


def test_of_two_jobs_at_once_the_second_stops_unless_their_files_differ():
    with job_outputs("out", ["a", "b"], {"job": 1}, overwrite=False) as first:
        with pytest.raises(pm.PymethisError, match="Another run is writing"):
            write("rival", overwrite=True)
        with job_outputs("out", ["z"], {"job": 2}, overwrite=False) as other:
            other.path("z").write_text("2")
        first.path("a").write_text("1")
    assert visible() == {"a": b"1", "z": b"2"}


def test_a_file_that_appears_during_a_job_is_not_replaced():
    with pytest.raises(pm.PymethisError, match="a exists"), job_outputs("out", ["a"], {}, overwrite=False) as outputs:
        outputs.path("a").write_text("ours")
        Path("out/a").write_text("mine")
    assert visible() == {"a": b"mine"}


def test_date_and_run_leave_each_other_alone_or_replace_each_other_whole(command):
    assert not command(*DATE, "--out", "out")[0] and not command(*DATE, "--out", "out")[0]
    dated = visible()
    assert "differs in its options" in command(*DATE, "--size", "500", "--out", "out")[0]
    assert "differs in its command" in command("run", "study.toml", "--out", "out")[0]
    assert visible() == dated
    results = pm.run("study.toml", out="out", overwrite=True)
    assert visible().keys() == RUN_FILES | {f"winner-{results.best}.arrow"}
    pm.run("fixed.toml", out="out", overwrite=True)
    assert visible().keys() == RUN_FILES - {"history.yaml"}


def test_a_users_history_is_not_replaced():
    Path("out").mkdir()
    Path("out/history.yaml").write_text("mine")
    with pytest.raises(pm.PymethisError, match=r"history\.yaml exists"):
        pm.run("study.toml", out="out")
    pm.run("fixed.toml", out="out", overwrite=True)
    assert visible()["history.yaml"] == b"mine"


def test_a_stopped_run_leaves_the_old_results_and_goes_on_from_its_simulations(monkeypatch):
    pm.run("fixed.toml", out="out")
    before, notes = visible(), []
    with monkeypatch.context() as patch:
        patch.setattr("pymethis.report.page.render_report", Mock(side_effect=KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            pm.run("study.toml", out="out", overwrite=True)
    assert visible() == before
    monkeypatch.setitem(vars(sys.modules["pymethis.simulation.reference"]), "say", notes.append)
    pm.run("study.toml", out="out", overwrite=True)
    assert notes == ["Reusing 24 simulations.", "Reusing 60 simulations."]
    pm.run("study.toml", out="undisturbed")
    assert visible() == visible("undisturbed")


@pytest.mark.slow
def test_an_earlier_winners_table_leaves_the_folder_but_is_not_lost(monkeypatch):
    notes = []
    monkeypatch.setitem(vars(sys.modules["pymethis.simulation.reference"]), "say", notes.append)
    for best in ("isolation", "pulse", "isolation"):
        monkeypatch.setattr(pm.Choice, "best", best)
        notes.clear()
        pm.run("study.toml", out="out")
        assert visible().keys() == RUN_FILES | {f"winner-{best}.arrow"}
    assert notes[-1] == "Reusing 60 simulations."


def test_a_folder_of_the_release_is_resumed_and_replaced_as_any_other():
    def as_released():
        shutil.rmtree("out", ignore_errors=True)
        Path("out").mkdir()
        for name in ("report.html", "dropped.tsv", "history.yaml"):
            Path("out", name).write_text("released")
        for name in ("reference.arrow", "results.json"):
            shutil.copy(RELEASE / name, "out")

    morgans = sum(pm.read_study("study.toml").read_data().simulation_design().chromosomes.values()) / 100
    for study in map(Path, ("study.toml", "fixed.toml")):  # the length that the release assumed
        study.write_text(study.read_text().replace("[data]", f"[data]\nmorgans = {morgans}"))
    as_released()
    pm.run("study.toml", out="out")
    assert b"released" not in visible().values()
    as_released()
    with pytest.raises(pm.PymethisError, match="--overwrite"):
        pm.run("fixed.toml", out="out")
    pm.run("fixed.toml", out="out", overwrite=True)
    assert visible().keys() == RUN_FILES - {"history.yaml"}


def test_a_full_disk_leaves_the_old_results(command):
    assert not command(*DATE, "--out", "out")[0]
    before = visible()
    done = subprocess.run(
        [sys.executable, "-B", "-m", "pymethis", *DATE, "--size", "500", "--out", "out", "--overwrite"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192)),
        capture_output=True,
        text=True,
    )
    assert "Make room" in done.stderr and visible() == before


@pytest.mark.parametrize(
    ("arguments", "change"),
    [
        (["choose", RELEASE / "reference.arrow", "--engine", "builtin", "--trees", 50], ["--seed", 2]),
        (["sample", "study.toml", "--scenario", "pulse"], ["--row", 1]),
        (["ancestry-hmm", *hmm_inputs("one-pulse-reads")], ["-e", 0.02]),
        (["preview", "study.toml"], ["--draws", 3]),
    ],
    ids=lambda value: str(value[0]),
)
def test_every_command_replaces_only_its_own_files_unasked(arguments, change, command):
    arguments = [*arguments, "--out", "out/priors.pdf" if arguments[0] == "preview" else "out"]
    assert not command(*arguments)[0] and not command(*arguments)[0]
    before = visible()
    assert "--overwrite" in command(*arguments, *change)[0] and visible() == before
    assert not command(*arguments, *change, "--overwrite")[0]
    assert visible().keys() == before.keys() and visible() != before


def test_commands_on_a_table_share_a_folder_and_leave_nothing_stale(command):
    table = [RELEASE / "reference.arrow", "--engine", "builtin", "--out", "out"]
    assert not command("choose", *table, "--trees", 50, "--errors-of", "pulse")[0]
    assert not command("postpr", *table, "--method", "rejection", "--tolerance", 1)[0]
    assert not command("choose", *table, "--trees", 60, "--overwrite")[0]
    assert {"votes.tsv", "probabilities.tsv"} <= visible().keys() and "errors.tsv" not in visible()


def test_methis_keeps_statistics_that_were_made_otherwise():
    shape = "default/Con/0-0.1"
    pm.methis_params("x", simulations=1, generations=3, size="60/Con/60-60", contributions=(shape, shape), seed=1)
    reservoir = RELEASE.parent / "oracle/methis/replicates/reservoir_snp.arp.gz"
    job = {"prefix": "x", "loci": 100, "sampling": (5, 5, 5)}
    pm.methis_simulate(reservoir, **job, seed=1, save_data=True)
    pm.methis_simulate(reservoir, **job, seed=1, save_data=True)
    before = visible("x/simu_1")
    for change in ({"seed": 2}, {"loci": 90}):
        with pytest.raises(pm.PymethisError, match="made otherwise"):
            pm.methis_simulate(reservoir, **job | change)
    assert visible("x/simu_1") == before
    pm.methis_simulate(reservoir, **job, seed=2, overwrite=True)
    assert "simu_1_g3.vcf" in before.keys() - visible("x/simu_1").keys()


def page_text(pattern, folder="out"):
    return html.unescape(re.search(pattern, Path(folder, "report.html").read_text(), re.DOTALL)[1])


@pytest.mark.parametrize("arguments", [["run", "study.toml"], DATE], ids=["run", "date"])
def test_the_screen_the_json_and_the_report_give_the_same_cautions(arguments, command):
    lines = [line.split("\t") for line in Path("small.vcf").read_text().splitlines()]
    rows = [
        [cells[0], str(int(cells[1]) + shift), *cells[2:-1], cells[-2]] for cells in lines[3:] for shift in range(5)
    ]
    Path("small.vcf").write_text("".join("\t".join(cells) + "\n" for cells in [*lines[:3], *rows]))
    with warnings.catch_warnings(record=True, action="always") as shown:
        assert not command(*arguments, *["--max-r2", 1] * (arguments is DATE), "--out", "out")[0]
    cautions = json.loads(Path("out/results.json").read_text())["warnings"]
    assert sorted(str(one.message) for one in shown if one.category is pm.PymethisWarning) == sorted(cautions)
    assert re.findall("<li>(.*?)</li>", page_text("Before you rely on it(.*?)</section>")) == cautions
    assert len(cautions) > 1 and any("p17 = p16" in caution for caution in cautions)


@pytest.mark.skipif(not shutil.which("sha256sum"), reason="there is no sha256sum")
@pytest.mark.parametrize(
    "arguments",
    [
        ["run", "my study.toml", "--simulations", 14, "--engine", "builtin"],
        pytest.param(["run", "my study.toml", "--engine", "auto"], marks=pytest.mark.r("abcrf")),
        [
            *DATE[:6],
            "--rate",
            "1e-8",
            "--bootstrap",
            20,
            "--sources",
            "$A's=A",
            "B",
            "--exact-panels",
            "--exclude",
            "p0",
            "--seed",
            7,
        ],
    ],
    ids=["run", "run with R", "date"],
)
def test_the_reports_command_repeats_the_result_if_the_files_are_the_same(arguments, command):
    text = Path("study.toml").read_text().replace('engine = "builtin"', 'engine = "r"')
    Path("my study.toml").write_text(text.replace("rejection", "deep"))
    assert not command(*arguments, "--out", "out")[0]
    script = page_text('<pre id="repeat">(.*?)</pre>')
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run(["sh", "-c", script], env=os.environ | {"PATH": path}, check=True, capture_output=True)
    assert visible("repeated")["results.json"] == visible()["results.json"]
    with Path("populations.tsv").open("a") as file:
        file.write("\n")
    refused = subprocess.run(["sh", "-c", script], capture_output=True, text=True)
    assert refused.returncode and "populations.tsv: FAILED" in refused.stdout


HOLDER = """
import errno, fcntl, pathlib, socket, sys, time
def flock(*_): raise OSError({code}, "no flock")
fcntl.flock, socket.gethostname = flock, lambda: "another-node"
from pymethis.io import outputs
outputs._LEASE_SECONDS = 2
with outputs.exclusively(pathlib.Path("t.arrow")):
    print(flush=True)
    time.sleep(60)
"""


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK], ids=errno.errorcode.get)
def test_without_flock_a_lock_binds_only_while_its_run_lives(code, monkeypatch):
    def flock(*_):
        raise OSError(code, "no flock")

    monkeypatch.setattr("fcntl.flock", flock)
    monkeypatch.setattr(outputs, "_LEASE_SECONDS", 2)
    with subprocess.Popen([sys.executable, "-c", HOLDER.format(code=code)], stdout=subprocess.PIPE) as holder:
        try:
            assert holder.stdout.readline()
            with pytest.raises(pm.PymethisError, match="Another run"), outputs.exclusively(Path("t.arrow")):
                pass
        finally:
            holder.kill()
    with outputs.exclusively(Path("t.arrow")):
        assert "another-node" not in Path(".t.arrow.lease").read_text()
