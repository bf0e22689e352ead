"""Validated records, with pydantic's findings put as one message for the person who wrote them."""

import difflib
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from pymethis.errors import PymethisError


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    by_lower_case = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    guess = f"Did you mean {by_lower_case[close[0]]!r}? " if close else ""
    return f"{guess}Choose from: {list_some(by_lower_case.values(), 30)}."


def list_some(names: Iterable[object], most: int = 5, *, total: int = 0) -> str:
    """`total` is their number, if only the first are given."""
    names = [str(name) for name in names]
    more = max(total, len(names)) - most
    return ", ".join(names[:most]) + (f" and {more:,} more" if more > 0 else "")


def join_and(parts: Iterable[str]) -> str:
    *first, last = parts
    return f"{', '.join(first)} and {last}" if first else last


def _explain(error: ValidationError) -> str:
    first = error.errors()[0]
    place = ".".join(str(part) for part in first["loc"])
    if first["type"] == "missing":
        return f"{place} is missing; add it"
    if first["type"] == "value_error":
        cause = str(first["ctx"]["error"])
    else:
        cause = f"{first['msg'][0].lower()}{first['msg'][1:]}, not {first['input']!r}"
    return f"{place}: {cause}" if place else cause


class Record(BaseModel):
    """An immutable record that refuses unknown keys and fails with a `PymethisError`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True)

    def __init__(self, /, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            raise PymethisError(_explain(error)) from None

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, fields: Any) -> Any:
        for key in fields if isinstance(fields, dict) else ():
            if key not in cls.model_fields:
                raise PymethisError(f"unknown key {key!r}. {suggest(key, cls.model_fields)}")
        return fields
