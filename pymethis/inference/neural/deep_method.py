"""Deep networks as a method, for choosing a scenario and for estimating its parameters."""

from typing import Annotated

import numpy as np
from pydantic import Field
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from pymethis.arrays import Singles, Values
from pymethis.errors import PymethisError
from pymethis.inference.engines import Engine
from pymethis.inference.estimator import (
    MAS_SANDOVAL_2023,
    Citation,
    Classifier,
    Estimator,
    Simulations,
    Tolerance,
    accepted_share,
)
from pymethis.inference.neural.calibration import DeepPosterior
from pymethis.inference.neural.ensemble import Ensemble, Training
from pymethis.inference.problems import ChoiceProblem, Classification, Labels, WeightedSample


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
        truth = np.eye(problem.labels.max() + 1, dtype=np.float32)[problem.labels]

        def slope(outputs: Singles, batch: Labels) -> Singles:
            return softmax(outputs, axis=2) - truth[batch, None]

        ensemble = Ensemble(
            problem.statistics, (1, truth.shape[1]), slope, self.training, problem.seed, problem.workers
        )
        scores = ensemble.held_out[:, 0]
        # Temperature scaling: one factor for all scores, fitted to the held-out simulations (Guo et al. 2017).
        scale = minimize_scalar(lambda by: -(log_softmax(by * scores, axis=1) * truth).sum(), bounds=(0, 5)).x
        found = softmax(scale * ensemble.predict(problem.targets)[:, :, 0], axis=2).mean(axis=0)
        held_out = softmax(scale * scores, axis=1)
        best, probability = found.argmax(axis=1), found.max(axis=1)
        return Classification(found, best, probability, held_out.argmax(axis=1), stated=held_out.max(axis=1))

    def describe_choice(self, statistics: int) -> str:
        return (
            f"an ensemble of deep networks on {statistics} summary statistics, with its probabilities calibrated on "
            "held-out simulations"
        )


class TrainedEnsemble(Estimator):
    """`posterior` holds the networks, which are trained once for all observed data."""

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
