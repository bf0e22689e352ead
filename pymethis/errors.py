"""The errors and warnings that pymethis addresses to its users."""

import importlib
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType

_collector: ContextVar[tuple[dict[str, None], bool] | None] = ContextVar("collector", default=None)


class PymethisError(ValueError):
    """Something the user can mend; the message names the cause and the remedy."""


class PymethisWarning(UserWarning):
    """The analysis went on, but there is something to know before trusting it."""


def warn(*messages: str) -> None:
    """Issue each as a `PymethisWarning` of the caller's line. While they are collected, a repeat is not issued."""
    collected, is_quiet = _collector.get() or ({}, False)
    for message in messages:
        if message not in collected:
            collected[message] = None
            if not is_quiet:
                warnings.warn(message, PymethisWarning, skip_file_prefixes=(f"{Path(__file__).parent}{os.sep}",))


@contextmanager
def collecting_warnings(*, is_quiet: bool = False) -> Iterator[dict[str, None]]:
    """Yield the messages that `warn` is given within the block, whatever Python's filters make of them."""
    collected: dict[str, None] = {}
    with _collector.set((collected, is_quiet)):
        yield collected


def import_extra(module: str, purpose: str) -> ModuleType:
    """Import a library that only some jobs need."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise PymethisError(f"{purpose} needs {module}. Install it with: pip install {module}") from None
