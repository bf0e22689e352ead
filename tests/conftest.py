import os
import sys

import numpy as np
import pytest
from helpers import make_dosages, write_populations, write_vcf
from hypothesis import settings

import pymethis as pm
from pymethis.cli.main import main
from pymethis.inference.r.r_engine import r_versions
from pymethis.report import paper_files

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """Share compiled networks among the tests' many processes."""
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(config.rootpath / "build/jax"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def pytest_collection_modifyitems(items):
    """The longest files go first, so that no worker is left with one of them at the end."""
    longest = ("test_vignettes", "test_doc_commands", "test_docs", "test_flexible", "test_outputs", "test_long_runs")
    items.sort(key=lambda item: item.path.stem not in longest)


def pytest_runtest_setup(item):
    pm.set_quiet()
    for marker in item.iter_markers("r"):
        for package in marker.args or ["R"]:
            if package not in r_versions():
                pytest.skip(f"NOT TESTED: {package} is not installed")


def pytest_terminal_summary(terminalreporter):
    if any("NOT TESTED" in str(report.longrepr) for report in terminalreporter.stats.get("skipped", [])):
        terminalreporter.write_sep("!", "part of the R bridge was NOT TESTED: see the skips below", yellow=True)


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    """A folder with a small VCF of populations A, B and MIX, and their populations file."""
    folder = tmp_path_factory.mktemp("files")
    populations = np.repeat(["A", "B", "MIX"], [12, 11, 10])
    names = [f"{population.lower()}{number}" for number, population in enumerate(populations)]
    write_vcf(folder / "small.vcf", names, make_dosages((12, 11, 10), 1500))
    write_populations(folder / "populations.tsv", names, populations)
    return folder


@pytest.fixture(scope="session")
def data(files):
    return pm.read_genotypes(
        files / "small.vcf",
        populations=files / "populations.tsv",
        admixed="MIX",
        sources={"Afr": "A", "Eur": "B"},
    )


@pytest.fixture(scope="session")
def scenarios():
    shared = {"generations": 6, "size": 60, "sources": ["Afr", "Eur"]}
    return [
        pm.Scenario(name="isolation", **shared),
        pm.Scenario(name="flow", contributions={"Eur": pm.Constant(share=[0.05, 0.4])}, **shared),
        pm.Scenario(name="pulse", contributions={"Afr": pm.Pulses(pulses=[{"share": [0.3, 0.7]}])}, **shared),
    ]


@pytest.fixture(scope="session")
def table(scenarios, data):
    return pm.simulate(scenarios, like=data, simulations=800, seed=5)


@pytest.fixture(params=["builtin", pytest.param("r", marks=pytest.mark.r("abc", "abcrf"))])
def engine(request):
    return request.param


@pytest.fixture
def command(monkeypatch, capsys):
    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["pymethis", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, capsys.readouterr().out

    return call


@pytest.fixture(scope="session", autouse=True)
def save_pdf():
    """Skips the PDFs of the results' figures, which take seconds a run. Returns the function that saves one."""
    with pytest.MonkeyPatch.context() as patch:
        original = paper_files._save_pdf
        patch.setattr(paper_files, "_save_pdf", lambda *arguments: None)
        yield original


@pytest.fixture
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def small_rounds():
    """Makes the rounds of a run a quarter of their size, and stops them after one doubling."""
    with pytest.MonkeyPatch.context() as patch:
        for module in ("interpretation.rounds", "planning", "history_analysis"):
            patch.setattr(f"pymethis.{module}.FEWEST_TRUNCATED", 1000)
        patch.setattr("pymethis.interpretation.rounds._FIRST_PILOT", 250)
        patch.setattr("pymethis.history_analysis._DOUBLINGS", 2)
        yield
