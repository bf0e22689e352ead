"""The base class of validated settings, which turns pydantic's errors into one readable message."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from pymethis.errors import PymethisError, suggest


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

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True, defer_build=True)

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
