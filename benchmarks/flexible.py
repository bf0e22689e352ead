"""The flexible model on data that pymethis did not make: whether its intervals hold the truth, and its check passes.

The first replicate of each case is analysed by `run`. The others have its design, and use its table and networks.
"""

import argparse
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from flexible_cases import CASES, SOURCES, Case, write_mosaics, write_tracts

import pymethis as pm
from pymethis.inference.neural.deep_method import DeepNetworks
from pymethis.inference.posterior import posterior_of
from pymethis.inference.selection import simulations_of
from pymethis.interpretation.flexible import statements_of
from pymethis.interpretation.predictive import joint_draws
from pymethis.model.derived import derived_quantities
from pymethis.model.history import History
from pymethis.simulation.jobs import Simulator, prepare_job

ROUNDING = 1e-6


def held(case: Case, posterior: pm.Posterior, history: pm.InferredHistory) -> dict:
    """Which of the 95% intervals and bands hold the truth."""
    truth = case.history
    derived = derived_quantities(History(truth.sizes[None], truth.contributions[None]), SOURCES)
    found = pd.concat([posterior.to_frame(), history.derived])
    values = {"generations": len(truth.sizes) - 1, "age": derived["age"][0], "ancestry.Afr": derived["ancestry.Afr"][0]}
    row = {
        name: found["lower"][name] - ROUNDING <= own <= found["upper"][name] + ROUNDING for name, own in values.items()
    }
    row |= found.loc["generations", ["median", "lower", "upper"]].to_dict()
    curves = {
        "contribution": truth.contributions[1:],
        "ancestry": truth.ancestry(),
        "arrived": truth.arrivals().cumsum(0),
    }
    bands, inside = history.bands[history.bands["source"].isin(SOURCES)], []
    for quantity, source, ago, lower, upper in bands[["quantity", "source", "ago", "lower", "upper"]].to_numpy():
        if ago < len(curves[quantity]):
            inside.append(lower - ROUNDING <= curves[quantity][-1 - ago, SOURCES.index(source)] <= upper + ROUNDING)
    return row | {"bands": np.mean(inside)}


def analyse(name: str, options: argparse.Namespace) -> pd.DataFrame:
    case, folder = CASES[name], options.work / name

    def write(seed: int) -> Path:
        if case.simulator == "mosaics":
            return write_mosaics(case, options.data, folder / str(min(seed, 1)), seed)
        return write_tracts(case, options.slim, folder / str(min(seed, 1)), seed)

    first = pm.run(
        write(0), out=folder / "results", simulations=options.simulations, workers=options.workers, overwrite=True
    )
    if first.table is None:
        print(f"{name}: {first.diagnosis}\n")
        return pd.DataFrame({"does not fit": [1.0]})
    table = pm.read_table(folder / "results/winner-flexible.arrow")
    estimator = DeepNetworks().fit(simulations_of(table, None, None, None, 1, options.workers))
    simulator, rows = Simulator(prepare_job(first.cohort, 1), options.workers), []
    scenario, names = table.scenario("flexible"), list(first.predictive.observed.index)
    for seed in range(options.replicates):
        cohort = pm.read_study(write(seed)).read_cohort(workers=options.workers) if seed else first.cohort
        if cohort.unsampled:
            rows.append({"missing source": True, "does not fit": True})
            continue
        observed = pm.summarize(cohort)
        posterior = posterior_of(estimator, observed.to_frame().T, "builtin") if seed else first.posterior
        check = first.predictive
        if seed:
            draws = joint_draws(table, posterior, options.predictions)
            values = np.vstack([batch.values for batch in simulator.simulate(scenario, draws.index.to_numpy(), draws)])
            simulated = pd.DataFrame(values[:, draws.shape[1] :], columns=observed.index)
            check = replace(check, simulated=simulated[names].round(8), observed=observed[names].round(8))
        row = held(case, posterior, pm.infer_history(table, posterior)) | {"does not fit": check.fails}
        rows.append(row | {"p": check.p_value} | statements_of(table, posterior).probabilities["probability"].to_dict())
    found = pd.DataFrame(rows).astype(float)
    print(f"{name}: {len(table):,} simulations\n{found.round(2).to_string()}\n", flush=True)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--slim", required=True)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--cases", nargs="+", default=list(CASES))
    parser.add_argument("--replicates", type=int, default=10)
    parser.add_argument("--simulations", type=int, help="as in `run`; by default, until the answer is stable")
    parser.add_argument("--predictions", type=int, default=300, help="simulations in each later replicate's check")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    pm.set_quiet()
    warnings.simplefilter("ignore", pm.PymethisWarning)
    found = pd.concat({name: analyse(name, options) for name in options.cases}, names=["case", "replicate"])
    print(found.groupby("case", sort=False).mean().round(2).to_string())


if __name__ == "__main__":
    main()
