"""Makes real data fit the model's assumptions: no linkage within the sources, and unrelated people who belong."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pymethis.errors import PymethisError
from pymethis.evidence.genotypes.dataset import Dataset
from pymethis.evidence.genotypes.genome import Genome, middle
from pymethis.evidence.genotypes.pruning import effective_r2, linked_loci
from pymethis.evidence.genotypes.sites import NOT_VARYING
from pymethis.evidence.genotypes.snps.snp_sample import SnpSample, keep_one_allele
from pymethis.evidence.inspection.inspection import USED, Inspection
from pymethis.evidence.inspection.judging import MAX_KINSHIP, MAX_MISSING, Rules, inspect_sketch, too_many_missing
from pymethis.evidence.inspection.observation import ONE_ALLELE
from pymethis.evidence.inspection.sketch import Sketch, sketch_size
from pymethis.streams import generator

MAX_R2 = 0.1

_LOCI_TO_GLANCE = 4096


def screen(
    data: Dataset,
    *,
    max_r2: float = MAX_R2,
    max_kinship: float = MAX_KINSHIP,
    max_missing: float = MAX_MISSING,
    keep_outliers: bool = False,
) -> Dataset:
    """Drop poorly called people and loci, close relatives, outliers, loci that do not vary, and linked loci.

    `run` does this by default. A limit of 1 turns its check off.

    Args:
        data: The genotypes, as read.
        max_r2: The highest squared correlation, within the sources, between nearby loci.
        max_kinship: The highest kinship between two people; the default drops second-degree relatives and closer.
        max_missing: The highest fraction of missing genotypes, first in a locus and then in a person.
        keep_outliers: Keep the sources' mislabelled or admixed people, and admixed people with ancestry from elsewhere.

    Returns:
        The data that remain. Their `account()` says what was dropped and why, and their `inspection` has the rest.

    Example:
        >>> screened = pm.screen(data, max_r2=0.2)
        >>> screened.sample.loci < data.sample.loci
        True
    """
    rules = Rules(max_kinship, max_missing, keep_outliers, data.selfing)
    return screen_loci(as_inspected(data, inspect_sketch(sketch_of(data), rules)), max_r2, max_missing)


def screen_loci(data: Dataset, max_r2: float, max_missing: float) -> Dataset:
    """The part of `screen` that drops loci. People seen as single alleles may be sparse, and do not count."""
    if not 0 <= max_r2 <= 1:
        raise PymethisError(f"max_r2 must be from 0 to 1, not {max_r2}. 1 turns the check off.")
    if data.missing_share and len(rows := np.flatnonzero(data.single_alleles < 1)):
        sample = (
            data.sample
            if len(rows) == len(data.people)
            else data.sample.take(rows, (len(rows),), np.arange(data.sample.loci))
        )
        by_locus = 1 - sample.called().sum(axis=0) / len(rows)
        data = data.without(too_many_missing(max_missing), sites=np.flatnonzero(by_locus > max_missing + 1e-12))
    data = data.without(NOT_VARYING, sites=np.flatnonzero(~data.sample.varies()))
    if max_r2 == 1:
        return data
    r2 = effective_r2(data, max_r2)
    data = data.without("linked to a nearby locus (`max_r2`)", sites=linked_loci(data, r2))
    check = f"Loci were pruned to r² ≤ {r2:.2g} with their neighbours, within the sources."
    return replace(data, checks=(*data.checks, check))


def sketch_of(data: Dataset) -> Sketch:
    """Evenly thinned autosomal loci, for the first look."""
    sample, people = data.autosomal, data.people
    rows = np.arange(0, sample.loci, -(-sample.loci // sketch_size(len(people))))
    sample = sample.take(np.arange(len(people)), sample.sizes, rows)
    if not (are_snps := isinstance(sample, SnpSample)):
        alleles = sample.alleles()
        sample, rows = alleles.dosages, rows[alleles.loci]
    dosages = np.ascontiguousarray(sample.dosages().T)
    copies = (np.array([2 - dosages, dosages]) * (dosages >= 0)).astype(np.uint16)
    sites = data.sites.iloc[rows].reset_index(drop=True)
    if "cM" in sites and data.morgans:
        sites = sites.assign(cM=sites["cM"] * middle(data.layout.length_factors))
    return Sketch(data.file, people, sites, copies, None, Genome(), are_snps).in_order()


def lacks_heterozygotes(data: Dataset) -> bool:
    """Whether a glance finds someone with under half the heterozygous SNPs that their group's frequencies imply."""
    if not isinstance(sample := data.autosomal, SnpSample):
        return False
    for dosages in np.split(sample.head(min(sample.loci, _LOCI_TO_GLANCE)).dosages(), np.cumsum(sample.sizes)[:-1]):
        frequencies = dosages.clip(0).sum(axis=0) / (2 * (dosages >= 0).sum(axis=0))
        if ((dosages == 1).sum(axis=1) < (dosages >= 0) @ (frequencies * (1 - frequencies)) - 10).any():
            return True
    return False


def as_inspected(data: Dataset, found: Inspection, is_redrawn: NDArray[np.bool_] | None = None) -> Dataset:
    """Drop those whom the first look dropped, and record how the rest were observed, for simulations to copy.

    `is_redrawn` marks those whose calls were replaced by single alleles while the file was read.
    """
    seen, status = found.observations, found.people["status"].to_numpy()
    is_single = (seen.kinds == ONE_ALLELE) | (data.single_alleles == 1) | (is_redrawn is not None and is_redrawn)
    ploidies = np.where(data.ploidies == 2, seen.ploidies, data.ploidies)
    # The admixed people's inbreeding is simulated. The sources' is copied, as a fraction of loci with a single allele.
    singles = np.where(is_single, 1, seen.autozygosity * (data.people["group"] != data.admixed))
    if singles.any() and isinstance(data.sample, SnpSample):
        sample = data.sample.take(np.arange(len(singles)), data.sample.sizes, np.arange(data.sample.loci))
        masks = np.where(is_single, ~np.uint64(0), np.uint64(0))[:, None, None]
        keep_one_allele(sample.planes, masks, generator(0, "one allele"))
        data = replace(data, sample=sample, people=data.people.assign(ploidy=ploidies, single_alleles=singles))
    checks = tuple(dict.fromkeys((*data.checks, *found.checks)))
    data = replace(data, inspection=found, checks=checks)
    for reason in dict.fromkeys(status[status != USED]):
        data = data.without(
            reason, people=np.flatnonzero(data.people["name"].isin(found.people.index[status == reason]))
        )
    return data
