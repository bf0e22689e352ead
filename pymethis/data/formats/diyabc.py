"""DIYABC's SNP file: a title, a line IND SEX POP with each locus's type, and a row of 0, 1, 2 or 9 for each person."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from pymethis.data.calls import MISSING, CallTable, as_sites
from pymethis.errors import PymethisError

# The chromosome that each type stands for. Only A is diploid and autosomal.
LOCUS_TYPES = {"A": "", "H": "haploid", "X": "X", "Y": "Y", "M": "MT"}

_LABELS = ["IND", "SEX", "POP"]
_ALLELES = np.full((2, 256), MISSING, np.int16)
_ALLELES[:, list(b"012")] = [[0, 0, 1], [0, 1, 1]]


def read_diyabc(path: Path, lines: Mapping[int, str]) -> CallTable:
    rows = iter(lines.items())
    number, header = next((n, cells) for n, line in rows if (cells := line.upper().split())[:3] == _LABELS)
    if unknown := set(types := header[3:]) - LOCUS_TYPES.keys():
        raise PymethisError(
            f"{path}, line {number}: {min(unknown)!r} is not a type of locus: A, H, X, Y or M. Mend it."
        )
    names, populations, genotypes = [], [], []
    for number, line in rows:
        cells = line.split()
        digits = "".join(cells[3:]).encode()
        if len(cells) != len(header) or len(digits) != len(types) or digits.translate(None, b"0129"):
            raise PymethisError(
                f"{path}, line {number}: not a name, a sex, a population and {len(types):,} genotypes of 0, 1, 2 or 9. "
                "Mend the line."
            )
        names.append(cells[0])
        populations.append((cells[2],))
        genotypes.append(np.frombuffer(digits, np.uint8))
    if not (names and types):
        raise PymethisError(f"{path} holds no genotypes. Check that it is whole.")
    sites = as_sites([LOCUS_TYPES[kind] for kind in types], 0, [f"locus {n}" for n in range(1, len(types) + 1)])
    return CallTable(names, populations, sites, np.ascontiguousarray(_ALLELES[:, np.transpose(genotypes)]))
