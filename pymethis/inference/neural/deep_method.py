"""Deep networks as a method, for choosing a scenario and for estimating its parameters."""

from typing import Annotated

import numpy as np
import scipy
from pydantic import Field

from pymethis.arrays import Singles, Values
from pymethis.errors import PymethisError
from pymethis.inference.abc.neighbours import Neighbours
from pymethis.inference.engines import Engine
from pymethis.inference.estimator import (
    MAS_SANDOVAL_2023,
    Citation,
    Classifier,
    Estimator,
    Simulations,
    Tolerance,
    accepted_share,
    quantile_levels,
)
from pymethis.inference.neural.ensemble import Ensemble, Training
from pymethis.inference.problems import ChoiceProblem, Classification, Labels, WeightedSample
from pymethis.parallel import map_in_threads
from pymethis.streams import generator

# A parameter's head has three outputs: the logit of its scaled mean, and the centre and sharpness of a beta.
_OUTPUTS = _MEAN, _CENTRE, _SHARPNESS = range(3)
_MEAN_WEIGHT = 20  # in the loss, the weight of the mean's squared error relative to the beta's log-likelihood
_LARGEST_OUTPUT = 12
_UNCHANGED = np.array([1.0, 1.0, 0.0])  # the tempering that has no effect
_ROWS_TO_TEMPER, _OVERFIT = 5000, 0.05  # tempering must gain more than _OVERFIT in log-likelihood per row


class DeepNetworks(Classifier):
    """An ensemble of networks, calibrated on simulations that they did not see."""

    tolerance: Tolerance = None
    networks: int = Field(5, ge=2, le=10_000)
    layers: tuple[Annotated[int, Field(ge=1, le=4096)], ...] = Field((256, 128, 64), min_length=1, max_length=20)
    epochs: int | None = Field(None, ge=1, le=10_000)

    key = "deep"
    usual_validations = 1000
    citations = (
        MAS_SANDOVAL_2023,
        Citation(
            "Rodrigues, Prangle and Sisson (2018). Recalibration: a post-processing method for approximate Bayesian "
            "computation. Computational Statistics and Data Analysis 126:53-66."
        ),
    )

    @property
    def training(self) -> Training:
        return Training(self.networks, self.layers, self.epochs)

    def kept_share(self, simulations: int, statistics: int) -> float:
        return accepted_share(simulations, self.tolerance)

    def fit(self, simulations: Simulations) -> TrainedEnsemble:
        return TrainedEnsemble(self, simulations)

    def describe(self, sample_size: int) -> str:
        return (
            f"by {self.networks} deep networks with a head for each (Mas-Sandoval et al. 2023), whose posterior was "
            f"recalibrated on the {sample_size:,} nearest held-out simulations (Rodrigues et al. 2018)"
        )

    def classify(self, engine: Engine, problem: ChoiceProblem) -> Classification:
        if self.tolerance:
            raise PymethisError("Deep networks choose a scenario with no tolerance. Leave it out, or see `postpr`.")
        found, held_out = class_probabilities(
            problem.statistics, problem.labels, problem.targets, self.training, problem.seed, problem.workers
        )
        best, probability = found.argmax(axis=1), found.max(axis=1)
        return Classification(found, best, probability, held_out.argmax(axis=1), stated=held_out.max(axis=1))

    def describe_choice(self, statistics: int) -> str:
        return (
            f"an ensemble of deep networks on {statistics} summary statistics, with its probabilities calibrated on "
            "held-out simulations"
        )


