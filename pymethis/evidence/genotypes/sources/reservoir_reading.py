"""Reads a reservoir from an Arlequin file, a tree sequence or a table of allele frequencies."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pymethis.errors import PymethisError, import_extra, list_some, suggest
from pymethis.evidence.genotypes.sources.arlequin import ArlequinFile
from pymethis.evidence.genotypes.sources.reservoir import Reservoir
from pymethis.io.files import read_blocks, require_file
from pymethis.model.mutation import LONGEST_ALLELE, LONGEST_MOTIF
from pymethis.progress import say
from pymethis.tables.columns import as_numbers, holds_numbers, load_columns

type Wanted = Mapping[str, str | int] | Sequence[str]

_ARLEQUINS_BRACE = rb"\A[^\0]*?SampleData\s*=\s*\{|\A\s*\{\s*\n"

_SITES_AT_ONCE = 1024

_LOCUS_HEADINGS = ("locus", "snp", "id", "marker", "rsid", "rs", "variant")
_PLACE_HEADINGS = ("chr", "#chr", "chrom", "#chrom", "chromosome", "pos", "position", "bp", "cm")
_ALLELE_HEADING = "allele"
_SUM_TOLERANCE = 0.02  # room for rounding to two decimals


def read_reservoir(source: Any, *, sources: Wanted, motif: int | None = None) -> Reservoir:
    """Read sources to simulate from, in place of the allele frequencies of the observed source samples.

    Args:
        source: An Arlequin file (.arp), as fastsimcoal2 writes it; a tree sequence or its file (.trees); or allele
            frequencies with a column for each population, in a file or a pandas frame.
        sources: A mapping from each source's name to its population in the reservoir, given by name or by number from
            1. A list of the sources' names is enough if the populations have those names, or if they are merely
            numbered and there is one for each source.
        motif: The microsatellites' repeat length in bases; by default, inferred from the alleles.

    Example:
        >>> import pandas as pd
        >>> frequencies = pd.DataFrame({"YRI": [0.9, 0.2, 0.6], "GBR": [0.1, 0.7, 0.5]})
        >>> pm.read_reservoir(frequencies, sources={"Afr": "YRI", "Eur": "GBR"})
        The frequency table: 3 loci (snps) in Afr, Eur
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


def sampled_populations(trees: Any) -> dict[str, int]:
    """The name and id of each population of a tree sequence that has samples."""
    names = {p.id: p.metadata.get("name") if isinstance(p.metadata, dict) else None for p in trees.populations()}
    return {name or str(number): number for number, name in names.items() if len(trees.samples(number))}


def from_trees(trees: Any, origin: str, populations: Mapping[str, int], motif: int | None) -> Reservoir:
    """Finite sources from a tree sequence: its biallelic sites, or microsatellites if its alleles are repeat counts."""
    nodes = [trees.samples(number) for number in populations.values()]
    ends = np.cumsum(list(map(len, nodes)))[:-1]
    if not trees.num_sites:
        raise PymethisError(f"{origin} has no mutations. Add them with msprime.sim_mutations.")
    variants = trees.variants(samples=np.concatenate(nodes), copy=False)
    states = {site.ancestral_state for site in islice(trees.sites(), _SITES_AT_ONCE)}
    if all(map(str.isdecimal, states)) and not states <= {"0", "1"}:
        unit = motif or 1
        repeats = [np.array(v.alleles, np.int16)[v.genotypes] for v in variants if not v.has_missing_data]
        return Reservoir.of_lengths(
            origin, dict(zip(populations, np.split(unit * np.array(repeats).T, ends), strict=True)), unit
        )

    def is_snp(genotypes: Any) -> bool:
        return genotypes.min() >= 0 and np.count_nonzero(np.bincount(genotypes)) == 2

    alleles = (v.genotypes == v.genotypes.max() for v in variants if is_snp(v.genotypes))
    blocks, loci = [], 0
    while block := list(islice(alleles, _SITES_AT_ONCE)):
        blocks.append(np.packbits(block, axis=0, bitorder="little").T)
        loci += len(block)
    if not loci:
        raise PymethisError(f"{origin} has no site with two alleles in these populations. Add mutations.")
    packed = np.split(np.hstack(blocks), ends)
    return Reservoir.of_snps(origin, {name: list(rows) for name, rows in zip(populations, packed, strict=True)}, loci)


def population_columns(frame: pd.DataFrame) -> list[str]:
    return [
        name
        for name in frame
        if name.lower() not in (*_LOCUS_HEADINGS, *_PLACE_HEADINGS, _ALLELE_HEADING) and holds_numbers(frame[name])
    ]


def from_frequencies(frame: pd.DataFrame, origin: str, columns: Mapping[str, str], motif: int | None) -> Reservoir:
    """Infinite sources from a table of allele frequencies, in which `columns` names each source's column.

    The table has a row for each SNP or, if it has a numeric column `allele`, for each allele of each microsatellite.
    """
    headings = {name.lower(): name for name in frame}
    locus = next((frame[headings[name]].astype(str) for name in _LOCUS_HEADINGS if name in headings), None)
    shares = as_numbers(frame[list(columns.values())], origin)
    place = f"{origin}, {frame.index.name or 'row'}"
    is_long = _ALLELE_HEADING in headings and holds_numbers(frame[headings[_ALLELE_HEADING]])
    if (
        wrong := ~(shares.fillna(0) if is_long else shares).apply(lambda column: column.between(0, 1)).all(axis=1)
    ).any():
        raise PymethisError(f"{place} {wrong.idxmax()}: a frequency is missing or outside 0 to 1. Mend it.")
    if not is_long:
        if locus is not None and locus.duplicated().any():
            raise PymethisError(
                f"{place} {locus.duplicated().idxmax()}: this locus is listed twice. Give a SNP one row."
            )
        names = None if locus is None else pd.Index(locus)
        return Reservoir(origin, tuple(columns), len(frame), shares.to_numpy().T.copy(), locus_names=names)

    if locus is None:
        raise PymethisError(f"{origin} has a column `allele` but none called `locus`. Add it.")
    lengths = as_numbers(frame[[headings[_ALLELE_HEADING]]], origin).iloc[:, 0]
    if (wrong := ~lengths.between(1, LONGEST_ALLELE) | (lengths % 1 > 0)).any():
        raise PymethisError(f"{place} {wrong.idxmax()}: an allele must be a length in whole bases. Mend it.")
    totals = shares.groupby(locus).transform("sum")
    if (wrong := ((totals - 1).abs() > _SUM_TOLERANCE).any(axis=1)).any():
        raise PymethisError(
            f"{place} {wrong.idxmax()}: the frequencies of {locus[wrong].iloc[0]} do not sum to 1. Mend them."
        )
    loci, names = pd.factorize(locus)
    motifs = None if motif is None else np.full(len(names), motif)
    frequencies = (shares / totals).fillna(0).to_numpy().T
    return replace(
        Reservoir.of_alleles(origin, tuple(columns), loci, lengths.to_numpy(), frequencies, motifs), locus_names=names
    )
