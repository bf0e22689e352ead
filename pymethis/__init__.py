"""How an admixed population came to be: forward simulation and approximate Bayesian computation."""

import importlib
from typing import TYPE_CHECKING, Any

from pymethis.version import VERSION as __version__

# Names are imported on first use, so that the command line starts at once.
_PUBLIC = {
    "analysis": ("run", "simulate_study"),
    "data.dataset": ("Dataset",),
    "data.reading": ("read_genotypes",),
    "errors": ("PymethisError", "PymethisWarning"),
    "examples.writing": ("write_example",),
    "inference.checks": ("check_statistics", "goodness_of_fit", "pca"),
    "inference.choice": ("Choice", "choose"),
    "inference.cross_validation": ("CrossValidation", "compare", "cross_validate"),
    "inference.posterior": ("Posterior", "estimate"),
    "inference.probabilities": ("cross_validate_postpr", "postpr"),
    "model.catalog": ("catalog",),
    "model.patterns": ("ChangingSize", "Constant", "Decreasing", "Increasing", "Pulse", "Pulses"),
    "model.priors": ("Fixed", "Integer", "LogUniform", "Uniform"),
    "model.scenario": ("Scenario",),
    "progress": ("set_quiet",),
    "report.history": ("InferredHistory", "infer_history"),
    "report.results": ("Results",),
    "simulate.reference": ("simulate",),
    "statistics.observed": ("summarize",),
    "study": ("Study", "read_study"),
    "tables.reading": ("read_table",),
    "tables.table": ("ReferenceTable",),
}
_HOMES = {name: module for module, names in _PUBLIC.items() for name in names}
__all__ = ["__version__", *_HOMES]

if not TYPE_CHECKING:
    # Python binds a subpackage to its name on first import. Get that over with, so that the name is the function's.
    importlib.import_module("pymethis.simulate")
    del globals()["simulate"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pymethis' has no attribute {name!r}")
    return getattr(importlib.import_module(f"pymethis.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
