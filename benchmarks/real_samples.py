"""Dates and the first look on samples that are not clean, unrelated, outbred diploids, simulated by msprime.

    python benchmarks/real_samples.py [--replicates 100] [--only NAME...]

The genome has 12 chromosomes of 1 Morgan and 6,000 SNPs. The sources have an Fst of 0.2, and panels of 25 people. The
admixed population has 2,000 people, of whom 30 are sampled. The settings are the defaults.
"""

import argparse
import sys
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import pymethis as pm

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from other_simulator import Seen, World

F1, F2 = (0, 1), ((0, 1), (0, 1))
CLASSES = {
    "parent A": (0, 0),
    "parent B": (1, 1),
    "F1": F1,
    "F2": F2,
    "backcross to A": (F1, 0),
    "backcross to B": (F1, 1),
}


def clean(world):
    return 30, world.panels() | {"M": Seen(world.pulse(30, 30))}


def pseudo_haploid(world):
    return 30, {name: own.pseudo_haploid(world.random) for name, own in clean(world)[1].items()}


def one_ancient_genome(world):
    return 30, world.panels() | {"M": Seen(world.pulse(1, 30)).pseudo_haploid(world.random)}


def likelihoods(world):
    return 30, {name: replace(own, key="PL", depth=1) for name, own in clean(world)[1].items()}


def mislabelled(world):
    (one, other), (truth, groups) = world.frequencies, clean(world)
    swapped = {"A": Seen(world.unrelated(other, 4)), "B": Seen(world.unrelated(one, 4))}
    return truth, {name: [own, swapped[name]] for name, own in world.panels(21).items()} | {"M": groups["M"]}


def admixed_source(world):
    return 30, clean(world)[1] | {"B": Seen(world.pulse(25, 20, share=0.25))}


def selfing(world):
    lines = {name: Seen(own.alleles[:, [0, 0]]) for name, own in world.panels().items()}
    return 100, lines | {"M": Seen(world.pulse(30, 100, selfing=0.9))}


def haploids_called_diploid(world):
    return 30, {name: Seen(own.alleles[:, [0, 0]]) for name, own in clean(world)[1].items()}


def tetraploids(world):
    groups = world.panels(40) | {"M": Seen(world.pulse(30, 30))}
    return 30, {name: replace(own.merged(4), key="AD", depth=15) for name, own in groups.items()}


def pools(world):
    groups = world.panels(10) | {"M": Seen(world.pulse(10, 30))}
    return 30, {name: replace(own.merged(20), key="AD", depth=60) for name, own in groups.items()}


def bee_without_map(world):
    return 8, world.panels() | {"M": Seen(world.pulse(30, 8))}


DATED = (clean, pseudo_haploid, one_ancient_genome, likelihoods, mislabelled, admixed_source, selfing)
DATED += (haploids_called_diploid, tetraploids, pools, bee_without_map)


def date(design, random, folder):
    is_bee = design is bee_without_map
    world = World(random, chromosomes=16, morgans=3, bases=14 * 10**6) if is_bee else World(random)
    truth, groups = design(world)
    file, options = world.write(folder, groups)
    counts = pm.read_allele_counts(file, **options, rate=None if is_bee else 1e-8)
    pulses = (dating := pm.choose_pulses(counts, workers=1).dating).to_frame()
    time, lower, upper = pulses.iloc[1][["time", "time_lower", "time_upper"]]
    found = {"date over truth": time / truth, "dated": time > 0, "upper over lower": upper / lower}
    found["covered"] = float(lower <= truth <= upper) if time > 0 else np.nan
    found |= {"two pulses": len(pulses) > 2, "fails the check": bool(dating.check and dating.check.fails)}
    return found | {"A (0.3)": dating.proportions["A"], "dropped": 1 - counts.inspection.is_used.mean()}


def look(world, folder, groups):
    file, options = world.write(folder, groups)
    return pm.inspect(file, **options, rate=1e-8)


