"""Looks for a source that has no sample, and tells it from drift. docs/flexible.md has the method.

The residual allele frequencies point towards any missing source. Drift leaves a residual too, but only a source's
ancestry comes in long tracts that many people share. So a person is scored at one place with a second person's
residuals, and at another place with a third's. Neither their own alleles nor one relative's can make those agree.
"""

from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from pymethis.arrays import Values
from pymethis.evidence.genotypes.markers import Layout
from pymethis.evidence.genotypes.snps.snp_sample import SnpSample
from pymethis.evidence.genotypes.sources.residual_scores import LOCI_AT_ONCE, CellScores, score_cells
from pymethis.evidence.genotypes.sources.residuals import MixtureFit
from pymethis.evidence.unsampled import Unsampled
from pymethis.io.chromosomes import X

FEWEST_SEARCHED = 12
SURE_Z, TRACE_Z = 3.0, 1.0  # to find a source, and to model one that was declared
_MOST_GROUPS = 24
_LOCI_A_SOURCE = 4  # the fewest that a cell has on average
_LAGS, _FEWEST_REGIONS, _REGION_CM = np.arange(2, 40), 20, 25  # neighbouring cells share the sources' own linkage
_AGES = (6, 12, 24, 48)  # a slower decay would be mimicked by large families
_TIMES = np.geomspace(1, 300, 24)
_LATELY = 70  # generations; older sharing is too short to measure
_LEAST_VARIANCE = 4e-6  # that of about 5% from another continent


class _Finding(NamedTuple):
    """What one test shows. `error` is the standard error of `variance`, and `Unsampled` describes the other fields."""

    z: float
    variance: float
    error: float
    slopes: Values
    slope_errors: Values
    source_scores: Values
    recent_drift: float = 0


