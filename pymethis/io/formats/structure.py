"""Reads STRUCTURE files. STRUCTURE keeps their layout in a separate file, so here it is inferred from the data.

A row has a person's name, then any label columns, of which the first is the population, and then alleles. It has one
allele per locus if each person has two rows, and otherwise two.
"""

import re
import sys
from collections import Counter
from collections.abc import Mapping
from itertools import dropwhile, groupby
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pymethis.errors import PymethisError
from pymethis.io.formats.calls import MISSING, Calls, CallTable, allele_extremes, unplaced_sites

type Cells = NDArray[np.str_]

_MOST_LABELS = 5
_WHOLE = r"-?\d{1,4}|NA|na"
_LARGEST_BASE_CODE = 4
_PROBABILITY = r"0(\.\d*)?|1(\.0*)?"
_LABEL_HEADINGS = r"(?i)#?((ind|indiv|individual|sample|label|name|pop|population)?_?(id|data|flag)?|locdata)"
_PAIRED_ENDINGS = (("", ""), ("1", "2"), ("a", "b"), ("A", "B"), ("", ".1"), ("", "_2"), ("", "b"))
_COMMON = 0.1
_TEXT = -32768  # marks a non-numeric cell in an array of numbers


def read_structure(path: Path, lines: Mapping[int, str], label_columns: int | None) -> CallTable:
    """`label_columns` is the number of columns between the name and the first allele, if the user gave it."""
    spaced = str.maketrans(',;"', "   ")  # few cells are distinct, so interning them below saves memory
    rows = {number: list(map(sys.intern, line.translate(spaced).split())) for number, line in lines.items()}
    header, body = _split_header(path, _without_phase_rows(rows))
    names = [cells[0] for cells in body.values()]
    labels, numbers = _numbers(path, body)
    has_two_rows = _has_two_rows(path, names, list(body))
    per_locus, width = 1 if has_two_rows else 2, numbers.shape[1]

    named = _named_loci(header, width, per_locus)
    names_each_column = width > 9 and any(0 <= width - len(_locus_names(cells)) <= 1 for cells in header)
    if names_each_column and not (has_two_rows or named) and label_columns is None:
        raise _not_diploid_alleles(path, "has one column for each locus, as if haploid or with one number a genotype")
    if label_columns is None and named:
        label_columns = width - per_locus * len(named)
        # With few loci, a title could be mistaken for their names, so check that the implied labels look like labels.
        if not all(_is_label(column, has_two_rows) for column in numbers[:, 1:label_columns].T):
            raise _unclear(path)
    elif label_columns is None:
        label_columns = _count_labels(path, labels, numbers, has_two_rows)
    loci, odd = divmod(width - label_columns, per_locus)
    if loci < 1 or odd:
        raise PymethisError(f"{path}: {label_columns} label columns leave no whole loci. Check `label_columns`.")
    if len(faults := np.argwhere(numbers[:, label_columns : labels.shape[1]] == _TEXT)):
        row, column = faults[0]
        raise _not_an_allele(path, list(body)[row], labels[row, label_columns + column])

    alleles = numbers[:, label_columns:]
    pairs = alleles.reshape(-1, 2, loci).transpose(1, 2, 0) if has_two_rows else alleles.reshape(-1, loci, 2).T
    step = 2 if has_two_rows else 1
    populations = [(str(label),) for label in labels[::step, 0]] if label_columns else []
    if len(named) != loci:
        named = [f"locus {number}" for number in range(1, loci + 1)]
    calls = _mark_missing(path, np.ascontiguousarray(pairs))
    return CallTable(names[::step], populations, unplaced_sites(named), calls)


def _not_diploid_alleles(path: Path, finding: str) -> PymethisError:
    return PymethisError(
        f"{path} {finding}. STRUCTURE is read with two alleles for each person and locus. Give that, or the VCF or "
        "PLINK files that this was made from."
    )


