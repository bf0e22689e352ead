"""The errors and warnings that pymethis addresses to its users, and pieces of their sentences."""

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


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    by_lower_case = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    guess = f"Did you mean {by_lower_case[close[0]]!r}? " if close else ""
    return f"{guess}Choose from: {list_some(by_lower_case.values(), 30)}."


def require_choice(value: object, alias: Any, noun: str) -> None:
    """Refuse a value that is not among those of `type Alias = Literal[...]`."""
    if value not in (known := get_args(alias.__value__)):
        raise PymethisError(f"Unknown {noun} {value!r}. {suggest(str(value), known)}")


def list_some(names: Iterable[object], most: int = 5, *, total: int = 0) -> str:
    """`total` is their number, if only the first are given."""
    names = [str(name) for name in names]
    more = max(total, len(names)) - most
    return ", ".join(names[:most]) + (f" and {more:,} more" if more > 0 else "")


def join_and(parts: Iterable[str]) -> str:
    *first, last = parts
    return f"{', '.join(first)} and {last}" if first else last


def number(value: float) -> str:
    """With as many digits as a report needs; nothing for NaN."""
    if value != value:
        return ""
    if value % 1 == 0 or abs(value) >= 100:
        return f"{value:,.0f}"
    return f"{value:.3f}" if abs(value) >= 0.01 else f"{value:.2g}"
