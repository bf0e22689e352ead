"""A network of one hidden layer, fitted as R's nnet fits it: by BFGS on a penalised loss.

Arrays are (variables, simulations), so that loops over simulations vectorise. The coefficients are stored unit by
unit, first the hidden units and then the outputs, each with its bias first.
"""

import numpy as np

from pymethis.arrays import Values
from pymethis.kernels.jit import inline, vector_kernel
from pymethis.kernels.moments import dot

_SATURATED = 15.0
_SMALL_LOSS = 1e-4
_SMALL_CHANGE = 1e-8
_SUFFICIENT_DECREASE = 1e-4
_BACKTRACK = 0.2


def coefficient_count(inputs: int, hidden: int, outputs: int) -> int:
    return (inputs + 1) * hidden + (hidden + 1) * outputs


@inline
def _logistic(x: float) -> float:
    """The logistic function. exp is a Taylor series at x / 32, squared five times, which unlike libm's vectorises."""
    small = -min(max(x, -_SATURATED), _SATURATED) / 32
    power = 1 / 6227020800
    for factorial in (479001600, 39916800, 3628800, 362880, 40320, 5040, 720, 120, 24, 6, 2, 1, 1):
        power = power * small + 1 / factorial
    for _ in range(5):
        power *= power
    return 0.0 if x < -_SATURATED else 1.0 if x > _SATURATED else 1 / (1 + power)


@vector_kernel
def _combine(weights: Values, rows: Values, start: float, out: Values) -> None:
    """out = start + weights @ rows, four rows a pass."""
    out[:] = start
    fours = len(rows) & -4
    for j in range(0, fours, 4):
        a, b, c, d = rows[j], rows[j + 1], rows[j + 2], rows[j + 3]
        wa, wb, wc, wd = weights[j], weights[j + 1], weights[j + 2], weights[j + 3]
        for i in range(len(out)):
            out[i] += wa * a[i] + wb * b[i] + wc * c[i] + wd * d[i]
    for j in range(fours, len(rows)):
        a, wa = rows[j], weights[j]
        for i in range(len(out)):
            out[i] += wa * a[i]


@vector_kernel
def _project(rows: Values, vector: Values, out: Values) -> None:
    """out = rows @ vector, four rows a pass."""
    last = len(rows) - 1
    for j in range(0, len(rows), 4):
        jb, jc, jd = min(j + 1, last), min(j + 2, last), min(j + 3, last)
        a, b, c, d = rows[j], rows[jb], rows[jc], rows[jd]
        sa = sb = sc = sd = 0.0
        for i in range(len(vector)):
            x = vector[i]
            sa, sb, sc, sd = sa + a[i] * x, sb + b[i] * x, sc + c[i] * x, sd + d[i] * x
        out[j], out[jb], out[jc], out[jd] = sa, sb, sc, sd


@vector_kernel
def _layer(coefficients: Values, inputs: Values, out: Values) -> None:
    """Write each unit's bias plus its weighted sum of `inputs` to `out`."""
    width = len(inputs) + 1
    for unit in range(len(out)):
        _combine(coefficients[unit * width + 1 :], inputs, coefficients[unit * width], out[unit])


@vector_kernel
def _layer_gradient(inputs: Values, deltas: Values, out: Values) -> None:
    width = len(inputs) + 1
    for unit in range(len(deltas)):
        out[unit * width] = deltas[unit].sum()
        _project(inputs, deltas[unit], out[unit * width + 1 :])


@vector_kernel
def _activate(sums: Values, slopes: Values, step: float, out: Values) -> None:
    """out = logistic(sums + step * slopes): the hidden units' activations at a step along the search direction."""
    flat_sums, flat_slopes, flat_out = sums.ravel(), slopes.ravel(), out.ravel()
    for i in range(len(flat_out)):
        flat_out[i] = _logistic(flat_sums[i] + step * flat_slopes[i])


@vector_kernel
def _softmax(scores: Values) -> None:
    for i in range(scores.shape[1]):
        highest, total = scores[:, i].max(), 0.0
        for output in range(len(scores)):
            scores[output, i] = np.exp(scores[output, i] - highest)
            total += scores[output, i]
        for output in range(len(scores)):
            scores[output, i] /= total


@vector_kernel
def _error(
    coefficients: Values, active: Values, outputs: Values, weights: Values, softmax: bool, deltas: Values
) -> float:
    """The output layer's weighted squared error or cross-entropy, leaving its derivatives in `deltas`."""
    _layer(coefficients, active, deltas)
    if softmax:
        _softmax(deltas)
    error = 0.0
    for output in range(len(outputs)):
        delta, wanted = deltas[output], outputs[output]
        if softmax:
            for i in range(len(weights)):
                if wanted[i]:
                    error -= weights[i] * np.log(max(delta[i], 1e-300))
                delta[i] = weights[i] * (delta[i] - wanted[i])
        else:
            for i in range(len(weights)):
                miss = delta[i] - wanted[i]
                error += weights[i] * miss * miss
                delta[i] = 2 * weights[i] * miss
    return error


