"""Simulates linked SNPs, by copying into each piece of a sampled chromosome the alleles of its migrant ancestor."""

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Words
from pymethis.evidence.genotypes.markers import Layout
from pymethis.evidence.genotypes.snps.snp_sample import CHUNK_BYTES, CHUNK_WORDS, SnpSample, pack_loci
from pymethis.io.chromosomes import X
from pymethis.kernels.jit import inline, kernel
from pymethis.kernels.simd import address_of, load, prefetch, store
from pymethis.pedigree.crossovers import Crossovers

type Numbers = NDArray[np.int32]

_GRAIN_BITS = 5  # positions are looked up on a grid of 2^5 units, which places a crossover to within 0.05 cM
_AHEAD = 24  # how many pieces, or rows, ahead to prefetch alleles


class Painter:
    """Turns the pieces that a sample inherited from migrants into SNP genotypes.

    `haplotypes` is (banks, chunks, rows, CHUNK_WORDS). A bank holds the haplotypes of one source, or of one drifted
    variant of a source, and `rows` is the number of haplotypes in each bank.
    """

    def __init__(self, layout: Layout, crossovers: Crossovers, haplotypes: Words, rows: NDArray[np.int64]) -> None:
        counts = [len(places) for places in layout.chromosomes.values()]
        firsts, tables = dict(zip(layout.chromosomes, np.cumsum([0, *counts]), strict=False)), []
        for (name, length), span in zip(crossovers.lengths.items(), crossovers.spans.tolist(), strict=True):
            places = layout.chromosomes.get(name, np.empty(0))
            units = places * span / max(length, places.max(initial=0))
            table = units.searchsorted(np.arange((span >> _GRAIN_BITS) + 1) << _GRAIN_BITS)
            tables.append(firsts.get(name, 0) + np.append(table, len(places)))
        self._sites, self._starts = np.concatenate(tables).astype(np.int32), np.cumsum([0, *map(len, tables)])
        self._on_x = pack_loci(np.arange(sum(counts))[None] >= sum(counts) - layout.on_x).ravel()
        self._males, self._spans, self._has_x = layout.males, crossovers.spans, X in crossovers.lengths
        self._haplotypes, self._rows = haplotypes, rows

    def __call__(
        self,
        pieces: Numbers,
        links: Numbers,
        males: NDArray[np.bool_],
        sample: SnpSample,
        seed: int,
        choices: list[Words] | None = None,
    ) -> None:
        """Write the genotypes of the sources' samples and of the admixed people to `sample`.

        `pieces` is the result of `trace`, and `males` marks the admixed people with one X. `links` is the pedigree's
        `parents`, flattened, in which a migrant's gamete has the value `-1 - bank`. `choices` are those of
        `choose_chromosomes`, if anyone is not diploid.
        """
        sizes, planes = sample.sizes, sample.planes
        random = np.random.default_rng([seed, len(sizes)])
        salt = random.integers(2**64, dtype=np.uint64)
        jobs = _plan(pieces, links, self._rows, salt, males, self._has_x, self._spans, self._sites, self._starts)
        painted = np.zeros((2 * len(males), len(self._on_x)), np.uint64)
        _paint(jobs, self._haplotypes, painted)
        if choices:
            painted = _show_chosen(painted, choices)
        shifts = random.integers(self._rows[: len(sizes) - 1, None], size=(len(sizes) - 1, planes.shape[1]))
        _pair(painted, self._haplotypes, self._rows, shifts, np.array(sizes), self._males, self._on_x, planes)


def diploids_for(ploidies: NDArray[np.int64]) -> NDArray[np.int64]:
    """How many simulated diploids supply each person's chromosomes."""
    return (ploidies + 1) // 2


def choose_chromosomes(ploidies: NDArray[np.int64], loci: int, random: np.random.Generator) -> list[Words] | None:
    """For each person, (chromosomes, words) bits that mark the one chromosome seen at each locus; None if all have two.

    The chromosomes are interchangeable, so one choice serves every simulation.
    """
    if (ploidies == 2).all():
        return None
    marks = (random.integers(ploidy, size=loci) == np.arange(ploidy)[:, None] for ploidy in ploidies)
    return [pack_loci(own).reshape(len(own), -1) for own in marks]


def _show_chosen(painted: Words, choices: list[Words]) -> Words:
    """Make each person who is not diploid homozygous for the alleles of their chosen chromosomes."""
    shown, row = np.empty((2 * len(choices), painted.shape[1]), np.uint64), 0
    for person, masks in enumerate(choices):
        own, row = painted[row : row + len(masks)], row + len(masks) + len(masks) % 2
        shown[2 * person : 2 * person + 2] = own if len(own) == 2 else np.bitwise_or.reduce(own & masks)
    return shown


