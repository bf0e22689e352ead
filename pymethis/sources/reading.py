"""Opens a reservoir of any kind."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pymethis.errors import PymethisError, import_extra
from pymethis.files import read_blocks, require_file
from pymethis.messages import list_some, suggest
from pymethis.model.mutation import LONGEST_MOTIF
from pymethis.progress import say
from pymethis.sources.arlequin import ArlequinFile
from pymethis.sources.frequencies import from_frequencies, population_columns
from pymethis.sources.reservoir import Reservoir
from pymethis.sources.trees import from_trees, sampled_populations
from pymethis.tables.formats import load_columns

type Wanted = Mapping[str, str | int] | Sequence[str]

_ARLEQUINS_BRACE = rb"\A[^\0]*?SampleData\s*=\s*\{|\A\s*\{\s*\n"


def read_reservoir(source: Any, *, sources: Wanted, motif: int | None = None) -> Reservoir:
    """Sources to simulate from, in place of the allele frequencies of the observed source samples.

    Args:
        source: An Arlequin file (.arp), as fastsimcoal2 writes it; a tree sequence or its file (.trees); or
            allele frequencies with a column for each population, in a file or a pandas frame.
        sources: Each source's name and its population in the reservoir: a name, or a number from 1. Or just the
            sources' names, if the populations have those names, or are only numbered and are as many.
        motif: The length of the microsatellites' repeat; by default, judged from the alleles.
    """
    if motif is not None and motif not in range(1, LONGEST_MOTIF + 1):
        raise PymethisError(f"A motif is a whole number of bases from 1 to {LONGEST_MOTIF}, not {motif!r}.")
    origin = "The frequency table" if isinstance(source, pd.DataFrame) else "The tree sequence"
    if isinstance(source, str | os.PathLike):
        path = require_file(source, "reservoir")
        origin, suffixes = path.name, {suffix.lower() for suffix in path.suffixes}
        if ".arp" in suffixes or re.search(_ARLEQUINS_BRACE, next(read_blocks(path), (1, b""))[1]):
            return read_arlequin(path, sources, motif)
        source = _load_trees(path) if suffixes & {".trees", ".ts"} else load_columns(path)[0]
    if isinstance(source, pd.DataFrame):
        frame = source.rename(columns=str)
        return from_frequencies(frame, origin, _match(sources, population_columns(frame), origin), motif)
    if not hasattr(source, "variants"):
        raise PymethisError(f"A reservoir is a file, a pandas frame or a tree sequence, not a {type(source).__name__}.")
    numbers = sampled_populations(source)
    matched = _match(sources, list(numbers), origin)
    return from_trees(source, origin, {name: numbers[population] for name, population in matched.items()}, motif)


def read_arlequin(path: Path, sources: Wanted, motif: int | None) -> Reservoir:
    file = ArlequinFile(path)
    samples = {name: file.samples[sample] for name, sample in _match(sources, list(file.samples), path.name).items()}
    if file.has_lengths:
        return Reservoir.of_lengths(path.name, {name: np.array(rows) for name, rows in samples.items()}, motif)
    reservoir = Reservoir.of_snps(path.name, samples, file.loci)
    if (is_snp := file.is_snp).all():
        return reservoir
    if not is_snp.any():
        raise PymethisError(f"{path} has no site with two alleles and none unknown, so it holds no SNPs.")
    say(f"{path.name}: dropped {(~is_snp).sum():,} of {file.loci:,} sites, which lack exactly two known alleles.")
    return reservoir.with_loci(np.flatnonzero(is_snp))


def _load_trees(path: Path) -> Any:
    tskit = import_extra("tskit", f"Reading {path}")
    try:
        return tskit.load(path)
    except (tskit.FileFormatError, EOFError) as error:
        raise PymethisError(f"{path} is not a whole tree sequence ({error}). Save it again with dump().") from None


def _match(wanted: Wanted, populations: Sequence[str], origin: str) -> dict[str, str]:
    """Each source's population, spelled as in the reservoir."""
    known = {str(number): name for number, name in enumerate(populations, 1)}
    known |= {name.casefold(): name for name in populations} | {name: name for name in populations}
    if not isinstance(wanted, Mapping):
        is_named = [name.casefold() in known for name in wanted]
        are_only_numbered = all(re.fullmatch(r"(?i)(sample|pop)?[ _]?\d+", name) for name in populations)
        if not all(is_named) and not (are_only_numbered and len(wanted) == len(populations)):
            raise PymethisError(
                f"{origin} has the populations {list_some(populations, 10)}. Say which stands for each source, as in "
                f'sources = {{ {wanted[0]} = "{next(iter(populations), "")}", ... }}.'
            )
        wanted = dict(zip(wanted, wanted if all(is_named) else populations, strict=True))
    matched = {}
    for source, population in wanted.items():
        if (name := known.get(str(population), known.get(str(population).casefold()))) is None:
            raise PymethisError(f"{origin} has no population {population!r}. {suggest(str(population), populations)}")
        matched[source] = name
    if not 2 <= len(set(matched.values())) == len(matched):
        raise PymethisError(f"{origin} needs two sources or more, each with a population of its own.")
    return matched
