"""The bias, error and coverage of dates on mosaics of real and simulated haplotypes, beside DATES and ALDER.

    python benchmarks/dating.py --chr1 FOLDER --hgdp FOLDER [--dates PROGRAM] [--alder PROGRAM] [--history NAME]

`--chr1` has phased 1000 Genomes haplotypes (YRI, CEU, GBR) and `--hgdp` phased array genotypes (Yoruba, Mandenka,
French, English), each as one .vcf.gz with a map and populations.tsv. Every dataset has a design of its own, drawn from
its number: the haplotypes, the panels' drift from the true sources, the time, the people and the ancestry.
"""

import argparse
import tempfile
import warnings
from functools import cache
from pathlib import Path

import dating_peers
import numpy as np
import pandas as pd
from mosaics import Haplotypes, breed, drifted, write_eigenstrat

import pymethis as pm

TIMES, PEOPLE, SHARES = (5, 10, 20, 50, 100, 200), (1, 3, 10, 20, 50), (0.05, 0.1, 0.2, 0.35, 0.5)
WORLDS, DRIFTS = ("1000 Genomes", "arrays", "msprime"), (0, 0.01, 0.03)
HISTORIES = ("one pulse", "two pulses", "steady flow")
PANEL = 40  # people


@cache
def read(folder: Path, copies: int) -> Haplotypes:
    return Haplotypes.read(next(folder.glob("*.vcf.gz")), next(folder.glob("*map.gz"))).repeated(copies)


@cache
def simulated(drift: float) -> Haplotypes:
    return Haplotypes.simulate(2, drift, centimorgans=100).thinned(2).repeated(22)


def sources(world: str, drift: float, options: argparse.Namespace, random: np.random.Generator):
    """The sites, and the donors and the panel of each source."""
    if world == "msprime":
        found = simulated(drift)
        return found.sites, *([found.populations[name] for name in names] for names in ("AB", "ab"))
    found = read(options.chr1, 12) if world == "1000 Genomes" else read(options.hgdp, 7)
    own = found.populations
    if world == "1000 Genomes":
        donors, panels = [own["YRI"][108:], own["GBR"]], [own["YRI"][:108], own["CEU"]]
    else:
        donors = [own["Yoruba"], own["French"][:34]]
        panels = [own["Mandenka"], np.vstack([own["French"][34:], own["English"]])]
    panels = [drifted(found.sites, panel, drift, PANEL, random) if drift else panel for panel in panels]
    turn = random.choice([1, -1])  # either source may be the smaller
    return found.sites, donors[::turn], panels[::turn]


def draw_history(history: str, random: np.random.Generator) -> tuple[dict, dict]:
    """A design, and its arrivals as `breed` takes them."""
    if history == "one pulse":
        time, people, share = (random.choice(values).item() for values in (TIMES, PEOPLE, SHARES))
        return {"time": time, "people": people, "share": share}, {time: [share, 1 - share]}
    time, people = random.choice([30, 60, 120]).item(), random.choice([10, 20, 50]).item()
    if history == "two pulses":
        later = time // random.choice([3, 5, 10]).item()
        return {"time": time, "later": later, "people": people}, {time: [0.2, 0.8], later: [0.15, 0]}
    arrivals = {ago: [0.4 / time, 0] for ago in range(1, time)}
    return {"time": time, "people": people}, arrivals | {time: [0.4 / time, 1 - 0.4 / time]}


def ours(folder: Path, world: str, history: str) -> dict:
    rate = 1e-8 if world == "msprime" else None
    counts = pm.read_allele_counts(folder / "x.geno", admixed="M", sources=["A", "B"], rate=rate)
    dating = pm.choose_pulses(counts, workers=1).dating
    pulses, decay = dating.to_frame(), pm.date_by_decay(counts).to_frame().iloc[0]
    is_false = history == "one pulse" and len(pulses) > 2  # counted under "pulses"; the peers always fit one
    first = (pm.date_pulses(counts, workers=1).to_frame() if is_false else pulses).iloc[1]
    row = {"pymethis": first["time"], "pymethis_lower": first["time_lower"], "oldest": pulses["time"][1]}
    row |= {"pymethis_upper": first["time_upper"], "pulses": len(pulses) - 1, "last": pulses["time"].iloc[-1]}
    row |= {"flow": next(iter(dating.flows.values()), ""), "fails_check": bool(dating.check and dating.check.fails)}
    row |= {"found_share": dating.proportions["A"], "last_source": pulses["source"].iloc[-1]}
    return row | {"decay": decay["time"], "decay_lower": decay["time_lower"], "decay_upper": decay["time_upper"]}


