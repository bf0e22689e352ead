"""The built-in equivalent of abc's neuralnet method (Blum and Francois 2010)."""

import math

import numpy as np
from scipy.special import expit, logit

from pymethis.inference import network
from pymethis.inference.problems import Regression, Values, WeightedSample
from pymethis.streams import generator

_NETWORKS = 10
_DECAYS = (1e-4, 1e-3, 1e-2)
_START_RANGE = 0.7
_MEAN_ITERATIONS, _VARIANCE_ITERATIONS = 500, 100


def median_deviations(columns: Values) -> Values:
    """R's `mad` of each column."""
    rows = np.ascontiguousarray(columns.T)
    return 1.4826 * np.median(np.abs(rows - np.median(rows, axis=1, keepdims=True)), axis=1)


def adjust(problem: Regression, target: Values, seed: int) -> WeightedSample:
    """Take the rows nearest the target, and move their parameters to what they would be at the target."""
    scales = median_deviations(problem.statistics)
    scales[scales == 0] = 1
    distances = np.linalg.norm((problem.statistics - target) / scales, axis=1)
    count = math.ceil(len(distances) * problem.tolerance)
    radius = np.partition(distances, count - 1)[count - 1]
    near = np.flatnonzero(distances <= radius)[:count]
    weights = 1 - (distances[near] / radius) ** 2

    low, high = problem.bounds.T
    inside = (problem.parameters > low) & (problem.parameters < high)
    limits = (
        extreme(problem.parameters, 0, where=inside, initial=x)
        for extreme, x in ((np.min, np.inf), (np.max, -np.inf))
    )
    transformed = logit((problem.parameters.clip(*limits) - low) / (high - low))
    spreads = median_deviations(transformed)

    inputs = np.ascontiguousarray((np.vstack([problem.statistics[near], target]) / scales).T)
    outputs = np.ascontiguousarray((transformed[near] / spreads).T)
    random = generator(seed, "networks")
    decays = random.choice(_DECAYS, _NETWORKS)

    def regress(responses: Values, iterations: int) -> tuple[Values, Values]:
        known, hidden, predictions = inputs[:, :-1].copy(), problem.hidden_units, []
        for decay in decays:
            count = network.coefficient_count(len(inputs), hidden, len(responses))
            coefficients = random.uniform(-_START_RANGE, _START_RANGE, count)
            network.fit(coefficients, known, responses, weights, hidden, decay, iterations)
            predictions.append(network.predict(coefficients, inputs, hidden))
        median = np.median(predictions, axis=0)
        return median[:, :-1], median[:, -1:]

    fitted, expected = regress(outputs, _MEAN_ITERATIONS)
    residuals = outputs - fitted
    log_variances, at_target = regress(np.log(residuals**2), _VARIANCE_ITERATIONS)
    adjusted = expected + residuals * np.exp((at_target - log_variances) / 2)
    return WeightedSample(low + (high - low) * expit(adjusted.T * spreads), weights)
