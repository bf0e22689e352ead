"""The joint posterior beside sbi's default flow, on the same rows of one table, each on one thread.

    python benchmarks/against_sbi.py TABLE.arrow --sbi PYTHON

TABLE is one scenario's, from the whole prior, and PYTHON is that of an environment which has sbi.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import scipy

import pymethis as pm
from pymethis.inference.neural.deep_method import DeepNetworks
from pymethis.inference.selection import simulations_of

HELD_OUT, TARGETS = 2000, 300
SCORES = np.linspace(-3.6, 3.6, 73)


def log_densities(estimator, statistics, parameters):
    """The networks give the density of normal scores. This makes those a piecewise linear function of the values."""
    knots, scores, logs = np.quantile(estimator.simulations.parameters, scipy.special.ndtr(SCORES), axis=0), [], 0
    for values, own in zip(parameters.T, knots.T, strict=True):
        scores.append(np.interp(values, own, SCORES))
        logs += np.log(np.diff(SCORES) / np.diff(own))[(own.searchsorted(values) - 1).clip(0, len(own) - 2)]
    outputs = estimator.posterior.ensemble.predict(statistics, np.array(scores * 2, np.float32).T)
    unwidened = outputs[:, :, 2].sum(axis=2)
    return scipy.special.logsumexp(unwidened, axis=0) - np.log(len(unwidened)) + logs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("--sbi", required=True)
    options = parser.parse_args()
    pm.set_quiet()
    table = pm.read_table(options.table)
    everything = simulations_of(table, None, None, None, 1, 1)
    tested = np.arange(len(table) - HELD_OUT, len(table))
    training, statistics, truth = (
        everything.without(tested),
        everything.statistics[tested],
        everything.parameters[tested],
    )
    targets = np.vstack([[table.origin.observed[name] for name in training.statistic_names], statistics[:TARGETS]])
    low, high = np.array([(own.low, own.high) for own in training.priors.values()]).T

    start = time.process_time()
    estimator = DeepNetworks().fit(training)
    ours = {"seconds": time.process_time() - start, "densities": log_densities(estimator, statistics, truth)}
    ours["draws"] = estimator.posterior.draw(targets, 4000)
    with tempfile.TemporaryDirectory() as folder:
        given = {"parameters": training.parameters, "statistics": training.statistics, "targets": targets}
        np.savez(f"{folder}/in.npz", low=low, high=high, test_parameters=truth, test_statistics=statistics, **given)
        script = Path(__file__).with_name("sbi_posterior.py").absolute()
        subprocess.run([options.sbi, script, "in.npz", "out.npz"], cwd=folder, check=True)
        theirs = dict(np.load(f"{folder}/out.npz"))

    def ancestry(values):
        draws = pd.DataFrame(values.reshape(-1, len(low)).astype(float).clip(low, high), columns=training.draws.columns)
        return training.prior.derived(draws).iloc[:, 1].to_numpy().reshape(values.shape[:-1])

    for name, found in {"pymethis": ours, "sbi": theirs}.items():
        lower, upper = np.quantile(ancestry(found["draws"]), [0.025, 0.975], axis=1)
        held = (lower[1:] < ancestry(truth[:TARGETS])) & (ancestry(truth[:TARGETS]) < upper[1:])
        print(
            f"{name}: {found['seconds']:.0f} CPU seconds; held-out log density {found['densities'].mean():.2f}; "
            f"the second source's ancestry today {lower[0]:.3f} to {upper[0]:.3f}; on held-out rows, its interval is "
            f"{(upper - lower)[1:].mean():.4f} wide and holds {held.mean():.0%}"
        )


if __name__ == "__main__":
    main()
