"""Linear discriminant axes, which abcrf adds to the statistics."""

import numpy as np

from pymethis.arrays import Values
from pymethis.inference.problems import Labels

_SMALLEST_SINGULAR_VALUE = 1e-4


def discriminant_scores(statistics: Values, labels: Labels, targets: Values) -> Values:
    """Scores of the rows and then the targets, on axes of unit variance within classes.

    Unlike a library's default LDA, directions are dropped by the thresholds that abcrf uses.
    """
    counts = np.bincount(labels)
    means = np.array([statistics[labels == label].mean(axis=0) for label in range(len(counts))])
    residuals = statistics - means[labels]
    within = residuals.T @ residuals / (len(labels) - len(counts))
    spread = np.sqrt(np.diag(within))
    scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    variances, directions = np.linalg.eigh(within * np.outer(scale, scale))
    kept = variances > _SMALLEST_SINGULAR_VALUE**2
    whitening = scale[:, None] * directions[:, kept] / np.sqrt(variances[kept])

    centre = counts @ means / len(labels)
    _, separations, axes = np.linalg.svd(np.sqrt(counts)[:, None] * (means - centre) @ whitening, False)
    axes = axes[separations > _SMALLEST_SINGULAR_VALUE * separations.max(initial=0)][: len(counts) - 1]
    return (np.vstack([statistics, targets]) - centre) @ (whitening @ axes.T)