@vector_kernel
def _gradient(
    coefficients: Values,
    inputs: Values,
    active: Values,
    deltas: Values,
    decay: float,
    scratch: Values,
    out: Values,
) -> None:
    hidden = len(active)
    split = hidden * (len(inputs) + 1)
    _layer_gradient(active, deltas, out[split:])
    for unit in range(hidden):
        back, level = scratch[unit], active[unit]
        _combine(coefficients[split + 1 + unit :: hidden + 1].copy(), deltas, 0.0, back)
        for i in range(len(back)):
            back[i] *= level[i] * (1 - level[i])
    _layer_gradient(inputs, scratch, out)
    for i in range(len(out)):
        out[i] += 2 * decay * coefficients[i]


@vector_kernel
def _update_inverse_hessian(inverse: Values, move: Values, change: Values, scratch: Values) -> bool:
    """The BFGS update for a `move` and the gradient's `change`. Returns False if the curvature is not positive."""
    curvature = dot(move, change)
    if not curvature > 0:
        return False
    _project(inverse, change, scratch)
    stretch = 1 + dot(scratch, change) / curvature
    for i in range(len(move)):
        row, along, across = inverse[i], (stretch * move[i] - scratch[i]) / curvature, move[i] / curvature
        for j in range(len(move)):
            row[j] += along * move[j] - across * scratch[j]
    return True


@vector_kernel
def fit(
    coefficients: Values,
    inputs: Values,
    outputs: Values,
    weights: Values,
    hidden: int,
    decay: float,
    iterations: int,
    softmax: bool,
) -> float:
    """Improve `coefficients` in place, in at most `iterations - 1` steps, and return the loss.

    With `softmax`, `outputs` has an indicator for each class: 1 for a simulation's own class, and 0 for the rest.
    """
    count, split = len(coefficients), hidden * (len(inputs) + 1)
    sums, slopes = np.empty((hidden, len(weights))), np.zeros((hidden, len(weights)))
    active, scratch, deltas = np.empty_like(sums), np.empty_like(sums), np.empty_like(outputs)
    gradient, change, direction = np.empty(count), np.empty(count), np.empty(count)
    trial, inverse = np.empty(count), np.empty((count, count))

    _layer(coefficients, inputs, sums)
    _activate(sums, slopes, 0.0, active)
    loss = _error(coefficients[split:], active, outputs, weights, softmax, deltas)
    loss += decay * dot(coefficients, coefficients)
    _gradient(coefficients, inputs, active, deltas, decay, scratch, gradient)
    iteration, since_reset = 1, 0
    while iteration < iterations:
        if since_reset == 0:
            inverse[:] = 0
            np.fill_diagonal(inverse, 1)
        _project(inverse, -gradient, direction)
        slope = dot(direction, gradient)
        progressed = False
        if slope < 0:
            # The hidden units' sums are linear along the line, so a trial step needs no pass over the inputs.
            _layer(direction, inputs, slopes)
            step = 1.0
            while step * np.abs(direction).max() > 1e-15:
                for i in range(count):
                    trial[i] = coefficients[i] + step * direction[i]
                new_loss, enough = decay * dot(trial, trial), loss + _SUFFICIENT_DECREASE * step * slope
                if new_loss <= enough:
                    _activate(sums, slopes, step, active)
                    new_loss += _error(trial[split:], active, outputs, weights, softmax, deltas)
                if new_loss <= enough:
                    progressed = new_loss > _SMALL_LOSS and loss - new_loss > _SMALL_CHANGE * (loss + _SMALL_CHANGE)
                    coefficients[:], loss = trial, new_loss
                    for unit in range(hidden):
                        for i in range(len(weights)):
                            sums[unit, i] += step * slopes[unit, i]
                    break
                step *= _BACKTRACK
        if progressed:
            _gradient(coefficients, inputs, active, deltas, decay, scratch, trial)
            for i in range(count):
                change[i], gradient[i], direction[i] = trial[i] - gradient[i], trial[i], step * direction[i]
            iteration, since_reset = iteration + 1, since_reset + 1
            if not _update_inverse_hessian(inverse, direction, change, trial) or since_reset > 2 * count:
                since_reset = 0
        elif since_reset == 0:
            break
        else:
            since_reset = 0
    return loss


@vector_kernel
def predict(coefficients: Values, inputs: Values, hidden: int, softmax: bool) -> Values:
    """The network's (outputs, simulations) predictions."""
    split = hidden * (len(inputs) + 1)
    active = np.empty((hidden, inputs.shape[1]))
    out = np.empty(((len(coefficients) - split) // (hidden + 1), inputs.shape[1]))
    _layer(coefficients, inputs, active)
    _activate(active, active, 0.0, active)
    _layer(coefficients[split:], active, out)
    if softmax:
        _softmax(out)
    return out
