"""Dates from called tracts: how often 95% intervals hold the truth, on the mosaics that painting.py leaves in --work.

The prior on the date is log-uniform from 2 to 160 generations. All the tables share their true tracts.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from painting import paint
from painting_cases import CASES, SOURCES, Case
from painting_peers import flare, rfmix

import pymethis as pm


def called(case: Case, folder: Path) -> dict[str, pm.TractData]:
    found = {"ours": paint(case, folder).tract_data()}
    files = {"FLARE": flare(None, folder), "RFMix": rfmix(None, folder, 0)}
    if case.haplotypes == "1000G" and not case.switches:
        groups = {"populations": folder / "populations.tsv", "admixed": "Mixed", "sources": found["ours"].sources}
        everyone = {"keep_outliers": True, "max_kinship": 1}
        counts = pm.read_allele_counts(folder / "all.vcf.gz", genetic_map=folder / "plink.map", **groups, **everyone)
        pm.date_pulses(counts, bootstrap=0).local_ancestry().write_tracts(folder / "dated.bed")
        files["date"] = folder / "dated.bed"
    for name, file in files.items():
        try:
            if file:
                found[name] = pm.read_tracts(file, sources=found["ours"].sources, genetic_map=folder / "plink.map")
        except pm.PymethisError as error:  # as when a source is never called
            print(f"{case.name}: {error}")
    if "FLARE" in found:
        found["FLARE, taken as true"] = replace(found["FLARE"], design=replace(found["FLARE"].design, errors=None))
    return found


def dates(haplotypes: str, cases: list[Case], work: Path, simulations: int) -> list[dict]:
    data = {(case, name): own for case in cases for name, own in called(case, work / case.name).items()}
    keys = {key: (len(own.design.centimorgans), own.design.phase, own.design.errors) for key, own in data.items()}
    designs = {keys[key]: own.design for key, own in data.items()}
    whole, random = next(iter(designs.values())), np.random.default_rng(1)
    times = np.exp(random.uniform(np.log(1.5), np.log(160), simulations)).round()
    shares, rows = np.array([source.share for source in SOURCES[haplotypes].values()]), {key: [] for key in designs}
    for seed, time in enumerate(times):
        founding = dict(zip(whole.sources[:-1], random.dirichlet(8 * shares).tolist(), strict=False))
        scenario = pm.Scenario(name="pulse", generations=int(time), size=2000, sources=whole.sources, founding=founding)
        true = pm.simulate_tracts(scenario, people=cases[0].people, chromosomes=whole.centimorgans, seed=seed)
        for key, design in designs.items():
            tracts = true.of_chromosomes(design.centimorgans)
            rows[key].append(
                design.summarize(design.seen(design.errors.applied(tracts, random) if design.errors else tracts))
            )
    names, found = pm.summarize(next(iter(data.values()))).index, []
    for key, statistics in rows.items():
        frame = pd.DataFrame(statistics, columns=names).assign(generations=times)
        networks = pm.train_networks(pm.read_table(frame, parameters={"generations": (1, 161)}), workers=1)
        for case, name in (own for own in data if keys[own] == key):
            median, lower, upper = networks.estimate(pm.summarize(data[case, name])).to_frame().iloc[0, :3]
            found.append(case._asdict() | {"caller": name, "median": median, "lower": lower, "upper": upper})
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--haplotypes", nargs="+", default=list(SOURCES))
    parser.add_argument("--simulations", type=int, default=3000)
    options, rows = parser.parse_args(), []
    pm.set_quiet()
    for name in options.haplotypes:
        rows += dates(name, [case for case in CASES if case.haplotypes == name], options.work, options.simulations)
    table = pd.DataFrame(rows).drop(columns="people")
    print(table.sort_values("caller", kind="stable").to_string())
    truth = table["generations"]
    table["held"] = (table["lower"] <= truth) & (truth <= table["upper"])
    table["median / truth"], table["upper / lower"] = table["median"] / truth, table["upper"] / table["lower"]
    summary = {"generations": "size", "held": "mean", "median / truth": "median", "upper / lower": "median"}
    for key in ("caller", ["caller", "haplotypes"]):
        print(table.groupby(key).agg(summary).to_string(float_format="%.2f"))


if __name__ == "__main__":
    main()
