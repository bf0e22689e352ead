"""The error of choosing among the nine scenarios of Fortes-Lima et al. (2021), on true tracts and on called ones.

There are 50 people and the human autosomes, and the same true tracts are seen in each way. `--errors` is the
tracts.errors.json of a painting, whose errors they are given.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np

import pymethis as pm
from pymethis.io.genetic_map import HUMAN


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--errors", type=Path, required=True)
    parser.add_argument("--simulations", type=int, default=20_000)
    options, nine = parser.parse_args(), pm.catalog("fortes-lima-2021")
    autosomes = {name: length for name, length in HUMAN.items() if name != "X"}
    true = pm.TractData.of(pm.simulate_tracts(nine["AfrDE-EurDE"], people=50, chromosomes=autosomes, seed=1))
    measured = pm.CallerErrors(**json.loads(options.errors.read_text())["errors"])
    callers = {"painted": measured, "unknown": pm.CallerErrors.unknown(2)}
    designs = {name: replace(true.design, resolution=2, phase="none", errors=own) for name, own in callers.items()}
    names = pm.summarize(true).index

    def called(sample: pm.Sample) -> dict[str, float]:
        found, random = {}, np.random.default_rng(len(sample.tracts.starts))
        for caller, design in designs.items():
            values = design.summarize(design.seen(design.errors.applied(sample.tracts, random)))
            found |= dict(zip(f"{caller}." + names, values.tolist(), strict=True))
        return found

    table = pm.simulate(nine, like=true, simulations=options.simulations, seed=1, statistics=[called])
    for label, prefix in {"true": "", **{name: f"{name}." for name in callers}}.items():
        choice = pm.choose(table, statistics=list(prefix + names), method="deep")
        print(f"{label}: {choice.prior_error:.1%}", flush=True)


if __name__ == "__main__":
    main()
