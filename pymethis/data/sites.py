"""Decides which sites and calls can serve: diploid genotypes on autosomes or X, with two alleles if they are SNPs."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.data.calls import MISSING, NOT_DIPLOID, Calls, Markers, Site, allele_extremes
from pymethis.data.losses import Losses
from pymethis.model.mutation import LONGEST_ALLELE

Reasons = NDArray[np.object_]

HETEROZYGOUS_MALES = "on X, but heterozygous in males, as in a pseudoautosomal region"
NOT_VARYING = "the same allele in everyone"

_NOT_A_SNP, _MANY_ALLELES = "not a SNP", "more than two alleles"
NOT_AUTOSOMES = {"X", "Y", "XY", "Z", "W", "M", "MT", "PAR1", "PAR2"}
_NOT_BASES = {"*", "-", "I", "D"}
_UNNAMED_ALLELES = {"A1", "A2"}  # what PLINK writers put for simulated SNPs
_HUMAN_AUTOSOMES, _LAST_PLINK_CODE = 22, 26
_MOST_NOT_DIPLOID = 0.1  # more suggests a sex chromosome or an organelle


def judge_block(
    sites: list[Site], calls: Calls, markers: Markers, people: pd.DataFrame, losses: Losses, *, must_vary: bool, x: str
) -> tuple[pd.DataFrame, NDArray[Any]]:
    """The usable sites, with their (sites, people) dosages or (sites, people, 2) lengths. The rest go to `losses`.

    If `people` says who is male, sites on X or on the chromosome `x` are kept, under the name X.
    """
    frame = pd.DataFrame([site[:3] for site in sites], columns=["chromosome", "position", "name"])
    reasons = np.array([_flaw(site) for site in sites], object)
    if "male" in people:
        is_x = np.array([bare_chromosome(site.chromosome) in ("X", x) for site in sites])
        frame.loc[is_x, "chromosome"] = "X"
        reasons[is_x] = np.array([_flaw(sites[row]._replace(chromosome="")) for row in np.flatnonzero(is_x)], object)
        _blame(reasons, _settle_males(calls, is_x, people["male"].to_numpy(bool)), HETEROZYGOUS_MALES)
    is_odd = (calls[1] == NOT_DIPLOID) & (calls[0] != MISSING)
    is_half = ((calls[0] == MISSING) != (calls[1] < 0)) & ~is_odd
    _blame(reasons, is_odd.mean(axis=1) > _MOST_NOT_DIPLOID, "haploid or polyploid in over a tenth of the people")
    is_missing = (calls[0] < 0) | (calls[1] < 0)
    np.copyto(calls, MISSING, where=is_missing)
    _blame(reasons, is_missing.all(axis=1), "no genotype is called")

    low, high, has_third = allele_extremes(calls)
    listed = np.array([len(site.alleles) or LONGEST_ALLELE for site in sites])
    _blame(reasons, high >= listed, "a genotype has an allele that the site does not list")
    if markers == "snps":
        _blame(reasons, has_third, _MANY_ALLELES)
        frame["alleles"] = _snp_alleles(sites, low.tolist(), high.tolist(), reasons)
        counted = np.where(low < high, high, np.maximum(high, 1))[:, None]
        genotypes = (calls[0] == counted).view(np.int8) + (calls[1] == counted) - is_missing
    else:
        genotypes = _lengths(sites, calls, reasons)
    if must_vary:
        _blame(reasons, low == high, NOT_VARYING)

    for reason in dict.fromkeys(reasons[reasons != ""]):
        losses.add_sites(frame[reasons == reason], reason)
    is_usable = reasons == ""
    for is_lost, reason in ((is_half, "half missing"), (is_odd, "haploid or polyploid")):
        if is_lost.any():
            rows, columns = np.nonzero(is_lost & is_usable[:, None])
            losses.add_calls(
                "genotype", people["name"].iloc[columns], frame.iloc[rows], f"{reason}, so taken as missing"
            )
    return frame[is_usable], genotypes[is_usable]


def _settle_males(calls: Calls, is_x: NDArray[np.bool_], males: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """On X a male's allele is counted twice, and two different ones are missing. Returns where many have two."""
    cells = np.ix_(is_x, males)
    first, second = calls[0][cells], calls[1][cells]
    first, second = np.where(first < 0, second, first).clip(MISSING), np.where(second < 0, first, second)
    is_mixed = first != second
    calls[0][cells] = calls[1][cells] = own = np.where(is_mixed, MISSING, first)
    rarer = np.minimum((own == 0).sum(axis=1), (own > 0).sum(axis=1))
    is_paired = np.zeros(len(is_x), bool)
    is_paired[is_x] = 3 * is_mixed.sum(axis=1) > rarer
    return is_paired


