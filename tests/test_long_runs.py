"""Interruptions, rivals, shards and clusters. Each must give the table of an undisturbed run, byte for byte."""

import os
import resource
import signal
import subprocess
import sys
import threading
import time

import pytest
from distributed import Client, LocalCluster

import pymethis as pm
from pymethis.simulation import cluster
from pymethis.tables import store

STUDY = """
size = 2000
generations = 12
[data]
genotypes = "{files}/small.vcf"
populations = "{files}/populations.tsv"
admixed = "MIX"
sources = {{ Afr = "A", Eur = "B" }}
[scenarios.isolation]
[scenarios.flow]
contributions.Eur = {{ pattern = "constant", share = [0, 0.01] }}
"""
ROWS = 1200


@pytest.fixture(scope="module")
def study(files, tmp_path_factory):
    path = tmp_path_factory.mktemp("long") / "study.toml"
    path.write_text(STUDY.format(files=files))
    return path


@pytest.fixture(scope="module")
def undisturbed(study):
    pm.simulate_study(study, simulations=ROWS, out=study.with_name("undisturbed.arrow"))
    return study.with_name("undisturbed.arrow").read_bytes()


def start(study, out, simulations=ROWS, **options):
    arguments = ["simulate", study, "--out", out, "--simulations", simulations, "--workers", 1]
    return subprocess.Popen(
        [sys.executable, "-m", "pymethis", *map(str, arguments)], stderr=subprocess.PIPE, text=True, **options
    )


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def parts(out):
    return sorted(out.parent.glob(f"{out.name}.parts/part-*"))


@pytest.mark.parametrize(
    "stop",
    [signal.SIGTERM, *(pytest.param(stop, marks=pytest.mark.slow) for stop in (signal.SIGKILL, signal.SIGINT))],
    ids=lambda stop: stop.name,
)
def test_a_stopped_run_keeps_rivals_away_and_is_resumed(study, undisturbed, tmp_path, stop, monkeypatch):
    out = tmp_path / "t.arrow"
    # More rows than any machine finishes first. Those of the second scenario are never reached.
    with start(
        study, out, simulations=1_000_000, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler)
    ) as process:
        try:
            wait_for(lambda: parts(out))
            with pytest.raises(pm.PymethisError, match="Another run is writing"):
                pm.simulate_study(study, simulations=5, out=out)
        finally:
            process.send_signal(stop)
        said = process.communicate()[1]
    assert process.returncode and not out.exists()
    assert stop == signal.SIGKILL or ("simulations are saved" in said and "Traceback" not in said)
    saved = sum(len(pm.read_table(part)) for part in parts(out))
    notes = []
    monkeypatch.setitem(vars(sys.modules["pymethis.simulation.reference"]), "say", notes.append)
    pm.simulate_study(study, simulations=ROWS, out=out).write(tmp_path / "asked.arrow")
    assert notes[0] == f"Reusing {min(saved, ROWS):,} simulations."
    assert (tmp_path / "asked.arrow").read_bytes() == undisturbed and not out.with_name("t.arrow.parts").exists()
    assert saved > ROWS or out.read_bytes() == undisturbed


@pytest.mark.slow
def test_a_full_disk_loses_neither_the_old_table_nor_the_saved_work(study, undisturbed, tmp_path):
    out = tmp_path / "t.arrow"
    pm.simulate_study(study, simulations=ROWS - 100, out=out)
    before = out.read_bytes()
    process = start(
        study, out, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (len(before), len(before)))
    )
    assert "Make room" in process.communicate()[1] and process.returncode
    assert out.read_bytes() == before and sum(len(pm.read_table(part)) for part in parts(out)) == 200
    assert "Reusing 2,400" in start(study, out).communicate()[1]
    assert out.read_bytes() == undisturbed


