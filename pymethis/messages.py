"""Pieces of the sentences in errors and notes."""

import difflib
from collections.abc import Iterable
from typing import Any, get_args

from pymethis.errors import PymethisError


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
