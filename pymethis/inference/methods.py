"""The estimation methods and their settings."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from pymethis.errors import PymethisError
from pymethis.validation import Record

type MethodName = Literal["rejection", "loclinear", "ridge", "neuralnet", "forest", "deep"]
type KernelName = Literal["epanechnikov", "triangular", "biweight", "cosine", "gaussian"]

MOST_HIDDEN_UNITS = 50
FEWEST_TREES = 50  # so that every row is out of bag for some tree
MOST_TREES = 100_000
_USUAL_ACCEPTED = 1000
_FEWEST_ACCEPTED = 20

_REGRESSION = {"tolerance", "kernel", "heteroscedastic"}
SETTINGS_OF: dict[str, set[str]] = {
    "rejection": {"tolerance"},
    "loclinear": _REGRESSION,
    "ridge": _REGRESSION,
    "neuralnet": _REGRESSION | {"hidden_units", "jointly"},
    "forest": {"trees"},
    "deep": {"tolerance", "networks", "layers", "epochs"},
}


class Method(Record):
    """`estimate` describes these."""

    method: MethodName = "neuralnet"
    tolerance: float | None = Field(None, gt=0, le=1)
    kernel: KernelName = "epanechnikov"
    heteroscedastic: bool = True
    hidden_units: int = Field(4, ge=1, le=MOST_HIDDEN_UNITS)
    jointly: bool = True
    trees: int = Field(500, ge=FEWEST_TREES, le=MOST_TREES)
    networks: int = Field(5, ge=2, le=10_000)
    layers: tuple[Annotated[int, Field(ge=1, le=4096)], ...] = Field((256, 128, 64), min_length=1, max_length=20)
    epochs: int | None = Field(None, ge=1, le=10_000)

    @model_validator(mode="after")
    def _refuse_what_would_be_ignored(self) -> Self:
        if unused := sorted(self.model_fields_set - SETTINGS_OF[self.method] - {"method"}):
            raise PymethisError(f"the method {self.method} has no use for {', '.join(unused)}; leave that out")
        return self

    @property
    def package(self) -> Literal["abc", "abcrf"] | None:
        return None if self.method == "deep" else "abcrf" if self.method == "forest" else "abc"


def fewest_for_regression(statistics: int) -> int:
    return max(_FEWEST_ACCEPTED, statistics + 4)


def accepted_share(rows: int, tolerance: float | None, fewest: int = _FEWEST_ACCEPTED) -> float:
    """By default the paper's 1%, widened in a small table to keep its 1,000 rows, but never past half."""
    if tolerance is None:
        tolerance = min(max(0.01, _USUAL_ACCEPTED / max(rows, 1)), 0.5)
    if not 0 < tolerance <= 1:
        raise PymethisError(f"tolerance is a share of the simulations, above 0 and up to 1, not {tolerance}.")
    if (accepted := math.ceil(rows * tolerance)) < fewest:
        raise PymethisError(
            f"A tolerance of {tolerance:g} keeps {accepted} of {rows:,} simulations, and this method needs at "
            f"least {fewest}. Simulate more, or raise the tolerance."
        )
    return tolerance
