"""Imports run one way: in the order of the table in docs/architecture.md, and never in a circle."""

import ast
import graphlib
import re

from helpers import ROOT


def imports():
    modules = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in ROOT.glob("pymethis/**/*.py")}
    for module, path in modules.items():
        nodes = [node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.ImportFrom)]
        names = {name for node in nodes for name in (node.module, *(f"{node.module}.{one.name}" for one in node.names))}
        yield module, {name for name in names if name in modules or f"{name}.__init__" in modules} - {"pymethis"}


def test_each_part_uses_only_those_above_it():
    rows = re.findall(r"(?m)^\| (`.*?) \|", (ROOT / "docs/architecture.md").read_text(encoding="utf-8"))
    order = [name for row in rows for name in re.findall(r"`(\w+)", row)]
    graph = dict(imports())
    for module, used in graph.items():
        if not (part := module.split(".")[1]).startswith("__"):
            assert not [name for name in used if order.index(name.split(".")[1]) > order.index(part)], module
    graphlib.TopologicalSorter(graph).prepare()
