"""FLARE's VCF, whose fields AN1 and AN2 hold each haplotype's ancestry."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pymethis.data.ancestry_calls.segments import Segments, Windows, join_windows
from pymethis.data.formats.htslib import HtslibFile
from pymethis.data.formats.vcf import VcfFile
from pymethis.errors import PymethisError


def read_flare(path: Path) -> Segments:
    file = HtslibFile(path) if path.suffix.lower() == ".bcf" else VcfFile(path)
    if not (line := re.search(r"^##ANCESTRY=<(.*)>", file.header, re.MULTILINE)) or not file.samples:
        raise PymethisError(f"{path} has no ##ANCESTRY line or no samples. Give FLARE's .anc.vcf.gz file.")
    labels = [name for name, _ in sorted(re.findall(r"([^,=]+)=(\d+)", line[1]), key=lambda pair: int(pair[1]))]

    def blocks() -> Iterator[Windows]:
        for sites, _, pairs in file.count_blocks(range(len(file.samples)), [("AN1", "AN2")]):
            assert pairs is not None
            places = np.outer(sites["position"], [1, 1, np.nan, np.nan])
            codes = pairs.reshape(len(sites), -1).clip(-1, 127).astype(np.int8)
            yield Windows(np.array(sites["chromosome"].tolist()), places, codes, np.zeros(len(sites), int))

    return join_windows(path, blocks(), file.samples, labels)
