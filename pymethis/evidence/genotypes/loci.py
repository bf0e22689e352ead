"""Streams a file's sites into a sample, in memory that does not grow with the file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.errors import PymethisError
from pymethis.evidence.genotypes.markers import MAX_LOCI, Genotypes, most_loci
from pymethis.evidence.genotypes.microsatellites.microsatellite_sample import MicrosatelliteSample, infer_motifs
from pymethis.evidence.genotypes.sites import judge_block
from pymethis.evidence.genotypes.snps.snp_sample import CHUNK_LOCI, SnpSample, pack_loci, plane_bits
from pymethis.evidence.losses import Losses
from pymethis.evidence.people import SUBSAMPLED
from pymethis.io.chromosomes import Karyotype
from pymethis.io.formats.calls import Block, Markers
from pymethis.streams import generator

_MOST_BLOCKS = 256
_SLACK = 1.25  # the sites in memory are thinned once they outnumber those wanted by this factor


class _Held(NamedTuple):
    """Sites in memory, each with its genotypes and a random key. Those with the lowest keys are a random subset."""

    sites: pd.DataFrame
    genotypes: NDArray[Any]
    keys: NDArray[np.float64]

    def split(self, highest_key: float, losses: Losses) -> _Held:
        """Keep the sites whose keys are at most `highest_key`, and log the others as subsampled."""
        is_kept = self.keys <= highest_key
        if is_kept.all():
            return self
        losses.add_sites(self.sites[~is_kept], SUBSAMPLED)
        return _Held(self.sites[is_kept], self.genotypes[is_kept], self.keys[is_kept])


class LocusCollector:
    """Takes a file's blocks, and keeps the usable loci or a random `max_loci` of those that vary.

    What is dropped is logged in `self.losses`, a copy of `losses`.
    """

    def __init__(
        self,
        path: Path,
        people: pd.DataFrame,
        markers: Markers,
        karyotype: Karyotype,
        losses: Losses,
        *,
        max_loci: int | None,
        seed: int,
    ) -> None:
        self.losses, self._path, self._people, self._markers = losses.copy(), path, people, markers
        self._karyotype, self._may_thin = karyotype, max_loci is not None
        self._wanted = min(max_loci or MAX_LOCI[markers], most_loci(markers, len(people)))
        self._random, self._highest_key = generator(seed, "reading"), 1.0
        self._held: list[_Held] = []

    def add(self, block: Block) -> None:
        """Take a block's usable sites. The block's calls are overwritten."""
        sites, calls, losses = block.sites, block.calls, self.losses
        frame, genotypes = judge_block(
            sites, calls, self._markers, self._people, self._karyotype, losses, must_vary=self._may_thin
        )
        if self._markers == "snps":
            genotypes = np.packbits(np.stack(plane_bits(genotypes), axis=1), axis=2)
        keys = self._random.random(len(frame))
        self._held.append(_Held(frame, genotypes, keys).split(self._highest_key, losses))
        count = sum(len(held.keys) for held in self._held)
        if not self._may_thin and count > self._wanted:
            raise PymethisError(
                f"{self._path} has more than {self._wanted:,} usable loci, the limit for {len(self._people):,} people. "
                "Set `max_loci` to read a random subset; `run` does."
            )
        if count > _SLACK * self._wanted or len(self._held) > _MOST_BLOCKS:
            self._held = [_lowest(self._held, self._wanted, losses)]
            self._highest_key = self._held[0].keys.max() if count > self._wanted else self._highest_key

    def finish(self, sizes: tuple[int, ...]) -> tuple[Genotypes | None, pd.DataFrame]:
        """The sample, or None if no locus is usable, and its sites. `sizes` is the number of people in each group."""
        if not self._held:
            raise PymethisError(f"{self._path} holds no sites. Check that it is the right file.")
        frame, genotypes, _ = _lowest(self._held, self._wanted, self.losses)
        self._held = []
        build = _snps if self._markers == "snps" else _lengths
        return None if frame.empty else build(genotypes, sizes), frame.reset_index(drop=True)


def _lowest(held: Sequence[_Held], count: int, losses: Losses) -> _Held:
    """Join the held blocks, and keep the `count` sites with the lowest keys."""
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
