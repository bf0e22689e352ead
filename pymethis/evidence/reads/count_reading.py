"""Reads a genotype file once, for the allele counts that date pulses and, in a study, the genotypes to simulate."""

import dataclasses
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, Literal

from pymethis.errors import PymethisError, warn
from pymethis.evidence.cohort import Cohort
from pymethis.evidence.genotypes.dataset import Dataset
from pymethis.evidence.genotypes.reading import GenotypeReader
from pymethis.evidence.genotypes.screening import KINSHIP_CHECK, MAX_KINSHIP, MAX_MISSING, check_limits, screen
from pymethis.evidence.people import Populations
from pymethis.evidence.reads.allele_counts import AlleleCounts
from pymethis.evidence.reads.count_collector import CountCollector, CountOptions
from pymethis.evidence.reads.site_selection import MAX_R2, MIN_DIFFERENCE
from pymethis.evidence.study_keys import DatingSettings, Kind, Request
from pymethis.io.chromosomes import SexChromosome
from pymethis.io.files import Files, PathLike
from pymethis.io.genetic_map import GeneticMap

NEEDS_DISTANCES = "Dates rest on genetic distances. Give either a genetic map or a uniform rate."
# How to open a file whose genotypes are wanted only to screen its people.
SKETCH: dict[str, Any] = {"max_loci": 30_000, "fewest": 1, "is_sketch": True}
_UNSCREENED = (
    "People were not screened for relatives or missing calls, since too few have diploid calls to compare with."
)

_READ_PER_KEPT = 5  # loci are thinned while they are read, with room left for pruning
_OF_READER = (
    *("populations", "admixed", "sources", "exclude", "rate", "source_drift", "sexes"),
    *("autosomes", "sex_chromosome", "sex_system", "markers", "motif", "label_columns"),
)
_LIMITS = ("max_r2", "max_kinship", "max_missing")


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
    max_kinship: float = MAX_KINSHIP,
    max_missing: float = MAX_MISSING,
    source_drift: float | None = None,
    exclude: Collection[str] = (),
    autosomes: int | None = None,
    sex_chromosome: SexChromosome | None = None,
) -> AlleleCounts:
    """Read the autosomal SNPs that tell the sources apart, prune them within each source, and screen the people.

    Args:
        genotypes: A VCF or BCF file, or a PLINK fileset.
        populations, admixed, sources, exclude, autosomes, sex_chromosome: As in `read_genotypes`.
        genetic_map: A map, or its file or files.
        rate: Instead, uniform Morgans for each base, such as 1e-8.
        field: Whether the admixed samples' genotypes or their reads are used; by default, the reads of each
            sample that has them.
        ploidy: That of the admixed samples, or an Ancestry_HMM sample file, which can give inbred stretches too.
            By default, that of their genotypes.
        error: The probability that an allele is read or called as the other.
        exact_panels: Take the sources' frequencies as known, and not as estimates.
        min_difference: The least difference in frequency between two sources.
        max_r2: The highest squared correlation between nearby sites in any source; 1 turns pruning off.
        max_kinship, max_missing: As in `screen`. Those whom screening drops are left out of the panels and the fit,
            but admixed samples still get their local ancestry.
        source_drift: The largest Fst between a true source and its panel. By default the fit finds the drift.

    Example:
        >>> pm.read_allele_counts("acb/genotypes.bed", rate=1.2e-8, **groups).sources
        ('Afr', 'Eur')
    """
    options = CountOptions(field, ploidy, error, exact_panels, min_difference, max_r2)
    if (genetic_map is None) == (rate is None):
        raise PymethisError(NEEDS_DISTANCES)
    reader = GenotypeReader(
        genotypes,
        admixed,
        sources,
        populations,
        source_drift,
        exclude,
        genetic_map,
        rate,
        autosomes=autosomes,
        sex_chromosome=sex_chromosome,
        **SKETCH,
    )
    return read_counts(reader, options, {"max_kinship": max_kinship, "max_missing": max_missing})


def read_counts(reader: GenotypeReader, options: CountOptions, limits: Mapping[str, float]) -> AlleleCounts:
    """The allele counts alone. People are screened with the `limits` of `screen`, if their calls allow that."""
    limits = {**limits, "max_r2": 1}
    check_limits(limits)
    collector = scan_with_counts(reader, options, is_required=True)
    try:
        screened = screen(reader.dataset(), **limits)
        checks = tuple(check for check in screened.checks if check.startswith(KINSHIP_CHECK))
    except PymethisError:
        screened, checks = None, (_UNSCREENED,)
    data = replace(collector.counts(screened), checks=checks)
    warn(*data.cautions())
    return data


def scan_with_counts(reader: GenotypeReader, options: CountOptions, *, is_required: bool) -> CountCollector:
    """Go through the file once, for both its dataset and its allele counts."""
    if obstacle := obstacle_to_dating(reader):
        raise PymethisError(obstacle)
    if not (0 <= options.min_difference <= 1 and 0 <= options.max_r2 <= 1) or options.field not in (None, "GT", "AD"):
        raise PymethisError("min_difference and max_r2 must be from 0 to 1, and field must be GT or AD.")
    if options.field == "AD" and not reader.file.has_depths:
        raise PymethisError(f"{reader.path} declares no read counts (AD). Use its genotypes.")
    collector = reader.scan(lambda: CountCollector(reader, options, is_required=is_required))
    assert collector is not None
    return collector


def obstacle_to_dating(reader: GenotypeReader) -> str:
    """Why this file and these settings cannot date pulses, if that is plain before it is read."""
    if reader.kind_of_markers != "snps" or not reader.file.is_in_site_order:
        return "Dating needs SNPs in order along chromosomes. Give a VCF, BCF, .bed or .pgen file."
    return "" if reader.map or reader.rate else NEEDS_DISTANCES


def _open(file: str, request: Request, **changes: Any) -> GenotypeReader:
    arguments: dict[str, Any] = request.shared_keys(*_OF_READER) | {
        "genetic_map": request.genetic_map,
        "seed": request.seed,
    }
    arguments |= {"max_loci": _READ_PER_KEPT * request.data.max_loci}
    arguments |= {"linked": request.data.linked and not request.like_methis}
    return GenotypeReader(request.locate(file), **{**arguments, **changes})


def _count_options(request: Request) -> CountOptions:
    names = {field.name for field in dataclasses.fields(CountOptions)}
    given = (request.dating or DatingSettings()).model_dump(include=names, exclude_none=True)
    if isinstance(given.get("ploidy"), str):
        given["ploidy"] = request.locate(given["ploidy"])
    return CountOptions(**given)


def _read(file: str, request: Request) -> Cohort:
    reader, limits = _open(file, request), request.shared_keys(*_LIMITS)
    obstacle = obstacle_to_dating(reader) if request.dating else ""
    if obstacle or not request.dating:
        reader.scan()
        return Cohort((screen(reader.dataset(), **limits),), why_undated=obstacle)
    collector = scan_with_counts(reader, _count_options(request), is_required=False)
    screened = screen(reader.dataset(), **limits)
    try:
        return Cohort((screened,), collector.counts(screened))
    except PymethisError as fault:
        return Cohort((screened,), why_undated=str(fault))


def read_for_dating(file: str, request: Request, *, is_sketch: bool) -> Cohort:
    """Only the allele counts. Unless it `is_sketch`, people are screened on the very loci that `run` uses."""
    reader = _open(file, request, **SKETCH if is_sketch else {"fewest": 1})
    return Cohort((), read_counts(reader, _count_options(request), request.shared_keys(*_LIMITS)))


GENOTYPES = Kind(Dataset.key, str, _read)
