"""How each admixed sample was observed: as reads or as genotypes, and at what ploidy."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pymethis.errors import PymethisError, list_some
from pymethis.evidence.reads.panels import read_samples
from pymethis.io.files import PathLike, require_file


def reads_or_genotypes(
    genotypes: NDArray[np.uint16],
    reads: NDArray[np.int16],
    called: NDArray[np.uint16],
    names: Sequence[str],
    field: str | None,
    path: Path,
) -> tuple[NDArray[np.uint16], NDArray[np.bool_]]:
    """Each sample's counts, and whether they are genotypes. A merged file has no reads of those typed on a chip."""
    counts, are_genotypes = genotypes, np.ones(len(names), bool)
    if reads.size:
        is_counted, counts = reads[:, :, 0] >= 0, reads.clip(0).view(np.uint16)
        are_genotypes = ~counts.any(axis=0).any(axis=1) | (
            is_counted.sum(axis=0) < ((called > 0) & ~is_counted).sum(axis=0)
        )
        counts[:, are_genotypes] = genotypes[:, are_genotypes]
    if field == "AD" and are_genotypes.any():
        raise PymethisError(
            f"{path} has no reads of both alleles (AD) for {list_some(compress(names, are_genotypes))}. Leave `field` "
            "out, so that their genotypes are used, or `exclude` them."
        )
    if (is_blank := are_genotypes & ~called.any(axis=0)).any():
        raise PymethisError(f"{path} has no genotype of {list_some(compress(names, is_blank))}. `exclude` them.")
    return counts, are_genotypes


def find_ploidies(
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
