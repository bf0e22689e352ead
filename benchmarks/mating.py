"""The test of assortment: its false findings on painted mosaics, and its power at the paper's strengths.

The mosaics come from the plain simulator in mosaics.py, and mate at random. The samples for power come from pymethis's
own simulator, with a caller's errors drawn from their wide priors.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from mosaics import breed
from painting_cases import SOURCES, haplotypes_of, panels_and_donors, with_switch_errors, write_inputs

import pymethis as pm
from pymethis.interpretation.mating_test import assess_samples

STEADY = {18: [0.3, 0.7]} | dict.fromkeys(range(17), (0.013, 0.033))
NULLS = {
    "one pulse 4 ago": [{4: [0.7, 0.3]}],
    "two pulses": [{16: [0.85, 0.15], 3: [0, 0.2]}],
    "steady migration": [STEADY],
    "two towns": [{12: [0.35, 0.65]}, {12: [0.65, 0.35]}],
    "five towns": [{10: [share, 1 - share]} for share in (0.3, 0.4, 0.5, 0.6, 0.7)],
}
# Ancestry, AM and SB for Africa, America and Europe, from Tables 1 and 3 of Mas-Sandoval et al. (2023).
PAPER = {
    "ACB": ((0.883, 0.001), (0.59, 0.39, 0.48), (0.30, -0.13)),
    "ASW": ((0.769, 0.015), (0.74, 0.24, 0.25), (0.70, -0.44)),
    "CLM": ((0.082, 0.268), (0.21, 0.70, 0.25), (-0.03, -0.29)),
    "MXL": ((0.044, 0.493), (0.23, 0.64, 0.29), (-0.10, -0.01)),
    "PEL": ((0.032, 0.754), (0.28, 0.66, 0.31), (-0.03, 0.07)),
    "PUR": ((0.138, 0.144), (0.20, 0.47, 0.29), (-0.47, -0.38)),
    "AM 0.8": ((0.2, 0.3), (0.8, 0.8, 0.8), (0, 0)),
}
PEOPLE = 60


def painted_mosaic(towns: list[dict], data: Path, random: np.random.Generator) -> pm.TractData:
    found = haplotypes_of("1000G", data)
    panels, donors = panels_and_donors(found, SOURCES["1000G"], 100, random)
    alleles = np.vstack([breed(found.sites, donors, town, PEOPLE // len(towns), random)[0] for town in towns])
    with tempfile.TemporaryDirectory() as name:
        write_inputs(folder := Path(name), found.sites, panels, with_switch_errors(alleles, 0.01, random), peers=False)
        files = {"populations": folder / "populations.tsv", "genetic_map": folder / "plink.map"}
        return pm.paint(folder / "all.vcf.gz", admixed="Mixed", sources=list(panels), **files).tract_data()


def assorting(name: str, seed: int) -> pm.TractData:
    sources, (ancestry, strengths, biases) = ("AFR", "NAT", "EUR"), PAPER[name]
    founding, assortment, sex_bias = (dict(zip(sources, own, strict=False)) for own in (ancestry, strengths, biases))
    mating = pm.Mating(assortment=assortment, sex_bias=sex_bias)
    scenario = pm.Scenario(name="paper", generations=17, size=1000, sources=sources, founding=founding, mating=mating)
    errors, true = pm.CallerErrors.unknown(3), pm.simulate_tracts(scenario, people=PEOPLE, males=PEOPLE // 2, seed=seed)
    data = pm.TractData.of(errors.applied(true, np.random.default_rng(seed)), resolution=2, phase="none")
    return replace(data, design=replace(data.design, errors=errors))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", default=[*NULLS, *PAPER])
    parser.add_argument("--data", type=Path, help="the folder of kg3_chr1_phased")
    parser.add_argument("--replicates", type=int, default=20)
    parser.add_argument("--simulations", type=int, default=12_000)
    options = parser.parse_args()
    pm.set_quiet()
    for name in options.designs:
        random, replicates = np.random.default_rng(list(name.encode())), range(options.replicates)
        samples = [
            painted_mosaic(NULLS[name], options.data, random) if name in NULLS else assorting(name, seed)
            for seed in replicates
        ]
        found = pd.DataFrame(test.to_dict() for test in assess_samples(samples, options.simulations, None, 1, None))
        summary = found[["is_assortative", "is_sex_biased"]].sum().to_dict()
        summary |= {"probability": found["probability_assortative"].quantile([0.5, 1]).round(2).tolist()}
        summary |= {"sex bias": float(found["probability_sex_biased"].astype(float).median())}
        print(name, f"of {options.replicates}:", summary, flush=True)


if __name__ == "__main__":
    main()
