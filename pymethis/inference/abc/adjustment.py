"""The built-in equivalents of abc's `abc` and `postpr` (Csillery, Francois and Blum 2012).

Each regression takes `inputs` whose last row is the target, and predicts every row of them.
"""

import numpy as np
import scipy

from pymethis.arrays import Values
from pymethis.inference.abc import nnet
from pymethis.inference.abc.neighbours import Neighbours
from pymethis.inference.problems import Adjustment, Labels, Reference, WeightedSample, from_unbounded
from pymethis.streams import generator

_MEAN_ITERATIONS, _VARIANCE_ITERATIONS = 500, 100

_PENALTIES = (1e-4, 1e-3, 1e-2)  # abc's, for both ridge and networks
_NETWORKS = 10
_START_RANGE = 0.7
_COLLINEAR = 1e-7


def adjust(reference: Reference, method: Adjustment, target: Values, seed: int, without: int | None) -> WeightedSample:
    """Keep the simulations nearest the target, and adjust their parameters by regression to the target's statistics.

    `without` is the index of a simulation to leave out, for cross-validation.
    """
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
    """Each class's number of accepted simulations, and its posterior probability given equal priors, as in postpr.

    If a class has no accepted simulation, rejection replaces the regression.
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
    """The mean distance from the target to its accepted simulations, which is the goodness-of-fit statistic."""
    return float(neighbours.find(target, tolerance, without=without).distances.mean())


def _standardise(inputs: Values, weights: Values) -> Values:
    """Centre and scale by the weighted simulations. A statistic that is constant among them becomes 0."""
    shifted = inputs - inputs[weights.argmax()]
    centred = shifted - np.average(shifted[:-1], axis=0, weights=weights)
    spreads = np.sqrt(weights @ centred[:-1] ** 2 / len(weights))
    return centred / np.where(spreads > 0, spreads, np.inf)


def ridge_slopes(inputs: Values, outputs: Values, penalty: float) -> Values:
    """Coefficients of penalised least squares through the origin. With no penalty, collinear directions get 0."""
    if not penalty:
        return np.linalg.lstsq(inputs, outputs, rcond=_COLLINEAR)[0].astype(np.float64)
    return np.linalg.solve(inputs.T @ inputs + penalty * np.eye(inputs.shape[1]), inputs.T @ outputs).astype(np.float64)


def linear(inputs: Values, outputs: Values, weights: Values, *, ridge: bool) -> Values:
    """Predict by weighted least squares, or by the median of three ridge regressions.

    Unlike abc's ridge regressions, these apply the weights to the intercept too.
    """
    standard, mean, roots = (
        _standardise(inputs, weights),
        np.average(outputs, 0, weights),
        np.sqrt(weights)[:, None],
    )
    slopes = [ridge_slopes(roots * standard[:-1], roots * (outputs - mean), p) for p in (_PENALTIES if ridge else [0])]
    return mean + np.median(standard @ np.array(slopes), axis=0)


def multinomial(inputs: Values, classes: Values) -> Values:
    """The target's class probabilities by logistic regression, which as in abc is unweighted."""
    rows, count = classes.shape
    standard = _standardise(inputs, np.ones(rows))
    _, spreads, axes = np.linalg.svd(standard[:-1] / np.sqrt(rows), full_matrices=False)
    kept = spreads > _COLLINEAR
    design = np.column_stack([np.ones(rows + 1), standard @ axes[kept].T / spreads[kept]])

    def loss(flat: Values) -> tuple[float, Values]:
        logs = scipy.special.log_softmax(design[:-1] @ flat.reshape(-1, count), axis=1)
        return -(classes * logs).sum() / rows, (design[:-1].T @ (np.exp(logs) - classes)).ravel() / rows

    start = np.zeros(design.shape[1] * count)
    best = scipy.optimize.minimize(
        loss, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-14, "gtol": 1e-9, "maxiter": 2000}
    )
    return scipy.special.softmax(design[-1] @ best.x.reshape(-1, count))


class ShallowNetworks:
    """abc's ten networks. Each draws a random weight decay, and keeps it for the fits of both mean and variance."""

    def __init__(self, hidden_units: int, random: np.random.Generator) -> None:
        self._hidden, self._random = hidden_units, random
        self._decays = random.choice(_PENALTIES, _NETWORKS)

    def fit(self, inputs: Values, outputs: Values, weights: Values, iterations: int, softmax: bool = False) -> Values:
        """Fit the networks to all but the last row of `inputs`, and return (networks, rows, outputs) predictions."""
        everyone, known, wanted = (np.array(part.T, float, order="C") for part in (inputs, inputs[:-1], outputs))
        count = nnet.coefficient_count(len(known), self._hidden, len(wanted))
        predictions = []
        for decay in self._decays:
            coefficients = self._random.uniform(-_START_RANGE, _START_RANGE, count)
            nnet.fit(coefficients, known, wanted, weights, self._hidden, decay, iterations, softmax)
            predictions.append(nnet.predict(coefficients, everyone, self._hidden, softmax).T)
        return np.array(predictions)
