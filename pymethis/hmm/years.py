"""Turns generations into years, given a generation time and the ages of ancient samples."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pymethis.arrays import Values
from pymethis.errors import PymethisError, list_some
from pymethis.io.delimited import Delimited
from pymethis.io.files import PathLike, require_file
from pymethis.io.layouts import AGES
from pymethis.io.listings import Speller

type GenerationTime = float | Sequence[float]
type Ages = float | Mapping[str, float] | PathLike


@dataclass(frozen=True, eq=False)
class Chronology:
    """Each sample's age in years, and the years in a `generation`, with a standard `error`; NaN if not given."""

    ages: Values
    generation: float = np.nan
    error: float = 0

    @classmethod
    def of(cls, samples: Sequence[str], generation_time: GenerationTime | None, ages: Ages | None) -> Chronology:
        """From the arguments of `date_pulses`."""
        if generation_time is None:
            if ages is not None:
                raise PymethisError("Samples' ages need a `generation_time`, in years.")
            return cls(np.zeros(len(samples)))
        mean, error, *more = np.append(generation_time, [0, 0]).tolist()
        if len(more) > 2 or not 0 <= error < mean < np.inf:
            raise PymethisError(
                "generation_time must be years above 0, and then, if you like, a smaller standard error."
            )
        return cls(_ages_of(samples, 0 if ages is None else ages), mean, error)

    @property
    def is_known(self) -> bool:
        return self.generation > 0

    @property
    def leads(self) -> Values:
        """By how many generations each sample is older than the youngest."""
        return (self.ages - self.ages.min()) / self.generation if self.is_known else self.ages

    def years(self, times: Values) -> Values:
        """Generations before the youngest sample, as years before the present."""
        return self.ages.min() + times * self.generation

    def draw_years(self, times: Values, random: np.random.Generator) -> Values:
        """The years of (replicates, pulses) times, each replicate with a generation time of its own."""
        return self.years(times * random.lognormal(0, self.error / self.generation, (len(times), 1)))


def _ages_of(samples: Sequence[str], ages: Ages) -> Values:
    if isinstance(ages, int | float | np.number):
        by_name, origin = dict.fromkeys(samples, float(ages)), "`ages`"
    elif isinstance(ages, Mapping):
        by_name, origin = dict(ages), "`ages`"
    else:
        by_name, origin = _read_ages(ages, samples), str(ages)
    if missing := [name for name in samples if name not in by_name]:
        raise PymethisError(f"{origin} gives no age for {list_some(missing)}. Add it, with 0 for a living person.")
    found = np.array([by_name[name] for name in samples], float)
    for name, age in zip(samples, found, strict=True):
        if not 0 <= age < np.inf:
            raise PymethisError(f"{origin} gives {name} an age of {age:g}. Give years before the present, not a date.")
    return found


def _read_ages(file: PathLike, samples: Sequence[str]) -> dict[str, float]:
    table, spell = Delimited(path := require_file(file, "file of ages"), AGES), Speller(samples)
    ages: dict[str, float] = {}
    for rows in table.blocks():
        names, texts = (rows.texts(table.columns[column]).to_pylist() for column in ("sample", "age"))
        for line, text in zip(rows.lines, texts, strict=True):
            if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text):
                raise PymethisError(f"{path}, line {line}: {text} may be thousands or a fraction. Write whole years.")
        numbers = rows.numbers([table.columns["age"]])[:, 0].tolist()
        for line, name, age in zip(rows.lines, map(spell, names), numbers, strict=True):
            if ages.setdefault(name, age) != age:
                raise PymethisError(f"{path}, line {line}: {name} has another age on an earlier line. Keep one.")
    return ages
