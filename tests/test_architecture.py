"""Imports run one way: in the order of the table in docs/architecture.md, and never in a circle."""

import ast
import graphlib
import re
from importlib.util import resolve_name

import pytest
from helpers import ROOT

from pymethis.kernels import jit

MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for pattern in ("*.pyi", "*.py")  # a stub stands for each compiled module
    for path in ROOT.glob(f"pymethis/**/{pattern}")
}
TABLE = re.findall(r"(?m)^\| (`.*?) \|", (ROOT / "docs/architecture.md").read_text(encoding="utf-8"))
ORDER = [name for row in TABLE for name in re.findall(r"`(\w+)", row)]
API = "pymethis"  # it reaches every part, so only the command line may use it


def imported_by(module, source):
    package = module if MODULES[module].name == "__init__.py" else module.rpartition(".")[0]
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parent = resolve_name("." * node.level + (node.module or ""), package)
            yield from (name if (name := f"{parent}.{alias.name}") in MODULES else parent for alias in node.names)


def rank(module):
    return ORDER.index("cli" if module == API else module.split(".")[1])


def used_out_of_order(module, source):
    return [name for name in imported_by(module, source) if name in MODULES and rank(name) > rank(module)]


def test_each_part_uses_only_those_above_it():
    sources = {module: path.read_bytes() for module, path in MODULES.items() if module != "pymethis.__main__"}
    assert not {module: used for module, source in sources.items() if (used := used_out_of_order(module, source))}
    graph = {module: set(imported_by(module, source)) for module, source in sources.items()}
    graphlib.TopologicalSorter(graph).prepare()


@pytest.mark.parametrize(
    "fault",
    [
        "import pymethis.analysis",
        "import pymethis as pm",
        "from pymethis.analysis import run",
        "from pymethis import analysis",
        "from pymethis import run",
        "from pymethis import report",
        "from .. import analysis",
        "from ..report.page import render_report",
        "def late():\n    import pymethis.cli.main",
    ],
)
def test_every_way_of_importing_a_later_part_is_seen(fault):
    assert used_out_of_order("pymethis.model.history", fault)


def test_inference_imports_nothing_that_knows_genetics():
    generic = (
        r"pymethis\.(errors|arrays|validation|progress|parallel|streams|kernels|plots|tables|inference|io\.files)\b"
    )
    used = {
        name
        for module, path in MODULES.items()
        if module.startswith("pymethis.inference")
        for name in imported_by(module, path.read_bytes())
        if name in MODULES and not re.match(generic, name)
    }
    assert used == {"pymethis.model.priors"}


def test_no_two_modules_or_classes_share_a_name():
    paths = [path for path in MODULES.values() if path.name != "__init__.py"]
    classes = [name for path in paths for name in re.findall(r"(?m)^class ([A-Z]\w*)", path.read_text("utf-8"))]
    assert len({path.name for path in paths}) == len(paths) and len(set(classes)) == len(classes)


def test_a_kernel_at_any_depth_keys_the_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(jit, "__file__", str(tmp_path / "kernels/jit.py"))
    (deep := tmp_path / "one/two/three").mkdir(parents=True)
    digests = set()
    for text in ("import numba", "import numba  # changed"):
        (deep / "kernel.py").write_text(text)
        digests.add(jit._kernels_digest.__wrapped__())
    assert len(digests) == 2


def test_no_module_assigns_a_constant_twice():
    for module, path in MODULES.items():
        assignments = [node for node in ast.parse(path.read_bytes()).body if isinstance(node, ast.Assign)]
        nodes = [node for assignment in assignments for node in ast.walk(assignment) if isinstance(node, ast.Name)]
        names = [node.id for node in nodes if isinstance(node.ctx, ast.Store)]
        assert len(set(names)) == len(names), module
