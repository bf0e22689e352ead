import json

import pandas as pd
import pyarrow as pa
import pytest

import pymethis as pm


def test_the_same_seed_gives_the_same_file_on_any_number_of_workers(scenarios, data, tmp_path):
    for workers in (1, 2, 5):
        pm.simulate(scenarios, like=data, simulations=150, seed=1, workers=workers, out=tmp_path / f"{workers}.arrow")
    assert len({path.read_bytes() for path in tmp_path.glob("*.arrow")}) == 1


def test_a_row_depends_on_its_seed_but_not_on_other_rows_or_scenarios(scenarios, data, table):
    alone = pm.simulate(scenarios[2], like=data, simulations=7, seed=5).rows("pulse")
    pd.testing.assert_frame_equal(alone, table.rows("pulse")[:7], check_exact=True)
    assert (pm.simulate(scenarios[2], like=data, simulations=7, seed=6).rows("pulse")["f3"] != alone["f3"]).all()


def test_rows_hold_the_parameters_that_made_them(table):
    rows = table.rows("isolation")
    assert rows["Afr.founding"].corr(rows["mean.adm.props"]) > 0.95


def test_pandas_opens_a_table_and_its_provenance_replays_it(table, data, tmp_path):
    table.write(tmp_path / "table.arrow")
    frame = pd.read_feather(tmp_path / "table.arrow")
    assert list(frame.columns[:2]) == ["scenario", "row"] and len(frame) == 2400
    assert frame.loc[frame["scenario"] == "isolation", "Eur.share"].isna().all()
    recorded = json.loads(pa.ipc.open_file(tmp_path / "table.arrow").schema.metadata[b"pymethis"])
    assert (recorded["format_version"], recorded["pymethis_version"]) == (2, pm.__version__)
    assert recorded["data"]["fingerprint"] == data.fingerprint()
    scenarios = [pm.Scenario(**fields) for fields in recorded["scenarios"].values()]
    replayed = pm.simulate(scenarios, like=data, simulations=800, seed=recorded["seed"])
    pd.testing.assert_frame_equal(replayed.frame, frame, check_exact=True)
    assert pm.read_table(tmp_path / "table.arrow").provenance == table.provenance


def test_asking_for_more_rows_extends_a_table_and_for_fewer_loses_none(scenarios, data, table, tmp_path):
    job = {"like": data, "seed": 5, "out": tmp_path / "table.arrow"}
    pm.simulate(scenarios[:2], simulations=30, **job)
    pm.simulate(scenarios, simulations=800, **job)
    assert len(pm.simulate(scenarios, simulations=10, **job)) == 30
    pd.testing.assert_frame_equal(pm.read_table(job["out"]).frame, table.frame, check_exact=True)


def test_another_jobs_table_is_never_overwritten_unasked(scenarios, data, tmp_path):
    path = tmp_path / "table.arrow"
    job = {"scenarios": scenarios, "like": data, "seed": 5, "simulations": 5, "out": path}
    pm.simulate(**job)
    before = path.read_bytes()
    edited = pm.Scenario(**scenarios[0].describe() | {"size": 70})
    for change, cause in [
        ({"seed": 6}, "seed = 5"),
        ({"like_methis": True}, "like_methis = False"),
        ({"like": data.subsample(loci=100, seed=1)}, "other data"),
        ({"scenarios": [edited, *scenarios[1:]]}, "other priors for isolation"),
        ({"scenarios": scenarios[:2]}, "the scenario pulse"),
    ]:
        with pytest.raises(pm.PymethisError, match=f"{cause}.*--overwrite"):
            pm.simulate(**job | change)
    assert path.read_bytes() == before
    pm.simulate(**job | {"seed": 6}, overwrite=True)
    assert pm.read_table(path).provenance.seed == 6


def test_a_foreign_or_future_file_is_refused(table, scenarios, data, tmp_path):
    (tmp_path / "notes.txt").write_text("a year of work")
    with pytest.raises(pm.PymethisError, match="not a reference table"):
        pm.simulate(scenarios, like=data, simulations=1, seed=1, out=tmp_path / "notes.txt")
    future = pm.ReferenceTable.described_by(table.provenance.model_copy(update={"format_version": 3}), table.frame)
    future.write(tmp_path / "future.arrow")
    with pytest.raises(pm.PymethisError, match="format version 3"):
        pm.read_table(tmp_path / "future.arrow")


def test_a_catalog_takes_the_names_of_the_datas_sources(files):
    data = pm.read_genotypes(
        files / "small.vcf", populations=files / "populations.tsv", admixed="MIX", sources=["B", "A"]
    )
    assert "BDE-A2P" in pm.simulate(pm.catalog("fortes-lima-2021"), like=data, simulations=1, seed=1).scenarios


def test_a_population_too_small_for_the_sample_is_refused(data):
    small = pm.Scenario(name="small", generations=3, size=[39, 500], sources=data.sources)
    with pytest.raises(pm.PymethisError, match=r"as small as 39.*at least 40"):
        pm.simulate(small, like=data, seed=1)
    assert len(pm.simulate(small, like=data, simulations=3, seed=1, like_methis=True)) == 3