def never_admixed(random, folder):
    world = World(random)
    sister = Seen(world.unrelated(world.drifted(world.frequencies[0], random.choice([1e-4, 0.02, 0.1])), 20))
    small = Seen(world.pulse(20, 50, share=1, size=500))
    found = {"a sister": sister, "a small offshoot": small}
    return {name: look(world, folder, world.panels() | {"M": own}).is_admixed for name, own in found.items()}


def slightly_admixed(random, folder):
    world = World(random)
    found = {f"5%, size {size}": Seen(world.pulse(20, 30, share=0.05, size=size)) for size in (2000, 300)}
    return {name: look(world, folder, world.panels() | {"M": own}).is_admixed for name, own in found.items()}


def villages_and_relatives(random, folder):
    """A source of ten villages, and a hybrid zone. Its last eight people are four pairs of full siblings."""
    world = World(random, chromosomes=20)
    villages = [Seen(world.unrelated(world.drifted(world.frequencies[0], 0.1), 10)) for _ in range(10)]
    siblings = [pair for pair in (("0a", "1a"), ("0b", "0c"), ("1b", "1c"), ("0d", "1d")) for _ in range(2)]
    zone = Seen(world.cross(*[*CLASSES.values()] * 8, *siblings))
    found = look(world, folder, world.panels() | {"A": villages, "M": zone})
    pairs = set(found.relatives["one"] + found.relatives["other"])
    return {
        "unrelated dropped": 1 - found.is_used[:-8].mean(),
        "siblings found": np.mean([f"M{row}M{row + 1}" in pairs for row in range(48, 56, 2)]),
    }


def hybrid_classes(random, folder):
    world = World(random, sites=100, chromosomes=20)
    world.frequencies[:] = [[0], [1]]
    found = look(world, folder, world.panels() | {"M": Seen(world.cross(*[*CLASSES.values()] * 10))})
    return {
        "right": np.mean(found.people["hybrid_class"].dropna() == [*CLASSES] * 10),
        "dropped": 1 - found.is_used.mean(),
    }


def founding_dates(replicates, random, folder):
    """`run`'s date with no map. The replicates share their sources and sites, so that one table serves them all."""
    bee, human = World(random, chromosomes=16, morgans=3, bases=14 * 10**6), World(random, sites=3000, chromosomes=24)
    scenario = pm.Scenario(name="x", generations=[2, 40], size=2000, sources=["A", "B"], founding={"A": [0.1, 0.5]})
    for name, world, truth, contigs in (("a bee", bee, 8, None), ("RAD tags", human, 10, 1500)):
        panels, rows = world.panels(), []
        for _ in range(replicates):
            file, options = world.write(folder, panels | {"M": Seen(world.pulse(30, truth))}, contigs=contigs)
            rows.append(dict(pm.summarize(data := pm.read_genotypes(file, **options))))
        networks = pm.train_networks(pm.simulate(scenario, like=data, simulations=8000, seed=1))
        found = pd.DataFrame([networks.estimate(row).to_frame().loc["generations"] for row in rows])
        covered = np.mean((found["lower"] <= truth) & (truth <= found["upper"]))
        print(f"{name}, {truth} generations: covered {covered:.2f};", found.median().round(1).to_dict(), flush=True)


def main():
    designs = {
        one.__name__: one for one in (*DATED, never_admixed, slightly_admixed, villages_and_relatives, hybrid_classes)
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--replicates", type=int, default=100)
    parser.add_argument("--only", nargs="+", default=(names := [*designs, "founding_dates"]), choices=names)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    pm.set_quiet()
    warnings.simplefilter("ignore", pm.PymethisWarning)
    for name in arguments.only:
        design, random = designs.get(name), np.random.default_rng([arguments.seed, *name.encode()])
        with tempfile.TemporaryDirectory() as folder:
            if design is None:
                founding_dates(arguments.replicates, random, folder)
                continue
            rows = [
                date(design, random, folder) if design in DATED else design(random, folder)
                for _ in range(arguments.replicates)
            ]
        print(f"{name}:", "; ".join(f"{key} {mean:.3f}" for key, mean in pd.DataFrame(rows).mean().items()), flush=True)


if __name__ == "__main__":
    main()
