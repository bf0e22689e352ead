"""Finding and reading users' files, writing results atomically, and loading a function from a user's Python file."""

import codecs
import filecmp
import glob
import hashlib
import io
import os
import re
import runpy
import tempfile
import unicodedata
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, cast

from isal import igzip
from isal.igzip_lib import IsalError

from pymethis.errors import PymethisError, suggest
from pymethis.parallel import map_in_threads

if TYPE_CHECKING:
    import pandas as pd

# Libraries are imported where they are used, since some commands take less time than those imports.

type PathLike = str | os.PathLike[str]

type Files = PathLike | Sequence[PathLike]
COMPRESSED = {".gz": "gzip", ".bgz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
OVERWRITE_REMEDY = "Choose another output, or pass --overwrite (overwrite=True in Python) to replace it."
_BLOCK_BYTES = 1 << 22
_WHOLE_NUMBER = re.compile(r"\d{1,15}\.0|\d(\.\d+)?[eE]\+0\d")
_recorders: ContextVar[tuple[list[Path], ...]] = ContextVar("recorders", default=())


def require_file(path: PathLike, role: str) -> Path:
    """Return the path if it is a file, and note it for `recording_inputs`. `role` describes it in the error."""
    path = Path(path).expanduser()
    if not path.is_file():
        state = "is a folder" if path.is_dir() else "does not exist"
        raise PymethisError(f"The {role} {path} {state}. Check the path.")
    for inputs in _recorders.get():
        inputs.append(path)
    return path


@contextmanager
def recording_inputs() -> Iterator[list[Path]]:
    """Yield a list that collects every path accepted by `require_file` within the block."""
    inputs: list[Path] = []
    with _recorders.set((*_recorders.get(), inputs)):
        yield inputs


def checksums_of(paths: Iterable[Path]) -> dict[Path, str]:
    """The SHA-256 of each file."""

    def sha256(path: Path) -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    distinct = list(dict.fromkeys(paths))
    return dict(zip(distinct, map_in_threads(sha256, distinct, None), strict=True))


def require_files(given: Files, role: str) -> list[Path]:
    """Apply `require_file` to one path or several. A path with * is expanded to all the files that match it."""
    if not (paths := as_paths(given)):
        raise PymethisError(f"No {role} is given. Check the path.")
    return [require_file(file, role) for path in paths for file in matching(path)]


def matching(path: Path) -> list[Path]:
    """Expand * in any part of a path, skipping hidden files as a shell does. With no match, return the path itself."""
    pattern = "*".join(map(glob.escape, str(path).split("*")))
    return sorted(map(Path, glob.glob(pattern) if "*" in str(path) else ())) or [path]  # noqa: PTH207


def as_paths(given: Files) -> list[Path]:
    return [Path(path).expanduser() for path in ([given] if isinstance(given, str | os.PathLike) else given)]


def read_blocks(path: Path, size: int | None = None) -> Iterator[tuple[int, bytes]]:
    """Yield a file in blocks of whole lines, of about `size` bytes, each with the number of its first line.

    Line endings become line feeds. The file is decompressed if its suffix is in COMPRESSED.
    """
    import numpy as np

    line = 1
    try:
        with _opened(path) as stream:
            while block := stream.read(size or _BLOCK_BYTES) + stream.readline():
                block = block.removeprefix(codecs.BOM_UTF8) if line == 1 else block
                block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block
                yield line, block
                line += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))  # faster than bytes.count
    except (OSError, EOFError, IsalError) as error:  # type: ignore[misc]  # its stub declares an instance
        raise PymethisError(
            f"Cannot read {path}: {error}. It may be cut short, or not compressed as its name says."
        ) from None


def _opened(path: Path) -> BinaryIO:
    if not (codec := COMPRESSED.get(path.suffix.lower())):
        return path.open("rb")
    if codec == "gzip":
        return cast(BinaryIO, igzip.open(path))  # several times as fast as Arrow's zlib
    import pyarrow as pa

    return io.BufferedReader(pa.input_stream(str(path), compression=codec))


def decode(path: Path, first_line: int, block: bytes) -> str:
    try:
        return block.decode()
    except UnicodeDecodeError as error:
        line = first_line + block.count(b"\n", 0, error.start)
        raise PymethisError(f"{path}, line {line}: not UTF-8 text. Save it as plain text in UTF-8.") from None


def as_typed(name: str) -> str:
    """Undo what a spreadsheet or an input method does to a name: 007, 7.0, 7E+00 and a full-width 7 all give "7"."""
    name = unicodedata.normalize("NFKC", name)
    if name.isdecimal():
        return name.lstrip("0") or "0"
    return str(int(float(name))) if _WHOLE_NUMBER.fullmatch(name) and float(name).is_integer() else name


def read_text(path: Path) -> str:
    return "".join(decode(path, *block) for block in read_blocks(path))


def read_lines(path: Path) -> Iterator[str]:
    for block in read_blocks(path):
        yield from decode(path, *block).removesuffix("\n").split("\n")


def check_writable(path: PathLike) -> Path:
    """Make an output's folder and check that it can be written to, so that a bad path fails before the work is done."""
    path = Path(path).expanduser()
    if path.is_dir():
        raise PymethisError(f"Cannot write {path}: it is a folder. Name a file.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise PymethisError(f"Cannot write in {path.parent}: {error.strerror}. Choose another place.") from None
    return path


@contextmanager
def replacing(path: PathLike, scratch_folder: Path | None = None, *, overwrite: bool = True) -> Iterator[Path]:
    """Yield a temporary path to write to. When the block succeeds, that file atomically replaces `path`.

    Without `overwrite`, an existing file with different contents is an error.
    """
    path = check_writable(path)
    scratch = (scratch_folder or path.parent) / f".{path.name}.{uuid.uuid4().hex[:8]}"
    try:
        yield scratch
        if not overwrite and path.exists() and not filecmp.cmp(scratch, path, shallow=False):
            raise PymethisError(f"{path} exists, and holds something else. {OVERWRITE_REMEDY}")
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_tsv(path: PathLike, frame: pd.DataFrame) -> None:
    """Write a tab-separated table, with the named levels of the index as columns.

    Text that starts with =, +, - or @ gets a leading quote, so that a spreadsheet does not run it as a formula.
    """
    formula, quoted = r"^([=+\-@])", r"'\1"
    table = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True).replace(
        formula, quoted, regex=True
    )
    header = [re.sub(formula, quoted, str(name)) for name in table.columns]
    write_text(path, table.to_csv(sep="\t", header=header, index=False, na_rep="NA", lineterminator="\n"))


def is_function_reference(text: str) -> bool:
    """Whether the text has the form FILE.py:NAME."""
    return text.rpartition(":")[0].endswith(".py")


def load_function(reference: str, folder: Path = Path()) -> Callable[..., Any]:
    """Run the Python file in a reference FILE.py:NAME and return its function NAME. FILE is relative to `folder`."""
    if not is_function_reference(reference):
        raise PymethisError(
            f"Cannot find the function {reference!r}. Write it as FILE.py:NAME, such as mine.py:dosage."
        )
    file, _, name = reference.rpartition(":")
    path = require_file(folder / Path(file).expanduser(), "Python file")
    try:
        names = runpy.run_path(str(path))
    except Exception as error:
        raise PymethisError(f"Running {path} failed: {error!r}. Mend it.") from error
    if not callable(names.get(name)):
        functions = [known for known, value in names.items() if callable(value) and not known.startswith("_")]
        raise PymethisError(f"{path} has no function {name}. {suggest(name, functions)}")
    return names[name]
