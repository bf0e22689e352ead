"""Finds local ancestry files and picks the reader for each. The reader of FLARE's VCF is here too."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from pymethis.errors import PymethisError
from pymethis.io.callers import rfmix
from pymethis.io.callers.segments import Segments, Windows, join_windows, read_bed
from pymethis.io.delimited import Delimited
from pymethis.io.files import Files, as_paths, matching, require_files
from pymethis.io.formats.vcf import HtslibFile, VcfFile
from pymethis.io.layouts import RFMIX_CALLS, RFMIX_POSTERIORS, TRACTS
from pymethis.progress import tracked

_KINDS = {
    "msp": r"\.msp(\.tsv)?",
    "fb": r"\.fb(\.tsv)?",
    "Viterbi": r"\.viterbi\.txt",
    "ForwardBackward": r"\.forwardbackward\.txt",
    "FLARE": r"\.anc\.(vcf|bcf)",
    "BED": r"\.bed",
}
# One run writes both posteriors (the keys) and calls (the values). From a folder with both, only the calls are read.
_OF_ONE_RUN = {"fb": "msp", "ForwardBackward": "Viterbi"}


def find_files(given: Files) -> list[Path]:
    """Expand paths into files. Each is a file, a folder of one program's output, or a pattern with * for either."""
    matches = [match for path in as_paths(given) for match in matching(path)]
    paths = [file for path in matches for file in (_in_folder(path) if path.is_dir() else [path])]
    return require_files(paths, "file of tracts")


def read_segments(paths: Sequence[Path], version_1: rfmix.Version1) -> pd.DataFrame:
    """Read all the files into one table of segments, with a column `file` that says where each came from."""
    by_file = tracked("Reading tracts", (_read(path, version_1) for path in paths), len(paths))
    files = pd.Categorical(list(map(str, paths))).repeat([sum(map(len, parts)) for parts in by_file])
    joined = pa.concat_tables([part for parts in by_file for part in parts], promote_options="default")
    return joined.combine_chunks().to_pandas().assign(file=files)


def _kind(path: Path) -> str | None:
    return next((kind for kind, end in _KINDS.items() if re.search(rf"(?i){end}(\.(gz|bz2|zst))?$", path.name)), None)


def _in_folder(folder: Path) -> list[Path]:
    kinds = {path: _kind(path) for path in matching(folder / "*")}
    if not any(kinds.values()):  # Gnomix writes each chromosome into a folder of its own
        kinds = {path: _kind(path) for path in matching(folder / "*" / "*")}
    found = {kind for kind in kinds.values() if kind and _OF_ONE_RUN.get(kind, "") not in kinds.values()}
    if len(found) != 1:
        holds = f"both {' and '.join(sorted(found))} files" if found else "no file named like local ancestry calls"
        raise PymethisError(f"{folder} holds {holds}. Name those to read, as in {folder / '*.msp.tsv'}.")
    return [path for path, kind in kinds.items() if kind in found]


def _read(path: Path, version_1: rfmix.Version1) -> list[Segments]:
    if {".vcf", ".bcf"} & set(map(str.lower, path.suffixes)):
        return [_read_flare(path)]
    if (kind := _kind(path)) in ("Viterbi", "ForwardBackward"):
        return [version_1.read(path, has_posteriors=kind == "ForwardBackward")]
    table = Delimited(path, {"msp": [RFMIX_CALLS], "fb": [RFMIX_POSTERIORS]}.get(kind or "", TRACTS))
    if table.layout is RFMIX_CALLS:
        return [rfmix.read_msp(table)]
    return [rfmix.read_fb(table)] if table.layout is RFMIX_POSTERIORS else list(read_bed(table))


def _read_flare(path: Path) -> Segments:
    """Read FLARE's VCF, in which the FORMAT fields AN1 and AN2 give the ancestry of a person's two haplotypes."""
    file = HtslibFile(path) if path.suffix.lower() == ".bcf" else VcfFile(path)
    if not (line := re.search(r"^##ANCESTRY=<(.*)>", file.header, re.MULTILINE)) or not file.samples:
        raise PymethisError(f"{path} has no ##ANCESTRY line or no samples. Give FLARE's .anc.vcf.gz file.")
    labels = [name for name, _ in sorted(re.findall(r"([^,=]+)=(\d+)", line[1]), key=lambda pair: int(pair[1]))]

    def blocks() -> Iterator[Windows]:
        for sites, _, _, pairs in file.blocks(range(len(file.samples)), counting=True, pairs=[("AN1", "AN2")]):
            assert pairs is not None
            places = np.outer(sites["position"], [1, 1, np.nan, np.nan])
            codes = np.stack(list(pairs.clip(-1, 127).astype(np.int8)), axis=2).reshape(len(sites), -1)
            yield Windows(np.array(sites["chromosome"].tolist()), places, codes, np.zeros(len(sites), int))

    return join_windows(path, blocks(), file.samples, labels)
