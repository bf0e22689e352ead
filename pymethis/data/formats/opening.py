"""Picks the reader for a genotype file, by its name or else by how it starts."""

import re
from contextlib import suppress
from pathlib import Path

from pymethis.data.calls import GenotypeFile
from pymethis.data.formats import genepop, htslib, plink, structure, vcf
from pymethis.errors import PymethisError
from pymethis.files import PathLike, read_blocks, read_text, require_file

_FILESETS = {
    (".bed", ".bim", ".fam"): plink.BedFile,
    (".pgen", ".pvar", ".psam"): plink.PgenFile,
    (".ped", ".map"): plink.read_ped,
}
_VCF_STARTS = (b"##", b"#CHROM")


def open_genotypes(genotypes: PathLike, label_columns: int | None = None) -> tuple[Path, GenotypeFile]:
    path = Path(genotypes).expanduser()
    for suffixes, reader in _FILESETS.items():
        if path.suffix in suffixes:
            return path, reader(path.with_suffix(""))
        if not path.is_file() and Path(f"{path}{suffixes[0]}").exists():
            return path, reader(path)
    path = require_file(path, "genotype file")
    suffix = Path(re.sub(r"\.b?gz$", "", path.name.lower())).suffix
    if suffix == ".arp":
        raise PymethisError(
            f"{path} is an Arlequin file, which serves as a reservoir for the sources and not as the observed "
            "genotypes. Give it to `read_reservoir`, or under [reservoir] in the study file."
        )
    if (start := _start(path)).startswith(_VCF_STARTS):
        return path, vcf.VcfFile(path)
    if suffix in (".vcf", ".bcf") or start.startswith(b"BCF"):
        return path, htslib.HtslibFile(path)
    text = read_text(path)
    lines = {number: line for number, line in enumerate(text.splitlines(), 1) if line.strip(" \t,;")}
    if text[-1:].isdecimal():
        _refuse_cut_number(path, lines)
    if suffix in (".gen", ".genepop") or any(map(genepop.POP_LINE.fullmatch, list(lines.values())[1:])):
        return path, genepop.read_genepop(path, lines)
    return path, structure.read_structure(path, lines, label_columns)


def _refuse_cut_number(path: Path, lines: dict[int, str]) -> None:
    """A file that stops within its last number would otherwise give a short allele."""
    *others, last = (found[1] for line in lines.values() if (found := re.search(r"(\d+)\s*$", line[-20:])))
    if last not in others and len(last) < max(map(len, others), default=0):
        raise PymethisError(
            f"{path}, line {max(lines)}: the file seems cut short in {last}. If it is whole, end the line."
        )


def _start(path: Path) -> bytes:
    with suppress(PymethisError):  # the reader will say what is wrong
        return next(read_blocks(path, 64), (1, b""))[1].lstrip()
    return b""
