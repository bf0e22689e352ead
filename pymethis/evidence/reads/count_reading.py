"""From a genotype file, a populations file and a genetic map to the model's data."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import compress, groupby
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pymethis.errors import PymethisError, list_some, warn
from pymethis.evidence.genotypes.sites import ON_SCAFFOLD, judge_plain_snps
from pymethis.evidence.losses import Losses
from pymethis.evidence.people import Populations, as_names, name_groups, place_people
from pymethis.evidence.reads.allele_counts import AlleleCounts
from pymethis.evidence.reads.panels import read_ploidy_path, read_samples
from pymethis.evidence.reads.site_selection import (
    MAX_R2,
    MIN_DIFFERENCE,
    ROUNDING,
    Divergence,
    differences,
    unlinked_sites,
)
from pymethis.io.chromosomes import Karyotype, SexChromosome, is_scaffold
from pymethis.io.files import Files, PathLike, require_file
from pymethis.io.formats.calls import READ_COUNTS, GenotypeFile
from pymethis.io.formats.genotype_files import open_genotypes
from pymethis.io.genetic_map import GeneticMap, open_map
from pymethis.progress import count_slowly

_FEWEST_PANEL_ALLELES = 10


class _Sites(NamedTuple):
    """By site, person and allele: the sources' `copies`, and the samples' `genotypes` and `reads`.

    `reads` are MISSING where a sample has no count of them, and have no samples if they are not wanted.
    """

    positions: NDArray[np.int64]
    panels: NDArray[np.float64]
    copies: NDArray[np.uint16]
    genotypes: NDArray[np.uint16]
    reads: NDArray[np.int16]

    def take(self, rows: NDArray[Any]) -> _Sites:
        return _Sites(*(array[rows] for array in self))

    @classmethod
    def join(cls, parts: Sequence[_Sites]) -> _Sites:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def read_allele_counts(
    genotypes: PathLike,
    *,
    populations: PathLike | None = None,
    admixed: Populations,
    sources: Mapping[str, Populations] | Populations,
    genetic_map: GeneticMap | Files | None = None,
    rate: float | None = None,
    field: Literal["GT", "AD"] | None = None,
    ploidy: int | PathLike | None = None,
    error: float = 0.01,
    exact_panels: bool = False,
    min_difference: float = MIN_DIFFERENCE,
    max_r2: float = MAX_R2,
    exclude: Collection[str] = (),
    autosomes: int | None = None,
    sex_chromosome: SexChromosome | None = None,
) -> AlleleCounts:
    """Read the autosomal SNPs that tell the sources apart, and prune them within each source. Phase is ignored.

    Args:
        genotypes: A VCF or BCF file, or a PLINK fileset.
        populations: As in `read_genotypes`, and so are `admixed`, `sources`, `exclude`, `autosomes` and
            `sex_chromosome`.
        genetic_map: A map, or its file or files.
        rate: Instead, uniform Morgans for each base, such as 1e-8.
        field: Whether the admixed samples' genotypes or their reads are used; by default, the reads of each
            sample that has them.
        ploidy: That of the admixed samples, or an Ancestry_HMM sample file, which can give inbred stretches too.
            By default, that of their genotypes.
        error: The chance that an allele is seen as the other.
        exact_panels: Take the sources' frequencies as known, and not as estimates.
        min_difference: The least difference in frequency between two sources.
        max_r2: The highest squared correlation between nearby sites in any source; 1 turns pruning off.
    """
    if (genetic_map is None) == (rate is None):
        raise PymethisError("Dates rest on genetic distances. Give either a genetic map or a uniform rate.")
    if not (0 <= min_difference <= 1 and 0 <= max_r2 <= 1) or field not in (None, "GT", "AD"):
        raise PymethisError("min_difference and max_r2 must be from 0 to 1, and field must be GT or AD.")
    chart = open_map(genetic_map, rate)
    groups, (path, file) = name_groups(admixed, sources), open_genotypes(genotypes)
    if field == "AD" and not file.has_depths:
        raise PymethisError(f"{path} declares no read counts (AD). Use its genotypes.")
    listing = None if populations is None else require_file(populations, "populations file")
    people = place_people(file, path, listing, groups, as_names(exclude), Losses(), fewest=1)
    *sizes, samples = (int((people["group"] == group).sum()) for group in groups)
    names, use_reads = tuple(people["name"][-samples:]), file.has_depths and field != "GT"

    karyotype = Karyotype(autosomes, sex_chromosome)
    karyotype.learn(file.declared_chromosomes)

    def read() -> tuple[dict[str, tuple[_Sites, NDArray[np.float64]]], Counter[str], Divergence]:
        kept, dropped, divergence = {}, Counter[str](), Divergence(len(sizes))
        informative = _informative(
            file, path, people["column"].tolist(), sizes, karyotype, use_reads, min_difference, divergence, dropped
        )
        for chromosome, parts in groupby(informative, key=lambda part: part[0]):
            if chromosome in kept:
                raise PymethisError(f"{path}: chromosome {chromosome} comes again. Sort it, as by `bcftools sort`.")
            sites = _Sites.join([part for _, part in parts])
            places = (
                100 * (rate or 0) * sites.positions.astype(float)
                if chart is None
                else chart.centimorgans(chromosome, sites.positions)
            )
            kept[chromosome] = _pruned(sites, places, np.array(sizes), max_r2, dropped)
        return kept, dropped, divergence

    kept, dropped, divergence = karyotype.read_through(read, path)
    on_scaffolds = {name: len(places) for name, (_, places) in kept.items() if is_scaffold(name)}
    if 2 * sum(on_scaffolds.values()) < sum(len(places) for _, places in kept.values()):
        dropped[ON_SCAFFOLD] = sum(len(kept.pop(name)[1]) for name in on_scaffolds)
    if chart is not None:
        chart.require_names_for(kept, path)
    kept = {name: pair for name, pair in kept.items() if len(pair[1])}
    if sum(len(places) for _, places in kept.values()) < 2:
        reasons = "; ".join(f"{count:,} {why}" for why, count in dropped.items() if count)
        raise PymethisError(f"{path} has too few usable sites (dropped: {reasons or 'none'}).")

    sites, edges = (
        _Sites.join([part for part, _ in kept.values()]),
        np.cumsum([0, *(len(cm) for _, cm in kept.values())]),
    )
    chromosomes = {name: range(*edges[number : number + 2]) for number, name in enumerate(kept)}
    called = sites.genotypes[:, :, 0] + sites.genotypes[:, :, 1]
    counts, are_genotypes = _reads_or_genotypes(sites, called, names, field, path)
    ploidies, files = _ploidies(ploidy, names, called.max(axis=0), are_genotypes, path)
    data = AlleleCounts(
        path.name,
        tuple(groups)[:-1],
        names,
        chromosomes,
        sites.positions,
        np.concatenate([np.diff(places, prepend=-np.inf) for _, places in kept.values()]) / 100,
        sites.panels,
        counts,
        ploidies,
        np.full((1, 2), float(error)),
        are_genotypes,
        exact_panels,
        divergence.by_source(),
        {names.index(name): read_ploidy_path(own, chromosomes, sites.positions) for name, own in files.items()},
        {why: count for why, count in dropped.items() if count},
    )
    warn(*data.cautions())
    return data


def _informative(
    file: GenotypeFile,
    path: Path,
    columns: list[int],
    sizes: list[int],
    karyotype: Karyotype,
    use_reads: bool,
    least: float,
    divergence: Divergence,
    dropped: Counter[str],
) -> Iterator[tuple[str, _Sites]]:
    """The sites that could serve, a stretch of one chromosome at a time."""
    advance, first_sample = count_slowly(f"Reading {path.name}", "sites"), sum(sizes)
    for sites, copies, depths in file.count_blocks(columns, READ_COUNTS if use_reads else ()):
        advance(len(sites))
        panels = np.add.reduceat(copies[:, :first_sample], np.cumsum([0, *sizes[:-1]]), axis=1, dtype=float)
        verdicts, fewest = judge_plain_snps(sites, karyotype), np.minimum(sizes, _FEWEST_PANEL_ALLELES)
        verdicts.blame((panels.sum(axis=2) < fewest).any(axis=1), "too few alleles are called in a source")
        divergence.add(panels[verdicts.is_usable])
        verdicts.blame(differences(panels) < least - ROUNDING, "too alike in the sources (`min_difference`)")
        dropped.update({reason: int(is_dropped.sum()) for reason, is_dropped in verdicts.dropped.items()})
        reads = np.empty((len(sites), 0, 2), np.int16) if depths is None else depths[:, first_sample:]
        block = _Sites(sites["position"].to_numpy(), panels, copies[:, :first_sample], copies[:, first_sample:], reads)
        (numbers, names), usable = sites["chromosome"].factorize(), np.flatnonzero(verdicts.is_usable)
        for rows in np.split(usable, 1 + np.flatnonzero(np.diff(numbers[usable]))) if len(usable) else ():
            yield names[numbers[rows[0]]], block.take(rows)


def _pruned(
    sites: _Sites, places: NDArray[np.float64], sizes: NDArray[np.int64], r2: float, dropped: Counter[str]
) -> tuple[_Sites, NDArray[np.float64]]:
    _, rows, repeats = np.unique(sites.positions, return_index=True, return_counts=True)
    dropped["at the position of another"] += int(repeats[repeats > 1].sum())
    rows = rows[repeats == 1]
    dropped["outside the genetic map"] += int(np.isnan(places[rows]).sum())
    rows = rows[~np.isnan(places[rows])]
    if len(rows):
        first, second = (sites.copies[rows, :, allele].astype(np.float32) for allele in range(2))
        with np.errstate(invalid="ignore"):
            first /= first + second
        is_unlinked = unlinked_sites(first, sizes, places[rows], differences(sites.panels[rows]), r2)
        dropped["linked to a better site within a source (`max_r2`)"] += int((~is_unlinked).sum())
        rows = rows[is_unlinked]
    return sites.take(rows), places[rows]


def _reads_or_genotypes(
    sites: _Sites, called: NDArray[np.uint16], names: Sequence[str], field: str | None, path: Path
) -> tuple[NDArray[np.uint16], NDArray[np.bool_]]:
    """Each sample's counts, and whether they are genotypes. A merged file has no reads of those typed on a chip."""
    counts, are_genotypes = sites.genotypes, np.ones(len(names), bool)
    if sites.reads.size:
        is_counted, reads = sites.reads[:, :, 0] >= 0, sites.reads.clip(0).view(np.uint16)
        are_genotypes = ~reads.any(axis=0).any(axis=1) | (
            is_counted.sum(axis=0) < ((called > 0) & ~is_counted).sum(axis=0)
        )
        counts = reads
        counts[:, are_genotypes] = sites.genotypes[:, are_genotypes]
    if field == "AD" and are_genotypes.any():
        raise PymethisError(
            f"{path} has no reads of both alleles (AD) for {list_some(compress(names, are_genotypes))}. Leave `field` "
            "out, so that their genotypes are used, or `exclude` them."
        )
    if (is_blank := are_genotypes & ~called.any(axis=0)).any():
        raise PymethisError(f"{path} has no genotype of {list_some(compress(names, is_blank))}. `exclude` them.")
    return counts, are_genotypes


def _ploidies(
    given: int | PathLike | None,
    names: Sequence[str],
    called: NDArray[np.uint16],
    are_genotypes: NDArray[np.bool_],
    path: Path,
) -> tuple[NDArray[np.int64], dict[str, Path]]:
    if given is None:
        if unknown := [name for name, alleles in zip(names, called, strict=True) if not alleles]:
            raise PymethisError(
                f"{path} has no genotype of {list_some(unknown)}. Give their `ploidy`, or `exclude` them."
            )
        return called.astype(np.int64), {}
    listed, files = (
        (dict.fromkeys(names, given), {})
        if isinstance(given, int)
        else read_samples(require_file(given, "sample file"))
    )
    if unknown := [name for name in names if name not in listed]:
        raise PymethisError(f"{given} does not give the ploidy of {list_some(unknown)}. Add them.")
    ploidies = np.array([listed[name] for name in names])
    if (are_genotypes & (called > np.maximum(ploidies, 2))).any():
        raise PymethisError(f"{path} has genotypes with more alleles than the ploidy given. Leave `ploidy` out.")
    return ploidies, {name: file for name, file in files.items() if name in names}
