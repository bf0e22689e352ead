"""The design of the MetHis paper, on the example's real allele frequencies resampled to its 100,000 SNPs."""

import resource
import sys
import tempfile

import pymethis as pm

LOCI = 100_000
PEOPLE = {"YRI": 90, "GBR": 89, "ACB": 50}
SCENARIOS = pm.catalog("fortes-lima-2021")


def paper_data() -> pm.Dataset:
    with tempfile.TemporaryDirectory() as folder:
        example = pm.write_example(folder).parent
        data = pm.read_genotypes(
            example / "genotypes.bed",
            populations=example / "populations.tsv",
            admixed="ACB",
            sources={"Afr": "YRI", "Eur": "GBR"},
        )
    return data.subsample(people=PEOPLE, seed=1).bootstrap(LOCI, seed=1)


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