def measure(number: int, options: argparse.Namespace, folder: Path) -> dict:
    random = np.random.default_rng([HISTORIES.index(options.history), number])
    design, arrivals = draw_history(options.history, random)
    world, drift = WORLDS[number % 3], DRIFTS[number // 3 % 3]
    sites, donors, panels = sources(world, drift, options, random)
    admixed = breed(sites, donors, arrivals, design["people"], random, options.size)[0]
    write_eigenstrat(folder / "x", sites, {"A": panels[0], "B": panels[1], "M": admixed})
    row, peers = {"number": number, "world": world, "drift": drift} | design, {}
    if options.dates:
        peers["DATES"] = dating_peers.dates(options.dates, folder, sites["chromosome"].max())
    if options.alder and design["people"] >= 4:
        peers["ALDER"] = dating_peers.alder(options.alder, folder)
    for name, (time, error) in peers.items():
        row |= {name: time, f"{name}_lower": time - 1.96 * error, f"{name}_upper": time + 1.96 * error}
    return row | ({} if options.only_peers else ours(folder, world, options.history))


def summarise(rows: pd.DataFrame) -> pd.DataFrame:
    """By each part of the design: each method's bias, root mean squared error and coverage, in percent."""
    groups = {"all": rows, "10 people or more": rows[rows["people"] >= 10]}
    for part in rows.columns.intersection(["time", "people", "share", "world", "drift"]):
        groups |= {f"{part} {value}": own for value, own in rows.groupby(part)}
    table = {}
    for label, own in groups.items():
        table[label] = {("", "datasets"): len(own)}
        for name in rows.columns.intersection(["pymethis", "decay", "DATES", "ALDER"]):
            found = own[own[name].notna()]
            errors = 100 * (found[name] / found["time"] - 1)
            holds = (found[f"{name}_lower"] <= found["time"]) & (found["time"] <= found[f"{name}_upper"])
            figures = {"dated": len(found), "bias": errors.mean(), "rmse": (errors**2).mean() ** 0.5}
            table[label] |= {(name, key): value for key, value in (figures | {"held": 100 * holds.mean()}).items()}
    return pd.DataFrame(table).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("--chr1", "--hgdp", "--dates", "--alder"):
        parser.add_argument(name, type=Path, required=name in ("--chr1", "--hgdp"))
    parser.add_argument("--history", choices=HISTORIES, default=HISTORIES[0])
    parser.add_argument(
        "--numbers", type=int, nargs=2, default=(0, 180), help="the first dataset, and one past the last"
    )
    parser.add_argument("--size", type=int, default=5000, help="of the admixed population")
    parser.add_argument("--only-peers", action="store_true")
    parser.add_argument("--rows", type=Path, help="a file for every dataset's results")
    options, found = parser.parse_args(), []
    warnings.simplefilter("ignore", pm.PymethisWarning)
    pm.set_quiet()
    with tempfile.TemporaryDirectory() as folder:
        for number in range(*options.numbers):
            found.append(measure(number, options, Path(folder)))
            if options.rows:
                pd.DataFrame(found).to_csv(options.rows, sep="\t", index=False)
    print(summarise(rows := pd.DataFrame(found)).round(1).to_string())
    if "found_share" in rows and "share" in rows:
        print(f"\nThe error of the share:\n{(rows['found_share'] - rows['share']).describe().round(3).to_string()}")
    for column in rows.columns.intersection(["pulses", "last_source", "flow", "fails_check"]):
        print(f"\n{rows[column].value_counts(normalize=True).round(3).to_string()}")


if __name__ == "__main__":
    main()
