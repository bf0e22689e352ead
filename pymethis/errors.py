"""The errors and warnings that pymethis gives its users, and helpers that format their messages."""

import difflib
import importlib
import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType
from typing import Any, get_args

_collector: ContextVar[tuple[dict[str, None], bool] | None] = ContextVar("collector", default=None)


class PymethisError(ValueError):
    """A problem with the input or settings that the user can fix. The message names the cause and the remedy."""


class PymethisWarning(UserWarning):
    """A caveat that did not stop the analysis, but should be read before trusting its results."""


def warn(*messages: str) -> None:
    """Issue each message as a `PymethisWarning`, attributed to the first calling line outside this package.

    A message repeated within one call, or within a `collecting_warnings` block, is issued only once.
    """
    collected, is_quiet = _collector.get() or ({}, False)
    for message in messages:
        if message not in collected:
            collected[message] = None
            if not is_quiet:
                warnings.warn(message, PymethisWarning, skip_file_prefixes=(f"{Path(__file__).parent}{os.sep}",))


@contextmanager
def collecting_warnings(*, is_quiet: bool = False) -> Iterator[dict[str, None]]:
    """Yield a dict whose keys are the messages passed to `warn` in the block, regardless of Python's warning filters.

    With `is_quiet`, they are collected without being issued.
    """
    collected: dict[str, None] = {}
    with _collector.set((collected, is_quiet)):
        yield collected


def import_extra(module: str, purpose: str) -> ModuleType:
    """Import an optional dependency. If it is absent, the error says that `purpose` needs it and how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise PymethisError(f"{purpose} needs {module}. Install it with: pip install {module}") from None


def suggest(word: str, known: Iterable[str]) -> str:
    """Return the end of a message about an unknown name: the closest `known` name, if any is close, and the choices."""
    by_lower_case = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    guess = f"Did you mean {by_lower_case[close[0]]!r}? " if close else ""
    return f"{guess}Choose from: {list_some(by_lower_case.values(), 30)}."


def require_choice(value: object, alias: Any, noun: str) -> None:
    """Refuse a value that is not in `alias`, a `type Alias = Literal[...]`. `noun` names the setting in the error."""
    if value not in (known := get_args(alias.__value__)):
        raise PymethisError(f"Unknown {noun} {value!r}. {suggest(str(value), known)}")


def list_some(names: Iterable[object], most: int = 5, *, total: int = 0) -> str:
    """List the first `most` names and count the rest. Give their `total` if `names` is only the first few."""
    names = [str(name) for name in names]
    more = max(total, len(names)) - most
    return ", ".join(names[:most]) + (f" and {more:,} more" if more > 0 else "")


def join_and(parts: Iterable[str]) -> str:
    *first, last = parts
    return f"{', '.join(first)} and {last}" if first else last


def number(value: float) -> str:
    """Format a number with as many digits as a report needs. NaN gives an empty string."""
    if value != value:
        return ""
    if value % 1 == 0 or abs(value) >= 100:
        return f"{value:,.0f}"
    return f"{value:.3f}" if abs(value) >= 0.01 else f"{value:.2g}"
