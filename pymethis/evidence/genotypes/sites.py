"""Decides which sites and calls are usable: diploid genotypes on autosomes or X, with two alleles if they are SNPs."""

from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.evidence.losses import Losses
from pymethis.io.chromosomes import AUTOSOME, SEX_LINKED, Karyotype, each_distinct, is_unknown
from pymethis.io.formats.calls import (
    FILTERED,
    METHIS_LENGTHS,
    MISSING,
    NO_READS,
    NOT_DIPLOID,
    Calls,
    Markers,
    Sites,
    allele_extremes,
)
from pymethis.model.mutation import LONGEST_ALLELE

PSEUDOAUTOSOMAL = "on the sex chromosome, but heterozygous in the sex that has one copy, as if pseudoautosomal"
UNPLACED = "on no known chromosome, or at position 0"
ON_SCAFFOLD = "on a scaffold that is part of no chromosome"
OTHER_PLOIDY = "haploid or polyploid"
NOT_VARYING = "the same allele in everyone"

_NOT_A_SNP, _MANY_ALLELES = "not a SNP", "more than two alleles"
_NOT_BASES = {"*", "-", "I", "D"}
_ANY_OTHER_ALLELE = (",<*>", ",<NON_REF>", ",.")  # endings of ALT that name no allele, as in gVCFs and pileups
_UNNAMED_ALLELES = {"A1", "A2"}  # what PLINK writers put for simulated SNPs
_MOST_NOT_DIPLOID = 0.1  # of the people; more suggests a sex chromosome or an organelle


class Verdicts:
    """Which sites are still usable, and which were `dropped` for each reason. Only a site's first reason counts."""

    def __init__(self, sites: int) -> None:
        self.is_usable = np.ones(sites, bool)
        self.dropped: dict[str, NDArray[np.bool_]] = {}

    def blame(self, is_flawed: NDArray[np.bool_], reason: str) -> None:
        """Drop, for this reason, the flawed sites that are still usable."""
        if (is_dropped := is_flawed & self.is_usable).any():
            self.dropped[reason] = is_dropped | self.dropped.get(reason, False)
            self.is_usable = self.is_usable & ~is_dropped


def judge_block(
    sites: Sites,
    calls: Calls,
    markers: Markers,
    people: pd.DataFrame,
    karyotype: Karyotype,
    losses: Losses,
    *,
    must_vary: bool,
) -> tuple[pd.DataFrame, NDArray[Any]]:
    """Return a block's usable sites, with their (sites, people) dosages or (sites, people, 2) allele lengths.

    What is dropped is logged in `losses`, and `calls` is overwritten. Sites on the sex chromosome are kept only if
    `people` has a column `male`.
    """
    frame, verdicts = sites[["chromosome", "position", "name"]].reset_index(drop=True), Verdicts(len(sites))
    is_sex_linked = _blame_places(sites, verdicts, karyotype, keep_sex_linked="male" in people)
    if is_sex_linked.any():
        has_one = people["male"].to_numpy(bool) ^ (karyotype.sex_system == "ZW")
        verdicts.blame(_settle_single_copies(calls, is_sex_linked, has_one), PSEUDOAUTOSOMAL)
    lost = _blank_odd_calls(calls, verdicts) if calls.min() < 0 else {}
    (low, high, has_third), (kinds, listings) = allele_extremes(calls), _listed_alleles(sites)
    listed = np.array([len(alleles) or LONGEST_ALLELE for alleles in listings])[kinds]
    verdicts.blame(high >= listed, "a genotype has an allele that the site does not list")
    if markers == "snps":
        verdicts.blame(has_third, _MANY_ALLELES)
        frame["alleles"] = _snp_alleles(kinds, listings, low, high, verdicts)
        counted = np.where(low < high, high, np.maximum(high, 1))[:, None]
        genotypes = (calls[0] == counted).view(np.int8) + (calls[1] == counted).view(np.int8)
        if lost:
            genotypes -= (calls[0] < 0).view(np.int8)
    else:
        genotypes = _lengths(kinds, listings, calls, verdicts)
    if must_vary:
        verdicts.blame(low == high, NOT_VARYING)
    for reason, is_dropped in verdicts.dropped.items():
        losses.add_sites(frame[is_dropped], reason)
    for reason, is_lost in lost.items():
        if is_lost.any():
            rows, columns = np.nonzero(is_lost & verdicts.is_usable[:, None])
            names = people["name"].iloc[columns]
            losses.add_calls("genotype", names, frame.iloc[rows], f"{reason}, so taken as missing")
    return (frame[verdicts.is_usable], genotypes[verdicts.is_usable]) if verdicts.dropped else (frame, genotypes)


def judge_plain_snps(sites: Sites, karyotype: Karyotype) -> Verdicts:
    """Judge sites without their calls: a usable one is an autosomal SNP with up to two alleles."""
    verdicts, (kinds, listings) = Verdicts(len(sites)), _listed_alleles(sites)
    _blame_places(sites, verdicts, karyotype, keep_sex_linked=False)
    verdicts.blame(np.array([len(alleles) > 2 for alleles in listings])[kinds], _MANY_ALLELES)
    verdicts.blame(np.array([not _are_bases(alleles) for alleles in listings])[kinds], _NOT_A_SNP)
    return verdicts


def judge_biallelic(sites: Sites, karyotype: Karyotype) -> Verdicts:
    """Judge sites for painting: a usable one has up to two alleles of any kind, on an autosome or on X or Z."""
    verdicts, (kinds, listings) = Verdicts(len(sites)), _listed_alleles(sites)
    _blame_places(sites, verdicts, karyotype, keep_sex_linked=True)
    verdicts.blame(np.array([len(alleles) > 2 for alleles in listings])[kinds], _MANY_ALLELES)
    verdicts.blame(are_unplaced(sites), UNPLACED)
    return verdicts