def class_probabilities(
    statistics: Values, labels: Labels, targets: Values, training: Training, seed: int, workers: int | None
) -> tuple[Values, Values]:
    """Each class's probability for the `targets`, and for each simulation by networks that did not see it."""
    truth = np.eye(labels.max() + 1, dtype=np.float32)[labels]

    def slope(outputs: Singles, batch: Labels) -> Singles:
        return scipy.special.softmax(outputs, axis=2) - truth[batch, None]

    ensemble = Ensemble(statistics, (1, truth.shape[1]), slope, training, seed, workers)
    scores = ensemble.held_out[:, 0]
    # Temperature scaling: one factor for all scores, fitted to the held-out simulations (Guo et al. 2017).
    scale = scipy.optimize.minimize_scalar(
        lambda by: -(scipy.special.log_softmax(by * scores, axis=1) * truth).sum(), bounds=(0, 5)
    ).x
    found = scipy.special.softmax(scale * ensemble.predict(targets)[:, :, 0], axis=2).mean(axis=0)
    return found, scipy.special.softmax(scale * scores, axis=1)


class TrainedEnsemble(Estimator):
    """The estimator for deep networks. `posterior` holds the networks, which are trained once for any data."""

    def __init__(self, method: DeepNetworks, simulations: Simulations) -> None:
        super().__init__(method, simulations)
        self.posterior = DeepPosterior(
            simulations.statistics, simulations.parameters, method.training, simulations.seed, simulations.workers
        )

    def sample(self, engine: Engine, observed: Values) -> WeightedSample:
        outputs = self.posterior.pooled(self.posterior.ensemble.predict(observed[None]))[0]
        values = self.posterior.sample(outputs, self.tolerance)
        return WeightedSample(values, np.ones_like(values))

    def leave_out(self, engine: Engine, rows: Labels) -> Values:
        """Each simulation is estimated by the networks that were trained without it."""
        outputs = self.posterior.ensemble.held_out[rows]
        return self.posterior.intervals(outputs, self.tolerance, self.simulations.workers, rows)


def _betas(outputs: Values | Singles) -> tuple[Values, Values]:
    """The shape parameters (a, b) of the beta distributions that the networks' outputs encode."""
    bounded = outputs.clip(-_LARGEST_OUTPUT, _LARGEST_OUTPUT).astype(float)
    centre, total = scipy.special.expit(bounded[..., _CENTRE]), 2 * np.exp(bounded[..., _SHARPNESS])
    return centre * total, (1 - centre) * total


def _tempered(outputs: Values, by: Values) -> Values:
    """Rescale the outputs. `by` holds a factor for the centre, and then a factor and an offset for the sharpness."""
    tempered = outputs.copy()
    tempered[..., _CENTRE] *= by[..., 0]
    tempered[..., _SHARPNESS] = by[..., 1] * outputs[..., _SHARPNESS] + by[..., 2]
    return tempered


def _tempering(held_out: Values, ranks: Values) -> Values:
    """Fit `_tempered`'s coefficients to one parameter's held-out rows, or return `_UNCHANGED` if they gain little.

    Networks that overfit give betas so narrow that recalibrating quantiles cannot correct them.
    """
    outputs, ranks = held_out[:_ROWS_TO_TEMPER], ranks[:_ROWS_TO_TEMPER]

    def loss(by: Values) -> float:
        a, b = _betas(_tempered(outputs, by))
        return float(np.mean(scipy.special.betaln(a, b) - (a - 1) * np.log(ranks) - (b - 1) * np.log1p(-ranks)))

    best = scipy.optimize.minimize(loss, _UNCHANGED, bounds=[(0, 1), (0, 1), (-5, 5)])
    return best.x if best.fun < loss(_UNCHANGED) - _OVERFIT else _UNCHANGED