@kernel
def _plan(
    pieces: Numbers,
    links: Numbers,
    rows: NDArray[np.int64],
    salt: np.uint64,
    males: NDArray[np.bool_],
    has_x: bool,
    spans: NDArray[np.uint32],
    sites: Numbers,
    starts: NDArray[np.int64],
) -> Numbers:
    """List the copying to do, with a row for each piece that holds a site and then _AHEAD rows of padding.

    A row has the sampled haplotype, the piece's first and last sites, and the bank and row to copy from. That row is a
    hash of the migrant's gamete, so that all pieces of one gamete copy the same haplotype.
    """
    jobs, piece, count = np.zeros((len(pieces) + _AHEAD + 1, 5), np.int32), 0, 0
    for chromosome, span in enumerate(spans):
        table = sites[starts[chromosome] : starts[chromosome + 1]]
        for haplotype in range(2 * len(males)):
            if has_x and chromosome == len(spans) - 1 and haplotype & 1 and males[haplotype >> 1]:
                continue
            first, end = table[0], 0
            while end < span:
                end, holder = pieces[piece, 0], pieces[piece, 1]
                stop, bank = table[(end >> _GRAIN_BITS) + (end == span)], -1 - links[holder]
                mixed = (np.uint64(holder) + salt) * np.uint64(0x9E3779B97F4A7C15)
                mixed = (mixed ^ mixed >> np.uint64(31)) * np.uint64(0xBF58476D1CE4E5B9)
                row = np.int64(mixed >> np.uint64(32)) * rows[bank] >> 32
                jobs[count, 0], jobs[count, 1], jobs[count, 2] = haplotype, first, stop - 1
                jobs[count, 3], jobs[count, 4] = bank, row
                count, first, piece = count + (stop > first), stop, piece + 1
    jobs[count] = 0
    return jobs[: count + _AHEAD]


@inline
def _place(haplotypes: Words, bank: int, row: int, word: int) -> int:
    """The flat index in `haplotypes` of one haplotype's `word`-th 64-bit integer."""
    _, chunks, rows, _ = haplotypes.shape
    return ((bank * chunks + (word >> 4)) * rows + row) * CHUNK_WORDS + (word & (CHUNK_WORDS - 1))


@kernel
def _paint(jobs: Numbers, haplotypes: Words, out: Words) -> None:
    """Copy the alleles that `_plan` listed into `out`, which has a row of bits for each sampled haplotype."""
    stock, ones = haplotypes.reshape(-1), ~np.uint64(0)
    for job in range(len(jobs) - _AHEAD):
        soon = job + _AHEAD
        for end in (1, 2):
            prefetch(
                address_of(haplotypes) + 8 * _place(haplotypes, jobs[soon, 3], jobs[soon, 4], jobs[soon, end] >> 6)
            )
        haplotype, first, last, bank, row = jobs[job, 0], jobs[job, 1], jobs[job, 2], jobs[job, 3], jobs[job, 4]
        mask = ones << np.uint64(first & 63)
        for word in range(first >> 6, last >> 6):
            out[haplotype, word] |= stock[_place(haplotypes, bank, row, word)] & mask
            mask = ones
        mask &= ones >> np.uint64(63 - (last & 63))
        out[haplotype, last >> 6] |= stock[_place(haplotypes, bank, row, last >> 6)] & mask


@kernel
def _pair(
    painted: Words,
    haplotypes: Words,
    rows: NDArray[np.int64],
    shifts: NDArray[np.int64],
    sizes: NDArray[np.int64],
    males: NDArray[np.bool_],
    on_x: Words,
    planes: Words,
) -> None:
    """Pair haplotypes into the genotypes in `planes`. A male is made homozygous on X.

    The admixed people's haplotypes are `painted`. A source's are consecutive rows of its bank, which start in each
    chunk at the row given by `shifts`.
    """
    first, chunks = 0, planes.shape[1]
    for group, size in enumerate(sizes):
        for chunk in range(chunks):
            x = load(address_of(on_x) + chunk * CHUNK_BYTES, CHUNK_WORDS)
            row = shifts[group, chunk] if group < len(shifts) else 0
            for person in range(size):
                if group < len(shifts):
                    following = (row + 1) * (row + 1 < rows[group])
                    at = address_of(haplotypes) + 8 * _place(haplotypes, group, row, chunk * CHUNK_WORDS)
                    second_at = at + (following - row) * CHUNK_BYTES
                    row = (following + 1) * (following + 1 < rows[group])
                    for line in range(4):
                        prefetch(at + _AHEAD * CHUNK_BYTES + 64 * line)
                else:
                    at = address_of(painted) + (2 * person * chunks + chunk) * CHUNK_BYTES
                    second_at = at + chunks * CHUNK_BYTES
                one, other = load(at, CHUNK_WORDS), load(second_at, CHUNK_WORDS)
                other = other ^ ((one ^ other) & x & -np.int64(males[first + person]))
                out = address_of(planes) + ((first + person) * chunks + chunk) * 2 * CHUNK_BYTES
                store(out, one | other)
                store(out + CHUNK_BYTES, one & other)
        first += size
