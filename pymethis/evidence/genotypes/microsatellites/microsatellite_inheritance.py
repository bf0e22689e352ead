"""Passes unlinked microsatellites down a pedigree, with mutation in every meiosis."""

import numpy as np
from numpy.typing import NDArray

from pymethis.evidence.genotypes.microsatellites._lineages import trace_alleles
from pymethis.evidence.genotypes.microsatellites.microsatellite_sample import MicrosatelliteSample
from pymethis.evidence.genotypes.snps.unlinked import choose_loci
from pymethis.evidence.genotypes.sources.reservoir import Reservoir
from pymethis.io.formats.calls import MISSING
from pymethis.kernels.jit import kernel
from pymethis.pedigree.ancestors import Placer
from pymethis.pedigree.descent import Descent

type Numbers = NDArray[np.int64]


class MicrosatelliteInheritance:
    """Simulates samples with the sizes, loci and missing genotypes of `like`."""

    def __init__(self, reservoir: Reservoir, like: MicrosatelliteSample) -> None:
        assert reservoir.lengths is not None and reservoir.motifs is not None
        self._alleles, self._like, self._gaps = reservoir.lengths, like, np.nonzero(like.gaps())
        self._place, self._all_loci = Placer(reservoir.rows, like.sizes), np.arange(reservoir.loci)
        self._cumulative = None
        if reservoir.frequencies is not None:
            sums = reservoir.frequencies.cumsum(axis=2)
            self._cumulative = sums / sums[:, :, -1:]
        shortest = self._alleles.view(np.uint16).min(axis=(1, 2))  # unsigned, MISSING sorts last
        self._ladders = np.array([reservoir.motifs, shortest, self._alleles.max(axis=(1, 2))], np.int64)

    def sample(self, descent: Descent) -> MicrosatelliteSample:
        """Genotypes of unrelated members of each source and of the pedigree's sampled people."""
        history, pedigree, state = descent.history, descent.pedigree, descent.random_state
        random, loci, mutation = np.random.default_rng(state[0]), self._all_loci, history.mutation
        if len(loci) > self._like.loci:
            loci = np.flatnonzero(choose_loci(random.random(len(loci)), self._like.loci))
        variance = float(mutation["rate_variation"]) ** 2
        rates = random.gamma(1 / variance, variance, (2, len(loci))) if variance else np.ones((2, len(loci)))
        rates[0] *= mutation["rate"]
        rates[1] *= mutation["indel_rate"]
        limits = (int(mutation.get(name, 0)) for name in ("motif", "range", "shortest", "longest"))
        parents, migrants, source_samples = self._place(pedigree, state[1])
        lengths = trace_alleles(
            parents,
            pedigree.sampled,
            len(history.sizes),
            migrants,
            source_samples,
            self._alleles,
            self._cumulative,
            loci,
            rates,
            float(mutation["geometric"]),
            _rules(self._ladders, loci, *limits),
            state[2],
        )
        lengths[self._gaps] = MISSING
        return MicrosatelliteSample(lengths, self._like.sizes, self._ladders[0, loci])


@kernel
def _rules(ladders: Numbers, loci: Numbers, motif: int, states: int, shortest: int, longest: int) -> Numbers:
    """(3, loci): each locus's motif, and the shortest and longest length that mutation may reach.

    `ladders` has each locus's own motif and its shortest and longest allele in the sources. The last four arguments are
    `Mutation`'s `motif` (0 if not given), `range`, `shortest` and `longest`.
    """
    rules = np.empty((3, len(loci)), np.int64)
    for column, locus in enumerate(loci):
        unit, low, high = motif or ladders[0, locus], ladders[1, locus], ladders[2, locus]
        spare = max(states - 1 - (high - low) // unit, 0)
        rules[0, column] = unit
        rules[1, column] = min(max(low - spare // 2 * unit, shortest), low)
        rules[2, column] = max(min(high + (spare + 1) // 2 * unit, longest), high)
    return rules
