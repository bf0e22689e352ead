"""Streams the rows of a text table, with whatever separator, title and blank rows it was saved."""

import io
import re
from collections.abc import Collection, Iterator
from itertools import chain, islice
from pathlib import Path

import pandas as pd

from pymethis.errors import PymethisError
from pymethis.files import read_lines

_SEPARATORS = "\t;,|"  # a comma after the semicolon, beside which it is a decimal mark
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_LINES_TO_JUDGE = 60
_CELLS_AT_ONCE = 4_000_000


class Delimited:
    """The data start at the first line that is mostly numbers, or has at least three.

    Attributes:
        preamble: The lines above them that are not blank.
        header: The cells of the last of those, without a leading #, if it has as many as the data.
        width: The number of columns.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines = ((n, line) for n, line in enumerate(read_lines(path), 1) if line.strip(_SEPARATORS + ' "\n'))
        self._top = list(islice(self._lines, _LINES_TO_JUDGE))
        last = self._top[-1][1].strip() if self._top else ""
        self._separator = next((mark for mark in _SEPARATORS if mark in last), None)
        first = next((at for at, (_, line) in enumerate(self._top) if self._is_data(line)), None)
        if first is None:
            raise PymethisError(f"{path} has no line of numbers. Check that it is the right file, and whole.")
        self.preamble = [line.strip() for _, line in self._top[:first]]
        self._top = self._top[first:]
        self.width = len(self.cells(self._top[0][1]))
        header = self.cells(self.preamble[-1].lstrip("#")) if self.preamble else []
        self.header = header if len(header) == self.width else []

    def cells(self, line: str) -> list[str]:
        return [cell.strip(' "') for cell in line.rstrip().rstrip(self._separator).split(self._separator)]

    def blocks(self, *, texts: list[int], unused: Collection[int] = ()) -> Iterator[pd.DataFrame]:
        """Frames indexed by line number. The columns numbered in `texts` hold text, and the others numbers.

        Only those among them that are `unused` may have empty cells.
        """
        lines = chain(self._top, self._lines)
        while block := list(islice(lines, _CELLS_AT_ONCE // self.width + 1)):
            frame = self._parse(block, texts)
            for column in frame.columns[frame.dtypes.map(lambda kind: kind.kind not in "if")]:
                cells = frame[column].astype("string").str.strip().str.normalize("NFKC")
                frame[column] = cells if column in texts else pd.to_numeric(cells.str.replace(",", "."), "coerce")
            if (wrong := frame.drop(columns=list(unused)).isna()).any(axis=None):
                line = wrong.any(axis=1).idxmax()
                raise PymethisError(
                    f"{self.path}, line {line}: column {wrong.loc[line].idxmax() + 1} is empty, or is not the number "
                    "that it should be. Mend the line; if it is the last, the file may be cut short."
                )
            yield frame

    def _parse(self, block: list[tuple[int, str]], texts: list[int]) -> pd.DataFrame:
        numbers, lines = zip(*block, strict=True)
        if self._separator:
            lines = tuple(line.rstrip().rstrip(self._separator) + "\n" for line in lines)
        try:
            frame = pd.read_csv(
                io.StringIO("".join(lines)),
                sep=self._separator or r"\s+",
                header=None,
                dtype=dict.fromkeys(texts, str),
                keep_default_na=False,
                na_values=[""],
                skipinitialspace=True,
                low_memory=False,
            )
            return frame.set_axis(pd.Index(numbers)).set_axis(range(self.width), axis=1)
        except ValueError:
            line = next((n for n, text in block if len(self.cells(text)) != self.width), numbers[0])
            raise PymethisError(
                f"{self.path}, line {line}: it lacks the {self.width} columns of the first row, or has a stray quote. "
                "Mend the line."
            ) from None

    def _is_data(self, line: str) -> bool:
        cells = self.cells(line)
        count = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
        return not line.lstrip('"').startswith("#") and (count >= 3 or 0 < len(cells) <= 2 * count)
