"""The accepted layouts of genetic maps, PLINK's lists and local ancestry files, and the known genotype formats.

A file that fits none of the layouts for its kind is refused with a message that lists them.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

NUMBER = r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?"
TEXT = r".+"

type Columns = Mapping[str, Sequence[str]]


@dataclass(frozen=True, eq=False)
class Headed:
    """A table whose header names its columns, in any order. Other columns may be there too.

    Attributes:
        name: The layout, as an error describes it.
        headings: For each column, a regular expression for its heading, once that is reduced to lower-case letters.
        required: The columns that must be there; by default, all.
    """

    name: str
    headings: Mapping[str, str] = field(default_factory=dict)
    required: Sequence[str] | None = None


@dataclass(frozen=True, eq=False)
class Headless:
    """A table without a header.

    Attributes:
        name: The layout, as an error describes it.
        cells: For each column in order, a regular expression that its cells match.
        more: A regular expression for the cells of any further columns; None if there may be no more.
        rule: A test of the first rows, given by column, that tells this layout from others with similar cells.
    """

    name: str
    cells: Mapping[str, str]
    more: str | None = None
    rule: Callable[[Columns], bool] = lambda columns: True


type FileLayout = Headed | Headless


def _numbers(cells: Sequence[str]) -> list[float]:
    try:
        return [float(cell.replace(",", ".")) for cell in cells]
    except ValueError:
        return []


def _is_plinks_map(columns: Columns) -> bool:
    """Tell a PLINK .map from a headerless Eagle map, whose four columns have the position second and cM last."""
    positions, names = _numbers(columns["position"]), _numbers(columns["name"])
    return all(place % 1 == 0 for place in positions) and (not names or max(names) < 1000 * max(positions))


def _is_rfmixs_map(columns: Columns) -> bool:
    """Whether the first column repeats a value, as chromosomes do and positions do not."""
    return len(set(columns["chromosome"])) < len(columns["chromosome"])


def _are_adjoining(columns: Columns) -> bool:
    """Whether each interval starts where the previous one ends."""
    return _numbers(columns["start"])[1:] == _numbers(columns["end"])[:-1]


def _headed_by(*names: str) -> dict[str, str]:
    return {name: name for name in names}


ANY_TABLE = Headed("a line of column names, one for each column, above rows with numbers")

# Genetic maps

_CHROMOSOME = "(chr|chm|chrom|chromosome|lg|linkagegroup|contig|scaffold)(name|id|number)?"
_DISTANCE = "(cum|cumulative|avg|sexaveraged)?(g|gen|genetic)?(map)?(pos|position|dist|distance)?(in)?"
_MAP_HEADINGS = {
    "chromosome": _CHROMOSOME,
    "position": "(p|phys|physical|bp|base|basepair)?(pos|position|coordinate)(in)?(bp|b|hg|grch)?|bp|base(pair)?s?",
    "cM": f"{_DISTANCE}(cm|centimorgans?)(pos|position)?|(g|gen|genetic)(map)?(pos|position|dist|distance)?|map",
    "Morgans": f"{_DISTANCE}(m|morgans?)",
    "rate": ".*rate.*|cm(per)?mb",
}
DECODE_MAP = Headed(
    "deCODE's: Chr, Begin, End, cMperMb, cM",
    {"chromosome": _CHROMOSOME, "start": "begin", "position": "end", "rate": "cmpermb", "cM": "cm"},
)
PYRHO_MAP = Headless(
    "pyrho's, without a header: start, end, rate for each base",
    dict.fromkeys(("start", "end", "rate"), NUMBER),
    rule=_are_adjoining,
)
MAPS = (
    DECODE_MAP,
    Headed("HapMap's, Eagle's, SHAPEIT's, IMPUTE's, or any headed chr, pos and cM", _MAP_HEADINGS, ["position", "cM"]),
    Headed("the same, headed chr, pos and Morgans", _MAP_HEADINGS, ["position", "Morgans"]),
    Headless(
        "PLINK's .map, without a header: chromosome, name, cM, position",
        {"chromosome": TEXT, "name": TEXT, "cM": NUMBER, "position": NUMBER},
        rule=_is_plinks_map,
    ),
    Headless(
        "PLINK's .bim: the same, and two alleles",
        {"chromosome": TEXT, "name": TEXT, "cM": NUMBER, "position": NUMBER, "alt": TEXT, "ref": TEXT},
    ),
    Headless(
        "RFMix's and Gnomix's, without a header: chromosome, position, cM",
        {"chromosome": TEXT, "position": NUMBER, "cM": NUMBER},
        rule=_is_rfmixs_map,
    ),
    PYRHO_MAP,
)

# PLINK's lists

PLINK_MAPS = (
    Headless("chromosome, name, cM, position", {"chrom": TEXT, "id": TEXT, "cm": NUMBER, "pos": NUMBER}),
    Headless("chromosome, name, position", {"chrom": TEXT, "id": TEXT, "pos": NUMBER}),
)
PLINK_SITES: tuple[FileLayout, ...] = (
    Headed(
        ".pvar, headed #CHROM, POS, ID, REF and ALT",
        _headed_by("chrom", "pos", "id", "ref", "alt", "filter"),
        ["chrom", "pos", "id", "ref", "alt"],
    ),
    *(Headless(f".bim: {own.name}, two alleles", {**own.cells, "alt": TEXT, "ref": TEXT}) for own in PLINK_MAPS),
)
PLINK_PEOPLE = (
    Headed(".psam, headed #FID and IID, or #IID", _headed_by("fid", "iid") | {"population": "pop(ulation)?"}, ["iid"]),
    Headless(
        ".fam: family, name, father, mother, sex, phenotype",
        dict.fromkeys(("fid", "iid", "father", "mother", "sex"), TEXT),
        more=TEXT,
    ),
)

# The Reich lab's lists, and likelihoods

_SNP = {"name": TEXT, "chromosome": TEXT, "Morgans": NUMBER, "position": NUMBER}
EIGENSTRAT_SITES = (
    Headless(".snp: name, chromosome, Morgans, position, two alleles", _SNP | {"counted": TEXT, "other": TEXT}),
    Headless("the same without the alleles", _SNP),
)
EIGENSTRAT_PEOPLE = (
    Headless(".ind: name, sex as M, F or U, group", {"name": TEXT, "sex": "(?i)[MFU]", "group": TEXT}),
)
BEAGLE = Headed(
    "Beagle's: marker, allele1, allele2, and three columns a sample",
    {"marker": "marker"},
)

# Local ancestry

_START, _END, _CM = "(start|begin|from|spos)", "(end|stop|to|epos)", "(cm|gen|genetic)"
_TRACT_HEADINGS = {
    "chromosome": _CHROMOSOME,
    "start": f"(chrom|bp)?{_START}(bp|pos)?",
    "end": f"(chrom|bp)?{_END}(bp|pos)?",
    "start_cm": f"{_CM}{_START}|{_START}{_CM}|sgpos",
    "end_cm": f"{_CM}{_END}|{_END}{_CM}|egpos",
    "label": "label|ancestry|anc|assignment|source|origin",
    "sample": "(sample|individual|person|ind)(id)?|iid|id",
    "haplotype": "hap|haplotype|copy",
    "sex": "sex",
}
_BED = {"chromosome": TEXT, "start": NUMBER, "end": NUMBER, "label": TEXT}
RFMIX_CALLS = Headed(
    "RFMix 2's and Gnomix's .msp: chm, spos, epos, sgpos, egpos, n snps, and two columns a sample",
    _headed_by("chm", "spos", "epos", "sgpos", "egpos", "nsnps"),
)
RFMIX_POSTERIORS = Headed(
    "their .fb: chromosome, physical_position, genetic_position, genetic_marker_index, and the posteriors",
    _headed_by("chromosome", "physicalposition", "geneticposition", "geneticmarkerindex"),
)
TRACTS = (
    RFMIX_CALLS,
    RFMIX_POSTERIORS,
    Headed(
        "any headed chromosome, start, end and ancestry, and if it holds several, sample and haplotype",
        _TRACT_HEADINGS,
        ["chromosome", "start", "end", "label"],
    ),
    Headed("the same with start_cm and end_cm", _TRACT_HEADINGS, ["chromosome", "start_cm", "end_cm", "label"]),
    Headless("BED, without a header: chromosome, start, end, ancestry", _BED),
    Headless("the same, then start cM and end cM", _BED | {"start_cm": NUMBER, "end_cm": NUMBER}),
)
RFMIX_1 = (Headless("RFMix 1's: a row of numbers for each SNP", {}, more=NUMBER),)
RFMIX_1_LOCATIONS = (
    Headless("each SNP's cM", {"cM": NUMBER}),
    Headless("its position and cM, and perhaps its name", {"position": NUMBER, "cM": NUMBER}, more=TEXT),
    Headed("the same, headed pos and cM", _MAP_HEADINGS, ["cM"]),
)

# Genotypes


class GenotypeFormat(NamedTuple):
    """A genotype format, and how to recognise it.

    Attributes:
        name: The format, as an error describes it.
        start: A regular expression for the file's first bytes. The default matches nothing.
        suffixes: File suffixes that identify the format when its contents do not.
        remedy: What to do instead, for a format that is recognised but cannot be read.
    """

    name: str
    start: bytes = b"(?!)"
    suffixes: tuple[str, ...] = ()
    remedy: str = ""


_TO_PLINK = "Convert it with PLINK's --make-bed, or give the file that it was made from."
_TO_VCF = "Give the VCF or the PLINK files that it was made from."
_TO_GENEPOP = "Export it as GENEPOP."
GENOTYPES = (
    GenotypeFormat("VCF", rb"\s*(##|#CHROM\b)", (".vcf",)),
    GenotypeFormat("BCF", rb"BCF\x02", (".bcf",)),
    GenotypeFormat("DIYABC's SNP file", rb"(?i)\s*+(.*\n)?\s*+IND\s+SEX\s+POP\s"),
    GenotypeFormat("GENEPOP", rb"(?is).+?\n[ \t]*pop([ \t][^,\n]*+)?[ \t,]*+\n\s*+[^\n,]*+,", (".gen", ".genepop")),
    GenotypeFormat(
        "an Arlequin file",
        rb"(?is).*\[Profile\]",
        (".arp",),
        "It serves as a reservoir for the sources, and not as the observed genotypes. Give it to `read_reservoir`, or "
        "under [reservoir] in the study file.",
    ),
    GenotypeFormat("DIYABC's file of pools", rb"(?i).*\n\s*POOL\s", (), "Give the genotypes of individuals."),
    GenotypeFormat("PLINK's table of dosages", rb"FID\s+IID\s+PAT\s|CHR\s+SNP\s+\(C\)M\s", (), _TO_VCF),
    GenotypeFormat("a transposed PLINK or an Oxford file", suffixes=(".tped", ".tfam", ".haps"), remedy=_TO_PLINK),
    GenotypeFormat("a table of dosages", suffixes=(".012", ".lfmm"), remedy=_TO_VCF),
    GenotypeFormat("EIGENSTRAT's", rb"T?GENO |[0129]{7,}\n", (), "Name it NAME.geno, beside NAME.snp and NAME.ind."),
    GenotypeFormat("Beagle likelihoods", rb"(?i)\s*marker\s+allele[1A]\s", (".beagle",)),
    GenotypeFormat("a HapMap table", rb"rs#?\s+alleles\s", (), _TO_VCF),
    GenotypeFormat("TreeMix's counts", rb".*\n(\d++,\d++[ \t]++(?=\d))++\d+,\d+[ \t]*\n", (), _TO_VCF),
    GenotypeFormat("an FSTAT file", rb"\s*(\d+[ \t]+){3}[123][ \t]*\n\S+[ \t]*\n", (), _TO_GENEPOP),
    GenotypeFormat(
        "STRUCTURE",
        rb"(?m)(.*\n){0,9}?[ \t]*\S.*[\dA]\"?[ \t,;]+\"?(-?\d+|NA)\"?[ \t,;]*$",
        (".str", ".stru", ".structure", ".strct_in"),
    ),
)

AGES = (
    Headed(
        "sample, age (headed so, in years before the present)",
        {"sample": "(sample|individual|genetic)?(id|name)?|iid", "age": "(age|years|date)(in)?(years)?(bp|ago)?|bp"},
    ),
    Headless("a sample's name and its age, without a header", {"sample": TEXT, "age": NUMBER}),
)
