"""Samples with a known history, which pymethis did not simulate, for flexible.py.

A history maps generations ago to the fractions of that generation's haplotypes that came from each of two sources.
"""

import subprocess
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import demes
import msprime
import numpy as np
import pandas as pd
import tskit
from mosaics import Haplotypes, breed, drifted
from painting_cases import with_switch_errors, write_inputs

from pymethis.model.history import History, as_demes

SOURCES, PEOPLE, SIZE = ["Afr", "Eur"], 50, 2000
CHROMOSOMES = {str(number): 150.0 for number in range(1, 17)}
_BASES_A_CM = 1000


def steady(founding: int, shares: tuple[float, float], rates: tuple[float, float]) -> dict:
    return {founding: shares} | dict.fromkeys(range(founding), rates)


class Case(NamedTuple):
    """`places` has a history for each equal part of the sample. `panels` may be "drifted" or "mixed"."""

    simulator: str
    places: list[dict]
    panels: str = ""
    is_phased: bool = True
    is_map_right: bool = True

    @property
    def history(self) -> History:
        """The mean of the places'."""
        contributions = np.zeros((max(self.places[0]) + 1, 2))
        for place in self.places:
            for ago, shares in place.items():
                contributions[-1 - ago] += np.divide(shares, len(self.places))
        return History(np.full(len(contributions), SIZE), contributions)


CASES = {
    **{f"pulse {age}": Case("mosaics", [{age: (0.7, 0.3)}]) for age in (5, 15, 45, 80)},
    "pulse 40, unphased": Case("mosaics", [{40: (0.7, 0.3)}], is_phased=False),
    "two pulses": Case("mosaics", [{30: (0.8, 0.2), 6: (0, 0.2)}]),
    "steady flow": Case("mosaics", [steady(18, (0.3, 0.7), (0.013, 0.033))]),
    "two towns": Case("mosaics", [{12: (0.35, 0.65)}, {12: (0.65, 0.35)}]),
    "drifted panels": Case("mosaics", [{20: (0.4, 0.6)}], "drifted", is_phased=False),
    "a mixed panel": Case("mosaics", [{20: (0.4, 0.6)}], "mixed", is_phased=False),
    "msprime, pulse": Case("msprime", [{25: (0.25, 0.75)}]),
    "msprime, steady flow": Case("msprime", [steady(30, (0.5, 0.5), (0.02, 0))]),
    "msprime, a wrong map": Case("msprime", [{25: (0.25, 0.75)}], is_map_right=False),
    "SLiM, pulse": Case("SLiM", [{10: (0.6, 0.4)}]),
    "SLiM, steady flow": Case("SLiM", [steady(15, (0.8, 0.2), (0.02, 0.03))]),
}


@cache
def _haplotypes(data: Path) -> Haplotypes:
    folder = data / "kg3_chr1_phased"
    return Haplotypes.read(folder / "chr1.vcf.gz", folder / "chr1.b38.gmap.gz").thinned(2).repeated(8)


