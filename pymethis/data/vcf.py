"""VCF and BCF, through htslib."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from cyvcf2 import VCF
from cyvcf2.cyvcf2 import set_htslib_log_level
from numpy.typing import NDArray

from pymethis.data.calls import BLOCK_SITES, MISSING, NOT_DIPLOID, Site
from pymethis.errors import PymethisError

_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")


class VcfFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        set_htslib_log_level(0)  # it would warn of every contig that the header leaves out
        _refuse_cut_bgzf(path)
        try:
            self._vcf = VCF(str(path.absolute()))
        except Exception:  # cyvcf2 raises the base class
            raise PymethisError(
                f"Cannot read {path} as VCF or BCF. A VCF starts with '##fileformat=VCF' and has a #CHROM line, "
                "separated by tabs, that names each sample once. For PLINK, give the .bed file."
            ) from None
        self.samples: Sequence[str] = [name.strip() for name in self._vcf.samples]

    def blocks(self, people: Sequence[int]) -> Iterator[tuple[list[Site], NDArray[np.int8]]]:
        written = self._vcf.samples
        names = [written[person] for person in people]
        if not any("," in name or name.startswith(("^", "-")) for name in names):  # htslib's list syntax
            self._vcf.set_samples(names)
        column_of = {name: column for column, name in enumerate(self._vcf.samples)}
        columns = [column_of[name] for name in names]
        records = self._records()
        while block := list(islice(records, BLOCK_SITES)):
            sites, calls = zip(*block, strict=True)
            alleles = np.stack(calls)
            first, second = alleles[:, :, 0], alleles[:, :, 1]
            dosages = (first > 0).astype(np.int8) + (second > 0)
            dosages[second == NOT_DIPLOID] = NOT_DIPLOID
            dosages[(first == MISSING) | (second == MISSING)] = MISSING
            yield list(sites), dosages[:, columns]

    def _records(self) -> Iterator[tuple[Site, NDArray[np.int16]]]:
        place, people = "the first record", len(self._vcf.samples)
        while True:
            try:
                record = next(self._vcf, None)
                if record is None:
                    return
                # htslib can hand back a blank or cut line as a record, and asking for its alleles then crashes.
                if not (record.FORMAT and record.CHROM):
                    raise ValueError("a record without genotypes")
                site = Site(record.CHROM, record.POS, record.ID or ".", (record.REF, *record.ALT), not record.FILTER)
                calls = _diploid_calls(record, people)
            except Exception:
                raise PymethisError(
                    f"{self._path}: cannot read {place}. The file is cut short there, or has a blank line, stray "
                    "spaces or another fault. Mend the line, or make the file again."
                ) from None
            place = f"the record after {site.chromosome}:{site.position}"
            yield site, calls


def _diploid_calls(record: Any, people: int) -> NDArray[np.int16]:
    """Two alleles a person and a spare column. cyvcf2's own codes for absent alleles are also ours."""
    if "GT" not in record.FORMAT:
        return np.full((people, 3), MISSING, np.int16)
    calls = record.genotype.array()
    if calls.shape[1] == 3:
        return calls
    diploid = calls[:, [0, 1, 1]]
    diploid[(calls[:, :-1] != NOT_DIPLOID).sum(axis=1) != 2, 1] = NOT_DIPLOID
    return diploid


def _refuse_cut_bgzf(path: Path) -> None:
    """htslib only warns of a bgzip file that stops between blocks, and reads the part that is there."""
    with path.open("rb") as file:
        start = file.read(16)
        file.seek(max(path.stat().st_size - len(_BGZF_END), 0))
        if start[:4] == _BGZF_END[:4] and start[12:14] == b"BC" and file.read() != _BGZF_END:
            raise PymethisError(f"{path} is cut short: it lacks bgzip's end marker. Copy or download it again.")
