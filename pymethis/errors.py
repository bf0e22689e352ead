"""The errors and warnings that pymethis addresses to its users."""

import importlib
from types import ModuleType


class PymethisError(ValueError):
    """Something the user can mend; the message names the cause and the remedy."""


class PymethisWarning(UserWarning):
    """The analysis went on, but there is something to know before trusting it."""


def import_extra(module: str, purpose: str) -> ModuleType:
    """Import a library that only some jobs need."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise PymethisError(f"{purpose} needs {module}. Install it with: pip install {module}") from None
