"""Genotype likelihoods in the Beagle layout, as ANGSD and ATLAS write them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from pymethis.errors import PymethisError
from pymethis.io.delimited import Delimited, Rows
from pymethis.io.formats._records import equivalent_reads
from pymethis.io.formats.calls import MISSING, Block, GenotypeFile, KeyPairs, Sites, as_sites
from pymethis.io.layouts import BEAGLE

_FIXED_COLUMNS = 3
_BASES = dict(zip("0123", "ACGT", strict=True))
_LEAST = 5e-7  # what six decimals round to 0
_FEWEST_FOR_HAPLOID = 50  # sites


class BeagleFile(GenotypeFile):
    """It has no calls. Each person's likelihoods are given as the reads that would have them."""

    has_depths = True

    def __init__(self, path: Path) -> None:
        self._path, names = path, Delimited(path, [BEAGLE]).header[_FIXED_COLUMNS:]
        if not names or len(names) % 3:
            raise PymethisError(f"{path} needs three columns for each sample, after marker, allele1 and allele2.")
        self.samples = names[::3]
        self.is_unnamed = self.samples == [f"Ind{number}" for number in range(len(self.samples))]

    def blocks(self, people: Sequence[int], *, counting: bool = False, pairs: KeyPairs = ()) -> Iterator[Block]:
        columns, is_haploid = (_FIXED_COLUMNS + 3 * np.array(people) + np.arange(3)[:, None]).ravel().tolist(), None
        for rows in Delimited(self._path, [BEAGLE]).blocks():
            likelihoods = rows.numbers(columns).reshape(len(rows.lines), 3, -1).swapaxes(0, 1)
            if (is_wrong := (likelihoods < 0).any(axis=(0, 2))).any():
                raise PymethisError(
                    f"{self._path}, line {rows.lines[is_wrong.argmax()]}: a likelihood is negative. Give them unlogged."
                )
            if is_haploid is None:  # ATLAS writes a haploid's two likelihoods, and then 0
                is_haploid = ~likelihoods[2].any(axis=0) & (len(rows.lines) >= _FEWEST_FOR_HAPLOID)
            first, mixed, second = np.log(np.maximum(likelihoods / likelihoods.max(axis=0).clip(1e-300), _LEAST))
            reads = equivalent_reads(first - mixed, second - mixed)
            np.copyto(reads, [first > mixed, first < mixed], where=is_haploid)
            copies = (reads * is_haploid).astype(np.uint16)
            yield Block(_sites(rows), np.full(reads.shape, MISSING, np.int16), copies, reads if pairs else None)


def _sites(rows: Rows) -> Sites:
    """A marker is a contig, "_" and a position. Any other name has no known position."""
    names = rows.texts(0).to_pandas()
    parts = names.str.extract(r"^(.+)[_:](\d{1,15})$")
    one, other = (pd.Series(rows.texts(column).to_pandas()).replace(_BASES) for column in (1, 2))
    return as_sites(parts[0].fillna(""), parts[1].fillna("0").astype(np.int64), names, one + "," + other)
