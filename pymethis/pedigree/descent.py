"""One simulated pedigree, with the pieces of chromosome that its sample inherited from each migrant.

Every kind of evidence is simulated from the same `Descent`, so the kinds are correlated as real data are.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Words
from pymethis.io.chromosomes import X
from pymethis.model.history import History, Pool
from pymethis.model.places import as_places
from pymethis.pedigree._pieces import UNITS, trace_pieces
from pymethis.pedigree._remote import follow_remote
from pymethis.pedigree.ancestors import Pedigree, draw_pedigree, pooled
from pymethis.pedigree.crossovers import Crossovers, draw_meioses
from pymethis.pedigree.forward import breed
from pymethis.pedigree.remote_past import MIGRANT_GAMETES, drift_of_ancestry, endings_of, split_history

type Numbers = NDArray[np.int32]

_FIRST_MARKER = -100  # in place of a source's code, for a gamete from the first place's remote past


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
    whole: bool = True,
) -> Descent:
    """Draw a pedigree from the first number of `random_state`, and trace any chromosomes back through it.

    Under assortative mating relatives always stay in the sample, since a few people may parent nearly everyone. Unless
    the `whole` pedigree is wanted, that of an old population stops short, and its pieces go on as remote_past.py says.
    """
    remotes: list[History] = []

    def draw(history: History, people: int, seed: int) -> Pedigree:
        if history.mating is not None:
            return breed(history, people, crossovers, seed).pedigree()
        has_x, remote = crossovers is not None and X in crossovers.lengths, None
        if not (whole or selfing or like_methis or crossovers is None):
            history, remote = split_history(history)
        pedigree = draw_pedigree(
            history, people, seed=seed, like_methis=like_methis, related=related, two_sexes=has_x, selfing=selfing
        )
        if remote:
            pedigree.parents[pedigree.parents == -history.contributions.shape[1]] = _FIRST_MARKER - len(remotes)
            remotes.append(remote)
        return pedigree if crossovers is None else with_meioses(pedigree, np.random.default_rng(seed))

    if isinstance(history, History) and history.structure:
        history = as_places(history, np.random.default_rng([*random_state, 2]))
    if isinstance(history, Pool):
        random = np.random.default_rng(random_state[0])
        places = zip(history.histories, random.multinomial(len(males), history.weights).tolist(), strict=True)
        pedigrees = [draw(own, people, random.bit_generator.random_raw()) for own, people in places if people]
        history, pedigree = history.histories[0], pooled(pedigrees, random.permutation(len(males)))
    else:
        pedigree = draw(history, len(males), random_state[0])
    if crossovers is None:
        return Descent(history, pedigree, males, random_state[1:])
    if remotes:
        random = np.random.default_rng([*random_state, 3])
        pedigree, pieces = _trace_to_remote(pedigree, remotes, crossovers, males, random)
    else:
        pieces = trace(pedigree, crossovers, males, by_source=by_source)
    return Descent(history, pedigree, males, random_state[1:], crossovers, pieces)


def _trace_to_remote(
    pedigree: Pedigree,
    remotes: Sequence[History],
    crossovers: Crossovers,
    males: NDArray[np.bool_],
    random: np.random.Generator,
) -> tuple[Pedigree, Numbers]:
    """As `trace`, and on through each place's remote past. The pedigree gains rows for the remote migrants' gametes."""
    links, sources = pedigree.parents.ravel(), remotes[0].contributions.shape[1]
    drifts, parts = [drift_of_ancestry(remote, random) for remote in remotes], []
    for is_x, spans, haplotypes, pieces in _traced(pedigree, crossovers, males, by_source=False):
        mean_length = UNITS * (1.5 if is_x else 1)  # X recombines only in females
        for place, (remote, drift) in enumerate(zip(remotes, drifts, strict=True)):
            endings, seed = endings_of(remote, drift, len(links), is_x=is_x), random.bit_generator.random_raw()
            known = np.pad(links, (0, sources * MIGRANT_GAMETES))
            pieces = follow_remote(pieces, known, _FIRST_MARKER - place, spans, haplotypes, *endings, mean_length, seed)
        parts.append(pieces)
    links = np.append(links, np.repeat(-1 - np.arange(sources, dtype=np.int32), MIGRANT_GAMETES))
    for place, remote in enumerate(remotes):  # no piece is on these now, but they still give the expected ancestry
        is_remote, shares = links == _FIRST_MARKER - place, remote.arrivals().sum(axis=0) * drifts[place]
        links[is_remote] = -1 - random.choice(sources, is_remote.sum(), p=shares / shares.sum())
    ends = np.append(pedigree.generation_ends, np.int32(len(links) // 2))
    return Pedigree(links.reshape(-1, 2), ends), np.concatenate(parts)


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
    return np.concatenate([pieces for *_, pieces in _traced(pedigree, crossovers, males, by_source=by_source)])


def _traced(
    pedigree: Pedigree, crossovers: Crossovers, males: NDArray[np.bool_], *, by_source: bool
) -> Iterator[tuple[bool, NDArray[np.uint32], int, Numbers]]:
    """For the autosomes and then any X: whether it is X, their spans, the number of haplotypes, and the pieces."""
    assert pedigree.meioses is not None
    autosomes, (places, first, _, still) = len(crossovers.lengths.keys() - {X}), crossovers.process
    descent = pedigree.parents, pedigree.meioses, len(pedigree.generation_ends) - 1
    for is_x, some in ((False, slice(autosomes)), (True, slice(autosomes, None))):
        if len(spans := crossovers.spans[some]):
            haplotypes, starts = carriers(males, is_x=is_x), crossovers.starts[some]
            pieces = trace_pieces(*descent, haplotypes, is_x, starts, spans, places, first, still, by_source)
            yield is_x, spans, len(haplotypes), pieces
