"""Sources given as a table of allele frequencies."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from pymethis.errors import PymethisError
from pymethis.evidence.genotypes.sources.reservoir import Reservoir
from pymethis.model.mutation import LONGEST_ALLELE
from pymethis.tables.columns import as_numbers, holds_numbers

_LOCUS_HEADINGS = ("locus", "snp", "id", "marker", "rsid", "rs", "variant")
_PLACE_HEADINGS = ("chr", "#chr", "chrom", "#chrom", "chromosome", "pos", "position", "bp", "cm")
_ALLELE_HEADING = "allele"
_SUM_TOLERANCE = 0.02  # room for rounding to two decimals


def population_columns(frame: pd.DataFrame) -> list[str]:
    return [
        name
        for name in frame
        if name.lower() not in (*_LOCUS_HEADINGS, *_PLACE_HEADINGS, _ALLELE_HEADING) and holds_numbers(frame[name])
    ]


def from_frequencies(frame: pd.DataFrame, origin: str, columns: Mapping[str, str], motif: int | None) -> Reservoir:
    """A row a SNP; or, with a numeric column `allele`, a row for each allele of each microsatellite."""
    headings = {name.lower(): name for name in frame}
    locus = next((frame[headings[name]].astype(str) for name in _LOCUS_HEADINGS if name in headings), None)
    shares = as_numbers(frame[list(columns.values())], origin)
    place = f"{origin}, {frame.index.name or 'row'}"
    is_long = _ALLELE_HEADING in headings and holds_numbers(frame[headings[_ALLELE_HEADING]])
    if (
        wrong := ~(shares.fillna(0) if is_long else shares).apply(lambda column: column.between(0, 1)).all(axis=1)
    ).any():
        raise PymethisError(f"{place} {wrong.idxmax()}: a frequency is missing or outside 0 to 1. Mend it.")
    if not is_long:
        if locus is not None and locus.duplicated().any():
            raise PymethisError(
                f"{place} {locus.duplicated().idxmax()}: this locus is listed twice. Give a SNP one row."
            )
        names = None if locus is None else pd.Index(locus)
        return Reservoir(origin, tuple(columns), len(frame), shares.to_numpy().T.copy(), locus_names=names)

    if locus is None:
        raise PymethisError(f"{origin} has a column `allele` but none called `locus`. Add it.")
    lengths = as_numbers(frame[[headings[_ALLELE_HEADING]]], origin).iloc[:, 0]
    if (wrong := ~lengths.between(1, LONGEST_ALLELE) | (lengths % 1 > 0)).any():
        raise PymethisError(f"{place} {wrong.idxmax()}: an allele must be a length in whole bases. Mend it.")
    totals = shares.groupby(locus).transform("sum")
    if (wrong := ((totals - 1).abs() > _SUM_TOLERANCE).any(axis=1)).any():
        raise PymethisError(
            f"{place} {wrong.idxmax()}: the frequencies of {locus[wrong].iloc[0]} do not sum to 1. Mend them."
        )
    loci, names = pd.factorize(locus)
    motifs = None if motif is None else np.full(len(names), motif)
    frequencies = (shares / totals).fillna(0).to_numpy().T
    return replace(
        Reservoir.of_alleles(origin, tuple(columns), loci, lengths.to_numpy(), frequencies, motifs), locus_names=names
    )
