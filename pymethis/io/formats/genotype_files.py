"""Picks the reader for a genotype file, among the formats that layouts.py declares."""

import re
from pathlib import Path

from pymethis.errors import PymethisError
from pymethis.io.files import COMPRESSED, PathLike, read_blocks, read_text, require_file
from pymethis.io.formats import beagle, eigenstrat, genepop, plink, structure, vcf
from pymethis.io.formats.calls import GenotypeFile
from pymethis.io.layouts import GENOTYPES, GenotypeFormat

_FILESETS = {
    (".pgen", ".pvar", ".psam"): plink.PgenFile,
    (".bed", ".bim", ".fam"): plink.BedFile,
    (".ped", ".map"): plink.read_ped,
}
_START_BYTES = 1 << 22


def open_genotypes(genotypes: PathLike, label_columns: int | None = None) -> tuple[Path, GenotypeFile]:
    """Return the file's path and its reader. A fileset may be given by any of its files, or by its prefix."""
    path = Path(genotypes).expanduser()
    for suffixes, reader in _FILESETS.items():
        if path.suffix in suffixes:
            return path, reader(path.with_suffix(""))
    for suffixes, reader in () if path.is_file() else sorted(_FILESETS.items()):
        if Path(f"{path}{suffixes[0]}").exists():
            return path, reader(path)
    if geno := eigenstrat.find_fileset(path):
        return geno, eigenstrat.EigenstratFile(geno)
    path = require_file(path, "genotype file")
    if (found := _format_of(path)).remedy:
        raise PymethisError(f"{path} is {found.name}, which is not read as genotypes. {found.remedy}")
    if found.name in ("VCF", "BCF"):
        return path, vcf.VcfFile(path) if found.name == "VCF" else vcf.HtslibFile(path)
    if found.name == "Beagle likelihoods":
        return path, beagle.BeagleFile(path)
    text = read_text(path)
    lines = {number: line for number, line in enumerate(text.splitlines(), 1) if line.strip(" \t,;")}
    if text[-1:].isdecimal():
        _refuse_cut_number(path, lines)
    if found.name == "STRUCTURE":
        return path, structure.read_structure(path, lines, label_columns)
    return path, (genepop.read_genepop if found.name == "GENEPOP" else genepop.read_diyabc)(path, lines)


def _format_of(path: Path) -> GenotypeFormat:
    """Recognise a format by the file's first bytes, or else its suffix.

    STRUCTURE has no distinctive start, so its loose pattern is tried last, after the suffixes.
    """
    start, name = next(read_blocks(path, _START_BYTES), (1, b""))[1], Path(path.name.lower())
    suffix = (name.with_suffix("") if name.suffix in COMPRESSED else name).suffix
    *marked, last = GENOTYPES
    found = next((known for known in marked if re.match(known.start, start)), None)
    found = found or next((known for known in GENOTYPES if suffix in known.suffixes), None)
    if found or re.match(last.start, start):
        return found or last
    formats = ", ".join(known.name for known in GENOTYPES if not known.remedy)
    raise PymethisError(f"Cannot tell the format of {path}. Give one of PLINK (.bed, .pgen or .ped), .geno, {formats}.")


def _refuse_cut_number(path: Path, lines: dict[int, str]) -> None:
    """Refuse a file that seems cut short within its last number, which would otherwise be read as another allele."""
    *others, last = (found[1] for line in lines.values() if (found := re.search(r"(\d+)\s*$", line[-20:])))
    if last not in others and len(last) < max(map(len, others), default=0):
        raise PymethisError(
            f"{path}, line {max(lines)}: the file seems cut short in {last}. If it is whole, end the line."
        )
