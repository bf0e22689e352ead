"""Reads a genotype file once, for the allele counts that date pulses and, in a study, the genotypes to simulate."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any, Literal

from pymethis.errors import PymethisError, warn
from pymethis.evidence.cohort import Cohort
from pymethis.evidence.genotypes.dataset import Dataset
from pymethis.evidence.genotypes.genome import Morgans
from pymethis.evidence.genotypes.reading import GenotypeReader
from pymethis.evidence.genotypes.screening import screen_loci
from pymethis.evidence.inspection.judging import MAX_KINSHIP, MAX_MISSING, Rules
from pymethis.evidence.people import Populations
from pymethis.evidence.reads.allele_counts import AlleleCounts
from pymethis.evidence.reads.count_collector import CountCollector, CountOptions
from pymethis.evidence.reads.site_selection import MAX_R2, MIN_DIFFERENCE
from pymethis.evidence.study_keys import DatingSettings, Kind, Request
from pymethis.io.chromosomes import SexChromosome
from pymethis.io.files import Files, PathLike, require_file
from pymethis.io.genetic_map import GeneticMap

_NEEDS_DISTANCES = (
    "Dates rest on genetic distances. Give a genetic map or a uniform rate; or add [dating] for a rough date."
)
_NEEDS_ORDER = "Dating needs SNPs in order along chromosomes. Give a VCF, BCF, Beagle, .bed, .pgen or .geno file."
_READ_PER_KEPT = 5  # loci are thinned while they are read, with room left for pruning
_OF_READER = (
    *("populations", "admixed", "sources", "exclude", "rate", "morgans", "selfing", "source_drift", "sexes"),
    *("autosomes", "sex_chromosome", "sex_system", "markers", "motif", "label_columns"),
)


def read_allele_counts(
    genotypes: PathLike,
    *,
    populations: PathLike | None = None,
    admixed: Populations,
    sources: Mapping[str, Populations] | Populations,
    genetic_map: GeneticMap | Files | None = None,
    rate: float | None = None,
    morgans: Morgans | None = None,
    selfing: float | None = None,
    field: Literal["GT", "AD"] | None = None,
    ploidy: int | PathLike | None = None,
    error: float | None = None,
    exact_panels: bool = False,
    min_difference: float = MIN_DIFFERENCE,
    max_r2: float = MAX_R2,
    max_kinship: float = MAX_KINSHIP,
    max_missing: float = MAX_MISSING,
    keep_outliers: bool = False,
    source_drift: float | None = None,
    exclude: Collection[str] = (),
    autosomes: int | None = None,
    sex_chromosome: SexChromosome | None = None,
) -> AlleleCounts:
    """Read the autosomal SNPs that tell the sources apart, prune them within each source, and screen the people.

    Args:
        genotypes: A VCF, BCF or Beagle file, or a PLINK or EIGENSTRAT fileset.
        populations, admixed, sources, morgans, selfing, exclude, autosomes, sex_chromosome: As in `read_genotypes`.
        genetic_map: A map, or its file or files.
        rate: Instead, uniform Morgans for each base, such as 1e-8. With no map, rate or `morgans`, dates are known
            only within a factor of ten.
        field: Whether the samples' genotypes or their reads are used; by default, the reads of each
            sample that has them.
        ploidy: That of the admixed samples, or an Ancestry_HMM sample file, which can give inbred stretches too.
            By default, what their genotypes and reads show.
        error: The probability that an allele is read or called as the other. By default it is fitted.
        exact_panels: Take the sources' frequencies as known, and not as estimates.
        min_difference: The least difference in frequency between two sources.
        max_r2: The highest squared correlation between nearby sites in any source; 1 turns pruning off.
        max_kinship, max_missing, keep_outliers: As in `screen`. Those whom it drops are left out of the panels and the
            fit, but admixed samples still get their local ancestry.
        source_drift: The largest Fst between a true source and its panel. By default the fit finds the drift.

    Example:
        >>> pm.read_allele_counts("acb/genotypes.bed", rate=1.2e-8, **groups).sources
        ('Afr', 'Eur')
    """
    options = CountOptions(field, ploidy, error, exact_panels, min_difference, max_r2)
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
        fewest=1,
        morgans=morgans,
        selfing=selfing,
        use_reads=field != "GT",
    )
    rules = Rules(max_kinship, max_missing, keep_outliers, selfing)
    collector = scan_with_counts(reader, options, is_required=True)
    data = collector.counts(found := reader.inspect(rules))
    warn(*data.cautions(), *[found.finding()] * (not found.is_admixed))
    return data


def scan_with_counts(reader: GenotypeReader, options: CountOptions, *, is_required: bool) -> CountCollector:
    """Go through the file once for its allele counts and, unless only those are required, its dataset."""
    if not reader.can_be_sketched:
        raise PymethisError(_NEEDS_ORDER)
    if not (0 <= options.min_difference <= 1 and 0 <= options.max_r2 <= 1) or options.field not in (None, "GT", "AD"):
        raise PymethisError("min_difference and max_r2 must be from 0 to 1, and field must be GT or AD.")
    if options.field == "AD" and not reader.file.has_depths:
        raise PymethisError(f"{reader.path} declares no read counts (AD). Use its genotypes.")
    collector = reader.scan(lambda: CountCollector(reader, options, is_required=is_required), loci=not is_required)
    assert collector is not None
    return collector


def open_genotypes_of(file: str, request: Request, **changes: Any) -> GenotypeReader:
    """Open a study's genotype file, with `changes` to the reader's arguments."""
    arguments: dict[str, Any] = request.shared_keys(*_OF_READER) | {
        "genetic_map": request.genetic_map,
        "seed": request.seed,
    }
    arguments |= {"max_loci": _READ_PER_KEPT * request.data.max_loci}
    arguments |= {"linked": request.data.linked and not request.like_methis}
    arguments |= {"use_reads": not request.dating or request.dating.field != "GT"}
    return GenotypeReader(request.locate(file), **{**arguments, **changes})


def _count_options(request: Request) -> CountOptions:
    names = {field.name for field in dataclasses.fields(CountOptions)}
    given = (request.dating or DatingSettings()).model_dump(include=names, exclude_none=True)
    if isinstance(given.get("ploidy"), str):
        given["ploidy"] = request.locate(given["ploidy"])
    if request.dating and isinstance(request.dating.ages, str):  # so that it is listed among the inputs
        require_file(request.locate(request.dating.ages), "file of ages")
    return CountOptions(**given)


def _rules(request: Request) -> Rules:
    keys = request.data
    keep_outliers = keys.keep_outliers or request.like_methis
    return Rules(keys.max_kinship, keys.max_missing, keep_outliers, keys.selfing, request.has_unsampled)


def _read(file: str, request: Request) -> Cohort:
    reader, obstacle, collector = open_genotypes_of(file, request), "", None
    if request.dating and not reader.can_be_sketched:
        obstacle = _NEEDS_ORDER
    elif request.dating and request.needs_map and not reader.genome.is_mapped:
        obstacle = _NEEDS_DISTANCES
    if obstacle or not request.dating:
        reader.scan()
    else:
        collector = scan_with_counts(reader, _count_options(request), is_required=False)
    data = screen_loci(reader.inspected_dataset(_rules(request)), request.data.max_r2, request.data.max_missing)
    assert data.inspection is not None
    try:
        return Cohort((data,), collector.counts(data.inspection) if collector else None, obstacle)
    except PymethisError as fault:
        return Cohort((data,), why_undated=str(fault))


def read_for_dating(file: str, request: Request) -> Cohort:
    """Only the allele counts; or only the first look, if that finds no admixture to date."""
    reader = open_genotypes_of(file, request, fewest=1)
    collector = scan_with_counts(reader, _count_options(request), is_required=True)
    if (found := reader.inspect(_rules(request))).is_admixed or request.data.assume_admixed:
        return Cohort((), collector.counts(found))
    return Cohort((), only_inspected=found)


def read_for_inspection(file: str, request: Request) -> Cohort:
    """Only the first look."""
    reader = open_genotypes_of(file, request, fewest=1)
    reader.scan(loci=not reader.can_be_sketched)
    return Cohort((), only_inspected=reader.inspect(_rules(request)))


GENOTYPES = Kind(Dataset.key, str, _read)
