"""GENEPOP files, and the SNP files of DIYABC, which reads its microsatellites from GENEPOP's format too.

GENEPOP has a title, the loci's names, and a "Pop" line before each population's people. DIYABC's SNP file has a title,
a line IND SEX POP with each locus's type, and a row of 0, 1, 2 or 9 for each person.
"""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pymethis.errors import PymethisError
from pymethis.io.formats.calls import MISSING, NOT_DIPLOID, Calls, CallTable, as_sites

POP_LINE = re.compile(r"\s*pop(?:\s+(?P<name>[^,\s][^,]*?))?[\s,]*", re.IGNORECASE)

_TYPED_LOCUS = re.compile(r"(.*?)\s*(?:<([AHXYM])>)?")  # DIYABC writes a locus's type after its name, as in <A>
_WIDEST = 6

# The chromosome given to each of DIYABC's locus types. Only type A is diploid and autosomal.
LOCUS_TYPES = {"A": "", "H": "haploid", "X": "X", "Y": "Y", "M": "MT"}

_LABELS = ["IND", "SEX", "POP"]
_ALLELES = np.full((2, 256), MISSING, np.int16)
_ALLELES[:, list(b"012")] = [[0, 0, 1], [0, 1, 1]]


@dataclass
class _Person:
    line: int
    population: int
    name: str
    genotypes: str


def read_genepop(path: Path, lines: Mapping[int, str]) -> CallTable:
    """Read a GENEPOP file from its non-blank `lines`, which are keyed by line number.

    A population can be referred to by its number from 1, by a name after "Pop", or by the name of its last or first
    person.
    """
    header, people, titles = _sections(path, lines)
    genotypes = pa.array([person.genotypes for person in people], pa.large_string())
    cells = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(genotypes))
    counts = [
        count * bool(person.genotypes.strip())
        for count, person in zip(cells.value_lengths().to_pylist(), people, strict=True)
    ]
    loci = Counter(counts).most_common(1)[0][0]
    for person, count in zip(people, counts, strict=True):
        if count != loci or not count:
            raise PymethisError(
                f"{path}, line {person.line}: {count} genotypes, where most people have {loci}. The line is cut "
                "short or has a stray space; mend it."
            )
    names = _locus_names(path, header, loci)
    typed = list(map(_TYPED_LOCUS.fullmatch, names))
    first = {person.population: person.name for person in reversed(people)}
    last = {person.population: person.name for person in people}
    populations = [(str(p := person.population), titles[p - 1], last[p], first[p]) for person in people]
    return CallTable(
        [person.name for person in people],
        populations,
        as_sites([LOCUS_TYPES[one[2] or "A"] for one in typed if one], 0, [one[1] for one in typed if one]),
        _calls(path, people, names, cells.flatten()),
    )


def _sections(path: Path, lines: Mapping[int, str]) -> tuple[list[str], list[_Person], list[str]]:
    """Split the file into its header lines, its people, and each population's name after "Pop" (or "")."""
    header: list[str] = []
    people: list[_Person] = []
    titles: list[str] = []
    for number, line in lines.items():
        if header and (pop := POP_LINE.fullmatch(line)):
            titles.append(pop["name"] or "")
        elif not titles:
            header.append(line)
        elif "," in line:
            name, _, genotypes = (text if "," in (text := line.rstrip(", \t")) else line).rpartition(",")
            people.append(_Person(number, len(titles), name.strip(), genotypes))
        elif people and people[-1].population == len(titles) and line.split()[0].isdecimal():
            people[-1].genotypes += " " + line  # a person may run over several lines
        else:
            raise PymethisError(f"{path}, line {number}: no comma follows the person's name. Add one.")
    if not people:
        raise PymethisError(
            f"{path} has no line that says Pop with people after it, so it is not a GENEPOP file. Check the file."
        )
    return header, people, titles


def _locus_names(path: Path, header: list[str], loci: int) -> list[str]:
    def listed(title_lines: int) -> list[str]:
        return [name.strip() for line in header[title_lines:] for name in line.split(",") if name.strip()]

    for names in (listed(1), header[-1].split(), listed(0) if len(header) in (1, loci) else [], listed(2)):
        if len(names) == loci:
            return names
    raise PymethisError(
        f"{path} names {len(listed(1))} loci below its title, but its people have {loci} genotypes. List each "
        "locus once, on a line of its own or between commas."
    )


def _calls(path: Path, people: list[_Person], names: list[str], cells: pa.Array) -> Calls:
    """Decode genotypes such as 0102 or 183185 into a (2, loci, people) array of alleles."""
    widths = pc.binary_length(cells).to_numpy().clip(max=_WIDEST + 1).astype(np.int8).reshape(len(people), -1)
    if (is_stray := ~pc.ascii_is_decimal(cells).to_numpy(False) | (widths.ravel() > _WIDEST)).any():
        raise PymethisError(
            f"{path}, line {people[is_stray.argmax() // len(names)].line}: {cells[is_stray.argmax()].as_py()!r} is not "
            "a genotype. Write two alleles of 2 or 3 digits each, such as 183185, with zeros for a missing one."
        )
    codes = cells.cast(pa.int32()).to_numpy().reshape(widths.shape)
    is_padded = codes < (10 ** np.arange(_WIDEST, dtype=np.int32))[widths - 1]
    # A spreadsheet strips leading zeros, so a locus's widest genotype decides how many digits its alleles have.
    widest = np.where(codes > 0, widths, 0).max(axis=0)
    widest = np.where(widest > 0, widest, widths.max(axis=0))
    if len(mixed := np.argwhere((widths <= 4) & (widest > 4) & is_padded & (codes > 0))):
        row, locus = mixed[0]
        raise PymethisError(
            f"{path}, line {people[row].line}: {names[locus]} has fewer digits here than elsewhere. Give all its "
            "alleles 3 digits."
        )
    is_haploid = widest < 4
    calls = np.array(np.divmod(codes, np.where(is_haploid, 1, np.where(widest == 4, 100, 1000))), np.int16)
    calls[calls == 0] = MISSING
    calls[1][:, is_haploid] = NOT_DIPLOID
    return np.ascontiguousarray(calls.transpose(0, 2, 1))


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
