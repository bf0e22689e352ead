"""Times the mating model against our own SLiM version of it, or records SLiM's statistics for the tests.

python benchmarks/against_slim.py --slim PATH/TO/slim [--record tests/oracle/slim]
"""

import argparse
import json
import resource
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import tskit

import pymethis as pm
from pymethis.io.genetic_map import HUMAN

SOURCES, STEP = ["AFR", "NAT", "EUR"], 0.001  # cM to one of SLiM's bases
SMALL = {"1": 150.0, "2": 100.0, "3": 60.0, "X": 120.0}
RECORDED = {
    "assorting": {"AM": [0.7, 0.6, 0.65], "SB": [0, 0], "GFR": [0, 0, 0]},
    "biased": {"AM": [0.5, 0.55, 0.45], "SB": [0.3, -0.6], "GFR": [0, 0, 0]},
    "two-pulses": {"AM": [0.4, 0.6, 0.42], "SB": [-0.4, 0.1], "GFR": [0.2, 0.7, 0.35]},
}


def run_slim(slim, values, *, founding, size, generations, time, people, chromosomes, seed):
    """The tracts. The constants are worked out here, from the paper's formulas."""
    variances = 3 ** (3 - 7 * np.array(values["AM"]))
    covariance = (variances[2] - variances[0] - variances[1]) / 2
    whitening = np.linalg.inv(np.linalg.cholesky([[variances[0], covariance], [covariance, variances[1]]])) / 2**0.5
    late = np.multiply(founding, values["GFR"])
    lengths = np.rint(np.array(list(chromosomes.values())) / STEP).astype(int)
    constants = {
        "RATE": STEP / 100,
        "LENGTHS": lengths,
        "SPACING": round(3 / STEP),
        "RUNS": 4,
        "FOUNDING": founding - late,
        "FEMALE": values.get("female", 0.5),
        "LATE": late,
        "FIRST_SIZE": 2 * round(size * (1 - late.sum()) / 2),
        "SIZE": size,
        "SECOND": time + 1,
        "LAST": generations + 2,
        "PEOPLE": people,
        "BIAS": np.array(values["SB"], float),
        "WHITENING": whitening[np.tril_indices(2)],
    }
    with tempfile.TemporaryDirectory() as folder:
        flags = [f"{name}=c({','.join(map(str, np.ravel(value)))})" for name, value in constants.items()]
        flags = [part for flag in [*flags, f"OUT='{folder}/trees'"] for part in ("-d", flag)]
        command = [slim, "-s", str(seed), *flags, Path(__file__).with_name("mating.slim")]
        lines = subprocess.run(command, capture_output=True, check=True, text=True).stdout.splitlines()
        autosomes, x = (tskit.TableCollection.load(path) for path in sorted(Path(folder, "trees").iterdir()))
    migrants, sample = (
        np.array([word for line in lines if line.startswith(kind) for word in line.split()[1:]], int)
        for kind in ("migrants", "sample")
    )
    frames = [*pieces(autosomes, lengths[:-1], migrants, sample), *pieces(x, lengths[-1:], migrants, sample)]
    frame = pd.concat(frames, keys=range(len(frames)), names=["chromosome", None]).reset_index(0)
    groups = 2 * people * frame["chromosome"] + frame["haplotype"]
    firsts = groups.searchsorted(np.arange(2 * people * len(frames) + 1))
    columns = firsts, *(STEP * frame[end].to_numpy() for end in ("left", "right")), frame["source"].to_numpy(np.int8)
    return pm.Tracts(tuple(SOURCES), chromosomes, np.zeros(people, bool), *columns).resolved(1e-9)


def pieces(tables, lengths, migrants, sample):
    """For each chromosome, the stretches of the sample's haplotypes that come from one migrant."""
    person = np.append(tables.individuals.metadata_vector("pedigree_id", dtype=int), -1)[tables.nodes.individual]
    sources = pd.Series(migrants % 3, migrants // 3).reindex(person).to_numpy()
    nodes = np.flatnonzero(np.isin(person, sample))
    links = tables.link_ancestors(nodes, np.flatnonzero(sources >= 0))
    frame = pd.DataFrame({"left": links.left, "right": links.right, "source": sources[links.parent]})
    frame = frame.assign(haplotype=nodes.searchsorted(links.child)).sort_values(["haplotype", "left"])
    for start, length in zip(lengths.cumsum() - lengths, lengths, strict=True):
        own = frame.assign(left=(frame["left"] - start).clip(0), right=(frame["right"] - start).clip(None, length))
        yield own[own["left"] < own["right"]]


def cpu_time():
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def record(slim, folder):
    design = {"founding": [0.25, 0.35, 0.4], "size": 120, "generations": 7, "time": 4, "people": 20}
    design |= {"chromosomes": SMALL}
    for name, values in RECORDED.items():
        runs = (run_slim(slim, values, seed=seed, **design) for seed in range(1, 501))
        rows = pd.DataFrame([pm.summarize(pm.TractData.of(tracts)) for tracts in runs])
        kept = rows.filter(regex=r"\.(mean|sd|b8|b13|b17)$|^tracts\.(F|gap|parents|cor)|^X\.(?!profile)")
        kept.to_csv(folder / f"{name}.tsv.gz", sep="\t", index=False, float_format="%.4g")
    (folder / "designs.json").write_text(json.dumps({"design": design, "values": RECORDED}) + "\n")


def race(slim):
    founding = [0.082, 0.277, 0.641]
    design = {"founding": founding, "size": 1000, "generations": 17, "time": 9, "people": 50, "chromosomes": HUMAN}
    for scenario in pm.catalog("mas-sandoval-2023", sources=SOURCES, founding={"AFR": 0.082, "NAT": 0.277}):
        draws, theirs = pd.DataFrame(scenario.draw(10, seed=1)), []
        for seed, draw in draws.iterrows():
            values = {kind: draw.filter(like=kind).tolist() or [0] * 3 for kind in ("AM", "SB", "GFR")}
            start = cpu_time()
            tracts = run_slim(slim, values, seed=seed + 1, **design)
            theirs.append(cpu_time() - start)
        like = pm.TractData.of(tracts)
        pm.simulate(scenario, like=like, simulations=10, seed=2)
        start = time.process_time()
        pm.simulate(scenario, like=like, simulations=2000, seed=1, workers=1)
        ours = (time.process_time() - start) / 2000
        slow = np.mean(theirs)
        print(f"{scenario.name}: SLiM {slow:.2f} s, pymethis {1000 * ours:.2f} ms, {slow / ours:.0f} times")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slim", required=True)
    parser.add_argument("--record", type=Path)
    arguments = parser.parse_args()
    pm.set_quiet()
    record(arguments.slim, arguments.record) if arguments.record else race(arguments.slim)
