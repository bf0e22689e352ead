"""Decides which sites can serve: complete, diploid, biallelic SNPs on autosomes."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.data.calls import MISSING, NOT_DIPLOID, GenotypeFile, Site
from pymethis.errors import PymethisError

MAX_LOCI = 2_000_000
MAX_GENOTYPES = 1_000_000_000
MISSING_CALLS = "a genotype is missing"

_NOT_AUTOSOMES = {"X", "Y", "XY", "Z", "W", "M", "MT", "PAR1", "PAR2"}
_NOT_BASES = {"*", "-", "I", "D"}
_UNNAMED_ALLELES = {"A1", "A2"}  # what PLINK writers put for simulated SNPs
_HUMAN_AUTOSOMES, _LAST_PLINK_CODE = 22, 26


def read_sites(
    file: GenotypeFile, path: Path, people: Sequence[int], autosomes: int | None
) -> tuple[pd.DataFrame, NDArray[np.int8], NDArray[np.int64]]:
    """Every site, with the `reason` that it is dropped for or ""; the (people, kept sites) dosages; and
    the number of otherwise usable sites at which each person's genotype is missing."""
    frames, kept = [], []
    missing, loci = np.zeros(len(people), np.int64), 0
    for sites, dosages in file.blocks(people):
        frame = pd.DataFrame([site[:3] for site in sites], columns=["chromosome", "position", "name"])
        reasons = np.array([_flaw(site) for site in sites], object)
        reasons[(reasons == "") & (dosages == NOT_DIPLOID).any(axis=1)] = "a genotype is not diploid"
        is_missing = (dosages == MISSING) & (reasons == "")[:, None]
        reasons[is_missing.any(axis=1)] = MISSING_CALLS
        missing += is_missing.sum(axis=0)
        frames.append(frame.assign(reason=reasons))
        kept.append(dosages[reasons == ""])
        loci += len(kept[-1])
        if loci > (most := min(MAX_LOCI, MAX_GENOTYPES // len(people))):
            raise PymethisError(
                f"{path} has more than {most:,} usable SNPs, the limit for {len(people):,} people. The model takes "
                "them to be unlinked, so thin them first, for example with `plink --indep-pairwise 100 10 0.1`."
            )
    if not frames:
        raise PymethisError(f"{path} holds no sites. Check that it is the right file.")
    all_sites = pd.concat(frames, ignore_index=True)
    usable = (all_sites["reason"] == "").to_numpy()
    numbered = _drop_numbered_sex_chromosomes(all_sites, autosomes)
    return all_sites, np.concatenate(kept)[~numbered[usable]].T, missing


@cache
def _bare(chromosome: str) -> str:
    return chromosome.upper().removeprefix("CHR").strip("_")


def _flaw(site: Site) -> str:
    if _bare(site.chromosome) in _NOT_AUTOSOMES:
        return "not on an autosome"
    if not site.passed_filters:
        return "failed the file's FILTER"
    if len(site.alleles) > 2:
        return "more than two alleles"
    if set(site.alleles) != _UNNAMED_ALLELES and any(len(a) != 1 or a in _NOT_BASES for a in site.alleles):
        return "not a SNP"
    return ""


def _drop_numbered_sex_chromosomes(sites: pd.DataFrame, autosomes: int | None) -> NDArray[np.bool_]:
    """PLINK numbers X, Y, XY and MT after the autosomes: 23 to 26 in humans. Returns where they are."""
    numbers = {name: int(_bare(name)) for name in sites["chromosome"].unique() if _bare(name).isdecimal()}
    reason = "numbered after the last autosome"
    if autosomes is None and max(numbers.values(), default=0) <= _LAST_PLINK_CODE:
        autosomes = _HUMAN_AUTOSOMES
        reason = "on 23 to 26, PLINK's codes for X, Y and MT (if they are autosomes, set `autosomes`)"
    beyond = [name for name, number in numbers.items() if autosomes is not None and number > autosomes]
    dropped = sites["chromosome"].isin(beyond).to_numpy()
    sites.loc[dropped, "reason"] = reason
    return dropped