def numbered_sex_chromosomes(seen: Sequence[str], autosomes: int | None) -> tuple[list[str], str]:
    """PLINK numbers X, Y, XY and MT after the autosomes: 23 to 26 in humans. Those seen, and the reason to give."""
    numbers = {name: int(bare_chromosome(name)) for name in seen if bare_chromosome(name).isdecimal()}
    reason = "numbered after the last autosome"
    if autosomes is None and max(numbers.values(), default=0) <= _LAST_PLINK_CODE:
        autosomes = _HUMAN_AUTOSOMES
        reason = "on 23 to 26, PLINK's codes for X, Y and MT (if they are autosomes, set `autosomes`)"
    beyond = [name for name, number in numbers.items() if autosomes is not None and number > autosomes]
    return beyond, reason


def _blame(reasons: Reasons, is_flawed: NDArray[np.bool_], reason: str) -> None:
    """A site keeps the first reason found."""
    rows = np.flatnonzero(is_flawed)
    reasons[rows[reasons[rows] == ""]] = reason


@cache
def bare_chromosome(chromosome: str) -> str:
    return chromosome.upper().removeprefix("CHR").strip("_")


def chromosome_in_name(path: Path) -> str | None:
    found = re.search(r"(?i)chr(?:om(?:osome)?)?_?([0-9]+[LR]?|[XYZW])(?![a-z])", path.name)
    return found[1].upper() if found else None


def _flaw(site: Site) -> str:
    if bare_chromosome(site.chromosome) in NOT_AUTOSOMES:
        return "not on an autosome"
    return "" if site.passed_filters else "failed the file's FILTER"


def snp_flaw(site: Site) -> str:
    """Why a site is not an autosomal SNP with two alleles, or ""."""
    return _flaw(site) or (_MANY_ALLELES if len(site.alleles) > 2 else "" if _are_bases(site.alleles) else _NOT_A_SNP)


@lru_cache(1000)
def _are_bases(alleles: tuple[str, ...]) -> bool:
    return set(alleles) == _UNNAMED_ALLELES or all(len(allele) == 1 and allele not in _NOT_BASES for allele in alleles)


def _snp_alleles(sites: list[Site], lows: list[int], highs: list[int], reasons: Reasons) -> list[str]:
    """The other allele and the counted one, as "A/G". Of a site that lists more, only those that people have count."""
    pairs = [""] * len(sites)
    for row in np.flatnonzero(reasons == "").tolist():
        alleles, low, high = sites[row].alleles, lows[row], highs[row]
        if len(alleles) > 2:
            alleles = (alleles[low if low < high else 0], alleles[max(high, 1)])
        if not _are_bases(alleles):
            reasons[row] = _NOT_A_SNP
        pairs[row] = "/".join(alleles)
    return pairs


def _lengths(sites: list[Site], calls: Calls, reasons: Reasons) -> Calls:
    for row in np.flatnonzero(reasons == ""):
        if alleles := sites[row].alleles:
            if all(allele.isalpha() and len(allele) <= LONGEST_ALLELE for allele in alleles):
                calls[:, row] = np.array([*map(len, alleles), MISSING])[calls[:, row]]
            else:
                reasons[row] = "an allele is not a sequence of bases"
    return np.sort(calls.transpose(1, 2, 0))
