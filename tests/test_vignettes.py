"""The vignettes, in their quick mode."""

import re
import shutil
import subprocess
import sys

import pytest
from helpers import ROOT, run_r

VIGNETTES = ROOT / "vignettes"


def figures(page):
    found = re.findall(r"!\[.*?\]\((.*?)\)", page.read_text())
    assert all((page.parent / name).is_file() for name in found)
    return found


@pytest.mark.parametrize("name", ["fortes-lima-2021.md", "medina-2018.md", "mas-sandoval-2023.md", "evidence.md"])
@pytest.mark.slow
def test_a_replication_runs_and_gives_the_figures_of_its_page(tmp_path, name):
    page = VIGNETTES / name
    subprocess.run([sys.executable, VIGNETTES / "render.py", page, tmp_path, "--quick"], check=True)
    assert figures(tmp_path / page.name) == figures(page) != []


@pytest.mark.r("abcrf")
@pytest.mark.slow
def test_the_r_vignette_runs(tmp_path, monkeypatch):
    shutil.copy(VIGNETTES / "from-r.Rmd", tmp_path)
    run_r("R", "CMD", "INSTALL", f"--library={tmp_path}", ROOT / "r_bridge")
    monkeypatch.setenv("QUICK", "1")
    run_r("Rscript", "-e", '.libPaths("."); knitr::knit("from-r.Rmd")', cwd=tmp_path)
    assert {*figures(tmp_path / "from-r.md")} & {*figures(VIGNETTES / "from-r.md")}
