"""Deep networks as a method, for choosing a scenario and for estimating its parameters."""

from functools import partial
from typing import Annotated

import numpy as np
import pandas as pd
import scipy
from pydantic import Field

from pymethis.arrays import Values
from pymethis.errors import PymethisError
from pymethis.inference.engines import Engine
from pymethis.inference.estimator import Citation, Classifier, Estimator, Simulations, Tolerance, accepted_share
from pymethis.inference.neural.ensemble import Ensemble, Training
from pymethis.inference.neural.inputs import Inputs, Scaler
from pymethis.inference.neural.joint_posterior import JointPosterior
from pymethis.inference.problems import ChoiceProblem, Classification, Labels, WeightedSample

USUAL_NETWORKS = 5
_DRAWS = 4000
_ROWS_FOR_ONE_NETWORK = 30_000  # an average gains most where rows are few, and there it costs least


class DeepNetworks(Classifier):
    """An ensemble of networks, calibrated on simulations that they did not see."""

    tolerance: Tolerance = None
    networks: int | None = Field(None, ge=2, le=10_000)
    layers: tuple[Annotated[int, Field(ge=1, le=4096)], ...] = Field((128, 128), min_length=1, max_length=20)
    epochs: int | None = Field(None, ge=1, le=10_000)

    key = "deep"
    usual_validations = 1000
    citations = (
        Citation(
            "Papamakarios and Murray (2016). Fast epsilon-free inference of simulation models with Bayesian "
            "conditional density estimation. Advances in Neural Information Processing Systems 29."
        ),
        Citation(
            "Uria, Murray and Larochelle (2013). RNADE: the real-valued neural autoregressive density-estimator. "
            "Advances in Neural Information Processing Systems 26."
        ),
    )

    def kept_share(self, simulations: int, statistics: int) -> float:
        return accepted_share(simulations, self.tolerance) if self.tolerance else 1.0

    def fit(self, simulations: Simulations) -> TrainedEnsemble:
        return TrainedEnsemble(self, simulations)

    def describe(self, sample_size: int) -> str:
        return (
            "jointly, by neural posterior estimation (Papamakarios and Murray 2016) with an ensemble of autoregressive "
            f"mixture density networks (Uria et al. 2013), from which {sample_size:,} valid histories were drawn"
        )

    def classify(self, engine: Engine, problem: ChoiceProblem) -> Classification:
        if self.tolerance:
            raise PymethisError("Deep networks choose a scenario with no tolerance. Leave it out, or see `postpr`.")
        training = Training(self.networks or USUAL_NETWORKS, self.layers, self.epochs)
        found, held_out = class_probabilities(
            problem.statistics, problem.labels, problem.targets, training, problem.seed, problem.workers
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
    from pymethis.inference.neural.networks import ClassNetwork

    marks = np.eye(labels.max() + 1)[labels]
    truth = marks.astype(np.float32)
    layout, folds = partial(ClassNetwork, unknowns=truth.shape[1]), min(training.networks, USUAL_NETWORKS)
    ensemble = Ensemble(layout, Inputs(statistics, Scaler(marks)(marks)), truth, training, folds, seed, workers)
    scores = ensemble.held_out()
    # Temperature scaling: one factor for all scores, fitted to the held-out simulations (Guo et al. 2017).
    scale = scipy.optimize.minimize_scalar(
        lambda by: -(scipy.special.log_softmax(by * scores, axis=1) * truth).sum(), bounds=(0, 5)
    ).x
    found = scipy.special.softmax(scale * ensemble.predict(targets), axis=2).mean(axis=0)
    return found, scipy.special.softmax(scale * scores, axis=1)


class TrainedEnsemble(Estimator):
    """The estimator for deep networks. `posterior` holds the networks, which are trained once for any data."""

    def __init__(self, method: DeepNetworks, simulations: Simulations) -> None:
        super().__init__(method, simulations)
        prior, names = simulations.prior, simulations.draws.columns
        usual = int(np.clip(_ROWS_FOR_ONE_NETWORK / len(simulations.draws), 2, 4))
        self.posterior = JointPosterior(
            simulations.statistics,
            simulations.parameters,
            Training(method.networks or usual, method.layers, method.epochs),
            simulations.seed,
            simulations.workers,
            tolerance=method.tolerance,
            derived=prior.derived(simulations.draws).round(9).to_numpy() if prior else None,
            are_valid=(lambda values: prior.allows(pd.DataFrame(values, columns=names))) if prior else None,
        )

    def sample(self, engine: Engine, observed: Values) -> WeightedSample:
        values = self.posterior.draw(observed[None], _DRAWS)[0]
        return WeightedSample(values, np.ones_like(values))

    def draw_left_out(self, rows: Labels, count: int) -> Values:
        return self.posterior.draw_unseen(rows, self.simulations.statistics[rows], count)
