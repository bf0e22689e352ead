"""The sources' allele frequencies or haplotypes, from which simulated migrants and source samples are drawn."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pymethis.errors import PymethisError, list_some, warn
from pymethis.evidence.genotypes.markers import Genotypes
from pymethis.evidence.genotypes.microsatellites.microsatellite_sample import infer_motifs
from pymethis.evidence.genotypes.snps.snp_sample import CHUNK_WORDS, SnpSample, chunk_count, pack_loci, unpack_loci
from pymethis.evidence.genotypes.sources.proxies import (
    MOST_DRIFTING,
    VARIANTS,
    drifted_variants,
    unexplained_drift,
    usual_drift,
    without_noise,
)
from pymethis.evidence.unsampled import Unsampled
from pymethis.io.chromosomes import bare_chromosome
from pymethis.io.formats.calls import MISSING, Markers
from pymethis.kernels.simd import aligned_words
from pymethis.model.history import MAX_SOURCES
from pymethis.streams import generator

# A simulation's time grows with the pool of loci that it picks from, so the pool is cut to a few times what it needs.
_POOL_FACTOR = 4
_SMALLEST_POOL = 16_384
_ROWS_AT_ONCE = 256
_FEWEST_HAPLOTYPES = 4


class Genotyped(Protocol):
    """The attributes of a `Dataset` that a reservoir needs. `Dataset` describes them."""

    @property
    def sample(self) -> Genotypes: ...
    @property
    def sources(self) -> tuple[str, ...]: ...
    @property
    def is_planned(self) -> bool: ...
    @property
    def source_drift(self) -> float | None: ...
    @property
    def unsampled(self) -> Unsampled | None: ...
    @property
    def single_alleles(self) -> NDArray[np.float64] | None: ...


@dataclass(frozen=True, eq=False, repr=False)
class Reservoir:
    """The sources from which migrants are drawn, as `read_reservoir` returns them.

    Sources are either infinite, with given allele frequencies, or finite, and made of given haplotypes.

    Attributes:
        origin: Where it came from, such as a file's name, for messages.
        sources: The sources' names.
        loci: The number of loci.
        frequencies: For infinite sources, allele frequencies: (sources, loci) for SNPs, or shaped as `lengths` for
            microsatellites.
        haplotypes: For finite sources of SNPs, the alleles as bits in (sources, chunks, rows, 16) 64-bit integers.
        lengths: For microsatellites, (loci, sources, options) allele lengths, padded with -1. The options are the
            distinct alleles of an infinite source, or the haplotypes of a finite one.
        rows: The number of haplotypes in each source, if they are finite.
        motifs: The length of each microsatellite's repeat, in bases.
        locus_names: The loci's names, if they have any.
        drifted: If the frequencies are those of proxy populations, the variants of them from `drifted_variants`.
    """

    origin: str
    sources: tuple[str, ...]
    loci: int
    frequencies: NDArray[np.float64] | None = None
    haplotypes: NDArray[np.uint64] | None = None
    lengths: NDArray[np.int16] | None = None
    rows: tuple[int, ...] = ()
    motifs: NDArray[np.int64] | None = None
    locus_names: pd.Index | None = None
    drifted: NDArray[np.float64] | None = None

    def __post_init__(self) -> None:
        sources, options = len(self.sources), () if self.lengths is None else self.lengths.shape[2:]
        by_locus = (sources, self.loci) if self.lengths is None else (self.loci, sources, *options)
        shapes = {
            "frequencies": by_locus,
            "lengths": by_locus,
            "motifs": (self.loci,),
            "drifted": ((VARIANTS - 1) * sources, self.loci),
            "haplotypes": (sources, chunk_count(self.loci), max(self.rows, default=0), CHUNK_WORDS),
        }
        fits = all(array is None or array.shape == shapes[name] for name in shapes for array in [getattr(self, name)])
        if self.frequencies is None:
            fits &= len(self.rows) == sources and (self.haplotypes is not None or options == (max(self.rows),))
        else:
            totals = self.frequencies.sum(axis=-1) if options else 1
            fits &= not self.rows and bool(np.all((self.frequencies >= 0) & (self.frequencies <= 1)) and np.all(totals))
        if not (fits and 2 <= sources <= MAX_SOURCES and (self.motifs is None or self.motifs.min(initial=1) > 0)):
            raise PymethisError(
                f"{self.origin} needs 2 to {MAX_SOURCES} sources, frequencies from 0 to 1, and matching arrays."
            )

    @property
    def markers(self) -> Markers:
        return "snps" if self.lengths is None else "microsatellites"

    @classmethod
    def of_data(cls, data: Genotyped) -> Reservoir:
        """Infinite sources with exactly the allele frequencies of the source samples in `data`."""
        if data.is_planned:
            raise PymethisError("A planned design has no genotypes of its own. Give its `reservoir` too.")
        origin, sample = "the source samples", data.sample
        if isinstance(sample, SnpSample):
            return cls(origin, data.sources, sample.loci, sample.frequencies()[:-1])
        alleles = sample.alleles()
        shares = alleles.dosages.frequencies()[:-1]
        return cls.of_alleles(origin, data.sources, alleles.loci, alleles.lengths, shares, sample.motifs)

    @classmethod
    def behind_data(cls, data: Genotyped, seed: int) -> Reservoir:
        """Infinite sources estimated from `data`, allowing with SNPs for sampling noise and for the proxies' drift.

        `seed` is the seed of the random drift.
        """
        exact = cls.of_data(data)
        if not isinstance(data.sample, SnpSample) or (sampled := exact.frequencies) is None:
            return exact
        alleles = 2.0 * data.sample.called()[:-1]
        if data.single_alleles is not None:
            by_source = np.split(data.single_alleles, np.cumsum(data.sample.sizes[:-1]))[:-1]
            alleles /= np.array([[1 + own.mean()] for own in by_source])
        noise = (sampled * (1 - sampled) / (alleles - 1)).mean(axis=1)
        frequencies = without_noise(sampled, noise)
        unexplained = (
            0 if data.unsampled else unexplained_drift(data.sample.frequencies(), noise, data.sample.sizes[-1])
        )
        drift = usual_drift(frequencies, unexplained) if data.source_drift is None else data.source_drift
        has_drift = drift > 1e-6 and len(sampled) <= MOST_DRIFTING
        return replace(
            exact,
            frequencies=frequencies,
            drifted=drifted_variants(frequencies, drift, seed) if has_drift else None,
        )

    @classmethod
    def of_alleles(
        cls,
        origin: str,
        sources: Sequence[str],
        loci: NDArray[Any],
        lengths: NDArray[Any],
        shares: NDArray[Any],
        motifs: NDArray[np.int64] | None = None,
    ) -> Reservoir:
        """Infinite sources of microsatellites, from a list of alleles.

        Args:
            origin, sources: As in the class.
            loci, lengths: Each allele's locus, numbered from 0, and its length.
            shares: (sources, alleles) frequencies.
            motifs: Each locus's repeat length; by default, inferred from the alleles.
        """
        options = pd.Series(loci).groupby(loci).cumcount().to_numpy()
        shape = (int(loci.max()) + 1, len(sources), options.max() + 1)
        table, frequencies = np.full(shape, MISSING, np.int16), np.zeros(shape)
        table[loci, :, options], frequencies[loci, :, options] = np.where(shares > 0, lengths, MISSING).T, shares.T
        motifs = infer_motifs(table.swapaxes(0, 1)) if motifs is None else motifs
        return cls(origin, tuple(sources), len(table), frequencies, lengths=table, motifs=motifs)

    @classmethod
    def of_snps(cls, origin: str, haplotypes: Mapping[str, Sequence[NDArray[np.uint8]]], loci: int) -> Reservoir:
        """Finite sources of `loci` SNPs. `haplotypes` lists each source's, as alleles in little-endian bits."""
        rows = tuple(map(len, haplotypes.values()))
        words = aligned_words(len(rows), chunk_count(loci), max(rows), CHUNK_WORDS)
        line = np.zeros((chunk_count(loci), CHUNK_WORDS), np.uint64)
        for source, packed in enumerate(haplotypes.values()):
            for row, bits in enumerate(packed):
                line.view(np.uint8).reshape(-1)[: len(bits)] = bits
                words[source, :, row] = line
        return cls(origin, tuple(haplotypes), loci, haplotypes=words, rows=rows)

    @classmethod
    def of_lengths(cls, origin: str, haplotypes: Mapping[str, NDArray[np.int16]], motif: int | None) -> Reservoir:
        """Finite sources of microsatellites. `haplotypes` has each source's (rows, loci) allele lengths.

        `motif` is the repeat length of all loci, or None to infer each one's from its alleles.
        """
        rows, loci = tuple(map(len, haplotypes.values())), next(iter(haplotypes.values())).shape[1]
        table = np.full((loci, len(rows), max(rows)), MISSING, np.int16)
        for source, lengths in enumerate(haplotypes.values()):
            table[:, source, : len(lengths)] = lengths.T
        motifs = infer_motifs(table.swapaxes(0, 1)) if motif is None else np.full(loci, motif)
        return cls(origin, tuple(haplotypes), loci, lengths=table, rows=rows, motifs=motifs)

    def fingerprint(self) -> str:
        digest = hashlib.sha256(repr((self.sources, self.loci, self.rows)).encode())
        for array in (self.frequencies, self.haplotypes, self.lengths, self.motifs):
            digest.update(b"" if array is None else np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def for_data(self, data: Genotyped, sites: pd.DataFrame, seed: int, *, is_linked: bool = False) -> Reservoir:
        """Match the reservoir to `data`: order its sources alike, and take the loci of `sites` if it names them.

        Otherwise its loci may be thinned at random, by `seed`. If the SNPs are linked (`is_linked`), exactly one locus
        is kept for each site.
        """
        if set(self.sources) != set(data.sources):
            raise PymethisError(
                f"{self.origin} has the sources {', '.join(self.sources)}, but the data have "
                f"{', '.join(data.sources)}. Give them the same names."
            )
        reservoir = self._reordered(data.sources)
        if self.markers == data.sample.markers and (matches := self._matches(sites)) is not None:
            reservoir = reservoir.with_loci(matches)
            if not isinstance(data.sample, SnpSample):
                reservoir = replace(reservoir, motifs=data.sample.motifs)
        reservoir = reservoir.for_sample(data.sample, seed)
        if is_linked and reservoir.loci > data.sample.loci:  # each site keeps one locus
            chosen = generator(seed, "linked").choice(reservoir.loci, data.sample.loci, replace=False)
            return reservoir.with_loci(chosen)
        return reservoir

    def for_sample(self, like: Genotypes, seed: int) -> Reservoir:
        """Check that there are enough loci and haplotypes to simulate a sample such as `like`.

        A reservoir with far more loci than are needed is thinned at random, by `seed`.
        """
        if self.markers != like.markers:
            raise PymethisError(f"{self.origin} holds {self.markers}, but {like.markers} are to be simulated.")
        if self.loci < like.loci:
            raise PymethisError(
                f"{self.origin} has {self.loci:,} loci, and {like.loci:,} are to be simulated. Give a larger "
                "reservoir, or simulate fewer loci."
            )
        for source, rows, people in zip(self.sources, self.rows, like.sizes, strict=False):
            if rows < (needed := max(2 * people, _FEWEST_HAPLOTYPES)):
                raise PymethisError(
                    f"{self.origin} has {rows:,} haplotypes of {source}, and a sample of {people:,} needs {needed:,}. "
                    "Give a larger reservoir, or sample fewer."
                )
        pool = max(_POOL_FACTOR * like.loci, _SMALLEST_POOL)
        if self.loci <= pool:
            return self
        return self.with_loci(np.sort(generator(seed, "pool").choice(self.loci, pool, replace=False)))

    def painted(self, source: int) -> Reservoir:
        """A copy with allele 1 throughout the source with index `source`, and allele 0 in the others.

        Genotypes that are simulated from it count each person's alleles from that source.
        """
        is_source = np.arange(len(self.sources)) == source
        if self.lengths is not None:
            return replace(self, lengths=np.zeros_like(self.lengths) + is_source[:, None])
        if self.haplotypes is None:
            frequencies = np.repeat(is_source[:, None], self.loci, axis=1).astype(float)
            drifted = None if self.drifted is None else np.tile(frequencies, (VARIANTS - 1, 1))
            return replace(self, frequencies=frequencies, drifted=drifted)
        words = aligned_words(*self.haplotypes.shape)
        words[source] = pack_loci(np.ones((1, self.loci), bool)).swapaxes(0, 1)
        return replace(self, haplotypes=words)

    def _matches(self, sites: pd.DataFrame) -> NDArray[np.intp] | None:
        """Each site's index among the reservoir's loci, by name or by chromosome:position; None if no site is named."""
        if self.locus_names is None:
            return None
        places = sites["chromosome"].map(bare_chromosome) + ":" + sites["position"].astype(str)
        spellings = (sites["name"], sites["chromosome"] + ":" + sites["position"].astype(str), places, "chr" + places)
        found = np.max([self.locus_names.get_indexer(names) for names in spellings], axis=0)
        if (found < 0).all():
            message = f"{self.origin} names none of the data's loci, so its own are taken as interchangeable with them."
            warn(message)
        if 0 < (found < 0).sum() < len(found):
            raise PymethisError(
                f"{self.origin} names some of the data's loci, but not {list_some(sites['name'][found < 0])}. Add "
                "them, or remove its column of names to treat all its loci as interchangeable."
            )
        return found if found[0] >= 0 else None

    def _reordered(self, sources: Sequence[str]) -> Reservoir:
        if tuple(sources) == self.sources:
            return self
        order, axis = [self.sources.index(source) for source in sources], 0 if self.lengths is None else 1
        arrays = {name: getattr(self, name) for name in ("frequencies", "haplotypes", "lengths")}
        moved = {name: array.take(order, axis) for name, array in arrays.items() if array is not None}
        return replace(self, sources=tuple(sources), rows=self.rows and tuple(self.rows[i] for i in order), **moved)

    def with_loci(self, loci: NDArray[np.intp]) -> Reservoir:
        """A copy with only the `loci` at these indices, and without their names."""
        axis = 1 if self.lengths is None else 0
        arrays = {name: getattr(self, name) for name in ("frequencies", "lengths", "motifs")}
        taken = {name: array.take(loci, axis) for name, array in arrays.items() if array is not None}
        if self.haplotypes is not None:
            sources, _, rows, _ = self.haplotypes.shape
            taken["haplotypes"] = words = aligned_words(sources, chunk_count(len(loci)), rows, CHUNK_WORDS)
            for source, start in np.ndindex(sources, -(-rows // _ROWS_AT_ONCE)):
                some = slice(start * _ROWS_AT_ONCE, (start + 1) * _ROWS_AT_ONCE)
                bits = unpack_loci(self.haplotypes[source, :, some].swapaxes(0, 1), self.loci)
                words[source, :, some] = pack_loci(bits.take(loci, axis=1)).swapaxes(0, 1)
        return replace(self, loci=len(loci), locus_names=None, **taken)

    def __repr__(self) -> str:
        makeup = [f"{rows:,} haplotypes of {source}" for source, rows in zip(self.sources, self.rows, strict=False)]
        return f"{self.origin}: {self.loci:,} loci ({self.markers}) in {', '.join(makeup or self.sources)}"
