"""Runs the Python blocks of a Markdown vignette, and writes each one's result beneath it.

    python vignettes/render.py vignettes/fortes-lima-2021.md WORK [--quick]

Simulations are kept in the folder WORK and reused. With --quick the vignette sees QUICK = True, and its page
and figures go to WORK and not into the repository.
"""

import argparse
import ast
import contextlib
import re
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

BLOCK = re.compile(r"(```python\n(.*?)```\n)(\n<!-- output -->.*?<!-- end of output -->\n)?", re.DOTALL)


def evaluate(code: str, names: dict[str, Any]) -> list[Any]:
    """Run a block, and return the values of its bare expressions."""
    values = []
    for statement in ast.parse(code).body:
        if isinstance(statement, ast.Expr):
            values.append(eval(compile(ast.Expression(statement.value), "vignette", "eval"), names))
        else:
            exec(compile(ast.Module([statement], []), "vignette", "exec"), names)
    return [value for value in values if value is not None]


def render(source: Path, work: Path, quick: bool) -> None:
    page = work / source.name if quick else source
    (page.parent / "figures").mkdir(parents=True, exist_ok=True)
    names: dict[str, Any] = {"QUICK": quick}
    figures: list[str] = []

    def show(value: Any) -> str:
        if isinstance(value, Figure):
            figures.append(f"figures/{source.stem}-{len(figures) + 1}.png")
            value.savefig(page.parent / figures[-1], dpi=110)
            return f"![Figure {len(figures)}]({figures[-1]})"
        text = value.to_string() if isinstance(value, pd.DataFrame | pd.Series) else str(value)
        print(text, flush=True)
        return "```text\n" + "\n".join(line.rstrip() for line in text.splitlines()) + "\n```"

    def run(block: re.Match[str]) -> str:
        shown = "\n\n".join(map(show, evaluate(block[2], names)))
        return block[1] + (f"\n<!-- output -->\n{shown}\n<!-- end of output -->\n" if shown else "")

    text = source.read_text(encoding="utf-8")
    with contextlib.chdir(work):
        page.write_text(BLOCK.sub(run, text), encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("vignette", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    render(arguments.vignette.resolve(), arguments.work.resolve(), arguments.quick)
