"""One simulated pedigree, with the pieces of chromosome that its sample inherited from each migrant.

Every kind of evidence is simulated from the same `Descent`, so the kinds are correlated as real data are.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Words
from pymethis.io.chromosomes import X
from pymethis.model.history import History, Pool
from pymethis.pedigree._pieces import trace_pieces
from pymethis.pedigree.ancestors import Pedigree, draw_pedigree, pooled
from pymethis.pedigree.crossovers import Crossovers, draw_meioses
from pymethis.pedigree.forward import breed

type Numbers = NDArray[np.int32]


class Descent(NamedTuple):
    """What a kind of evidence needs in order to make one simulated sample.

    Attributes:
        history: The population's sizes and contributions. Under ZW the sexes are swapped. Of a `Pool`, its first.
        pedigree: The sampled people and their ancestors.
        males: For each sampled person, whether they have one copy of the sex chromosome.
        random_state: Random 64-bit integers that belong to this simulation alone.
        crossovers: The chromosomes that were passed down whole, if there are any.
        pieces: What `trace` found on those chromosomes.
    """

    history: History
    pedigree: Pedigree
    males: NDArray[np.bool_]
    random_state: Words
    crossovers: Crossovers | None = None
    pieces: Numbers | None = None


def descend(
    history: History | Pool,
    males: NDArray[np.bool_],
    crossovers: Crossovers | None,
    random_state: Words,
    *,
    selfing: float = 0,
    like_methis: bool = False,
    related: bool = False,
    by_source: bool = True,
) -> Descent:
    """Draw a pedigree from the first number of `random_state`, and trace any chromosomes back through it.

    Under assortative mating relatives always stay in the sample, since a few people may parent nearly everyone.
    """

    def draw(history: History, people: int, seed: int) -> Pedigree:
        if history.mating is not None:
            return breed(history, people, crossovers, seed).pedigree()
        has_x = crossovers is not None and X in crossovers.lengths
        pedigree = draw_pedigree(
            history, people, seed=seed, like_methis=like_methis, related=related, two_sexes=has_x, selfing=selfing
        )
        return pedigree if crossovers is None else with_meioses(pedigree, np.random.default_rng(seed))

    if isinstance(history, Pool):
        random = np.random.default_rng(random_state[0])
        places = zip(history.histories, random.multinomial(len(males), history.weights).tolist(), strict=True)
        pedigrees = [draw(own, people, random.bit_generator.random_raw()) for own, people in places if people]
        history, pedigree = history.histories[0], pooled(pedigrees, random.permutation(len(males)))
    else:
        pedigree = draw(history, len(males), random_state[0])
    pieces = None if crossovers is None else trace(pedigree, crossovers, males, by_source=by_source)
    return Descent(history, pedigree, males, random_state[1:], crossovers, pieces)


def with_meioses(pedigree: Pedigree, random: np.random.Generator) -> Pedigree:
    """The same pedigree, with new crossovers in every meiosis."""
    return replace(pedigree, meioses=draw_meioses(len(pedigree.parents), random))


def carriers(males: NDArray[np.bool_], *, is_x: bool) -> Numbers:
    """The indices of the sample's haplotypes that carry an autosome, or X. A male has X only on his maternal one."""
    haplotypes = np.arange(2 * len(males), dtype=np.int32)
    return np.delete(haplotypes, 2 * np.flatnonzero(males) + 1) if is_x else haplotypes


def trace(pedigree: Pedigree, crossovers: Crossovers, males: NDArray[np.bool_], *, by_source: bool = True) -> Numbers:
    """Trace the sample's chromosomes back to the migrants, as a (pieces, 2) array.

    A row has the piece's end, in `UNITS` to the Morgan, and the migrant's gamete that it comes from, as an index into
    the flattened `pedigree.parents`. Rows are sorted by chromosome, sampled haplotype and position. With `by_source`,
    which is faster, the gamete is from the right source but may be another migrant's.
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
