"""What the release stored still opens, and every name that its manual shows is still there."""

import dataclasses
import inspect
import json
import re
import shutil
from annotationlib import Format

import pandas as pd
import pyarrow as pa
import pytest
from helpers import RELEASE, ROOT, run_r

import pymethis as pm
from pymethis import settings

INTERFACE = json.loads((RELEASE / "interface.json").read_text())
SECTIONS = {
    "": settings.Settings,
    "data": settings.DataSettings,
    "data.tracts": settings.TractSettings,
    "reservoir": settings.ReservoirSettings,
    "inference": settings.InferenceSettings,
}


def released_values():
    return pd.read_csv(RELEASE / "reference.csv.gz")


def test_its_table_opens_with_every_value_and_all_its_provenance():
    table = pm.read_table(RELEASE / "reference.arrow")
    frame = table.frame.astype({"scenario": str})
    pd.testing.assert_frame_equal(frame, released_values(), check_exact=True, check_dtype=False)
    recorded = json.loads(pa.ipc.open_file(RELEASE / "reference.arrow").schema.metadata[b"pymethis"])
    kept = json.loads(table.provenance.model_dump_json())
    assert recorded["format_version"] == 1 and {key: kept[key] for key in recorded} == recorded
    assert {name: table.scenario(name).describe() for name in table.scenarios} == recorded["scenarios"]
    assert pm.choose(table, trees=50, engine="builtin", statistics="paper").best in table.scenarios


@pytest.mark.r()
def test_its_table_opens_in_r(tmp_path):
    run_r("R", "CMD", "INSTALL", f"--library={tmp_path}", ROOT / "r_bridge")
    script = f"""
        .libPaths("."); library(pymethis)
        rows <- read_reference_table("{RELEASE}/reference.arrow")$rows
        write.csv(format(rows, digits = 17, trim = TRUE), "rows.csv", row.names = FALSE)
        for (name in c({", ".join(map(repr, INTERFACE["r"]))})) cat(name, names(formals(name)), "\\n")
    """
    (tmp_path / "read.R").write_text(script)
    shown = {
        name: arguments for name, *arguments in map(str.split, run_r("Rscript", "read.R", cwd=tmp_path).splitlines())
    }
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "rows.csv"), released_values(), check_dtype=False, rtol=1e-14)
    assert {name: shown[name][: len(arguments)] for name, arguments in INTERFACE["r"].items()} == INTERFACE["r"]


@pytest.mark.parametrize(("name", "shown"), INTERFACE["python"].items(), ids=list(INTERFACE["python"]))
def test_a_python_name_keeps_its_arguments_or_members(name, shown):
    thing = getattr(pm, name)
    if inspect.isclass(thing):
        fields = [field.name for field in dataclasses.fields(thing)] if dataclasses.is_dataclass(thing) else []
        assert set(shown) <= {*dir(thing), *fields, *getattr(thing, "model_fields", ())}
        return
    parameters = inspect.signature(thing, annotation_format=Format.STRING).parameters
    positional = [name for name, known in parameters.items() if known.kind is known.POSITIONAL_OR_KEYWORD]
    required = {n for n, p in parameters.items() if p.default is p.empty and p.kind is not p.VAR_KEYWORD}
    assert required <= set(shown) <= set(parameters) and shown[: len(positional)] == positional


@pytest.mark.parametrize(("name", "flags"), INTERFACE["commands"].items(), ids=list(INTERFACE["commands"]))
def test_a_command_keeps_its_flags(name, flags, command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "300")
    code, usage = command(name, "--help")
    assert not code and set(flags) <= set(re.findall(r"--?\w[\w-]*", usage))


@pytest.mark.parametrize(("section", "keys"), INTERFACE["study"].items())
def test_a_study_file_keeps_its_keys(section, keys):
    assert set(keys) <= set(SECTIONS[section].model_fields)


def has_field(value, path):
    """`path` is such as choice.best, posterior.*.median or pulses[].time."""
    for step in re.findall(r"\[\]|[^.\[]+", path):
        if not value or (step not in ("[]", "*") and step not in value):
            return False
        value = value[0] if step == "[]" else next(iter(value.values())) if step == "*" else value[step]
    return True


@pytest.mark.filterwarnings("ignore::pymethis.PymethisWarning")
@pytest.mark.parametrize(
    "arguments",
    [
        "run study.toml",
        "date small.vcf --populations populations.tsv --admixed MIX --sources A B --rate 1e-8 --bootstrap 20",
    ],
    ids=["run", "date"],
)
def test_a_command_keeps_its_files_and_the_fields_of_its_results(arguments, command, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASE, tmp_path / "study"))
    name, out = arguments.split()[0], tmp_path / "out"
    assert not command(*arguments.split(), "--out", out)[0]
    assert not [pattern for pattern in INTERFACE["files"][name] if not any(out.glob(pattern))]
    results = json.loads((out / "results.json").read_text())
    assert not [path for path in INTERFACE["results"][name] if not has_field(results, path)]
