"""Finds the files of local ancestry, and the reader for each."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa

from pymethis.data.ancestry_calls import bed, flare, rfmix
from pymethis.data.ancestry_calls.segments import Segments
from pymethis.delimited import Delimited
from pymethis.errors import PymethisError
from pymethis.files import Files, PathLike, as_paths, read_text, require_file, require_files
from pymethis.progress import tracked

_KINDS = {
    "msp": r"\.msp(\.tsv)?",
    "fb": r"\.fb(\.tsv)?",
    "Viterbi": r"\.viterbi\.txt",
    "ForwardBackward": r"\.forwardbackward\.txt",
    "FLARE": r"\.anc\.(vcf|bcf)",
    "BED": r"\.bed",
}
_OF_ONE_RUN = {"fb": "msp", "ForwardBackward": "Viterbi"}  # a folder's posteriors are passed over for its calls


def find_files(given: Files) -> list[Path]:
    """Each may be a file, a pattern with *, or a folder with the calls of one program."""
    paths = [file for path in as_paths(given) for file in (_in_folder(path) if path.is_dir() else [path])]
    return require_files(paths, "file of tracts")


def read_segments(
    paths: Sequence[Path], locations: Files | None, samples: PathLike | Sequence[str] | None
) -> pd.DataFrame:
    """The segments of all the files, with each one's `file`."""
    places = [] if locations is None else require_files(locations, "file of locations")
    if isinstance(samples, str | os.PathLike):
        samples = [line.strip() for line in read_text(require_file(samples, "list of samples")).splitlines()]
    names = [name for name in samples or () if name]
    by_file = tracked("Reading tracts", (_read(path, places, names) for path in paths), len(paths))
    files = pd.Categorical(list(map(str, paths))).repeat([sum(map(len, parts)) for parts in by_file])
    joined = pa.concat_tables([part for parts in by_file for part in parts], promote_options="default")
    return joined.combine_chunks().to_pandas().assign(file=files)


def _kind(path: Path) -> str | None:
    return next((kind for kind, end in _KINDS.items() if re.search(rf"(?i){end}(\.(gz|bz2|zst))?$", path.name)), None)


def _in_folder(folder: Path) -> list[Path]:
    kinds = {path: _kind(path) for path in sorted(folder.iterdir()) if not path.name.startswith(".")}
    found = {kind for kind in kinds.values() if kind and _OF_ONE_RUN.get(kind, "") not in kinds.values()}
    if len(found) != 1:
        holds = f"both {' and '.join(sorted(found))} files" if found else "no file that is named as callers name them"
        raise PymethisError(f"{folder} holds {holds}. Name those to read, as in {folder / '*.msp.tsv'}.")
    return [path for path, kind in kinds.items() if kind in found]


def _read(path: Path, locations: list[Path], samples: list[str]) -> list[Segments]:
    if {".vcf", ".bcf"} & set(map(str.lower, path.suffixes)):
        return [flare.read_flare(path)]
    table, kind = Delimited(path), _kind(path)
    top = " ".join(table.preamble).lower()
    if kind in ("Viterbi", "ForwardBackward"):
        return [rfmix.read_version_1(table, locations, samples, has_chances=kind == "ForwardBackward")]
    if kind == "fb" or ":::" in top:
        return [rfmix.read_fb(table)]
    is_msp = kind == "msp" or "snps" in top.partition("egpos")[2]
    return [rfmix.read_msp(table)] if is_msp else list(bed.read_bed(table))
