"""Streams a file's sites into a sample, in memory that does not grow with the file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.errors import PymethisError
from pymethis.evidence.genotypes.dataset import SUBSAMPLED, Sample, most_loci
from pymethis.evidence.genotypes.microsatellites.microsatellite_sample import MicrosatelliteSample, infer_motifs
from pymethis.evidence.genotypes.sites import judge_block
from pymethis.evidence.genotypes.snps.snp_sample import CHUNK_LOCI, SnpSample, pack_loci, plane_bits
from pymethis.evidence.losses import Losses
from pymethis.io.chromosomes import Karyotype
from pymethis.io.formats.calls import GenotypeFile, Markers
from pymethis.progress import count_slowly
from pymethis.streams import generator

_MOST_BLOCKS = 256
_SLACK = 1.25  # how far the held sites may outnumber those wanted before some are let go


class _Held(NamedTuple):
    """Sites, each with its genotypes and a random key. The lowest keys are a uniform subset."""

    sites: pd.DataFrame
    genotypes: NDArray[Any]
    keys: NDArray[np.float64]

    def split(self, highest_key: float, losses: Losses) -> _Held:
        is_kept = self.keys <= highest_key
        if is_kept.all():
            return self
        losses.add_sites(self.sites[~is_kept], SUBSAMPLED)
        return _Held(self.sites[is_kept], self.genotypes[is_kept], self.keys[is_kept])


def read_loci(
    file: GenotypeFile,
    path: Path,
    people: pd.DataFrame,
    sizes: tuple[int, ...],
    markers: Markers,
    karyotype: Karyotype,
    losses: Losses,
    *,
    max_loci: int | None,
    seed: int,
) -> tuple[Sample | None, pd.DataFrame, Losses]:
    """The usable loci, or a random `max_loci` of those that vary; their sites; and `losses` with the rest added."""
    losses = losses.copy()
    limit = most_loci(markers, len(people))
    wanted = limit if max_loci is None else min(max_loci, limit)
    random, highest_key = generator(seed, "reading"), 1.0
    held: list[_Held] = []
    count, advance = 0, count_slowly(f"Reading {path.name}", "sites")
    for sites, calls in file.blocks(people["column"].tolist()):
        frame, genotypes = judge_block(sites, calls, markers, people, karyotype, losses, must_vary=max_loci is not None)
        if markers == "snps":
            genotypes = np.packbits(np.stack(plane_bits(genotypes), axis=1), axis=2)
        held.append(_Held(frame, genotypes, random.random(len(frame))).split(highest_key, losses))
        count += len(held[-1].keys)
        if max_loci is None and count > limit:
            raise PymethisError(
                f"{path} has more than {limit:,} usable loci, the limit for {len(people):,} people. Set `max_loci` "
                "to read a random subset; `run` does."
            )
        if count > _SLACK * wanted or len(held) > _MOST_BLOCKS:
            held = [_lowest(held, wanted, losses)]
            highest_key = held[0].keys.max() if count > wanted else highest_key
            count = len(held[0].keys)
        advance(len(sites))
    if not held:
        raise PymethisError(f"{path} holds no sites. Check that it is the right file.")
    frame, genotypes, _ = _lowest(held, wanted, losses)
    build = _snps if markers == "snps" else _lengths
    sample = None if frame.empty else build(genotypes, sizes)
    return sample, frame.reset_index(drop=True), losses


def _lowest(held: Sequence[_Held], count: int, losses: Losses) -> _Held:
    sites, genotypes, keys = zip(*held, strict=True)
    joined = _Held(pd.concat(sites), np.concatenate(genotypes), np.concatenate(keys))
    return (
        joined if len(joined.keys) <= count else joined.split(np.partition(joined.keys, count - 1)[count - 1], losses)
    )


def _snps(packed: NDArray[Any], sizes: tuple[int, ...]) -> SnpSample:
    sample = SnpSample.empty(sizes, len(packed))
    for chunk, start in enumerate(range(0, len(packed), CHUNK_LOCI)):
        bits = np.unpackbits(packed[start : start + CHUNK_LOCI], axis=2, count=sum(sizes)).view(bool)
        for plane in range(2):
            sample.planes[:, chunk, plane] = pack_loci(np.ascontiguousarray(bits[:, plane].T))[:, 0]
    return sample


def _lengths(by_site: NDArray[Any], sizes: tuple[int, ...]) -> MicrosatelliteSample:
    lengths = np.ascontiguousarray(by_site.transpose(1, 0, 2))
    return MicrosatelliteSample(lengths, sizes, infer_motifs(lengths))
