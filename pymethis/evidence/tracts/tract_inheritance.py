"""Passes chromosomes down a pedigree. Only the pieces that reach the sample are followed, backwards."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pymethis.evidence.tracts.tracts import Tracts
from pymethis.io.chromosomes import X
from pymethis.kernels.jit import kernel
from pymethis.pedigree._pieces import trace_pieces
from pymethis.pedigree.ancestors import Pedigree
from pymethis.pedigree.crossovers import Crossovers, draw_meioses

type Numbers = NDArray[np.int32]


def carriers(males: NDArray[np.bool_], *, is_x: bool) -> Numbers:
    """The sample's haplotypes that have a chromosome. A male's one X is his mother's."""
    haplotypes = np.arange(2 * len(males), dtype=np.int32)
    return np.delete(haplotypes, 2 * np.flatnonzero(males) + 1) if is_x else haplotypes


def trace(pedigree: Pedigree, crossovers: Crossovers, males: NDArray[np.bool_], *, by_source: bool = True) -> Numbers:
    """(pieces, 2): each one's end, and the migrant's gamete that it is from; by chromosome, carrier and place.

    With `by_source` the gamete is only of the right source, which is faster.
    """
    assert pedigree.meioses is not None
    autosomes, (places, first, _, still) = len(crossovers.lengths.keys() - {X}), crossovers.process
    descent = pedigree.parents, pedigree.meioses, len(pedigree.generation_ends) - 1
    parts = []
    for is_x, some in ((False, slice(autosomes)), (True, slice(autosomes, None))):
        if len(spans := crossovers.spans[some]):
            haplotypes, starts = carriers(males, is_x=is_x), crossovers.starts[some]
            parts.append(trace_pieces(*descent, haplotypes, is_x, starts, spans, places, first, still, by_source))
    return np.concatenate(parts)


def inherit_tracts(
    pedigree: Pedigree, sources: Sequence[str], lengths: Mapping[str, float], seed: int, *, rate: float = 1.0
) -> Tracts:
    """The tracts on autosomes of these cM, with `rate` crossovers in each meiosis and Morgan."""
    crossovers, males = Crossovers(lengths, seed, rate), np.zeros(pedigree.sampled, bool)
    pedigree = replace(pedigree, meioses=draw_meioses(len(pedigree.parents), np.random.default_rng(seed)))
    return tracts_of(trace(pedigree, crossovers, males), pedigree, crossovers, sources, males)


def tracts_of(
    pieces: Numbers, pedigree: Pedigree, crossovers: Crossovers, sources: Sequence[str], males: NDArray[np.bool_]
) -> Tracts:
    """Join neighbouring pieces from one source."""
    lengths = crossovers.lengths
    columns = _join(
        pieces, pedigree.parents.ravel(), crossovers.spans, np.array(list(lengths.values())), males, X in lengths
    )
    return Tracts(tuple(sources), lengths, males, *columns)


@kernel
def _join(
    pieces: Numbers,
    links: Numbers,
    spans: NDArray[np.uint32],
    lengths: NDArray[np.float64],
    males: NDArray[np.bool_],
    has_x: bool,
) -> tuple[NDArray[np.int64], NDArray[np.float64], NDArray[np.float64], NDArray[np.int8]]:
    firsts = np.zeros(len(spans) * 2 * len(males) + 1, np.int64)
    starts, ends, origins = np.empty(len(pieces) + 1), np.empty(len(pieces)), np.empty(len(pieces), np.int8)
    piece = count = 0
    for chromosome, span in enumerate(spans):
        scale = lengths[chromosome] / span
        for haplotype in range(2 * len(males)):
            if not (has_x and chromosome == len(spans) - 1 and haplotype & 1 and males[haplotype >> 1]):
                starts[count], source, end = 0, -1 - links[pieces[piece, 1]], 0
                while end < span:
                    before, source = source, -1 - links[pieces[piece, 1]]
                    count += source != before
                    end, origins[count] = pieces[piece, 0], source
                    starts[count + 1] = ends[count] = end * scale
                    piece += 1
                ends[count] = lengths[chromosome]
                count += 1
            firsts[chromosome * 2 * len(males) + haplotype + 1] = count
    return firsts, starts[:count], ends[:count], origins[:count]
