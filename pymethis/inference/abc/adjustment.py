"""The built-in equivalents of abc's `abc` and `postpr` (Csillery, Francois and Blum 2012)."""

import numpy as np

from pymethis.arrays import Values
from pymethis.inference.abc.neighbours import Neighbours
from pymethis.inference.abc.regressions import ShallowNetworks, linear, multinomial
from pymethis.inference.problems import Adjustment, Labels, Reference, WeightedSample, from_unbounded
from pymethis.streams import generator

_MEAN_ITERATIONS, _VARIANCE_ITERATIONS = 500, 100


def adjust(reference: Reference, method: Adjustment, target: Values, seed: int, without: int | None) -> WeightedSample:
    """Take the rows nearest the target, and move their parameters to what they would be at the target."""
    near = reference.neighbours.find(target, method.tolerance, method.kernel, without)
    if method.method == "rejection":
        return WeightedSample(reference.parameters[near.rows], np.ones(len(near.rows)))
    if not near.weights.any():
        return WeightedSample(reference.parameters[near.rows], near.weights)
    inputs = reference.neighbours.inputs(near, target)
    spreads = reference.spreads.of(without) if method.method == "neuralnet" else 1.0
    networks = ShallowNetworks(method.hidden_units, generator(seed, "networks"))

    def regress(responses: Values, iterations: int) -> tuple[Values, Values]:
        if method.method == "neuralnet":
            predicted = np.median(networks.fit(inputs, responses, near.weights, iterations), axis=0)
        else:
            predicted = linear(inputs, responses, near.weights, ridge=method.method == "ridge")
        return predicted[:-1], predicted[-1]

    outputs = reference.unbounded[near.rows] / spreads
    fitted, expected = regress(outputs, _MEAN_ITERATIONS)
    residuals = outputs - fitted
    if method.method == "loclinear":
        expected, residuals = expected + residuals.mean(axis=0), residuals - residuals.mean(axis=0)
    if method.heteroscedastic:
        log_variances, at_target = regress(np.log(np.maximum(residuals**2, 1e-300)), _VARIANCE_ITERATIONS)
        residuals = residuals * np.exp((at_target - log_variances) / 2)
    return WeightedSample(from_unbounded((expected + residuals) * spreads, reference.bounds), near.weights)


def weigh_classes(
    neighbours: Neighbours,
    labels: Labels,
    method: str,
    tolerance: float,
    hidden_units: int,
    target: Values,
    seed: int,
    without: int | None,
) -> tuple[Labels, Values]:
    """Each class's accepted rows, and its probability if all classes had as many rows in the table.

    If a class has no accepted row, the regressions give way to rejection.
    """
    near = neighbours.find(target, tolerance, without=without)
    in_table = np.bincount(labels)
    if without is not None:
        in_table[labels[without]] -= 1
    classes = np.eye(len(in_table))[labels[near.rows]]
    shares = accepted = classes.sum(axis=0)
    if method == "mnlogistic" and accepted.all():
        shares = multinomial(neighbours.inputs(near, target), classes)
    elif method == "neuralnet" and accepted.all():
        networks = ShallowNetworks(hidden_units, generator(seed, "networks"))
        inputs = neighbours.inputs(near, target)
        shares = networks.fit(inputs, classes, near.weights, _MEAN_ITERATIONS, softmax=True)[:, -1].mean(axis=0)
    return accepted.astype(np.intp), shares / in_table / (shares / in_table).sum()


def mean_distance(neighbours: Neighbours, tolerance: float, target: Values, without: int | None) -> float:
    return float(neighbours.find(target, tolerance, without=without).distances.mean())
