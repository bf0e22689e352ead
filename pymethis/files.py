"""Reading users' text files, and writing results without ever leaving half a file."""

import io
import os
import re
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from pymethis.errors import PymethisError

if TYPE_CHECKING:
    import pandas as pd

# Libraries are imported where they are used, since some commands take less time than those imports.

PathLike = str | os.PathLike[str]

_COMPRESSED = (".gz", ".bz2", ".zst", ".lz4")


def require_file(path: PathLike, role: str) -> Path:
    path = Path(path).expanduser()
    if not path.is_file():
        state = "is a folder" if path.is_dir() else "does not exist"
        raise PymethisError(f"The {role} {path} {state}. Check the path.")
    return path


def require_files(paths: PathLike | Sequence[PathLike], role: str) -> list[Path]:
    """One file, or several. A name with * stands for all that match it."""
    if not (listed := [paths] if isinstance(paths, str | os.PathLike) else paths):
        raise PymethisError(f"No {role} is given. Check the path.")
    paths = [Path(path).expanduser() for path in listed]
    found = (sorted(path.parent.glob(path.name)) if "*" in path.name else [] for path in paths)
    return [require_file(file, role) for path, files in zip(paths, found, strict=True) for file in files or [path]]


def read_text(path: Path) -> str:
    return "".join(read_lines(path))


def read_lines(path: Path) -> Iterator[str]:
    """UTF-8 text, compressed if the name says so."""
    lines = 0
    try:
        with opened(path) as stream:
            for text in io.TextIOWrapper(stream, encoding="utf-8-sig"):
                lines += 1
                yield text
    except UnicodeDecodeError as error:
        line = lines + error.object.count(b"\n", 0, error.start) + 1
        raise PymethisError(f"{path}, line {line}: not UTF-8 text. Save it as plain text in UTF-8.") from None


@contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    """The file's bytes, decompressed if the name says so."""
    try:
        if path.suffix in _COMPRESSED:
            import pyarrow as pa

        with pa.input_stream(str(path)) if path.suffix in _COMPRESSED else path.open("rb") as stream:
            yield stream
    except OSError as error:
        raise PymethisError(f"Cannot read {path}: {error}") from None


def check_writable(path: PathLike) -> Path:
    """Make a result's folder, so that a place that cannot be written to is found before the work is done."""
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
def replacing(path: PathLike, scratch_folder: Path | None = None) -> Iterator[Path]:
    """Yield a scratch name, whose file takes the place of `path` once it is whole and on the disk."""
    path = check_writable(path)
    scratch = (scratch_folder or path.parent) / f".{path.name}.{uuid.uuid4().hex[:8]}"
    try:
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def exclusively(path: Path) -> Iterator[None]:
    """Keep other runs away from an output. The lock ends with the process, however that ends."""
    import filelock

    lock = filelock.FileLock(path.with_name(f".{path.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise PymethisError(f"Another run is writing {path}. Wait for it, or choose another output.") from None
    try:
        yield
    finally:
        lock.release()


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_tsv(path: PathLike, frame: "pd.DataFrame") -> None:
    """Named levels of the index become columns. A leading quote keeps a spreadsheet from running text as a formula."""
    formula, quoted = r"^([=+\-@])", r"'\1"
    table = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True).replace(
        formula, quoted, regex=True
    )
    header = [re.sub(formula, quoted, str(name)) for name in table.columns]
    write_text(path, table.to_csv(sep="\t", header=header, index=False, na_rep="NA", lineterminator="\n"))
