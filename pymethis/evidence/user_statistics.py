"""Statistics that users compute with functions of their own, and the sample that those functions are given."""

import ast
import hashlib
import inspect
import textwrap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.errors import PymethisError, list_some, suggest
from pymethis.tables.declarations import Statistic, StatisticSet
from pymethis.tables.provenance import FunctionRecord

type StatisticFunction = Callable[[Sample], Mapping[Any, float]]
type StatisticFunctions = StatisticFunction | Iterable[StatisticFunction]

_HOW_TO_RETURN = 'Return named numbers, such as {"mine.dosage": 0.5}.'


@dataclass(frozen=True, eq=False)
class Sample:
    """Observed or simulated data, as a user's statistic sees them. The function cannot tell which they are.

    Each kind of evidence in the study is an attribute: `genotypes` is a `SnpSample` or a `MicrosatelliteSample`,
    `tracts` are `Tracts`, and `ibd` are `IbdSegments`. Copy what you keep, since the next simulation reuses the memory.

    Attributes:
        sources: The names of the sources.
        admixed: The name of the admixed population.
        kinds: Each kind's sample, by the name of its attribute.
    """

    sources: tuple[str, ...]
    admixed: str
    kinds: Mapping[str, Any]

    def __getattr__(self, name: str) -> Any:
        kinds = vars(self).get("kinds", {})
        if name not in kinds:
            raise AttributeError(f"This sample has no {name}. It has {list_some(kinds)}.")
        return kinds[name]

    def rows(self, group: str) -> slice:
        """Where the people of a source, or of the admixed population, are among the people of `genotypes`."""
        groups = [*self.sources, self.admixed]
        if group not in groups:
            raise PymethisError(f"The sample has no group {group!r}. {suggest(str(group), groups)}")
        sizes = self.genotypes.sizes[: groups.index(group) + 1]
        return slice(sum(sizes[:-1]), sum(sizes))

    def dosages(self, group: str) -> NDArray[np.int32]:
        """(people, SNPs) copies of the counted allele in a group: 0, 1 or 2.

        If any call is missing, it is a masked array, so that means and sums pass over those calls.
        """
        dosages = self.genotypes.dosages(self.rows(group))
        wide = dosages.astype(np.int32)  # products and sums of 8-bit numbers would overflow
        return np.ma.masked_less(wide, 0, copy=False) if dosages.min() < 0 else wide


@dataclass(frozen=True)
class UserStatistics:
    """Users' functions, with the groups of the samples that they will see and the `names` that they return."""

    functions: tuple[StatisticFunction, ...]
    sources: tuple[str, ...]
    admixed: str
    names: tuple[str, ...]

    def of_simulated(self, kinds: Mapping[str, Any]) -> list[float]:
        """Their values for a simulated sample, in the order of `names`."""
        found = apply_functions(self.functions, Sample(self.sources, self.admixed, kinds))
        values = {statistic.name: value for statistic, value in found.items()}
        if odd := values.keys() ^ set(self.names):
            raise PymethisError(
                f"Your statistics gave {list_some(sorted(odd))} for some samples only. Return the same names for every "
                "sample, with NaN where a value is undefined."
            )
        return [values[name] for name in self.names]


def as_functions(given: StatisticFunctions | None) -> tuple[StatisticFunction, ...]:
    functions: tuple[Any, ...] = (given,) if callable(given) or isinstance(given, str) else tuple(given or ())
    if wrong := [function for function in functions if not callable(function)]:
        raise PymethisError(
            f"Here `statistics` takes functions of a sample, not {wrong[0]!r}. To select statistics by name, pass "
            "the names to `choose` or `estimate`."
        )
    return functions


def apply_functions(functions: Iterable[StatisticFunction], sample: Sample) -> dict[Statistic, float]:
    """Call each function, and check that it gave named numbers."""
    found: dict[Statistic, float] = {}
    for function in functions:
        try:
            result = function(sample)
        except Exception as error:
            raise PymethisError(f"Your statistic {name_of(function)} failed: {error!r}. Mend it.") from error
        if not isinstance(result, Mapping | pd.Series) or not len(result):
            raise PymethisError(f"Your statistic {name_of(function)} returned {result!r:.40}. {_HOW_TO_RETURN}")
        for key, value in result.items():
            is_number = np.ndim(value) == 0 and np.asarray(value).dtype.kind in "biuf"
            if not (is_number and isinstance(key, str | Statistic)):
                raise PymethisError(
                    f"Your statistic {name_of(function)} returned {value!r:.40} for {key!r}. {_HOW_TO_RETURN}"
                )
            known = Statistic(key, key) if isinstance(key, str) else key
            declared = Statistic(known.name, known.meaning or known.name, [*known.sets, StatisticSet.USER])
            if declared in found:
                raise PymethisError(f"Two of your statistics are called {known.name}. Rename one.")
            found[declared] = np.nan if value is np.ma.masked else float(value)
    return found


def name_of(function: Callable[..., Any]) -> str:
    return getattr(unwrapped(function), "__name__", "function")


def record_of(function: StatisticFunction) -> FunctionRecord:
    """The function's name, and a hash of its code that comments and layout do not change."""
    try:
        code = ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(unwrapped(function)))))
    except OSError, TypeError, SyntaxError:  # made by `exec`, compiled, or a lambda in the middle of a statement
        return FunctionRecord(name=name_of(function), sha256="")
    return FunctionRecord(name=name_of(function), sha256=hashlib.sha256(code.encode()).hexdigest())


def unwrapped(function: Callable[..., Any]) -> Any:
    """What holds the code: the function inside a partial or a decorator, or the class of a callable object."""
    inner = inspect.unwrap(function.func if isinstance(function, partial) else function)
    return inner if hasattr(inner, "__name__") else type(inner)
