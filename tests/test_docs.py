"""The manual's examples run, and its links lead somewhere."""

import ast
import inspect
import re
import tomllib
from annotationlib import Format, get_annotations

import pytest
from helpers import PAGES, ROOT, as_cases, blocks

import pymethis as pm
from pymethis.settings import Settings


@pytest.mark.parametrize("page", as_cases(PAGES, slow={"inference.md", "tracts.md", "sources.md"}))
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(page, "python")), {})


@pytest.mark.parametrize("page", as_cases(PAGES))
def test_links_resolve(page):
    for link in re.findall(r"\]\(([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / link).exists(), link


def test_a_statistic_and_an_estimator_each_take_under_30_lines():
    _, statistic, estimator = blocks(ROOT / "docs/extending.md", "python")
    assert "statistics=[private_alleles]" in statistic and "method=nearest_prediction" in estimator
    assert statistic.count("\n") < 30 and estimator.count("\n") < 30


def test_the_readmes_study_is_valid(tmp_path):
    (tmp_path / "study.toml").write_text(blocks(ROOT / "README.md", "toml")[0])
    assert [own.name for own in pm.read_study(tmp_path / "study.toml").scenarios_for()] == ["flexible"]


def test_the_scenario_in_toml_is_the_one_in_python():
    page, names = ROOT / "docs/scenarios.md", {}
    exec(blocks(page, "python")[0], names)
    ((name, fields),) = tomllib.loads(blocks(page, "toml")[0])["scenarios"].items()
    assert pm.Scenario(name=name, **fields).describe() == names["scenario"].describe()


def test_every_type_of_ours_that_a_function_returns_is_public():
    functions = [getattr(pm, name) for name in pm.__all__ if inspect.isfunction(getattr(pm, name))]
    returned = {get_annotations(function, format=Format.FORWARDREF).get("return") for function in functions}
    ours = {kind.__name__ for kind in returned if getattr(kind, "__module__", "").startswith("pymethis")}
    assert len(ours) > 20 and ours <= set(pm.__all__)


def test_the_api_page_lists_exactly_the_public_names():
    table = (ROOT / "docs/api.md").read_text(encoding="utf-8").partition("| Job |")[2]
    assert set(re.findall(r"`(\w+)`", table)) - {"ValueError"} == set(pm.__all__) - {"__version__"}


@pytest.mark.parametrize("name", sorted(set(pm.__all__) - {"__version__"}))
def test_a_public_name_has_a_docstring_in_its_source(name):
    """`__doc__` would not tell, since a dataclass makes one up."""
    assert ast.get_docstring(ast.parse(inspect.getsource(getattr(pm, name))).body[0])


@pytest.mark.parametrize("page", as_cases(PAGES))
def test_studies_in_toml_are_valid(page):
    data = {"genotypes": "a.vcf", "admixed": "MIX", "sources": ["Afr", "Eur"]}
    for block in blocks(page, "toml"):
        keys = tomllib.loads(block)
        if keys.keys() <= Settings.model_fields.keys():
            settings = Settings(**{"data": data} | keys)
            for name, fields in settings.scenarios.items():
                shared = {"name": name, "sources": list(settings.data.sources), "generations": 20, "size": 1000}
                assert pm.Scenario(**shared | fields).parameters()