def are_unplaced(sites: pd.DataFrame) -> NDArray[np.bool_]:
    return each_distinct(sites["chromosome"], is_unknown) | (sites["position"].to_numpy() == 0)


def _listed_alleles(sites: Sites) -> tuple[NDArray[np.intp], list[tuple[str, ...]]]:
    """Each site's index among the distinct lists of alleles, and those lists, which are few.

    A list is empty where the calls are themselves the alleles.
    """
    kinds, texts = pd.factorize(sites["alleles"])
    return kinds, [
        tuple(reduce(str.removesuffix, _ANY_OTHER_ALLELE, text).split(","))
        if text and METHIS_LENGTHS not in text
        else ()
        for text in texts.tolist()
    ]


def _blame_places(
    sites: Sites, verdicts: Verdicts, karyotype: Karyotype, *, keep_sex_linked: bool
) -> NDArray[np.bool_]:
    """Drop sites for their chromosome, position or FILTER. Returns which sites are on a sex chromosome that is kept."""
    kinds, names = pd.factorize(sites["chromosome"])
    roles = karyotype.roles(names)
    for role in dict.fromkeys(roles):
        if role != AUTOSOME and not (role == SEX_LINKED and keep_sex_linked):
            verdicts.blame((np.array(roles) == role)[kinds], karyotype.reason_to_drop(role))
    verdicts.blame(sites["position"].to_numpy() < 0, "at a negative position, PLINK's mark for a site to leave out")
    verdicts.blame(~sites["passed_filters"].to_numpy(bool), "failed the file's FILTER")
    return (np.array(roles) == SEX_LINKED)[kinds] & keep_sex_linked


def _blank_odd_calls(calls: Calls, verdicts: Verdicts) -> dict[str, NDArray[np.bool_]]:
    """Set both alleles to MISSING in each call that is not a whole diploid genotype, and drop sites that this ruins.

    Returns, for each reason, a (sites, people) mask of the calls that were discarded.
    """
    is_odd = (calls[1] == NOT_DIPLOID) & (calls[0] != MISSING)
    lost = {"half missing": ((calls[0] == MISSING) != (calls[1] < 0)) & ~is_odd, OTHER_PLOIDY: is_odd}
    if calls[1].min() <= NO_READS:
        lost["written as 0/0 with no reads behind it"] = calls[1] == NO_READS
        lost["failed its own filter (FT)"] = calls[1] == FILTERED
    if is_odd.any():
        verdicts.blame(is_odd.mean(axis=1) > _MOST_NOT_DIPLOID, f"{OTHER_PLOIDY} in over a tenth of the people")
    calls |= (blanks := np.minimum(*calls) >> 15)  # shifting a negative code gives -1, which is MISSING
    verdicts.blame(blanks.max(axis=1) < 0, "no genotype is called")
    return lost


def _settle_single_copies(
    calls: Calls, is_sex_linked: NDArray[np.bool_], has_one: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """On the sex chromosome, make the calls of people who have one copy homozygous, or missing if heterozygous.

    Returns the sites that look pseudoautosomal, because many of those people are heterozygous there.
    """
    cells = np.ix_(is_sex_linked, has_one)
    first, second = calls[0][cells], calls[1][cells]
    first, second = np.where(first < 0, second, first).clip(MISSING), np.where(second < 0, first, second)
    is_mixed = first != second
    calls[0][cells] = calls[1][cells] = own = np.where(is_mixed, MISSING, first)
    rarer = np.minimum((own == 0).sum(axis=1), (own > 0).sum(axis=1))
    is_paired = np.zeros(len(is_sex_linked), bool)
    is_paired[is_sex_linked] = 3 * is_mixed.sum(axis=1) > rarer
    return is_paired


def _are_bases(alleles: tuple[str, ...]) -> bool:
    return set(alleles) == _UNNAMED_ALLELES or all(len(allele) == 1 and allele not in _NOT_BASES for allele in alleles)


def _snp_alleles(
    kinds: NDArray[np.intp], listings: list[tuple[str, ...]], lows: Calls, highs: Calls, verdicts: Verdicts
) -> Any:
    """Each site's alleles as "A/G", the counted one second. Sites whose two are not single bases are dropped.

    If a site lists more than two alleles, those that the people carry are used.
    """
    pairs, numbers = listings.copy(), kinds.copy()
    for row in np.flatnonzero(np.array([len(alleles) > 2 for alleles in listings])[kinds] & verdicts.is_usable):
        alleles, low, high = listings[kinds[row]], lows[row], highs[row]
        numbers[row] = len(pairs)
        pairs.append((alleles[low if low < high else 0], alleles[max(high, 1)]))
    verdicts.blame(np.array([not _are_bases(pair) for pair in pairs])[numbers], _NOT_A_SNP)
    return pd.Series(["/".join(pair) for pair in pairs]).array.take(numbers)


def _lengths(kinds: NDArray[np.intp], listings: list[tuple[str, ...]], calls: Calls, verdicts: Verdicts) -> Calls:
    """Turn calls into (sites, people, 2) allele lengths, the shorter first. Sites with symbolic alleles are dropped."""
    are_bases = [all(allele.isalpha() and len(allele) <= LONGEST_ALLELE for allele in alleles) for alleles in listings]
    verdicts.blame(~np.array(are_bases)[kinds], "an allele is not a sequence of bases")
    for row in np.flatnonzero(verdicts.is_usable):
        if alleles := listings[kinds[row]]:
            calls[:, row] = np.array([*map(len, alleles), MISSING])[calls[:, row]]
    return np.stack([np.minimum(*calls), np.maximum(*calls)], axis=2)