@pytest.fixture
def interrupted(scenarios, data, tmp_path, monkeypatch):
    """A job whose rows were all saved in parts, but whose table was never written."""
    job = {"scenarios": scenarios, "like": data, "seed": 5, "simulations": 800, "out": tmp_path / "t.arrow"}
    with monkeypatch.context() as patch:
        patch.setattr(store, "_SHORTEST_SECONDS", 0)
        patch.setattr(store._Parts, "finish", store._Parts.save)
        pm.simulate(**job)
    return job


def test_a_damaged_part_is_made_again(interrupted, table):
    first = parts(interrupted["out"])[0]
    first.write_bytes(first.read_bytes()[:-50])
    assert pm.simulate(**interrupted).frame.equals(table.frame)


def test_a_changed_study_does_not_take_up_an_interrupted_one(interrupted, scenarios, data):
    before, changed = parts(interrupted["out"]), interrupted | {"seed": 6, "simulations": 10}
    with pytest.raises(pm.PymethisError, match=r"t.arrow.parts holds simulations made with seed = 5"):
        pm.simulate(**changed)
    assert parts(interrupted["out"]) == before
    pm.simulate(**changed, overwrite=True)
    assert pm.read_table(changed["out"]).frame.equals(pm.simulate(**changed | {"out": None}).frame)


def test_shards_merge_into_the_undivided_table(command, study, undisturbed, tmp_path):
    shards = [tmp_path / f"{number}.arrow" for number in (1, 2, 3)]

    def make(number, simulations, *more):
        return command(
            "simulate",
            study,
            "--out",
            shards[number - 1],
            "--shard",
            f"{number}/3",
            "--simulations",
            simulations,
            *more,
        )[0]

    def merge(*paths):
        return command("merge", *paths, "--out", tmp_path / "whole.arrow")[0]

    assert not make(1, ROWS) and not make(2, ROWS - 3) and not make(3, ROWS)
    assert "these are missing: 2" in merge(shards[0], shards[2])
    assert "are both shard 1/3" in merge(*shards, shards[0])
    assert "2.arrow has fewer rows" in merge(*shards)
    assert "not made with --shard" in merge(*shards, study.with_name("undisturbed.arrow"))
    assert "made with --shard 1/3" in command("simulate", study, "--out", shards[0], "--shard", "2/3")[0]
    (tmp_path / "other.toml").write_text("seed = 2\n" + study.read_text())
    pm.simulate_study(tmp_path / "other.toml", simulations=9, shard=(2, 3), out=tmp_path / "other.arrow")
    assert "other.arrow was made with seed = 2" in merge(shards[0], tmp_path / "other.arrow", shards[2])
    assert not make(2, ROWS) and not merge(*reversed(shards))
    assert (tmp_path / "whole.arrow").read_bytes() == undisturbed


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_same_table(command, study, undisturbed, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_SECONDS_PER_TASK", 0.1)
    local = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
        "local_directory": tmp_path,
    }
    with LocalCluster(**local) as workers, Client(workers) as client:
        victims, lost = client.run(os.getpid), []

        def kill_the_holder_of_the_job():
            wait_for(
                lambda: any(
                    worker.processing and worker.has_what for worker in list(workers.scheduler.workers.values())
                )
            )
            victim = next(w for w in workers.scheduler.workers.values() if w.processing and w.has_what)
            lost.append(len(victim.processing))
            os.kill(victims[victim.address], signal.SIGKILL)

        killer = threading.Thread(target=kill_the_holder_of_the_job)
        killer.start()
        pm.simulate_study(study, simulations=ROWS, scheduler=client, out=tmp_path / "client.arrow")
        killer.join()
        assert lost and set(client.run(os.getpid).values()) != set(victims.values())
        address = ["--scheduler", workers.scheduler_address]
        assert not command("simulate", study, "--out", tmp_path / "address.arrow", "--simulations", ROWS, *address)[0]
    assert (tmp_path / "client.arrow").read_bytes() == (tmp_path / "address.arrow").read_bytes() == undisturbed
