"""A small made-up cohort that tests write in the layouts of real programs: sources A and B, and their mixture M."""

from pathlib import Path

import numpy as np
from helpers import make_dosages, write_populations

SIZES = (8, 8, 8)
POPULATIONS = np.repeat(["A", "B", "M"], SIZES)
NAMES = [f"{population}{number}" for number, population in enumerate(POPULATIONS)]
IS_MALE = np.arange(len(NAMES)) % 2 == 0
STUDY = {"populations": "populations.tsv", "admixed": "M", "sources": ["A", "B"]}
CALLS = np.array(["0/0", "0/1", "1/1", "./."])


def make_sites(chromosomes, each=30, step=1_000_000):
    """Each site's chromosome and position, and the (sites, people) dosages."""
    places = [(str(name), step * (1 + number)) for name in chromosomes for number in range(each)]
    return places, make_dosages(SIZES, len(places)).T.copy()


def with_one_copy(places, dosages, chromosome, people):
    """As callers write a single X or Z: homozygous."""
    cells = np.ix_([name == chromosome for name, _ in places], people)
    dosages[cells] = 2 * (dosages[cells] > 0)
    return dosages


def write_lists():
    write_populations(Path("populations.tsv"), NAMES, POPULATIONS)
    write_populations(Path("sex.tsv"), NAMES, np.where(IS_MALE, "male", "female"))


def write_vcf(places, cells, keys="GT", header="", alternate="G", name="x.vcf"):
    """`cells` is (sites, people) text, or dosages. The lists of populations and sexes are written too."""
    cells = CALLS[cells] if np.asarray(cells).dtype.kind == "i" else cells
    rows = [["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *NAMES]]
    rows += [[*place, ".", "A", alternate, ".", ".", ".", keys, *row] for place, row in zip(places, cells, strict=True)]
    write_rows(name, rows, top=f"##fileformat=VCFv4.2\n{header}")
    write_lists()
    return name


def write_rows(name, rows, separator="\t", top=""):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(top + "".join(separator.join(map(str, row)) + "\n" for row in rows), encoding="utf-8")
    return name


def even_map(chromosomes):
    """Rows of chromosome, position and cM, at 1 cM/Mb."""
    return [(name, position, position / 1e6) for name in chromosomes for position in (1, 20_000_000, 40_000_000)]
