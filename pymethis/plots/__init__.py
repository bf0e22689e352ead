"""Figures, drawn from plain frames. None touches pyplot's state or needs a display.

The modules load on first use, as `plots.scenarios.confusion(...)`, because matplotlib is slow to import.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pymethis.plots import checks, parameters, populations, scenarios

__all__ = ["checks", "parameters", "populations", "scenarios"]


def __getattr__(name: str) -> ModuleType:
    if name not in __all__:
        raise AttributeError(name)
    return importlib.import_module(f"{__name__}.{name}")