def _without_phase_rows(rows: dict[int, list[str]]) -> dict[int, list[str]]:
    """Drop the rows of phase probabilities that follow each person's row when STRUCTURE's PHASEINFO is set."""
    kept = {n: cells for n, cells in rows.items() if not all(re.fullmatch(_PROBABILITY, cell) for cell in cells)}
    return (
        kept if 4 * (len(rows) - len(kept)) > len(rows) and any("." in "".join(row) for row in rows.values()) else rows
    )


def _split_header(path: Path, rows: dict[int, list[str]]) -> tuple[list[list[str]], dict[int, list[str]]]:
    """Split the rows into the header (a title, locus names, map distances) and the people's rows, by line number."""
    width = Counter(map(len, reversed(rows.values()))).most_common(1)[0][0] if rows else 0
    first = next(
        (n for n, cells in rows.items() if len(cells) == width > 2 and re.fullmatch(_WHOLE, cells[-1], re.ASCII)), None
    )
    if first is None:
        raise PymethisError(
            f"{path} is not a STRUCTURE file, whose rows have a name and then alleles as whole numbers. Check the file."
        )
    header = [cells for number, cells in rows.items() if number < first]
    for number, cells in rows.items():
        is_person = number >= first or (cells[1:] and all(re.fullmatch(_WHOLE, cell) for cell in cells[2:][-9:] or "x"))
        if len(cells) != width and is_person and (number >= first or not re.fullmatch(r"-?[\d.]+", cells[0])):
            raise PymethisError(f"{path}, line {number}: {len(cells)} columns, where most have {width}. Mend the line.")
    return header, {number: cells for number, cells in rows.items() if number >= first}


def _not_an_allele(path: Path, line: int, cell: str) -> PymethisError:
    return PymethisError(
        f"{path}, line {line}: {str(cell)!r} is not an allele. Write a whole number, or -9 if missing."
    )


def _numbers(path: Path, body: dict[int, list[str]]) -> tuple[Cells, Calls]:
    """Parse the columns after the name: the first few, which may be labels, as text, and all of them as numbers."""
    labels = np.array([cells[1 : 1 + _MOST_LABELS] for cells in body.values()])
    numbers = np.empty((len(body), len(next(iter(body.values()))) - 1), np.int16)
    for row, (line, cells) in zip(numbers, body.items(), strict=True):
        try:
            row[:] = np.array(cells[1:], np.int16)
        except ValueError, OverflowError:
            for column, cell in enumerate(cells[1:]):
                if re.fullmatch(_WHOLE, cell, re.ASCII):
                    row[column] = MISSING if cell.isalpha() else int(cell)
                elif column < _MOST_LABELS:
                    row[column] = _TEXT
                else:
                    raise _not_an_allele(path, line, cell) from None
    return labels, numbers


def _has_two_rows(path: Path, names: list[str], lines: list[int]) -> bool:
    if len(set(names)) > 9 and all(len(list(rows)) == 4 for _, rows in groupby(names)):
        raise _not_diploid_alleles(path, "has four rows for each person")
    paired = [one == other for one, other in zip(names[::2], [*names[1::2], None], strict=False)]
    if not all(paired) and (paired[0] or 2 * sum(map(str.__eq__, names, names[1:], strict=False)) > len(paired)):
        row = 2 * paired.index(False)
        raise PymethisError(
            f"{path}, line {lines[row]}: {names[row]} has one row, where others have two. Add the other."
        )
    return all(paired)


def _locus_names(cells: list[str]) -> list[str]:
    """Return a header line's locus names, without the headings of the label columns.

    If every locus has a pair of headings with the same endings, as in L7.1 and L7.2, each pair gives one name.
    """
    names = list(dropwhile(lambda cell: re.fullmatch(_LABEL_HEADINGS, cell), cells))
    for first, second in _PAIRED_ENDINGS if len(names) > 4 else ():
        stems = [name.removesuffix(first) for name in names[::2]]
        if names == [stem + ending for stem in stems for ending in (first, second)]:
            return [stem.rstrip("._-") for stem in stems]
    return names