def search_unsampled(
    sample: SnpSample, layout: Layout, single_alleles: Values | None, name: str, *, is_declared: bool
) -> Unsampled:
    """What the sample shows of a further source. Its `z` is under SURE_Z if drift or chance could explain that."""
    fit = MixtureFit(sample, sample.loci - layout.on_x, single_alleles)
    residuals = fit.residuals(sample, min(_MOST_GROUPS, sample.sizes[-1]))
    autosomes = [cm for chromosome, cm in layout.chromosomes.items() if chromosome != X]
    width = max(1, _LOCI_A_SOURCE * len(sample.sizes[:-1]) * sum(cm[-1] for cm in autosomes) / fit.loci)
    counts = [np.bincount((cm / width).astype(np.intp)) for cm in autosomes]
    counts = counts or [np.array([len(own)]) for own in np.array_split(range(fit.loci), -(-fit.loci // LOCI_AT_ONCE))]
    chromosome_of = np.repeat(np.arange(len(counts)), list(map(len, counts)))
    singles = 0 if single_alleles is None else single_alleles[-sample.sizes[-1] :].mean()
    scores, unit = score_cells(sample, residuals, np.append(0, np.concatenate(counts).cumsum()), singles)
    drift = max(residuals.size, 0) / unit
    among = _among_people(scores, chromosome_of, drift)
    along = _along_chromosomes(scores, chromosome_of, width, drift) or among._replace(z=-np.inf, variance=0)
    surer = along if along.z > among.z else among
    return Unsampled(
        name=name,
        is_declared=is_declared,
        z=surer.z,
        variance=max(max(along.variance, 0) + max(among.variance, 0), surer.error) * unit**2,
        residual=residuals.size,
        recent_drift=along.recent_drift * unit,
        apparent=residuals.apparent,
        slopes=surer.slopes / unit,
        slope_errors=surer.slope_errors / unit,
        source_scores=(surer.source_scores - surer.source_scores.min()) * unit,
    )


def _products(first: CellScores, second: CellScores, keep: str) -> Values:
    """Covariances between pairs of places, summed over people or over the places, whichever `keep` ("c" or "p") is not.

    Returns (kept, channels, channels). Channel 0 is the residual of two different groups, 1 that of one group, and the
    rest are the sources' ancestry.
    """
    groups = first.by_group.shape[1]
    one, other = (
        np.concatenate([own.by_group.sum(axis=1, keepdims=True) / (groups - 1), own.ancestry], axis=1)
        for own in (first, second)
    )
    found = np.einsum(f"cip,cjp->{keep}ij", one, other).astype(float)
    same = np.einsum(f"cgp,cgp->{keep}", first.by_group, second.by_group) / (groups - 1)
    found[:, 0, 0] = (found[:, 0, 0] * (groups - 1) - same) / (groups - 2)
    found = np.insert(np.insert(found, 1, 0, axis=1), 1, 0, axis=2)
    found[:, 1, 1] = (same - found[:, 0, 0]) * first.by_group.shape[2] / groups
    return (found + found.swapaxes(1, 2)) / 2


def _among_people(scores: CellScores, chromosome_of: NDArray[np.intp], drift: float) -> _Finding:
    """The evidence from two halves of the genome, whose scores agree if people differ in the missing ancestry."""
    is_first = chromosome_of % 2 == 0 if chromosome_of.any() else np.arange(len(chromosome_of)) < len(chromosome_of) / 2
    first, second = scores.of(is_first).total(), scores.of(~is_first).total()
    by_person = _products(first, second, "p")
    weights = np.full(len(by_person), first.sizes[0] * second.sizes[0])
    sharing = by_person[:, 1, 1].sum() / (weights.sum() + 1e-300)
    return _finding(by_person, weights, weights.sum(), max(sharing, 0) * drift)


def _along_chromosomes(
    scores: CellScores, chromosome_of: NDArray[np.intp], width: float, drift: float
) -> _Finding | None:
    """The evidence from the decay with distance, at the age that gives most; or None if the chromosomes are short."""
    cells, people = len(chromosome_of), scores.by_group.shape[2]
    sizes, total = scores.sizes.astype(np.float32)[:, None, None], scores.total()
    scores = CellScores(
        scores.by_group - sizes * total.by_group, scores.ancestry - sizes * total.ancestry, scores.sizes
    )
    regions = np.arange(0, cells, max(min(round(_REGION_CM / width), cells // _FEWEST_REGIONS), 1))
    products, weights = [], []
    for lag in _LAGS[cells > _LAGS]:
        first, second = scores.of(slice(-lag)), scores.of(slice(lag, None))
        is_linked = chromosome_of[:-lag] == chromosome_of[lag:]
        by_cell = np.pad(_products(first, second, "c") * is_linked[:, None, None], ((0, lag), (0, 0), (0, 0)))
        products.append(np.add.reduceat(by_cell / people, regions))
        weights.append(np.add.reduceat(np.pad(first.sizes * second.sizes * is_linked, (0, lag)), regions))
    if not weights or np.count_nonzero(weights[0]) < _FEWEST_REGIONS:
        return None
    by_lag, morgans = np.sum(weights, axis=1), _LAGS[: len(weights)] * width / 100
    sharing = np.array(products)[:, :, 1, 1].sum(axis=1) / (by_lag + 1e-300)
    chances, findings, fits = _coalescence(sharing, by_lag, morgans, drift), [], []
    by_drift = _drift_covariance(chances, sharing, morgans)
    for age in _AGES:
        decay = np.exp(-age * morgans)
        scale = decay**2 @ by_lag
        found = _finding(np.tensordot(decay, products, 1), decay @ weights, scale, decay * by_drift @ by_lag / scale)
        findings.append(found)
        fits.append(found.variance * scale**0.5)
    recent = chances[_TIMES * width <= _LATELY].sum()
    return findings[np.argmax(fits)]._replace(z=max(found.z for found in findings), recent_drift=recent)


def _coalescence(sharing: Values, weights: Values, morgans: Values, most: float) -> Values:
    """The chances c(t) that two lineages coalesce at each of `_TIMES`, which sum to about `most` or less.

    They are fitted to the `sharing` between pairs of diploids, which at a distance d sums c(t) exp(-2 d t) / 4.
    """
    roots, count = np.sqrt(weights / weights.max()), len(_TIMES)
    shapes = np.column_stack([np.exp(-2 * morgans[:, None] * _TIMES), np.tile([1, -1, 0], (len(morgans), 1))])
    shapes = np.vstack([shapes * roots[:, None], np.append(np.ones(count), [0, 0, 1])])
    return scipy.optimize.nnls(shapes, np.append(4 * sharing * roots, most), maxiter=10_000)[0][:count]


def _drift_covariance(chances: Values, sharing: Values, morgans: Values) -> Values:
    """The scores' covariance at each distance d that drift alone gives.

    The second and third people's lineages must join at a time s, and meet the first's at a later t, with no crossover
    in either. In diploids that sums c(s) c(t) exp(-d (2 t - s)) / 2. Any sharing that the `chances` leave unexplained
    is the sources' own linkage, which is older than every s.
    """
    pairs = np.tril(np.outer(chances, chances)) - np.diag(chances**2) / 2
    lately = (pairs * np.exp(-morgans[:, None, None] * (2 * _TIMES[:, None] - _TIMES).clip(0))).sum(axis=(1, 2))
    older = 4 * sharing - np.exp(-2 * morgans[:, None] * _TIMES) @ chances
    return (lately + chances.sum() * older) / 2


def _finding(products: Values, weights: Values, scale: float, by_drift: float) -> _Finding:
    """From the `_products` of independent parts of the data, and their weights. Their sum over `scale` is a variance.

    A source that has drifted from its stand-in scores too, so the Z score omits what follows the sources' ancestry.
    """
    total, scale = products.sum(axis=0), scale + 1e-30

    def error(values: Values, along: Values) -> Values:
        """The standard error of the values' sum, given the sum of `along`."""
        return np.linalg.norm(values - np.multiply.outer(along / (along.sum() + 1e-300), values.sum(axis=0)), axis=0)

    strengths, axes = np.linalg.eigh(total[2:, 2:])
    noise = error(products[:, 2:, 2:], weights).max()
    contrast = np.append([1, 0], -axes / np.maximum(strengths, 2 * noise + 1e-300) @ axes.T @ total[2:, 0])
    partial = contrast @ products @ contrast / scale
    z = (partial.sum() - by_drift - _LEAST_VARIANCE) / (error(partial, weights) + 1e-12)
    crossed = np.column_stack([products[:, 0, 2:], -products[:, 0, 2:].sum(axis=1)])
    own_error = float(error(products[:, 0, 0], weights)) / scale + 1e-12
    variance = total[0, 0] / scale - by_drift
    divisor = max(variance, own_error) * scale
    slope_errors = error(crossed, products[:, 0, 0] if variance > own_error else weights) / divisor
    source_scores = np.append(-contrast[2:], 0)
    return _Finding(float(z), variance, own_error, crossed.sum(axis=0) / divisor, slope_errors, source_scores)
