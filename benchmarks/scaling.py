"""How a simulation's CPU time grows with each part of the design, on one thread.

    python benchmarks/scaling.py

The base is the paper's design under the default model, with unlinked SNPs. Each case is timed in turn with
the base, several times over, so that a busy machine slows both.
"""

import time
from dataclasses import replace

import numpy as np
from paper_design import LOCI, paper_data

import pymethis as pm
from pymethis.evidence.cohort import as_cohort
from pymethis.evidence.genotypes.snps.snp_sample import SnpSample
from pymethis.simulation.jobs import Simulator, prepare_job, prepare_scenarios

ROUNDS, SECONDS = 5, 1.0


def timer(data: pm.Dataset, reservoir: pm.Reservoir | None = None, **design: int):
    """A function that gives the seconds a simulation, over the nine scenarios."""
    scenarios = prepare_scenarios(pm.catalog("fortes-lima-2021", **design), as_cohort(data), 1, False)
    job = prepare_job(as_cohort(data), 1, reservoir=reservoir)
    simulator = Simulator(job, 1)
    rows = np.arange(max(int(SECONDS / 9 / job.seconds_per_row(scenarios[0])), 1))
    histories = [scenario.histories(scenario.draw(rows, seed=1)) for scenario in scenarios]
    states = job.random_states(rows=rows)

    def seconds() -> float:
        start = time.process_time()
        for drawn in histories:
            for row in rows:
                simulator.summarize(simulator.sample(drawn[row], states[row])[1])
        return (time.process_time() - start) / (9 * len(rows))

    return seconds


def with_gaps(data: pm.Dataset, share: float) -> pm.Dataset:
    dosages = data.sample.dosages()
    dosages[np.random.default_rng(1).random(dosages.shape, np.float32) < share] = -1
    return replace(data, sample=SnpSample.from_dosages(dosages, data.sample.sizes))


def main() -> None:
    pm.set_quiet()
    data = paper_data()
    sources = pm.Reservoir.of_data(data)
    crowd = pm.planned_data(sources, people={"Afr": 750, "Eur": 750, "ACB": 500})
    mapped = data.bootstrap(LOCI, seed=1, chromosomes="human")
    cases = {
        "linked SNPs": lambda: timer(replace(mapped, is_mapped=False)),
        "linked SNPs with a map": lambda: timer(mapped),
        "10% of genotypes missing": lambda: timer(with_gaps(data, 0.1)),
        "10 times the SNPs": lambda: timer(data.bootstrap(10 * LOCI, seed=1)),
        "a tenth of the SNPs": lambda: timer(data.bootstrap(LOCI // 10, seed=1)),
        "10 times the generations": lambda: timer(data, generations=200),
        "10 times the size": lambda: timer(data, size=10_000),
        "2,000 people, of a population of 2,000": lambda: timer(crowd, sources, size=2000),
    }
    base = timer(data)
    for label, make in cases.items():
        case = make()
        ours, theirs = np.median([(case(), base()) for _ in range(ROUNDS)], axis=0)
        print(f"{label}: {1e3 * ours:.2f} ms, {ours / theirs:.2f} times the base of {1e3 * theirs:.2f} ms", flush=True)


if __name__ == "__main__":
    main()
