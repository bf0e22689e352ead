"""The source populations, as simulations see them."""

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
    usual_drift,
    without_noise,
)
from pymethis.io.chromosomes import bare_chromosome
from pymethis.io.formats.calls import MISSING, Markers
from pymethis.kernels.simd import aligned_words
from pymethis.model.history import MAX_SOURCES
from pymethis.streams import generator

# A simulation costs as much as the loci that it picks from, so they are kept to a few times what it needs.
_POOL_FACTOR = 4
_SMALLEST_POOL = 16_384
_ROWS_AT_ONCE = 256
_FEWEST_HAPLOTYPES = 4


class Genotyped(Protocol):
    """What a reservoir needs of a `Dataset`, which describes these."""

    @property
    def sample(self) -> Genotypes: ...
    @property
    def sources(self) -> tuple[str, ...]: ...
    @property
    def is_planned(self) -> bool: ...
    @property
    def source_drift(self) -> float | None: ...


@dataclass(frozen=True, eq=False, repr=False)
class Reservoir:
    """Endless sources with given allele frequencies, or finite ones that consist of given haplotypes.

    Attributes:
        origin: Where it came from, in words.
        sources: The sources' names.
        loci: The number of loci.
        frequencies: For endless sources, (sources, loci) of SNPs, or shaped as `lengths` for microsatellites.
        haplotypes: For finite sources of SNPs, (sources, chunks, rows, CHUNK_WORDS) bits.
        lengths: For microsatellites, (loci, sources, options): each allele, or each haplotype's; then MISSING.
        rows: The haplotypes of each finite source.
        motifs: The length of each microsatellite's repeat.
        locus_names: If the loci have names.
        drifted: If the sources only stand in for the true ones, the frequencies of their `drifted_variants`.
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
        """Endless sources with the allele frequencies of their samples."""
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
        """Endless sources of which the data's are a sample, and for which those may only stand in."""
        exact = cls.of_data(data)
        if not isinstance(data.sample, SnpSample) or (sampled := exact.frequencies) is None:
            return exact
        noise = (sampled * (1 - sampled) / (2 * data.sample.called()[:-1] - 1)).mean(axis=1)
        frequencies = without_noise(sampled, noise)
        drift = usual_drift(frequencies) if data.source_drift is None else data.source_drift
        has_drift = drift > 1e-6 and len(sampled) <= MOST_DRIFTING
        return replace(
            exact, frequencies=frequencies, drifted=drifted_variants(frequencies, drift, seed) if has_drift else None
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
        """Endless sources of microsatellites, from each allele's locus, length and (sources, alleles) frequency."""
        options = pd.Series(loci).groupby(loci).cumcount().to_numpy()
        shape = (int(loci.max()) + 1, len(sources), options.max() + 1)
        table, frequencies = np.full(shape, MISSING, np.int16), np.zeros(shape)
        table[loci, :, options], frequencies[loci, :, options] = np.where(shares > 0, lengths, MISSING).T, shares.T
        motifs = infer_motifs(table.swapaxes(0, 1)) if motifs is None else motifs
        return cls(origin, tuple(sources), len(table), frequencies, lengths=table, motifs=motifs)

    @classmethod
    def of_snps(cls, origin: str, haplotypes: Mapping[str, Sequence[NDArray[np.uint8]]], loci: int) -> Reservoir:
        """Finite sources, from each haplotype's alleles packed in little-endian bits."""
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
        """Finite sources, from each one's (rows, loci) microsatellite lengths."""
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
        """With the data's order of sources, and the data's own loci if it names them."""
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
        """Checked to have room for such a sample, and thinned if it has far more loci."""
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
        """The same shape, with allele 1 in one source and allele 0 in the others."""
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
