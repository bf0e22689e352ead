"""BCF, and any field of a VCF, through htslib."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymethis.data.calls import (
    METHIS_LENGTHS,
    MISSING,
    NOT_DIPLOID,
    Calls,
    Counts,
    GenotypeFile,
    Sites,
    as_sites,
    block_length,
)
from pymethis.data.formats.vcf import refuse_cut_bgzf
from pymethis.errors import PymethisError, import_extra

type _Extract = Callable[[Any, int], Any]  # from a record and its number of samples


class HtslibFile(GenotypeFile):
    def __init__(self, path: Path) -> None:
        self._path = path
        self._library = import_extra("cyvcf2", "htslib", f"Reading {path} as BCF or as FLARE's calls")
        self._library.cyvcf2.set_htslib_log_level(0)  # it would warn of every contig that the header leaves out
        refuse_cut_bgzf(path)
        self._vcf = self._open()
        self.header: str = self._vcf.raw_header
        self.samples = [name.strip() for name in self._vcf.samples]
        first = (
            next(self._records(self._open(), lambda record, _: "AD" in record.FORMAT), None) if self.samples else None
        )
        if first and METHIS_LENGTHS in first[0][3]:
            self.markers = "microsatellites"
        self.has_depths = bool(first and first[1])

    def _open(self) -> Any:
        try:
            return self._library.VCF(str(self._path.absolute()))
        except Exception:  # cyvcf2 raises the base class
            raise PymethisError(
                f"Cannot read {self._path} as VCF or BCF. A VCF starts with '##fileformat=VCF' and has a #CHROM "
                "line, separated by tabs, that names each sample once. For PLINK, give the .bed file."
            ) from None

    def blocks(self, people: Sequence[int]) -> Iterator[tuple[Sites, Calls]]:
        columns = self._select(people)
        for sites, calls in self.batches(_diploid_calls):
            alleles = np.stack(calls)
            yield sites, np.array([alleles[:, :, 0], alleles[:, :, 1]]).take(columns, axis=2)

    def count_blocks(
        self, people: Sequence[int], *, with_depths: bool
    ) -> Iterator[tuple[Sites, Counts, Counts | None]]:
        columns = self._select(people)
        for sites, parts in self.batches(
            lambda record, count: (_calls(record, count), _depths(record, count) if with_depths else None)
        ):
            calls, depths = zip(*parts, strict=True)
            width = max(some.shape[1] for some in calls)
            alleles = np.full((len(sites), len(calls[0]), width - 1), MISSING, np.int16)
            for row, some in zip(alleles, calls, strict=True):
                row[:, : some.shape[1] - 1] = some[:, :-1]
            alleles = np.moveaxis(alleles.take(columns, axis=1), 2, 0)
            copies = np.stack(
                [sum((copy == allele).view(np.uint8) for copy in alleles) for allele in range(2)],
                axis=2,
                dtype=np.uint16,
            )
            yield (
                sites,
                copies,
                np.stack(depths).take(columns, axis=1).clip(0, 2**16 - 1).astype(np.uint16) if with_depths else None,
            )

    def _select(self, people: Sequence[int]) -> list[int]:
        """Have htslib skip the other samples, where it can, and return these people's columns."""
        written = self._vcf.samples
        names = [written[person] for person in people]
        if not any("," in name or name.startswith(("^", "-")) for name in names):  # htslib's list syntax
            self._vcf.set_samples(names)
        column_of = {name: column for column, name in enumerate(self._vcf.samples)}
        return [column_of[name] for name in names]

    def batches(self, extract: _Extract) -> Iterator[tuple[Sites, Sequence[Any]]]:
        records, length = self._records(self._vcf, extract), block_length(len(self._vcf.samples))
        while block := list(islice(records, length)):
            sites, extracted = zip(*block, strict=True)
            yield as_sites(*zip(*sites, strict=True)), extracted

    def _records(self, vcf: Any, extract: _Extract) -> Iterator[tuple[tuple[Any, ...], Any]]:
        place, people = "the first record", len(vcf.samples)
        while True:
            try:
                record = next(vcf, None)
                if record is None:
                    return
                # htslib can hand back a blank or cut line as a record, and asking for its alleles then crashes.
                if not (record.FORMAT and record.CHROM):
                    raise ValueError("a record without genotypes")
                alleles = ",".join((record.REF, *(record.ALT or ".")))
                site = record.CHROM, record.POS, record.ID or ".", alleles, not record.FILTER
                calls = extract(record, people)
            except Exception:
                raise PymethisError(
                    f"{self._path}: cannot read {place}. The file is cut short there, or has a blank line, stray "
                    "spaces or another fault. Mend the line, or make the file again."
                ) from None
            place = f"the record after {site[0]}:{site[1]}"
            yield site, calls


def _calls(record: Any, people: int) -> NDArray[np.int16]:
    """Each person's alleles, and a spare column."""
    return record.genotype.array() if "GT" in record.FORMAT else np.full((people, 3), MISSING, np.int16)


def _depths(record: Any, people: int) -> NDArray[np.int32]:
    """Reads of the first two alleles; negative if unknown."""
    depths = record.format("AD", int) if "AD" in record.FORMAT else None
    return depths[:, :2] if depths is not None and depths.shape[1] > 1 else np.zeros((people, 2), np.int32)


def _diploid_calls(record: Any, people: int) -> NDArray[np.int16]:
    """Two alleles a person and a spare column."""
    calls = _calls(record, people)
    if calls.shape[1] == 3:
        return calls
    diploid = calls[:, [0, 1, 1]]
    diploid[(calls[:, :-1] != NOT_DIPLOID).sum(axis=1) != 2, 1] = NOT_DIPLOID
    return diploid
