"""Decides who is in a study, and in which group."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from pymethis.errors import PymethisError, list_some, suggest
from pymethis.evidence.losses import Losses
from pymethis.io.formats.calls import GenotypeFile
from pymethis.io.listings import key, read_populations
from pymethis.model.history import MAX_SOURCES

type Populations = str | int | Sequence[str | int]
type Groups = dict[str, tuple[str, ...]]

FEWEST_PEOPLE = 2
MAX_PEOPLE = 5_000
SUBSAMPLED = "left out of the subsample"


def as_names(names: str | int | Collection[str | int]) -> tuple[str, ...]:
    return (str(names),) if isinstance(names, str | int) else tuple(map(str, names))


def name_groups(
    admixed: Populations | Mapping[str, Populations], sources: Mapping[str, Populations] | Populations
) -> Groups:
    """The populations of each source, in order, and then of the admixed group."""
    named = sources.items() if isinstance(sources, Mapping) else [(name, name) for name in as_names(sources)]
    pairs = [(name, as_names(members)) for name, members in named]
    if not 2 <= len(pairs) <= MAX_SOURCES:
        raise PymethisError(f"An admixed population needs 2 to {MAX_SOURCES} sources, not {len(pairs)}. See `sources`.")
    if not isinstance(admixed, Mapping):
        admixed = {"+".join(as_names(admixed)): admixed}
    if len(admixed) != 1:
        raise PymethisError("A study has one admixed group. To pool populations in it, give them as a list.")
    pairs += [(name, as_names(members)) for name, members in admixed.items()]
    for names in ([name for name, _ in pairs], [member for _, members in pairs for member in members]):
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise PymethisError(f"{repeated[0]} is named twice in `admixed` and `sources`. Give each its own.")
    return dict(pairs)


def place_people(
    file: GenotypeFile,
    path: Path,
    populations: Path | None,
    groups: Groups,
    exclude: Collection[str],
    losses: Losses,
    fewest: int = FEWEST_PEOPLE,
    most: int = MAX_PEOPLE,
) -> pd.DataFrame:
    """Assign the file's samples to groups, and log those that are left out in `losses`.

    Returns the `name`, `population`, `group` and `column` (index in the file) of each person kept, sorted by group and
    then by column.
    """
    if not file.samples:
        raise PymethisError(f"{path} holds no samples. Give a file with genotypes.")
    group_of = {population: group for group, members in groups.items() for population in members}
    if populations is None:
        samples = _numbered_apart(file.samples)
        population_of = dict(zip(samples, _own_populations(file, path, group_of), strict=True))
    else:
        samples, population_of = list(file.samples), read_populations(populations, file.samples, group_of)
    present = Counter(samples)
    for name, (family, *_) in zip(samples, [labels[-1:] or [""] for labels in file.populations], strict=False):
        if name not in population_of and population_of.get(own := name.removeprefix(f"{family}_")) in group_of:
            raise PymethisError(
                f"{path} has several samples called {own}, in different families. In {populations}, give the family "
                f"before each name, or write {name}."
            )
    if unknown := [name for name in exclude if name not in present]:
        raise PymethisError(f"`exclude` names {list_some(unknown)}, not in {path}. Check the spelling.")
    for name, count in present.items():
        if count > 1 and population_of.get(name) in group_of and name not in exclude:
            raise PymethisError(f"{path} has {count} samples called {name}. Give each a name of its own.")

    def reason(name: str) -> str:
        if name not in present:
            return "not in the genotype file"
        if name in exclude:
            return "listed in `exclude`"
        if name not in population_of:
            return "not in the populations file"
        return "" if population_of[name] in group_of else "in a population that the study does not use"

    people = pd.DataFrame({"name": [*samples, *(name for name in population_of if name not in present)]})
    people["population"] = [population_of.get(name, "") for name in people["name"]]
    people["group"] = [group_of.get(population, "") for population in people["population"]]
    people["column"] = people.index
    reasons = people["name"].map(reason)
    for why in reasons[reasons != ""].unique():
        losses.add_people(people[reasons == why], why)
    kept = [people[(people["group"] == group) & (reasons == "")] for group in groups]
    for (group, members), in_group in zip(groups.items(), kept, strict=True):
        if len(in_group) < fewest:
            raise PymethisError(
                f"Too few people in {'+'.join(members)}: {len(in_group)} with genotypes in {path}, of "
                f"{(people['group'] == group).sum()} in {populations or 'it'}. Each group needs at least {fewest}."
            )
    if sum(map(len, kept)) > most:
        raise PymethisError(
            f"The study has {sum(map(len, kept)):,} people, and the limit is {most:,}. "
            f"List fewer in {populations or 'a populations file'}."
        )
    return pd.concat(kept, ignore_index=True)


def _numbered_apart(samples: Sequence[str]) -> list[str]:
    """Add "#number" to blank and repeated names, since GENEPOP files often name everyone after their population."""
    repeats = Counter(samples)
    return [name if name and repeats[name] == 1 else f"{name}#{number}" for number, name in enumerate(samples, 1)]


def _own_populations(file: GenotypeFile, path: Path, wanted: Collection[str]) -> list[str]:
    """Each sample's population according to the genotype file. A `wanted` name may match any of a sample's labels."""
    if not any(file.populations):
        raise PymethisError(f"{path} does not say who is in which population. Give a `populations` file.")
    populations = [labels[0] for labels in file.populations]
    columns = [list(map(key, column)) for column in zip(*file.populations, strict=True)]
    for name in wanted:
        column = next((column for column in columns if key(name) in column), None)
        if column is None:
            known = dict.fromkeys(label for column in zip(*file.populations, strict=True) for label in column if label)
            raise PymethisError(
                f"{path} has no population {name!r}. {suggest(name, known)} Or give a `populations` file."
            )
        rows = [row for row, label in enumerate(column) if label == key(name)]
        if len(owners := sorted({file.populations[row][0] for row in rows})) > 1:
            raise PymethisError(f"In {path}, {name!r} could mean the populations {list_some(owners)}. Use those names.")
        for row in rows:
            if populations[row] in wanted and populations[row] != name:
                raise PymethisError(f"In {path}, {name} and {populations[row]} are one population. Use it once.")
            populations[row] = name
    return populations


def surplus(members: NDArray[np.intp], keep: int, fewest: int, random: np.random.Generator) -> NDArray[np.intp]:
    """The members to drop, at random, so that `keep` are left."""
    if keep < fewest:
        raise PymethisError(f"A subsample needs at least {fewest}, not {keep}.")
    return random.permutation(members)[keep:]


def ancestry_columns(shares: ArrayLike, names: Sequence[str], sources: Sequence[str]) -> pd.DataFrame:
    """Turn (people, sources) autosomal ancestry proportions into columns `ancestry.SOURCE`, indexed by name."""
    return pd.DataFrame(shares, pd.Index(names), [f"ancestry.{source}" for source in sources])
