"""Scores of ancestry that are linear in the alleles, as in DATES and ALDER, and their curves."""

import numpy as np
from numpy.typing import NDArray

from pymethis.arrays import Singles, Values
from pymethis.evidence.reads.allele_counts import AlleleCounts
from pymethis.hmm.decay.curves import Curves, Mesh, centre_across_people
from pymethis.hmm.pulse_model import PulseModel
from pymethis.kernels.jit import kernel

START = 0.0045  # Morgans: nearer sites are linked within the sources too

_CELLS_TO_START = 5


def usual_start(time: float) -> float:
    """Where the curve of a pulse starts, in Morgans: nearer than DATES's only if little would be left there."""
    return min(START, 1 / time)


def allele_curves(
    data: AlleleCounts, model: PulseModel, shown: NDArray[np.intp], start: float, ages: Values, *, centred: bool
) -> Curves | None:
    """A curve for each pulse of a `model` that has one from each source. `shown` picks rows of `model.contrasts`."""
    means, loadings = frequency_loadings(data, model)
    slopes = loadings / (means * (1 - means))[:, None]
    slopes = slopes @ np.linalg.pinv(slopes.T @ loadings / len(means))  # so that each score follows one pulse alone
    slopes, loadings = slopes.take(shown, axis=1), loadings.take(shown, axis=1)
    mesh = Mesh.of(data, start / _CELLS_TO_START)
    scores, gains = np.zeros((2, mesh.edges[-1], loadings.shape[1], len(data.samples)), np.float32)
    _add_scores(data.counts, data.ploidies, data.are_genotypes, mesh.cells, means, slopes, loadings, scores, gains)
    scores, gains = (np.ascontiguousarray(np.moveaxis(values, 0, -1)) for values in (scores, gains))
    if centred:
        centre_across_people(scores, gains)
    return Curves.of(mesh, (scores, scores), (gains, gains), start, ages)


def frequency_loadings(data: AlleleCounts, model: PulseModel) -> tuple[Values, Values]:
    """Each site's frequency in the admixed population, and its (sites, pulses) covariance with `model.contrasts`."""
    laws = data.posterior_panels()
    frequencies = (laws[:, :, 0] / laws.sum(axis=2))[:, list(model.sources)]
    return (frequencies @ model.shares).clip(0.01, 0.99), frequencies * model.shares @ model.contrasts().T


@kernel
def _add_scores(
    counts: NDArray[np.uint16],
    ploidies: NDArray[np.int64],
    are_genotypes: NDArray[np.bool_],
    cells: NDArray[np.int64],
    means: Values,
    slopes: Values,
    loadings: Values,
    scores: Singles,
    gains: Singles,
) -> None:
    """Add each site's part to the (cells, pulses, people) `scores` and `gains`."""
    for site, cell in enumerate(cells):
        for person, ploidy in enumerate(ploidies):
            first, second = np.float64(counts[site, person, 0]), np.float64(counts[site, person, 1])
            seen = first + second
            if seen > 0:
                copies = seen if are_genotypes[person] else seen * ploidy / (seen + ploidy - 1)  # independent alleles
                for pulse in range(slopes.shape[1]):
                    scores[cell, pulse, person] += copies * slopes[site, pulse] * (first / seen - means[site])
                    gains[cell, pulse, person] += copies * slopes[site, pulse] * loadings[site, pulse]
