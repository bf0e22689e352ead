"""Turns the pieces that a simulated sample inherited from migrants into ancestry tracts."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from pymethis.evidence.tracts.tracts import Tracts
from pymethis.io.chromosomes import SexSystem, X
from pymethis.kernels.jit import kernel
from pymethis.pedigree.ancestors import Pedigree
from pymethis.pedigree.crossovers import Crossovers
from pymethis.pedigree.descent import trace, with_meioses

type Numbers = NDArray[np.int32]


def inherit_tracts(
    pedigree: Pedigree, sources: Sequence[str], lengths: Mapping[str, float], seed: int, *, rate: float = 1.0
) -> Tracts:
    """The tracts on autosomes of these cM, with `rate` crossovers in each meiosis and Morgan."""
    crossovers, males = Crossovers(lengths, seed, rate), np.zeros(pedigree.sampled, bool)
    pedigree = with_meioses(pedigree, np.random.default_rng(seed))
    return tracts_of(trace(pedigree, crossovers, males), pedigree, crossovers, sources, males)


def tracts_of(
    pieces: Numbers,
    pedigree: Pedigree,
    crossovers: Crossovers,
    sources: Sequence[str],
    males: NDArray[np.bool_],
    sex_system: SexSystem = "XY",
) -> Tracts:
    """Join neighbouring pieces from one source."""
    lengths = crossovers.lengths
    columns = _join(
        pieces, pedigree.parents.ravel(), crossovers.spans, np.array(list(lengths.values())), males, X in lengths
    )
    return Tracts(tuple(sources), lengths, males, *columns, sex_system)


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
