"""Analyses data that msprime and SLiM made, with pymethis's defaults, and sets the estimates against the truth.

    python benchmarks/other_simulators.py --slim PATH/TO/slim

The sources come from the coalescent, with an Fst near 0.14 between them and 0.004 from their stand-ins. Their SNPs lie
in one linked cluster for each cM. Admixed chromosomes are painted with the true sources' haplotypes.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import demes
import msprime
import numpy as np
import pandas as pd
from against_slim import run_slim

import pymethis as pm
from pymethis.evidence.genotypes.snps.snp_sample import SnpSample
from pymethis.evidence.genotypes.vcf_writing import write_vcf
from pymethis.io.genetic_map import HUMAN
from pymethis.model.history import as_demes

PANEL, POOL, PEOPLE, BASES_A_CM = 90, 500, 50, 800_000
SOURCES = ["Afr", "Eur"]
NAMES = [
    f"{name}{n}" for name, count in zip([*SOURCES, "Mix"], (PANEL, PANEL, PEOPLE), strict=True) for n in range(count)
]
AUTOSOMES = {name: length for name, length in HUMAN.items() if name != "X"}


def make_sources():
    """The sites, the stand-ins' genotypes, and (sources, POOL, sites) haplotypes of the true sources."""
    demography = msprime.Demography()
    for name in (*SOURCES, "Afr_panel", "Eur_panel", "root"):
        demography.add_population(name=name, initial_size=10_000)
    for time, suffix, target in ((80, "_panel", None), (3000, "", "root")):
        for name in SOURCES:
            demography.add_mass_migration(time, source=name + suffix, dest=target or name, proportion=1)
    samples = {"Afr_panel": PANEL, "Eur_panel": PANEL} | dict.fromkeys(SOURCES, POOL // 2)
    clusters = [(name, cm) for name, length in HUMAN.items() for cm in range(int(length))]
    replicates = msprime.sim_ancestry(
        samples,
        demography=demography,
        sequence_length=20_000,
        recombination_rate=1e-8,
        num_replicates=len(clusters),
        random_seed=1,
    )
    sites, alleles = [], []
    for number, ((name, cm), trees) in enumerate(zip(clusters, replicates, strict=True), 1):
        trees = msprime.sim_mutations(trees, 2e-9, discrete_genome=False, random_seed=number)
        sites += [(name, int((cm + 0.5) * BASES_A_CM + place), ".") for place in trees.sites_position]
        alleles.append(trees.genotype_matrix().astype(np.int8).T)
    sites, alleles = pd.DataFrame(sites, columns=["chromosome", "position", "name"]), np.hstack(alleles)
    is_kept = (alleles.sum(axis=0) > 2) & ~sites.duplicated().to_numpy()
    panels, pools = np.split(alleles[:, is_kept], [4 * PANEL])
    return sites[is_kept].reset_index(drop=True), panels[::2] + panels[1::2], pools.reshape(2, POOL, -1)


def by_msprime(history, sites, seed):
    """(haplotypes, sites) sources, and numbers that tell the migrants' haplotypes apart."""
    graph = demes.Graph.fromdict(as_demes(history, [*SOURCES, "Mix"], source_size=1e6, splits=np.array([1000])))
    ends = np.cumsum([round(length * 1000) for length in AUTOSOMES.values()])
    edges = np.sort([0, *ends, *ends[:-1] - 1])
    trees = msprime.sim_ancestry(
        {"Mix": PEOPLE},
        demography=msprime.Demography.from_demes(graph),
        recombination_rate=msprime.RateMap(position=edges, rate=np.resize([1e-5, np.log(2)], len(edges) - 1)),
        model="dtwf",
        end_time=len(history.sizes) + 0.5,
        random_seed=seed + 1,
    )
    links = trees.tables.link_ancestors(trees.samples(), np.flatnonzero(trees.nodes_time > len(history.sizes)))
    places = (
        sites["chromosome"].map(dict(zip(AUTOSOMES, [0, *ends], strict=False))) + sites["position"] * 1000 / BASES_A_CM
    )
    roots, order = np.empty((2 * PEOPLE, len(sites)), int), np.lexsort((links.left, links.child))
    for haplotype, own in enumerate(np.split(order, np.cumsum(np.bincount(links.child))[:-1])):
        roots[haplotype] = links.parent[own][links.left[own].searchsorted(places, "right") - 1]
    return trees.nodes_population[roots] - 1, roots


def paint(pools, origins, roots):
    alleles = pools[origins, roots % POOL, np.arange(origins.shape[1])]
    return alleles[::2] + alleles[1::2]


def read(sites, genotypes, **settings):
    """Through a VCF, and screened, as `run` does. Also the rows of `sites` that are left."""
    with tempfile.TemporaryDirectory() as folder:
        write_vcf(Path(folder, "a.vcf"), SnpSample.from_dosages(genotypes, (PANEL, PANEL, PEOPLE)), NAMES, sites)
        pd.Series([name[:3] for name in NAMES], NAMES).to_csv(f"{folder}/p.csv")
        data = pm.read_genotypes(
            f"{folder}/a.vcf", populations=f"{folder}/p.csv", admixed="Mix", sources=SOURCES, **settings
        )
    data, keys = pm.screen(data, max_kinship=1), ["chromosome", "position"]
    return data, pd.MultiIndex.from_frame(sites[keys]).get_indexer(pd.MultiIndex.from_frame(data.sites[keys]))


def analyse(label, scenario, truth, sites, panels, admixed, rows, **settings):
    """One table serves all the replicates, since they share their sources' samples and sites."""
    data, kept = read(sites, np.vstack([panels, admixed[0]]), **settings)
    table = pm.simulate(scenario, like=data, simulations=rows, seed=1)
    samples = (SnpSample.from_dosages(np.vstack([panels, own])[:, kept], data.sample.sizes) for own in admixed)
    observed = [pm.summarize(replace(data, sample=sample)) for sample in samples]
    networks = pm.train_networks(table)  # as `estimate` does by default, but once
    found = [networks.estimate(row).to_frame().loc[truth.columns].to_numpy()[:, :3] for row in observed]
    median, lower, upper = np.array(found).transpose(2, 0, 1)
    covered, misses = (lower <= truth) & (truth <= upper), median - truth
    summary = pd.DataFrame({"coverage": covered.mean(), "bias": misses.mean(), "RMSE": (misses**2).mean() ** 0.5})
    print(f"{label}: {data.sample.loci:,} SNPs, coverage {covered.mean(axis=None):.3f}")
    print(summary.T.round(3), end="\n\n", flush=True)


def main(slim):
    random = np.random.default_rng(1)
    all_sites, all_panels, all_pools = make_sources()
    count = (all_sites["chromosome"] != "X").sum()
    sites, panels, pools = all_sites[:count], all_panels[:, :count], all_pools[:, :, :count]
    dated = pm.Scenario(name="dated", generations=[5, 40], size=1000, sources=SOURCES, founding={"Afr": [0.2, 0.8]})
    modes = {"positions": {"morgans": 35.4}, "map": {"rate": 0.01 / BASES_A_CM}, "unlinked": {"linked": False}}
    for scenario, replicates, rows in (
        (pm.catalog("fortes-lima-2021")["AfrDE-EurDE"], 200, 20_000),
        (dated, 100, 10_000),
    ):
        truth = pd.DataFrame(scenario.draw(replicates, seed=2))
        histories = scenario.histories(truth)
        admixed = [paint(pools, *by_msprime(histories[row], sites, row)) for row in range(replicates)]
        for mode, settings in modes.items():
            analyse(f"{scenario.name}, {mode}", scenario, truth, sites, panels, admixed, rows, **settings)

    design = {
        "founding": [0.5, 0.5, 0],
        "size": 1000,
        "generations": 8,
        "time": 4,
        "people": PEOPLE,
        "chromosomes": HUMAN,
    }
    truth, admixed = pd.DataFrame({"Afr.female": np.linspace(0.1, 0.9, 40)}), []
    for seed, share in enumerate(truth["Afr.female"], 1):
        values = {"AM": [-1] * 3, "SB": [0, 0], "GFR": [0] * 3, "female": [share, 1 - share, 0.5]}
        tracts = run_slim(slim, values, seed=seed, **design)
        by_name = all_sites["position"].groupby(all_sites["chromosome"], sort=False)
        origins = np.hstack([tracts.origins_at(name, own.to_numpy() / BASES_A_CM) for name, own in by_name])
        admixed.append(paint(all_pools, origins, random.permutation(POOL)[: 2 * PEOPLE, None]))
    sexed = pm.Scenario(
        name="sexed", generations=8, size=1000, founding={"Afr": 0.5, "Eur": 0.5}, female_share={"Afr": [0, 1]}
    )
    for mode in ("positions", "map"):
        settings = modes[mode] | {"sexes": dict.fromkeys(NAMES, "female")}
        analyse(f"sex bias, {mode}", sexed, truth, all_sites, all_panels, admixed, 5000, **settings)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slim", required=True)
    pm.set_quiet()
    pd.set_option("display.width", 200, "display.max_columns", 20)
    main(parser.parse_args().slim)
