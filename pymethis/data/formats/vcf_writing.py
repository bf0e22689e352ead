"""Writes simulated genotypes as VCF."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from pymethis.data.dataset import Sample
from pymethis.data.snps import SnpSample
from pymethis.files import replacing

_SNP_CALLS = np.array(["0/0", "0/1", "1/1", "./."], object)
_COPIES = np.array(["0", "1", "2", "."], object)
_FEWEST_METHIS_LENGTHS = 100


def write_vcf(
    path: Path,
    sample: Sample,
    names: Sequence[str],
    sites: pd.DataFrame,
    *,
    ancestry: Mapping[str, NDArray[np.int8]] | None = None,
    order: NDArray[np.intp] | slice = slice(None),
) -> None:
    """With gzip if the name ends in .gz. `order` rearranges the people; `ancestry` is (people, loci) by source.

    A microsatellite is written as MetHis writes it: the number in a call is the allele's length.
    """
    is_placed = (sites["chromosome"] != "").all()
    chromosomes = sites["chromosome"] if is_placed else pd.Series("1", sites.index)
    positions = sites["position"] if is_placed else 2000 * np.arange(1, len(sites) + 1)
    header = [
        "##fileformat=VCFv4.2",
        "##source=pymethis",
        *(f"##contig=<ID={name}>" for name in chromosomes.unique()),
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">',
    ]
    if ancestry:
        sources = re.sub(r'["\\\s]+', " ", ", ".join(ancestry))
        header.append(
            f'##FORMAT=<ID=ANC,Number={len(ancestry)},Type=Integer,Description="True number of alleles from {sources}">'
        )
    keys = "GT:ANC" if ancestry else "GT"
    columns = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *np.array(names)[order]]
    with replacing(path) as scratch, pa.output_stream(str(scratch), "gzip" if path.suffix == ".gz" else None) as file:
        file.write("\n".join([*header, "\t".join(columns), ""]).encode())
        records = zip(chromosomes, positions, sites["name"], _records(sample, sites), strict=True)
        for locus, (chromosome, position, name, (alleles, calls)) in enumerate(records):
            for separator, copies in zip(":" + "," * len(ancestry or ()), (ancestry or {}).values(), strict=False):
                calls = calls + (separator + _COPIES)[copies[:, locus]]
            fields = f"{chromosome}\t{position}\t{'_'.join(name.split())}\t{alleles}\t.\tPASS\t.\t{keys}\t"
            file.write((fields + "\t".join(calls[order]) + "\n").encode())


def _records(sample: Sample, sites: pd.DataFrame) -> Iterator[tuple[str, NDArray[np.object_]]]:
    """Each locus's REF and ALT columns, and its calls."""
    if isinstance(sample, SnpSample):
        for pair, dosages in zip(sites.get("alleles", [""] * len(sites)), sample.dosages().T, strict=True):
            yield (pair.replace("/", "\t") if re.fullmatch("[ACGT]/[ACGT]", pair) else "A\tG"), _SNP_CALLS[dosages]
        return
    longest = max(int(sample.lengths.max()), _FEWEST_METHIS_LENGTHS)
    numbers = np.array([*map(str, range(longest + 1)), "."], object)
    for lengths in sample.lengths.swapaxes(0, 1):
        alleles = ",".join(f"CN{n}" for n in range(max(int(lengths.max()), _FEWEST_METHIS_LENGTHS)))
        yield f"A\t{alleles}", numbers[lengths[:, 0]] + "/" + numbers[lengths[:, 1]]
