"""The two engines behind one interface: the original R packages, and built-in equivalents."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, Protocol, get_args

import numpy as np

from pymethis.errors import PymethisError
from pymethis.inference import adjustment, forest
from pymethis.inference.problems import Classification, Labels, Regression, Values, WeightedSample
from pymethis.inference.r_process import RProcesses, r_versions
from pymethis.parallel import worker_count
from pymethis.progress import track
from pymethis.validation import suggest

EngineName = Literal["auto", "r", "builtin"]
Package = Literal["abc", "abcrf"]


class Engine(Protocol):
    name: str

    def classify(
        self, statistics: Values, labels: Labels, targets: Values, trees: int, seed: int, workers: int | None
    ) -> Classification: ...

    def adjust(self, problem: Regression, target: Values, seed: int) -> WeightedSample: ...


class _Builtin:
    name = "builtin"
    classify = staticmethod(forest.classify)
    adjust = staticmethod(adjustment.adjust)


class _R:
    name = "r"

    def __init__(self, processes: RProcesses) -> None:
        self._call = processes.call

    def classify(
        self, statistics: Values, labels: Labels, targets: Values, trees: int, seed: int, workers: int | None
    ) -> Classification:
        with track("Growing abcrf's forests in R (the built-in engine is much faster)", None):
            answer = self._call(
                "forest_choice",
                statistics=statistics,
                labels=(labels + 1).astype(np.int32),
                targets=targets,
                trees=trees,
                seed=_r_seed(seed),
                threads=worker_count(workers),
            )
        return Classification(
            answer["votes"], answer["best"] - 1, answer["probability"], answer["out_of_bag"] - 1
        )

    def adjust(self, problem: Regression, target: Values, seed: int) -> WeightedSample:
        answer = self._call("network_posterior", **vars(problem), target=target, seed=_r_seed(seed))
        return WeightedSample(**answer)


def _r_seed(seed: int) -> int:
    return int(seed) % 2**31


def resolve_engine(engine: str, package: Package) -> str:
    """Which engine runs a method of this R package. It is an error to ask for an R that is not there."""
    if engine not in get_args(EngineName):
        raise PymethisError(f"Unknown engine {engine!r}. {suggest(engine, get_args(EngineName))}")
    if engine != "builtin" and package in r_versions():
        return "r"
    if engine != "r":
        return "builtin"
    if not r_versions():
        raise PymethisError(
            "The R engine needs R and rpy2, and they could not be started. Install them with "
            "`conda install -c conda-forge r-abcrf rpy2`, or use --engine builtin."
        )
    raise PymethisError(
        f"The R engine needs the R package {package}. Install it in R with "
        f'`install.packages("{package}")`, or use --engine builtin.'
    )


def describe_engines(engine: str) -> tuple[str, dict[str, str]]:
    """A sentence on what will run each method, and the versions of the R software among it."""
    used = [package for package in get_args(Package) if resolve_engine(engine, package) == "r"]
    choice, estimation = (
        f"R's {name}" if name in used else "the built-in engine" for name in ("abcrf", "abc")
    )
    versions = {name: r_versions()[name] for name in (["R", *used] if used else [])}
    return f"Scenario choice by {choice}; estimation and cross-validation by {estimation}.", versions


@contextmanager
def open_engine(engine: str, package: Package) -> Iterator[Engine]:
    if resolve_engine(engine, package) == "builtin":
        yield _Builtin()
    else:
        with RProcesses() as processes:
            yield _R(processes)
