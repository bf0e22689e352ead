"""How often a source with no sample is found, on mosaics of coalescent haplotypes and of the 1000 Genomes Project's.

The coalescent's missing source is like Native Americans beside Africans and Europeans. Each sample has 60 people.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from mosaics import Haplotypes, breed
from painting_cases import coalescent

from pymethis.evidence.genotypes.markers import Layout
from pymethis.evidence.genotypes.snps.snp_sample import SnpSample
from pymethis.evidence.genotypes.sources.unsampled_search import SURE_Z, search_unsampled

PEOPLE = 60


def look(sites: pd.DataFrame, panels: list[np.ndarray], admixed: np.ndarray) -> dict:
    alleles = np.vstack([*panels, admixed]).astype(np.int8)
    sample = SnpSample.from_dosages(alleles[::2] + alleles[1::2], tuple(len(own) // 2 for own in (*panels, admixed)))
    places = {str(name): (own - own.iloc[0]).to_numpy() for name, own in sites.groupby("chromosome")["cM"]}
    layout = Layout(places, True, np.zeros(len(alleles) // 2, bool))
    found = search_unsampled(sample, layout, None, "missing", is_declared=False)
    return {"found": found.z >= SURE_Z and not found.is_only_a_relative}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--replicates", type=int, default=10)
    options, random, rows = parser.parse_args(), np.random.default_rng(12), []
    folder = options.data / "kg3_chr1_phased"
    real = Haplotypes.read(folder / "chr1.vcf.gz", folder / "chr1.b38.gmap.gz").thinned(3).repeated(8)
    made = coalescent(seed=12, sites=1500).repeated(30)
    africans, europeans, americans = (made.populations[name] for name in ("Afr", "Eur", "Nat"))
    yoruba, british, utahns = (real.populations[name] for name in ("YRI", "GBR", "CEU"))
    sets = {
        "coalescent": (made.sites, [africans[:120], europeans[:120]], [africans[120:], europeans[120:], americans]),
        "1000 Genomes": (real.sites, [yoruba[:108], british], [yoruba[108:], utahns]),
    }
    inbred = [breed(made.sites, [own], {60: [1]}, 160, random, 300)[0] for own in (africans, europeans)]
    sets["sources of 300 people"] = made.sites, [own[:60] for own in inbred], [own[60:] for own in inbred]
    for name, share, generations, size in product(sets, (0, 0.1, 0.2), (8, 20, 50), (1000, 10_000)):
        sites, panels, donors = sets[name]
        for _ in range(options.replicates * (len(donors) > 2 or not share)):
            admixed = breed(
                sites, donors, {generations: [0.3, 0.7 - share, share][: len(donors)]}, PEOPLE, random, size
            )
            design = {"haplotypes": name, "share": share, "generations": generations, "size": size}
            rows.append(design | look(sites, panels, admixed[0]))
    print(pd.DataFrame(rows).pivot_table("found", ["haplotypes", "share"], ["size", "generations"]).to_string())


if __name__ == "__main__":
    main()
