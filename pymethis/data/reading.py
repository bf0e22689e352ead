"""From a genotype file and a populations file to a dataset."""

import warnings
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.data import plink
from pymethis.data.calls import GenotypeFile
from pymethis.data.dataset import FEWEST_LOCI, FEWEST_PEOPLE, Dataset
from pymethis.data.populations import read_populations
from pymethis.data.sample import Sample
from pymethis.data.sites import MISSING_CALLS, read_sites
from pymethis.errors import PymethisError, PymethisWarning
from pymethis.files import PathLike, require_file
from pymethis.validation import list_some

MAX_PEOPLE = 5_000

Populations = str | Sequence[str]
Groups = dict[str, tuple[str, ...]]


def read_genotypes(
    genotypes: PathLike,
    *,
    populations: PathLike,
    admixed: Populations,
    sources: Mapping[str, Populations] | Sequence[str],
    exclude: Collection[str] = (),
    autosomes: int | None = None,
) -> Dataset:
    """Read the autosomal, biallelic SNPs that are called in everyone. Printing the result tells what was dropped.

    Args:
        genotypes: A VCF or BCF file, or a PLINK fileset by its .bed file or its prefix.
        populations: A text file with each sample's name and population.
        admixed: The admixed population, or several to pool.
        sources: For each source, in order, its name and the population or populations that stand for it;
            or just a list of populations.
        exclude: Samples to leave out.
        autosomes: The species' number of autosomes; chromosomes numbered higher are dropped. By default
            23 to 26 are dropped, as PLINK's codes for X, Y and MT, unless there are higher numbers.
    """
    groups = _groups(admixed, sources)
    populations = require_file(populations, "populations file")
    path, file = _open(genotypes)
    people = _place_people(file.samples, path, populations, groups, _as_tuple(exclude))
    kept = people[people["reason"] == ""]
    sites, dosages, missing = read_sites(file, path, kept["column"].astype(int).tolist(), autosomes)
    _check_sites(path, sites, dosages, pd.Series(missing, kept["name"]))
    sizes = tuple(int((kept["group"] == group).sum()) for group in groups)
    return Dataset(Sample.from_dosages(dosages, sizes), groups, people.drop(columns="column"), sites, path.name)


def _as_tuple(names: str | Collection[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _groups(admixed: Populations, sources: Mapping[str, Populations] | Sequence[str]) -> Groups:
    named = sources.items() if isinstance(sources, Mapping) else [(name, name) for name in _as_tuple(sources)]
    pairs = [(name, _as_tuple(members)) for name, members in named]
    if len(pairs) < 2:
        raise PymethisError(f"An admixed population needs two sources, not {len(pairs)}. Add one to `sources`.")
    pairs.append(("+".join(_as_tuple(admixed)), _as_tuple(admixed)))
    for names in ([name for name, _ in pairs], [member for _, members in pairs for member in members]):
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise PymethisError(f"{repeated[0]} is named twice in `admixed` and `sources`. Give each its own.")
    return dict(pairs)


def _open(genotypes: PathLike) -> tuple[Path, GenotypeFile]:
    path = Path(genotypes).expanduser()
    if path.suffix in plink.SUFFIXES:
        return path, plink.PlinkFile(path.with_suffix(""))
    if not path.is_file() and Path(f"{path}.bed").exists():
        return path, plink.PlinkFile(path)
    if path.suffix in (".ped", ".map", ".pgen"):
        raise PymethisError(f"{path} is not a PLINK 1 binary fileset. Convert it with `plink --make-bed`.")
    from pymethis.data.vcf import VcfFile

    path = require_file(path, "genotype file")
    return path, VcfFile(path)


def _place_people(
    samples: Sequence[str], path: Path, populations: Path, groups: Groups, exclude: Collection[str]
) -> pd.DataFrame:
    """Everyone in either file; those kept come first, by group and then in the genotype file's order."""
    if not samples:
        raise PymethisError(f"{path} holds no samples. Give a file with genotypes.")
    group_of = {population: group for group, members in groups.items() for population in members}
    population_of = read_populations(populations, samples, group_of)
    column_of = {name: column for column, name in enumerate(samples)}
    if unknown := [name for name in exclude if name not in column_of]:
        raise PymethisError(f"`exclude` names {list_some(unknown)}, not in {path}. Check the spelling.")
    for name, count in Counter(samples).items():
        if count > 1 and population_of.get(name) in group_of and name not in exclude:
            raise PymethisError(f"{path} has {count} samples called {name}. Give each a name of its own.")

    def reason(name: str) -> str:
        if name not in column_of:
            return "not in the genotype file"
        if name in exclude:
            return "listed in `exclude`"
        if name not in population_of:
            return "not in the populations file"
        return "" if population_of[name] in group_of else "in a population that the study does not use"

    people = pd.DataFrame({"name": [*samples, *(name for name in population_of if name not in column_of)]})
    people["population"] = [population_of.get(name, "") for name in people["name"]]
    people["group"] = [group_of.get(population, "") for population in people["population"]]
    people["reason"] = [reason(name) for name in people["name"]]
    people["column"] = people.index
    kept = [people[(people["group"] == group) & (people["reason"] == "")] for group in groups]
    for (group, members), in_group in zip(groups.items(), kept, strict=True):
        if len(in_group) < FEWEST_PEOPLE:
            raise PymethisError(
                f"Too few people in {'+'.join(members)}: {len(in_group)} with genotypes in {path}, of "
                f"{(people['group'] == group).sum()} in {populations}. At least {FEWEST_PEOPLE} are needed."
            )
    if sum(map(len, kept)) > MAX_PEOPLE:
        raise PymethisError(
            f"The study has {sum(map(len, kept)):,} people, and the limit is {MAX_PEOPLE:,}. "
            f"List fewer in {populations}."
        )
    return pd.concat([*kept, people[people["reason"] != ""]], ignore_index=True)


def _check_sites(path: Path, sites: pd.DataFrame, dosages: NDArray[np.int8], missing: pd.Series) -> None:
    loci, incomplete = dosages.shape[1], int((sites["reason"] == MISSING_CALLS).sum())
    worst = ", ".join(f"{name} ({count:,})" for name, count in missing[missing > 0].nlargest(5).items())
    advice = f" Most genotypes are missing in {worst}; `exclude` such people, or impute." if worst else ""
    if loci < FEWEST_LOCI:
        reasons = sites.loc[sites["reason"] != "", "reason"].value_counts()
        dropped = "; ".join(f"{count:,} {reason}" for reason, count in reasons.items()) or "none"
        raise PymethisError(f"{path} has {loci} usable SNPs, too few (dropped: {dropped}).{advice}")
    if (dosages == dosages[0]).all():
        raise PymethisError(f"{path}: everyone in the study has the same genotypes. Check the file.")
    if incomplete > loci:
        warnings.warn(
            f"{path}: {incomplete:,} of {incomplete + loci:,} SNPs were dropped for a missing genotype.{advice}",
            PymethisWarning,
            stacklevel=3,
        )
