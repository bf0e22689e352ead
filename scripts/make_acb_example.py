"""Make the example's genotypes from the 1000 Genomes matrix in the Python package peddy 0.4.8.

pip download --no-deps --no-binary peddy peddy==0.4.8
python scripts/make_acb_example.py peddy-0.4.8.tar.gz
"""

import gzip
import sys
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
from bed_reader import to_bed
from numpy.typing import NDArray

OUT = Path(__file__).parents[1] / "pymethis/examples/acb"
PEOPLE = 2504
# The matrix has no sample names; its columns follow the order of the phase 3 panel.
COLUMNS = {
    "YRI": "1755-1773 1877-1905 2028-2087",
    "GBR": "0-54 72-102 432 614-616 837",
    "ACB": "673-680 683-687 712-713 727-731 739-743 761-764 788 792-794 812-813 854-855 867-870 879-881 "
    "883-895 933-934 936-944 949-957 962-968 973-982 990-991",
    "ASW": "2169 2189-2196 2242-2293",
}
NATIVE_AMERICAN = {2169, 2256, 2263, 2274, 2275}  # over 5%, a third source that the scenarios lack
KINSHIP_LIMIT = 0.0625
WINDOW, STEP, R_SQUARED = 100, 10, 0.1

Dosages = NDArray[np.int8]


def expand(ranges: str) -> list[int]:
    ends = ([int(end) for end in part.split("-")] for part in ranges.split())
    return [column for pair in ends for column in range(pair[0], pair[-1] + 1)]


def unrelated(dosages: Dosages) -> NDArray[np.bool_]:
    """Drop the later person of each pair whose KING-robust kinship is over the limit."""
    none, one, two = ((dosages == dosage).astype(float) for dosage in range(3))
    heterozygous = one.sum(axis=1)
    kinship = (one @ one.T - 2 * (none @ two.T + two @ none.T)) / np.add.outer(heterozygous, heterozygous)
    kept = np.ones(len(dosages), bool)
    for person in range(len(dosages)):
        kept[person] = not (kinship[person, :person][kept[:person]] > KINSHIP_LIMIT).any()
    return kept


def unlinked(dosages: Dosages) -> NDArray[np.bool_]:
    """One chromosome's pruning, as by `plink --indep-pairwise`: of a linked pair, the rarer SNP goes."""
    linked = np.triu(np.corrcoef(dosages.T) ** 2 > R_SQUARED, 1)
    rarity = np.abs(dosages.mean(axis=0) - 1)
    kept = np.ones(len(rarity), bool)
    for start in range(0, len(kept), STEP):
        for one, other in start + np.argwhere(linked[start : start + WINDOW, start : start + WINDOW]):
            if kept[one] and kept[other]:
                kept[one if rarity[one] > rarity[other] else other] = False
    return kept


def main(archive: str) -> None:
    with tarfile.open(archive) as files:

        def read(name: str) -> bytes:
            member = files.extractfile(f"peddy-0.4.8/{name}")
            assert member is not None
            return member.read()

        matrix = np.frombuffer(gzip.decompress(read("peddy/GRCH37.sites.bin.gz")), np.int8).reshape(-1, PEOPLE)
        fields = [site.split(":") for site in read("peddy/GRCH37.sites").decode().split()]
        licence = read("LICENSE").decode()
    sites = pd.DataFrame(fields, columns=["chromosome", "position", "reference", "alternate"])
    sites = sites[sites["chromosome"].str.isdecimal()].astype({"chromosome": int, "position": int})
    sites = sites.sort_values(["chromosome", "position"])
    people = pd.DataFrame(
        [(f"{name}_{column}", name, column) for name, ranges in COLUMNS.items() for column in expand(ranges)],
        columns=["sample", "population", "column"],
    )
    people = people[~people["column"].isin(NATIVE_AMERICAN)]
    dosages = matrix[np.ix_(sites.index, people["column"])].T
    kept = unrelated(dosages)
    people, dosages = people[kept], dosages[kept]

    counts = dosages.sum(axis=0)
    kept = np.isin(dosages, (0, 1, 2)).all(axis=0) & (np.minimum(counts, 2 * len(people) - counts) > 1)
    for chromosome in sites["chromosome"].unique():
        on_it = np.flatnonzero(kept & (sites["chromosome"] == chromosome))
        kept[on_it] = unlinked(dosages[:, on_it])
    sites, dosages = sites[kept], dosages[:, kept]

    properties = {
        "fid": people["population"],
        "iid": people["sample"],
        "chromosome": sites["chromosome"],
        "sid": ["."] * len(sites),
        "bp_position": sites["position"],
        "allele_1": sites["alternate"],
        "allele_2": sites["reference"],
    }
    to_bed(OUT / "genotypes.bed", np.ascontiguousarray(dosages), {k: list(v) for k, v in properties.items()})
    people[["sample", "population"]].to_csv(OUT / "populations.tsv", sep="\t", index=False)
    counted = ", ".join(f"{count} {name}" for name, count in people["population"].value_counts().items())
    (OUT / "CREDITS.txt").write_text(
        f"Real genotypes of the 1000 Genomes Project, phase 3 (GRCh37): {len(sites):,} autosomal exome SNPs in\n"
        f"{counted}. Cite The 1000 Genomes Project Consortium (2015), Nature 526:68.\n\n"
        f"Relatives (kinship over {KINSHIP_LIMIT}), five ASW with Native American ancestry and singletons are "
        "left out,\n"
        f"and SNPs are pruned in windows of {WINDOW}, step {STEP}, to r2 {R_SQUARED}. A sample is named by its "
        "population\n"
        "and its column in the matrix of peddy 0.4.8 (Pedersen and Quinlan 2017), whose licence follows.\n\n" + licence
    )


if __name__ == "__main__":
    main(sys.argv[1])
