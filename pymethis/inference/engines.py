"""The two engines behind one interface: the original R packages, and built-in equivalents."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from threadpoolctl import threadpool_limits

from pymethis.errors import PymethisError, require_choice
from pymethis.inference.abc import adjustment
from pymethis.inference.forests import forest
from pymethis.inference.r.r_engine import REngine, RProcesses, r_versions

type EngineName = Literal["auto", "r", "builtin"]
type Package = Literal["abc", "abcrf"]


class BuiltinEngine:
    """The equivalents of abc and abcrf that need no R. `REngine` has the same methods."""

    name = "builtin"
    classify = staticmethod(forest.classify)
    forest_weights = staticmethod(forest.forest_weights)
    adjust = staticmethod(adjustment.adjust)
    weigh_classes = staticmethod(adjustment.weigh_classes)
    mean_distance = staticmethod(adjustment.mean_distance)


type Engine = BuiltinEngine | REngine


def engine_for(engine: str, *, like_methis: bool) -> str:
    """Make "auto" the built-in engine, unless the analysis is the MetHis paper's own, which used R."""
    return "builtin" if engine == "auto" and not like_methis else engine


def resolve_engine(engine: str, package: Package | None) -> Literal["r", "builtin"]:
    """Which engine will run a method from this R `package`. Without that, "r" is an error and "auto" is built in."""
    require_choice(engine, EngineName, "engine")
    if engine != "builtin" and package and package in r_versions():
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


@contextmanager
def open_engine(engine: str, package: Package | None) -> Iterator[Engine]:
    """Yield the engine that `resolve_engine` picks. Any R processes stop when the block ends."""
    if resolve_engine(engine, package) == "builtin":
        # BLAS gets one thread, because these methods' matrices are small and our own threads already fill the cores.
        with threadpool_limits(1 if package else None):
            yield BuiltinEngine()
    else:
        with RProcesses() as processes:
            yield REngine(processes)
