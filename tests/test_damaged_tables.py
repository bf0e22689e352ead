"""A damaged table is refused by name, in Python and in R."""

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from helpers import ROOT, run_r
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import feather

import pymethis as pm


@pytest.fixture(scope="module")
def saved(table, tmp_path_factory):
    """The table with its checksum, and without as the release wrote it."""
    folder = tmp_path_factory.mktemp("saved")
    table.write(folder / "stamped.arrow")
    feather.write_feather(feather.read_table(folder / "stamped.arrow"), folder / "released.arrow", "uncompressed")
    return folder


def with_zeros(path, table, column, target):
    """4 KB in the middle of the first scenario's rows."""
    content = bytearray(path.read_bytes())
    start = content.index(table.frame[column][100:110].to_numpy().tobytes())
    content[start : start + 4096] = bytes(4096)
    target.write_bytes(content)
    return target


@given(place=st.floats(0, 1, exclude_max=True) | st.floats(0.99, 1, exclude_max=True), bit=st.integers(0, 7))
def test_no_flipped_bit_changes_a_value(saved, table, place, bit):
    content = bytearray((saved / "stamped.arrow").read_bytes())
    content[int(place * len(content))] ^= 1 << bit
    (saved / "flipped.arrow").write_bytes(content)
    try:
        found = pm.read_table(saved / "flipped.arrow")
    except pm.PymethisError as error:
        assert "flipped.arrow is damaged" in str(error)
    else:  # only the stamp's own name is not covered
        assert found.frame.equals(table.frame) and found.provenance == table.provenance


@pytest.mark.parametrize("kind", ["stamped", "released"])
@pytest.mark.parametrize("column", ["Afr.founding", "f3", "row"])
def test_a_block_of_zeros_is_neither_analysed_nor_resumed_from(kind, column, saved, table, scenarios, data, tmp_path):
    assert pm.read_table(saved / f"{kind}.arrow").frame.equals(table.frame)
    path = with_zeros(saved / f"{kind}.arrow", table, column, tmp_path / "t.arrow")
    job = {"like": data, "simulations": 20, "seed": 5, "out": path}
    for use in (lambda: pm.estimate(path, scenario="isolation"), lambda: pm.simulate(scenarios, **job)):
        with pytest.raises(pm.PymethisError, match=r"t\.arrow is damaged"):
            use()
    assert len(pm.simulate(scenarios, **job, overwrite=True)) == len(pm.read_table(path)) == 60


def test_a_table_that_a_user_filtered_and_sorted_is_not_damaged(saved, tmp_path):
    rows = pa.ipc.open_file(saved / "stamped.arrow").read_all()
    feather.write_feather(rows.filter(pc.field("row") > 9).sort_by("perc0.adm.props"), tmp_path / "mine.arrow")
    assert len(pm.read_table(tmp_path / "mine.arrow")) == 3 * 790


@pytest.mark.r()
def test_r_refuses_the_same_tables(saved, table, tmp_path):
    run_r("R", "CMD", "INSTALL", f"--library={tmp_path}", ROOT / "r_bridge")
    whole = [saved / "stamped.arrow", saved / "released.arrow"]
    broken = [
        with_zeros(path, table, column, tmp_path / (column + path.name)) for path in whole for column in ("f3", "row")
    ]
    script = """.libPaths("."); for (path in commandArgs(TRUE))
        cat(tryCatch(nrow(pymethis::read_reference_table(path)$rows), error = conditionMessage), "\\n")"""
    (tmp_path / "read.R").write_text(script)
    lines = run_r("Rscript", "read.R", *whole, *broken, cwd=tmp_path).splitlines()
    assert [line.partition(" or cut")[0].strip() for line in lines] == ["2400"] * 2 + [
        f"{p} is damaged" for p in broken
    ]