def _named_loci(header: list[list[str]], width: int, per_locus: int) -> list[str]:
    """Return the locus names from a header line that has about as many as the columns imply; otherwise []."""
    for cells in sorted(map(_locus_names, header), key=len, reverse=True):
        if cells and 0 <= width - per_locus * len(cells) <= _MOST_LABELS:
            return cells
    return []


def _count_labels(path: Path, labels: Cells, numbers: Calls, has_two_rows: bool) -> int:
    """Infer how many label columns lie between the name and the first allele. Raise an error if that is ambiguous."""
    has_text = (numbers[:, : labels.shape[1]] == _TEXT).mean(axis=0) > 0.5
    least = int(np.flatnonzero(has_text).max(initial=-1)) + 1
    if has_two_rows:
        # A label is the same in a person's two rows, but so is a locus without heterozygotes. If such loci are common,
        # a column counts as a label only when it also groups people as a population would.
        is_same = (numbers[::2] == numbers[1::2]).all(axis=0)
        count = max(least, int(np.argmin(is_same & (numbers >= 0).all(axis=0) | (np.arange(len(is_same)) < least))))
        doubtful = [column for column in range(least, count) if not _is_in_runs(numbers[::2, column])]
        is_unclear = is_same.all() or (doubtful and is_same[count:].mean() >= _COMMON)
    else:
        count = least + (numbers.shape[1] - least) % 2
        first, second = numbers[:, count], numbers[:, min(count + 1, numbers.shape[1] - 1)]
        is_flag = np.isin(second, (0, 1)).all() and numbers[:, count + 2 :].max(initial=0) > 1 and first.min() >= 0
        is_grouping = _is_in_runs(first) and (len(set(first)) > 1 or (_is_in_runs(second) and (first != second).any()))
        is_unclear = (
            is_flag or is_grouping or _is_unlike_lengths(numbers[:, count : count + 2], numbers[:, count + 2 :])
        )
    if is_unclear:
        raise _unclear(path)
    return count


def _unclear(path: Path) -> PymethisError:
    return PymethisError(
        f"{path}: the first columns could be labels or alleles. Set `label_columns` to the number of columns between "
        "the name and the first allele, or start the file with a line that names the loci."
    )


def _is_unlike_lengths(first: Calls, others: Calls) -> bool:
    """Whether the first columns hold small numbers, as labels do, and all the others microsatellites' lengths."""
    return bool(others.size and first.max() < 20 and np.median(others, axis=0).min() > 50)


def _is_label(column: Calls, has_two_rows: bool) -> bool:
    if has_two_rows:
        return bool((column[::2] == column[1::2]).all())
    return _is_in_runs(column) or bool(np.isin(column, (0, 1, _TEXT)).all())


def _is_in_runs(column: Calls) -> bool:
    """Whether people with one value are listed together, as populations are."""
    runs = int(np.count_nonzero(np.diff(column))) + 1
    return len(set(column)) == runs <= max(len(column) // 4, 1) and bool(column.min() >= 0)


def _mark_missing(path: Path, calls: Calls) -> Calls:
    """Replace the file's codes for missing alleles with MISSING, in place.

    The codes are negative numbers; 9, 99 or 999 if that is far above every allele; and 0, unless it is a SNP's allele.
    """
    highest = calls.max()
    if highest in (9, 99, 999) and 2 * calls[calls < highest].max(initial=0) < highest + 1:
        calls[calls == highest] = MISSING
    is_zero, highest = calls == 0, calls.max()
    in_heterozygotes = (is_zero[0] != is_zero[1]).sum() > _COMMON * (is_zero[0] | is_zero[1]).sum()
    zero_is_allele = highest <= 1 or (highest <= _LARGEST_BASE_CODE and in_heterozygotes)
    calls[calls < (0 if zero_is_allele else 1)] = MISSING
    if highest == 2 and allele_extremes(calls)[2].mean() > _COMMON:
        raise _not_diploid_alleles(path, "has 0, 1 and 2 at one locus, so it counts alleles and does not list them")
    return calls
