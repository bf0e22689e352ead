"""Writes simulated genotypes as VCF."""

import gzip
import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.evidence.genotypes.markers import Genotypes
from pymethis.evidence.genotypes.snps.snp_sample import SnpSample
from pymethis.io.files import replacing
from pymethis.io.formats.calls import block_length
from pymethis.parallel import map_in_threads

_SNP_CALLS = np.array([b"\t0/0", b"\t0/1", b"\t1/1", b"\t./."])
_COPIES = np.array([b"0", b"1", b"2", b"."])
_FEWEST_METHIS_LENGTHS = 100


def write_vcf(
    path: Path,
    sample: Genotypes,
    names: Sequence[str],
    sites: pd.DataFrame,
    *,
    ancestry: Mapping[str, NDArray[np.int8]] | None = None,
    order: NDArray[np.intp] | slice = slice(None),
) -> None:
    """Write a sample as VCF, compressed with gzip if the file's name ends in .gz.

    `order` rearranges the people. `ancestry` has, for each source, the (people, loci) numbers of alleles that came from
    it, which go in the field ANC. A microsatellite is written as MetHis writes it: the number in a call is the allele's
    length.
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
    fixed = pd.DataFrame({"chromosome": chromosomes, "position": positions, "name": sites["name"]})
    fixed = fixed.assign(name=fixed["name"].str.replace(r"\s+", "_", regex=True), alleles=_alleles(sample, sites))
    dosages, step = sample.dosages() if isinstance(sample, SnpSample) else None, block_length(8 * len(names))
    compress = partial(gzip.compress, compresslevel=2, mtime=0) if path.suffix == ".gz" else bytes

    def lines(first: int) -> bytes:
        some = slice(first, first + step)
        cells = _cells(sample.genotypes[:, some] if dosages is None else dosages[:, some], ancestry or {}, some)
        starts = ("\t".join(map(str, (*row, ".", "PASS", ".", keys))) for row in fixed[some].to_numpy().tolist())
        text = b"".join(
            start.encode() + row.tobytes() + b"\n" for start, row in zip(starts, cells[:, order], strict=True)
        )
        return compress(text.replace(b"\0", b""))

    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(compress("\n".join([*header, "\t".join(columns), ""]).encode()))
        file.writelines(map_in_threads(lines, range(0, len(sites), step), None))


def _alleles(sample: Genotypes, sites: pd.DataFrame) -> Any:
    """Each locus's REF and ALT columns."""
    if isinstance(sample, SnpSample):
        pairs = sites.get("alleles", pd.Series("", sites.index))
        return pairs.str.replace("/", "\t").where(pairs.str.fullmatch("[ACGT]/[ACGT]"), "A\tG")
    longest = sample.lengths.max(axis=(0, 2)).clip(_FEWEST_METHIS_LENGTHS).tolist()
    listed = {count: "A\t" + ",".join(f"CN{n}" for n in range(count)) for count in set(longest)}
    return [listed[count] for count in longest]


def _cells(genotypes: NDArray[Any], ancestry: Mapping[str, NDArray[np.int8]], some: slice) -> NDArray[np.uint8]:
    """The text of each call, with its leading tab, as (loci, people, bytes) padded with zeros.

    `genotypes` holds (people, loci) dosages or (people, loci, 2) lengths, for the loci in the slice `some`.
    """
    if genotypes.ndim == 2:
        parts = [_SNP_CALLS[genotypes.T]]
    else:
        numbers = [*map(str, range(genotypes.max(initial=0) + 1)), "."]
        parts = [
            np.array([mark + n for n in numbers], bytes)[side] for mark, side in zip("\t/", genotypes.T, strict=True)
        ]
    for number, copies in enumerate(ancestry.values()):
        parts.append(np.strings.add(b"," if number else b":", _COPIES)[copies[:, some].T])
    return np.concatenate([np.ascontiguousarray(part)[..., None].view(np.uint8) for part in parts], axis=2)
