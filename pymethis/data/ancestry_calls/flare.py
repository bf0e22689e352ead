"""FLARE's VCF, whose fields AN1 and AN2 hold each haplotype's ancestry."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pymethis.data.ancestry_calls.segments import Segments, Windows, join_windows
from pymethis.data.formats.htslib import HtslibFile
from pymethis.errors import PymethisError


def read_flare(path: Path) -> Segments:
    file = HtslibFile(path)
    if not (line := re.search(r"^##ANCESTRY=<(.*)>", file.header, re.MULTILINE)):
        raise PymethisError(f"{path} has no ##ANCESTRY line, so it is not FLARE's output. Give its .anc.vcf.gz file.")
    labels = [name for name, _ in sorted(re.findall(r"([^,=]+)=(\d+)", line[1]), key=lambda pair: int(pair[1]))]

    def ancestries(record: Any, people: int) -> np.ndarray:
        return np.hstack([record.format(field, int) for field in ("AN1", "AN2")]).ravel()

    def blocks() -> Iterator[Windows]:
        for sites, codes in file.batches(ancestries):
            places = np.outer(sites["position"], [1, 1, np.nan, np.nan])
            chromosomes = np.array(sites["chromosome"].tolist())
            yield Windows(chromosomes, places, np.clip(codes, -1, 127).astype(np.int8), np.zeros(len(sites), int))

    return join_windows(path, blocks(), file.samples, labels)