class DeepPosterior:
    """Calibrated posteriors from an ensemble of networks.

    Each head gives a parameter's mean, and a beta distribution for its quantile in the prior. For each held-out
    simulation, the quantile at which its true value falls in its own beta shows how the betas err. The posterior sample
    takes those quantiles from the nearest simulations and applies them to the target's betas (Rodrigues, Prangle and
    Sisson 2018). This also preserves the dependence between parameters.
    """

    def __init__(
        self, statistics: Values, parameters: Values, training: Training, seed: int, workers: int | None
    ) -> None:
        rows = len(parameters)
        self._ordered = np.sort(parameters, axis=0)
        self._low, self._range = self._ordered[0], np.maximum(np.ptp(parameters, axis=0), 1e-300)
        shuffled = generator(seed, "ties").permutation(rows)
        ranks = np.empty(parameters.shape)
        ranks[shuffled] = (parameters[shuffled].argsort(axis=0, kind="stable").argsort(axis=0) + 0.5) / rows
        scaled, logs, other_logs = (parameters - self._low) / self._range, np.log(ranks), np.log1p(-ranks)

        def slope(outputs: Singles, batch: Labels) -> Singles:
            (a, b), mean, slopes = _betas(outputs), scipy.special.expit(outputs[..., _MEAN]), np.empty_like(outputs)
            both = scipy.special.digamma(a + b)
            of_a, of_b = (
                scipy.special.digamma(a) - both - logs[batch],
                scipy.special.digamma(b) - both - other_logs[batch],
            )
            slopes[..., _MEAN] = 2 * _MEAN_WEIGHT * (mean - scaled[batch]) * mean * (1 - mean)
            slopes[..., _CENTRE], slopes[..., _SHARPNESS] = (of_a - of_b) * a * b / (a + b), of_a * a + of_b * b
            return slopes.clip(-_MEAN_WEIGHT, _MEAN_WEIGHT)

        self.ensemble = Ensemble(statistics, (parameters.shape[1], len(_OUTPUTS)), slope, training, seed, workers)
        held_out = self.ensemble.held_out
        self._tempering = np.array([_tempering(held_out[:, own], ranks[:, own]) for own in range(ranks.shape[1])])
        self._places = scipy.special.betainc(*_betas(_tempered(held_out, self._tempering)), ranks).clip(1e-9, 1 - 1e-9)
        self._neighbours = Neighbours(self.means(self.ensemble.held_out))

    def means(self, outputs: Values) -> Values:
        """The predicted means, in the parameters' own units."""
        return self._low + self._range * scipy.special.expit(outputs[..., _MEAN])

    def pooled(self, outputs: Values) -> Values:
        """Average the networks' outputs, except for a parameter on which they overfit: there, use the first alone.

        Calibration is measured on each row's held-out networks, usually one, and an average of overfitted networks
        errs differently from a single one.
        """
        return np.where((self._tempering != _UNCHANGED).any(axis=1, keepdims=True), outputs[0], outputs.mean(axis=0))

    def sample(self, outputs: Values, tolerance: float) -> Values:
        """An equally weighted (draws, parameters) posterior sample, from one target's (parameters, outputs)."""
        return self._values(outputs, self._near(outputs, tolerance, None))

    def intervals(self, outputs: Values, tolerance: float, workers: int | None, rows: Labels | None = None) -> Values:
        """(3, targets, parameters): the median and the ends of the 95% interval of each target's `sample`.

        If the targets are training simulations, `rows` gives their indices, so that none is its own neighbour.
        """

        def places(target: int) -> Values:
            near = self._near(outputs[target], tolerance, None if rows is None else rows[target])
            return self._values(outputs[target], np.quantile(near, quantile_levels(), axis=0))

        return np.array(list(map_in_threads(places, range(len(outputs)), workers))).swapaxes(0, 1)

    def _near(self, outputs: Values, tolerance: float, without: int | None) -> Values:
        """For the nearest held-out simulations, the quantiles of their true values in their own betas."""
        return self._places[self._neighbours.find(self.means(outputs), tolerance, without=without).rows]

    def _values(self, outputs: Values, places: Values) -> Values:
        """The parameter values at the quantiles `places` of a target's betas."""
        rows = (
            scipy.special.betaincinv(*_betas(_tempered(outputs, self._tempering)), places) * len(self._ordered)
        ).astype(np.intp)
        return np.take_along_axis(self._ordered, rows.clip(0, len(self._ordered) - 1), axis=0)
