"""Breeds a whole population forward in time, for mating that depends on ancestry.

Genomes are tracked only as finely as mate choice needs: for every 3 cM, one bit for each source but the last. The
sample's exact tracts are found afterwards, by tracing back through the same meioses.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Values, Words
from pymethis.kernels.jit import inline, kernel
from pymethis.kernels.simd import address_of, aligned_words, load, load_word, popcount, store, total, zeros
from pymethis.model.history import History
from pymethis.pedigree.ancestors import Pedigree
from pymethis.pedigree.couples import choose_partners
from pymethis.pedigree.crossovers import Crossovers, draw_meioses

type Numbers = NDArray[np.int32]

_BORN_HERE = 0


class Population(NamedTuple):
    """Everyone in a forward simulation, a row each: each generation's potential parents, and then the sample.

    Attributes:
        starts: The first row of each of those groups, followed by the number of rows. Among parents, females are first.
        origins: `-1 - s` for a migrant from source s, and 0 for a person born in the population.
        parents: (people, 2) rows of the mother and father, which are undefined for a migrant.
        meioses: (people, 2) meioses, as `draw_meioses` encodes them.
        ancestry: (people, sources) ancestry proportions on the autosomes.
    """

    starts: NDArray[np.int64]
    origins: Numbers
    parents: Numbers
    meioses: NDArray[np.uint32]
    ancestry: Values

    def pedigree(self) -> Pedigree:
        """The pedigree of the sample and its ancestors alone."""
        parents, ends, rows = _ancestors(self.starts, self.origins, self.parents)
        return Pedigree(parents, ends, self.meioses.take(rows, axis=0))


def breed(history: History, people: int, crossovers: Crossovers | None, seed: int) -> Population:
    """Simulate the whole population under the history's mating kernel, ending with a sample of `people`.

    Without `crossovers` the genome is treated as infinitely long, so a child's ancestry is the mean of its parents'.
    """
    assert history.mating is not None
    random, sources = np.random.default_rng(seed), history.contributions.shape[1]
    sizes = np.concatenate([history.sizes[:1], history.sizes[:-1], [people]])
    starts = np.append(0, sizes.cumsum())
    population = Population(
        starts,
        np.full(starts[-1], _BORN_HERE, np.int32),
        np.empty((starts[-1], 2), np.int32),
        draw_meioses(starts[-1], random),
        np.empty((starts[-1], sources)),
    )
    strands, words, cells = (
        (np.empty(0, np.uint8), np.empty(0, np.intp), np.empty(0, np.uint64))
        if crossovers is None
        else (crossovers.process.strands, crossovers.words, crossovers.cells)
    )
    genomes = aligned_words(2, sizes.max(), 2, sources - 1, len(words), zeroed=False)
    _draw_migrants(history.by_sex().cumsum(axis=2), starts, random, population.origins)
    _breed(population, *history.mating, strands, words, cells, genomes, aligned_words(2, len(words)), random)
    return population


def mean_ancestry(history: History, crossovers: Crossovers | None, seed: int) -> Values:
    """The mean ancestry proportions of those born in each generation of one simulation: (generations + 1, sources)."""
    starts, origins, _, _, ancestry = breed(history, int(history.sizes[-1]), crossovers, seed)
    is_born = (origins == _BORN_HERE)[:, None]
    totals = np.add.reduceat(ancestry * (is_born + 1e-9), starts[1:-1])  # where nobody is born, the migrants count
    return totals / totals.sum(axis=1, keepdims=True)


@kernel
def _draw_migrants(cumulative: Values, starts: NDArray[np.int64], random: np.random.Generator, out: Numbers) -> None:
    """Draw each potential parent's origin into `out`. `cumulative` is `History.by_sex`, accumulated over sources."""
    for generation in range(cumulative.shape[1]):
        start, end = starts[generation], starts[generation + 1]
        for sex, rows in enumerate((range(start, (start + end) // 2), range((start + end) // 2, end))):
            shares = cumulative[sex, generation]
            for row in rows if shares[-1] else range(0):
                chance, source = random.random() * (1.0 if generation else shares[-1]), 0
                for share in shares:
                    source += chance >= share
                out[row] = -1 - source if source < len(shares) else _BORN_HERE


@inline
def _draw_couples(
    ancestry: Values, count: int, metric: Values, shift: Values, random: np.random.Generator
) -> NDArray[np.int32]:
    """Draw (count, 2) mothers and fathers, as rows of `ancestry`, whose first half is female.

    For each child a fair coin picks a sex. The parent of that sex is drawn uniformly, and the partner by the kernel.
    """
    females, points = len(ancestry) // 2, np.zeros((len(ancestry), len(metric)))
    for person in range(len(points)):
        for axis in range(len(metric)):
            for source in range(len(shift)):
                points[person, axis] += metric[axis, source] * (
                    ancestry[person, source] + (person < females) * shift[source]
                )
    couples, turns, counts = np.empty((count, 2), np.int32), np.empty((2, count), np.int32), np.zeros(2, np.intp)
    firsts, sizes = (0, females), (females, len(points) - females)
    for child in range(count):
        chance = 2 * random.random()
        sex = int(chance)
        couples[child, sex], turns[sex, counts[sex]] = firsts[sex] + int((chance - sex) * sizes[sex]), child
        counts[sex] += 1
    for sex in range(2):
        children, first = turns[sex, : counts[sex]], firsts[1 - sex]
        places = np.empty((len(children), len(metric)))
        for number in range(len(children)):
            for axis in range(len(metric)):
                places[number, axis] = points[couples[children[number], sex], axis]
        chosen = choose_partners(places, points[first : first + sizes[1 - sex]], random)
        for number, child in enumerate(children):
            couples[child, 1 - sex] = first + chosen[number]
    return couples


@inline
def _recombine(first: int, second: int, mask: int, out: int, size: int) -> int:
    """Write to `out` the bits of `second` where `mask` is set, and of `first` elsewhere. Returns how many are 1.

    All four are the addresses of `size` bytes.
    """
    counts = zeros(8)
    for at in range(0, size, 64):
        one = load(first + at, 8)
        mixed = one ^ ((one ^ load(second + at, 8)) & load(mask + at, 8))
        store(out + at, mixed)
        counts = counts + popcount(mixed)
    return total(counts)


@kernel
def _breed(
    population: Population,
    metric: Values,
    shift: Values,
    strands: NDArray[np.uint8],
    words: NDArray[np.intp],
    cells: Words,
    genomes: Words,
    masks: Words,
    random: np.random.Generator,
) -> None:
    """Fill in the population's `parents` and `ancestry`, one generation at a time.

    `genomes` is scratch for two generations: (2, people, haplotypes, sources - 1, 64-bit integers). `masks` is scratch
    for the strands of one child's two meioses.
    """
    starts, origins, parents, meioses, ancestry = population
    planes, size, strides = genomes.shape[3], 8 * len(words), genomes.strides
    unit = 0.5 / _recombine(address_of(cells), address_of(cells), address_of(cells), address_of(masks), size)
    for generation in range(len(starts) - 1):
        start, end, before = starts[generation], starts[generation + 1], starts[max(generation - 1, 0)]
        born = int((origins[start:end] == _BORN_HERE).sum())
        couples = _draw_couples(ancestry[before:start], born, metric, shift, random) if born else parents[:0]
        ours, theirs = (
            address_of(genomes) + generation % 2 * strides[0],
            address_of(genomes) + (generation + 1) % 2 * strides[0],
        )
        for row in range(start, end):
            if origins[row] != _BORN_HERE:
                for source in range(planes + 1):
                    ancestry[row, source] = source == -1 - origins[row]
                for side, plane, word in np.ndindex(2, planes, len(words)):
                    genomes[generation % 2, row - start, side, plane, word] = cells[word] * np.uint64(
                        ancestry[row, plane]
                    )
                continue
            born -= 1
            for side in range(2):
                window = address_of(strands) + np.intp(meioses[row, side] >> 1)
                for word in range(len(words)):
                    masks[side, word] = load_word(window + words[word])
            for plane in range(planes):
                ancestry[row, plane] = 0
            for side in range(2):
                parent, meiosis = couples[born, side], np.intp(meioses[row, side])
                parents[row, side], mask = before + parent, address_of(masks) + side * size
                for plane in range(planes):
                    pair = theirs + parent * strides[1] + plane * size
                    first, second = pair + (meiosis & 1) * strides[2], pair + (1 - (meiosis & 1)) * strides[2]
                    out = ours + (row - start) * strides[1] + side * strides[2] + plane * size
                    ancestry[row, plane] += (
                        unit * _recombine(first, second, mask, out, size)
                        if size
                        else ancestry[before + parent, plane] / 2
                    )
            ancestry[row, planes] = 1
            for plane in range(planes):
                ancestry[row, planes] -= ancestry[row, plane]


@kernel
def _ancestors(starts: NDArray[np.int64], origins: Numbers, parents: Numbers) -> tuple[Numbers, Numbers, Numbers]:
    """The `parents` and `generation_ends` of the sample's `Pedigree`, and its people's rows in the population."""
    links, rows, ends = (
        np.empty_like(parents),
        np.empty(len(origins) + 1, np.int32),
        np.empty(len(starts) - 2, np.int32),
    )
    # Each parent's row in the pedigree, or 0 until it has one. A migrant keeps its negative source code instead.
    numbers = origins.copy()
    start, end = 0, starts[-1] - starts[-2]
    for person in range(end):
        rows[person] = starts[-2] + person
    for generation in range(len(ends)):
        count = ends[generation] = end
        for person in range(start, end):
            for side in range(2):
                parent = rows[count] = parents[rows[person], side]
                is_new = numbers[parent] == _BORN_HERE
                links[person, side] = numbers[parent] = numbers[parent] + is_new * count
                count += is_new
        start, end = end, count
    return links[:end], ends, rows[:end]
