"""Scenario choice by deep networks, with probabilities calibrated on simulations that they did not see."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from pymethis.arrays import Singles, Values
from pymethis.inference.ensemble import Ensemble
from pymethis.inference.methods import Method
from pymethis.inference.problems import Labels


def class_probabilities(
    statistics: Values, labels: Labels, targets: Values, method: Method, seed: int, workers: int | None
) -> tuple[Values, Values]:
    """Each class's probability for the targets, and for each row by the networks that left it out."""
    truth = np.eye(labels.max() + 1, dtype=np.float32)[labels]

    def slope(outputs: Singles, batch: Labels) -> Singles:
        return softmax(outputs, axis=2) - truth[batch, None]

    ensemble = Ensemble(statistics, (1, truth.shape[1]), slope, method, seed, workers)
    scores = ensemble.held_out[:, 0]
    # One temperature, fitted to the held-out rows (Guo et al. 2017).
    scale = minimize_scalar(lambda by: -(log_softmax(by * scores, axis=1) * truth).sum(), bounds=(0, 5)).x
    return softmax(scale * ensemble.predict(targets)[:, :, 0], axis=2).mean(axis=0), softmax(scale * scores, axis=1)