def write_mosaics(case: Case, data: Path, folder: Path, seed: int) -> Path:
    """Write a study of YRI and CEU donors, with other YRI and GBR as panels. Every seed has the same panels."""
    found, random = _haplotypes(data), np.random.default_rng(0)
    africans, europeans = found.populations["YRI"], found.populations["GBR"][:100]
    panels, donors = [africans[:100], europeans], [africans[100:], found.populations["CEU"]]
    if case.panels == "drifted":
        panels = [drifted(found.sites, panel, 0.03, 50, random) for panel in panels]
    if case.panels == "mixed":
        panels[1] = breed(found.sites, panels, {8: (0.2, 0.8)}, 50, random)[0]
    random = np.random.default_rng([seed, *str(case).encode()])
    parts = [breed(found.sites, donors, place, PEOPLE // len(case.places), random, SIZE)[0] for place in case.places]
    alleles = with_switch_errors(np.vstack(parts), 0.01, random)
    write_inputs(folder, found.sites, dict(zip(SOURCES, panels, strict=True)), alleles, peers=False)
    (study := folder / "study.toml").write_text(
        f"dating = false\n{'' if case.is_phased else 'painting = false'}\n[data]\n"
        'genotypes = "all.vcf.gz"\npopulations = "populations.tsv"\nadmixed = "Mixed"\nsources = ["Afr", "Eur"]\n'
        'map = "plink.map"\nmax_kinship = 1\nkeep_outliers = true\n'  # so that all the replicates have one design
    )
    return study


def write_tracts(case: Case, slim: str, folder: Path, seed: int) -> Path:
    """Write a study of the true tracts from msprime or SLiM."""
    ends = np.cumsum([round(length * _BASES_A_CM) for length in CHROMOSOMES.values()])
    edges = np.sort([0, *ends, *ends[:-1] - 1])
    trees, sample = _by_msprime(case, edges, seed) if case.simulator == "msprime" else _by_slim(case, edges, slim, seed)
    links = trees.tables.link_ancestors(sample, np.flatnonzero(trees.nodes_population < 2).astype(np.int32))
    pieces = pd.DataFrame({"left": links.left, "right": links.right, "node": links.child, "parent": links.parent})
    pieces = pieces[pieces["node"].isin(sample)].sort_values(["node", "left"])
    number, rows = pd.Index(sample).get_indexer(pieces["node"]), []
    pieces = pieces.assign(sample=[f"p{n // 2}" for n in number], haplotype=number % 2 + 1)
    pieces["ancestry"] = np.array(SOURCES)[trees.nodes_population[pieces["parent"]]]
    for name, start, end in zip(CHROMOSOMES, [0, *ends], ends, strict=False):
        bounds = pieces[["left", "right"]].clip(start, end).sub(start).mul(1000).astype(int)
        own = pieces.assign(chromosome=name, start=bounds["left"], end=bounds["right"])
        rows.append(own[own["end"] > own["start"]])
    folder.mkdir(parents=True, exist_ok=True)
    columns = ["chromosome", "start", "end", "sample", "haplotype", "ancestry"]
    pd.concat(rows)[columns].to_csv(folder / "tracts.bed", sep="\t", index=False)
    random, knots = np.random.default_rng(0), []
    for name, length in CHROMOSOMES.items():  # a wrong map's rate is off by a factor of about e in each tenth
        steps = np.append(0, np.exp(random.normal(0, not case.is_map_right, 10))).cumsum()
        places = zip(length * steps / steps[-1], np.linspace(1, length * 1e6 + 1, 11), strict=True)
        knots += [f"{name} . {cm:.6f} {base:.0f}\n" for cm, base in places]
    (folder / "plink.map").write_text("".join(knots))
    (study := folder / "study.toml").write_text(
        '[data]\nadmixed = "Mixed"\nsources = ["Afr", "Eur"]\nmap = "plink.map"\n'
        '[data.tracts]\nfiles = "tracts.bed"\nerrors = false\nresolution = 0.05\nphase = "none"\n'
    )
    return study


def _by_msprime(case: Case, edges: np.ndarray, seed: int) -> tuple[tskit.TreeSequence, np.ndarray]:
    graph = as_demes(case.history, [*SOURCES, "Mixed"], source_size=1e6, splits=np.array([1000]))
    graph["demes"] = [{"name": name, "epochs": [{"start_size": 1e6}]} for name in SOURCES] + graph["demes"][-1:]
    trees = msprime.sim_ancestry(
        {"Mixed": PEOPLE},
        demography=msprime.Demography.from_demes(demes.Graph.fromdict(graph)),
        recombination_rate=msprime.RateMap(position=edges, rate=np.resize([1e-5, np.log(2)], len(edges) - 1)),
        model="dtwf",
        end_time=len(case.history.sizes) + 1.5,
        random_seed=seed + 1,
    )
    return trees, trees.samples()


def _by_slim(case: Case, edges: np.ndarray, slim: str, seed: int) -> tuple[tskit.TreeSequence, np.ndarray]:
    first, second = case.history.contributions.T
    constants = {"SIZE": SIZE, "FIRST": first, "SECOND": second, "ENDS": edges[1:] - 1}
    constants["RATES"] = np.resize([1e-5, 0.5], len(edges) - 1)
    with tempfile.TemporaryDirectory() as folder:
        flags = [f"{name}=c({','.join(map(str, np.ravel(value)))})" for name, value in constants.items()]
        flags = [part for flag in [*flags, f"OUT='{folder}/trees'"] for part in ("-d", flag)]
        script = Path(__file__).with_name("migration.slim")
        subprocess.run([slim, "-s", str(seed + 1), *flags, script], capture_output=True, check=True)
        trees = tskit.load(f"{folder}/trees")
    return trees, trees.samples(2)[: 2 * PEOPLE]
