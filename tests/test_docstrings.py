"""Each public function describes its arguments and has an example, which runs."""

import doctest
import inspect
import re
import shutil
from annotationlib import Format

import pytest
from helpers import ROOT, blocks

import pymethis as pm

PUBLIC = {name: getattr(pm, name) for name in pm.__all__ if name != "__version__"}
FUNCTIONS = [name for name, thing in PUBLIC.items() if inspect.isfunction(thing)]


@pytest.fixture(scope="module")
def prelude(tmp_path_factory):
    folder, names = tmp_path_factory.mktemp("prelude"), {}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        exec(blocks(ROOT / "docs/api.md", "python")[-1], names)
    return folder, names


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_describes_each_argument_and_has_an_example(name):
    text = PUBLIC[name].__doc__
    described = {word for line in re.findall(r"(?m)^ +\**([\w, ]+): ", text) for word in line.split(", ")}
    parameters = inspect.signature(PUBLIC[name], annotation_format=Format.STRING).parameters.values()
    assert {known.name for known in parameters if known.kind is not known.VAR_KEYWORD} <= described
    assert f"pm.{name}(" in "".join(example.source for example in doctest.DocTestParser().get_examples(text))


@pytest.mark.filterwarnings("ignore::pymethis.PymethisWarning")
@pytest.mark.parametrize("name", [name for name, thing in PUBLIC.items() if ">>>" in thing.__doc__])
def test_an_example_gives_what_it_shows(name, prelude, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(prelude[0], tmp_path / "copy"))
    test = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, dict(prelude[1]), name, None, None)
    report = []
    assert not doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test, out=report.append).failed, (
        report
    )
