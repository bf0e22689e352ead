"""Makes real data fit the model's assumptions: no linkage within the sources, and unrelated people."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pymethis.errors import PymethisError
from pymethis.evidence.genotypes.dataset import Dataset
from pymethis.evidence.genotypes.kinship import close_relatives
from pymethis.evidence.genotypes.pruning import effective_r2, linked_loci
from pymethis.evidence.genotypes.sites import NOT_VARYING

MAX_R2 = 0.1
MAX_KINSHIP = 0.0884  # midway, on a log scale, between second and third degree
MAX_MISSING = 0.5
KINSHIP_CHECK = "One of each pair with a kinship above"
RELATED = "a close relative of someone else (`max_kinship`)"


def screen(
    data: Dataset, *, max_r2: float = MAX_R2, max_kinship: float = MAX_KINSHIP, max_missing: float = MAX_MISSING
) -> Dataset:
    """Drop poorly called people and loci, close relatives, loci that do not vary, and linked loci.

    `run` does this by default. A limit of 1 turns its check off.

    Args:
        data: The genotypes, as read.
        max_r2: The highest squared correlation, within the sources, between nearby loci.
        max_kinship: The highest kinship between two people; the default drops second-degree relatives and closer.
        max_missing: The highest share of missing genotypes in a locus, and then in a person.
    """
    check_limits({"max_r2": max_r2, "max_kinship": max_kinship, "max_missing": max_missing})
    checks = []
    if data.missing_share:
        reason = f"over {100 * max_missing:g}% of the genotypes are missing (`max_missing`)"
        by_locus = 1 - data.sample.called().sum(axis=0) / len(data.people)
        data = data.without(reason, sites=np.flatnonzero(by_locus > max_missing + 1e-12))
        by_person = data.sample.missing_by_person() / data.sample.loci
        data = data.without(reason, people=np.flatnonzero(by_person > max_missing))
    if max_kinship < 1:
        relatives, threshold = close_relatives(data, max_kinship)
        data = data.without(RELATED, people=relatives)
        checks.append(
            f"{KINSHIP_CHECK} {threshold:.3g}, adjusted for ancestry, was dropped"
            + ("; so few markers cannot show more distant relatives." if threshold > max_kinship else ".")
        )
    data = data.without(NOT_VARYING, sites=np.flatnonzero(~data.sample.varies()))
    if max_r2 < 1:
        r2 = effective_r2(data, max_r2)
        data = data.without("linked to a nearby locus (`max_r2`)", sites=linked_loci(data, r2))
        checks.append(f"Loci were pruned to r² ≤ {r2:.2g} with their neighbours, within the sources.")
    return replace(data, checks=(*data.checks, *checks))


def check_limits(limits: Mapping[str, float]) -> None:
    for name, limit in limits.items():
        if not 0 <= limit <= 1:
            raise PymethisError(f"{name} must be from 0 to 1, not {limit}. 1 turns the check off.")
