"""A study's genotype file, read once for both the genotypes that are simulated and the counts that are dated."""

import dataclasses
from typing import Any

from pymethis.errors import PymethisError
from pymethis.evidence.cohort import Cohort
from pymethis.evidence.genotypes.dataset import Dataset
from pymethis.evidence.genotypes.reader import GenotypeReader
from pymethis.evidence.genotypes.screening import screen
from pymethis.evidence.reads.count_collector import CountOptions
from pymethis.evidence.reads.count_reading import SKETCH, obstacle_to_dating, read_counts, scan_with_counts
from pymethis.evidence.study_keys import DatingSettings, Kind, Request

_READ_PER_KEPT = 5  # loci are thinned while they are read, with room left for pruning
_OF_READER = (
    *("populations", "admixed", "sources", "exclude", "rate", "source_drift", "sexes"),
    *("autosomes", "sex_chromosome", "sex_system", "markers", "motif", "label_columns"),
)
_LIMITS = ("max_r2", "max_kinship", "max_missing")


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
